"""The states and move scores that max-plus runs over."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NoReturn

import numpy as np

from hmmseg._backend.pattern import MAX_SLOTS, Pattern, dense_pattern, ranges
from hmmseg._backend.protocol import (
    MAX_STATES,
    Backend,
    Block,
    Indexed,
    MaxPlus,
    Outcome,
    Source,
    log,
    on_grid,
)
from hmmseg._backend.sources import pinned, repeated
from hmmseg._types import Array, Floats, States
from hmmseg.decoding.request import Request
from hmmseg.evidence import Derived
from hmmseg.model import Model, prepare


@dataclass(frozen=True)
class Trellis:
    start: Floats
    pattern: Pattern
    moves: Floats  # by slot; if they vary, any score that is finite where a move may be allowed
    varying: Callable[[int, int], Indexed] | None = None  # as `Source.varying`, for a block
    state_of: Array | None = None  # the model's state that each stands for, if they differ
    shortfall: Array | None = None  # how many more positions each state's segment must last
    age: Array | None = None  # how many it has lasted, while it falls short

    def recursion(self, backend: Backend) -> MaxPlus:
        return backend.max_plus(self.start, self.pattern, self.moves)


def trellis_of(model: Model, weight: float, pair_penalty: Floats | None = None) -> Trellis:
    """Score moves by `weight` times their log probability, less a penalty. Weight 0 allows all."""
    chain, n_states = model._chain, model.n_states
    pattern = chain.pattern if weight else dense_pattern(n_states)
    if pattern.n_slots > MAX_SLOTS:
        raise ValueError(
            f"with {n_states} states, a decoder must keep to the allowed moves; give path > 0"
        )

    def scores(probabilities: Floats, size: int) -> Floats:
        return weight * log(probabilities) if weight else np.zeros(size)

    def penalties(matrices: Floats) -> Floats:
        return matrices[..., pattern.sources, pattern.targets]

    start, moves = (
        on_grid(scores(model.start, n_states)),
        scores(chain.least_values, pattern.n_slots),
    )
    is_stepwise = pair_penalty is not None and pair_penalty.ndim == 3
    chain_varies = weight > 0 and chain.index is not None
    if not (is_stepwise or chain_varies):
        return Trellis(
            start,
            pattern,
            on_grid(moves if pair_penalty is None else moves - penalties(pair_penalty)),
        )

    def varying(first: int, stop: int) -> Indexed:
        values, index = moves[None], np.zeros(stop - first + 1, np.int32)
        if chain_varies:
            probabilities, index = chain.steps(first - 1, stop)
            values = scores(probabilities, 0)
        if pair_penalty is not None and is_stepwise:
            steps = pair_penalty.take(np.arange(first - 1, stop), axis=0, mode="clip")
            values, index = values[index] - penalties(steps), np.arange(len(index), dtype=np.int32)
        elif pair_penalty is not None:
            values = values - penalties(pair_penalty)
        return Indexed(np.ascontiguousarray(on_grid(values)), index)

    return Trellis(start, pattern, on_grid(moves), varying)


def with_min_lengths(base: Trellis, labels: Array, min_lengths: Array) -> Trellis:
    """Give each state a copy for each age of its segment, up to the least length of its label."""
    pattern = base.pattern
    state_of = np.arange(pattern.n_states) if base.state_of is None else base.state_of
    labels = labels[state_of]
    sizes = min_lengths[labels]
    n_inner, n_slots = int(sizes.sum()), int(sizes @ np.diff(pattern.first))
    if n_inner > MAX_STATES or n_slots > MAX_SLOTS:
        raise ValueError(
            f"min_length needs {n_inner} copies of the states and {n_slots} moves, and the most "
            f"are {MAX_STATES} and {MAX_SLOTS}; give a smaller one, or average the data in bins"
        )
    copy_of, age = ranges(np.zeros_like(sizes), sizes)
    shortfall, first_copy = sizes[copy_of] - 1 - age, sizes.cumsum() - sizes
    sources, slots = ranges(pattern.first[copy_of], pattern.first[copy_of + 1])
    following = pattern.targets[slots]
    continues = labels[following] == labels[copy_of[sources]]
    is_allowed = continues | (shortfall[sources] == 0)
    targets = first_copy[following] + continues * np.minimum(age[sources] + 1, sizes[following] - 1)
    # Every state needs a slot, so the first of each stays, if only as a forbidden move.
    kept = is_allowed | (np.diff(sources, prepend=-1) > 0)
    slots, bars = slots[kept], np.where(is_allowed[kept], 0, -np.inf)

    def varying(first: int, stop: int) -> Indexed:
        assert base.varying is not None
        values, index = base.varying(first, stop)
        return Indexed(values.take(slots, axis=1) + bars, index)

    return Trellis(
        np.where(age == 0, base.start[copy_of], -np.inf),
        Pattern(n_inner, sources[kept], targets[kept]),
        base.moves[slots] + bars,
        None if base.varying is None else varying,
        state_of[copy_of],
        shortfall,
        age,
    )


class TrellisFeed(Derived):
    """Scores of the model's states, spread over those of a trellis."""

    def __init__(self, request: Request, trellis: Trellis, scores: Callable[[int, int], Source]):
        super().__init__(request.evidence)
        self._request, self._trellis, self._scores = request, trellis, scores
        if trellis.state_of is not None:
            self.step_bytes += 8 * len(trellis.state_of)
        if trellis.varying is not None:
            self.step_bytes += 24 * trellis.pattern.n_slots

    def source(self, start: int, stop: int) -> Source:
        trellis, source = self._trellis, self._scores(start, stop)
        if trellis.state_of is not None:
            source = repeated(source, trellis.state_of)
        if trellis.shortfall is not None and trellis.age is not None:
            # The last segment must be long enough too, unless it is the whole of its sequence.
            first, last = self.stops.searchsorted((start, stop), "right")
            ends = self.stops[first:last]
            sizes = np.diff(ends, prepend=self.stops[first - 1] if first else 0)
            sizes, rows = np.unique(np.minimum(sizes, trellis.age.max() + 2), return_inverse=True)
            may_end = (trellis.shortfall == 0) | (trellis.age + 1 == sizes[:, None])
            source = pinned(source, ends - 1 - start, np.where(may_end, 0, -np.inf), rows)
        if trellis.varying is None and source.varying is None:
            return source
        return source._replace(
            varying=None if trellis.varying is None else trellis.varying(start, stop)
        )

    def refuse(self, position: int) -> NoReturn:
        self._request.refuse(position)


def path_visitor(
    recursion: MaxPlus, trellis: Trellis, path: States
) -> Callable[[Block], tuple[Outcome, None]]:
    def visit(block: Block) -> tuple[Outcome, None]:
        if trellis.state_of is None:
            return recursion.forward_backward(block, path[block.start : block.stop]), None
        inner = np.zeros(block.stop - block.start, np.int32)
        outcome = recursion.forward_backward(block, inner)
        path[block.start : block.stop] = trellis.state_of[inner]
        return outcome, None

    return visit


def constrained(request: Request, trellis: Trellis) -> Trellis:
    if request.min_lengths is None:
        return trellis
    labels = np.arange(request.n_labels) if request.labels is None else request.labels
    return with_min_lengths(trellis, labels, request.min_lengths)


def prepared_trellis(request: Request, weight: float) -> tuple[Trellis, MaxPlus]:
    """Return the model's own trellis under the request's constraints, ready to run."""
    model, lengths, labels = request.evidence.model, request.min_lengths, request.labels

    def build(backend: Backend) -> tuple[Trellis, MaxPlus]:
        trellis = constrained(request, trellis_of(model, weight))
        return trellis, trellis.recursion(backend)

    key = (
        None
        if lengths is None
        else (lengths.tobytes(), None if labels is None else labels.tobytes())
    )
    return prepare(model, (weight, key), build)
