"""An independent dense implementation of the time series model, and example series drawn from it."""

import functools
import itertools

import numpy as np
import polars as pl
from scipy.integrate import solve_ivp

from sewall import traits
from sewall.traits.time_series.model import SeriesModel, SeriesSamples

PAPER_PARAMETERS = {"alpha": 0.05, "m0": 0.5, "c": 0.1, "optima": (10, 2)}


def compute_dense_moments(times, *, alpha, m0, c, sigma2, optima, start=0.0, slopes=(0, 0), plateau=0.0):
    """Return the mean and covariance of (z1, z2) at all times after 0, by integrating the moment equations."""

    def compute_derivatives(time, state):
        migration_rate = m0 * np.exp(-c * max(time - plateau, 0))
        drift_matrix = np.array([[-alpha - migration_rate, migration_rate], [migration_rate, -alpha - migration_rate]])
        state_covariance, propagator = state[2:6].reshape(2, 2), state[6:].reshape(2, 2)
        forcing = alpha * (np.array(optima) + np.array(slopes) * time)
        return np.r_[
            drift_matrix @ state[:2] + forcing,
            (drift_matrix @ state_covariance + state_covariance @ drift_matrix + sigma2 * np.eye(2)).flat,
            (drift_matrix @ propagator).flat,
        ]

    state, means, covariance = np.r_[start, start, np.zeros(4)], [], np.zeros((2 * len(times),) * 2)
    for time_index, span in enumerate(itertools.pairwise([0, *times])):
        solution = solve_ivp(compute_derivatives, span, np.r_[state, 1, 0, 0, 1], "DOP853", rtol=1e-11, atol=1e-13).y[
            :, -1
        ]
        state, block = solution[:6], slice(2 * time_index, 2 * time_index + 2)
        covariance[block, : 2 * time_index] = (
            solution[6:].reshape(2, 2) @ covariance[2 * time_index - 2 : 2 * time_index, : 2 * time_index]
            if time_index
            else 0
        )
        covariance[: 2 * time_index, block], covariance[block, block] = (
            covariance[block, : 2 * time_index].T,
            state[2:].reshape(2, 2),
        )
        means.append(state[:2])
    return np.ravel(means), covariance


def draw_series(replicate_count, step_count, *, error=0.0, length=80, **parameters):
    """Return times from 0, and series of shape (replicate, time, 2) drawn from the dense distribution."""
    times, rng = np.linspace(0, length, step_count + 1), np.random.default_rng(step_count)
    values = rng.multivariate_normal(
        *compute_dense_moments(times[1:], **parameters), replicate_count, method="cholesky"
    ).reshape(replicate_count, -1, 2)
    return times, rng.normal(np.pad(values, ((0, 0), (1, 0), (0, 0))), error)


def build_model(times, values, error=0.0, optima=None, **options):
    arrays = {
        "means": np.ascontiguousarray(values),  # another memory layout would compile the filter again
        "error_variances": np.broadcast_to(error, values.shape).copy(),
        "weights": np.ones(values.shape),
    }
    return SeriesModel(
        samples=SeriesSamples(populations=("a", "b")[: values.shape[1]], times=times, optima=optima, **arrays),
        **options,
    )


def compute_log_likelihood(model, alpha, m0, c, sigma2):
    return model.compute_log_likelihood(
        model.kalman_filter.compute_innovations(
            np.array([[alpha, m0, c, sigma2, 0]]) / model.unit_factors
        ).compute_deviances()[0]
    )


def build_wide_table(times, values):
    return pl.DataFrame({"time": times, "z1": values[:, 0], "z2": values[:, 1]})


@functools.cache
def build_example_table():
    """Return a wide table of two populations with migration, simulated with ``PAPER_PARAMETERS``."""
    times, (values,) = draw_series(1, 16, error=0.1, sigma2=0.002, **PAPER_PARAMETERS)
    return build_wide_table(times, values).with_columns(se=0.1)


@functools.cache
def analyse_example():
    return traits.series(build_example_table())
