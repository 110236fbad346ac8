"""How good a path is, by each measure."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from hmmseg._backend.protocol import Logs, log
from hmmseg._backend.threads import map_in_threads
from hmmseg._types import Array, Floats, States
from hmmseg.inference import add_up_parts
from hmmseg.smoothing import Smoothed


@dataclass(frozen=True)
class Risks:
    """The risks of a path s of n states. Lower is better, and means are over positions.

    Attributes
    ----------
    error_rate : float
        The expected loss: by default, the expected share of wrong states.
    log_marginal : float
        The mean of -log P(s[t] | x).
    path_error : float
        1 - P(s | x).
    log_path : float
        -log P(s | x) / n.
    prior_error_rate, prior_log_marginal, prior_log_path : float
        The same without the data.
    block_error : float or None
        The expected share of wrong blocks of k states. None unless k is whole and a block fits.
    log_block : float
        The log risk of blocks, ``(k - 1) * log_path + log_marginal``.
    log_joint : float
        log p(s, x).
    first_forbidden : int or None
        The first position at which the path becomes impossible.
    """

    error_rate: float
    log_marginal: float
    path_error: float
    log_path: float
    prior_error_rate: float
    prior_log_marginal: float
    prior_log_path: float
    block_error: float | None
    log_block: float
    log_joint: float
    first_forbidden: int | None

    @property
    def admissible(self) -> bool:
        """Whether P(s | x) > 0."""
        return self.first_forbidden is None

    @property
    def prior_admissible(self) -> bool:
        """Whether P(s) > 0."""
        return self.prior_log_path < np.inf


def find_risks(
    smoothed: Smoothed, path: States, loss: Floats | None, k: float, per_sequence: bool
) -> list[Risks]:
    """Return those of each sequence, or one for all together."""
    evidence, sequences = smoothed.evidence, smoothed.evidence.sequences
    sizes, width = sequences.lengths(), int(k) if k == int(k) and k <= evidence.length else 0
    smoothed.prior  # noqa: B018 - made here, once, and not in each thread
    blocks = map_in_threads(
        lambda span: _block_sums(smoothed, path, loss, width, *span), list(smoothed.spans())
    )
    sums = add_up_parts([parts for parts, _ in blocks], sequences, (7,))
    log_likelihoods = add_up_parts(smoothed.parts, sequences)
    forbidden = np.concatenate([*(at for _, at in blocks), [evidence.length]]).astype(np.int64)
    n_blocks = np.maximum(sizes - width + 1, 0) * (width > 0)
    if not per_sequence:
        first = int(forbidden[0]) if forbidden[0] < evidence.length else None
        return [
            _risks(
                sums.sum(axis=0), evidence.length, n_blocks.sum(), k, log_likelihoods.sum(), first
            )
        ]
    starts = sequences.ends - sizes
    firsts = (forbidden[forbidden.searchsorted(starts)] - starts).tolist()
    return [
        _risks(
            sums[i],
            size,
            n_blocks[i],
            k,
            log_likelihoods[i],
            firsts[i] if firsts[i] < size else None,
        )
        for i, size in enumerate(sizes.tolist())
    ]


def _risks(
    sums: Floats,
    n: int,
    n_blocks: int,
    k: float,
    log_likelihood: float,
    first_forbidden: int | None,
) -> Risks:
    errors, marginal, path, prior_errors, prior_marginal, prior_path, blocks = sums.tolist()
    n = max(n, 1)
    return Risks(
        error_rate=errors / n,
        log_marginal=0.0 - marginal / n,
        path_error=0.0 - float(np.expm1(path)),
        log_path=0.0 - path / n,
        prior_error_rate=prior_errors / n,
        prior_log_marginal=0.0 - prior_marginal / n,
        prior_log_path=0.0 - prior_path / n,
        block_error=max(1 - blocks / int(n_blocks), 0) if n_blocks else None,
        log_block=0.0 - ((k - 1) * path + marginal if k > 1 else marginal) / n,
        log_joint=path + float(log_likelihood),
        first_forbidden=first_forbidden,
    )


class Terms:
    """What each position from `start` to `stop` adds to the risks of a path.

    Attributes
    ----------
    marginal, into, prior_marginal, prior_into : ndarray
        The log probability of its state, and of that given the state before; with data and without.
    """

    def __init__(self, smoothed: Smoothed, path: States, start: int, stop: int, width: int) -> None:
        evidence, n = smoothed.evidence, stop - start
        self._smoothed, self._span, self._width = smoothed, (start, stop), width
        # The window starts one early for the move into it, and ends where its last block does.
        first, last = max(start - 1, 0), min(stop + max(width - 1, 0), evidence.length)
        logs, states, skip = smoothed.window(first, last), path[first:last], start - first
        moves, at = np.arange(last - first - 1), np.arange(n)
        prior_moves = evidence.model._chain.log_moves(first + moves, states[:-1], states[1:])
        log_moves = smoothed.log_moves(logs, first, moves, states[:-1], states[1:], prior_moves)
        self._own, self._onward = path[start:stop], log_moves[skip:]
        self._logs = Logs(*(table[skip : skip + n] for table in logs))
        self._entries = at * evidence.model.n_states + self._own
        self.marginal = self._logs.posterior.take(self._entries)
        self.stops = evidence.stops[slice(*evidence.stops.searchsorted((start, stop + 1)))] - start
        openings = np.append(self.stops[self.stops < n], np.zeros(int(start == 0), np.int64))
        self.into, self.prior_into = (
            np.append(np.zeros(1 - skip), own[: n + skip - 1]) for own in (log_moves, prior_moves)
        )
        self.into[openings] = self.marginal[openings]
        self.prior_into[openings] = log(evidence.model.start[self._own[openings]])

    @cached_property
    def prior_marginal(self) -> Floats:
        return np.asarray(self._log_prior[np.arange(len(self._own)), self._own])

    @property
    def blocks(self) -> Floats:
        """The probability of the `width` states from each position."""
        if not self._width:
            return np.zeros(len(self._own))
        moves = np.append(self._onward, np.full(self._width, -np.inf))
        return np.exp(self.marginal + _window_sums(moves, self._width - 1, len(self._own)))

    @property
    def is_forbidden(self) -> Array:
        return np.isneginf(self.prior_into + self._logs.density.take(self._entries))

    def errors(self, loss: Floats | None) -> Floats:
        return _expected_loss(self._logs.posterior, self.marginal, self._own, loss)

    def prior_errors(self, loss: Floats | None) -> Floats:
        return _expected_loss(self._log_prior, self.prior_marginal, self._own, loss)

    @cached_property
    def _log_prior(self) -> Floats:
        return self._smoothed.prior(*self._span)


def _block_sums(
    smoothed: Smoothed, path: States, loss: Floats | None, width: int, start: int, stop: int
) -> tuple[Floats, Array]:
    """Return the sums of each sequence's part, and the first forbidden position in each."""
    own = Terms(smoothed, path, start, stop, width)
    terms = [own.errors(loss), own.marginal, own.into]
    terms += [own.prior_errors(loss), own.prior_marginal, own.prior_into, own.blocks]
    cuts = np.append(0, own.stops[own.stops > 0])
    sums = np.column_stack([np.add.reduceat(np.append(term, 0), cuts) for term in terms])
    forbidden = np.flatnonzero(own.is_forbidden)
    return sums, start + forbidden[np.diff(cuts.searchsorted(forbidden, "right"), prepend=0) > 0]


def _expected_loss(logs: Floats, chosen: Floats, states: States, loss: Floats | None) -> Floats:
    if loss is None:
        return np.maximum(-np.expm1(chosen), 0)
    return np.asarray(np.einsum("tk,tk->t", np.exp(logs), loss.T[states]))


def _window_sums(values: Floats, width: int, count: int) -> Floats:
    """Add up `width` values from each of the first `count`, without subtracting."""
    sums, done, span = np.zeros(count), 0, 1
    while span <= width:
        if width & span:
            sums += values[done : done + count]
            done += span
        values, span = values[:-span] + values[span:], 2 * span
    return sums
