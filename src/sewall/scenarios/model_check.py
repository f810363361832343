"""Parameter estimation and the posterior predictive check of one scenario."""

from dataclasses import replace

import polars as pl

from sewall.abc import (
    AssignmentsLike,
    EstimateResult,
    EstimationConfig,
    EstimationMethod,
    ReferenceTable,
    check_posterior_predictive,
    estimate_parameters,
)
from sewall.core import RunContext
from sewall.data import Expression, Snps
from sewall.scenarios.misfit_causes import describe_likely_cause
from sewall.scenarios.results import FittedScenario
from sewall.scenarios.simulator import build_study_source, build_table_design
from sewall.scenarios.study.model import Scenario, Study
from sewall.scenarios.units import build_ratios, find_scaled_parameters, is_scale_fixed

_MAX_ESTIMATION_TREE_COUNT = 2000
_MAX_UNUSED_STATISTIC_COUNT = 5000  # above this, the check tests only the families reserved for it


def build_estimation_config(
    method: EstimationMethod, derived: AssignmentsLike | None, tree_count: int
) -> EstimationConfig:
    """Validate the estimation options. ``tree_count``, which the scenario choice also uses, is capped."""
    return EstimationConfig.from_options(
        method=method, derived=derived, trees=min(tree_count, _MAX_ESTIMATION_TREE_COUNT)
    )


def estimate_scenario(
    study: Study, table: ReferenceTable, config: EstimationConfig, context: RunContext
) -> EstimateResult | None:
    """Estimate the parameters of ``config.scenario``, or return None if all of them are constant.

    If the loci are SNPs and nothing fixes the scale, no size or time is identified, and their ratios are added unless
    ``config`` names its parameters.
    """
    scenario, source = study.get_scenario(config.scenario), build_study_source(study, table)
    if not scenario.priors.varying_parameters:
        return None
    if not isinstance(study.genotypes, Snps) or is_scale_fixed(scenario):
        return estimate_parameters(source, config, context)
    if not config.parameters:
        config = replace(config, derived={**config.derived, **{text: text for text in build_ratios(scenario)}})
    estimate = estimate_parameters(source, config, context)
    scaled = find_scaled_parameters(scenario, {name: Expression.parse(text) for name, text in config.derived.items()})
    marginals = {name: replace(item, is_identified=name not in scaled) for name, item in estimate.marginals.items()}
    return replace(estimate, marginals=marginals)


def check_scenario(
    study: Study, scenario: Scenario, estimate: EstimateResult | None, row_count: int, context: RunContext
) -> FittedScenario:
    """Test the held-out statistics against ``row_count`` data sets simulated from the posterior of ``estimate``."""
    design = build_table_design(replace(study, scenarios=(scenario,), statistics=_find_held_out_statistics(study)))
    posterior = estimate.posterior if estimate else pl.DataFrame()
    check, posterior_sample = check_posterior_predictive(design, posterior, row_count, context)
    return FittedScenario(
        provenance=context.provenance,
        study=study,
        scenario=scenario,
        estimate=estimate,
        posterior_sample=posterior_sample,
        check=replace(check, likely_cause=describe_likely_cause(check)),
    )


def _find_held_out_statistics(study: Study) -> tuple[str, ...]:
    """Return the statistics reserved for the check, and those that the study could use but does not."""
    used = set(study.statistics)
    unused = {group: [name for name in group.list_statistics() if name not in used] for group in study.groups}
    if sum(map(len, unused.values())) > _MAX_UNUSED_STATISTIC_COUNT:
        unused = {group: [] for group in study.groups}
    return tuple(name for group, names in unused.items() for name in (*names, *group.list_check_statistics()))
