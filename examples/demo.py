"""Simulate a noisy signal, fit a model to it, and compare each decoder with the truth."""

import time

import numpy as np

import hmmseg as hs

# The signal steps between three levels, and never skips the middle one.
truth = hs.HMM(
    [[0.98, 0.02, 0], [0.25, 0.5, 0.25], [0, 0.02, 0.98]],
    hs.Gaussian(means=[0, 1, 2], variances=[1, 0.25, 1]),
)
x, states = truth.sample(200_000, rng=0)

hs.show_config()
started = time.perf_counter()
result = hs.fit(x, n_states=3)
print(f"\nFitted {len(x):,} observations in {time.perf_counter() - started:.1f} s")
print(result.summary())
print(f"true:   {truth.emissions}\nfitted: {result.model.emissions}")


def describe(name, path):
    skips = np.count_nonzero(np.abs(np.diff(path)) == 2)
    segments = 1 + np.count_nonzero(np.diff(path))
    print(f"{name:8} {np.mean(path == states):8.2%} {segments:9,} {skips:17,}")


print(f"\n{'':8} {'right':>8} {'segments':>9} {'skipped levels':>17}")
describe("truth", states)
describe("Viterbi", result.model.decode(x))
describe("PMAP", result.model.decode(x, "pmap"))
describe("hybrid", result.model.decode(x, hs.Hybrid(marginal=1, path=0.2)))
