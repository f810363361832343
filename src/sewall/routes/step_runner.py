"""Execution of search steps. Each step's study and result are stored, so that a run can resume."""

import functools
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from sewall.abc import (
    ChoiceConfig,
    EstimationConfig,
    ReferenceTable,
    build_table,
    classify_by_forests,
    open_stored_table,
    resolve_check_row_count,
)
from sewall.core import (
    OutputDirectory,
    RunContext,
    compute_fingerprint,
    create_generator,
    from_stored_dict,
    log_message,
    matches_fingerprint,
)
from sewall.report import format_tsv
from sewall.routes.likelihood.step import StepEvaluator
from sewall.routes.native_tree import NativeTree
from sewall.routes.site_data import SiteData
from sewall.routes.step_result import StepResult
from sewall.routes.step_spec import (
    StepSpec,
    build_sample_table,
    build_study_document,
    label_statistic,
    select_informative_statistics,
)
from sewall.routes.step_storage import SAMPLES_FILE, STEP_RESULT_FILE, discard_table, get_steps_directory, write_step
from sewall.scenarios import (
    STUDY_FILE,
    Document,
    FittedScenario,
    Study,
    build_study_source,
    build_table_design,
    check_scenario,
    estimate_scenario,
    format_yaml,
    read_study,
)

TREE_COUNT = 100  # few suffice, since the neural networks provide the discriminating features

_MAX_BATCH_ROWS = 2000  # large enough to amortise the set-up of each scenario
_MIN_ROWS_FOR_RANGES = 250
_MIN_ROWS_PER_SCENARIO = 25  # even if the user requests fewer rows
_MAX_RETAINED_CELLS = 1_000_000  # rows times statistics; all steps' larger tables together would take gigabytes
_TAIL_PROBABILITY = 0.0125  # excluded from a range at each end of the posterior
_LOG_MARGIN = 0.12  # added at each end, as a fraction of the logarithmic range


@dataclass(frozen=True, kw_only=True, eq=False)
class StepRunner:
    """Runs the steps of a route search.

    Attributes
    ----------
    genotype_fields
        The study-file fields that refer to the genotypes.
    genotype_fingerprint
        Hash of the genotypes, which is part of each step's key.
    row_count
        Simulations per step, or None for each step's default.
    uses_tables
        Whether the native range and the final history are fitted with reference tables.
    """

    context: RunContext
    site_data: SiteData
    tree: NativeTree
    genotype_fields: Document
    genotype_fingerprint: str
    row_count: int | None
    uses_tables: bool = True

    @functools.cached_property
    def evaluator(self) -> StepEvaluator:
        return StepEvaluator(self.site_data, self.context.workers)

    def get_row_count(self, spec: StepSpec) -> int:
        """Return the number of simulations for ``spec``, which is 0 if it needs none."""
        if not self.uses_tables or (spec.focal_population and spec.config.method == "likelihood"):
            return 0
        if self.row_count is None:
            return spec.compute_default_row_count(self.site_data)
        return max(self.row_count, _MIN_ROWS_PER_SCENARIO * len(spec.candidates))

    def get_step_directory(self, spec: StepSpec, step_number: int) -> Path | None:
        """Return the step's directory, such as ``steps/03-founding-Hawaii``, or None if the run writes nothing."""
        tokens = [f"{step_number:02d}", spec.step_type, *re.findall(r"[A-Za-z0-9]+", spec.focal_population or "")]
        steps_directory = get_steps_directory(self.context)
        return steps_directory and steps_directory / "-".join(tokens)[:60]

    def run_step(self, spec: StepSpec, step_number: int, parameter_names: Mapping[str, Sequence[str]]) -> StepResult:
        """Select a scenario and estimate parameter ranges, or return the stored result of an identical step.

        ``parameter_names`` lists, by scenario name, the parameters to estimate if that scenario is selected.
        """
        document = build_study_document(spec, self.site_data, self.tree)
        directory = self.get_step_directory(spec, step_number)
        row_count = self.get_row_count(spec)
        key, study_key = (
            compute_fingerprint(
                document | {"description": spec.seed_label},
                spec.get_samples(),
                self.genotype_fingerprint,
                keyed_row_count,
                str(self.context.seed),
                spec.replicate_count,
                parameter_names,
            )
            for keyed_row_count in (row_count, None)
        )
        cache, path = self.context.cache, directory and directory / STEP_RESULT_FILE
        if not row_count:
            result = self.evaluator.evaluate(spec)
            if directory and cache.load(key, path=path) != (entry := result.to_cache_entry()):
                self._write_study(spec, document, directory)
                cache.store(key, entry, path=path)
            return result
        if stored_entry := cache.load(key, path=path) or cache.load(study_key, path=path):
            log_message("  Reusing the stored result.")
            return from_stored_dict(StepResult, stored_entry)
        study, table, step_context = self._simulate_table(spec, document, directory, study_key)
        result = _select_scenario(study, table, spec, step_context)
        selected = study.scenarios[int(np.argmax(result.probabilities))]
        selected_row_count = table.row_count * selected.weight / sum(scenario.weight for scenario in study.scenarios)
        if result.fits and selected_row_count >= _MIN_ROWS_FOR_RANGES:
            ranges = _estimate_ranges(study, table, selected.name, parameter_names[selected.name], step_context)
            result = replace(result, ranges=ranges)
        # Native ranges are retained in a run with more rows, so that the later studies and tables remain valid.
        cache.store(
            study_key if result.ranges and not spec.focal_population else key, result.to_cache_entry(), path=path
        )
        if directory and (self.row_count is None or row_count * len(study.statistics) > _MAX_RETAINED_CELLS):
            discard_table(directory)
        return result

    def run_final_step(self, spec: StepSpec, step_number: int) -> FittedScenario:
        """Estimate and check the step's single scenario. Its table is retained, since it has no stored result."""
        document = build_study_document(spec, self.site_data, self.tree)
        key = compute_fingerprint(document | {"description": spec.seed_label})
        study, table, step_context = self._simulate_table(
            spec, document, self.get_step_directory(spec, step_number), key
        )
        (scenario,), priors = study.scenarios, study.scenarios[0].priors
        names = [
            name for name in priors.varying_parameters if name in priors.distributions or name.startswith("severity")
        ]
        config = EstimationConfig.from_options(scenario=scenario.name, parameters=names, trees=TREE_COUNT)
        estimate = estimate_scenario(study, table, config, step_context)
        return check_scenario(study, scenario, estimate, resolve_check_row_count(None, table.row_count), self.context)

    def build_study(self, spec: StepSpec, document: Document) -> Study:
        """Parse the step's study ``document`` with the in-memory genotypes, and select its informative statistics."""
        data = {"genotypes": self.site_data.genotypes, "samples": build_sample_table(spec, self.site_data)}
        study = read_study({**document, **spec.config.study_entries, **data})
        return replace(study, name="the invasion", statistics=select_informative_statistics(spec, study))

    def _write_study(self, spec: StepSpec, document: Document, directory: Path) -> None:
        fields = self.genotype_fields | {"samples": SAMPLES_FILE} | document
        samples = format_tsv(build_sample_table(spec, self.site_data), separator=",")
        write_step(directory, {STUDY_FILE: format_yaml(fields).encode(), SAMPLES_FILE: samples})

    def _simulate_table(
        self, spec: StepSpec, document: Document, directory: Path | None, key: str
    ) -> tuple[Study, ReferenceTable, RunContext]:
        """Write the step's study to ``directory``, and simulate its table in a child context seeded from ``key``."""
        study, row_count = self.build_study(spec, document), self.get_row_count(spec)
        if directory:
            self._write_study(spec, document | {"statistics": list(study.statistics)}, directory)
        weights = allocate_rows([scenario.weight for scenario in study.scenarios], row_count)
        scenarios = (
            replace(scenario, weight=weight) for scenario, weight in zip(study.scenarios, weights, strict=True)
        )
        design = build_table_design(study := replace(study, scenarios=tuple(scenarios)))
        batch_size = min(2 * design.batch_size, _MAX_BATCH_ROWS, -(-row_count // 4))
        stored = directory and open_stored_table(directory)
        if stored and matches_fingerprint(stored.manifest.fingerprint, design.fingerprint):
            batch_size = stored.manifest.batch_size  # another size would give other rows
        design = replace(design, batch_size=batch_size)
        step_context = self.context.create_child(
            seed=int(create_generator(self.context.seed, key).integers(2**62)),
            output=OutputDirectory(directory, force=True) if directory else None,
        )
        return study, build_table(design, row_count, step_context), step_context


def allocate_rows(weights: Sequence[float], row_count: int) -> list[float]:
    """Return ``weights`` with the least equal part added that gives every scenario ``_MIN_ROWS_PER_SCENARIO`` rows.

    >>> [round(1000 * weight) for weight in allocate_rows([0.999, 0.001], 1000)]
    [975, 25]
    """
    fractions, min_fraction = np.divide(weights, sum(weights)), _MIN_ROWS_PER_SCENARIO / row_count
    if fractions.min() >= min(min_fraction, 1 / len(weights) - 1e-9):
        return list(weights)
    equal_part = min((min_fraction - fractions.min()) / (1 / len(weights) - fractions.min()), 1)
    return [float(fraction) for fraction in (1 - equal_part) * fractions + equal_part / len(weights)]


def _select_scenario(study: Study, table: ReferenceTable, spec: StepSpec, context: RunContext) -> StepResult:
    """Train the step's classifiers and run the prior predictive check, if there are several scenarios.

    The probabilities are reweighted from the scenarios' fractions of the rows to their prior probabilities.
    """
    result = StepResult(
        row_count=table.row_count, statistic_count=len(study.statistics), replicate_probabilities=[[1.0]]
    )
    if len(study.scenarios) == 1:
        return result
    classes = {scenario.name: [scenario.name] for scenario in study.scenarios}
    config = ChoiceConfig(
        method="network-forest", tree_count=TREE_COUNT, replicate_count=spec.replicate_count, classes=classes
    )
    classification = classify_by_forests(build_study_source(study, table), config, context)
    replicates, outlying_statistics = classification.replicates, classification.prior_check.outlying_statistics[0]
    probabilities = np.array([replicate.probabilities[0] for replicate in replicates])
    probabilities *= [candidate.weight for candidate in spec.candidates]
    probabilities /= [scenario.weight for scenario in study.scenarios]
    return replace(
        result,
        replicate_probabilities=(probabilities / probabilities.sum(axis=1, keepdims=True)).tolist(),
        prior_error=float(np.mean([replicate.prior_error for replicate in replicates])),
        outlying_statistics=[label_statistic(name, study) for name in outlying_statistics],
    )


def _estimate_ranges(
    study: Study, table: ReferenceTable, scenario_name: str, parameter_names: Sequence[str], context: RunContext
) -> dict[str, list[float]]:
    """Return bounds on the parameters that the data inform, wide enough to almost always contain the true value.

    Later steps truncate their priors to these bounds.
    """
    scenario = study.get_scenario(scenario_name)
    names = [name for name in parameter_names if name in scenario.priors.varying_parameters]
    if not names:
        return {}
    # The data constrain the product of a size and a mutation rate far better than either factor.
    products = [
        f"native_size * {group.rates[0].name}" for group in study.groups if group.rates and "native_size" in names
    ]
    derived = scenario.filter_derived({product: product for product in products})
    config = EstimationConfig.from_options(scenario=scenario_name, parameters=names, derived=derived, trees=TREE_COUNT)
    estimate = estimate_scenario(study, table, config, context)
    assert estimate is not None
    ranges, levels = {}, (_TAIL_PROBABILITY, 1 - _TAIL_PROBABILITY - 1e-9)
    for name, marginal in estimate.marginals.items():
        low, high = (float(marginal.posteriors.get_quantile(level)[0]) for level in levels)
        if marginal.accuracy.informed and 0 < low < high:
            ranges[name] = [low / (high / low) ** _LOG_MARGIN, high * (high / low) ** _LOG_MARGIN]
    return ranges
