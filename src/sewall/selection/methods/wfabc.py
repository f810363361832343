"""WFABC (Foll et al. 2015): the posterior distribution of s for one line, by rejection ABC.

SNPs with similar initial frequency and coverage share a reference table. Rejection is run once on a lattice of the two
summary statistics, and each SNP's posterior is interpolated from that lattice.
"""

import functools
import math
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.abc import GenerativeModel, JointPrior, Prior, StatisticScaler, TableBlock, find_nearest
from sewall.core import Floats, Ints, Workers, create_generator, kernel
from sewall.data import ParameterValues
from sewall.selection.experiment import Experiment, Outcome, Scorer
from sewall.selection.methods.samples import UniqueSamples
from sewall.selection.methods.trajectories import (
    classify_depth,
    classify_start,
    compute_class_depth,
    draw_initial_frequencies,
    group_rows,
    simulate_frequencies,
)

SIMULATION_COUNT, ACCEPTED_COUNT = 20_000, 200

_MAX_LOGIT_SHIFT, _MAX_ABS_S = 10, 0.9  # the prior on s extends to the smaller of the two
_LATTICE_QUANTILES = np.linspace(0, 1, 21)  # of each summary statistic
_NE_CLASSES_PER_DOUBLING = 4  # lines in one Ne class share reference tables


@dataclass(frozen=True)
class _SnpClass:
    """The cache key of a reference table: all that the table depends on except the seed."""

    times: tuple[int, ...]
    copy_count: float
    ploidy: int
    dominance: float | None  # None draws it uniformly from 0 to 1
    start_class: int
    depth_class: int

    @property
    def model(self) -> GenerativeModel:
        max_abs_s = min(_MAX_LOGIT_SHIFT * self.ploidy / self.times[-1], _MAX_ABS_S)
        h = Prior("uniform", 0, 1) if self.dominance is None else Prior.from_constant(self.dominance)
        return GenerativeModel(
            name="WFABC",
            priors=JointPrior({"s": Prior("uniform", -max_abs_s, max_abs_s), "h": h}),
            simulate=self._simulate_statistics,
        )

    def _simulate_statistics(self, values: ParameterValues, row_count: int, rng: np.random.Generator) -> Floats:
        """Simulate summary statistics of shape (row, 2), conditional on the first sample's frequency."""
        times = np.array(self.times)
        depth = compute_class_depth(self.depth_class)
        first_frequencies = draw_initial_frequencies(self.start_class, row_count, rng)
        initial_frequencies = rng.beta(first_frequencies * depth + 0.5, (1 - first_frequencies) * depth + 0.5)
        s, h = np.array([values["s"], values["h"]])
        frequencies = simulate_frequencies(initial_frequencies, s, h, times, self.copy_count, self.ploidy, depth, rng)
        frequencies[:, 0] = first_frequencies
        return compute_statistics(times, frequencies, np.full(frequencies.shape, float(depth)))


@dataclass(frozen=True, eq=False)
class _PosteriorLattice:
    """Posterior summaries of s on a lattice of the two summary statistics."""

    axes: list[Floats]  # lattice coordinates of each statistic
    posteriors: Floats  # (2, first statistic, second statistic): the mean of s, and P(s > 0)

    def interpolate_posterior(self, observed: Floats) -> Floats:
        """Return the posterior mean and P(s > 0), of shape (2, SNP), at ``observed`` statistics of shape (SNP, 2)."""
        from scipy.ndimage import map_coordinates

        coordinates = [np.interp(x, axis, np.arange(len(axis))) for x, axis in zip(observed.T, self.axes, strict=True)]
        return np.array([map_coordinates(values, coordinates, order=1, mode="nearest") for values in self.posteriors])


def build_scorer(experiment: Experiment, seed: int) -> Scorer:
    """Build a scorer of one line, with the columns ``s`` (posterior mean), ``statistic`` (absolute s) and ``log_p``."""
    samples = UniqueSamples.from_experiment(experiment)
    copy_count = float(
        np.exp2(np.rint(_NE_CLASSES_PER_DOUBLING * np.log2(experiment.drift_copies[0])) / _NE_CLASSES_PER_DOUBLING)
    )
    dominance = None if math.isnan(experiment.dominance) else experiment.dominance

    def score_snps(allele_counts: Ints, coverage: Ints) -> Outcome:
        frequencies, depths = samples.compute_frequencies(allele_counts, coverage)
        has_reads = depths > 0
        s, positive_fraction = np.full((2, len(frequencies)), np.nan)
        snps = np.flatnonzero(
            (has_reads.sum(axis=1) > 1) & frequencies.any(axis=1) & (has_reads & (frequencies < 1)).any(axis=1)
        )
        frequencies = frequencies[snps]
        depths = depths[snps]
        has_reads = has_reads[snps]
        first_indices = has_reads.argmax(axis=1)
        stop_indices = has_reads.shape[1] - has_reads[:, ::-1].argmax(axis=1)
        start_classes = classify_start(frequencies[np.arange(len(snps)), first_indices])
        observed = compute_statistics(samples.times, frequencies, depths)
        for (first, stop, *classes), rows in group_rows(
            first_indices, stop_indices, start_classes, classify_depth(depths)
        ):
            times = tuple((samples.times[first:stop] - samples.times[first]).tolist())
            lattice = _build_lattice(_SnpClass(times, copy_count, experiment.ploidy, dominance, *classes), seed)
            s[snps[rows]], positive_fraction[snps[rows]] = lattice.interpolate_posterior(observed[rows])
        opposite_sign_count = ACCEPTED_COUNT * np.minimum(positive_fraction, 1 - positive_fraction)
        return {"statistic": np.abs(s), "log_p": np.log((2 * opposite_sign_count + 1) / (ACCEPTED_COUNT + 1)), "s": s}

    return score_snps


@functools.lru_cache(maxsize=4096)
def _build_lattice(snp_class: _SnpClass, seed: int) -> _PosteriorLattice:
    """Simulate the reference table of ``snp_class``, and summarise the accepted rows at each lattice node."""
    model = snp_class.model
    rng = create_generator(seed, "wfabc", snp_class.start_class, snp_class.depth_class)
    values = model.sample_parameters(rng, SIMULATION_COUNT)
    simulated = model.simulate(values, SIMULATION_COUNT, rng).T
    s = np.asarray(values["s"])
    axes = [np.unique(np.quantile(statistic, _LATTICE_QUANTILES)) for statistic in simulated]
    nodes = np.array(np.meshgrid(*axes, indexing="ij"))
    table = TableBlock(pl.repeat(model.name, SIMULATION_COUNT, eager=True), simulated, s[None])
    identity_scaler = StatisticScaler(np.zeros(2), np.ones(2))
    accepted = s[find_nearest([table], nodes.reshape(2, -1), identity_scaler, ACCEPTED_COUNT, Workers()).row_indices]
    return _PosteriorLattice(axes, np.stack([accepted, accepted > 0]).mean(axis=2).reshape(nodes.shape))


def compute_statistics(times: Ints, frequencies: Floats, depths: Floats) -> Floats:
    """Return Jorde and Ryman's Fs', summed separately over intervals of increase and of decrease, of shape (SNP, 2).

    ``frequencies`` and ``depths`` have shape (SNP, time).
    """
    sums = np.zeros((len(frequencies), 2))
    _sum_changes(times, frequencies, depths, sums)
    return sums


@kernel
def _sum_changes(times: Ints, frequencies: Floats, depths: Floats, sums: Floats) -> None:
    """Add each interval's Fs' per generation to ``sums[snp]``: at index 0 for an increase, and 1 for a decrease."""
    for snp in range(len(sums)):
        previous = -1
        for sample in range(len(times)):
            if depths[snp, sample]:
                x, y = frequencies[snp, previous], frequencies[snp, sample]
                if previous >= 0 and x != y:
                    depth = max(depths[snp, sample], 2)
                    sampling_variance = (1 / max(depths[snp, previous], 2) + 1 / depth) / 2
                    fs = 4 * (x - y) ** 2 / ((x + y) * (2 - x - y))
                    scale = (times[sample] - times[previous]) * (1 + fs / 4) * (1 - 1 / depth)
                    sums[snp, int(y < x)] += (fs * (1 - sampling_variance / 2) - 2 * sampling_variance) / scale
                previous = sample
