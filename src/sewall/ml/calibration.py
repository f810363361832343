"""Calibration of classifier scores, such as a forest's vote fractions, to class probabilities.

The calibrated probability is proportional to a product of powers of the scores (logarithmic pooling).
"""

import numpy as np
from scipy import special

from sewall.core import Floats, Ints
from sewall.ml.newton import Evaluation, maximise_newton

_MAX_ROW_COUNT = 20_000  # sufficient to estimate one or two exponents


def compute_log_vote_fractions(votes: Ints, tree_count: int) -> Floats:
    """Return the log fraction of ``votes``, of shape (row, class). A pseudocount of half a vote keeps it finite."""
    return np.asarray(np.log(votes / np.maximum(votes.sum(axis=1, keepdims=True), 1) + 0.5 / tree_count))


def fit_exponents(log_scores: Floats, labels: Ints, *, prior_mean: float, prior_sd: float) -> Floats:
    """Return the maximum a posteriori exponent of each classifier's scores, clipped at 0.

    Parameters
    ----------
    log_scores
        Log scores of shape (row, class, classifier).
    labels
        True class indices of shape (row,).
    prior_mean, prior_sd
        Parameters of the normal prior distribution of each exponent.
    """
    log_scores, labels = log_scores[:_MAX_ROW_COUNT], labels[:_MAX_ROW_COUNT]
    rows, classifier_count = np.arange(len(labels)), log_scores.shape[2]
    true_class_total = log_scores[rows, labels].sum(axis=0)
    flat_scores = log_scores.reshape(-1, classifier_count)

    def evaluate_posterior(exponents: Floats) -> Evaluation:
        probabilities = special.softmax(log_scores @ exponents, axis=1)

        def compute_step() -> Floats:
            expected = np.einsum("rc,rco->ro", probabilities, log_scores)
            gradient = true_class_total - expected.sum(axis=0) - (exponents - prior_mean) / prior_sd**2
            information = (flat_scores.T * probabilities.ravel()) @ flat_scores - expected.T @ expected
            return np.linalg.solve(information + np.eye(classifier_count) / prior_sd**2, gradient)

        log_prior = -np.square((exponents - prior_mean) / prior_sd).sum() / 2
        return float(special.xlogy(1, probabilities[rows, labels]).sum() + log_prior), compute_step

    exponents, _ = maximise_newton(evaluate_posterior, np.zeros(classifier_count), max_iterations=50, max_step=0.5)
    return np.maximum(exponents, 0)
