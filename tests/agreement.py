"""Checking every call on one case against the step-by-step oracle."""

import numpy as np
import oracles
import pytest
from conftest import ENGINES
from numpy.testing import assert_allclose, assert_array_equal

import hmmseg as hs
from hmmseg.counting import expected_statistics
from hmmseg.evidence import observe
from hmmseg.smoothing import Smoothed


def check_every_engine(model, x, lengths=None, is_thorough=True):
    """A check that is not thorough leaves out all that is built on the recursions."""
    scores = oracles.log_densities(model.emissions, x)
    # Paths are compared without each position's constant, which could drown their difference.
    relative = scores - np.nan_to_num(scores.max(axis=1, keepdims=True))
    truth = oracles.smooth(model, scores, lengths)
    parts = np.split(np.arange(len(x)), np.cumsum(lengths)[:-1] if lengths is not None else [])
    parts = [part for part in parts if len(part)]
    paths = []
    for name, settings in ENGINES.items():
        with hs.config(**settings):
            found = model.log_likelihood(x, lengths=lengths, per_sequence=True)
            assert_allclose(found, truth.log_likelihoods, rtol=1e-12, atol=1e-11, err_msg=name)
            if truth.impossible_at is None:
                _check_probabilities(model, x, lengths, truth)
                paths.append(model.decode(x, lengths=lengths))
                if is_thorough:
                    _check_modes(model, x, lengths, truth)
                    _check_logs(model, x, lengths, scores, truth, parts)
                    _check_hybrid(model, x, lengths, relative, truth, parts)
            else:
                _check_refusals(model, x, lengths, truth.impossible_at, None if is_thorough else 3)
    for path in paths:
        assert_array_equal(path, paths[0])
    if paths:
        reached, best = (
            sum(oracles.log_joint(model, relative[part], path[part], part[0]) for part in parts)
            for path in (paths[0], oracles.viterbi(model, scores, lengths))
        )
        assert reached == pytest.approx(best, rel=1e-13, abs=1e-8)


def _check_modes(model, x, lengths, truth):
    segments = model.segment(x, "pmap", lengths=lengths)
    sizes = segments.stop - segments.start
    chosen = truth.posterior[np.arange(len(x)), np.repeat(segments.state, sizes)]
    assert_allclose(chosen, truth.posterior.max(axis=1), rtol=0, atol=1e-9)
    assert_allclose(segments.confidence, np.add.reduceat(chosen, segments.start) / sizes, atol=1e-9)


def _check_probabilities(model, x, lengths, truth):
    assert_allclose(model.filter(x, lengths=lengths), truth.filter, rtol=0, atol=1e-9)
    posterior = model.posterior(x, lengths=lengths)
    assert_allclose(posterior, truth.posterior, rtol=0, atol=1e-9)
    assert not posterior[truth.log_posterior == -np.inf].any()

    evidence = observe(model, x, lengths)
    counts = expected_statistics(evidence)
    assert_allclose(counts.starts, truth.starts.astype(float), rtol=1e-9, atol=1e-9)
    if (chain := model._chain).index is None:
        moves = truth.moves[chain.pattern.sources, chain.pattern.targets]
        assert_allclose(counts.moves, moves.astype(float), rtol=1e-9, atol=1e-9)
    expected = model.emissions.statistics(evidence.sequences.window(0, len(x)), truth.posterior)
    found = counts.emissions
    if isinstance(model.emissions, hs.GaussianMixture):
        assert_allclose(found[0], expected[0], rtol=1e-9, atol=1e-7)
        found, expected = found[1], expected[1]
    if isinstance(model.emissions, hs.Gaussian | hs.GaussianMixture):
        used = expected[..., 0] > 1e-6
        assert_allclose(found[used], expected[used], rtol=1e-7, atol=1e-7)
    else:
        assert_allclose(found, expected, rtol=1e-9, atol=1e-7)


def _check_logs(model, x, lengths, scores, truth, parts):
    """However improbable a state is, the posterior moves must lead to its log probability."""
    logs = Smoothed(observe(model, x, lengths)).window(0, len(x))
    # Two ways to compute an outlier's scores already differ in the last digit of those.
    rounding = 4 * np.spacing(np.abs(scores[np.isfinite(scores)]).max())
    assert_allclose(logs.posterior, truth.log_posterior.astype(float), 1e-9, 1e-8 + rounding)
    leaving = logs.posterior - np.where(logs.posterior > -np.inf, logs.beta, 0)
    moves = oracles.log(oracles.matrices(model, len(x) - 1))
    arriving = np.logaddexp.reduce(leaving[:-1, :, None] + moves, axis=1) + logs.onward[:-1]
    inner = np.concatenate([part[:-1] for part in parts])
    assert_allclose(arriving[inner], logs.posterior[inner + 1], rtol=1e-9, atol=1e-8)


def _check_hybrid(model, x, lengths, scores, truth, parts):
    gains = truth.log_posterior + 0.5 * scores
    reached, best = (
        sum(
            oracles.along(gains[part], path[part])
            + 0.5 * oracles.log_prior(model, path[part], part[0])
            for part in parts
        )
        for path in (
            model.decode(x, hs.Hybrid(marginal=2, path=1), lengths=lengths),
            oracles.viterbi(model, gains, lengths, weight=0.5),
        )
    )
    assert reached == pytest.approx(best, rel=1e-13, abs=1e-8)


def _check_refusals(model, x, lengths, position, n_calls):
    for call in (
        model.filter,
        model.posterior,
        model.decode,
        lambda x, lengths: model.segment(x, "pmap", lengths=lengths),
        lambda x, lengths: model.decode(x, hs.Hybrid(1, 1), lengths=lengths),
        lambda x, lengths: model.decode(x, hs.Hybrid(prior_marginal=1), lengths=lengths),
        lambda x, lengths: hs.fit(x, lengths=lengths, init=model, fixed="transitions", max_iter=1),
    )[:n_calls]:
        with pytest.raises(hs.ImpossibleObservationError) as caught:
            call(x, lengths=lengths)
        assert caught.value.position == position
