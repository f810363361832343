"""The functions behind the ``sewall scenarios`` commands."""

import functools
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Literal, Unpack, cast

from sewall.abc import (
    DEFAULT_TREE_COUNT,
    MIN_ROWS_PER_SCENARIO,
    AssignmentsLike,
    ChoiceConfig,
    ChoiceMethod,
    EstimationMethod,
    GroupsLike,
    find_selected_scenario,
    resolve_check_row_count,
    resolve_row_count,
    validate_statistic_count,
)
from sewall.core import (
    Cluster,
    InputError,
    PathLike,
    command,
    create_generator,
    is_path,
    open_run,
    parse_named_numbers,
    to_stored_dict,
    validate_choice,
    validate_integer_range,
)
from sewall.formats import InputOptions, TableLike, read_header
from sewall.scenarios.conversion import build_study_document
from sewall.scenarios.demes_document import format_yaml
from sewall.scenarios.genotype_simulation import fix_parameters
from sewall.scenarios.method_selection import RUN_METHODS, RunMethod, is_spectrum_requested, read_default_spectrum_study
from sewall.scenarios.model_check import build_estimation_config, check_scenario, estimate_scenario
from sewall.scenarios.pipeline import (
    add_fitted_scenario,
    choose_scenario,
    log_study,
    select_table_design,
    simulate_study,
    start_run,
    validate_derived_parameters,
)
from sewall.scenarios.results import (
    CheckResult,
    ConversionResult,
    GenotypesResult,
    RunResult,
    SimulationResult,
    StatisticsResult,
)
from sewall.scenarios.simulator import build_model
from sewall.scenarios.spectra.parser import read_spectrum_study
from sewall.scenarios.spectra.results import FittedSpectra, SpectraResult, SpectrumRunResult
from sewall.scenarios.spectra.study import SpectrumStudy
from sewall.scenarios.stored_runs import holds_only_statistics, load_run, load_spectrum_run, match_stored_table
from sewall.scenarios.study.io import STUDY_FILE, STUDY_FILE_SUFFIXES, StudyLike, read_study
from sewall.scenarios.study.validation import validate_study

MAX_DATA_SET_COUNT = 10_000


@command(
    inherits=["abc choose", "abc estimate"],
    groups={"method": "Scenario choice", "estimation": "Estimation and check", "seed": ""},
)
def run(
    study: StudyLike | SpectrumStudy,
    *,
    rows: int | None = None,
    samples: TableLike | None = None,
    exclude_loci: Sequence[str] | None = None,
    statistics: Sequence[str] | None = None,
    method: RunMethod | None = None,
    trees: int = DEFAULT_TREE_COUNT,
    replicates: int = 1,
    groups: GroupsLike | None = None,
    scenarios: Sequence[str] | None = None,
    nearest: float | None = None,
    pseudo_observed: int | None = None,
    estimation: EstimationMethod = "network-forest",
    derived: AssignmentsLike | None = None,
    check_rows: int | None = None,
    choice_only: bool = False,
    seed: int | None = None,
    threads: int | None = None,
    cluster: Cluster | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[InputOptions],
) -> RunResult | SpectrumRunResult:
    """Simulate the scenarios, choose one, estimate its parameters and check its fit.

    The results depend on neither ``threads`` nor ``cluster``.

    Parameters
    ----------
    study
        A study file, or the directory or header of a DIYABC project. In Python, also a study file's contents as a
        dictionary.
    rows
        The number of simulated data sets, of all scenarios together. By default 10,000 a scenario and 100,000 at most,
        or as many as the output directory already holds.
    samples
        A table with the columns ``sample`` and ``site``, which replaces the study's sample table.
    exclude_loci
        Loci or chromosomes to exclude in addition to the study's, by name or pattern, such as ``ms3,ms12,chrUn*``.
    method
        ``spectrum`` fits the joint site frequency spectrum of all SNPs. The others are those of ``sewall abc choose``,
        and build a reference table. By default ``spectrum`` for a SNP study file, unless ``--rows`` or another
        option of tables is given, and otherwise ``network-forest``.
    estimation
        The method of ``sewall abc estimate`` that estimates the chosen scenario's parameters.
    check_rows
        The number of data sets for the posterior predictive check. By default a tenth of the table, but 500 to 10,000.
    choice_only
        Stop after the scenario choice.
    force
        Replace the results of a different run, and discard its table if that is of another study or seed. A copy of
        each edited file is kept.
    """
    is_given = {
        "rows": rows is not None,
        "statistics": statistics,
        "trees": trees != DEFAULT_TREE_COUNT,
        "replicates": replicates != 1,
        "nearest": nearest is not None,
        "pseudo_observed": pseudo_observed is not None,
        "estimation": estimation != "network-forest",
        "check_rows": check_rows is not None,
        "choice_only": choice_only,
    }
    if method is not None:
        validate_choice("method", method, RUN_METHODS)
    table_options, spectrum_study = [name for name, value in is_given.items() if value], None
    read = functools.partial(read_spectrum_study, samples=samples, exclude_loci=exclude_loci, **options)
    if is_spectrum_requested(study, method, table_options):
        spectrum_study = read(study)
    elif method is None and not table_options:
        spectrum_study = read_default_spectrum_study(cast(StudyLike, study), out, read)
    if spectrum_study is not None:
        force = force or holds_only_statistics(out)
        with open_run(
            "scenarios run", seed=seed, threads=threads, cluster=cluster, out=out, force=force, report=report
        ) as context:
            from sewall.scenarios.spectra.pipeline import run_spectrum_method  # loading the engine takes 0.2 s

            return context.publish(run_spectrum_method(spectrum_study, groups, scenarios, derived, context))
    study = read_study(
        cast(StudyLike, study), samples=samples, exclude_loci=exclude_loci, statistics=statistics, **options
    )
    log_study(study)
    validate_statistic_count(len(study.statistics))
    scenario_names = [scenario.name for scenario in study.scenarios]
    choice_config = None
    if len(scenario_names) > 1 or choice_only or groups:
        choice_config = ChoiceConfig.from_options(
            scenario_names,
            method=cast(ChoiceMethod, method or "network-forest"),
            trees=trees,
            replicates=replicates,
            groups=groups,
            scenarios=scenarios,
            nearest=nearest,
            pseudo_observed=pseudo_observed,
        )
    estimation_config = build_estimation_config(estimation, derived, trees)
    validate_derived_parameters(study, estimation_config.derived)
    with open_run(
        "scenarios run", seed=seed, threads=threads, cluster=cluster, out=out, force=force, report=report
    ) as context:
        study = match_stored_table(study, context.output.path if context.output else None)
        design = select_table_design(study, context.output)
        row_count = resolve_row_count(design, rows, context)
        if row_count < MIN_ROWS_PER_SCENARIO * len(scenario_names):
            raise InputError(
                f"--rows is {row_count}, but a run needs at least {MIN_ROWS_PER_SCENARIO} rows of each of the "
                f"{len(scenario_names)} scenarios, and is reliable with thousands. Increase --rows."
            )
        check_row_count = resolve_check_row_count(check_rows, row_count)
        settings = {"rows": row_count, **(to_stored_dict(choice_config) if choice_config else {"trees": trees})}
        if not choice_only:
            settings |= {"estimation": estimation, "derived": estimation_config.derived, "check_rows": check_rows}
        start_run(context, study, settings)
        result = choose_scenario(simulate_study(study, design, row_count, context), choice_config, context)
        if not choice_only:
            result = add_fitted_scenario(result, estimation_config, check_row_count, context)
        return context.publish(result)


@command(inherits=["scenarios run"])
def simulate(
    study: StudyLike,
    *,
    rows: int | None = None,
    samples: TableLike | None = None,
    exclude_loci: Sequence[str] | None = None,
    statistics: Sequence[str] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    cluster: Cluster | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[InputOptions],
) -> SimulationResult:
    """Build, resume or extend the reference table.

    ``sewall abc choose`` and ``sewall abc estimate`` accept the result. ``force`` discards a table of another study or
    seed.
    """
    study = read_study(study, samples=samples, exclude_loci=exclude_loci, statistics=statistics, **options)
    log_study(study)
    with open_run(
        "scenarios simulate", seed=seed, threads=threads, cluster=cluster, out=out, force=force, report=report
    ) as context:
        study = match_stored_table(study, context.output.path if context.output else None)
        design = select_table_design(study, context.output)
        row_count = resolve_row_count(design, rows, context)
        start_run(context, study, {"rows": row_count})
        return context.publish(simulate_study(study, design, row_count, context))


@command(inherits=["scenarios run"])
def stats(
    study: StudyLike,
    *,
    method: Literal["spectrum"] | None = None,
    samples: TableLike | None = None,
    exclude_loci: Sequence[str] | None = None,
    statistics: Sequence[str] | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[InputOptions],
) -> StatisticsResult | SpectraResult:
    """Check a study, draw its scenarios and compute the observed statistics.

    Parameters
    ----------
    method
        With ``spectrum``, write the site frequency spectra of all SNPs, for dadi, moments and fastsimcoal2, in place of
        the summary statistics. That is the default if the study has fields that only this method uses.
    """
    if is_spectrum_requested(study, method, ["statistics"] if statistics else []):
        spectrum_study = read_spectrum_study(study, samples=samples, exclude_loci=exclude_loci, **options)
        with open_run("scenarios stats", threads=threads, out=out, force=force, report=report) as context:
            from sewall.scenarios.spectra.pipeline import start_spectrum_run

            start_spectrum_run(context, spectrum_study, {}, is_random=False)
            return context.publish(SpectraResult(provenance=context.provenance, study=spectrum_study))
    study = read_study(study, samples=samples, exclude_loci=exclude_loci, statistics=statistics, **options)
    log_study(study)
    with open_run("scenarios stats", threads=threads, out=out, force=force, report=report) as context:
        start_run(context, study, {}, is_random=False)
        observed = study.tabulate_observed_statistics(context.workers)
        return context.publish(StatisticsResult(provenance=context.provenance, study=study, statistics=observed))


@command()
def check(
    run: PathLike | SimulationResult | SpectraResult,
    *,
    scenario: str | None = None,
    rows: int | None = None,
    estimation: EstimationMethod | None = None,
    study: StudyLike | None = None,
    samples: TableLike | None = None,
    seed: int | None = None,
    threads: int | None = None,
    cluster: Cluster | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> CheckResult | FittedSpectra:
    """Test whether a fitted scenario reproduces statistics that it was not fitted to.

    After the method ``spectrum``, the scenario is fitted again on its own, and compared with the observed spectra.

    Parameters
    ----------
    run
        The output directory of ``sewall scenarios run`` or ``simulate``. In Python, also their result.
    scenario
        The scenario to fit and check. By default, the one that the run chose.
    rows
        The number of data sets simulated from the posterior. By default a tenth of the table, but 500 to 10,000.
    estimation
        The method of ``sewall abc estimate``. By default, the run's.
    study
        The run's study, if it has moved or was not a file.
    samples
        The run's sample table, if it has moved or was not a file.
    seed
        The seed of the random numbers. By default the run's, which reproduces its posterior.
    """
    if is_path(run) and out is not None and Path(out).resolve() == Path(run).resolve():
        raise InputError(f"The check would replace the results in {out}. Give another --out.")
    if spectrum_run := load_spectrum_run(run, study, samples):
        if rows is not None or estimation is not None:
            raise InputError("The run used the method spectrum, which has no rows. Leave out --rows and --estimation.")
        with open_run(
            "scenarios check", seed=seed, threads=threads, cluster=cluster, out=out, force=force, report=report
        ) as context:
            from sewall.scenarios.spectra.pipeline import check_spectrum_scenario

            return context.publish(check_spectrum_scenario(*spectrum_run, scenario, context))
    if isinstance(run, SimulationResult):
        run_record, run_study, table = run.provenance.to_dict() | run.to_dict(), run.study, run.table
    else:
        run_record, run_study, table = load_run(Path(cast(PathLike, run)), study, samples)
    if scenario is None:
        scenario = find_selected_scenario(run_record, [candidate.name for candidate in run_study.scenarios])
    selected_scenario, run_settings = run_study.get_scenario(scenario), run_record["settings"]
    config = build_estimation_config(
        estimation or run_settings.get("estimation", "network-forest"),
        selected_scenario.filter_derived(run_settings.get("derived", {})),
        run_settings.get("trees", DEFAULT_TREE_COUNT),
    )
    config = replace(config, scenario=selected_scenario.name)
    row_count = resolve_check_row_count(rows, table.row_count)
    settings = {"rows": row_count, "table_rows": table.row_count, "statistics": run_study.statistics}
    settings |= run_study.input_options
    with open_run(
        "scenarios check", seed=seed, threads=threads, cluster=cluster, out=out, force=force, report=report
    ) as context:
        context.resolve_seed(run_record["seed"])
        context.start(
            settings=to_stored_dict(config) | settings,
            inputs=run_study.inputs,
            content=run_study.compute_content_fingerprints() | {"table": table.manifest.get_batch_id(0)},
        )
        estimate = estimate_scenario(run_study, table, config, context)
        fitted = check_scenario(run_study, selected_scenario, estimate, row_count, context)
        return context.publish(CheckResult(provenance=context.provenance, fitted=fitted))


@command(inherits=["scenarios run"])
def genotypes(
    study: StudyLike,
    *,
    scenario: str | None = None,
    sets: int = 1,
    values: Mapping[str, float] | str | None = None,
    samples: TableLike | None = None,
    exclude_loci: Sequence[str] | None = None,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[InputOptions],
) -> GenotypesResult:
    """Write genotype files simulated under a scenario.

    The files have the study's individuals and loci, in the Genepop format or in DIYABC's SNP formats.

    Parameters
    ----------
    scenario
        The scenario to simulate, if the study has several.
    sets
        The number of data sets.
    values
        Parameters to fix, such as ``size=5000,share=0.3``. The others are drawn from their priors. In Python, also a
        dictionary.
    """
    study = read_study(study, samples=samples, exclude_loci=exclude_loci, **options)
    fixed_values = parse_named_numbers("--values", values)
    validate_integer_range("The number of data sets", sets, 1, MAX_DATA_SET_COUNT)
    fixed_scenario = fix_parameters(study.get_scenario(scenario), fixed_values)
    validate_study(replace(study, scenarios=(fixed_scenario,)))
    with open_run("scenarios genotypes", seed=seed, threads=threads, out=out, force=force, report=report) as context:
        provenance = context.start(
            settings={"scenario": fixed_scenario.name, "sets": sets, "values": fixed_values, **study.input_options},
            inputs=study.inputs,
            content=study.compute_content_fingerprints(),
        )
        model, seed = build_model(study, fixed_scenario), context.seed
        draws = [model.sample_parameters(create_generator(seed, "values", index), 1) for index in range(sets)]
        result = GenotypesResult(
            provenance=provenance, study=study, scenario=fixed_scenario, seed=seed, parameter_draws=draws
        )
        context.publish(replace(result, workers=context.workers))  # the returned result outlives the workers
        return result


@command()
def convert(
    project: PathLike,
    *,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
) -> ConversionResult:
    """Write a DIYABC project as a study file.

    The study has the same model, and is written beside a copy of the data. The result's ``text`` also holds it.

    Parameters
    ----------
    project
        The directory or header of a DIYABC project.
    """
    study = read_study(project)
    header_file, *data_files = map(Path, study.inputs)
    if header_file.suffix.lower() in STUDY_FILE_SUFFIXES:
        raise InputError(f"{header_file} is a study file already. Give a DIYABC project's directory or header.")
    document = build_study_document(study, read_header(header_file))
    converted = replace(read_study(document | {"genotypes": study.genotypes}), name=study.name)
    with open_run("scenarios convert", threads=threads, out=out, force=force, report=report) as context:
        content = study.compute_content_fingerprints()
        result = ConversionResult(
            provenance=context.start(
                settings={"writes": STUDY_FILE}, inputs=study.inputs, content=content, is_random=False
            ),
            study=converted,
            statistics=converted.tabulate_observed_statistics(context.workers),
            text=format_yaml({"genotypes": data_files[0].name} | document),
            data_file=data_files[0],
        )
        return context.publish(result)
