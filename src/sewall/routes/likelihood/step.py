"""The evaluation of a search step by the likelihood.

Each founding is compared only with the populations that do not descend from it, so the likelihood of a history is the
product of those of its foundings.
"""

import functools
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

import numpy as np
from scipy import special

from sewall.core import InputError, Workers, format_list
from sewall.routes.estimates import FoundingEstimate
from sewall.routes.invasion import Invasion
from sewall.routes.likelihood.ascertainment import Ascertainment
from sewall.routes.likelihood.founding import FoundingLikelihood
from sewall.routes.likelihood.novelty import NoveltyStatistics, Sample
from sewall.routes.likelihood.sources import SourceModel
from sewall.routes.site_data import SiteData
from sewall.routes.step_result import StepResult
from sewall.routes.step_spec import StepSpec

_MAX_OTHER_SITES = 2  # of a native group, beside its representatives
_MIN_ESTIMATED_RATIO = 0.03  # to the highest probability; no less probable candidate is selected or is a runner-up
_MAX_RELATIVES = 3  # the native samples to which an unsampled lineage may be related


@dataclass(frozen=True, eq=False)
class StepEvaluator:
    """Computes the posterior probabilities of the candidates of a step."""

    site_data: SiteData
    workers: Workers = field(default_factory=Workers)
    _statistics: dict[tuple[Sample, ...], NoveltyStatistics] = field(default_factory=dict)

    @functools.cached_property
    def ascertainment(self) -> Ascertainment:
        return Ascertainment.detect(self.site_data)

    def compute_statistics(self, samples: Collection[Sample]) -> NoveltyStatistics:
        """Return the statistics of ``samples``, in sorted order. They are cached, since steps repeat."""
        if (key := tuple(sorted(set(samples)))) not in self._statistics:
            self._statistics[key] = NoveltyStatistics.compute(self.site_data, key, self.ascertainment, self.workers)
        if not self._statistics[key].locus_count:
            sites = format_list(site for sample in key for site in sample)
            raise InputError(
                f"No locus is called in two individuals at each of {sites}. Leave out the sites with the most missing "
                "genotypes, with --exclude-sites."
            )
        return self._statistics[key]

    def evaluate(self, spec: StepSpec) -> StepResult:
        """Return the probability of each candidate, and the estimates of the probable ones."""
        name, candidates = spec.focal_population, spec.candidates
        assert name is not None
        direct = [index for index, candidate in enumerate(candidates) if not candidate.reversed_source]
        origins = [candidates[index].invasion for index in direct]
        base = origins[0].without_origin(name)
        reversed_sources = list(dict.fromkeys(filter(None, (candidate.reversed_source for candidate in candidates))))
        their_sources = [base.get_owner(other) for source in reversed_sources for other in base.get_route(source)]
        references = _list_references(base, name, origins, [*spec.candidate_sources, *their_sources])
        likelihood = self._build_likelihood(spec, name, base, origins, references)
        log_likelihoods = np.full(len(candidates), -np.inf)
        log_likelihoods[direct] = likelihood.log_likelihoods
        estimates: list[dict[str, FoundingEstimate]] = [{} for _ in candidates]
        log_priors = np.log([candidate.weight for candidate in candidates])
        for source in reversed_sources:
            indices = [index for index, candidate in enumerate(candidates) if candidate.reversed_source == source]
            reversals = [candidates[index].invasion for index in indices]
            for index, (log_likelihood, estimate) in zip(
                indices, self._evaluate_reversals(spec, likelihood, source, reversals), strict=True
            ):
                log_likelihoods[index], estimates[index] = log_likelihood, estimate
        probabilities = special.softmax(log_likelihoods + log_priors)
        for origin_index, index in enumerate(direct):
            if probabilities[index] >= _MIN_ESTIMATED_RATIO * probabilities.max():
                estimates[index] = {name: likelihood.estimate(origin_index)}
        residuals = estimates[int(probabilities.argmax())][name].residuals
        return StepResult(
            row_count=0,
            statistic_count=likelihood.statistic_count,
            replicate_probabilities=[probabilities.tolist()],
            outlying_statistics=[residual.statistic for residual in residuals if residual.outlying],
            estimates=estimates,
        )

    def _evaluate_reversals(
        self, spec: StepSpec, likelihood: FoundingLikelihood, source: str, reversals: Sequence[Invasion]
    ) -> list[tuple[float, dict[str, FoundingEstimate]]]:
        """Return the log likelihood and estimates of each graph in which the population instead founded ``source``.

        Both foundings are evaluated in both orders, without the descendants of ``source``. The best origin that
        remains puts the result on the scale of ``likelihood``.
        """
        name, base = likelihood.name, likelihood.model.invasion
        earlier = [other for other in likelihood.model.references if source not in (other, *base.find_ancestors(other))]
        usable = [
            index
            for index, origin in enumerate(likelihood.origins)
            if set(_list_references(base, name, [origin], ())) <= {*earlier, source}
        ]
        if not usable:
            return [(-np.inf, {})] * len(reversals)
        origins = [likelihood.origins[index] for index in usable]
        reduced = self._build_likelihood(spec, name, base, origins, [*earlier, source], likelihood)
        offset = likelihood.log_likelihoods[usable].max() - reduced.log_likelihoods.max()
        offset -= self._build_likelihood(spec, source, base, [base], earlier, likelihood).log_likelihoods[0]
        first = self._build_likelihood(spec, name, base, reversals, earlier, likelihood)
        outcomes = []
        for index, reversal in enumerate(reversals):
            reversal = reversal.with_estimates({name: (estimate := first.estimate(index))})
            second = self._build_likelihood(spec, source, reversal, [reversal], [*earlier, name], likelihood)
            log_likelihood = float(offset + first.log_likelihoods[index] + second.log_likelihoods[0])
            outcomes.append((log_likelihood, {name: estimate, source: second.estimate(0)}))
        return outcomes

    def _build_likelihood(
        self,
        spec: StepSpec,
        name: str,
        base: Invasion,
        origins: Sequence[Invasion],
        references: Sequence[str],
        template: FoundingLikelihood | None = None,
    ) -> FoundingLikelihood:
        """Return the likelihood of ``origins``. A ``template`` supplies the samples, the loci and the dispersion."""
        site_data, population = self.site_data, base.populations[name]
        assert population.first_record is not None
        if template:
            model = template.model
            statistics, native_samples, relatives = model.statistics, model.native_samples, model.relatives
        else:
            native_samples = self._select_native_samples(spec, base, references, population.members)
            relatives = sorted(
                (sample for samples in native_samples.values() for sample in samples),
                key=lambda sample: site_data.compute_mean_fst(sample, population.representatives),
            )
            samples = [base.populations[other].representatives for other in (name, *references)]
            statistics, relatives = self.compute_statistics([*samples, *relatives]), relatives[:_MAX_RELATIVES]
        model = SourceModel(
            site_data=site_data,
            config=spec.config,
            statistics=statistics,
            invasion=base,
            references=references,
            native_samples=native_samples,
            relatives=relatives,
            elapsed_generations=site_data.to_generations(population.first_record) + 1,
            ascertainment_tolerance=self.ascertainment.tolerance,
        )
        compared = {base.populations[other].representatives for other in references}.union(*native_samples.values())
        columns = sorted(map(statistics.get_index, compared))
        return FoundingLikelihood(model, name, origins, columns, template.dispersion if template else None)

    def _select_native_samples(
        self, spec: StepSpec, base: Invasion, references: Collection[str], sites: Collection[str]
    ) -> dict[str, list[Sample]]:
        """Return the samples of each native population: for a candidate source, also its sites nearest to ``sites``."""
        samples = {}
        for population in map(base.populations.__getitem__, references):
            if not population.first_record:
                has_sites = population.name in spec.candidate_sources and not base.native_sites
                others = sorted(
                    (site for site in population.members if has_sites and site not in population.representatives),
                    key=lambda site: self.site_data.compute_mean_fst([site], sites),
                )
                samples[population.name] = [population.representatives, *zip(others[:_MAX_OTHER_SITES])]
        return samples


def _list_references(base: Invasion, name: str, origins: Sequence[Invasion], sources: Collection[str]) -> list[str]:
    """Return the populations whose samples predict those of the ``origins`` of ``name``, or are among ``sources``.

    They are the native groups, the sampled sources, the other children of the unsampled ones, and the sources of these.
    """
    nodes = {*sources, *(source for origin in origins for source in origin.get_route(name))}
    for origin in origins:
        for source in set(origin.get_route(name)) - origin.populations.keys():
            nodes.update(map(origin.get_owner, origin.find_children(source)))
    nodes.discard(name)
    pending = [node for node in nodes if node in base.populations]
    while pending:
        for source in base.sources.get(base.get_origin(pending.pop()), ()):
            if source in base.bridgeheads:
                pending.append(base.get_owner(source))
            nodes.add(base.get_owner(source))
    excluded = base.get_origin(name)
    return [
        other
        for other in base.populations
        if (other in nodes or other in base.native_groups)
        and other != name
        and excluded not in base.find_ancestors(other)
    ]
