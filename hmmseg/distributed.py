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
from hmmseg._backend.tasks import BEST_PATH, FORWARD, SMOOTHING
from hmmseg._chunked import Job, run_chunks
from hmmseg._types import Array
from hmmseg.counting import Statistics, expected_statistics, merged
from hmmseg.decoding import decode as decoding
from hmmseg.decoding.decoders import PMAP, Decoder, Viterbi
from hmmseg.emissions import Categorical, Emissions
from hmmseg.errors import ObservationError
from hmmseg.evidence import observe
from hmmseg.hmm import HMM
from hmmseg.model import require_unchanging
from hmmseg.sequences import TEXT_KINDS, as_array, read_sequences
from hmmseg.training.data import Elsewhere, as_family, count_observed
from hmmseg.training.fit import fit as fit_here
from hmmseg.training.result import FitResult

_EXCERPT_SIZE, _LEAST_EXCERPT = 1 << 17, 1 << 13


def log_likelihood(model: HMM, x: Any) -> Any:
    """Return log p(x), or for a collection a list with one for each sequence."""
    _require_match(model, x)
    if not isinstance(x, da.Array):
        parts = _map_groups(partial(_for_each, HMM.log_likelihood), x, model)
        return [value for part in dask.compute(*parts) for value in part]
    job = Job(FORWARD, lambda evidence: float(inference.log_likelihoods(evidence).sum()))
    return float(sum(dask.compute(*run_chunks(model, _chunks(x), job))))


def posterior(model: HMM, x: Any) -> Any:
    """Return the (n, K) probabilities as a Dask array, or a lazy collection of them."""
    _require_match(model, x)
    if not isinstance(x, da.Array):
        return _in_form_of(x, HMM.posterior, model)
    job = Job(SMOOTHING, partial(inference.posterior, out=None))
    return _joined(model, x, job, (model.n_states,), np.float64)


def decode(model: HMM, x: Any, decoder: Decoder | str = "viterbi") -> Any:
    """Return the path as a Dask array, by Viterbi or PMAP, or a lazy collection of paths."""
    _require_match(model, x)
    rule = decoding.as_decoder(decoder)
    if not isinstance(x, da.Array):
        return _in_form_of(x, partial(HMM.decode, decoder=rule), model)
    if rule not in (Viterbi(), PMAP()):
        raise ValueError(f"decoder is {decoder!r:.60}; for one Dask array give 'viterbi' or 'pmap'")
    job = Job(
        BEST_PATH if rule == Viterbi() else SMOOTHING,
        lambda evidence: decoding.decode(evidence, rule, None, None),
    )
    return _joined(model, x, job, (), np.int32)


def fit(x: Any, n_states: int | None = None, **arguments: Any) -> FitResult:
    """Fit by EM, with the arguments of `hmmseg.fit` but for labels, lengths and other methods.

    Starts race here, on an excerpt of about 131,072 observations.
    """
    for name in ("lengths", "revealed", "independent", "decoder", "outliers"):
        if arguments.get(name) is not None and arguments[name] is not False:
            raise ValueError(f"{name} is not for Dask; leave it out")
    if str(arguments.get("method", "em")).lower() != "em":
        raise ValueError(f"method is {arguments['method']!r}; on Dask give 'em'")
    chunks = _chunks(x) if isinstance(x, da.Array) else []
    collection = [chunk for chunk, _ in chunks] if isinstance(x, da.Array) else x

    def expect(model: HMM) -> Statistics:
        if chunks:
            parts = run_chunks(model, chunks, Job(SMOOTHING, expected_statistics))
        else:
            parts = _map_groups(_statistics, collection, model)
        found: list[Statistics] = [part for part in dask.compute(*parts) if part]
        return reduce(partial(merged, model.emissions), found)

    def score(model: HMM) -> float:
        total = float(np.sum(log_likelihood(model, x)))
        return total if total > -np.inf else expect(model).log_likelihood  # which names the place

    def count(emissions: Emissions) -> int:
        return int(sum(dask.compute(*_map_groups(_count, collection, emissions))))

    n_groups = len(groups := _groups(collection))
    family = arguments.get("family")
    has_codes = isinstance(family, str | type) and as_family(family) is Categorical
    size = max(_EXCERPT_SIZE // max(n_groups, 1), _LEAST_EXCERPT)
    # Every group tells its symbols, but of very many groups only some give observations.
    sizes = np.zeros(n_groups, int)
    sizes[:: max(n_groups * size // _EXCERPT_SIZE, 1)] = size
    calls = zip(groups, sizes.tolist(), strict=True)
    found = dask.compute(*(dask.delayed(_excerpt)(group, n, has_codes) for group, n in calls))
    if not (pieces := [piece for stretches, _ in found for piece in stretches]):
        raise ValueError("x is empty; give some observations to fit")
    if alphabets := [symbols for _, seen in found for symbols in seen]:
        unseen = np.setdiff1d(np.concatenate(alphabets), np.concatenate(pieces))
        pieces += list(unseen[:, None])
    data = Elsewhere(np.concatenate(pieces), np.array(list(map(len, pieces))), expect, score, count)
    return fit_here(data, n_states, **arguments)


def _require_match(model: HMM, x: Any) -> None:
    require_unchanging(model, "Dask needs")
    if isinstance(x, da.Array) and x.dtype.kind in "biuf" and x.ndim and np.isfinite(x.size):
        model.emissions.conform(np.broadcast_to(np.zeros((), x.dtype), x.shape), "x")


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


def _groups(x: Any) -> list[Any]:
    """Return delayed lists of sequences."""
    if isinstance(x, db.Bag):
        return list(x.to_delayed())
    if not isinstance(x, list | tuple):
        raise ValueError(
            f"x has type {type(x).__name__}; give a Dask array, a bag or a list of sequences"
        )
    return [dask.delayed(_as_group)(sequence) for sequence in x]


def _map_groups(call: Callable[[list[Array], Any], Any], x: Any, argument: Any) -> list[Any]:
    shared, run = dask.delayed((call, argument), traverse=False), dask.delayed(_call_on_group)
    return [run(shared, group, i, isinstance(x, db.Bag)) for i, group in enumerate(_groups(x))]


def _call_on_group(shared: tuple[Any, Any], group: Any, index: int, is_partition: bool) -> Any:
    call, argument = shared
    try:
        return call([as_array(sequence, "x") for sequence in group], argument)
    except ObservationError as error:
        sequence = error.sequence if is_partition else index
        name = f"x.partitions[{index}]" if is_partition else "x"
        where = f"{name}[{sequence}][{error.position}]"
        raise type(error)(where, error.problem, error.position, sequence) from None


def _in_form_of(x: Any, call: Callable[[HMM, Any], Any], model: HMM) -> Any:
    parts = _map_groups(partial(_for_each, call), x, model)
    return db.from_delayed(parts) if isinstance(x, db.Bag) else [part[0] for part in parts]


def _as_group(sequence: Any) -> list[Any]:
    return [sequence]


def _for_each(call: Callable[[HMM, Any], Any], group: list[Array], model: HMM) -> Any:
    return call(model, group) if len(group) > 1 else [call(model, own) for own in group]


def _statistics(group: list[Array], model: HMM) -> Statistics | None:
    evidence = observe(model, group, None)
    return expected_statistics(evidence) if evidence.length else None


def _count(group: list[Array], emissions: Emissions) -> int:
    return count_observed(
        emissions, read_sequences(group, None, lambda _: False, emissions.conform)
    )


def _excerpt(group: Any, size: int, has_codes: bool) -> tuple[list[Array], list[Array]]:
    """Return some stretches, and the distinct values if they are symbols."""
    arrays = [array for sequence in group if len(array := as_array(sequence, "x"))]
    if not arrays:
        return [], []
    sequences = read_sequences(arrays, None, lambda _: False, lambda part, _: part)
    first, symbols = sequences.window(0, 1), []
    if first.ndim == 1 and (has_codes or first.dtype.kind in TEXT_KINDS):
        symbols = [np.unique(window) for _, window in sequences.windows()]
    if not size:
        return [], symbols
    excerpt = sequences.excerpt(size)
    return np.split(excerpt.window(0, excerpt.length).copy(), excerpt.stops[:-1]), symbols
