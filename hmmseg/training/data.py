"""What training needs to know of its data before it has a model."""

import re
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._types import Array, Ints
from hmmseg.counting import Statistics
from hmmseg.emissions import FAMILIES, Categorical, Gaussian, Product
from hmmseg.emissions.base import Emissions, Startable
from hmmseg.evidence import check_values
from hmmseg.sequences import TEXT_KINDS, Joined, Sequences, read_sequences

FITTED_FAMILIES = {
    name: kind
    for name, kind in FAMILIES.items()
    if issubclass(kind, Startable) and kind is not Product
}
_LONGEST_WORD = 30
_FEW_COLUMNS = 4


@dataclass(frozen=True, eq=False)
class Elsewhere(Joined):
    """An excerpt of data that are held elsewhere, and the ways to ask about all of them."""

    values: Array
    lengths: Ints
    expect: Callable[[Any], Statistics]  # under a model
    score: Callable[[Any], float]  # the log-likelihood alone
    count: Callable[[Emissions], int]  # the observations that are not missing


def read_without_model(
    x: Any, lengths: ArrayLike | None, family: Any, n_states: int, options: dict[str, Any]
) -> tuple[Startable, Sequences]:
    """Return emissions of the right shape for `x`, and `x` checked against them."""
    if isinstance(x, Joined):
        options = x.fit_options() | options
    if isinstance(family, list | tuple):
        parts = [as_family(name) for name in family]
        own = [{k: v for k, v in options.items() if k in part.options} for part in parts]
        _require_known(options, {k for part in parts for k in part.options}, "listed families")
        kind: type[Startable] | None = Product
        options = {"parts": list(zip(parts, own, strict=True))}
    else:
        kind = None if family is None else as_family(family)
    has_words = _holds_words(x, options)
    is_table = (kind is None or kind.takes_rows) and _holds_rows(x)

    def is_observation(item: Any) -> bool:
        if isinstance(item, str | bytes):
            return has_words or len(item) <= 1
        return is_table or np.ndim(item) == 0

    sequences = read_sequences(x, lengths, is_observation, lambda part, _: part)
    if not sequences.length:
        raise ValueError("x is empty; give some observations to fit")
    is_text = sequences.window(0, 1).dtype.kind in TEXT_KINDS
    kind = kind or (Categorical if is_text else Gaussian)
    if kind is not Product:
        _require_known(options, set(kind.options), f"{kind.family} family")
    template = kind.template(sequences, n_states, **options)
    sequences.conform(template.conform)
    check_values(template.reordered(np.zeros(1, np.int64)), sequences)
    return template, sequences


def is_family(family: Any, emissions: Emissions) -> bool:
    if not isinstance(family, list | tuple):
        return type(emissions) is as_family(family)
    parts = emissions.parts if isinstance(emissions, Product) else ()
    return list(map(as_family, family)) == list(map(type, parts))


def as_family(family: Any) -> type[Startable]:
    if isinstance(family, type) and issubclass(family, Startable) and family is not Product:
        return family
    for name, kind in FITTED_FAMILIES.items():
        if name.replace("-", "") == re.sub("[-_ ]", "", str(family).lower()):
            return kind
    raise ValueError(f"family is {family!r:.60}; choose from {', '.join(FITTED_FAMILIES)}")


def _require_known(options: dict[str, Any], known: set[str], owner: str) -> None:
    if unknown := options.keys() - known:
        raise TypeError(f"fit takes no argument {min(unknown)!r} for the {owner}")


def count_observed(emissions: Emissions, sequences: Sequences) -> int:
    missing = (np.count_nonzero(emissions.is_missing(window)) for _, window in sequences.windows())
    return sequences.length - int(sum(missing))


def _holds_words(x: Any, options: dict[str, Any]) -> bool:
    """Tell whether the strings in a list are observations, and not sequences of letters."""
    given = [options[name] for name in ("symbols", "missing") if options.get(name) is not None]
    if any(
        len(str(word)) > 1
        for words in given
        for word in np.ravel(words)
        if not isinstance(words, str)
    ):
        return True
    if isinstance(x, list | tuple) and options.get("symbols") is None:
        longest = max((len(item) for item in x if isinstance(item, str)), default=0)
        if 1 < longest < _LONGEST_WORD and len(x) > 1:
            raise ValueError(
                "x is a list of short strings, which may be words or sequences of letters; "
                "give np.array(x) for words, or name the words or the letters with symbols="
            )
    return False


def _holds_rows(x: Any) -> bool:
    """Tell whether the items of a list are the rows of a table, and not sequences of numbers."""
    if not isinstance(x, list | tuple) or not x or not isinstance(x[0], list | tuple | np.ndarray):
        return False
    if isinstance(x[0], np.ndarray) and x[0].ndim != 1:
        return False
    width, are_arrays = len(x[0]), isinstance(x[0], np.ndarray)
    is_flat = all(np.ndim(item) == 0 and not isinstance(item, str) for item in x[0][:1])
    if (
        not is_flat
        or len(x) == 1
        or any(not hasattr(row, "__len__") or len(row) != width for row in x)
    ):
        return False
    if width <= _FEW_COLUMNS < len(x) if are_arrays else width >= len(x):
        raise ValueError(
            f"x may be {len(x)} rows of {width} columns or {len(x)} sequences; give np.array(x) "
            f"for rows, or np.concatenate(x) with lengths=[{width}] * {len(x)} for sequences"
        )
    return not are_arrays
