"""Results do not depend on the backend, the instruction set or the threads."""

import multiprocessing
import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import oracles
import pytest
from conftest import ENGINES
from models import gc_model, sticky
from numpy.testing import assert_array_equal

import hmmseg as hs
from hmmseg._backend import driver


def tie_heavy_cases():
    rng = np.random.default_rng(1)
    yield gc_model(), gc_model().sample(40_000, rng)[0]
    swapping = sticky(hs.Categorical([[4, 1, 1, 2], [1.6, 1.6, 0.8, 4]] / np.float64(8)), 0.3)
    yield swapping, swapping.sample(9000, rng)[0]
    five = hs.HMM(0.5 * np.eye(5) + 0.1, hs.Precomputed())
    yield five, -rng.integers(0, 3, (9000, 5)).astype(float)
    yield sticky(hs.Gaussian([0, 1, 2], 1)), rng.integers(0, 5, 9000) / 2


@pytest.mark.parametrize(("model", "x"), list(tie_heavy_cases()))
def test_one_viterbi_path(model, x, block_steps):
    expected = model.decode(x)
    if not isinstance(model.emissions, hs.Gaussian):
        assert_array_equal(
            expected, oracles.viterbi(model, oracles.log_densities(model.emissions, x))
        )
    for steps, threads in [(1 << 20, 1), (5000, 1), (2100, 3)]:
        block_steps(steps)
        for settings in ENGINES.values():
            with hs.config(**settings, threads=threads):
                assert_array_equal(model.decode(x), expected)


def test_when_every_path_ties_the_lowest_states_win(engine):
    model = hs.HMM(np.full((3, 3), 1 / 3), hs.Precomputed())
    for decoder in ("viterbi", "pmap"):
        assert not model.decode(np.zeros((1000, 3)), decoder).any()


def everything(model, x, lengths):
    fitted = hs.fit(x, lengths=lengths, init=model, max_iter=2)
    return pickle.dumps(
        [
            model.log_likelihood(x, lengths=lengths, per_sequence=True),
            model.filter(x, lengths=lengths),
            model.posterior(x, lengths=lengths),
            vars(model.segment(x, hs.Hybrid(1, 1, 1), lengths=lengths)),
            fitted.history,
            fitted.model,
        ]
    )


@pytest.mark.parametrize("lengths", [[12_000], [100] * 120])
def test_threads_change_no_bit(lengths, block_steps):
    block_steps(1000)
    model = sticky(hs.Gaussian([0, 1, 2], 1), 0.99)
    x = model.sample(rng=0, lengths=lengths)[0]
    answers = set()
    for threads in (1, 2, 5):
        with hs.config(threads=threads):
            answers.add(everything(model, x, lengths))
    assert len(answers) == 1


@pytest.mark.parametrize("transitions", [[[0.9, 0.1], [0.2, 0.8]], [[1, 0], [0, 1]]])
def test_blocks_that_share_their_statistics_fit_alike(transitions, block_steps, monkeypatch):
    model = hs.HMM(transitions, hs.Gaussian([0, 0.1], 1), [0.5, 0.5])
    x = model.sample(3000, 0)[0]
    expected = hs.fit(x, init=model, max_iter=2)
    block_steps(200)
    monkeypatch.setattr(driver, "_KEPT_BYTES", 500)
    assert hs.fit(x, init=model, max_iter=2).history == pytest.approx(expected.history, rel=1e-13)


def test_threads_may_share_a_model():
    model = gc_model()
    pieces = [model.sample(20_000, seed)[0] for seed in range(8)]
    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(model.decode, pieces)), model.decode(pieces))


@pytest.mark.skipif("fork" not in multiprocessing.get_all_start_methods(), reason="needs fork")
@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_forked_child_can_use_threads(block_steps):
    block_steps(2000)
    model = sticky(hs.Gaussian([0, 2], 1))
    x = model.sample(10_000, 0)[0]
    with hs.config(threads=2):
        expected = model.log_likelihood(x)
        with multiprocessing.get_context("fork").Pool(1) as pool:
            assert pool.apply_async(model.log_likelihood, (x,)).get(60) == expected
