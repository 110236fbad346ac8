"""Asymptotic risks, cycles and misclassification, against published values and closed forms."""

import numpy as np
import pytest
from families import MODELS
from models import example_1, example_3, example_4, sticky
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import hmmseg as hs
from hmmseg.infinite.long_run import LongRun

# For Example 1 and then Example 3: the value, and the tolerance at n = 1e7.
LONG_RUN = {
    ("viterbi", "error_rate"): (0.138211, 0.0022, 0.0673207, 0.00019),
    ("viterbi", "observed_error_rate"): (0.137723, 0.0036, 0.0673308, 0.00029),
    ("viterbi", "log_marginal"): (0.219453, 0.005, 0.0792444, 0.00024),
    ("viterbi", "log_path"): (0.0181981, 0.00024, 0.0754667, 0.00021),
    ("viterbi", "true_log_path"): (0.0797147, 0.0012, 0.164659, 0.00063),
    ("viterbi", "entropy_rate"): (1.32983, 0.0013, 2.76071, 0.001),
    ("pmap", "error_rate"): (0.103078, 0.0011, 0.0666835, 0.00019),
    ("pmap", "log_marginal"): (0.121688, 0.0015, 0.0779572, 0.00024),
    ("pmap", "forbidden_rate"): (0.00501361, 0.00011, 0, 1e-6),
    ("kblock:2", "error_rate"): (0.105362, 0.0012, 0.0668918, 0.00019),
    ("kblock:2", "log_path"): (0.0217099, 0.00029, 0.0757791, 0.00021),
}
EXAMPLES = [example_1(), example_3()]
COIN = sticky(hs.Gaussian([-1, 1], 1), 0.5)


def assert_within(found, expected, tolerances):
    assert (np.abs(found - np.array(expected)) <= tolerances).all()


@pytest.mark.parametrize("example", [0, 1])
@pytest.mark.parametrize("decoder", ["viterbi", "pmap", "kblock:2"])
def test_published_limits(example, decoder):
    found = hs.asymptotic_risks(EXAMPLES[example], decoder, 10**7)
    for (name, field), row in LONG_RUN.items():
        if name == decoder:
            assert_within(getattr(found, field).value, *row[2 * example :][:2])
    if decoder != "viterbi":
        assert (found.log_path.value == np.inf) == (decoder == "pmap" and example == 0)
    elif example == 0:
        assert_within(
            found.occupancy.value, [0.641393, 0.0025502, 0.356057], [0.011, 9.1e-5, 0.011]
        )
        moves = found.transitions.value[[0, 0, 1, 1, 2], [1, 2, 0, 1, 1]]
        assert_within(moves, [0.0019885, 0, 0.5, 0, 0.00358148], [9.8e-5, 0, 2.2e-4, 0, 1.1e-4])
        mixed = found.occupancy.value @ found.class_probs.value
        assert_allclose(mixed, example_1().start @ example_1().emissions.probs, atol=1e-3)
        assert found.observed_error_rate.method == "regeneration"
    else:
        assert_within(
            found.transitions.value[[0, 1], [1, 0]], [0.698569, 0.731916], [8.4e-4, 9.8e-4]
        )
        assert_within(found.class_means.value, [2.93343, 10.2363], [0.0039, 0.0066])
        assert_within(found.class_variances.value**0.5, [1.87338, 2.72558], [0.0033, 0.0045])


@pytest.mark.parametrize("example", [0, 1])
def test_intervals_cover_95_percent(example):
    model, fields = EXAMPLES[example], ["error_rate", "log_marginal", "entropy_rate"]
    truths = [LONG_RUN["viterbi", field][2 * example] for field in ["error_rate", *fields]]
    hits = []
    for seed in range(300):
        found = hs.asymptotic_risks(model, n=30_000, rng=seed)
        cycles = hs.error_cycles(model, n=60_000, rng=seed)
        estimates = [cycles.error_rate, *(getattr(found, field) for field in fields)]
        low, high = np.transpose([estimate.interval() for estimate in estimates])
        hits.append((low < truths) & (truths < high))
    assert_allclose(np.mean(hits, axis=0), 0.95, atol=0.03)


def test_independent_states_have_closed_forms(engine):
    found = hs.asymptotic_risks(
        COIN, n=3000 if engine == "python" else 200_000, loss=[[0, 1], [3, 0]]
    )
    wrong = stats.norm.cdf(-1)
    expected = {
        "error_rate": 2 * wrong,
        "observed_error_rate": 2 * wrong,
        "block_error": 1 - (1 - wrong) ** 2,
        "prior_error_rate": 1,
        "class_means": np.array([-1, 1]) * (1 + 2 * (stats.norm.pdf(1) - wrong)),
    }
    for field, value in expected.items():
        assert_within(getattr(found, field).value, value, 4 * getattr(found, field).stderr)
    assert found.prior_log_path.value == pytest.approx(np.log(2))
    assert found.log_joint.value == pytest.approx(-found.log_path.value - found.entropy_rate.value)


@pytest.mark.parametrize("model", MODELS.values(), ids=MODELS)
def test_every_family_has_limits_and_a_table(model):
    best, found = (hs.asymptotic_risks(model, decoder, 50_000) for decoder in ("pmap", "viterbi"))
    assert best.error_rate.value <= found.error_rate.value + 4 * found.error_rate.stderr
    assert found.log_path.value < found.true_log_path.value
    x, truth = model.sample(50_000, 1)
    chances = hs.misclassification(model, n=50_000).probability(x)
    assert np.nanmean(chances) == pytest.approx(np.mean(model.decode(x) != truth), abs=0.01)


def test_threads_change_nothing_and_precision_is_reached():
    results = []
    for threads in (1, 3):
        with hs.config(threads=threads):
            results.append(hs.asymptotic_risks(example_3(), precision=1e-4, rng=7))
    assert repr(results[0]) == repr(results[1])
    assert_array_equal(results[0].transitions.value, results[1].transitions.value)
    assert 0.7e-4 < results[0].error_rate.stderr <= 1e-4


def test_labels_have_the_error_rate_of_labels():
    found = hs.asymptotic_risks(example_1(), hs.Labels([0, 0, 1]), 200_000)
    wrong = hs.asymptotic_mean(
        example_1(), lambda x, y, v: (y // 2 != v)[:, 0], 1, hs.Labels([0, 0, 1]), 200_000
    )
    assert found.error_rate.value == pytest.approx(wrong.value, abs=4 * wrong.stderr)


def test_the_mean_of_a_window():
    model = sticky(hs.Gaussian([1e9 - 1, 1e9 + 1], 1), 0.9)
    found = hs.asymptotic_mean(model, lambda x, y, v: y[:, :1] == y[:, 1:], window=4)
    assert_within(found.value, (1 + 0.8 ** np.arange(1, 4)) / 2, 4 * found.stderr)
    level = hs.asymptotic_mean(model, lambda x, y, v: x[:, 0])
    assert (level.method, level.stderr) == ("regeneration", pytest.approx(10**0.5 / 1000, rel=0.1))


def test_regeneration_times_are_nodes_with_the_given_states():
    cycles, model = hs.error_cycles(example_1()), example_1()
    rule, (x, truth) = cycles.regeneration, model.sample(20_000, 0)
    assert cycles.lengths.mean() < 200
    assert abs(np.corrcoef(cycles.losses[1:], cycles.losses[:-1])[0, 1]) < 0.04
    times = rule.times(model, "".join(map(str, x)), truth)
    assert len(times) == pytest.approx(len(x) / cycles.lengths.mean(), rel=0.4)
    assert set(model.decode(x)[times]) == {rule.state}
    assert set(truth[times + 1]) == {rule.hidden[0]}


@pytest.mark.parametrize("decoder", ["viterbi", "pmap"])
def test_large_deviations_of_independent_errors(decoder):
    cycles, p = hs.error_cycles(COIN, decoder, 3_000_000), stats.norm.cdf(-1)
    for rate in (0.12, 0.2, 0.22):
        assert cycles.rate(rate) == pytest.approx(
            stats.entropy([rate, 1 - rate], [p, 1 - p]), rel=0.06
        )
        assert cycles.chance_above(rate, 200) == pytest.approx(
            stats.binom.sf(round(200 * rate), 200, p), rel=0.1
        )
    with pytest.warns(RuntimeWarning, match="few simulated cycles"):
        assert cycles.rate(1.5) == np.inf


def test_the_chance_of_a_bad_sequence_matches_simulation():
    model, lengths = example_1(), [3000] * 3000
    x, truth = model.sample(rng=0, lengths=lengths)
    rates = (model.decode(x, lengths=lengths) != truth).reshape(3000, -1).mean(axis=1)
    found = hs.error_cycles(model, n=5_000_000).chance_above(0.2, 3000)
    assert found == pytest.approx(np.mean(rates > 0.2), rel=0.25)


def test_misclassification_of_example_3():
    table = hs.misclassification(example_3(), n=10**7)
    expected = [
        0.00786051,
        0.0421992,
        0.0925954,
        0.202883,
        0.301035,
        0.215085,
        0.0759477,
        0.00328381,
        9.27609e-06,
    ]
    tolerances = [0.00029, 0.00077, 0.0018, 0.0023, 0.0029, 0.0022, 0.0017, 7e-05, 1e-06]
    assert_within(table.probability([0, 3, 4, 5, 6, 7, 8, 10, 13]), expected, tolerances)
    x = np.linspace(-10, 30, 4001)
    correct, wrong = table.densities(x)
    assert_allclose([correct.sum(), wrong.sum()], 100, rtol=0.01)
    mixed = correct * (1 - table.error_rate) + wrong * table.error_rate
    assert_allclose(mixed, (stats.norm.pdf(x, 3, 2) + stats.norm.pdf(x, 10, 3)) / 2, atol=0.003)


@pytest.mark.parametrize(
    ("switch", "expected"),
    [
        (0.1, [0.1183, 0.3018]),
        (0.41, [0.226974, 0.594828]),
        (0.42, [0.2331, 0.3969]),
        (0.7, [0.5051, 0.2]),
        (0.9, [0.3299, 0.1413]),
    ],
)
def test_misclassification_of_example_4(switch, expected):
    table = hs.misclassification(example_4(switch), 1)
    assert_allclose([table.of_window("111"), table.of_window([0, 3, 0])], expected, atol=0.005)


@pytest.mark.parametrize("model", [example_4(0.3), example_3(), MODELS["full"]])
def test_a_saved_table_applies_to_any_sequence(model, tmp_path):
    table = hs.misclassification(model, 1, n=100_000)
    table.save(tmp_path / "table.json")
    x = model.sample(12, 0)[0].astype(float)
    x[8] = np.nan
    found = hs.Misclassification.load(tmp_path / "table.json").probability(x, lengths=[5, 7])
    assert np.flatnonzero(~np.isnan(found)).tolist() == [1, 2, 3, 6, 10]
    assert found[2] == table.of_window(x[1:4])


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: hs.asymptotic_risks(COIN.replace(transitions=np.eye(2))), "no single long run"),
        (lambda: hs.asymptotic_risks(COIN.replace(emissions=hs.Precomputed())), "sampled"),
        (lambda: hs.asymptotic_risks(COIN, n=5), "n is 5"),
        (lambda: hs.asymptotic_risks(COIN, precision=1e-12), "give a larger one"),
        (lambda: hs.asymptotic_mean(COIN, lambda x, y, v: 1), "one entry for each"),
        (lambda: hs.misclassification(example_1(), 9), "smaller k"),
        (lambda: hs.misclassification(example_1(), 1, n=99).of_window("01"), "give 3"),
    ],
)
def test_bad_requests(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@pytest.mark.parametrize("seed", [6, 7, 9])
def test_rare_long_cycles_do_not_shrink_a_standard_error(seed):
    model = sticky(hs.Gaussian([0, 1], 1), 1 - 1e-5)
    found = hs.asymptotic_mean(model, lambda x, y, v: y[:, 0] == 0, rng=seed)
    assert (found.method, found.stderr) == ("replicates", pytest.approx(0.06, rel=0.15))


def test_few_errors_are_warned_of():
    with pytest.warns(RuntimeWarning, match="few errors"):
        assert hs.error_cycles(sticky(hs.Gaussian([0, 1], 1), 1 - 1e-5), rng=2).regeneration is None


def test_a_slow_mode_behind_a_fast_one_widens_the_margin():
    moves = np.kron([[1 - 1e-4, 1e-4], [3e-4, 1 - 3e-4]], [[0.7, 0.3], [0.3, 0.7]])
    model = hs.HMM(moves, hs.Gaussian([0, 10, 0.01, 10.01], 1))
    assert LongRun(model, "pmap", 0).margin > 1000


def test_an_angle_is_the_same_a_turn_later(tmp_path):
    hs.misclassification(MODELS["von-mises"], n=50_000).save(tmp_path / "table.json")
    found = hs.Misclassification.load(tmp_path / "table.json").probability([-1.5, 2 * np.pi - 1.5])
    assert found[0] == pytest.approx(found[1])
