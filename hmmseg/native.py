"""Models for compiled callers, and the short way through the kernels for short arrays."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hmmseg._backend.config import configured_backend
from hmmseg._backend.protocol import Source
from hmmseg._checks import as_count
from hmmseg._types import Array, States
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import prepared_trellis
from hmmseg.emissions import Precomputed
from hmmseg.evidence import observe
from hmmseg.model import Model, prepare, require_unchanging, sum_product_of

SHORT = 2048  # observations times states
_LONGEST = 1 << 24
_POINTER, _SIZE, _STATUS = ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int64


class _Entries(ctypes.Structure):
    _fields_ = (
        ("version", _SIZE),
        ("n_states", _SIZE),
        ("work_bytes", ctypes.CFUNCTYPE(_SIZE, _POINTER, _SIZE)),
        ("viterbi", ctypes.CFUNCTYPE(_STATUS, _POINTER, _POINTER, _SIZE, _POINTER, _POINTER)),
        ("posterior", ctypes.CFUNCTYPE(_STATUS, _POINTER, _POINTER, _SIZE, *[_POINTER] * 3)),
    )


class NativeModel:
    """A model laid out once for C, Cython or Numba, which call it without the GIL.

    Keep this object for as long as its address is in use.

    Parameters
    ----------
    model : HMM
        Gaussian with independent columns, Categorical, Poisson or Precomputed.
    dtype : optional
        Of the observations: float64 for real numbers; uint8 or int64 (the default) for symbols and
        counts; or "S1" for letters.

    Attributes
    ----------
    address : int
        Of an ``hmmseg_model``.
    viterbi, posterior : ctypes functions
        Its members of those names.
    """

    def __init__(self, model: Model, dtype: DTypeLike | None = None) -> None:
        require_unchanging(model, "compiled callers need")
        emissions = model.emissions
        kind = (np.int64 if emissions.is_discrete else np.float64) if dtype is None else dtype
        example = np.zeros((1, emissions.n_columns or 1), kind)
        if isinstance(emissions, Precomputed) and example.dtype == np.float64:
            source: Source | None = emissions.source(example)
        else:
            source = emissions.direct_source(emissions.conform(example, "x"))
        if source is None:
            raise ValueError(
                f"the kernels cannot score {example.dtype} for these {emissions.family} emissions; "
                "give another dtype, or compute log densities and use Precomputed"
            )
        self._handle = _handle(model, source, True)
        if self._handle is None:
            raise ValueError("the python backend has no compiled code; use the compiled one")
        self.address: int = self._handle.address
        entries = _Entries.from_address(self.address)
        self.viterbi, self.posterior, self._bytes = (
            entries.viterbi,
            entries.posterior,
            entries.work_bytes,
        )

    def workspace(self, length: int) -> Array:
        """Return memory for one thread's calls on sequences of up to `length`."""
        return np.empty(
            self._bytes(self.address, as_count(length, "length", 1, _LONGEST)), np.uint8
        )


def get_include() -> str:
    """Return the folder of hmmseg.h."""
    package = Path(__file__).parent
    shipped = package / "include"
    return str(shipped if shipped.is_dir() else package.parent / "csrc")


def short_viterbi(model: Model, x: Array) -> States | None:
    """Return None unless the kernels can read x as it is, and find it possible."""
    # Reading the environment would take as long as decoding, and every backend finds the same path.
    key = (x.dtype, x.shape[1:], configured_backend())
    if (handle := model._prepared.get(key)) is None:
        handle = model._prepared[key] = prepare(model, key, lambda _: _short_handle(model, x))
    return handle.viterbi(x) if handle else None


def _short_handle(model: Model, x: Array) -> Any:
    try:
        source = model.emissions.direct_source(model.emissions.conform(x[:1].copy(), "x"))
    except ValueError:
        return False
    return (source and model._chain.index is None and _handle(model, source, False)) or False


def _handle(model: Model, source: Source, has_sums: bool) -> Any:
    best = prepared_trellis(Request(observe(model, [], None)), 1)[1]
    return best.handle(source, sum_product_of(model) if has_sums else None)
