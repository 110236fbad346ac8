"""Example 4, Figure 5: the chance of an error at the centre of two words, by switching rate.

Usage: python examples/example_4.py picture.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import hmmseg as hs

WORDS = {"111": "#0072B2", "141": "#D55E00"}
probs = [[1 / 2, 1 / 8, 1 / 8, 1 / 4], [1 / 5, 1 / 5, 1 / 10, 1 / 2]]
switches = np.union1d(np.arange(5, 100, 5), [41, 42]) / 100
chances = np.empty((len(WORDS), len(switches)))
for i, switch in enumerate(switches):
    model = hs.HMM([[1 - switch, switch], [switch, 1 - switch]], hs.Categorical(probs, "1234"))
    table = hs.misclassification(model, k=1)
    chances[:, i] = [table.of_window(word) for word in WORDS]

picture = Figure(figsize=(6, 3.2), layout="constrained")
axes = picture.subplots()
for (word, colour), curve in zip(WORDS.items(), chances, strict=True):
    axes.plot(switches, curve, ".-", color=colour, label=f"P(incorrect | {word})")
    print(f"P(incorrect | {word}) at 0.41: {curve[switches == 0.41][0]:.3f}")
axes.set(xlabel="switching probability", ylim=0)
axes.spines[["top", "right"]].set_visible(False)
axes.legend(frameon=False)
picture.savefig(sys.argv[1], dpi=130)
