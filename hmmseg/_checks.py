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


def as_numbers(values: ArrayLike, name: str, *shapes: str) -> Floats:
    """Return a read-only copy that has one of `shapes`, such as "K, d"."""
    try:
        given = np.asarray(values)
        if given.ndim > 32:  # NumPy cannot walk through more
            raise ValueError("it is nested too deeply")
        if given.dtype.kind not in "biufO":
            words = (
                (i, v) for i, v in np.ndenumerate(np.array(values, object)) if isinstance(v, str)
            )
            index, word = next(words, ((), given.dtype))
            raise TypeError(f"{_place(name, index)} is {word!r:.40}")
        array = np.array(given, np.float64, order="C")
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must be a rectangular array of real numbers ({error})") from None
    if not array.size or array.ndim not in [len(shape.split()) for shape in shapes]:
        wanted = " or ".join(f"({shape})" for shape in shapes)
        raise ValueError(f"{name} has shape {array.shape}; give shape {wanted} for K states")
    return read_only(array)


def as_parameters(values: ArrayLike, name: str, *shapes: str) -> Floats:
    """The same for finite numbers."""
    array = as_numbers(values, name, *shapes)
    if array.ndim and shapes[-1].startswith("K") and len(array) > MAX_STATES:
        raise ValueError(f"{name} describes {len(array)} states; use at most {MAX_STATES}")
    require(np.isfinite(array), array, name, "give a finite number")
    return array


def as_probabilities(values: ArrayLike, name: str, *shapes: str) -> Floats:
    """Return read-only rows that sum to 1, from rows that do so but for typing error."""
    array = as_numbers(values, name, *shapes)
    if len(array) <= MAX_STATES and _are_distributions(array):
        return array
    array = as_parameters(array, name, *shapes)
    require(array >= 0, array, name, "a probability cannot be negative")
    require(array <= 1 + _TYPING_ERROR, array, name, "a probability cannot exceed 1")
    divisors = row_divisors(np.asarray(array.sum(axis=-1)), array.shape[-1], name)
    return array if divisors is None else read_only(array / divisors[..., None])


def _are_distributions(array: Floats) -> bool:
    # A fit checks each of its models, and argmin is much quicker to call than min.
    if not (array.item(array.argmin()) >= 0 and array.item(array.argmax()) <= 1):
        return False
    errors = np.abs(np.add.reduce(array, -1) - 1)
    return bool(errors.item(errors.argmax()) <= _ROUNDING_ERROR)


def row_divisors(sums: Floats, n_entries: int | Array, name: str) -> Floats | None:
    """Return what rows of probabilities must be divided by, if anything."""
    errors = np.abs(sums - 1)
    if errors.max() <= _ROUNDING_ERROR:
        return None
    allowed = np.minimum(_TYPING_ERROR * n_entries, _MOST_ROW_ERROR) + _ROUNDING_ERROR
    if (wrong := errors > allowed).any():
        index = np.unravel_index(wrong.argmax(), wrong.shape)
        raise ValueError(
            f"{_place(name, index)} sums to {sums[index]:.6g}, not 1; divide it by its sum"
        )
    return np.where(errors > _ROUNDING_ERROR, sums, 1)


def as_whole_numbers(values: ArrayLike, name: str, least: int, most: int) -> Array:
    """Return a flat array of integers, copied only if it is not one already."""
    try:
        array = np.asarray(values)
    except ValueError:
        array = np.array(None)
    if array.ndim != 1 or array.dtype.kind not in "biuf":
        raise ValueError(f"{name} is {values!r:.60}; give a flat list of whole numbers")
    if (
        array.dtype.kind == "i"
        and least <= array.min(initial=least)
        and array.max(initial=least) <= most
    ):
        return array
    is_valid = (array >= least) & (array <= float(most)) & (array == np.floor(array + 0.0))
    require(is_valid, array, name, f"give a whole number from {least} to {most}")
    return array.astype(np.int64)


def _place(name: str, index: tuple[Any, ...]) -> str:
    return f"{name}[{', '.join(map(str, index))}]" if index else name


def require(holds: Array, values: Array, name: str, mend: str) -> None:
    """Raise ValueError for the first of `values` at which `holds` is false."""
    if np.count_nonzero(holds) < holds.size:
        index = np.unravel_index(holds.argmin(), holds.shape)
        raise ValueError(f"{_place(name, index)} is {values[index]}; {mend}")


def as_count(value: Any, name: str, least: int = 0, most: int = 2**62) -> int:
    if type(value) is int and least <= value <= most:
        return value
    if isinstance(value, bool) or not isinstance(value, Integral) or int(value) < least:
        raise ValueError(f"{name} is {value!r:.60}; give a whole number, {least} or more")
    if int(value) > most:
        raise ValueError(f"{name} is {value!s:.60}; give at most {most}")
    return int(value)


def as_size(value: Any, name: str, least: int, most: int = 2**62) -> int:
    """The same, but 1e6 may stand for a million."""
    is_whole = isinstance(value, float) and value.is_integer()
    return as_count(int(value) if is_whole else value, name, least, most)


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
    array.setflags(write=False)
    return array
