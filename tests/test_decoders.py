"""Every decoder against the list of all paths, on every kind of chain."""

from functools import cache
from itertools import groupby, product

import numpy as np
import oracles
import pytest
from models import coarse_rows, example_1
from scipy import sparse

import hmmseg as hs


@cache
def cases():
    """Small models with zeros and ties; some are sparse, vary with time or have known states."""
    found = []
    for seed in range(48):
        rng = np.random.default_rng([7, seed])
        n_states, n = rng.integers(2, 5), rng.integers(3, 7)
        transitions = [
            coarse_rows(rng, n_states, n_states),
            sparse.csr_array(coarse_rows(rng, n_states, n_states)),
            coarse_rows(rng, n - 1, n_states, n_states),
            hs.Switching(coarse_rows(rng, 2, n_states, n_states), rng.integers(0, 2, n - 1)),
        ][seed % 4]
        emissions = hs.Categorical(coarse_rows(rng, n_states, 3))
        model = hs.HMM(transitions, emissions, coarse_rows(rng, n_states))
        x, states = model.sample(n, rng)
        known, scores = {}, oracles.log_densities(emissions, x)
        if seed % 3 == 0:
            allowed = {1: {states[1]}, n - 1: {states[-1], 0}}
            known = {"revealed": {1: states[1]}, "end": allowed[n - 1]}
        else:
            allowed = {}
        pins = np.zeros(scores.shape)
        for position, choices in allowed.items():
            pins[position] = [0 if state in choices else -np.inf for state in range(n_states)]
        truth = oracles.enumerate_paths(model, scores + pins)
        truth.pins = oracles.along(pins, truth.paths)
        found.append((model, x, known, truth, rng.integers(0, 4, (n_states, n_states))))
    return found


def only(is_allowed):
    return np.where(is_allowed, 0, -np.inf)


def gain(truth, loss=None, prior=False):
    marginals = truth.prior_marginals if prior else truth.posterior
    return oracles.along(marginals if loss is None else -marginals @ loss, truth.paths)


def log_gain(truth):
    return oracles.along(oracles.log(truth.posterior), truth.paths)


def penalised(model, truth, loss, stepwise):
    n, n_states = truth.posterior.shape
    rng = np.random.default_rng(n)
    sites, pairs = rng.normal(size=(n, n_states)), rng.normal(size=(n - 1, n_states, n_states))
    if not stepwise:
        sites[:], pairs[:] = sites[0], pairs[0]
    given = {"site_penalty": sites, "pair_penalty": pairs}
    paid = oracles.along(sites, truth.paths)
    paid += pairs[np.arange(n - 1), truth.paths[:, :-1], truth.paths[:, 1:]].sum(axis=1)
    weight = n % 2 * 3
    decoder = hs.Hybrid(2, weight, **{name: p if stepwise else p[0] for name, p in given.items()})
    return decoder, 2 * log_gain(truth) + (weight * truth.joint if weight else 0) - paid


RULES = {
    "viterbi": lambda m, t, loss: ("viterbi", t.joint),
    "pmap": lambda m, t, loss: ("pmap", gain(t)),
    "loss": lambda m, t, loss: (hs.PMAP(loss), gain(t, loss)),
    "admissible": lambda m, t, loss: (hs.PMAP(loss, True), gain(t, loss) + only(t.joint > -np.inf)),
    "prior support": lambda m, t, loss: (
        hs.PMAP(None, True, "prior"),
        gain(t) + only(t.prior > -np.inf),
    ),
    "pvd": lambda m, t, loss: ("pvd", log_gain(t) + only(t.prior > -np.inf)),
    "hybrid with a loss": lambda m, t, loss: (
        hs.Hybrid(2, 0.5, 3, 0.25, log=False, loss=loss),
        2 * gain(t, loss) + 0.5 * t.joint + 3 * gain(t, loss, prior=True) + 0.25 * t.prior,
    ),
    "prior mode": lambda m, t, loss: (hs.Hybrid(prior_marginal=1, log=False), gain(t, prior=True)),
    "prior path": lambda m, t, loss: (hs.Hybrid(prior_path=1), t.prior),
    "penalties": lambda m, t, loss: penalised(m, t, loss, False),
    "stepwise penalties": lambda m, t, loss: penalised(m, t, loss, True),
    "product of 3": lambda m, t, loss: (hs.KBlock(3), oracles.log_block_product(t, 3)),
    "product of 9": lambda m, t, loss: ("kblock:9", oracles.log_block_product(t, 9)),
    "sum of 2": lambda m, t, loss: (hs.KBlock(2, log=False), oracles.block_sum(t, 2)),
    "sum of 3": lambda m, t, loss: ("kblock-sum:3", oracles.block_sum(t, 3)),
}


def value_of(path, paths, objective):
    return objective[(paths == path).all(axis=1)].max()


def shortest_runs(paths):
    return np.array([min(len(list(run)) for _, run in groupby(path)) for path in paths.tolist()])


@pytest.mark.parametrize("rule", RULES)
def test_each_decoder_is_optimal(engine, rule):
    for model, x, known, truth, loss in cases():
        decoder, objective = RULES[rule](model, truth, loss)
        objective = objective + truth.pins
        found = value_of(model.decode(x, decoder, **known), truth.paths, objective)
        assert found == pytest.approx(objective.max(), abs=1e-8)


@pytest.mark.parametrize("rule", ["viterbi", "pmap", "pvd", "stepwise penalties", "sum of 3"])
@pytest.mark.parametrize("least", [2, 4])
def test_minimum_length(engine, rule, least):
    for model, x, known, truth, loss in cases()[:24]:
        decoder, objective = RULES[rule](model, truth, loss)
        objective = objective + truth.pins + only(shortest_runs(truth.paths) >= min(least, len(x)))
        if objective.max() == -np.inf:
            with pytest.raises(hs.ImpossibleObservationError, match="min_length"):
                model.decode(x, decoder, min_length=least, **known)
        else:
            path = model.decode(x, decoder, min_length=least, **known)
            assert value_of(path, truth.paths, objective) == pytest.approx(
                objective.max(), abs=1e-8
            )


def test_minimum_length_by_state_and_short_sequences(engine):
    model = hs.HMM([[0.5, 0.5], [0.5, 0.5]], hs.Gaussian([0, 1], 0.1))
    paths = model.decode([[1, 0, 1, 1, 1, 0], [0.6, 1]], min_length=[1, 3])
    assert [path.tolist() for path in paths] == [[0, 0, 1, 1, 1, 0], [1, 1]]


def test_labels(engine):
    for model, x, known, truth, _ in cases():
        labels = np.arange(model.n_states) % 2
        words, posterior = labels[truth.paths], truth.posterior @ np.eye(2)[labels]
        for decoder, objective in [
            (hs.Labels(labels), oracles.along(posterior, words) + only(truth.joint > -np.inf)),
            (hs.Labels(labels, "pmap"), oracles.along(posterior, words) + truth.pins),
            (
                hs.Labels(labels, "kblock:2"),
                oracles.along(oracles.log(posterior), words) + truth.joint,
            ),
        ]:
            path = model.decode(x, decoder, **known)
            assert value_of(path, words, objective) == pytest.approx(objective.max(), abs=1e-8)
            segments = model.segment(x, decoder, **known)
            total = segments.confidence @ (segments.stop - segments.start)
            assert total == pytest.approx(oracles.along(posterior, path))


def test_risks(engine):
    for model, x, known, truth, loss in cases():
        n = len(x)
        for i in [
            truth.joint.argmax(),
            *np.random.default_rng(n).integers(len(truth.paths), size=3),
        ]:
            path = truth.paths[i]
            risks = model.risks(x, path, loss=loss, k=3, **known)
            expected = {
                "error_rate": -gain(truth, loss)[i] / n,
                "log_marginal": -log_gain(truth)[i] / n,
                "path_error": 1 - truth.weights[i],
                "log_path": -oracles.log(truth.weights[i]) / n,
                "prior_error_rate": -gain(truth, loss, prior=True)[i] / n,
                "prior_log_marginal": -oracles.along(oracles.log(truth.prior_marginals), path) / n,
                "prior_log_path": -truth.prior[i] / n,
                "block_error": 1 - oracles.block_sum(truth, 3)[i] / (n - 2),
                "log_block": -oracles.log_block_product(truth, 3)[i] / n,
                "log_joint": truth.joint[i],
            }
            assert {name: getattr(risks, name) for name in expected} == pytest.approx(
                expected, abs=1e-11
            )
            is_barred = [
                oracles.log_joint(model, truth.scores[: t + 1], path[: t + 1]) == -np.inf
                for t in range(n)
            ]
            assert risks.first_forbidden == (is_barred.index(True) if any(is_barred) else None)
            errors = model.error_probability(x, path, **known)
            assert errors == pytest.approx(1 - truth.posterior[np.arange(n), path], abs=1e-12)


def test_best_paths(engine):
    for model, x, known, truth, _ in cases():
        paths, log_posterior = model.best_paths(x, 30, **known)
        expected = np.sort(truth.joint[truth.joint > -np.inf])[::-1][:30] - truth.log_likelihood
        assert log_posterior == pytest.approx(expected, abs=1e-9)
        assert len(np.unique(paths, axis=0)) == len(paths)
        joint = oracles.log_joint(model, truth.scores, paths)
        assert joint - truth.log_likelihood == pytest.approx(expected, abs=1e-9)


def test_sampled_paths_follow_the_posterior(engine, block_steps):
    for model, x, known, truth, _ in cases()[:12]:
        paths = model.sample_paths(x, 3000, 0, **known)
        numbers = paths @ model.n_states ** np.arange(len(x))[::-1]
        shares = np.bincount(numbers, minlength=len(truth.paths)) / len(paths)
        assert np.abs(shares - truth.weights).max() < 0.04
        assert not shares[truth.weights == 0].any()


def test_boundaries(engine):
    n_checked = 0
    for (model, x, known, truth, _), level in product(cases(), [0.37, 0.9]):
        path = model.decode(x, **known)
        found, edges = model.boundaries(x, level=level, **known), model.segment(x, **known)
        assert found.position.tolist() == edges.start[1:].tolist()
        for i, position in enumerate(found.position):
            places, at = np.arange(edges.start[i] + 1, edges.stop[i + 1]), np.arange(len(x))
            inside = (at >= edges.start[i]) & (at < edges.stop[i + 1])
            moved = np.where(inside, np.where(at < places[:, None], *edges.state[i : i + 2]), path)
            weights = np.exp(oracles.log_joint(model, truth.scores, moved))
            cumulative = weights.cumsum() / weights.sum()
            low, high = places[cumulative.searchsorted([(1 - level) / 2, (1 + level) / 2])]
            assert (found.low[i], found.high[i]) == (min(low, position), max(high, position))
            n_checked += low < high
    assert n_checked > 10


@pytest.mark.parametrize(
    ("x", "answers"),
    [
        ("0111333", ["0000000", "0002222", "0000000", "2222222", "0000000"]),
        ("000011333333", ["0" * 12, "000000222222", "000000222222", "000001222222", "0" * 12]),
        (
            "0" * 10 + "3" * 20 + "0" * 10,
            [
                "0" * 40,
                *["0" * 11 + "2" * 18 + "0" * 11] * 2,
                *["0" * 10 + "1" + "2" * 18 + "1" + "0" * 10] * 2,
            ],
        ),
    ],
)
def test_strings_of_example_1(engine, x, answers):
    decoders = ["viterbi", "pmap", "kblock-sum:2", "pvd", "kblock:2", "admissible-pmap"]
    expected = dict(zip(decoders, [*answers, answers[3]], strict=True))
    compared = hs.compare(example_1(), x, decoders)
    for name, answer in expected.items():
        assert "".join(map(str, example_1().decode(x, name))) == answer
        assert "".join(map(str, compared[name].path)) == answer
        assert compared[name].admissible == ("02" not in answer)


def test_prior_support_may_cross_a_state_that_cannot_emit(engine):
    rows = [[1, 1, 0, 0, 1], [1, 0, 0, 1, 1], [0, 0, 1, 0, 1], [0, 0, 1, 0, 1], [1] * 5]
    model = hs.HMM(rows / np.sum(rows, axis=1, keepdims=True), hs.Precomputed(), [0.25] * 4 + [0])
    x = np.tile([0, 0, 0, 0, -np.inf], (5, 1))
    for support, answer, risk in (
        ("prior", [0, 0, 4, 2, 2], 0.635971),
        ("posterior", [2] * 5, 0.636331),
    ):
        path = model.decode(x, hs.PMAP(admissible=True, support=support))
        assert path.tolist() == answer
        assert model.risks(x, path).error_rate == pytest.approx(risk, abs=1e-6)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"decoder": "kblock-sum:30"}, r"table of 3\^30"),
        ({"decoder": "kblock-sum:1e300"}, "table of"),
        ({"decoder": "kblock-sum:9"}, "only 7 observations"),
        ({"decoder": "kblock-sum:2.5"}, "whole number"),
        ({"decoder": "kblock:0.5"}, "1 or more"),
        ({"decoder": "kblock"}, "give a number"),
        ({"decoder": hs.PMAP(np.eye(2))}, r"loss has shape \(2, 2\); give \(3, 3\)"),
        ({"decoder": hs.Labels([0, 1])}, "one for each of 3 states"),
        ({"decoder": hs.Hybrid(1, site_penalty=np.ones((4, 3)))}, r"give \(3,\) or \(7, 3\)"),
        ({"revealed": {7: 0}}, "a position in revealed is 7"),
        ({"revealed": {2: 3}}, r"revealed\[2\] is 3"),
        ({"revealed": {2: set()}}, "allows no state"),
        ({"revealed": [0, 1]}, "has 2 entries"),
        ({"revealed": {2: 0, 3: 2}}, r"x\[3\] has probability zero.*revealed"),
        ({"min_length": 0}, r"min_length\[0\] is 0"),
    ],
)
def test_bad_requests(options, message):
    with pytest.raises(ValueError, match=message):
        example_1().decode("0111333", **options)
