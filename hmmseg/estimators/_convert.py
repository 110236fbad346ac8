"""Taking over a model from hmmlearn."""

from typing import Any

from hmmseg.estimators._continuous import GMMHMM, GaussianHMM
from hmmseg.estimators._discrete import CategoricalHMM, MultinomialHMM, PoissonHMM
from hmmseg.hmm import HMM

_KINDS = {
    kind.__name__: kind
    for kind in (GaussianHMM, GMMHMM, CategoricalHMM, MultinomialHMM, PoissonHMM)
}


def from_hmmlearn(model: Any) -> HMM:
    """Return the `HMM` of a fitted hmmlearn model."""
    kind = _KINDS.get(type(model).__name__)
    if kind is None:
        raise ValueError(f"model has type {type(model).__name__}; give one of {', '.join(_KINDS)}")
    estimator = kind(**model.get_params())
    for name, _ in (kind._chain_parts | kind._parts).values():
        if not hasattr(model, name):
            raise ValueError(f"model has no {name.lstrip('_')}; fit it first")
        setattr(estimator, name, getattr(model, name))
    return estimator.to_hmm()
