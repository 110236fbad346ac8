import numpy as np
import pytest
from hmmlearn import hmm
from models import normalised, random_emissions, sticky
from numpy.testing import assert_allclose

import hmmseg as hs


def peer_of(model):
    emissions, common = model.emissions, {"n_iter": 3, "tol": -np.inf, "init_params": ""}
    if isinstance(emissions, hs.Poisson):
        peer = hmm.PoissonHMM(model.n_states, **common)
        peer.lambdas_ = emissions.rates[:, None]
    elif isinstance(emissions, hs.Categorical):
        peer = hmm.CategoricalHMM(model.n_states, **common)
        peer.emissionprob_ = emissions.probs
    else:
        is_full = "covariances" in emissions.arguments()
        peer = hmm.GaussianHMM(
            model.n_states, "full" if is_full else "diag", covars_prior=0, **common
        )
        peer.means_ = emissions.means.reshape(model.n_states, -1)
        peer.covars_ = (
            emissions.covariances if is_full else emissions.variances.reshape(peer.means_.shape)
        )
    peer.startprob_, peer.transmat_ = model.start, model.transitions
    return peer


@pytest.mark.parametrize("family", ["gaussian", "diagonal", "full", "categorical", "poisson"])
def test_em_steps_match_hmmlearn(engine, family, block_steps):
    block_steps(500)
    model, lengths = sticky(random_emissions(np.random.default_rng(3), family, 3)), [900, 1, 299]
    x = model.sample(rng=0, lengths=lengths)[0]
    table = x.reshape(len(x), -1)
    peer = peer_of(model).fit(table, lengths)
    result = hs.fit(x, lengths=lengths, init=model, max_iter=3, tol=0)
    assert_allclose(
        result.history, [*peer.monitor_.history, peer.score(table, lengths)], rtol=1e-11
    )
    assert_allclose(result.model.transitions, peer.transmat_, atol=1e-9)
    n_zeros = np.count_nonzero(getattr(model.emissions, "probs", 1) == 0)  # hmmlearn counts them
    assert result.bic == pytest.approx(peer.bic(table, lengths) - n_zeros * np.log(len(x)))


@pytest.mark.parametrize("covariance", ["diagonal", "full"])
def test_missing_columns_lead_to_a_stationary_point(covariance):
    truth = sticky(random_emissions(np.random.default_rng(1), "full", 2))
    x = truth.sample(400, 0)[0]
    x[np.random.default_rng(0).random(x.shape) < 0.25] = np.nan
    result = hs.fit(x, 2, covariance=covariance, n_starts=2, tol=1e-10)
    assert (np.diff(result.history) > -1e-9).all()
    model, rng = result.model, np.random.default_rng(2)
    for name, values in model.emissions.arguments().items():
        nudge = 1e-3 * rng.normal(size=values.shape)
        nudge = nudge + nudge.transpose(0, 2, 1) if name == "covariances" else nudge
        for sign in (1, -1):
            moved = model.replace(
                emissions=model.emissions.replace(**{name: values + sign * nudge})
            )
            assert moved.log_likelihood(x) < result.log_likelihood


@pytest.mark.parametrize(
    ("truth", "n"),
    [
        (sticky(hs.Gaussian([0, 0.4], 1), 0.995), 5000),
        (sticky(hs.Gaussian([0, 0], [1, 6]), 0.98), 2000),
        (sticky(hs.Gaussian([3, 10], [4, 9]), 0.3), 2000),
        (sticky(hs.Gaussian(np.arange(6) * 3, 1)), 3000),
        (sticky(hs.Poisson([0.2, 1, 5]), 0.97), 3000),
        (sticky(hs.Categorical([[0.3, 0.2, 0.5], [0.2, 0.3, 0.5]]), 0.999), 200_000),
    ],
)
def test_own_starts_do_as_well_as_the_truth(truth, n):
    x = truth.sample(n, 1)[0]
    result = hs.fit(x, truth.n_states, family=truth.emissions.family)
    assert result.converged
    assert result.log_likelihood == pytest.approx(result.model.log_likelihood(x), rel=1e-12)
    assert result.log_likelihood > hs.fit(x, init=truth).log_likelihood - 0.01


@pytest.mark.parametrize(("scale", "offset"), [(2.0**-40, 0), (1e30, 0), (1, 1e9)])
def test_units_do_not_matter(scale, offset):
    x = sticky(hs.Gaussian([0, 2, 5], [1, 0.5, 2])).sample(500, 0)[0]
    plain, moved = hs.fit(x, 3).model.emissions, hs.fit(x * scale + offset, 3).model.emissions
    assert_allclose((moved.means - offset) / scale, plain.means, atol=1e-3)
    assert_allclose(moved.variances / scale**2, plain.variances, rtol=1e-3)


def test_fixed_parts_stay():
    model = sticky(hs.Gaussian([0, 2], [1, 2]))
    x = model.sample(300, 0)[0]
    result = hs.fit(x, init=model, fixed=("transitions", "start", "variances"), max_iter=4, tol=0)
    assert result.model == model.replace(
        emissions=model.emissions.replace(means=result.model.emissions.means)
    )
    assert (result.n_iter, result.n_parameters, result.status) == (4, 2, "iteration limit")
    about_old_means = hs.fit(x, init=model, fixed="means", max_iter=1).model.emissions.variances
    weights = model.posterior(x)
    assert_allclose(about_old_means, (weights * (x[:, None] - [0, 2]) ** 2).sum(0) / weights.sum(0))


def test_a_collapsed_state_is_reported():
    x = np.append(np.random.default_rng(0).normal(size=50), [7.0] * 5)
    result = hs.fit(x, init=sticky(hs.Gaussian([0, 7], 1)), max_iter=20, tol=0)
    assert (result.status, result.degenerate_states, result.n_iter) == ("degenerate", (1,), 20)
    assert np.isfinite(result.history).all()
    assert hs.fit([5.0] * 20, 2).status == "degenerate"


@pytest.mark.parametrize("far", [{100: 1e3}, {100: -1e9}, dict.fromkeys(range(5, 300, 50), -999)])
def test_far_outliers_do_not_take_a_state(far):
    x = sticky(hs.Gaussian([0, 3], 1)).sample(300, 0)[0]
    x[list(far)] = np.nan
    expected = hs.fit(x, 2)
    x[list(far)] = list(far.values())
    result = hs.fit(x, 2, n_starts=4)
    assert (result.status, result.outliers) == ("converged", tuple(far))
    assert result.bic == pytest.approx(expected.bic, abs=1e-4)
    assert_allclose(result.model.emissions.means, expected.model.emissions.means, atol=1e-4)
    assert f"x[{min(far)}] is {x[min(far)]}" in result.summary()
    assert hs.fit(x, 2, n_starts=4, outliers=[]).n_observations == 300


def test_a_short_far_stay_is_a_state():
    x = np.random.default_rng(0).normal(size=200)
    x[50:54] += 1000
    result = hs.fit(x, 2, n_starts=4)
    assert (result.status, result.outliers) == ("converged", ())
    assert_allclose(result.model.emissions.means[1], x[50:54].mean())


@pytest.mark.parametrize("criterion", ["bic", "held-out"])
def test_numbers_of_states_are_compared_without_outliers(criterion):
    x = np.random.default_rng(0).normal(size=200)
    x[7] = 1e4
    choice = hs.choose_states([x[:5], x[5:]], [1, 2], criterion, n_starts=2, max_iter=20)
    assert [result.outliers for result in choice.fits.values()] == [(7,), (7,)]
    assert choice.scores[1] == pytest.approx(choice.scores[2], rel=0.1)
    assert choice.fits[1].model.emissions.variances == pytest.approx(np.delete(x, 7).var())
    assert "x[1][2] is 10000.0" in choice.best.summary()


def test_an_empty_state_is_reported_and_kept():
    x = np.random.default_rng(0).normal(size=50)
    result = hs.fit(x, init=sticky(hs.Gaussian([0, 1000], 1)))
    assert (result.status, result.empty_states, result.converged) == ("empty state", (1,), False)
    assert result.model.emissions.means[1] == 1000


def test_text_finds_its_alphabet():
    result = hs.fit(["aabab" * 20, "ccdcN" * 20], 2, missing="N")
    assert (result.model.emissions.symbols, result.n_observations) == ("abcd", 180)


def test_a_symbol_outside_the_excerpt_stays_possible():
    x = sticky(hs.Categorical([[0.9, 0.1], [0.1, 0.9]])).sample(300_000, 0)[0]
    x[5000] = 2
    assert hs.fit(x, 2, family="categorical", n_starts=2).model.emissions.probs[:, 2].max() > 0


@pytest.mark.parametrize(
    ("x", "options", "message"),
    [
        ([1, 2], {}, "give n_states"),
        ([1, 2], {"n_states": 0}, "n_states is 0"),
        ([1, np.nan], {"n_states": 2}, "1 observations that are not missing"),
        ([], {"n_states": 2}, "empty"),
        ([1, 2, np.inf], {"n_states": 2}, r"x\[2\] is inf"),
        ([1, 2, -1], {"n_states": 2, "family": "poisson"}, r"x\[2\] is -1"),
        ([0, 10**12], {"n_states": 2, "family": "categorical"}, "without large gaps"),
        ([1, 2], {"n_states": 2, "family": "cauchy"}, "choose from"),
        ([1, 2], {"n_states": 2, "method": "magic"}, "choose from"),
        ([1, 2], {"n_states": 1, "outliers": [2]}, r"outliers\[0\] is 2"),
        ([1, 2], {"n_states": 1, "outliers": [False, True]}, "give positions"),
        ([1, 2], {"n_states": 2, "tol": -1}, "tol is -1"),
        ([1, 2], {"init": sticky(hs.Poisson([1, 2])), "fixed": ["means"]}, "choose from"),
        ([1, 2], {"init": sticky(hs.Poisson([1, 2])), "n_states": 3}, "init has 2"),
    ],
)
def test_bad_requests(x, options, message):
    with pytest.raises(ValueError, match=message):
        hs.fit(x, **options)


def test_a_rare_state_in_long_data_is_found():
    x = np.random.default_rng(0).normal(size=10**6)
    x[500_000:] += 3
    x[50_000:60_000] -= 1.5
    assert_allclose(hs.fit(x, 3).model.emissions.means, [-1.5, 0, 3], atol=0.05)


def test_tiny_values_amid_long_gaps_keep_their_scale():
    x = np.full(300_000, np.nan)
    x[1000:3000] = (np.random.default_rng(0).normal(size=2000) + np.repeat([0, 5], 1000)) * 1e-5
    result = hs.fit(x, 2, n_starts=4, max_iter=20)
    assert_allclose(result.model.emissions.variances, 1e-10, rtol=0.1)


@pytest.mark.parametrize(
    ("x", "options", "symbols"),
    [
        (["a", "b", np.nan, "a", None], {}, "ab"),
        ("ACGTacgtnN", {}, "ACGT"),
        ("abAB", {}, "ABab"),
        (["sun", "rain", "sun"], {"symbols": np.array(["sun", "rain"])}, ("sun", "rain")),
        (np.array(["sun", "rain", "sun"]), {}, ("rain", "sun")),
        (["A", "C", "NA", "C"], {"symbols": "AC", "missing": ["NA"]}, "AC"),
    ],
)
def test_alphabets(x, options, symbols):
    assert hs.fit(x, 1, **options).model.emissions.symbols == symbols


@pytest.mark.parametrize(
    "x", [["sun", "rain"] * 9, list(np.ones((50, 2))), np.ones((2, 100)).tolist()]
)
def test_ambiguous_lists_are_refused(x):
    with pytest.raises(ValueError, match=r"np\.array\(x\)"):
        hs.fit(x, 2)


@pytest.mark.parametrize("n_states", [6, 8])
def test_stages_that_share_emissions_are_found(n_states):
    moves = normalised(np.eye(n_states) * 0.7 + np.eye(n_states, k=1) * 0.3)
    truth = hs.HMM(moves, hs.Gaussian(np.arange(n_states) % 2 * 3, 1), np.eye(n_states)[0])
    x = [truth.sample(4 * n_states, seed)[0] for seed in range(100)]
    assert hs.fit(x, n_states).log_likelihood > hs.fit(x, init=truth).log_likelihood - 0.1


@pytest.mark.parametrize("seed", [6, 9, 11])
def test_a_spike_on_a_few_values_does_not_win(seed):
    x = hs.HMM([[0.9, 0.1], [0.2, 0.8]], hs.Gaussian([0, 1.5], 1)).sample(100, seed)[0]
    result = hs.fit(x, 3)
    variances, visits = result.model.emissions.variances, result.model.posterior(x).sum(axis=0)
    assert result.converged
    assert visits[variances.argmin()] > 5.9 or variances.min() > 0.01 * np.median(variances)


@pytest.mark.parametrize("options", [{}, {"covariance": "full"}, {"family": ["gaussian", "gamma"]}])
def test_a_constant_column_changes_nothing(options):
    x = sticky(hs.Gaussian([0, 3], 1)).sample(500, 0)[0]
    result = hs.fit(np.column_stack([x, np.ones(500)]), 2, **options)
    assert result.converged
    assert_allclose(result.model.transitions, hs.fit(x, 2).model.transitions, atol=1e-3)
