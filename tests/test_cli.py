import gzip
import subprocess
import sys

import numpy as np
import pytest
from models import sticky

import hmmseg as hs
from hmmseg.cli import main


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    rng = np.random.default_rng(0)
    at, gc = ("".join(rng.choice(list(letters), 200)) for letters in ("AT", "GC"))
    text = f">one x\n{at}\n{gc.lower()}\n>none\n>two\n{gc}NNR{gc}\n"
    (tmp_path / "g.fa.gz").write_bytes(gzip.compress(text.encode()))
    values = np.repeat([0, 9, 0], 10) + rng.normal(size=30)
    rows = [f"{1990 + i},{value}" for i, value in enumerate(values)]
    (tmp_path / "t.csv").write_text("\n".join(["year,level", *rows]))
    sticky(hs.Poisson([1, 2])).save("counts.json")


def rows_of(capsys, command):
    assert main(command.split()) == 0
    return [line.split("\t") for line in capsys.readouterr().out.splitlines()]


def test_fasta(capsys):
    rows = rows_of(capsys, "segment g.fa.gz --states 2 --save-model m.json")
    assert [row[:4] for row in rows] == [
        ["sequence", "start", "stop", "state"],
        ["one", "0", "200", "0"],
        ["one", "200", "400", "1"],
        ["two", "0", "403", "1"],
    ]
    assert hs.load("m.json").emissions.symbols == "ACGT"
    assert rows_of(capsys, "segment g.fa.gz --model m.json") == rows


def test_unknown_bases_are_missing_under_a_model_that_does_not_say_so(capsys):
    sticky(hs.Categorical([[0.4, 0.1, 0.1, 0.4], [0.1, 0.4, 0.4, 0.1]], "acgt")).save("m.json")
    assert rows_of(capsys, "segment g.fa.gz --model m.json")[-1][:4] == ["two", "0", "403", "1"]


def test_n_is_a_residue_in_a_protein(tmp_path, capsys):
    (tmp_path / "p.faa").write_text(">p\n" + "MKNLLEX" * 9)
    rows_of(capsys, "segment p.faa --states 1 --save-model m.json")
    assert hs.load("m.json").emissions.symbols == "EKLMN"


def test_table(capsys):
    rows = rows_of(capsys, "segment t.csv --position year --states 2 --decoder pmap")
    assert [row[3:4] + row[5:] for row in rows[1:]] == [
        ["0", "1990", "1999"],
        ["1", "2000", "2009"],
        ["0", "2010", "2019"],
    ]


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("segment absent.csv --states 2", "absent.csv: No such file"),
        ("segment t.csv --states 2", "choose with --columns"),
        ("segment t.csv --states 2 --output t.csv", "would overwrite"),
        ("segment t.csv --states 2 --output o.csv --save-model o.csv", "would overwrite"),
        ("segment t.csv --states 2 --output o.xls", "end its name"),
        ("segment t.csv --model t.csv", "not JSON"),
        ("segment t.csv --columns level --model counts.json", "t.csv: data row 1 is"),
        ("segment t.csv --columns level year --model counts.json", "model of 1 column"),
        ("segment g.fa.gz --model counts.json", "cannot read FASTA"),
        ("segment g.fa.gz --states 2 --family poisson", "needs numbers"),
    ],
)
def test_failures_end_with_one_clear_line(command, message, capsys):
    assert main(command.split()) == 1
    out, err = capsys.readouterr()
    assert out == ""
    assert err.splitlines()[-1].startswith("hmmseg: error: ")
    assert message in err.splitlines()[-1]


def test_a_reader_may_leave_early(tmp_path):
    (tmp_path / "long.fa").write_text(">a\n" + "AC" * 50_000)
    sticky(hs.Categorical(np.eye(2), "AC")).save("m.json")
    command = [sys.executable, "-m", "hmmseg", "segment", "long.fa", "--model", "m.json"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        assert process.stdout.readline().startswith(b"sequence")
        process.stdout.close()
        assert b"Error" not in process.stderr.read()


def test_spellings_of_several_columns(capsys):
    rows = rows_of(capsys, "segment t.csv --states 2 --columns year level")
    assert rows_of(capsys, "segment --states 2 --columns year,level t.csv") == rows


def test_info(capsys):
    assert [row[0].split()[0] for row in rows_of(capsys, "info")] == [
        "hmmseg",
        "backend:",
        "instruction",
        "threads:",
    ]
