import gzip
import os
import signal
import sys
import threading

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from hmmseg.io import _table, read

NAN = np.nan
CLEAN = "year,flow\n1871,1.5\n1872,NA\n1873,-20\n"


@pytest.fixture
def load(tmp_path):
    def load(content, name="river.csv", **options):
        path = tmp_path / name
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return read(path, **options)

    return load


def test_clean_table(load):
    data = load(CLEAN, position="year")
    assert data.values.dtype == np.float64
    assert data.lengths.tolist() == [3]
    assert (data.names, data.columns, data.position_name) == (("river",), ("flow",), "year")
    assert data.locate(2).endswith("data row 3")
    assert "1 missing value" in data.notes[-1]


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN.upper(),
        "\ufeff" + CLEAN,
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", "\r\n", 2),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace(",", " , "),
        CLEAN.replace(",", "    ").replace("\n", " \n  "),
        CLEAN.replace("\n", ",\n"),
        CLEAN.replace("NA", ""),
        CLEAN.replace("NA", "nan"),
        CLEAN.replace("-", "\u2212"),
        CLEAN.replace("1.5", '"1,5"'),
        CLEAN.replace("1.5", ' "1.5"'),
        CLEAN.replace("\n", '\n\n,\n  \n,,,\n"",""\n'),
        "The Nile\n" + CLEAN,
        "The Nile,\n,\n" + CLEAN,
        "The Nile, Aswan\n\n" + CLEAN,
        "# a, b, c\n# d, e\n" + CLEAN,
        "Nile, 1871\nAswan, 1873\n" + CLEAN.replace(",", ";").replace(".", ","),
    ],
)
def test_ways_to_save_one_table(load, text):
    data = load(text, position=" Year")
    assert_array_equal(data.values, [1.5, NAN, -20])
    assert data.positions.tolist() == ["1871", "1872", "1873"]


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("1\n2\n3", {}, [1, 2, 3]),
        ("7", {}, [7]),
        ("NA\n2\n", {}, [NAN, 2]),
        ("\n1\n\n \n2\n\n\n", {}, [1, NAN, NAN, 2]),
        ('v\n\n1\n""\n', {}, [NAN, 1, NAN]),
        ("flow, in m3\n1\n2\n", {}, [1, 2]),
        ("Title\n\nv\n1\n", {}, [1]),
        ("sep=,\nv\n1\n", {}, [1]),
        ("Title\nv\n1\n", {"columns": ["v"]}, [1]),
        ("Title\nv\n1\n", {"skip_rows": 1}, [1]),
        ("v\n1,5\n2\n", {"decimal": ","}, [1.5, 2]),
        ("1,5\n2,25\n", {"decimal": ","}, [1.5, 2.25]),
        ("v\n1,234\n2\n", {"decimal": "."}, [1234, 2]),
        ("1,5\n2,25\n", {"sep": ",", "columns": ["column2"]}, [5, 25]),
        ("a,b\n1,234\n", {"decimal": ".", "columns": ["b"]}, [234]),
        ("a;1,5\nb;2,5\n", {}, [1.5, 2.5]),
        ("k,v\na;b,1.5\nc;d,2\n", {}, [1.5, 2]),
        ("k\tv\na\t1,234.5\nb\t1 000\n", {"sep": "tab"}, [1234.5, 1000]),
        ("k;v\na;1.234,5\nb;1,234\n", {}, [1234.5, 1.234]),
        ("k;v\na;1.234\nb;0.125\n", {}, [1.234, 0.125]),
        ("k,v\n2020-01-01,1e-3\n2020-01-02,+.5\n", {}, [0.001, 0.5]),
        ('k,v\n"a,\nb",1\n5" pipe,2\n', {}, [1, 2]),
        ("t,405,488\n0,1,2\n", {"columns": ["488", "405"]}, [[2, 1]]),
        ('"it\'s ""x""",b\n1,2\n', {"columns": ['it\'s "x"']}, [1]),
    ],
)
def test_values(load, text, options, expected):
    assert_array_equal(load(text, **options).values, expected)


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("", {}, "no data"),
        ("a,b\n", {}, "no data below the header"),
        (CLEAN, {}, "--columns among 'year', 'flow'"),
        (CLEAN.replace("1.5", "1..5"), {}, "--columns among"),
        (CLEAN, {"columns": ["rain"]}, "no column 'rain'.*'year', 'flow'"),
        (CLEAN, {"columns": ["flow", "FLOW"]}, "repeats a column"),
        (CLEAN, {"sep": "ab"}, "--sep 'ab'"),
        (CLEAN, {"decimal": ";"}, "--decimal ';'"),
        (CLEAN, {"skip_rows": -1}, "--skip-rows -1"),
        (CLEAN, {"skip_rows": 9}, "no data after --skip-rows 9"),
        (CLEAN, {"encoding": "klingon"}, "--encoding 'klingon'"),
        (CLEAN + "1874\n", {}, "line 5, '1874', does not have 2 cells"),
        ("T\n" + CLEAN + "\n1874,1,5\n", {}, "line 7, '1874,1,5'"),
        (CLEAN + '1874,"1\n1875,2\n', {}, "quotes"),
        (CLEAN + "Total,3\n", {}, "data row 4.*'Total'.*footer"),
        (CLEAN + "Source: Cobb,\n", {}, "footer"),
        ("a,a\n1,2\n", {"columns": ["a"]}, "2 columns are named 'a'"),
        ("a,b\nx,1,2\ny,3,4\n", {}, "line 1 has 2 names but line 2"),
        ("v\n1,5\n2,5\n", {}, "'1,5'.*--decimal.*--sep"),
        ("1,5\n2,5\n", {"columns": ["column1"]}, "'1,5'.*--decimal.*--sep"),
        ("k;v\na;7\nb;1,234\n", {}, "data row 2.*either 1234 or 1.234.*--decimal"),
        ("k;v\na;1.234\n", {}, "either 1.234 or 1234"),
        ("k;v\na;1.5\nb;2,5\nc;3.5\n", {}, "data row 2.*'2,5'"),
        ("v\noops\n1\n", {}, "data row 1, column 'v': 'oops'"),
        ("inf\n1\n", {}, "data row 1.*'inf'"),
        ("v\n1\n1e999\n", {}, "data row 2.*'1e999'"),
        ("v\n1\n1_0\n", {}, "data row 2.*'1_0'"),
        ("v\nNA\n", {}, "only missing"),
        ("k,v\na,1\n,2\n", {"by": "k"}, "data row 2.*--by"),
        (">chr1\nACGT\n", {}, "looks like FASTA"),
        ("d\xe9bit\n1\n".encode("cp1252"), {}, "--encoding"),
        (CLEAN.encode("utf-16-le"), {}, "--encoding"),
    ],
)
def test_refusals(load, text, options, message):
    with pytest.raises(ValueError, match=r"river\.csv: .*" + message) as caught:
        load(text, **options)
    assert "\n" not in str(caught.value)


def test_groups_keep_first_appearance_and_file_order(load):
    data = load("id,t,v\n02,05,1\n2,1,2\n02, 04 ,3\nNA,1,4\n2,2,\n", by="ID", position="t")
    assert data.names == ("02", "2", "NA")
    assert data.lengths.tolist() == [2, 2, 1]
    assert_array_equal(data.values, [1, 3, 2, NAN, 4])
    assert data.positions.tolist() == ["05", "04", "1", "2", "1"]
    assert data.locate(1).endswith("data row 3")
    assert "backward 1 time, first at data row 3" in data.notes[-1]


def test_notes_say_what_was_assumed(load):
    notes = "\n".join(load("Title\nk;v\na;1,5\n;\nb;2\n").notes)
    for words in ("separator ';'", "1 title row", "1 empty row", "decimal commas"):
        assert words in notes
    assert "1 empty line in the column as missing" in "".join(load("1\n\n2\n").notes)


def test_long_column_keeps_order_gaps_and_a_late_decimal(load):
    expected = np.append(np.tile([123456, NAN, NAN], 700_000), 1.5)
    assert_array_equal(load("123456\n\n\n" * 700_000 + "1.5\n").values, expected)


def test_long_table_keeps_order_within_groups(load):
    rows = np.arange(600_000)
    data = load("g,v\n" + "".join(f"group{i % 3},{i}\n" for i in rows.tolist()), by="g")
    assert_array_equal(data.values, rows.reshape(-1, 3).T.ravel())


@pytest.mark.parametrize("encoding", ["utf-16", "cp1252"])
def test_encoding(load, encoding):
    assert load("d\xe9bit\n1\n".encode(encoding), encoding=encoding).columns == ("d\xe9bit",)


def test_gzip(load):
    packed = gzip.compress(b"v\n1\n2\n")
    data = load(packed, "a.b.TSV.GZ")
    assert (data.names, data.values.tolist()) == (("a.b",), [1, 2])
    with pytest.raises(ValueError, match="not a whole gzip file"):
        load(packed[:-6], "cut.csv.gz")


def test_file_name_is_plain_text(load):
    load("9\n", "it's a.csv")
    assert load("1\n", "it's [a].csv").values.tolist() == [1]


def test_missing_file(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent\.csv"):
        read(tmp_path / "absent.csv")


@pytest.mark.parametrize(("package", "name"), [("duckdb", "a.csv"), ("dnaio", "a.fa")])
def test_missing_library(load, monkeypatch, package, name):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(ImportError, match=r'pip install "hmmseg\[cli\]"'):
        load("1\n", name)


@pytest.mark.skipif(os.name != "posix", reason="sends a signal")
def test_ctrl_c_stops_a_query(load, monkeypatch):
    def count_without_end(cells):
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        cells.rows("SELECT max(hash(range)) FROM range(100_000_000_000)")

    monkeypatch.setattr(_table, "_count_rows", count_without_end)
    handler = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            load(CLEAN)
    finally:
        signal.signal(signal.SIGINT, handler)
