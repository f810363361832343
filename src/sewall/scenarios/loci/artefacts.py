"""Detection of genotyping artefacts in SNP data: distorted rare classes, and excess homozygosity.

Their corrections discard information from observed and simulated data alike. A false detection therefore widens the
posterior, but does not bias it.
"""

import math
from dataclasses import dataclass

import numpy as np
from scipy import special

from sewall.core import Flags, Floats, Ints
from sewall.data import AlleleCounts

_MAX_DISTORTED_CLASS_COUNT = 4
_MIN_REFERENCE_CLASSES, _MAX_REFERENCE_CLASSES = 3, 12  # the classes from which a rarer one is predicted
_MIN_REFERENCE_SNPS = 50
_MIN_LOG_RATIO = 0.1
_POWER_LAW_SD = 0.08  # of the log ratio in clean data, since a real spectrum is not exactly a power law
_MIN_Z_SCORE = 2.5
_MIN_TAPER_Z_SCORE = 0.5  # for a class that follows a depleted one
_NEWTON_ITERATION_COUNT = 10

_MIN_INBREEDING, _MIN_INBREEDING_Z_SCORE = 0.05, 4.0
_MIN_INDIVIDUALS = 3  # fewer would leave too few gene copies


@dataclass(frozen=True)
class ClassDistortion:
    """The ``observed`` SNPs of one ``minor_count``, against those ``expected`` from the commoner classes."""

    minor_count: int
    observed: int
    expected: float
    z_score: float

    def is_significant(self, sign: int, min_z_score: float = _MIN_Z_SCORE) -> bool:
        """Return whether the class has an excess (``sign`` 1) or a deficit (-1) of relevant size."""
        log_ratio = math.log((self.observed + 0.5) / self.expected)
        return sign * log_ratio > _MIN_LOG_RATIO and sign * self.z_score > min_z_score


def detect_rare_class_distortion(counts: AlleleCounts, first_count: int) -> ClassDistortion | None:
    """Return the commonest depleted class from the minor count ``first_count``, or else any excess of singletons.

    The spectrum of a population is smooth under any size history. ``counts`` must be of unlinked SNPs of individuals.
    """
    copy_counts = np.median(counts.called_counts, axis=0)
    typical_copy_count = int(np.median(copy_counts))
    # The spectrum has a step at the size of each sample, so use smaller counts, and SNPs that vary in large samples.
    is_polymorphic = (counts.allele_counts > 0) & (counts.allele_counts < counts.called_counts)
    counts = counts[np.asarray(is_polymorphic[:, copy_counts >= typical_copy_count].any(axis=1))]
    if len(counts) < _MIN_REFERENCE_SNPS:
        return None
    total_counts, frequencies = np.unique(counts.count_called(), return_counts=True)
    max_count = min(typical_copy_count - 1, (int(np.median(counts.count_called())) - 1) // 2)
    observed = np.bincount(counts.count_minor_alleles(), minlength=max_count + 1)
    neutral = _compute_neutral_spectrum(total_counts, frequencies, max_count)
    distortions = [
        distortion
        for minor_count in range(first_count, first_count + _MAX_DISTORTED_CLASS_COUNT)
        if (distortion := _extrapolate_class(observed, neutral, minor_count))
    ]
    if not (depleted := [index for index, item in enumerate(distortions) if item.is_significant(-1)]):
        has_excess = first_count == 1 and distortions and distortions[0].is_significant(1)
        return distortions[0] if has_excess else None
    index = depleted[-1]
    while index + 1 < len(distortions) and distortions[index + 1].is_significant(-1, _MIN_TAPER_Z_SCORE):
        index += 1
    return distortions[index]


def _compute_neutral_spectrum(total_counts: Ints, frequencies: Ints, max_count: int) -> Floats:
    """Return the folded equilibrium spectrum to ``max_count``, of ``frequencies`` SNPs at each total count."""
    minor_counts, other_counts = (
        np.arange(1, max_count + 1)[:, None],
        total_counts - np.arange(1, max_count + 1)[:, None],
    )
    weights = frequencies / (special.digamma(total_counts) + np.euler_gamma)
    multiplicities = (np.sign(other_counts - minor_counts) + 1) / 2
    return np.append(0, (multiplicities * (1 / minor_counts + 1 / np.maximum(other_counts, 1))) @ weights)


def _extrapolate_class(observed: Ints, neutral: Floats, minor_count: int) -> ClassDistortion | None:
    """Predict ``observed[minor_count]`` from the next classes, by Poisson regression on a power of the count.

    ``neutral``, indexed like ``observed``, is the offset. Return None if there are too few classes or SNPs.
    """
    classes = np.arange(minor_count + 1, min(minor_count + 1 + _MAX_REFERENCE_CLASSES, len(neutral)))
    if np.count_nonzero(observed[classes]) < _MIN_REFERENCE_CLASSES or observed[classes].sum() < _MIN_REFERENCE_SNPS:
        return None
    predictors = np.column_stack([np.ones(len(classes)), np.log(classes / minor_count)])
    coefficients = np.array([math.log(observed[classes].sum() / neutral[classes].sum()), 0])
    for _ in range(_NEWTON_ITERATION_COUNT):
        means = neutral[classes] * np.exp(predictors @ coefficients)
        covariance = np.linalg.inv(predictors.T * means @ predictors)
        coefficients += np.clip(covariance @ predictors.T @ (observed[classes] - means), -1, 1)
    expected = neutral[minor_count] * math.exp(coefficients[0])
    count = observed[minor_count] + 0.5
    z_score = math.log(count / expected) / math.sqrt(2 / (count + expected) + covariance[0, 0] + _POWER_LAW_SD**2)
    return ClassDistortion(minor_count, int(observed[minor_count]), expected, z_score)


def detect_inbreeding(allele_counts: Ints, called_counts: Ints) -> float | None:
    """Return one sample's inbreeding coefficient (FIS) if it shows a clear excess of homozygotes, and otherwise None.

    Both arrays have shape (SNP, individual), and only diploid calls are used. The SNPs must be unlinked.
    """
    is_diploid = called_counts == 2
    if np.count_nonzero(is_diploid.any(axis=0)) < _MIN_INDIVIDUALS:
        return None
    copies, alleles = 2.0 * is_diploid.sum(axis=1), (allele_counts * is_diploid).sum(axis=1, dtype=np.float64)
    expected = alleles * (copies - alleles) / np.maximum(copies - 1, 1)  # heterozygotes, given the allele counts
    deficits = expected - (is_diploid & (allele_counts == 1)).sum(axis=1)
    min_deficit = max(_MIN_INBREEDING * expected.sum(), _MIN_INBREEDING_Z_SCORE * math.sqrt(deficits @ deficits))
    return float(deficits.sum() / expected.sum()) if deficits.sum() > min_deficit else None


def sample_one_copy(
    allele_counts: Ints, called_counts: Ints, is_selected: Flags, rng: np.random.Generator
) -> tuple[Ints, Ints]:
    """Return the counts, of shape (SNP, individual), with one random gene copy of each ``is_selected`` individual."""
    is_reduced = is_selected & (called_counts == 2)
    drawn = allele_counts > rng.integers(2, size=allele_counts.shape, dtype=np.uint8)
    return np.where(is_reduced, drawn, allele_counts), np.where(is_reduced, 1, called_counts)
