"""Genome-wide runs of the published tests. Slow tests cache finished batches, so that an interrupted scan resumes."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from sewall.core import Cache, CacheEntry, InputError, Ints, Workers, split_into_batches, track_progress
from sewall.selection.drift.line_sizes import DriftModel
from sewall.selection.experiment import Outcome, Scorer
from sewall.selection.inputs.io import CountDataset
from sewall.selection.inputs.lines import LineSet
from sewall.selection.methods.angular import estimate_null_variance
from sewall.selection.methods.registry import METHODS, CombinationRule, build_scorer, find_unmet_requirement
from sewall.selection.scan_analysis.comparisons import TreatmentContrast

_SLOW_BATCH_SIZE = 1024  # SNPs; small enough that Ctrl-C takes effect within a second or two
_NULL_VARIANCE_SNP_COUNT = 100_000


class MethodRun(NamedTuple):
    """One published test, applied to a treatment (by name) or to a contrast."""

    method: str
    subject: str | TreatmentContrast
    suffix: str  # of the output columns; empty for the main comparison


def plan_method_runs(
    line_set: LineSet, contrasts: Sequence[TreatmentContrast], method_names: Sequence[str], *, skip_unsupported: bool
) -> tuple[list[MethodRun], list[str]]:
    """Return every supported run of the tests ``method_names``, and notes on the unsupported runs.

    A test without any supported run raises ``InputError``, unless ``skip_unsupported`` is true.
    """
    method_runs, notes = [], []
    for name in method_names:
        unmet_requirements = {}  # by run; empty if the run is supported
        for contrast in contrasts:
            method_run = MethodRun(name, contrast, suffix=contrast.name if len(contrasts) > 1 else "")
            unmet_requirements[method_run] = _find_unmet_contrast_requirement(name, contrast)
        for treatment in filter(line_set.has_time_series, line_set.treatments):
            method_run = MethodRun(name, treatment, suffix=treatment if contrasts else "")
            time_point_counts = [len(line.samples) for line in line_set.get_lines(treatment)]
            unmet_requirements[method_run] = find_unmet_requirement(name, time_point_counts)
        if all(unmet_requirements.values()) and not skip_unsupported:
            requirement = [*unmet_requirements.values()][-1]
            raise InputError(f"The test {name} {requirement}, which this design lacks. Remove it from --tests.")
        for method_run, requirement in unmet_requirements.items():
            if not requirement:
                method_runs.append(method_run)
            elif isinstance(method_run.subject, str):
                notes.append(f"{name} was not run on {method_run.subject or 'these lines'}: it {requirement}.")
            elif not method_run.subject.has_time_series:
                notes.append(f"{name} was not run between treatments: it {requirement}.")
    if any(isinstance(subject, TreatmentContrast) and not subject.is_paired_by_name for _, subject, _ in method_runs):
        notes.append("The treatments' replicates differ in name, so the published tests pair them as they are listed.")
    return method_runs, list(dict.fromkeys(notes))


def _find_unmet_contrast_requirement(name: str, contrast: TreatmentContrast) -> str:
    """Return why the test ``name`` cannot be applied to ``contrast``, or an empty string if it can."""
    control_count, treated_count = contrast.sample_counts
    if METHODS[name].is_slow or name.startswith("er_"):  # these assume that the first sample is ancestral
        return "needs a time series"
    if control_count != treated_count:
        return "needs as many controls as treated lines"
    return find_unmet_requirement(name, [2] * treated_count)


@dataclass(frozen=True, kw_only=True)
class MethodRunner:
    """Applies published tests to all SNPs of ``dataset``.

    A ``dominance`` of NaN is estimated. ``combine`` is as in ``build_scorer``. Only slow tests use ``cache``.
    """

    dataset: CountDataset
    drift: DriftModel
    workers: Workers
    seed: int = 0
    dominance: float = 0.5
    combine: CombinationRule | None = None
    cache: Cache = field(default_factory=Cache)

    def run_method(self, name: str, subject: str | TreatmentContrast) -> Outcome:
        """Run the test ``name`` on the lines of a treatment, or between the endpoints of a contrast."""
        scorers = {on_x: self._build_scorer(name, subject, on_x) for on_x in self.dataset.on_x_values}
        cache = self.cache if METHODS[name].is_slow else Cache()
        subject_name = subject if isinstance(subject, str) else subject.name

        def score_batch(batch: tuple[int, tuple[bool, slice | Ints, Ints, Ints]]) -> tuple[slice | Ints, CacheEntry]:
            batch_index, (on_x, rows, allele_counts, coverage) = batch
            key = f"{name} {subject_name} {batch_index}"
            return rows, cache.get_or_compute(key, lambda: scorers[on_x](allele_counts, coverage))

        columns: Outcome = {}
        for rows, outcome in self.workers.map(score_batch, enumerate(self._iter_batches(name))):
            for column, values in outcome.items():
                if column not in columns:
                    columns[column] = np.empty(len(self.dataset.sites))
                columns[column][rows] = values
        return columns

    def _iter_batches(self, name: str) -> Iterator[tuple[bool, slice | Ints, Ints, Ints]]:
        """Yield ``(on_x, rows, allele_counts, coverage)`` for consecutive batches, and report progress."""
        method, block_store = METHODS[name], self.dataset.block_store
        for block_index in track_progress(block_store.block_indices, len(block_store.block_indices), method.title):
            block = block_store.read_block(block_index)
            snp_count = len(block.allele_counts)
            for batch in split_into_batches(snp_count, _SLOW_BATCH_SIZE if method.is_slow else snp_count):
                yield from self.dataset.split_by_chromosome_class(block.slice_rows(batch))

    def _build_scorer(self, name: str, subject: str | TreatmentContrast, on_x: bool) -> Scorer:
        """Build the scorer of the test ``name`` for one chromosome class."""
        if isinstance(subject, TreatmentContrast):
            experiment = subject.build_paired_experiment(on_x)
        else:
            experiment = self.drift.build_experiment(self.dataset.line_set.get_lines(subject), on_x, self.dominance)
        if name in ("lrt1", "lrt2") and not self.drift.is_ne_specified:
            sampled_counts = self.dataset.read_subsample(_NULL_VARIANCE_SNP_COUNT, on_x)
            experiment = estimate_null_variance(experiment, *sampled_counts)
        return build_scorer(name, experiment, self.seed, self.combine)
