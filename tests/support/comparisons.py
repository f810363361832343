"""Comparison of simulated reference tables."""

from support.builders import compute_z_score


def compute_max_z_score(first, second):
    """Return the largest absolute z-score of the difference in means, over the varying columns of two tables."""
    names = [name for name in first.columns if name != "scenario" and first[name].std()]
    columns = [(first[name].drop_nulls().cast(float), second[name].drop_nulls().cast(float)) for name in names]
    return max(abs(compute_z_score(a, b.mean(), b.std() / len(b) ** 0.5)) for a, b in columns)
