"""Asking for states, against decoding afresh."""

import pickle

import numpy as np
import pytest
from models import example_1, example_3, example_4, random_case
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs


def assert_fresh(inquiry, model, x, decoder="viterbi", lengths=None):
    known = {"lengths": lengths, "revealed": inquiry.revealed}
    risks = model.error_probability(x, inquiry.path, **known)
    assert_allclose(inquiry.error_probability, risks, rtol=0, atol=2e-9)
    if decoder == "pmap":
        assert_allclose(risks, 1 - model.posterior(x, **known).max(axis=1), rtol=0, atol=2e-9)
    else:
        assert_array_equal(inquiry.path, model.decode(x, decoder, **known))


@pytest.mark.parametrize("decoder", ["viterbi", "pmap"])
def test_local_updates_equal_decoding_afresh(engine, decoder):
    for seed in range(6 if engine == "python" else 60):
        model, x, lengths = random_case([len(engine), seed], longest=1500)
        try:
            truth = model.sample_paths(x, 1, seed, lengths=lengths)[0]
        except hs.ImpossibleObservationError:
            continue
        inquiry, rng = hs.Inquiry(model, x, decoder, lengths=lengths), np.random.default_rng(seed)
        inquiry.run(truth, 4)
        for position in rng.integers(len(x), size=6):
            states, known = set(rng.integers(model.n_states, size=2)), inquiry.revealed
            if position in known:
                continue
            if (
                model.log_likelihood(x, lengths=lengths, revealed=known | {position: states})
                > -np.inf
            ):
                inquiry.tell(position, states)
            else:
                with pytest.raises(hs.ImpossibleObservationError, match="cannot be in state"):
                    inquiry.tell(position, states)
                assert inquiry.revealed == known
        assert_fresh(inquiry, model, x, decoder, lengths)


@pytest.mark.parametrize("decoder", ["viterbi", "pmap", "kblock:2"])
def test_many_answers_in_long_data(decoder, block_steps):
    block_steps(3000)
    model = example_1()
    x, truth = model.sample(20_000, 0)
    inquiry = hs.Inquiry(model, x, decoder, revealed={5: int(truth[5])}).run(truth, 40)
    inquiry = pickle.loads(pickle.dumps(inquiry)).run(truth, 40 if ":" in decoder else 400)
    assert_fresh(inquiry, model, x, decoder)
    assert inquiry.ask() == inquiry.error_probability.argmax() == inquiry.shortlist(3)[0]


@pytest.mark.parametrize("model", [example_1(), example_3()])
def test_an_answer_reads_only_the_data_nearby(model, monkeypatch):
    x, truth = model.sample(300_000, 0)
    inquiry, source, sizes = hs.Inquiry(model, x), type(model.emissions).source, []
    monkeypatch.setattr(
        type(model.emissions), "source", lambda self, x: sizes.append(len(x)) or source(self, x)
    )
    inquiry.run(truth, 100)
    assert sum(sizes) < len(x)
    assert_fresh(inquiry, model, x)


@pytest.mark.parametrize("count", [0, 2, 50])
def test_a_shortlist_from_a_long_sequence(count):
    inquiry = hs.Inquiry(example_3(), example_3().sample(6000, 0)[0])
    expected = np.argsort(-inquiry.error_probability, kind="stable")[:count]
    assert inquiry.shortlist(count) == expected.tolist()


def test_asking_ends_when_all_is_told_or_skipped():
    x, truth = example_3().sample(6, 0)
    inquiry = hs.Inquiry(example_3(), x).run(lambda at: None if at == 2 else truth[at], 99)
    assert (inquiry.ask(), inquiry.shortlist(5), list(inquiry.revealed)) == (
        None,
        [],
        [0, 1, 3, 4, 5],
    )
    with pytest.raises(hs.ImpossibleObservationError):
        inquiry.tell(0, 1 - truth[0])
    assert hs.Inquiry(example_3(), []).ask() is None


@pytest.mark.parametrize(
    ("rule", "expected", "stderr"),
    [
        ("random", 0.1043, 0.0023),
        ("point-risk", 0.1161, 0.0026),
        ("window", 0.1016, 0.0021),
        ("iterative", 0.0749, 0.002),
    ],
)
def test_published_error_rates_after_20_reveals(rule, expected, stderr):
    curve = hs.budget_curve(example_1(), 2000, [0, 20], rule=rule, n_runs=300)
    gaps = np.abs(curve.error_rate - [0.1385, expected])
    assert (gaps < 3 * np.hypot(curve.stderr, [0.003, stderr])).all()


@pytest.mark.parametrize(
    ("at", "to", "redecoded", "overwritten", "at_word"),
    [
        ("random", "opposite", 0.01527, 0.01298, 0.57062),
        ("random", "truth", -0.01646, -0.01542, 0.55777),
        ("word", "opposite", -0.00827, -0.00827, 0.40551),
        ("word", "truth", -0.02603, -0.02603, 0),
    ],
)
def test_example_5(at, to, redecoded, overwritten, at_word):
    model = example_4(0.41)
    x, truth = model.sample(10**6, 0)
    base, options = np.mean(model.decode(x) != truth), {"at": at, "to": to}
    assert base == pytest.approx(0.35203, abs=0.002)
    for share, redecode, change in (
        (0.2, True, redecoded),
        (1, False, overwritten),
        (1, True, redecoded),
    ):
        wrong = hs.intervene(model, x, truth, "141", share, redecode=redecode, **options) != truth
        assert wrong.mean() - base == pytest.approx(share * change, abs=0.001)
    is_centre = (x[:-2] == 0) & (x[1:-1] == 3) & (x[2:] == 0)
    assert wrong[1:-1][is_centre].mean() == pytest.approx(at_word, abs=0.012)


def test_repair_lifts_the_least_probable_states(engine):
    model = example_1()
    x = model.sample(1500, 0)[0]
    before = model.error_probability(x, model.decode(x))
    repaired = hs.repair_viterbi(model, x, 0.2)
    assert repaired.error_probability.max() <= 0.8 < before.max()
    assert_fresh(repaired, model, x)


def test_repair_lowers_the_error_rate_of_long_data():
    model = example_1()
    x, truth = model.sample(100_000, 0)
    assert np.mean(hs.repair_viterbi(model, x, 0.2).path != truth) < np.mean(
        model.decode(x) != truth
    )


def test_positions_known_only_in_part_stay_open_and_the_data_are_copied():
    model = example_1()
    x, truth = model.sample(300, 0)
    revealed, copy = {at: {state, (state + 1) % 3} for at, state in enumerate(truth)}, x.copy()
    inquiry = hs.Inquiry(model, copy, revealed=revealed)
    copy[:] = 0
    assert len(inquiry.shortlist(999)) == 300
    assert_fresh(inquiry.run(truth, 3), model, x)
