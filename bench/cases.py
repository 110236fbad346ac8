"""The models and data on which the libraries are compared."""

from typing import NamedTuple

import numpy as np

import hmmseg as hs

TASKS = ("Viterbi", "log-likelihood", "posterior", "EM iteration")


class Case(NamedTuple):
    n_states: int
    n: int
    family: str = "Gaussian"
    chain: str = "sticky"
    spacing: float = 1.5  # between neighbouring means, in deviations
    n_sequences: int = 1
    missing: float = 0

    def __str__(self):
        """Name what differs from the usual."""
        notes = {
            "family": self.family,
            "chain": self.chain,
            "spacing": "overlapping" if self.spacing < 1 else "far apart",
            "n_sequences": f"{self.n_sequences:,} sequences",
            "missing": f"{self.missing:.0%} missing",
        }
        usual = self._field_defaults
        return ", ".join(text for name, text in notes.items() if getattr(self, name) != usual[name])

    def build(self, seed):
        """Return the model, the observations and their lengths."""
        rng, n_states = np.random.default_rng([seed, self.n_states, self.n]), self.n_states
        is_ordered = self.chain == "left-to-right"
        model = hs.HMM(
            transitions(rng, self.chain, n_states, self.n // self.n_sequences),
            emissions(rng, self.family, self.spacing * np.arange(n_states)),
            np.eye(n_states)[0] if is_ordered else np.full(n_states, 1 / n_states),
        )
        lengths = np.full(self.n_sequences, self.n // self.n_sequences)
        x = model.sample(rng=rng, lengths=lengths)[0]
        if self.missing:
            x[rng.random(len(x)) < self.missing] = np.nan
        return model, x, lengths if self.n_sequences > 1 else None


def transitions(rng, chain, n_states, length):
    stay = np.eye(n_states)
    anywhere = rng.dirichlet(np.full(n_states, 5), n_states)
    if chain == "left-to-right":
        weights = stay + np.eye(n_states, k=1) * n_states / length
    elif chain == "sparse":
        onward = np.roll(stay, 1, axis=1) + stay[rng.permutation(n_states)]
        weights = 0.9 * stay + 0.05 * onward
    else:
        weights = {"sticky": 0.9 * stay + 0.1 * anywhere, "fast-mixing": anywhere}[chain]
    return weights / weights.sum(axis=1, keepdims=True)


def emissions(rng, family, centres):
    n_states = len(centres)

    def spreads(*shape):
        return rng.uniform(0.8, 1.25, (n_states, *shape))

    def correlated(d):
        factors = rng.normal(size=(n_states, d, 2 * d))
        return factors @ factors.transpose(0, 2, 1) / (2 * d)

    def shares(size, concentration=1):
        return rng.dirichlet(np.full(size, concentration), n_states)

    def angles():
        return hs.VonMises(np.linspace(-3, 3, n_states, endpoint=False), 3 * spreads())

    def amounts():
        return hs.Gamma(1 + centres**2, 3 * spreads())

    return {
        "Gaussian": lambda: hs.Gaussian(centres, spreads()),
        "Gaussian, 8 columns": lambda: hs.Gaussian(rng.normal(0, 0.6, (n_states, 8)), spreads(8)),
        "Gaussian, 5 correlated columns": lambda: hs.Gaussian(
            rng.normal(0, 0.6, (n_states, 5)), covariances=correlated(5)
        ),
        "mixture of 3, 2 columns": lambda: hs.GaussianMixture(
            shares(3, 5), rng.normal(0, 2, (n_states, 3, 2)), spreads(3, 2)
        ),
        "4 symbols": lambda: hs.Categorical(shares(4, 3)),
        "1,000 symbols": lambda: hs.Categorical(shares(1000)),
        "Poisson": lambda: hs.Poisson((1 + centres / 2) ** 2),
        "negative binomial": lambda: hs.NegativeBinomial(1 + centres**2, 5 * spreads()),
        "gamma": amounts,
        "von Mises": angles,
        "Student's t": lambda: hs.StudentT(centres, spreads(), 5 * spreads()),
        "6 Bernoulli marks": lambda: hs.Bernoulli(rng.uniform(0.05, 0.95, (n_states, 6))),
        "multinomial of 5": lambda: hs.Multinomial(shares(5, 5), 12),
        "gamma and von Mises": lambda: hs.Product([amounts(), angles()]),
    }[family]()


def draw_cases(seed):
    """Return the cases by group. The seed chooses the lengths and the odd numbers of states."""
    rng = np.random.default_rng(seed)

    def odd(low, high):
        return int(rng.choice(np.arange(low, high + 1, 2)))

    def case(n_states, **more):
        # A peer then takes about a tenth of a second, or longer with very many states.
        n = min(2e6 / n_states, max(2e8 / n_states**2, 2 * n_states))
        return Case(n_states, int(n * rng.uniform(0.7, 1.4)), **more)

    sizes = (2, 3, 4, odd(5, 7), 8, odd(9, 15), 16, odd(17, 47), 64, odd(101, 199), 256, 1000)
    lengths = {10: 3, 100: 8, 1000: 2, 10_000: 5, 10_000_000: 2}
    families = {
        "Gaussian, 8 columns": [6],
        "Gaussian, 5 correlated columns": [4],
        "mixture of 3, 2 columns": [5],
        "4 symbols": [2, odd(7, 11)],
        "1,000 symbols": [odd(17, 45)],
        "Poisson": [3],
        "negative binomial": [4],
        "gamma": [3],
        "von Mises": [2],
        "Student's t": [4],
        "6 Bernoulli marks": [odd(9, 15)],
        "multinomial of 5": [4],
        "gamma and von Mises": [3],
    }
    return {
        "states": [case(n_states) for n_states in sizes],
        "lengths": [
            *(Case(n_states, n) for n, n_states in lengths.items()),
            Case(64, 20),
            Case(3, 100_000 * odd(9, 13), n_sequences=100_000),
            Case(12, 1000 * odd(151, 251), n_sequences=1000),
        ],
        "chains": [
            *(case(k, chain="fast-mixing") for k in (2, odd(7, 13))),
            *(case(k, chain="left-to-right") for k in (odd(3, 7), odd(15, 31))),
            *(case(k, chain="sparse") for k in (odd(11, 21), odd(91, 151))),
        ],
        "data": [
            *(case(k, spacing=1 / k) for k in (2, odd(7, 11), 64, odd(129, 199))),
            *(case(k, spacing=6) for k in (3, odd(11, 19))),
            *(case(k, missing=0.1) for k in (2, odd(7, 11))),
        ],
        "families": [case(k, family=name) for name, sizes in families.items() for k in sizes],
    }
