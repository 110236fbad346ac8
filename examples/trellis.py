"""Figures 2 and 3: the best paths to every state, and the nodes at which they merge.

Usage: python examples/trellis.py picture.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import hmmseg as hs

model = hs.HMM(0.7 * np.eye(3) + 0.1, hs.Gaussian([0, 1.5, 3], 1))
x = np.array([0.1, -0.4, 0.9, 0.2, 2.6, 3.4, 2.9, 3.8, 1.6, 1.2, 0.9, 2.4, 2.3, 2.1])
nodes, states = hs.find_nodes(model, x), range(model.n_states)

picture = Figure(figsize=(7.5, 2.7), layout="constrained")
axes = picture.subplots()
for stop in range(2, len(x) + 1):
    for state in states:
        step = model.decode(x[:stop], end=state)[-2:]
        [beaten] = axes.plot([stop - 2, stop - 1], step, color="0.8", linewidth=1, zorder=1)
for state in states:
    # The last state of this path is the one that follows the data.
    path = model.decode([*x, np.nan], end=state)
    [alive] = axes.plot(path, color="#0072B2", linewidth=2, zorder=2)
axes.scatter(*np.meshgrid(range(len(x) + 1), states), s=10, color="0.5", zorder=3)
marks = axes.scatter(nodes.position, nodes.state, s=150, color="#E69F00", zorder=4)
for position, state, order in zip(nodes.position, nodes.state, nodes.order, strict=True):
    axes.text(position, state, order, ha="center", va="center_baseline", fontsize=8, zorder=5)
axes.set_xticks(range(len(x) + 1), [*range(len(x)), "next"])
axes.set(xlabel="position", ylabel="state", yticks=states, ylim=(-0.3, 2.3))
axes.spines[:].set_visible(False)
labels = ["best way into a state", "best path to each next state", "node, with its order"]
picture.legend([beaten, alive, marks], labels, loc="outside upper center", ncols=3, frameon=False)
picture.savefig(sys.argv[1], dpi=130)
