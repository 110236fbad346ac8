"""Likelihoods and state probabilities."""

import numpy as np

from hmmseg._backend.driver import FORWARD, SMOOTHING, sweep
from hmmseg._backend.protocol import Block, Outcome
from hmmseg._types import Floats
from hmmseg.model import Evidence, check_values, sum_product_of


def log_likelihoods(evidence: Evidence, allow_impossible: bool = True) -> Floats:
    """Return that of each sequence."""
    chain, sequences = sum_product_of(evidence.model), evidence.sequences

    def visit(block: Block) -> tuple[Outcome, Floats]:
        outcome = chain.forward(block)
        return outcome, outcome.log_likelihoods

    # A block's last part belongs to the sequence that the next block's first part finishes.
    totals, first = np.zeros(len(evidence.stops) + 1), 0
    for parts in sweep(chain, evidence, FORWARD, visit, allow_impossible=allow_impossible):
        totals[first : first + len(parts)] += parts
        first += len(parts) - 1
    if totals.min() == -np.inf:
        check_values(evidence.model.emissions, sequences)
    if len(sequences.ends) == len(evidence.stops):
        return totals[:-1]
    results = np.zeros(len(sequences.ends))
    results[np.diff(sequences.ends, prepend=0) > 0] = totals[:-1]
    return results


def filtered(evidence: Evidence, out: Floats | None) -> Floats:
    chain, table = sum_product_of(evidence.model), _table_for(evidence, out)

    def visit(block: Block) -> tuple[Outcome, None]:
        return chain.forward(block, table[block.start : block.stop]), None

    sweep(chain, evidence, FORWARD, visit)
    return table


def posterior(evidence: Evidence, out: Floats | None) -> Floats:
    chain, table = sum_product_of(evidence.model), _table_for(evidence, out)

    def visit(block: Block) -> tuple[Outcome, None]:
        return chain.forward_backward(block, posterior=table[block.start : block.stop]), None

    sweep(chain, evidence, SMOOTHING, visit)
    return table


def _table_for(evidence: Evidence, out: Floats | None) -> Floats:
    shape = (evidence.length, evidence.model.n_states)
    return np.empty(shape) if out is None else evidence.sequences.check_out(out, shape, np.float64)
