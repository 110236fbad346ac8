"""Numerical trouble inside long sequences, on and off the edges of lanes and blocks."""

import numpy as np
import pytest
from agreement import check_every_engine
from models import sticky

import hmmseg as hs

# Two blocks of 1024, and with the widest vectors lanes of 64.
LENGTH, PLACES = 2048, [0, 64, 511, 701, 1023, 1024, 2047]


@pytest.fixture(autouse=True)
def two_blocks(block_steps):
    block_steps(LENGTH // 2)


@pytest.mark.parametrize("at", PLACES)
def test_outliers(at):
    model = sticky(hs.Gaussian([0, 3], 1))
    x = model.sample(LENGTH, at)[0]
    x[at], x[at - 1] = 1e10, -1e3
    check_every_engine(model, x)


@pytest.mark.parametrize("at", PLACES)
def test_impossible_order(at):
    model = hs.HMM([[0.5, 0.5], [0, 1]], hs.Categorical([[1, 0, 0], [0, 1, 0]]), [1, 0])
    x = (np.arange(LENGTH) >= at // 2).astype(int)
    x[at] = 0 if at else 1
    assert model.log_likelihood(x) == -np.inf
    check_every_engine(model, x)


@pytest.mark.parametrize("at", [511, 1023, 1024, 2047])
def test_a_state_left_far_behind_proves_to_be_the_only_one(at):
    emissions = hs.Categorical([[0.8, 0.01, 0.19], [0.1, 0.9, 0]])
    model = hs.HMM([[0.99, 0.01], [0, 1]], emissions, [1, 0])
    x = np.ones(LENGTH, int)
    x[at] = 2
    assert not model.decode(x)[: at + 1].any()
    check_every_engine(model, x)


@pytest.mark.parametrize("at", [64, 701, 1023, 1024])
def test_the_only_path_takes_the_faintest_moves(at):
    model = hs.HMM([[1, 1e-300], [5e-324, 1]], hs.Categorical(np.eye(2)), [1, 0])
    x = np.zeros(LENGTH, int)
    x[at] = 1
    assert model.decode(x).tolist() == x.tolist()
    check_every_engine(model, x)


def test_densities_beyond_the_range_of_floats():
    model = hs.HMM([[0.9, 0.1], [0.1, 0.9]], hs.Precomputed())
    x = np.random.default_rng(0).normal(size=(LENGTH, 2))
    x[PLACES] += 1100
    check_every_engine(model, x)


def test_underflow_does_not_lose_the_only_state(engine):
    model = hs.HMM(np.eye(2), hs.Precomputed(), [0.5, 0.5])
    x = np.array([[0, -800], [-np.inf, 0]])
    assert model.posterior(x).tolist() == [[0, 1], [0, 1]]
    assert model.log_likelihood(x) == pytest.approx(np.log(0.5) - 800, rel=1e-15)


@pytest.mark.parametrize("at", PLACES)
@pytest.mark.parametrize("value", [-9.97e36, 1e160, np.inf])
def test_values_that_cannot_be_scored_are_refused(engine, at, value):
    model = sticky(hs.Gaussian([0, 3], 1))
    x = np.zeros(LENGTH)
    x[at] = value
    for call in (model.log_likelihood, model.decode, model.posterior):
        with pytest.raises(hs.ObservationError, match=rf"^x\[{at}\] is"):
            call(x)
