"""The stages of the ``scenarios`` commands with the method ``spectrum``."""

from collections.abc import Mapping, Sequence
from typing import Any

from sewall.abc import AssignmentsLike, EstimationConfig, GroupsLike, find_selected_scenario, parse_classes
from sewall.core import RunContext, format_count, log_message
from sewall.data import Expression
from sewall.report import drop_empty_columns, format_aligned
from sewall.scenarios.pipeline import validate_derived_parameters
from sewall.scenarios.spectra.results import FittedSpectra, SpectrumRunResult
from sewall.scenarios.spectra.study import SpectrumStudy
from sewall.spectrum import fit_spectra

_MAX_DISPLAYED_ROWS = 36


def run_spectrum_method(
    study: SpectrumStudy,
    groups: GroupsLike | None,
    scenarios: Sequence[str] | None,
    derived: AssignmentsLike | None,
    context: RunContext,
) -> SpectrumRunResult:
    """Start the run, and compare the scenarios. The other parameters are the options of ``scenarios run``."""
    names = [scenario.name for scenario in study.scenarios]
    classes = parse_classes(names, groups, scenarios) if len(names) > 1 or groups else {names[0]: names}
    expressions = EstimationConfig.from_options(derived=derived).derived
    validate_derived_parameters(study, expressions)
    start_spectrum_run(context, study, {"classes": classes, "derived": expressions})
    return _fit_scenarios(study, classes, expressions, context)


def check_spectrum_scenario(
    run_record: Mapping[str, Any], study: SpectrumStudy, name: str | None, context: RunContext
) -> FittedSpectra:
    """Start the run, and fit the scenario ``name`` alone. By default, it is the one that ``run_record`` selected."""
    scenario = study.get_scenario(name or find_selected_scenario(run_record, [item.name for item in study.scenarios]))
    derived = scenario.filter_derived(run_record["settings"].get("derived", {}))
    context.resolve_seed(run_record["seed"])
    start_spectrum_run(context, study, {"scenario": scenario.name, "derived": derived})
    return _fit_scenarios(study, {scenario.name: [scenario.name]}, derived, context).fitted


def _log_study(study: SpectrumStudy) -> None:
    """Log how the study was parsed: its size, its SNP filters, the projection of its samples, and its notes."""
    tables = [
        table for table in (study.observed.filters, drop_empty_columns(study.tabulate_samples())) if table is not None
    ]
    log_message(
        "\n\n".join([study.describe(), *(format_aligned(table, _MAX_DISPLAYED_ROWS) for table in tables)]) + "\n"
    )
    for note in study.notes:
        log_message(note)


def start_spectrum_run(
    context: RunContext, study: SpectrumStudy, settings: Mapping[str, Any], *, is_random: bool = True
) -> None:
    """Log the study and start the run, with the study's files and content in its provenance."""
    _log_study(study)
    context.start(
        settings={"method": "spectrum", **settings, **study.input_options},
        inputs=study.inputs,
        content=study.compute_content_fingerprints(),
        is_random=is_random,
    )


def _fit_scenarios(
    study: SpectrumStudy, classes: Mapping[str, Sequence[str]], derived: Mapping[str, str], context: RunContext
) -> SpectrumRunResult:
    """Fit the scenarios that ``classes`` lists by group, and estimate the parameters and ``derived`` of the best."""
    names = [name for members in classes.values() for name in members]
    log_message(f"Fitting {format_count(len(names), 'scenario')} to the spectra.")
    fit = fit_spectra(
        [study.build_model(study.get_scenario(name)) for name in names], study.observed.block_spectra, context
    )
    probabilities = dict(zip(names, fit.probabilities.tolist(), strict=True))
    class_probabilities = {label: sum(probabilities[name] for name in members) for label, members in classes.items()}
    best_members = classes[max(class_probabilities, key=class_probabilities.__getitem__)]
    scenario = study.get_scenario(max(best_members, key=probabilities.__getitem__))
    fitted = FittedSpectra(
        provenance=context.provenance,
        study=study,
        scenario=scenario,
        fit=fit.fits[names.index(scenario.name)],
        derived={name: Expression.parse(text) for name, text in scenario.filter_derived(derived).items()},
        variance_inflation=fit.variance_inflation,
    )
    return SpectrumRunResult(
        provenance=context.provenance,
        study=study,
        class_probabilities=class_probabilities,
        fits=fit.fits,
        fitted=fitted,
    )
