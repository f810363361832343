"""Aligned sequences packed into 64-bit words, so that differences are counted 64 sites at a time."""

from typing import NamedTuple, Self

import numpy as np

from sewall.core import Bits, Ints
from sewall.data.genotypes import UNKNOWN_BASE

HIGH_BIT, LOW_BIT, KNOWN_BIT = range(3)  # bit planes: the two bits of a base, and whether it is known


class PackedSequences(NamedTuple):
    """One locus in a batch of data sets. Monomorphic sites may be omitted.

    Attributes
    ----------
    bit_planes
        Words of shape (row, word, 3, copy). Only the first ``word_counts[row]`` words of a row are valid.
    word_counts
        Number of valid words, of shape (row,).
    """

    bit_planes: Bits
    word_counts: Ints

    @classmethod
    def from_bases(cls, bases: Ints) -> Self:
        """Pack one data set from ``bases``, of shape (copy, site)."""
        padded = np.pad(bases, ((0, 0), (0, -bases.shape[1] % 64)), constant_values=UNKNOWN_BASE)
        bits = np.stack([padded & 2 > 0, padded & 1 > 0, padded != UNKNOWN_BASE])
        words = np.ascontiguousarray(np.packbits(bits, axis=2, bitorder="little")).view("<u8")
        return cls(np.ascontiguousarray(words.transpose(2, 0, 1)[None]), np.array([words.shape[2]]))

    def unpack_bases(self, row: int) -> Ints:
        """Return the bases of data set ``row``, of shape (copy, site), at the sites that are known in every copy."""
        words = np.ascontiguousarray(self.bit_planes[row, : self.word_counts[row]].transpose(1, 2, 0), dtype="<u8")
        bits = np.unpackbits(words.view(np.uint8), axis=2, bitorder="little")
        return np.asarray((2 * bits[HIGH_BIT] + bits[LOW_BIT])[:, bits[KNOWN_BIT].all(axis=0)])
