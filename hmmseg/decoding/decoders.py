"""The decoders: each is a rule for choosing one path."""

from abc import abstractmethod
from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.driver import sweep
from hmmseg._backend.protocol import Block, Outcome
from hmmseg._backend.tasks import BEST_PATH, PROBABILITIES, VITERBI, Feed
from hmmseg._checks import as_non_negative, as_numbers, as_parameters, require
from hmmseg._frozen import Frozen
from hmmseg._types import Floats, States
from hmmseg.decoding.block_sum import decode_block_sum
from hmmseg.decoding.objective import MASK, Objective, maximise
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import TrellisFeed, path_visitor, prepared_trellis
from hmmseg.model import sum_product_of

_VITERBI = Objective(path=1)
_LARGEST = 1e100  # of a loss or a penalty


class Decoder(Frozen):
    """A subclass's attributes are its arguments."""

    def arguments(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if value is not None}

    @abstractmethod
    def _objective(self, request: Request) -> Objective: ...

    def _decode(self, request: Request, path: States) -> None:
        """Fill `path` with states."""
        objective = self._objective(request)
        is_plain = (
            request.labels is None and request.min_lengths is None and request.smoothed is None
        )
        if objective.is_viterbi:
            _find_best_path(request, path)
        elif objective.is_pointwise and objective.loss is None and is_plain:
            _find_modes(request, path)
        else:
            maximise(request, objective, path)


class Viterbi(Decoder):
    """The most probable path. Ties go to the lowest state, from the last position backward."""

    def _objective(self, request: Request) -> Objective:
        return _VITERBI


class PMAP(Decoder):
    """The least expected loss, position by position: by default, the fewest errors.

    Parameters
    ----------
    loss : array_like, shape (K, K), optional
        ``loss[true, guess]``.
    admissible : bool
        Choose only among possible paths.
    support : {"posterior", "prior"}
        With "prior", a path need only be possible before the data are seen.
    """

    loss: Floats | None
    admissible: bool
    support: str

    def __init__(
        self, loss: ArrayLike | None = None, admissible: bool = False, support: str = "posterior"
    ) -> None:
        if support not in ("posterior", "prior"):
            raise ValueError(f"support is {support!r}; choose 'posterior' or 'prior'")
        if support == "prior" and not admissible:
            raise ValueError("support applies only to admissible paths; give admissible=True")
        vars(self).update(loss=as_loss(loss), admissible=bool(admissible), support=support)

    def _objective(self, request: Request) -> Objective:
        mask, loss = MASK * self.admissible, _scaled_loss(self.loss, request.n_labels)[0]
        on_path, on_prior = (mask, 0) if self.support == "posterior" else (0, mask)
        return Objective(1, on_path, 0, on_prior, False, loss)


class PosteriorViterbi(Decoder):
    """The possible path with the largest product of posterior probabilities of its states."""

    def _objective(self, request: Request) -> Objective:
        # With labels, a state that cannot emit would otherwise hide behind one that can.
        return Objective(marginal=1, path=MASK)


class Hybrid(Decoder):
    """The path s with the best weighted sum of four scores. A zero weight deletes its term.

    Parameters
    ----------
    marginal : float
        The weight of the sum over t of log P(s[t] | x).
    path : float
        The weight of log P(s | x). If it is positive, the path is always possible.
    prior_marginal, prior_path : float
        The same two without the data.
    log : bool
        If False, the two marginal terms are minus the expected loss.
    loss : array_like, shape (K, K), optional
        ``loss[true, guess]``, for ``log=False``. By default, 1 for each error.
    site_penalty : array_like, shape (K,) or (n, K), optional
        Taken off the sum for each position's state. Infinity forbids it.
    pair_penalty : array_like, shape (K, K) or (n - 1, K, K), optional
        The same for each move.
    """

    marginal: float
    path: float
    prior_marginal: float
    prior_path: float
    log: bool
    loss: Floats | None
    site_penalty: Floats | None
    pair_penalty: Floats | None

    def __init__(
        self,
        marginal: float = 0,
        path: float = 0,
        prior_marginal: float = 0,
        prior_path: float = 0,
        log: bool = True,
        *,
        loss: ArrayLike | None = None,
        site_penalty: ArrayLike | None = None,
        pair_penalty: ArrayLike | None = None,
    ) -> None:
        given = zip(Objective._fields, (marginal, path, prior_marginal, prior_path), strict=False)
        weights = {name: as_non_negative(weight, name) for name, weight in given}
        if not any(weights.values()):
            raise ValueError("every weight of Hybrid is 0; try Hybrid(marginal=1, path=1)")
        if log and loss is not None:
            raise ValueError("loss applies only to the form without logs; give log=False")
        vars(self).update(
            weights,
            log=bool(log),
            loss=as_loss(loss),
            site_penalty=_as_penalty(site_penalty, "site_penalty", "K,", "n, K"),
            pair_penalty=_as_penalty(pair_penalty, "pair_penalty", "K, K", "n-1, K, K"),
        )

    def _objective(self, request: Request) -> Objective:
        n, n_labels = request.evidence.length, request.n_labels
        sites, pairs = self.site_penalty, self.pair_penalty
        _require_shape(sites, "site_penalty", (n_labels,), (n, n_labels))
        _require_shape(pairs, "pair_penalty", (n_labels,) * 2, (n - 1, n_labels, n_labels))
        loss, loss_scale = _scaled_loss(self.loss, n_labels)
        weights = np.array([self.marginal, self.path, self.prior_marginal, self.prior_path])
        scaled = weights / weights.max() * [loss_scale, 1, loss_scale, 1]
        scale = max(float(scaled.max()) * float(weights.max()), 1 / _LARGEST)
        c1, c2, c3, c4 = np.where(weights > 0, np.maximum(scaled / scaled.max(), MASK), 0).tolist()
        sites, pairs = (None if p is None else p / min(scale, _LARGEST) for p in (sites, pairs))
        return Objective(c1, c2, c3, c4, self.log, loss, sites, pairs)


class KBlock(Decoder):
    """The best path by its blocks of k consecutive states. k = 1 is PMAP.

    Parameters
    ----------
    k : float
    log : bool
        If True, maximise the product of the blocks' posterior probabilities. This is
        ``Hybrid(marginal=1, path=k - 1)``, so k may be any real number from 1. If False, maximise
        their sum, at a cost of K^k for each position; the path may then be impossible.
    """

    k: float
    log: bool

    def __init__(self, k: float, log: bool = True) -> None:
        if not (isinstance(k, Real) and 1 <= float(k) < np.inf and (log or k == int(k))):
            raise ValueError(f"k is {k!r}; give a {'finite' if log else 'whole'} number, 1 or more")
        vars(self).update(k=float(k) if log else int(k), log=bool(log))

    def _objective(self, request: Request) -> Objective:
        if self.k == 1 or request.evidence.model.n_states == 1:
            return PMAP()._objective(request)
        if not self.log:
            raise ValueError("the sum of blocks takes neither labels nor streams; use KBlock(k)")
        return Hybrid(1, self.k - 1)._objective(request)

    def _decode(self, request: Request, path: States) -> None:
        if self.log or self.k == 1 or request.labels is not None or request.n_labels == 1:
            super()._decode(request, path)
        else:
            decode_block_sum(request, int(self.k), path)


def _find_best_path(request: Request, path: States) -> None:
    trellis, recursion = prepared_trellis(request, 1)
    feed: Feed = request.evidence
    if trellis.varying or trellis.state_of is not None:
        feed = TrellisFeed(request, trellis, feed.source)
    task = VITERBI if trellis.state_of is None else BEST_PATH
    sweep(recursion, feed, task, path_visitor(recursion, trellis, path))


def _find_modes(request: Request, path: States) -> None:
    chain = sum_product_of(request.evidence.model)

    def visit(block: Block) -> tuple[Outcome, None]:
        return chain.forward_backward(block, modes=path[block.start : block.stop]), None

    sweep(chain, request.evidence, PROBABILITIES, visit)


def as_loss(loss: ArrayLike | None, size: int | None = None) -> Floats | None:
    if loss is None:
        return None
    matrix = as_parameters(loss, "loss", "K, K")
    require(np.abs(matrix) <= _LARGEST, matrix, "loss", f"give at most {_LARGEST}")
    _require_shape(matrix, "loss", (size or len(matrix),) * 2)
    return matrix


def _scaled_loss(loss: Floats | None, size: int) -> tuple[Floats | None, float]:
    """Return a loss that leads to the same paths and spans 0 to 1, and what it was divided by."""
    if (loss := as_loss(loss, size)) is None:
        return None, 1
    regrets = loss - loss.min(axis=1, keepdims=True)
    scale = float(regrets.max()) or 1
    return regrets / scale, scale


def _as_penalty(penalty: ArrayLike | None, name: str, *shapes: str) -> Floats | None:
    if penalty is None:
        return None
    array = as_numbers(penalty, name, *shapes)
    is_valid = (np.abs(array) <= _LARGEST) | (array == np.inf)
    require(is_valid, array, name, f"give a number up to {_LARGEST} in size, or inf to forbid it")
    return array


def _require_shape(array: Floats | None, name: str, *shapes: tuple[int, ...]) -> None:
    if array is not None and array.shape not in shapes:
        raise ValueError(f"{name} has shape {array.shape}; give {' or '.join(map(str, shapes))}")
