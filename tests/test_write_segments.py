import csv

import numpy as np
import pytest

from hmmseg.io import Dataset, check_output, write_segments

SEGMENTS = {
    "sequence": [0, 0, 1],
    "start": [0, 2, 0],
    "stop": [2, 3, 2],
    "state": [0, 1, 0],
    "confidence": [0.5, 0.98765432, 1.0],
}


def dataset(names=("a", "b"), positions=None):
    if positions is not None:
        positions = np.array(positions, object)
    return Dataset(np.zeros(5), np.array([3, 2]), names, ("v",), positions, "year")


def test_standard_output(capsys):
    write_segments(None, dataset(positions=["01", "02", "03", "-4", "-5.5"]), **SEGMENTS)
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
    write_segments(tmp_path / name, dataset((text, "b"), [text] * 5), **SEGMENTS)
    lines = (tmp_path / name).read_text().splitlines()
    assert len(lines) == 4
    assert list(csv.reader(lines, delimiter=sep))[1] == [written, *"020", "0.5", written, written]


def test_bed(tmp_path):
    write_segments(tmp_path / "out.bed", dataset(("chr 1", "track2")), **SEGMENTS)
    assert (tmp_path / "out.bed").read_bytes() == (
        b"chr_1\t0\t2\t0\t500\nchr_1\t2\t3\t1\t988\n_track2\t0\t2\t0\t1000\n"
    )


def test_no_segments(capsys):
    write_segments(None, dataset(), **{key: [] for key in SEGMENTS})
    assert capsys.readouterr().out == "sequence\tstart\tstop\tstate\tconfidence\n"


def test_failure_keeps_the_old_file(tmp_path):
    path = tmp_path / "out.tsv"
    path.write_text("old")
    with pytest.raises(IndexError):
        write_segments(path, dataset(), **{**SEGMENTS, "sequence": [0, 0, 9]})
    with pytest.raises(ValueError, match="equally long"):
        write_segments(path, dataset(), **{**SEGMENTS, "state": [0]})
    assert [file.read_text() for file in tmp_path.iterdir()] == ["old"]


def test_check_output(tmp_path):
    check_output(None)
    check_output(tmp_path / "out.bed")
    assert not list(tmp_path.iterdir())
    (tmp_path / "folder.csv").mkdir()
    for name, message in [("a.xlsx", ".bed"), ("no/a.tsv", "create"), ("folder.csv", "a folder")]:
        with pytest.raises(ValueError, match=message):
            check_output(tmp_path / name)
