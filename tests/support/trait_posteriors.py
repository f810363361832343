"""Random trees, and the exact posteriors of BM and OU on them from dense matrices. It shares no code with sewall."""

import numpy as np
import polars as pl
from scipy import special

GRID_SIZE = 160


def simulate_newick_tree(tip_count, rng, height=1.0):
    """Return the Newick text of a Yule tree with tips t0, t1, ..., and the depth of each pair's common ancestor."""
    ages = np.cumsum(rng.exponential(1 / np.arange(tip_count, 1, -1)))
    ages *= height / ages[-1]
    shared_times, clades = np.eye(tip_count) * height, [(f"t{tip}", 0.0, [tip]) for tip in range(tip_count)]
    for age in ages.tolist():
        (left, left_age, left_tips), (right, right_age, right_tips) = (
            clades.pop(rng.integers(len(clades))) for _ in range(2)
        )
        shared_times[np.ix_(left_tips, right_tips)] = shared_times[np.ix_(right_tips, left_tips)] = height - age
        clades.append((f"({left}:{age - left_age!r},{right}:{age - right_age!r})", age, left_tips + right_tips))
    return clades[0][0] + ";", shared_times


def build_trait_table(values):
    return pl.DataFrame({"species": [f"t{tip}" for tip in range(len(values))], "size": values})


def compute_ou_covariance(shared_times, alpha):
    if not alpha:
        return shared_times
    distance = shared_times.diagonal() + shared_times.diagonal()[:, None] - 2 * shared_times
    return np.exp(-alpha * distance) * -np.expm1(-2 * alpha * shared_times) / (2 * alpha)


def compute_exact_posterior(values, shared_times, priors):
    """Return the log marginal likelihood, and each parameter's grid and posterior CDF on it."""
    fractions = (np.arange(GRID_SIZE) + 0.5) / GRID_SIZE
    grids = {
        name: prior.lower + fractions * (prior.upper - prior.lower)
        if prior.distribution == "uniform"
        else prior.lower * (prior.upper / prior.lower) ** fractions
        for name, prior in priors.items()
    }
    mean_name = "root" if "root" in priors else "optimum"
    rate, residuals, log_likelihoods = grids["sigma2"][:, None], values[:, None] - grids[mean_name], []
    for alpha in grids.get("alpha", [0]):
        matrix = compute_ou_covariance(shared_times, alpha)
        squares = (residuals * np.linalg.solve(matrix, residuals)).sum(axis=0)
        log_likelihoods.append(-(squares / rate + len(values) * np.log(rate) + np.linalg.slogdet(matrix)[1]) / 2)
    mass, marginals = special.softmax(log_likelihoods), {}
    for name, other_axes in {"alpha": (1, 2), "sigma2": (0, 2), mean_name: (0, 1)}.items():
        if name in grids:
            marginal = mass.sum(axis=other_axes)
            marginals[name] = grids[name], marginal.cumsum() - marginal / 2
    return special.logsumexp(log_likelihoods) - np.log(mass.size), marginals


def compute_exact_levels(result, posterior):
    """Return each parameter's exact posterior CDF at ABC's 5 %, 50 % and 95 % quantiles."""
    rows = result.parameters.select("parameter", "q05", "median", "q95").rows()
    return {name: np.interp(quantiles, *posterior[name]) for name, *quantiles in rows}
