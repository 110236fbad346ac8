"""Published results, and results that hmmlearn gives, on real data."""

from itertools import groupby

import numpy as np
import oracles
import pandas as pd
import pytest
from models import gc_model, normalised, sticky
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


def test_published_forecast_of_the_earthquakes(data_folder):
    rows = [[0.9546, 0.0244, 0.0209], [0.0498, 0.8994, 0.0509], [0, 0.1966, 0.8034]]
    model = hs.HMM(rows, hs.Poisson([13.146, 19.721, 29.714]))
    forecast = model.forecast(np.loadtxt(data_folder / "earthquakes/earthquakes.txt"))
    assert_allclose(forecast.states[0], [0.951, 0.028, 0.021], atol=6e-4)


def structure_states(labels, scheme):
    if scheme != 7:
        return np.array([("CEH" if scheme == 3 else "BCEGHIST").index(label) for label in labels])
    first_and_last = {"C": (0, 0), "E": (1, 2), "H": (3, 6)}
    runs = ((*first_and_last[label], len(list(run))) for label, run in groupby(labels))
    return np.array([min(first + i, last) for first, last, size in runs for i in range(size)])


@pytest.mark.parametrize(
    ("scheme", "correct", "n_impossible", "log_likelihood", "viterbi_score"),
    [
        (3, [45009, 44958, 44864, 43419, 38610, 33297], 0, -218733.903, -230537.100),
        (8, [33131, 33159, 33044, 31281, 26333, 23316], 1, -218766.732, -231619.133),
        (7, [45355, 44592, 44498, 44111, 42315, 40435], 252, -218840.772, -232523.236),
    ],
)
def test_cb513(engine, data_folder, scheme, correct, n_impossible, log_likelihood, viterbi_score):
    proteins, letters = pd.read_csv(data_folder / "cb513/CB513.csv"), "ACDEFGHIKLMNPQRSTUVWXYZ"
    truths = [
        structure_states(row, scheme) for row in proteins["dssp8" if scheme == 8 else "dssp3"]
    ]
    starts, moves, emitted = np.zeros(scheme), np.zeros((scheme, scheme)), np.ones((scheme, 23))
    for residues, states in zip(proteins["input"][::2], truths[::2], strict=True):
        starts[states[0]] += 1
        np.add.at(moves, (states[:-1], states[1:]), 1)
        np.add.at(emitted, (states, [letters.index(residue) for residue in residues]), 1)
    model = hs.HMM(
        normalised(moves), hs.Categorical(normalised(emitted), letters), normalised(starts)
    )
    x, truth = list(proteins["input"][1::2]), np.concatenate(truths[1::2])
    label = np.array([0, 1, 1, 2, 2, 2, 2]) if scheme == 7 else np.arange(scheme)

    decoders = [
        "pmap",
        *(hs.Hybrid(1, weight) for weight in (0.01, 0.1, 1, 10)),
        "viterbi",
        "hybrid",
    ]
    paths = [model.decode(x, decoder) for decoder in decoders]
    right = [np.count_nonzero(label[np.concatenate(path)] == label[truth]) for path in paths]
    assert right[:6] == correct
    assert right[6] > correct[5] + 0.8 * (correct[1] - correct[5])
    risks = [model.risks(x, paths[i]) for i in (0, 1, 5)]
    assert [sum(not r.prior_admissible for r in each) for each in risks] == [n_impossible, 0, 0]
    assert sum(model.log_likelihood(x)) == pytest.approx(log_likelihood, abs=5e-4)
    assert sum(r.log_joint for r in risks[2]) == pytest.approx(viterbi_score, abs=5e-4)
