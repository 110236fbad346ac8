"""Example 5, Figure 6: four ways to intervene in Viterbi's path, with rising intensity.

Usage: python examples/example_5.py picture.png
"""

import sys
from itertools import product

import numpy as np
from matplotlib.figure import Figure

import hmmseg as hs

probs = [[1 / 2, 1 / 8, 1 / 8, 1 / 4], [1 / 5, 1 / 5, 1 / 10, 1 / 2]]
model = hs.HMM([[0.59, 0.41], [0.41, 0.59]], hs.Categorical(probs, "1234"))
x, truth = model.sample(10**6, rng=0)
centres = 1 + np.flatnonzero((x[:-2] == 0) & (x[1:-1] == 3) & (x[2:] == 0))
intensities = np.linspace(0, 1, 6)

picture = Figure(figsize=(8, 3.4), layout="constrained")
overall, at_word = picture.subplots(1, 2)
for at, to in product(["random", "word"], ["opposite", "truth"]):
    paths = [hs.intervene(model, x, truth, "141", share, at=at, to=to) for share in intensities]
    wrong = np.not_equal(paths, truth)
    label = f"{'at 141' if at == 'word' else 'at random'}, to the {to}"
    style = {"color": "#0072B2" if to == "truth" else "#D55E00", "ls": "-" if at == "word" else ":"}
    overall.plot(intensities, wrong.mean(axis=1), label=label, **style)
    at_word.plot(intensities, wrong[:, centres].mean(axis=1), **style)
    print(f"{label}: the error rate changes by {wrong[-1].mean() - wrong[0].mean():+.4f}")
for axes, name in ((overall, "error rate"), (at_word, "P(incorrect | 141)")):
    axes.set(xlabel="intensity", ylabel=name)
    axes.spines[["top", "right"]].set_visible(False)
picture.legend(loc="outside upper center", ncols=2, frameon=False)
picture.savefig(sys.argv[1], dpi=130)
