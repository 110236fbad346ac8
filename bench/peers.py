"""Other libraries at their fastest settings, from observations to the result.

Each function takes a model, data and their equal lengths, and returns a call for each task that the
library offers. An EM iteration returns the new transitions.
"""

import logging
from importlib import import_module
from itertools import pairwise

import numpy as np
from scipy import special

import hmmseg as hs
from bench.densities import formulas


def hmmlearn_model(model, implementation="scaling", library=None):
    """Return None if hmmlearn lacks the family. `library` may have its interface."""
    hmm = library or import_module("hmmlearn.hmm")
    logging.getLogger("hmmlearn").setLevel(logging.ERROR)
    family, n_states = model.emissions, model.n_states
    shared = {"implementation": implementation, "n_iter": 1, "init_params": ""}
    match family:
        case hs.Gaussian():
            is_full = "covariances" in family.arguments()
            peer = hmm.GaussianHMM(
                n_states, "full" if is_full else "diag", covars_prior=0, **shared
            )
            peer.means_ = family.means.reshape(n_states, -1).copy()
            peer.covars_ = family.covariances if is_full else family.variances.reshape(n_states, -1)
        case hs.GaussianMixture():
            peer = hmm.GMMHMM(n_states, family.weights.shape[1], **shared)
            peer.weights_, peer.means_ = family.weights.copy(), family.means.copy()
            peer.covars_ = family.variances.copy()
            peer._init = lambda *_: peer._init_covar_priors()  # spares it a needless k-means
        case hs.Categorical():
            peer = hmm.CategoricalHMM(n_states, n_features=family.n_symbols, **shared)
            peer.emissionprob_ = family.probs.copy()
        case hs.Poisson():
            peer = hmm.PoissonHMM(n_states, **shared)
            peer.lambdas_ = family.rates[:, None].copy()
        case _:
            return None
    peer.startprob_, peer.transmat_ = model.start.copy(), model.transitions.copy()
    return peer


def with_hmmlearn(model, x, lengths, implementation="scaling"):
    peer, rows = hmmlearn_model(model, implementation), x.reshape(len(x), -1)
    if peer is None or np.isnan(x).any():
        return {}
    return {
        "Viterbi": lambda: peer.predict(rows, lengths),
        "log-likelihood": lambda: peer.score(rows, lengths),
        "posterior": lambda: peer.predict_proba(rows, lengths),
        "EM iteration": lambda: hmmlearn_model(model, implementation).fit(rows, lengths).transmat_,
    }


def emissions_in(xp, special, model, x):
    """As `formulas`, with the handling of gaps only if there are any."""
    scores, sums = formulas(xp, special, model.emissions)
    if not np.isnan(x).any():
        return scores, sums
    return (
        lambda x: xp.where(xp.isnan(x)[:, None], 0, scores(x)),
        lambda x, weights: sums(xp.nan_to_num(x), weights * ~xp.isnan(x)[:, None]),
    )


def with_dynamax(model, x, lengths):
    import jax
    from dynamax.hidden_markov_model import inference

    jax.config.update("jax_enable_x64", True)
    # The model is a constant of the compiled code, so that its transposes are made only once.
    chain = model.start.copy(), model.transitions.copy()
    scores, sums = emissions_in(jax.numpy, jax.scipy.special, model, x)

    def run(recursion, x):
        if lengths is None:
            return recursion(*chain, scores(x))
        batch = scores(x).reshape(len(lengths), -1, model.n_states)
        return jax.vmap(lambda own: recursion(*chain, own))(batch)

    def em_iteration(x):
        result = run(inference.hmm_smoother, x)
        weights = result.smoothed_probs.reshape(len(x), -1)
        moves = result.trans_probs.reshape(-1, *model.transitions.shape).sum(axis=0)
        return moves / moves.sum(axis=1, keepdims=True), weights.sum(axis=0), sums(x, weights)

    def compiled(task):
        jitted, data = jax.jit(task), jax.numpy.asarray(x)
        return lambda: jax.block_until_ready(jitted(data))[0]

    # The compiler drops the results that are not used.
    return {
        "Viterbi": compiled(lambda x: [run(inference.hmm_posterior_mode, x).ravel()]),
        "log-likelihood": compiled(lambda x: [run(inference.hmm_filter, x).marginal_loglik.sum()]),
        "posterior": compiled(
            lambda x: [run(inference.hmm_smoother, x).smoothed_probs.reshape(len(x), -1)]
        ),
        "EM iteration": compiled(em_iteration),
    }


def with_deeptime(model, x, lengths):
    from deeptime.markov.hmm._hmm_bindings import output_models, util

    start, transitions, family = model.start.copy(), model.transitions.copy(), model.emissions
    scores, sums = emissions_in(np, special, model, x)
    alpha, beta, gamma = np.zeros((3, len(x), model.n_states))
    edges = [0, len(x)] if lengths is None else [0, *np.cumsum(lengths).tolist()]
    parts = [slice(*pair) for pair in pairwise(edges)]
    is_normal = isinstance(family, hs.Gaussian) and x.ndim == 1
    if is_normal:
        normal, gaps = (family.means.copy(), np.sqrt(family.variances)), np.flatnonzero(np.isnan(x))
    probs = family.probs.copy() if isinstance(family, hs.Categorical) else None

    def densities():
        if probs is not None:
            return output_models.discrete.to_output_probability_trajectory(x, probs)
        if not is_normal:
            return np.exp(scores(x))
        table = output_models.gaussian.to_output_probability_trajectory(x, *normal)
        if len(gaps):
            table[gaps] = 1
        return table

    def viterbi():
        table = densities()
        paths = [util.viterbi(transitions, table[part], start) for part in parts]
        return paths[0] if lengths is None else np.concatenate(paths)

    def log_likelihood():
        table = densities()
        return sum([util.forward(transitions, table[part], start, alpha) for part in parts])

    def posterior():
        table = densities()
        for part in parts:
            util.forward(transitions, table[part], start, alpha[part])
            util.backward(transitions, table[part], beta[part])
        util.state_probabilities(alpha, beta, gamma)
        return gamma

    def em_iteration():
        table, (moves, counts) = densities(), np.zeros((2, *transitions.shape))
        for part in parts:
            size = part.stop - part.start
            util.forward_backward(
                transitions, table[part], start, alpha, beta, gamma[part], counts, size
            )
            moves += counts
        if probs is not None:
            output_models.discrete.update_p_out(x, gamma, np.zeros(probs.shape))
        elif is_normal and not len(gaps):
            output_models.gaussian.fit64(model.n_states, [x], [gamma])
        else:
            sums(x, gamma)
        return moves / moves.sum(axis=1, keepdims=True)

    return {
        "Viterbi": viterbi,
        "log-likelihood": log_likelihood,
        "posterior": posterior,
        "EM iteration": em_iteration,
    }


def with_librosa(model, x, lengths):
    import librosa

    start, transitions = model.start.copy(), model.transitions.copy()
    scores = emissions_in(np, special, model, x)[0]
    ceiling = scores(x).max() + 1e-9  # it refuses densities above 1

    def viterbi():
        table = np.exp(scores(x) - ceiling)
        batch = table.T if lengths is None else table.reshape(len(lengths), -1, len(start)).mT
        return librosa.sequence.viterbi(batch, transitions, p_init=start).ravel()

    return {"Viterbi": viterbi}
