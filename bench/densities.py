"""Emissions for the peers that take them as arrays, in NumPy or in JAX."""

import numpy as np
from scipy import special as plain

import hmmseg as hs


def formulas(xp, special, family):
    """Return functions of x for its (n, K) log densities, and for what EM sums over each state.

    All that does not depend on x is worked out here, outside the timing.
    """
    match family:
        case hs.Gaussian() if "covariances" in family.arguments():
            whitening = np.linalg.inv(np.linalg.cholesky(family.covariances))
            matrix = np.concatenate(whitening).T.copy()
            shifts = np.einsum("kij,kj->ki", whitening, family.means)
            peaks = -np.linalg.slogdet(2 * np.pi * family.covariances)[1] / 2
            return (
                lambda x: (
                    peaks - (((x @ matrix).reshape(-1, *shifts.shape) - shifts) ** 2).sum(2) / 2
                ),
                lambda x, w: (w.T @ x, w.T @ (x[:, :, None] * x[:, None]).reshape(len(x), -1)),
            )
        case hs.Gaussian():
            scores = normal_scores(family.means, family.variances)
            return scores, lambda x, w: (w.T @ x, w.T @ x**2)
        case hs.GaussianMixture():
            shape, logs = family.weights.shape, np.log(family.weights)
            flat = normal_scores(*(np.concatenate(p) for p in (family.means, family.variances)))

            def joint(x):
                return flat(x).reshape(-1, *shape) + logs

            def sums(x, w):
                shares = (special.softmax(joint(x), axis=2) * w[:, :, None]).reshape(len(x), -1)
                return shares.sum(0), shares.T @ x, shares.T @ x**2

            return lambda x: special.logsumexp(joint(x), axis=2), sums
        case hs.Categorical():
            table = xp.asarray(np.log(family.probs.T).copy())
            if xp is np:
                return lambda x: table[x], lambda x, w: [np.bincount(x, own) for own in w.T]
            return lambda x: table[x], lambda x, w: xp.zeros(table.shape).at[x].add(w)
        case hs.Poisson():
            rates, logs = family.rates, np.log(family.rates)
            return (
                lambda x: x[:, None] * logs - rates - special.gammaln(x + 1.0)[:, None],
                lambda x, w: x @ w,
            )
        case hs.NegativeBinomial():
            sizes, odds = family.sizes, family.means / (family.means + family.sizes)
            peaks, logs = sizes * np.log1p(-odds) - plain.gammaln(sizes), np.log(odds)
            return (
                lambda x: (
                    special.gammaln(x[:, None] + sizes)
                    + (x[:, None] * logs + peaks - special.gammaln(x + 1.0)[:, None])
                ),
                lambda x, w: (x @ w, (special.digamma(x[:, None] + sizes) * w).sum(0)),
            )
        case hs.Gamma():
            shapes, rates = family.shapes, family.shapes / family.means
            peaks = shapes * np.log(rates) - plain.gammaln(shapes)
            return (
                lambda x: xp.log(x)[:, None] * (shapes - 1) - x[:, None] * rates + peaks,
                lambda x, w: (x @ w, xp.log(x) @ w),
            )
        case hs.VonMises():
            along, across = (family.concentrations * f(family.means) for f in (np.cos, np.sin))
            peaks = -np.log(2 * np.pi * plain.i0(family.concentrations))
            return (
                lambda x: xp.cos(x)[:, None] * along + xp.sin(x)[:, None] * across + peaks,
                lambda x, w: (xp.cos(x) @ w, xp.sin(x) @ w),
            )
        case hs.StudentT():
            dofs, units = family.dofs, family.scales * np.sqrt(family.dofs)
            peaks = np.log(plain.poch(dofs / 2, 0.5) / (np.sqrt(np.pi) * units))

            def spreads(x):
                return 1 + ((x[:, None] - family.locations) / units) ** 2

            def sums(x, w):
                near = w / spreads(x)
                return near.sum(0), x @ near, x**2 @ near, (w * xp.log(spreads(x))).sum(0)

            return lambda x: peaks - (dofs + 1) / 2 * xp.log(spreads(x)), sums
        case hs.Bernoulli():
            odds, peaks = plain.logit(family.probs).T.copy(), np.log1p(-family.probs).sum(axis=1)
            return lambda x: x.astype(float) @ odds + peaks, lambda x, w: w.T @ x.astype(float)
        case hs.Multinomial():
            logs = np.log(family.probs).T.copy()
            factorials = xp.asarray(plain.gammaln(1.0 + np.arange(family.n_trials + 1)))
            return (
                lambda x: x.astype(float) @ logs + (factorials[-1] - factorials[x].sum(1))[:, None],
                lambda x, w: w.T @ x.astype(float),
            )
        case hs.Product():
            parts = list(enumerate(formulas(xp, special, part) for part in family.parts))
            return (
                lambda x: sum(scores(x[:, i]) for i, (scores, _) in parts),
                lambda x, w: [sums(x[:, i], w) for i, (_, sums) in parts],
            )


def normal_scores(means, variances):
    peaks, curves = -np.log(2 * np.pi * variances) / 2, 0.5 / variances
    if means.ndim == 1:
        return lambda x: peaks - (x[:, None] - means) ** 2 * curves
    # Expanding the square makes it two matrix products.
    constant = (peaks - means**2 * curves).sum(axis=1)
    linear, quadratic = (2 * means * curves).T.copy(), curves.T.copy()
    return lambda x: constant + x @ linear - x**2 @ quadratic
