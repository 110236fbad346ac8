"""Small models with zeros and ties, against the list of all their paths."""

from functools import cache

import numpy as np
import oracles
import pytest
from models import coarse_rows
from numpy.testing import assert_allclose

import hmmseg as hs


@cache
def small_cases():
    cases = []
    for seed in range(60):
        rng = np.random.default_rng(seed)
        n_states, n = rng.integers(1, 5), rng.integers(1, 7)
        emissions = hs.Categorical(coarse_rows(rng, n_states, 3))
        model = hs.HMM(coarse_rows(rng, n_states, n_states), emissions, coarse_rows(rng, n_states))
        x = model.sample(n, rng)[0]
        cases.append(
            (model, x, oracles.enumerate_paths(model, oracles.log_densities(emissions, x)))
        )
    return cases


def index_of(truth, path):
    return (truth.paths == path).all(axis=1).argmax()


def test_probabilities(engine):
    for model, x, truth in small_cases():
        assert model.log_likelihood(x) == pytest.approx(truth.log_likelihood, abs=1e-13)
        assert_allclose(model.posterior(x), truth.posterior, atol=1e-13)
        assert ((model.posterior(x) == 0) == (truth.posterior == 0)).all()
        assert_allclose(model.filter(x)[-1], truth.posterior[-1], atol=1e-13)


def test_viterbi_and_pmap(engine):
    for model, x, truth in small_cases():
        assert truth.joint[index_of(truth, model.decode(x))] == pytest.approx(truth.joint.max())
        is_top = truth.posterior > truth.posterior.max(axis=1, keepdims=True) - 1e-9
        assert model.decode(x, "pmap").tolist() == is_top.argmax(axis=1).tolist()


@pytest.mark.parametrize("use_logs", [True, False])
@pytest.mark.parametrize(
    "weights",
    [
        (1, 0, 0, 0),
        (0, 3, 0, 0),
        (0, 0, 1, 0),
        (0, 0, 0, 1),
        (1, 0.3, 0, 0),
        (1, 0, 0, 1),
        (0, 1, 0, 2),
        (0, 1, 2, 0),
        (2, 1, 0.5, 3),
    ],
)
def test_hybrid(engine, weights, use_logs):
    scale = oracles.log if use_logs else np.asarray
    for model, x, truth in small_cases():
        terms = [
            oracles.along(scale(truth.posterior), truth.paths),
            truth.joint,
            oracles.along(scale(truth.prior_marginals), truth.paths),
            truth.prior,
        ]
        objective = sum(w * term for w, term in zip(weights, terms, strict=True) if w)
        path = model.decode(x, hs.Hybrid(*weights, log=use_logs))
        assert objective[index_of(truth, path)] == pytest.approx(objective.max(), abs=1e-9)


def test_one_em_step(engine):
    for model, x, truth in small_cases():
        fitted = hs.fit(x, init=model, max_iter=1).model
        emitted = truth.posterior.T @ np.eye(3)[x]
        assert_allclose(fitted.start, truth.posterior[0], atol=1e-12)
        for counts, rows in ((truth.moves, fitted.transitions), (emitted, fitted.emissions.probs)):
            assert_allclose(rows * counts.sum(axis=1, keepdims=True), counts, atol=1e-12)
