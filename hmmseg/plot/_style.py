"""What all pictures share."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.colors import to_rgba_array
from matplotlib.patches import Patch

from hmmseg._types import Floats

# Okabe and Ito's colours, which readers with any common kind of colour blindness can tell apart.
PALETTE = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442", "#555555")
_MOST_KEYS = 16


def axes_for(ax: Axes | None, size: tuple[float, float]) -> Axes:
    if ax is None:
        from matplotlib import pyplot

        ax = pyplot.figure(figsize=size, layout="constrained").add_subplot()
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def colours(n_states: int) -> Floats:
    """Return (K, 3)."""
    if n_states <= len(PALETTE):
        return np.asarray(to_rgba_array(PALETTE[:n_states])[:, :3])
    return np.asarray(colormaps["viridis"](np.linspace(0, 1, n_states))[:, :3])


def plain(text: Any) -> str:
    """Keep a user's text from being read as mathematics, or from breaking the layout."""
    shown = "".join(c if c.isprintable() else " " for c in str(text))
    return (shown if len(shown) <= 30 else shown[:27] + "...").replace("$", r"\$")


def add_key(ax: Axes, n_states: int, names: Sequence[str] | None, **others: Any) -> None:
    """Name the states' colours, and any other marks, above the axes."""
    shown = np.unique(np.linspace(0, n_states - 1, min(n_states, _MOST_KEYS)).astype(int))
    marks = [*(Patch(color=tuple(row)) for row in colours(n_states)[shown]), *others.values()]
    labels = [*(f"state {plain(names[k]) if names else k}" for k in shown), *others]
    put_key(ax, marks, labels)


def put_key(ax: Axes, marks: Sequence[Any], labels: Sequence[str]) -> None:
    style: dict[str, Any] = {"loc": "lower center", "bbox_to_anchor": (0.5, 1), "frameon": False}
    ax.legend(marks, labels, ncols=min(len(marks), 8), fontsize="small", **style)
