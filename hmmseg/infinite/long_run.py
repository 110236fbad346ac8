"""Stretches of the stationary process of observations, states and decoded states.

Each is the middle of a simulation of its own, so they are independent. What is cut off at both
ends is long enough for the decoder to forget them.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

import numpy as np

from hmmseg._checks import as_generator, as_non_negative, as_size
from hmmseg._types import Floats, States
from hmmseg.decoding.decode import as_decoder, request_for
from hmmseg.decoding.decoders import Decoder, Viterbi, as_loss
from hmmseg.evidence import Evidence, observe
from hmmseg.inference import error_probabilities
from hmmseg.infinite.simulation import Design, Replicate, longest_replicate, replicates
from hmmseg.markov import stationary_law, unreachable_pair
from hmmseg.model import Model, require_unchanging
from hmmseg.sequences import Sequences

Result = TypeVar("Result")

MOST_POSITIONS = 10**11
_MOST_STATES, _MOST_SPECTRAL = 2048, 512
_LEAST_STRETCHES = 64
_TASK_SIZE = 1 << 17  # positions simulated in one call
_AT_ONCE = 32
_PROBES = 32
_LONGEST_MARGIN = 1 << 17


class Decoded:
    """Some simulated sequences of equal length, and their decoded states."""

    def __init__(self, replicate: Replicate, decoder: Decoder, margin: int) -> None:
        self.evidence, self.truth = replicate
        self.x = self.evidence.sequences.window(0, self.evidence.length)
        self.request = request_for(self.evidence, decoder)
        self._decoder, self._margin = decoder, margin

    @cached_property
    def path(self) -> States:
        path = np.empty(self.evidence.length, np.int32)
        self._decoder._decode(self.request, path)
        return path

    @property
    def middles(self) -> list[slice]:
        ends = self.evidence.stops.tolist()
        return [slice(stop - ends[0] + self._margin, stop - self._margin) for stop in ends]

    def losses(self, loss: Floats | None, at: slice = slice(None)) -> Floats:
        truth, path = self.truth[at], self.path[at]
        return np.asarray(truth != path if loss is None else loss[truth, path], float)


class LongRun:
    """A source of such stretches, for one model and decoder.

    Attributes
    ----------
    model : Model
        With a stationary start.
    margin : int
        The positions cut off at each end.
    has_forgotten : bool
        False if even the longest margin left a trace of the ends.
    """

    def __init__(self, model: Model, decoder: Decoder | str, rng: Any, least_margin: int = 0):
        require_unchanging(model, "the long run needs")
        if model.n_states > _MOST_STATES:
            raise ValueError(
                f"model has {model.n_states} states; this takes at most {_MOST_STATES}"
            )
        pattern, moves = model._chain.pattern, model._chain.values[0]
        if pair := unreachable_pair(pattern, moves):
            raise ValueError(
                f"model never leads from state {pair[0]} to state {pair[1]}, so it has no single "
                "long run; allow that move, or use compare on a sample"
            )
        self.model = Model(model.transitions, model.emissions, stationary_law(pattern, moves))
        self.decoder, self._seed = as_decoder(decoder), int(as_generator(rng).integers(2**63))
        self._n_used, self.margin = 0, 0
        self.labels = request_for(observe(self.model, [], None), self.decoder).labels
        reach = 8
        while not (has_forgotten := self._forgets_within(reach)) and 2 * reach < _LONGEST_MARGIN:
            reach *= 2
        self.margin, self.has_forgotten = 2 * reach + least_margin, has_forgotten

    @property
    def is_viterbi(self) -> bool:
        return self.decoder == Viterbi()

    @property
    def longest_stretch(self) -> int:
        return max(min(longest_replicate(self.model), 2 * _TASK_SIZE), 16 * self.margin)

    def state_loss(self, loss: Any) -> Floats | None:
        """Return the loss between states, from that between the decoder's labels if it has any."""
        if self.labels is None:
            return as_loss(loss, self.model.n_states)
        size = int(self.labels.max()) + 1
        matrix = as_loss(1 - np.eye(size) if loss is None else loss, size)
        assert matrix is not None
        return np.asarray(matrix[np.ix_(self.labels, self.labels)])

    def split(self, n: int) -> tuple[int, int]:
        """Return the number and the length of the stretches that hold `n` positions."""
        count = max(_LEAST_STRETCHES, -(-n // self.longest_stretch))
        return count, -(-n // count)

    def stretches(
        self, count: int, length: int, measure: Callable[[Decoded], Result]
    ) -> Iterator[Result]:
        """Measure new stretches, several at a time."""
        size = length + 2 * self.margin
        step = max(min(_TASK_SIZE, longest_replicate(self.model)) // size, 1)
        step = min(step, max(_TASK_SIZE // self.model.n_states**2, 1))  # each counts its moves

        def decoded(replicate: Replicate) -> Result:
            return measure(Decoded(replicate, self.decoder, self.margin))

        at_once = step * min(_AT_ONCE, max((1 << 23) // self.model.n_states**2, 2))
        for first in range(0, count, at_once):
            sizes = np.diff([*range(first, last := min(first + at_once, count), step), last])
            designs = [Design(np.full(n_sequences, size)) for n_sequences in sizes]
            self._n_used += len(designs)
            yield from replicates(
                self.model, designs, self._seed, decoded, self._n_used - len(designs)
            )

    def until_precise(
        self,
        n: int | None,
        precision: float | None,
        measure: Callable[[Decoded], Result],
        gather: Callable[[Result], None],
        stderr: Callable[[], float],
    ) -> int:
        """Gather stretches of `n` positions, or as many as `precision` needs; return how many."""
        if precision is None:
            count, length = self.split(as_length(n))
        else:
            count, length = _LEAST_STRETCHES, self._stretch_for(n, precision)
        done = 0
        while count > done:
            for result in self.stretches(count - done, length, measure):
                gather(result)
            done = count
            if precision is not None and (found := stderr()) > precision:
                needed = 1.1 * done * (found / precision) ** 2
                if n is None and needed * length > MOST_POSITIONS:
                    raise ValueError(
                        f"precision {precision} needs about {needed * length:.0e} positions, and "
                        f"the most is {MOST_POSITIONS:.0e}; give a larger one"
                    )
                count = int(min(needed + 1, (n or MOST_POSITIONS) // length))
        return done * length

    def _stretch_for(self, n: int | None, precision: float) -> int:
        if not as_non_negative(precision, "precision"):
            raise ValueError("precision is 0; give the standard error that you want")
        length = max(min(longest_replicate(self.model), _TASK_SIZE) // 8, 2 * self.margin)
        return length if n is None else min(length, self.split(as_length(n))[1])

    @cached_property
    def _pace(self) -> float:
        """How fast the chain's slowest mode decays or, if it is large, how often it switches."""
        pattern, moves = self.model._chain.pattern, self.model._chain.values[0]
        if self.model.n_states > _MOST_SPECTRAL:
            flows = self.model.start[pattern.sources] * moves
            return 2 * float(flows[pattern.sources != pattern.targets].sum())
        gaps = np.sort(np.abs(1 - np.linalg.eigvals(pattern.matrix(moves, 0))))
        return float(gaps[1:].min(initial=1))

    def _forgets_within(self, reach: int) -> bool:
        """Tell whether data beyond `reach` change what is decoded at a position."""

        def is_unchanged(whole: Decoded) -> bool:
            count = len(whole.evidence.stops)
            x = whole.x.reshape(count, 4 * reach, -1)[:, reach : 3 * reach]
            sequences = Sequences([x.reshape(-1, *whole.x.shape[1:])], [2 * reach] * count, False)
            part = Decoded(Replicate(Evidence(self.model, sequences), whole.truth), self.decoder, 0)
            (paths, risks), (near_paths, near_risks) = map(_at_centres, (whole, part))
            return bool((paths == near_paths).all() and np.abs(risks - near_risks).max() < 0.01)

        # A chain that seldom moves may look forgetful merely because nothing happened.
        if _PROBES * reach * self._pace < 8 and 2 * reach < _LONGEST_MARGIN:
            return False
        return all(self.stretches(_PROBES, 4 * reach, is_unchanged))


def as_length(n: Any) -> int:
    return 1_000_000 if n is None else as_size(n, "n", _LEAST_STRETCHES, MOST_POSITIONS)


def _at_centres(run: Decoded) -> tuple[States, Floats]:
    centres = run.evidence.stops - run.evidence.stops[0] // 2
    return run.path[centres], error_probabilities(run.evidence, run.path)[centres]
