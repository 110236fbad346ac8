"""What every family of emission distributions provides."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmmseg._backend.protocol import LINEAR, Source
from hmmseg._frozen import Frozen
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.parameters import Kind, Parameter, Rules, Values
from hmmseg.sequences import TEXT_KINDS, Sequences

LARGEST_SCORE = 1e290  # sums and differences of scores up to this size cannot overflow
CHUNK_SIZE = 1 << 15  # numbers worked on at a time, so that they stay in the cache
_MOST_TERMS = 256  # a kernel needs 2 KiB for each


class Fault(NamedTuple):
    position: int
    problem: str  # reads on from "x[3]"


class Emissions(Frozen):
    """The distribution of an observation in each state.

    Methods get a block of a sequence that has passed `conform`, with NaN where it is missing.
    """

    family: ClassVar[str]
    kinds: ClassVar[dict[str, Kind]] = {}  # of the arguments that a fit may change
    can_sample = True
    is_discrete = False
    is_iterative = False  # whether `estimate` only steps toward the maximum, and may overshoot

    @property
    @abstractmethod
    def n_states(self) -> int | None:
        """None if the family fits any number of states."""

    @property
    def n_columns(self) -> int | None:
        """None if an observation is one number or symbol."""
        return None

    def for_states(self, n_states: int) -> Self:
        """Return the emissions that a model with `n_states` should hold."""
        if self.n_states != n_states:
            raise ValueError(
                f"emissions describe {self.n_states} states but transitions describe {n_states}; "
                "give one row of parameters for each state"
            )
        return self

    def is_observation(self, item: Any) -> bool:
        """Tell whether an item of a list is one observation, and not a whole sequence."""
        return np.size(item) > 0 and np.ndim(item) <= ((self.n_columns or 1) > 1)

    def conform(self, x: Array, name: str) -> Array:
        """Check the type and shape of a whole sequence, and return a view of the usual shape."""
        return conform_shape(require_numbers(x, name), name, self.n_columns)

    @abstractmethod
    def source(self, x: Array) -> Source:
        """Score a block. An invalid observation scores -inf in every state."""

    @abstractmethod
    def find_fault(self, x: Array) -> Fault | None:
        """Find the first invalid observation. Called only once the data have proved impossible."""

    @property
    def _term_factors(self) -> Floats | None:
        """(K, m), if a log density is a weighted sum of the m terms that `_fill_terms` gives."""
        return None

    def _fill_terms(self, x: Array, terms: Floats) -> bool:
        """Write (m, n) terms: all 0 where x is missing, and some NaN where it is invalid.

        Return False if a valid observation has a term that is not finite.
        """
        raise NotImplementedError

    def _linear_source(self, x: Array) -> Source | None:
        """Return None unless the kernels can score this block from its terms."""
        if (factors := self._term_factors) is None or factors.shape[1] > _MOST_TERMS:
            return None
        terms, step = np.empty((factors.shape[1], len(x))), 8 * CHUNK_SIZE // factors.shape[1]
        for start in range(0, len(x), step):
            if not self._fill_terms(x[start : start + step], terms[:, start : start + step]):
                return None
        return Source(LINEAR, terms.T, factors)

    def direct_source(self, x: Array) -> Source | None:
        """Return a source, if any, whose data may be replaced by any array laid out like `x`.

        It may score a valid value -inf; the caller then turns to `source`.
        """
        return None

    def step_bytes(self, n_states: int) -> int:
        """Bound the memory that `source` takes for each observation."""
        return 8 * (self.n_columns or 1)

    @abstractmethod
    def sample(self, states: States, rng: np.random.Generator) -> Array:
        """Draw one observation for each of `states`."""

    def sample_like(self, x: Array, states: States, rng: np.random.Generator) -> Array:
        """Draw observations that have the gaps of `x`."""
        drawn = self.sample(states, rng)
        gaps = np.isnan(x) if x.dtype.kind == "f" else self.is_missing(x)
        return np.where(gaps, np.nan, drawn) if gaps.any() else drawn

    def moments(self) -> tuple[Floats, Floats] | None:
        """Return each state's mean and variance, if observations are quantities."""
        return None

    def statistics(self, x: Array, weights: Floats) -> Any:
        """Return sufficient statistics, given each observation's (n, K) weight in each state."""
        return np.empty(0)

    def summed_statistics(self, source: Source, sums: Floats) -> Any:
        """Return `statistics`, from what a kernel has summed over one of the family's sources."""
        assert source.row_values is not None
        return self.statistics(source.row_values, sums[:-1])

    def merge(self, first: Any, second: Any) -> Any:
        """Return the statistics of two blocks together."""
        return first + second

    @property
    def can_score_statistics(self) -> bool:
        return False

    def score_statistics(self, statistics: Any) -> float:
        """Return the sum of the log densities of the observations that `statistics` summarise."""
        raise NotImplementedError

    def estimate(self, statistics: Any, rules: Rules) -> Values:
        """Return the most likely parameters. An empty state keeps those that it has."""
        return {}

    def parameters(self) -> dict[str, Parameter]:
        given = self.arguments()
        return {
            name: Parameter(kind, given[name]) for name, kind in self.kinds.items() if name in given
        }

    def columns_of(self, name: str) -> slice:
        """Return the columns of x that a parameter describes."""
        return slice(None)

    def with_values(self, values: Values) -> Self:
        return self.replace(**values) if values else self

    def loosened(self) -> Self:
        """Return nearly the same emissions, under which no valid observation is impossible."""
        return self

    def numbers(self, x: Array) -> Floats:
        """Return the observations as floats, with NaN where they are missing."""
        return as_floats(x)

    def is_missing(self, x: Array) -> Array:
        """Mark the observations of which nothing is known."""
        if x.dtype.kind != "f":
            return np.zeros(len(x), bool)
        return np.isnan(x) if x.ndim == 1 else np.asarray(np.isnan(x).all(axis=1))

    def collapsed(self, rules: Rules) -> Array:
        """Mark the states that have shrunk onto single values, where likelihood has no bound."""
        return np.zeros(self.n_states or 0, bool)

    def reordered(self, order: Ints) -> Self:
        arrays = {k: v for k, v in self.arguments().items() if isinstance(v, np.ndarray)}
        return self.replace(**{name: array[order] for name, array in arrays.items()})


class Startable(Emissions):
    """A family for which a fit can find its own starting points."""

    options: ClassVar[tuple[str, ...]] = ()  # those that `template` takes
    takes_rows: ClassVar[bool] = False  # whether an observation may have several columns

    @classmethod
    @abstractmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        """Return any valid emissions of the right shape for `x`."""

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        """Return (n, m) numbers, NaN if missing, that are near for observations that are alike."""
        return as_rows(as_floats(x))

    def varied(self, rng: np.random.Generator) -> Self:
        """Choose what a first estimate from clusters leaves open."""
        return self

    def state_order(self) -> Ints:
        """Return the states in their canonical order."""
        keys = [part.values.reshape(len(part.values), -1) for part in self.parameters().values()]
        return np.lexsort(np.hstack(keys).T[::-1])


def startable(emissions: Emissions) -> Startable:
    assert isinstance(emissions, Startable)
    return emissions


def numbers_in(x: Sequences) -> Floats:
    """Return the finite values of an excerpt, all in one row."""
    excerpt = x.excerpt(4096)
    values = as_floats(require_numbers(excerpt.window(0, excerpt.length), "x"))
    return np.asarray(values[np.abs(values) < 1e150])


def as_rows(values: Array) -> Array:
    return values if values.ndim == 2 else values[:, None]


def require_numbers(x: Array, name: str) -> Array:
    if x.dtype.kind in "biuf" or not x.size:
        return x
    held = "text" if x.dtype.kind in TEXT_KINDS else x.dtype
    for index, item in np.ndenumerate(x) if x.dtype.kind == "U" else ():
        try:
            float(item or "nan")
        except ValueError:
            held = f"text, such as {str(item)!r:.40} at {name}{list(index)}"
            break
    raise ValueError(
        f"{name} holds {held}; give real numbers, with NaN where one is missing, "
        "or use Categorical with symbols="
    )


def conform_shape(x: Array, name: str, n_columns: int | None) -> Array:
    row = () if n_columns is None else (n_columns,)
    if x.shape[1:] == row:
        return x
    if not len(x):
        return np.empty((0, *row))
    if x.shape[1:] in ((), (1,)) and row in ((), (1,)):
        return x.reshape(len(x), *row)
    raise ValueError(
        f"{name} has shape {x.shape}; give shape (n,{f' {n_columns}' if row else ''}), one row for "
        "each observation, or a list of such arrays for several sequences"
    )


def as_floats(x: Array) -> Floats:
    """Return float64 in the layout that the kernels read."""
    if x.dtype.itemsize > 8:
        with np.errstate(over="ignore"):
            return x.astype(np.float64, order="C")
    floats = np.ascontiguousarray(x, np.float64)
    return floats if floats.flags.aligned else floats.copy()


def first_fault(is_faulty: Array, x: Array, problem: str) -> Fault | None:
    """Describe the first marked row of `x`; `problem` follows its value."""
    if not is_faulty.any():
        return None
    position = int(np.unravel_index(is_faulty.argmax(), is_faulty.shape)[0])
    shown = x[position : position + 1].tolist()[0]
    if isinstance(shown, bytes):
        shown = shown.decode("latin-1")
    return Fault(position, f"is {shown!r:.80}{problem}")
