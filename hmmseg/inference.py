"""Likelihoods and state probabilities."""

from collections.abc import Callable
from contextlib import suppress

import numpy as np

from hmmseg._backend.driver import sweep
from hmmseg._backend.protocol import EXACT, FLOORED, RAISED, SCALED, Block, Doubtful, Outcome
from hmmseg._backend.tasks import FORWARD, PROBABILITIES, Task
from hmmseg._probabilities import label_sums
from hmmseg._types import Array, Floats, States
from hmmseg.evidence import Evidence, check_values
from hmmseg.model import sum_product_of
from hmmseg.sequences import Sequences

_MOST_PRECISE = 1e13  # rounding may hide the effect of a floor on a larger log-likelihood
_MOST_CACHED = 1 << 20  # entries of a table


def log_likelihoods(evidence: Evidence, allow_impossible: bool = True) -> Floats:
    """Return that of each sequence."""
    chain = sum_product_of(evidence.model)

    def visit(block: Block) -> tuple[Outcome, Floats]:
        outcome = chain.forward(block)
        return outcome, outcome.log_likelihoods

    def totals_by(route: int) -> Floats:
        task = FORWARD._replace(route=route)
        parts = sweep(chain, evidence, task, visit, allow_impossible=allow_impossible)
        totals = add_up_parts(parts, evidence.sequences)
        if -np.inf in totals:
            check_values(evidence.model.emissions, evidence.sequences)
        return totals

    if chain.may_underflow and not evidence.rim:
        with suppress(Doubtful):
            return totals_by(SCALED)
        with suppress(Doubtful):
            totals = totals_by(FLOORED)
            if (np.abs(totals) < _MOST_PRECISE).all() and (totals_by(RAISED) < totals + 1).all():
                return totals
    return totals_by(EXACT)


def add_up_parts(blocks: list[Floats], sequences: Sequences, shape: tuple[int, ...] = ()) -> Floats:
    """Return each sequence's total, from each block's sums up to each stop and after the last."""
    totals, first = np.zeros((len(sequences.stops) + 1, *shape)), 0
    for parts in blocks:
        totals[first : first + len(parts)] += parts
        first += len(parts) - 1
    if len(sequences.ends) == len(sequences.stops):
        return totals[:-1]
    results = np.zeros((len(sequences.ends), *shape))
    results[sequences.lengths() > 0] = totals[:-1]
    return results


def filtered(evidence: Evidence, out: Floats | None, labels: Array | None = None) -> Floats:
    return _tabulate(evidence, FORWARD, sum_product_of(evidence.model).forward, out, labels)


def posterior(evidence: Evidence, out: Floats | None, labels: Array | None = None) -> Floats:
    smooth = sum_product_of(evidence.model).forward_backward
    return _tabulate(
        evidence, PROBABILITIES, lambda block, to: smooth(block, posterior=to), out, labels
    )


def visit_confidence(
    evidence: Evidence, path: States, labels: Array | None, block: Block
) -> tuple[Outcome, Floats]:
    """Find the posterior probability of each of a block's states or labels in `path`."""
    chain, chosen = sum_product_of(evidence.model), path[block.start : block.stop]
    if labels is None:
        shares = np.zeros(len(chosen))
        return chain.forward_backward(block, chosen=chosen, confidence=shares), shares
    table = np.zeros((len(chosen), chain.n_states))
    outcome = chain.forward_backward(block, posterior=table)
    return outcome, np.minimum(label_sums(table, labels)[np.arange(len(chosen)), chosen], 1)


def error_probabilities(evidence: Evidence, path: States) -> Floats:
    errors = np.empty(evidence.length)

    def visit(block: Block) -> tuple[Outcome, None]:
        outcome, shares = visit_confidence(evidence, path, None, block)
        errors[block.start : block.stop] = 1 - shares
        return outcome, None

    sweep(sum_product_of(evidence.model), evidence, PROBABILITIES, visit)
    return errors


def _new_table(shape: tuple[int, int]) -> Floats:
    """A table too large for the caches starts on a cache line, so that kernels bypass them."""
    if (size := shape[0] * shape[1]) < _MOST_CACHED:
        return np.empty(shape)
    room = np.empty(size + 7)
    return room[-room.ctypes.data % 64 // 8 :][:size].reshape(shape)


def _tabulate(
    evidence: Evidence,
    task: Task,
    fill: Callable[[Block, Floats], Outcome],
    out: Floats | None,
    labels: Array | None,
) -> Floats:
    n_states = evidence.model.n_states
    shape = (evidence.length, n_states if labels is None else int(labels.max()) + 1)
    table = (
        _new_table(shape) if out is None else evidence.sequences.check_out(out, shape, np.float64)
    )

    def visit(block: Block) -> tuple[Outcome, None]:
        if labels is None:
            return fill(block, table[block.start : block.stop]), None
        by_state = np.zeros((block.stop - block.start, n_states))
        outcome = fill(block, by_state)
        table[block.start : block.stop] = label_sums(by_state, labels)
        return outcome, None

    sweep(sum_product_of(evidence.model), evidence, task, visit)
    return table
