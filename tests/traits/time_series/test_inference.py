"""Maximum-likelihood fits of time series, against a general optimiser and the simulated parameters."""

import numpy as np
import polars as pl
import pytest
from scipy.optimize import minimize
from support.time_series import (
    PAPER_PARAMETERS,
    analyse_example,
    build_example_table,
    build_model,
    build_wide_table,
    compute_log_likelihood,
    draw_series,
)

from sewall import traits
from sewall.traits.time_series.inference import fit_model
from sewall.traits.time_series.io import read_series_records
from sewall.traits.time_series.kalman import ALPHA
from sewall.traits.time_series.model import SeriesModel
from sewall.traits.time_series.sample_means import build_samples


def test_fit_maximum_and_interval_match_bfgs():
    result = analyse_example()
    start, alpha = np.log([0.05, 0.5, 0.1, 0.002]), result.estimates["alpha"]

    def maximise_log_likelihood(model, *fixed_values):
        solution = minimize(
            lambda logs: -compute_log_likelihood(model, *fixed_values, *np.exp(logs)),
            start[len(fixed_values) :],
            method="BFGS",
        )
        return -solution.fun

    assert result.analysis.fit.log_likelihood == pytest.approx(maximise_log_likelihood(result.model), abs=1e-3)
    restricted = result.analysis.restricted_fit
    for limit in (alpha.low, alpha.high):
        assert 2 * (
            maximise_log_likelihood(restricted.model) - maximise_log_likelihood(restricted.model, limit)
        ) == pytest.approx(restricted.deviance_threshold, abs=0.03)


def test_fit_recovers_parameters_without_known_optima():
    truth = {"alpha": 0.05, "m0": 0.5, "c": 0.1, "optimum_z1": 10, "optimum_z2": 2}
    assert analyse_example().migration_detected
    for name, value in truth.items():
        estimate = analyse_example().estimates[name]
        assert abs(estimate.estimate - value) < estimate.high - estimate.low < 2 * value


@pytest.mark.parametrize("optima", [(10, 2), (5, -5)])
def test_fit_recovers_rates_from_nine_times(optima):
    times, series = draw_series(15, 8, sigma2=1e-4, **PAPER_PARAMETERS | {"optima": optima})
    fits = [fit_model(build_model(times, values, m0=0.5)) for values in series]
    assert np.median([fit.point * fit.model.unit_factors for fit in fits], axis=0)[[0, 2]] == pytest.approx(
        [0.05, 0.1], rel=0.02
    )


def test_fit_without_migration_underestimates_alpha():
    times, series = draw_series(10, 16, sigma2=0.002, **PAPER_PARAMETERS)
    models = [build_model(times, values, optima=np.tile([10.0, 2], (17, 1))) for values in series]
    fits = [fit_model(model) for model in models]
    assert np.mean([fit.point[ALPHA] / 80 for fit in fits]) == pytest.approx(0.05, rel=0.05)
    assert max(fit.null_fit.point[ALPHA] / 80 for fit in fits) < 0.04
    assert "Ignoring migration would underestimate selection by" in repr(analyse_example())


@pytest.mark.parametrize(("time", "trait"), [(1e6, 1), (1e-3, 1e4)])
def test_fit_is_invariant_to_units(time, trait):
    table = build_example_table().with_columns(
        pl.col("time") * time + 1990, pl.col("z1", "z2") * trait + 50, pl.col("se") * trait
    )
    rescaled = traits.series(table)
    assert np.log(rescaled.p_migration) == pytest.approx(np.log(analyse_example().p_migration), rel=1e-4)
    for name in ("alpha", "m0", "c"):
        before, after = (
            result.parameters.filter(parameter=name).drop("parameter").row(0)
            for result in (analyse_example(), rescaled)
        )
        assert np.multiply(after, time) == pytest.approx(before, rel=2e-3)


def test_fit_finds_maximum_despite_long_sampling_gap():
    late_sample = pl.DataFrame({"time": [1e6], "z1": [10.0], "z2": [2.0], "se": [0.1]})
    fit = fit_model(
        SeriesModel(samples=build_samples(read_series_records(pl.concat([build_example_table(), late_sample])))[0])
    )
    assert fit.log_likelihood >= compute_log_likelihood(fit.model, 0.05, 0.5, 0.1, 0.002)


def test_moving_optima_are_not_mistaken_for_migration():
    moving = {"optima": (1, -1), "slopes": (0.2, -0.1), "m0": 0}
    times, (values,) = draw_series(1, 20, sigma2=0.001, **PAPER_PARAMETERS | moving)
    table = build_wide_table(times, values).with_columns(se=0)
    constant, linear = traits.series(table, optima="constant"), traits.series(table)
    assert "Try --optima linear" in repr(constant)
    assert not linear.migration_detected
    assert [linear.estimates[f"trend_z{population_number}"].estimate for population_number in (1, 2)] == pytest.approx(
        [0.2, -0.1], rel=0.1
    )


def test_fit_without_true_migration_rarely_detects_it():
    """At the 5 % level, more than 2 detections in 8 series have a probability of 0.006."""
    times, series = draw_series(8, 10, sigma2=0.002, error=0.1, **PAPER_PARAMETERS | {"m0": 0})
    fits = [fit_model(build_model(times, values, 0.01, is_restricted=True)) for values in series]
    assert sum(fit.migration_detected for fit in fits) <= 2
