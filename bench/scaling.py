"""Threads and memory on one long sequence."""

import os
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

import hmmseg as hs
from bench.common import best_time, gaussian_model, in_new_process, peak_loop, resident_mib, table

LENGTH, N_STATES = 10_000_000, 8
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


def gain_of_the_machine(loop, cores):
    """Return what threads gain on work that shares nothing. A busy host gives less than `cores`."""
    with ThreadPoolExecutor(cores) as pool:
        together = best_time(lambda: list(pool.map(loop, [10**7] * cores)), 0.05)
    return cores * best_time(partial(loop, 10**7), 0.05) / together


def report(folder):
    model, cores, loop = gaussian_model(N_STATES), len(os.sched_getaffinity(0)), peak_loop()
    x, rows = model.sample(LENGTH, rng=1)[0], []
    for name, call in CALLS.items():
        turns = []
        for _ in range(3 if "own starts" in name else 9):
            alone, together = (timed(call, model, x, threads) for threads in (1, cores))
            turns.append([alone, alone / together, gain_of_the_machine(loop, cores)])
        seconds, *gains = np.median(turns, axis=0)
        memory = in_new_process(extra_mib, name)
        rows.append([name, f"{seconds:.3f}", *(f"{gain:.2f}" for gain in gains), f"{memory:.0f}"])
    header = ["call", "seconds on 1 thread", f"gain from {cores} threads", "the machine's gain"]
    return f"""## Threads and memory

n = {LENGTH:,} and K = {N_STATES}; medians over turns. The machine's gain is that of a bare loop of
multiply-adds in the same turns. Memory is the peak resident size of a fresh process on {cores}
threads, less what it held before the call and less the result. `sample` uses one thread.

{table([*header, "extra MiB"], rows)}"""
