"""Every family, through every way of using one."""

import pickle

import numpy as np
import pytest
from families import MODELS, family_of, log_densities, values_of
from models import sticky
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmseg as hs

each_model = pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)


def with_gaps(x):
    x = x.astype(float)
    x[5::17] = np.nan
    return x


@each_model
def test_decoders_and_streams_see_the_densities_of_scipy(engine, model):
    x = model.sample(300, 0)[0]
    scores, plain = log_densities(model.emissions, x), model.replace(emissions=hs.Precomputed())
    for data, table in ((x, scores), (with_gaps(x), with_gaps(scores))):
        assert model.log_likelihood(data) == pytest.approx(plain.log_likelihood(table), rel=1e-12)
        assert_allclose(model.posterior(data), plain.posterior(table), atol=1e-10)
        for decoder in ("viterbi", "pmap", "kblock:2"):
            path, stream = model.decode(data, decoder), model.stream(decoder)
            assert_array_equal(path, plain.decode(table, decoder))
            parts = [*map(stream.push, data[:40]), stream.push(data[40:]), stream.close()]
            assert_array_equal(np.concatenate(parts), path)


@each_model
def test_samples_have_the_moments_and_the_parameters(model):
    x, states = model.sample(60_000, 0)
    if moments := model.emissions.moments():
        assert_allclose([x[states == k].mean(axis=0) for k in (0, 1)], moments[0], atol=0.1)
        assert_allclose([x[states == k].var(axis=0) for k in (0, 1)], moments[1], rtol=0.3)
    fitted = hs.fit(x, 2, revealed=states, tol=1e-3, **family_of(model.emissions)).model.emissions
    assert_allclose(values_of(fitted), values_of(model.emissions), rtol=0.1, atol=0.03)


@each_model
def test_em_climbs_to_a_maximum(model):
    x, rng = with_gaps(model.sample(1500, 1)[0]), np.random.default_rng(0)
    result = hs.fit(x, 2, tol=1e-9, **family_of(model.emissions))
    assert result.converged
    assert np.diff(result.history).min() > -1e-8
    assert result.log_likelihood > hs.fit(x, init=model).log_likelihood - 1e-3
    emissions = result.model.emissions
    own = {name: part.values for name, part in emissions.parameters().items()}
    for name, (kind, values, _) in emissions.parameters().items():
        nudge = 1e-3 * rng.normal(size=values.shape) * np.minimum(np.abs(values), 1)
        if kind == "distribution":
            nudge -= nudge.mean(axis=1, keepdims=True)
        elif kind == "covariance":
            nudge = nudge + nudge.swapaxes(1, 2)
        for moved in (values + nudge, values - nudge):
            other = result.model.replace(emissions=emissions.with_values(own | {name: moved}))
            assert other.log_likelihood(x) <= result.log_likelihood + 1e-9


@each_model
@pytest.mark.parametrize("method", ["vt", "va", "va2"])
def test_hard_methods_take_every_family(model, method):
    x = with_gaps(model.sample(20_000, 2)[0])
    result = hs.fit(x, init=model, method=method, max_iter=4)
    assert result.log_likelihood == pytest.approx(result.model.log_likelihood(x))
    if method == "va":
        expected = values_of(hs.fit(x, init=model, tol=1e-2).model.emissions)
        assert "drifted" not in result.summary()
        assert_allclose(values_of(result.model.emissions), expected, rtol=0.15, atol=0.05)


@each_model
def test_models_survive_files_and_pickles(model, tmp_path):
    assert pickle.loads(pickle.dumps(model)) == model
    if model is MODELS["user"]:
        with pytest.raises(ValueError, match="pickle the model"):
            model.save(tmp_path / "model.json")
    else:
        model.save(tmp_path / "model.json")
        assert hs.load(tmp_path / "model.json") == model


@each_model
def test_a_bad_value_is_named(model):
    x = model.sample(20, 0)[0].astype(float)
    x[7] = -np.inf
    for call in (model.decode, lambda x: hs.fit(x, 2, **family_of(model.emissions))):
        with pytest.raises(hs.ObservationError, match=r"x\[7\]"):
            call(x)


@pytest.mark.parametrize("family", ["gamma", "von-mises", "student-t", "gaussian-mixture"])
def test_repeated_values_are_reported(family):
    result = hs.fit([2.0] * 30, 2, family=family, max_iter=50)
    assert result.status == "degenerate"
    assert np.isfinite(result.log_likelihood)


@pytest.mark.parametrize(
    ("name", "offset"), [("gamma", 0), ("student-t", 1e6), ("mixture", 1e6), ("user", 0)]
)
@pytest.mark.parametrize("scale", [1e-20, 1e20])
def test_units_do_not_matter(name, offset, scale):
    x, options = MODELS[name].sample(600, 0)[0], family_of(MODELS[name].emissions)
    moved = (x + offset) * scale
    expected = hs.fit(x, 2, **options).model.posterior(x)
    assert_allclose(hs.fit(moved, 2, **options).model.posterior(moved), expected, atol=2e-3)


def test_a_negative_binomial_keeps_its_digits_near_poisson():
    x = np.array([0, 3, 40, 10**9])
    for mean in (0.0, 3.0, 1e9):
        near, exact = hs.NegativeBinomial([mean], 1e30), hs.Poisson([mean])
        for count in x:
            found, expected = (hs.HMM([[1]], e).log_likelihood([count]) for e in (near, exact))
            assert found == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize(
    ("laws", "same"),
    [
        ([stats.norm(0, 1), stats.norm(2, 3)], hs.Gaussian([0, 2], [1, 9])),
        ([stats.poisson(1), stats.poisson(4)], hs.Poisson([1, 4])),
        ([stats.multivariate_normal([m, m]) for m in (0, 1)], hs.Gaussian([[0, 0], [1, 1]], 1)),
    ],
)
def test_scipy_distributions(laws, same):
    expected = sticky(same)
    model = hs.HMM(expected.transitions, laws)
    x = with_gaps(model.sample(200, 0)[0])
    assert_allclose(model.posterior(x), expected.posterior(x), atol=1e-10)
    assert_array_equal(model.decode(x[:1]), expected.decode(x[:1]))
    found = hs.fit(x, init=model).model.transitions
    assert_allclose(found, hs.fit(x, init=expected, fixed="emissions").model.transitions)


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hs.Gamma([1, 2], [1, 2, 3]), "means has 2 entries but shapes has 3"),
        (lambda: hs.Gamma([1, 0], 1), r"means\[1\] is 0"),
        (lambda: hs.Bernoulli([[0.5, 2]]), r"probs\[0, 1\] is 2"),
        (lambda: hs.Product([hs.Poisson([1]), hs.Poisson([1, 2])]), r"parts\[1\] describes 2"),
        (lambda: hs.GaussianMixture([[1]], [[0, 1]], 1), "weights has shape"),
        (lambda: hs.Distributions([stats.norm]), "frozen"),
        (lambda: hs.Distributions([stats.norm(), stats.poisson(1)]), "only one is discrete"),
        (lambda: sticky(hs.VonMises([0, 1], 1)).decode([90]), "radians"),
        (lambda: sticky(hs.Multinomial(np.eye(2))).decode([[1, np.nan]]), "whole row"),
        (lambda: MODELS["product"].decode([[1, 1, 0.5]]), r"x\[0\] in column 2 is 0.5"),
        (lambda: hs.fit(np.ones((9, 3)), 2, family=["gamma"]), "one family for each column"),
        (lambda: hs.build_barriers(MODELS["gamma"]), "use find_barriers"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()
