"""Every compiled kernel and source against the fallback, at lengths that fill the lanes."""

from itertools import product

import numpy as np
import oracles
import pytest
from conftest import ENGINES
from families import CORRELATED, EMISSIONS, Exponential, log_densities, values_of
from models import example_1, random_transitions, sticky
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, special

import hmmseg as hs
from hmmseg._backend import driver
from hmmseg._backend.protocol import EXACT, FLOORED
from hmmseg._backend.tasks import PROBABILITIES
from hmmseg.evidence import observe
from hmmseg.model import sum_product_of

SOURCES = EMISSIONS | {
    "steps and turns": hs.Product([EMISSIONS["gamma"], EMISSIONS["von-mises"]]),
    "correlated mixture": hs.GaussianMixture(
        [[0.5, 0.5], [0.2, 0.8]],
        [[[0, 0], [3, 0]], [[1, 4], [5, 5]]],
        covariances=[CORRELATED, CORRELATED[::-1]],
    ),
}
needs_kernels = pytest.mark.skipif(len(ENGINES) == 1, reason="the kernels are not compiled")


def assert_engines_agree(call):
    results = []
    for settings in ENGINES.values():
        with hs.config(**settings):
            results.append(call())
    for result in results[1:]:
        for found, expected in zip(result, results[0], strict=True):
            assert_allclose(found, expected, rtol=1e-9, atol=1e-9)


@needs_kernels
@pytest.mark.parametrize("name", SOURCES)
@pytest.mark.parametrize("has_gaps", [False, True])
def test_sources(name, has_gaps):
    model = sticky(SOURCES[name])
    x = model.sample(811, 0)[0]
    if has_gaps:
        x = x.astype(float)
        x[5::7] = np.nan

    def call():
        fits = (hs.fit(x, init=model, max_iter=1, method=method) for method in ("em", "vt"))
        return [model.decode(x), model.posterior(x), *(values_of(f.model.emissions) for f in fits)]

    assert_engines_agree(call)


def test_a_step_of_em_weighs_correlated_columns_by_their_posteriors(engine):
    model = sticky(EMISSIONS["full"].replace(means=EMISSIONS["full"].means + 1e6))
    x = model.sample(1501, 0)[0]
    weights = sticky(hs.Precomputed(2)).posterior(log_densities(model.emissions, x)).T
    found = hs.fit(x, init=model, max_iter=1).model.emissions
    assert_allclose(found.means, [np.average(x, 0, own) for own in weights], rtol=1e-14)
    assert_allclose(found.covariances, [np.cov(x.T, aweights=w, ddof=0) for w in weights], 1e-8)


@needs_kernels
@pytest.mark.parametrize("kind", ["dense", "sparse", "changing", "jumps"])
def test_chains(kind):
    rng, n, n_states = np.random.default_rng(0), 803, 9 if kind == "changing" else 34
    transitions = {
        "dense": random_transitions(rng, "dense", n_states),
        "sparse": sparse.csr_array(random_transitions(rng, "sparse", n_states)),
        "changing": hs.Switching(
            rng.dirichlet([1] * n_states, (3, n_states)), rng.integers(0, 3, n - 1)
        ),
        "jumps": 0.9 * np.eye(n_states) + 0.1 / n_states,
    }[kind]
    model = hs.HMM(transitions, hs.Gaussian(np.arange(n_states), 1), [1 / n_states] * n_states)
    x, states = model.sample(n, 0)
    given = {"lengths": [500, 3, 300], "revealed": {7: states[7]}}
    assert_engines_agree(
        lambda: [
            model.filter(x, **given),
            model.segment(x, **given).confidence,
            model.decode(x, hs.Hybrid(1, 1), **given),
            model.decode(x, "pmap", out=np.empty(n, np.int8)),
            model.sample_paths(x, 2, 0),
        ]
    )


@needs_kernels
@pytest.mark.parametrize("model", [example_1(), sticky(hs.Gaussian(np.arange(11), 1))])
def test_streams_nodes_and_barriers(model):
    x = model.sample(900, 0)[0]

    def call():
        stream = model.stream()
        return [
            np.concatenate([*map(stream.push, np.split(x, [1, 9, 850])), stream.close()]),
            hs.find_nodes(model, x, max_order=5).position,
            hs.find_barriers(model, x[:200], max_length=30).stop,
            model.decode(x[:200], "kblock-sum:3"),
        ]

    assert_engines_agree(call)


@needs_kernels
@pytest.mark.parametrize("chain", ["dense", "sparse"])
@pytest.mark.parametrize("is_tabulated", [False, True])
def test_densities_that_are_computed_twice(chain, is_tabulated):
    """The far value takes the sparse chain to the wide route, which has a tape of its own."""
    rng, n_states = np.random.default_rng(0), 16
    levels = 1 + 3 * np.arange(n_states)
    emissions = hs.Poisson(levels) if is_tabulated else hs.Gaussian(levels, 1)
    model = hs.HMM(random_transitions(rng, chain, n_states), emissions, [1 / n_states] * n_states)
    x, states = model.sample(8203, 0)
    x[4000] = 900
    given = {"lengths": [8000, 203], "revealed": {7: states[7]}}
    assert_engines_agree(
        lambda: [
            model.posterior(x, **given),
            values_of(hs.fit(x, init=model, max_iter=1, **given).model.emissions),
        ]
    )


def routes_taken(model, x):
    chain = sum_product_of(model)

    def visit(block):
        return chain.forward_backward(block), block.route

    return driver.sweep(chain, observe(model, x, None), PROBABILITIES, visit)


@needs_kernels
def test_a_slow_chain_gets_longer_blocks(monkeypatch):
    monkeypatch.setattr(driver, "BLOCK_BYTES", 1 << 17)
    monkeypatch.setattr(driver, "_GOOD_STEPS", 0)
    x, counts = np.random.default_rng(0).normal(size=40_000), []
    for stay in (0.5, 0.95):
        model = hs.HMM([[stay, 1 - stay], [1 - stay, stay]], hs.Gaussian([0, 0.1], 1))
        with hs.config(backend="compiled"):
            counts.append(len(routes_taken(model, x)))
            found = model.posterior(x)
        with hs.config(backend="python"):
            assert_allclose(found, model.posterior(x), atol=1e-9)
    assert 2 <= counts[1] < counts[0]


@needs_kernels
def test_the_floor_is_kept_only_where_it_does_not_matter(block_steps):
    block_steps(1000)
    model = hs.HMM([[0.999, 0.001], [0, 1]], hs.Gaussian([0, 3], 0.5), [1, 0])
    forward = np.repeat([0.0, 3.0], 2000)
    # The first state falls under the floor, and the last stretch more than makes up for that.
    back_again = np.repeat([0.0, 3.0, 0.0], [1000, 1000, 2000])
    with hs.config(backend="compiled"):
        assert set(routes_taken(model, forward)) == {FLOORED}
        assert set(routes_taken(model, back_again)) == {EXACT}
        assert_array_equal(model.posterior(back_again).round(3)[:, 0], 1)
        stays = 3999 * np.log(0.999) - 2000 * np.log(np.pi) - 9000
        assert model.log_likelihood(back_again) == pytest.approx(stays, abs=1e-6)


@needs_kernels
@pytest.mark.parametrize("n_back", range(10, 70, 4))
def test_the_likelihood_owes_nothing_to_either_floor(n_back, block_steps):
    """The first state falls 900 behind, and then gains 18 at each of the last positions."""
    block_steps(1000)
    model = hs.HMM([[0.999, 0.001], [0, 1]], hs.Precomputed(), [1, 0])
    x = np.repeat([[0, -18], [-18, 0], [0, -18.0]], [1500, 50, n_back], axis=0)
    ways = np.cumsum(x[:, 0] + np.log(0.999)) - np.log(0.999) + x[:, 1].sum() - np.cumsum(x[:, 1])
    ways[:-1] += np.log(0.001)
    for settings in list(ENGINES.values())[1:]:
        with hs.config(**settings):
            assert model.log_likelihood(x) == pytest.approx(special.logsumexp(ways), rel=1e-12)


def test_offsets_that_cancel_do_not_hide_the_floor(engine):
    model = hs.HMM([[0.999, 0.001], [0, 1]], hs.Precomputed(), [1, 0])
    x = np.repeat([[0, -18], [-18, 0], [0, -18.0]], [100, 1000, 2000], axis=0)
    x[0], x[2500] = 2e18, -2e18
    rounding = 8 * np.spacing(2e18)
    assert model.log_likelihood(x) == pytest.approx(-18_000 + 3099 * np.log(0.999), abs=rounding)


@pytest.mark.parametrize("seed", range(3))
def test_left_to_right_paths_keep_to_the_definition(seed, block_steps):
    """Ties, stretches that go back and far scores all try the floor."""
    block_steps([4096, 1000, 300][seed])
    rng, onward = np.random.default_rng(seed), np.triu(np.ones((5, 5))) + 60 * np.eye(5)
    model = hs.HMM(onward / onward.sum(axis=1, keepdims=True), hs.Precomputed(), np.eye(5)[0])
    for order in ([0, 1, 2, 3, 4], [0, 2, 1, 4, 3]):
        x = -rng.integers(0, 3, (2500, 5)) - 2.0 * (np.repeat(order, 500)[:, None] != np.arange(5))
        x[rng.integers(2500, size=2 * seed), 1:] -= 1e9
        expected = oracles.viterbi(model, x)
        for settings in ENGINES.values():
            with hs.config(**settings):
                assert_array_equal(model.decode(x), expected)


@needs_kernels
@pytest.mark.parametrize(
    ("n_states", "faintest"), [*product([2, 3, 8, 9, 17, 40], [1, 27.99, 40]), (256, 27.99)]
)
def test_tagged_scores_keep_to_the_definition(n_states, faintest):
    """Ties, scores a grid step apart, far scores, and runs of the faintest moves try the tags."""
    rng, n = np.random.default_rng(n_states), 811
    moves = np.exp(-faintest * rng.integers(0, 2, (n_states, n_states))) * (1 - np.eye(n_states))
    moves[moves > np.exp(-faintest)] = np.exp(-faintest / 2)
    moves /= max(1, 2 * moves.sum(axis=1).max())
    moves += np.diag(1 - moves.sum(axis=1))
    model = hs.HMM(moves, hs.Precomputed(), np.eye(n_states)[-1])
    x = -rng.choice([0, 0, 2.0**-36, 2.0**-37, 1, 70_000, 1e30], (n, n_states))
    x[300:400] = np.where(
        np.arange(300, 400)[:, None] % n_states == np.arange(n_states), 0, -np.inf
    )
    for lengths in ([n], [5, 1, 200, 2, n - 208]):
        parts = np.split(x, np.cumsum(lengths)[:-1])
        expected = np.concatenate([oracles.viterbi(model, part) for part in parts])
        for settings in list(ENGINES.values())[1:]:
            with hs.config(**settings):
                assert_array_equal(model.decode(x, lengths=lengths), expected)


class Tempered:
    def log_density(self, x, **parameters):
        return super().log_density(x, **parameters) / 2


class TemperedGamma(Tempered, hs.Gamma):
    pass


def test_an_overridden_density_is_the_one_that_counts(engine):
    x, plain = np.array([1, 2, 5, 0.3]), hs.Gamma([1, 3], 2)
    expected = sticky(hs.Precomputed(2)).log_likelihood(log_densities(plain, x) / 2)
    assert sticky(TemperedGamma([1, 3], 2)).log_likelihood(x) == pytest.approx(expected)


class PowerLaw(Exponential):
    """Beta(means, 1), whose term is infinite at 0."""

    def log_density(self, x, means):
        return np.log(means) + special.xlogy(means - 1, x)

    def terms(self, x, means):
        return [np.log(x)]

    def coefficients(self):
        return [np.log(self.means), self.means - 1]


def test_terms_that_are_not_finite(engine):
    x = np.array([0.5, np.nan, 0, 0.3])
    assert sticky(PowerLaw([1, 2])).posterior(x)[2].tolist() == [1, 0]
    with pytest.raises(ValueError, match=r"log density of 0\.0 in state 0 is inf"):
        sticky(PowerLaw([0.5, 2])).decode(x)


@pytest.mark.parametrize("n_outcomes", [4, 300])
def test_multinomials_with_zeros_and_gaps(engine, n_outcomes):
    probs = np.random.default_rng(0).random((2, n_outcomes))
    probs[0, ::2] = 0
    model = sticky(hs.Multinomial(probs / probs.sum(axis=1, keepdims=True), 3))
    x = model.sample(60, 0)[0].astype(float)
    scores = log_densities(model.emissions, x)
    x[7], scores[7] = np.nan, 0
    assert model.log_likelihood(x) == pytest.approx(
        sticky(hs.Precomputed(2)).log_likelihood(scores)
    )
    x[9, 0] = -1
    with pytest.raises(hs.ObservationError, match=r"^x\[9\]"):
        model.decode(x)


@needs_kernels
@pytest.mark.parametrize("n_states", [2, 3, 8, 12])
@pytest.mark.parametrize("method", ["filter", "posterior"])
def test_tables_written_past_the_caches(n_states, method):
    model, n = sticky(hs.Gaussian(np.arange(n_states), 1)), 8192 + 127
    x, room = model.sample(n, 0)[0], np.empty(n * n_states + 16)
    aligned = -room.ctypes.data % 64 // 8
    with hs.config(backend="python"):
        expected = getattr(model, method)(x)
    for settings, first in product(list(ENGINES.values())[1:], (aligned, aligned + 1)):
        room[:] = -1
        with hs.config(**settings):
            found = getattr(model, method)(x, out=room[first:][: n * n_states].reshape(n, -1))
        assert_allclose(found, expected, rtol=1e-9)
        assert (room == -1).sum() == 16


def test_exponentials_are_precise(engine):
    scores = np.column_stack([np.zeros(4096), -np.linspace(0, 3, 4096), np.full(4096, -708.5)])
    model = hs.HMM(np.full((3, 3), 1 / 3), hs.Precomputed())
    shares = model.filter(scores)
    assert_allclose(shares[:, 1] / shares[:, 0], np.exp(scores[:, 1]), rtol=4e-15)
    assert shares[:, 2].max() < 1e-307


@needs_kernels
@pytest.mark.parametrize("n_rows", range(1, 9))
def test_moments_of_any_number_of_states_or_components(n_rows):
    rng = np.random.default_rng(n_rows)
    x = rng.normal(size=(811, 4))
    gapped = np.where(rng.random(x.shape) < [0, 0.2, 0, 0], np.nan, x)
    weights, means = np.full((2, n_rows), 1 / n_rows), rng.normal(size=(2, n_rows, 4))
    chain = rng.dirichlet(np.ones(n_rows), n_rows)
    cases = [
        (hs.HMM(chain, hs.Gaussian(means[0], 1)), gapped),
        (sticky(hs.GaussianMixture(weights, means, np.ones(means.shape))), x),
    ]

    def estimates():
        found = [hs.fit(data, init=model, max_iter=1).model.emissions for model, data in cases]
        return [part for family in found for part in (family.means, family.variances)]

    assert_engines_agree(estimates)
