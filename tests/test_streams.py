"""Streams against batch results."""

import pickle

import numpy as np
import pytest
from models import coarse_rows, example_1, example_3, gc_model, random_case, sticky
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs


def chunks_of(x, rng, mean):
    return np.split(x, np.sort(rng.integers(0, len(x) + 1, len(x) // mean)))


def streamed(stream, chunks):
    return np.concatenate([*map(stream.push, chunks), stream.close()])


def tied_case(seed):
    rng = np.random.default_rng(seed)
    n_states = rng.integers(1, 6)
    emissions = hs.Categorical(coarse_rows(rng, n_states, 3))
    model = hs.HMM(coarse_rows(rng, n_states, n_states), emissions, coarse_rows(rng, n_states))
    return model, model.sample(rng.integers(1, 25), rng)[0], rng


def test_viterbi_on_small_models_with_zeros_and_ties(engine):
    for seed in range(200 if engine == "python" else 2000):
        model, x, rng = tied_case([len(engine), seed])
        assert_array_equal(streamed(model.stream(), chunks_of(x, rng, 2)), model.decode(x))


def test_viterbi_on_long_chunks_of_any_model(engine, block_steps):
    block_steps(2000)
    for seed in range(4 if engine == "python" else 60):
        model, x, _ = random_case(seed, longest=6000)
        if model.log_likelihood(x) > -np.inf:
            chunks = chunks_of(x, np.random.default_rng(seed), [30, 900, 9000][seed % 3])
            assert_array_equal(streamed(model.stream(), chunks), model.decode(x))


def test_states_come_as_soon_as_they_are_final(engine):
    model = example_3()
    x, stream = model.sample(300, 0)[0], model.stream()
    found, counts = hs.find_nodes(model, x), np.cumsum([len(stream.push(value)) for value in x])
    assert_array_equal(counts, np.searchsorted(found.position + found.order, range(300), "right"))


@pytest.mark.parametrize(
    "decoder", ["pmap", "pvd", "kblock:2", "admissible-pmap", hs.Hybrid(1, 0, 0.5, 1, log=False)]
)
def test_other_decoders_on_small_models(engine, decoder):
    for seed in range(15 if engine == "python" else 120):
        model, x, rng = tied_case([len(engine), seed])
        paths = [streamed(model.stream(decoder), chunks_of(x, rng, 3)), model.decode(x, decoder)]
        if decoder == "pmap":
            assert_array_equal(*paths)
        ours, batch = (model.risks(x, path) for path in paths)
        objective = {
            "pvd": lambda r: r.log_marginal,
            "kblock:2": lambda r: r.log_block,
            "pmap": lambda r: r.error_rate,
            "admissible-pmap": lambda r: r.error_rate + (not r.admissible),
        }.get(decoder, lambda r: r.error_rate + 0.5 * r.prior_error_rate + r.prior_log_path)
        assert objective(ours) == pytest.approx(objective(batch), abs=1e-8)


@pytest.mark.parametrize(
    "decoder", ["pmap", "hybrid", hs.Labels([0, 1, 1]), hs.PMAP([[0, 1, 4], [1, 0, 1], [2, 1, 0]])]
)
def test_other_decoders_keep_up_with_long_data(decoder):
    model = example_1().replace(emissions=hs.Gaussian([0, 1, 2], 2))
    x, stream = model.sample(30_000, 0)[0], model.stream(decoder)
    early = [stream.push(chunk) for chunk in chunks_of(x, np.random.default_rng(0), 2000)]
    assert stream.n_final > 29_500
    assert_array_equal(np.concatenate([*early, stream.close()]), model.decode(x, decoder))


@pytest.mark.parametrize("decoder", ["viterbi", "pmap", "kblock:2"])
def test_a_chain_that_never_forgets(engine, decoder):
    model = hs.HMM([[0, 1], [1, 0]], hs.Categorical([[0.5, 0.5, 0], [0.5, 0.25, 0.25]]))
    stream = model.stream(decoder)
    assert sum(len(stream.push([0] * size)) for size in (1, 700, 1, 3)) == 0
    assert_array_equal(stream.push(2), model.decode([0] * 705 + [2], decoder))


@pytest.mark.parametrize("decoder", ["viterbi", "pmap", "kblock:2"])
def test_a_greatest_delay(decoder):
    model = example_1().replace(emissions=hs.Gaussian([0, 1, 2], 4))
    x, stream, states, forced = (
        model.sample(1500, 0)[0],
        model.stream(decoder, max_delay=12),
        [],
        [],
    )
    for chunk in [*chunks_of(x, np.random.default_rng(0), 3), None]:
        states += [*(stream.close() if chunk is None else stream.push(chunk))]
        forced += [*stream.forced]
        assert stream.n_seen - stream.n_final <= 12
    is_wrong = states != model.decode(x, decoder)
    assert is_wrong.any()
    assert not all(forced)
    assert not (is_wrong & ~np.array(forced)).any()


@pytest.mark.parametrize("decoder", ["viterbi", "pmap", "pvd"])
def test_a_rejected_chunk_and_a_pickle_change_nothing(engine, decoder, block_steps):
    block_steps(600)
    model = example_1().replace(
        emissions=hs.Categorical([[0.6, 0.4, 0], [0.5, 0.5, 0], [0.4, 0.6, 0]])
    )
    x, stream = model.sample(900, 0)[0], model.stream(decoder)
    states = [*stream.push(x[:99]), *stream.push(x[99])]
    for bad, error in ((2, hs.ImpossibleObservationError), (7, hs.ObservationError)):
        for good in (0, 1300):
            with pytest.raises(error, match=rf"chunk\[{good}\]") as caught:
                stream.push(np.array([1] * good + [bad]))
            assert caught.value.position == 100 + good
    stream = pickle.loads(pickle.dumps(stream))
    assert_array_equal(
        [*states, *streamed(stream, [x[100:], []])], streamed(model.stream(decoder), [x])
    )
    with pytest.raises(ValueError, match="closed"):
        stream.push(x[0])


@pytest.mark.parametrize(
    ("model", "x"),
    [
        (gc_model(), "ACGNTTgc"),
        (sticky(hs.Poisson([1, 3])), [0, 5, 900, 1, 36, 37, 2]),
        (sticky(hs.Gaussian([0, 2], 1)), [0.1, np.nan, 3, np.float32(1), 2.5]),
        (sticky(hs.Gaussian([[0, 0], [2, 2]], 1)), np.array([[0, 1], [3, 2], [np.nan, 2.0]])),
        (
            sticky(hs.Categorical([[0.9, 0.1], [0.2, 0.8]], ["sun", "rain"])),
            ["sun", "rain", "rain"],
        ),
    ],
)
def test_one_observation_at_a_time(engine, model, x):
    assert_array_equal(streamed(model.stream(), x), model.decode(x))
    assert_array_equal(
        streamed(model.stream(), [x[i : i + 1] for i in range(len(x))]), model.decode(x)
    )


def test_finished_segments():
    model = example_1()
    x = model.sample(5000, 0)[0]
    found, batch = list(model.stream().segments(np.array_split(x, 700))), model.segment(x)
    assert_array_equal(np.transpose(found)[:3], [batch.start, batch.stop, batch.state])


def test_filter(engine):
    model = example_1()
    x, stream = model.sample(2000, 0)[0], model.stream_filter()
    rows = [stream.push(chunk) for chunk in chunks_of(x, np.random.default_rng(0), 50)]
    assert_allclose(np.concatenate(rows), model.filter(x), atol=1e-11)
    assert stream.log_likelihood == pytest.approx(model.log_likelihood(x), rel=1e-13)


@pytest.mark.parametrize("options", [{"lag": 0}, {"lag": 7}, {"tolerance": 1e-3}])
def test_the_smoother_keeps_its_bound(engine, options):
    model = example_1()
    x, stream = model.sample(300, 1)[0], model.stream_posterior(**options)
    parts = [stream.push(x[t : t + 5]) for t in range(0, 300, 5)]
    assert 100 < sum(len(part.bound) for part in parts) <= 300 - options.get("lag", 1)
    probabilities, bound = map(np.concatenate, zip(*parts, stream.close(), strict=True))
    errors = np.abs(probabilities - model.posterior(x)).sum(axis=1) / 2
    assert (errors <= bound + 1e-11).all()
    assert bound.max() <= options.get("tolerance", 1)


def test_forgetting_without_data_to_tell_states_apart():
    report = hs.forgetting(sticky(hs.Gaussian([0, 0], 1), 0.9))
    assert (report.rate, report.measured_rate) == pytest.approx((0.8, 0.8), abs=0.005)
    assert_allclose(report.data_bounds[:20], 0.5 * 0.8 ** np.arange(1, 21))


@pytest.mark.parametrize(
    "model", [example_3(), example_1(), example_1().replace(emissions=hs.Gaussian([0, 1, 2], 1))]
)
def test_forgetting_bounds_hold(model):
    report, x = hs.forgetting(model), model.sample(rng=0, lengths=[60] * 300)[0].reshape(300, 60)
    final = np.array(model.posterior(list(x)))[:, 10]
    assert report.measured_rate < report.rate < 1
    for lag in (0, 3, 20):
        errors = (
            np.abs(np.array(model.posterior(list(x[:, : 11 + lag])))[:, 10] - final).sum(axis=1) / 2
        )
        assert (errors.max() if report.is_sure else errors.mean()) <= report.bound(lag) + 1e-12
    lag = report.lag_for(1e-6)
    assert report.bound(lag) <= 1e-6 < report.bound(lag - 1)
    assert report.lag_for(1e-6, measured=True) < lag


def test_a_chunk_that_the_penalties_forbid_changes_nothing():
    model = sticky(hs.Categorical([[0.5, 0.5, 0], [0, 0.5, 0.5]]))
    stream = model.stream(hs.Hybrid(1, 1, pair_penalty=[[0, np.inf], [0, 0]]))
    early = stream.push([0, 0])
    with pytest.raises(ValueError, match="penalties"):
        stream.push([2, 2])
    assert [*early, *streamed(stream, [[1], np.ma.masked])] == [0] * 4


@pytest.mark.parametrize("decoder", ["pmap", "pvd"])
def test_an_undecided_stretch_of_many_blocks(decoder, block_steps):
    block_steps(16)
    model = sticky(hs.Gaussian([0, 0.5], 1), 0.98)
    x, stream = model.sample(300, rng=0)[0], model.stream(decoder)
    assert_array_equal(np.append(stream.push(x), stream.close()), model.decode(x, decoder))


def test_segments_wait_for_a_reader_that_stops_early():
    stream = sticky(hs.Gaussian([0, 2], 1)).stream()
    next(stream.segments([[-5, -5, 9, 9, -5, -5, 9]], close=False))
    assert [s.start for s in pickle.loads(pickle.dumps(stream)).segments([])] == [2, 4, 6]
