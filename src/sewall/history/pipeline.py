"""The steps from the input of ``sewall history`` to its result, for spectra and for reference tables."""

import functools
import itertools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace
from typing import cast

import numpy as np
import polars as pl
from scipy import special

from sewall import scenarios
from sewall.abc import Marginal
from sewall.core import Floats, InputError, RunContext, create_generator, format_list, log_message
from sewall.data import Genotypes
from sewall.history.averaging import apply_factors, sample_alternative_factors, sample_undetected_factors
from sewall.history.candidates import SPLIT, Candidate
from sewall.history.comparison import Fit, compute_held_out_gain
from sewall.history.config import HistoryConfig, list_copy_counts
from sewall.history.constraints import Constraints
from sewall.history.demography import BranchNames
from sewall.history.descriptions import describe_candidate
from sewall.history.fitting import CandidateFitter
from sewall.history.initial_tree import build_initial_tree, compute_divergences, propose_initial_values
from sewall.history.parameters import RELATIVE_SIZE, SIZE, Parameter, Values, list_parameters, rescale_values
from sewall.history.populations import Input
from sewall.history.results import Alternative, HistoryResult
from sewall.history.search import HistorySearch
from sewall.history.standard_scenarios import (
    compute_prior_weights,
    estimate_reference_size,
    list_standard_candidates,
    scale_standard_bounds,
)
from sewall.history.study_document import Bounds, StudyTemplate, list_orderings, scale_bounds, widen_bounds
from sewall.report import format_aligned
from sewall.scenarios import FittedSpectra, SpectrumStudy, read_spectrum_study, replace_scenarios
from sewall.spectrum import fit_spectra

TABLES_DIRECTORY = "tables"

_MAX_STUDY_SCENARIO_COUNT = 4
_MIN_STUDY_WEIGHT = 0.02  # the best alternative is in the study whatever its weight
_MAX_WIDENING_COUNT = 2
_MAX_DISPLAYED_ROWS = 80


def search_spectra(data: Input, config: HistoryConfig, constraints: Constraints, context: RunContext) -> HistoryResult:
    """Search the histories of SNPs, and estimate the parameters of the best."""
    studies: list[tuple[scenarios.Document, SpectrumStudy]] = []
    fitters = _iter_fitters(data, config, studies)
    fitter = next(fitters)
    divergences = compute_divergences(fitter.observations.partitions[0].spectra)
    tree = build_initial_tree(divergences, constraints)
    fitter = fitter.calibrate_scale(propose_initial_values(tree, divergences, fitter.reference_size))
    reference_size = fitter.reference_size
    search = HistorySearch(
        (replace(item, reference_size=reference_size) for item in itertools.chain([fitter], fitters)),
        constraints,
        context,
        functools.partial(describe_candidate, names=BranchNames.from_populations(data.populations, [tree])),
    )
    fits, scores = zip(*search.run(propose_initial_values(tree, divergences, reference_size)), strict=True)
    fitter, (fields, study) = search.fitter, studies[-1]
    weights = special.softmax([score / 2 for score in scores]).tolist()
    unit_branch = None if config.mutation_rate else fitter.select_unit_branch(fits[0])
    unit = Parameter(SIZE, unit_branch or tree.root)
    factors = [RELATIVE_SIZE / fit.values[unit] if unit_branch else 1.0 for fit in fits]
    values = [rescale_values(fit.values, factor) for fit, factor in zip(fits, factors, strict=True)]
    leading = _select_leading_fits(fits, weights)
    template = StudyTemplate(
        fields=fields,
        names=BranchNames.from_populations(study.samples, [fits[index].candidate for index in leading]),
        generation_time=config.generation_time,
    )
    reference_size = fitter.reference_size * factors[0]
    bounds: Bounds = scale_bounds((values[index] for index in leading), reference_size)
    if unit_branch:
        bounds = {**bounds, unit: (RELATIVE_SIZE, RELATIVE_SIZE)}
    fitted, bounds = _estimate_parameters(
        study, template, fits[0].candidate, values[0], bounds, reference_size, context
    )
    rng = create_generator(context.seed, "history", "averaging")
    undetected = sample_undetected_factors(fitter, fits[0], constraints, search.inflation, rng)
    if unit_branch:
        undetected = {parameter: factor / undetected[unit] for parameter, factor in undetected.items()}
    alternative = sample_alternative_factors([fit.candidate for fit in fits], values, weights, rng)
    fitted = _scale_posterior(fitted, template, fits[0].candidate, [undetected, alternative], bounds)
    document = template.build_document({str(index + 1): fits[index].candidate for index in leading}, bounds)
    alternatives = [
        Alternative(
            candidate=fit.candidate,
            weight=weight,
            scenario=str(index + 1) if index in leading else None,
            values=template.convert_values(values[index]) if index in leading else None,
            score=score,
            deviance=fit.deviance,
            held_out_gain=compute_held_out_gain(fit, fits[0]),
        )
        for index, (fit, score, weight) in enumerate(zip(fits, scores, weights, strict=True))
    ]
    return HistoryResult(
        provenance=context.provenance,
        config=config,
        names=template.names,
        alternatives=alternatives,
        document=document,
        study=replace_scenarios(study, document),
        fitted=fitted,
        unit_branch=unit_branch,
        notes=data.notes,
    )


def _iter_fitters(
    data: Input, config: HistoryConfig, studies: list[tuple[scenarios.Document, SpectrumStudy]]
) -> Iterator[CandidateFitter]:
    """Read the data at each resolution in turn. Append the fields and the study for the estimates to ``studies``."""
    for copy_counts in list_copy_counts(len(data.populations), is_spectrum="spectrum" in data.fields):
        if studies:
            if max(studies[-1][1].observed.block_spectra[0].layout.copy_counts) <= copy_counts[0]:
                continue
            log_message(f"The gene flow makes the fits slow, so they continue with {copy_counts[0]} gene copies each.")
        fields, search_fields = (
            data.fields | config.build_snp_fields(len(data.populations), count) for count in copy_counts
        )
        study = search_study = _read_spectra(fields, data.populations, config)
        if not studies:
            log_message("\n".join([*study.notes, study.describe_data()]))
        if search_fields["loci"] != fields["loci"]:
            search_study = _read_spectra(search_fields, data.populations, config)
        studies.append((fields, study))
        yield CandidateFitter.from_spectra(
            search_study.observed.block_spectra, study.observed.block_spectra, config.mutation_rate
        )


def _read_spectra(fields: scenarios.Document, populations: Sequence[str], config: HistoryConfig) -> SpectrumStudy:
    """Read the data under a placeholder history, in which all populations descend from the first."""
    origin = {"ancestors": [populations[0]], "start_time": 1}
    demes = {name: {"epochs": [{"start_size": 1}]} | (origin if name != populations[0] else {}) for name in populations}
    study = read_spectrum_study(fields | {"demes": demes})
    return replace(study, name=config.name, time_units=config.time_units, generation_time=config.generation_time or 1)


def _select_leading_fits(fits: Sequence[Fit], weights: Sequence[float]) -> list[int]:
    """Return the indices of the best fits that can be scenarios of one study, whose conditions all of them share."""
    selected: list[int] = []
    for index, fit in enumerate(fits):
        if len(selected) == _MAX_STUDY_SCENARIO_COUNT or (len(selected) > 1 and weights[index] < _MIN_STUDY_WEIGHT):
            break
        others = [fits[other] for other in selected]
        is_new = all(
            other.candidate != replace(fit.candidate, has_rare_factors=other.candidate.has_rare_factors)
            for other in others
        )
        if is_new and all(_meets_orderings(fit, other) and _meets_orderings(other, fit) for other in others):
            selected.append(index)
    return selected


def _meets_orderings(fit: Fit, other: Fit) -> bool:
    """Return whether the split times of ``fit`` are in the orders that ``other`` needs."""
    times = {parameter.dest: value for parameter, value in fit.values.items() if parameter.role == SPLIT}
    return all(
        times.get(younger, 0) <= times.get(older, math.inf) for younger, older in list_orderings(other.candidate)
    )


def _estimate_parameters(
    study: SpectrumStudy,
    template: StudyTemplate,
    candidate: Candidate,
    values: Values,
    bounds: Bounds,
    reference_size: float,
    context: RunContext,
) -> tuple[FittedSpectra, Bounds]:
    """Sample the posterior of ``candidate``, again with wider priors if it meets their ``bounds``. Return both."""
    spectra = study.observed.block_spectra
    # With tables of pairs, rare-allele factors need slow simulations, so only the search's stricter test admits them.
    fits_artefacts = candidate.has_rare_factors or spectra[0].layout.is_joint or not study.observed.is_folded
    for widening_count in range(_MAX_WIDENING_COUNT + 1):
        own_study = replace_scenarios(study, template.build_document({"1": candidate}, bounds))
        if not widening_count:
            _log_priors(own_study.tabulate_priors())
        (scenario,), child = own_study.scenarios, context.create_child(seed=context.seed)
        child.cache = replace(context.cache, namespace=f"{context.cache.namespace} {widening_count}")
        model = replace(own_study.build_model(scenario), initial_values=template.convert_values(values))
        fit = fit_spectra([model], spectra, child, fit_artefacts=fits_artefacts)
        fitted = FittedSpectra(
            provenance=context.provenance,
            study=own_study,
            scenario=scenario,
            fit=fit.best,
            derived={},
            variance_inflation=fit.variance_inflation,
        )
        if (
            widening_count == _MAX_WIDENING_COUNT
            or (wider := _widen(bounds, fitted.marginals.items(), template, reference_size)) == bounds
        ):
            break
        bounds = wider
    return fitted, bounds


def _scale_posterior(
    fitted: FittedSpectra,
    template: StudyTemplate,
    candidate: Candidate,
    factors: Sequence[Mapping[Parameter, Floats]],
    bounds: Bounds,
) -> FittedSpectra:
    """Return ``fitted`` with the posterior draws of its sizes and split times multiplied by draws of ``factors``."""
    names = {
        parameter: template.names.format_parameter(parameter)
        for parameter in list_parameters(candidate)
        if parameter.role in (SIZE, SPLIT)
    }
    draws = {parameter: fitted.fit.posterior[name] / template.get_unit(parameter) for parameter, name in names.items()}
    scaled = {
        names[parameter]: np.rint(column * template.get_unit(parameter))
        for parameter, column in apply_factors(candidate, draws, factors, bounds).items()
    }
    return replace(fitted, fit=replace(fitted.fit, posterior=fitted.fit.posterior | scaled))


def _log_priors(priors: pl.DataFrame) -> None:
    log_message(f"\nThe priors, scaled from the data:\n{format_aligned(priors, _MAX_DISPLAYED_ROWS)}\n")


def _widen(
    bounds: Bounds, marginals: Iterable[tuple[str, Marginal]], template: StudyTemplate, reference_size: float
) -> Bounds:
    """Return ``bounds``, widened where they end the interval of an informed parameter."""
    parameters = {template.names.format_parameter(parameter): parameter for parameter in bounds}
    wider = dict(bounds) | {
        parameters[name]: widen_bounds(
            parameters[name], bounds[parameters[name]], marginal.is_open[:, 0].tolist(), reference_size
        )
        for name, marginal in marginals
        if name in parameters
    }
    if names := [name for name, parameter in parameters.items() if wider[parameter] != bounds[parameter]]:
        log_message(f"Widening the priors of {format_list(names)}, since the posterior meets their bounds.")
    return wider


def compare_standard_scenarios(
    data: Input, genotypes: Genotypes, config: HistoryConfig, constraints: Constraints, context: RunContext
) -> HistoryResult:
    """Choose a standard history by a reference table, and again with wider priors if the posterior meets a bound."""
    candidates = list_standard_candidates(len(data.populations), constraints)
    template = StudyTemplate(
        fields=data.fields | config.build_marker_fields(genotypes),
        names=BranchNames.from_populations(data.populations, candidates),
        generation_time=config.generation_time,
    )
    reference_size = estimate_reference_size(genotypes, config.mutation_rate)
    bounds: Bounds = scale_standard_bounds(candidates, reference_size)
    by_name = {str(number): candidate for number, candidate in enumerate(candidates, 1)}
    for widening_count in range(2):
        document = template.build_document(by_name, bounds) | {"weights": compute_prior_weights(by_name)}
        study = replace(scenarios.read_study(document), name=config.name)
        _log_priors(study.tabulate_priors())
        result = scenarios.run(
            study,
            rows=config.compute_row_count(len(candidates)),
            seed=context.seed,
            threads=config.thread_count,
            cluster=context.client,
            out=context.output.path / TABLES_DIRECTORY / str(widening_count + 1) if context.output else None,
            force=True,
            report=False,
        )
        table_run = cast(scenarios.RunResult, result)  # `rows` selects a reference table
        if table_run.fitted is None or table_run.fitted.estimate is None:
            raise InputError(f"{' '.join(table_run.estimation_failures)} Increase --rows.")
        fitted, marginals = table_run.fitted, table_run.fitted.estimate.marginals
        if widening_count or (wider := _widen(bounds, marginals.items(), template, reference_size)) == bounds:
            break
        bounds = wider
    weights = table_run.choices[0].probabilities if table_run.choice else {"1": 1.0}
    ranked = sorted(by_name, key=lambda name: (name != table_run.chosen, -weights[name]))
    return HistoryResult(
        provenance=context.provenance,
        config=config,
        names=template.names,
        alternatives=[Alternative(candidate=by_name[name], weight=weights[name], scenario=name) for name in ranked],
        document=document,
        study=study,
        fitted=fitted,
        table_run=table_run,
        notes=data.notes,
    )
