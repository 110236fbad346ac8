"""Sparse, stay-or-jump, changing and higher-order chains, and forecasts."""

import pickle
from itertools import product

import numpy as np
import oracles
import pytest
from agreement import check_every_engine
from models import coarse_rows, normalised, random_transitions, sticky
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import hmmseg as hs


def ring(n_states, rng):
    sources = np.repeat(np.arange(n_states), 3)
    targets = (sources + np.tile([0, 1, 7], n_states)) % n_states
    return sparse.csr_array((normalised(rng.random((n_states, 3))).ravel(), (sources, targets)))


@pytest.mark.parametrize("as_given", [lambda matrix: matrix, lambda matrix: matrix.toarray()])
def test_sparse(as_given):
    rng = np.random.default_rng(0)
    model = hs.HMM(as_given(ring(80, rng)), hs.Gaussian(rng.normal(0, 3, 80), 1))
    x = model.sample(800, rng)[0]
    check_every_engine(model, x, [790, 10])
    fitted = hs.fit(x, init=model, max_iter=1).model.transitions
    assert type(fitted) is type(model.transitions)
    counts = oracles.smooth(model, oracles.log_densities(model.emissions, x)).moves.astype(float)
    assert_allclose(sparse.csr_array(fitted).toarray() * counts.sum(1)[:, None], counts, atol=1e-9)


def test_a_large_sparse_chain():
    rng = np.random.default_rng(0)
    model = hs.HMM(ring(10_000, rng), hs.Gaussian(np.arange(10_000), 0.01))
    assert_allclose(model.start @ model.transitions, model.start, rtol=1e-9)
    x, states = model.sample(50, rng)
    assert_array_equal(model.decode(x, "pvd"), states)


@pytest.mark.parametrize(("n_states", "n"), [(7, 900), (60, 100)])
@pytest.mark.parametrize("by_source", [True, False])
def test_stay_or_jump(n_states, n, by_source):
    rng = np.random.default_rng(n_states)
    jumps = rng.integers(0, 17, n_states) / 1024
    matrix = np.tile(jumps, (n_states, 1)).T if by_source else np.tile(jumps, (n_states, 1))
    matrix[np.diag_indices(n_states)] += 1 - matrix.sum(axis=1)
    model = hs.HMM(
        matrix, hs.Gaussian(rng.normal(0, 2, n_states), 1), np.full(n_states, 1 / n_states)
    )
    check_every_engine(model, model.sample(n, rng)[0])


@pytest.mark.parametrize(
    "kinds", [("dense", "sticky"), ("tied", "cycle", "identity"), ("faint", "sparse")]
)
@pytest.mark.parametrize("n_states", [2, 9])
def test_changing_with_time(kinds, n_states, block_steps):
    block_steps(1000)
    rng = np.random.default_rng(n_states)
    matrices = np.array([random_transitions(rng, kind, n_states) for kind in kinds])
    index, emissions = (
        rng.integers(len(kinds), size=1699),
        hs.Gaussian(rng.normal(0, 9, n_states), 1),
    )
    model = hs.HMM(hs.Switching(matrices, index), emissions, np.full(n_states, 1 / n_states))
    x = model.sample(rng=rng, lengths=[1500, 200])[0]
    x[::97] *= -1
    check_every_engine(model, x, [1500, 200])
    assert_array_equal(model.replace(transitions=matrices[index]).posterior(x), model.posterior(x))


def test_every_form_is_saved(tmp_path):
    rng = np.random.default_rng(0)
    matrices = coarse_rows(rng, 2, 9, 9)
    for transitions in (ring(9, rng), matrices, hs.Switching(matrices, [1, 0, 1])):
        model = hs.HMM(transitions, hs.Poisson(np.arange(9)), np.eye(9)[0])
        model.save(tmp_path / "m.json")
        assert hs.load(tmp_path / "m.json") == pickle.loads(pickle.dumps(model)) == model


STEPS = hs.HMM(np.full((3, 2, 2), 0.5), hs.Poisson([1, 2]), [1, 0])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: STEPS.decode([1, 2, 3]), "3 moves, but x has 3 positions; give 2"),
        (lambda: STEPS.sample(9), "the sample has 9"),
        (lambda: STEPS.replace(start=None), "change with time.*give start"),
        (lambda: hs.fit([1, 2, 3, 4], init=STEPS), 'fixed="transitions"'),
        (lambda: hs.Switching(STEPS.transitions, [0, 3]), r"index\[1\] is 3"),
        (
            lambda: STEPS.replace(transitions=sparse.csr_array([[1, 0], [0, 0]])),
            r"transitions\[1\] sums to 0",
        ),
        (lambda: STEPS.replace(transitions=sparse.coo_array([[2, -1], [0, 1]])), r"\[0, 1\] is -1"),
        (lambda: STEPS.replace(transitions=np.broadcast_to(0.0, (9000, 9000))), "scipy.sparse"),
    ],
)
def test_bad_chains(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize(("order", "n"), list(product([1, 2, 3], [2, 6])))
def test_higher_order(engine, order, n):
    rng = np.random.default_rng([order, n])
    table, start = (
        coarse_rows(rng, *[3] * (order + 1)),
        coarse_rows(rng, 3**order).reshape([3] * order),
    )
    model = hs.HigherOrderHMM(table, hs.Poisson([1, 2, 4]), start)
    x, states = model.sample(n, rng)
    paths = np.array(list(product(range(3), repeat=n)))
    weights = start.sum(axis=tuple(range(n, order)))[tuple(paths.T[:order])]
    for t in range(order, n):
        weights = weights * table[tuple(paths.T[t - order : t + 1])]
    weights = weights * stats.poisson.pmf(x, model.emissions.rates[paths]).prod(axis=1)
    weights *= paths[:, 1] == states[1]
    posterior, known = (
        np.einsum("p,ptk->tk", weights, np.eye(3)[paths]) / weights.sum(),
        {1: states[1]},
    )
    assert model.log_likelihood(x, revealed=known) == pytest.approx(np.log(weights.sum()))
    assert_allclose(model.posterior(x, revealed=known), posterior, atol=1e-12)
    assert_allclose(model.filter(x, revealed=known)[-1], posterior[-1], atol=1e-12)
    for decoder, objective in [
        ("viterbi", weights),
        ("pmap", oracles.along(posterior, paths)),
        ("kblock:2", np.exp(oracles.along(oracles.log(posterior), paths)) * weights),
    ]:
        found = objective[(paths == model.decode(x, decoder, revealed=known)).all(axis=1)]
        assert found == pytest.approx(objective.max(), rel=1e-8)


def test_a_higher_order_chain_starts_stationary():
    model = hs.HigherOrderHMM(
        normalised(np.random.default_rng(0).random((2, 2, 2))), hs.Precomputed()
    )
    assert_allclose(np.einsum("ab,abc->bc", model.start, model.transitions), model.start)
    assert_allclose(model.posterior(np.zeros((5, 2))), [model.start.sum(axis=1)] * 5)


def test_a_higher_order_model_is_saved(tmp_path):
    table, path = normalised(np.random.default_rng(0).random((2, 2, 2))), tmp_path / "m.json"
    model = hs.HigherOrderHMM(table, hs.Poisson([1, 2]))
    model.save(path)
    assert hs.HigherOrderHMM.load(path) == model
    with pytest.raises(ValueError, match=r"read it with HigherOrderHMM\.load"):
        hs.load(path)
    sticky(model.emissions, 0.9).save(path)
    with pytest.raises(ValueError, match=r"read it with hmmseg\.load"):
        hs.HigherOrderHMM.load(path)


def links_among(n_states, kind, rng):
    """Symmetric weights, for which the stationary law is in proportion to the row sums."""
    states = np.arange(n_states)
    sources, targets = np.tile(states, 2), np.append((states + 1) % n_states, states)
    if kind != "ring":
        half = n_states // 2
        targets[n_states:] = rng.integers(half, size=n_states) + half * (states >= half)
    weights = rng.random(2 * n_states)
    if kind == "split":
        weights[[half - 1, n_states - 1]] = 1e-40
        weights[sources >= half] *= 5
    links = sparse.csr_array((weights, (sources, targets)))
    return links + links.T


@pytest.mark.parametrize(
    ("kind", "n_states"), [("ring", 65536), ("random", 4000), ("split", 2000), ("random", 200)]
)
def test_the_stationary_law_of_a_large_sparse_chain(kind, n_states):
    links = links_among(n_states, kind, np.random.default_rng(0))
    sums = links.sum(axis=1)
    model = hs.HMM(links.multiply(1 / sums[:, None]), hs.Precomputed())
    assert_allclose(model.start, sums / sums.sum(), rtol=1e-11)


def test_forecast(engine):
    model, x = sticky(hs.Poisson([1, 6]), 0.8), [0, 1, 7, 5]
    forecast, counts = model.forecast(x, 3), np.arange(60)
    assert_allclose(forecast.states, model.posterior([*x, np.nan, np.nan, np.nan])[4:])
    probabilities = np.exp(forecast.log_density(counts))
    assert probabilities[1, 2] == pytest.approx(
        np.exp(model.log_likelihood([*x, np.nan, 2]) - model.log_likelihood(x))
    )
    assert_allclose(forecast.mean, probabilities @ counts)
    assert_allclose(forecast.variance, probabilities @ counts**2 - forecast.mean**2)
    empty, whole = model.forecast([[], x], 3)
    assert_allclose([empty.states[0], whole.states[2]], [model.start, forecast.states[2]])


def test_forecast_with_changing_transitions(engine):
    model = hs.HMM(
        coarse_rows(np.random.default_rng(1), 3, 2, 2), hs.Gaussian([[0, 1], [2, 5]], 1), [0.5, 0.5]
    )
    expected = model.filter([[0, 1], [1, 3], [np.nan] * 2, [np.nan] * 2])[2:]
    assert_allclose(model.forecast([[0, 1], [1, 3]], 2).mean, expected @ model.emissions.means)
