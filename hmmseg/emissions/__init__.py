"""The families of emission distributions."""

from hmmseg.emissions.base import Emissions
from hmmseg.emissions.categorical import Categorical
from hmmseg.emissions.continuous import Gamma, StudentT, VonMises
from hmmseg.emissions.counts import NegativeBinomial, Poisson
from hmmseg.emissions.distributions import Distributions
from hmmseg.emissions.family import Family
from hmmseg.emissions.gaussian import Gaussian
from hmmseg.emissions.mixture import GaussianMixture
from hmmseg.emissions.precomputed import Precomputed
from hmmseg.emissions.product import Product
from hmmseg.emissions.tracks import Bernoulli, Multinomial

# Those that a model file can hold.
FAMILIES: dict[str, type[Emissions]] = {
    family.family: family
    for family in (
        *(Gaussian, Categorical, Poisson, NegativeBinomial, Gamma, VonMises, StudentT),
        *(Bernoulli, Multinomial, GaussianMixture, Product, Precomputed),
    )
}

__all__ = [
    "FAMILIES",
    "Bernoulli",
    "Categorical",
    "Distributions",
    "Emissions",
    "Family",
    "Gamma",
    "Gaussian",
    "GaussianMixture",
    "Multinomial",
    "NegativeBinomial",
    "Poisson",
    "Precomputed",
    "Product",
    "StudentT",
    "VonMises",
]
