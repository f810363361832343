"""BBGP (Topa et al. 2015): the Bayes factor of a Gaussian process shared by the replicates against independent noise.

The process has one value per time point, so the samples of a time point reduce to a total weight and a weighted sum.
The objective is twice the log likelihood throughout.
"""

import math
from typing import NamedTuple

import numpy as np
from scipy import special

from sewall.core import Floats, Ints, allocate_workspace, inlined, kernel
from sewall.selection.experiment import Experiment, Outcome, Scorer
from sewall.selection.methods.samples import UniqueSamples

_MIN_LENGTH_SCALE = math.sqrt(2) * special.erfinv(0.99) / math.pi  # in units of the shortest sampling interval
_LENGTH_SCALE_COUNT, _COARSE_STRIDE = 25, 6  # the initial search uses every sixth length scale
_NOISE, _SIGNAL = range(2)


class _Workspace(NamedTuple):
    """The data and optimiser state of one SNP.

    Attributes
    ----------
    correlations
        Squared-exponential correlations, of shape (length scale, time, time).
    time_indices
        Time point of each sample, of shape (sample,).
    centred_frequencies, sampling_variances
        Of shape (sample,). The variance is infinite for a sample without reads.
    variance_units, parameters
        Of shape (2,), indexed by ``_NOISE`` and ``_SIGNAL``. A variance is its unit times cosh(parameter) - 1, so the
        parameters are unconstrained.
    weights, weighted_sums
        Total precision and precision-weighted sum of the frequencies, of shape (time,).
    noise_objective
        The objective at the current noise variance without signal, of shape (1,).
    factor
        Buffer for Gaussian elimination, of shape (time + 1, time).
    objectives, signal_parameters
        The objective maximised over the signal variance (NaN until evaluated), and its argument, by length scale.
    """

    correlations: Floats
    time_indices: Ints
    centred_frequencies: Floats
    sampling_variances: Floats
    variance_units: Floats
    parameters: Floats
    weights: Floats
    weighted_sums: Floats
    noise_objective: Floats
    factor: Floats
    objectives: Floats
    signal_parameters: Floats


def build_scorer(experiment: Experiment, seed: int) -> Scorer:
    """Build a deterministic scorer whose only column, ``statistic``, is the natural logarithm of the Bayes factor."""
    samples = UniqueSamples.from_experiment(experiment)
    times = samples.times
    time_count = len(samples.times)
    sample_count = len(samples.columns)
    length_scales = np.geomspace(_MIN_LENGTH_SCALE * np.diff(times).min(), np.ptp(times), _LENGTH_SCALE_COUNT)
    correlations = np.exp(-np.minimum((np.subtract.outer(times, times) / length_scales[:, None, None]) ** 2 / 2, 100))

    def score_snps(allele_counts: Ints, coverage: Ints) -> Outcome:
        workspace = _Workspace(
            correlations=correlations,
            time_indices=samples.time_indices,
            centred_frequencies=allocate_workspace(sample_count),
            sampling_variances=allocate_workspace(sample_count),
            variance_units=allocate_workspace(2),
            parameters=allocate_workspace(2),
            weights=allocate_workspace(time_count),
            weighted_sums=allocate_workspace(time_count),
            noise_objective=allocate_workspace(1),
            factor=allocate_workspace((time_count + 1, time_count)),
            objectives=allocate_workspace(_LENGTH_SCALE_COUNT),
            signal_parameters=allocate_workspace(_LENGTH_SCALE_COUNT),
        )
        log_bayes_factors = np.empty(len(allele_counts))
        _compute_log_bayes_factors(workspace, *samples.compute_frequencies(allele_counts, coverage), log_bayes_factors)
        return {"statistic": log_bayes_factors}

    return score_snps


@kernel
def _compute_log_bayes_factors(workspace: _Workspace, frequencies: Floats, depths: Floats, out: Floats) -> None:
    """Write each SNP's log Bayes factor to ``out``. ``frequencies`` and ``depths`` have shape (SNP, sample)."""
    for snp in range(len(out)):
        out[snp] = math.nan
        if _load_snp(workspace, frequencies[snp], depths[snp]):
            null_objective = _fit_null(workspace)
            out[snp] = max(_fit_gaussian_process(workspace) - null_objective, 0) / 2


@kernel
def _load_snp(workspace: _Workspace, frequencies: Floats, depths: Floats) -> bool:
    """Load one SNP into ``workspace``. Return whether it has both alleles, two time points and unequal frequencies."""
    sample_count = total = precision = max_y = max_other_frequency = max_frequency = 0.0
    min_y, first_time, last_time = 1.0, len(workspace.weights), -1
    for sample in range(len(depths)):
        y = workspace.centred_frequencies[sample] = (frequencies[sample] * depths[sample] + 1) / (depths[sample] + 2)
        workspace.sampling_variances[sample] = y * (1 - y) / (depths[sample] + 3) if depths[sample] else math.inf
        if depths[sample]:
            sample_count += 1
            total += y
            precision += 1 / workspace.sampling_variances[sample]
            min_y, max_y = min(min_y, y), max(max_y, y)
            max_other_frequency = max(max_other_frequency, 1 - frequencies[sample])
            max_frequency = max(max_frequency, frequencies[sample])
            first_time = min(first_time, workspace.time_indices[sample])
            last_time = workspace.time_indices[sample]
    for sample in range(len(depths)):
        workspace.centred_frequencies[sample] -= total / sample_count
    workspace.variance_units[_NOISE] = 0.2 * sample_count / precision
    workspace.variance_units[_SIGNAL] = 1 / precision
    return first_time < last_time and min_y < max_y and max_frequency > 0 and max_other_frequency > 0


@kernel
def _fit_null(workspace: _Workspace) -> float:
    """Return the objective maximised over the noise variance, without signal."""
    excess_variance = sample_count = 0.0
    for sample in range(len(workspace.centred_frequencies)):
        if workspace.sampling_variances[sample] < math.inf:
            excess_variance = (
                excess_variance + workspace.centred_frequencies[sample] ** 2 - workspace.sampling_variances[sample]
            )
            sample_count += 1
    workspace.parameters[_NOISE] = math.acosh(
        1 + max(excess_variance / sample_count, 0) / workspace.variance_units[_NOISE]
    )
    workspace.parameters[_SIGNAL] = 0
    return _optimise_variance(workspace, _NOISE, 0, 0.4, 2)


@kernel
def _fit_gaussian_process(workspace: _Workspace) -> float:
    """Return the maximum objective, from a coarse search and then coordinate ascent in noise and length scale."""
    _initialise_variances(workspace)
    workspace.objectives[:] = math.nan
    best_scale = 0
    for scale_index in range(0, _LENGTH_SCALE_COUNT, _COARSE_STRIDE):
        if _profile_length_scale(workspace, scale_index, 1) > _profile_length_scale(workspace, best_scale, 1):
            best_scale = scale_index
    for _ in range(20):
        previous_objective = workspace.objectives[best_scale]
        workspace.parameters[_SIGNAL] = workspace.signal_parameters[best_scale]
        objective = _optimise_variance(workspace, _NOISE, best_scale, 0.2, 1)
        if objective > previous_objective + 1e-3:
            workspace.objectives[:] = math.nan
        best_scale = _search_length_scales(workspace, best_scale)
        if not workspace.objectives[best_scale] > objective + 3e-3:
            break
    if not 0 < best_scale < _LENGTH_SCALE_COUNT - 1:
        return max(objective, float(workspace.objectives[best_scale]))
    _, interpolated_objective = _find_parabola_vertex(
        workspace.objectives[best_scale - 1], workspace.objectives[best_scale], workspace.objectives[best_scale + 1]
    )
    return max(objective, interpolated_objective)


@kernel
def _initialise_variances(workspace: _Workspace) -> None:
    """Move the between-time variance from the null model's noise variance to the signal variance."""
    _update_weights(workspace)
    between_time_squares = total_weight = 0.0
    for time in range(len(workspace.weights)):
        if workspace.weights[time]:
            between_time_squares += workspace.weighted_sums[time] ** 2 / workspace.weights[time]
            total_weight += workspace.weights[time]
    noise = _compute_variance(workspace, _NOISE)
    workspace.parameters[_SIGNAL] = math.acosh(
        1 + between_time_squares / total_weight / workspace.variance_units[_SIGNAL]
    )
    workspace.parameters[_NOISE] = math.acosh(
        1 + max(noise - between_time_squares / total_weight, 0) / workspace.variance_units[_NOISE]
    )
    _optimise_variance(workspace, _NOISE, _COARSE_STRIDE, 0.4, 1)


@kernel
def _search_length_scales(workspace: _Workspace, best_scale: int) -> int:
    """Return the index of the best length scale found by a local search from ``best_scale``."""
    _profile_length_scale(workspace, best_scale, 2)
    for step in (3, -3, 1, -1):
        while (
            0 <= best_scale + step < _LENGTH_SCALE_COUNT
            and _profile_length_scale(workspace, best_scale + step, 2) > workspace.objectives[best_scale] + 1e-5
        ):
            best_scale += step
    return best_scale


@kernel
def _profile_length_scale(workspace: _Workspace, scale_index: int, max_iterations: int) -> float:
    """Return the objective at ``scale_index``, maximised over the signal variance and memoised."""
    if math.isnan(workspace.objectives[scale_index]):
        workspace.objectives[scale_index] = _optimise_variance(workspace, _SIGNAL, scale_index, 0.5, max_iterations)
        workspace.signal_parameters[scale_index] = workspace.parameters[_SIGNAL]
    return float(workspace.objectives[scale_index])


@kernel
def _optimise_variance(
    workspace: _Workspace, component: int, scale_index: int, step: float, max_iterations: int
) -> float:
    """Return the maximum objective over the variance ``component``, by successive parabolic interpolation."""
    x = workspace.parameters[component]
    for _ in range(max_iterations):
        low = _evaluate_objective(workspace, component, x - step, scale_index)
        middle = _evaluate_objective(workspace, component, x, scale_index)
        high = _evaluate_objective(workspace, component, x + step, scale_index)
        if low > high:
            low, high, step = high, low, -step
        while high > middle + 1e-9:
            x += step
            low = middle
            middle = high
            high = _evaluate_objective(workspace, component, x + step, scale_index)
        offset, max_objective = _find_parabola_vertex(low, middle, high)
        x, step = x + offset * step, step / 3
        if abs(offset) < 0.05:
            break
    workspace.parameters[component] = x
    if component == _NOISE:
        _update_weights(workspace)
    return max_objective


@inlined
def _find_parabola_vertex(low: float, middle: float, high: float) -> tuple[float, float]:
    """Return the offset (clipped to 0.5 in magnitude) and value of the vertex through three values at -1, 0 and 1."""
    offset = min(max((high - low) / max(2 * (2 * middle - low - high), 1e-12), -0.5), 0.5)
    return offset, middle + offset * (high - low) / 4


@kernel
def _evaluate_objective(workspace: _Workspace, component: int, x: float, scale_index: int) -> float:
    """Set the parameter of ``component`` to ``x``, and return the objective."""
    workspace.parameters[component] = x
    if component == _NOISE:
        _update_weights(workspace)
    return float(workspace.noise_objective[0]) + _compute_signal_gain(workspace, scale_index)


@inlined
def _compute_variance(workspace: _Workspace, component: int) -> float:
    exp_x = math.exp(workspace.parameters[component])
    return float(workspace.variance_units[component]) * (exp_x - 1) ** 2 / (2 * exp_x)


@kernel
def _update_weights(workspace: _Workspace) -> None:
    """Recompute ``weights``, ``weighted_sums`` and ``noise_objective`` for the current noise variance."""
    noise, product, total = _compute_variance(workspace, _NOISE), 1.0, 0.0
    sample = 0
    for time in range(len(workspace.weights)):
        weight_sum = weighted_sum = 0.0
        while sample < len(workspace.centred_frequencies) and workspace.time_indices[sample] == time:
            weight = 1 / (workspace.sampling_variances[sample] + noise)
            weight_sum += weight
            weighted_sum += weight * workspace.centred_frequencies[sample]
            total -= weight * workspace.centred_frequencies[sample] ** 2
            product *= weight if weight else 1
            if product > 1e250:
                product, total = 1.0, total + math.log(product)
            sample += 1
        workspace.weights[time] = weight_sum
        workspace.weighted_sums[time] = weighted_sum
    workspace.noise_objective[0] = total + math.log(product)


@kernel
def _compute_signal_gain(workspace: _Workspace, scale_index: int) -> float:
    """Return the signal's term of the objective, by Gaussian elimination on the covariance of the time means."""
    signal = _compute_variance(workspace, _SIGNAL)
    time_count = len(workspace.weights)
    factor = workspace.factor
    if signal == 0:
        return 0.0
    for row in range(time_count):
        for column in range(row + 1):
            factor[row, column] = signal * workspace.correlations[scale_index, row, column]
        factor[time_count, row] = 0
    gain, product = 0.0, 1.0
    for time in range(time_count):
        weight = workspace.weights[time]
        residual = workspace.weighted_sums[time] + workspace.weights[time] * factor[time_count, time]
        if weight:
            pivot = 1 + weight * factor[time, time]
            gain += (workspace.weighted_sums[time] ** 2 - residual**2 / pivot) / weight
            product *= pivot
            if product > 1e250:
                product, gain = 1.0, gain - math.log(product)
            for row in range(time + 1, time_count):
                multiplier = factor[row, time] / pivot
                factor[time_count, row] -= multiplier * residual
                for column in range(time + 1, row + 1):
                    factor[row, column] -= multiplier * weight * factor[column, time]
    return gain - math.log(product)
