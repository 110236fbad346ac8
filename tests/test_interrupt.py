"""Ctrl-C ends a call, and leaves things fit for use."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from models import sticky
from numpy.testing import assert_array_equal

import hmmseg as hs
from hmmseg.streams.futures import Futures

ENDLESS = """
import threading
import numpy as np, hmmseg as hs, signal

class Announced(hs.Precomputed):
    def source(self, x):
        print(flush=True)
        return super().source(x)

signal.signal(signal.SIGINT, signal.default_int_handler)
model = hs.HMM(np.full((500, 500), 1 / 500), Announced())
try:
    with hs.config(threads={threads}):
        model.log_likelihood(np.broadcast_to(0.0, (10**8, 500)))
except KeyboardInterrupt:
    print("stopped with", threading.active_count(), "thread")
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.parametrize("threads", [1, 2])
def test_sigint_ends_a_long_call(threads):
    command = [sys.executable, "-c", ENDLESS.format(threads=threads)]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as child:
        try:
            for _ in range(20):  # by now the call is well under way
                child.stdout.readline()
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=120)[0].endswith("stopped with 1 thread\n")
        finally:
            child.kill()


@pytest.mark.parametrize("decoder", ["pmap", "pvd"])
def test_an_interrupted_chunk_can_be_pushed_again(decoder, block_steps, monkeypatch):
    block_steps(64)
    model = sticky(hs.Gaussian([0, 2], 1), 0.9)
    x, stream, add = model.sample(600, rng=0)[0], model.stream(decoder), Futures.add

    def add_or_stop(*arguments):
        if stream.n_seen > 400:
            raise KeyboardInterrupt
        add(*arguments)

    first = stream.push(x[:100])
    with monkeypatch.context() as patch:
        patch.setattr(Futures, "add", add_or_stop)
        with pytest.raises(KeyboardInterrupt):
            stream.push(x[100:])
    assert stream.n_seen == 100
    states = np.concatenate([first, stream.push(x[100:]), stream.close()])
    assert_array_equal(states, model.decode(x, decoder))
