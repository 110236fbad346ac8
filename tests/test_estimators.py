"""The estimators, against hmmlearn and scikit-learn's own checks."""

import pickle

import numpy as np
import pytest
from hmmlearn import hmm
from models import normalised, random_case
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import hmmseg as hs
from hmmseg import estimators
from hmmseg.counting import score_path
from hmmseg.evidence import observe

LENGTHS = [150, 1, 249]
CHAIN = {"startprob_": np.array([0.4, 0.6]), "transmat_": np.array([[0.9, 0.1], [0.2, 0.8]])}
MATRICES = np.array([[[1, 0.5], [0.5, 2]], [[2, -0.4], [-0.4, 1]]])
COVARS = {
    "spherical": np.array([1.0, 2]),
    "diag": np.array([[1.0, 2], [2, 1]]),
    "full": MATRICES,
    "tied": MATRICES[0],
}
MEANS = np.array([[0.0, 0], [4, 5]])
PROBS = normalised(np.array([[5.0, 1, 2], [1, 4, 4]]))
CASES = {
    **{
        f"gaussian-{kind}": (
            "GaussianHMM",
            {
                "covariance_type": kind,
                "means_prior": 1,
                "means_weight": 3,
                "covars_prior": 0.5,
                "covars_weight": 6,
            },
            {"means_": MEANS, "covars_": covars},
        )
        for kind, covars in COVARS.items()
    },
    **{
        f"mixture-{kind}": (
            "GMMHMM",
            {
                "covariance_type": kind,
                "n_mix": 2,
                "weights_prior": 3,
                "means_weight": 0.5,
                "covars_prior": 0.5,
                "covars_weight": 2,
            },
            {
                "weights_": CHAIN["transmat_"] / 2 + 0.25,
                "means_": np.array([MEANS, MEANS + 12]),
                "covars_": np.array([covars] * 2),
            },
        )
        for kind, covars in COVARS.items()
    },
    "categorical": ("CategoricalHMM", {"emissionprob_prior": 2}, {"emissionprob_": PROBS}),
    "multinomial": ("MultinomialHMM", {"n_trials": 5}, {"emissionprob_": PROBS}),
    "poisson": ("PoissonHMM", {}, {"lambdas_": MEANS + 1}),
    "poisson-1": ("PoissonHMM", {}, {"lambdas_": np.array([[1.0], [5]])}),
}
each_case = pytest.mark.parametrize(("name", "arguments", "attributes"), CASES.values(), ids=CASES)


def build(library, name, arguments, attributes, **more):
    model = getattr(library, name)(2, transmat_prior=2, startprob_prior=1.5, **arguments | more)
    for key, value in (CHAIN | attributes).items():
        setattr(model, key, value.copy())
    return model


@each_case
def test_a_given_model_answers_as_in_hmmlearn(name, arguments, attributes):
    ours, theirs = (build(library, name, arguments, attributes) for library in (estimators, hmm))
    x, states = ours.sample(400, random_state=np.random.RandomState(0), currstate=1)
    assert states[0] == 1
    for found, expected in zip(
        ours.score_samples(x, LENGTHS), theirs.score_samples(x, LENGTHS), strict=True
    ):
        assert_allclose(found, expected, atol=1e-9)
    for algorithm in ("viterbi", "map"):
        found, expected = (model.decode(x, LENGTHS, algorithm) for model in (ours, theirs))
        assert found[0] == pytest.approx(expected[0])
        assert np.mean(found[1] == expected[1]) > 0.99
    extra = name == "GMMHMM"  # hmmlearn counts the weights of one state only
    assert ours.bic(x, LENGTHS) == pytest.approx(theirs.bic(x, LENGTHS) + extra * np.log(400))
    assert ours.aic(x) == pytest.approx(theirs.aic(x) + 2 * extra)
    assert_allclose(ours.get_stationary_distribution(), [2 / 3, 1 / 3])
    assert estimators.from_hmmlearn(theirs).log_likelihood(x) == pytest.approx(theirs.score(x))
    assert_array_equal(
        ours.set_params(algorithm=hs.KBlock(2)).predict(x), ours.to_hmm().decode(x, "kblock:2")
    )


@each_case
@pytest.mark.parametrize("params", ["stmcwel", "tml"])
def test_training_with_priors_ends_as_in_hmmlearn(name, arguments, attributes, params):
    params = "".join(set(params) & set(getattr(hmm, name)().params))
    settings = {"init_params": "", "params": params, "n_iter": 200, "tol": -np.inf}
    ours, theirs = (
        build(lib, name, arguments, attributes, **settings) for lib in (estimators, hmm)
    )
    x = ours.sample(400, 0)[0]
    ours.fit(x, LENGTHS), theirs.fit(x, LENGTHS)
    for key in CHAIN | attributes:
        expected = getattr(theirs, key)
        if key == "covars_" and name == "GaussianHMM" and len(expected) == 4:
            expected = expected[::2]  # hmmlearn repeats each spherical one for each column
        assert_allclose(getattr(ours, key), expected, rtol=1e-6, atol=1e-9)
    assert (ours.monitor_.iter, ours.monitor_.converged) == (200, False)


@each_case
def test_a_fit_from_nothing_or_from_a_part(name, arguments, attributes):
    truth = build(estimators, name, arguments, attributes)
    x = truth.sample(600, 0)[0]
    shape = {key: arguments[key] for key in ("covariance_type", "n_mix") if key in arguments}
    model = getattr(estimators, name)(2, tol=1e-3, **shape).fit(x)
    assert model.monitor_.converged
    assert pickle.loads(pickle.dumps(model)).score(x) > truth.score(x)
    assert model.sample(3)[0].shape == (3, x.shape[1])
    model = clone(model).set_params(init_params="smcwel", params="smcwel")
    model.transmat_ = CHAIN["transmat_"]
    assert model.fit(x).score(x) > truth.score(x)
    assert_array_equal(model.transmat_, CHAIN["transmat_"])


def test_a_gamma_prior_on_rates():
    model = estimators.PoissonHMM(lambdas_prior=6, lambdas_weight=2).fit([[1], [3]])
    assert_allclose(model.lambdas_, [[(6 + 4) / (2 + 2)]])


def test_attributes_may_be_edited_in_place():
    model = build(estimators, *CASES["poisson-1"])
    before = model.predict([[0], [9]])
    model.lambdas_[:] = model.lambdas_[::-1].copy()
    assert_array_equal(model.predict([[0], [9]]), 1 - before)


def test_in_a_pipeline():
    x, states = build(estimators, *CASES["gaussian-diag"]).sample(400, 0)
    pipeline = make_pipeline(StandardScaler(), estimators.GaussianHMM(2))
    assert np.mean(pipeline.fit(x, gaussianhmm__lengths=LENGTHS).predict(x) == states) > 0.98


@parametrize_with_checks(
    [getattr(estimators, name)(2, n_iter=20, tol=0.1) for name in estimators.__all__[:-1]],
    expected_failed_checks=lambda _: dict.fromkeys(
        ["check_methods_sample_order_invariance", "check_methods_subset_invariance"],
        "order matters",
    ),
    xfail_strict=False,
)
def test_scikit_learn_checks(estimator, check):
    check(estimator)


def test_a_path_scores_the_same_from_its_counts(engine):
    n_possible = 0
    for seed in range(200):
        model, x, _ = random_case(seed, longest=100)
        if model.emissions.can_score_statistics and model.log_likelihood(x) > -np.inf:
            for path in (model.decode(x), model.decode(x, "pmap"), np.zeros(len(x), np.int32)):
                expected = model.log_likelihood(x, revealed=path)
                found = score_path(observe(model, x, None), path)
                assert found == pytest.approx(expected, rel=1e-10, abs=1e-10)
                n_possible += expected > -np.inf
    assert n_possible > 100


def test_an_outlier_takes_no_state_when_some_parts_are_given():
    x = np.repeat([0.0, 3, 0, 3], 75) + np.random.default_rng(0).normal(size=300)
    x[100] = -9999
    estimator = estimators.GaussianHMM(2, init_params="tmc")
    estimator.startprob_ = [0.5, 0.5]
    assert_allclose(np.sort(estimator.fit(x[:, None]).means_[:, 0]), [0, 3], atol=0.2)
