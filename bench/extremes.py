"""Where the speed-ups do not apply, how time grows with the data, and how near the peak we come."""

from functools import partial
from itertools import pairwise

import numpy as np

import hmmseg as hs
from bench.cases import TASKS, Case
from bench.common import best_time, figure, gaussian_model, paired_ratio, peak_loop, table
from bench.one_core import is_right, our_calls, time_ours
from bench.peers import with_hmmlearn


def hard_cases():
    for n_states in (2, 7, 50):
        n, stay = 400_000 // n_states, np.eye(n_states)
        rng, start = np.random.default_rng(n_states), np.full(n_states, 1 / n_states)
        apart, near = (hs.Gaussian(gap * np.arange(n_states), 1) for gap in (3, 1e-3))
        wandering = gaussian_model(n_states).replace(emissions=apart).sample(n, rng)[0]
        yield "a cycle", hs.HMM(np.roll(stay, 1, axis=1), near, start), rng.normal(size=n)
        yield (
            "moves of 1e-12, like states",
            hs.HMM(stay + 1e-12 / n_states, near),
            rng.normal(size=n),
        )
        onward = np.triu(0.9 * stay + 0.1 / n_states)
        onward /= onward.sum(axis=1, keepdims=True)
        yield "left-to-right, data that go back", hs.HMM(onward, apart, start), wandering
        yield "moves of 1e-300, far states", hs.HMM(stay + 1e-300, apart), 10 * wandering


@np.errstate(invalid="ignore")
def against_logs(model, x):
    ratios = []
    for task, call in with_hmmlearn(model, x, None, "log").items():
        if task == "posterior":  # hmmlearn's own rounding grows with the log-likelihood
            np.testing.assert_allclose(call(), model.posterior(x), atol=1e-3)
        elif task == "log-likelihood":
            assert is_right(task, call(), model.log_likelihood(x))
        ours = best_time(our_calls(model, x, None)[task], 0.1)
        ratios.append(figure(best_time(call, 0.1) / ours))
    return ratios


def growth():
    model = gaussian_model(3)
    x = model.sample(10**8, 3)[0]
    for task in TASKS:
        calls = [our_calls(model, x[: 10**power], None)[task] for power in range(3, 9)]
        timers = [partial(best_time, call, 0.03) for call in calls]
        yield [task, *(figure(paired_ratio(long, short, 5)) for short, long in pairwise(timers))]


def memory_rates():
    """Yield the ns that NumPy takes to double a number, in arrays of 3 n."""
    for power in range(4, 9):
        array = np.ones(3 * 10**power)
        yield figure(best_time(partial(np.multiply, array, 2), 0.1) / len(array) * 1e9)


def peak_shares(sizes):
    call = peak_loop()
    n_operations = call()

    def peak():
        return n_operations / best_time(call, 0.04)

    def share(n_states):
        n = max(4 * 10**8 // n_states**2, 4096)
        data = Case(n_states, n, chain="fast-mixing", spacing=1 / n_states).build(0)
        return paired_ratio(lambda: n * n_states**2 / time_ours(data, "log-likelihood"), peak)

    return max(peak() for _ in range(9)), map(share, sizes)


def fallback_costs(n_states):
    data = Case(n_states, 200_000 // n_states).build(0)
    for task in TASKS:
        expected = our_calls(*data)[task]()
        with hs.config(backend="python"):
            assert is_right(task, our_calls(*data)[task](), expected)
        slow, quick = time_ours(data, task, backend="python"), time_ours(data, task)
        yield f"{figure(slow / len(data[1]) * 1e9)} ({figure(slow / quick)})"


def report(_):
    cliffs = [[name, model.n_states, *against_logs(model, x)] for name, model, x in hard_cases()]
    rises = [*growth(), ["NumPy, ns", *memory_rates()]]
    sizes = (64, 100, 256, 1000)
    peak, shares = peak_shares(sizes)
    return f"""## The hardest chains

The time of hmmlearn with `implementation="log"`, over ours, on one core with n = 400,000 / K. The
cycle and the moves of 1e-12 never forget. Data that go back need a separate exponent for each state
throughout. In both libraries, EM is a whole fit of one iteration.

{table(["chain", "K", *TASKS], sorted(cliffs, key=lambda row: row[:2]))}

## Growth and peak rate

One core; the ratios here are medians over pairs of runs. The time for n observations over that for
n / 10, with K = 3, passes 10 where the data are first cut into blocks or leave a cache. For
comparison, the last row has NumPy's ns to double each number in an array as large as the posterior.

{table(["", *(f"n = 1e{power}" for power in range(4, 9))], rises)}

The core does {figure(peak / 1e9)}e9 multiply-adds a second in `peak.c`.
`log_likelihood` reaches this share of that, counting K² for each observation. The chain mixes fast
and its states overlap, so that none can be skipped.

{table([f"K = {n_states}" for n_states in sizes], [[f"{share:.0%}" for share in shares]])}

## The NumPy fallback

One core, n = 200,000 / K, in ns per observation (and times the compiled backend's).

{table(["K", *TASKS], [[n_states, *fallback_costs(n_states)] for n_states in (2, 8, 64)])}"""
