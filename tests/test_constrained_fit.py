"""Labels, ties, priors and the choice of the number of states."""

import io
import sys

import numpy as np
import pytest
from families import MODELS
from models import normalised, sticky
from numpy.testing import assert_allclose, assert_array_equal
from scipy import optimize, sparse

import hmmseg as hs


def direct_maximum(build, guess, x):
    def loss(numbers):
        return -build(*numbers).log_likelihood(x)

    return -optimize.minimize(loss, guess, method="Nelder-Mead", options={"fatol": 1e-10}).fun


def two_states(a, b, emissions):
    return hs.HMM([[1 - a, a], [b, 1 - b]], emissions, [0.5, 0.5])


FULL = MODELS["full"].emissions
CASES = {
    "shared variance": (
        lambda a, b, v: two_states(0.1, 0.1, hs.Gaussian([a, b], v)),
        [0, 2, 1],
        {"fixed": "transitions", "tied": "variances"},
    ),
    "shared mean": (
        lambda m, u, v: two_states(0.1, 0.1, hs.Gaussian([m, m], [u, v])),
        [1, 1, 9],
        {"fixed": "transitions", "tied": "means[0] = means[1]"},
    ),
    "one mean and the diagonal": (
        lambda a, m: two_states(a, a, hs.Gaussian([0.3, m], 1)),
        [0.1, 2],
        {"fixed": ["means[0]", "variances"], "tied": "transitions[diagonal]"},
    ),
    "one move": (
        lambda b: two_states(0.2, b, hs.Poisson([1, 5])),
        [0.1],
        {"fixed": ["emissions", "transitions[0, 1]"]},
    ),
    "one symbol": (
        lambda s, a, b: two_states(
            0.1, 0.1, hs.Categorical([[a, s, 1 - a - s], [b, s, 1 - b - s]])
        ),
        [0.2, 0.6, 0.1],
        {"fixed": "transitions", "tied": "probs[:, 1]"},
    ),
    "correlated columns": (
        lambda a, b: two_states(0.1, 0.1, FULL.replace(means=[[a, 0.5], [a, b]])),
        [0, 2],
        {"fixed": ["transitions", "covariances", "means[0, 1]"], "tied": "means[:, 0]"},
    ),
    "parts": (
        lambda k, c, m: two_states(
            0.1, 0.1, hs.Product([hs.Gamma([1, 5], k), hs.VonMises([m, m], [c, 1])])
        ),
        [2, 3, 0.5],
        {"fixed": ["transitions", "0.means", "concentrations[1]"], "tied": ["shapes", "1.means"]},
    ),
    "sizes": (
        lambda r, m: two_states(0.1, 0.1, hs.NegativeBinomial([m, 20], r)),
        [3, 2],
        {"fixed": ["transitions", "means[1]"], "tied": "sizes"},
    ),
    "tails": (
        lambda s, v: two_states(0.1, 0.1, hs.StudentT([0, 5], s, v)),
        [1, 3],
        {"fixed": ["transitions", "locations"], "tied": ["scales", "dofs"]},
    ),
}


@pytest.mark.parametrize(("build", "guess", "options"), CASES.values(), ids=CASES)
def test_constrained_em_reaches_the_direct_maximum(build, guess, options):
    model = build(*guess)
    x, fixed = model.sample(600, 0)[0], ["start", *np.ravel(options["fixed"]).tolist()]
    result = hs.fit(x, init=model, tol=1e-10, **options | {"fixed": fixed})
    assert result.log_likelihood == pytest.approx(direct_maximum(build, guess, x), abs=1e-6)
    assert np.diff(result.history).min() > -1e-9
    assert result.n_parameters == len(guess)


@pytest.mark.parametrize("method", ["em", "vt", "va"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_constraints_hold_under_every_method(method, form):
    moves = np.array([[0.8, 0.2, 0], [0.05, 0.9, 0.05], [0.1, 0.2, 0.7]])
    init = hs.HMM(form(moves), hs.Gaussian([0, 3, 6], [1, 2, 3]))
    options = {"fixed": ["transitions[2, 0]", "means[1]"], "method": method, "stationary": True}
    x = init.sample(3000, 0)[0]
    model = hs.fit(x, init=init, tied=["variances", "transitions[diagonal]"], **options).model
    found = sparse.csr_array(model.transitions).toarray()
    assert_allclose([np.ptp(found.diagonal()), np.ptp(model.emissions.variances)], 0, atol=1e-12)
    assert_allclose([found[0, 2], found[2, 0], model.emissions.means[1]], [0, 0.1, 3], atol=1e-12)
    assert_allclose(model.start @ found, model.start)


def test_a_stationary_start_reaches_the_direct_maximum():
    def build(a, b):
        return hs.HMM([[1 - abs(a), abs(a)], [abs(b), 1 - abs(b)]], hs.Poisson([1, 6]))

    x = list(build(0.02, 0.3).replace(start=[0.1, 0.9]).sample(400, 0)[0].reshape(40, 10))
    result = hs.fit(x, init=build(0.3, 0.3), fixed="emissions", stationary=True, tol=1e-11)
    loss = optimize.minimize(
        lambda p: -sum(build(*p).log_likelihood(x)), [0.1, 0.3], method="Nelder-Mead", tol=1e-9
    )
    assert (result.log_likelihood, result.n_parameters) == (pytest.approx(-loss.fun, abs=1e-7), 2)


def test_whole_labels_give_the_counts():
    options = {"revealed": [1, 1, 0, 0, 1, 1], "pseudocount": {"probs": 1}, "stickiness": 2}
    model = hs.fit("aabbab", 2, **options).model
    assert_allclose(model.transitions, normalised(np.array([[3, 1], [1, 4]])))
    assert_allclose(model.emissions.probs, normalised(np.array([[1, 3], [4, 2]])))
    assert_allclose(model.start, [0, 1])


def test_a_few_labels_name_the_states():
    truth = sticky(hs.Gaussian([6, 0, 3, 9], 1))
    x, states = truth.sample(3000, 0)
    known = {int(np.flatnonzero(states == k)[0]): k for k in range(3)}
    assert_allclose(hs.fit(x, 4, revealed=known).model.emissions.means, [6, 0, 3, 9], atol=0.2)


@pytest.mark.parametrize("criterion", ["bic", "aic", "held-out"])
def test_choosing_the_number_of_states(criterion):
    x = sticky(hs.Poisson([1, 6, 15])).sample(600, 0)[0]
    choice = hs.choose_states(x, range(1, 5), criterion, family="poisson", n_starts=4)
    assert (choice.n_states, choice.model.n_states, list(choice.scores)) == (3, 3, [1, 2, 3, 4])
    assert "chosen" in repr(choice).splitlines()[3]


def test_held_out_text_keeps_its_alphabet():
    choice = hs.choose_states(["ab" * 40 + "z", "ccd" * 30], [1, 2], "held-out")
    assert np.isfinite(list(choice.scores.values())).all()


def test_a_degenerate_fit_is_not_chosen():
    x = np.append(np.random.default_rng(0).normal(size=60), [40.0] * 9)
    choice = hs.choose_states(x, [1, 2])
    assert (choice.fits[2].status, choice.n_states) == ("degenerate", 1)
    assert "9 of the observations: x[60] is 40.0" in repr(choice)


def test_a_tied_diagonal_of_many_states():
    init = sticky(hs.Gaussian(np.arange(150.0), 4))
    x = init.sample(3000, 0)[0]
    path = init.decode(x)
    stays = hs.fit(x, init=init, tied="transitions[diagonal]", revealed=path, max_iter=1).model
    assert_allclose(stays.transitions.diagonal(), (path[1:] == path[:-1]).mean(), rtol=1e-9)


def test_one_state_of_a_mixture():
    x = np.random.default_rng(0).normal(size=500)
    mixture = hs.fit(x, 1, family="gaussian-mixture", max_iter=30)
    assert mixture.log_likelihood > hs.fit(x, 1).log_likelihood


def test_only_what_can_vary_counts_as_a_parameter():
    model = hs.HMM([[0.9, 0.1], [0.2, 0.8]], hs.Categorical([[0.5, 0.5, 0], [0, 0.5, 0.5]]), [1, 0])
    x = model.sample(500, 0)[0]
    assert [hs.fit(x + shift, 2, family="categorical").n_parameters for shift in (0, 10)] == [7, 7]
    assert hs.fit(x, init=model).n_parameters == 4


def test_a_tie_cannot_lift_a_zero():
    init = hs.HMM([[0.9, 0.1], [0, 1]], hs.Poisson([1, 5]), [1, 0])
    with pytest.raises(ValueError, match=r"transitions\[1, 1\] is 1 in init"):
        hs.fit([1, 5], init=init, tied="transitions[diagonal]")


def test_progress_and_the_endings_of_starts(monkeypatch):
    x, calls = MODELS["poisson"].sample(300, 0)[0], []
    result = hs.fit(x, 2, family="poisson", n_starts=5, progress=lambda *call: calls.append(call))
    assert_array_equal([n for n, _ in calls], np.arange(len(calls)) + 1)
    assert (len(result.starts), result.starts[0].status) == (5, "converged")
    monkeypatch.setattr(sys, "stderr", io.StringIO())
    hs.fit(x, 2, progress=True)
    assert "fitting" in sys.stderr.getvalue()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"fixed": "means[2]"}, r"means has shape \(2,\)"),
        ({"fixed": {"means": True}}, "give strings"),
        ({"tied": "means[0] = variances[0]"}, "one parameter only"),
        ({"tied": "means", "fixed": "means[0]"}, "drop one"),
        ({"pseudocount": {"means": 1}}, "choose from start, transitions"),
        ({"pseudocount": -1}, "pseudocount is -1"),
        ({"decoder": "pmap"}, "EM uses no decoder"),
        ({"method": "vt", "decoder": hs.Labels([0, 0])}, "needs states"),
        ({"stationary": True, "fixed": "start"}, "drop one"),
        ({"independent": True, "fixed": "transitions[0, 0]"}, "call the weights"),
        ({"method": "sva", "table": hs.CorrectionTable()}, "only for"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        hs.fit([0.0, 1, 2, 3], init=MODELS["gaussian"], **options)
