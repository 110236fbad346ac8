"""Each core task against the fastest peer, on one core."""

import os
from importlib import import_module
from itertools import product

import numpy as np

import hmmseg as hs
from bench.common import best_time, figure, gaussian_model, geometric_mean, in_new_process, table

LENGTHS = {2: 1_000_000, 4: 1_000_000, 8: 500_000, 16: 200_000, 64: 50_000, 256: 10_000}
TASKS = ("Viterbi", "log-likelihood", "posterior", "EM iteration")
ITERATIONS, ROUNDS, BUDGET = 5, 3, 0.2
# XLA can compile each loop as one function, which speeds some tasks up and slows others down.
FUSED_LOOPS = "--xla_backend_extra_options=xla_cpu_small_while_loop_byte_threshold=100000000"
PEERS = {
    "hmmlearn": ("hmmlearn", {}),
    "dynamax": ("dynamax", {}),
    "dynamax, fused": ("dynamax", {"XLA_FLAGS": FUSED_LOOPS}),
    "deeptime": ("deeptime", {}),
    "librosa": ("librosa", {}),
}
METHOD = f"""\
One sequence of 1-D Gaussian observations, with means 1.5 deviations apart, and a dense chain. Times
run from the observations to the result, in float64, through public calls. Each is the best of
several runs, in ns per observation. Every answer is checked against hmmseg's before it is timed.

The peers have their fastest settings. hmmlearn has `implementation="scaling"`. dynamax is jitted
for the model at hand, without its compile time, both as it comes and with XLA told to fuse its
loops. deeptime is called through its C++ bindings, with its arrays allocated beforehand.

Our EM iteration is the whole of a `fit` of {ITERATIONS} iterations, divided by {ITERATIONS}.
The NumPy fallback gets a tenth of the data."""


def our_calls(model, x, iterations):
    return {
        "Viterbi": lambda: model.decode(x),
        "log-likelihood": lambda: model.log_likelihood(x),
        "posterior": lambda: model.posterior(x),
        "EM iteration": lambda: (
            hs.fit(x, init=model, max_iter=iterations, tol=0).model.emissions.means
        ),
    }


def time_ours(model, x, task, **settings):
    with hs.config(**settings):
        seconds = best_time(our_calls(model, x, ITERATIONS)[task], BUDGET)
    return seconds / len(x) * 1e9 / (ITERATIONS if task == "EM iteration" else 1)


def cases():
    for n_states, n in LENGTHS.items():
        model = gaussian_model(n_states)
        yield model, model.sample(n, rng=1)[0]


def time_peer(library, variables, wanted):
    os.environ.update(variables)
    prepare, times = getattr(import_module("bench.peers"), f"with_{library}"), {}
    for model, x in cases():
        for task, call in prepare(model, x).items():
            if (task, model.n_states) in wanted:
                np.testing.assert_allclose(call(), our_calls(model, x, 1)[task](), 1e-7, 1e-7)
                times[task, model.n_states] = best_time(call, BUDGET) / len(x) * 1e9
    return times


def time_fallback(model, x, task):
    expected = our_calls(model, x, 1)[task]()
    with hs.config(backend="python"):
        np.testing.assert_allclose(our_calls(model, x, 1)[task](), expected, 1e-9, 1e-9)
    return time_ours(model, x, task, backend="python")


def measure():
    """Return the ns per observation of each library, by task and number of states."""
    cells = {(task, n_states): {"peers": {}} for task in TASKS for n_states in LENGTHS}

    def record(times, name, time):
        times[name] = min(time, times.get(name, np.inf))

    def is_contender(name, times):
        return name not in times or times[name] < 2 * min(times.values())

    # Rounds that lie minutes apart keep a passing disturbance out of the figures.
    for _ in range(ROUNDS):
        for name, setup in PEERS.items():
            wanted = [key for key, cell in cells.items() if is_contender(name, cell["peers"])]
            for key, time in in_new_process(time_peer, *setup, wanted).items():
                record(cells[key]["peers"], name, time)
        for (model, x), task in product(cases(), TASKS):
            cell = cells[task, model.n_states]
            record(cell, "hmmseg", time_ours(model, x, task))
            record(cell, "avx2", time_ours(model, x, task, isa="avx2"))
            if "fallback" not in cell:
                cell["fallback"] = time_fallback(model, x[: len(x) // 10], task)
    return cells


def speed_up(cell, ours="hmmseg"):
    return min(cell["peers"].values()) / cell[ours]


def plot(cells, path):
    from matplotlib.figure import Figure

    picture = Figure(figsize=(7, 3.6), layout="constrained")
    axes = picture.subplots()
    for i, (task, colour) in enumerate(
        zip(TASKS, ("#0072B2", "#E69F00", "#009E73", "#CC79A7"), strict=True)
    ):
        ratios = [speed_up(cells[task, n_states]) for n_states in LENGTHS]
        bars = axes.bar(
            np.arange(len(LENGTHS)) + (i - 1.5) / 5, ratios, 0.19, label=task, color=colour
        )
        axes.bar_label(bars, [f"{ratio:.{int(ratio < 10)}f}" for ratio in ratios], fontsize=7)
    axes.set(yscale="log", ylim=(1, None))
    axes.yaxis.set_major_formatter("{x:g}")
    axes.set_xticks(range(len(LENGTHS)), map(str, LENGTHS))
    axes.set(xlabel="states", ylabel="times faster than the fastest peer")
    axes.spines[["top", "right"]].set_visible(False)
    picture.legend(loc="outside upper center", ncols=4, frameon=False)
    picture.savefig(path, dpi=110)


def report(folder):
    cells = measure()
    plot(cells, folder / "results.png")
    peers = list(cells[TASKS[0], 2]["peers"])
    rows = [
        [task, n_states, f"{LENGTHS[n_states]:,}"]
        + [figure(cell["peers"][name]) if name in cell["peers"] else "" for name in peers]
        + [figure(cell["fallback"]), figure(cell["hmmseg"]), f"**{speed_up(cell):.1f}**"]
        for (task, n_states), cell in sorted(
            cells.items(), key=lambda item: TASKS.index(item[0][0])
        )
    ]
    ratios, capped = (
        [speed_up(cell, ours) for cell in cells.values()] for ours in ("hmmseg", "avx2")
    )
    return f"""## Against the fastest peer

Geometric mean **{geometric_mean(ratios):.1f}x**, least {min(ratios):.1f}x. With hmmseg capped at \
AVX2: {geometric_mean(capped):.1f}x, least {min(capped):.1f}x.

![Speed-up by task and number of states](results.png)

{METHOD}

{table(["task", "K", "n", *peers, "fallback", "hmmseg", "ratio"], rows)}"""
