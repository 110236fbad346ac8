"""Threads and memory on one long sequence."""

import os
from pathlib import Path

import numpy as np

import hmmseg as hs
from bench.common import best_time, gaussian_model, in_new_process, resident_mib, table

LENGTH, N_STATES, ROUNDS = 10_000_000, 8, 4
CALLS = {
    "sample": lambda model, x: model.sample(len(x), rng=0),
    "log_likelihood": lambda model, x: model.log_likelihood(x),
    "filter": lambda model, x: model.filter(x),
    "posterior": lambda model, x: model.posterior(x),
    "decode": lambda model, x: model.decode(x),
    "decode, PMAP": lambda model, x: model.decode(x, "pmap"),
    "decode, hybrid": lambda model, x: model.decode(x, hs.Hybrid(1, 1)),
    "segment": lambda model, x: list(vars(model.segment(x)).values()),
    "fit, 2 iterations": lambda model, x: hs.fit(x, init=model, max_iter=2),
    "fit, own starts": lambda model, x: hs.fit(x, N_STATES, max_iter=2),
}


def extra_mib(name):
    """Return the peak memory of a call beyond its input and its result."""
    model = gaussian_model(N_STATES)
    x = model.sample(LENGTH, rng=1)[0]
    Path("/proc/self/clear_refs").write_text("5")  # resets the peak
    before = resident_mib("VmRSS")
    result = CALLS[name](model, x)
    parts = result if isinstance(result, list | tuple) else [result]
    kept = sum(part.nbytes for part in parts if isinstance(part, np.ndarray)) / 2**20
    return max(resident_mib("VmHWM") - before - kept, 0)


def timed(call, model, x, threads):
    with hs.config(threads=threads):
        return best_time(lambda: call(model, x), 0.2)


def report(folder):
    model, cores = gaussian_model(N_STATES), len(os.sched_getaffinity(0))
    x, rows = model.sample(LENGTH, rng=1)[0], []
    for name, call in CALLS.items():
        # Taking turns keeps a passing disturbance out of the ratio.
        turns = [[timed(call, model, x, threads) for threads in (1, cores)] for _ in range(ROUNDS)]
        seconds = np.min(turns, axis=0)
        memory = in_new_process(extra_mib, name)
        rows.append([name, f"{seconds[0]:.3f}", f"{seconds[0] / seconds[1]:.2f}", f"{memory:.0f}"])
    return f"""## Threads and memory

n = {LENGTH:,} and K = {N_STATES}. Memory is the peak resident size of a fresh process on {cores} \
threads, less what it held before the call and less the result. `sample` uses one thread.

{table(["call", "seconds on 1 thread", f"gain from {cores} threads", "extra MiB"], rows)}"""
