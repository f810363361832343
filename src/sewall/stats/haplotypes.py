"""Deduplication of the bit-packed sequences at one locus, and their assignment to haplotypes."""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Bits, Ints, allocate_workspace, count_bits, inlined, to_int64
from sewall.data import HIGH_BIT, KNOWN_BIT, LOW_BIT, PackedSequences


class UniqueSequences(NamedTuple):
    """Work arrays for the unique sequences (entries) of each sample, ordered by sample and first occurrence."""

    planes: Bits  # (word, 3, entry)
    sample_offsets: Ints  # (sample + 1,): index of each sample's first entry
    copy_counts: Ints  # (entry,): gene copies with this sequence
    hashes: Bits  # (entry,): avoids most full comparisons
    entry_indices: Ints  # (copy,): the entry of each gene copy
    haplotypes: Bits  # (word, 3, haplotype): the haplotypes found so far
    haplotype_indices: Ints  # (entry,)

    @classmethod
    def allocate(cls, packed: PackedSequences, sample_count: int) -> Self:
        """Allocate arrays that are large enough for any row of ``packed``."""
        shape, copy_count = packed.bit_planes.shape[1:], packed.bit_planes.shape[3]
        return cls(
            planes=np.empty(shape, dtype=np.uint64),
            sample_offsets=allocate_workspace(sample_count + 1, dtype=np.uint32),
            copy_counts=allocate_workspace(copy_count, dtype=np.int64),
            hashes=allocate_workspace(copy_count, dtype=np.uint64),
            entry_indices=allocate_workspace(copy_count, dtype=np.uint32),
            haplotypes=np.empty(shape, dtype=np.uint64),
            haplotype_indices=allocate_workspace(copy_count, dtype=np.uint32),
        )


@inlined
def collect_unique_sequences(
    unique: UniqueSequences, planes: Bits, sample: int, first_copy: int, end_copy: int
) -> None:
    """Append the unique sequences of ``sample``: gene copies ``first_copy`` to ``end_copy - 1`` of ``planes``.

    ``planes`` has shape (word, 3, copy). Samples must be processed in index order.
    """
    first_entry = end_entry = to_int64(unique.sample_offsets[sample])
    for copy in range(first_copy, end_copy):
        sequence_hash, entry = _hash_sequence(planes, copy), first_entry
        while entry < end_entry and not (
            unique.hashes[entry] == sequence_hash and _are_identical(planes, copy, unique.planes, entry)
        ):
            entry += 1
        if entry == end_entry:
            _copy_sequence(planes, copy, unique.planes, entry)
            unique.hashes[entry], unique.copy_counts[entry] = sequence_hash, 0
            end_entry += 1
        unique.copy_counts[entry] += 1
        unique.entry_indices[copy] = entry
    unique.sample_offsets[sample + 1] = end_entry


@inlined
def assign_haplotypes(
    unique: UniqueSequences, word_count: int, sample: int, haplotype_count: int, impute_unknown: bool
) -> int:
    """Assign each sequence of ``sample`` to the first compatible haplotype or a new one, and return the new count.

    ``haplotype_count`` haplotypes exist on entry. An unknown base is compatible with any base. With ``impute_unknown``,
    the unknown bases of a haplotype are filled in from the sequences assigned to it.
    """
    planes, haplotypes = unique.planes[:word_count], unique.haplotypes
    for entry in range(unique.sample_offsets[sample], unique.sample_offsets[sample + 1]):
        haplotype = 0
        while haplotype < haplotype_count and not _are_compatible(planes, entry, haplotypes, haplotype):
            haplotype += 1
        if haplotype == haplotype_count:
            _copy_sequence(planes, entry, haplotypes, haplotype)
            haplotype_count += 1
        elif impute_unknown:
            for word in range(word_count):
                for plane in range(3):
                    haplotypes[word, plane, haplotype] |= planes[word, plane, entry]
        unique.haplotype_indices[entry] = haplotype
    return haplotype_count


@inlined
def count_differences(planes: Bits, index: int, other_planes: Bits, other_index: int) -> int:
    """Count the sites of one word at which both sequences are known and differ. Planes have shape (3, sequence)."""
    mismatches = planes[HIGH_BIT, index] ^ other_planes[HIGH_BIT, other_index]
    mismatches |= planes[LOW_BIT, index] ^ other_planes[LOW_BIT, other_index]
    return count_bits(mismatches & planes[KNOWN_BIT, index] & other_planes[KNOWN_BIT, other_index])


@inlined
def _are_compatible(planes: Bits, index: int, other_planes: Bits, other_index: int) -> bool:
    """Return whether two sequences agree at every site at which both are known."""
    word = 0
    while word < len(planes) and count_differences(planes[word], index, other_planes[word], other_index) == 0:
        word += 1
    return word == len(planes)


@inlined
def _are_identical(planes: Bits, index: int, other_planes: Bits, other_index: int) -> bool:
    """Return whether two sequences have the same bases and the same unknown sites."""
    mismatches = np.uint64(0)
    for word in range(len(planes)):
        for plane in range(3):
            mismatches |= planes[word, plane, index] ^ other_planes[word, plane, other_index]
    return bool(mismatches == 0)


@inlined
def _copy_sequence(planes: Bits, index: int, other_planes: Bits, other_index: int) -> None:
    """Copy sequence ``index`` of ``planes`` to sequence ``other_index`` of ``other_planes``."""
    for word in range(len(planes)):
        for plane in range(3):
            other_planes[word, plane, other_index] = planes[word, plane, index]


@inlined
def _hash_sequence(planes: Bits, index: int) -> np.uint64:
    sequence_hash = np.uint64(0)
    for word in range(len(planes)):
        for plane in range(3):
            sequence_hash ^= (sequence_hash >> np.uint64(32)) ^ planes[word, plane, index]
            sequence_hash *= np.uint64(0x9E3779B97F4A7C15)
    return sequence_hash
