"""Random models and data, with the zeros, ties and extremes that break recursions."""

import numpy as np

import hmmseg as hs

CHAINS = ("dense", "sticky", "sparse", "left_right", "cycle", "identity", "faint", "tied")
FAMILIES = ("gaussian", "diagonal", "full", "categorical", "poisson", "precomputed")


def normalised(weights):
    return weights / weights.sum(axis=-1, keepdims=True)


def coarse_rows(rng, *shape):
    """Rows made of 0, 1 and 2, so that zeros and ties are common."""
    weights = rng.integers(0, 3, shape).astype(float)
    weights[weights.sum(axis=-1) == 0] = 1
    return normalised(weights)


def random_transitions(rng, kind, n_states):
    weights, stay = rng.random((n_states, n_states)) + 0.01, np.eye(n_states)
    cycle = np.roll(stay, 1, axis=1)
    return normalised(
        {
            "dense": weights,
            "sticky": weights * 10 ** rng.uniform(-6, -1) + stay,
            "sparse": weights * (rng.random(weights.shape) < 1.5 / n_states) + cycle * 0.1 + stay,
            "left_right": np.eye(n_states, k=1) * 0.01 + stay,
            "cycle": cycle,
            "identity": stay,
            "faint": 10 ** rng.choice([-1.0, -100, -300, -322], weights.shape) + stay,
            "tied": coarse_rows(rng, n_states, n_states),
        }[kind]
    )


def random_emissions(rng, family, n_states):
    spread = 10 ** rng.uniform(-1, 1.5)
    if family == "gaussian":
        return hs.Gaussian(rng.normal(0, spread, n_states), rng.uniform(0.5, 2, n_states))
    if family == "categorical":
        return hs.Categorical(coarse_rows(rng, n_states, 4))
    if family == "poisson":
        return hs.Poisson(rng.exponential(5 * spread, n_states) * (rng.random(n_states) > 0.1))
    if family == "gamma":
        zero_probs = rng.choice([0, 0.1], n_states)
        return hs.Gamma(rng.exponential(spread, n_states), rng.uniform(1, 9, n_states), zero_probs)
    means = rng.normal(0, spread, (n_states, 3))
    if family == "mixture":
        return hs.GaussianMixture(coarse_rows(rng, n_states, 3), means, 1)
    if family == "diagonal":
        return hs.Gaussian(means, rng.uniform(0.5, 2, means.shape))
    factors = rng.normal(size=(n_states, 3, 5))
    return hs.Gaussian(means, covariances=factors @ factors.transpose(0, 2, 1))


def random_case(seed, longest=3000, sizes=(1, 2, 2, 3, 4, 5, 7, 8, 9, 17), families=FAMILIES):
    """Return a model, data and lengths."""
    rng = np.random.default_rng(seed)
    n_states, n = rng.choice(sizes), int(longest * rng.random() ** 1.5) + 1
    chain, family = rng.choice(CHAINS), rng.choice(families)
    cuts = np.sort(rng.integers(0, n + 1, rng.choice([0, 0, 0, 3, n // 8])))
    lengths = np.diff([0, *cuts, n])
    start = coarse_rows(rng, n_states) if rng.random() < 0.5 else np.full(n_states, 1 / n_states)
    emissions = random_emissions(rng, family.replace("precomputed", "gaussian"), n_states)
    model = hs.HMM(random_transitions(rng, chain, n_states), emissions, start)
    # Data from another chain pull the model through its least likely moves.
    author = model
    if rng.random() < 0.4:
        author = model.replace(transitions=random_transitions(rng, "sticky", n_states))
    x, states = author.sample(rng=rng, lengths=lengths)
    if family == "precomputed":
        model = model.replace(emissions=hs.Precomputed())
        x = -rng.choice([0, 1, 2, 800, np.inf], (n, n_states), p=[0.4, 0.3, 0.28, 0.01, 0.01])
        x[np.arange(n), states] = rng.choice([0, -1, -900], n, p=[0.5, 0.499, 0.001])
        x += rng.choice([0, 1000])
    elif isinstance(emissions, hs.Gaussian | hs.GaussianMixture) and rng.random() < 0.4:
        x[rng.integers(n, size=3)] = rng.choice([-40, 60, 300])
    if rng.random() < 0.3:
        x = x.astype(float)
        x[rng.random(n if family == "precomputed" else x.shape) < 0.1] = np.nan
        x[n // 3 : n // 3 + rng.integers(n // 2 + 1)] = np.nan
    return model, x, lengths


def sticky(emissions, stay=0.9):
    n_states = emissions.n_states
    moves = np.full((n_states, n_states), (1 - stay) / (n_states - 1))
    np.fill_diagonal(moves, stay)
    return hs.HMM(moves, emissions)


def gc_model():
    probs = [[0.3, 0.2, 0.2, 0.3], [0.22, 0.28, 0.28, 0.22]]
    return sticky(hs.Categorical(probs, symbols="ACGT", missing="N"), 0.9998)


def example_1():
    """Three states, of which the first cannot move straight to the last."""
    transitions = [[0.99, 0.01, 0], [0.3, 0.3, 0.4], [0, 0.02, 0.98]]
    probs = [[0.3, 0.2, 0.2, 0.3], [0.1, 0.3, 0.3, 0.3], [1 / 6, 1 / 6, 1 / 6, 1 / 2]]
    return hs.HMM(transitions, hs.Categorical(probs, symbols="0123"))


def example_3():
    """Two states that mostly alternate."""
    return sticky(hs.Gaussian([3, 10], [4, 9]), 0.3)


def example_4(switch):
    probs = [[1 / 2, 1 / 8, 1 / 8, 1 / 4], [1 / 5, 1 / 5, 1 / 10, 1 / 2]]
    return sticky(hs.Categorical(probs, symbols="1234"), 1 - switch)
