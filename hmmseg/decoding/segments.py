"""Runs of one state."""

from dataclasses import dataclass
from importlib import import_module
from itertools import pairwise
from typing import Any

import numpy as np

from hmmseg._backend.driver import sweep
from hmmseg._backend.protocol import Block, Outcome
from hmmseg._backend.tasks import PROBABILITIES
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.decoding.decode import Labels, decode
from hmmseg.decoding.decoders import Decoder
from hmmseg.decoding.paths import path_dtypes, segment_edges
from hmmseg.evidence import Evidence
from hmmseg.inference import visit_confidence
from hmmseg.model import sum_product_of
from hmmseg.sequences import Sequences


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

    def to_pandas(self) -> Any:
        """Return a DataFrame with one row for each segment."""
        return import_module("pandas").DataFrame(vars(self))

    def __repr__(self) -> str:
        shown = range(len(self)) if len(self) <= 20 else [*range(10), -1, *range(len(self))[-10:]]
        lines = [f"{'start':>10} {'stop':>10} {'state':>5} confidence"]
        lines += [self._line(i) if i >= 0 else f"... {len(self)} segments in all" for i in shown]
        return "\n".join(lines)

    def _line(self, i: int) -> str:
        return f"{self.start[i]:10} {self.stop[i]:10} {self.state[i]:5} {self.confidence[i]:10.3f}"


def segment(evidence: Evidence, decoder: Decoder | str, min_length: Any) -> Any:
    path: States = np.empty(evidence.length, path_dtypes(evidence.model.n_states)[0])
    edges = segment_edges(decode(evidence, decoder, min_length, path), evidence.stops)
    start, stop, sequences = edges[:-1], edges[1:].copy(), evidence.sequences
    confidence = _posterior_sums(
        evidence, path, decoder.labels if isinstance(decoder, Labels) else None, start
    )
    confidence /= stop - start
    owners = sequences.ends.searchsorted(start, "right")
    segments = Segments(start, stop, path[start].astype(np.int32), confidence, owners)
    return by_sequence(segments, sequences, "start", "stop")


def by_sequence(table: Any, sequences: Sequences, *positions: str) -> Any:
    """If the data came as a list, split a dataclass of arrays, and count `positions` in each."""
    if not sequences.is_list:
        return table
    cuts = pairwise(table.sequence.searchsorted(np.arange(len(sequences.ends) + 1)).tolist())
    return [
        type(table)(
            **{
                name: v[a:b] - offset if name in positions else v[a:b]
                for name, v in vars(table).items()
            }
        )
        for (a, b), offset in zip(cuts, [0, *sequences.ends[:-1].tolist()], strict=True)
    ]


def _posterior_sums(evidence: Evidence, path: States, labels: Array | None, starts: Ints) -> Floats:
    """Add up the posterior probability of the path's state within each segment."""
    chain, sums = sum_product_of(evidence.model), np.zeros(len(starts))

    def visit(block: Block) -> tuple[Outcome, tuple[int, float]]:
        outcome, shares = visit_confidence(evidence, path, labels, block)
        first, last = starts.searchsorted((block.start + 1, block.stop))
        parts = np.add.reduceat(shares, np.append(0, starts[first:last] - block.start))
        # The block owns the segments that start inside it, and adds to the one before them later.
        sums[first:last] = parts[1:]
        return outcome, (first - 1, parts[0])

    for index, part in sweep(chain, evidence, PROBABILITIES, visit):
        sums[index] += part
    return sums
