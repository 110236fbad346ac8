"""Max-plus over scores that are made, block by block, from posterior probabilities."""

from typing import NamedTuple, NoReturn

import numpy as np

from hmmseg._backend.driver import SMOOTHING, Feed, Seams, Sweep, Task, block_edges
from hmmseg._backend.protocol import SCORES, TABLE, Block, Gains, Outcome, Source, table_of
from hmmseg._types import Floats, States
from hmmseg.model import Evidence, max_plus_of, sum_product_of

# Posteriors near a seam come from guesses, so scores there match only to rounding error.
_NEAR_BEST_PATH = Task(True, 8, 1e-10)


class Weights(NamedTuple):
    marginal: float
    path: float
    prior_marginal: float
    prior_path: float


def decode_hybrid(evidence: Evidence, weights: Weights, use_logs: bool, path: States) -> None:
    if not evidence.length:
        return
    model = evidence.model
    edges = block_edges(evidence.length, model.n_states, evidence.step_bytes + 24 * model.n_states)
    terms = [_Term(evidence, evidence, edges, weights.marginal, use_logs, weights.path)]
    if weights.prior_marginal:
        terms.append(_Term(evidence, _NoData(evidence), edges, weights.prior_marginal, use_logs, 0))
    chain = max_plus_of(model, weights.path + weights.prior_path)

    def visit(block: Block) -> tuple[Outcome, None]:
        return chain.forward_backward(block, path[block.start : block.stop]), None

    decoding = Sweep(Seams(chain, _Sum(evidence, terms), _NEAR_BEST_PATH, edges), visit)
    decoding.run()
    if changed := set().union(*(term.repair() for term in terms)):
        decoding.repair(changed)


class _Term:
    """The scores that come from one forward-backward pass."""

    def __init__(
        self,
        evidence: Evidence,
        feed: Feed,
        edges: list[int],
        marginal: float,
        use_logs: bool,
        density: float,
    ) -> None:
        self._chain = sum_product_of(evidence.model)
        self._weights = (marginal, 0, density) if use_logs else (0, marginal, density)
        self._seams = Seams(self._chain, feed, SMOOTHING, edges)
        self._blocks = {(edges[i], edges[i + 1]): i for i in range(len(edges) - 1)}
        if not all(map(self._seams.is_ready, self._blocks.values())):
            self.repair()

    def scores(self, start: int, stop: int) -> Floats:
        index = self._blocks.get((start, stop))
        block = self._seams.rough_block(start, stop) if index is None else self._seams.block(index)
        scores = np.empty((stop - start, self._chain.n_states))
        outcome = self._chain.forward_backward(block, gains=Gains(scores, *self._weights))
        if index is not None:
            self._seams.outcomes[index] = outcome
        if outcome.impossible_at >= 0:
            scores[:] = 0  # `repair` will raise the error
        return scores

    def repair(self) -> set[int]:
        """Verify the seams, and return the blocks whose scores were wrong."""
        return self._seams.repair(lambda i: self._chain.forward_backward(self._seams.block(i)))


class _Derived:
    """A feed over the same sequences as some evidence."""

    step_bytes = 0

    def __init__(self, evidence: Evidence) -> None:
        self.length, self.stops, self._evidence = evidence.length, evidence.stops, evidence

    def refuse(self, position: int) -> NoReturn:
        self._evidence.refuse(position)


class _NoData(_Derived):
    """Every observation is missing, so posteriors are prior marginals."""

    def source(self, start: int, stop: int) -> Source:
        table = table_of(np.zeros((1, self._evidence.model.n_states)))
        return Source(TABLE, np.zeros(stop - start, np.uint8), table)


class _Sum(_Derived):
    def __init__(self, evidence: Evidence, terms: list[_Term]) -> None:
        super().__init__(evidence)
        self._terms = terms

    def source(self, start: int, stop: int) -> Source:
        scores = self._terms[0].scores(start, stop)
        for term in self._terms[1:]:
            scores += term.scores(start, stop)
        return Source(SCORES, scores)

    def refuse(self, position: int) -> NoReturn:
        # Scores from guessed seams may fail anywhere; only the first term knows the true place.
        self._terms[0].repair()
        super().refuse(position)
