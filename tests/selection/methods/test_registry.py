"""The combination of single-line tests."""

import numpy as np
import pytest

from sewall.selection.methods.registry import combine_harmonic_mean


def test_combine_harmonic_mean_is_calibrated():
    log_p = np.log(np.random.default_rng(3).random((10, 20_000)))
    assert (combine_harmonic_mean(log_p)["log_p"] < np.log(0.02)).mean() == pytest.approx(0.02, abs=0.004)
