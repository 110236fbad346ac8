"""Reading what a user wants fixed, tied or smoothed."""

import re
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from hmmseg._backend.pattern import MAX_SLOTS
from hmmseg._checks import as_non_negative, as_numbers, require
from hmmseg._types import Array, Floats
from hmmseg.emissions import Emissions
from hmmseg.model import Model
from hmmseg.parameters import FIXED, Rules
from hmmseg.resolution import Resolution

_PART = re.compile(r"\s*([\w.]+)\s*(?:\[([^\]]*)\])?\s*")
_AVERAGED = {
    ("means", "location"),
    ("variances", "positive"),
    ("covariances", "covariance"),
    ("rates", "positive"),
}
_SYNONYMS = {"variances": "covariances", "covariances": "variances"}


class Constraints:
    """Parts are written as "means", "means[0]", "transitions[0, :]" or "transitions[diagonal]"."""

    def __init__(self, emissions: Emissions, n_states: int) -> None:
        own = emissions.parameters()
        self._emissions, self._n_states = list(own), n_states
        self._shapes = {"start": (n_states,), "transitions": (n_states, n_states)}
        self._shapes |= {name: part.values.shape for name, part in own.items()}
        self._kinds = {"start": "distribution", "transitions": "distribution"}
        self._kinds |= {name: part.kind for name, part in own.items()}
        self._fixed: set[str] = set()
        self._groups: dict[str, Array] = {}
        self._pseudocounts: dict[str, Floats] = {}
        self._priors: dict[str, Floats] = {}
        self.names_states = False  # if so, the states must keep their order

    def rules(self, resolution: Resolution) -> Rules:
        groups = {name: v for name, v in self._groups.items() if name not in self._fixed}
        return Rules(resolution, frozenset(self._fixed), groups, self._pseudocounts, self._priors)

    def fix(self, fixed: Any) -> None:
        for text in _as_texts(fixed, "fixed"):
            for name, entries in self._parts(text, "fixed"):
                if entries is None:
                    self._fixed.add(name)
                else:
                    self._numbers(name)[entries] = FIXED

    def tie(self, tied: Any) -> None:
        for text in _as_texts(tied, "tied"):
            sides = [self._parts(side, "tied") for side in text.split("=")]
            if any([name for name, _ in side] != [name for name, _ in sides[0]] for side in sides):
                raise ValueError(f"tied holds {text!r}; tie entries of one parameter only")
            for parts in zip(*sides, strict=True):
                name, chosen = parts[0][0], [entries for _, entries in parts]
                if len(chosen) == 1:
                    whole = chosen[0] is None
                    rows = self._entries(name) if whole else np.ravel(chosen[0])
                elif any(at is None or at.shape != np.shape(chosen[0]) for at in chosen):
                    raise ValueError(f"tied holds {text!r}; give parts of the same shape")
                else:
                    rows = np.array(chosen)
                self._join(name, rows.reshape(len(rows), -1), text)

    def check_ties(self, model: Model) -> None:
        """A probability of 0 or 1 stays so, and would drag what is tied to it along."""
        given = {name: part.values for name, part in model.emissions.parameters().items()}
        given |= {"start": model.start, "transitions": model.transitions}
        for name, groups in self._groups.items():
            if self._kinds[name] not in ("distribution", "probability") or name in self._fixed:
                continue
            if name == "transitions":
                given[name] = model._chain.pattern.matrix(model._chain.values[0], 0)
            values, numbers = np.ravel(given[name]), groups + 1
            for end in (0, 1):
                is_mixed = np.bincount(numbers, values != end)[numbers] > 0
                if len(at := np.flatnonzero((values == end) & is_mixed & (numbers > 0))):
                    index = list(map(int, np.unravel_index(at[0], self._shapes[name])))
                    raise ValueError(
                        f"{name}{index} is {end} in init, and so must stay, but is tied to entries "
                        "that are not; leave it out of tied"
                    )

    def smooth(self, pseudocount: Any, stickiness: Any) -> None:
        smoothed = [k for k, kind in self._kinds.items() if kind in ("distribution", "probability")]
        if not isinstance(pseudocount, Mapping):
            pseudocount = dict.fromkeys(smoothed, as_non_negative(pseudocount, "pseudocount"))
        for key, given in pseudocount.items():
            if not (names := [name for name in self._names(str(key)) if name in smoothed]):
                raise ValueError(f"pseudocount names {key!r}; choose from {', '.join(smoothed)}")
            label = f"pseudocount[{key!r}]"
            counts = as_numbers(given, label, "", "K,", "K, M")
            require((counts >= 0) & (counts < np.inf), counts, label, "give 0 or more")
            for name in names if counts.any() else ():
                if counts.ndim and counts.shape != self._shapes[name]:
                    raise ValueError(f"{label} has shape {counts.shape}; give {self._shapes[name]}")
                self._pseudocounts[name] = (
                    counts.ravel() if name == "transitions" and counts.ndim else counts
                )
                self.names_states |= counts.ndim > 0
        if stickiness := as_non_negative(stickiness, "stickiness"):
            stays = self._entries("transitions").ravel() % (self._n_states + 1) == 0
            self._pseudocounts["transitions"] = (
                self._pseudocounts.get("transitions", 0) + stickiness * stays
            )

    def add_priors(self, priors: Mapping[str, Any]) -> None:
        known = [
            name
            for name, kind in self._kinds.items()
            if (name.rpartition(".")[2], kind) in _AVERAGED
        ]
        for key, pair in priors.items():
            if not (names := [name for name in self._names(str(key)) if name in known]):
                raise ValueError(f"priors names {key!r}; it takes Gaussian parameters and rates")
            for name in names:
                try:
                    total, weight = (np.broadcast_to(part, self._shapes[name]) for part in pair)
                    prior = np.array([total, weight], float).reshape(2, -1)
                except (TypeError, ValueError):
                    raise ValueError(
                        f"priors[{key!r}] must be a total and a weight, each a number or of shape "
                        f"{self._shapes[name]}"
                    ) from None
                is_sound = np.isfinite(prior).all(axis=0) & (prior[1] >= 0)
                if not (
                    is_sound & (prior[0] >= 0) if self._kinds[name] == "positive" else is_sound
                ).all():
                    raise ValueError(f"priors[{key!r}] is negative or not finite; give 0 or more")
                if self._kinds[name] == "location" and name in self._groups:
                    raise ValueError(f"{name} has a prior, and is tied or fixed in part; drop one")
                self._priors[name] = prior
                self.names_states |= bool(
                    np.ptp(prior.reshape(2, self._n_states, -1), axis=1).any()
                )

    def _names(self, word: str) -> list[str]:
        if word == "emissions":
            return self._emissions
        for wanted in (word, _SYNONYMS.get(word)):
            if names := [k for k in self._shapes if wanted in (k, k.rpartition(".")[2])]:
                return names
        return []

    def _parts(self, text: str, argument: str) -> list[tuple[str, Array | None]]:
        """Return each parameter that is meant, and its flat entries unless it is meant whole."""
        found = _PART.fullmatch(text)
        if not found or not ((names := self._names(found[1])) or found[1] == "emissions"):
            choices = ", ".join([*self._shapes, "emissions"])
            raise ValueError(f"{argument} holds {text!r}; choose from {choices}")
        if found[2] is None:
            return [(name, None) for name in names]
        self.names_states |= found[2].strip() != "diagonal"
        return [
            (name, self._indexed(name, found[2], f"{argument} holds {text!r}")) for name in names
        ]

    def _indexed(self, name: str, index: str, place: str) -> Array:
        entries, words = self._entries(name), [word.strip() for word in index.split(",")]
        if self._kinds[name] == "covariance" and len(words) > entries.ndim - 2:
            raise ValueError(f"{place}; a covariance matrix is fixed or tied only as a whole")
        if words == ["diagonal"] and name == "transitions":
            return entries.diagonal()
        try:
            return np.asarray(entries[tuple(slice(None) if w == ":" else int(w) for w in words)])
        except (IndexError, ValueError):
            raise ValueError(
                f"{place}, and {name} has shape {entries.shape}; index it with numbers and ':'"
            ) from None

    def _entries(self, name: str) -> Array:
        if (size := int(np.prod(self._shapes[name]))) > MAX_SLOTS:
            raise ValueError(f"{name} has {size} entries; name single ones only up to {MAX_SLOTS}")
        return np.arange(size).reshape(self._shapes[name])

    def _numbers(self, name: str) -> Array:
        if name not in self._groups:
            self._groups[name] = self._entries(name).ravel()
        return self._groups[name]

    def _join(self, name: str, rows: Array, text: str) -> None:
        """Tie the entries in each column."""
        from scipy.sparse import coo_array
        from scipy.sparse.csgraph import connected_components

        numbers = self._numbers(name)
        if name in self._fixed or (numbers[rows] == FIXED).any():
            raise ValueError(f"tied holds {text!r}, and fixed holds some of it; drop one of them")
        pairs = numbers[rows].ravel(), np.tile(numbers[rows[0]], len(rows))
        _, joined = connected_components(coo_array((np.ones(rows.size), pairs), 2 * numbers.shape))
        numbers[:] = np.where(numbers == FIXED, FIXED, joined[numbers])


def _as_texts(given: Any, argument: str) -> list[str]:
    if given is None:
        return []
    texts = list(given) if isinstance(given, Iterable) and not isinstance(given, str) else [given]
    if isinstance(given, Mapping) or not all(isinstance(text, str) for text in texts):
        raise ValueError(f"{argument} is {given!r:.60}; give strings such as 'means' or 'means[0]'")
    return texts
