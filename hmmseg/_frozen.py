"""Objects that are defined by their constructor's arguments and never change."""

from abc import ABC, abstractmethod
from functools import partial
from typing import Any, NoReturn, Self

import numpy as np


class Frozen(ABC):
    """Subclasses set their attributes through ``vars(self)``."""

    @abstractmethod
    def arguments(self) -> dict[str, Any]:
        """Return the keyword arguments that build an equal object."""

    def replace(self, **changes: Any) -> Self:
        """Return a copy with some arguments changed."""
        return type(self)(**self.arguments() | changes)

    def __setattr__(self, name: str, value: object) -> NoReturn:
        raise AttributeError(f"{type(self).__name__} is immutable; use .replace({name}=...)")

    def __reduce__(self) -> tuple[Any, ...]:
        return partial(type(self), **self.arguments()), ()

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, type(self)):
            return NotImplemented
        mine, theirs = self.arguments(), other.arguments()
        return mine.keys() == theirs.keys() and all(
            _key(value) == _key(theirs[name]) for name, value in mine.items()
        )

    def __hash__(self) -> int:
        return hash(tuple(map(_key, self.arguments().values())))

    def __repr__(self) -> str:
        listed = ", ".join(f"{name}={_shown(value)}" for name, value in self.arguments().items())
        return f"{type(self).__name__}({listed})"


def _key(value: Any) -> object:
    if isinstance(value, np.ndarray):
        return value.shape, (value + 0.0).tobytes()
    if hasattr(value, "indptr"):  # a sparse matrix
        return _key(value.indptr), _key(value.indices), _key(value.data)
    return value


def _shown(value: object) -> str:
    if not isinstance(value, np.ndarray):
        return " ".join(repr(value).split()) if hasattr(value, "indptr") else repr(value)
    text = np.array2string(value, separator=", ", threshold=64, formatter={"all": "{:.6g}".format})
    return " ".join(text.split())
