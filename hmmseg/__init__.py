"""Cut a sequence into hidden states with a hidden Markov model."""

from hmmseg._backend.config import FallbackWarning, config, show_config
from hmmseg.decoding.decoders import PMAP, Hybrid, Viterbi
from hmmseg.decoding.segments import Segments
from hmmseg.emissions import Categorical, Gaussian, Poisson, Precomputed
from hmmseg.errors import ImpossibleObservationError, ObservationError
from hmmseg.hmm import HMM, load
from hmmseg.training.fit import fit
from hmmseg.training.result import FitResult

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "PMAP",
    "Categorical",
    "FallbackWarning",
    "FitResult",
    "Gaussian",
    "Hybrid",
    "ImpossibleObservationError",
    "ObservationError",
    "Poisson",
    "Precomputed",
    "Segments",
    "Viterbi",
    "config",
    "fit",
    "load",
    "show_config",
]
