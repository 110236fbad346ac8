"""The model as users see it."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg import inference, model_file, sampling
from hmmseg._checks import as_count, as_generator
from hmmseg._types import Array, Floats, Seed, States
from hmmseg.decoding.decoders import Decoder, decode
from hmmseg.decoding.segments import segment
from hmmseg.model import Model, observe
from hmmseg.sequences import as_lengths


class HMM(Model):
    """A hidden Markov model with K states. It is immutable, and safe to share among threads.

    Methods take `x` as one sequence, as several laid end to end with ``lengths=``, or as a list of
    sequences, which gets a list of answers. NaN or a masked entry is a missing observation.
    A value that the family cannot take raises `ObservationError`. Data of probability zero raise
    `ImpossibleObservationError`, except in `log_likelihood`.

    Parameters
    ----------
    transitions : array_like, shape (K, K)
        ``transitions[i, j]`` is the probability of moving from state i to state j.
    emissions : Emissions
        Such as `Gaussian`, `Categorical`, `Poisson` or `Precomputed`.
    start : array_like, shape (K,), optional
        The probability of beginning in each state. By default it is the stationary law, which
        needs every state to be reachable from every other.

    Examples
    --------
    >>> import hmmseg as hs
    >>> model = hs.HMM([[0.9, 0.1], [0.1, 0.9]], hs.Gaussian([0, 3], [1, 1]))
    >>> model.decode([0.2, -0.4, 1.6, 0.1, 3.3, 2.8])
    array([0, 0, 0, 0, 1, 1], dtype=int32)
    """

    def sample(
        self, n: int | None = None, rng: Seed = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Array, States]:
        """Simulate `n` observations, or sequences of `lengths`; return them and their states."""
        total = None if n is None and lengths is not None else as_count(n, "n")
        sizes = as_lengths([total or 0] if lengths is None else lengths, total)
        return sampling.sample(self, sizes, as_generator(rng))

    def log_likelihood(
        self, x: Any, *, lengths: ArrayLike | None = None, per_sequence: bool = False
    ) -> Any:
        """Return log p(x), which is -inf if x is impossible.

        With ``lengths=`` it is the total, or with `per_sequence` an array of one for each sequence.
        """
        evidence = observe(self, x, lengths)
        each = inference.log_likelihoods(evidence)
        if per_sequence:
            return each
        return each.tolist() if evidence.sequences.is_list else float(np.add.reduce(each))

    def filter(self, x: Any, *, lengths: ArrayLike | None = None, out: Floats | None = None) -> Any:
        """Return the (n, K) probabilities of the states given the observations up to each one."""
        evidence = observe(self, x, lengths)
        return evidence.sequences.answer(inference.filtered(evidence, out))

    def posterior(
        self, x: Any, *, lengths: ArrayLike | None = None, out: Floats | None = None
    ) -> Any:
        """Return the (n, K) probabilities of the states given the whole of their sequence."""
        evidence = observe(self, x, lengths)
        return evidence.sequences.answer(inference.posterior(evidence, out))

    def decode(
        self,
        x: Any,
        decoder: Decoder | str = "viterbi",
        *,
        lengths: ArrayLike | None = None,
        out: States | None = None,
    ) -> Any:
        """Return one state for each observation, as int32. `out` may be int8 for K up to 128."""
        evidence = observe(self, x, lengths)
        return evidence.sequences.answer(decode(evidence, decoder, out))

    def segment(
        self, x: Any, decoder: Decoder | str = "viterbi", *, lengths: ArrayLike | None = None
    ) -> Any:
        """Decode, and return the runs of one state as `Segments`."""
        return segment(observe(self, x, lengths), decoder)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. `load` gives it back exactly."""
        model_file.save(self, path)


def load(path: str | os.PathLike[str]) -> HMM:
    """Read a model file, checking it as `HMM` checks its arguments."""
    try:
        return HMM(**model_file.read_arguments(path))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
