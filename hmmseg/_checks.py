"""Converting arguments, with errors that name the place."""

from numbers import Integral, Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.protocol import MAX_STATES
from hmmseg._types import Array, Floats

_TYPING_ERROR = 1e-4  # of one probability given to four decimals
_MOST_ROW_ERROR = 5e-3
_ROUNDING_ERROR = 1e-14  # a row this close to 1 is left alone, so that checking twice is harmless


def as_parameters(values: ArrayLike, name: str, *shapes: str) -> Floats:
    """Return a read-only, finite copy that has one of `shapes`, such as "K, d"."""
    try:
        given = np.asarray(values)
        if given.dtype.kind not in "biufO":
            raise TypeError(f"it holds {given.dtype}")
        array = np.array(given, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers ({error})") from None
    if not array.size or array.ndim not in [len(shape.split()) for shape in shapes]:
        wanted = " or ".join(f"({shape})" for shape in shapes)
        raise ValueError(f"{name} has shape {array.shape}; give shape {wanted} for K states")
    if array.ndim and len(array) > MAX_STATES:
        raise ValueError(f"{name} describes {len(array)} states; use at most {MAX_STATES}")
    require(np.isfinite(array), array, name, "give a finite number")
    return read_only(array)


def as_probabilities(values: ArrayLike, name: str, shape: str) -> Floats:
    """Return read-only rows that sum to 1, from rows that do so but for typing error."""
    array = as_parameters(values, name, shape)
    require(array >= 0, array, name, "a probability cannot be negative")
    require(array <= 1 + _TYPING_ERROR, array, name, "a probability cannot exceed 1")
    sums = array.sum(axis=-1, keepdims=True)
    errors = np.abs(sums - 1)
    if errors.max() <= _ROUNDING_ERROR:
        return array
    wrong = errors > min(_TYPING_ERROR * array.shape[-1], _MOST_ROW_ERROR) + _ROUNDING_ERROR
    if wrong.any():
        row = int(wrong.argmax())
        place = f"{name}[{row}]" if array.ndim > 1 else name
        raise ValueError(f"{place} sums to {sums.flat[row]:.6g}, not 1; divide it by its sum")
    return read_only(array / np.where(errors > _ROUNDING_ERROR, sums, 1))


def require(holds: Array, values: Array, name: str, mend: str) -> None:
    """Raise ValueError for the first of `values` at which `holds` is false."""
    if not holds.all():
        index = np.unravel_index(holds.argmin(), holds.shape)
        place = f"[{', '.join(map(str, index))}]" if index else ""
        raise ValueError(f"{name}{place} is {values[index]}; {mend}")


def as_count(value: Any, name: str, least: int = 0, most: int = 2**62) -> int:
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} is {value!r}; give a whole number, {least} or more")
    if int(value) > most:
        raise ValueError(f"{name} is {value}; give at most {most}")
    return int(value)


def as_non_negative(value: Any, name: str) -> float:
    if not isinstance(value, Real) or not 0 <= float(value) < np.inf:
        raise ValueError(f"{name} is {value!r}; give a finite number, 0 or more")
    return float(value)


def as_generator(rng: Any) -> np.random.Generator:
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError):
        raise ValueError(f"rng is {rng!r}; give a seed (0 or more) or a NumPy Generator") from None


def read_only(array: Array) -> Array:
    array.flags.writeable = False
    return array
