"""Output tables of a completed route search."""

from collections.abc import Sequence

import numpy as np
import polars as pl

from sewall.core import Floats, join_names
from sewall.routes.invasion import Invasion
from sewall.routes.labels import UNSAMPLED_SOURCE
from sewall.routes.likelihood.history_fit import LikelihoodFit
from sewall.routes.search import CompletedStep, RouteSearch
from sewall.scenarios import FittedScenario
from sewall.stats import compute_great_circle_distances

MAX_WEAK_SEVERITY, MIN_STRONG_SEVERITY = 0.12, 0.3
INTER_REGION_DISTANCE_KM = 3000  # used if the sites have no regions

_QUANTILE_LEVELS = (0.5, 0.05, 0.95)
_DIVERGENCE_COLUMNS = ("divergence", "divergence_q05", "divergence_q95")


def tabulate_routes(search: RouteSearch) -> pl.DataFrame:
    """Return one row per founding, in order of first record."""
    invasion, rows = search.invasion, []
    for name in search.sort_introduced():
        origin, step, population = invasion.get_origin(name), search.deciding_steps[name], invasion.populations[name]
        assert population.first_record is not None
        sources, first_record = invasion.label_sources(origin), population.first_record.text
        probability, fits = step.compute_route_probability(name, sources), step.result.fits
        origin_record = first_record if origin == name else None  # a bridgehead has no record
        rows.append((origin, join_names(sources), probability, origin_record, step.number or None, fits))
        if origin != name:
            step, probability = _find_bridgehead_support(search, origin)
            rows.append((name, origin, probability, first_record, step.number, step.result.fits))
    schema = {"population": str, "sources": str, "probability": float, "first_record": str, "step": int, "fits": bool}
    return pl.DataFrame(rows, schema, orient="row")


def _find_bridgehead_support(search: RouteSearch, bridgehead: str) -> tuple[CompletedStep, float]:
    """Return the step and the highest probability with which ``bridgehead`` founded a population other than its owner.

    The mere presence of the bridgehead in a scenario is uninformative, since a third population can keep it in all
    scenarios of a step.
    """

    def compute_support(name: str) -> tuple[CompletedStep, float]:
        step = search.deciding_steps[name]
        return step, step.sum_probability(lambda invasion: bridgehead in invasion.get_route(name))

    founded = map(search.invasion.get_owner, search.invasion.find_children(bridgehead))
    others = [name for name in founded if name != search.invasion.get_owner(bridgehead)]
    return max(map(compute_support, others), key=lambda pair: pair[1])


def tabulate_sources(search: RouteSearch) -> pl.DataFrame:
    """Return the posterior probability that each source contributed to each founding, alone or in an admixture."""
    rows = [
        (search.invasion.get_origin(name), source, probability)
        for name in search.sort_introduced()
        for candidate, probability in search.deciding_steps[name].ranked
        for source in candidate.invasion.label_route(name)
    ]
    table = pl.DataFrame(rows, ["population", "source", "probability"], orient="row")
    summed = table.group_by("population", "source", maintain_order=True).sum()
    return pl.concat(
        population_rows.sort("probability", descending=True) for population_rows in summed.partition_by("population")
    )


def tabulate_steps(steps: Sequence[CompletedStep]) -> pl.DataFrame:
    """Return one row per step, with its size, its two best scenarios and its fit."""

    def describe_step(step: CompletedStep) -> dict[str, object]:
        is_choice = len(step.ranked) > 1
        return {
            "step": step.number,
            "kind": step.spec.step_type,
            "population": step.spec.focal_population,
            "question": step.spec.title,
            "scenarios": len(step.ranked),
            "samples": len(step.spec.sampled),
            "statistics": step.result.statistic_count,
            "rows": step.result.row_count,
            "prior_error": step.result.prior_error,
            "chosen": step.best_candidate.label if is_choice else None,
            "probability": step.ranked[0][1] if is_choice else None,
            "runner_up": step.ranked[1][0].label if is_choice else None,
            "runner_up_probability": step.ranked[1][1] if is_choice else None,
            "fits": step.result.fits if is_choice else None,
            "dropped": ", ".join(step.dropped) or None,
            "outlying_statistics": "; ".join(step.result.outlying_statistics) or None,
        }

    return pl.DataFrame(list(map(describe_step, steps)), infer_schema_length=None)


def tabulate_scenarios(steps: Sequence[CompletedStep]) -> pl.DataFrame:
    """Return the prior and posterior probability of each scenario, for the steps that compare several."""
    rows = [
        (
            step.number,
            step.spec.focal_population,
            candidate.label,
            candidate.weight / sum(other.weight for other in step.spec.candidates),
            probability,
        )
        for step in steps
        if len(step.ranked) > 1
        for candidate, probability in step.ranked
    ]
    schema = {"step": int, "population": str, "scenario": str, "prior": float, "probability": float}
    return pl.DataFrame(rows, schema, orient="row")


def tabulate_populations(search: RouteSearch) -> pl.DataFrame:
    """Return each population's sites and diversity, with its relative loss against the mean of the native sites."""
    site_data, invasion = search.site_data, search.invasion
    natives = [name for name, site in site_data.sites.items() if not site.first_record]
    rows = []
    for name in (*invasion.native_groups, *search.sort_introduced()):
        population = invasion.populations[name]
        row: dict[str, object] = {
            "population": name,
            "native": not population.first_record,
            "sites": ", ".join(population.members),
            "represented_by": ", ".join(population.representatives),
        }
        for column, output_column in (("expected_heterozygosity", "heterozygosity"), ("allelic_richness", "richness")):
            row[output_column] = diversity = site_data.compute_mean_diversity(population.members, column)
            row[f"{output_column}_loss"] = (
                1 - diversity / site_data.compute_mean_diversity(natives, column) if population.first_record else None
            )
        rows.append(row)
    return pl.DataFrame(rows, infer_schema_length=None)


class FoundingEstimates:
    """Admixture proportions and bottleneck severities, from the posterior of the final history."""

    def __init__(self, search: RouteSearch, fitted: FittedScenario | LikelihoodFit) -> None:
        self._search, self._invasion, self._fitted = search, search.invasion, fitted
        self._names = [
            name
            for owner in search.sort_introduced()
            for name in dict.fromkeys([self._invasion.get_origin(owner), owner])
        ]

    def _get_parameter_name(self, quantity: str, name: str) -> str:
        return self._search.format_parameter_name(quantity, self._invasion.get_owner(name))

    def _get_severity_draws(self, name: str) -> Floats:
        """Return posterior draws of the severity of ``name``. A bridgehead and its owner divide one bottleneck."""
        total_severity = self._fitted.posterior_sample[self._get_parameter_name("severity", name)]
        if name not in self._invasion.bridgeheads and self._invasion.get_origin(name) == name:
            return total_severity
        bridgehead_fraction = self._fitted.posterior_sample[self._get_parameter_name("bridgehead", name)]
        return total_severity * (bridgehead_fraction if name in self._invasion.bridgeheads else 1 - bridgehead_fraction)

    def _summarise_posterior(self, quantity: str, name: str) -> list[float]:
        """Return the posterior median and the 5 % and 95 % quantiles.

        The marginal posterior is calibrated on simulations, so it is preferred to the joint sample where it applies.
        """
        parameter = self._get_parameter_name(quantity, name)
        estimate = self._fitted.estimate if isinstance(self._fitted, FittedScenario) else None
        draws = self._get_severity_draws(name) if quantity == "severity" else self._fitted.posterior_sample[parameter]
        if (
            estimate
            and parameter in estimate.marginals
            and np.array_equal(draws, self._fitted.posterior_sample[parameter])
        ):
            return list(estimate.parameters.filter(parameter=parameter)["median", "q05", "q95"].row(0))
        return [float(value) for value in np.quantile(draws, _QUANTILE_LEVELS)]

    def tabulate(self) -> pl.DataFrame:
        """Return one row per founding, with its admixture proportion and its bottleneck severity."""
        rows = []
        for name in self._names:
            sources, severity = self._invasion.label_sources(name), self._summarise_posterior("severity", name)
            proportion_cells = (
                [sources[0], *self._summarise_posterior("share", name)] if len(sources) > 1 else [None] * 4
            )
            strength = _classify_severity(severity[0])
            rows.append(
                (name, join_names(sources), *proportion_cells, *severity, strength, self._crosses_regions(name))
            )
        numeric_columns = {
            quantity: dict.fromkeys((quantity, f"{quantity}_q05", f"{quantity}_q95"), float)
            for quantity in ("share", "severity")
        }
        schema = {
            "population": str,
            "sources": str,
            "share_of": str,
            **numeric_columns["share"],
            **numeric_columns["severity"],
            "bottleneck": str,
            "between_regions": bool,
        }
        return pl.DataFrame(rows, schema, orient="row")

    def tabulate_lineages(self) -> pl.DataFrame:
        """Return, for each founding, the probability of an unsampled source and any that it was given."""
        invasion, rows = self._invasion, []
        for name in self._names:
            owner, lineage = invasion.get_owner(name), invasion.get_lineage(name)
            probability = sum(
                candidate_probability
                for candidate, candidate_probability in self._search.deciding_steps[owner].ranked
                if name == invasion.get_origin(owner) and UNSAMPLED_SOURCE in candidate.invasion.label_route(owner)
            )
            row: dict[str, object] = {"unsampled_probability": min(float(probability), 1.0)}
            if lineage:
                if estimate := invasion.estimates.get(owner):
                    draws = self._search.deciding_steps[owner].draw_divergences(owner)
                else:
                    draws = self._fitted.posterior_sample[self._search.builder.format_divergence_name(lineage)]
                row |= {"nearest_sampled": estimate.clade[0] if estimate else invasion.lineages[lineage]}
                row |= dict(zip(_DIVERGENCE_COLUMNS, np.quantile(draws, _QUANTILE_LEVELS).tolist(), strict=True))
                row |= {"lineage": lineage}
            rows.append(row)
        numeric_columns = dict.fromkeys(_DIVERGENCE_COLUMNS, float)
        return pl.DataFrame(
            rows, {"unsampled_probability": float, "nearest_sampled": str, **numeric_columns, "lineage": str}
        )

    def compare_regions(self) -> dict[str, float] | None:
        """Compare the mean severity of foundings within and between regions, if there are foundings of both classes."""
        classes = [
            [self._get_severity_draws(name) for name in self._names if self._crosses_regions(name) is crosses]
            for crosses in (False, True)
        ]
        if not all(classes):
            return None
        within, between = (np.mean(members, axis=0) for members in classes)
        return {
            "within": float(np.median(within)),
            "between": float(np.median(between)),
            "probability_between_is_stronger": float(np.mean(between > within)),
        }

    def _crosses_regions(self, name: str) -> bool | None:
        """Return whether a source of ``name`` is in another region, or None if unknown. Bridgeheads count as owners."""
        sites, invasion = self._search.site_data.sites, self._invasion
        target, *sources = (
            sites[_get_representative_site(invasion, population)] for population in (name, *invasion.sources[name])
        )
        if target.region and all(source.region for source in sources):
            return any(source.region != target.region for source in sources)
        source_coordinates = [source.coordinates for source in sources if source.coordinates]
        if not target.coordinates or len(source_coordinates) < len(sources):
            return None
        distances = compute_great_circle_distances(np.array([target.coordinates, *source_coordinates]))[0]
        return bool(distances.max() > INTER_REGION_DISTANCE_KM)


def _classify_severity(severity: float) -> str:
    if severity < MAX_WEAK_SEVERITY:
        return "weak"
    return "strong" if severity > MIN_STRONG_SEVERITY else "moderate"


def _get_representative_site(invasion: Invasion, name: str) -> str:
    """Return the site of ``name``, or else of the owner or nearest relative that stands for it."""
    return invasion.populations[invasion.lineages.get(name, invasion.get_owner(name))].representatives[0]
