import pytest
from agreement import check_every_engine
from models import random_case


@pytest.mark.parametrize("seed", range(48))
def test_every_call_agrees_with_extended_precision(seed, block_steps):
    block_steps([4096, 4096, 96, 300][seed % 4])
    check_every_engine(*random_case(seed, longest=1100))


@pytest.mark.parametrize("n_states", [6, 16, 33, 70])
def test_sizes_that_straddle_vectors_and_panels(n_states):
    for seed in range(2):
        check_every_engine(*random_case([n_states, seed], longest=900, sizes=[n_states]))
