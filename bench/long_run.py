"""Asymptotic risks, revealing states, and the chapter's tables and figures."""

import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from hmmlearn import hmm

import hmmseg as hs
from bench.common import best_time, figure, gaussian_model, table

N, N_FOR_PEER, N_REVEALS = 10**6, 10**5, 1000
MODELS = {
    "Example 1": hs.HMM(
        [[0.99, 0.01, 0], [0.3, 0.3, 0.4], [0, 0.02, 0.98]],
        hs.Categorical([[0.3, 0.2, 0.2, 0.3], [0.1, 0.3, 0.3, 0.3], [1 / 6, 1 / 6, 1 / 6, 1 / 2]]),
    ),
    "Example 3": hs.HMM([[0.3, 0.7], [0.7, 0.3]], hs.Gaussian([3, 10], [4, 9])),
    "K = 8": gaussian_model(8),
}


def peer_of(model):
    emissions = model.emissions
    if isinstance(emissions, hs.Categorical):
        peer = hmm.CategoricalHMM(model.n_states, implementation="scaling")
        peer.emissionprob_ = emissions.probs
    else:
        peer = hmm.GaussianHMM(model.n_states, implementation="scaling")
        peer.means_, peer.covars_ = emissions.means[:, None], emissions.variances[:, None]
        peer.n_features = 1
    peer.startprob_, peer.transmat_ = model.start, model.transitions
    return peer


def peer_risks(peer, x):
    log_joint, path = peer.decode(x)
    log_likelihood, posterior = peer.score_samples(x)
    chances = posterior[np.arange(len(x)), path]
    return 1 - chances.mean(), -np.log(chances).mean(), (log_likelihood - log_joint) / len(x)


def measure(model):
    peer, (x, truth) = peer_of(model), model.sample(N, rng=5)
    ours = best_time(lambda: hs.asymptotic_risks(model, n=N))
    sampling = best_time(lambda: peer.sample(N_FOR_PEER)) * N / N_FOR_PEER
    decoding = best_time(lambda: peer_risks(peer, x[:, None]))
    reveals = best_time(lambda: hs.Inquiry(model, x).run(truth, N_REVEALS), 2)
    afresh = best_time(lambda: model.error_probability(x, model.decode(x)))
    return {
        "`asymptotic_risks`, in ms": ours * 1e3,
        "hmmlearn, over that": (sampling + decoding) / ours,
        "The same, if hmmlearn's sampling were free": decoding / ours,
        "An `Inquiry` with 1,000 reveals, in ms": reveals * 1e3,
        "Over one decoding with its point risks": reveals / afresh,
        "Over one Viterbi path alone": reveals / best_time(lambda: model.decode(x)),
    }


def report(folder):
    columns = [measure(model) for model in MODELS.values()]
    rows = [[name, *(figure(column[name]) for column in columns)] for name in columns[0]]
    with tempfile.TemporaryDirectory() as scratch:
        command = [sys.executable, Path(__file__).parent.parent / "examples/chapter.py", scratch]
        seconds = best_time(lambda: subprocess.run(command, check=True, capture_output=True))
    return f"""## The long run, and revealing

One core, 1e6 positions. hmmlearn samples (timed on 1e5), decodes, and finds three of the risks,
with no standard errors. The inquiry's time includes its first decoding.

{table(["", *MODELS], rows)}

`examples/chapter.py` makes all the chapter's tables and figures in {seconds:.1f} s."""
