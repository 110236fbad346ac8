"""Names for the array types that recur."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Ints: TypeAlias = NDArray[np.int64]
States: TypeAlias = NDArray[np.signedinteger[Any]]
Seed: TypeAlias = "int | np.random.Generator | np.random.SeedSequence | None"
