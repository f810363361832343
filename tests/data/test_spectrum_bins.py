"""The default bins of allele counts."""

import numpy as np
import pytest

from sewall.data import assign_count_bins


@pytest.mark.parametrize("sample_count", [1, 2, 3, 4, 12])
def test_bins_are_consecutive_and_symmetric_and_keep_singletons_apart(sample_count):
    for copy_count in range(2, 400):
        bins = assign_count_bins(copy_count, sample_count)
        assert bins[:3].tolist() == [0, 1, 2]
        assert set(np.diff(bins)) <= {0, 1}
        assert (bins + bins[::-1] == bins[-1]).all()
