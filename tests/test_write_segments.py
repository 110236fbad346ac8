import csv
import json

import numpy as np
import pytest

import hmmseg as hs
from hmmseg import Dataset, write_segments

SEGMENTS = hs.Segments(
    *map(np.array, ([0, 2, 3], [2, 3, 5], [0, 1, 0], [0.5, 0.98765432, 1.0], [0, 0, 1]))
)


def dataset(names=("a", "b"), positions=None):
    if positions is not None:
        positions = np.array(positions, object)
    return Dataset(np.zeros(5), np.array([3, 2]), names, ("v",), positions, "year")


def test_standard_output(capsys):
    write_segments(None, dataset(positions=["01", "02", "03", "-4", "-5.5"]), SEGMENTS)
    assert capsys.readouterr().out == (
        "sequence\tstart\tstop\tstate\tconfidence\tyear_first\tyear_last\n"
        "a\t0\t2\t0\t0.5\t01\t02\n"
        "a\t2\t3\t1\t0.987654\t03\t03\n"
        "b\t0\t2\t0\t1\t-4\t-5.5\n"
    )


@pytest.mark.parametrize(("name", "sep"), [("out.tsv", "\t"), ("out.CSV", ",")])
@pytest.mark.parametrize(
    ("text", "written"),
    [
        ("=1+1", "'=1+1"),
        ("@a", "'@a"),
        ("-1+2", "'-1+2"),
        ("\t+a", "' +a"),
        ("-1.5e-3", "-1.5e-3"),
        ('"a", b\tc\nd', '"a", b c d'),
    ],
)
def test_names_stay_text(tmp_path, name, sep, text, written):
    write_segments(tmp_path / name, dataset((text, "b"), [text] * 5), SEGMENTS)
    lines = (tmp_path / name).read_text().splitlines()
    assert len(lines) == 4
    assert list(csv.reader(lines, delimiter=sep))[1] == [written, *"020", "0.5", written, written]


def test_bed(tmp_path):
    write_segments(tmp_path / "out.bed", dataset(("chr 1", "track2")), SEGMENTS)
    assert (tmp_path / "out.bed").read_bytes() == (
        b"chr_1\t0\t2\t0\t500\nchr_1\t2\t3\t1\t988\n_track2\t0\t2\t0\t1000\n"
    )


def test_json_keeps_names_as_they_are(tmp_path):
    write_segments(tmp_path / "out.json", dataset(("=a\n", "b")), SEGMENTS, ["low", "high"])
    first = {"sequence": "=a\n", "start": 0, "stop": 2, "state": "low", "confidence": 0.5}
    assert json.loads((tmp_path / "out.json").read_text())[0] == first
    assert SEGMENTS.to_pandas()["stop"].tolist() == [2, 3, 5]


def test_failure_keeps_the_old_file(tmp_path):
    path = tmp_path / "out.tsv"
    path.write_text("old")
    with pytest.raises(ValueError, match="one for each state"):
        write_segments(path, dataset(), SEGMENTS, ["only one"])
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_outputs_that_are_refused(tmp_path):
    (tmp_path / "folder.csv").mkdir()
    (tmp_path / "in.csv").write_text("1\n2\n3\n4\n5\n")
    (tmp_path / "link.csv").symlink_to(tmp_path / "in.csv")
    messages = {
        "a.xlsx": ".bed",
        "no/a.tsv": "create",
        "folder.csv": "a folder",
        "link.csv": "in use",
    }
    for name, message in messages.items():
        with pytest.raises(ValueError, match=message):
            write_segments(tmp_path / name, hs.read(tmp_path / "in.csv"), SEGMENTS)
