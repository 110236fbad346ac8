"""Figures 2 and 3: the best paths to every state, and the nodes at which they merge.

Usage: python examples/trellis.py picture.png
"""

import sys

import numpy as np
from matplotlib.figure import Figure

import hmmseg as hs

model = hs.HMM(0.7 * np.eye(3) + 0.1, hs.Gaussian([0, 1.5, 3], 1))
x = np.array([0.1, -0.4, 0.9, 0.2, 2.6, 3.4, 2.9, 3.8, 1.6, 1.2, 0.9, 2.4, 2.3, 2.1])

picture = Figure(figsize=(8, 3), layout="constrained")
hs.plot.nodes(model, x, picture.subplots())
picture.savefig(sys.argv[1], dpi=130)
