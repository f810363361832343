"""``sewall abc estimate``: parameter estimation from a reference table."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import polars as pl

from sewall.abc.diagnostics.prior_check import check_prior_predictive
from sewall.abc.estimation.config import LOCAL_METHODS, AssignmentsLike, EstimationConfig, EstimationMethod
from sewall.abc.estimation.forests import estimate_by_forests
from sewall.abc.estimation.problem import EstimationProblem, PosteriorEstimates, resolve_scenario
from sewall.abc.estimation.regression import estimate_by_rejection
from sewall.abc.estimation.results import EstimateResult
from sewall.abc.limits import DEFAULT_TREE_COUNT, validate_statistic_count
from sewall.abc.naming import SCENARIO_NAMING, ModelNaming
from sewall.abc.table.io import ReferenceTableLike, open_source
from sewall.abc.table.observed import ObservedLike
from sewall.abc.table.sources import TableSource
from sewall.core import (
    RESULT_FILE,
    PathLike,
    RunContext,
    command,
    create_generator,
    format_list,
    is_path,
    open_run,
    read_json,
    to_stored_dict,
)
from sewall.report import Result


@command(inherits=["abc choose"], groups={"method": "Parameter estimation", "seed": ""})
def estimate(
    table: ReferenceTableLike,
    *,
    observed: ObservedLike | None = None,
    scenario: str | int | None = None,
    statistics: Sequence[str] | None = None,
    method: EstimationMethod = "network-forest",
    parameters: Sequence[str] | None = None,
    derived: AssignmentsLike | None = None,
    trees: int = DEFAULT_TREE_COUNT,
    nearest: float | None = None,
    transform: AssignmentsLike | None = None,
    bounds: AssignmentsLike | None = None,
    variance_correction: bool = True,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> EstimateResult:
    """Estimate the parameters of one scenario of a reference table.

    Parameters
    ----------
    table
        The output directory of a simulation, a DIYABC project's directory, or a table. The numeric columns of such a
        table are statistics if the observed data also have them, and otherwise parameters. In Python, also a data
        frame, or the result of a simulation or a run.
    scenario
        The scenario to fit. By default the table's only one, or the one that the run in its directory chose.
    method
        ``network-forest`` is the most accurate, and ``forest`` is ABC-RF as published. ``regression`` (local-linear)
        and ``rejection`` use only the rows nearest to the observed data.
    parameters
        The parameters to estimate, such as ``N1,t2``. By default, all.
    derived
        Expressions to estimate as well, such as ``"severity=db3/NF3; age=log10(t3)"``. In Python, also a dictionary.
    nearest
        The number or, below 1, the fraction of rows that ``regression`` and ``rejection`` accept. By default 1 %, but
        100 to 10,000, and for regression at least 50 for each statistic.
    transform
        The scale of the regression: ``logit`` (the default), ``log`` or ``none``, or one for each parameter, as in
        ``"mu=none; N=log"``. In Python, also a dictionary.
    bounds
        The lower and upper bound of the logit for each parameter, as in ``"r=0,1; N=10,1e5"``. By default, just
        beyond the table's range. In Python, also a dictionary such as ``{"r": (0, 1)}``.
    variance_correction
        Let the regression adjust the variance of the accepted values as well as their mean.
    """
    config = EstimationConfig.from_options(
        scenario=scenario,
        method=method,
        parameters=parameters,
        derived=derived,
        trees=trees,
        nearest=nearest,
        transform=transform,
        bounds=bounds,
        variance_correction=variance_correction,
    )
    source = open_source(table, observed, statistics, require_scenario_column=False)
    uses_defaults = scenario is None and observed is None
    if uses_defaults and (selected := find_selected_scenario(_read_result_fields(table), source.scenarios)):
        source = replace(source, notes=[*source.notes, f"Using scenario {selected}, which the run chose."])
        config = replace(config, scenario=selected)
    config = replace(config, scenario=resolve_scenario(source, config.scenario))
    with open_run("abc estimate", seed=seed, threads=threads, out=out, force=force, report=report) as run:
        run.start(
            settings=to_stored_dict(config) | source.describe_settings(),
            inputs=source.inputs,
            content=source.compute_content_fingerprints(include_parameters=True),
        )
        return run.publish(estimate_parameters(source, config, run))


def _read_result_fields(table: ReferenceTableLike) -> Any:
    """Return the content of ``result.json`` of the run that produced ``table``, or None."""
    if isinstance(table, Result):
        return table.provenance.to_dict() | table.to_dict()
    return read_json(Path(table) / RESULT_FILE) if is_path(table) else None


def find_selected_scenario(result_fields: Any, scenarios: Collection[str]) -> str | None:
    """Return the scenario that ``scenarios run`` fitted, from its ``result.json``; for a group, the fitted member."""
    try:
        if not result_fields["command"].startswith("scenarios"):
            return None
        names = [
            result_fields.get("check", {}).get("scenario"),
            *(choice["chosen"] for choice in result_fields.get("choices", ())),
        ]
    except LookupError, TypeError, AttributeError:
        return None
    return next((name for name in names if name in scenarios), None)


def estimate_parameters(
    source: TableSource, config: EstimationConfig, run: RunContext, *, naming: ModelNaming = SCENARIO_NAMING
) -> EstimateResult:
    """Estimate the parameters of ``config.scenario`` from ``source``. ``naming`` sets the report's terms."""
    validate_statistic_count(len(source.statistics))
    problem = EstimationProblem.from_source(source, config, create_generator(run.seed, "order"), run.workers)
    estimates = (estimate_by_rejection if config.method in LOCAL_METHODS else estimate_by_forests)(problem, run)
    return EstimateResult(
        provenance=run.provenance,
        config=config,
        naming=naming,
        scenario=problem.scenario,
        has_other_scenarios=len(source.scenarios) > 1,
        row_count=estimates.row_count,
        statistics=problem.training_data.varying_statistics,
        labels=source.labels,
        marginals=estimates.marginals,
        posterior=_tabulate_joint_samples(source.labels, problem.targets.names, estimates),
        accepted=estimates.accepted,
        accepted_count=estimates.accepted_count,
        prior_check=check_prior_predictive(problem.training_data, source.labels, run.workers),
        notes=[*source.notes, *_format_notes(problem, estimates, naming.noun)],
    )


def _tabulate_joint_samples(labels: list[str], names: list[str], estimates: PosteriorEstimates) -> pl.DataFrame:
    columns = {name: np.concatenate([sample[name] for sample in estimates.joint_samples]) for name in names}
    draw_counts = [len(sample[names[0]]) for sample in estimates.joint_samples]
    dataset_indices = np.repeat(np.arange(len(draw_counts)), draw_counts)
    return pl.DataFrame({"observed": pl.Series(labels).gather(dataset_indices), **columns})


def _format_notes(problem: EstimationProblem, estimates: PosteriorEstimates, noun: str) -> list[str]:
    """Return notes on constant parameters, constant statistics and unused rows. ``noun`` refers to the model."""
    notes, subsample = [], problem.subsample
    if constants := problem.support.constants:
        notes.append(f"Not estimated, because they never vary in this {noun}: {format_list(constants)}.")
    varying_statistics = set(problem.training_data.varying_statistics)
    if constant_statistics := [name for name in problem.source.statistics if name not in varying_statistics]:
        notes.append(f"Not used, because they are constant in this {noun}: {format_list(constant_statistics)}.")
    uses_all_rows = subsample.is_complete and estimates.row_count == len(subsample.row_indices)
    if estimates.accepted_count is None and not uses_all_rows:
        notes.append(
            f"This method uses only {estimates.row_count:,} of the {noun}'s rows; regression would search them all."
        )
    return notes
