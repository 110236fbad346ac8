"""Sufficient statistics: expected under the posterior, or counted along a path."""

from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np

from hmmseg._backend.config import current_backend
from hmmseg._backend.driver import block_edges, sweep
from hmmseg._backend.fallback.tally import one_hot
from hmmseg._backend.protocol import GAUSSIAN, SCORES, TABLE, Block, Counts, Outcome, Source
from hmmseg._backend.tasks import PROBABILITIES
from hmmseg._backend.threads import map_in_threads
from hmmseg._probabilities import weighted_logs
from hmmseg._types import Floats, States
from hmmseg.emissions import Emissions
from hmmseg.evidence import Evidence
from hmmseg.model import sum_product_of

_MOST_PARTS = 16  # of the statistics of a path, held at once


class Statistics(NamedTuple):
    """All that re-estimation needs to know of an assignment of observations to states."""

    visits: Floats
    starts: Floats
    moves: Floats  # by slot
    emissions: Any  # in the family's own form
    log_likelihood: float = 0  # only with expected statistics


def merged(family: Emissions, first: Statistics, second: Statistics) -> Statistics:
    return Statistics(
        first.visits + second.visits,
        first.starts + second.starts,
        first.moves + second.moves,
        family.merge(first.emissions, second.emissions),
        first.log_likelihood + second.log_likelihood,
    )


def expected_statistics(evidence: Evidence) -> Statistics:
    """If the chain changes with time, moves are not counted, and visits are infinite."""
    model, family = evidence.model, evidence.model.emissions
    chain, n_states = sum_product_of(model), model.n_states

    def visit(block: Block) -> tuple[Outcome, Statistics | None]:
        source = block.source
        posterior = np.empty(source.data.shape) if source.kind == SCORES else None
        counts = Counts(np.empty(n_states), np.empty(chain.n_slots), _room_for(source, n_states))
        outcome = chain.forward_backward(block, posterior=posterior, counts=counts)
        if outcome.impossible_at >= 0:
            return outcome, None
        visits = np.full(n_states, np.inf)
        if model._chain.index is None:
            visits = counts.starts + np.bincount(
                model._chain.pattern.targets, counts.moves, n_states
            )
        sums = _in_family_form(evidence, block, counts.emissions, posterior)
        total = float(outcome.log_likelihoods.sum())
        return outcome, Statistics(visits, counts.starts, counts.moves, sums, total)

    def merge(first: Statistics | None, second: Statistics | None) -> Statistics | None:
        return first and second and merged(family, first, second)

    size = 8 * chain.n_slots + 24 * sum(part.values.size for part in family.parameters().values())
    total = reduce(
        merge, sweep(chain, evidence, PROBABILITIES, visit, merge=merge, value_bytes=size)
    )
    assert total is not None
    return total


def path_statistics(evidence: Evidence, path: States) -> Statistics:
    """Moves that have no slot are left out."""
    model, stops = evidence.model, evidence.stops
    pattern, n_states, merge = (
        model._chain.pattern,
        model.n_states,
        partial(merged, model.emissions),
    )
    edges = block_edges(evidence.length, 1, evidence.step_bytes + 8 * n_states)

    def count(index: int) -> Statistics:
        start, stop = edges[index : index + 2]
        source = model.emissions.source(evidence.sequences.window(start, stop))
        own_stops = stops[slice(*stops.searchsorted((start, stop), "right"))] - start
        block = Block(start, stop, source, own_stops, None, None)
        states = np.require(path[start : stop + 1], np.int32, ["C", "A"])
        if stop == len(path):
            states = np.append(states, states[-1:])
        visits, moves = np.zeros(n_states), np.zeros(pattern.n_slots)
        sums = _room_for(source, n_states) if source.kind in (TABLE, GAUSSIAN) else None
        current_backend().tally(pattern, block, states, visits, moves, sums)
        weights = one_hot(states[:-1], n_states) if sums is None else None
        sums = _in_family_form(evidence, block, sums, weights)
        return Statistics(visits, np.zeros(n_states), moves, sums)

    groups = np.array_split(np.arange(len(edges) - 1), min(len(edges) - 1, _MOST_PARTS))
    total = reduce(merge, map_in_threads(lambda group: reduce(merge, map(count, group)), groups))
    firsts = path[np.append(0, stops[:-1])]
    return total._replace(starts=np.bincount(firsts, minlength=n_states).astype(float))


def score_path(evidence: Evidence, path: States) -> float:
    """Return log p(x, path) from counts, if the family `can_score_statistics` and x is valid."""
    model, counted = evidence.model, path_statistics(evidence, path)
    if counted.starts.sum() + counted.moves.sum() < evidence.length:
        return -np.inf
    return (
        weighted_logs(counted.starts, model.start)
        + weighted_logs(counted.moves, model._chain.values[0])
        + model.emissions.score_statistics(counted.emissions)
    )


def _room_for(source: Source, n_states: int) -> Floats | None:
    if source.parameters is None:
        return None
    is_table = source.kind == TABLE
    return np.zeros((len(source.parameters), n_states) if is_table else source.parameters.shape)


def _in_family_form(
    evidence: Evidence, block: Block, sums: Floats | None, weights: Floats | None
) -> Any:
    """Finish what a kernel has summed or, if it could not, sum from each observation's weights."""
    family = evidence.model.emissions
    if sums is not None:
        return family.summed_statistics(block.source, sums)
    assert weights is not None
    return family.statistics(evidence.sequences.window(block.start, block.stop), weights)
