"""The coverage of the confidence intervals of ``traits series``, and its rate of false detection of migration."""

from dataclasses import replace

import numpy as np
from support.time_series import PAPER_PARAMETERS, build_model, draw_series

from sewall.traits.time_series.analysis import estimate_parameter
from sewall.traits.time_series.inference import fit_model
from sewall.traits.time_series.kalman import ALPHA


def test_interval_coverage_and_false_positive_rate_are_nominal():
    """The tolerances are 3 standard errors; ``benchmarks/trait_series.py`` measures both rates more precisely."""
    times, series = draw_series(80, 10, sigma2=0.002, error=0.1, **PAPER_PARAMETERS | {"m0": 0})
    fits = [
        fit_model(replace(build_model(times, values, is_restricted=True), error_variance=None)) for values in series
    ]
    assert np.mean([fit.migration_detected for fit in fits]) <= 0.12
    times, series = draw_series(50, 10, sigma2=0.002, error=0.1, **PAPER_PARAMETERS)
    fits = [fit_model(build_model(times, values, 0.01, is_restricted=True)) for values in series]
    estimates = [estimate_parameter(ALPHA, fit, fit) for fit in fits]
    assert np.mean([estimate.low < 0.05 < estimate.high for estimate in estimates]) >= 0.86
    assert np.mean([estimate.low < 0.025 < estimate.high for estimate in estimates]) < 0.5
    assert all(fit.migration_detected for fit in fits)
