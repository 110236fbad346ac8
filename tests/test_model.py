"""Building, copying, saving and simulating models."""

import json
import os
import pickle

import numpy as np
import pytest
from models import FAMILIES, gc_model, random_emissions, random_transitions, sticky
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs

TWO = hs.Poisson([1, 2])
HALF = [[0.5, 0.5], [0.5, 0.5]]


def one_of_each():
    rng = np.random.default_rng(0)
    families = [random_emissions(rng, family, 3) for family in FAMILIES[:-1]]
    families += [hs.Precomputed(), hs.Categorical(np.eye(3), ["a b", '"', "\u00e9"], ["NA"])]
    return [gc_model(), *(hs.HMM(random_transitions(rng, "faint", 3), e) for e in families)]


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: hs.HMM([[1.1, -0.1], [0, 1]], TWO), r"transitions\[0, 1\] is -0.1"),
        (lambda: hs.HMM([[0.5, 0.5], [0.5, 0.499]], TWO), r"transitions\[1\] sums to 0.999"),
        (lambda: hs.HMM([[0.5, np.nan], [0, 1]], TWO), r"transitions\[0, 1\] is nan"),
        (lambda: hs.HMM([[0.5, 0.5]], TWO), "square"),
        (lambda: hs.HMM([[1], [0.5, 0.5]], TWO), "rectangular"),
        (lambda: hs.HMM(np.eye(2), TWO), "from state 0 to state 1.*give start"),
        (lambda: hs.HMM(HALF, TWO, [1, 0, 0]), "start has 3 entries"),
        (lambda: hs.HMM(HALF, TWO, [0.6, 0.6]), "start sums to 1.2"),
        (lambda: hs.HMM(HALF, hs.Poisson([1, 2, 3])), "emissions describe 3 states"),
        (lambda: hs.HMM(HALF, [[0.5, 0.5]]), "give a family"),
        (lambda: hs.Poisson([1, -2]), r"rates\[1\] is -2"),
        (lambda: hs.Poisson(np.ones(70_000)), "at most 65536"),
        (lambda: hs.Gaussian([0, 1], [1, 0]), r"variances\[1\] is 0"),
        (lambda: hs.Gaussian([0, 1], [1, 1, 1]), r"give shape \(2,\)"),
        (lambda: hs.Gaussian([0, 1]), "exactly one"),
        (lambda: hs.Gaussian([[0, 0]], covariances=[[[1, 2], [2, 1]]]), "positive definite"),
        (lambda: hs.Gaussian([[0, 0]], covariances=[[[1, 0.2], [0.1, 1]]]), "symmetric"),
        (lambda: hs.Categorical(HALF, symbols="ABC"), "3 entries"),
        (lambda: hs.Categorical(HALF, symbols="AA"), r"symbols\[1\]"),
        (lambda: hs.Categorical(HALF, symbols="AN", missing="N"), "both"),
        (lambda: hs.Hybrid(), "every weight"),
        (lambda: hs.Hybrid(1, -1), "path is -1"),
        (lambda: gc_model().sample(-1), "n is -1"),
        (lambda: gc_model().sample(5, "seed"), "rng is"),
        (lambda: hs.HMM(HALF, hs.Precomputed()).sample(5), "cannot be sampled"),
    ],
)
def test_bad_arguments(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_typed_rows_are_renormalised():
    model = hs.HMM([[0.3333] * 3] * 3, hs.Categorical([[0.1667] * 6] * 3))
    assert_allclose(model.transitions, 1 / 3, rtol=1e-15)
    assert_allclose(model.emissions.probs, 1 / 6, rtol=1e-15)


@pytest.mark.parametrize(
    ("transitions", "law"),
    [
        ([[0.99, 0.01, 0], [0.3, 0.3, 0.4], [0, 0.02, 0.98]], np.array([30, 1, 20]) / 51),
        ([[0, 1, 0], [0, 0, 1], [1, 0, 0]], [1 / 3] * 3),
        ([[1, 1e-300], [3e-300, 1]], [0.75, 0.25]),
    ],
)
def test_start_defaults_to_the_stationary_law(transitions, law):
    assert_allclose(hs.HMM(transitions, hs.Precomputed()).start, law, rtol=1e-14)


def test_models_are_immutable():
    given = np.array(HALF)
    model = hs.HMM(given, TWO)
    given[0] = [1, 0]
    assert model.transitions.tolist() == HALF
    with pytest.raises(AttributeError, match="replace"):
        model.start = [1, 0]
    with pytest.raises(ValueError, match="read-only"):
        pickle.loads(pickle.dumps(model)).emissions.rates[0] = 5
    assert model.replace(start=[1, 0]) != model


@pytest.mark.parametrize("model", one_of_each())
def test_round_trips_are_exact(model, tmp_path):
    model.save(tmp_path / "model.json")
    for copy in (hs.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert copy == model
        assert hash(copy) == hash(model)


@pytest.mark.skipif(not hasattr(os, "mkfifo"), reason="needs named pipes")
def test_a_pipe_is_written_to_and_not_replaced(tmp_path):
    os.mkfifo(path := tmp_path / "pipe")
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        gc_model().save(path)
        assert path.is_fifo()
        assert json.load(reader)["format"] == "hmmseg"


TYPED = {
    "format": "hmmseg",
    "version": 1,
    "transitions": [[0.9, 0.1], [0.2, 0.8]],
    "emissions": {"family": "gaussian", "means": [0, 3], "variances": 1},
}


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_typed_file_of_version_1(tmp_path, encoding):
    (tmp_path / "m.json").write_text(json.dumps(TYPED), encoding)
    assert hs.load(tmp_path / "m.json") == hs.HMM(TYPED["transitions"], hs.Gaussian([0, 3], 1))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "not JSON"),
        ("[" * 100_000, "not JSON"),
        ("[]", "not a model file"),
        ('{"format": 1, "format": 2}', "twice"),
        (json.dumps(TYPED | {"version": 99}), "upgrade hmmseg"),
        (json.dumps(TYPED | {"strat": [1, 0]}), "'strat' is no part"),
        (json.dumps(TYPED | {"emissions": {"family": "poisson"}}), '"rates" is missing'),
        (json.dumps(TYPED | {"emissions": {"family": []}}), "one of"),
        (json.dumps(TYPED | {"transitions": [["a"]]}), "real numbers"),
        ('{"start": ' + "[" * 33 + '""' + "]" * 33 + "}", "nested over 32 deep"),
        (json.dumps(TYPED).replace("3]", "9" * 5000 + "]"), r"means\[1\] is inf"),
    ],
    ids=lambda value: value[:20],
)
def test_bad_files(tmp_path, text, message):
    (tmp_path / "m.json").write_text(text)
    with pytest.raises(ValueError, match=f"m.json: .*{message}"):
        hs.load(tmp_path / "m.json")


def test_samples_follow_the_model(engine):
    moves, probs = (
        [[0.8, 0.2, 0], [0.3, 0.3, 0.4], [0, 0.5, 0.5]],
        [[0.5, 0.5, 0], [0, 0, 1], [0.2] * 2 + [0.6]],
    )
    x, states = hs.HMM(moves, hs.Categorical(probs)).sample(100_000, 0)
    for rows, columns, law in ((states[:-1], states[1:], moves), (states, x, probs)):
        counts = np.bincount(3 * rows + columns, minlength=9).reshape(3, 3)
        assert_allclose(counts / counts.sum(axis=1, keepdims=True), law, atol=0.012)
        assert_array_equal(counts == 0, np.equal(law, 0))


def test_gaussian_samples_have_their_moments():
    matrices = [[[1, 0.8], [0.8, 2]], [[3, -1], [-1, 1]]]
    for emissions in (
        hs.Gaussian([[0, 1], [5, 5]], covariances=matrices),
        hs.Gaussian([[0, 1], [5, 5]], [1, 3]),
    ):
        x, states = sticky(emissions).sample(100_000, 0)
        for k in range(2):
            assert_allclose(x[states == k].mean(axis=0), emissions.means[k], atol=0.03)
            assert_allclose(np.cov(x[states == k].T), emissions.covariances[k], atol=0.06)


def test_each_sampled_sequence_starts_afresh(engine):
    model = hs.HMM([[0, 1], [0, 1]], TWO, [1, 0])
    assert model.sample(lengths=[2, 0, 3, 1], rng=0)[1].tolist() == [0, 1, 0, 1, 1, 0]


def test_a_seed_gives_one_sample(engine):
    with hs.config(backend="python"):
        expected = gc_model().sample(70_000, 5)
    assert_array_equal(gc_model().sample(70_000, 5), expected)


def test_large_counts_keep_their_digits(engine):
    # log p(x | a) - log p(x | b) = x log(a / b) - (a - b), here by its series in 1e-6.
    model = hs.HMM(HALF, hs.Poisson([1e12, 1e12 + 1e6]))
    odds = np.exp(-0.5 + 1e-6 / 3)
    assert model.posterior([10**12])[0, 1] == pytest.approx(odds / (1 + odds), abs=1e-9)
    expected = -0.5 * np.log(2e12 * np.pi) + np.log((1 + odds) / 2)
    assert model.log_likelihood([10**12]) == pytest.approx(expected, abs=1e-9)
