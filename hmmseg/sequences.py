"""Observations as users pass them, seen as sequences laid end to end."""

import copy
from bisect import bisect_left, bisect_right
from collections.abc import Callable, Iterator
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.pattern import ranges
from hmmseg._checks import as_whole_numbers
from hmmseg._types import Array, Ints
from hmmseg.errors import ObservationError

_JOINED_BYTES = 32 << 20  # a list of arrays up to this size is joined once, not block by block
_WINDOW_SIZE = 1 << 19
_EXCERPT_STRETCHES = 32
TEXT_KINDS = "SUT"


class Joined:
    """Sequences laid end to end that carry their own lengths, and so may stand for `x`."""

    values: Array
    lengths: Ints

    def fit_options(self) -> dict[str, Any]:
        """Return what they know of their family."""
        return {}

    def values_for(self, model: Any) -> Array:
        """Return the values as a model expects them."""
        return self.values

    def described(self, model: Any, revealed: Any) -> Any:
        """Return a model that was fitted to them, with what it should remember."""
        return model


class Sequences:
    """One or more sequences. Large arrays are neither copied nor converted as a whole.

    Attributes
    ----------
    length : int
        The number of observations in all.
    ends : ndarray
        Where each sequence ends.
    stops : ndarray
        The same without empty sequences.
    is_list : bool
        Whether they came as a list, so that answers should be lists.
    """

    def __init__(self, parts: list[Array], lengths: ArrayLike | None, is_list: bool) -> None:
        self.is_list = is_list
        if is_list and lengths is not None:
            raise ValueError("x is a list of sequences and lengths is given; leave lengths out")
        if is_list:
            lengths = [len(part) for part in parts]
            parts = _joined([part for part in parts if len(part)] or parts[:1])
        self._parts = parts
        self._edges = [0, len(parts[0])] if len(parts) == 1 else [0, *accumulate(map(len, parts))]
        self.length = self._edges[-1]
        if lengths is None:
            self.ends = self.stops = np.array([self.length], np.int64)
        else:
            sizes = as_lengths(lengths, self.length)
            self.ends = sizes.cumsum()
            self.stops = self.ends[sizes > 0]

    def conform(self, conform: Callable[[Array, str], Array]) -> None:
        """Check and reshape sequences that were read before their family was known."""
        self._parts = [conform(part, "x") for part in self._parts]

    def columns(self, chosen: int | slice) -> "Sequences":
        view = copy.copy(self)
        view._parts = [part[:, chosen] for part in self._parts]
        return view

    def lengths(self) -> Ints:
        return np.diff(self.ends, prepend=0)

    def window(self, start: int, stop: int) -> Array:
        """Return a plain array, in which masked entries are NaN or, in text, empty."""
        if len(self._parts) == 1:
            return _unmasked(self._parts[0][start:stop])
        edges = self._edges
        spanned = range(bisect_right(edges, start) - 1, max(bisect_left(edges, stop), 1))
        return np.concatenate(
            [_unmasked(self._parts[i][max(start - edges[i], 0) : stop - edges[i]]) for i in spanned]
        )

    def windows(self, n_states: int = 1) -> Iterator[tuple[int, Array]]:
        """Yield all observations, a window at a time, each with its first position."""
        step = max(_WINDOW_SIZE // (self._parts[0][:1].size + n_states), 1)
        for start in range(0, self.length, step):
            yield start, self.window(start, min(start + step, self.length))

    def excerpt(self, size: int) -> "Sequences":
        """Return about `size` observations, as evenly spaced stretches."""
        if self.length <= size:
            return self
        width = max(size // _EXCERPT_STRETCHES, 1)
        starts = np.linspace(0, self.length - width, _EXCERPT_STRETCHES).astype(np.int64)
        return self.stretches(starts.tolist(), width)

    def stretches(self, starts: list[int], width: int) -> "Sequences":
        """Return some stretches, each cut where a sequence ends within it."""
        parts = [self.window(start, start + width) for start in starts]
        firsts = np.array(starts)
        owners, inner = ranges(*self.stops.searchsorted((firsts + 1, firsts + width)))
        cuts = self.stops[inner] - firsts[owners] + width * owners
        lengths = np.diff(np.sort(np.append(cuts, width * np.arange(len(starts) + 1))))
        return Sequences([np.concatenate(parts)], lengths, False)

    def answer(self, result: Array) -> Array | list[Array]:
        """Give a result with one row per observation the form in which the data came."""
        if not self.is_list:
            return result
        return [result[start:stop] for start, stop in pairwise([0, *self.ends.tolist()])]

    def check_out(self, out: Any, shape: tuple[int, ...], *dtypes: type) -> Array:
        """Return `out` as a plain array, if a kernel can write its result there."""
        is_array = isinstance(out, np.ndarray)
        if not (is_array and out.shape == shape and out.dtype in dtypes and out.flags.carray):
            kinds = " or ".join(np.dtype(dtype).name for dtype in dtypes)
            raise ValueError(
                f"out is {f'{out.dtype} of shape {out.shape}' if is_array else type(out)}; "
                f"give a writable, C-contiguous {kinds} array of shape {shape}"
            )
        if any(np.may_share_memory(out, part) for part in self._parts):
            raise ValueError("out overlaps x, which is read more than once; give another array")
        return np.asarray(out)

    def error(self, kind: type[ObservationError], position: int, problem: str) -> ObservationError:
        sequence = int(self.ends.searchsorted(position, "right"))
        within = position - (int(self.ends[sequence - 1]) if sequence else 0)
        if self.is_list:
            return kind(f"x[{sequence}][{within}]", problem, within, sequence)
        detail = f" (position {within} of sequence {sequence})" if len(self.ends) > 1 else ""
        return kind(f"x[{position}]{detail}", problem, position, sequence)


def read_sequences(
    x: Any,
    lengths: ArrayLike | None,
    is_observation: Callable[[Any], bool],
    conform: Callable[[Array, str], Array],
) -> Sequences:
    """Take `x` as one array, or as a list of them unless its items pass `is_observation`."""
    if isinstance(x, Joined):
        x, lengths = x.values, x.lengths if lengths is None else lengths
    if not isinstance(x, list | tuple) or not x or _is_one_sequence(x, is_observation):
        return Sequences([conform(as_array(x, "x"), "x")], lengths, False)
    names = (f"x[{i}]" for i in range(len(x)))
    parts = [conform(as_array(part, name), name) for part, name in zip(x, names, strict=True)]
    return Sequences(parts, lengths, True)


def as_array(x: Any, name: str) -> Array:
    """Return an array of numbers or of text, masked where `x` holds None or the like."""
    if type(x) is np.ndarray:
        array = x
    elif isinstance(x, str):
        is_ascii = x.isascii()
        encoded = x.encode("ascii" if is_ascii else "utf-32-le", "surrogatepass")
        array = np.frombuffer(encoded, "S1" if is_ascii else "<U1")
    elif isinstance(x, bytes | bytearray):
        array = np.frombuffer(x, "S1")
    elif isinstance(x, np.ndarray):
        array = x if hasattr(x, "mask") else np.asarray(x)
    else:
        try:
            array = np.asarray(x)
        except ValueError:
            raise ValueError(f"{name} has rows of unequal length; fill the gaps with NaN") from None
        if isinstance(x, list | tuple):
            # NumPy would spell numbers out among text, and drop the masks of rows.
            if array.dtype.kind == "U" and (array.ndim > 1 or set(map(type, x)) != {str}):
                array = np.array(x, object)
            elif array.ndim > 1 and any(hasattr(row, "mask") for row in x):
                array = np.ma.stack(x)
    if not array.ndim:
        raise ValueError(f"{name} is {x!r:.60}; give an array, a list or text")
    return _from_objects(array, name) if array.dtype.kind == "O" else array


def as_lengths(lengths: ArrayLike, total: int | None) -> Ints:
    sizes = as_whole_numbers(lengths, "lengths", 0, 2**53)
    found = sizes.sum(dtype=float)
    if found > 2**53 or (total is not None and found != total):
        mend = "give smaller ones" if total is None else f"make them add up to {total}"
        raise ValueError(f"lengths add up to {found:.0f}; {mend}, the number of observations")
    return sizes.astype(np.int64)


def _is_one_sequence(x: list[Any] | tuple[Any, ...], is_observation: Callable[[Any], bool]) -> bool:
    first = x[0]
    if isinstance(first, str | bytes):
        return all(is_observation(item) for item in x if isinstance(item, str | bytes))
    # Plain lists of one item each are a column, as scikit-learn would have it.
    return is_observation(first) or all(
        isinstance(row, list | tuple) and _is_cell(row) for row in x
    )


def _is_cell(row: list[Any] | tuple[Any, ...]) -> bool:
    return len(row) == 1 and np.ndim(row[0]) == 0


def _from_objects(array: Array, name: str) -> Array:
    items = array.ravel().tolist()
    if any(isinstance(item, list | tuple | np.ndarray) for item in items):
        raise ValueError(f"{name} is an array of arrays; pass list({name}) for several sequences")
    missing = [_is_missing(item) for item in items]
    firsts = {isinstance(items[i], str): i for i in reversed(range(len(items))) if not missing[i]}
    if len(firsts) > 1:
        place = ", ".join(map(str, np.unravel_index(firsts[True], array.shape)))
        raise ValueError(
            f"{name}[{place}] is {items[firsts[True]]!r:.40}, and other entries are numbers; "
            "correct it, make it NaN if it is missing, or code a column of words as numbers"
        )
    is_text = True in firsts or (not firsts and "" in [i for i in items if isinstance(i, str)])
    filled = np.where(np.reshape(missing, array.shape), "" if is_text else np.nan, array)
    try:
        return filled.astype(str if is_text else np.float64)
    except (TypeError, ValueError, OverflowError) as error:
        raise ValueError(f"{name} must hold numbers or text ({error})") from None


def _is_missing(item: Any) -> bool:
    try:
        return bool(item is None or item != item or item == "")
    except TypeError:  # pandas' NA has no truth value
        return True


def _joined(parts: list[Array]) -> list[Array]:
    kinds = {part.dtype.kind in TEXT_KINDS for part in parts}
    if len(kinds) > 1 or len({part.shape[1:] for part in parts}) > 1:
        raise ValueError("the sequences in x differ in their columns or mix text with numbers")
    if len(parts) == 1 or sum(part.nbytes for part in parts) > _JOINED_BYTES:
        return parts
    return [np.concatenate([_unmasked(part) for part in parts])]


def _unmasked(x: Array) -> Array:
    if type(x) is np.ndarray:
        return x
    if x.dtype.kind in TEXT_KINDS:
        return np.asarray(np.ma.filled(x, ""))
    return np.asarray(np.ma.filled(x.astype(np.float64), np.nan))
