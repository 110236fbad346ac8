"""Decoders beside the two recursions that they are made of, and chains with structure."""

import numpy as np
from hmmlearn.hmm import GaussianHMM
from scipy import sparse

import hmmseg as hs
from bench.common import best_time, figure, gaussian_model, table

LENGTHS = {2: 1_000_000, 8: 500_000, 64: 50_000}
ROUNDS = 3


def calls(model, x):
    path, n_states = model.decode(x), model.n_states
    decoders = {
        "`Hybrid(1, 1)`": hs.Hybrid(1, 1),
        '`"hybrid"`, once it has chosen': "hybrid",
        '`"pvd"`': "pvd",
        '`"admissible-pmap"`': "admissible-pmap",
        "`PMAP(loss)`": hs.PMAP(1 - np.eye(n_states)),
        "`Labels`": hs.Labels(np.arange(n_states) % 2),
        '`"kblock-sum:2"`': "kblock-sum:2",
    }
    known = {t: path[t] for t in range(0, len(x), 10_000)}
    return {
        "both": lambda: (model.posterior(x), model.decode(x)),
        **{name: lambda rule=rule: model.decode(x, rule) for name, rule in decoders.items()},
        "Viterbi, 1 state in 10,000 revealed": lambda: model.decode(x, revealed=known),
        "Viterbi, `min_length=10`": lambda: model.decode(x, min_length=10),
        "`risks`": lambda: model.risks(x, path),
        "`boundaries`": lambda: model.boundaries(x, path),
        "`sample_paths`, 10": lambda: model.sample_paths(x, 10, 0),
        "`best_paths`, 10": lambda: model.best_paths(x, 10),
        "`compare`, 5 decoders": lambda: hs.compare(model, x),
    }


def relative_costs(n_states):
    model = gaussian_model(n_states)
    timed = calls(model, model.sample(LENGTHS[n_states], rng=2)[0])
    rounds = [[best_time(call, 0.1) for call in timed.values()] for _ in range(ROUNDS)]
    seconds = np.min(rounds, axis=0)
    return dict(zip(list(timed)[1:], seconds[1:] / seconds[0], strict=True))


def structured_chains():
    rng = np.random.default_rng(0)
    sources = np.repeat(np.arange(2000), 3)
    targets = (sources + np.tile([0, 1, 37], 2000)) % 2000
    ring = sparse.csr_array((rng.dirichlet([4, 2, 1], 2000).ravel(), (sources, targets)))
    yield "2,000 states with 3 successors, as `scipy.sparse`", ring, 300
    yield "The same, as a dense array", ring.toarray(), 300
    yield "256 states that stay or jump anywhere", 0.9 * np.eye(256) + 0.1 / 256, 10_000


def against_hmmlearn(transitions, n):
    n_states = transitions.shape[0]
    means, start = np.random.default_rng(1).normal(0, 3, n_states), np.full(n_states, 1 / n_states)
    model = hs.HMM(transitions, hs.Gaussian(means, 1), start)
    x, peer = model.sample(n, rng=2)[0], GaussianHMM(n_states)
    peer.startprob_, peer.transmat_ = start, sparse.csr_array(transitions).toarray()
    peer.means_, peer.covars_ = means[:, None], np.ones((n_states, 1))
    np.testing.assert_array_equal(model.decode(x), peer.predict(x[:, None]))
    ours, theirs = best_time(lambda: model.decode(x)), best_time(lambda: peer.predict(x[:, None]))
    return [
        f"{n:,}",
        figure(theirs / n * 1e6),
        figure(ours / n * 1e6),
        f"**{figure(theirs / ours)}**",
    ]


def report(folder):
    costs = {n_states: relative_costs(n_states) for n_states in LENGTHS}
    rows = [[name, *(figure(cost[name]) for cost in costs.values())] for name in costs[2]]
    chains = [[name, *against_hmmlearn(*chain)] for name, *chain in structured_chains()]
    return f"""## Decoders

The time of each call over that of one `posterior` plus one Viterbi `decode`, on one core, with the
usual model of the first section and n = 1e6, 5e5 and 5e4.

{table(["call", *(f"K = {n_states}" for n_states in LENGTHS)], rows)}

## Chains with structure

Viterbi on one core, in microseconds per observation, with a model that has been used once.

{table(["chain", "n", "hmmlearn", "hmmseg", "ratio"], chains)}"""
