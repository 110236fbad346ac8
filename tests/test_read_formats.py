"""Parquet, bedGraph, NumPy and lists; several files; dates, labels and transforms."""

import shutil
import subprocess

import duckdb
import numpy as np
import pytest
from models import sticky
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs

NAN = np.nan
STEPS = sticky(hs.Gaussian([0, 9], 1))


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def load(content, name="a.csv", **options):
        (tmp_path / name).write_text(content)
        return hs.read(name, **options)

    return load


@pytest.mark.parametrize("text", ["1.5 NA -2 4", "1.5, NA, -2, 4,\n\n", "1,5;;-2;4\n"])
def test_a_list_on_one_line(load, text):
    assert_array_equal(load(text).values, [1.5, NAN, -2, 4])


def test_parquet(load):
    rows = "('x', DATE '2020-01-02', 0.1::DOUBLE / 3, true), ('x', DATE '2020-01-01', NULL, false)"
    duckdb.sql(f"COPY (FROM (VALUES {rows}) t(id, day, \"it's\", up)) TO 'a.parquet'")
    shutil.move("a.parquet", "a[1].parquet")
    data = hs.read("a[1].parquet", columns=["IT'S", "up"], by="id", position="day")
    assert_array_equal(data.values, [[0.1 / 3, 1], [NAN, 0]])
    assert (data.names, "go backward" in data.notes[-1]) == (("x",), True)
    with pytest.raises(ValueError, match="not a whole Parquet file"):
        load("1\n2\n", "b.parquet")


def test_numpy_files_are_mapped_and_never_unpickled(load):
    np.save("a.npy", np.arange(6, dtype=np.float32).reshape(3, 2))
    data = hs.read("a.npy", columns="column2")
    assert (data.values.tolist(), data.values.flags.owndata) == ([1, 3, 5], False)
    np.save("b.npy", np.array([{}], object))
    with pytest.raises(ValueError, match="NumPy file of numbers"):
        hs.read("b.npy")


@pytest.mark.parametrize("sep", ["\t", " "])
def test_bedgraph_keeps_its_coordinates(load, tmp_path, sep):
    rows = ["chr1 100 200 0", "chr1 200 300 9", "chr1 500 600 9", "chr2 0 50 0"]
    data = load("track type=bedGraph\n#\n" + "\n".join(rows).replace(" ", sep), "a.bedGraph")
    hs.write_segments("a.bed", data, STEPS.segment(data))
    expected = "chr1\t100\t200\t0\t1000\nchr1\t200\t600\t1\t1000\nchr2\t0\t50\t0\t1000\n"
    assert (tmp_path / "a.bed").read_text() == expected
    if shutil.which("bedtools"):
        assert subprocess.check_output(["bedtools", "sort", "-i", "a.bed"], text=True) == expected


@pytest.mark.parametrize(
    ("options", "spans"),
    [
        ({"position": "at"}, "10 31 40 41"),
        ({"bin_size": 5}, "0 15 15 20"),
        ({"position": "at", "bin_size": 10}, "10 40 40 50"),
    ],
)
def test_coordinates_of_a_table(load, options, spans):
    data = load("at,v\n20,0\n10,0\n30,0\n40,9\n", columns="v", **options)
    hs.write_segments("a.bed", data, STEPS.segment(data))
    assert np.loadtxt("a.bed", str, usecols=(1, 2)).ravel().tolist() == spans.split()


def test_several_files(load):
    load("id,v,s\nx,1,10\ny,2,\n", columns="v")
    load("S;V;ID\n9;-3;x\n", "b.csv", columns="v")
    data = hs.read(["a.csv", "b.csv"], columns="v", by="id", labels="s")
    assert (data.names, data.values.tolist()) == (("a:x", "a:y", "b:x"), [1, 2, -3])
    assert (data.label_names, data.labels.tolist()) == (("9", "10"), [1, -1, 0])
    with pytest.raises(ValueError, match=r"b\.csv: data row 1 is -3, which has no log"):
        hs.read(["a.csv", "b.csv"], columns="v", transform="log")
    load(">r\nAC\n", "c.fa")
    load("1\n2\n", "d.txt")
    with pytest.raises(ValueError, match="give files alike"):
        hs.read(["d.txt", "c.fa"])


def test_transforms_start_afresh_in_each_sequence(load):
    text = "id,v\na,1\na,2\nb,4\nb,12\n"
    assert_array_equal(load(text, by="id", transform="difference").values, [NAN, 1, NAN, 8])
    assert_allclose(load(text, by="id", transform="log-return").values, np.log([NAN, 2, NAN, 3]))


@pytest.mark.parametrize(
    "dates",
    [
        "2020-01-31|2020-02-01",
        "2020-01-31T23:00:00Z|2020-02-01T01:00:00Z",
        "31.01.2020|01.02.2020",
        "1/31/20 9:00 PM|2/1/20 1:00 AM",
        "31-Jan-20|01-Feb-20",
        "January 31, 2020|February 1, 2020",
        "2020/12|2021/01",
    ],
)
def test_dates_that_go_backward_are_reported(load, dates):
    early, late = dates.split("|")
    assert len(load(f"day;v\n{early};1\n{late};2\n", columns="v", position="day").notes) == 1
    assert (
        "go backward" in load(f"day;v\n{late};1\n{early};2\n", columns="v", position="day").notes[1]
    )


def test_day_and_month_in_doubt(load):
    text = "day,v\n01/02/2020,1\n02/01/2020,2\n"
    assert "--dates dmy" in load(text, position="day").notes[-1]
    assert [len(load(text, position="day", dates=order).notes) for order in ("dmy", "mdy")] == [
        2,
        1,
    ]


def test_words_and_letters(load):
    assert load("sky\nsun\nNA\nrain\n").values.tolist() == ["sun", "", "rain"]
    assert load("k\n1\nx\n", text="words").values.tolist() == ["1", "x"]
    data = load(
        "id,seq,ss\np,MKV,HHC\nq,AA,CC\n", columns="seq", labels="ss", by="id", text="letters"
    )
    assert (data.lengths.tolist(), data.labels.tolist()) == ([3, 2], [1, 1, 0, 0, 0])
    assert data.locate(4) == "a.csv: record q, letter 2"
    with pytest.raises(ValueError, match="has 1 labels for 2 letters"):
        load("seq,ss\nAA,C\n", columns="seq", labels="ss", text="letters")


def test_long_fasta_is_read_across_chunks(load):
    letters = "".join(np.random.default_rng(0).choice(list("ACGTacgt" * 2 + "R"), 700_000))
    lines = "\n".join(letters[at : at + 61] for at in range(0, len(letters), 61))
    data = load(f">a\n{lines}\n# remark\n{lines}\n>b\n{lines}", "a.fa")
    assert data.values.tobytes().decode() == letters.upper() * 3
    assert data.letter_counts == {c: 3 * letters.upper().count(c) for c in "ACGRT"}
    assert hs.fit(data, 1).model.emissions.symbols == "ACGT"
    with pytest.raises(ValueError, match="base 700001: '1'"):
        load(f">a\n{lines}1", "a.fa")


def test_one_name_typed_in_several_ways(load):
    rows = ["north,1,H", "North,2,h", "North.,3,High", "North,4,HIGH", "aB3x,5,High", "Ab3X,6,High"]
    data = load("\n".join(["site,v,s", *rows]), by="site", labels="s")
    assert (data.names, data.label_names) == (("North", "aB3x", "Ab3X"), ("H", "High", "h"))


def test_words_without_a_header_and_truth_values(load):
    assert len(load("sun\nrain\nsun\n")) == len(load("fog\nrain\nsun\n", no_header=True)) == 3
    assert_array_equal(load("up\nTrue\nNA\nFALSE\n").values, [1, NAN, 0])
    assert load("v,s\n1,0\n2,0.0\n3,1\n", labels="s").labels.tolist() == [0, 0, 1]


def test_bed_never_passes_rows_off_as_positions(load):
    data = load("at,v\n500,0\n,0\n", columns="v", position="at")
    with pytest.raises(ValueError, match="data row 2 has the position ''"):
        hs.write_segments("a.bed", data, STEPS.segment(data))


def test_python_reads_letters_as_the_command_line_does(load):
    model = sticky(hs.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]], "ACGT"))
    assert model.log_likelihood(load(">a\nACNR\n", "a.fa")) == pytest.approx(
        model.log_likelihood("AC")
    )
    with pytest.raises(ValueError, match="text='words'"):
        model.replace(emissions=model.emissions.replace(symbols="1234")).decode(load("1\n2\n"))
