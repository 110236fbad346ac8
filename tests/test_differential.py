"""Random models on every backend, instruction set and number of threads.

HMMSEG_MODELS=100000 makes the long run.
"""

import os

import numpy as np
import pytest
from agreement import check_every_engine
from conftest import ENGINES
from models import FAMILIES, random_case

import hmmseg as hs
from hmmseg._backend import driver
from hmmseg.counting import expected_statistics
from hmmseg.evidence import observe

BATCH = 50


def bits_of(model, x, lengths):
    calls = (model.log_likelihood, model.posterior, model.decode)
    try:
        moves = expected_statistics(observe(model, x, lengths)).moves
    except hs.ImpossibleObservationError as error:
        return error.position
    return [moves.tobytes(), *(np.array(call(x, lengths=lengths)).tobytes() for call in calls)]


def check_seed(seed, monkeypatch):
    # Only long sequences fill the widest vectors' lanes, and only short ones are quick to check.
    is_long = seed % 25 == 0
    sizes = (1, 2, 2, 3, 3, 4, 5, 7, 8, 9, 17, 33)
    case = random_case([seed, 1], 2200 if is_long else 40, sizes, (*FAMILIES, "mixture", "gamma"))
    steps = [4096, 4096, 900][seed % 3] if is_long else [4096, 4096, 4096, 16][seed % 4]
    monkeypatch.setattr(driver, "_MOST_STEPS", steps)
    with hs.config(threads=1):
        check_every_engine(*case, is_thorough=False)
    for settings in ENGINES.values() if len(case[1]) > steps else ():  # else no thread starts
        with hs.config(**settings, threads=1):
            alone = bits_of(*case)
        with hs.config(**settings, threads=2 + seed // 4 % 3):
            assert bits_of(*case) == alone


@pytest.mark.parametrize("first", range(0, int(os.environ.get("HMMSEG_MODELS", 200)), BATCH))
def test_against_extended_precision(first, monkeypatch):
    for seed in range(first, first + BATCH):
        try:
            check_seed(seed, monkeypatch)
        except BaseException as error:
            error.add_note(f"seed {seed}")
            raise
