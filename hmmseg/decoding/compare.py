"""Decoders side by side."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg.decoding.decode import Labels, as_decoder, request_for
from hmmseg.decoding.decoders import Decoder, as_loss
from hmmseg.decoding.paths import segment_edges
from hmmseg.decoding.risks import Risks, find_risks
from hmmseg.decoding.trade_off import KS, SHARED_BYTES, TradeOff, simulated_trial, trace
from hmmseg.evidence import observe
from hmmseg.model import Model, require_model
from hmmseg.smoothing import Smoothed

DEFAULT_DECODERS = ("viterbi", "hybrid", "pvd", "admissible-pmap", "pmap")


@dataclass(frozen=True, eq=False)
class Decoding:
    """One decoder's path, its risks, and its accuracy if the truth was given."""

    path: Any
    risks: Risks
    n_segments: int
    accuracy: float | None

    @property
    def admissible(self) -> bool:
        return self.risks.admissible


class Comparison(Mapping[str, Decoding]):
    """A `Decoding` for each decoder's name. It prints as a table."""

    def __init__(self, decodings: dict[str, Decoding]) -> None:
        self._decodings = decodings

    def __getitem__(self, name: str) -> Decoding:
        return self._decodings[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._decodings)

    def __len__(self) -> int:
        return len(self._decodings)

    def __repr__(self) -> str:
        width = max(map(len, ["decoder", *self]))
        has_truth = any(row.accuracy is not None for row in self.values())
        lines = [
            f"{'decoder':{width}} error_rate  log_path segments admissible{' accuracy' * has_truth}"
        ]
        for name, row in self.items():
            lines.append(
                f"{name:{width}} {row.risks.error_rate:10.4f} {row.risks.log_path:9.4f} "
                f"{row.n_segments:8} {'yes' if row.admissible else 'no':>10}"
                + (f" {row.accuracy:8.4f}" if has_truth else "")
            )
        return "\n".join(lines)


def compare(
    model: Model,
    x: Any,
    decoders: Iterable[Decoder | str] | Mapping[str, Decoder | str] = DEFAULT_DECODERS,
    *,
    truth: Any = None,
    lengths: ArrayLike | None = None,
    revealed: Any = None,
    loss: ArrayLike | None = None,
) -> Comparison:
    """Decode x in several ways, from one forward-backward pass.

    Parameters
    ----------
    decoders : iterable or mapping
        A mapping names them.
    truth : array_like, optional
        The true states, or for a `Labels` decoder the true labels; -1 where unknown.
    loss : array_like, shape (K, K), optional
        For each path's `error_rate`.
    """
    require_model(model)
    if not isinstance(decoders, Mapping):
        listed = [decoders] if isinstance(decoders, str | Decoder) else decoders
        decoders = {rule if isinstance(rule, str) else repr(rule): rule for rule in listed}
    evidence, losses = observe(model, x, lengths, revealed), as_loss(loss, model.n_states)
    rules = {str(name): as_decoder(rule) for name, rule in decoders.items()}
    smoothed, decodings = Smoothed(evidence, SHARED_BYTES), {}
    for name, rule in rules.items():
        request, states = request_for(evidence, rule), np.empty(evidence.length, np.int32)
        known = None if truth is None else evidence.read_path(truth, "truth", request.n_labels, -1)
        request.smoothed = smoothed
        rule._decode(request, states)
        path = states if request.labels is None else request.labels[states]
        decodings[name] = Decoding(
            evidence.sequences.answer(path),
            find_risks(smoothed, states, losses, 2, False)[0],
            len(segment_edges(path, evidence.stops)) - 1,
            None
            if known is None
            else np.count_nonzero(path == known) / max(int((known >= 0).sum()), 1),
        )
    return Comparison(decodings)


def trade_off(
    model: Model,
    x: Any = None,
    *,
    truth: Any = None,
    lengths: ArrayLike | None = None,
    labels: ArrayLike | None = None,
    k: Iterable[float] = KS,
) -> TradeOff:
    """Trace accuracy against path probability over `KBlock(k)`.

    Parameters
    ----------
    x : optional
        Without it, data are simulated from the model.
    truth : array_like, optional
        The true states of x, or with `labels` its true labels.
    labels : array_like, shape (K,), optional
        As for `Labels`.
    k : iterable of float
        By default 13 values from 1.01 to 10001, evenly spaced in log(k - 1).
    """
    require_model(model)
    if x is None and not model.emissions.can_sample:
        raise ValueError(f"{model.emissions.family} emissions cannot be simulated; give x")
    if x is None and (truth is not None or lengths is not None):
        raise ValueError("truth and lengths describe x, which is not given; give x")
    evidence = simulated_trial(model) if x is None else observe(model, x, lengths)
    request = request_for(evidence, as_decoder("pmap") if labels is None else Labels(labels))
    known = None if truth is None else evidence.read_path(truth, "truth", request.n_labels)
    return trace(request, known, [size for size in k if size != np.inf])
