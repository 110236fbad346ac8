"""Rows of probabilities."""

import numpy as np

from hmmseg._backend.protocol import log, log_sum
from hmmseg._types import Array, Floats

EMPTY_WEIGHT = 1e-10  # a state expected to hold fewer observations keeps its parameters


def cumulative_rows(probabilities: Floats) -> Floats:
    """Return sums that reach exactly 1, so that no outcome of probability 0 is ever drawn."""
    sums = probabilities.cumsum(axis=1)
    return np.asarray(sums / sums[:, -1:])


def toward_uniform(probabilities: Floats, share: float = 1e-6) -> Floats:
    return (1 - share) * probabilities + share / np.size(probabilities, -1)


def label_sums(probabilities: Floats, labels: Array | None) -> Floats:
    """Add up the columns of the states that share a label."""
    if labels is None:
        return probabilities
    columns = [probabilities[:, labels == label].sum(axis=1) for label in range(labels.max() + 1)]
    return np.column_stack(columns)


def label_log_sums(logs: Floats, labels: Array | None) -> Floats:
    if labels is None:
        return logs
    return np.column_stack([log_sum(logs[:, labels == label]) for label in range(labels.max() + 1)])


def weighted_logs(counts: Floats, probabilities: Floats) -> float:
    """Return the sum of counts times log probabilities, in which 0 log 0 is 0."""
    is_seen = counts > 0
    return float(counts[is_seen] @ log(probabilities[is_seen]))
