"""What a decoder is asked to do."""

from dataclasses import dataclass
from typing import NoReturn

from hmmseg._types import Array, Floats
from hmmseg.errors import ImpossibleObservationError
from hmmseg.evidence import Evidence
from hmmseg.inference import log_likelihoods
from hmmseg.smoothing import Smoothed


@dataclass(slots=True)
class Request:
    evidence: Evidence
    labels: Array | None = None  # of each state, if marginals, losses and lengths are the labels'
    min_lengths: Array | None = None  # by label
    smoothed: Smoothed | None = None  # a pass that several decoders share

    @property
    def n_labels(self) -> int:
        return self.evidence.model.n_states if self.labels is None else int(self.labels.max()) + 1

    def smooth(self) -> Smoothed:
        if self.smoothed is None:
            self.smoothed = Smoothed(self.evidence)
        return self.smoothed

    def by_state(self, by_label: Floats) -> Floats:
        return by_label if self.labels is None else by_label.take(self.labels, axis=-1)

    def refuse(self, position: int) -> NoReturn:
        """Blame the data if they are impossible, and otherwise what was asked of the path."""
        log_likelihoods(self.evidence, allow_impossible=False)
        raise self.evidence.sequences.error(
            ImpossibleObservationError,
            position,
            "is reached by no path that keeps to min_length, the penalties, the revealed states "
            "and the model's zeros; relax one of them",
        )
