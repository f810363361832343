"""Parameter estimation by forests: a marginal posterior per target, and a joint sample with those marginals."""

import numpy as np

from sewall.abc.diagnostics.prior_check import MAX_DETAILED_DATASETS
from sewall.abc.estimation.estimators import AbcRfEstimator, ForestEstimator, NetworkForestEstimator, TargetFit
from sewall.abc.estimation.joint import (
    JOINT_DRAW_COUNT,
    apply_constraints,
    find_similar_rows,
    match_marginal,
    rake_weights,
    resample_systematically,
)
from sewall.abc.estimation.problem import EstimationProblem, PosteriorEstimates
from sewall.core import Floats, RunContext, Workers, compute_fingerprint, create_generator, track_progress


def estimate_by_forests(problem: EstimationProblem, run: RunContext) -> PosteriorEstimates:
    """Fit each target separately, caching each fit, and then draw the joint samples."""
    training_data, names, tree_count = problem.training_data, problem.varying_names, problem.config.tree_count
    seed, workers = run.seed, run.workers
    if problem.config.method == "forest":
        estimator: ForestEstimator = AbcRfEstimator(training_data, tree_count)
    else:
        estimator = NetworkForestEstimator(training_data, tree_count, workers)
    # Parallelise over targets if there are enough of them, otherwise within each fit.
    outer_workers, inner_workers = (workers, Workers()) if len(names) >= 2 * workers.count else (Workers(), workers)

    def fit_target(name: str) -> TargetFit:
        values, prior = problem.values[name][problem.training_order], problem.support.priors[name]
        rng = create_generator(seed, "estimate", name)
        entry = run.cache.get_or_compute(
            f"estimation/{compute_fingerprint(problem.scenario, name)}",
            lambda: estimator.fit_target(values, prior, rng, inner_workers).to_cache_entry(),
        )
        return TargetFit.from_cache_entry(entry, prior)

    fits = track_progress(outer_workers.map(fit_target, names), len(names), "Estimating")
    target_fits = dict(zip(names, fits, strict=True))
    predictions = np.array([fit.predictions for fit in target_fits.values()])

    def sample_joint_posterior(dataset_index: int) -> dict[str, Floats]:
        rng = create_generator(seed, "joint", dataset_index)
        return _sample_joint_posterior(problem, target_fits, predictions, dataset_index, rng)

    dataset_indices = range(min(len(problem.source.labels), MAX_DETAILED_DATASETS))
    return PosteriorEstimates(
        marginals={name: fit.marginal for name, fit in target_fits.items()},
        joint_samples=list(workers.map(sample_joint_posterior, dataset_indices)),
        row_count=training_data.row_count,
    )


def _sample_joint_posterior(
    problem: EstimationProblem,
    target_fits: dict[str, TargetFit],
    predictions: Floats,
    dataset_index: int,
    rng: np.random.Generator,
) -> dict[str, Floats]:
    """Sample one data set's joint posterior, with the rank dependence of the residuals of similar table rows.

    ``predictions`` has shape (target, row).
    """
    row_count = problem.training_data.row_count
    neighbour_indices = find_similar_rows(predictions[:, :row_count], predictions[:, row_count + dataset_index])
    points = {
        name: target_fit.marginal.posteriors[dataset_index : dataset_index + 1].points[0]
        for name, target_fit in target_fits.items()
    }
    adjusted_values = {
        name: match_marginal(target_fit.residuals[neighbour_indices], points[name])
        for name, target_fit in target_fits.items()
    }
    values, weights = apply_constraints(
        adjusted_values, np.ones(len(neighbour_indices)), problem.targets, problem.support
    )
    if not weights.any():  # for example, if the data lie far outside the prior predictive distribution
        values = {name: column[problem.training_order[neighbour_indices]] for name, column in problem.values.items()}
        weights = np.ones(len(neighbour_indices))
    return resample_systematically(values, rake_weights(values, weights, points), JOINT_DRAW_COUNT, rng)
