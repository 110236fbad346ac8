"""Published results, and results that hmmlearn gives, on real data."""

import numpy as np
import oracles
import pytest
from models import gc_model, sticky
from numpy.testing import assert_allclose

import hmmseg as hs
from hmmseg.cli import main
from hmmseg.io import read


def viterbi_score(model, x, scores, lengths):
    path, cuts = model.decode(x, lengths=lengths), np.cumsum(lengths)[:-1]
    pairs = zip(np.split(scores, cuts), np.split(path, cuts), strict=True)
    return sum(oracles.log_joint(model, *pair) for pair in pairs)


def base_scores(model, letters):
    table = np.zeros((256, 2))
    table[list(b"ACGT")] = np.log(model.emissions.probs.T)
    return table[letters.view(np.uint8)]


def test_lambda_with_a_fixed_model(engine, data_folder):
    x, model = read(data_folder / "genomes/lambda_virus.fa").values, gc_model()
    assert model.log_likelihood(x) == pytest.approx(-66830.559, abs=5e-4)
    score = viterbi_score(model, x, base_scores(model, x), [len(x)])
    assert score == pytest.approx(-66869.796, abs=5e-4)
    decoders = ["viterbi", "pmap", hs.Hybrid(1, 10), hs.Hybrid(1, 100), hs.Hybrid(1, 1000)]
    assert [np.count_nonzero(np.diff(model.decode(x, d))) + 1 for d in decoders] == [
        9,
        15,
        15,
        13,
        9,
    ]


def test_contigs_with_a_fixed_model(data_folder):
    data, model = read(data_folder / "genomes/454AllContigs.fna.gz"), gc_model()
    x, lengths = data.values, data.lengths
    assert model.log_likelihood(x, lengths=lengths) == pytest.approx(-7585938.1, abs=0.05)
    score = viterbi_score(model, x, base_scores(model, x), lengths)
    assert score == pytest.approx(-7593406.1, abs=0.05)
    assert len(model.segment(x, "pmap", lengths=lengths)) == 3122


@pytest.mark.parametrize(
    ("line", "log_likelihood", "score"),
    [("05296", 1926.23445, 1925.65111), ("13330", 1707.32417, 1706.14877)],
)
def test_coriell_with_a_fixed_model(engine, data_folder, line, log_likelihood, score):
    data = read(data_folder / "coriell/coriell.csv", columns=[f"Coriell.{line}"], by="Chromosome")
    model = sticky(hs.Gaussian([-0.6, 0, 0.5], 0.01), 0.999).replace(start=[0.01, 0.98, 0.01])
    x, lengths = data.values, data.lengths
    assert model.log_likelihood(x, lengths=lengths) == pytest.approx(log_likelihood, abs=5e-6)
    scores = oracles.log_densities(model.emissions, x)
    assert viterbi_score(model, x, scores, lengths) == pytest.approx(score, abs=5e-6)


def test_lambda_from_the_command_line(data_folder, tmp_path, capsys):
    genome, bed = data_folder / "genomes/lambda_virus.fa", tmp_path / "gc.bed"
    assert main(["segment", str(genome), "--states", "2", "--output", str(bed)]) == 0
    assert "log-likelihood -66678.07" in capsys.readouterr().err
    rows = np.loadtxt(bed, int, usecols=(1, 3))
    assert rows[:, 0].tolist() == [0, 176, 22499, 31224, 33186, 38365, 46493]
    assert rows[:, 1].tolist() == [0, 1, 0, 1, 0, 1, 0]


@pytest.mark.parametrize(
    ("rates", "stay", "trace"),
    [
        ([10, 30], 0.9, [413.27542, 343.76023, 343.13618, 341.87871]),
        ([10, 20, 30], 0.8, [342.90781, 332.12143, 330.63689, 328.52748]),
    ],
)
def test_published_em_traces_of_the_earthquakes(engine, data_folder, rates, stay, trace):
    x = np.loadtxt(data_folder / "earthquakes/earthquakes.txt")
    result = hs.fit(x, init=sticky(hs.Poisson(rates), stay), max_iter=30, tol=0)
    assert_allclose(-result.history[[0, 1, 2, 30]], trace, rtol=0, atol=6e-6)


def test_default_fits_reach_the_known_optima(data_folder):
    quakes = np.loadtxt(data_folder / "earthquakes/earthquakes.txt")
    result = hs.fit(quakes, 3, family="poisson")
    assert result.log_likelihood == pytest.approx(-328.52748, abs=1e-4)
    assert_allclose(result.model.emissions.rates, [13.134, 19.713, 29.710], atol=2e-3)
    nile = read(data_folder / "nile/nile.csv", columns=["volume"]).values
    result = hs.fit(nile, 2)
    assert result.log_likelihood == pytest.approx(-629.804456, abs=1e-4)
    assert result.model.segment(nile).start.tolist() == [0, 1899 - 1871]
