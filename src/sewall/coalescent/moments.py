"""The expected site frequency spectrum without simulation, from the moments of allele frequencies under diffusion.

To first order in the mutation rate ``u``, a monomial of ``monomials`` has the expectation ``1 - 2 * u * moment``. Its
``moment`` is the total length in generations of as many lineages as its degree, if a merger removes both lineages.
"""

import functools
import math

import numpy as np

from sewall.coalescent.moment_operations import MomentState
from sewall.coalescent.moment_plan import Plan
from sewall.coalescent.moment_traces import Traces, TraceState, solve_traces
from sewall.coalescent.monomials import (
    Chains,
    build_chains,
    compute_binomial_coefficients,
    count_monomials,
    find_table_monomials,
)
from sewall.coalescent.schedule import Schedule, build_schedule
from sewall.coalescent.tips import compute_copies_per_individual
from sewall.core import Floats, Ints, raise_if_cancelled
from sewall.data import History, ParameterValues, SpectrumLayout, compute_total_counts

_Tables = tuple[tuple[int, ...], ...]


def count_slots(history: History, values: ParameterValues, row_count: int, layout: SpectrumLayout) -> int:
    """Return the most populations and pending samples that hold lineages of any sample at one time, in any row."""
    schedule = build_schedule(history, values, row_count, is_rounded=False)
    return _count_trace_slots(schedule, layout, (tuple(range(len(layout.copy_counts))),))[0]


def count_moments(
    history: History, values: ParameterValues, row_count: int, layout: SpectrumLayout, *, is_folded: bool
) -> int:
    """Return the number of moments that ``solve_branch_lengths`` holds for one row, summed over its traces."""
    schedule = build_schedule(history, values, row_count, is_rounded=False)
    return sum(count_monomials(count, layout.degree, is_even=is_folded) for count in _select_traces(schedule, layout))


def solve_branch_lengths(
    history: History,
    values: ParameterValues,
    layout: SpectrumLayout,
    count_weights: Floats,
    *,
    is_folded: bool = False,
    step_scale: float = 1.0,
) -> Floats:
    """Return what ``simulate_branch_lengths`` estimates, of shape (row, cell). Times and sizes are not rounded.

    Parameters
    ----------
    history, values
        The history and its parameter values, of shape (row,). Eight rows with the same order of events take
        the time of one, and a table in which a row equals the first is solved once.
    layout
        The cells. Its ``degree`` must not exceed ``MAX_DEGREE``.
    count_weights
        As in ``simulate_branch_lengths``. They and the ``inclusion_probabilities`` apply to the minor allele count in
        each table, which is exact only for a table of all samples.
    is_folded
        Whether each cell may be averaged with its mirror image, which halves the time.
    step_scale
        Factor on the length of the time steps.
    """
    raise_if_cancelled()
    if layout.inclusion_probabilities is not None:
        count_weights = count_weights * layout.inclusion_probabilities
    schedule = build_schedule(history, values, len(count_weights), is_rounded=False)
    # The slots of a single table are those of its samples, unless lineages reach more populations at one time.
    slot_counts = _select_traces(schedule, layout) if len(layout.tables) > 1 else [len(layout.copy_counts)]
    traces = _build_traces(layout.tables, layout.copy_counts, layout.degree, is_folded, len(slot_counts) == 1)
    moments = np.empty((len(traces.monomials), len(count_weights)))
    slot_count = 0
    while max(slot_counts) > slot_count:
        chains = build_chains(slot_count := max(slot_counts), layout.degree, is_folded)
        slot_counts = _run_kernel(schedule, layout, traces, chains, step_scale, moments)
    parts, start, copy_counts = [], 0, layout.copy_counts
    for table in layout.tables:
        end = start + math.prod(copy_counts[sample] + 1 for sample in table)
        parts.append(_convert_to_cells(moments[start:end], layout, table, count_weights))
        start = end
    return np.hstack(parts)


def _select_traces(schedule: Schedule, layout: SpectrumLayout) -> list[int]:
    """Return the slot count of each table's own trace or, if it is less work, that of one trace of all samples."""
    all_samples = tuple(range(len(layout.copy_counts)))
    *own_counts, shared_count = _count_trace_slots(
        schedule, layout, (*(layout.tables if len(layout.tables) > 1 else ()), all_samples)
    )
    *own_costs, shared_cost = (count * math.comb(layout.degree + count, count) for count in (*own_counts, shared_count))
    return own_counts if 0 < sum(own_costs) < shared_cost else [shared_count]


def _count_trace_slots(schedule: Schedule, layout: SpectrumLayout, sample_sets: _Tables) -> list[int]:
    traces = _build_traces(sample_sets, (0,) * len(layout.copy_counts), 0, is_folded=False, is_shared=False)
    return _run_kernel(schedule, layout, traces, build_chains(1, 2, is_even=False), np.inf, np.empty((0, 0)))


@functools.lru_cache(maxsize=32)
def _build_traces(
    tables: _Tables, copy_counts: tuple[int, ...], degree: int, is_folded: bool, is_shared: bool
) -> Traces:
    """Return a trace for each of ``tables`` or, if ``is_shared``, one of all samples that serves every table."""
    groups = [(tuple(range(len(copy_counts))), tables)] if is_shared else [(table, (table,)) for table in tables]
    monomials = [
        np.concatenate(
            [
                find_table_monomials(
                    tuple(map(samples.index, table)),
                    tuple(copy_counts[sample] for sample in samples),
                    degree,
                    is_folded,
                )
                for table in own_tables
            ]
        )
        for samples, own_tables in groups
    ]
    all_samples = np.concatenate([samples for samples, _ in groups])
    return Traces(
        samples=all_samples,
        copy_counts=np.array(copy_counts)[all_samples],
        sample_starts=np.cumsum([0, *(len(samples) for samples, _ in groups)]),
        monomials=np.concatenate(monomials),
        monomial_starts=np.cumsum([0, *map(len, monomials)]),
    )


def _run_kernel(
    schedule: Schedule, layout: SpectrumLayout, traces: Traces, chains: Chains, step_scale: float, moments: Floats
) -> list[int]:
    """Fill ``moments`` as ``solve_traces`` does, and return the slot count of each trace."""
    slot_counts, degree = np.empty(len(traces.sample_starts) - 1, dtype=np.int64), layout.degree
    solve_traces(
        schedule,
        traces,
        chains,
        compute_copies_per_individual(layout.inheritance, layout.males_per_female),
        degree,
        Plan.allocate(schedule, len(layout.bin_probabilities), step_scale),
        TraceState.allocate(schedule),
        MomentState.allocate(chains, degree),
        slot_counts,
        moments,
    )
    return list(slot_counts.tolist())


def _convert_to_cells(moments: Floats, layout: SpectrumLayout, table: tuple[int, ...], count_weights: Floats) -> Floats:
    """Convert the ``moments`` of one table, of shape (monomial, row), to branch lengths of shape (row, cell)."""
    copy_counts, lengths = [len(layout.bin_probabilities[sample]) - 1 for sample in table], moments
    for copy_count in copy_counts:  # each product moves the first axis to the end
        lengths = lengths.reshape(copy_count + 1, -1).T @ compute_binomial_coefficients(copy_count)
    weights = -2.0 * count_weights
    weights[:, 0] = 0
    lengths = np.minimum(lengths.reshape(len(weights), -1), 0)
    lengths *= weights.take(_compute_minor_counts(tuple(copy_counts)), axis=1)
    lengths = lengths.T
    for sample, copy_count in zip(table, copy_counts, strict=True):
        lengths = lengths.reshape(copy_count + 1, -1).T @ layout.bin_probabilities[sample]
    return np.asarray(lengths.reshape(len(count_weights), -1))


@functools.lru_cache(maxsize=64)
def _compute_minor_counts(copy_counts: tuple[int, ...]) -> Ints:
    counts = compute_total_counts(tuple(copy_count + 1 for copy_count in copy_counts)).ravel()
    return np.asarray(np.minimum(counts, counts[-1] - counts))
