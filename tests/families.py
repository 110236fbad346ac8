"""A model of each family, with densities that come from scipy.stats."""

from typing import ClassVar

import numpy as np
from models import sticky
from scipy import special, stats

import hmmseg as hs


class Exponential(hs.Family):
    kinds: ClassVar = {"means": "positive"}
    domain = "a number, 0 or more"

    def accepts(self, x):
        return x >= 0

    def log_density(self, x, means):
        return -np.log(means) - x / means

    def draw(self, rng, means):
        return rng.exponential(means)

    def terms(self, x, means):
        return [x]

    def update(self, pool, weights, sums):
        return {"means": pool("means", sums[0], weights)}


CORRELATED = [[[1, 0.5], [0.5, 1]], [[1, -0.3], [-0.3, 2]]]
EMISSIONS = {
    "gaussian": hs.Gaussian([0, 2.5], [1, 2]),
    "full": hs.Gaussian([[0, 0], [2, 2]], covariances=CORRELATED),
    "categorical": hs.Categorical([[0.7, 0.2, 0.1], [0.1, 0.2, 0.7]]),
    "poisson": hs.Poisson([2, 7]),
    "bernoulli": hs.Bernoulli([[0.1, 0.2, 0.9], [0.8, 0.6, 0.3]]),
    "multinomial": hs.Multinomial([[0.6, 0.3, 0.1], [0.2, 0.3, 0.5]], 6),
    "negative-binomial": hs.NegativeBinomial([2, 12], [3, 5]),
    "gamma": hs.Gamma([0.5, 4], [2, 3], [0.2, 0.02]),
    "von-mises": hs.VonMises([-3, 0.2], [2, 4]),
    "student-t": hs.StudentT([0, 4], [1, 1.5], [3, 5]),
    "mixture": hs.GaussianMixture([[0.5, 0.5], [0.3, 0.7]], [[-3, 1], [4, 9]], 1),
    "product": hs.Product([hs.Gamma([0.5, 3], 2), hs.Gaussian([0, 1], 1), hs.Poisson([1, 3])]),
    "user": Exponential([1, 10]),
}
MODELS = {name: sticky(emissions, 0.93) for name, emissions in EMISSIONS.items()}


def family_of(emissions):
    """Return the arguments with which a fit finds its own starts."""
    if isinstance(emissions, hs.Product):
        return {"family": [part.family for part in emissions.parts]}
    is_full = "covariances" in emissions.arguments()
    return {"family": type(emissions)} | ({"covariance": "full"} if is_full else {})


def log_densities(e, x):
    """For complete data."""
    column = x[:, None]
    match e:
        case hs.Gaussian() if e.means.ndim == 2:
            laws = map(stats.multivariate_normal, e.means, e.covariances)
            return np.column_stack([law.logpdf(x) for law in laws])
        case hs.Gaussian():
            return stats.norm.logpdf(column, e.means, e.variances**0.5)
        case hs.Categorical():
            return np.log(e.probs.T[x])
        case hs.Poisson():
            return stats.poisson.logpmf(column, e.rates)
        case hs.Bernoulli():
            return stats.bernoulli.logpmf(column, e.probs).sum(axis=2)
        case hs.Multinomial():
            return np.column_stack([stats.multinomial.logpmf(x, x.sum(1), p) for p in e.probs])
        case hs.NegativeBinomial():
            return stats.nbinom.logpmf(column, e.sizes, e.sizes / (e.sizes + e.means))
        case hs.Gamma():
            scores = stats.gamma.logpdf(column + (column == 0), e.shapes, 0, e.means / e.shapes)
            at_zero = special.xlogy(1, e.zero_probs)
            return np.where(column == 0, at_zero, scores + np.log1p(-e.zero_probs))
        case hs.VonMises():
            return stats.vonmises.logpdf(column, e.concentrations, e.means)
        case hs.StudentT():
            return stats.t.logpdf(column, e.dofs, e.locations, e.scales)
        case hs.GaussianMixture():
            scores = stats.norm.logpdf(column[..., None], e.means, e.variances**0.5)
            return special.logsumexp(scores + special.xlogy(1, e.weights), axis=2)
        case hs.Product():
            return sum(map(log_densities, e.parts, x.T))
    return stats.expon.logpdf(column, 0, e.means)


def values_of(emissions):
    return np.concatenate([part.values.ravel() for part in emissions.parameters().values()])
