"""The axes of the posterior density panels."""

import pytest

from sewall.abc.estimation.plots import _Panel


@pytest.mark.parametrize(
    ("lower", "upper", "expected"), [(3.01, 4.99, [3000, 10_000, 30_000]), (0, 3, [1, 10, 100, 1000])]
)
def test_logarithmic_ticks_span_axis(lower, upper, expected):
    panel = _Panel(column=0, row=0, is_log=True, lower=lower, upper=upper)
    assert panel.compute_ticks().tolist() == pytest.approx(expected)
