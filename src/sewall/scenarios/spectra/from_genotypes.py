"""The observed spectra of a genotype file: inheritance types, filters, callable length and blocks."""

import fnmatch
import functools
import operator
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sewall.core import Flags, InputError, Ints, format_count, format_list
from sewall.data import AlleleCounts, Inheritance, Snps
from sewall.report import format_percent
from sewall.scenarios.loci.rare_alleles import MinorAlleleThreshold, detect_threshold
from sewall.scenarios.loci.snp_inheritance import resolve_inheritance
from sewall.scenarios.spectra.blocks import MIN_BLOCK_COUNT, MIN_BLOCK_LENGTH, assign_blocks, is_thinned
from sewall.scenarios.spectra.callable_mask import CallableMask
from sewall.scenarios.spectra.config import SPECTRUM_INHERITANCES, SpectrumConfig, UnsuitableDataError
from sewall.scenarios.spectra.observed import ObservedData, ObservedSpectra
from sewall.scenarios.spectra.sites import ALTERNATE_COPIES, CALLED_COPIES, ClassCounts, SiteTable, collect_sites
from sewall.scenarios.spectra.tabulation import SampledSites, select_subsample, tabulate_spectra

# Maps class counts to those of one gene copy: a homozygous call is haploid, and a heterozygous one missing.
_TO_HAPLOID = np.array([[0, 0, 0, 1, 0], [0, 0, 0, 0, 0], [0, 0, 0, 0, 1], [0, 0, 0, 1, 0], [0, 0, 0, 0, 1]])
_MAX_EXPECTED_SNP_COUNT = 50  # a chromosome of the mask that should have more SNPs, but has none, was not genotyped


@dataclass(frozen=True, kw_only=True, eq=False)
class Sampling:
    """The individuals or pools of a genotype file, and their use in a study.

    Attributes
    ----------
    metadata
        Any chunk of the file.
    samples
        Sample names.
    sample_indices
        Index into ``samples`` of each individual, of shape (individual,); negative if it is in no sample.
    is_outgroup
        Whether each individual belongs to the outgroup.
    """

    metadata: Snps
    samples: tuple[str, ...]
    sample_indices: Ints
    is_outgroup: Flags

    @functools.cached_property
    def groups(self) -> list[Ints]:
        """The indices of the individuals that are counted together: each pool alone, or else a sample's sex."""
        if self.metadata.pool_sizes is not None:
            return list(np.arange(len(self.sample_indices))[:, None])
        keys = 2 * self.sample_indices + (0 if self.metadata.is_male is None else self.metadata.is_male)
        return [np.flatnonzero(keys == key) for key in np.unique(keys)]

    def get_group_indices(self, sample_index: int) -> list[int]:
        return [index for index, group in enumerate(self.groups) if self.sample_indices[group[0]] == sample_index]


def build_observed_data(chunks: Iterable[Snps], sampling: Sampling, config: SpectrumConfig) -> ObservedData:
    """Read all ``chunks`` of a genotype file once, and return the spectra of each inheritance type."""
    table = collect_sites(chunks, sampling.groups, sampling.sample_indices >= 0, sampling.is_outgroup, config)
    return _SpectraBuilder(table, sampling, config).build()


class _SpectraBuilder:
    """The steps of ``build_observed_data`` that follow the pass, with the notes and the filter counts that they add."""

    def __init__(self, table: SiteTable, sampling: Sampling, config: SpectrumConfig) -> None:
        self._table, self._sampling, self._config = table, sampling, config
        self._source = sampling.metadata.source
        self._mask = None if config.callable_intervals is None else CallableMask(config.callable_intervals)
        self._removed_counts = dict(table.removed_counts)
        self._notes: list[str] = []

    def build(self) -> ObservedData:
        table, config = self._table, self._config
        is_snp, sequence_indices = table.sites["is_snp"].to_numpy(), table.sites["sequence"].to_numpy()
        record_count = int(is_snp.sum()) + sum(self._removed_counts.values())
        types = self._resolve_types(table.sequences)
        is_supported = types.is_in(SPECTRUM_INHERITANCES).fill_null(False).to_numpy()[sequence_indices]
        self._remove(
            "on a sex or organelle chromosome", is_snp, is_supported, "Give the chromosomes the type A, X or H"
        )
        masks = {name: (types == name).fill_null(False).to_numpy()[sequence_indices] for name in SPECTRUM_INHERITANCES}
        masks = {name: mask for name, mask in masks.items() if (mask & is_snp).any()}
        if types.is_in(["Y", "M"]).any():
            self._notes.append("Y and organelle SNPs were left out: each has one genealogy, so it has no blocks.")
        needs_typed_lengths = config.sequence_lengths and (len(masks) > 1 or None not in config.sequence_lengths)
        if needs_typed_lengths and (unmatched := masks.keys() - config.sequence_lengths.keys()):
            raise InputError(
                f"{config.location}: the SNPs of type {format_list(sorted(unmatched))} need a sequence_length of "
                "their own. Write it as in 'sequence_length: {A: 9e8, X: 5e7}', or give a BED file."
            )
        spectra = [self._build_spectra(table.filter(mask), inheritance) for inheritance, mask in masks.items()]
        removed_counts = {"in the file": 0} | {name: count for name, count in self._removed_counts.items() if count}
        filters = pl.DataFrame({"filter": list(removed_counts), "removed": list(removed_counts.values())})
        return ObservedData(
            spectra=tuple(spectra),
            filters=filters.with_columns(left=record_count - pl.col("removed").cum_sum()),
            notes=tuple(dict.fromkeys(self._notes)),
            file_snp_count=int(is_snp.sum()) if config.counts_invariant_sites else table.record_count,
        )

    def _resolve_types(self, sequences: pl.DataFrame) -> pl.Series:
        default_type: Inheritance = "H" if self._table.is_haploid else "A"
        return resolve_inheritance(sequences, self._config.inheritance_by_pattern, default_type, self._config.location)

    def _remove(self, reason: str, is_used: Flags, is_retained: Flags, remedy: str) -> Flags:
        """Return ``is_used & is_retained``, and count the others under ``reason``. Raise if none remains."""
        if not (is_left := is_used & is_retained).any():
            raise InputError(
                f"{self._source}: no SNP is left. The last {is_used.sum():,} were removed as '{reason}'. {remedy}."
            )
        self._removed_counts[reason] = self._removed_counts.get(reason, 0) + int(is_used.sum() - is_left.sum())
        return is_left

    def _build_spectra(self, table: SiteTable, inheritance: Inheritance) -> ObservedSpectra:
        config, sampling, sites = self._config, self._sampling, table.sites
        groups = self._correct_ploidy(table.groups, inheritance)
        is_snp = sites["is_snp"].to_numpy()
        sequence_length = self._compute_sequence_length(table, inheritance)
        blocks = assign_blocks(sites, table.sequences["chrom"], self._mask, has_all_sites=config.counts_invariant_sites)
        if len(blocks) < MIN_BLOCK_COUNT:
            raise UnsuitableDataError(
                f"{self._source}: the SNPs of type {inheritance} lie in "
                f"{format_count(len(blocks), 'independent block')}, but their uncertainty needs at least "
                f"{MIN_BLOCK_COUNT}. A block is a RAD tag, a scaffold, or {MIN_BLOCK_LENGTH:,} bases of a chromosome. "
                "Give more of the genome, or use a reference table with --method network-forest."
            )
        sampled_groups = [
            group
            for group, members in zip(groups, sampling.groups, strict=True)
            if sampling.sample_indices[members[0]] >= 0
        ]
        called_totals = _sum_groups(sampled_groups, CALLED_COPIES)
        allele_totals = _sum_groups(sampled_groups, ALTERNATE_COPIES)
        min_counts, description = self._resolve_min_counts(groups, is_snp, called_totals)
        is_common = (np.minimum(allele_totals, called_totals - allele_totals) >= min_counts) & is_snp
        is_used = self._remove(description, is_snp, is_common, "Lower the threshold")
        is_polarised = sites["is_polarised"].to_numpy()
        is_used = self._remove(
            "ancestral allele unknown", is_used, is_polarised, "Check its source, or do not polarise"
        )
        is_complete = sites["missing"].to_numpy() <= config.max_missing + 1e-6
        is_used = self._remove(
            f"over {100 * config.max_missing:g} % missing", is_used, is_complete, "Raise max_missing"
        )
        components = [
            [groups[index] for index in sampling.get_group_indices(sample)] for sample in range(len(sampling.samples))
        ]
        pool_sizes = None
        if sampling.metadata.pool_sizes is None:
            components = [[functools.reduce(operator.add, sample_groups)] for sample_groups in components]
        else:
            pool_sizes = sampling.metadata.pool_sizes[
                np.argsort(sampling.sample_indices, kind="stable")[(sampling.sample_indices < 0).sum() :]
            ]
        sampled_sites = SampledSites(
            source=self._source,
            samples=sampling.samples,
            components=components,
            pool_sizes=pool_sizes,
            read_error_rate=sampling.metadata.read_error_rate,
            inheritance=inheritance,
            males_per_female=sampling.metadata.males_per_female,
            is_folded=config.ancestral_allele is None,
            corrects_inbreeding=config.gene_copies == "auto",
            blocks=blocks,
            is_used=is_used,
            called_totals=called_totals,
            min_counts=min_counts,
            is_complete=is_complete,
            site_weights=sites["weight"].to_numpy() if config.counts_invariant_sites else None,
            is_common=is_common,
            polarised_fraction=float(is_polarised[is_common].mean()),
            sequence_length=sequence_length,
            resolution=config.resolution,
        )
        spectra, notes = tabulate_spectra(sampled_sites)
        reason = "too few calls in a sample"
        self._removed_counts[reason] = self._removed_counts.get(reason, 0) + int(is_used.sum()) - spectra.snp_count
        self._notes += notes
        if untagged_count := len(sites.filter("is_snp", "starts_tag", pl.col("pos").is_null())):
            self._notes.append(
                f"{format_count(untagged_count, 'SNP or tag', 'SNPs or tags')} have no position, so they are put in "
                "blocks in the file's order."
            )
        unit_counts = np.bincount(sampling.sample_indices[sampling.sample_indices >= 0])
        column = pl.Series("individuals" if pool_sizes is None else "pools", unit_counts)
        return replace(spectra, samples=spectra.samples.insert_column(1, column))

    def _correct_ploidy(self, groups: list[ClassCounts], inheritance: Inheritance) -> list[ClassCounts]:
        """Return ``groups`` with one gene copy for every individual at haploid loci, and for the males at X loci."""
        metadata = self._sampling.metadata
        if inheritance == "A" or metadata.pool_sizes is not None:
            return groups
        is_declared = self._table.sequences["type"].is_not_null().all()  # then the reader has set the ploidy
        is_haploid = np.full(len(metadata.individuals), inheritance == "H")
        if inheritance == "X" and not is_declared:
            if metadata.is_male is not None:
                is_haploid = metadata.is_male
            elif not any(group.patterns[np.unique(group.indices), 3:].any() for group in groups):
                raise InputError(
                    f"{self._config.location}: X SNPs need the sexes, which {self._source} does not show. Add a column "
                    "'sex', of M and F, to the sample table."
                )
        return [
            ClassCounts(group.patterns @ _TO_HAPLOID, group.indices) if is_haploid[members[0]] else group
            for group, members in zip(groups, self._sampling.groups, strict=True)
        ]

    def _resolve_min_counts(
        self, groups: Sequence[ClassCounts], is_snp: Flags, called_totals: Ints
    ) -> tuple[Ints, str]:
        """Return the minimum minor allele count of each site, and the filter's description.

        A cut is detected in all individuals, since a file is filtered on all of them even if the study uses a subset.
        """
        metadata, configured = self._sampling.metadata, self._config.threshold
        subsample = select_subsample(is_snp)
        allele_counts, called_counts = (
            np.column_stack([group[subsample].sum_classes(weights) for group in groups])
            for weights in (ALTERNATE_COPIES, CALLED_COPIES)
        )
        detected = detect_threshold(AlleleCounts(allele_counts, called_counts))
        threshold = configured or MinorAlleleThreshold(metadata.min_frequency, metadata.min_allele_count)
        min_counts = threshold.compute_min_counts(called_totals).astype(np.int32)
        detected_counts = detected.compute_subset_min_counts(called_counts.sum(axis=1), called_totals[subsample])
        if np.mean(detected_counts > min_counts[subsample]) > 0.1:
            message = f"The file lacks rare alleles, as if it had been filtered for {detected}."
            if configured is None:
                detected_counts = detected.compute_subset_min_counts(_sum_groups(groups, CALLED_COPIES), called_totals)
                threshold, min_counts = threshold | detected, np.maximum(min_counts, detected_counts, dtype=np.int32)
                self._notes.append(f"{message} The expected spectra have the same filter.")
            else:
                self._notes.append(f"{message} The study sets a lower threshold, which the expected spectra follow.")
        return min_counts, f"rare: without {threshold}"

    def _compute_sequence_length(self, table: SiteTable, inheritance: Inheritance) -> float | None:
        """Return the callable bases of the sites in ``table``, or None if the study does not give them."""
        config, snp_count = self._config, int(table.sites["is_snp"].sum())
        if config.counts_invariant_sites:
            length = float(table.sites["weight"].cast(pl.Int64).sum())
            if length < 2 * snp_count:
                raise InputError(
                    f"{config.location}: sequence_length counts the invariant sites, but {self._source} has only "
                    f"{length - snp_count:,.0f} beside {snp_count:,} SNPs. Give a VCF of all sites, the number of "
                    "callable bases, or a BED file."
                )
        elif self._mask is not None:
            length = self._sum_mask_lengths(self._mask, table, inheritance)
        elif config.sequence_lengths:
            length = config.sequence_lengths.get(inheritance) or config.sequence_lengths[None]
            validate_sequence_length(length, snp_count, config.location)
        else:
            return None
        if is_thinned(table.sites, length):
            self._notes.append(
                "Hardly any SNPs are close together, as if the file had been thinned. Sizes and times are then too "
                "small, unless sequence_length was multiplied by the fraction of SNPs kept. Prefer the unthinned file."
            )
        return length

    def _sum_mask_lengths(self, mask: CallableMask, table: SiteTable, inheritance: Inheritance) -> float:
        """Return the mask's length on the chromosomes of one type, without those that the genotypes do not cover."""
        covered = self._table.sequences.gather(self._table.sites["sequence"].unique())["chrom"]
        names = mask.chromosome_lengths["chrom"].to_list()
        excluded = [name for pattern in self._config.excluded_patterns for name in fnmatch.filter(names, pattern)]
        lengths = mask.chromosome_lengths.join(self._table.sequences.unique("chrom"), "chrom", "left")
        is_covered = pl.col("chrom").is_in(covered.implode())
        lengths = lengths.filter(
            self._resolve_types(pl.concat([lengths.drop("length"), self._table.sequences]))[: len(lengths)]
            == inheritance
        )
        lengths = lengths.filter(is_covered | ~pl.col("chrom").is_in(excluded))
        density = len(table.sites) / float(lengths.filter(is_covered)["length"].sum())
        absent = lengths.filter(~is_covered, pl.col("length") * density > _MAX_EXPECTED_SNP_COUNT)
        total_length, absent_length = float(lengths["length"].sum()), float(absent["length"].sum())
        if absent_length:
            self._notes.append(
                f"The mask's {format_list(absent['chrom'], max_count=4)} have no SNP, so they were not counted as "
                f"callable. They make up {format_percent(absent_length / total_length)} of the mask."
            )
        return total_length - absent_length


def validate_sequence_length(sequence_length: float, snp_count: float, location: str) -> None:
    """Raise ``InputError`` if ``sequence_length`` is below ``snp_count``."""
    if sequence_length < snp_count:
        raise InputError(
            f"{location}: sequence_length is {sequence_length:,.10g}, which is below the {snp_count:,.0f} SNPs. Give "
            "the number of bases at which a SNP could have been called, invariant ones included."
        )


def _sum_groups(groups: Sequence[ClassCounts], class_weights: Ints) -> Ints:
    return functools.reduce(operator.add, (group.sum_classes(class_weights) for group in groups))
