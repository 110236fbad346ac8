"""Training methods side by side, and whole fits against hmmlearn's restarts."""

import logging
import time

import numpy as np
from hmmlearn import hmm

import hmmseg as hs
from bench.common import best_time, figure, geometric_mean, table

N_SEEDS, N_RESTARTS = 10, 20
NEAR = 0.5  # a fit within this of the best log-likelihood seen has succeeded
ONLY_MEANS = ("start", "transitions", "variances")


def random_model(rng, family, n_states):
    stay = 1 - 10 ** rng.uniform(-2.3, -0.7, n_states)
    moves = rng.dirichlet(np.ones(n_states), n_states) * (1 - np.eye(n_states))
    moves *= ((1 - stay) / moves.sum(axis=1))[:, None]
    levels = rng.uniform(0.8, 2.5, n_states).cumsum()
    emissions = {
        "gaussian": lambda: hs.Gaussian(levels, rng.uniform(0.5, 2, n_states)),
        "poisson": lambda: hs.Poisson((levels / 2) ** 2 + 0.3),
        "categorical": lambda: hs.Categorical(rng.dirichlet(np.full(6, 2), n_states)),
    }[family]()
    return hs.HMM(moves + np.diag(stay), emissions)


def timed(call):
    started = time.perf_counter()
    return call(), time.perf_counter() - started


def peer_fit(family, n_states, x, seed):
    kind = {"gaussian": hmm.GaussianHMM, "poisson": hmm.PoissonHMM}.get(family, hmm.CategoricalHMM)
    peer = kind(n_states, n_iter=1000, implementation="scaling", random_state=seed)
    try:
        return peer.fit(x[:, None]).monitor_.history[-1]
    except ValueError:
        return -np.inf


def race(family, n_states, n, seed):
    truth = random_model(np.random.default_rng(seed), family, n_states)
    x = truth.sample(n, seed)[0]
    ours, own_times = np.transpose(
        [
            timed(lambda s=s: hs.fit(x, n_states, family=family, rng=s).log_likelihood)
            for s in range(N_SEEDS)
        ]
    )
    theirs, peer_times = np.transpose(
        [timed(lambda s=s: peer_fit(family, n_states, x, s)) for s in range(N_RESTARTS)]
    )
    best = max(*ours, *theirs, hs.fit(x, init=truth).log_likelihood) - NEAR
    wins, peer_wins = np.count_nonzero(ours > best), np.count_nonzero(theirs > best)
    # Doubt goes to hmmlearn: it is held to 95% at most, and counted one success if it had none.
    failure, peer_failure = max(1 - wins / N_SEEDS, 0.05), 1 - max(peer_wins, 1) / N_RESTARTS
    restarts = max(int(np.ceil(np.log(failure) / np.log(max(peer_failure, 1e-9)))), 1)
    ratio = restarts * peer_times.mean() / own_times.mean()
    row = [family, n_states, f"{n:,}", f"{wins}/{N_SEEDS}", figure(own_times.mean() * 1e3)]
    return ratio, [*row, f"{peer_wins}/{N_RESTARTS}", restarts, figure(ratio)]


def compare_methods(truth, init, fixed):
    x, rows = truth.sample(10**6, 0)[0], []
    for method in ("em", "vt", "va", "sva"):

        def call(method=method):
            return hs.fit(x, init=init, method=method, fixed=fixed, tol=0.01)

        result, first = timed(call)
        errors = [
            np.abs(result.model.emissions.means - truth.emissions.means).max(),
            np.abs(result.model.transitions - truth.transitions).max(),
        ]
        times = [figure(seconds * 1e3) for seconds in (first, best_time(call))]
        ending = "; ".join([result.status, *(note.split(",")[0] for note in result.notes)])
        rows.append([method.upper(), result.n_iter, *times, *(f"{e:.4f}" for e in errors), ending])
    header = ["Method", "Iterations", "ms, first", "ms, again", "Error in means", "in transitions"]
    return table([*header, "Ending"], rows)


def report(folder):
    logging.getLogger("hmmlearn").setLevel(logging.CRITICAL)
    weak, clear = [[0.8, 0.2], [0.2, 0.8]], [[0.3, 0.7], [0.7, 0.3]]
    only_means = compare_methods(
        hs.HMM(weak, hs.Gaussian([-0.5, 0.5], 1)), hs.HMM(weak, hs.Gaussian([-1, 1], 1)), ONLY_MEANS
    )
    everything = compare_methods(
        hs.HMM(clear, hs.Gaussian([3, 10], [4, 9])),
        hs.HMM([[0.4, 0.6], [0.6, 0.4]], hs.Gaussian([2, 11], 6)),
        None,
    )
    cases = [(f, k, 10**4) for f in ("gaussian", "poisson", "categorical") for k in (2, 3, 5)]
    cases += [("gaussian", 2, 10**5), ("poisson", 3, 10**5)]
    ratios, rows = zip(*(race(*case, 2000 + i) for i, case in enumerate(cases)), strict=True)
    header = ["Family", "K", "n", "Successes", "ms", "hmmlearn's successes", "Restarts", "Ratio"]
    return f"""## Training

One core. Each method runs from the same start on 1e6 observations until the log-likelihood changes
by under 0.01. Errors are the largest against the truth.

Means -0.5 and 0.5, unit variances, switching probability 0.2, and only the means free:

{only_means}

Means 3 and 10, variances 4 and 9, switching probability 0.7, and everything free:

{everything}

Whole default fits of random models. A fit succeeds if it comes within {NEAR} of the best
log-likelihood that either library, or EM from the truth, reaches. hmmlearn runs with
`implementation="scaling"` and `n_iter=1000`. The ratio is its time for enough restarts to succeed
as often (95% at most), over ours; if it never succeeded, it is counted as having done so once.

{table(header, rows)}

Geometric mean {figure(geometric_mean(ratios))}, least {figure(min(ratios))}."""
