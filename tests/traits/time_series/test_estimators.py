"""The moment estimators of Duchen et al., against reference values."""

import numpy as np
import pytest
from scipy.integrate import solve_ivp
from support.time_series import (
    PAPER_PARAMETERS,
    build_wide_table,
    draw_series,
)

from sewall import InputError, traits


def build_expected_path_table(optima, step):
    def compute_derivatives(time, z):
        return 0.05 * (optima - z) + 0.5 * np.exp(-0.1 * time) * (z[::-1] - z)

    times = np.linspace(0, 80, round(80 / step) + 1)
    return build_wide_table(
        times, solve_ivp(compute_derivatives, (0, 80), [0, 0], t_eval=times, rtol=1e-10, atol=1e-12).y.T
    )


@pytest.mark.parametrize(
    ("step", "alpha", "c"), [(10, 0.0394, 0.104), (5, 0.0443, 0.103), (1, 0.0488, 0.101), (0.2, 0.0498, 0.100)]
)
def test_moment_estimates_match_reference_values(step, alpha, c):
    result = traits.series(build_expected_path_table((10, 2), step), method="paper", optima="z2=2,z1=10", m0=0.5)
    estimates = {name: estimate.estimate for name, estimate in result.estimates.items()}
    assert estimates["alpha"] == pytest.approx(alpha, abs=1e-4)
    assert estimates["alpha_corrected"] == pytest.approx(0.05, abs=1e-6)
    assert estimates["c"] == pytest.approx(c, abs=1e-3)


@pytest.mark.parametrize(("optima", "alpha", "tolerance"), [((10, 2), 0.0335, 2e-4), ((2, 10), -0.049, 1e-3)])
def test_moment_estimate_of_single_population_matches_reference_value(optima, alpha, tolerance):
    result = traits.series(build_expected_path_table(optima, 0.2), method="paper", populations="z1", optima=optima[0])
    assert result.estimates["alpha"].estimate == pytest.approx(alpha, abs=tolerance)


def test_moment_estimator_rejects_symmetric_optima():
    times, series = draw_series(20, 16, sigma2=1e-4, **PAPER_PARAMETERS | {"optima": (5, -5)})
    for values in series:
        with pytest.raises(InputError, match="ratio of two noise terms"):
            traits.series(build_wide_table(times, values), method="paper", optima="5,-5")
