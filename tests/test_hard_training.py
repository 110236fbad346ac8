"""Training on a decoder's path, plain and adjusted."""

import numpy as np
import oracles
import pytest
from models import example_1, example_3, normalised, random_emissions, sticky
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse, stats

import hmmseg as hs
from hmmseg.training import table

ONLY_MEANS = ("transitions", "start", "variances")
# By table and method, the published half gap between the means after each step.
TABLES = {
    (0.2, 0.2, "quartiles"): {
        "em": [0.476, 0.3845, 0.334, 0.302, 0.280, 0.2645, 0.2525, 0.2435],
        "vt": [0.5365, 0.474, 0.445, 0.4295, 0.421],
        "va": [0.4595, 0.3585, 0.306, 0.2735, 0.253, 0.240, 0.2305],
    },
    (0.5, 1, "quartiles"): {"em": [1.014, 1.004], "vt": [1.1675, 1.167], "va": [1.015, 1.005]},
    (0.2, 0.2, "truth"): {
        "em": [0.2],
        "vt": [0.253, 0.3, 0.336, 0.362, 0.3795, 0.391, 0.3975],
        "va": [0.199],
    },
    (0.5, 1, "truth"): {"em": [0.999], "vt": [1.166, 1.166], "va": [0.999]},
}


def two_normals(switch, low, high):
    return sticky(hs.Gaussian([low, high], 1), 1 - switch)


@pytest.mark.parametrize(("switch", "half_gap", "start"), TABLES)
@pytest.mark.parametrize("stabilise", [False, True])
def test_tables_1_to_4(switch, half_gap, start, stabilise):
    truth = two_normals(switch, -half_gap, half_gap)
    x = truth.sample(10**6, 1)[0]
    for method, published in TABLES[switch, half_gap, start].items():
        model = truth if start == "truth" else two_normals(switch, *np.quantile(x, [0.25, 0.75]))
        for expected in published:
            options = {"method": method, "fixed": ONLY_MEANS, "stabilise": stabilise}
            model = hs.fit(x, init=model, max_iter=1, **options).model
            assert np.ptp(model.emissions.means) / 2 == pytest.approx(expected, abs=0.01)
            atol = 0.035 if method != "em" and switch == 0.2 else 0.012
            assert_allclose(model.emissions.means, [-expected, expected], atol=atol)


@pytest.mark.parametrize("method", ["va", "sva"])
def test_adjusted_training_stays_where_the_bare_iteration_drifts(method):
    truth = two_normals(0.2, -0.2, 0.2)
    x = truth.sample(200_000, 0)[0]
    options = {"init": truth, "method": method, "fixed": ONLY_MEANS, "tol": 0, "max_iter": 50}
    assert np.abs(hs.fit(x, stabilise=False, **options).model.emissions.means).max() > 1
    result = hs.fit(x, **options)
    assert_allclose(result.model.emissions.means, [-0.2, 0.2], atol=0.03)
    assert "drifted" not in result.summary()


def test_recentring_does_no_harm_when_states_are_used_unevenly():
    x = np.random.default_rng(0).normal(size=5000) + np.repeat([0, 10], [4500, 500])
    result = hs.fit(x, init=two_normals(0.01, 1, 9), method="va", fixed=ONLY_MEANS)
    assert_allclose(result.model.emissions.means, [x[:4500].mean(), x[4500:].mean()], atol=0.01)


@pytest.mark.parametrize("decoder", ["viterbi", "pmap", "kblock:2", "tandem"])
def test_adjustment_removes_the_bias_from_all_parameters(decoder):
    truth = example_3()
    x, init = truth.sample(200_000, 0)[0], sticky(hs.Gaussian([2, 11], 6), 0.4)
    plain = hs.fit(x, init=init, method="vt", decoder=decoder)
    assert np.abs(plain.model.emissions.means - [3, 10]).max() > 0.3
    result = hs.fit(x, init=init, method="va", decoder=decoder)
    assert (plain.status, result.status, len(result.notes)) == ("converged", "converged", 1)
    assert "simulation" in result.notes[0]
    assert_allclose(result.model.emissions.means, [3, 10], atol=0.06)
    assert_allclose(result.model.emissions.variances, [4, 9], rtol=0.04)
    assert_allclose(result.model.transitions, truth.transitions, atol=0.01)


@pytest.mark.parametrize("family", ["gaussian", "diagonal", "full", "categorical", "poisson"])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_one_step_counts_along_the_path(engine, family, form, block_steps):
    block_steps(100)
    moves = np.array([[0.8, 0.2, 0], [0, 0.7, 0.3], [0.1, 0, 0.9]])
    model = hs.HMM(form(moves), random_emissions(np.random.default_rng(3), family, 3))
    lengths = [112, 0, 1, 300]
    x = model.sample(rng=0, lengths=lengths)[0].astype(float)
    x[::11] = np.nan
    options = {"init": model, "lengths": lengths, "max_iter": 1}
    path = model.decode(x, lengths=lengths)
    found, expected = hs.fit(x, method="vt", **options), hs.fit(x, revealed=path, **options)
    assert_allclose(oracles.matrices(found.model, 1), oracles.matrices(expected.model, 1))
    assert_allclose(found.model.start, expected.model.start)
    for name, values in expected.model.emissions.arguments().items():
        assert_allclose(getattr(found.model.emissions, name), values, rtol=1e-10)


def test_viterbi_training_never_lowers_the_joint_likelihood():
    model, joints = sticky(hs.Gaussian([-1, 0, 1], 2)), []
    x = sticky(hs.Gaussian([0, 2, 3], 1)).sample(2000, 0)[0]
    for _ in range(12):
        joints.append(model.risks(x, model.decode(x)).log_joint)
        model = hs.fit(x, init=model, method="vt", fixed="start", max_iter=1).model
    assert np.diff(joints).min() > -1e-9


@pytest.mark.parametrize("method", ["vt", "va"])
@pytest.mark.parametrize("decoder", ["viterbi", "pmap"])
def test_zeros_stay_zero_and_the_data_possible(method, decoder):
    model = example_1()
    for n in (30, 3000):
        x = model.sample(n, 0)[0]
        result = hs.fit(x, init=model, method=method, decoder=decoder, max_iter=30)
        assert result.model.transitions[0, 2] == result.model.transitions[2, 0] == 0
        assert np.isfinite(result.history).all()


def test_the_closed_form_correction():
    a, x = 0.7, np.random.default_rng(0).normal(size=1000)
    options = {"init": two_normals(0.5, -a, a), "fixed": ONLY_MEANS, "max_iter": 1}
    result = hs.fit(x, method="va", stabilise=False, **options)
    bias = 2 * (stats.norm.pdf(a) - a * stats.norm.cdf(-a))
    assert_allclose(result.model.emissions.means, [x[x < 0].mean() + bias, x[x > 0].mean() - bias])
    assert result.notes == ("corrections in closed form",)


def mixture(weights, means, variances):
    return hs.HMM([weights] * len(weights), hs.Gaussian(means, variances))


@pytest.mark.parametrize("method", ["em", "va", "sva", "va2"])
def test_independent_training_finds_weights_means_and_variances(method):
    truth = mixture([0.3, 0.5, 0.2], [-3, 0, 4], [1, 0.6, 3])
    x = truth.sample(100_000, 0)[0]
    init = mixture([1 / 3] * 3, [-2, 0.5, 3], 1)
    model = hs.fit(x, init=init, method=method, independent=True).model
    assert_allclose(model.transitions, truth.transitions, atol=0.015)
    assert_allclose(model.emissions.means, truth.emissions.means, atol=0.1)
    assert_allclose(model.emissions.variances, truth.emissions.variances, rtol=0.08)


def test_independent_training_leaves_a_chain_alone():
    truth = hs.HMM([[0.95, 0.05], [0.15, 0.85]], hs.Gaussian([0, 2], 1))
    x, init = truth.sample(200_000, 0)[0], truth.replace(emissions=hs.Gaussian([-1, 1.5], 1))
    results = {
        method: hs.fit(x, init=init, method=method, independent=True, fixed="variances")
        for method in ("em", "vt", "va", "va2")
    }
    for method, result in results.items():
        assert_array_equal(result.model.transitions, truth.transitions)
        assert (np.abs(result.model.emissions.means - [0, 2]).max() < 0.04) == (method != "vt")
    assert results["va2"].n_iter < results["va"].n_iter


def test_va2_inverts_the_cell_means():
    x = two_normals(0.5, -1, 1).sample(100_000, 0)[0]
    options = {"fixed": ONLY_MEANS, "max_iter": 1, "stabilise": False}
    means = hs.fit(x, init=two_normals(0.5, -2, 2), method="va2", **options).model.emissions.means
    masses = stats.norm.cdf(means)
    upper_mean = (means * masses + stats.norm.pdf(means)).sum() / masses.sum()
    assert upper_mean == pytest.approx(x[x > 0].mean(), abs=1e-3)


@pytest.mark.parametrize(("a", "published"), [(0.1, 0.032), (0.33, 0.0705), (1, 0.055), (2, 0.007)])
def test_tabulated_corrections(a, published):
    model = two_normals(0.2, 5 - a, 5 + a)
    x = model.sample(10**6, 0)[0]
    options = {"init": model, "fixed": ONLY_MEANS, "max_iter": 1, "stabilise": False}
    plain, adjusted = (hs.fit(x, method=m, **options).model.emissions.means for m in ("vt", "va"))
    assert np.diff(plain - adjusted)[0] / 2 == pytest.approx(published, abs=0.004)


def test_a_saved_table_is_reused(tmp_path, monkeypatch):
    truth = hs.HMM([[0.8, 0.2], [0.3, 0.7]], hs.Gaussian([10, 14], [4, 6]))
    x, own = truth.sample(50_000, 0)[0], hs.CorrectionTable(1 << 17)
    first = hs.fit(x, init=truth, method="va", table=own)
    assert first.notes == ("corrections from a table",)
    assert_allclose(first.model.emissions.means, [10, 14], atol=0.15)
    own.fill(truth, (0.5, 1.5)).save(tmp_path / "table.json")
    monkeypatch.setattr(table, "simulated_statistics", None)
    loaded = hs.CorrectionTable.load(tmp_path / "table.json")
    assert hs.fit(x, init=truth, method="va", table=loaded).model == first.model
    assert hs.fit(x, init=truth, method="va", table=loaded, fixed=ONLY_MEANS).converged
    (tmp_path / "table.json").write_text('{"format": "hmmseg"}')
    with pytest.raises(ValueError, match="not a table of hmmseg corrections"):
        hs.CorrectionTable.load(tmp_path / "table.json")


def test_an_empty_class_gets_no_correction():
    x = np.random.default_rng(0).normal(size=500)
    result = hs.fit(x, init=two_normals(0.1, 0, 100), method="sva", max_iter=5, stabilise=False)
    assert (result.status, result.model.emissions.means[1]) == ("empty state", 100)


def test_threads_change_nothing():
    model = hs.HMM(normalised(np.eye(3) + 0.1), hs.Poisson([1, 4, 9]))
    x, results = model.sample(3000, 0)[0], []
    for threads in (1, 3):
        with hs.config(threads=threads):
            results.append(hs.fit(x, 3, family="poisson", method="sva", rng=5).model)
    assert results[0] == results[1]
