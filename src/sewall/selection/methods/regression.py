"""Regressions of allele frequency on generation, with one intercept per line (Wiberg et al. 2017).

Lines with a shared founder share an intercept and are merged into one line, so that the founder sample enters once.
"""

import math
from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints, allocate_workspace, divide_or_nan, inlined, kernel
from sewall.selection.experiment import Experiment, Outcome
from sewall.selection.p_values import compute_student_log_p

_MAX_ITERATION_COUNT = 50
_CONVERGENCE_TOLERANCE = 1e-12  # on the Newton decrement
_MAX_STEP = 3.0  # logits
_SEPARATION_THRESHOLD = 1e-10  # fraction of the information that remains when the slope diverges
_MIN_RESIDUAL_SUM = 1e-20


class _SampleLayout(NamedTuple):
    """The samples of each line, after lines with a shared founder are merged."""

    columns: Ints  # (line, time point)
    sample_counts: Ints
    times: Floats  # distinct generations, rescaled to [-0.5, 0.5]
    time_indices: Ints  # (line, time point); indices into `times`


class _SlopeFits(NamedTuple):
    """Regression results, each of shape (SNP,)."""

    slope: Floats
    information: Floats  # Fisher information of the slope at unit dispersion
    residual_sum: Floats  # of squares
    degrees_of_freedom: Floats


class _Workspace(NamedTuple):
    """Buffers for the logistic regression of one SNP."""

    allele_counts: Floats  # (line, time point)
    coverage: Floats
    odds_factors: Floats  # (distinct time,) exp(slope * time)
    intercept: Floats  # (line,); NaN for a monomorphic line, which is uninformative about the slope
    mean_time: Floats  # (line,) weighted by the working weights
    intercept_step: Floats  # (line,) Newton step at a fixed slope


def compute_lm(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Test the slope of the ordinary least-squares regression. Counts have shape (SNP, column)."""
    layout, duration = _build_layout(experiment)
    fits = _SlopeFits(*np.empty((4, len(allele_counts))))
    _fit_least_squares(layout, _make_contiguous(allele_counts), _make_contiguous(coverage), fits)
    return _build_outcome(fits, duration)


def compute_glm(experiment: Experiment, allele_counts: Ints, coverage: Ints) -> Outcome:
    """Test the slope of the quasibinomial regression; NaN under separation. Counts have shape (SNP, column)."""
    layout, duration = _build_layout(experiment)
    fits = _SlopeFits(*np.empty((4, len(allele_counts))))
    shapes = [layout.columns.shape] * 2 + [layout.times.shape] + [layout.sample_counts.shape] * 3
    _fit_logistic(
        layout,
        _make_contiguous(allele_counts),
        _make_contiguous(coverage),
        _Workspace(*map(allocate_workspace, shapes)),
        fits,
    )
    return _build_outcome(fits, duration)


def _make_contiguous(counts: Ints) -> Ints:
    return np.ascontiguousarray(counts, dtype=np.int32)


def _build_layout(experiment: Experiment) -> tuple[_SampleLayout, int]:
    """Return the sample layout and the duration of the experiment in generations."""
    groups: dict[int, dict[int, int]] = {}
    for columns, generations, count in zip(
        experiment.columns, experiment.generations, experiment.time_point_counts, strict=True
    ):
        groups.setdefault(columns[0], {}).update(zip(columns[:count], generations[:count], strict=True))
    sample_counts = np.array([len(group) for group in groups.values()])
    columns, generations = np.zeros((2, len(groups), sample_counts.max()), dtype=np.int64)
    for row, group in enumerate(groups.values()):
        columns[row, : len(group)] = list(group)
        generations[row, : len(group)] = list(group.values())
    unique_generations = np.unique(experiment.generations[experiment.generations >= 0])
    duration = unique_generations[-1] - unique_generations[0]
    times = (unique_generations - unique_generations[0]) / duration - 0.5
    time_indices = np.searchsorted(unique_generations, generations)
    return _SampleLayout(columns.astype(np.uint32), sample_counts, times, time_indices.astype(np.uint32)), duration


def _build_outcome(fits: _SlopeFits, duration: int) -> Outcome:
    """Return the t-test of the slopes, and the slopes per generation."""
    dispersion = divide_or_nan(
        np.where(fits.residual_sum > _MIN_RESIDUAL_SUM, fits.residual_sum, np.nan), fits.degrees_of_freedom
    )
    t = fits.slope * np.sqrt(fits.information.clip(0) / dispersion)
    return {
        "statistic": np.abs(t),
        "log_p": compute_student_log_p(t, fits.degrees_of_freedom),
        "slope": fits.slope / duration,
    }


@inlined
def _count_degrees_of_freedom(layout: _SampleLayout, coverage: Ints) -> float:
    """Return the number of samples with reads, minus one per intercept and one for the slope."""
    degrees_of_freedom = -1.0
    for line in range(len(layout.sample_counts)):
        covered_count = 0.0
        for point in range(layout.sample_counts[line]):
            covered_count += (coverage[layout.columns[line, point]] > 0) * 1.0
        degrees_of_freedom += max(covered_count - 1, 0)
    return degrees_of_freedom


@kernel
def _fit_least_squares(layout: _SampleLayout, allele_counts: Ints, coverage: Ints, fits: _SlopeFits) -> None:
    """Fill ``fits`` by least squares, from counts of shape (SNP, column)."""
    for snp in range(len(allele_counts)):
        tt = tf = ff = 0.0
        for line in range(len(layout.sample_counts)):
            line_tt, line_tf, line_ff = _compute_centred_products(layout, line, allele_counts[snp], coverage[snp])
            tt, tf, ff = tt + line_tt, tf + line_tf, ff + line_ff
        fits.slope[snp], fits.information[snp] = tf / tt, tt
        fits.residual_sum[snp] = ff - tf * tf / tt if ff - tf * tf / tt > 1e-12 * ff else 0
        fits.degrees_of_freedom[snp] = _count_degrees_of_freedom(layout, coverage[snp])


@inlined
def _compute_centred_products(
    layout: _SampleLayout, line: int, allele_counts: Ints, coverage: Ints
) -> tuple[float, float, float]:
    """Return one line's centred sums of products of time t and frequency f: tt, tf and ff."""
    n = t = f = tt = tf = ff = 0.0
    for point in range(layout.sample_counts[line]):
        column = layout.columns[line, point]
        time = layout.times[layout.time_indices[line, point]]
        weight = 1.0 * (coverage[column] > 0)
        frequency = allele_counts[column] / max(coverage[column], 1)
        n, t, f = n + weight, t + weight * time, f + weight * frequency
        tt += weight * time * time
        tf += weight * time * frequency
        ff += weight * frequency * frequency
    return (tt - t * t / n, tf - t * f / n, ff - f * f / n) if n > 0 else (0.0, 0.0, 0.0)


@kernel
def _fit_logistic(
    layout: _SampleLayout, allele_counts: Ints, coverage: Ints, workspace: _Workspace, fits: _SlopeFits
) -> None:
    """Fill ``fits`` by Newton's method for logistic regression, from counts of shape (SNP, column)."""
    for snp in range(len(allele_counts)):
        _load_snp(layout, allele_counts[snp], coverage[snp], workspace)
        slope = 0.0
        fits.slope[snp] = np.nan
        fits.degrees_of_freedom[snp] = _count_degrees_of_freedom(layout, coverage[snp])
        max_information = 0.0
        for _ in range(_MAX_ITERATION_COUNT):
            score, information, decrement, pearson = _compute_gradients(layout, slope, workspace)
            fits.information[snp], fits.residual_sum[snp] = information, pearson
            step = score / information
            max_information = max(max_information, information)
            if not information > _SEPARATION_THRESHOLD * max_information:
                break
            if decrement + score * step < _CONVERGENCE_TOLERANCE and abs(step) < 1e-3:
                fits.slope[snp] = slope + step
                break
            slope += _apply_newton_step(step, workspace)


@inlined
def _load_snp(layout: _SampleLayout, allele_counts: Ints, coverage: Ints, workspace: _Workspace) -> None:
    """Copy one SNP's counts to ``workspace``, and initialise the intercepts to each line's pooled logit."""
    for line in range(len(layout.sample_counts)):
        allele_total = coverage_total = 0.0
        for point in range(layout.sample_counts[line]):
            column = layout.columns[line, point]
            workspace.allele_counts[line, point] = allele_counts[column]
            workspace.coverage[line, point] = coverage[column]
            allele_total += workspace.allele_counts[line, point]
            coverage_total += workspace.coverage[line, point]
        workspace.intercept[line] = (
            math.log(allele_total / (coverage_total - allele_total)) if 0 < allele_total < coverage_total else np.nan
        )


@inlined
def _compute_gradients(layout: _SampleLayout, slope: float, workspace: _Workspace) -> tuple[float, float, float, float]:
    """Return the slope's profile score and information, the intercepts' Newton decrement, and Pearson's chi-square."""
    for time_index in range(len(layout.times)):
        workspace.odds_factors[time_index] = math.exp(slope * layout.times[time_index])
    score = information = decrement = pearson = 0.0
    for line in range(len(layout.sample_counts)):
        if not math.isnan(workspace.intercept[line]):
            base_odds = math.exp(workspace.intercept[line])
            w = 0.0
            wt = 0.0
            wtt = 0.0
            r = 0.0
            rt = 0.0
            for point in range(layout.sample_counts[line]):
                time = layout.times[layout.time_indices[line, point]]
                odds = base_odds * workspace.odds_factors[layout.time_indices[line, point]]
                other_frequency = 1 / (1 + odds)
                expected = workspace.coverage[line, point] * odds * other_frequency
                weight = expected * other_frequency
                residual = workspace.allele_counts[line, point] - expected
                w, wt, wtt = w + weight, wt + weight * time, wtt + weight * time * time
                r += residual
                rt += residual * time
                pearson += residual * residual / (weight + 1e-300)
            workspace.mean_time[line] = wt / w
            workspace.intercept_step[line] = r / w
            score = score + rt - r * wt / w
            information = information + wtt - wt * wt / w
            decrement += r * r / w
    return score, information, decrement, pearson


@inlined
def _apply_newton_step(step: float, workspace: _Workspace) -> float:
    """Update the intercepts for the slope's Newton ``step``, and return that step, all damped to ``_MAX_STEP``."""
    max_change = abs(step) / 2
    for line in range(len(workspace.intercept)):
        workspace.intercept_step[line] = (
            0
            if math.isnan(workspace.intercept[line])
            else workspace.intercept_step[line] - workspace.mean_time[line] * step
        )
        max_change = max(max_change, abs(workspace.intercept_step[line]))
    step_fraction = min(_MAX_STEP / max_change, 1)
    for line in range(len(workspace.intercept)):
        workspace.intercept[line] += step_fraction * workspace.intercept_step[line]
    return step_fraction * step
