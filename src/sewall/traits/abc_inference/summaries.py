"""Summary statistics of a trait on a tree, for observed and simulated data alike.

They are dimensionless: time is in units of the tree height, and the trait in units of its observed standard deviation.
"""

import fnmatch
import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints, kernel
from sewall.traits.abc_inference.regime_rates import estimate_regime_rates

Statistics = dict[str, Floats]  # each of shape (data set,)

STATISTIC_DESCRIPTIONS = {  # By family: first those used for inference, then those used only for the check.
    "rate": "log mean square of the contrasts, to which most other rates are relative",
    "origin": "the root estimate on the tree, and with its late branches lengthened",
    "tips": "the mean, variance, extremes and shape of the tip values",
    "time": "the rate in each quartile of node depth, oldest first",
    "stretched": "the rate on the tree with late, early, terminal or short branches lengthened",
    "tails": "kurtosis, median and maximum of the absolute contrasts",
    "slope": "the regression slope of the trait on tip depth",
    "regime": "each regime's log rate near the maximum of the Brownian likelihood, and the root under those rates",
    "optima": "the regimes' optima and the residual rate, under weak, intermediate and strong selection",
    "clades": "within-clade variance over stem age: mean, dispersion, and slopes on age and richness",
    "skew": "skewness of the tip values",
    "gap": "the largest gap between sorted tip values, as a fraction of their range",
    "ancestor": "correlation of the absolute contrasts with the ancestral states",
    "extreme": "correlation of the absolute contrasts with the ancestral states' distance from the mean",
    "length": "correlation of the absolute contrasts with their branch lengths",
    "neighbours": "autocorrelation of consecutive absolute contrasts",
    "variance": "correlation of the clades' log variances with their means",
}
# Alpha times the tree height, by statistic suffix. Selection is equivalent to lengthening late branches.
RELATIVE_ALPHAS = {"late": 1.0, "later": 3.0, "latest": 10.0}

_EPSILON = 1e-12  # Keeps logarithms finite for tied values.
# Logarithm of the factor by which the rate changes from the root to the present, by statistic suffix.
_RATE_GROWTH_EXPONENTS = {name: 2 * alpha for name, alpha in RELATIVE_ALPHAS.items()} | {"early": -4.0}

_SHAPE_STATISTICS = ("tails", "tips_lowest", "tips_highest", "tips_kurtosis", "tips_range", "tips_gaps")
_OU_STATISTICS = ("rate", "origin*", "tips_mean", "tips_variance", "stretched_late*")
_SUFFICIENT_STATISTICS = {  # Exactly sufficient only for Brownian motion.
    "bm": ("rate", "origin"),
    "ou": _OU_STATISTICS,
    "ou_stationary": _OU_STATISTICS,
    "ou_optima": ("optima_*",),
    "bm_rates": ("regime_*",),
}


def select_gaussian_statistics(model: str, statistics: Sequence[str], *, is_exact: bool) -> list[str]:
    """Select the statistics that inform the parameters of the Gaussian ``model``.

    The others add noise, and bias under slight misspecification. ``is_exact`` means error-free species values on a
    single tree.
    """
    if is_exact and model in _SUFFICIENT_STATISTICS:
        return [name for pattern in _SUFFICIENT_STATISTICS[model] for name in fnmatch.filter(statistics, pattern)]
    excluded_prefixes = (
        _SHAPE_STATISTICS if model in ("bm_rates", "ou_optima") else (*_SHAPE_STATISTICS, "regime", "optima")
    )
    return [name for name in statistics if not name.startswith(excluded_prefixes)]


class Contrasts(NamedTuple):
    """Felsenstein's (1985) standardised contrasts. A polytomy has one for each child after the first."""

    values: Floats  # (contrast, data set)
    ancestors: Floats  # (contrast, data set) weighted mean of the two sides
    nodes: Ints  # (contrast,)
    standard_deviations: Floats  # (contrast,) divisors of the raw contrasts


@dataclass(frozen=True, kw_only=True, eq=False)
class TreeSummariser:
    """Computes summary statistics on one tree of height 1, in which parents precede their children.

    Attributes
    ----------
    parent, length, depth
        The tree, each of shape (node,).
    regime_lengths
        Length of each branch in each regime, of shape (regime, node); no rows without regimes.
    optimum_weights
        For each key of ``RELATIVE_ALPHAS``, the weights of the optima, of shape (measured tip, regime).
    has_fossils
        Whether tips differ in age.
    tip_nodes, error_variances
        Node index and squared standard error, of shape (measured tip,).
    clade_indices, richness
        Index among the measured tips and species count, of shape (clade with a variance,).
    """

    parent: Ints
    length: Floats
    depth: Floats
    regime_lengths: Floats
    optimum_weights: dict[str, Floats]
    has_fossils: bool
    tip_nodes: Ints
    error_variances: Floats
    clade_indices: Ints
    richness: Ints

    def compute_statistics(self, means: Floats, variances: Floats) -> Statistics:
        """Compute the statistics used for inference.

        ``means`` has shape (measured tip, data set), and ``variances`` (clade with a variance, data set).
        """
        contrasts = self.compute_contrasts(means)
        squares = contrasts.values**2
        rate = squares.mean(axis=0) + _EPSILON
        squares /= rate
        age_order = np.argsort(self.depth[contrasts.nodes].round(9), kind="stable")
        return {
            "rate": np.log(rate),
            "origin": contrasts.ancestors[-1],
            **_compute_tip_statistics(means, rate),
            **{
                f"time_{quartile}": _compute_safe_log(squares[contrast_indices].mean(axis=0))
                for quartile, contrast_indices in enumerate(np.array_split(age_order, 4), 1)
            },
            **self._compute_rescaled_statistics(means, rate),
            **_compute_tail_statistics(squares),
            **({"slope": self._compute_trend(contrasts)} if self.has_fossils else {}),
            **self._compute_regime_statistics(means, rate),
            **self._compute_clade_statistics(variances / rate),
        }

    def compute_held_out_statistics(self, means: Floats, variances: Floats, used_names: Sequence[str]) -> Statistics:
        """Compute the statistics of the posterior predictive check.

        These are the statistics not in ``used_names``, and some that are never used for inference.
        """
        contrasts, centred = self.compute_contrasts(means), means - means.mean(axis=0)
        magnitudes, sorted_values = np.sqrt(np.abs(contrasts.values)), np.sort(means, axis=0)
        statistics = {
            "skew": np.mean(centred**3, axis=0) / (_compute_mean_square(centred) + _EPSILON) ** 1.5,
            "gap": np.diff(sorted_values, axis=0).max(axis=0) / (sorted_values[-1] - sorted_values[0] + _EPSILON),
            "ancestor": _compute_correlation(magnitudes, contrasts.ancestors),
            "extreme": _compute_correlation(magnitudes, np.abs(contrasts.ancestors - means.mean(axis=0))),
            "length": _compute_correlation(magnitudes, contrasts.standard_deviations[:, None]),
            "neighbours": _compute_correlation(magnitudes[1:], magnitudes[:-1]),
        }
        if len(self.clade_indices) > 2:
            statistics["variance"] = _compute_correlation(_compute_safe_log(variances), means[self.clade_indices])
        return statistics | {
            name: values for name, values in self.compute_statistics(means, variances).items() if name not in used_names
        }

    def compute_contrasts(self, means: Floats, length: Floats | None = None) -> Contrasts:
        """Compute the contrasts of ``means``, of shape (measured tip, data set), optionally for another ``length``."""
        node_count, (tip_count, data_set_count) = len(self.parent), means.shape
        trait, variance = np.empty((node_count, data_set_count)), np.full(node_count, np.nan)
        trait[self.tip_nodes], variance[self.tip_nodes] = means, self.error_variances + _EPSILON
        contrasts = Contrasts(
            np.empty((tip_count - 1, data_set_count)),
            np.empty((tip_count - 1, data_set_count)),
            np.empty(tip_count - 1, np.intp),
            np.empty(tip_count - 1),
        )
        _fill_contrasts(self.parent, self.length if length is None else length, trait, variance, contrasts)
        return contrasts

    def _compute_rescaled_statistics(self, means: Floats, rate: Floats) -> Statistics:
        """Compute the rate relative to ``rate``, and the root, on trees with transformed branch lengths."""
        statistics = {}
        for name, length in self._compute_rescaled_lengths().items():
            contrasts = self.compute_contrasts(means, length)
            statistics[f"stretched_{name}"] = _compute_safe_log(_compute_mean_square(contrasts.values) / rate)
            if name in ("late", "later"):
                statistics[f"origin_{name}"] = contrasts.ancestors[-1].copy()
        return statistics

    def _compute_rescaled_lengths(self) -> dict[str, Floats]:
        """Return the branch lengths under each transform, by name."""
        lengths = {
            name: np.exp(growth * self.depth) * -np.expm1(-growth * self.length) / math.expm1(growth)
            for name, growth in _RATE_GROWTH_EXPONENTS.items()
        }
        terminal = self.length + 0.05 * np.isin(np.arange(len(self.length)), self.tip_nodes)
        return lengths | {"terminal": terminal, "short": (self.length > 0) * self.length.mean()}

    def _compute_trend(self, contrasts: Contrasts) -> Floats:
        """Compute the phylogenetic regression slope of the trait on tip depth."""
        depth_contrasts = self.compute_contrasts(self.depth[self.tip_nodes, None]).values[:, 0]
        return np.asarray(depth_contrasts @ contrasts.values / (depth_contrasts @ depth_contrasts + _EPSILON))

    def _compute_regime_statistics(self, means: Floats, rate: Floats) -> Statistics:
        """Compute each regime's Brownian rate, and its optimum at each of ``RELATIVE_ALPHAS``."""
        if not len(self.regime_lengths):
            return {}
        rates, root = estimate_regime_rates(
            self.parent, self.regime_lengths, self.tip_nodes, self.error_variances + _EPSILON, means, rate
        )
        statistics = {f"regime_{ordinal}": _compute_safe_log(values) for ordinal, values in enumerate(rates, 1)}
        statistics["regime_origin"] = root
        for name, weights in self.optimum_weights.items():
            length = self._compute_rescaled_lengths()[name]
            contrasts, design = self.compute_contrasts(means, length), self.compute_contrasts(weights, length)
            # The weights sum to 1, so the contrasts identify only the differences between the optima.
            optima = np.linalg.pinv(design.values, rcond=1e-8) @ contrasts.values
            statistics[f"optima_{name}_rate"] = _compute_safe_log(
                _compute_mean_square(contrasts.values - design.values @ optima)
            )
            optima += contrasts.ancestors[-1] - design.ancestors[-1] @ optima
            statistics |= {f"optima_{name}_{ordinal}": values for ordinal, values in enumerate(optima, 1)}
        return statistics

    def _compute_clade_statistics(self, variances: Floats) -> Statistics:
        """Compute statistics of the within-clade variances per unit of stem age."""
        if not len(self.clade_indices):
            return {}
        nodes = self.tip_nodes[self.clade_indices]
        age, weights = self.length[nodes] + _EPSILON, np.log(self.richness)  # Information grows slowly with richness.
        rates = variances / age[:, None]
        log_rates = _compute_safe_log(rates)
        centred = log_rates - _compute_weighted_mean(weights, log_rates)
        statistics = {
            "clades_level": _compute_safe_log(_compute_weighted_mean(weights, rates)),
            "clades_typical": _compute_weighted_mean(weights, log_rates),
            "clades_scatter": np.sqrt(_compute_weighted_mean(weights, centred**2)),
            "clades_age": _compute_weighted_mean(weights, centred * np.log(age)[:, None]),
            "clades_richness": _compute_weighted_mean(weights, centred * weights[:, None]),
        }
        for ordinal, regime_lengths in enumerate(self.regime_lengths, 1):
            statistics[f"regime_{ordinal}_clades"] = _compute_weighted_mean(
                weights * regime_lengths[nodes] / age, centred
            )
        return statistics


@kernel
def _fill_contrasts(parent: Ints, length: Floats, trait: Floats, variance: Floats, contrasts: Contrasts) -> None:
    """Fill ``contrasts`` in one postorder pass.

    ``trait``, of shape (node, data set), and ``variance``, of shape (node,), are set at the measured tips. ``variance``
    is NaN elsewhere until data reach a node.
    """
    contrast_index = 0
    for node in range(len(parent) - 1, 0, -1):
        child_variance, parent_node = variance[node] + length[node], parent[node]
        if math.isnan(child_variance):
            continue
        if math.isnan(variance[parent_node]):
            variance[parent_node] = child_variance
            for data_set in range(trait.shape[1]):
                trait[parent_node, data_set] = trait[node, data_set]
            continue
        child_weight = variance[parent_node] / (child_variance + variance[parent_node])
        deviation = math.sqrt(child_variance + variance[parent_node])
        for data_set in range(trait.shape[1]):
            difference = trait[node, data_set] - trait[parent_node, data_set]
            trait[parent_node, data_set] += child_weight * difference
            contrasts.values[contrast_index, data_set] = difference / deviation
            contrasts.ancestors[contrast_index, data_set] = trait[parent_node, data_set]
        variance[parent_node] = child_weight * child_variance
        contrasts.nodes[contrast_index] = parent_node
        contrasts.standard_deviations[contrast_index] = deviation
        contrast_index += 1


def _compute_tip_statistics(means: Floats, rate: Floats) -> Statistics:
    """Compute statistics of the distribution of tip values, ignoring the tree."""
    sorted_values, mean = np.sort(means, axis=0), means.mean(axis=0)
    squares, gaps = (means - mean) ** 2, np.diff(sorted_values, axis=0)
    variance = squares.mean(axis=0) + _EPSILON
    return {
        "tips_mean": mean,
        "tips_lowest": sorted_values[0],
        "tips_highest": sorted_values[-1],
        "tips_variance": np.log(variance / rate),
        "tips_kurtosis": _compute_safe_log(_compute_mean_square(squares) / variance**2),
        "tips_range": _compute_safe_log((sorted_values[-1] - sorted_values[0]) / np.sqrt(variance)),
        "tips_gaps": _compute_safe_log(gaps.std(axis=0) / (gaps.mean(axis=0) + _EPSILON)),
    }


def _compute_tail_statistics(squares: Floats) -> Statistics:
    """Compute tail statistics from the normalised squared contrasts, of shape (contrast, data set)."""
    sorted_values = np.sort(squares, axis=0)
    return {
        "tails_kurtosis": _compute_safe_log(_compute_mean_square(squares)),
        "tails_median": _compute_safe_log(sorted_values[len(sorted_values) // 2]) / 2,
        "tails_maximum": _compute_safe_log(sorted_values[-1]) / 2,
    }


def _compute_safe_log(values: Floats) -> Floats:
    return np.asarray(np.log(values + _EPSILON))


def _compute_mean_square(values: Floats) -> Floats:
    return np.asarray(np.einsum("ij,ij->j", values, values) / len(values))


def _compute_weighted_mean(weights: np.ndarray, values: Floats) -> Floats:
    return np.asarray(weights @ values / (weights.sum() or 1))


def _compute_correlation(first: Floats, second: Floats) -> Floats:
    """Compute the Pearson correlation along axis 0; 0 for a constant column."""
    first, second = first - first.mean(axis=0), second - second.mean(axis=0)
    return np.asarray(
        np.mean(first * second, axis=0)
        / np.sqrt(_compute_mean_square(first) * _compute_mean_square(second) + _EPSILON**2)
    )
