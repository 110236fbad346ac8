"""The training methods, as choices of parts."""

from typing import Any, NamedTuple

from hmmseg._checks import as_non_negative
from hmmseg.training.assignment import Segmentation
from hmmseg.training.table import CorrectionTable

METHODS = ("em", "vt", "va", "sva", "va2")


class Method(NamedTuple):
    name: str
    segmentation: Segmentation | None
    is_independent: bool
    stabilises: bool
    table: CorrectionTable | None
    tol: float

    @classmethod
    def read(
        cls, method: Any, decoder: Any, independent: bool, stabilise: bool, table: Any, tol: Any
    ) -> "Method":
        name = method.lower() if isinstance(method, str) else None
        if name is None or name not in METHODS:
            raise ValueError(f"method is {method!r}; choose from {', '.join(METHODS)}")
        if name == "em" and decoder is not None:
            raise ValueError("EM uses no decoder; give method='vt', or 'va' to adjust it")
        if table is not None and not (name == "va" and isinstance(table, CorrectionTable)):
            raise ValueError("table must be a CorrectionTable, and is only for method='va'")
        segmentation = None
        if name != "em":
            segmentation = Segmentation.read("viterbi" if decoder is None else decoder)
        if tol is None:
            tol = 1e-6 if name in ("em", "vt") else 1e-2
        is_independent = bool(independent) or name == "va2"
        return cls(
            name, segmentation, is_independent, bool(stabilise), table, as_non_negative(tol, "tol")
        )

    @property
    def is_adjusted(self) -> bool:
        return self.name not in ("em", "vt")
