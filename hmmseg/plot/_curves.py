"""Pictures of a fit, and of what a model implies."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.patches import Patch
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from hmmseg._backend.fallback.source import scores_of
from hmmseg._checks import as_count
from hmmseg.decoding.decode import decode
from hmmseg.decoding.trade_off import TradeOff
from hmmseg.emissions import Categorical
from hmmseg.emissions.base import as_rows
from hmmseg.evidence import observe
from hmmseg.hmm import HMM
from hmmseg.inference import posterior
from hmmseg.infinite.misclassification import Misclassification
from hmmseg.io import Dataset
from hmmseg.model import require_model
from hmmseg.plot._style import PALETTE, add_key, axes_for, colours, plain, put_key
from hmmseg.training.result import FitResult

_EXCERPT = 1 << 18
_MOST_BARS = 60


def trade_off(curve: TradeOff, ax: Axes | None = None) -> Axes:
    """Draw accuracy against path probability, from PMAP's end to Viterbi's."""
    ax, chosen = axes_for(ax, (6, 4)), int(np.argmax(curve.k == curve.choose().k))
    ax.plot(-curve.log_path, curve.accuracy, ".-", color=PALETTE[0])
    points = {
        0: f"k = {curve.k[0]:.3g}",
        chosen: f"k = {curve.k[chosen]:.3g}, chosen",
        -1: "Viterbi",
    }
    marks = [
        ax.scatter(-curve.log_path[at], curve.accuracy[at], 70, colour, marker=marker, zorder=3)
        for at, colour, marker in zip(points, PALETTE[1:], "so^", strict=False)
    ]
    ax.ticklabel_format(useOffset=False)
    ax.xaxis.set_major_locator(MaxNLocator(4))
    ax.set(xlabel="log P(path | x) / n", ylabel="accuracy")
    put_key(ax, marks, list(points.values()))
    return ax


def history(result: FitResult, ax: Axes | None = None) -> Axes:
    """Draw the log-likelihood after each iteration."""
    ax = axes_for(ax, (6, 3.5))
    ax.plot(result.history, ".-", color=PALETTE[0])
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    ax.ticklabel_format(axis="y", useOffset=False)
    ax.set(
        xlabel=f"{result.method.upper()} iteration", ylabel="log-likelihood", title=result.status
    )
    return ax


def emissions(
    model: HMM,
    x: Any,
    ax: Axes | None = None,
    *,
    lengths: ArrayLike | None = None,
    column: int = 0,
    state_names: Sequence[str] | None = None,
) -> Axes:
    """Draw one column's histogram under each state's density, weighted by its share of the data.

    Long data are represented by an excerpt. One column of several has a simulated density.
    """
    require_model(model)
    family, evidence = model.emissions, observe(model, x, lengths)
    column = as_count(column, "column", 0, (family.n_columns or 1) - 1)
    excerpt = evidence.sequences.excerpt(_EXCERPT)
    rows = excerpt.window(0, excerpt.length)
    values = as_rows(family.numbers(rows))[:, column]
    if not family.can_sample and family.family != "multinomial":
        raise ValueError(f"{family.family} emissions have no density to draw; use plot.segments")
    if not len(seen := values[~np.isnan(values)]):
        raise ValueError("x has no observations to draw; give some")
    if evidence.length * model.n_states <= 16 * _EXCERPT:
        shares = posterior(evidence, None).mean(axis=0)
    else:
        path = decode(evidence, "viterbi", None, None)
        shares = np.bincount(path, minlength=model.n_states) / evidence.length
    is_whole = bool((seen == np.floor(seen)).all()) and (
        family.is_discrete or np.ptp(seen) < _MOST_BARS
    )
    low, high = (seen.min(), seen.max()) if is_whole else np.quantile(seen, [0.001, 0.999])
    if is_whole:
        width = np.ceil((high - low + 1) / _MOST_BARS)
        edges = np.arange(low - 0.5, high + width, width)
    else:
        edges = np.histogram_bin_edges(
            seen, min(int(2 * len(seen) ** 0.4), _MOST_BARS), (low, high)
        )
    ax = axes_for(ax, (7, 3.5))
    ax.stairs(
        np.histogram(seen, edges)[0] / np.diff(edges) / len(seen), edges, fill=True, color="0.85"
    )
    if (family.n_columns or 1) == 1:
        grid = np.linspace(low, high, 400)
        grid = (
            np.unique(grid.round())
            if family.is_discrete
            else grid[(grid != 0) | (family.family != "gamma")]
        )
        curves = np.exp(scores_of(family.source(family.conform(grid, "x")))).T
    else:
        grid, rng = (edges[1:] + edges[:-1]) / 2, np.random.default_rng(0)
        like = rows[rng.choice(np.flatnonzero(~np.isnan(values)), 1 << 15)]
        draws = (
            family.sample_like(like, np.full(len(like), k, np.int32), rng)
            for k in range(model.n_states)
        )
        counts = np.array([np.histogram(own[:, column], edges)[0] for own in draws])
        curves = counts / np.diff(edges) / len(like)
    style = "o-" if is_whole and len(grid) <= _MOST_BARS else "-"
    for curve, share, colour in zip(curves, shares, colours(model.n_states), strict=True):
        ax.plot(grid, share * curve, style, color=colour, markersize=3)
    [total] = ax.plot(grid, shares @ curves, "k--", linewidth=1)
    if isinstance(family, Categorical) and family.symbols and len(grid) <= _MOST_BARS:
        ax.set_xticks(grid, [plain(family.symbols[int(k)]) for k in grid])
    name = x.columns[column] if isinstance(x, Dataset) and x.columns else "x"
    ax.set(xlabel=plain(name), ylabel="probability" if is_whole else "density")
    add_key(ax, model.n_states, state_names, all=total, data=Patch(color="0.85"))
    return ax


def misclassification(table: Misclassification, ax: Axes | None = None, *, column: int = 0) -> Axes:
    """Draw P(incorrect | x), over the shapes of the densities when correct and when incorrect."""
    column = as_count(column, "column", 0, len(table.edges) - 1)
    ax, edges = axes_for(ax, (7, 3.5)), table.edges[column]
    others = tuple(np.delete(np.arange(table.counts.ndim), table.k * len(table.edges) + column))
    counts, errors = table.counts.sum(axis=others), table.errors.sum(axis=others)
    chances = errors / np.where(counts, counts, np.nan)
    shapes = [own / max(own.sum(), 1e-300) / np.diff(edges) for own in (counts - errors, errors)]
    scale = (np.nanmax(chances) or 1) / np.max(shapes)
    marks: list[Any] = [
        ax.stairs(shape * scale, edges, fill=True, alpha=0.4, color=colour)
        for shape, colour in zip(shapes, PALETTE, strict=False)
    ]
    centres = (edges[1:] + edges[:-1]) / 2
    marks += ax.plot(centres, chances, "ko" if len(centres) <= 30 else "k-")
    if isinstance(reader := table._reader, Categorical) and len(centres) <= _MOST_BARS:
        ax.set_xticks(centres, [plain(name) for name in reader.symbols or range(len(centres))])
    ax.set(xlabel="x", ylabel="P(incorrect | x)")
    put_key(ax, marks, ["density if correct (scaled)", "if incorrect", "P(incorrect | x)"])
    return ax
