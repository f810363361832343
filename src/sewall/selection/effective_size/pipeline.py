"""Estimation of Ne by every applicable estimator, for each treatment."""

import numpy as np
import polars as pl

from sewall.core import InputError, RunContext, Workers, format_list, log_message
from sewall.selection.drift.jackknife import ALL_REPLICATES, CHROMOSOME_CLASSES, sum_estimator_terms
from sewall.selection.drift.line_sizes import MIN_NE_SNP_COUNT
from sewall.selection.drift.parallelism import build_parallelism_notes
from sewall.selection.drift.temporal import ESTIMATORS
from sewall.selection.effective_size.config import EffectiveSizeConfig
from sewall.selection.effective_size.results import EffectiveSizeResult
from sewall.selection.inputs.genome import GenomeWindows
from sewall.selection.inputs.io import CountDataset
from sewall.selection.inputs.lines import LineSet, ReplicateLine

_LIKELIHOOD_SNP_COUNT = 2000  # as in CLEAR


def estimate_effective_sizes(
    dataset: CountDataset, config: EffectiveSizeConfig, run: RunContext
) -> EffectiveSizeResult:
    """Estimate Ne genome-wide by all estimators, and in windows by ``config.method``."""
    line_groups = _select_line_groups(dataset.line_set, config.generation_pair)
    windows = GenomeWindows.from_genome(
        dataset.genome, dataset.is_on_x, window_length=config.window_length, window_snp_count=config.window_snp_count
    )
    estimators = [ESTIMATORS[name] for name in config.estimator_names]
    census = config.census or np.inf
    estimates, window_estimates = [], []
    for lines in line_groups:
        estimator_sums = sum_estimator_terms(
            dataset, lines, windows, estimators, run.workers, census=census, min_frequency=config.min_frequency
        )
        for name, block_sums in zip(config.estimator_names, estimator_sums, strict=True):
            estimates.append(block_sums.estimate_genome_wide().with_columns(method=pl.lit(name)))
            if name == config.method:
                window_estimates.append(block_sums.estimate_by_window())
        if config.with_likelihood:
            estimates.append(_estimate_ne_by_likelihood(dataset, lines, run.workers))

    notes = build_parallelism_notes(dataset) if config.generation_pair is None else []
    if len(dataset.sites) < MIN_NE_SNP_COUNT:
        notes.append(f"With under {MIN_NE_SNP_COUNT} SNPs, the estimate is very uncertain.")
    for note in notes:
        log_message(note)
    if config.census is None:
        notes.append("The four estimators of plan I need --census.")
    return EffectiveSizeResult(
        provenance=run.provenance,
        method=config.method,
        estimates=pl.concat(estimates, how="diagonal").select("method", pl.exclude("method")),
        window_estimates=pl.concat(window_estimates),
        genome=dataset.genome,
        removed_counts=dataset.removed_counts,
        notes=dataset.notes + notes,
    )


def _select_line_groups(line_set: LineSet, generation_pair: list[int] | None) -> list[list[ReplicateLine]]:
    """Return each treatment's lines that have a time series, restricted to ``generation_pair`` if there is one."""
    lines = [line for line in line_set.lines if len(line.samples) > 1]
    if not lines:
        raise InputError("Every line has a single time point, but these estimators need two. Add the founders' sample.")
    if generation_pair:
        lines = _restrict_generations(lines, *generation_pair)
    groups = ([line for line in lines if line.treatment == treatment] for treatment in line_set.treatments)
    return [group for group in groups if group]


def _restrict_generations(lines: list[ReplicateLine], first: int, last: int) -> list[ReplicateLine]:
    """Return the lines sampled in both generations ``first`` and ``last``, truncated to that interval."""
    restricted_lines = [
        line._replace(samples=tuple(sample for sample in line.samples if first <= sample.generation <= last))
        for line in lines
        if {first, last} <= {sample.generation for sample in line.samples}
    ]
    if not restricted_lines:
        sampled_generations = sorted({sample.generation for line in lines for sample in line.samples})
        raise InputError(
            f"No line has samples of both generations {first} and {last}. "
            f"There are {format_list(sampled_generations, max_count=20)}."
        )
    return restricted_lines


def _estimate_ne_by_likelihood(dataset: CountDataset, lines: list[ReplicateLine], workers: Workers) -> pl.DataFrame:
    """Return CLEAR's maximum-likelihood Ne, common to ``lines``, with one row per chromosome class."""
    from sewall.selection.methods.clear import estimate_drift_copies

    def estimate_class(on_x: bool) -> dict[str, object]:
        allele_counts, coverage = dataset.read_subsample(_LIKELIHOOD_SNP_COUNT, on_x)
        experiment = dataset.line_set.build_experiment(lines, np.ones(len(lines)), on_x=on_x)
        return {
            "method": "CLEAR",
            "treatment": lines[0].treatment,
            "replicate": ALL_REPLICATES,
            "chromosomes": CHROMOSOME_CLASSES[on_x],
            "ne": estimate_drift_copies(experiment, allele_counts, coverage) / dataset.line_set.ploidy,
            "snps": len(coverage),
        }

    return pl.DataFrame(list(workers.map(estimate_class, dataset.on_x_values)))
