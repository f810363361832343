"""SNP filters that restrict the data to what the model simulates, with a count of the SNPs that each one removes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import polars as pl

from sewall.coalescent import Ascertainment
from sewall.core import Flags, InputError, Ints, create_generator, format_count, format_list
from sewall.data import Inheritance, Snps
from sewall.scenarios.loci.linkage import assign_tags, sample_one_per_tag, sample_one_per_window
from sewall.scenarios.loci.rare_alleles import MinorAlleleThreshold, detect_threshold
from sewall.scenarios.loci.snp_corrections import GeneCopies, correct_artefacts
from sewall.scenarios.loci.snp_group import SnpGroup

MAX_SNPS = 1_000_000


@dataclass(frozen=True, kw_only=True)
class SnpFilterConfig:
    """The SNP options of a study file or a DIYABC header.

    Attributes
    ----------
    threshold
        Minor allele threshold. None uses the one that the file declares, raised to any that its frequency spectrum
        shows.
    gene_copies
        ``auto`` uses one gene copy per individual in samples with an excess of homozygotes, and ``both`` never does.
    max_missing
        Maximum fraction of individuals with a missing genotype.
    window
        Minimum distance between SNPs, in bases. 0 retains linked SNPs.
    max_loci
        Maximum number of SNPs, drawn at random.
    excluded
        Mask of the SNPs to exclude, of shape (SNP,).
    counts_by_inheritance, first_snp_number
        DIYABC's alternative to ``max_loci``: take this many SNPs of each type in file order, from this SNP (numbered
        from 1).
    """

    ascertainment: Ascertainment = "length"
    threshold: MinorAlleleThreshold | None = None
    gene_copies: GeneCopies = "auto"
    max_missing: float = 0.5
    window: int = 10_000
    max_loci: int = 10_000
    excluded: Flags | None = None
    counts_by_inheritance: Mapping[Inheritance, int] = field(default_factory=dict)
    first_snp_number: int = 1


class _FilterPipeline:
    """The SNPs retained so far, and ``filter_log``, which has a row (reason, removed, remaining) per filter."""

    def __init__(self, snps: Snps, sample_indices: Ints) -> None:
        self.source, self.counts = snps.source, snps.count_alleles(sample_indices)
        self.loci = assign_tags(snps.loci).with_row_index("row")
        remaining_count = len(self.loci) + sum(snps.skipped_counts.values())
        self.filter_log = [("in the file", 0, remaining_count)]
        for reason, removed_count in snps.skipped_counts.items():
            if removed_count:
                remaining_count -= removed_count
                self.filter_log.append((reason, removed_count, remaining_count))

    def retain(self, reason: str, is_retained: Flags | pl.Series, remedy: str = "Check the genotypes") -> None:
        """Retain the SNPs where ``is_retained`` is true, and log the others under ``reason``.

        If none remains, raise ``InputError`` with the advice ``remedy``.
        """
        is_retained = np.asarray(is_retained)
        if not is_retained.any():
            raise InputError(
                f"{self.source}: no SNP is left. The last {len(is_retained):,} were removed as '{reason}'. {remedy}."
            )
        if not is_retained.all():
            self.loci, self.counts = self.loci.filter(is_retained), self.counts[is_retained]
            self.filter_log.append((reason, len(is_retained) - len(self.loci), len(self.loci)))

    @property
    def row_indices(self) -> Ints:
        """The index of each retained SNP in the unfiltered data."""
        return self.loci["row"].to_numpy()


def build_snp_group(
    snps: Snps, sample_indices: Ints, samples: Sequence[str], config: SnpFilterConfig
) -> tuple[SnpGroup, list[str]]:
    """Filter ``snps``, and return their group and notes on the assumptions made.

    The inheritance types of ``snps`` must be assigned. ``sample_indices`` has shape (individual,), indexes the names in
    ``samples``, and is negative for excluded individuals.
    """
    if snps.pool_sizes is not None:
        _require_one_pool_per_sample(snps, sample_indices, samples)
    pipeline = _FilterPipeline(snps, sample_indices)
    rng = create_generator(0, "thinning")  # fixed seed: the same SNPs in every run
    if config.excluded is not None:
        pipeline.retain("excluded by the study", ~config.excluded, "Exclude fewer")
    pipeline.retain(
        "on a sex or organelle chromosome", pipeline.loci["type"].is_not_null(), "Give the chromosomes a type"
    )
    _filter_missing(pipeline, snps, sample_indices, samples, config.max_missing)
    pipeline.retain("monomorphic in the samples", pipeline.counts.count_minor_alleles() > 0)
    threshold, notes = _filter_rare_alleles(pipeline, snps, sample_indices, config.threshold)
    if config.window:
        notes += _thin_linked_snps(pipeline, config.window, rng)
    if config.counts_by_inheritance:
        notes += _select_first_snps(pipeline, snps, config)
    else:
        pipeline.retain(
            f"beyond {config.max_loci:,} drawn at random", rng.permutation(len(pipeline.loci)) < config.max_loci
        )
    group = SnpGroup(
        number=None,
        males_per_female=snps.males_per_female,
        loci=pipeline.loci.drop("min_minor_count", "tag"),
        counts=pipeline.counts,
        min_minor_counts=pipeline.loci["min_minor_count"].to_numpy(),
        threshold=threshold,
        ascertainment=config.ascertainment,
        filters=pl.DataFrame(pipeline.filter_log, ["filter", "removed", "left"], orient="row"),
    )
    group, artefact_notes = correct_artefacts(
        group,
        snps,
        sample_indices,
        samples,
        gene_copies=config.gene_copies,
        is_threshold_fixed=config.threshold is not None,
    )
    return group, notes + artefact_notes


def _require_one_pool_per_sample(snps: Snps, sample_indices: Ints, samples: Sequence[str]) -> None:
    """Raise ``InputError`` if a sample has several pools: their summed reads would weight gene copies unequally."""
    for sample_index, site in enumerate(samples):
        pools = [snps.individuals[index] for index in np.flatnonzero(sample_indices == sample_index)]
        if len(pools) > 1:
            raise InputError(
                f"{snps.source}: the pools {format_list(pools)} are all from {site}, but a site can have only one, "
                "since reads of different pools cannot be added up. Give each pool a site of its own in the sample "
                "table. A study file can then take them from one deme, as in 'sampled: "
                f"{{{pools[0]}: {{deme: {site}}}}}', or exclude some with 'ignore'."
            )


def _filter_missing(
    pipeline: _FilterPipeline, snps: Snps, sample_indices: Ints, samples: Sequence[str], max_missing: float
) -> None:
    """Remove SNPs whose missing fraction exceeds ``max_missing``, or with under two copies or reads in a sample."""
    is_used, is_y = sample_indices >= 0, (pipeline.loci["type"] == "Y").to_numpy()
    male_count = np.count_nonzero(is_used if snps.is_male is None else is_used & snps.is_male)
    called_counts = np.count_nonzero(snps.called_counts[:, is_used], axis=1)[pipeline.row_indices]
    missing_fractions = 1 - called_counts / np.maximum(np.where(is_y, male_count, np.count_nonzero(is_used)), 1)
    pipeline.loci = pipeline.loci.with_columns(missing=missing_fractions.round(3))
    pipeline.retain(
        f"over {100 * max_missing:g} % missing", missing_fractions <= max_missing + 1e-9, "Raise max_missing"
    )
    has_too_few, unit = pipeline.counts.called_counts < 2, "gene copies" if snps.pool_sizes is None else "reads"
    worst_sample = samples[int(has_too_few.sum(axis=0).argmax())]
    pipeline.retain(
        f"under two {unit} in a sample, most often {worst_sample}", has_too_few.sum(axis=1) == 0, "Exclude that sample"
    )


def _filter_rare_alleles(
    pipeline: _FilterPipeline, snps: Snps, sample_indices: Ints, configured: MinorAlleleThreshold | None
) -> tuple[MinorAlleleThreshold, list[str]]:
    """Apply the minor allele threshold, and return it with a note if one was detected in the data.

    Detection uses all individuals, since a file is filtered on all of them even if the study uses a subset.
    """
    file_counts = snps.count_alleles(np.where(sample_indices < 0, sample_indices.max() + 1, sample_indices))
    detected, total = detect_threshold(file_counts), pipeline.counts.count_called()
    threshold = MinorAlleleThreshold(snps.min_frequency, snps.min_allele_count) if configured is None else configured
    min_counts = threshold.compute_min_counts(total)
    detected_min_counts = detected.compute_subset_min_counts(file_counts.count_called()[pipeline.row_indices], total)
    notes = []
    if np.mean(detected_min_counts > min_counts) > 0.1:
        message = f"The file lacks rare alleles, as if it had been filtered for {detected}."
        if configured is None:
            threshold, min_counts = threshold | detected, np.maximum(min_counts, detected_min_counts)
            notes = [f"{message} The simulations use the same filter."]
        else:
            notes = [f"{message} The study sets a lower threshold, so the simulations have too many rare alleles."]
    pipeline.loci = pipeline.loci.with_columns(min_minor_count=min_counts)
    pipeline.retain(
        f"rare: without {threshold}", pipeline.counts.count_minor_alleles() >= min_counts, "Lower the threshold"
    )
    return threshold, notes


def _thin_linked_snps(pipeline: _FilterPipeline, window: int, rng: np.random.Generator) -> list[str]:
    """Retain one SNP per RAD tag and per ``window`` bases, and return a note if some SNPs have no position."""
    pipeline.retain("on the same tag as another", sample_one_per_tag(pipeline.loci, rng))
    is_non_recombining = pipeline.loci["type"].is_in(["Y", "M"]).to_numpy()  # simulated on one genealogy
    pipeline.retain(
        f"within {window:,} bases of another", sample_one_per_window(pipeline.loci, window, rng) | is_non_recombining
    )
    unplaced_count = len(pipeline.loci.filter(pl.col("pos").is_null(), pl.col("tag").is_null()))
    subject = "its SNPs" if unplaced_count == len(pipeline.loci) else f"{unplaced_count:,} of its SNPs"
    return [f"The file has no positions for {subject}, so they are treated as unlinked."] if unplaced_count else []


def _select_first_snps(pipeline: _FilterPipeline, snps: Snps, config: SnpFilterConfig) -> list[str]:
    """Retain the first SNPs of each inheritance type, as DIYABC does, and return a note if too few remain."""
    for inheritance, requested_count in config.counts_by_inheritance.items():
        if (available_count := int((snps.loci["type"] == inheritance).sum())) < requested_count:
            raise InputError(
                f"{snps.source} has {format_count(available_count, 'SNP')} of type {inheritance}, but the study asks "
                f"for {requested_count:,}. Ask for fewer or, if the file is truncated, copy it again."
            )
    is_after_start = pl.int_range(pl.len()) >= config.first_snp_number - 1
    requested_counts = pl.col("type").replace_strict(config.counts_by_inheritance, default=0)
    is_within_count = pl.col("reached").cum_sum().over("type") <= requested_counts
    is_selected = (
        pipeline.loci.with_columns(reached=is_after_start).select(pl.col("reached") & is_within_count).to_series()
    )
    pipeline.retain("not among those asked for", is_selected, "Start from an earlier one")
    remaining_counts = {
        inheritance: int((pipeline.loci["type"] == inheritance).sum()) for inheritance in config.counts_by_inheritance
    }
    shortfalls = [
        f"{remaining_counts[inheritance]:,} of {requested_count:,} of type {inheritance}"
        for inheritance, requested_count in config.counts_by_inheritance.items()
        if remaining_counts[inheritance] < requested_count
    ]
    return [f"Fewer SNPs pass the filters than were asked for: {format_list(shortfalls)}."] if shortfalls else []
