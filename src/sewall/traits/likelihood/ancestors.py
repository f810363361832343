"""Ancestral state reconstruction and phylogenetic signal."""

import numpy as np

from sewall.core import Floats
from sewall.traits.likelihood.gls import LikelihoodData
from sewall.traits.likelihood.model_fit import ModelFit
from sewall.traits.likelihood.pruning import BranchParameters, decompose_columns, smooth_states


def reconstruct_ancestral_states(fit: ModelFit) -> tuple[Floats, Floats]:
    """Compute the conditional mean and variance of the trait at each node, each of shape (node,).

    The variance includes the uncertainty of the regression coefficients. ``fit`` must have no covariates.
    """
    tree, values, joins = fit.process.tree, fit.maximum.values, fit.likelihood.observed.joins
    branches, design = fit.likelihood.build_branches(values), fit.process.build_design_matrix(values)
    design = np.ones((1, len(tree))) if design is None else design
    design_residuals = np.array([row - smooth_states(tree, joins, branches, row[tree.tips])[0] for row in design])
    means, variances = smooth_states(tree, joins, branches, fit.likelihood.observed.data.values)
    coefficients, covariance = fit.regression
    coefficient_variances = np.einsum("in,ij,jn->n", design_residuals, covariance, design_residuals)
    total_variances = variances * fit.variance_correction + coefficient_variances
    return means + coefficients @ design_residuals, total_variances.clip(0)


def compute_blomberg_k(observed: LikelihoodData) -> float | None:
    """Compute Blomberg's K, whose expectation is 1 under Brownian motion; None if the tips' covariance is singular."""
    tree, values = observed.data.tree, observed.data.values
    brownian_branches = BranchParameters(np.ones(len(tree)), tree.branch_lengths, 1.0, np.zeros(len(values)), 0.0)
    _, regression = decompose_columns(observed.joins, brownian_branches, observed.columns[[0, -1]])
    (precision, root), (_, residual_sum_of_squares) = regression
    if not np.isfinite(residual_sum_of_squares):
        return None
    expected_ratio = (tree.depth[tree.tips].sum() - len(values) / precision) / (len(values) - 1)
    return float(((values - root) ** 2).sum() / residual_sum_of_squares / expected_ratio)
