"""The sequential search for invasion routes, by nested scenario choices."""

import functools
import itertools
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sewall.abc import Prior
from sewall.core import Floats, InputError, create_generator, format_list, log_message
from sewall.routes.config import RoutesConfig
from sewall.routes.dates import DateInterval
from sewall.routes.demography import DemographyBuilder
from sewall.routes.invasion import CandidateOrigin, Invasion, balance_weights, enumerate_origins
from sewall.routes.labels import CHRONOLOGY_SEED_LABEL, SITE_NAME
from sewall.routes.native_tree import NativeTree
from sewall.routes.screening import screen_sources
from sewall.routes.site_data import Population, SiteData
from sewall.routes.step_result import StepResult
from sewall.routes.step_spec import StepSpec, drop_ranges
from sewall.scenarios import MAX_SAMPLES

StepFunction = Callable[[StepSpec, int, Mapping[str, Sequence[str]]], StepResult]

_NATIVE_ROUND_COUNT = 2  # the first round only narrows the priors
_DRAW_COUNT = 4000
_RANGE_MARGIN = 1.3  # factor at each end
_BRIDGEHEAD_FACTOR = 0.5  # keeps a bridgehead's prior below that of the admixture of its owner and that one's source
_MAX_PAIR_RATIO = 0.5  # else a lone native group mixed with an unsampled lineage would be the most probable a priori
_MIN_ORDER_PROBABILITY = 0.1  # a less probable scenario would get too few rows to be learnt


@dataclass(frozen=True, eq=False)
class CompletedStep:
    """A step with its result.

    Attributes
    ----------
    number
        Step number from 1, or 0 if no simulation was needed.
    dropped
        Support of each source that screening removed.
    """

    number: int
    spec: StepSpec
    result: StepResult
    dropped: Mapping[str, float] = field(default_factory=dict)

    @functools.cached_property
    def ranked(self) -> list[tuple[CandidateOrigin, float]]:
        """Pairs of candidate, with any estimates, and posterior probability, most probable first.

        Candidates that differ only in their unsampled lineage are ranked by their total probability.
        """
        candidates = list(self.spec.candidates)
        for index, estimates in enumerate(self.result.estimates):
            candidates[index] = replace(
                candidates[index], invasion=candidates[index].invasion.with_estimates(estimates)
            )
        pairs = list(zip(candidates, self.result.probabilities, strict=True))
        totals = dict.fromkeys((candidate.route_label for candidate in candidates), 0.0)
        for candidate, probability in pairs:
            totals[candidate.route_label] += probability
        return sorted(pairs, key=lambda pair: (-totals[pair[0].route_label], -pair[1]))

    @property
    def best_candidate(self) -> CandidateOrigin:
        return self.ranked[0][0]

    def sum_probability(self, predicate: Callable[[Invasion], bool]) -> float:
        """Return the total posterior probability of the candidates whose invasion graph satisfies ``predicate``."""
        return min(
            float(np.sum([probability for candidate, probability in self.ranked if predicate(candidate.invasion)])), 1.0
        )

    def compute_route_probability(self, name: str, sources: tuple[str, ...]) -> float:
        """Return the posterior probability that the route of the population ``name`` has the labels ``sources``."""
        return self.sum_probability(lambda invasion: invasion.label_route(name) == sources)

    def draw_divergences(self, name: str) -> Floats:
        """Return draws of the divergence of the unsampled source of ``name``, over all the origins that have one.

        A lineage alone resembles a more distant one in an admixture, so one origin would give too narrow an interval.
        """
        estimates = [
            (estimate.divergence, probability)
            for estimates, probability in zip(self.result.estimates, self.result.probabilities, strict=False)
            if (estimate := estimates.get(name)) and len(estimate.divergence)
        ]
        total = sum(probability for _, probability in estimates)
        return np.concatenate([draws[: round(len(draws) * probability / total)] for draws, probability in estimates])


def build_site_population(site_data: SiteData, site: str) -> Population:
    """Return a population of one site, with a name distinct from every group's."""
    return site_data.build_population(SITE_NAME.format(site=site) if site in site_data.groups else site, [site])


class RouteSearch:
    """The state of a route search, which executes its steps through ``step_function``.

    Attributes
    ----------
    invasion
        The routes accepted so far.
    ranges
        Parameter bounds estimated so far.
    steps
        The steps that needed simulation, in order.
    deciding_steps
        The last step that tested each population's origin, by population name.
    """

    def __init__(
        self, site_data: SiteData, config: RoutesConfig, tree: NativeTree, step_function: StepFunction
    ) -> None:
        self.site_data, self.config, self._tree, self._step_function = site_data, config, tree, step_function
        self.builder = DemographyBuilder(site_data, tree, config)
        self.format_parameter_name = self.builder.format_parameter_name
        self.invasion = Invasion({population.name: population for population in site_data.build_native_populations()})
        self.ranges: dict[str, tuple[float, float]] = {}
        self.steps: list[CompletedStep] = []
        self._step_count = 0
        self.deciding_steps: dict[str, CompletedStep] = {}

    def infer_routes(self, *, fit_natives: bool = True) -> None:
        """Fit the native range, infer each group's origin, test its other sites, and then revisit each origin.

        Only reference tables need the fit of the native range.
        """
        for _ in range(_NATIVE_ROUND_COUNT * fit_natives):
            self._fit_natives()
        for population in self._sort_groups_by_record():
            self.invasion = self.invasion.with_population(population)
            self._infer_origin(population.name, is_revisit=False)
        for group in self.invasion.introduced:
            self._test_other_sites(self.invasion.populations[group])
        for name in self.sort_introduced():
            self._infer_origin(name, is_revisit=True)
        for name in filter(self._is_outdated, self.sort_introduced()):
            self._infer_origin(name, is_revisit=True)

    def _is_outdated(self, name: str) -> bool:
        """Return whether the origin of ``name`` or of a candidate source has changed since its deciding step."""
        step = self.deciding_steps[name]
        previous_sources, current_sources = step.best_candidate.invasion.sources, self.invasion.sources
        return any(
            previous_sources.get(population) != current_sources.get(population)
            for population in (name, *step.spec.candidate_sources)
        )

    def sort_introduced(self) -> list[str]:
        """Return the names of the introduced populations in order of first record."""
        return sorted(self.invasion.introduced, key=self._get_record_year)

    def start_step(self, spec: StepSpec) -> int:
        """Log the start of a step, and return its number."""
        self._step_count += 1
        log_message(f"Step {self._step_count}: {spec.title}")
        return self._step_count

    def build_final_spec(self) -> StepSpec:
        """Return the step that fits the accepted invasion graph to all samples."""
        return StepSpec(
            step_type="final",
            candidates=[CandidateOrigin("final", self.invasion, ())],
            sampled=list(self.invasion.populations),
            config=self.config,
            ranges=self.ranges | self._compute_estimated_ranges(),
        )

    def _compute_estimated_ranges(self) -> dict[str, tuple[float, float]]:
        """Return wide bounds around the likelihood method's estimates. Those outside their priors have none."""
        durations, founders = self.config.priors["duration"], self.config.priors["founders"]
        ranges = {}
        for name, draws in self.builder.collect_draws(self.invasion).items():
            low, high = np.quantile(draws, (0.01, 0.99)) * (1 / _RANGE_MARGIN, _RANGE_MARGIN)
            is_feasible = durations.lower / founders.upper < np.median(draws) < durations.upper / founders.lower
            if is_feasible or not name.startswith("severity"):
                ranges[name] = float(low), float(high)
        return ranges

    def run_step(
        self, spec: StepSpec, dropped: Mapping[str, float] | None = None, *, parameter_names: Collection[str] = ()
    ) -> CompletedStep:
        """Run a step, and estimate the ranges of ``parameter_names`` under its selected scenario.

        ``dropped`` holds the support of the screened-out sources. A step with one candidate and no parameter to
        estimate is neither simulated nor recorded.
        """
        if len(spec.candidates) == 1 and not parameter_names:
            return CompletedStep(0, spec, StepResult(row_count=0, replicate_probabilities=[[1.0]]), dropped or {})
        step_number = self.start_step(spec)
        parameters_by_scenario = {candidate.label: list(parameter_names) for candidate in spec.candidates}
        for candidate in spec.candidates:
            if candidate.reversed_source and parameter_names:
                parameters_by_scenario[candidate.label] += self.list_founding_parameters([candidate.reversed_source])
        result = self._step_function(spec, step_number, parameters_by_scenario)
        step = CompletedStep(step_number, spec, result, dropped or {})
        self.steps.append(step)
        if len(spec.candidates) > 1:
            log_message(f"  {step.best_candidate.label}, with probability {step.ranked[0][1]:.2f}")
        if result.outlying_statistics:
            outliers = format_list(result.outlying_statistics, max_count=3)
            log_message(f"  No scenario fits. The most outlying statistics are {outliers}.")
        return step

    def build_spec(
        self,
        step_type: str,
        name: str,
        candidates: Sequence[CandidateOrigin],
        candidate_sources: Collection[str],
        *,
        use_all_samples: bool,
        **label_fields: str,
    ) -> StepSpec:
        """Return the step that compares ``candidates`` for the origin of ``name``.

        It keeps the ranges from earlier steps, except for the foundings on which the candidates differ. It uses the
        samples of ``name`` and ``candidate_sources``, or all samples if ``use_all_samples``. ``label_fields`` complete
        its title.
        """
        populations = candidates[0].invasion.populations
        sampled = [name, *(source for source in candidate_sources if source in populations)]
        reset_parameters = self.list_founding_parameters(
            [name, *(candidate.reversed_source for candidate in candidates if candidate.reversed_source)]
        )
        return StepSpec(
            step_type=step_type,
            label_fields=label_fields,
            candidates=candidates,
            sampled=list(populations) if use_all_samples else sampled,
            focal_population=name,
            candidate_sources=candidate_sources,
            config=self.config,
            ranges=drop_ranges(self.ranges, reset_parameters),
        )

    def list_founding_parameters(self, populations: Collection[str]) -> list[str]:
        """Return the names of the bottleneck severity and the admixture proportion of each of ``populations``."""
        return [
            self.format_parameter_name(parameter, name) for name in populations for parameter in ("severity", "share")
        ]

    def list_native_parameters(self) -> list[str]:
        """Return the names of the drift, split and gene-flow parameters of the native groups."""
        group_parameters = itertools.product(self.invasion.native_groups, ("native_drift", "native_depth"))
        inflow_parameters = itertools.product(self._tree.inflows, ("native_inflow", "relative_depth"))
        return [
            self.format_parameter_name(parameter, name) for name, parameter in (*group_parameters, *inflow_parameters)
        ]

    def _get_record_year(self, name: str) -> float:
        first_record = self.invasion.get_first_record(name)
        return first_record.year if first_record else -np.inf

    def _fit_natives(self) -> None:
        """Narrow the ranges of the native parameters, using the native samples only."""
        natives = self.invasion.native_groups
        spec = StepSpec(
            step_type="natives",
            candidates=[CandidateOrigin("natives", self.invasion, ())],
            sampled=natives,
            config=self.config,
            ranges=dict(self.ranges),
        )
        parameter_names = ["native_size", "ancient_ratio", "ancient_depth", *self.list_native_parameters()]
        self._update_ranges(self.run_step(spec, parameter_names=parameter_names))

    def _update_ranges(self, step: CompletedStep) -> None:
        self.ranges |= {name: (low, high) for name, (low, high) in step.result.ranges.items()}

    def _sort_groups_by_record(self) -> list[Population]:
        """Sort the introduced groups by first record, then by decreasing diversity, with fixed sources first."""
        groups = [self.site_data.build_population(name, members) for name, members in self.site_data.groups.items()]
        sort_keys = {
            population.name: (
                population.first_record.year,
                -self.site_data.compute_mean_diversity(population.representatives),
            )
            for population in groups
            if population.first_record
        }
        if natives := [name for name in self.config.fixed if name not in sort_keys]:
            raise InputError(f"The settings fix the source of {format_list(natives)}, which is native. Remove that.")
        ordered: list[str] = []
        pending = sorted(sort_keys, key=lambda name: (sort_keys[name], name))
        while pending:
            ready = [name for name in pending if set(self.config.fixed.get(name, ())).isdisjoint(pending)]
            if not ready:
                raise InputError(f"The fixed routes among {format_list(pending)} form a cycle. Remove one.")
            ordered.append(ready[0])
            pending.remove(ready[0])
        return [population for name in ordered for population in groups if population.name == name]

    def _infer_origin(self, name: str, *, is_revisit: bool) -> None:
        """Accept the most probable origin of ``name``. A revisit uses all samples and allows for the lag."""
        base = self.invasion.without_origin(name)
        current = self.invasion.sources.get(self.invasion.get_origin(name), ())
        lag = self.config.priors["lag"].upper if is_revisit else 0
        candidate_sources, dropped = self._screen_sources(
            base, name, lag, [self.invasion.get_owner(source) for source in current]
        )
        candidates = self.build_candidates(base, name, candidate_sources, lag)
        step_type = "revisit" if is_revisit else "founding"
        spec = self.build_spec(step_type, name, candidates, candidate_sources, use_all_samples=is_revisit)
        is_determined = is_revisit and len(candidates) == 1
        parameter_names = [] if is_determined else self.list_founding_parameters([name])
        self._accept_origin(self.run_step(spec, dropped, parameter_names=parameter_names), name)

    def build_candidates(
        self, base: Invasion, name: str, candidate_sources: Sequence[str], lag: float
    ) -> list[CandidateOrigin]:
        """Return the allowed origins of ``name`` in the graph ``base``, with prior weights. ``lag`` is in years."""
        reversible = [source for source in candidate_sources if self._can_found(base, name, source, lag)]
        allowed = self._list_allowed_origins(base, name, candidate_sources, reversible)
        return self._balance_weights(
            [
                replace(candidate, weight=candidate.weight * self._compute_chronology_probability(candidate.invasion))
                for candidate in allowed
            ]
        )

    def _balance_weights(self, candidates: Sequence[CandidateOrigin]) -> list[CandidateOrigin]:
        if not self.config.has_unsampled_source:
            return balance_weights(candidates)
        weighted = [
            replace(candidate, weight=candidate.weight * _BRIDGEHEAD_FACTOR)
            if not candidate.invasion.bridgeheads.keys().isdisjoint(candidate.sources)
            else candidate
            for candidate in candidates
        ]
        return balance_weights(weighted, _MAX_PAIR_RATIO)

    def _compute_chronology_probability(self, invasion: Invasion) -> float:
        """Return the probability, given the first records and the lag, that every source predates what it founded."""
        lag, probability = self.config.priors["lag"], 1.0
        for name in invasion.introduced:
            for source in invasion.get_route(name):
                first, second = invasion.get_first_record(source), invasion.get_first_record(name)
                probability *= _compute_order_probability(first, second, lag) if first and second else 1
        return probability

    def add_bridgeheads(self, base: Invasion, name: str, sources: Sequence[str]) -> list[str]:
        """Return ``sources`` and the bridgeheads that founded them, except the descendants of ``name``."""
        upstream = [source for source in base.bridgeheads if set(base.find_children(source)) & set(sources)]
        return [
            source
            for source in (*sources, *upstream)
            if base.get_origin(name) not in (source, *base.find_ancestors(source))
        ]

    def _accept_origin(self, step: CompletedStep, name: str) -> None:
        """Adopt the best candidate of ``step``, and replace the ranges of the foundings that it changes."""
        changed = [name, *filter(None, [step.best_candidate.reversed_source])]
        if step.best_candidate.invasion.sources != self.invasion.sources or step.result.ranges:
            self.ranges = drop_ranges(self.ranges, self.list_founding_parameters(changed))
        self._update_ranges(step)
        self.invasion = step.best_candidate.invasion
        self.deciding_steps |= dict.fromkeys(changed, step)

    def _can_found(self, invasion: Invasion, source: str, name: str, lag: float) -> bool:
        """Return whether ``source`` can predate ``name`` if it was unrecorded for ``lag`` years."""
        first, second = invasion.get_first_record(source), invasion.get_first_record(name)
        return first is None or (second is not None and not replace(second, year=second.year + lag).is_before(first))

    def _screen_sources(
        self, base: Invasion, name: str, lag: float, required: Collection[str]
    ) -> tuple[list[str], dict[str, float]]:
        """Return the retained sources of ``name`` with their bridgeheads, and the support of each dropped source."""
        origin, required = base.get_origin(name), [*required, *self.config.fixed.get(name, ())]

        def is_possible(source: str) -> bool:
            is_in_time = source in required or self._can_found(base, source, name, lag)
            return (
                is_in_time
                and origin not in (source, *base.find_ancestors(source))
                and (source, name) not in self.config.forbidden
            )

        sources = [population for source, population in base.populations.items() if is_possible(source)]
        if not sources:
            return [], {}
        if self.config.has_unsampled_source:
            required.append(self._find_nearest_native(base, name))
        retained, dropped = screen_sources(self.site_data, base.populations[name], sources, required)
        with_bridgeheads = self.add_bridgeheads(base, name, retained)
        return [source for source in with_bridgeheads if is_possible(source) or source in retained], dropped

    def _find_nearest_native(self, invasion: Invasion, name: str) -> str:
        """Return the native group with the lowest FST to the population ``name``."""
        samples = {other: population.representatives for other, population in invasion.populations.items()}
        return min(
            invasion.native_groups, key=lambda group: self.site_data.compute_mean_fst(samples[group], samples[name])
        )

    def _list_allowed_origins(
        self, base: Invasion, name: str, sources: Sequence[str], reversible: Collection[str] = ()
    ) -> list[CandidateOrigin]:
        """Return the acyclic origins that respect the fixed and forbidden routes, or raise ``InputError``."""
        if self.config.has_unsampled_source:
            base = base.with_lineage(self._find_nearest_native(base, name))
        candidates = enumerate_origins(base, name, sources, reversible)

        def is_allowed(invasion: Invasion) -> bool:
            is_forbidden = any(
                source in (*invasion.label_route(dest), *invasion.sources[dest])
                for source, dest in self.config.forbidden
                if dest in invasion.sources
            )
            is_as_fixed = all(
                sorted(invasion.label_sources(dest)) == list(fixed)
                for dest, fixed in self.config.fixed.items()
                if dest in invasion.sources
            )
            return is_as_fixed and not is_forbidden and not invasion.has_cycle

        if not (allowed := [candidate for candidate in candidates if is_allowed(candidate.invasion)]):
            raise InputError(
                f"The settings leave {name} no possible source. Forbid fewer routes, or fix none that is forbidden."
            )
        return allowed

    def _test_other_sites(self, group: Population) -> None:
        """Infer the origin of each differentiated site of ``group``, and split off the sites of another origin."""
        site_populations = [
            build_site_population(self.site_data, site)
            for site in group.members
            if site not in group.representatives
            and not any(self.site_data.are_undifferentiated(site, other) for other in group.representatives)
        ]
        for site in sorted(site_populations, key=lambda site: site.first_record.year if site.first_record else 0):
            if len(self.invasion.populations) == MAX_SAMPLES:
                return
            base = self.invasion.with_population(site).with_sources({site.name: ()})
            candidate_sources, dropped = self._screen_sources(base, site.name, 0, [group.name])
            candidate_sources.sort(key=lambda source: source != group.name)  # a dry run assumes the first
            candidates = self._balance_weights(self._list_allowed_origins(base, site.name, candidate_sources))
            spec = self.build_spec(
                "site", site.name, candidates, candidate_sources, use_all_samples=False, group=group.name
            )
            step = self.run_step(spec, dropped, parameter_names=self.list_founding_parameters([site.name]))
            is_in_group = functools.partial(shares_group_origin, site=site.name, group=group.name)
            if is_in_group(step.best_candidate.invasion) or step.sum_probability(is_in_group) >= 0.5:
                continue
            self._accept_origin(step, site.name)
            remaining_sites = tuple(
                member for member in self.invasion.populations[group.name].members if member not in site.members
            )
            self.invasion = self.invasion.with_population(replace(group, members=remaining_sites))


@functools.lru_cache(maxsize=4096)
def _compute_order_probability(first: DateInterval, second: DateInterval, lag: Prior) -> float:
    """Estimate by Monte Carlo the probability that the foundings recorded at these dates occurred in this order."""
    rng = create_generator(0, CHRONOLOGY_SEED_LABEL)
    first_years, second_years = (
        date.year + rng.uniform(-date.half_width, date.half_width, _DRAW_COUNT) - lag.sample(rng, _DRAW_COUNT)
        for date in (first, second)
    )
    return max(float(np.mean(first_years <= second_years)), _MIN_ORDER_PROBABILITY)


def shares_group_origin(invasion: Invasion, site: str, group: str) -> bool:
    """Return whether the only source of ``site`` is ``group``, or an unsampled node that founded ``group``."""
    first, *others = invasion.sources[site]
    if first in invasion.lineages:
        return not others and invasion.get_route(group) == (first,)
    return not others and (first == group or (first in invasion.bridgeheads and first in invasion.sources[group]))
