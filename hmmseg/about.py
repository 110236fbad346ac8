"""What a model remembers of its data, so that new data are read alike."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class About(NamedTuple):
    """The names of the states, and the columns and the transform that they describe."""

    states: tuple[str, ...] | None = None
    columns: tuple[str, ...] | None = None
    transform: str | None = None

    @classmethod
    def read(cls, given: Any, n_states: int, n_columns: int) -> "About":
        fields = given._asdict() if isinstance(given, About) else given or {}
        if not isinstance(fields, Mapping) or not set(fields) <= set(cls._fields):
            raise ValueError(f"about is {given!r:.60}; give a dict of {', '.join(cls._fields)}")
        if not isinstance(transform := fields.get("transform"), str | None):
            raise ValueError(f"about has the transform {transform!r:.60}; give its name")
        return cls(
            _names(fields, "states", n_states), _names(fields, "columns", n_columns), transform
        )


def _names(fields: Mapping[str, Any], key: str, count: int) -> tuple[str, ...] | None:
    if (names := fields.get(key)) is None:
        return None
    is_text = isinstance(names, list | tuple) and all(isinstance(name, str) for name in names)
    if not is_text or len(names) != count or (key == "states" and len(set(names)) < count):
        raise ValueError(
            f"about has the {key} {names!r:.60}; give a list of {count} different names"
        )
    return tuple(names)
