"""Pictures along a sequence. Long data are summed into about as many bins as there are pixels."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator
from numpy.typing import ArrayLike

from hmmseg._backend.driver import sweep
from hmmseg._backend.protocol import Block, Outcome
from hmmseg._backend.tasks import SMOOTHING
from hmmseg._probabilities import label_sums
from hmmseg._types import Array, Floats, Ints
from hmmseg.decoding.compare import Comparison
from hmmseg.decoding.decode import Labels, decode
from hmmseg.decoding.decoders import Decoder
from hmmseg.decoding.paths import path_dtypes
from hmmseg.emissions import Categorical
from hmmseg.emissions.base import as_rows
from hmmseg.evidence import Evidence, observe, one_sequence
from hmmseg.hmm import HMM
from hmmseg.infinite.nodes import find_nodes
from hmmseg.infinite.scan import find_barriers
from hmmseg.io import Dataset
from hmmseg.model import require_model, sum_product_of
from hmmseg.plot._style import PALETTE, add_key, axes_for, colours, plain, put_key

_BINS = 1500
_MOST_POINTS = 5000  # drawn one by one
_MOST_LANES = 12
_MOST_EDGES = 60  # between sequences, that get a line
_BAND = 0.2  # the height of the posterior, against that of the data
_LARGEST_TRELLIS = 2000  # positions times states


def segments(
    model: HMM,
    x: Any,
    decoder: Decoder | str = "viterbi",
    ax: Axes | None = None,
    *,
    lengths: ArrayLike | None = None,
    min_length: ArrayLike | None = None,
    revealed: Any = None,
    state_names: Sequence[str] | None = None,
) -> Axes:
    """Draw the data, shaded by their decoded state, over a band of the states' posterior.

    Several columns, or the frequencies of symbols, get a lane each, up to twelve. A `Dataset` lends
    its names and positions.
    """
    require_model(model)
    evidence = observe(model, x, lengths, revealed)
    if not (n := evidence.length):
        raise ValueError("x is empty; give some observations to draw")
    ax, labels = axes_for(ax, (10, 4)), decoder.labels if isinstance(decoder, Labels) else None
    path = decode(evidence, decoder, min_length, np.empty(n, path_dtypes(model.n_states)[0]))
    edges, band = _edges(n), ax.inset_axes((0, -_BAND - 0.04, 1, _BAND), sharex=ax)
    chances = label_sums(_binned_posterior(evidence, edges), labels)
    palette = colours(chances.shape[1])
    band.stackplot(
        edges - 0.5, np.vstack([chances, chances[-1:]]).T, colors=palette, step="post", lw=0
    )
    band.set(ylim=(0, 1), yticks=[0, 1], ylabel="posterior")
    _draw_data(ax, evidence, edges, x.columns if isinstance(x, Dataset) else ())
    tints = 0.65 + 0.35 * _shares(path, edges, len(palette)) @ palette
    _strip(ax, tints, n, *ax.get_ylim())
    if len(evidence.stops) <= _MOST_EDGES:
        for stop in evidence.stops[:-1]:
            ax.axvline(stop - 0.5, color="white", linewidth=1.5, zorder=1)
    ax.set_xlim(-0.5, n - 0.5)
    ax.tick_params(bottom=False, labelbottom=False)
    _label_positions(band, x, n)
    add_key(ax, len(palette), state_names or (model.about.states if labels is None else None))
    return ax


def decoders(
    comparison: Comparison,
    ax: Axes | None = None,
    *,
    truth: ArrayLike | None = None,
    window: tuple[int, int] | None = None,
    first: int = 0,
    state_names: Sequence[str] | None = None,
) -> Axes:
    """Draw the paths of `compare` one above the other, or the positions in `window`.

    A cross marks where a path first becomes impossible. The axis counts from `first`.
    """
    paths = {
        name: np.hstack(row.path) if isinstance(row.path, list) else row.path
        for name, row in comparison.items()
    }
    captions = [
        plain(name) + ("" if row.accuracy is None else f" ({row.accuracy:.1%})")
        for name, row in comparison.items()
    ]
    rows = list(paths.values())
    if truth is not None:
        rows.insert(0, np.hstack(truth) if isinstance(truth, list) else np.asarray(truth))
    start, stop = window or (0, len(rows[0]))
    if not 0 <= start < stop <= len(rows[0]):
        raise ValueError(f"window is {window}; give a start and a stop from 0 to {len(rows[0])}")
    ax = axes_for(ax, (9, 1 + 0.4 * len(rows)))
    palette = colours(1 + max(int(row.max()) for row in rows))
    for line, path in enumerate(rows):
        shares = _shares(path[start:stop], _edges(stop - start), len(palette))
        _strip(
            ax, 1 - shares @ (1 - palette), stop - start, line + 0.35, line - 0.35, first + start
        )
    marks = {}
    for line, row in enumerate(comparison.values(), len(rows) - len(paths)):
        if (at := row.risks.first_forbidden) is not None and start <= at < stop:
            [marks["first impossible"]] = ax.plot(first + at, line, "kx", markeredgewidth=2)
    ax.set_yticks(range(len(rows)), ["truth"] * (truth is not None) + captions)
    ax.set(xlim=(first + start - 0.5, first + stop - 0.5), ylim=(len(rows) - 0.5, -0.5))
    ax.set_xlabel("position")
    ax.spines["left"].set_visible(False)
    add_key(ax, len(palette), state_names, **marks)
    return ax


def nodes(model: HMM, x: Any, ax: Axes | None = None, *, max_length: int = 3) -> Axes:
    """Draw a short sequence's trellis, its nodes, and its barriers of up to `max_length`."""
    require_model(model)
    evidence, states = one_sequence(model, x), range(model.n_states)
    if not 0 < (n := evidence.length) * len(states) <= _LARGEST_TRELLIS:
        raise ValueError(
            f"x has {n} observations; give from 1 to {_LARGEST_TRELLIS // len(states)}"
        )
    ax, values = axes_for(ax, (8, 3.2)), evidence.sequences.window(0, n)
    padded = np.ma.masked_array(np.concatenate([values, values[:1]]))
    padded[-1] = np.ma.masked
    marks: dict[str, Any] = {}
    for stop in range(2, n + 2):
        for state in states:
            if model.log_likelihood(padded[:stop], end=state) == -np.inf:
                continue
            path = model.decode(padded[:stop], end=state)
            [marks["best way into a state"]] = ax.plot([stop - 2, stop - 1], path[-2:], "0.8", lw=1)
            if stop > n:
                [marks["best path to each next state"]] = ax.plot(path, PALETTE[0], lw=2, zorder=3)
    ax.scatter(*np.meshgrid(range(n + 1), states), s=10, color="0.5", zorder=4)
    found, barriers = find_nodes(model, values), find_barriers(model, values, max_length)
    marks["node, with its order"] = ax.scatter(
        found.position, found.state, 150, PALETTE[1], zorder=5
    )
    for position, state, order in zip(found.position, found.state, found.order, strict=True):
        ax.text(position, state, str(order), ha="center", va="center_baseline", size=8, zorder=6)
    if len(barriers):
        heights = -0.45 - 0.1 * (np.arange(len(barriers)) % 4)
        marks["barrier"] = ax.hlines(
            heights, barriers.start - 0.3, barriers.stop - 0.7, PALETTE[2], lw=3
        )
        ax.scatter(barriers.position, heights, 12, "k", zorder=3)
    ax.xaxis.set_major_locator(MaxNLocator(20, integer=True))
    ax.set(xlabel="position", ylabel="state", yticks=states)
    put_key(ax, list(marks.values()), list(marks))
    return ax


def _edges(n: int, count: int | None = None) -> Ints:
    count = count or (n if n <= _MOST_POINTS else _BINS)
    return np.linspace(0, n, count + 1).round().astype(np.int64)


def _shares(path: Array, edges: Ints, n_states: int) -> Floats:
    """Return how much of each bin each state has. A negative state counts for none."""
    counts = [
        np.bincount(path[a:b].astype(np.intp) + 1, minlength=n_states + 1)
        for a, b in pairwise(edges)
    ]
    return np.asarray(np.array(counts)[:, 1:] / np.diff(edges)[:, None])


def _strip(ax: Axes, pixels: Floats, n: int, bottom: float, top: float, start: int = 0) -> None:
    box = (start - 0.5, start + n - 0.5, bottom, top)
    ax.imshow(
        np.clip(pixels, 0, 1)[None],
        extent=box,
        aspect="auto",
        interpolation="antialiased",
        zorder=0,
    )


def _binned_posterior(evidence: Evidence, edges: Ints) -> Floats:
    chain = sum_product_of(evidence.model)
    sums = np.zeros((len(edges) - 1, evidence.model.n_states))

    def visit(block: Block) -> tuple[Outcome, tuple[int, Floats]]:
        table = np.zeros((block.stop - block.start, chain.n_states))
        outcome = chain.forward_backward(block, posterior=table)
        first, last = edges.searchsorted((block.start + 1, block.stop))
        cuts = np.append(0, edges[first:last] - block.start)
        return outcome, (first - 1, np.add.reduceat(table, cuts))

    for first, parts in sweep(chain, evidence, SMOOTHING, visit):
        sums[first : first + len(parts)] += parts
    return np.asarray(sums / np.diff(edges)[:, None])


def _draw_data(ax: Axes, evidence: Evidence, edges: Ints, columns: Sequence[str]) -> None:
    emissions, n = evidence.model.emissions, evidence.length
    is_mark = emissions.family in ("categorical", "bernoulli")
    chosen = None
    if isinstance(emissions, Categorical):
        chosen = np.sort(np.argsort(-np.ptp(emissions.probs, axis=0), kind="stable")[:_MOST_LANES])
        columns = [str(emissions.symbols[k] if emissions.symbols else k) for k in chosen]
        edges = _edges(n, 200) if n > 1000 else edges

    def summary(start: int, stop: int) -> Floats:
        rows = as_rows(emissions.numbers(evidence.sequences.window(start, stop)))[:, :_MOST_LANES].T
        count = np.count_nonzero(rows == rows, axis=1)
        if chosen is not None:
            assert isinstance(emissions, Categorical)
            codes = rows[rows == rows].astype(np.intp)
            sums = np.bincount(codes, minlength=emissions.n_symbols)[chosen]
        else:
            sums = np.nansum(rows, axis=1)
        means = sums / np.where(count, count, np.nan)
        ends = [means] * 2 if is_mark else [end.reduce(rows, axis=1) for end in (np.fmin, np.fmax)]
        return np.array([means, *ends])

    table = np.array([summary(*pair) for pair in pairwise(edges)])
    at, n_lanes = (edges[:-1] + edges[1:] - 1) / 2, table.shape[2]
    names = [plain(name) for name in columns[:n_lanes]] or [f"column {i}" for i in range(n_lanes)]
    if n_lanes > 1:
        low, high = (end.reduce(table, axis=(0, 1)) for end in (np.fmin, np.fmax))
        heights = (table - low) / np.where(high > low, high - low, 1)
        table = 0.85 * (heights - 0.5) - np.arange(n_lanes)
        ax.set(ylim=(0.5 - n_lanes, 0.5))
        ranges = (f"\n{a:.3g} to {b:.3g}" * (n_lanes <= 6) for a, b in zip(low, high, strict=True))
        ax.set_yticks(-np.arange(n_lanes), list(map(str.__add__, names, ranges)))
    else:
        ax.set_ylabel(names[0] if columns else "x")
    for means, lows, highs in table.transpose(2, 1, 0):
        if len(at) == n and n > 300 and not is_mark:
            ax.plot(at, means, ".", color="0.1", markersize=2)
        else:
            ax.fill_between(at, lows, highs, color="0.3", alpha=0.35, linewidth=0)
            ax.plot(at, means, ".-" if n <= 300 else "-", color="0.1", linewidth=0.7, markersize=3)


def _label_positions(ax: Axes, x: Any, n: int) -> None:
    ax.xaxis.set_major_locator(MaxNLocator(8, integer=True))
    ax.xaxis.set_major_formatter("{x:,.0f}")
    ax.set_xlabel("position")
    if not isinstance(x, Dataset):
        return
    if len(x.names) > 1:
        centres, last = x.offsets + x.lengths / 2, -np.inf
        names, ticks = [], []
        for centre, name in zip(centres, map(plain, x.names), strict=True):
            if centre - (half := n * (len(name) + 1) / 200) > last:
                names.append(name)
                ticks.append(centre)
                last = centre + half
        ax.set_xticks(ticks, names)
        ax.set_xlabel("sequence")
    elif x.positions is not None or x.intervals is not None:

        def label(at: float, _: int) -> str:
            if not 0 <= at < n:
                return ""
            if x.positions is not None:
                return plain(x.positions[int(at)])
            return f"{np.asarray(x.intervals)[int(at), 0]:,}"

        ax.xaxis.set_major_formatter(FuncFormatter(label))
        ax.set_xlabel(plain(x.position_name or "coordinate"))
