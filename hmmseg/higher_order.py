"""Chains in which a move depends on several earlier states."""

import os
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg import inference, model_file
from hmmseg._backend.pattern import Pattern
from hmmseg._backend.protocol import MAX_STATES
from hmmseg._checks import as_numbers, as_probabilities, read_only
from hmmseg._frozen import Frozen
from hmmseg._types import Array, Floats, Seed, States
from hmmseg.decoding.decode import Labels, decode
from hmmseg.decoding.decoders import Decoder
from hmmseg.decoding.segments import segment
from hmmseg.emissions import Emissions
from hmmseg.emissions.repeated import Repeated
from hmmseg.evidence import Evidence, observe
from hmmseg.hmm import HMM, total_log_likelihood
from hmmseg.markov import stationary_law, unreachable_pair
from hmmseg.model import as_family
from hmmseg.revealed import read_pins

_MOST_ORDER = 15


class HigherOrderHMM(Frozen):
    """A hidden Markov model of order m. Its methods are those of `HMM` with the same names.

    Parameters
    ----------
    transitions : array_like, shape (K,) * (m + 1)
        ``transitions[a, b, c]``, for m = 2, is the probability of c after a and then b.
    emissions : Emissions
    start : array_like, shape (K,) * m, optional
        The joint law of the first m states. By default it is the stationary one.

    Attributes
    ----------
    expanded : HMM
        The same model with order 1. Its states are the words of 1 to m states that end at a
        position, so its paths and this model's match one to one.
    labels : ndarray
        The state in which each of those words ends.
    """

    transitions: Floats
    emissions: Emissions
    start: Floats
    n_states: int
    order: int
    expanded: HMM
    labels: Array

    def __init__(
        self, transitions: ArrayLike, emissions: Emissions, start: ArrayLike | None = None
    ):
        from scipy.sparse import csr_array

        table = _as_table(transitions)
        order, n_states = table.ndim - 1, len(table)
        sizes = n_states ** np.arange(1, order + 1)
        emissions, law = as_family(emissions).for_states(n_states), _joint_start(table, start)

        # A short word grows by the start law, and one of full length drops its first state.
        firsts, rows, targets = sizes.cumsum() - sizes, [], []
        for length, size in enumerate(sizes[:-1].tolist(), 1):
            joint = law.reshape(size, n_states, -1).sum(axis=2)
            rows.append(joint / np.where(joint.any(axis=1), joint.sum(axis=1), 1)[:, None])
            rows[-1][~joint.any(axis=1), 0] = 1
            targets.append(firsts[length] + np.arange(size * n_states))
        rows.append(table.reshape(-1, n_states))
        targets.append(firsts[-1] + np.arange(table.size) % sizes[-1])
        n_words = int(sizes.sum())
        slots = (
            np.concatenate(rows).ravel(),
            np.concatenate(targets),
            n_states * np.arange(n_words + 1),
        )
        opening = np.append(law.reshape(n_states, -1).sum(axis=1), np.zeros(n_words - n_states))
        labels = read_only(np.arange(n_words) % n_states)
        vars(self).update(
            transitions=table,
            emissions=emissions,
            start=law,
            n_states=n_states,
            order=order,
            labels=labels,
            expanded=HMM(
                csr_array(slots, (n_words, n_words)), Repeated(emissions, labels), opening
            ),
        )

    def arguments(self) -> dict[str, Any]:
        return {"transitions": self.transitions, "emissions": self.emissions, "start": self.start}

    def sample(
        self, n: int | None = None, rng: Seed = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Array, States]:
        x, words = self.expanded.sample(n, rng, lengths=lengths)
        return x, words % np.int32(self.n_states)

    def log_likelihood(
        self,
        x: Any,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
        per_sequence: bool = False,
    ) -> Any:
        return total_log_likelihood(self._observe(x, lengths, revealed, end), per_sequence)

    def filter(self, x: Any, *, lengths: ArrayLike | None = None, revealed: Any = None) -> Any:
        evidence = self._observe(x, lengths, revealed, None)
        return evidence.sequences.answer(inference.filtered(evidence, None, self.labels))

    def posterior(
        self, x: Any, *, lengths: ArrayLike | None = None, revealed: Any = None, end: Any = None
    ) -> Any:
        evidence = self._observe(x, lengths, revealed, end)
        return evidence.sequences.answer(inference.posterior(evidence, None, self.labels))

    def decode(
        self,
        x: Any,
        decoder: Decoder | str = "viterbi",
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
        min_length: ArrayLike | None = None,
    ) -> Any:
        evidence = self._observe(x, lengths, revealed, end)
        return evidence.sequences.answer(
            decode(evidence, Labels(self.labels, decoder), min_length, None)
        )

    def segment(
        self,
        x: Any,
        decoder: Decoder | str = "viterbi",
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
        min_length: ArrayLike | None = None,
    ) -> Any:
        return segment(
            self._observe(x, lengths, revealed, end), Labels(self.labels, decoder), min_length
        )

    def save(self, path: str | os.PathLike[str]) -> None:
        model_file.save(self, path, self.order)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read what `save` wrote."""
        try:
            document = model_file.read_tree(path)
            order = document.pop("order", None)
            if order is None:
                raise ValueError('has no "order"; read it with hmmseg.load')
            model = cls(**model_file.arguments_for(cls, document))
            if order != model.order:
                raise ValueError(f'has "order": {order!r:.40}; its transitions need {model.order}')
        except ValueError as error:
            raise ValueError(f"{os.fspath(path)}: {error}") from None
        return model

    def _observe(self, x: Any, lengths: ArrayLike | None, revealed: Any, end: Any) -> Evidence:
        sequences = observe(self.expanded, x, lengths).sequences
        pins = read_pins(revealed, end, sequences, self.n_states)
        spread = tuple(pin._replace(scores=pin.scores.take(self.labels, axis=1)) for pin in pins)
        return Evidence(self.expanded, sequences, spread)


def _as_table(transitions: ArrayLike) -> Floats:
    try:
        shape = np.shape(transitions)
    except ValueError:  # its rows differ in length
        shape = ()
    if not 1 < len(shape) <= _MOST_ORDER + 1 or len(set(shape)) > 1:
        raise ValueError(
            f"transitions has {f'shape {shape}' if shape else 'no shape'}; give shape "
            f"(K,) * (m + 1), for an order m from 1 to {_MOST_ORDER}"
        )
    if sum(shape[0] ** length for length in range(1, len(shape))) > MAX_STATES:
        raise ValueError(
            f"transitions has shape {shape}; give K states and an order m "
            f"with K + K^2 + ... + K^m at most {MAX_STATES}"
        )
    return as_probabilities(transitions, "transitions", ", ".join("K" * len(shape)))


def _joint_start(table: Floats, start: ArrayLike | None) -> Floats:
    n_states, shape = len(table), table.shape[1:]
    if start is None:
        slots, n_words = np.arange(table.size), table.size // n_states
        pattern = Pattern(n_words, slots // n_states, slots % n_words)
        if unreachable_pair(pattern, table.ravel()):
            raise ValueError(
                "some words of states never lead to others, so start cannot default to the "
                f"stationary law; give start, of shape {shape}"
            )
        start = stationary_law(pattern, table.ravel()).reshape(shape)
    law = as_numbers(start, "start", ", ".join("K" * len(shape)))
    if law.shape != shape:
        raise ValueError(f"start has shape {law.shape}; give the joint law, of shape {shape}")
    return as_probabilities(law.ravel(), "start", "K,").reshape(shape)
