"""The most likely distributions, some of whose entries are fixed or tied."""

import numpy as np

from hmmseg._probabilities import EMPTY_WEIGHT
from hmmseg._types import Array, Floats

_MOST_STEPS = 200


def tied_shares(counts: Floats, old: Floats, rows: Array, groups: Array) -> Floats:
    """All arrays are flat. A negative group is fixed, and so is one that is all zeros."""
    numbers = groups + 1
    is_free = (numbers > 0) & (np.bincount(numbers, old)[numbers] > 0)
    room = np.maximum(1 - np.bincount(rows, old * ~is_free), 0)
    # A trace of the old values decides what the counts leave open.
    counts = (counts + EMPTY_WEIGHT * old) * is_free
    shares = np.where(is_free, 0, old)
    totals = np.bincount(rows, counts)[rows]
    np.divide(room[rows] * counts, totals, out=shares, where=is_free & (totals > 0))
    is_tied = is_free & (np.bincount(numbers)[numbers] > 1)
    has_tie = np.bincount(rows, is_tied) > 0
    if len(at := np.flatnonzero(is_free & has_tie[rows])):
        # The untied entries of a row go as their counts do, so together they are one unknown.
        members = np.unique(np.where(is_tied, numbers, -rows)[at], return_inverse=True)[1]
        own = np.maximum(counts[at], 1e-300)
        totals = np.bincount(members, own)
        parts = np.where(is_tied[at], 1, own / totals[members])
        sizes = np.zeros((np.count_nonzero(has_tie), len(totals)))
        np.add.at(sizes, ((has_tie.cumsum() - 1)[rows[at]], members), parts)
        start = np.bincount(members, shares[at]) / sizes.sum(axis=0)
        shares[at] = _newton(totals, sizes, room[has_tie], start)[members] * parts
        # The solver is least exact in rows with few counts, whose untied entries can make up.
        tied, rest = (np.bincount(rows, shares * own) for own in (is_tied, is_free & ~is_tied))
        scales = np.divide(room - tied, rest, out=np.ones(len(rest)), where=rest > 1e-6)
        shares *= np.where(is_free & ~is_tied, scales[rows], 1)
    return shares


def _newton(counts: Array, sizes: Floats, room: Floats, shares: Floats) -> Floats:
    """Maximise counts @ log(shares), such that sizes @ shares = room.

    A step solves ``shares * prices = counts``, made linear, where prices = sizes.T @ multipliers.
    """
    shares = np.maximum(shares, 1e-100)
    counts = np.maximum(counts / counts.sum(), 1e-100)
    prices = counts / shares
    for _ in range(_MOST_STEPS):
        give = shares / prices
        matrix = (sizes * give) @ sizes.T
        scales = 1 / np.sqrt(matrix.diagonal())
        wanted = sizes @ (counts / prices + shares) - room
        found = np.linalg.lstsq(matrix * np.outer(scales, scales), wanted * scales, 1e-14)[0]
        new_prices = (found * scales) @ sizes
        changes = (counts - shares * new_prices) / prices, new_prices - prices
        falls = (changes[0] / shares).min(), (changes[1] / prices).min()
        length = 0.99 / max(-min(falls), 0.99)
        shares, prices = shares + length * changes[0], prices + length * changes[1]
        if length == 1 and np.abs(changes[0]).max() < 1e-13:
            break
    if np.abs(sizes @ shares - room).max() > 1e-6:
        raise ValueError("no probabilities that sum to 1 keep to fixed and tied; drop one of them")
    return shares
