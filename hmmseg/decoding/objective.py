"""Max-plus over scores that are made, block by block, from marginal probabilities."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from hmmseg._backend.config import current_backend
from hmmseg._backend.driver import Sweep, block_edges
from hmmseg._backend.protocol import SCORES, Gains, Logs, MaxPlus, Source
from hmmseg._backend.seams import Seams
from hmmseg._backend.tasks import SMOOTHING, Task
from hmmseg._probabilities import label_log_sums, label_sums
from hmmseg._types import Floats, States
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import (
    Trellis,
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

    @property
    def is_viterbi(self) -> bool:
        return self[:4] == (0, 1, 0, 0) and self.site_penalty is None and self.pair_penalty is None

    @property
    def is_pointwise(self) -> bool:
        return self[:4] == (1, 0, 0, 0) and self.site_penalty is None and self.pair_penalty is None

    def of_marginals(self, request: Request, logs: Floats) -> Floats:
        """Score each state by its log marginal probability."""
        if self.log:
            return request.by_state(label_log_sums(logs, request.labels))
        return self.of_probabilities(request, np.exp(logs))

    def of_probabilities(self, request: Request, probabilities: Floats) -> Floats:
        return request.by_state(self.merits(request, probabilities))

    def merits(self, request: Request, probabilities: Floats) -> Floats:
        """Return what guessing each label is worth: its probability, or minus its expected loss."""
        sums = label_sums(probabilities, request.labels)
        return sums if self.loss is None else sums @ -self.loss

    def of_posterior(self, request: Request, logs: Logs) -> Floats:
        """Return the terms that depend on the data."""
        scores = self.path * logs.density if self.path else np.zeros(logs.density.shape)
        if self.marginal:
            scores += self.marginal * self.of_marginals(request, logs.posterior)
        return scores

    def add_other_terms(
        self,
        request: Request,
        scores: Floats,
        prior: Callable[[int, int], Floats] | None,
        start: int,
    ) -> None:
        stop = start + len(scores)
        if prior is not None:
            scores += self.prior_marginal * self.of_marginals(request, prior(start, stop))
        if (penalty := self.site_penalty) is not None:
            scores -= request.by_state(penalty if penalty.ndim == 1 else penalty[start:stop])

    def trellis(self, request: Request) -> tuple[Trellis, MaxPlus]:
        weight = self.path + self.prior_path
        if self.pair_penalty is None:
            return prepared_trellis(request, weight)
        pairs = request.by_state(request.by_state(self.pair_penalty).swapaxes(-1, -2))
        trellis = constrained(
            request, trellis_of(request.evidence.model, weight, pairs.swapaxes(-1, -2))
        )
        return trellis, trellis.recursion(current_backend())


def maximise(request: Request, objective: Objective, path: States) -> None:
    evidence = request.evidence
    if not evidence.length:
        return
    trellis, recursion = objective.trellis(request)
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
        self._prior: Callable[[int, int], Floats] | None = None
        if objective.prior_marginal:
            shared = request.smoothed
            self._prior = shared.prior if shared else log_prior_marginals(self._evidence)

    def prepare(self, edges: list[int]) -> None:
        if self._request.smoothed is None:
            self._chain = sum_product_of(self._evidence.model)
            self._seams = Seams(self._chain, self._evidence, SMOOTHING, edges)
            self._seams.guess_all()
            self._blocks = {(edges[i], edges[i + 1]): i for i in range(len(edges) - 1)}
            if not all(map(self._seams.is_ready, self._blocks.values())):
                self.repair()

    def repair(self) -> set[int]:
        """Verify the seams, and return the blocks whose scores were wrong."""
        if (seams := self._seams) is None:
            return set()
        return seams.repair(lambda index: self._chain.forward_backward(seams.block(index)))

    def source(self, start: int, stop: int) -> Source:
        request = self._request
        if self._seams is None:
            scores = self._objective.of_posterior(request, request.smooth().window(start, stop))
        else:
            scores = self._fresh(self._seams, start, stop)
        self._objective.add_other_terms(request, scores, self._prior, start)
        return self._evidence.with_pins(Source(SCORES, scores), start, stop)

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
            scores += objective.marginal * objective.of_probabilities(self._request, posterior)
        return scores
