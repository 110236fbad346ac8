"""Example 2, Tables 1 to 4: EM, Viterbi training and adjusted Viterbi training, step by step.

Usage: python examples/example_2.py
"""

from itertools import zip_longest

import numpy as np

import hmmseg as hs

FIXED = ["start", "transitions", "variances"]
TABLES = [(0.2, 0.2, "quartiles"), (0.5, 1, "quartiles"), (0.2, 0.2, "truth"), (0.5, 1, "truth")]


def steps(x, model, method):
    """Return the means after each step, until none changes by 0.01."""
    means = [model.emissions.means]
    while len(means) < 2 or np.abs(means[-1] - means[-2]).max() >= 0.01:
        result = hs.fit(x, init=model, method=method, fixed=FIXED, max_iter=1, stabilise=False)
        model = result.model
        means.append(model.emissions.means)
    return means


for number, (switch, a, start) in enumerate(TABLES, 1):
    truth = hs.HMM([[1 - switch, switch], [switch, 1 - switch]], hs.Gaussian([-a, a], 1))
    x, _ = truth.sample(10**6, rng=1)
    first = [-a, a] if start == "truth" else np.quantile(x, [0.25, 0.75])
    model = truth.replace(emissions=hs.Gaussian(first, 1))
    columns = [steps(x, model, method) for method in ("em", "vt", "va")]
    print(f"\nTable {number}: switching probability {switch}, means -{a} and {a}, from the {start}")
    print(f"{'':10}{'EM':>18}{'VT':>18}{'VA':>18}")
    for step, row in enumerate(zip_longest(*columns)):
        cells = ("" if means is None else "({:.3f}, {:.3f})".format(*means) for means in row)
        print(f"step {step:<5}" + "".join(f"{cell:>18}" for cell in cells))
    for norm in (1, 2, np.inf):
        errors = (np.linalg.norm(column[-1] - [-a, a], norm) for column in columns)
        print(f"{f'L{norm} error':10}" + "".join(f"{error:18.3f}" for error in errors))
