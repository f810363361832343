"""The likelihood of read counts under a hidden Markov model of each line's allele frequency."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from sewall.core import Floats, Ints, inlined, matrix_kernel
from sewall.selection.experiment import Experiment

_BATCH_SIZE = 64  # SNPs whose workspace fits in the L1 cache
_SINGLE_FLOOR, _DOUBLE_FLOOR = 1e-18, 1e-150  # the product of two such numbers is not subnormal
_MIN_SINGLE_NORMALISER = 1e-11  # a smaller normaliser requires double precision


class Traversal(NamedTuple):
    """The order of the backward pass: each line from its last sample to its first, with lines grouped by founder."""

    columns: Ints  # (line, time point), as in `Experiment`
    time_point_counts: Ints
    transition_indices: Ints  # (line, time point); the transition into each time point


def build_traversal(experiment: Experiment) -> tuple[Traversal, list[tuple[int, float]]]:
    """Return the traversal, and the (generations, gene copies) of each distinct transition."""
    order = np.argsort(experiment.columns[:, 0], kind="stable")
    transition_indices = np.zeros(experiment.columns.shape, np.int64)
    index_by_interval: dict[tuple[int, float], int] = {}
    for row, line in enumerate(order):
        generations = experiment.generations[line, : experiment.time_point_counts[line]]
        for point, generation_count in enumerate(np.diff(generations), 1):
            interval = int(generation_count), float(experiment.drift_copies[line])
            transition_indices[row, point] = index_by_interval.setdefault(interval, len(index_by_interval))
    traversal = Traversal(experiment.columns[order], experiment.time_point_counts[order], transition_indices)
    return traversal, list(index_by_interval)


@dataclass(frozen=True, eq=False)
class DualPrecisionArray:
    """An array in single and double precision, with tiny values flushed to zero to avoid slow subnormal arithmetic."""

    single: Floats
    double: Floats

    @classmethod
    def from_array(cls, values: Floats) -> DualPrecisionArray:
        single = np.where(values > _SINGLE_FLOOR, values, 0).astype(np.float32, order="C")
        return cls(single, np.ascontiguousarray(np.where(values > _DOUBLE_FLOOR, values, 0)))


@dataclass(frozen=True, eq=False)
class Emissions:
    """Binomial likelihoods of each distinct sample at each state, relative to that at its observed frequency."""

    rows: Ints  # (SNP, column); row indices of `table`
    table: DualPrecisionArray  # (distinct sample, state)

    @classmethod
    def from_frequencies(cls, frequencies: Floats, depths: Floats, grid: Floats) -> Emissions:
        """Tabulate the emissions on the frequency ``grid``. ``frequencies`` and ``depths`` have shape (SNP, column)."""
        pairs = np.stack([frequencies, depths], axis=-1).astype(np.float32, order="C").view(np.uint64)[..., 0]
        unique_pairs, rows = np.unique(pairs, return_inverse=True)
        frequencies, depths = unique_pairs.view(np.float32).reshape(-1, 2).T.astype(np.float64)
        allele_frequencies = np.column_stack([frequencies, 1 - frequencies])
        log_grid = np.log(np.maximum([grid, 1 - grid], 1e-300))
        divergence = allele_frequencies @ log_grid + special.entr(allele_frequencies).sum(axis=1, keepdims=True)
        table = np.exp(np.maximum(depths[:, None] * divergence, -700))
        return cls(rows.reshape(pairs.shape), DualPrecisionArray.from_array(table))


def compute_log_likelihoods(
    traversal: Traversal, emissions: Emissions, snps: Ints, backward_transitions: DualPrecisionArray, priors: Floats
) -> Floats:
    """Compute log likelihoods in single precision, and repeat in double precision the SNPs that underflow.

    Parameters
    ----------
    traversal
        Order of the samples.
    emissions
        Emission likelihoods of all SNPs.
    snps
        Indices of the SNPs to evaluate.
    backward_transitions
        Transition probabilities of shape (transition, state after, state before).
    priors
        Prior weights of the founder frequency, of shape (prior, state).

    Returns
    -------
    Log likelihoods of shape (SNP, prior), up to the constant that ``emissions`` omits.
    """

    def run_backward(rows: Ints, table: Floats, transitions: Floats, floor: float) -> tuple[Floats, Floats]:
        log_likelihoods = np.zeros((len(rows), len(priors)))
        min_normalisers = np.ones(len(rows))
        workspace = np.empty((3, _BATCH_SIZE, table.shape[1]), table.dtype)
        _run_backward(
            traversal,
            rows,
            table,
            transitions,
            priors.astype(table.dtype),
            np.full(1, floor, table.dtype),
            workspace,
            log_likelihoods,
            min_normalisers,
        )
        return log_likelihoods, min_normalisers

    rows = emissions.rows[snps]
    log_likelihoods, min_normalisers = run_backward(
        rows, emissions.table.single, backward_transitions.single, _SINGLE_FLOOR
    )
    if (needs_double := min_normalisers < _MIN_SINGLE_NORMALISER).any():
        log_likelihoods[needs_double] = run_backward(
            rows[needs_double], emissions.table.double, backward_transitions.double, _DOUBLE_FLOOR
        )[0]
    return log_likelihoods


@matrix_kernel
def _run_backward(
    traversal: Traversal,
    all_rows: Ints,
    table: Floats,
    transitions: Floats,
    priors: Floats,
    floors: Floats,
    workspace: Floats,
    all_log_likelihoods: Floats,
    all_min_normalisers: Floats,
) -> None:
    """Run the backward algorithm, with one matrix product per time point and batch of SNPs.

    It adds to ``all_log_likelihoods[SNP, prior]``, and writes each SNP's smallest normaliser to
    ``all_min_normalisers``. ``workspace`` has shape (3, _BATCH_SIZE, state).
    """
    floor = floors[0]  # an array element, so that it has the precision of `table`
    for batch_start in range(0, len(all_rows), _BATCH_SIZE):
        batch = slice(batch_start, batch_start + _BATCH_SIZE)
        rows = all_rows[batch]
        log_likelihoods = all_log_likelihoods[batch]
        min_normalisers = all_min_normalisers[batch]
        message = workspace[0, : len(rows)]
        propagated = workspace[1, : len(rows)]
        founder_message = workspace[2, : len(rows)]
        scale, identity_rows = np.ones(len(rows)), np.arange(len(rows))
        for line, columns in enumerate(traversal.columns):
            if line == 0 or columns[0] != traversal.columns[line - 1, 0]:
                _copy_rows(table, rows[:, columns[0]], founder_message)
            _copy_rows(table, rows[:, columns[traversal.time_point_counts[line] - 1]], message)
            for point in range(traversal.time_point_counts[line] - 1, 0, -1):
                np.dot(message, transitions[traversal.transition_indices[line, point]], propagated)
                if point > 1:
                    _apply_emissions(
                        propagated,
                        table,
                        rows[:, columns[point - 1]],
                        floor,
                        message,
                        scale,
                        log_likelihoods,
                        min_normalisers,
                    )
            _apply_emissions(
                propagated,
                founder_message,
                identity_rows,
                floor,
                founder_message,
                scale,
                log_likelihoods,
                min_normalisers,
            )
            if line + 1 == len(traversal.columns) or columns[0] != traversal.columns[line + 1, 0]:
                _integrate_founder(founder_message, priors, scale, log_likelihoods)


@inlined
def _copy_rows(table: Floats, rows: Ints, out: Floats) -> None:
    """Copy ``table[rows]`` to ``out``."""
    for snp in range(len(out)):
        row = np.uint64(rows[snp])
        for state in range(out.shape[1]):
            out[snp, state] = table[row, state]


@inlined
def _apply_emissions(
    probabilities: Floats,
    table: Floats,
    rows: Ints,
    floor: float,
    out: Floats,
    scale: Floats,
    log_likelihoods: Floats,
    min_normalisers: Floats,
) -> None:
    """Write the normalised ``probabilities * table[rows]`` to ``out``, and multiply ``scale`` by the normaliser.

    Before ``scale`` underflows, it is moved into ``log_likelihoods``.
    """
    for snp in range(len(out)):
        row, total = np.uint64(rows[snp]), floor * floor
        for state in range(out.shape[1]):
            probabilities[snp, state] *= table[row, state]
            total += probabilities[snp, state]
        factor = np.reciprocal(total)
        for state in range(out.shape[1]):
            value = probabilities[snp, state] * factor
            out[snp, state] = value if value > floor else floor
        min_normalisers[snp] = min(min_normalisers[snp], total)
        if scale[snp] < 1e-100 or total < 1e-100:
            for prior in range(log_likelihoods.shape[1]):
                log_likelihoods[snp, prior] += math.log(scale[snp]) + math.log(total)
            scale[snp] = 1
        else:
            scale[snp] *= total


@inlined
def _integrate_founder(founder_message: Floats, priors: Floats, scale: Floats, log_likelihoods: Floats) -> None:
    """Integrate ``founder_message`` over each prior, add the logarithm to ``log_likelihoods``, and reset ``scale``."""
    for snp in range(len(founder_message)):
        for prior in range(len(priors)):
            total = np.float32(0)
            for state in range(founder_message.shape[1]):
                total += founder_message[snp, state] * priors[prior, state]
            log_likelihoods[snp, prior] += math.log(total * scale[snp])
        scale[snp] = 1
