"""The commands other than `segment`, and the ways into each decoder and method."""

import io
import json
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pandas as pd
import pytest
from families import MODELS
from models import example_1, example_3, gc_model, sticky
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs
from hmmseg.cli import main
from hmmseg.io._live import Rows

HMMSEG = [sys.executable, "-m", "hmmseg"]
STEPS = sticky(hs.Gaussian([0, 9], 1))


@pytest.fixture
def run(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    STEPS.save("steps.json")
    example_3().save("m.json")

    def run(command, stdin=b"", status=0):
        monkeypatch.setattr(
            sys, "stdin", SimpleNamespace(buffer=io.BufferedReader(io.BytesIO(stdin)))
        )
        try:
            assert main(command.split()) == status
        except SystemExit as ending:
            assert ending.code == status  # noqa: PT017
        out, err = capsys.readouterr()
        return err.splitlines()[-1] if status else out

    run("simulate --model m.json -n 300 --sequences 4 -o x.csv")
    return run


def table(text):
    return pd.read_csv(io.StringIO(text), sep="\t")


@pytest.mark.parametrize("name", [name for name in MODELS if name != "user"])
def test_each_family_is_simulated_and_fitted_again(run, name):
    emissions = MODELS[name].emissions
    MODELS[name].save("m.json")
    run("simulate --model m.json -n 400 -o x.npy")
    x = MODELS[name].sample(400, 0)[0]
    assert_array_equal(
        table(run("simulate --model m.json -n 400")).iloc[:, :-1].astype(np.float32),
        x.reshape(400, -1).astype(np.float32),
    )
    family = ",".join(part.family for part in getattr(emissions, "parts", [emissions]))
    full = " --covariance full" * (name == "full")
    run(f"fit x.npy --states 2 --starts 4 --family {family}{full} -o fit.json --plot fit.png")
    assert hs.load("fit.json").log_likelihood(x) > MODELS[name].log_likelihood(x) - 3
    assert run("info fit.json").startswith(f"2 states, {emissions.family} emissions")


@pytest.mark.parametrize(
    ("flags", "decoder"),
    [
        ("--decoder hybrid:1,3,0,0.5", hs.Hybrid(1, 3, 0, 0.5)),
        (
            "--decoder hybrid-sum:1,0.1 --loss [[0,1],[9,0]]",
            hs.Hybrid(1, 0.1, log=False, loss=[[0, 1], [9, 0]]),
        ),
        ("--loss [[0,1],[9,0]]", hs.PMAP([[0, 1], [9, 0]])),
        ("--decoder kblock-sum:3", hs.KBlock(3, log=False)),
        ("--decoder pvd --groups 1,0", hs.Labels([1, 0], "pvd")),
    ],
)
def test_each_decoder_and_the_output_by_position(run, flags, decoder):
    run(f"segment x.csv --columns value --by sequence --model m.json --per-position p.csv {flags}")
    data, found = hs.read("x.csv", columns="value", by="sequence"), pd.read_csv("p.csv")
    assert_array_equal(found["state"], example_3().decode(data, decoder))
    assert_allclose(found["p_0"], example_3().posterior(data)[:, int("groups" in flags)], rtol=1e-5)
    assert found["index"].tolist() == [*range(300)] * 4


def test_fitting_flags_are_those_of_python(run):
    flags = "--method va --train-decoder pmap --fixed transitions --tied variances --max-iter 3"
    run(f"fit x.csv --columns value --init m.json {flags} --corrections c.json -o fit.json")
    options = {"method": "va", "decoder": "pmap", "fixed": "transitions", "tied": "variances"}
    table = hs.CorrectionTable.load("c.json")
    expected = hs.fit(
        hs.read("x.csv", columns="value"), init=example_3(), max_iter=3, table=table, **options
    )
    assert (hs.load("fit.json"), len(table) > 0) == (expected.model, True)
    assert len(json.loads(run("fit x.csv --columns value --states 1:3"))["start"]) == 2


def test_labels_name_the_states_and_judge_the_decoders(run):
    rows = pd.read_csv("x.csv")
    rows["state"] = np.array(["low", "high"])[rows["state"]]
    rows.loc[::3, "state"] = None
    rows.to_csv("x.csv", index=False)
    reading = "x.csv --columns value --by sequence --labels state"
    found = table(run(f"segment {reading} --save-model named.json"))
    assert set(table(run("segment x.csv --columns value --model named.json"))["state"]) == {
        "low",
        "high",
    }
    rows[rows["state"] == "low"].to_csv("low.csv", index=False)
    for model in ("named.json", "m.json"):
        only = table(run(f"compare low.csv --columns value --labels state --model {model}"))
        assert only["accuracy"].min() > 0.6
    states = np.repeat(found["state"], found["stop"] - found["start"]).to_numpy()
    assert (states == rows["state"]).sum() == 800
    for model in ("--model m.json", ""):
        found = table(run(f"compare {reading} {model} --plot c.svg"))
        assert_allclose(found["accuracy"], 0.93, atol=0.03)


def test_analyze(run):
    example_1().save("m.json")
    text = run("analyze --model m.json -n 200000 --decoder viterbi --decoder pmap --plot a.pdf")
    for part in ("A1 holds", "a barrier of 18", "viterbi          0.1", "with impossible moves"):
        assert part in text
    STEPS.replace(transitions=np.eye(2)).save("m.json")
    assert "not available: model never leads" in run("analyze x.csv --columns value --model m.json")


@pytest.mark.parametrize(
    ("text", "flags"),
    [
        ("0\n0.5\nNA\n9\n9", ""),
        ("\ufefflevel\r\n0\r\n0.5\r\n\r\n9\r\n9\r\n\r\n", ""),
        ("day; Level\n1; 0\n2; 0,5\n;\n3;\n4; 9\n5; 9\n", "--columns level"),
        ('title\n"a, b",v\nx,0\n"y, z",0.5\nx,0\nx,9\nx,9\n', "--columns v --skip-rows 1"),
        ("A report\n\nday,v\n1,0\n2,0\n3,0\n4,9\n5,9\n", "--columns v"),
        ("0\n0,5\n0\n9\n9\n", "--decimal ,"),
    ],
)
def test_stream_reads_lines_as_people_write_them(run, text, flags):
    found = table(run(f"stream --model steps.json {flags}", text.encode()))
    assert found["state"].tolist() == [0, 1]
    assert found["stop"].tolist() in ([3, 5], [2, 5])


@pytest.mark.parametrize(
    ("text", "decimal", "values"),
    [
        ("1,234\n12,345.5\n7\n", ".", [1234, 12345.5, 7]),
        ("1.234\n12.345,5\n1,234\n", ",", [1234, 12345.5, 1.234]),
        ("1 234\n\u22121'234.5\n1,234,567\n1.234\n", None, [1234, -1234.5, 1234567, 1.234]),
    ],
)
def test_stream_reads_thousands(text, decimal, values):
    [(_, found)] = Rows(STEPS, None, None, decimal, 0, print).chunks([text])
    assert found.tolist() == values


@pytest.mark.parametrize(
    ("text", "values"),
    [
        ("a,1\nb,2\nTotal,3\n\n", [1, 2]),
        ("a,1\nmean,2\nb,3\n", [1, 2, 3]),
        ("sum,1\nsum,2\n", [1, 2]),
    ],
)
def test_stream_leaves_out_only_a_last_summary(text, values):
    said = []
    [(_, found)] = Rows(STEPS, ["v"], None, None, 0, said.append).chunks(["day,v\n" + text])
    assert found.tolist() == values
    assert ("left out" in said[-1]) == ("Total" in text)


@pytest.mark.parametrize(
    ("stdin", "model", "rows"),
    [
        (b"\xef\xbb\xbfv\r\n0\r\n0\r\n9\r\n", "steps", [["stdin", 0, 2, 0], ["stdin", 2, 3, 1]]),
        (b">one\nAA\nC\n", "letters", [["one", 0, 2, 0], ["one", 2, 3, 1]]),
    ],
)
def test_a_dash_is_standard_input_or_output(run, stdin, model, rows):
    sticky(hs.Categorical(np.eye(2), "AC")).save("letters.json")
    found = table(run(f"segment - --model {model}.json -o -", stdin))
    assert found.iloc[:, :4].to_numpy().tolist() == rows


def test_compare_draws_the_held_out_half_at_its_positions(run):
    run("compare x.csv --columns value --labels state --decoder viterbi --plot c.svg")
    ticks = re.findall(r"<!-- (\d+) -->", Path("c.svg").read_text("utf-8"))
    assert list(map(int, ticks)) == [*range(600, 1200, 100)]


def test_any_decoder_or_number_of_states_gets_a_result_or_a_message(run, capsys):
    rng = np.random.default_rng(0)
    numbers = [*"0123x\u0663\u00b2", "2.5", "-1", "40", "nan", "1e308", "1e-320", "", "9" * 400]
    names = ["kblock:", "kblock-sum:", "hybrid:", "hybrid-sum:", "pmap", ":"]
    np.save("x.npy", [0.0, 1, 9, 8, 0])
    for trial in range(200):
        parts = rng.choice(numbers, rng.choice([1, 1, 1, 2, 2, 5]))
        if trial % 4:
            options = ["--model=steps.json", f"--decoder={rng.choice(names)}{','.join(parts)}"]
        else:
            options = ["--starts=1", "--max-iter=1", f"--states={':'.join(parts)}"]
        try:
            status = main(["segment", "x.npy", *options])
        except SystemExit as ending:
            status = ending.code
        out, err = capsys.readouterr()
        assert (bool(out), "hmmseg: error: " in err) == (not status, bool(status)), options


def test_stream_of_fasta_equals_segment(run, tmp_path):
    gc_model().save("gc.json")
    run("simulate --model gc.json -n 90000 --sequences 2 -o g.fa")
    streamed = table(run("stream --model gc.json", (tmp_path / "g.fa").read_bytes().lower()))
    assert streamed.iloc[:, :4].equals(table(run("segment g.fa --model gc.json")).iloc[:, :4])


def test_stream_answers_before_its_input_ends(run):
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)
    with subprocess.Popen(
        [*HMMSEG, "stream", "--model", "steps.json"], bufsize=0, **pipes
    ) as process:
        process.stdin.write(b"0\n0\n9\n9\n")
        assert [process.stdout.readline() for _ in range(2)][1] == b"stdin\t0\t2\t0\t0\n"
        process.stdout.close()
        process.stdin.write(b"0\n0\n9\n9\n")
        assert (process.wait(30), b"rror" in process.stderr.read()) == (141, False)


@pytest.mark.parametrize(
    ("command", "stdin", "status", "message"),
    [
        ("stream --model steps.json", b"0\n1,5\n", 1, "line 2: '1,5' is not a number"),
        ("stream --model steps.json --columns w", b"a,v\n1,2\n", 1, "from 'a', 'v'"),
        ("stream --model steps.json", b"1,5\n", 1, "--decimal"),
        ("stream --model steps.json", b"0\ninf\n", 1, "observation 2 is inf"),
        ("stream --model steps.json", b"\xff\xfe0", 1, "--encoding"),
        ("stream --model steps.json --max-delay -1", b"", 1, "--max-delay is -1"),
        ("fit x.csv --columns value --states 0", b"", 2, "--states: is 0"),
        ("fit x.csv --columns value", b"", 1, "give --states"),
        ("fit x.csv --columns value --states 2 --components 3", b"", 1, "--components is not for"),
        ("fit x.csv --columns value --states 2 --starts 0", b"", 1, "--starts is 0"),
        ("fit x.csv --columns value --states 2 --family cauchy", b"", 2, "choose from"),
        ("fit x.csv --columns value --init m.json -o m.json", b"", 1, "would overwrite"),
        ("segment x.csv --model m.json --tied variances", b"", 1, "--tied is for fitting"),
        ("segment x.csv --model m.json --decoder pvd --loss [[0]]", b"", 1, "--loss is for"),
        ("segment x.csv --model m.json --plot x.bmp", b"", 1, "end its name"),
        ("simulate --model m.json -n 5 -o x.fa", b"", 1, "model of letters"),
        ("simulate --model m.json -n 100000000000", b"", 1, "at most"),
        ("stream --model steps.json", b"0\n1,234\n", 1, "thousands or decimals"),
        ("stream --model steps.json --groups 0", b"", 1, "--groups has 1 entries"),
        ("stream --model steps.json --loss [[1]]", b"", 1, "--loss has shape"),
        ("fit - --states 2 --family poisson", b"1\n2\n-3\n", 1, "standard input: data row 3"),
        ("fit - --init m.json --states 3", b"1\n2\n", 1, "leave --states out"),
        ("fit - --init m.json --starts 3", b"1\n2\n", 1, "leave --starts out"),
        ("fit - --init m.json --family poisson", b"1\n2\n", 1, "--family is 'poisson'"),
        ("fit - --states 1 --train-decoder pmap", b"1\n2\n", 1, "give --method vt"),
        ("fit - --states 1 --train-decoder kblock:0", b"", 2, "--train-decoder: is kblock:0"),
        ("sort x.csv", b"", 2, "invalid choice"),
    ],
)
def test_failures(run, command, stdin, status, message):
    assert message in run(command, stdin, status)


def test_help_shows_examples_and_loads_nothing(run):
    for command in ("segment", "fit", "compare", "stream", "simulate", "analyze", "info"):
        assert f"  hmmseg {command}" in run(f"{command} --help").partition("examples:")[2].replace(
            "| ", "  "
        )
    imports = subprocess.run(
        [sys.executable, "-X", "importtime", *HMMSEG[1:], "--help"], capture_output=True
    )
    assert (b"examples:" in imports.stdout, b"numpy" in imports.stderr) == (True, False)


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert 'pip install "hmmseg[cli]"' in run("segment x.csv --model m.json --plot x.png", status=1)


def test_a_saved_model_reads_new_data_as_it_did_the_old(run, monkeypatch):
    steps = np.repeat([[0.0, 0], [0.1, 5]], 30, axis=0) + np.random.default_rng(0).normal(
        0, 0.01, (60, 2)
    )
    rows = pd.DataFrame(steps.cumsum(axis=0), columns=["a", "b"])
    rows.to_csv("ab.csv", index=False)
    rows[["b", "a"]].to_csv("ba.csv", index=False)
    first = table(
        run("segment ab.csv --columns all --transform difference --states 2 --save-model d.json")
    )
    assert (
        first["stop"].tolist()
        == table(run("segment ba.csv --columns all --model d.json"))["stop"].tolist()
        == [30, 60]
    )
    raw, steps = (own.to_csv(index=False).encode() for own in (rows, rows.diff()[1:]))
    monkeypatch.setattr("hmmseg.io._live._MOST_BYTES", 50)
    assert table(run("stream --model d.json", raw))["stop"].tolist() == [30, 60]
    assert table(run("stream --model d.json --transform none", steps))["stop"].tolist() == [29, 59]
    text = b"1\n" * 70 + b"0\n"
    assert "observation 71 is 0" in run("stream --model m.json --transform log", text, 1)
    STEPS.replace(about={"transform": "sqrt"}).save("m.json")
    assert "'sqrt' is unknown" in run("stream --model m.json", text, 1)
    with pytest.raises(ValueError, match="transform difference"):
        hs.load("d.json").decode(hs.read("ab.csv", columns="all"))
