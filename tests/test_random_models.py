import numpy as np
import pytest
from agreement import check_every_engine
from models import random_case, random_transitions

import hmmseg as hs


@pytest.mark.parametrize("seed", range(32))
def test_every_call_agrees_with_extended_precision(seed, block_steps):
    block_steps([4096, 4096, 96, 300][seed % 4])
    check_every_engine(*random_case(seed, longest=1100))


@pytest.mark.parametrize("n_states", [6, 16, 33, 70])
def test_sizes_that_straddle_vectors_and_panels(n_states):
    for seed in range(2):
        check_every_engine(*random_case([n_states, seed], longest=900, sizes=[n_states]))


@pytest.mark.parametrize(("n_states", "n"), [(32, 90), (45, 800), (70, 800)])
@pytest.mark.parametrize("chain", ["dense", "sticky"])
def test_many_states_of_which_few_are_in_the_running(n_states, n, chain):
    transitions = random_transitions(np.random.default_rng(0), chain, n_states)
    model = hs.HMM(transitions, hs.Gaussian(2 * np.arange(n_states), 1))
    x = model.sample(n, 0)[0]
    x[n // 2 : n // 2 + 20] = np.nan
    check_every_engine(model, x, [n - 7, 7])
