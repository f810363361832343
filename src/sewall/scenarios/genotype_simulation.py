"""Simulation of individual genotypes with the sampling design of a study."""

from collections.abc import Mapping
from dataclasses import replace

import numpy as np

from sewall.abc import Prior
from sewall.coalescent import LINKED_INHERITANCE, AncestryBatch, simulate_haplotypes
from sewall.core import Ints, validate_choice
from sewall.data import ABSENT, HAPLOID, MISSING, Genotypes, ParameterValues, Snps, build_loci_frame
from sewall.scenarios.loci.allele_groups import AlleleGroup, SequenceGroup
from sewall.scenarios.loci.snp_group import SnpGroup
from sewall.scenarios.study.model import Scenario, Study

_MIN_ALLELE_LENGTH = 10  # shorter lengths would be read as allele codes
_MAX_ALLELE_LENGTH = 999  # Genepop has three digits per allele


def fix_parameters(scenario: Scenario, fixed_values: Mapping[str, float]) -> Scenario:
    """Return ``scenario`` with the priors of the parameters in ``fixed_values`` replaced by constants."""
    distributions = dict(scenario.priors.distributions)
    for name, value in fixed_values.items():
        validate_choice("free parameter", name, distributions)
        distributions[name] = replace(Prior.from_constant(value, "--values"), is_integer=distributions[name].is_integer)
    return replace(scenario, priors=replace(scenario.priors, distributions=distributions))


def simulate_data_set(
    study: Study, ancestry: AncestryBatch, values: ParameterValues, rng: np.random.Generator
) -> Genotypes | Snps:
    """Simulate the genotypes of the study's individuals under one parameter draw.

    ``ancestry`` and ``values`` must have one row. Genotypes are missing where the observed ones are, and for the
    individuals and loci that the study excludes.
    """
    observed = study.genotypes
    if isinstance(observed, Snps):
        (snp_group,) = study.groups
        assert isinstance(snp_group, SnpGroup)
        return _simulate_snp_genotypes(study, observed, snp_group.uncorrected or snp_group, ancestry, rng)
    alleles, loci = np.full_like(observed.alleles, MISSING), list(observed.loci)
    for group in study.groups:
        assert isinstance(group, AlleleGroup)
        locus_indices = np.array([observed.loci.index(locus) for locus in group.loci])
        copy_alleles = np.empty(len(group.copies), dtype=np.int16)
        bases_by_locus = group.simulate_bases(ancestry, values, rng) if isinstance(group, SequenceGroup) else None
        lengths = group.simulate(ancestry, values, rng)[0] if bases_by_locus is None else copy_alleles
        for locus, (locus_index, inheritance) in enumerate(zip(locus_indices, group.copies.inheritance, strict=True)):
            span, sequences = group.copies.get_locus_slice(locus), None
            if bases_by_locus is None:
                copy_alleles[span] = _shift_into_genepop_range(lengths[span])
            else:
                sequences, copy_alleles[span] = np.unique(next(bases_by_locus), axis=0, return_inverse=True)
            loci[locus_index] = replace(loci[locus_index], inheritance=inheritance, sequences=sequences)
            alleles[:, locus_index, 1] = MISSING if inheritance in ("A", "X") else ABSENT
        individual, copy_locus, slot = group.copies.build_gather_index()
        alleles[individual, locus_indices[copy_locus], slot] = copy_alleles
        segment_indices = np.searchsorted(group.copies.bounds.ravel(), np.arange(len(copy_alleles)), side="right") - 1
        is_haploid = segment_indices % group.copies.bounds.shape[-1] == HAPLOID
        alleles[individual[is_haploid], locus_indices[copy_locus[is_haploid]], 1] = ABSENT
    return replace(observed, alleles=alleles, loci=tuple(loci))


def _shift_into_genepop_range(lengths: Ints) -> Ints:
    """Shift allele lengths into the range of a Genepop file. The statistics depend only on their differences."""
    return np.asarray(lengths + max(_MIN_ALLELE_LENGTH - lengths.min(), 0) - max(lengths.max() - _MAX_ALLELE_LENGTH, 0))


def _simulate_snp_genotypes(
    study: Study, observed: Snps, group: SnpGroup, ancestry: AncestryBatch, rng: np.random.Generator
) -> Snps:
    """Simulate allele counts per sample, and distribute them among the individuals or pools of ``observed``."""
    called_counts = observed.called_counts[group.loci["row"].to_numpy()] * (study.sample_indices >= 0)
    allele_counts, (sample_counts,) = np.zeros_like(called_counts), group.simulate(ancestry, {}, rng)
    for sample in range(len(study.samples)):
        members = np.flatnonzero(study.sample_indices == sample)
        allele_counts[:, members] = (
            sample_counts[:, [sample]]
            if observed.pool_sizes is not None
            else _distribute_alleles(sample_counts[:, sample], called_counts[:, members], rng)
        )
    for inheritance, (loci, design) in group.designs.items():
        if inheritance in LINKED_INHERITANCE:  # per-sample counts lose the haplotypes of linked loci
            members = np.flatnonzero(called_counts[loci].any(axis=0))
            members = members[np.argsort(study.sample_indices[members], kind="stable")]
            sample_sizes = np.broadcast_to(np.bincount(study.sample_indices[members]), design.copy_counts.shape)
            complete_design = design._replace(copy_counts=np.array(sample_sizes, dtype=np.int32, order="C"))
            haplotypes = simulate_haplotypes(
                ancestry, complete_design, inheritance, males_per_female=group.males_per_female, rng=rng
            )[0]
            allele_counts[np.ix_(loci, members)] = haplotypes * called_counts[np.ix_(loci, members)]
    is_pooled = observed.pool_sizes is not None
    if not observed.block_names:
        observed = replace(observed, block_indices=study.sample_indices, block_names=(*study.samples, "ignored"))
    return replace(
        observed,
        loci=build_loci_frame(len(called_counts), type=group.loci["type"]),
        allele_counts=allele_counts,
        called_counts=called_counts,
        min_frequency=0.0 if is_pooled else group.threshold.frequency,
        min_allele_count=group.threshold.count,
        skipped_counts={},
    )


def _distribute_alleles(sample_counts: Ints, called_counts: Ints, rng: np.random.Generator) -> Ints:
    """Assign the alleles of one sample to its individuals by hypergeometric sampling.

    ``sample_counts`` has shape (SNP,). ``called_counts``, the called gene copies, and the result have shape (SNP,
    individual).
    """
    allele_counts = np.empty_like(called_counts)
    remaining_alleles = sample_counts.astype(np.int64)
    remaining_copies = called_counts.sum(axis=1)
    for individual, copy_counts in enumerate(called_counts.T):
        allele_counts[:, individual] = rng.hypergeometric(
            remaining_alleles, remaining_copies - remaining_alleles, copy_counts
        )
        remaining_alleles = remaining_alleles - allele_counts[:, individual]
        remaining_copies = remaining_copies - copy_counts
    return allele_counts
