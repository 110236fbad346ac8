"""Published data sets, read from the folder that HMMSEG_DATA names."""

import numpy as np

from hmmseg.io import read


def test_earthquakes(data_folder):
    data = read(data_folder / "earthquakes/earthquakes.csv", position="year")
    assert (data.values.shape, data.values.sum(), data.positions[-1]) == ((107,), 2072, "2006")


def test_coriell(data_folder):
    data = read(
        data_folder / "coriell/coriell.csv",
        columns=["coriell.05296", "coriell.13330"],
        by="chromosome",
        position="position",
    )
    assert data.values.shape == (2271, 2)
    assert np.isnan(data.values).sum(axis=0).tolist() == [159, 194]
    assert data.names == tuple(str(i) for i in range(1, 24))
    assert "backward 3 times" in data.notes[-1]


def test_elk(data_folder):
    data = read(data_folder / "elk/elk_steps.csv", columns=["step", "angle"], by="ID")
    assert data.lengths.tolist() == [194, 159, 164, 218]
    assert np.isnan(data.values).sum(axis=0).tolist() == [4, 10]


def test_chromatin_marks_below_a_title(data_folder):
    data = read(data_folder / "chromhmm/K562_chr11_binary.txt.gz", columns=["CTCF", "WCE"])
    assert data.values.shape == (672_261, 2)


def test_genomes(data_folder):
    assert read(data_folder / "genomes/lambda_virus.fa").lengths.tolist() == [48_502]
    data = read(data_folder / "genomes/454AllContigs.fna.gz")
    assert (len(data.names), len(data.values)) == (152, 5_483_536)
    assert np.count_nonzero(data.values == b"N") == 179
