"""Log p-values in the far tails."""

import numpy as np
import pytest
from scipy import integrate, stats

from sewall.selection.p_values import compute_chi_square_log_p, compute_student_log_p


@pytest.mark.parametrize(
    ("distribution", "value"), [(stats.chi2(1), 3000), (stats.chi2(7), 1500), (stats.t(59), 1e7), (stats.t(900), 70)]
)
def test_log_p_matches_integral_beyond_underflow(distribution, value):
    is_t = distribution.dist.name == "t"
    step = 1 / (distribution.logpdf(value) - distribution.logpdf(value + 1))
    area = integrate.quad(
        lambda x: np.exp(distribution.logpdf(value + step * x) - distribution.logpdf(value)), 0, np.inf
    )[0]
    log_p = (compute_student_log_p if is_t else compute_chi_square_log_p)(
        np.array([float(value)]), distribution.args[0]
    )
    assert log_p[0] == pytest.approx(distribution.logpdf(value) + np.log(area * step * (1 + is_t)), rel=1e-8)
