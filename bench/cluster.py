"""Two Dask workers against one."""

import dask
import dask.array as da
import numpy as np
from distributed import Client, LocalCluster, wait

from bench.common import best_time, figure, gaussian_model, table
from hmmseg import distributed as hd

N_STATES, CHUNK, N_CHUNKS = 16, 1 << 22, 8
MODEL = gaussian_model(N_STATES)
CALLS = {
    "decode": lambda x: wait(hd.decode(MODEL, x).persist()),
    "log-likelihood": lambda x: hd.log_likelihood(MODEL, x),
    "fit, 2 iterations": lambda x: hd.fit(x, init=MODEL, max_iter=2),
}


def draw(block_id):
    return MODEL.sample(CHUNK, block_id[0])[0]


def seconds(n_workers):
    settings = {"threads_per_worker": 1, "dashboard_address": "127.0.0.1:0", "host": "127.0.0.1"}
    with (
        dask.config.set({"distributed.scheduler.work-stealing": False}),
        LocalCluster(n_workers=n_workers, **settings) as cluster,
        Client(cluster),
    ):
        x = da.map_blocks(draw, chunks=((CHUNK,) * N_CHUNKS,), meta=np.zeros(0)).persist()
        wait(x)
        return np.array([best_time(lambda call=call: call(x), 4) for call in CALLS.values()])


def report(folder):
    one, two = seconds(1), seconds(2)
    rows = [[name, figure(a), figure(a / b)] for name, a, b in zip(CALLS, one, two, strict=True)]
    return f"""## Dask

{N_CHUNKS} chunks of {CHUNK:,} observations with K = {N_STATES}, held by single-threaded workers
on one machine, with work stealing off.

{table(["", "Seconds on one worker", "Gain from a second"], rows)}"""
