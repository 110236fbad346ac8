"""Symbols from a finite alphabet."""

from collections.abc import Iterable
from functools import cached_property
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike

from hmmseg._backend.config import current_backend
from hmmseg._backend.protocol import Source, log
from hmmseg._checks import as_count, as_probabilities
from hmmseg._probabilities import cumulative_rows, toward_uniform, weighted_logs
from hmmseg._types import Array, Floats, Ints, States
from hmmseg.emissions.base import (
    Fault,
    Startable,
    conform_shape,
    first_fault,
)
from hmmseg.emissions.tables import ROW_TYPES, Table, is_count, rows_of_floats, values_then_missing
from hmmseg.parameters import Kind, Rules, Values
from hmmseg.sequences import TEXT_KINDS, Sequences

_MOST_PROBABILITIES = 1 << 26  # in a model whose alphabet is read off the data
_MOST_FEATURES = 16


class Categorical(Startable):
    """Each state emits one of M symbols, numbered from 0.

    Parameters
    ----------
    probs : array_like, shape (K, M)
        ``probs[k, m]`` is the probability of symbol m in state k.
    symbols : str or sequence of str, optional
        The M letters or words, so that x can be text. Another letter case is accepted where it
        names only one symbol.
    missing : str or sequence of str, optional
        Letters or words that stand for a missing observation, such as "N" in DNA.

    Examples
    --------
    >>> Categorical([[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]], symbols="ACGT", missing="N")
    Categorical(probs=[[0.3, 0.2, 0.2, 0.3], [0.2, 0.3, 0.3, 0.2]], symbols='ACGT', missing='N')
    """

    family = "categorical"
    kinds: ClassVar[dict[str, Kind]] = {"probs": "distribution"}
    is_discrete = True
    options = ("symbols", "missing", "n_symbols")
    probs: Floats
    symbols: str | tuple[str, ...] | None
    missing: str | tuple[str, ...] | None

    def __init__(
        self,
        probs: ArrayLike,
        symbols: Iterable[str] | None = None,
        missing: Iterable[str] | None = None,
    ) -> None:
        vars(self).update(
            probs=as_probabilities(probs, "probs", "K, M"),
            symbols=_as_alphabet(symbols, "symbols"),
            missing=_as_alphabet(missing, "missing") or None,
        )
        if self.symbols is None and self.missing:
            raise ValueError("missing names letters, but symbols is not given; give both")
        if self.symbols is not None and len(self.symbols) != self.n_symbols:
            raise ValueError(
                f"symbols has {len(self.symbols)} entries but probs has {self.n_symbols} columns; "
                "give one symbol for each column"
            )
        if shared := set(self.symbols or ()).intersection(self.missing or ()):
            raise ValueError(f"{min(shared)!r} is in both symbols and missing; take it out of one")

    def arguments(self) -> dict[str, Any]:
        given = {"probs": self.probs, "symbols": self.symbols, "missing": self.missing}
        return {name: value for name, value in given.items() if value is not None}

    @property
    def n_states(self) -> int:
        return len(self.probs)

    @property
    def n_symbols(self) -> int:
        return len(self.probs[0])

    def is_observation(self, item: Any) -> bool:
        if not isinstance(item, str | bytes):
            return super().is_observation(item)
        words = (*(self.symbols or ()), *(self.missing or ()))
        return len(item) <= 1 or (isinstance(item, str) and self._has_words(words))

    def conform(self, x: Array, name: str) -> Array:
        if x.dtype.kind in TEXT_KINDS and self.symbols is not None:
            return conform_shape(x, name, None)
        return super().conform(x, name)

    def source(self, x: Array) -> Source:
        if x.dtype.kind in "biu":
            return self._number_table.source(x)
        if x.dtype == "<U1" and (points := np.ascontiguousarray(x).view("<u4")).max() < 256:
            return self._letter_table.source(points.astype(np.uint8))
        if x.dtype == "S1":
            return self._letter_table.source(x)
        return self._gapped_table.source(rows_of_floats(self.numbers(x), self.n_symbols))

    def direct_source(self, x: Array) -> Source | None:
        return self.source(x) if x.dtype in (*ROW_TYPES, "S1") else None

    def find_fault(self, x: Array) -> Fault | None:
        codes = self.numbers(x)
        if x.dtype.kind in TEXT_KINDS:
            problem = f", which is not in symbols={self.symbols!r:.80}; add it there or to missing="
        else:
            problem = f"; give a whole number from 0 to {self.n_symbols - 1}, or NaN if missing"
        return first_fault(~is_count(codes, self.n_symbols) & ~np.isnan(codes), x, problem)

    def sample(self, states: States, rng: np.random.Generator) -> Array:
        return current_backend().draw(self._cumulative, states, rng.random(len(states)))

    @classmethod
    def template(cls, x: Sequences, n_states: int, **options: Any) -> Self:
        symbols = _as_alphabet(options.pop("symbols", None), "symbols")
        missing = _as_alphabet(options.get("missing"), "missing") or ()
        if symbols is None and x.window(0, 1).dtype.kind in TEXT_KINDS:
            seen = {word for _, window in x.windows() for word in _distinct_words(window)[0]}
            seen -= {"", *(spelling for word in missing for spelling in (word, word.lower()))}
            if len(bases := {word.upper() for word in seen}) >= 4 and bases <= set("ACGTUN"):
                # In DNA, lower case marks repeats and N an unknown base; neither is a symbol.
                seen = bases - {"N"}
                if "N" not in missing:
                    options["missing"] = [*missing, "N"] if missing else "N"
            found = sorted(seen)
            symbols = tuple(found) if cls._has_words(found) else "".join(found)
        if (size := options.pop("n_symbols", None)) is not None:
            n_symbols = as_count(size, "n_symbols", 1)
        elif symbols is None:
            counts = (w[is_count(w, np.inf)] for _, w in x.windows() if w.dtype.kind in "biuf")
            n_symbols = 1 + int(max((c.max(initial=0) for c in counts), default=0))
        else:
            n_symbols = len(symbols)
        if not 0 < n_symbols * n_states <= _MOST_PROBABILITIES:
            raise ValueError(
                f"x has {n_symbols} symbols; with {n_states} states, give from 1 to "
                f"{_MOST_PROBABILITIES // n_states}, numbered from 0 without large gaps"
            )
        return cls(np.full((n_states, n_symbols), 1 / n_symbols), symbols, **options)

    def features(self, x: Array, rng: np.random.Generator) -> Floats:
        if self.n_symbols <= _MOST_FEATURES:
            points = np.eye(self.n_symbols)
        else:
            points = rng.standard_normal((self.n_symbols, _MOST_FEATURES))
        rows = rows_of_floats(self.numbers(x), self.n_symbols).astype(np.intp)
        return np.vstack([points, np.full(points.shape[1], np.nan)])[rows]

    def statistics(self, x: Array, weights: Floats) -> Floats:
        codes = self.numbers(x)
        known = is_count(codes, self.n_symbols)
        rows = codes[known].astype(np.intp)
        return np.array([np.bincount(rows, w, self.n_symbols) for w in weights[known].T], float)

    @property
    def can_score_statistics(self) -> bool:
        return True

    def score_statistics(self, statistics: Floats) -> float:
        return weighted_logs(statistics, self.probs)

    def estimate(self, statistics: Floats, rules: Rules) -> Values:
        return {"probs": rules.shares("probs", self.parameters()["probs"], statistics)}

    def is_missing(self, x: Array) -> Array:
        if x.dtype == "S1":
            return np.isin(x, [word.encode() for word, c in self._code_of.items() if np.isnan(c)])
        return np.isnan(self.numbers(x)) if x.dtype.kind in TEXT_KINDS else super().is_missing(x)

    def loosened(self) -> Self:
        return self.replace(probs=toward_uniform(self.probs))

    def state_order(self) -> Ints:
        return np.lexsort(-self.probs.T[::-1])

    @staticmethod
    def _has_words(symbols: Iterable[str]) -> bool:
        return any(len(symbol) > 1 for symbol in symbols)

    def numbers(self, x: Array) -> Floats:
        """Return the number of each symbol: NaN if it is missing, and -1 for an unknown word."""
        if x.dtype.kind not in TEXT_KINDS:
            return x.astype(np.float64, copy=False)
        words, indices = _distinct_words(x)
        return np.array([self._code_of.get(word, -1) for word in words], float)[indices]

    @cached_property
    def _code_of(self) -> dict[str, float]:
        exact: dict[str, float] = {word: code for code, word in enumerate(self.symbols or ())}
        exact |= dict.fromkeys(("", *(self.missing or ())), np.nan)
        recased: dict[str, float] = {}
        for word, code in exact.items():
            for other in {word.lower(), word.upper()}:
                recased[other] = code if recased.get(other, code) is code else -1
        return recased | exact

    def _table(self, codes: Floats) -> Table:
        rows = rows_of_floats(codes, self.n_symbols).astype(np.intp)
        probs = np.vstack([self.probs.T, np.ones(self.n_states), np.zeros(self.n_states)])
        return Table(codes, log(probs)[rows])

    @cached_property
    def _number_table(self) -> Table:
        return self._table(np.arange(self.n_symbols, dtype=float))

    @cached_property
    def _gapped_table(self) -> Table:
        return self._table(values_then_missing(self.n_symbols))

    @cached_property
    def _letter_table(self) -> Table:
        return self._table(np.array([self._code_of.get(letter, -1) for letter in _LETTERS], float))

    @cached_property
    def _cumulative(self) -> Floats:
        return cumulative_rows(self.probs)


_LETTERS = ["", *map(chr, range(1, 256))]  # NumPy reads a zero byte as an empty string


def _distinct_words(x: Array) -> tuple[list[str], Array]:
    """Return the different words in `x`, and the index among them of each observation."""
    if x.dtype == "S1":
        points = np.ascontiguousarray(x).view(np.uint8)
        is_seen = np.bincount(points.ravel(), minlength=256) > 0
        return [_LETTERS[point] for point in np.flatnonzero(is_seen)], (is_seen.cumsum() - 1)[
            points
        ]
    words, indices = np.unique(x, return_inverse=True)
    return [w.decode("latin-1") if isinstance(w, bytes) else w for w in words.tolist()], indices


def _as_alphabet(symbols: Iterable[str] | None, name: str) -> str | tuple[str, ...] | None:
    if symbols is None:
        return None
    if not isinstance(symbols, Iterable) or isinstance(symbols, set | frozenset):
        raise ValueError(f"{name} is {symbols!r:.60}; give a string or a list of strings")
    words: dict[str, None] = {}
    for i, word in enumerate(symbols):
        if not isinstance(word, str) or not word or word in words:
            raise ValueError(f"{name}[{i}] is {word!r:.60}; give strings, none empty or repeated")
        words[str(word)] = None
    return symbols if isinstance(symbols, str) else tuple(words)
