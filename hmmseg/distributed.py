"""Decoding, scoring and fitting on Dask. The data stay where they are.

`x` is a ``dask.array`` that holds one long sequence, or a collection of sequences: a ``dask.bag``,
or a list of arrays, delayed objects or futures. Work goes to Dask's current scheduler.
"""
# ruff: noqa: E402

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np

from hmmseg._extras import require_package

require_package("dask", "hmmseg.distributed", "dask")

import dask
import dask.array as da
import dask.bag as db

from hmmseg import inference
from hmmseg._backend.driver import BEST_PATH, FORWARD, SMOOTHING
from hmmseg._chunked import Job, run_chunks
from hmmseg._types import Array
from hmmseg.counting import Statistics, expected_statistics, merged
from hmmseg.decoding import decode as decoding
from hmmseg.decoding.decoders import PMAP, Decoder, Viterbi
from hmmseg.evidence import observe
from hmmseg.hmm import HMM
from hmmseg.model import require_unchanging
from hmmseg.sequences import as_array, read_sequences
from hmmseg.training.data import Elsewhere, count_observed
from hmmseg.training.fit import fit as fit_here
from hmmseg.training.result import FitResult

_EXCERPT_SIZE, _EXCERPT_PARTS = 1 << 17, 32


def log_likelihood(model: HMM, x: Any) -> Any:
    """Return log p(x), or for a collection a list with one for each sequence."""
    require_unchanging(model, "Dask needs")
    if not isinstance(x, da.Array):
        return _as_bag(x).map_partitions(_for_each, HMM.log_likelihood, model).compute()
    job = Job(FORWARD, lambda evidence: float(inference.log_likelihoods(evidence).sum()))
    return float(sum(dask.compute(*run_chunks(model, _chunks(x), job))))


def posterior(model: HMM, x: Any) -> Any:
    """Return the (n, K) probabilities as a Dask array, or a bag of them for a collection."""
    require_unchanging(model, "Dask needs")
    if not isinstance(x, da.Array):
        return _as_bag(x).map_partitions(_for_each, HMM.posterior, model)
    job = Job(SMOOTHING, partial(inference.posterior, out=None))
    return _joined(model, x, job, (model.n_states,), np.float64)


def decode(model: HMM, x: Any, decoder: Decoder | str = "viterbi") -> Any:
    """Return the path as a Dask array, or a bag of them. One array takes Viterbi or PMAP."""
    require_unchanging(model, "Dask needs")
    rule = decoding.as_decoder(decoder)
    if not isinstance(x, da.Array):
        return _as_bag(x).map_partitions(_for_each, partial(HMM.decode, decoder=rule), model)
    if rule not in (Viterbi(), PMAP()):
        raise ValueError(f"decoder is {decoder!r:.60}; for one Dask array give 'viterbi' or 'pmap'")
    job = Job(
        BEST_PATH if rule == Viterbi() else SMOOTHING,
        lambda evidence: decoding.decode(evidence, rule, None, None),
    )
    return _joined(model, x, job, (), np.int32)


def fit(x: Any, n_states: int | None = None, **arguments: Any) -> FitResult:
    """Fit by EM, with the arguments of `hmmseg.fit` but for labels, lengths and other methods.

    Starts race here, on an excerpt of about 131,072 observations, which also sets the alphabet.
    """
    for name in ("lengths", "revealed", "independent", "decoder"):
        if arguments.get(name) is not None and arguments[name] is not False:
            raise ValueError(f"{name} is not for Dask; leave it out")
    if str(arguments.get("method", "em")).lower() != "em":
        raise ValueError(f"method is {arguments['method']!r}; on Dask give 'em'")
    if isinstance(x, da.Array):
        chunks = _chunks(x)
        groups = [dask.delayed(_as_group)(chunk) for chunk, _ in chunks]
    else:
        chunks, groups = [], _as_bag(x).to_delayed()

    def expect(model: HMM) -> Statistics:
        if chunks:
            parts = run_chunks(model, chunks, Job(SMOOTHING, expected_statistics))
        else:
            parts = [dask.delayed(_statistics)(group, model) for group in groups]
        found: list[Statistics] = [part for part in dask.compute(*parts) if part]
        return reduce(partial(merged, model.emissions), found)

    def count(emissions: Any) -> int:
        return int(sum(dask.compute(*(dask.delayed(_count)(group, emissions) for group in groups))))

    chosen = groups[:: -(-len(groups) // _EXCERPT_PARTS)]
    parts = dask.compute(
        *(dask.delayed(_excerpt)(own, _EXCERPT_SIZE // len(chosen)) for own in chosen)
    )
    if not (pieces := [piece for part in parts for piece in part]):
        raise ValueError("x is empty; give some observations to fit")
    data = Elsewhere(np.concatenate(pieces), np.array(list(map(len, pieces))), expect, count)
    return fit_here(data, n_states, **arguments)


def _chunks(x: da.Array) -> list[tuple[Any, int]]:
    """Return each chunk that is not empty, and its length."""
    if not x.ndim or np.isnan(x.shape).any():
        raise ValueError(f"x has shape {x.shape}; give rows, and call compute_chunk_sizes() first")
    whole = x.rechunk(dict.fromkeys(range(1, x.ndim), -1))
    pairs = zip(whole.to_delayed().ravel(), whole.chunks[0], strict=True)
    return [(chunk, length) for chunk, length in pairs if length]


def _joined(model: HMM, x: da.Array, job: Job, row: tuple[int, ...], dtype: type) -> Any:
    chunks = _chunks(x)
    parts = zip(run_chunks(model, chunks, job), chunks, strict=True)
    arrays = [da.from_delayed(value, (length, *row), dtype) for value, (_, length) in parts]
    return da.concatenate(arrays) if arrays else da.empty((0, *row), dtype=dtype)


def _as_bag(x: Any) -> db.Bag:
    if isinstance(x, db.Bag):
        return x
    if not isinstance(x, list | tuple) or not x:
        raise ValueError(
            f"x is a {type(x).__name__}; give a Dask array, a bag or a list of sequences"
        )
    return db.from_delayed([dask.delayed(_as_group)(sequence) for sequence in x])


def _as_group(sequence: Any) -> list[Any]:
    return [sequence]


def _for_each(group: Any, call: Callable[[HMM, Any], Any], model: HMM) -> Any:
    sequences = [as_array(sequence, "x") for sequence in group]
    return call(model, sequences) if len(sequences) > 1 else [call(model, own) for own in sequences]


def _statistics(group: Any, model: HMM) -> Statistics | None:
    evidence = observe(model, [as_array(sequence, "x") for sequence in group], None)
    return expected_statistics(evidence) if evidence.length else None


def _count(group: Any, emissions: Any) -> int:
    arrays = [as_array(sequence, "x") for sequence in group]
    return count_observed(
        emissions, read_sequences(arrays, None, lambda _: False, emissions.conform)
    )


def _excerpt(group: Any, size: int) -> list[Array]:
    pieces: list[Array] = []
    for sequence in group:
        if size > 0 and len(piece := as_array(sequence, "x")[:size]):
            pieces.append(piece.copy())
            size -= len(piece)
    return pieces
