"""Temporal estimators of F, the drift variance between two samples in units of p(1 - p).

Each estimator returns two or four terms of shape (line, SNP). With each term summed over SNPs, F is first / second,
times third / fourth if present, so windows and jackknife blocks need only sums. Under sampling plan I the sampled
individuals also reproduce; under plan II they do not.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from sewall.core import Flags, Floats
from sewall.selection.endpoints import SampleReads

MAX_DRIFT_VARIANCE = 0.999  # an estimate of F can exceed 1

Terms = tuple[Floats, ...]


@dataclass(frozen=True, eq=False)
class SamplePair:
    """Two samples of each line, and the rule that selects the SNPs to compare them at.

    Attributes
    ----------
    first, last
        The two samples.
    census
        Individuals in each line; used under plan I only.
    ploidy
        1 or 2.
    is_common
        Whether a SNP is common over all samples, which excludes sequencing errors; of shape (SNP,).
    min_frequency
        If not None, replaces ``is_common``: the first sample must be polymorphic, with at least this minor allele
        frequency.
    """

    first: SampleReads
    last: SampleReads
    census: float
    ploidy: int
    is_common: Flags
    min_frequency: float | None = None

    @functools.cached_property
    def is_used(self) -> Flags:
        """Whether a line and SNP enter the sums, of shape (line, SNP)."""
        x = self.first.frequency
        has_reads = self.first.has_reads & self.last.has_reads
        if self.min_frequency is None:
            return has_reads & self.is_common
        return has_reads & (x > 0) & (x < 1) & (x >= self.min_frequency) & (x <= 1 - self.min_frequency)

    @functools.cached_property
    def squared_change(self) -> Floats:
        return (self.first.frequency - self.last.frequency) ** 2

    @functools.cached_property
    def heterozygosity(self) -> Floats:
        """Half the probability that one read from each sample carry different alleles; its expectation is p(1 - p)."""
        x, y = self.first.frequency, self.last.frequency
        return (x + y) / 2 - x * y


def _compute_waples_terms(pair: SamplePair, *, is_plan_one: bool) -> Terms:
    """Return the terms of the estimator of Waples (1989)."""
    is_polymorphic = 1.0 * (pair.heterozygosity > 0)
    sampling_variance = pair.first.inverse_coverage + pair.last.inverse_coverage - is_plan_one / pair.census
    standardised_variance = pair.squared_change / np.maximum(pair.heterozygosity, 1e-30)
    return is_polymorphic * (standardised_variance - sampling_variance), is_polymorphic


def _compute_jorde_ryman_terms(pair: SamplePair, *, is_plan_one: bool) -> Terms:
    """Return the terms of the estimator of Jorde and Ryman (2007)."""
    d = pair.squared_change
    n = 1 / (pair.first.inverse_coverage + pair.last.inverse_coverage)
    b = pair.heterozygosity - d / 4
    sampled_fraction = is_plan_one * n / pair.census
    return (
        d * (n - 0.25 + sampled_fraction / 4) + b * (sampled_fraction - 1),
        b * n,
        4 * b,
        (4 * b + d) * (1 - pair.last.inverse_coverage),
    )


def _compute_jonas_terms(pair: SamplePair, *, is_plan_one: bool) -> Terms:
    """Return the terms of the estimator of Jónás et al. (2016), which accounts for pooling."""
    sampling_variance = pair.first.sampling_variance + pair.last.sampling_variance - is_plan_one / pair.census
    squared_change = pair.squared_change * (1 - is_plan_one / (pair.ploidy * pair.census))
    numerator = squared_change - pair.heterozygosity * sampling_variance
    return numerator, pair.heterozygosity * (1 - pair.last.sampling_variance)


def _compute_poolseq_terms(pair: SamplePair, *, is_two_step: bool, is_plan_one: bool) -> Terms:
    """Return the terms of poolSeq's ``P.alt`` estimators. ``is_two_step`` adds pooling to sequencing."""

    def compute_sampling_variance(reads: SampleReads) -> Floats:
        relative_variance = reads.sampling_variance if is_two_step else reads.inverse_coverage
        if is_plan_one:  # the pool is drawn without replacement
            relative_variance = relative_variance - (1 / pair.ploidy - 1 / reads.pool_copies) / (pair.census - 1)
        return reads.frequency * (1 - reads.frequency) * relative_variance

    x = pair.first.frequency
    numerator = pair.squared_change - compute_sampling_variance(pair.first) - compute_sampling_variance(pair.last)
    return numerator, x * (1 - x)


def compute_between_line_terms(pair: SamplePair, *, first_drift_variance: float | None = None) -> Terms:
    """Return the terms of F per line from the endpoints of two lines, both of which have drifted.

    They are assumed to have drifted equally, unless ``first_drift_variance`` gives the F of the first.
    """
    sampling_variance = pair.first.sampling_variance + pair.last.sampling_variance
    if first_drift_variance is None:
        numerator = pair.squared_change - pair.heterozygosity * sampling_variance
        return numerator, pair.heterozygosity * (2 - sampling_variance)
    explained_variance = sampling_variance + first_drift_variance * (1 - pair.first.sampling_variance)
    numerator = pair.squared_change - pair.heterozygosity * explained_variance
    return numerator, pair.heterozygosity * (1 - pair.last.sampling_variance)


Estimator = Callable[[SamplePair], Terms]

ESTIMATORS: dict[str, Estimator] = {  # keyed by poolSeq's names
    "P.planI": functools.partial(_compute_jonas_terms, is_plan_one=True),
    "P.planII": functools.partial(_compute_jonas_terms, is_plan_one=False),
    "JR.planI": functools.partial(_compute_jorde_ryman_terms, is_plan_one=True),
    "JR.planII": functools.partial(_compute_jorde_ryman_terms, is_plan_one=False),
    "W.planI": functools.partial(_compute_waples_terms, is_plan_one=True),
    "W.planII": functools.partial(_compute_waples_terms, is_plan_one=False),
    "P.alt.1step.planII": functools.partial(_compute_poolseq_terms, is_two_step=False, is_plan_one=False),
    "P.alt.2step.planI": functools.partial(_compute_poolseq_terms, is_two_step=True, is_plan_one=True),
    "P.alt.2step.planII": functools.partial(_compute_poolseq_terms, is_two_step=True, is_plan_one=False),
}


def requires_census(method: str) -> bool:
    """Return whether the estimator ``method`` assumes plan I."""
    return method.endswith("planI")


def combine_terms(sums: Floats) -> Floats:
    """Return F from ``sums`` of shape (term, ...); NaN where no SNP was used."""
    numerator = sums[::2].prod(axis=0)
    denominator = sums[1::2].prod(axis=0)
    return np.asarray(numerator / np.where(denominator > 0, denominator, np.nan))
