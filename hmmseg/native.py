"""Models for compiled callers, and the short way through the kernels for short arrays."""

import ctypes
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from hmmseg._backend.config import configured_backend, current_backend
from hmmseg._backend.protocol import MaxPlus, Source
from hmmseg._checks import as_count
from hmmseg._types import Array
from hmmseg.decoding.request import Request
from hmmseg.decoding.trellis import prepared_trellis
from hmmseg.emissions import Precomputed
from hmmseg.evidence import observe
from hmmseg.model import Model, require_unchanging, sum_product_of

SHORT = 1 << 16  # observations times states; so few make one block
_MOST_STATES = 512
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
        Of the observations: float64 for real numbers; uint8, int32 or int64 (the default) for
        symbols and counts; or "S1" for letters.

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
        self._handle = current_backend().handle(_best(model), sum_product_of(model), source)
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


def shortcut(model: Model, x: Any, is_viterbi: bool) -> Any:
    """Return a handle for a short array that the kernels can read as it is, or else False."""
    if (
        type(x) is not np.ndarray
        or x.ndim not in (1, 2)
        or not 0 < len(x) * model.n_states <= SHORT
    ):
        return False
    # Reading the environment each time would take as long as the rest of the call.
    key = (is_viterbi, x.dtype, x.ndim, configured_backend())
    if (handle := model._handles.get(key)) is None:
        handle = model._handles[key] = _handle(model, x, is_viterbi) or False
    return handle


def _handle(model: Model, x: Array, is_viterbi: bool) -> Any:
    """The handle checks the size of rows for itself."""
    row = np.zeros((1, model.emissions.n_columns or 1)[: x.ndim], x.dtype)
    try:
        source = model.emissions.direct_source(model.emissions.conform(row, "x"))
    except ValueError:
        return None
    # A handle cannot be interrupted, which matters with very many states.
    if source is None or model._chain.index is not None or model.n_states > _MOST_STATES:
        return None
    if is_viterbi:
        return current_backend().handle(_best(model), None, source)
    return current_backend().handle(None, sum_product_of(model), source)


def _best(model: Model) -> MaxPlus:
    return prepared_trellis(Request(observe(model, [], None)), 1)[1]
