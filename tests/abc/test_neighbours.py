"""Robust scaling and the streamed nearest-neighbour search, against SciPy on the entire table."""

import numpy as np
import polars as pl
import pytest
import scipy.spatial
import scipy.stats
from hypothesis import given, settings
from hypothesis import strategies as st

from sewall.abc.neighbours import find_nearest, fit_robust_scaler
from sewall.abc.table.blocks import TableBlock
from sewall.core import Workers, start_workers


def split_into_blocks(statistics, block_size):
    chunks = (statistics[:, start : start + block_size] for start in range(0, statistics.shape[1], block_size))
    return [TableBlock(pl.Series(["1"] * chunk.shape[1]), chunk, chunk[:0]) for chunk in chunks]


@settings(max_examples=15)
@given(st.integers(0, 1000), st.integers(2, 3000), st.integers(500, 9000), st.sampled_from([0, 1e6]))
def test_find_nearest_matches_exhaustive_search(seed, neighbour_count, block_size, offset):
    values = offset + np.random.default_rng(seed).standard_t(1, size=(5, 12_000)) * np.logspace(-3, 3, 5)[:, None]
    blocks, excluded_rows = split_into_blocks(values, block_size), np.r_[-1, np.arange(1, 70)]
    with start_workers(2) as workers:
        scaler = fit_robust_scaler(values, workers)
        actual = find_nearest(blocks, values[:, :70], scaler, neighbour_count, workers, excluded_rows)
    scaled = (values - offset).T / (1.4826 * scipy.stats.median_abs_deviation(values, axis=1))
    distances = scipy.spatial.distance.cdist(scaled[:70], scaled)
    distances[excluded_rows[1:], excluded_rows[1:]] = np.inf
    assert np.array_equal(actual.row_indices, np.sort(np.argsort(distances)[:, :neighbour_count]))
    assert np.allclose(actual.distances, np.take_along_axis(distances, actual.row_indices, axis=1), rtol=1e-9)


@pytest.fixture(scope="module")
def tied_neighbours():
    """Half of the rows equal the target in one statistic. The other statistic is constant, unlike the target."""
    values = np.array([np.arange(40_000) % 2, np.full(40_000, 0.1)])
    scaler = fit_robust_scaler(values, Workers())
    return find_nearest(split_into_blocks(values, 7000), np.array([[0], [5.0]]), scaler, 1000, Workers())


def test_find_nearest_breaks_ties_uniformly(tied_neighbours):
    quartile_counts, _ = np.histogram(tied_neighbours.row_indices, 4, (0, 40_000))
    assert quartile_counts == pytest.approx(250, abs=40)


def test_find_nearest_ignores_constant_statistics(tied_neighbours):
    np.testing.assert_array_equal(tied_neighbours.distances, 0)


def test_equidistant_neighbours_have_equal_weights(tied_neighbours):
    np.testing.assert_array_equal(tied_neighbours.compute_weights(0), 1)
