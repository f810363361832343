"""The stages of a route analysis: the search, its sensitivity analyses, the final fit and the output tables."""

import polars as pl

from sewall.core import format_count, format_list
from sewall.routes.config import RoutesConfig
from sewall.routes.histories import tabulate_histories
from sewall.routes.likelihood.history_fit import LikelihoodFit
from sewall.routes.native_tree import NativeTree
from sewall.routes.results import RoutesResult
from sewall.routes.search import RouteSearch
from sewall.routes.sensitivity import (
    NATIVE_SITE_SCHEMA,
    SENSITIVITY_SCHEMA,
    evaluate_robustness,
    evaluate_runners_up,
    refine_native_sources,
)
from sewall.routes.site_data import SiteData
from sewall.routes.step_runner import StepRunner
from sewall.routes.step_spec import build_study_document
from sewall.routes.step_storage import get_steps_directory, remove_stale_steps
from sewall.routes.tables import (
    FoundingEstimates,
    tabulate_populations,
    tabulate_routes,
    tabulate_scenarios,
    tabulate_sources,
    tabulate_steps,
)
from sewall.scenarios import FittedScenario


def describe_inputs(site_data: SiteData, tree: NativeTree) -> list[str]:
    """Return notes on the groups, the native sites and any gene flow into native groups."""
    groups = "; ".join(
        name if members == (name,) else f"{name} ({format_list(members, max_count=30)})"
        for name, members in site_data.groups.items()
    )
    origin = "proposed from the genotypes" if site_data.are_groups_proposed else "of the sites table"
    natives = format_list((name for name, site in site_data.sites.items() if not site.first_record), max_count=100)
    notes = [f"The {format_count(len(site_data.groups), 'group')} {origin}: {groups}.", f"The native range: {natives}."]
    if tree.inflows:
        inflows = (f"into {name} from {source or 'an unsampled lineage'}" for name, source in tree.inflows.items())
        notes.append(f"No tree explains the native groups, so the model has gene flow {format_list(inflows)}.")
    return notes


def _describe_snp_selection(runner: StepRunner, config: RoutesConfig) -> list[str]:
    """Return notes on the SNPs that the likelihood uses, after validating any locus settings that it ignores."""
    notes = runner.evaluator.ascertainment.describe()
    if "loci" in config.study_fields and not runner.uses_tables:
        spec = RouteSearch(runner.site_data, config, runner.tree, runner.run_step).build_final_spec()
        runner.build_study(spec, build_study_document(spec, runner.site_data, runner.tree))
        notes.append("The settings under 'loci' apply only to reference tables. The likelihood needs no filter.")
    return notes


def analyse_invasion(runner: StepRunner, config: RoutesConfig, notes: list[str], *, robustness: bool) -> RoutesResult:
    """Run all steps, remove the stale ones of earlier runs, and return the result, whose notes start with ``notes``."""
    search = RouteSearch(runner.site_data, config, runner.tree, runner.run_step)
    if config.method == "likelihood":
        notes = [*notes, *_describe_snp_selection(runner, config)]
    search.infer_routes(fit_natives=runner.uses_tables)
    runner_up_records = list(evaluate_runners_up(search))
    native_site_records = list(refine_native_sources(search))
    final_spec = search.build_final_spec()
    final_number = search.start_step(final_spec)
    fitted: FittedScenario | LikelihoodFit = LikelihoodFit(runner.site_data, runner.tree, config, search.invasion)
    if runner.uses_tables:
        fitted = runner.run_final_step(final_spec, final_number)
        notes = [*notes, *fitted.study.input_notes]
    # These steps come last, so that adding them in a later run does not renumber the others.
    robustness_records = list(evaluate_robustness(search)) if robustness else []
    if (steps_directory := get_steps_directory(runner.context)) and steps_directory.is_dir():
        steps = [(final_spec, final_number), *((step.spec, step.number) for step in search.steps)]
        remove_stale_steps(steps_directory, [runner.get_step_directory(spec, number) for spec, number in steps])
    foundings, routes = FoundingEstimates(search, fitted), tabulate_routes(search)
    return RoutesResult(
        provenance=runner.context.provenance,
        site_data=runner.site_data,
        config=config,
        invasion=search.invasion,
        routes=routes.hstack(foundings.tabulate_lineages()) if config.has_unsampled_source else routes,
        histories=tabulate_histories(search),
        sources=tabulate_sources(search),
        steps=tabulate_steps(search.steps),
        scenarios=tabulate_scenarios(search.steps),
        populations=tabulate_populations(search),
        foundings=foundings.tabulate(),
        regions=foundings.compare_regions(),
        native_sites=pl.DataFrame(native_site_records, NATIVE_SITE_SCHEMA, orient="row"),
        runners_up=pl.DataFrame(runner_up_records, SENSITIVITY_SCHEMA, orient="row"),
        robustness=pl.DataFrame(robustness_records, SENSITIVITY_SCHEMA, orient="row"),
        fitted=fitted,
        notes=notes,
    )
