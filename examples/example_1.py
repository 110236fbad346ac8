"""Example 1, Figure 1: decoders side by side. State 0 cannot move straight to state 2.

Usage: python examples/example_1.py picture.png
"""

import sys

from matplotlib.figure import Figure

import hmmseg as hs

model = hs.HMM(
    [[0.99, 0.01, 0], [0.3, 0.3, 0.4], [0, 0.02, 0.98]],
    hs.Categorical([[0.3, 0.2, 0.2, 0.3], [0.1, 0.3, 0.3, 0.3], [1 / 6, 1 / 6, 1 / 6, 1 / 2]]),
)
x, truth = model.sample(700, rng=6)
names = ["viterbi", "hybrid", "pvd", "admissible-pmap", "kblock-sum:2", "pmap"]
rows = hs.compare(model, x, names, truth=truth)
print(rows)

picture = Figure(figsize=(8, 3.2), layout="constrained")
hs.plot.decoders(rows, picture.subplots(), truth=truth)
picture.savefig(sys.argv[1], dpi=130)
