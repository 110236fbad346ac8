"""Blocks that hold a node whatever surrounds them."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.protocol import TIE, max_plus_product
from hmmseg._checks import as_count
from hmmseg._types import Array, Floats
from hmmseg.evidence import check_values, observe
from hmmseg.infinite.margins import (
    arrivals,
    combined,
    entries_of,
    is_possible,
    later_leads,
    leads,
    levelled,
    margins,
)
from hmmseg.infinite.probes import probes_of
from hmmseg.model import Model

_BUDGET = 1 << 21  # numbers in the table of entries times K
_MOST_LEADS = 1 << 25  # positions times K^2


class Barrier(NamedTuple):
    """A block's position `offset`, which has `order` more after it, is a node of `state`."""

    offset: int
    state: int
    order: int
    strong: bool


@dataclass(frozen=True)
class BarrierCheck:
    """Whether a block is a barrier. It is truthy if that is proved.

    Attributes
    ----------
    verdict : str
        "proved", "refuted" or "undecided".
    barrier : Barrier or None
        If proved: a strong one if there is one, and then that of least order.
    margin : float
        The barrier's least lead over other states, or else the best of any position and state.
    depth : int
        The number of earlier observations that were tried in every combination.
    prefixes : tuple of ndarray
        If refuted: for each position and state, one of these makes it no node. There are none if
        the block is impossible.
    """

    verdict: str
    barrier: Barrier | None
    margin: float
    depth: int
    prefixes: tuple[Array, ...] = ()

    def __bool__(self) -> bool:
        return self.barrier is not None


def is_barrier(model: Model, block: Any) -> Barrier | None:
    """Return the `Barrier` that a block is proved to be, or None. See `check_barrier`."""
    return check_barrier(model, block).barrier


def check_barrier(
    model: Model, block: Any, *, order: int | None = None, depth: int = 10
) -> BarrierCheck:
    """Prove or refute that a block holds a node whatever comes before and after it.

    Parameters
    ----------
    order : int, optional
        Try only the position that has so many after it.
    depth : int
        A proof at depth 0 holds for any earlier scores. For a finite alphabet, greater depths use
        that only real words, with no missing values, can come before.
    """
    entries, evidence, depth = (
        entries_of(model),
        observe(model, block, None),
        as_count(depth, "depth"),
    )
    if evidence.sequences.is_list or not evidence.length:
        raise ValueError("block is empty or is several sequences; give one run of observations")
    if evidence.length > (most := _MOST_LEADS // model.n_states**2):
        raise ValueError(
            f"block has {evidence.length} observations; with {model.n_states} states give at most "
            f"{most}, or use find_barriers"
        )
    check_values(model.emissions, evidence.sequences)
    moves, scores = entries[:-1], levelled(scores_of(evidence.source(0, evidence.length)))
    offsets = np.arange(len(scores))
    if order is not None:
        offsets = offsets[[-1 - as_count(order, "order", 0, len(scores) - 1)]]
    if not is_possible(entries, moves, scores):
        return BarrierCheck("refuted", None, -np.inf, 0)

    probes = probes_of(model.emissions, 8)
    unknown, real, words = moves, entries[-1:], np.zeros((1, 0), np.intp)
    known, refuters = real, np.full((len(offsets), model.n_states), None)
    after = later_leads(moves, scores)
    for tried in range(depth + 1):
        table = margins(np.vstack([unknown, known]), moves, scores)[offsets]
        for least, strong in ((TIE, True), (-TIE, False)):
            if (table > least).any():
                at = np.flatnonzero((table > least).any(axis=1))[-1]
                offset, state = int(offsets[at]), int(table[at].argmax())
                barrier = Barrier(offset, state, len(scores) - 1 - offset, strong)
                return BarrierCheck("proved", barrier, float(table[at, state]), tried)
        for offset, rows in enumerate(arrivals(real, moves, scores)):
            for at in np.flatnonzero(offsets == offset).tolist():
                own = combined(leads(rows[:, None]), after[offset])
                for state in np.flatnonzero(own.min(axis=0) < -TIE).tolist():
                    refuters[at, state] = refuters[at, state] or (
                        tuple(words[own[:, state].argmin()]),
                    )
        if all(refuters.flat):
            values = np.zeros(0) if probes is None else probes.values
            prefixes = tuple(values[list(word)] for (word,) in sorted(set(refuters.flat)))
            return BarrierCheck("refuted", None, float(table.max()), tried, prefixes)
        if probes is None or (len(unknown) + len(real)) * len(probes.values) * moves.size > _BUDGET:
            break
        real, kept = _extended(real, moves, probes.scores)
        words = np.column_stack([words[kept // len(probes.values)], kept % len(probes.values)])
        if probes.is_alphabet:
            unknown, known = _extended(unknown, moves, probes.scores)[0], np.vstack([known, real])
    return BarrierCheck("undecided", None, float(table.max()), tried)


def _extended(entries: Floats, moves: Floats, scores: Floats) -> tuple[Floats, Array]:
    """Follow each entry by each observation. Return the different results, and where each arose."""
    rows = levelled(max_plus_product((entries[:, None] + scores).reshape(-1, len(moves)), moves))
    kept = np.unique(rows.round(11), axis=0, return_index=True)[1]
    kept = kept[rows[kept].max(axis=1) > -np.inf]
    return rows[kept], kept
