import os
from importlib import import_module
from pathlib import Path

import pytest

import hmmseg as hs
from hmmseg import native
from hmmseg._backend import driver


def instruction_sets():
    try:
        return list(import_module("hmmseg._backend.compiled.kernels").available())
    except ImportError:
        return []


ENGINES = {"python": {"backend": "python"}} | {
    isa: {"backend": "compiled", "isa": isa} for isa in instruction_sets()
}


@pytest.fixture(params=ENGINES)
def engine(request):
    """Runs the test on the fallback and on each instruction set that this processor has."""
    with hs.config(**ENGINES[request.param]):
        yield request.param


@pytest.fixture
def block_steps(monkeypatch):
    """Sets the longest block, so that short sequences have many seams."""
    monkeypatch.setattr(native, "SHORT", 0)
    return lambda steps: monkeypatch.setattr(driver, "_MOST_STEPS", steps)


@pytest.fixture
def data_folder():
    if not os.environ.get("HMMSEG_DATA"):
        pytest.skip("HMMSEG_DATA is not set")
    return Path(os.environ["HMMSEG_DATA"])
