"""ROC curves and partial areas, from the ranks of the targets among neutral SNPs."""

from typing import NamedTuple

import numpy as np

from sewall.core import Flags, Floats, Ints

MAX_FALSE_POSITIVE_RATE = 0.01  # upper limit of the partial area under the curve


class TargetRanks(NamedTuple):
    """For each target, the fractions of neutral SNPs that score higher (``above``) and equal (``tied``)."""

    above: Floats
    tied: Floats

    @staticmethod
    def from_scores(target_scores: Floats, neutral_scores: Floats, weights: Floats) -> TargetRanks:
        """Rank the targets among the neutral SNPs, which have sampling ``weights``. NaN scores rank last."""
        target_scores, neutral_scores = (
            np.where(np.isnan(scores), np.inf, -scores) for scores in (target_scores, neutral_scores)
        )
        order = np.argsort(neutral_scores)
        cumulative_weights = np.cumsum(np.append(0, weights[order])) / weights.sum()
        above, above_or_tied = (
            cumulative_weights[np.searchsorted(neutral_scores[order], target_scores, side)]
            for side in ("left", "right")
        )
        return TargetRanks(above, above_or_tied - above)

    def compute_roc_curve(self, false_positive_rates: Floats) -> Floats:
        """Return the true-positive rate at each of ``false_positive_rates``, interpolating linearly across ties."""
        margins = false_positive_rates[:, None] - self.above
        true_positive_rates = np.divide(margins, self.tied, out=(margins >= 0).astype(float), where=self.tied > 0)
        return np.asarray(true_positive_rates.clip(0, 1).mean(axis=1))

    def compute_partial_auc(self) -> float:
        """Return the area under the ROC curve up to ``MAX_FALSE_POSITIVE_RATE``."""
        margins = np.maximum(MAX_FALSE_POSITIVE_RATE - self.above, 0)
        ramp_widths = np.minimum(margins, self.tied)
        return float(np.mean(margins - ramp_widths + ramp_widths**2 / (2 * np.where(self.tied > 0, self.tied, 1))))


def sample_by_rank(
    proxy_scores: Floats, is_target: Flags, sample_size: int, rng: np.random.Generator
) -> tuple[Ints, Floats]:
    """Sample all targets and about ``sample_size`` neutral SNPs; return their indices and weights.

    The inclusion probability is inversely proportional to the rank by ``proxy_scores``, and capped at 1, so the SNPs
    that are likely to outrank a target are all included. The weight is the inverse of that probability.
    """
    from scipy.optimize import brentq

    neutral_indices, probabilities = np.flatnonzero(~is_target), np.ones(len(proxy_scores))
    if sample_size < len(neutral_indices):
        ranks = np.arange(1, len(neutral_indices) + 1)
        certainty_rank = brentq(lambda count: np.minimum(count / ranks, 1).sum() - sample_size, 0, len(neutral_indices))
        ranked_indices = neutral_indices[np.argsort(-proxy_scores[neutral_indices], kind="stable")]
        probabilities[ranked_indices] = np.minimum(certainty_rank / ranks, 1)
        # Systematic sampling: the weights sum to the SNP count with far less variance than under independent draws.
        is_sampled = is_target.copy()
        cumulative_counts = np.floor(rng.random() + np.cumsum(probabilities[ranked_indices]))
        is_sampled[ranked_indices] = np.diff(cumulative_counts, prepend=0) > 0
        return np.flatnonzero(is_sampled), 1 / probabilities[is_sampled]
    return np.arange(len(proxy_scores)), probabilities
