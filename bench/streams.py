"""Streams, nodes and barriers."""

import ctypes
import time

import numpy as np

import hmmseg as hs
from bench.common import (
    best_time,
    compiled_library,
    figure,
    gaussian_model,
    in_new_process,
    resident_mib,
    table,
)

LENGTHS = {2: 1 << 20, 4: 1 << 20, 8: 1 << 19, 64: 1 << 17}
CHUNK, ENDLESS, ROUNDS = 1 << 16, 10**9, 3


def textbook_viterbi(library, model, x):
    n_states, variances = model.n_states, model.emissions.variances
    terms = np.column_stack([model.emissions.means, -0.5 / variances, -0.5 * np.log(variances)])
    pointers, path = np.empty((len(x), n_states), np.int32), np.empty(len(x), np.int32)

    def call():
        best = np.tile(np.log(model.start), 2)
        arrays = [x, terms, np.log(model.transitions.T).copy(), best, pointers, path]
        sizes = map(ctypes.c_size_t, (len(x), n_states))
        library.viterbi(*sizes, *(ctypes.c_void_p(array.ctypes.data) for array in arrays))
        return path

    return call


def streamed(model, chunks, decoder="viterbi"):
    stream = model.stream(decoder)
    return [*map(stream.push, chunks), stream.close()]


def measure(library, n_states):
    model = gaussian_model(n_states)
    x = model.sample(LENGTHS[n_states], rng=3)[0]
    chunks, singles, textbook = (
        np.split(x, len(x) // CHUNK),
        x[:20_000].tolist(),
        textbook_viterbi(library, model, x),
    )
    np.testing.assert_array_equal(np.concatenate(streamed(model, chunks)), model.decode(x))
    np.testing.assert_array_equal(textbook(), model.decode(x))
    calls = [
        lambda: model.decode(x),
        lambda: streamed(model, chunks),
        lambda: streamed(model, singles),
        textbook,
        lambda: hs.find_nodes(model, x),
        lambda: model.decode(x, "pmap"),
        lambda: streamed(model, chunks, "pmap"),
    ]
    rounds = [[best_time(call, 0.15) for call in calls] for _ in range(ROUNDS)]
    batch, chunked, single, plain, nodes, pmap, pmap_chunked = np.min(rounds, axis=0)
    row = {
        "Viterbi in chunks of 65,536, over batch": chunked / batch,
        "PMAP in chunks of 65,536, over batch": pmap_chunked / pmap,
        "Pushing one observation, in microseconds": single / len(singles) * 1e6,
        "`find_nodes`, over a textbook C Viterbi": nodes / plain,
    }
    return {name: figure(value) for name, value in row.items()} | measure_scan(model, x)


def measure_scan(model, x):
    x = x[: max(len(x) // model.n_states**2 // 2, 1000)]
    short, long = (
        best_time(lambda m=m: hs.find_barriers(model, x, m)) / len(x) for m in (16, 4096)
    )
    with hs.config(backend="python"):
        slow = best_time(lambda: hs.find_barriers(model, x[:1000], 4096)) / len(x[:1000])
    return {
        "`find_barriers` up to 4,096 long, in ns per observation": figure(long * 1e9),
        "The same, over that up to 16 long": figure(long / short),
        "The fallback, over `find_barriers`": figure(slow / long),
    }


def endless():
    model = gaussian_model(4)
    chunks, stream = np.split(model.sample(16 * CHUNK, rng=4)[0], 16), model.stream()
    started, early = time.perf_counter(), None
    while stream.n_seen < ENDLESS:
        stream.push(chunks[stream.n_seen // CHUNK % 16])
        if early is None and stream.n_seen > ENDLESS // 100:
            early = resident_mib("VmHWM")
    return time.perf_counter() - started, early, resident_mib("VmHWM")


def report(folder):
    library = compiled_library("textbook_viterbi.c")
    columns = [measure(library, n_states) for n_states in LENGTHS]
    rows = [[name, *(column[name] for column in columns)] for name in columns[0]]
    seconds, early, late = in_new_process(endless)
    return f"""## Streams, nodes and barriers

One core, with the usual model of the first section. The textbook Viterbi is `textbook_viterbi.c` at
`-O3 -march=native`.

{table(["", *(f"K = {n_states}" for n_states in LENGTHS)], rows)}

Streaming 1e9 observations with K = 4 takes {seconds:.1f} s. The whole process peaks at
{early:.0f} MiB after the first 1e7, and at {late:.0f} MiB in the end."""
