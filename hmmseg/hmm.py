"""The model as users see it."""

import os
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg import inference, model_file, sampling
from hmmseg._checks import as_count, as_generator, as_non_negative
from hmmseg._display import describe
from hmmseg._types import Array, Floats, Seed, States
from hmmseg.decoding.best_paths import best_paths
from hmmseg.decoding.boundaries import find_boundaries
from hmmseg.decoding.decode import decode
from hmmseg.decoding.decoders import Decoder, KBlock, as_loss
from hmmseg.decoding.risks import find_risks
from hmmseg.decoding.segments import by_sequence, segment
from hmmseg.evidence import Evidence, observe
from hmmseg.forecasting import forecast
from hmmseg.model import Model
from hmmseg.native import shortcut
from hmmseg.revealed import read_pins
from hmmseg.sequences import Joined, as_lengths, read_sequences
from hmmseg.smoothing import Smoothed
from hmmseg.streams.decoding import Stream, open_stream
from hmmseg.streams.probabilities import FilterStream, PosteriorStream


class HMM(Model):
    """A hidden Markov model with K states. It is immutable, and safe to share among threads.

    Methods take `x` as one sequence, as several laid end to end with ``lengths=``, or as a list of
    sequences, which gets a list of answers. NaN or a masked entry is a missing observation.
    A value that the family cannot take raises `ObservationError`. Data of probability zero raise
    `ImpossibleObservationError`, except in `log_likelihood`.

    `revealed` gives states that are known in advance: ``{position: state or set of states}``, or an
    array of states with -1 where unknown. `end` is the state, or the set of states, in which each
    sequence must end.

    Parameters
    ----------
    transitions : array_like, sparse matrix or Switching
        ``transitions[i, j]`` is the probability of moving from state i to state j. Shape
        (n - 1, K, K) gives a matrix for each move.
    emissions : Emissions
        Such as `Gaussian`, `Categorical`, `Poisson` or `Precomputed`.
    start : array_like, shape (K,), optional
        The probability of beginning in each state. By default it is the stationary law, which
        needs one matrix, in which every state can be reached from every other.
    about : dict, optional
        The names of the "states", and the "columns" and the "transform" of the data. A fit to a
        `Dataset` fills it in.

    Examples
    --------
    >>> import hmmseg as hs
    >>> model = hs.HMM([[0.9, 0.1], [0.1, 0.9]], hs.Gaussian([0, 3], [1, 1]))
    >>> model.decode([0.2, -0.4, 1.6, 0.1, 3.3, 2.8])
    array([0, 0, 0, 0, 1, 1], dtype=int32)
    """

    def __str__(self) -> str:
        return describe(self)

    def _repr_pretty_(self, printer: Any, cycle: bool) -> None:
        printer.text(str(self))

    def sample(
        self, n: int | None = None, rng: Seed = None, *, lengths: ArrayLike | None = None
    ) -> tuple[Array, States]:
        """Simulate `n` observations, or sequences of `lengths`; return them and their states."""
        total = None if n is None and lengths is not None else as_count(n, "n")
        sizes = as_lengths([total or 0] if lengths is None else lengths, total)
        self._chain.require_length(int(sizes.sum()), "the sample")
        return sampling.sample(self, sizes, as_generator(rng))

    def log_likelihood(
        self,
        x: Any,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
        per_sequence: bool = False,
    ) -> Any:
        """Return log p(x), jointly with any states given. It is -inf if they are impossible.

        With ``lengths=`` it is the total, or with `per_sequence` an array of one for each sequence.
        """
        way = lengths is revealed is end is None and not per_sequence and shortcut(self, x, False)
        if way and (total := way.log_likelihood(x)) is not None:
            return total
        return total_log_likelihood(observe(self, x, lengths, revealed, end), per_sequence)

    def filter(
        self,
        x: Any,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        out: Floats | None = None,
    ) -> Any:
        """Return (n, K) causal probabilities: of the states given the data up to each position."""
        evidence = observe(self, x, lengths, revealed)
        return evidence.sequences.answer(inference.filtered(evidence, out))

    def posterior(
        self,
        x: Any,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
        out: Floats | None = None,
    ) -> Any:
        """Return (n, K) smoothed probabilities: of the states given all of their sequence."""
        way = lengths is revealed is end is out is None and shortcut(self, x, False)
        if way and (table := way.posterior(x)) is not None:
            return table
        evidence = observe(self, x, lengths, revealed, end)
        return evidence.sequences.answer(inference.posterior(evidence, out))

    def forecast(
        self, x: Any, steps: int = 1, *, lengths: ArrayLike | None = None, revealed: Any = None
    ) -> Any:
        """Return the `Forecast` of the `steps` positions after x; for several sequences, a list.

        Transitions that change with time must cover those positions too.
        """
        steps = as_count(steps, "steps", 1)
        if isinstance(x, Joined):
            x, lengths = x.values_for(self), x.lengths if len(x.lengths) > 1 else lengths
        sequences = read_sequences(
            x, lengths, self.emissions.is_observation, self.emissions.conform
        )
        if self._chain.index is not None and len(sequences.ends) > 1:
            raise ValueError("transitions change with time, so forecast one sequence at a time")
        self._chain.require_length(sequences.length + steps, "x with its forecast")
        forecasts = forecast(
            Evidence(self, sequences, read_pins(revealed, None, sequences, self.n_states)), steps
        )
        return forecasts if sequences.is_list or lengths is not None else forecasts[0]

    def decode(
        self,
        x: Any,
        decoder: Decoder | str = "viterbi",
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
        min_length: ArrayLike | None = None,
        out: States | None = None,
    ) -> Any:
        """Return one state for each observation, as int32. `out` may be int8 for K up to 128.

        `min_length`, one number or one for each state, is the least length of a segment. A
        sequence that is shorter still is one segment.
        """
        is_plain = lengths is revealed is end is min_length is out is None and decoder == "viterbi"
        if is_plain and (way := shortcut(self, x, True)) and (path := way.viterbi(x)) is not None:
            return path
        evidence = observe(self, x, lengths, revealed, end)
        return evidence.sequences.answer(decode(evidence, decoder, min_length, out))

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
        """Decode, and return the runs of one state as `Segments`."""
        return segment(observe(self, x, lengths, revealed, end), decoder, min_length)

    def risks(
        self,
        x: Any,
        path: Any,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
        loss: ArrayLike | None = None,
        k: float = 2,
    ) -> Any:
        """Return the `Risks` of a path, with ``loss[true, guess]`` and blocks of `k` states."""
        evidence = observe(self, x, lengths, revealed, end)
        states, losses = evidence.read_path(path, "path"), as_loss(loss, self.n_states)
        risks = find_risks(
            Smoothed(evidence), states, losses, KBlock(k).k, evidence.sequences.is_list
        )
        return risks if evidence.sequences.is_list else risks[0]

    def error_probability(
        self,
        x: Any,
        path: Any,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
    ) -> Any:
        """Return the posterior probability that each state of a path is wrong."""
        evidence = observe(self, x, lengths, revealed, end)
        return evidence.sequences.answer(
            inference.error_probabilities(evidence, evidence.read_path(path, "path"))
        )

    def boundaries(
        self,
        x: Any,
        path: Any = None,
        level: float = 0.95,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
    ) -> Any:
        """Return `Boundaries`: an interval for each change in a path, by default Viterbi's."""
        if not 0 < as_non_negative(level, "level") < 1:
            raise ValueError(f"level is {level}; give a probability between 0 and 1, such as 0.95")
        evidence = observe(self, x, lengths, revealed, end)
        inference.log_likelihoods(evidence, allow_impossible=False)
        states = (
            decode(evidence, "viterbi", None, None)
            if path is None
            else evidence.read_path(path, "path")
        )
        return by_sequence(
            find_boundaries(evidence, states, level), evidence.sequences, "position", "low", "high"
        )

    def sample_paths(
        self,
        x: Any,
        n_paths: int,
        rng: Seed = None,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
    ) -> Any:
        """Return (n_paths, n) states: independent, exact draws from the posterior."""
        evidence = observe(self, x, lengths, revealed, end)
        paths = sampling.sample_paths(evidence, n_paths, as_generator(rng))
        answer = evidence.sequences.answer(paths.T)
        return [part.T for part in answer] if isinstance(answer, list) else paths

    def best_paths(
        self,
        x: Any,
        n_paths: int,
        *,
        lengths: ArrayLike | None = None,
        revealed: Any = None,
        end: Any = None,
    ) -> Any:
        """Return the `n_paths` most probable paths as `BestPaths`, or fewer if fewer are possible.

        With ``lengths=`` a path spans all the sequences. A list of them gets a list.
        """
        evidence = observe(self, x, lengths, revealed, end)
        if not evidence.sequences.is_list:
            return best_paths(evidence, n_paths)
        if self._chain.index is not None:
            raise ValueError("transitions change with time, so give x end to end, with lengths=")
        inference.log_likelihoods(evidence, allow_impossible=False)
        known = [None] * len(x) if revealed is None else revealed
        return [
            best_paths(observe(self, *pair, end), n_paths)
            for pair in zip(x, [None] * len(x), known, strict=True)
        ]

    def stream(
        self,
        decoder: Decoder | str = "viterbi",
        *,
        max_delay: int | None = None,
        tolerance: float = 1e-9,
    ) -> Stream:
        """Start a `Stream`, which returns each state once no later data can change it.

        With `max_delay`, a state that is still open after so many later observations is forced.
        Decoders that mix posteriors with moves use posteriors that are final to `tolerance`.
        """
        return open_stream(self, decoder, max_delay, tolerance)

    def stream_filter(self) -> FilterStream:
        """Start a stream of causal probabilities, with the running log-likelihood."""
        return FilterStream(self)

    def stream_posterior(
        self, lag: int | None = None, tolerance: float | None = None
    ) -> PosteriorStream:
        """Start a stream of smoothed probabilities, reported after `lag` or within `tolerance`."""
        return PosteriorStream(self, lag, tolerance)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model as JSON, whole or not at all. `load` gives it back exactly."""
        model_file.save(self, path)


def total_log_likelihood(evidence: Evidence, per_sequence: bool) -> Any:
    each = inference.log_likelihoods(evidence)
    if per_sequence:
        return each
    return each.tolist() if evidence.sequences.is_list else float(np.add.reduce(each))


def load(path: str | os.PathLike[str]) -> HMM:
    """Read a model file, checking it as `HMM` checks its arguments."""
    try:
        return HMM(**model_file.read_arguments(path))
    except ValueError as error:
        raise ValueError(f"{os.fspath(path)}: {error}") from None
