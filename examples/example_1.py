"""Example 1, Figure 1: decoders side by side. State 0 cannot move straight to state 2.

Usage: python examples/example_1.py picture.png
"""

import sys

import numpy as np
from matplotlib.colors import ListedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

import hmmseg as hs

COLOURS = ["#56B4E9", "#000000", "#E69F00"]

model = hs.HMM(
    [[0.99, 0.01, 0], [0.3, 0.3, 0.4], [0, 0.02, 0.98]],
    hs.Categorical([[0.3, 0.2, 0.2, 0.3], [0.1, 0.3, 0.3, 0.3], [1 / 6, 1 / 6, 1 / 6, 1 / 2]]),
)
x, truth = model.sample(700, rng=6)
names = ["viterbi", "hybrid", "pvd", "admissible-pmap", "kblock-sum:2", "pmap"]
rows = hs.compare(model, x, names, truth=truth)
print(rows)

picture = Figure(figsize=(8, 3.2), layout="constrained")
axes = picture.subplots()
for line, path in enumerate([truth, *(row.path for row in rows.values())]):
    box = (0, len(x), line + 0.35, line - 0.35)
    axes.imshow(
        [path],
        ListedColormap(COLOURS),
        vmin=0,
        vmax=2,
        extent=box,
        aspect="auto",
        interpolation="none",
    )
    forbidden = 1 + np.flatnonzero(model.transitions[path[:-1], path[1:]] == 0)
    [marks] = axes.plot(forbidden, np.full(len(forbidden), line), "x", color="#B00000", mew=2)
axes.set_yticks(
    range(len(rows) + 1), ["truth", *(f"{n} ({row.accuracy:.0%})" for n, row in rows.items())]
)
axes.set(xlabel="position", ylim=(len(rows) + 0.5, -0.5))
axes.spines[:].set_visible(False)
keys = [*(Patch(color=colour) for colour in COLOURS), marks]
labels = ["state 0", "state 1", "state 2", "impossible move"]
picture.legend(keys, labels, loc="outside upper center", ncols=4, frameon=False)
picture.savefig(sys.argv[1], dpi=130)
