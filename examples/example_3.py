"""Example 3, Figure 4: where Viterbi is right, where it is wrong, and how likely an error is.

Usage: python examples/example_3.py picture.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import hmmseg as hs

model = hs.HMM([[0.3, 0.7], [0.7, 0.3]], hs.Gaussian([3, 10], [2**2, 3**2]))
print(hs.asymptotic_risks(model))
table, x = hs.misclassification(model, n=4_000_000), np.linspace(-4, 20, 400)
curves = [*table.densities(x), table.probability(x)]
titles = ["(a) density when correct", "(b) density when incorrect", "(c) P(incorrect | x)"]

picture = Figure(figsize=(8, 2.6), layout="constrained")
for axes, curve, title in zip(picture.subplots(1, 3), curves, titles, strict=True):
    axes.plot(x, curve, color="#0072B2")
    axes.set(xlabel="x", title=title, ylim=0)
    axes.spines[["top", "right"]].set_visible(False)
picture.savefig(sys.argv[1], dpi=130)
