"""More data than memory, more machines than one, and other executors."""

import multiprocessing
import os
import tracemalloc
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import dask
import dask.array as da
import dask.bag as db
import numpy as np
import pytest
from distributed import Client, LocalCluster
from models import example_1, example_3, gc_model, random_case, sticky
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs
from hmmseg import distributed as hd


@pytest.fixture
def here():
    with dask.config.set(scheduler="synchronous"):
        yield


@pytest.fixture(scope="module")
def cluster():
    settings = {"n_workers": 2, "threads_per_worker": 1, "dashboard_address": "127.0.0.1:0"}
    with (
        dask.config.set({"distributed.comm.timeouts.connect": "10s"}),  # spent on a lost worker
        LocalCluster(host="127.0.0.1", scheduler_port=0, silence_logs=50, **settings) as workers,
        Client(workers, set_as_default=False) as client,
    ):
        yield client


def check_like_one_machine(model, x, chunks):
    spread = da.from_array(x, chunks)
    assert hd.log_likelihood(model, spread) == pytest.approx(model.log_likelihood(x), rel=1e-11)
    try:
        path = model.decode(x)
    except hs.ImpossibleObservationError as error:
        position = error.position
    else:
        assert_array_equal(hd.decode(model, spread).compute(), path)
        assert_allclose(hd.posterior(model, spread).compute(), model.posterior(x), atol=1e-9)
        return
    with pytest.raises(hs.ImpossibleObservationError) as caught:
        hd.decode(model, spread)
    assert caught.value.position == position


@pytest.mark.parametrize("seed", range(60))
def test_chunks_change_no_answer(here, seed, block_steps):
    block_steps([64, 1 << 20][seed % 2])
    model, x, _ = random_case(seed)
    check_like_one_machine(model, x, max(len(x) // (1 + seed % 7), 1))


def test_a_fit_over_chunks_or_a_bag_is_the_fit_of_one_machine(here):
    model = example_3()
    x = model.sample(9000, 0)[0]
    x[::50] = np.nan
    parts, steps = np.split(x, 9), {"init": model, "max_iter": 3, "tol": 0}
    for spread, whole in (
        (da.from_array(x, 1000), x),
        (db.from_sequence(parts, npartitions=4), parts),
    ):
        found, expected = hd.fit(spread, **steps), hs.fit(whole, **steps)
        assert_allclose(found.history, expected.history, rtol=1e-11)
        assert found.bic == pytest.approx(expected.bic)
    assert hd.fit(da.from_array(x, 3000), 2).log_likelihood == pytest.approx(
        hs.fit(x, 2).log_likelihood, abs=1e-3
    )


@pytest.mark.parametrize("letters", [None, "abcd"])
def test_a_fit_meets_every_symbol(here, letters):
    x = sticky(hs.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]])).sample(400_000, 0)[0]
    x[250_007] = 3
    x = x if letters is None else np.array(list(letters))[x]
    found, expected = (
        call(data, 2, family="categorical")
        for call, data in ((hd.fit, da.from_array(x, 200_000)), (hs.fit, x))
    )
    assert found.model.emissions.n_symbols == 4
    assert found.log_likelihood == pytest.approx(expected.log_likelihood, abs=0.01)


def test_collections_keep_their_form_and_name_their_faults(here):
    model, parts = example_3(), [np.array([3.0, 10]), np.zeros(0), np.array([10.0])]
    paths = hd.decode(model, db.from_sequence(parts, npartitions=2)).compute()
    assert [path.tolist() for path in paths] == [[0, 1], [], [1]]
    assert_allclose(hd.posterior(model, parts)[0].compute(), model.posterior(parts[0]))
    parts.append(np.array([1, np.inf]))
    with pytest.raises(hs.ObservationError, match=r"x\[3\]\[1\] is inf"):
        hd.log_likelihood(model, parts)
    with pytest.raises(hs.ObservationError, match=r"x.partitions\[1\]\[1\]\[1\] is inf"):
        hd.log_likelihood(model, db.from_sequence(parts, npartitions=2))
    with pytest.raises(ValueError, match=r"shape \(9000, 2\)"):
        hd.decode(model, da.zeros((9000, 2), chunks=1000))
    with pytest.raises(ValueError, match="x is empty"):
        hd.fit(da.zeros(0), 2)


def test_on_a_cluster(cluster):
    slow = sticky(hs.Categorical([[0.5, 0.5], [0.49, 0.51]]), 1 - 1e-6)
    with dask.config.set(scheduler=cluster):
        for model in (gc_model(), slow):
            check_like_one_machine(model, model.sample(200_000, 0)[0], 40_000)
        model = example_1()
        parts = [model.sample(50 + seed, seed)[0] for seed in range(5)]
        futures = cluster.scatter(parts)
        assert_allclose(hd.log_likelihood(model, futures), model.log_likelihood(parts))
        paths = dask.compute(*hd.decode(model, futures, "kblock:2"))
        assert_array_equal(np.hstack(paths), np.hstack(model.decode(parts, "kblock:2")))


def test_a_worker_may_be_lost_in_mid_job(cluster, tmp_path):
    model, calls = example_3(), tmp_path / "calls"
    x = model.sample(80_000, 0)[0]

    def load(chunk):
        with open(calls, "a") as log:
            log.write(".")
        if calls.stat().st_size >= 12 and not (calls.parent / "lost").exists():
            (calls.parent / "lost").touch()
            os._exit(1)
        return chunk

    with dask.config.set(scheduler=cluster):
        spread = da.from_array(x, 10_000).map_blocks(load, meta=x[:0])
        assert_array_equal(hd.decode(model, spread).compute(), model.decode(x))
    assert (tmp_path / "lost").exists()


@pytest.mark.parametrize("kind", ["threads", "processes", "cluster"])
def test_executors_change_no_answer(kind, cluster):
    model = example_3()
    x = model.sample(2000, 0)[0]

    def work():
        return hs.fit(x, 2, n_starts=6).model, repr(hs.asymptotic_risks(model, n=300_000))

    build = {
        "threads": lambda: ThreadPoolExecutor(2),
        "processes": lambda: ProcessPoolExecutor(2, multiprocessing.get_context("spawn")),
        "cluster": cluster.get_executor,
    }
    with build[kind]() as executor, hs.config(executor=executor):
        found = work()
    assert found == work()


def test_mapped_arrays_take_bounded_memory(tmp_path):
    model, n = example_3(), 24_000_000
    x = np.lib.format.open_memmap(tmp_path / "x.npy", "w+", np.float32, (n,))
    x.reshape(24, -1)[:] = model.sample(n // 24, 0)[0]
    path = np.lib.format.open_memmap(tmp_path / "path.npy", "w+", np.int8, (n,))
    tracemalloc.start()
    with hs.config(backend="auto", threads=2):
        model.decode(x, out=path), model.log_likelihood(x)
        result = hs.fit(x, 2, tol=1)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < 64 << 20 < x.nbytes
    assert_allclose(result.model.emissions.means, [3, 10], atol=0.05)
    assert_array_equal(path[:100_000], model.decode(x[:200_000])[:100_000])


def test_positions_past_two_to_the_31():
    model, n = sticky(hs.Categorical([[0.5, 0.5], [0.5, 0.5]])), 2**31 + 9
    x = np.broadcast_to(np.uint8(0), n)
    with hs.config(backend="auto"):
        found = model.log_likelihood(x, revealed={n - 1: 1})
    assert found == pytest.approx((n + 1) * np.log(0.5), abs=1e-3)


@pytest.mark.filterwarnings("ignore:.*fork.*:DeprecationWarning")
def test_a_model_that_has_run_on_threads_works_after_a_fork():
    model = example_3()
    x = model.sample(2_000_000, 0)[0]
    with hs.config(threads=2):
        expected = model.log_likelihood(x)
        child = multiprocessing.get_context("fork").Process(
            target=lambda: os._exit(model.log_likelihood(x) != expected)
        )
        child.start()
    child.join(60)
    assert child.exitcode == 0


@pytest.mark.parametrize(
    "emissions",
    [
        hs.Gaussian([0, 2], 1),
        hs.Poisson([1, 4]),
        hs.Categorical([[0.8, 0.2], [0.3, 0.7]]),
        hs.Precomputed(),
    ],
    ids=repr,
)
@pytest.mark.parametrize("length", [20, 3000])
def test_data_may_arrive_unaligned(emissions, length):
    model, rng = hs.HMM([[0.9, 0.1], [0.2, 0.8]], emissions), np.random.default_rng(0)
    x = model.sample(length, rng)[0] if emissions.can_sample else rng.normal(size=(length, 2))
    moved = np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1).reshape(x.shape)
    assert_array_equal(model.decode(moved), model.decode(x))
    assert_array_equal(model.posterior(moved), model.posterior(x))
