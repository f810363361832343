"""Projection of filtered SNPs to joint spectra, and the layout under which the expected spectra match them."""

import itertools
import math
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
import polars as pl
from scipy import special

from sewall.core import Flags, Floats, Ints, format_list
from sewall.data import BlockSpectra, FrequencySpectrum, Inheritance, SpectrumLayout, assign_count_bins, select_tables
from sewall.scenarios.spectra.axes import ProjectedCounts, SampleAxis, mask_rare_cells, sum_table
from sewall.scenarios.spectra.blocks import Blocks
from sewall.scenarios.spectra.config import Resolution, UnsuitableDataError
from sewall.scenarios.spectra.inbreeding import detect_inbreeding, estimate_null_allele_loss
from sewall.scenarios.spectra.observed import ObservedSpectra, build_bin_indicator, compute_inclusion_probabilities
from sewall.scenarios.spectra.projection import (
    compute_read_probabilities,
    project_one_copy_per_individual,
    select_draw_counts,
)
from sewall.scenarios.spectra.sites import ALTERNATE_COPIES, CALLED_COPIES, HETEROZYGOUS, ClassCounts
from sewall.stats import compute_hypergeometric

MIN_SNP_COUNT = 20  # in each table

_MAX_DRAW_COUNT, _MAX_TOTAL_DRAW_COUNT = 60, 200  # the time of a genealogy is linear in its tips
# Simulation needs a minute to match the precision of so many SNPs. Smaller samples suit the moment solver.
_MIN_SOLVED_SNP_COUNT = 50_000
_SOLVED_DRAW_COUNTS = {2: 32, 3: 21, 4: 10}  # by the number of samples
_SUBSAMPLE_SIZE = 100_000
_RELATIVE_LOSS_ERROR = 0.6  # of the diversity that null alleles hide
_MAX_EXPORTED_CELL_COUNT, _MAX_EXPORT_OPERATION_COUNT = 300_000, 2e11  # above either, only pairs are exported
_INDIVIDUALS = np.ones_like(CALLED_COPIES)
_FIXED_ALTERNATE = (ALTERNATE_COPIES == CALLED_COPIES).astype(int)


@dataclass(frozen=True, kw_only=True, eq=False)
class SampledSites:
    """The sites of one inheritance type. Arrays have shape (site,) unless stated otherwise.

    Attributes
    ----------
    components
        For each sample, its class counts: one item for individuals, or one per pool.
    pool_sizes
        Gene copies in each pool, in the order of ``components``; None for individuals.
    is_used
        Whether a site is a SNP that passes all filters.
    called_totals, min_counts
        Gene copies or reads in all samples, and the minimum count of the minor allele among them.
    is_common, is_complete
        Whether a site is a SNP that reaches ``min_counts``, and whether it passes ``max_missing``.
    site_weights
        The callable sites that each site stands for, if the invariant sites are known.
    polarised_fraction
        Fraction of the SNPs whose ancestral allele is known; 1 for folded spectra.
    """

    source: str
    samples: tuple[str, ...]
    components: list[list[ClassCounts]]
    pool_sizes: Ints | None
    read_error_rate: float
    inheritance: Inheritance
    males_per_female: float
    is_folded: bool
    corrects_inbreeding: bool
    blocks: Blocks
    is_used: Flags
    called_totals: Ints
    min_counts: Ints
    is_common: Flags
    is_complete: Flags
    site_weights: Ints | None
    polarised_fraction: float
    sequence_length: float | None
    resolution: Resolution

    @property
    def masks_rare_cells(self) -> bool:
        """Whether the cells that a cut on rare alleles affects are left out, in place of modelling the cut."""
        return self.pool_sizes is not None or self.resolution.max_copy_count is not None

    @property
    def column_samples(self) -> Ints:
        """The sample index of each *column*: an item of the concatenated ``components``."""
        return np.repeat(np.arange(len(self.samples)), list(map(len, self.components)))


def select_subsample(is_eligible: Flags) -> Ints:
    """Return the indices of up to ``_SUBSAMPLE_SIZE`` evenly spaced sites among the eligible ones."""
    indices = np.flatnonzero(is_eligible)
    return indices[:: 1 + len(indices) // _SUBSAMPLE_SIZE].copy()


def tabulate_spectra(sites: SampledSites) -> tuple[ObservedSpectra, list[str]]:
    """Return the spectra of ``sites``, and notes on the artefacts allowed for."""
    sample_count, column_samples = len(sites.samples), sites.column_samples
    tables = sites.resolution.select_tables(sample_count)
    table_columns = [np.flatnonzero(np.isin(column_samples, table)).tolist() for table in tables]
    all_columns = [column for components in sites.components for column in components]
    columns, block_indices = [column[sites.is_used] for column in all_columns], sites.blocks.indices[sites.is_used]
    coefficients, has_excess = detect_inbreeding(columns, block_indices, len(sites.blocks))
    is_inbred = has_excess & sites.corrects_inbreeding
    loss = 0.0
    if sites.sequence_length and sites.corrects_inbreeding and sites.pool_sizes is None:
        loss = estimate_null_allele_loss(columns, block_indices, len(sites.blocks))
    unit_weights = [_INDIVIDUALS if inbred else CALLED_COPIES for inbred in is_inbred]
    subsample = select_subsample(sites.is_used)
    available_counts = np.column_stack(
        [column[subsample].sum_classes(weights) for column, weights in zip(all_columns, unit_weights, strict=True)]
    )
    draw_counts = select_draw_counts(available_counts, _compute_max_draw_counts(sites), table_columns)
    has_enough = [
        (column.patterns @ weights >= draw_count)[column.indices]
        for column, weights, draw_count in zip(all_columns, unit_weights, draw_counts, strict=True)
    ]
    is_tabulated, retained_fractions = _find_tabulated_sites(sites, has_enough, table_columns)
    projected = list(map(_project_column, columns, draw_counts, is_inbred, strict=True))
    axes = [SampleAxis(list(itertools.compress(projected, column_samples == sample))) for sample in range(sample_count)]
    bin_indices = tuple(assign_count_bins(axis.draw_count, sample_count) for axis in axes)
    indicators = list(map(build_bin_indicator, bin_indices))
    counts = [
        sum_table(
            [axes[index] for index in table], [indicators[index] for index in table], block_indices, len(sites.blocks)
        )
        for table in tables
    ]
    subsample = select_subsample(is_tabulated)
    count_maps, inclusion_probabilities = _build_count_maps(sites, draw_counts, subsample, has_enough)
    safe_count = _compute_safe_count(sites, int(draw_counts.sum()), subsample)
    blocks = BlockSpectra(
        layout=SpectrumLayout(
            bin_probabilities=tuple(map(np.matmul, count_maps, indicators, strict=True)),
            tables=tables,
            inclusion_probabilities=inclusion_probabilities,
            inheritance=sites.inheritance,
            males_per_female=sites.males_per_female,
        ),
        counts=np.hstack(counts),
        is_folded=sites.is_folded,
        is_masked=mask_rare_cells(bin_indices, tables, safe_count) if sites.masks_rare_cells else None,
        sequence_length=sites.sequence_length,
        retained_fractions=retained_fractions * math.exp(-loss),
        length_error=_RELATIVE_LOSS_ERROR * loss,
        block_lengths=sites.blocks.lengths,
        unbinned=_sum_unbinned_spectra(sites, axes, safe_count, has_enough),
        count_maps=None if sites.pool_sizes is None else tuple(count_maps),
    )
    samples = pl.DataFrame({"sample": sites.samples, "projected_to": [axis.draw_count for axis in axes]})
    if sites.pool_sizes is None:
        samples = samples.with_columns(fis=pl.Series(coefficients, nan_to_null=True).round(3), one_copy_each=is_inbred)
    spectra = ObservedSpectra(
        blocks=blocks,
        bin_indices=bin_indices,
        samples=samples,
        snp_count=int(is_tabulated.sum()),
    )
    notes = _describe_inbreeding(sites, coefficients, has_excess)
    if loss >= 0.005:
        notes.append(
            "SNPs with more missing calls have more homozygotes, as from null alleles. These are taken to hide about "
            f"{-100 * math.expm1(-loss):.0f} % of the diversity, and the intervals of sizes and times allow for that."
        )
    return spectra, notes


def _compute_max_draw_counts(sites: SampledSites) -> Ints:
    """Return the largest projection of each column. The pools of a sample share its limit."""
    sample_limit = min(_MAX_DRAW_COUNT, _MAX_TOTAL_DRAW_COUNT // len(sites.samples))
    if np.count_nonzero(sites.is_used) >= _MIN_SOLVED_SNP_COUNT and sites.min_counts.max() == 1:
        solver_limit = _SOLVED_DRAW_COUNTS.get(len(sites.samples))
    else:
        solver_limit = None
    sample_limit = min(sample_limit, sites.resolution.max_copy_count or solver_limit or sample_limit)
    max_counts = np.maximum(sample_limit // np.bincount(sites.column_samples)[sites.column_samples], 1)
    return np.asarray(max_counts if sites.pool_sizes is None else np.minimum(max_counts, sites.pool_sizes))


def _project_column(column: ClassCounts, draw_count: int, is_inbred: bool) -> ProjectedCounts:
    patterns = column.patterns
    if is_inbred:
        probabilities = project_one_copy_per_individual(
            patterns @ _INDIVIDUALS, patterns @ _FIXED_ALTERNATE, patterns[:, HETEROZYGOUS], draw_count
        )
        return ProjectedCounts(probabilities, column.indices)
    # Patterns that differ only in how the copies are paired are merged, which lets `sum_table` merge their SNPs.
    pairs, indices = np.unique(
        patterns @ np.column_stack([CALLED_COPIES, ALTERNATE_COPIES]), axis=0, return_inverse=True
    )
    probabilities = compute_hypergeometric(pairs[:, 0], pairs[:, 1], draw_count)
    return ProjectedCounts(probabilities, indices.astype(column.indices.dtype)[column.indices])


def _find_tabulated_sites(
    sites: SampledSites, has_enough: Sequence[Flags], table_columns: Sequence[Sequence[int]]
) -> tuple[Flags, Floats]:
    """Return whether each site enters any table, and the fraction of the callable sites that could enter each table."""
    weights, is_tabulated, fractions = _compute_callable_weights(sites), np.zeros_like(sites.is_used), []
    for columns in table_columns:
        is_called = np.all([has_enough[column] for column in columns], axis=0)
        if (snp_count := np.count_nonzero(is_called & sites.is_used)) < MIN_SNP_COUNT:
            worst_column = min(columns, key=lambda column: np.count_nonzero(has_enough[column] & sites.is_used))
            raise UnsuitableDataError(
                f"{sites.source}: only {snp_count} SNPs of type {sites.inheritance} have calls in all of "
                f"{format_list(dict.fromkeys(sites.samples[index] for index in sites.column_samples[columns]))}, but a "
                f"spectrum needs {MIN_SNP_COUNT}. The sample with the fewest is "
                f"{sites.samples[sites.column_samples[worst_column]]}. Ignore it, or give more SNPs."
            )
        is_tabulated |= is_called & sites.is_used
        fractions.append(weights.sum(where=is_called & sites.is_complete))
    return is_tabulated, np.array(fractions)


def _compute_callable_weights(sites: SampledSites) -> Floats:
    """Return the fraction of the callable sites that each site represents, without those that cannot be polarised.

    Where only SNPs are known, each is weighted by the inverse of the chance that its calls reveal a SNP, as in
    Watterson's estimator. Poorly called sites would otherwise be undercounted.
    """
    if sites.site_weights is not None:
        weights = sites.site_weights.astype(np.float64)
    else:
        digamma = special.digamma(np.arange(max(sites.called_totals.max(), sites.min_counts.max()) + 1) + 1)
        max_counts = np.maximum(sites.called_totals - sites.min_counts, sites.min_counts)
        weights = sites.is_common / (digamma[max_counts] - digamma[sites.min_counts - 1])
    return np.asarray(weights * (sites.polarised_fraction / weights.sum()))


def _build_count_maps(
    sites: SampledSites, draw_counts: Ints, subsample: Ints, has_enough: Sequence[Flags]
) -> tuple[list[Floats], Floats | None]:
    """Return each sample's map from derived tips to its projected count, and the layout's inclusion probabilities.

    A cut on rare alleles preceded the projection, so genealogies then have a tip for each copy called at a typical SNP.
    """
    if sites.pool_sizes is not None:
        is_member = [sites.column_samples == sample for sample in range(len(sites.samples))]
        return [
            compute_read_probabilities(
                sites.pool_sizes[mask].tolist(), draw_counts[mask].tolist(), sites.read_error_rate
            )
            for mask in is_member
        ], None
    min_counts = sites.min_counts[subsample]
    if min_counts.max() == 1 or sites.masks_rare_cells:
        return [np.eye(draw_count + 1) for draw_count in draw_counts], None
    tip_counts = [
        round(column[subsample[is_called[subsample]]].sum_classes(CALLED_COPIES).mean())
        for (column,), is_called in zip(sites.components, has_enough, strict=True)
    ]
    count_maps = [
        compute_hypergeometric(tip_count, np.arange(tip_count + 1), draw_count)
        for tip_count, draw_count in zip(tip_counts, draw_counts, strict=True)
    ]
    scaled_counts = (min_counts - 0.5) * sum(tip_counts) / sites.called_totals[subsample] + 0.5
    return count_maps, compute_inclusion_probabilities(scaled_counts, sum(tip_counts))


def _compute_safe_count(sites: SampledSites, total_draw_count: int, subsample: Ints) -> int:
    """Return the projected minor allele count from which a cut that preceded the projection removes hardly any SNP."""
    min_counts = sites.min_counts[subsample]
    expected_count = total_draw_count * np.mean(min_counts / sites.called_totals[subsample])
    return min(int(min_counts.max()), math.ceil(2 * expected_count) + 2)


def _sum_unbinned_spectra(
    sites: SampledSites, axes: Sequence[SampleAxis], safe_count: int, has_enough: Sequence[Flags]
) -> tuple[FrequencySpectrum, ...]:
    """Return the joint spectrum of all samples or, if that is too large, of each pair.

    Its first cell holds the invariant sites if the sequence length is known, as fastsimcoal2 expects.
    """
    snp_count, cell_count = int(sites.is_used.sum()), math.prod(axis.draw_count + 1 for axis in axes)
    tables = select_tables(len(axes))
    if len(axes) > 2 and cell_count > min(_MAX_EXPORTED_CELL_COUNT, _MAX_EXPORT_OPERATION_COUNT / snp_count):
        tables = tuple(itertools.combinations(range(len(axes)), 2))
    table_columns = [np.flatnonzero(np.isin(sites.column_samples, table)).tolist() for table in tables]
    _, retained_fractions = _find_tabulated_sites(sites, has_enough, table_columns)
    identity_bins, spectra = [np.arange(axis.draw_count + 1) for axis in axes], []
    for table, retained_fraction in zip(tables, retained_fractions, strict=True):
        indicators = [np.eye(axes[index].draw_count + 1) for index in table]
        (counts,) = sum_table([axes[index] for index in table], indicators, np.zeros(snp_count, dtype=np.uint8), 1)
        counts[[0, -1]] = 0
        counts[0] = max((sites.sequence_length or 0) * retained_fraction - counts.sum(), 0)
        shape = tuple(map(len, indicators))
        spectra.append(
            FrequencySpectrum(
                counts=counts.reshape(shape),
                is_folded=sites.is_folded,
                is_masked=mask_rare_cells(identity_bins, [table], safe_count).reshape(shape),
                samples=tuple(sites.samples[index] for index in table),
                deme_indices=table,
            )
        )
    return tuple(spectra)


def _describe_inbreeding(sites: SampledSites, coefficients: Floats, has_excess: Flags) -> list[str]:
    names = [f"{sites.samples[index]} (FIS {coefficients[index]:.2f})" for index in np.flatnonzero(has_excess).tolist()]
    if not names:
        return []
    finding = f"Homozygotes are in excess in {format_list(names)}, as from inbreeding, allele dropout or substructure."
    if sites.corrects_inbreeding:
        return [f"{finding} One gene copy per individual is used there."]
    return [f"{finding} The study uses both gene copies, so drift there will be overestimated."]
