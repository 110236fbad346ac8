"""Other libraries at their fastest settings, from observations to the result.

Each function takes a model and data and returns a call for each task that the library offers.
An EM iteration returns the new means.
"""

import logging

import jax
import jax.numpy as jnp
import librosa
import numpy as np
from deeptime.markov.hmm import GaussianOutputModel
from deeptime.markov.hmm._hmm_bindings import util
from dynamax.hidden_markov_model import inference
from hmmlearn.hmm import GaussianHMM

jax.config.update("jax_enable_x64", True)
logging.getLogger("hmmlearn").setLevel(logging.ERROR)


def parameters(model):
    emissions = model.emissions
    return [
        p.copy() for p in (model.start, model.transitions, emissions.means, emissions.variances)
    ]


def hmmlearn_model(model):
    start, transitions, means, variances = parameters(model)
    peer = GaussianHMM(
        model.n_states, implementation="scaling", n_iter=1, init_params="", covars_prior=0
    )
    peer.startprob_, peer.transmat_ = start, transitions
    peer.means_, peer.covars_ = means[:, None], variances[:, None]
    return peer


def with_hmmlearn(model, x):
    peer, column = hmmlearn_model(model), x[:, None]
    return {
        "Viterbi": lambda: peer.predict(column),
        "log-likelihood": lambda: peer.score(column),
        "posterior": lambda: peer.predict_proba(column),
        "EM iteration": lambda: hmmlearn_model(model).fit(column).means_[:, 0],
    }


def with_dynamax(model, x):
    def viterbi(*chain):
        return inference.hmm_posterior_mode(*chain[:3])

    def log_likelihood(*chain):
        return inference.hmm_filter(*chain[:3]).marginal_loglik

    def posterior(*chain):
        return inference.hmm_smoother(
            *chain[:3]
        ).smoothed_probs  # the compiler drops the unused results

    def em_iteration(start, transitions, scores, x):
        result = inference.hmm_smoother(start, transitions, scores)
        weights = result.smoothed_probs
        total = weights.sum(axis=0)
        return x @ weights / total, x**2 @ weights / total, result.trans_probs

    def compiled(task):
        # The model is a constant of the compiled code, so that its transposes are made only once.
        start, transitions, means, variances = parameters(model)

        def run(x):
            scores = -0.5 * ((x[:, None] - means) ** 2 / variances + jnp.log(2 * np.pi * variances))
            return task(start, transitions, scores, x)

        jitted, data = jax.jit(run), jnp.asarray(x)
        return lambda: jax.tree.leaves(jax.block_until_ready(jitted(data)))[0]

    return {
        "Viterbi": compiled(viterbi),
        "log-likelihood": compiled(log_likelihood),
        "posterior": compiled(posterior),
        "EM iteration": compiled(em_iteration),
    }


def with_deeptime(model, x):
    start, transitions, means, variances = parameters(model)
    alpha, beta, gamma = np.zeros((3, len(x), model.n_states))

    def outputs():
        return GaussianOutputModel(model.n_states, means, np.sqrt(variances), ignore_outliers=False)

    def densities():
        return outputs().to_state_probability_trajectory(x)

    def posterior():
        table = densities()
        util.forward(transitions, table, start, alpha)
        util.backward(transitions, table, beta)
        util.state_probabilities(alpha, beta, gamma)
        return gamma

    def em_iteration():
        counts = np.zeros(transitions.shape)
        util.forward_backward(transitions, densities(), start, alpha, beta, gamma, counts, len(x))
        return outputs().fit([x], [gamma]).means

    return {
        "Viterbi": lambda: util.viterbi(transitions, densities(), start),
        "log-likelihood": lambda: util.forward(transitions, densities(), start, alpha),
        "posterior": posterior,
        "EM iteration": em_iteration,
    }


def with_librosa(model, x):
    start, transitions, means, variances = parameters(model)

    def viterbi():
        densities = np.exp((x[:, None] - means) ** 2 * (-0.5 / variances))
        densities *= np.sqrt(variances.min() / variances)
        return librosa.sequence.viterbi(densities.T, transitions, p_init=start)

    return {"Viterbi": viterbi}
