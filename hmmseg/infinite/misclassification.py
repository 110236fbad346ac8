"""How often a decoder is wrong, given only the observations nearby."""

import os
from dataclasses import dataclass
from functools import cached_property
from math import prod
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._checks import as_count
from hmmseg._files import read_document, write_document
from hmmseg._types import Array, Floats, Ints, Seed
from hmmseg.decoding.decoders import Decoder
from hmmseg.emissions import Categorical, Emissions, Gaussian
from hmmseg.emissions.base import as_rows
from hmmseg.evidence import check_values
from hmmseg.inference import error_probabilities
from hmmseg.infinite.long_run import Decoded, LongRun, as_length
from hmmseg.model import Model
from hmmseg.parameters import wrapped
from hmmseg.sequences import Sequences, as_array, read_sequences

FORMAT = "hmmseg misclassification"
_MOST_CELLS = 1 << 24
_PER_CELL = 64  # positions, on average
_PILOT_SIZE = 1 << 16


@dataclass(frozen=True, eq=False)
class Misclassification:
    """P(incorrect | the 2k + 1 observations around a position), for one model and decoder.

    Attributes
    ----------
    k : int
    edges : tuple of ndarray
        The bins of each column. The outermost are open, and their outer edges nominal.
    counts, errors : ndarray
        For each window of bins, how often it was simulated, and its expected number of errors.
        There is an axis for each column of each position.
    """

    k: int
    edges: tuple[Floats, ...]
    counts: Ints
    errors: Floats
    _reader: Emissions
    _is_discrete: bool
    _angles: tuple[int, ...]  # the columns that hold them

    def __repr__(self) -> str:
        return (
            f"Misclassification(k={self.k}, {np.count_nonzero(self.counts)} of {self.counts.size} "
            f"windows seen, error rate {self.error_rate:.4g})"
        )

    @property
    def error_rate(self) -> float:
        """The share of wrong states over all windows."""
        return float(self.errors.sum() / self.counts.sum())

    def probability(self, x: Any, *, lengths: ArrayLike | None = None) -> Any:
        """Return P(incorrect | window) at each position of x.

        It is NaN within k of an end or of a missing value, and for a window never simulated.
        """
        sequences = read_sequences(x, lengths, self._reader.is_observation, self._reader.conform)
        chances, k = np.full(sequences.length, np.nan), self.k
        check_values(self._reader, sequences)
        for start, window in sequences.windows():
            first, stop = max(start - k, 0), min(start + len(window) + k, sequences.length)
            if stop - first > 2 * k:
                chances[first + k : stop - k] = self._look_up(self._rows(sequences, first, stop))
        near_ends = (sequences.stops[:, None] + np.arange(-k, k)).ravel()
        chances[near_ends[(near_ends >= 0) & (near_ends < len(chances))]] = np.nan
        return sequences.answer(chances)

    def of_window(self, window: Any) -> float:
        """Return the same for the centre of just 2k + 1 observations."""
        return float(self.probability(self._window(window).window(0, 2 * self.k + 1))[self.k])

    def densities(self, x: Any) -> tuple[Floats, Floats]:
        """Return the densities of correctly, and of wrongly, classified observations at each x.

        For discrete data they are probabilities.
        """
        sequences = self._sequence(x, "x")
        rows, d = self._rows(sequences, 0, sequences.length), len(self.edges)
        others = tuple(np.delete(np.arange(self.counts.ndim), np.s_[self.k * d : self.k * d + d]))
        bins, sizes = tuple(_bins(self.edges, rows)), np.ones(len(rows))
        for edges, own, column in zip(self.edges, bins, rows.T, strict=True):
            is_outside = (column < edges[0]) | (column > edges[-1])
            sizes *= np.where(is_outside, np.inf, np.diff(edges)[own]) + 0 * column
        correct, wrong = (
            table.sum(axis=others)[bins] / max(table.sum(), 1e-300) / sizes
            for table in (self.counts - self.errors, self.errors)
        )
        return correct, wrong

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the table as JSON, whole or not at all."""
        seen, reader = np.flatnonzero(self.counts), self._reader
        alphabet = [reader.symbols, reader.missing] if isinstance(reader, Categorical) else None
        document: dict[str, Any] = {
            "k": self.k,
            "discrete": self._is_discrete,
            "alphabet": alphabet,
        }
        document |= {"angles": self._angles}
        document |= {"edges": [edges.tolist() for edges in self.edges], "cells": seen.tolist()}
        document |= {
            name: getattr(self, name).ravel()[seen].tolist() for name in ("counts", "errors")
        }
        write_document(path, FORMAT, document)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Misclassification":
        """Read what `save` wrote."""
        with read_document(path, FORMAT) as document:
            k = as_count(document["k"], "k", 0, 12)
            edges = tuple(np.array(own, float).reshape(len(own)) for own in document["edges"])
            if not edges or not all(len(own) > 1 and (np.diff(own) > 0).all() for own in edges):
                raise ValueError("its edges do not rise")
            counts, errors = _empty_table(edges, k)
            counts.ravel()[document["cells"]] = document["counts"]
            errors.ravel()[document["cells"]] = document["errors"]
            if not (counts.any() and ((errors >= 0) & (errors <= counts)).all()):
                raise ValueError("its counts are out of range")
            reader = _reader_for(edges, document["alphabet"])
            angles = tuple(as_count(c, "angles", 0, len(edges) - 1) for c in document["angles"])
            return cls(k, edges, counts, errors, reader, bool(document["discrete"]), angles)

    def _sequence(self, x: Any, name: str) -> Sequences:
        sequences = Sequences([self._reader.conform(as_array(x, name), name)], None, False)
        check_values(self._reader, sequences)
        return sequences

    def _window(self, window: Any) -> Sequences:
        if (sequences := self._sequence(window, "window")).length != 2 * self.k + 1:
            raise ValueError(f"window has {sequences.length} observations; give {2 * self.k + 1}")
        return sequences

    def _rows(self, sequences: Sequences, start: int, stop: int) -> Floats:
        rows = np.array(as_rows(self._reader.numbers(sequences.window(start, stop))))
        rows[:, self._angles] = wrapped(rows[:, self._angles])
        if self._is_discrete:
            rows[(rows != np.floor(rows)) | ((rows < 0) & (self.edges[0][0] > -1))] = np.nan
        return rows

    @cached_property
    def _chances(self) -> Floats:
        return (self.errors / np.where(self.counts, self.counts, np.nan)).ravel()

    def _look_up(self, rows: Floats) -> Floats:
        chances = self._chances[_cells(self.edges, self.k, rows)]
        if self.counts.ndim == 1 and not self._is_discrete:
            centres, is_seen = (self.edges[0][1:] + self.edges[0][:-1]) / 2, self.counts > 0
            chances = np.interp(rows[:, 0], centres[is_seen], self._chances[is_seen]) + 0 * chances
        gaps = np.convolve(np.isnan(rows).any(axis=1), np.ones(2 * self.k + 1), "valid")
        return np.where(gaps > 0, np.nan, chances)


def misclassification(
    model: Model,
    k: int = 0,
    decoder: Decoder | str = "viterbi",
    n: int = 1_000_000,
    rng: Seed = 0,
    *,
    bins: int | None = None,
) -> Misclassification:
    """Simulate `n` positions, and tabulate the decoder's errors by window of 2k + 1 observations.

    Symbols have a bin each. A column of numbers has at most `bins`; by default, as many as the
    simulation can fill. A table has at most 2**24 cells.

    Examples
    --------
    >>> import hmmseg as hs
    >>> model = hs.HMM([[0.5, 0.5], [0.5, 0.5]], hs.Gaussian([-1, 1], 1))
    >>> hs.misclassification(model).probability([-2, 0.5]).round(2)
    array([0.02, 0.27])
    """
    k, n = as_count(k, "k", 0, 12), as_length(n)
    long_run, emissions = LongRun(model, decoder, rng, k), model.emissions
    if long_run.labels is not None:
        raise ValueError("decoder gives labels, and this needs states; leave Labels out")
    alphabet = None
    if isinstance(emissions, Categorical):
        edges: tuple[Floats, ...] = (np.arange(-0.5, emissions.n_symbols),)
        alphabet = [emissions.symbols, emissions.missing]
    else:
        [pilot] = long_run.stretches(1, _PILOT_SIZE, lambda run: as_rows(run.x))
        n_axes = pilot.shape[1] * (2 * k + 1)
        most = min(n / _PER_CELL, _MOST_CELLS) ** (1 / n_axes)
        most = max(int(min(most, 1.5 * n ** (1 / 3))), 2)
        most = most if bins is None else as_count(bins, "bins", 1, _MOST_CELLS)
        edges = tuple(_edges(column, most, emissions.is_discrete) for column in pilot.T)
    counts, errors = _empty_table(edges, k)

    def measure(run: Decoded) -> tuple[Array, Floats]:
        cells, risks = _cells(edges, k, as_rows(run.x)), error_probabilities(run.evidence, run.path)
        own = [cells[middle.start - k : middle.stop - k] for middle in run.middles]
        return np.concatenate(own), np.concatenate([risks[middle] for middle in run.middles])

    for cells, risks in long_run.stretches(*long_run.split(n), measure):
        np.add.at(counts.ravel(), cells, 1)
        np.add.at(errors.ravel(), cells, np.clip(risks, 0, 1))
    reader = _reader_for(edges, alphabet)
    names = [name for name, part in emissions.parameters().items() if part.kind == "angle"]
    angles = tuple(c for name in names for c in range(len(edges))[emissions.columns_of(name)])
    return Misclassification(k, edges, counts, errors, reader, emissions.is_discrete, angles)


def _edges(values: Array, most: int, is_discrete: bool) -> Floats:
    """Halfway between bins of equal width and bins of equal probability."""
    ordered = np.sort(values.astype(float))
    if is_discrete and ordered[-1] - ordered[0] < most:
        return np.asarray(np.arange(ordered[0], ordered[-1] + 2) - 0.5)
    low, high = np.quantile(ordered, [1e-4, 1 - 1e-4])
    places = np.linspace(0, 1, len(ordered)) + np.clip((ordered - low) / (high - low or 1), 0, 1)
    edges = np.interp(np.linspace(places[0], places[-1], most + 1), places, ordered)
    if is_discrete:
        edges = np.append(np.ceil(edges[:-1]) - 0.5, ordered[-1] + 0.5)
    return np.unique(edges) if edges[0] < edges[-1] else edges[0] + np.array([-0.5, 0.5])


def _empty_table(edges: tuple[Floats, ...], k: int) -> tuple[Ints, Floats]:
    shape = tuple(len(own) - 1 for own in edges) * (2 * k + 1)
    if prod(shape) > _MOST_CELLS or len(shape) > 32:
        raise ValueError(
            f"the table would have {len(shape)} axes and {prod(shape):.3g} cells, and the most are "
            f"32 and {_MOST_CELLS}; give a smaller k or fewer bins"
        )
    return np.zeros(shape, np.int64), np.zeros(shape)


def _bins(edges: tuple[Floats, ...], rows: Array) -> list[Array]:
    pairs = zip(edges, rows.T, strict=True)
    return [own[1:-1].searchsorted(column, "right") for own, column in pairs]


def _cells(edges: tuple[Floats, ...], k: int, rows: Array) -> Array:
    """Return the flat cell of each whole window."""
    sizes = [len(own) - 1 for own in edges]
    single, count = np.ravel_multi_index(_bins(edges, rows), sizes), len(rows) - 2 * k
    cells = single[:count]
    for offset in range(1, 2 * k + 1):
        cells = cells * prod(sizes) + single[offset : offset + count]
    return np.asarray(cells)


def _reader_for(edges: tuple[Floats, ...], alphabet: Any) -> Emissions:
    """Return emissions that accept the same kind of data."""
    if alphabet is not None:
        return Categorical(np.full((1, len(edges[0]) - 1), 1 / (len(edges[0]) - 1)), *alphabet)
    return Gaussian(np.zeros((1, len(edges)) if len(edges) > 1 else 1), 1e100)
