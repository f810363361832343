"""Masking of partial sequences. Haplotypes are compared only at alignment columns that every sequence covers."""

from dataclasses import replace

import numpy as np

from sewall.core import Ints, format_count, format_list, quote_name
from sewall.data.genotypes import MISSING, UNKNOWN_BASE, Genotypes

_MIN_GAIN = 1.5  # factor by which masking must raise the number of bases that are compared


def mask_partial_sequences(genotypes: Genotypes, site_indices: Ints) -> tuple[Genotypes, list[str]]:
    """Set a few partial sequences to missing where they would hide much of an alignment, and return a note on them."""
    is_masked = np.zeros(genotypes.alleles.shape[:2], dtype=bool)  # (individual, locus)
    for locus_index, locus in enumerate(genotypes.loci):
        if locus.sequences is not None:
            indices = _select_partial_individuals(genotypes.alleles[:, locus_index], locus.sequences, site_indices)
            is_masked[indices, locus_index] = True
    if not is_masked.any():
        return genotypes, []
    alleles = genotypes.alleles.copy()
    alleles[is_masked[:, :, None] & (alleles >= 0)] = MISSING
    names = (quote_name(genotypes.individuals[index]) for index in np.flatnonzero(is_masked.any(axis=1)))
    note = (
        f"Treated {format_count(int(is_masked.sum()), 'partial sequence')} as missing, so that the others are compared "
        f"at more bases ({format_list(names, max_count=5)})."
    )
    return replace(genotypes, alleles=alleles), [note]


def _select_partial_individuals(alleles: Ints, sequences: Ints, site_indices: Ints) -> Ints:
    """Return the least complete individuals, whose removal maximises individuals times complete columns.

    ``alleles`` has shape (individual, copy), and indexes the rows of ``sequences``. Each site retains at least half of
    its called individuals and at least two, so a deletion or a shorter amplicon that a whole site shares removes none.
    """
    is_unknown = sequences == UNKNOWN_BASE
    indices = np.flatnonzero((alleles >= 0).any(axis=1))
    if not len(indices) or not is_unknown.any():
        return indices[:0]
    unknown_counts = np.where(alleles >= 0, is_unknown.sum(axis=1)[alleles.clip(0)], 0).max(axis=1)
    indices = indices[np.argsort(-unknown_counts[indices], kind="stable")]

    # A column is complete after as many removals as the rank, from 1, of the last individual that lacks it.
    ranks, copies = np.nonzero(alleles[indices] >= 0)
    last_ranks = np.zeros(len(sequences), dtype=np.int16)
    np.maximum.at(last_ranks, alleles[indices[ranks], copies], ranks + 1)
    column_counts = np.bincount((is_unknown * last_ranks[:, None]).max(axis=0), minlength=len(indices)).cumsum()
    base_counts = column_counts[: len(indices)] * np.arange(len(indices), 0, -1)

    sites = site_indices[indices]
    site_ranks = (np.flatnonzero(sites == site) for site in np.unique(sites))
    max_removal_count = min(member[max(min(len(member) // 2, len(member) - 2), 0)] for member in site_ranks)
    removal_count = int(base_counts[: max_removal_count + 1].argmax())
    return indices[: removal_count if base_counts[removal_count] >= _MIN_GAIN * base_counts[0] else 0]
