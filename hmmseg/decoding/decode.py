"""From what users pass to a path."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._checks import as_whole_numbers, read_only
from hmmseg._types import Array, States
from hmmseg.decoding.decoders import PMAP, Decoder, Hybrid, KBlock, PosteriorViterbi, Viterbi
from hmmseg.decoding.objective import Objective
from hmmseg.decoding.paths import path_dtypes
from hmmseg.decoding.request import Request
from hmmseg.decoding.trade_off import AutoHybrid
from hmmseg.evidence import Evidence

_NAMED = {
    "viterbi": Viterbi(),
    "pmap": PMAP(),
    "admissible-pmap": PMAP(admissible=True),
    "pvd": PosteriorViterbi(),
    "hybrid": AutoHybrid(),
}
_BLOCKS = {"kblock": True, "kblock-sum": False}
_WEIGHTED = {"hybrid": True, "hybrid-sum": False}
NAMES = (
    *_NAMED,
    *(f"{name}:K" for name in _BLOCKS),
    *(f"{name}:C1,C2,C3,C4" for name in _WEIGHTED),
)
_CHUNK = 1 << 20


class Labels(Decoder):
    """Decode to labels, each of which stands for a group of states.

    The path holds labels. Marginal probabilities, losses, penalties, `min_length` and each
    segment's confidence are those of the labels.

    Parameters
    ----------
    labels : array_like, shape (K,)
        The label of each state, numbered from 0 without gaps.
    decoder : Decoder or str
        By default, the possible path with the most labels expected to be right.
    """

    labels: Array
    decoder: Decoder

    def __init__(self, labels: ArrayLike, decoder: Decoder | str = "admissible-pmap") -> None:
        numbers = as_whole_numbers(labels, "labels", 0, max(np.size(labels) - 1, 0)).astype(
            np.int32
        )
        if not (counts := np.bincount(numbers, minlength=1)).all():
            raise ValueError(
                f"no state has label {counts.argmin()}; number the labels from 0 without gaps"
            )
        inner = as_decoder(decoder)
        if isinstance(inner, Labels):
            _require_size(inner.labels, len(counts))
            numbers, inner = inner.labels[numbers], inner.decoder
        vars(self).update(labels=read_only(numbers), decoder=inner)

    def _objective(self, request: Request) -> Objective:
        return self.decoder._objective(request)

    def _decode(self, request: Request, path: States) -> None:
        self.decoder._decode(request, path)


def as_decoder(decoder: Decoder | str) -> Decoder:
    if isinstance(decoder, Decoder):
        return decoder
    name, colon, size = decoder.lower().partition(":") if isinstance(decoder, str) else ("",) * 3
    if name in _NAMED and not colon:
        return _NAMED[name]
    if name in _BLOCKS or name in _WEIGHTED:
        try:
            numbers = [float(part) for part in size.split(",")]
        except ValueError:
            numbers = []
        if name in _BLOCKS and len(numbers) == 1:
            return KBlock(numbers[0], _BLOCKS[name])
        if name in _WEIGHTED and 1 <= len(numbers) <= 4:
            marginal, path, prior_marginal, prior_path = [*numbers, 0, 0, 0][:4]
            return Hybrid(marginal, path, prior_marginal, prior_path, _WEIGHTED[name])
        mend = "a number, as in '{}:3'" if name in _BLOCKS else "up to four weights, as in '{}:1,5'"
        raise ValueError(f"decoder is {decoder!r:.60}; give {mend.format(name)}")
    raise ValueError(
        f"decoder is {decoder!r:.60}; choose from {', '.join(map(repr, NAMES))}, "
        "or give a decoder such as Hybrid(marginal=1, path=1)"
    )


def request_for(evidence: Evidence, decoder: Decoder, min_length: Any = None) -> Request:
    request = Request(evidence)
    if isinstance(decoder, Labels):
        _require_size(decoder.labels, evidence.model.n_states)
        request.labels = decoder.labels
    if min_length is not None:
        given = [min_length] * request.n_labels if np.ndim(min_length) == 0 else min_length
        lengths = as_whole_numbers(given, "min_length", 1, 2**53).astype(np.int64)
        if len(lengths) != request.n_labels:
            raise ValueError(f"min_length has {len(lengths)} entries; give 1 or {request.n_labels}")
        lengths = np.minimum(lengths, evidence.sequences.lengths().max(initial=1))
        request.min_lengths = lengths if lengths.max() > 1 else None
    return request


def decode(
    evidence: Evidence, decoder: Decoder | str, min_length: Any, out: States | None
) -> States:
    if out is None:
        path: States = np.empty(evidence.length, np.int32)
    else:
        dtypes = path_dtypes(evidence.model.n_states)
        path = evidence.sequences.check_out(out, (evidence.length,), *dtypes)
    rule = as_decoder(decoder)
    request = request_for(evidence, rule, min_length)
    rule._decode(request, path)
    if request.labels is not None:
        for first in range(0, len(path), _CHUNK):
            path[first : first + _CHUNK] = request.labels[path[first : first + _CHUNK]]
    return path


def _require_size(labels: Array, n_states: int) -> None:
    if len(labels) != n_states:
        raise ValueError(
            f"labels has {len(labels)} entries; give one for each of {n_states} states"
        )
