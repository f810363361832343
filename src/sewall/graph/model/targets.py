"""Fit targets: the entries of a symmetric matrix, each divided by its standard error."""

from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints

_WISHART_PRIOR_BLOCKS = 20  # shrinkage of an entry's empirical variance towards the Wishart one, in blocks
_MIN_RELATIVE_VARIANCE = 1e-4  # lower bound of an eigenvalue, relative to the mean


class FitTarget(NamedTuple):
    """The data of a weighted least-squares fit, as arrays for kernels."""

    basis: Floats  # (axis, population): contrasts whose covariance is fitted
    rows: Ints  # (entry,)
    columns: Ints
    inverse_errors: Floats  # (entry,): 1 / standard error
    scaled_values: Floats  # (entry,): value / standard error
    is_f2: bool  # whether the entries are distances between the axes

    @property
    def max_log_likelihood(self) -> float:
        """The log-likelihood of a perfect fit."""
        return float(np.log(self.inverse_errors[self.inverse_errors > 0] / np.sqrt(2 * np.pi)).sum())

    def scale_entries(self, covariances: Floats) -> Floats:
        """Convert ``covariances``, of shape (..., population, population), to scaled entries of shape (..., entry)."""
        matrices = self.basis @ covariances @ self.basis.T
        entries = matrices[..., self.rows, self.columns]
        if self.is_f2:
            entries = matrices[..., self.rows, self.rows] + matrices[..., self.columns, self.columns] - 2 * entries
        return np.asarray(entries * self.inverse_errors)

    def replace_covariance(self, covariance: Floats) -> FitTarget:
        """Return a target with the same basis and standard errors, and the values of ``covariance``."""
        return self._replace(scaled_values=self.scale_entries(covariance))

    def compute_log_likelihood(self, model_covariance: Floats) -> float:
        """Return the log-likelihood of ``model_covariance``, of shape (population, population)."""
        residuals = self.scaled_values - self.scale_entries(model_covariance)
        return self.max_log_likelihood - float(np.square(residuals).sum()) / 2


def compute_standard_error(block_values: Floats) -> Floats:
    """Return the standard error of the mean over the first axis."""
    return np.asarray(block_values.std(axis=0, ddof=1) / np.sqrt(len(block_values)))


def build_composite_target(covariance: Floats, standard_errors: Floats, *, is_f2: bool = False) -> FitTarget:
    """Build TreeMix's composite likelihood, which treats the entries as independent.

    If ``is_f2``, ``standard_errors`` are those of the f2 distances, and not of ``covariance``.
    """
    population_count = len(covariance)
    return _build_target(np.eye(population_count) - 1 / population_count, covariance, standard_errors, is_f2)


def build_whitened_target(block_covariances: Floats) -> FitTarget:
    """Build a target on uncorrelated contrasts, whose entries are nearly uncorrelated, as in a Wishart matrix.

    ``block_covariances`` has shape (block, population, population). It must include the sampling variance, which
    contributes to the correlation between entries.
    """
    mean = block_covariances.mean(axis=0)
    eigenvalues, eigenvectors = np.linalg.eigh(mean)
    eigenvalues = np.maximum(eigenvalues, _MIN_RELATIVE_VARIANCE * eigenvalues.mean())
    # Symmetric (ZCA) whitening keeps the entries of a noisy population separate from the others.
    basis = (eigenvectors / np.sqrt(eigenvalues)) @ eigenvectors.T
    basis -= basis.mean(axis=1, keepdims=True)
    basis -= basis.mean(axis=0)
    empirical_variance = compute_standard_error(basis @ block_covariances @ basis.T) ** 2
    wishart_factor = 1 + np.eye(len(mean))
    wishart_variance = wishart_factor * np.median(empirical_variance / wishart_factor)
    weighted_sum = len(block_covariances) * empirical_variance + _WISHART_PRIOR_BLOCKS * wishart_variance
    variance = weighted_sum / (len(block_covariances) + _WISHART_PRIOR_BLOCKS)
    return _build_target(basis, mean, np.sqrt(variance), is_f2=False)


def _build_target(basis: Floats, covariance: Floats, standard_errors: Floats, is_f2: bool) -> FitTarget:
    """Build a target on the upper triangle. An entry with a negligible standard error gets no weight."""
    rows, columns = map(np.ascontiguousarray, np.triu_indices(len(basis), int(is_f2)))
    entry_errors = standard_errors[rows, columns]
    has_error = entry_errors > 1e-9 * entry_errors.max()
    inverse_errors = np.divide(1, entry_errors, out=np.zeros_like(entry_errors), where=has_error)
    target = FitTarget(np.ascontiguousarray(basis), rows, columns, inverse_errors, np.zeros(len(rows)), is_f2)
    return target.replace_covariance(covariance)
