"""Reference tables whose exact posteriors are known, and accessors for the results of ``sewall.abc``."""

import numpy as np
import polars as pl
import scipy.special
import scipy.stats

import sewall

MIXTURE_STATISTICS = [f"s{index}" for index in range(10)]
LINEAR_STATISTICS = [f"s{index}" for index in range(8)]
NOISE_SD = {"sharp": 0.05, "vague": 1.0, "total": 0.2}  # of the linear model's observation of each quantity

_COMPONENT_MEANS = {"near": (0, 0), "far": (1.5, 1.5), "wide": (0, 1)}
_COMPONENT_SD = {"near": 1, "far": 1, "wide": 2.2}
_MIXING_MATRIX = np.random.default_rng(0).normal(size=(10, 10))
_ROTATION_MATRIX = np.linalg.qr(np.random.default_rng(0).normal(size=(8, 8)))[0]


def simulate_mixture_table(row_count, seed):
    """Return a table of three scenarios, and the exact posterior probabilities of shape (row, scenario).

    The statistics are linear combinations of ten normal latent variables, of which only two depend on the scenario.
    """
    rng = np.random.default_rng(seed)
    scenarios, latent = np.repeat(list(_COMPONENT_MEANS), row_count // 3), rng.normal(size=(row_count, 10))
    latent[:, :2] *= [[_COMPONENT_SD[name]] for name in scenarios]
    latent[:, :2] += [_COMPONENT_MEANS[name] for name in scenarios]
    log_likelihoods = [
        scipy.stats.norm(mean, _COMPONENT_SD[name]).logpdf(latent[:, :2]).sum(axis=1)
        for name, mean in _COMPONENT_MEANS.items()
    ]
    table = pl.DataFrame(latent @ _MIXING_MATRIX, MIXTURE_STATISTICS, orient="row").with_columns(scenario=scenarios)
    return table, scipy.special.softmax(log_likelihoods, axis=0).T


def simulate_shifted_normals(row_count, statistic_count=4, class_count=3, seed=0, shift=1.2):
    """Return a table of alternating classes, in which class k is standard normal with statistic k shifted."""
    class_indices = np.arange(row_count) % class_count
    means = shift * np.eye(class_count, statistic_count)[class_indices]
    values = np.random.default_rng(seed).normal(size=(row_count, statistic_count)) + means
    names = [f"s{index}" for index in range(statistic_count)]
    return pl.DataFrame(values, names).with_columns(scenario=pl.Series(class_indices + 1))


def simulate_linear_table(row_count, seed):
    """Return a table of five standard normal parameters, and rotated noisy observations of the keys of ``NOISE_SD``.

    ``a`` and ``b`` are observed only through their sum ``total``, and ``unseen`` not at all.
    """
    rng = np.random.default_rng(seed)
    parameters = dict(zip(["sharp", "vague", "a", "b", "unseen"], rng.normal(size=(5, row_count)), strict=True))
    signals, latent = parameters | {"total": parameters["a"] + parameters["b"]}, rng.normal(size=(row_count, 8))
    latent[:, :3] = np.column_stack([signals[name] + sd * rng.normal(size=row_count) for name, sd in NOISE_SD.items()])
    return pl.DataFrame(parameters).hstack(pl.DataFrame(latent @ _ROTATION_MATRIX, LINEAR_STATISTICS, orient="row"))


def simulate_linear_observed(row_count, seed=3):
    return simulate_linear_table(row_count, seed)[LINEAR_STATISTICS]


def compute_linear_posterior(table, name):
    """Return the exact posterior mean of ``name`` for each row of a linear table, and the standard deviation."""
    prior_variance, noise_variance = 2 if name == "total" else 1, NOISE_SD[name] ** 2
    observations = (table[LINEAR_STATISTICS].to_numpy() @ _ROTATION_MATRIX.T)[:, list(NOISE_SD).index(name)]
    shrinkage = prior_variance / (prior_variance + noise_variance)
    return shrinkage * observations, np.sqrt(shrinkage * noise_variance)


def estimate_linear_model(table=None, **options):
    """Run ``estimate`` with small defaults: 400 rows of the linear model, one observed data set and 25 trees."""
    table = simulate_linear_table(400, 1) if table is None else table
    return sewall.abc.estimate(table, **{"observed": simulate_linear_observed(1), "trees": 25, "seed": 1} | options)


def choose_by_rejection(table, observed, method, **options):
    return sewall.abc.choose(table, observed=observed, method=method, **{"pseudo_observed": 10, "seed": 1} | options)


def get_probabilities(result):
    """Return the probabilities of a choice, of shape (data set, scenario)."""
    return np.array([list(choice.probabilities.values()) for choice in result.choices])


def is_correct_choice(result, observed):
    """Return whether each choice equals the ``scenario`` of its row in ``observed``."""
    return np.array([choice.chosen for choice in result.choices]) == observed["scenario"].to_numpy()


def get_posterior_summary(result, parameter, column):
    """Return one column of ``result.parameters`` for ``parameter``, with a value per observed data set."""
    return result.parameters.filter(parameter=parameter)[column].to_numpy()
