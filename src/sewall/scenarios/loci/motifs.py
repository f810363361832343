"""Inference of a microsatellite's motif length and allele range from its observed allele lengths.

The ladder of a motif is the set of allele lengths that are congruent modulo the motif length.
"""

import math

import numpy as np

from sewall.core import Ints

DEFAULT_MOTIF = 2
DEFAULT_RANGE = 40  # allelic states

_MAX_INFERRED_MOTIF = 6
_MAX_OFF_LADDER_FRACTION = 0.3  # a motif twice too long leaves about half of the alleles off its ladder


def infer_motif(lengths: Ints) -> int:
    """Return the longest motif length whose ladder holds nearly all of the allele ``lengths``.

    Alleles are weighted by the logarithm of their count, so that neither a rare nor a very common one dominates.

    >>> infer_motif(np.repeat([100, 104, 108, 112, 102], [30, 12, 9, 5, 2]))
    4
    """
    alleles, counts = np.unique(lengths, return_counts=True)
    if len(alleles) < 2:
        return DEFAULT_MOTIF
    weights = np.log1p(counts)
    for motif in range(_MAX_INFERRED_MOTIF, 1, -1):
        on_ladder = alleles % motif == np.bincount(alleles % motif, weights).argmax()
        informative_weight = weights.sum() - weights[on_ladder].max()  # one allele only determines the ladder's offset
        if weights[~on_ladder].sum() <= _MAX_OFF_LADDER_FRACTION * informative_weight:
            return motif
    # An old indel can leave two interleaved ladders. The motif is then the most frequent distance between alleles.
    profile = np.bincount(alleles - alleles[0], weights)
    autocorrelation = {motif: profile[:-motif] @ profile[motif:] for motif in range(1, _MAX_INFERRED_MOTIF + 1)}
    best_motif = (
        max(autocorrelation, key=autocorrelation.__getitem__) if any(autocorrelation.values()) else DEFAULT_MOTIF
    )
    for divisor in (2, 3):
        if best_motif % divisor == 0 and autocorrelation[divisor] >= autocorrelation[best_motif] / 2:
            return divisor
    return best_motif


def find_ladder_offset(lengths: Ints, motif: int) -> int:
    """Return the most frequent remainder of ``lengths`` modulo ``motif``."""
    return int(np.bincount(lengths % motif).argmax())


def infer_range(lengths: Ints, motif: int) -> int:
    """Return ``DEFAULT_RANGE`` or, if larger, the observed number of states plus four, rounded up to ten."""
    observed_states = (int(lengths.max()) - int(lengths.min())) / motif + 1
    return max(DEFAULT_RANGE, 10 * math.ceil((observed_states + 4) / 10))
