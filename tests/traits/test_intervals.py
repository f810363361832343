"""The search for profile-likelihood confidence limits."""

import pytest

from sewall.traits.intervals import find_confidence_limit


def test_find_confidence_limit_restarts_on_higher_local_maximum():
    class BimodalProfile:
        width = 1

        def compute_excess(self, coordinate):
            return coordinate / self.width - 2

        def try_restart(self, coordinate):
            self.width = 3
            return self.compute_excess(coordinate) < -0.1

    assert find_confidence_limit(BimodalProfile(), 0, 10, step=0.1) == pytest.approx(6, abs=0.01)
