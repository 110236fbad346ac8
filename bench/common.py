"""Timing, models and tables for all benchmarks."""

import ctypes
import re
import subprocess
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

import numpy as np

import hmmseg as hs


def best_time(call, budget=0.6):
    """Return the least seconds that `call` took, over as many runs as fit the budget."""
    times = []
    while not times or sum(times) < budget or (len(times) < 2 and times[0] < 2 * budget):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def paired_ratio(first, second, rounds=9):
    """Return the median of first() / second(). Taking turns keeps the host's drift out of it."""
    return float(np.median([first() / second() for _ in range(rounds)]))


def new_process(*set_up):
    return ProcessPoolExecutor(1, get_context("spawn"), *set_up)


def in_new_process(function, *arguments):
    with new_process() as process:
        return process.submit(function, *arguments).result()


def compiled_library(name):
    with tempfile.TemporaryDirectory() as scratch:
        source, built = Path(__file__).with_name(name), f"{scratch}/library.so"
        flags = ["-O3", "-march=native", "-shared", "-fPIC"]
        subprocess.run(["cc", *flags, source, "-o", built], check=True)
        return ctypes.CDLL(built)


def peak_loop():
    """Return a call that does nothing but multiply-adds, without the GIL, and says how many."""
    multiply_add = compiled_library("peak.c").multiply_add
    multiply_add.restype = ctypes.c_double
    return lambda rounds=10**6: multiply_add(ctypes.c_long(rounds), ctypes.c_double(0.5))


def resident_mib(field):
    return int(re.search(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) / 1024


def gaussian_model(n_states, seed=0):
    """A dense chain that stays put nine times in ten, with means 1.5 deviations apart."""
    rng = np.random.default_rng(seed)
    transitions = 0.9 * np.eye(n_states) + 0.1 * rng.dirichlet(np.full(n_states, 5), n_states)
    emissions = hs.Gaussian(1.5 * np.arange(n_states), rng.uniform(0.8, 1.25, n_states))
    return hs.HMM(transitions, emissions)


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join("| " + " | ".join(map(str, line)) + " |" for line in lines)


def figure(value):
    """Round to three significant digits."""
    return f"{float(f'{value:.3g}'):,.10g}"


def geometric_mean(values):
    return float(np.exp(np.mean(np.log(list(values)))))
