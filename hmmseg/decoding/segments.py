"""Runs of one state."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from hmmseg._backend.driver import SMOOTHING, sweep
from hmmseg._backend.protocol import Block, Outcome
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.decoding.decoders import Decoder, decode, path_dtypes
from hmmseg.model import Evidence, sum_product_of


@dataclass(frozen=True, eq=False)
class Segments:
    """The runs of one state in a path, as arrays with one entry for each.

    Attributes
    ----------
    start, stop : ndarray
        The segment is ``x[start:stop]``. It never crosses from one sequence to the next.
    state : ndarray
    confidence : ndarray
        The mean posterior probability of the state: the share of the segment expected to be right.
    sequence : ndarray
        The sequence that holds the segment.
    """

    start: Ints
    stop: Ints
    state: States
    confidence: Floats
    sequence: Ints

    def __len__(self) -> int:
        return len(self.start)

    def __repr__(self) -> str:
        shown = range(len(self)) if len(self) <= 20 else [*range(10), -1, *range(len(self))[-10:]]
        lines = [f"{'start':>10} {'stop':>10} {'state':>5} confidence"]
        lines += [self._line(i) if i >= 0 else f"... {len(self)} segments in all" for i in shown]
        return "\n".join(lines)

    def _line(self, i: int) -> str:
        return f"{self.start[i]:10} {self.stop[i]:10} {self.state[i]:5} {self.confidence[i]:10.3f}"


def segment(evidence: Evidence, decoder: Decoder | str) -> Segments | list[Segments]:
    path: States = np.empty(evidence.length, path_dtypes(evidence.model.n_states)[0])
    decode(evidence, decoder, path)
    is_edge = np.ones(len(path) + 1, bool)
    np.not_equal(path[1:], path[:-1], out=is_edge[1:-1])
    is_edge[evidence.stops] = True
    edges = np.flatnonzero(is_edge)
    del is_edge
    start, stop, ends = edges[:-1], edges[1:].copy(), evidence.sequences.ends
    confidence = _posterior_sums(evidence, path, start)
    confidence /= stop - start
    columns: list[Array] = [
        path[start].astype(np.int32),
        confidence,
        ends.searchsorted(start, "right"),
    ]
    if not evidence.sequences.is_list:
        return Segments(start, stop, *columns)
    cuts = pairwise([0, *start.searchsorted(ends).tolist()])
    return [
        Segments(start[a:b] - offset, stop[a:b] - offset, *(column[a:b] for column in columns))
        for (a, b), offset in zip(cuts, [0, *ends[:-1].tolist()], strict=True)
    ]


def _posterior_sums(evidence: Evidence, path: States, starts: Ints) -> Floats:
    """Add up the posterior probability of the path's state within each segment."""
    chain, sums = sum_product_of(evidence.model), np.zeros(len(starts))

    def visit(block: Block) -> tuple[Outcome, tuple[int, float]]:
        shares = np.zeros(block.stop - block.start)
        chosen = path[block.start : block.stop]
        outcome = chain.forward_backward(block, chosen=chosen, confidence=shares)
        first, last = starts.searchsorted((block.start + 1, block.stop))
        parts = np.add.reduceat(shares, np.append(0, starts[first:last] - block.start))
        # The block owns the segments that start inside it, and adds to the one before them later.
        sums[first:last] = parts[1:]
        return outcome, (first - 1, parts[0])

    for index, part in sweep(chain, evidence, SMOOTHING, visit):
        sums[index] += part
    return sums
