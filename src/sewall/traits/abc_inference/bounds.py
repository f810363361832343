"""Constraints that the observed tips place on the bounds of bounded Brownian motion.

Bounds that exclude an exactly measured tip have likelihood 0, which summary statistics capture only approximately.
"""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
import polars as pl

from sewall.abc import MIN_ESTIMATION_ROWS, SCENARIO_COLUMN, EstimateResult, JointPrior, TableSource
from sewall.core import Floats, InputError
from sewall.formats import Table
from sewall.traits.abc_inference.io import TraitObservations
from sewall.traits.models.gaussian import ERROR_VARIANCE

BOUNDED = "bounded"

_HAS_PRIOR_BOUNDS = {"lower": (True, False), "upper": (False, True)}  # the tips limit the inner side


def validate_bound_priors(data: TraitObservations, priors: JointPrior) -> None:
    """Raise ``InputError`` if every value of a bound's prior excludes an exactly measured tip."""
    exact_values = _get_exact_values(data, priors)
    lower = priors.distributions["lower"]
    upper = priors.distributions["upper"]
    for prior, is_outside in ((lower, exact_values < lower.lower), (upper, exact_values > upper.upper)):
        if is_outside.any():
            tip_index = int(is_outside.argmax())
            raise InputError(
                f"{prior.source_location} is {prior}, which excludes the tip {data.trees[0].tip_names[tip_index]} at "
                f"{exact_values[tip_index]:g}. Move the bound, or add --measurement-error."
            )


def filter_feasible_rows(
    source: TableSource, data: TraitObservations, priors: JointPrior, tolerance: float | None
) -> TableSource:
    """Restrict ``source`` to the rows whose bounds contain all exact tips.

    If too few remain for estimation with ``tolerance``, it is returned unchanged.
    """
    exact_values = _get_exact_values(data, priors)
    if np.isnan(exact_values).all():
        return source
    constraints = {
        "lower": pl.col("lower") <= float(np.nanmin(exact_values)),
        "upper": pl.col("upper") >= float(np.nanmax(exact_values)),
    }
    is_feasible = pl.all_horizontal(
        pl.col(SCENARIO_COLUMN) == BOUNDED,
        *(constraints[name] for name in constraints.keys() & priors.varying_parameters),
    )

    def iter_chunks() -> Iterator[Table]:
        return filter(
            len, (chunk.filter(chunk.cells.select(is_feasible).to_series()) for chunk in source.iter_chunks())
        )

    row_count = sum(map(len, iter_chunks()))
    if row_count < max(MIN_ESTIMATION_ROWS, tolerance or 0):
        return source
    return replace(source, iter_chunks=iter_chunks, row_count=row_count)


def close_inner_intervals(estimate: EstimateResult) -> EstimateResult:
    """Return ``estimate`` with each bound's interval closed toward the tips, where no wider prior would move it."""
    marginals = {
        name: replace(marginal, has_prior_bounds=_HAS_PRIOR_BOUNDS.get(name, marginal.has_prior_bounds))
        for name, marginal in estimate.marginals.items()
    }
    return replace(estimate, marginals=marginals)


def _get_exact_values(data: TraitObservations, priors: JointPrior) -> Floats:
    """Return the tip values, of shape (tip,), with NaN for tips that are missing or have measurement error."""
    return np.where((data.error_variances > 0) | (ERROR_VARIANCE in priors.distributions), np.nan, data.means)
