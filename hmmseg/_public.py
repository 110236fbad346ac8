"""The names that `hmmseg` offers."""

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
from hmmseg.emissions import (
    Bernoulli,
    Categorical,
    Distributions,
    Family,
    Gamma,
    Gaussian,
    GaussianMixture,
    Multinomial,
    NegativeBinomial,
    Poisson,
    Precomputed,
    Product,
    StudentT,
    VonMises,
)
from hmmseg.errors import ImpossibleObservationError, ObservationError
from hmmseg.forecasting import Forecast
from hmmseg.higher_order import HigherOrderHMM
from hmmseg.hmm import HMM, load
from hmmseg.infinite.assumptions import Assumptions, check_assumptions
from hmmseg.infinite.asymptotic import AsymptoticRisks, asymptotic_mean, asymptotic_risks
from hmmseg.infinite.barriers import Barrier, check_barrier, is_barrier
from hmmseg.infinite.construction import BarrierSet, barrier_intervals, build_barriers
from hmmseg.infinite.cycles import Cycles, error_cycles
from hmmseg.infinite.estimates import Estimate
from hmmseg.infinite.forgetting import Forgetting, forgetting
from hmmseg.infinite.misclassification import Misclassification, misclassification
from hmmseg.infinite.nodes import Nodes, find_nodes
from hmmseg.infinite.scan import Barriers, cut_at_barriers, find_barriers, settled_path
from hmmseg.io import Dataset, read, write_positions, write_segments
from hmmseg.native import NativeModel, get_include
from hmmseg.revealing.inquiry import Inquiry, repair_viterbi
from hmmseg.revealing.planning import BudgetCurve, budget_curve, intervene
from hmmseg.streams.decoding import Stream
from hmmseg.training.fit import fit
from hmmseg.training.result import FitResult
from hmmseg.training.selection import StateChoice, choose_states
from hmmseg.training.table import CorrectionTable

__all__ = [
    "HMM",
    "PMAP",
    "Assumptions",
    "AsymptoticRisks",
    "Barrier",
    "BarrierSet",
    "Barriers",
    "Bernoulli",
    "BestPaths",
    "Boundaries",
    "BudgetCurve",
    "Categorical",
    "Comparison",
    "CorrectionTable",
    "Cycles",
    "Dataset",
    "Distributions",
    "Estimate",
    "FallbackWarning",
    "Family",
    "FitResult",
    "Forecast",
    "Forgetting",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "HigherOrderHMM",
    "Hybrid",
    "ImpossibleObservationError",
    "Inquiry",
    "KBlock",
    "Labels",
    "Misclassification",
    "Multinomial",
    "NativeModel",
    "NegativeBinomial",
    "Nodes",
    "ObservationError",
    "Poisson",
    "PosteriorViterbi",
    "Precomputed",
    "Product",
    "Risks",
    "Segments",
    "StateChoice",
    "Stream",
    "StudentT",
    "Switching",
    "TradeOff",
    "Viterbi",
    "VonMises",
    "asymptotic_mean",
    "asymptotic_risks",
    "barrier_intervals",
    "budget_curve",
    "build_barriers",
    "check_assumptions",
    "check_barrier",
    "choose_states",
    "compare",
    "config",
    "cut_at_barriers",
    "error_cycles",
    "find_barriers",
    "find_nodes",
    "fit",
    "forgetting",
    "get_include",
    "intervene",
    "is_barrier",
    "load",
    "misclassification",
    "read",
    "repair_viterbi",
    "settled_path",
    "show_config",
    "trade_off",
    "write_positions",
    "write_segments",
]
