"""A different family for each column."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import accumulate, pairwise
from typing import Any, Self

import numpy as np

from hmmseg._backend.fallback.source import scores_of
from hmmseg._backend.protocol import SCORES, Source
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.emissions.base import Emissions, Fault, Startable, as_rows, startable
from hmmseg.parameters import Parameter, Rules, Values
from hmmseg.sequences import Sequences


class Product(Startable):
    """Each state emits several parts independently. Any of them may be missing.

    Parameters
    ----------
    parts : sequence of families
        Each takes the next columns of x, which are numbers. A fit calls their parameters
        "0.means", "1.rates" and so on.

    Examples
    --------
    >>> import hmmseg as hs
    >>> Product([hs.Gamma([0.4, 3], 1), hs.VonMises([3.1, 0], 0.5)]).n_columns
    2
    """

    family = "product"
    takes_rows = True
    parts: tuple[Emissions, ...]
    _columns: list[slice]

    def __init__(self, parts: Iterable[Emissions]) -> None:
        listed = tuple(parts) if isinstance(parts, Iterable) else ()
        if not listed:
            raise ValueError(f"parts is {parts!r:.60}; give a list of families")
        for i, part in enumerate(listed):
            if not isinstance(part, Emissions) or part.n_states is None:
                raise ValueError(f"parts[{i}] is {part!r:.60}; give a family with its parameters")
            if part.n_states != listed[0].n_states:
                raise ValueError(
                    f"parts[{i}] describes {part.n_states} states but parts[0] describes "
                    f"{listed[0].n_states}; give the same number"
                )
        vars(self).update(
            parts=listed,
            _columns=_end_to_end(part.n_columns or 1 for part in listed),
            can_sample=all(part.can_sample for part in listed),
            is_discrete=all(part.is_discrete for part in listed),
            is_iterative=any(part.is_iterative for part in listed),
        )

    def arguments(self) -> dict[str, Any]:
        return {"parts": self.parts}

    @property
    def n_states(self) -> int | None:
        return self.parts[0].n_states

    @property
    def n_columns(self) -> int:
        return int(self._columns[-1].stop)

    def source(self, x: Array) -> Source:
        if linear := self._linear_source(x):
            return linear
        first, *rest = (scores_of(part.source(own)) for part, own in self._split(x))
        return Source(SCORES, np.ascontiguousarray(sum(rest, first)))

    def find_fault(self, x: Array) -> Fault | None:
        faults = [
            fault._replace(problem=f"in column {columns.start} {fault.problem}")
            for (part, own), columns in zip(self._split(x), self._columns, strict=True)
            if (fault := part.find_fault(own))
        ]
        return min(faults, default=None)

    def step_bytes(self, n_states: int) -> int:
        return sum(part.step_bytes(n_states) + 8 * n_states for part in self.parts)

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        return np.column_stack([part.sample(states, rng) for part in self.parts])

    def sample_like(self, x: Array, states: States, rng: np.random.Generator) -> Array:
        return np.column_stack([part.sample_like(own, states, rng) for part, own in self._split(x)])

    def moments(self) -> tuple[Floats, Floats] | None:
        known = [own for part in self.parts if (own := part.moments()) is not None]
        if len(known) < len(self.parts):
            return None
        return np.column_stack([own[0] for own in known]), np.column_stack([v for _, v in known])

    def parameters(self) -> dict[str, Parameter]:
        return _prefixed(part.parameters() for part in self.parts)

    def columns_of(self, name: str) -> slice:
        number, _, rest = name.partition(".")
        own = range(self.n_columns)[self._columns[int(number)]]
        own = own[self.parts[int(number)].columns_of(rest)]
        return slice(own.start, own.stop)

    def with_values(self, values: Values) -> Self:
        return self.replace(
            parts=[
                part.with_values({name: values[f"{i}.{name}"] for name in part.parameters()})
                for i, part in enumerate(self.parts)
            ]
        )

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        """`parts` has the family of each column, and the options for it."""
        kinds: Sequence[tuple[type[Startable], dict[str, Any]]] = options["parts"]
        if (shape := x.window(0, 1).shape[1:]) != (len(kinds),):
            raise ValueError(
                f"family names {len(kinds)} columns but a row of x has shape {shape}; "
                "give one family for each column"
            )
        return cls(
            kind.template(x.columns(i), n_states, **own) for i, (kind, own) in enumerate(kinds)
        )

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        return np.hstack([startable(part).features(own, rng) for part, own in self._split(x)])

    def statistics(self, x: Array, weights: Floats) -> list[Any]:
        return [part.statistics(own, weights) for part, own in self._split(x)]

    def summed_statistics(self, source: Source, sums: Floats) -> list[Any]:
        shares = (sums[:, own] for own in self._term_places)
        return [
            part.summed_statistics(source, own)
            for part, own in zip(self.parts, shares, strict=True)
        ]

    def merge(self, first: Any, second: Any) -> list[Any]:
        return [part.merge(*two) for part, *two in zip(self.parts, first, second, strict=True)]

    def estimate(self, statistics: Any, rules: Rules) -> Values:
        each = zip(self.parts, statistics, self._rules(rules), strict=True)
        return _prefixed(part.estimate(sums, own) for part, sums, own in each)

    def collapsed(self, rules: Rules) -> Array:
        is_collapsed = super().collapsed(rules)
        for part, own, columns in zip(self.parts, self._rules(rules), self._columns, strict=True):
            if (found := part.collapsed(own)).any() and not rules.resolution.is_idle[columns].all():
                is_collapsed |= found
        return is_collapsed

    def loosened(self) -> Self:
        return self.replace(parts=[part.loosened() for part in self.parts])

    def varied(self, rng: np.random.Generator) -> Self:
        return self.replace(parts=[startable(part).varied(rng) for part in self.parts])

    def state_order(self) -> Ints:
        return startable(self.parts[0]).state_order()

    def reordered(self, order: Ints) -> Self:
        return self.replace(parts=[part.reordered(order) for part in self.parts])

    @cached_property
    def _term_factors(self) -> Floats | None:
        known = [own for part in self.parts if (own := part._term_factors) is not None]
        return np.hstack(known) if len(known) == len(self.parts) else None

    @cached_property
    def _term_places(self) -> list[slice]:
        return _end_to_end(np.asarray(part._term_factors).shape[1] for part in self.parts)

    def _fill_terms(self, x: Array, terms: Floats) -> bool:
        each = zip(self._split(x), self._term_places, strict=True)
        return all(part._fill_terms(own, terms[places]) for (part, own), places in each)

    def _split(self, x: Array) -> Iterator[tuple[Emissions, Array]]:
        for part, columns in zip(self.parts, self._columns, strict=True):
            yield part, part.conform(as_rows(x)[:, columns], "x")

    def _rules(self, rules: Rules) -> list[Rules]:
        return [rules.within(f"{i}.", columns) for i, columns in enumerate(self._columns)]


def _end_to_end(sizes: Iterable[int]) -> list[slice]:
    return [slice(*pair) for pair in pairwise(accumulate(sizes, initial=0))]


def _prefixed(parts: Iterable[dict[str, Any]]) -> dict[str, Any]:
    return {f"{i}.{name}": value for i, own in enumerate(parts) for name, value in own.items()}
