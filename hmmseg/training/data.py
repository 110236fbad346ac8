"""What training needs to know of its data before it has a model."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._types import Floats
from hmmseg.emissions import FAMILIES
from hmmseg.emissions.base import Emissions, Startable, as_floats
from hmmseg.model import check_values
from hmmseg.sequences import TEXT_KINDS, Sequences, read_sequences

FITTED_FAMILIES = ("gaussian", "poisson", "categorical")
_RESOLUTION_SAMPLE = 4096


def read_without_model(
    x: Any, lengths: ArrayLike | None, family: str | None, n_states: int, options: dict[str, Any]
) -> tuple[Startable, Sequences]:
    """Return emissions of the right shape for `x`, and `x` checked against them."""
    name = None if family is None else str(family).lower()
    if name not in (None, *FITTED_FAMILIES):
        raise ValueError(f"family is {family!r}; choose from {', '.join(FITTED_FAMILIES)}")
    has_words = any(len(str(word)) > 1 for word in options.get("symbols") or ())
    # Plain lists of numbers, all of one length, are the rows of a table.
    is_table = (
        name in (None, "gaussian")
        and isinstance(x, list | tuple)
        and all(isinstance(row, list | tuple) and len(row) == len(x[0]) for row in x)
        and all(np.ndim(item) == 0 and not isinstance(item, str) for row in x[:1] for item in row)
    )

    def is_observation(item: Any) -> bool:
        if isinstance(item, str | bytes):
            return has_words or len(item) <= 1
        return is_table or np.ndim(item) == 0

    sequences = read_sequences(x, lengths, is_observation, lambda part, _: part)
    if not sequences.length:
        raise ValueError("x is empty; give some observations to fit")
    is_text = sequences.window(0, 1).dtype.kind in TEXT_KINDS
    kind = FAMILIES[name or ("categorical" if is_text else "gaussian")]
    assert issubclass(kind, Startable)
    if unknown := options.keys() - set(kind.options):
        raise TypeError(f"fit takes no argument {min(unknown)!r} for the {kind.family} family")
    template = kind.template(sequences, n_states, **options)
    sequences.conform(template.conform)
    check_values(template.reordered(np.zeros(1, np.int64)), sequences)
    return template, sequences


def count_observed(emissions: Emissions, sequences: Sequences) -> int:
    missing = (np.count_nonzero(emissions.is_missing(window)) for _, window in sequences.windows())
    return sequences.length - int(sum(missing))


def find_resolution(sequences: Sequences) -> Floats:
    """Return the least gap between two values of each column, or where there is none their size."""
    excerpt = sequences.excerpt(_RESOLUTION_SAMPLE)
    x = excerpt.window(0, excerpt.length)
    if x.dtype.kind in TEXT_KINDS:
        return np.ones(1)
    ordered = np.sort(as_floats(x).reshape(len(x), -1), axis=0)
    ordered[~(np.abs(ordered) < 1e150)] = np.nan
    gaps = np.diff(ordered, axis=0)
    least = np.where(gaps > 0, gaps, np.inf).min(axis=0, initial=np.inf)
    size = np.abs(ordered[0])
    return np.where(least < np.inf, least, np.where(size > 0, size, 1))
