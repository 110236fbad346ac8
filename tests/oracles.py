"""Slow answers that share no code with hmmseg."""

from functools import cache
from itertools import product
from types import SimpleNamespace

import families
import numpy as np
from scipy import stats

import hmmseg as hs


def log(values):
    with np.errstate(divide="ignore"):
        return np.log(values)


def log_densities(emissions, x):
    x = np.asarray(x, float)
    if isinstance(emissions, hs.Precomputed):
        return np.where(np.isnan(x), 0, x)
    if isinstance(emissions, hs.Gaussian):
        rows = x.reshape(len(x), -1)
        means = emissions.means.reshape(emissions.n_states, -1)
        scores = np.zeros((len(x), emissions.n_states))
        for seen in np.unique(~np.isnan(rows), axis=0):
            at = (~np.isnan(rows) == seen).all(axis=1)
            for k, matrix in enumerate(emissions.covariances if seen.any() else ()):
                law = stats.multivariate_normal(means[k, seen], matrix[np.ix_(seen, seen)])
                scores[at, k] = law.logpdf(rows[at][:, seen])
        return scores
    if isinstance(emissions, hs.Gamma | hs.GaussianMixture):
        scores = families.log_densities(emissions, np.nan_to_num(x))
        return np.where(np.isnan(x)[:, None], 0, scores)
    counts = np.nan_to_num(x).astype(np.int64)
    if isinstance(emissions, hs.Poisson):
        scores = stats.poisson.logpmf(counts[:, None], emissions.rates)
    else:
        scores = log(emissions.probs.T[counts])
    return np.where(np.isnan(x)[:, None], 0, scores)


def matrices(model, n_moves):
    """Return the matrix of each move."""
    given = model.transitions
    if isinstance(given, hs.Switching):
        given = given.matrices[given.index]
    given = given.toarray() if hasattr(given, "toarray") else given
    return given[:n_moves] if given.ndim == 3 else np.broadcast_to(given, (n_moves, *given.shape))


def log_prior(model, paths, first=0):
    paths = np.asarray(paths)
    stop = first + paths.shape[-1] - 1
    moves = log(matrices(model, stop)[np.arange(first, stop), paths[..., :-1], paths[..., 1:]])
    return log(model.start)[paths[..., 0]] + moves.sum(axis=-1)


def along(table, paths):
    """Add up a table's entries along each path."""
    return table[np.arange(len(table)), np.asarray(paths)].sum(axis=-1)


def log_joint(model, scores, paths, first=0):
    return log_prior(model, paths, first) + along(scores, paths)


def enumerate_paths(model, scores):
    """List every path, and read all else off the list."""
    n, n_states = scores.shape
    paths = np.array(list(product(range(n_states), repeat=n)))
    joint, prior = log_joint(model, scores, paths), log_prior(model, paths)
    total = np.logaddexp.reduce(joint)
    if total == -np.inf:
        return SimpleNamespace(log_likelihood=total)
    visits = paths[:, :, None] == np.arange(n_states)
    weights = np.exp(joint - total)
    return SimpleNamespace(
        scores=scores,
        paths=paths,
        joint=joint,
        prior=prior,
        weights=weights,
        log_likelihood=total,
        posterior=np.einsum("p,ptk->tk", weights, visits),
        prior_marginals=np.einsum("p,ptk->tk", np.exp(prior), visits),
        moves=np.einsum("p,pti,ptj->ij", weights, visits[:, :-1], visits[:, 1:]),
    )


def block_posteriors(truth, start, stop):
    """Return the posterior probability of each path's states in a range."""
    blocks = truth.paths[:, start:stop]
    numbers = blocks @ truth.posterior.shape[1] ** np.arange(blocks.shape[1])
    return np.bincount(numbers, truth.weights)[numbers]


def block_sum(truth, k):
    return sum(block_posteriors(truth, t, t + k) for t in range(len(truth.posterior) - k + 1))


def log_block_product(truth, k):
    starts = range(1 - k, len(truth.posterior))
    return sum(log(block_posteriors(truth, max(t, 0), t + k)) for t in starts)


def smooth(model, scores, lengths=None):
    """Forward-backward, one step at a time, in extended-precision logs."""
    scores = scores.astype(np.longdouble)
    start, steps = log(model.start.astype(np.longdouble)), matrices(model, len(scores) - 1)

    @cache
    def logs_of(t):
        return log(steps[t].astype(np.longdouble))

    def moves(t):
        is_constant = steps.strides[0] == 0
        return logs_of(0 if is_constant else t) if t < len(steps) else np.zeros(steps.shape[1:])

    alpha, beta = np.zeros_like(scores), np.zeros_like(scores)
    result = SimpleNamespace(
        log_likelihoods=[],
        impossible_at=None,
        starts=0,
        moves=np.zeros(steps.shape[1:], np.longdouble),
    )

    def normalised(logs, axis=None):
        logs = logs - logs.max(axis=axis, keepdims=True)
        return logs - np.log(np.exp(logs).sum(axis=axis, keepdims=True))

    stop = 0
    for length in [len(scores)] if lengths is None else lengths:
        first, stop, total, predicted = stop, stop + length, 0, start
        for t in range(first, stop):
            best = scores[t][predicted > -np.inf].max()
            if best == -np.inf:
                total = -np.inf
                result.impossible_at = t if result.impossible_at is None else result.impossible_at
                break
            scores[t] = np.where(predicted > -np.inf, scores[t] - best, -np.inf)
            total += best + np.logaddexp.reduce(predicted + scores[t])
            alpha[t] = normalised(predicted + scores[t])
            predicted = np.logaddexp.reduce(alpha[t][:, None] + moves(t), axis=0)
        result.log_likelihoods.append(float(total))
        if total == -np.inf or not length:
            continue
        for t in range(stop - 2, first - 1, -1):
            pairs = moves(t) + normalised(scores[t + 1] + beta[t + 1])
            beta[t] = np.logaddexp.reduce(pairs, axis=1)
            result.moves += np.exp(normalised(alpha[t][:, None] + pairs))
        result.starts += np.exp(normalised(alpha[first] + beta[first]))
    result.filter = np.exp(alpha).astype(float)
    result.log_posterior = normalised(alpha + beta, axis=1).astype(float)
    result.posterior = np.exp(result.log_posterior)
    return result


def viterbi(model, scores, lengths=None, weight=1, grid=2.0**-36):
    """The textbook Viterbi algorithm, on scores rounded as the manual says."""

    def rounded(values):
        return np.round(values / grid) * grid

    start, steps, path = rounded(weight * log(model.start)), matrices(model, len(scores) - 1), []
    for part in np.split(
        np.arange(len(scores)), np.cumsum([] if lengths is None else lengths, dtype=int)[:-1]
    ):
        entering, pointers = start, []
        for t in part:
            reachable = entering > -np.inf
            best = entering + rounded(
                np.where(reachable, scores[t] - scores[t][reachable].max(), 0)
            )
            best -= best.max()
            sums = (
                best[:, None] + rounded(weight * log(steps[t])) if t < len(steps) else best[:, None]
            )
            pointers.append(sums.argmax(axis=0))
            entering = sums.max(axis=0)
        states = [best.argmax()] if len(part) else []
        for pointer in pointers[-2::-1]:
            states.append(pointer[states[-1]])
        path += states[::-1]
    return np.array(path)
