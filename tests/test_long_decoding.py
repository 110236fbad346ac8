"""Cutting long data into lanes and blocks changes no decoder's optimum and no risk."""

import numpy as np
import oracles
import pytest
from models import example_1, gc_model, normalised, sticky
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs
from hmmseg import smoothing

LENGTHS = [900, 0, 5, 1195]


def long_case(kind):
    rng = np.random.default_rng(0)
    matrices = normalised(rng.random((3, 3, 3)) * (rng.random((3, 3, 3)) > 0.3) + 4 * np.eye(3))
    transitions = {
        "plain": example_1().transitions,
        "switching": hs.Switching(matrices, rng.integers(0, 3, sum(LENGTHS) - 1)),
    }[kind]
    model = hs.HMM(transitions, hs.Gaussian([0, 1, 2], 1), [0.5, 0.3, 0.2])
    x, states = model.sample(rng=rng, lengths=LENGTHS)
    return model, x, {"lengths": LENGTHS, "revealed": np.where(np.arange(len(x)) % 128, -1, states)}


def everything(model, x, given):
    sites = np.random.default_rng(1).normal(size=(len(x), 3))
    decoders = [
        "viterbi",
        "pvd",
        "admissible-pmap",
        "kblock-sum:3",
        hs.Labels([0, 1, 0], "kblock:2"),
        hs.Hybrid(1, 0.2, 0.5, log=False, loss=[[0, 1, 3], [1, 0, 1], [2, 1, 0]]),
        hs.Hybrid(1, 1, site_penalty=sites),
    ]
    paths = [model.decode(x, decoder, **given) for decoder in decoders]
    paths.append(model.decode(x, "kblock:2", lengths=LENGTHS, min_length=4))
    bounds, best = model.boundaries(x, **given), model.best_paths(x, 5, **given)
    risks = model.risks(x, paths[1], k=5, **given)
    return [*paths, bounds.low, bounds.high, best.paths], [
        *(value or 0 for value in vars(risks).values()),
        *best.log_posterior,
    ]


@pytest.mark.parametrize("kind", ["plain", "switching"])
def test_blocks_and_engines_agree(engine, kind, block_steps, monkeypatch):
    model, x, given = long_case(kind)
    with hs.config(backend="auto", isa="scalar"):
        arrays, numbers = everything(model, x, given)
    for steps, kept_bytes in ((1100, 1 << 30), (150, 0)):
        block_steps(steps)
        monkeypatch.setattr(smoothing, "KEPT_BYTES", kept_bytes)
        found_arrays, found_numbers = everything(model, x, given)
        for found, expected in zip(found_arrays, arrays, strict=True):
            assert_array_equal(found, expected)
        assert found_numbers == pytest.approx(numbers, rel=1e-10)


def test_sampled_paths_cross_blocks(engine, block_steps):
    block_steps(16)
    model = example_1()
    x = model.sample(100, 3)[0]
    paths = model.sample_paths(x, 1000, 0, lengths=[32, 68])
    assert_allclose(np.eye(3)[paths].mean(axis=0), model.posterior(x, lengths=[32, 68]), atol=0.07)
    assert (oracles.log_prior(model, paths[:, 32:]) > -np.inf).all()


def test_risks_survive_a_far_outlier(engine):
    model = sticky(hs.Gaussian([0, 3], 1))
    near, far = (model.risks([0, 0.2, value, 0.1], [0, 0, 1, 0]) for value in (100, 1e10))
    assert far.log_path == pytest.approx(near.log_path, rel=1e-12)


def test_lists_get_lists(engine):
    model, parts = example_1(), ["0111333", "", "33000"]
    paths = model.decode(parts, "pmap")
    for part, path, risks in zip(parts, paths, model.risks(parts, paths), strict=True):
        assert vars(risks) == pytest.approx(vars(model.risks(part, path)))
    assert [p.shape for p in model.sample_paths(parts, 2, 0)] == [(2, 7), (2, 0), (2, 5)]
    assert [best.paths.shape for best in model.best_paths(parts, 2)] == [(2, 7), (1, 0), (2, 5)]
    assert [b.position.tolist() for b in model.boundaries(parts, paths)][:2] == [[3], []]
    assert model.decode(parts, revealed=[None, None, {4: 2}])[2][4] == 2


def test_boundary_intervals_cover_the_truth():
    model = hs.HMM([[0.99, 0.01], [0, 1]], hs.Gaussian([0, 1], 1), [1, 0])
    x, states = model.sample(rng=0, lengths=[300] * 1500)
    truth = (states.reshape(-1, 300) == 0).sum(axis=1)
    has_change = np.repeat(truth < 300, 300)
    found = model.boundaries(x[has_change], level=0.9, lengths=[300] * (truth < 300).sum(), end=1)
    true_positions = truth[truth < 300] + 300 * found.sequence
    assert 0.9 < np.mean((found.low <= true_positions) & (true_positions <= found.high)) < 0.97


def test_trade_off():
    model = example_1()
    x, states = model.sample(20_000, 0)
    curve = hs.trade_off(model, x, truth=states)
    assert (np.diff(curve.log_path) <= 1e-12).all()
    assert curve.accuracy[-1] == np.mean(model.decode(x) == states)
    assert_allclose(hs.trade_off(model, x).accuracy, curve.accuracy, atol=0.03)
    assert curve.choose(keep=0).k > curve.choose().k >= curve.choose(keep=1).k


@pytest.mark.parametrize("is_precomputed", [False, True])
@pytest.mark.parametrize("model", [example_1(), gc_model()])
def test_the_default_hybrid_is_possible_and_nearly_as_accurate_as_pmap(model, is_precomputed):
    x = model.sample(300_000, 1)[0]
    if is_precomputed:
        model, x = (
            model.replace(emissions=hs.Precomputed()),
            oracles.log_densities(model.emissions, x),
        )
    rows = hs.compare(model, x)
    viterbi, hybrid, pmap = (rows[name].risks for name in ("viterbi", "hybrid", "pmap"))
    assert hybrid.admissible
    assert viterbi.error_rate - hybrid.error_rate > 0.85 * (viterbi.error_rate - pmap.error_rate)
    assert viterbi.log_path < hybrid.log_path < pmap.log_path
