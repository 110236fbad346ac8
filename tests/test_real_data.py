"""Published results, and results that hmmlearn gives, on real data."""

from itertools import groupby

import numpy as np
import oracles
import pandas as pd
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


@pytest.mark.parametrize(
    ("stationary", "log_likelihood", "rates", "leaving"),
    [
        (False, -341.87870, [15.421, 26.018], [0.071626, 0.11903]),
        (True, -342.31827, [15.472, 26.125], [0.065961, 0.12851]),
        (False, -328.52748, [13.134, 19.713, 29.710], [0.0607, 0.0936, 0.1903]),
        (True, -329.46028, [13.146, 19.721, 29.714], [0.0454, 0.1006, 0.1966]),
    ],
)
def test_published_fits_of_the_earthquakes(data_folder, stationary, log_likelihood, rates, leaving):
    x = np.loadtxt(data_folder / "earthquakes/earthquakes.txt")
    result = hs.fit(x, len(rates), family="poisson", stationary=stationary)
    assert result.log_likelihood == pytest.approx(log_likelihood, abs=2e-5)
    assert_allclose(result.model.emissions.rates, rates, atol=3e-3)
    assert_allclose(1 - result.model.transitions.diagonal(), leaving, atol=2e-4)


@pytest.mark.parametrize(("tied", "expected"), [(None, -629.804456), ("variances", -629.909175)])
def test_the_nile_changes_after_1898(data_folder, tied, expected):
    nile = read(data_folder / "nile/nile.csv", columns=["volume"]).values
    result = hs.fit(nile, 2, tied=tied)
    assert result.log_likelihood == pytest.approx(expected, abs=1e-5)
    assert result.model.segment(nile).start.tolist() == [0, 1899 - 1871]


@pytest.mark.parametrize(
    ("file", "column", "n_states", "family", "best"),
    [
        ("earthquakes/earthquakes.csv", "count", 2, "poisson", -341.87870),
        ("earthquakes/earthquakes.csv", "count", 3, "poisson", -328.52748),
        ("earthquakes/earthquakes.csv", "count", 4, "poisson", -326.285016),
        ("nile/nile.csv", "volume", 2, "gaussian", -629.804456),
        ("genomes/lambda_virus.fa", None, 2, "categorical", -66678.0713),
    ],
)
def test_19_seeds_in_20_reach_the_best_known_fit(data_folder, file, column, n_states, family, best):
    x = read(data_folder / file, columns=column and [column]).values
    found = [hs.fit(x, n_states, family=family, rng=seed).log_likelihood for seed in range(20)]
    assert np.count_nonzero(np.array(found) > best - 1e-3) >= 19


@pytest.mark.parametrize(
    ("line", "least", "gains", "losses"),
    [("05296", 2074.800, {10, 23}, {11}), ("13330", 1768.385, {1}, {4})],
)
def test_gains_and_losses_of_coriell(data_folder, line, least, gains, losses):
    rows = pd.read_csv(data_folder / "coriell/coriell.csv").dropna(subset=f"Coriell.{line}")
    x, lengths = rows[f"Coriell.{line}"], rows.groupby("Chromosome").size()
    result = hs.fit(x, 3, lengths=lengths, tied="variances")
    assert result.log_likelihood > least - 1e-3
    found = result.model.segment(x, lengths=lengths)
    is_long = found.stop - found.start > 3
    called = [set(found.sequence[is_long & (found.state == state)] + 1) for state in (2, 0)]
    assert called == [gains, losses]


def test_elk(data_folder):
    rows = pd.read_csv(data_folder / "elk/elk_steps.csv")
    x, lengths = rows[["step", "angle"]], rows.groupby("ID", sort=False).size()
    result = hs.fit(x, 2, family=["gamma", "von-mises"], lengths=lengths)
    steps, angles = result.model.emissions.parts
    assert result.log_likelihood == pytest.approx(-1892.9745, abs=1e-4)
    assert_allclose(steps.means, [0.37378, 3.24753], rtol=2e-3)
    assert_allclose(steps.means / steps.shapes**0.5, [0.39900, 4.39388], rtol=2e-3)
    assert_allclose(angles.means, [-3.00786, 0.03769], atol=3e-3)
    assert_allclose(angles.concentrations, [0.59238, 0.20803], atol=1e-3)
    assert np.bincount(result.model.decode(x, lengths=lengths)).tolist() == [520, 215]


def test_chromhmm(data_folder):
    file = data_folder / "chromhmm/K562_chr11_binary.txt.gz"
    x = np.loadtxt(file, np.uint8, skiprows=2 + 320_000, max_rows=20_000)
    assert hs.fit(x, 4, family="bernoulli").log_likelihood == pytest.approx(-31103.8268, abs=1e-3)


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
    if engine == "python" and scheme != 7:
        pytest.skip("one scheme is enough for the slow backend")
    proteins, letters = pd.read_csv(data_folder / "cb513/CB513.csv"), "ACDEFGHIKLMNPQRSTUVWXYZ"
    truths = [
        structure_states(row, scheme) for row in proteins["dssp8" if scheme == 8 else "dssp3"]
    ]
    known = {"revealed": truths[::2], "symbols": letters, "pseudocount": {"probs": 1}}
    model = hs.fit(list(proteins["input"][::2]), scheme, **known).model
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
