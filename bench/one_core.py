"""Each core task against the fastest peer, on one core."""

import os
import time
from collections import defaultdict
from contextlib import ExitStack
from functools import lru_cache

import numpy as np

import hmmseg as hs
from bench import peers
from bench.cases import TASKS, draw_cases
from bench.common import best_time, figure, geometric_mean, new_process, table

SEED = int(os.environ.get("BENCH_SEED", "0"))
ITERATIONS, ROUNDS, BUDGET = 5, 3, 0.04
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
Unless a row says otherwise: one sequence, 1-D Gaussian observations with means 1.5 deviations
apart, and a dense chain that stays put nine times in ten. "Overlapping" means all lie within one
deviation, "far apart" ones are 6 apart, and a sparse chain has 3 successors. `BENCH_SEED={SEED}`
drew the lengths, the odd numbers of states and the parameters. Times run from the observations to
the result, in float64, through our public calls, and are the best of several runs.

The peers have their fastest settings, and count only where their answer is hmmseg's. hmmlearn (h)
has `implementation="scaling"`. dynamax (x) is jitted for the model at hand, without its compile
time, batched with `vmap`, and run both as it comes and with XLA told to fuse its loops. deeptime
(d) is called through its private C++ bindings, with its arrays allocated beforehand. The last two
and librosa (l) get the families that they lack from `densities.py`.

Our EM iteration is a whole `fit` of {ITERATIONS} iterations, divided by {ITERATIONS}. That of \
dynamax and deeptime
is one E-step and its sums, with no checks and no new model."""


def our_calls(model, x, lengths, iterations=1):
    def fit():
        return hs.fit(x, lengths=lengths, init=model, max_iter=iterations, tol=0).model.transitions

    return {
        "Viterbi": lambda: model.decode(x, lengths=lengths),
        "log-likelihood": lambda: model.log_likelihood(x, lengths=lengths),
        "posterior": lambda: model.posterior(x, lengths=lengths),
        "EM iteration": fit,
    }


def time_ours(data, task, **settings):
    with hs.config(**settings):
        seconds = best_time(our_calls(*data, ITERATIONS)[task], BUDGET)
    return seconds / (ITERATIONS if task == "EM iteration" else 1)


def is_right(task, answer, ours):
    if task == "Viterbi":  # ties may fall either way
        return np.mean(answer == ours) > 0.98
    if task == "EM iteration":  # the rows of states that are never visited are a matter of taste
        return np.isclose(answer, ours, 1e-6, 1e-6).all(axis=1).any()
    return np.allclose(answer, ours, 1e-7, 1e-7)


@lru_cache(1)
def prepared(library, case):
    data = case.build(SEED)
    return data, getattr(peers, f"with_{library}")(*data), set()


@np.errstate(all="ignore")
def time_peer(library, case, task):
    """Return infinity if the library lacks the task, or gets it wrong."""
    data, calls, checked = prepared(library, case)
    if task not in calls:
        return np.inf
    if task not in checked:
        started = time.perf_counter()
        answer = calls[task]()
        seconds = time.perf_counter() - started
        if not is_right(task, np.asarray(answer), our_calls(*data)[task]()):
            print(f"{library} is wrong on {task} for {case!r}", flush=True)
            return np.inf
        checked.add(task)
        if library in ("hmmlearn", "deeptime") and seconds > BUDGET:  # they compile nothing
            return seconds
    return best_time(calls[task], BUDGET)


def set_variables(variables):
    os.environ.update(variables)


def contest(processes, case, data, task):
    """Take turns, so that a passing disturbance slows all alike. Return their times and ours."""
    theirs, ours = defaultdict(list), defaultdict(list)
    contenders = list(PEERS)
    for _ in range(ROUNDS):
        for name in contenders:
            theirs[name].append(
                processes[name].submit(time_peer, PEERS[name][0], case, task).result()
            )
        for isa in (None, "avx2"):
            ours[isa].append(time_ours(data, task, isa=isa))
        least = min(map(min, theirs.values()))
        contenders = [name for name in contenders if min(theirs[name]) < 1.5 * least]
    return [{name: min(times) for name, times in side.items()} for side in (theirs, ours)]


def measure(cases):
    """Return the seconds of each library, by case and task."""
    theirs, ours = {}, {}
    with ExitStack() as stack:
        processes = {
            name: stack.enter_context(new_process(set_variables, (variables,)))
            for name, (_, variables) in PEERS.items()
        }
        for case in cases:
            data = case.build(SEED)
            for task in TASKS:
                theirs[case, task], ours[case, task] = contest(processes, case, data, task)
    return theirs, ours


def plot(cases, ratios, path):
    from matplotlib.figure import Figure

    picture = Figure(figsize=(7, 3.6), layout="constrained")
    axes = picture.subplots()
    for task, colour in zip(TASKS, ("#0072B2", "#E69F00", "#009E73", "#CC79A7"), strict=True):
        gains = [ratios[case, task] for case in cases]
        axes.loglog([case.n_states for case in cases], gains, "o-", label=task, color=colour)
    axes.set(xlabel="states", ylabel="times faster than the fastest peer", ylim=(1, None))
    for axis in (axes.xaxis, axes.yaxis):
        axis.set_major_formatter("{x:g}")
    axes.grid(alpha=0.3)
    axes.spines[["top", "right"]].set_visible(False)
    picture.legend(loc="outside upper center", ncols=4, frameon=False)
    picture.savefig(path, dpi=110)


def report(folder):
    groups = draw_cases(SEED)
    cases = [case for group in groups.values() for case in group]
    theirs, ours = measure(cases)
    ratios, capped = (
        {key: min(theirs[key].values()) / ours[key][isa] for key in ours} for isa in (None, "avx2")
    )
    plot(groups["states"], ratios, folder / "results.png")

    def cell(case, task):
        times = theirs[case, task]
        peer = min(times, key=times.get).replace("dynamax", "x")[0]
        own = figure(ours[case, task][None] / case.n * 1e9)
        return f"**{figure(ratios[case, task])}** {peer}, {own}"

    def means(chosen):
        by_task = [geometric_mean(ratios[case, task] for case in chosen) for task in TASKS]
        avx2 = geometric_mean(capped[case, task] for case in chosen for task in TASKS)
        return map(figure, [*by_task, geometric_mean(by_task), avx2])

    summary = [[f"{name} ({len(group)})", *means(group)] for name, group in groups.items()]
    rows = [
        [case, case.n_states, f"{case.n:,}", *(cell(case, task) for task in TASKS)]
        for case in cases
    ]
    return f"""## Against the fastest peer

Over {len(cases)} cases and 4 tasks on one core, the geometric mean of the ratios is \
**{geometric_mean(ratios.values()):.1f}**, and with hmmseg
capped at AVX2 it is {geometric_mean(capped.values()):.1f}. Of the {len(ratios)} ratios, \
{sum(ratio < 2 for ratio in ratios.values())} are under 2, and the least is \
{figure(min(ratios.values()))}.

{table(["cases that vary the", *TASKS, "all", "all, AVX2"], summary)}

![Speed-up by task and number of states](results.png)

{METHOD}

Each cell has the ratio, the fastest peer, and our ns per observation.

{table(["case", "K", "n", *TASKS], rows)}"""
