"""Choosing a hybrid by what it gains in accuracy and costs in probability."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from hmmseg._checks import as_non_negative
from hmmseg._probabilities import label_sums
from hmmseg._types import Floats, Ints, States
from hmmseg.decoding.decoders import Decoder, KBlock, Viterbi
from hmmseg.decoding.objective import Objective
from hmmseg.decoding.paths import path_dtypes, segment_edges
from hmmseg.decoding.request import Request
from hmmseg.decoding.risks import find_risks
from hmmseg.errors import ObservationError
from hmmseg.evidence import Evidence
from hmmseg.inference import log_likelihoods
from hmmseg.model import Model, prepare
from hmmseg.sampling import sample
from hmmseg.sequences import Sequences
from hmmseg.smoothing import Smoothed

KS = tuple((1 + np.logspace(-2, 4, 13)).tolist())
SHARED_BYTES = 1 << 30  # the most memory for a pass that several decoders share
_TRIAL_SIZE = 1 << 19  # observations times states
_TRIAL_SEQUENCES = 8


@dataclass(frozen=True, eq=False)
class TradeOff:
    """`KBlock(k)` for rising k. The last entry, with k infinite, is Viterbi.

    Attributes
    ----------
    k : ndarray
    accuracy : ndarray
        The share of states that are right if the truth was given, and else that expected to be.
    log_path : ndarray
        -log P(path | x) / n, which falls as k rises.
    n_segments : ndarray
    """

    k: Floats
    accuracy: Floats
    log_path: Floats
    n_segments: Ints

    def choose(self, keep: float = 0.95) -> KBlock:
        """Return the largest k, so the most probable path, that keeps enough of the accuracy.

        Enough is the share `keep` of the most that any k gains over Viterbi.
        """
        if as_non_negative(keep, "keep") > 1:
            raise ValueError(f"keep is {keep}; give a share from 0 to 1")
        gains = self.accuracy[:-1] - self.accuracy[-1]
        return KBlock(self.k[:-1][gains >= min(keep * gains.max(), gains.max())].max())

    def __repr__(self) -> str:
        rows = zip(self.k, self.accuracy, self.log_path, self.n_segments, strict=True)
        lines = [f"{k:8.5g} {right:8.4f} {risk:9.4g} {count:8}" for k, right, risk, count in rows]
        return "\n".join([f"{'k':>8} accuracy  log_path segments", *lines])


class AutoHybrid(Decoder):
    """The `KBlock` that `TradeOff.choose` picks on data simulated from the model.

    Emissions that cannot be sampled use an excerpt of the data in hand.
    """

    def _objective(self, request: Request) -> Objective:
        model, labels = request.evidence.model, request.labels

        def choose(evidence: Evidence) -> KBlock:
            return trace(Request(evidence, labels), None, KS, with_risks=False).choose()

        if model.emissions.can_sample:
            key = ("hybrid", None if labels is None else labels.tobytes())
            chosen = prepare(model, key, lambda _: choose(simulated_trial(model)))
        elif not request.evidence.length:
            chosen = KBlock(2)  # there is nothing to choose from
        else:
            sequences, size = request.evidence.sequences, _trial_length(model)
            if sequences.length > size:  # a chain that changes with time fits only its own start
                ends = np.minimum(sequences.ends, size)
                opening = Sequences([sequences.window(0, size)], np.diff(ends, prepend=0), False)
                is_portable = model._chain.index is None and model.start.all()
                sequences = sequences.excerpt(size) if is_portable else opening
            try:
                chosen = choose(Evidence(model, sequences))
            except ObservationError:
                log_likelihoods(request.evidence, allow_impossible=False)  # names the true place
                raise
        return chosen._objective(request)


def simulated_trial(model: Model) -> Evidence:
    if model._chain.index is None:
        lengths = np.full(_TRIAL_SEQUENCES, _trial_length(model) // _TRIAL_SEQUENCES)
    else:
        lengths = np.array([min(_trial_length(model), len(model._chain.index) + 1)])
    return Evidence(
        model, Sequences([sample(model, lengths, np.random.default_rng(0))[0]], lengths, False)
    )


def trace(
    request: Request, truth: States | None, ks: Sequence[float], with_risks: bool = True
) -> TradeOff:
    evidence, labels = request.evidence, request.labels
    smoothed = request.smoothed = Smoothed(evidence, SHARED_BYTES)
    decoders = sorted(map(KBlock, ks), key=lambda decoder: decoder.k)
    if not decoders:
        raise ValueError("k is empty; give some numbers, each 1 or more")
    paths: States = np.empty(
        (len(decoders) + 1, evidence.length), path_dtypes(evidence.model.n_states)[0]
    )
    for decoder, path in zip([*decoders, Viterbi()], paths, strict=True):
        decoder._decode(request, path)
    right = np.zeros(len(paths))
    for start, stop in smoothed.spans():
        guesses = paths[:, start:stop] if labels is None else labels[paths[:, start:stop]]
        if truth is None:
            posterior = label_sums(np.exp(smoothed.window(start, stop).posterior), labels)
            right += posterior[np.arange(stop - start), guesses].sum(axis=1)
        else:
            right += (guesses == truth[start:stop]).sum(axis=1)
    risks = [find_risks(smoothed, path, None, 1, False)[0] for path in paths if with_risks]
    return TradeOff(
        np.array([*(decoder.k for decoder in decoders), np.inf]),
        right / max(evidence.length, 1),
        np.array([risk.log_path for risk in risks]),
        np.array(
            [
                len(segment_edges(p if labels is None else labels[p], evidence.stops)) - 1
                for p in paths
            ]
        ),
    )


def _trial_length(model: Model) -> int:
    return max(
        min(_TRIAL_SIZE // model.n_states, 64 * _TRIAL_SIZE // model._chain.pattern.n_slots), 256
    )
