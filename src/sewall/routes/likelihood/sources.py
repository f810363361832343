"""The expected novelty statistics of a gene copy from each kind of source, as a mixture of Gaussian components.

A copy from a sampled population has that sample's statistics. A copy from a relative that parted ``drift`` earlier
(in units of twice the size) escaped coalescence with the ``k`` ancestors of the copies that it is compared with, so
its novelty is higher by the factor ``1 + k * drift``. An unsampled ancestor of sampled populations lies between its
own source and them. Each continuous parameter is covered by a few cells, within which the expectation is linear.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import numpy as np

from sewall.abc import Prior
from sewall.core import Floats, create_generator
from sewall.data import Snps
from sewall.routes.config import RoutesConfig
from sewall.routes.invasion import Invasion
from sewall.routes.likelihood.novelty import NoveltyStatistics, Sample
from sewall.routes.site_data import SiteData

TOLERANCE_COUNT = 4  # of one source; the first is the cell of its drift, and the second that of its gain

_CELL_OVERLAP = 1.4  # widens the cells, so that their mixture is smooth
_DIVERGENCE_CELL_COUNT = 5
# Prior probability, mean and standard deviation of a native source's drift from its sample, over min_divergence.
_SISTER_CELLS = ((0.8, 0.0, 0.1), (0.2, 0.4, 0.25))
# Likewise for the ratio of an unsampled lineage's own drift to its divergence.
_LINEAGE_DRIFT_CELLS = ((0.2, 0.4, 0.2), (0.6, 1.0, 0.35), (0.2, 3.0, 1.5))
# Likewise for the fraction of an introduced source's own drift that later gene flow has reversed.
_GENE_FLOW_CELL = (0.25, 0.08, 0.06)
_PRIVATE_RESPONSE_SD = 0.25  # relative; the response of private alleles to drift depends on mutation and on errors
_SHIFT_ERRORS = 0.05, 0.15  # independent relative error of a predicted increase, at order 1 and at higher orders
_INTERPOLATION_ERROR = 0.4
_MIN_OWN_DRIFT = 0.01
_MIN_SHARED_DIVERGENCE_SD = 0.2  # relative; each founding's estimate serves as the prior of the others
_UNBOUNDED = np.tile([-np.inf, np.inf], (TOLERANCE_COUNT, 1))


@functools.lru_cache(maxsize=64)
def divide_prior(prior: Prior, cell_count: int) -> list[tuple[float, float]]:
    """Return the mean and the widened standard deviation of each of ``cell_count`` equally probable cells."""
    cells = np.sort(prior.sample(create_generator(0, "cells"), 2000 * cell_count)).reshape(cell_count, -1)
    return [(float(cell.mean()), _CELL_OVERLAP * float(cell.std())) for cell in cells]


def standardise_bounds(prior: Prior, mean: float, sd: float) -> tuple[float, float]:
    """Return the bounds of ``prior`` in standard deviations from the mean of one of its cells."""
    return ((prior.lower - mean) / sd, (prior.upper - mean) / sd) if sd else (-np.inf, np.inf)


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceComponent:
    """One Gaussian component of the statistics of a gene copy from a source.

    Attributes
    ----------
    weight
        Prior probability among the components of the source.
    mean, errors
        Shape (order, sample): the expected statistics, and their independent standard deviations.
    tolerances
        Shape (``TOLERANCE_COUNT``, order, sample): the change in ``mean`` per standard deviation of each parameter.
    bounds
        Shape (``TOLERANCE_COUNT``, 2): the range of each parameter's prior, in standard deviations.
    coefficients
        Shape (sample,): the linear combination of the samples that is nearest to the source.
    own_drift
        The source's drift from that combination, less the combination's drift from the source.
    sample
        The native sample that the source is, or is related to.
    divergence, fraction
        Mean and standard deviation of the drift of ``sample`` since then, and of a bridgehead's part of its owner's.
    """

    weight: float = 1.0
    mean: Floats
    errors: Floats
    tolerances: Floats
    bounds: Floats = field(default_factory=lambda: _UNBOUNDED)
    coefficients: Floats
    own_drift: float = 0.0
    sample: Sample = ()
    divergence: tuple[float, float] = (0.0, 0.0)
    fraction: tuple[float, float] = (0.0, 0.0)

    def with_bounds(self, parameter_index: int, bounds: tuple[float, float]) -> Self:
        updated = self.bounds.copy()
        updated[parameter_index] = bounds
        return replace(self, bounds=updated)


@dataclass(frozen=True, kw_only=True, eq=False)
class SourceModel:
    """The components of the possible sources of one population.

    Attributes
    ----------
    invasion
        The graph, with the estimates of the earlier foundings.
    references
        The populations that ``statistics`` covers, other than the founded one and its descendants.
    native_samples
        The samples that may stand for each native group.
    relatives
        The native samples to which an unsampled lineage may be most closely related.
    elapsed_generations
        The time from the founding to the last sample.
    ascertainment_tolerance
        The standard deviation of any spurious drift.
    """

    site_data: SiteData
    config: RoutesConfig
    statistics: NoveltyStatistics
    invasion: Invasion
    references: Sequence[str]
    native_samples: dict[str, list[Sample]]
    relatives: Sequence[Sample]
    elapsed_generations: float
    ascertainment_tolerance: float
    _components: dict[str, list[SourceComponent]] = field(default_factory=dict)

    def list_components(self, source: str, invasion: Invasion) -> list[SourceComponent]:
        """Return the components of ``source``, which is a node of the candidate graph ``invasion``."""
        if source not in self._components:
            if source in invasion.lineages:
                components = self._list_lineage_components(source, invasion)
            elif source in invasion.bridgeheads:
                components = self._list_bridgehead_components(source, invasion)
            elif source in self.native_samples:
                components = self._list_native_components(source)
            else:
                components = self._list_introduced_components(source)
            self._components[source] = components
        return self._components[source]

    def list_native_clade(self, sample: Sample, drift: float) -> list[str]:
        """Return the native groups that parted from ``sample`` within its last ``drift``, starting with its own."""
        drifts, groups = self._drifts[self.statistics.get_index(sample)], self.invasion.native_groups
        others = [group for group in groups if drifts[self._get_index(group)] < drift]
        return list(dict.fromkeys([self.site_data.get_group(sample[0]), *others]))

    def label_sample(self, sample: Sample) -> str:
        """Return the name of the population that ``sample`` represents, or else of its site."""
        populations = self.invasion.populations.values()
        return next((population.name for population in populations if population.representatives == sample), sample[0])

    @functools.cached_property
    def _drifts(self) -> Floats:
        return self.statistics.estimate_drifts()

    def _get_index(self, population: str) -> int:
        return self.statistics.get_index(self.invasion.populations[population].representatives)

    def _count_ancestors(self, index: int) -> Floats:
        """Return the lineages, of shape (order, sample), that remain of each sample's copies in sample ``index``."""
        copy_counts, orders = self.statistics.copy_counts, self.statistics.orders[:, None]
        distinct_counts = copy_counts * (1 - (1 - 1 / copy_counts) ** orders)
        return np.asarray(1 / (1 - (1 - 1 / distinct_counts) * np.exp(-self._drifts[:, index] / 2)))

    def _compute_descent(self, ancestor: str) -> Floats:
        """Return the fraction of each sample that descends from the population ``ancestor``."""
        fractions = np.zeros(len(self.statistics.samples))
        for name in self.references:
            fractions[self._get_index(name)] = self.invasion.trace_ancestry(name).get(ancestor, 0)
        return fractions

    @functools.cached_property
    def _native_ancestry(self) -> list[tuple[int, int, float, float]]:
        """Tuples of a sample, a native sample, the fraction of ancestry related to it, and that one's divergence."""
        samples = self.statistics.samples
        is_native = [not self.site_data.sites[sample[0]].first_record for sample in samples]
        terms = [(index, index, 1.0, 0.0) for index in range(len(samples)) if is_native[index]]
        for name in self.references:
            for ancestor, fraction in self.invasion.trace_ancestry(name).items():
                if estimate := self.invasion.estimates.get(ancestor := self.invasion.get_owner(ancestor)):
                    for source in estimate.samples:
                        index, divergence = self._locate_native_source(ancestor, source)
                        terms.append(
                            (self._get_index(name), index, fraction * estimate.proportions[source], divergence)
                        )
        return terms

    def _locate_native_source(self, name: str, source: str) -> tuple[int, float]:
        """Return the sample index and the divergence that were estimated for the native ``source`` of ``name``."""
        estimate = self.invasion.estimates[name]
        sample, samples = estimate.samples[source], self.statistics.samples
        index = samples.index(sample) if sample in samples else self._get_index(self.site_data.get_group(sample[0]))
        return index, float(np.median(estimate.divergence)) if source in self.invasion.lineages else 0.0

    def _compute_native_overlap(self, index: int, drift: float) -> Floats:
        """Return the part of the last ``drift`` of native sample ``index`` that each sample's ancestors shared."""
        overlap = np.zeros(len(self.statistics.samples))
        for column, relative, fraction, divergence in self._native_ancestry:
            overlap[column] += fraction * max(drift - max(self._drifts[index, relative], divergence), 0)
        return overlap

    def _build_relative(self, index: int, overlap: Floats, overlap_sd: Floats, weight: float) -> SourceComponent:
        """Return a relative of sample ``index``, which misses the drift ``overlap`` that it shares with each sample."""
        row, orders = self.statistics.totals[index], self.statistics.orders
        # A sample that has lost its rare alleles understates those of its ancestors, which the gene diversity bounds.
        response = np.maximum(row * self._count_ancestors(index), row[0])
        tolerances = np.zeros((TOLERANCE_COUNT, *row.shape))
        shift, tolerances[0] = (
            response * drifts - drifts @ self.statistics.ascertainment_terms for drifts in (overlap, overlap_sd)
        )
        tolerances[2, 1:] = _PRIVATE_RESPONSE_SD * shift[1:]
        tolerances[3] = self.ascertainment_tolerance * row
        return SourceComponent(
            weight=weight,
            mean=row + shift,
            errors=np.where(orders[:, None] == 1, *_SHIFT_ERRORS) * np.hypot(shift, tolerances[0]),
            tolerances=tolerances,
            coefficients=np.eye(len(overlap))[index],
        )

    def _build_native_relative(self, index: int, drift: float, sd: float, weight: float = 1.0) -> SourceComponent:
        low, middle, high = (self._compute_native_overlap(index, drift + step) for step in (-sd, 0, sd))
        component = self._build_relative(index, middle, (high - low) / 2 if drift else high, weight)
        return replace(component, sample=self.statistics.samples[index], divergence=(drift, sd))

    def _list_native_components(self, group: str) -> list[SourceComponent]:
        samples, scale = self.native_samples[group], self.config.min_divergence
        return [
            self._build_native_relative(
                self.statistics.get_index(sample), scale * mean, scale * sd, weight / len(samples)
            )
            for sample in samples
            for weight, mean, sd in _SISTER_CELLS
        ]

    def _list_introduced_components(self, name: str) -> list[SourceComponent]:
        """Return the population ``name`` as it was at the founding, before its later drift and gene flow."""
        index, descent = self._get_index(name), self._compute_descent(name)
        drifts = [
            self.elapsed_generations / 2 * np.array([1 / mean, min(sd / mean, 1) / mean])
            for mean, sd in divide_prior(self.config.priors["size"], 2)
        ]
        flow_probability, flow_mean, flow_sd = _GENE_FLOW_CELL
        child = self._describe_child(name)
        deviation = self.statistics.totals[index] - child.expected.mean
        # Part of the sample's random deviation from its sources arose later too.
        response = -deviation * (1 - descent) / child.drift

        def build_component(cell: Floats, weight: float) -> SourceComponent:
            mean, sd = cell
            component = self._build_relative(index, mean * descent, sd * descent, weight)
            scale = min(child.drift / (mean + sd), 1)
            component.tolerances[0] += scale * sd * response
            return replace(component, mean=component.mean + scale * mean * response)

        components = [build_component(cell, (1 - flow_probability) / 2) for cell in drifts]
        with_flow = build_component(drifts[0], flow_probability)
        with_flow.tolerances[1] = flow_sd * deviation
        return [*components, replace(with_flow, mean=with_flow.mean + flow_mean * deviation)]

    def _predict_founded(self, name: str) -> SourceComponent:
        """Return the expectation of the population ``name`` given its estimated sources, before its own drift."""
        parts = []
        for source, proportion in self.invasion.estimates[name].proportions.items():
            if source in self.invasion.estimates[name].samples:
                part = self._build_native_relative(*self._locate_native_source(name, source), 0)
            elif source in self.invasion.bridgeheads:
                part = self._predict_founded(self.invasion.get_owner(source))
            else:
                no_overlap = np.zeros(len(self.statistics.samples))
                part = self._build_relative(self._get_index(source), no_overlap, no_overlap, 1)
            parts.append((proportion, part))
        return replace(
            parts[0][1],
            mean=np.sum([proportion * part.mean for proportion, part in parts], axis=0),
            errors=np.sum([proportion * part.errors for proportion, part in parts], axis=0),
            coefficients=np.sum([proportion * part.coefficients for proportion, part in parts], axis=0),
            sample=(),
            divergence=(0.0, 0.0),
        )

    def _list_lineage_components(self, lineage: str, invasion: Invasion) -> list[SourceComponent]:
        """Return a new lineage under its prior, or a shared one as the child that tells most about it estimated it."""
        if not (children := self._collect_children(lineage, invasion)):
            cells = divide_prior(divergence_prior := self.config.divergence_prior, _DIVERGENCE_CELL_COUNT)
            weight = 1 / len(cells) / len(self.relatives)
            return [
                self._build_native_relative(index, *cell, weight).with_bounds(
                    0, standardise_bounds(divergence_prior, *cell)
                )
                for index in map(self.statistics.get_index, self.relatives)
                for cell in cells
            ]
        name = max(children, key=lambda child: child.proportion**2 / child.drift).name
        index, divergence = self._locate_native_source(name, lineage)
        divergence_sd = _CELL_OVERLAP * float(self.invasion.estimates[name].divergence.std())
        prior = self._build_native_relative(
            index, divergence, max(divergence_sd, _MIN_SHARED_DIVERGENCE_SD * divergence)
        )
        return [
            replace(self._condition(prior, children, ratio * divergence, sd / ratio), weight=weight)
            for weight, ratio, sd in _LINEAGE_DRIFT_CELLS
        ]

    def _list_bridgehead_components(self, bridgehead: str, invasion: Invasion) -> list[SourceComponent]:
        children = self._collect_children(bridgehead, invasion)
        owner = next(child for child in children if child.name == invasion.get_owner(bridgehead))
        cells = divide_prior(prior := self.config.priors["bridgehead"], 3)
        return [
            replace(
                self._condition(owner.expected, children, fraction * owner.drift, sd / fraction),
                weight=1 / len(cells),
                fraction=(fraction, sd),
            ).with_bounds(1, standardise_bounds(prior, fraction, sd))
            for fraction, sd in cells
        ]

    def _collect_children(self, node: str, invasion: Invasion) -> list[_Child]:
        """Return the references that the unsampled ``node`` founded."""
        names = dict.fromkeys(map(invasion.get_owner, invasion.find_children(node)))
        return [
            replace(self._describe_child(name), proportion=self.invasion.estimates[name].proportions.get(node, 1.0))
            for name in names
            if name in self.references
        ]

    def _describe_child(self, name: str) -> _Child:
        """Return the population ``name`` as the child of all its sources together."""
        index, expected = self._get_index(name), self._predict_founded(name)
        drift = max(float(np.log(expected.mean[0, index] / self.statistics.diversities[index, index])), 0)
        descent, counts = self._compute_descent(name), self._count_ancestors(index)
        return _Child(name, index, 1.0, drift + _MIN_OWN_DRIFT, expected, descent, counts)

    def _condition(
        self, prior: SourceComponent, children: Sequence[_Child], drift: float, relative_sd: float
    ) -> SourceComponent:
        """Return a node that drifted by ``drift`` from ``prior``, given the samples of the ``children`` it founded."""
        precisions = [
            child.proportion / max(child.drift - drift * child.proportion**2, 0.1 * child.drift) for child in children
        ]
        variance = drift / (1 + drift * np.dot(precisions, [child.proportion for child in children]))
        shift, correction = np.zeros((2, *prior.mean.shape))
        coefficients = prior.coefficients.copy()
        for child, precision in zip(children, precisions, strict=True):
            gain, deviation = variance * precision, self.statistics.totals[child.index] - child.expected.mean
            if not prior.sample:  # a bridgehead is too recent for mutation to replace the alleles that it lost
                fractions = _compute_coalesced_fraction(gain * child.proportion, child.drift, child.ancestor_counts)
                correction += gain * deviation * child.descent * (fractions / fractions[0] - 1)
            elif isinstance(self.site_data.genotypes, Snps):  # with infinite sites, all orders change equally
                correction += gain * (deviation[0] - deviation) * child.descent * child.proportion
            shift += gain * deviation
            coefficients += gain * (np.eye(len(coefficients))[child.index] - child.expected.coefficients)
        tolerances = prior.tolerances * variance / drift  # the children's samples replace the rest of the prior
        tolerances[1] = relative_sd * (shift + correction)
        return replace(
            prior,
            mean=prior.mean + shift + correction,
            errors=np.hypot(prior.errors * variance / drift, _INTERPOLATION_ERROR * correction),
            tolerances=tolerances,
            coefficients=coefficients,
            own_drift=variance - prior.divergence[0],
        )


@dataclass(frozen=True, eq=False)
class _Child:
    """A sampled population that an unsampled node founded."""

    name: str
    index: int  # of its sample
    proportion: float  # of its founders that came from the node
    drift: float  # its own and the node's
    expected: SourceComponent  # before that drift
    descent: Floats  # (sample,): fraction that descends from it
    ancestor_counts: Floats  # (order, sample)


def _compute_coalesced_fraction(fraction: float, drift: float, lineage_counts: Floats) -> Floats:
    """Return the part of the loss of novelty over ``drift`` that affects a copy drawn after ``fraction`` of it."""
    total, remainder = ((1 + lineage_counts * np.expm1(time / 2)) ** 2 for time in (drift, (1 - fraction) * drift))
    return np.asarray((total - remainder) / (total - 1))
