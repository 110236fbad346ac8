"""Reading the chunks of one endless sequence."""

from typing import Any, NoReturn

import numpy as np

from hmmseg._backend.protocol import Block, Source
from hmmseg._types import Floats
from hmmseg.errors import ObservationError
from hmmseg.evidence import Evidence
from hmmseg.model import Model, require_unchanging
from hmmseg.sequences import Sequences, as_array

_NO_STOPS = np.zeros(0, np.int64)


class Receiver:
    """The part that all streams share.

    Attributes
    ----------
    n_seen : int
        The number of observations pushed so far.
    """

    def __init__(self, model: Model) -> None:
        require_unchanging(model, "a stream needs")
        self.model, self.n_seen, self.is_closed = model, 0, False

    def _read(self, chunk: Any) -> Evidence:
        if self.is_closed:
            raise ValueError("the stream is closed; start another with the model")
        emissions = self.model.emissions
        if isinstance(chunk, str):
            is_single = len(chunk) > 1 and emissions.is_observation(chunk)
        else:
            is_single = not isinstance(chunk, bytes | list | tuple) and np.ndim(chunk) == 0
        if is_single and hasattr(chunk, "mask") and chunk.mask:
            chunk = None
        x = as_array([chunk] if is_single else chunk, "chunk")
        if (emissions.n_columns or 1) > 1 and x.shape == (emissions.n_columns,):
            x = x[None]
        return Evidence(self.model, Sequences([emissions.conform(x, "chunk")], None, False))

    def _reject(self, evidence: Evidence, position: int) -> NoReturn:
        try:
            evidence.refuse(position)
        except ObservationError as error:
            at = self.n_seen + error.position
            place = f"chunk[{error.position}] (position {at} of the stream)"
            raise type(error)(place, error.problem, at, 0) from None


def open_block(source: Source, enter: Floats, leave: Floats | None = None) -> Block:
    """Return a block in which no sequence ends."""
    return Block(0, len(source.data), source, _NO_STOPS, enter, leave)
