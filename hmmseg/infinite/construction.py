"""Building a set of barriers that has positive probability."""

from bisect import bisect_left
from dataclasses import dataclass
from itertools import product

import numpy as np

from hmmseg._backend.protocol import TIE, log, log_sum, max_plus_product
from hmmseg._checks import as_count
from hmmseg._types import Array, Floats, States
from hmmseg.decoding.decode import decode
from hmmseg.emissions import Gaussian, Precomputed
from hmmseg.evidence import observe
from hmmseg.infinite.barriers import Barrier
from hmmseg.infinite.margins import combined, entries_of, leads, levelled, margins
from hmmseg.infinite.probes import (
    Probes,
    box_around,
    box_probabilities,
    distinct_rows,
    is_line,
    probes_of,
    winning_intervals,
)
from hmmseg.model import Model

_LEVEL_SIZE = 1 << 19  # numbers kept for the halves of one length
_MOST_FRONT, _MOST_STATES = 48, 64
_MOST_GROWN = 1 << 22  # numbers in the words of one length, before they are weeded
_MOST_TWO_STATE_LENGTH = 1 << 14


@dataclass(frozen=True, eq=False)
class BarrierSet:
    """A product of M sets of observations, every word of which is the same strong barrier.

    Attributes
    ----------
    barrier : Barrier
    word : ndarray
        One word of the set.
    margin : float
        That word's least lead over other states.
    sets : tuple of ndarray
        For each position, the allowed values; for Gaussians, the low and the high corner of a box.
    states : ndarray
        A path through the barrier's node that can emit every word of the set.
    log_probability : float
        That the chain follows `states` and emits a word of the set, given its first state.
    """

    barrier: Barrier
    word: Array
    margin: float
    sets: tuple[Array, ...]
    states: States
    log_probability: float

    @property
    def probability(self) -> float:
        """The exponential of `log_probability`."""
        return float(np.exp(self.log_probability))


def barrier_intervals(model: Model) -> list[list[tuple[float, float]]]:
    """For 1-D Gaussians, list for each state where one observation alone is a strong barrier."""
    entries = entries_of(model)
    if not is_line(model.emissions):
        raise ValueError(
            "barrier intervals need Gaussian emissions of one column; use build_barriers"
        )
    before, after = leads(entries), leads(entries[:-1].T)
    both = combined(before[..., None], after[..., None])
    return [winning_intervals(model.emissions, state, row) for state, row in enumerate(both)]


def build_barriers(model: Model, max_length: int = 64) -> BarrierSet | None:
    """Construct a `BarrierSet`, or return None if the search finds none.

    Two states with no forbidden move have a closed form, for words of up to 16,384. Otherwise
    words of up to `max_length` are searched from the shortest, within a budget.
    """
    entries, probes = entries_of(model), probes_of(model.emissions, 8)
    if model.n_states > _MOST_STATES:
        raise ValueError(
            f"model has {model.n_states} states, and barrier sets take at most {_MOST_STATES}; "
            "use find_barriers on a sample"
        )
    if probes is None:
        raise ValueError(f"{model.emissions.family} emissions have no observations to build from")
    if not (model.emissions.is_discrete or isinstance(model.emissions, Gaussian)):
        raise ValueError(
            f"barrier sets need discrete or Gaussian emissions, not {model.emissions.family}; "
            "use find_barriers on a sample"
        )
    max_length, moves = as_count(max_length, "max_length", 1), entries[:-1]
    # Observations with proportional likelihoods act alike.
    _, firsts, kinds = np.unique(
        levelled(probes.scores).round(12), axis=0, return_index=True, return_inverse=True
    )
    rows = levelled(probes.scores)[firsts]
    word = (
        _two_state_word(entries, rows) if moves.shape == (2, 2) and moves.min() > -np.inf else None
    )
    word = _search(entries, rows, max_length) if word is None else word
    if word is None:
        return None
    table = margins(entries, moves, rows[word])
    offset, state = divmod(table.size - 1 - int(table.round(9).ravel()[::-1].argmax()), len(moves))
    values, margin = probes.values[firsts[word]], float(table[offset, state])
    sets, chances = _sets(model, probes, kinds.ravel(), word, values, state, margin)
    anywhere = Model(model.transitions, Precomputed(), _entering_law(entries))
    states = decode(observe(anywhere, chances, None, {offset: state}), "viterbi", None, None)
    total = moves[states[:-1], states[1:]].sum() + chances[np.arange(len(word)), states].sum()
    barrier = Barrier(offset, state, len(word) - 1 - offset, True)
    return BarrierSet(barrier, values, margin, sets, states, float(total))


def _entering_law(entries: Floats) -> Floats:
    weights = np.exp(entries.max(axis=0))
    return np.asarray(weights / weights.sum())


def _sets(
    model: Model,
    probes: Probes,
    kinds: Array,
    word: Array,
    values: Array,
    state: int,
    margin: float,
) -> tuple[tuple[Array, ...], Floats]:
    """Widen each observation of a word to a set; also return its log probability by state."""
    emissions = model.emissions
    if not isinstance(emissions, Gaussian):
        chances = [log_sum(probes.scores[kinds == kind].T) for kind in word]
        return tuple(probes.values[kinds == kind] for kind in word), np.array(chances)
    centres = values.reshape(len(word), -1)
    if len(word) == 1 and is_line(emissions):
        boxes = [
            np.array(ends)[:, None]
            for ends in barrier_intervals(model)[state]
            if ends[0] < centres[0, 0] < ends[1]
        ]
    else:
        allowance = 0.99 * min(margin, 1e3) / len(word)
        boxes = [
            centre + np.outer([-1, 1], box_around(emissions, centre, allowance))
            for centre in centres
        ]
    chances = [log(box_probabilities(emissions, box[0], box[1])) for box in boxes]
    return tuple(box.reshape(2, *values.shape[1:]) for box in boxes), np.array(chances)


def _two_state_word(entries: Floats, rows: Floats) -> Array | None:
    """A long run of the most telling observation, or of two in turn if the states alternate."""
    moves, ratios = entries[:-1], rows[:, 0] - rows[:, 1]
    high, low = int(ratios.argmax()), int(ratios.argmin())
    gap = (moves[1, 1] - moves[0, 1]) - (moves[1, 0] - moves[0, 0])
    drift = moves[0, 0] - moves[1, 1]
    if gap > 0:
        gain, unit = max((ratios[high] + drift, [high]), (-ratios[low] - drift, [low]))
    else:
        gain, unit = (ratios[high] - ratios[low]) / 2 if high != low else 0, [low, high]
    if not abs(gap) < gain * _MOST_TWO_STATE_LENGTH:
        return None
    longest = np.resize(unit, int(abs(gap) / gain) + 6)

    def is_enough(length: int) -> bool:
        return bool(margins(entries, moves, rows[longest[:length]]).max() > TIE)

    length = 1 + bisect_left(range(1, len(longest) + 1), True, key=is_enough)
    return longest[:length] if length <= len(longest) else None


class _Halves:
    """The words of each length on one side of a node, grown toward it. Those alike are merged."""

    def __init__(self, tables: Floats, moves: Floats, rows: Floats, ends_on_node: bool) -> None:
        self._tables, self._words = tables[None], np.zeros((1, 0), np.intp)
        self._moves, self._rows, self._ends_on_node = moves, rows, ends_on_node
        self.fronts: list[list[tuple[Floats, Array]]] = []  # by length and state: leads and words
        if not ends_on_node:
            self._add_front(self._tables)

    def grow(self) -> None:
        grown = (self._tables[:, None] + self._rows[:, None]).reshape(-1, *self._tables.shape[1:])
        kept = np.sort(distinct_rows(levelled(grown).round(9)))
        kept = kept[grown[kept].max(axis=(1, 2)) > -np.inf]
        most = max(_LEVEL_SIZE // (grown[0].size * self._rows.size), len(self._moves))
        if len(kept) > most:
            # Keep, for each state, the words in which it leads the most.
            promise = np.concatenate(
                [
                    _promise(grown[part])
                    for part in np.array_split(
                        kept, 1 + len(kept) * len(self._moves) ** 3 // _MOST_GROWN
                    )
                ]
            )
            kept = kept[np.unique(np.argsort(-promise, axis=0)[: most // len(self._moves)])]
        self._words = np.column_stack(
            [self._words[kept // len(self._rows)], kept % len(self._rows)]
        )
        self._tables = max_plus_product(levelled(grown[kept]), self._moves)
        self._add_front(grown[kept] if self._ends_on_node else self._tables)

    def _add_front(self, tables: Floats) -> None:
        front = []
        for state, options in enumerate(leads(tables).transpose(1, 0, 2)):
            left = np.flatnonzero(tables[:, :, state].max(axis=1) > -np.inf)
            best: list[int] = []
            while len(left) and len(best) < _MOST_FRONT:
                best.append(left[np.clip(options[left], -1e3, 1e3).sum(axis=1).argmax()])
                left = left[(options[left] > options[best[-1]]).any(axis=1)]
            front.append((options[best], self._words[best]))
        self.fronts.append(front)


def _promise(tables: Floats) -> Floats:
    """Return how far each state leads the others, in all, in each table."""
    return np.asarray(np.clip(leads(levelled(tables)), -1e3, 1e3).sum(axis=2))


def _search(entries: Floats, rows: Floats, max_length: int) -> Array | None:
    moves, used = entries[:-1], np.arange(len(rows))
    if len(rows) * len(moves) ** 3 > _MOST_GROWN:  # keep those that most favour each state
        odds = rows - log_sum(rows)[:, None]
        used = np.unique(np.argsort(-odds, axis=0)[: max(_MOST_GROWN // len(moves) ** 4, 1)])
    rows = rows[used]
    lefts, rights = _Halves(entries, moves, rows, True), _Halves(moves.T, moves.T, rows, False)
    for _ in range(max_length):
        lefts.grow()
        best, word = TIE, None
        for (left, right), state in product(
            zip(lefts.fronts, rights.fronts[::-1], strict=True), range(len(moves))
        ):
            table = combined(left[state][0][:, None], right[state][0][None])
            if table.size and table.max() > best:
                first, second = np.unravel_index(table.argmax(), table.shape)
                best, word = (
                    table.max(),
                    np.append(left[state][1][first], right[state][1][second][::-1]),
                )
        if word is not None:
            return np.asarray(used[word])
        rights.grow()
    return None
