"""What is too large is refused before memory is taken, and running out of it is a MemoryError."""

import subprocess
import sys

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="needs RLIMIT_AS and /proc")

PREAMBLE = """
import re, resource, threading
import numpy as np, scipy.sparse, hmmseg as hs

model = hs.HMM([[0.9, 0.1], [0.2, 0.8]], hs.Gaussian([0, 2], 1))
x = model.sample(100_000, rng=0)[0]
path = model.decode(x)

def leave_room(size):
    with open("/proc/self/statm") as file:
        used = int(file.read().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (used + size, resource.getrlimit(resource.RLIMIT_AS)[1]))

def fails(call, kind, message=""):
    try:
        eval(call)
    except kind as error:
        assert re.search(message, str(error)), (call, error)
    else:
        raise AssertionError(call)
"""


def run(script, folder):
    done = subprocess.run(
        [sys.executable, "-c", PREAMBLE + script], cwd=folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr


REFUSED = {
    "hs.HMM(scipy.sparse.coo_array((2**40, 2**40)), hs.Precomputed())": "at most 65536",
    "hs.HMM(np.broadcast_to(0.5, (8193, 8193)), hs.Precomputed())": "at most 65536 and 67108864",
    "hs.HigherOrderHMM(np.broadcast_to(0.01, (100,) * 5), hs.Precomputed())": "at most 65536",
    "hs.HigherOrderHMM(np.broadcast_to(0.5, (2,) * 17), hs.Precomputed())": "order m from 1 to 15",
    "model.decode(x, 'kblock-sum:18')": "give a smaller k",
    "model.decode(x, 'kblock-sum:1e300')": "k is 1e.300.*give a smaller k",
    "model.decode(x, min_length=32769)": "min_length needs 65538 copies",
    "model.best_paths(x, 2**20 + 1)": "n_paths .* at most 1048576",
    "model.sample_paths(x, 2**24 + 1)": "n_paths .* at most 16777216",
    "model.forecast(x, 2**24 + 1)": "steps .* at most 16777216",
    "model.sample(2**54)": "9007199254740992",
    "hs.load('large.json')": "over 2 GiB",
    "hs.load('wide.json')": r"sources\[0\] is 65536",
}


def test_refusals_need_no_memory(tmp_path):
    with open(tmp_path / "large.json", "wb") as file:
        file.truncate(2**31 + 1)
    (tmp_path / "wide.json").write_text(
        '{"format": "hmmseg", "version": 1, "emissions": {"family": "precomputed"},'
        ' "transitions": {"sources": [65536], "targets": [0], "probs": [1]}}'
    )
    script = f"""
leave_room(32 << 20)
for call, message in {REFUSED}.items():
    fails(call, ValueError, message)
model.save("small.json")
assert hs.load("small.json") == model
"""
    run(script, tmp_path)


@pytest.mark.parametrize("threads", [1, 3])
def test_running_out_of_memory(tmp_path, threads):
    script = f"""
long = np.tile(x, 6)
calls = [model.decode, model.posterior, model.log_likelihood, lambda x: model.decode(x, "pvd")]
with hs.config(threads={threads}):
    leave_room(32 << 20)
    for call in ["model.sample(2**40)", "model.sample_paths(x, 2**24)", "model.forecast(x, 2**24)"]:
        fails(call, MemoryError)
    for size in (0, 1, 4, 12, 24):
        for call in calls:
            leave_room(size << 20)
            try:
                call(long)
            except MemoryError:
                pass
    leave_room(1 << 30)
    assert (model.decode(x) == path).all() and threading.active_count() == 1
"""
    run(script, tmp_path)


def test_a_thread_that_cannot_start(tmp_path):
    script = """
long = np.tile(x, 30)
expected = model.log_likelihood(long)
threading.stack_size(1 << 30)
leave_room(256 << 20)
with hs.config(threads=2):
    try:
        assert model.log_likelihood(long) == expected
    except MemoryError:
        pass
"""
    run(script, tmp_path)
