"""Ctrl-C ends a call, and leaves things fit for use."""

import signal
import subprocess
import sys

import numpy as np
import pytest
from conftest import ENGINES
from models import random_transitions, sticky
from numpy.testing import assert_array_equal

import hmmseg as hs
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import prepared_trellis
from hmmseg.evidence import observe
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


@pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX signals")
@pytest.mark.skipif(len(ENGINES) == 1, reason="the kernels are not compiled")
def test_a_kernel_stops_in_the_middle_of_a_block():
    transitions = random_transitions(np.random.default_rng(0), "dense", 600)
    model = hs.HMM(transitions, hs.Gaussian(np.zeros(600), 1))
    x, table = np.zeros(4000), np.full((4000, 600), -1.0)

    def stop_once_written(*_):
        if table[:, 0].max() >= 0:
            signal.setitimer(signal.ITIMER_PROF, 0)
            raise KeyboardInterrupt

    before = signal.signal(signal.SIGPROF, stop_once_written)
    try:
        signal.setitimer(signal.ITIMER_PROF, 0.001, 0.001)
        with hs.config(backend="compiled", isa="baseline"), pytest.raises(KeyboardInterrupt):
            model.filter(x, out=table)
    finally:
        signal.setitimer(signal.ITIMER_PROF, 0)
        signal.signal(signal.SIGPROF, before)
    assert table[-1, 0] == -1
    assert np.float64(1e-300) * 1e-10 > 0  # subnormal numbers are back


@pytest.mark.parametrize("isa", list(ENGINES)[1:])
@pytest.mark.parametrize(("n_states", "n"), [(8, 600_000), (70, 30_000)])
def test_a_search_for_nodes_stops_where_paths_never_merge(isa, n_states, n, monkeypatch):
    def stop():
        raise KeyboardInterrupt

    model = hs.HMM(np.roll(np.eye(n_states), 1, axis=1), hs.Gaussian(np.zeros(n_states), 1))
    with hs.config(**ENGINES[isa]):
        recursion = prepared_trellis(Request(observe(model, [0.0], None)), 1)[1]
    monkeypatch.setattr("hmmseg._backend.compiled.kernels.stop_if_abandoned", stop)
    with pytest.raises(KeyboardInterrupt):
        recursion.find_nodes(np.zeros((n, n_states)), 2**62, True)
