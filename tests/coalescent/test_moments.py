"""The moment solver against theory, the moments package and simulated genealogies."""

import itertools
import math
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from support.spectra import (
    build_exchange,
    build_growth,
    build_history,
    build_migration,
    build_pulse,
    build_size_change,
    build_split,
    parse,
)

from sewall.coalescent import MAX_DEGREE, count_moments, count_slots, simulate_branch_lengths, solve_branch_lengths
from sewall.data import Migration, Sampling, SpectrumLayout


def build_full_layout(copy_counts, tables=None, **fields):
    probabilities = tuple(np.eye(copy_count + 1) for copy_count in copy_counts)
    return SpectrumLayout(bin_probabilities=probabilities, tables=tables or (tuple(range(len(copy_counts))),), **fields)


def solve(history, layout, values=None, row_count=1, **options):
    weights = np.ones((row_count, sum(layout.copy_counts) + 1))
    return solve_branch_lengths(history, values or {}, layout, weights, **options)


@pytest.mark.parametrize("copy_count", [2, 7, MAX_DEGREE])
def test_constant_population_has_the_neutral_spectrum(copy_count):
    history = build_history([1e6], [build_size_change(3e5, 0, 1e6)])
    (lengths,) = solve(history, build_full_layout([copy_count]))
    np.testing.assert_allclose(lengths[1:-1], 4e6 / np.arange(1, copy_count), rtol=1e-4)


def test_island_model_has_the_pairwise_coalescence_times_of_theory():
    migrations = [Migration(parse(0), index, 1 - index, parse(2e-5), None) for index in range(2)]
    lengths = solve(build_history([1e4, 1e4], migrations), build_full_layout([2, 1]), step_scale=0.25).reshape(3, 2)
    between_length = lengths[0, 1] + lengths[2, 0] + lengths[1].sum() / 2
    assert lengths[1].sum() / 2 == pytest.approx(4e4, rel=2e-3)
    assert between_length / 2 == pytest.approx(4e4 + 1 / (2 * 2e-5), rel=2e-3)


@pytest.mark.parametrize(("rate", "should_match"), [(1.5, True), (1.6, False)])
def test_growth_migration_and_a_pulse_match_moments(rate, should_match):
    moments = pytest.importorskip("moments")
    spectrum = moments.Spectrum(moments.LinearSystem_1D.steady_state_1D(50)).split(0, 20, 30)
    options = {"m": np.array([[0, 1.5], [0.3, 0]]), "dt_fac": 0.004}
    spectrum.integrate(lambda time: [2, 0.2 * 10 ** (time / 0.2)], 0.2, **options)
    spectrum = spectrum.pulse_migrate(1, 0, 10, 0.15).project([10, 10])
    spectrum.integrate([2, 2], 0.02, dt_fac=0.004)
    events = [
        build_pulse(4e4, 0, 1, 0.15),
        build_growth(4e4, 44e4, 1, 2e5, 2e6),
        build_migration(4e4, 44e4, 0, 1, rate / 2e6),
        build_migration(4e4, 44e4, 1, 0, 0.3 / 2e6),
        build_split(44e4, 1, 0),
        build_size_change(44e4, 0, 1e6),
    ]
    (lengths,) = solve(build_history([2e6, 2e6], events), build_full_layout([10, 10]), step_scale=0.5)
    assert np.allclose(lengths[1:-1] / 4e6, spectrum.data.ravel()[1:-1], rtol=5e-3) == should_match


def test_unsampled_population_old_sample_and_pair_tables_match_simulation():
    events = [build_split(900, 1, 0), build_split(2500, 2, 0), *build_exchange(100, 900, 1, 2, 6e-4)]
    history = build_history([1500, 800, 3000], [*events, Sampling(parse(400), 0, 2)], sample_times=[0, 50])
    layout = build_full_layout([3, 4, 2], ((0, 1), (0, 2), (1, 2)), inheritance="X")
    simulated = simulate_branch_lengths(
        history, {}, layout, np.ones((40, 10)), genealogy_count=1000, rng=np.random.default_rng(1)
    )
    (lengths,) = solve(history, layout)
    z_scores = (simulated.mean(axis=0) - lengths)[lengths > 0] / simulated.std(axis=0)[lengths > 0] * 40**0.5
    assert count_slots(history, {}, 1, layout) == 4
    assert len(z_scores) == layout.cell_count - 6
    assert np.square(z_scores).mean() < 2


HISTORY = build_history(
    ["size", 3000, 8000],
    [
        build_split(5000, 1, 0),
        build_split(7000, 2, 0),
        build_pulse("time", 2, 1, 0.3),
        *build_exchange(0, 2000, 0, 1, "rate"),
    ],
)
ROWS = st.lists(st.tuples(st.floats(300, 1e5), st.floats(0, 4999), st.floats(0, 1e-3)), min_size=1, max_size=12)


@settings(max_examples=15, derandomize=True, deadline=None)
@given(ROWS)
def test_rows_are_independent_and_consistent_under_folding_and_subsampling(rows):
    values, layout = dict(zip(["size", "time", "rate"], np.transpose(rows), strict=True)), build_full_layout([3, 2, 2])
    lengths = solve(HISTORY, layout, values, len(rows))
    last_values = {name: column[-1:] for name, column in values.items()}
    np.testing.assert_allclose(solve(HISTORY, layout, last_values), lengths[-1:], rtol=1e-6, atol=1e-6)
    folded = solve(HISTORY, layout, values, len(rows), is_folded=True)
    np.testing.assert_allclose(folded, (lengths + lengths[:, ::-1]) / 2, rtol=1e-6, atol=1e-2)
    pair = solve(HISTORY, replace(layout, tables=((0, 2),)), values, len(rows))
    np.testing.assert_allclose(
        pair[:, 1:-1], lengths.reshape(-1, 4, 3, 3).sum(axis=2).reshape(-1, 12)[:, 1:-1], rtol=0.02
    )


def test_pair_tables_with_their_own_traces_are_the_margins_of_the_joint_table():
    splits = [build_split(*split) for split in ((1000, 1, 0), (1500, 3, 2), (4000, 2, 0), (6000, 4, 0))]
    flows = [build_pulse("time", 1, 3, 0.3), build_migration(0, 700, 4, 2, "rate")]
    history = build_history(["size", 3000, 8000, 2000, 5000], [*splits, *flows, build_growth(0, 500, 3, 900, 2000)])
    # Each further row differs from the first in one parameter, or in none. A time of 900 changes the order of events.
    values = {
        "size": np.array([4e3, 4e3, 1e3, 4e3, 4e3]),
        "time": np.array([300.0, 900, 300, 300, 300]),
        "rate": np.array([2e-4, 2e-4, 2e-4, 2e-4, 6e-4]),
    }
    copy_counts, pairs = [4, 3, 2, 2, 3], tuple(itertools.combinations(range(5), 2))
    layout = build_full_layout(copy_counts, pairs)
    assert count_moments(history, values, 5, layout, is_folded=False) != math.comb(7 + 5, 5)  # of a shared trace
    lengths = solve(history, layout, values, 5, step_scale=0.25)
    joint = solve(history, build_full_layout(copy_counts), values, 5, step_scale=0.25).reshape(5, 5, 4, 3, 3, 4)
    for pair, cells in zip(pairs, layout.table_slices, strict=True):
        expected = np.einsum(joint, [5, *range(5)], [5, *pair]).reshape(5, -1)
        np.testing.assert_allclose(lengths[:, cells][:, 1:-1], expected[:, 1:-1], rtol=2e-3)
