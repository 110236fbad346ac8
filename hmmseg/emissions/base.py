"""What every family of emission distributions provides."""

from abc import abstractmethod
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from hmmseg._backend.protocol import Source
from hmmseg._frozen import Frozen
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.emissions.resolution import Resolution
from hmmseg.sequences import TEXT_KINDS, Sequences


class Fault(NamedTuple):
    position: int
    problem: str  # reads on from "x[3]"


class Rules(NamedTuple):
    """What holds throughout a fit."""

    fixed: frozenset[str]  # the names of parameters that keep their values
    resolution: Resolution


class Emissions(Frozen):
    """The distribution of an observation in each state.

    Methods get a block of a sequence that has passed `conform`, with NaN where it is missing.
    """

    family: ClassVar[str]
    can_sample = True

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

    def moments(self) -> tuple[Floats, Floats] | None:
        """Return each state's mean and variance, if observations are quantities."""
        return None

    def statistics(self, x: Array, weights: Floats) -> Floats:
        """Return sufficient statistics, given each observation's (n, K) weight in each state."""
        return np.empty(0)

    def merge(self, first: Floats, second: Floats) -> Floats:
        """Return the statistics of two blocks together."""
        return first + second

    def estimate(self, statistics: Floats, rules: Rules) -> Self:
        """Return the most likely parameters. An empty state keeps those that it has."""
        return self

    def is_missing(self, x: Array) -> Array:
        """Mark the observations of which nothing is known."""
        if x.dtype.kind != "f":
            return np.zeros(len(x), bool)
        return np.isnan(x) if x.ndim == 1 else np.asarray(np.isnan(x).all(axis=1))

    def collapsed(self, rules: Rules) -> Array:
        """Mark the states that have shrunk onto single values, where likelihood has no bound."""
        return np.zeros(self.n_states or 0, bool)

    def free_parameters(self) -> dict[str, int]:
        """Count the free numbers in each parameter that a fit may change."""
        return {}

    def reordered(self, order: Ints) -> Self:
        arrays = {k: v for k, v in self.arguments().items() if isinstance(v, np.ndarray)}
        return self.replace(**{name: array[order] for name, array in arrays.items()})


class Startable(Emissions):
    """A family for which a fit can find its own starting points."""

    options: ClassVar[tuple[str, ...]] = ()  # those that `template` takes

    @classmethod
    @abstractmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        """Return any valid emissions of the right shape for `x`."""

    @abstractmethod
    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        """Return (n, m) numbers, NaN if missing, that are near for observations that are alike."""

    def loosened(self) -> Self:
        """Return nearly the same emissions, under which no valid observation is impossible."""
        return self

    @abstractmethod
    def state_order(self) -> Ints:
        """Return the states in their canonical order."""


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
