"""scikit-learn estimators with the interface of hmmlearn."""

from hmmseg._extras import require_package

require_package("sklearn", "hmmseg.estimators", "sklearn")

from hmmseg.estimators._continuous import GMMHMM, GaussianHMM  # noqa: E402
from hmmseg.estimators._convert import from_hmmlearn  # noqa: E402
from hmmseg.estimators._discrete import CategoricalHMM, MultinomialHMM, PoissonHMM  # noqa: E402

__all__ = [
    "GMMHMM",
    "CategoricalHMM",
    "GaussianHMM",
    "MultinomialHMM",
    "PoissonHMM",
    "from_hmmlearn",
]
