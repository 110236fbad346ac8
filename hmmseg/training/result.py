"""What a fit returns."""

from dataclasses import dataclass
from math import log
from typing import NamedTuple

from hmmseg._types import Floats
from hmmseg.hmm import HMM


class Start(NamedTuple):
    """How one start ended its heats: "converged", "dropped" or "degenerate".

    Heats keep a uniform start law and, of long data, see only an excerpt.
    """

    log_likelihood: float
    n_iter: int
    status: str


@dataclass(frozen=True, eq=False)
class FitResult:
    """A fitted model, and how far it can be trusted.

    Attributes
    ----------
    model : HMM
    log_likelihood : float
        Of the data under `model`, with any `outliers` as missing.
    history : ndarray
        The log-likelihood after 0, 1, ..., `n_iter` iterations. After a race of starts, these are
        the winner's iterations on all the data. In independent training, it is that of the mixture.
    status : str
        "converged", "iteration limit", "degenerate" or "empty state".
    degenerate_states : tuple of int
        States that have shrunk onto single values, or onto a few that are nearly equal.
        Their likelihood is meaningless.
    empty_states : tuple of int
        States that hold no observations. They keep their last parameters.
    n_parameters, n_observations : int
        The free parameters, and the observations that are not missing.
    method : str
    notes : tuple of str
        How an adjusted method found its corrections, whether it drifted, what a degenerate state
        holds, and what was left out.
    starts : tuple of Start
        The best first. Empty with `init`.
    outliers : tuple of int
        The positions that were taken as missing, counted through all sequences.
    """

    model: HMM
    log_likelihood: float
    history: Floats
    status: str
    degenerate_states: tuple[int, ...]
    empty_states: tuple[int, ...]
    n_parameters: int
    n_observations: int
    method: str
    notes: tuple[str, ...] = ()
    starts: tuple[Start, ...] = ()
    outliers: tuple[int, ...] = ()

    @property
    def converged(self) -> bool:
        """Whether the fit settled, with no degenerate or empty state."""
        return self.status == "converged"

    @property
    def n_iter(self) -> int:
        """The number of iterations taken."""
        return len(self.history) - 1

    @property
    def bic(self) -> float:
        """The Bayesian information criterion; lower is better."""
        return self.n_parameters * log(self.n_observations) - 2 * self.log_likelihood

    @property
    def aic(self) -> float:
        """Akaike's information criterion; lower is better."""
        return 2 * self.n_parameters - 2 * self.log_likelihood

    def summary(self) -> str:
        """Say on one line how the fit ended."""
        ending = {
            "converged": "converged",
            "iteration limit": "not converged (allow more iterations)",
            "degenerate": f"degenerate: states {list(self.degenerate_states)} have shrunk onto "
            "single values (if those stand for missing, make them NaN; else try fewer states)",
            "empty state": f"states {list(self.empty_states)} are empty (try fewer states)",
        }[self.status]
        remarks = list(self.notes)
        if len(self.starts) > 1:
            best = self.starts[0].log_likelihood
            n_agreeing = sum(abs(start.log_likelihood - best) < 0.1 for start in self.starts)
            remarks.append(
                f"{n_agreeing} of {len(self.starts)} {'EM ' * (self.method != 'em')}starts agree"
            )
        return (
            f"{self.model.n_states} states, log-likelihood {self.log_likelihood:.2f}, "
            f"BIC {self.bic:.2f}, {self.n_iter} {self.method.upper()} iterations, {ending}"
        ) + "".join(f"; {remark}" for remark in remarks)

    def __repr__(self) -> str:
        return f"FitResult({self.summary()})"
