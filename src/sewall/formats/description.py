"""The statement of how a genotype file was read, which every run prints and reports."""

from collections import Counter

import numpy as np

from sewall.core import InputError, format_count, format_list
from sewall.data import ABSENT, Genotypes, Snps

_PLOIDY_NAMES = {1: "haploid", 2: "diploid", 3: "triploid", 4: "tetraploid", 6: "hexaploid", 8: "octoploid"}


def format_ploidy(ploidy: int) -> str:
    """Return the adjective for ``ploidy`` gene copies."""
    return _PLOIDY_NAMES.get(ploidy, f"{ploidy}-ploid")


def find_ploidies(genotypes: Genotypes | Snps) -> set[int]:
    """Return the numbers of gene copies that the called genotypes have; empty for pools."""
    if isinstance(genotypes, Genotypes):
        is_haploid = genotypes.alleles[:, :, 1][genotypes.alleles[:, :, 0] >= 0] == ABSENT
        return {ploidy for ploidy, mask in ((1, is_haploid), (2, ~is_haploid)) if mask.any()}
    if genotypes.pool_sizes is not None:
        return set()
    return set(np.unique(genotypes.called_counts.max(axis=0, initial=0)).tolist()) - {0}


def describe_reading(genotypes: Genotypes | Snps, *, snp_count: int | None = None) -> list[str]:
    """Return a sentence on how ``genotypes`` were read, if from a file, followed by their notes.

    ``snp_count`` is the number of SNPs in the file, if ``genotypes`` is only a chunk of it.
    """
    if not genotypes.file_format:
        return list(genotypes.notes)
    is_pooled = isinstance(genotypes, Snps) and genotypes.pool_sizes is not None
    if isinstance(genotypes, Snps):
        loci = format_count(len(genotypes.loci) if snp_count is None else snp_count, "SNP")
    else:
        marker_counts = Counter(locus.marker for locus in genotypes.loci)
        loci = format_list(format_count(count, marker) for marker, count in marker_counts.items())
    ploidy = format_list(map(format_ploidy, sorted(find_ploidies(genotypes))), conjunction="or")
    individuals = format_count(len(genotypes.individuals), "pool" if is_pooled else f"{ploidy} individual".strip())
    missing = f", with {genotypes.missing_code} as missing" if genotypes.missing_code and not is_pooled else ""
    return [f"Read as {genotypes.file_format}: {loci} in {individuals}{missing}.", *genotypes.notes]


def reject_polyploids(genotypes: Genotypes | Snps, reason: str) -> None:
    """Raise ``InputError`` if an individual has over two gene copies. ``reason`` says what needs at most two."""
    if isinstance(genotypes, Snps) and genotypes.pool_sizes is None:
        ploidies = genotypes.called_counts.max(axis=0, initial=0)
        if len(indices := np.flatnonzero(ploidies > 2)):
            remedy = "" if len(indices) == len(ploidies) else ", or leave them out with --exclude-samples"
            raise InputError(
                f"{genotypes.format_location(int(indices[0]))} is {format_ploidy(int(ploidies[indices[0]]))}, but "
                f"{reason}, so polyploid genotypes are not supported here. Analyse their allele counts with "
                f"'sewall graph'{remedy}."
            )
