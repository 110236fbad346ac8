"""Asking for states one at a time."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._checks import as_count, as_generator, as_non_negative
from hmmseg._types import Floats, Seed, States
from hmmseg.decoding.decode import Labels, as_decoder
from hmmseg.decoding.decoders import Decoder
from hmmseg.errors import ImpossibleObservationError
from hmmseg.evidence import observe
from hmmseg.infinite.misclassification import Misclassification, misclassification
from hmmseg.model import Model, require_model
from hmmseg.revealed import as_choices
from hmmseg.revealing.belief import belief_of

RULES = ("iterative", "point-risk", "window", "random")
_MOST_COLUMNS = 12  # in a window; a simulation cannot fill a table of more
_GROUP = 1024  # positions that share one entry in the index of priorities
_CLOSED = 2  # taken off the priority of a position that is not to be asked for


class Inquiry:
    """A decoding that improves as true states are told to it. It can be pickled and resumed.

    With Viterbi or PMAP and one transition matrix, an answer costs only as far as it reaches.

    Parameters
    ----------
    model, x, decoder, lengths, revealed
        As for `HMM.decode`. Several sequences must be laid end to end.
    rule : {"iterative", "point-risk", "window", "random"} or Misclassification
        What to ask for next: the state most likely to be wrong given all answers so far; the same
        before any answer; the same given only the nearest three observations, or by the table
        given; or any.
    rng : int or Generator
        For "random", and for ties under "window".

    Examples
    --------
    >>> import hmmseg as hs
    >>> model = hs.HMM([[0.9, 0.1], [0.1, 0.9]], hs.Gaussian([0, 2], 1))
    >>> inquiry = hs.Inquiry(model, [0.1, -0.5, 0.3, 1.1, 0.9, 2.4, 1.8, 2.2])
    >>> inquiry.ask()
    4
    >>> inquiry.tell(4, 1)
    >>> inquiry.path
    array([0, 0, 0, 1, 1, 1, 1, 1], dtype=int32)
    """

    def __init__(
        self,
        model: Model,
        x: Any,
        decoder: Decoder | str = "viterbi",
        *,
        rule: str | Misclassification = "iterative",
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        rng: Seed = 0,
    ) -> None:
        require_model(model)
        evidence, chosen = observe(model, x, lengths, revealed), as_decoder(decoder)
        if evidence.sequences.is_list:
            raise ValueError("x is a list of sequences; lay them end to end, and give lengths=")
        evidence.sequences.conform(lambda part, _: part.copy() if part.flags.writeable else part)
        if isinstance(chosen, Labels):
            raise ValueError("decoder gives labels, and this needs states; leave Labels out")
        rng, self._n_states = as_generator(rng), model.n_states
        rule = read_rule(rule, model, chosen, rng)
        self._belief, self._evidence = belief_of(evidence, chosen), evidence
        self._is_live, n = rule == "iterative", evidence.length
        self._penalties = np.zeros(n, np.int8)
        self._penalties[self._belief.pinned(only_single=True)] = _CLOSED
        self._priorities = np.full(-(-n // _GROUP) * _GROUP, -np.inf)
        if isinstance(rule, Misclassification):
            chances = np.nan_to_num(rule.probability(x, lengths=lengths), nan=rule.error_rate)
            self._priorities[:n] = chances + 1e-9 * rng.random(n)
        else:
            self._priorities[:n] = rng.random(n) if rule == "random" else self._belief.risks
        self._priorities[:n] -= self._penalties
        self._highest = self._priorities.reshape(-1, _GROUP).max(axis=1)

    @property
    def path(self) -> States:
        """The decoded states, given all answers so far."""
        return self._belief.path.copy()

    @property
    def error_probability(self) -> Floats:
        """For each state of `path`, the probability that it is wrong."""
        return self._belief.risks.copy()

    @property
    def expected_errors(self) -> float:
        """The expected number of wrong states in the current path."""
        return float(self._belief.risks.sum())

    @property
    def revealed(self) -> dict[int, Any]:
        """All that is known, in the form that ``revealed=`` takes."""
        known = {at: self._belief.allowed(at).tolist() for at in self._belief.pinned().tolist()}
        return {at: states[0] if len(states) == 1 else set(states) for at, states in known.items()}

    def __repr__(self) -> str:
        n_known = len(self._belief.pinned())
        return f"Inquiry({n_known} revealed, {self.expected_errors:.4g} errors expected)"

    def ask(self) -> int | None:
        """Return the position to look up next, or None if all have been told or skipped."""
        if not len(self._highest) or self._highest[group := self._highest.argmax()] < -0.5:
            return None
        start = int(group) * _GROUP
        return start + int(self._priorities[start : start + _GROUP].argmax())

    def shortlist(self, count: int) -> list[int]:
        """Return the `count` positions that now rank highest, to be looked up all at once."""
        groups = np.argsort(-self._highest, kind="stable")[: as_count(count, "count")]
        places = (_GROUP * np.sort(groups)[:, None] + np.arange(_GROUP)).ravel()
        order = places[np.argsort(-self._priorities[places], kind="stable")[:count]]
        return [int(at) for at in order[self._priorities[order] >= -0.5]]

    def tell(self, position: int, state: Any) -> None:
        """Give the true state, or a set that holds it. After an error, nothing has changed."""
        position = as_count(position, "position", 0, self._evidence.length - 1)
        states = list(as_choices(state, "state", self._n_states))
        try:
            changed = self._belief.pin(position, states)
        except ImpossibleObservationError:
            problem = f"cannot be in state {state}, given the model and what is known; check it"
            raise self._evidence.sequences.error(
                ImpossibleObservationError, position, problem
            ) from None
        if not self._is_live:
            self.skip(position)
            return
        self._penalties[position] = _CLOSED
        np.subtract(
            self._belief.risks[changed], self._penalties[changed], self._priorities[changed]
        )
        self._reindex(changed.start, changed.stop)

    def skip(self, position: int) -> None:
        """Do not ask for this position again."""
        position = as_count(position, "position", 0, self._evidence.length - 1)
        self._penalties[position], self._priorities[position] = _CLOSED, -_CLOSED
        self._reindex(position, position + 1)

    def run(self, answers: ArrayLike | Callable[[int], Any], budget: int) -> "Inquiry":
        """Ask and tell up to `budget` times.

        `answers` holds all true states, or is a function of a position that returns its state, or
        None if that cannot be found.
        """
        look_up = (
            answers if callable(answers) else self._evidence.read_path(answers, "answers").item
        )
        for _ in range(as_count(budget, "budget")):
            if (position := self.ask()) is None:
                break
            if (state := look_up(position)) is None:
                self.skip(position)
            else:
                self.tell(position, state)
        return self

    def _reindex(self, start: int, stop: int) -> None:
        groups = slice(start // _GROUP, -(-stop // _GROUP))
        self._highest[groups] = np.maximum.reduce(self._priorities.reshape(-1, _GROUP)[groups], 1)


def read_rule(
    rule: Any, model: Model, decoder: Decoder | str, rng: np.random.Generator
) -> str | Misclassification:
    if isinstance(rule, Misclassification):
        return rule
    if (name := str(rule).lower()) not in RULES:
        raise ValueError(f"rule is {rule!r:.60}; choose from {', '.join(RULES)}, or give a table")
    if name != "window":
        return name
    if (n_columns := model.emissions.n_columns or 1) > _MOST_COLUMNS:
        raise ValueError(f"rule 'window' takes at most {_MOST_COLUMNS} columns; use 'iterative'")
    return misclassification(model, int(3 * n_columns <= _MOST_COLUMNS), decoder, rng=rng)


def repair_viterbi(
    model: Model,
    x: Any,
    threshold: float = 0.1,
    *,
    lengths: ArrayLike | None = None,
    revealed: Any = None,
) -> Inquiry:
    """Mend the Viterbi path until none of its states is less probable than `threshold`.

    The least probable is pinned to the most probable state there, and the path is decoded again.
    Probabilities are those given the pins so far. The result has `path`, and the pins in
    `revealed`.
    """
    if not as_non_negative(threshold, "threshold") < 1:
        raise ValueError(f"threshold is {threshold}; give a probability below 1")
    inquiry = Inquiry(model, x, lengths=lengths, revealed=revealed)
    belief = inquiry._belief
    while (at := inquiry.ask()) is not None and 1 - belief.risks[at] < threshold:
        inquiry.tell(at, int(belief.posterior_at(at).argmax()))
    return inquiry
