"""The estimators against the core, and very short calls against hmmlearn."""

import numpy as np

import hmmseg as hs
from bench.common import best_time, figure, gaussian_model, table
from bench.peers import hmmlearn_model
from hmmseg import estimators

ROUNDS, REPEATS = 3, 200


def estimator_of(model):
    return hmmlearn_model(model, library=estimators).set_params(n_iter=3, tol=0)


def ratio(first, second, repeats=1):
    def many(call):
        return best_time(lambda: [call() for _ in range(repeats)], 0.2)

    times = np.min([[many(first), many(second)] for _ in range(ROUNDS)], axis=0)
    return figure(times[0] / times[1])


def measure(n_states):
    model = gaussian_model(n_states)
    x, ours, peer = model.sample(10**6, 6)[0], estimator_of(model), hmmlearn_model(model)
    X, short = x[:, None], x[:20, None]
    return {
        "The core's time, over that of `predict`": ratio(
            lambda: model.decode(x), lambda: ours.predict(X)
        ),
        "... of `decode`, which also scores the path": ratio(
            lambda: model.decode(x), lambda: ours.decode(X)
        ),
        "... of `predict_proba`": ratio(lambda: model.posterior(x), lambda: ours.predict_proba(X)),
        "... of `score`": ratio(lambda: model.log_likelihood(x), lambda: ours.score(X)),
        "... of `fit`": ratio(
            lambda: hs.fit(x, init=model, max_iter=3, tol=0), lambda: estimator_of(model).fit(X)
        ),
        "20 observations: hmmlearn, over `HMM.decode`": ratio(
            lambda: peer.predict(short), lambda: model.decode(short), REPEATS
        ),
        "... over `predict`": ratio(
            lambda: peer.predict(short), lambda: ours.predict(short), REPEATS
        ),
    }


def report(folder):
    sizes = (2, 8)
    columns = list(map(measure, sizes))
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    return f"""## Estimators

One core, `GaussianHMM`, with the usual model of the first section and 1e6 observations.

{table(["", *(f"K = {n_states}" for n_states in sizes)], rows)}"""
