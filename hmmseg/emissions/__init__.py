"""The families of emission distributions."""

from hmmseg.emissions.base import Emissions
from hmmseg.emissions.categorical import Categorical
from hmmseg.emissions.gaussian import Gaussian
from hmmseg.emissions.poisson import Poisson
from hmmseg.emissions.precomputed import Precomputed

FAMILIES: dict[str, type[Emissions]] = {
    family.family: family for family in (Categorical, Gaussian, Poisson, Precomputed)
}

__all__ = ["FAMILIES", "Categorical", "Emissions", "Gaussian", "Poisson", "Precomputed"]
