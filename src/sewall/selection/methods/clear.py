"""CLEAR (Iranmehr et al. 2017): the likelihood of selection in a Wright-Fisher hidden Markov model.

CLEAR's prior on the initial frequency is uniform. It pulls the initial frequency of a rare allele upward, so that the
allele appears to decline. The statistic and its estimate of s keep that prior. The p-values and confidence intervals
use a prior that is flat in the logit, and thus invariant under selection. The estimate of Ne uses the frequency
spectrum of the first samples.
"""

import functools
import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from sewall.core import Floats, Ints, split_into_batches
from sewall.selection.experiment import Experiment, Outcome, Scorer
from sewall.selection.methods.hmm import DualPrecisionArray, Emissions, build_traversal, compute_log_likelihoods
from sewall.selection.methods.profiles import LikelihoodProfiles
from sewall.selection.methods.samples import UniqueSamples
from sewall.selection.methods.wright_fisher import (
    DOMINANCE_RANGE,
    MAX_LOG_FITNESS,
    build_angle_grid,
    build_frequency_grid,
    compute_transition_matrix,
)
from sewall.selection.p_values import compute_chi_square_log_p
from sewall.selection.trend import approximate_s

UNIFORM_PRIOR, FLAT_LOGIT_PRIOR = range(2)  # indices of the priors on the initial frequency

_STATE_COUNTS = np.array([32, 48, 64, 96, 128, 192, 256])
_DOMINANCE_GRID = np.linspace(*DOMINANCE_RANGE, 11)
_LOG_LIKELIHOOD_DROP = 3.841458820694124 / 2  # at the bounds of a 95 % confidence interval
_MAX_BATCH_ELEMENT_COUNT = 2**23  # SNPs x samples x states
_TRANSITION_CACHE_BYTES = 2**27  # per grid
_MIXTURE_COMPONENT_COUNT = 40
_MIN_COPY_COUNT, _MAX_COPY_COUNT = 4.0, 1e7


def build_scorer(experiment: Experiment, seed: int) -> Scorer:
    """Build a deterministic scorer of ``statistic``, ``log_p``, ``s`` and, if the dominance is NaN, ``h``."""
    fitter = _BatchFitter(experiment)
    if math.isnan(experiment.dominance) and experiment.ploidy > 1:
        return functools.partial(fitter.fit_snps, _fit_selection_and_dominance, ("statistic", "log_p", "s", "h"))
    return functools.partial(fitter.fit_snps, _fit_selection, ("statistic", "log_p", "s"))


def estimate_intervals(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Return ``s`` and its 95 % profile likelihood interval, ``s_low`` to ``s_high``, each of shape (SNP,).

    A dominance of NaN is taken as 0.5. An unbounded side of the interval is -1 or infinite.
    """
    return _BatchFitter(experiment).fit_snps(_fit_interval, ("s", "s_low", "s_high"), allele_counts, coverage)


def compute_log_likelihood(
    experiment: Experiment, allele_counts: Ints, coverage: Ints, s: float, prior_index: int = UNIFORM_PRIOR
) -> Floats:
    """Return each SNP's log likelihood at ``s``, relative to that of its samples at their observed frequencies."""

    def evaluate_batch(batch: _SnpBatch) -> tuple[Floats]:
        snps = np.arange(len(batch.initial_nodes))
        return (batch.compute_log_likelihoods(s, batch.chain.dominance, snps)[:, prior_index],)

    return _BatchFitter(experiment).fit_snps(evaluate_batch, ("value",), allele_counts, coverage)["value"]


def estimate_drift_copies(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> float:
    """Return the maximum-likelihood ploidy times Ne, common to all lines, under neutrality; infinite without drift."""
    from scipy.optimize import minimize_scalar

    spectrum = _fit_initial_spectrum(experiment, allele_counts, coverage)

    def evaluate_neutral(batch: _SnpBatch) -> tuple[Floats]:
        chain, snps = batch.chain, np.arange(len(batch.initial_nodes))
        prior = spectrum[None] @ _build_mixture_components(chain.state_count)
        transitions = chain.get_transitions(0.0, 0.5)
        return (compute_log_likelihoods(chain.traversal, batch.emissions, snps, transitions, prior)[:, 0],)

    def compute_cost(log_copies: float) -> float:
        drift_copies = np.full(len(experiment.time_point_counts), math.exp(log_copies))
        fitter = _BatchFitter(experiment._replace(drift_copies=drift_copies))
        return -float(np.nansum(fitter.fit_snps(evaluate_neutral, ("value",), allele_counts, coverage)["value"]))

    bounds = math.log(_MIN_COPY_COUNT), math.log(_MAX_COPY_COUNT)
    optimum = minimize_scalar(compute_cost, bounds=bounds, method="bounded", options={"xatol": 0.005})
    return math.exp(optimum.x) if optimum.fun < compute_cost(bounds[1]) - 0.01 else math.inf


def _fit_initial_spectrum(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Floats:
    """Fit the mixture weights of the initial frequency spectrum to the first samples, by expectation-maximisation.

    A misspecified prior would bias the estimate of drift in either direction.
    """
    samples, state_count = UniqueSamples.from_experiment(experiment), 64
    founder_columns = np.unique(samples.experiment.columns[:, 0])
    has_counted_allele = allele_counts[:, samples.columns].any(axis=1)
    is_polymorphic = has_counted_allele & (allele_counts < coverage)[:, samples.columns].any(axis=1)
    frequencies, depths = (
        values[:, founder_columns]
        for values in samples.compute_frequencies(allele_counts[is_polymorphic], coverage[is_polymorphic])
    )
    emissions = Emissions.from_frequencies(frequencies, np.minimum(depths, 400), build_frequency_grid(state_count))
    likelihoods = emissions.table.double @ _build_mixture_components(state_count).T
    counts = np.bincount(emissions.rows.ravel())
    weights = np.ones(_MIXTURE_COMPONENT_COUNT)
    for _ in range(200):
        weights = weights * ((counts / (likelihoods @ weights)) @ likelihoods) + 0.01
    return np.asarray(weights / weights.sum())


def _build_mixture_components(state_count: int) -> Floats:
    """Return smooth distributions of the initial frequency, evenly spaced in angle, of shape (component, state)."""
    distances = np.subtract.outer(build_angle_grid(_MIXTURE_COMPONENT_COUNT), build_angle_grid(state_count))
    components = np.exp(-((distances / 0.08) ** 2) / 2) * _build_priors(state_count, 0)[UNIFORM_PRIOR]
    return np.asarray(components / components.sum(axis=1, keepdims=True))


class _MarkovChain:
    """The Wright-Fisher chain on a grid of ``state_count`` frequencies.

    It is evaluated at integer nodes from ``-max_node`` to ``max_node``, whose values of s are densest near 0.
    """

    def __init__(self, experiment: Experiment, state_count: int) -> None:
        self.traversal, self._intervals = build_traversal(experiment)
        self.state_count, self._ploidy = state_count, experiment.ploidy
        self.dominance = 0.5 if math.isnan(experiment.dominance) else experiment.dominance
        self.priors = _build_priors(state_count)
        duration = max(
            np.ptp(row[:time_point_count])
            for row, time_point_count in zip(experiment.generations, experiment.time_point_counts, strict=True)
        )
        self._node_spacing = 0.12 * math.sqrt(48 / state_count)
        self._fitness_scale = min(4 * experiment.ploidy / duration, 1.0)
        self.max_node = math.ceil(self.convert_to_node(np.array(MAX_LOG_FITNESS))) + 1
        cache_size = max(8, _TRANSITION_CACHE_BYTES // (12 * len(self._intervals) * state_count**2))
        self.get_transitions = functools.lru_cache(cache_size)(self._compute_transitions)

    def convert_to_node(self, log_fitness: Floats) -> Floats:
        return np.asarray(np.arcsinh(log_fitness / self._fitness_scale) / self._node_spacing)

    def convert_to_s(self, node: Floats) -> Floats:
        return np.asarray(np.expm1(self._fitness_scale * np.sinh(self._node_spacing * node)))

    def _compute_transitions(self, s: float, h: float) -> DualPrecisionArray:
        """Return the backward transition matrices, of shape (interval, state after, state before)."""
        matrices = [
            compute_transition_matrix(self.state_count, *interval, s, h, self._ploidy).T for interval in self._intervals
        ]
        return DualPrecisionArray.from_array(np.stack(matrices))


def _build_priors(state_count: int, boundary_mass: float = 1 / 800) -> Floats:
    """Return the two priors as end-corrected trapezium weights, of shape (prior, state).

    ``boundary_mass`` is the extra mass that CLEAR's 401 states put on each boundary, relative to a continuous uniform
    distribution.
    """
    cell_width = math.pi / (state_count - 1)
    sines = np.sin(build_angle_grid(state_count)[1:-1])
    priors = np.empty((2, state_count))
    priors[UNIFORM_PRIOR, 1:-1] = cell_width * sines / 2
    priors[UNIFORM_PRIOR, [0, -1]] = cell_width**2 / 24 + boundary_mass
    priors[UNIFORM_PRIOR] /= priors[UNIFORM_PRIOR].sum()
    priors[FLAT_LOGIT_PRIOR, 1:-1] = 2 * cell_width / sines
    priors[FLAT_LOGIT_PRIOR, [0, -1]] = 1e5
    priors[FLAT_LOGIT_PRIOR, [1, -2]] *= 13 / 12
    return priors


@dataclass(frozen=True, eq=False)
class _SnpBatch:
    """SNPs that are fitted on the same grid."""

    chain: _MarkovChain
    emissions: Emissions
    initial_nodes: Floats  # (SNP,); starting points of the search over s

    def compute_log_likelihoods(self, s: float, h: float, snps: Ints) -> Floats:
        """Return the log likelihoods of ``snps`` at ``s`` and ``h``, of shape (SNP, prior)."""
        return compute_log_likelihoods(
            self.chain.traversal, self.emissions, snps, self.chain.get_transitions(s, h), self.chain.priors
        )

    def build_profiles(self, h: float) -> LikelihoodProfiles:
        """Return the lazily evaluated log likelihood curves over s, at the dominance ``h``."""

        def evaluate_node(node: int, snps: Ints) -> Floats:
            return self.compute_log_likelihoods(float(self.chain.convert_to_s(np.array(node))), h, snps)

        return LikelihoodProfiles(evaluate_node, len(self.initial_nodes), len(self.chain.priors), self.chain.max_node)


class _BatchFitter:
    """Fits SNPs in batches, each SNP on the coarsest grid that its coverage allows."""

    def __init__(self, experiment: Experiment) -> None:
        self._experiment = experiment
        self._samples = UniqueSamples.from_experiment(experiment)
        self._get_chain = functools.cache(functools.partial(_MarkovChain, self._samples.experiment))
        self._drift_precision = max(
            copy_count / max(generation_count, 1) for generation_count, copy_count in build_traversal(experiment)[1]
        )

    def fit_snps(
        self,
        fit_batch: Callable[[_SnpBatch], tuple[Floats, ...]],
        column_names: tuple[str, ...],
        allele_counts: Ints,
        coverage: Ints,
    ) -> Outcome:
        """Apply ``fit_batch``, which returns one array per column name, to all batches. Uninformative SNPs get NaN."""
        results = np.full((len(column_names), len(allele_counts)), np.nan)
        for snps, batch in self._iter_batches(allele_counts, coverage):
            results[:, snps] = fit_batch(batch)
        return dict(zip(column_names, results, strict=True))

    def _iter_batches(self, allele_counts: Ints, coverage: Ints) -> Iterator[tuple[Ints, _SnpBatch]]:
        """Yield the row indices and the batch of each group of SNPs that are informative about s."""
        frequencies, depths = self._samples.compute_frequencies(allele_counts, coverage)
        max_depths = depths.max(axis=1)
        # The cell width must resolve the hidden frequency's posterior, but need not be far finer than the reads.
        precision = np.minimum(max_depths + 2 * self._drift_precision, 150 * max_depths)
        levels = np.searchsorted(_STATE_COUNTS[:-1] - 1, math.pi * np.sqrt(precision) / 1.4)
        initial_log_fitness = np.log1p(approximate_s(self._experiment, allele_counts, coverage))
        for level in np.unique(levels):
            chain = self._get_chain(int(_STATE_COUNTS[level]))
            level_snps = np.flatnonzero((levels == level) & ~np.isnan(initial_log_fitness))
            batch_size = max(1, _MAX_BATCH_ELEMENT_COUNT // (chain.state_count * depths.shape[1]))
            for batch in split_into_batches(len(level_snps), batch_size):
                snps, grid = level_snps[batch], build_frequency_grid(chain.state_count)
                capped_depths = np.minimum(depths[snps], self._compute_max_depth(chain.state_count))
                emissions = Emissions.from_frequencies(frequencies[snps], capped_depths, grid)
                yield snps, _SnpBatch(chain, emissions, chain.convert_to_node(initial_log_fitness[snps]))

    def _compute_max_depth(self, state_count: int) -> float:
        """Return the cap on effective depth. It is lower where drift is finer than a cell, to mask rounding."""
        cell_width = math.pi / (state_count - 1)
        return (1.4 / cell_width) ** 2 if self._drift_precision * cell_width**2 < 1.5 else (0.4 / cell_width) ** 2


def _maximise_profiles(batch: _SnpBatch, h: float) -> tuple[Floats, Floats]:
    """Return the maximising node and the likelihood ratio statistic, each of shape (prior, SNP)."""
    profiles = batch.build_profiles(h)
    snps = np.arange(len(batch.initial_nodes))
    nodes, ratios = np.empty((2, 2, len(snps)))
    for prior in (UNIFORM_PRIOR, FLAT_LOGIT_PRIOR):
        node, max_log_likelihood = profiles.find_maximum(batch.initial_nodes, prior)
        ratio = 2 * (max_log_likelihood - profiles.evaluate_nodes(snps, np.zeros_like(snps), prior))
        nodes[prior] = np.where(ratio > 0, node, 0)
        ratios[prior] = np.maximum(ratio, 0)
    return nodes, ratios


def _fit_selection(batch: _SnpBatch) -> tuple[Floats, ...]:
    """Return the statistic, the log p-value and s at the chain's dominance."""
    nodes, ratios = _maximise_profiles(batch, batch.chain.dominance)
    return (
        ratios[UNIFORM_PRIOR],
        compute_chi_square_log_p(ratios[FLAT_LOGIT_PRIOR]),
        batch.chain.convert_to_s(nodes[UNIFORM_PRIOR]),
    )


def _fit_selection_and_dominance(batch: _SnpBatch) -> tuple[Floats, ...]:
    """Return the statistic, the log p-value, s and h, by parabolic interpolation on ``_DOMINANCE_GRID``."""
    # Both arrays have shape (dominance, prior, SNP).
    nodes, ratios = np.stack([_maximise_profiles(batch, float(h)) for h in _DOMINANCE_GRID], axis=1)
    centre_index = np.clip(ratios.argmax(axis=0), 1, len(_DOMINANCE_GRID) - 2)
    neighbour_indices = centre_index + np.arange(-1, 2)[:, None, None]
    low, mid, high = neighbour_ratios = np.take_along_axis(ratios, neighbour_indices, axis=0)
    offset = np.clip((high - low) / np.maximum(2 * (2 * mid - low - high), 1e-9), -1, 1)
    weights = np.stack([offset * (offset - 1) / 2, 1 - offset**2, offset * (offset + 1) / 2])
    ratio = (weights * neighbour_ratios).sum(axis=0)
    node = (weights * np.take_along_axis(nodes, neighbour_indices, axis=0)).sum(axis=0)
    h = _DOMINANCE_GRID[centre_index] + offset * (_DOMINANCE_GRID[1] - _DOMINANCE_GRID[0])
    return (
        ratio[UNIFORM_PRIOR],
        compute_chi_square_log_p(ratio[FLAT_LOGIT_PRIOR], 2),
        batch.chain.convert_to_s(node[UNIFORM_PRIOR]),
        h[UNIFORM_PRIOR],
    )


def _fit_interval(batch: _SnpBatch) -> tuple[Floats, ...]:
    """Return s and its lower and upper bounds under the flat-logit prior."""
    profiles = batch.build_profiles(batch.chain.dominance)
    node, max_log_likelihood = profiles.find_maximum(batch.initial_nodes, FLAT_LOGIT_PRIOR)
    low, high = (
        profiles.find_crossing(node, max_log_likelihood - _LOG_LIKELIHOOD_DROP, direction, FLAT_LOGIT_PRIOR)
        for direction in (-1, 1)
    )
    return batch.chain.convert_to_s(node), batch.chain.convert_to_s(low), batch.chain.convert_to_s(high)
