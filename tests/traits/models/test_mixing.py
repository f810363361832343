"""The memory integrals of selection with decaying migration, against quadrature."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.integrate import quad

from sewall.traits.models.mixing import compute_memory_integrals

RATES = st.just(0.0) | st.floats(0.01, 30)


@given(rate=RATES, mixing_rate=RATES, decay=RATES, plateau=st.sampled_from([0, 0.4]), index=st.integers(0, 399))
def test_memory_integrals_match_quadrature(rate, mixing_rate, decay, plateau, index):
    times = np.linspace(0, 2, 400) ** 2

    def integrate_migration(time):
        decay_time = max(time - plateau, 0)
        return min(time, plateau) + ((1 - np.exp(-decay * decay_time)) / decay if decay else decay_time)

    end = times[index]
    expected = quad(
        lambda v: np.exp(-rate * (end - v) - mixing_rate * (integrate_migration(end) - integrate_migration(v))),
        0,
        end,
        points=[plateau],
    )[0]
    assert compute_memory_integrals(times, rate, mixing_rate, decay, plateau)[index] == pytest.approx(
        expected, rel=1e-7
    )
    assert compute_memory_integrals(times[[index]], rate, mixing_rate, decay, plateau)[0] == pytest.approx(
        expected, rel=1e-7
    )
