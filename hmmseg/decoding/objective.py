"""Max-plus over scores that are made, block by block, from marginal probabilities."""

from typing import NamedTuple

import numpy as np

from hmmseg._backend.config import current_backend
from hmmseg._backend.driver import SMOOTHING, Seams, Sweep, Task, block_edges
from hmmseg._backend.protocol import SCORES, Gains, Source
from hmmseg._probabilities import label_log_sums, label_sums
from hmmseg._types import Floats, States
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import (
    TrellisFeed,
    constrained,
    path_visitor,
    prepared_trellis,
    trellis_of,
)
from hmmseg.model import sum_product_of
from hmmseg.smoothing import log_prior_marginals

# A weight that forbids what has probability zero, and is otherwise lost in rounding.
MASK = 1e-300
# Posteriors near a seam come from guesses, so scores there match only to rounding error.
_NEAR_BEST_PATH = Task(True, 8, 1e-10)


class Objective(NamedTuple):
    """What to maximise, as `Hybrid` describes it. The largest weight is about 1."""

    marginal: float = 0
    path: float = 0
    prior_marginal: float = 0
    prior_path: float = 0
    log: bool = True
    loss: Floats | None = None
    site_penalty: Floats | None = None
    pair_penalty: Floats | None = None


def maximise(request: Request, objective: Objective, path: States) -> None:
    evidence, weight = request.evidence, objective.path + objective.prior_path
    if not evidence.length:
        return
    if objective.pair_penalty is None:
        trellis, recursion = prepared_trellis(request, weight)
    else:
        pairs = request.by_state(request.by_state(objective.pair_penalty).swapaxes(-1, -2))
        trellis = constrained(request, trellis_of(evidence.model, weight, pairs.swapaxes(-1, -2)))
        recursion = trellis.recursion(current_backend())
    scores = _SiteScores(request, objective)
    feed = TrellisFeed(request, trellis, scores.source)
    n_slots = max(recursion.n_slots, evidence.model._chain.pattern.n_slots)
    step_bytes = feed.step_bytes + 16 * evidence.model.n_states + 8 * recursion.n_states
    edges = block_edges(evidence.length, n_slots, step_bytes)
    scores.prepare(edges)
    decoding = Sweep(
        Seams(recursion, feed, _NEAR_BEST_PATH, edges), path_visitor(recursion, trellis, path)
    )
    decoding.run()
    if changed := scores.repair():
        decoding.repair(changed)


class _SiteScores:
    """Posterior scores come from a pass that is shared, or else from one that keeps step."""

    def __init__(self, request: Request, objective: Objective) -> None:
        self._request, self._objective, self._evidence = request, objective, request.evidence
        self._is_plain = objective.loss is None and request.labels is None
        self._seams: Seams | None = None
        if objective.log and not self._is_plain:
            request.smooth()
        if objective.prior_marginal:
            shared = request.smoothed
            self._prior = shared.prior if shared else log_prior_marginals(self._evidence)

    def prepare(self, edges: list[int]) -> None:
        if self._request.smoothed is None:
            self._chain = sum_product_of(self._evidence.model)
            self._seams = Seams(self._chain, self._evidence, SMOOTHING, edges)
            self._blocks = {(edges[i], edges[i + 1]): i for i in range(len(edges) - 1)}
            if not all(map(self._seams.is_ready, self._blocks.values())):
                self.repair()

    def repair(self) -> set[int]:
        """Verify the seams, and return the blocks whose scores were wrong."""
        if (seams := self._seams) is None:
            return set()
        return seams.repair(lambda index: self._chain.forward_backward(seams.block(index)))

    def source(self, start: int, stop: int) -> Source:
        objective = self._objective
        scores = (
            self._shared(start, stop)
            if self._seams is None
            else self._fresh(self._seams, start, stop)
        )
        if objective.prior_marginal:
            scores += objective.prior_marginal * self._of_logs(self._prior(start, stop))
        if (penalty := objective.site_penalty) is not None:
            scores -= self._request.by_state(penalty if penalty.ndim == 1 else penalty[start:stop])
        return self._evidence.with_pins(Source(SCORES, scores), start, stop)

    def _shared(self, start: int, stop: int) -> Floats:
        logs, objective = self._request.smooth().window(start, stop), self._objective
        scores = objective.path * logs.density if objective.path else np.zeros(logs.density.shape)
        if objective.marginal:
            scores += objective.marginal * self._of_logs(logs.posterior)
        return scores

    def _fresh(self, seams: Seams, start: int, stop: int) -> Floats:
        index, objective = self._blocks.get((start, stop)), self._objective
        block = seams.rough_block(start, stop) if index is None else seams.block(index)
        scores = np.empty((stop - start, self._chain.n_states))
        posterior = None if self._is_plain else np.empty(scores.shape)
        on_log = objective.marginal * objective.log
        gains = Gains(
            scores, on_log, (objective.marginal - on_log) * self._is_plain, objective.path
        )
        outcome = self._chain.forward_backward(block, posterior=posterior, gains=gains)
        if index is not None:
            seams.outcomes[index] = outcome
        if outcome.impossible_at >= 0:
            scores[:] = 0  # `repair` will raise the error
        elif posterior is not None:
            scores += objective.marginal * self._of_probabilities(posterior)
        return scores

    def _of_logs(self, logs: Floats) -> Floats:
        if self._objective.log:
            return self._request.by_state(label_log_sums(logs, self._request.labels))
        return self._of_probabilities(np.exp(logs))

    def _of_probabilities(self, probabilities: Floats) -> Floats:
        sums, loss = label_sums(probabilities, self._request.labels), self._objective.loss
        return self._request.by_state(sums if loss is None else sums @ -loss)
