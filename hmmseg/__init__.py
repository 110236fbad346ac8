"""Cut a sequence into hidden states with a hidden Markov model."""

from hmmseg._backend.config import FallbackWarning, config, show_config
from hmmseg.chains import Switching
from hmmseg.decoding.best_paths import BestPaths
from hmmseg.decoding.boundaries import Boundaries
from hmmseg.decoding.compare import Comparison, compare, trade_off
from hmmseg.decoding.decode import Labels
from hmmseg.decoding.decoders import PMAP, Hybrid, KBlock, PosteriorViterbi, Viterbi
from hmmseg.decoding.risks import Risks
from hmmseg.decoding.segments import Segments
from hmmseg.decoding.trade_off import TradeOff
from hmmseg.emissions import Categorical, Gaussian, Poisson, Precomputed
from hmmseg.errors import ImpossibleObservationError, ObservationError
from hmmseg.forecasting import Forecast
from hmmseg.higher_order import HigherOrderHMM
from hmmseg.hmm import HMM, load
from hmmseg.training.fit import fit
from hmmseg.training.result import FitResult

__version__ = "0.1.0"

__all__ = [
    "HMM",
    "PMAP",
    "BestPaths",
    "Boundaries",
    "Categorical",
    "Comparison",
    "FallbackWarning",
    "FitResult",
    "Forecast",
    "Gaussian",
    "HigherOrderHMM",
    "Hybrid",
    "ImpossibleObservationError",
    "KBlock",
    "Labels",
    "ObservationError",
    "Poisson",
    "PosteriorViterbi",
    "Precomputed",
    "Risks",
    "Segments",
    "Switching",
    "TradeOff",
    "Viterbi",
    "compare",
    "config",
    "fit",
    "load",
    "show_config",
    "trade_off",
]
