"""The forms that data may take, and the errors for those that it may not."""

import pickle

import numpy as np
import pandas as pd
import pytest
from models import gc_model, sticky
from numpy.testing import assert_array_equal

import hmmseg as hs
from hmmseg import sequences

NORMAL, COUNTS = sticky(hs.Gaussian([0, 2], 1)), sticky(hs.Poisson([0.5, 2]))
SYMBOLS = sticky(hs.Categorical([[0.7, 0.1, 0.1, 0.1], [0.1, 0.2, 0.3, 0.4]]))
PLANE = sticky(hs.Gaussian([[0, 0], [2, 1]], 1))
SCORED = hs.HMM([[0.9, 0.1], [0.1, 0.9]], hs.Precomputed())
X = np.array([0, 1, 0, 3, 2, 3, 3, 0, 0, 1])


def misaligned(x):
    return np.frombuffer(b"." + x.tobytes(), x.dtype, offset=1)


FORMS = {
    "list": list,
    "tuple": tuple,
    "series": lambda x: pd.Series(x, index=range(5, 15)),
    "frame": lambda x: pd.DataFrame({"x": x}),
    "nullable": lambda x: pd.Series(x, dtype="Int64"),
    "category": lambda x: pd.Series(x, dtype="category"),
    "column": lambda x: x[:, None],
    "column of lists": lambda x: x[:, None].tolist(),
    "strided": lambda x: np.repeat(x, 2)[::2],
    "reversed": lambda x: x[::-1].astype(float)[::-1],
    "read-only": lambda x: np.frombuffer(x.tobytes(), x.dtype),
    "misaligned integers": misaligned,
    "misaligned floats": lambda x: misaligned(x.astype(float)),
} | {
    dtype: lambda x, dtype=dtype: x.astype(dtype)
    for dtype in ["i1", "u1", "i2", "i4", "u8", "f2", "f4", ">f8", ">i4", "longdouble", "O"]
}


@pytest.mark.parametrize("form", FORMS)
def test_forms_of_one_sequence(engine, form):
    for model in (NORMAL, COUNTS, SYMBOLS):
        assert_array_equal(model.posterior(FORMS[form](X)), model.posterior(X))
        found, expected = (hs.fit(x, init=model, max_iter=1) for x in (FORMS[form](X), X))
        assert found.log_likelihood == pytest.approx(expected.log_likelihood, rel=1e-13)


def test_memory_mapped_input_and_output(engine, tmp_path):
    np.save(tmp_path / "x.npy", X.astype(np.float32))
    out = np.lib.format.open_memmap(tmp_path / "path.npy", "w+", np.int8, X.shape)
    NORMAL.decode(np.load(tmp_path / "x.npy", mmap_mode="r"), out=out)
    assert_array_equal(out, NORMAL.decode(X))


@pytest.mark.parametrize("model", [NORMAL, COUNTS, SYMBOLS])
def test_spellings_of_a_missing_value(engine, model):
    gapped = [None if value == 2 else value for value in X]
    expected = model.posterior(np.array(gapped, float))
    spelled = [[gap if value == 2 else value for value in X] for gap in ("", pd.NA)]
    for x in (gapped, *spelled, np.ma.masked_equal(X, 2), pd.Series(gapped, dtype="Int64")):
        assert_array_equal(model.posterior(x), expected)
    assert model.log_likelihood([np.nan] * 3) == pytest.approx(0, abs=1e-14)


def test_forms_of_several_columns(engine):
    x = np.column_stack([X, X[::-1]]).astype(float)
    x[3, 1] = np.nan
    frame = pd.DataFrame(x).astype("Int64")
    masked_rows = list(np.ma.array(np.nan_to_num(x, nan=99), mask=np.isnan(x)))
    for form in (
        masked_rows,
        x.tolist(),
        list(x),
        np.asfortranarray(x),
        frame,
        np.ma.masked_invalid(x),
    ):
        assert_array_equal(PLANE.posterior(form), PLANE.posterior(x))


def test_forms_of_text(engine):
    model, expected = gc_model(), gc_model().posterior([0, 1, np.nan, 2, 3])
    letters = list("ACNGT")
    for x in ("ACNGT", "acnGT", b"ACNGT", letters, np.array(letters), pd.Series(letters)):
        assert_array_equal(model.posterior(x), expected)
    assert_array_equal(model.posterior(pd.Series(["A", "C", None, "G", "T"])), expected)
    assert [len(path) for path in model.decode(["ACGT", "", "A"])] == [4, 0, 1]
    for symbols in (["sun", "rain", "fog", "snow"], "\u03b1\u03b2\u03b3\u03b4"):
        worded = SYMBOLS.replace(emissions=SYMBOLS.emissions.replace(symbols=symbols))
        assert_array_equal(worded.posterior([symbols[i] for i in X]), SYMBOLS.posterior(X))


@pytest.mark.parametrize("joined_bytes", [0, 1 << 20])
def test_lists_are_answered_with_lists(engine, joined_bytes, monkeypatch, block_steps):
    monkeypatch.setattr(sequences, "_JOINED_BYTES", joined_bytes)
    block_steps(32)
    parts = [[], X, X[:1], np.tile(X, 9).astype(np.float32), [], [3, 3]]
    for name in ("log_likelihood", "filter", "posterior", "decode"):
        call = getattr(NORMAL, name)
        for part, answer in zip(parts, call(parts), strict=True):
            np.testing.assert_allclose(answer, call(part), atol=1e-11)
    for i, (part, answer) in enumerate(zip(parts, NORMAL.segment(parts), strict=True)):
        alone = NORMAL.segment(part)
        assert_array_equal(
            [answer.start, answer.stop, answer.state], [alone.start, alone.stop, alone.state]
        )
        assert (answer.sequence == i).all()


def test_segments_stop_where_sequences_do():
    segments = NORMAL.segment([0, 0, -2, 4, 4], lengths=[2, 0, 3])
    assert (segments.start.tolist(), segments.stop.tolist()) == ([0, 2, 3], [2, 3, 5])
    assert (segments.state.tolist(), segments.sequence.tolist()) == ([0, 0, 1], [0, 2, 2])


@pytest.mark.parametrize("model", [NORMAL, PLANE, SYMBOLS, SCORED])
def test_no_observations(engine, model):
    assert model.log_likelihood([]) == 0
    assert model.posterior([]).shape == (0, 2)
    assert len(model.decode([], hs.Hybrid(1, 1))) == len(model.segment([])) == 0


@pytest.mark.parametrize(
    ("model", "x", "message"),
    [
        (NORMAL, [0, np.inf], r"x\[1\] is inf; give a finite"),
        (NORMAL, [[0, 1], [2, 1e200]], r"x\[1\]\[1\] is 1e\+200, too far"),
        (NORMAL, np.zeros((3, 2)), r"shape \(3, 2\); give shape \(n,\)"),
        (NORMAL, ["1", "two"], r"holds text"),
        (NORMAL, np.array(["1", "two"]), r"'two' at x\[1\]"),
        (NORMAL, [1.5, "?"], r"x\[1\] is '\?', and other entries are numbers"),
        (NORMAL, [1j], "complex"),
        (NORMAL, 3.0, "give an array"),
        (NORMAL, None, "give an array"),
        (PLANE, np.zeros((4, 3)), r"give shape \(n, 2\)"),
        (
            sticky(hs.Gaussian([[0, 0], [1, 1]], covariances=[np.eye(2)] * 2)),
            [[0, 1], [1e20, 0]],
            "too far",
        ),
        (PLANE, [[0, 1], [2]], "unequal length"),
        (PLANE, [[0, 1], [0, -np.inf]], r"x\[1\] is \[0.0, -inf\]"),
        (SYMBOLS, [0, 4], r"x\[1\] is 4; give a whole number from 0 to 3"),
        (SYMBOLS, np.array([0, -1], np.int8), r"x\[1\] is -1"),
        (SYMBOLS, np.array([0, 2**64 - 1], np.uint64), r"x\[1\] is 18446744073709551615"),
        (SYMBOLS, [0, 1.5], r"x\[1\] is 1.5"),
        (SYMBOLS, [np.nan, 4], r"x\[1\] is 4"),
        (SYMBOLS, "ACGT", "symbols="),
        (gc_model(), "ACXT", r"x\[2\] is 'X', which is not in symbols='ACGT'"),
        (gc_model(), "AC\u20acT", r"x\[2\] is '\u20ac'"),
        (COUNTS, [1, -1], r"x\[1\] is -1"),
        (COUNTS, [1e6, 0.5], r"x\[1\] is 0.5"),
        (COUNTS, [1, np.inf], r"x\[1\] is inf"),
        (SCORED, [[0, 0], [0, np.nan]], r"x\[1\] is \[0.0, nan\]"),
        (SCORED, [[0, np.inf]], r"x\[0\] is \[0.0, inf\]"),
        (SCORED, np.zeros((2, 3)), r"give shape \(n, 2\)"),
    ],
)
def test_bad_data_name_their_place(engine, model, x, message):
    for call in (model.log_likelihood, model.posterior, model.decode, model.segment):
        with pytest.raises(ValueError, match=message) as caught:
            call(x)
        assert not isinstance(caught.value, hs.ImpossibleObservationError)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"lengths": [4, 5]}, "add up to 9; make them add up to 10"),
        ({"lengths": [11, -1]}, r"lengths\[1\] is -1"),
        ({"lengths": [4.5, 5.5]}, r"lengths\[0\] is 4.5"),
        ({"lengths": [2**63 - 1, 2**63 - 1, 12]}, r"lengths\[0\] is 9"),
        ({"lengths": 10}, "give a flat list"),
        ({"decoder": "best"}, "choose from 'viterbi'"),
        ({"out": np.zeros(10)}, "int8 or int32"),
        ({"out": np.zeros(20, np.int32)[::2]}, "C-contiguous"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        NORMAL.decode(X, **options)


def test_out_may_not_be_the_input():
    x = np.zeros((5, 2))
    with pytest.raises(ValueError, match="overlaps"):
        SCORED.posterior(x, out=x)


def test_an_impossible_sequence_spoils_no_other(engine):
    model = sticky(hs.Categorical([[1, 0], [1, 0]]))
    assert model.log_likelihood([[0], [0, 0, 1], [0, 0]]) == pytest.approx([0, -np.inf, 0])
    with pytest.raises(hs.ImpossibleObservationError, match=r"x\[1\]\[2\]") as caught:
        model.decode([[0], [0, 0, 1]])
    copy = pickle.loads(pickle.dumps(caught.value))
    assert (copy.sequence, copy.position, str(copy)) == (1, 2, str(caught.value))
