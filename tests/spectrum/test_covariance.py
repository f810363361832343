"""The merging of correlated blocks."""

import numpy as np
import pytest

from sewall.spectrum.covariance import merge_correlated_blocks


@pytest.mark.parametrize("run_length", [1, 4])
def test_blocks_are_merged_until_they_are_independent(run_length):
    deviations = np.random.default_rng(1).standard_normal((200 // run_length, 8)).repeat(run_length, axis=0)
    assert len(merge_correlated_blocks(deviations - deviations.mean(axis=0))) == 200 // run_length
