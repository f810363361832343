"""Tail probabilities of observed statistics in their simulated distributions, and a joint test of all of them.

Each data set, observed or simulated, gets the same discrepancy: the smallest q-value of its statistics among the other
data sets. The rank of the observed discrepancy is then an exact p-value (Westfall and Young 1993), whatever the tails
and the correlations of the statistics.
"""

import numpy as np
import polars as pl

from sewall.core import Floats
from sewall.stats import compute_q_values

FALSE_ALARM_RATE = 0.01

_TAIL_SAMPLE_SIZE = 10  # extreme values that set the scale of an extrapolated tail
_MIN_TAIL_SCALE = 1 / 3  # in standard deviations; about the mean excess in a normal tail
_MAX_LIGHT_TAIL_SCALE = 0.5  # in standard deviations
_MAX_TAIL_SHAPE = 0.5
_CONSTANT_EXCESS = 4.0  # in tail scales, for the only value that differs from a constant


def tabulate_tail_probabilities(names: list[str], simulated: Floats, observed: Floats) -> pl.DataFrame:
    """Test each ``observed`` statistic against its column of ``simulated`` (row, statistic), sorted by p-value."""
    row_count = len(simulated)
    lower_quantiles, upper_quantiles = np.quantile(simulated, (0.025, 0.975), axis=0)
    below_counts = (simulated < observed).sum(axis=0) + (simulated == observed).sum(axis=0) / 2
    p_values = np.empty((row_count + 1, len(names)))  # the observed data come first
    for column in range(len(names)):
        p_values[:, column] = _compute_p_values(np.append(observed[column], simulated[:, column]))
    table = pl.DataFrame(
        {
            "statistic": names,
            "observed": observed,
            "mean": simulated.mean(axis=0),
            "sd": simulated.std(axis=0),
            "q025": lower_quantiles,
            "q975": upper_quantiles,
            "share_below": below_counts / row_count,
            "tail_probability": np.minimum(below_counts, row_count - below_counts) / row_count,
            "p": p_values[0],
            "q": _calibrate_q_values(p_values),
        }
    )
    z_score = pl.when(pl.col("sd") > 1e-9 * pl.col("mean").abs()).then(
        (pl.col("observed") - pl.col("mean")) / pl.col("sd")
    )
    table = table.with_columns(outlying=pl.col("q") <= FALSE_ALARM_RATE, z=z_score)
    return table.sort("p", -pl.col("z").abs(), maintain_order=True)


def _compute_p_values(values: Floats) -> Floats:
    """Return the two-sided Monte Carlo p-value of each of ``values`` among the others. Ties count half.

    Ranks give no p-value below 2 / len(values), so the p-values of the minimum and the maximum are extrapolated.
    """
    order = np.argsort(values)
    sorted_values, value_count = values[order], len(values)
    below_counts = (
        np.searchsorted(sorted_values, sorted_values) + np.searchsorted(sorted_values, sorted_values, "right") - 1
    ) / 2
    sorted_p_values = np.minimum(2 * (np.minimum(below_counts, value_count - 1 - below_counts) + 1) / value_count, 1)
    sorted_p_values[0] *= _extrapolate_tail_probability(-sorted_values[::-1])
    sorted_p_values[-1] *= _extrapolate_tail_probability(sorted_values)
    p_values = np.empty(value_count)
    p_values[order] = sorted_p_values
    return p_values


def _extrapolate_tail_probability(sorted_values: Floats) -> float:
    """Return the probability of exceeding the last of ``sorted_values``, given that a value exceeds all the others.

    The tail is a generalised Pareto distribution, whose scale is the mean excess of the other extreme values. Its shape
    grows with that scale, so that heavy-tailed statistics do not mask a misfit in the others.
    """
    others = sorted_values[:-1]
    if not (gap := sorted_values[-1] - others[-1]):
        return 1.0
    if not len(smaller_values := others[others < others[-1]]):
        return float(np.exp(-_CONSTANT_EXCESS))
    threshold = smaller_values[-_TAIL_SAMPLE_SIZE:][0]
    sd = others.std()
    scale = max(others[others > threshold].mean() - threshold, _MIN_TAIL_SCALE * sd)
    shape = np.clip(scale / sd - _MAX_LIGHT_TAIL_SCALE, 1e-6, _MAX_TAIL_SHAPE)
    return float(np.exp(-np.log1p(shape * gap / scale) / shape))


def _calibrate_q_values(p_values: Floats) -> Floats:
    """Return, for each statistic of the first row, the fraction of rows whose smallest q-value is at most its own.

    ``p_values`` has shape (row, statistic).
    """
    statistic_count = p_values.shape[1]
    corrections = statistic_count / np.arange(1, statistic_count + 1)
    min_q_values = np.sort(np.minimum((np.sort(p_values[1:], axis=1) * corrections).min(axis=1), 1))
    exceedance_counts = np.searchsorted(min_q_values, compute_q_values(p_values[0]) * (1 + 1e-9), "right")
    return (exceedance_counts + 1) / len(p_values)
