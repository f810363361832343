"""The comparison of two fitted candidates, allowing for linkage, for misfit and for the number of events tried."""

import math
from dataclasses import dataclass

import numpy as np

from sewall.core import Floats
from sewall.history.candidates import RECENT_GROWTH, Candidate
from sewall.history.moves import Proposal, compute_flow_amount
from sewall.history.parameters import get_effect_parameter, get_timing_parameter
from sewall.spectrum import Observations, merge_correlated_blocks

# Penalties on twice the log-likelihood.
_PARAMETER_PENALTY = 4.0
_TIMING_PENALTY = 1.5  # the data narrow the time of an event less than its effect
_SIZE_CHANGE_PENALTY = 2.5  # not for the ancestor's first change, which is likely and is easily taken for gene flow
_RECENT_GROWTH_PENALTY = 3.0  # spectra hardly tell it from a step, which is therefore the default
_GENE_FLOW_PENALTY = 7.0  # per pair of branches
_FURTHER_FLOW_PENALTY = 4.0  # for each episode between the same pair but the first
_RARE_FACTORS_PENALTY = 35.0
# The prior of an effect is a t distribution: of the logarithm of a size ratio, or of the migrations per lineage.
_LOG_RATIO_SCALE, _FLOW_AMOUNT_SCALE, _EFFECT_DEGREES = 1.5, 0.6, 3


@dataclass(frozen=True, eq=False)
class Fit(Proposal):
    """A candidate at the maximum of its composite likelihood.

    Attributes
    ----------
    expected
        The expected statistics, of shape (statistic,).
    tangents
        The directions in which the parameters move the standardised statistics, of shape (statistic, direction). They
        are orthogonal, and have a length below 1 where the bounds of the parameters matter more than the data.
    optimism
        The increase in the deviance if each block is predicted from a fit to the others, to first order.
    inflation
        The overdispersion of the residuals, beyond its standard error.
    step_scale
        That of the moment solver, from which the fits of neighbouring candidates start.
    """

    deviance: float
    expected: Floats
    tangents: Floats
    optimism: float
    inflation: float
    step_scale: float


def compute_complexity(candidate: Candidate) -> float:
    """Return the penalty of ``candidate``. That of gene flow grows with the pairs of branches that could have it."""
    change_count = sum(event.ordinal > (event.dest == candidate.root) for event in candidate.events)
    pair_count = max(len(candidate.tips) - 1, 1) ** 2
    connected_count = len({flow.key for flow in candidate.flows})
    return (
        _PARAMETER_PENALTY * len(candidate.events)
        + _TIMING_PENALTY * sum(get_timing_parameter(candidate, event) is not None for event in candidate.events)
        + _RECENT_GROWTH_PENALTY * sum(event.form == RECENT_GROWTH for event in candidate.events)
        + _SIZE_CHANGE_PENALTY * change_count
        + (_GENE_FLOW_PENALTY + math.log(pair_count)) * connected_count
        + _FURTHER_FLOW_PENALTY * (len(candidate.flows) - connected_count)
        + _RARE_FACTORS_PENALTY * candidate.has_rare_factors
    )


def compute_score(observations: Observations, fit: Fit, reference: Fit, inflation: float) -> float:
    """Return twice the approximate log posterior odds of ``fit`` to ``reference``."""
    return compute_gain(observations, fit, reference, inflation) - _compute_penalty(fit) + _compute_penalty(reference)


def compute_gain(observations: Observations, fit: Fit, reference: Fit, inflation: float) -> float:
    """Return the decrease in the deviance from ``reference`` to ``fit``, as a chi-squared value with a sign."""
    scales = observations.compute_scales((fit.expected + reference.expected) / 2)
    direction = (fit.expected - reference.expected) / scales
    gain = correct_gains(
        observations, np.array([reference.deviance - fit.deviance]) / inflation, direction[:, None], scales
    )
    return float(gain[0])


def _compute_penalty(fit: Fit) -> float:
    """Return the complexity of ``fit``, and a penalty on each extreme effect, by which an event can mimic others."""
    effects = [compute_flow_amount(fit, flow) / _FLOW_AMOUNT_SCALE for flow in fit.candidate.flows]
    for size in (get_effect_parameter(event) for event in fit.candidate.events if event.ordinal):
        ratio = fit.values[size] / fit.values[size._replace(ordinal=size.ordinal - 1)]
        effects.append(math.log(ratio) / _LOG_RATIO_SCALE)
    penalties = ((_EFFECT_DEGREES + 1) * math.log1p(effect**2 / _EFFECT_DEGREES) for effect in effects)
    return compute_complexity(fit.candidate) + sum(penalties)


def compute_held_out_gain(fit: Fit, reference: Fit) -> float:
    """Return the decrease in the deviance of held-out blocks from ``reference`` to ``fit``."""
    return reference.deviance + reference.optimism - fit.deviance - fit.optimism


def correct_gains(observations: Observations, gains: Floats, directions: Floats, scales: Floats) -> Floats:
    """Convert ``gains`` in deviance, along ``directions`` of shape (statistic, gain), to chi-squared values.

    Each is divided by the variance among blocks along its direction, which makes it the square of a t statistic.
    """
    variances, block_count = estimate_variances(observations, directions, scales)
    squares = np.abs(gains) * np.square(directions).sum(axis=0) / np.maximum(variances, 1e-300)
    return np.asarray(np.sign(gains) * (block_count - 1) * np.log1p(squares / (block_count - 1)))


def estimate_variances(observations: Observations, directions: Floats, scales: Floats) -> tuple[Floats, float]:
    """Return the variance of the standardised statistics along each column of ``directions``, and the block count.

    The SNPs of a spectrum without blocks are taken to be unlinked.
    """
    variances, block_count = np.zeros(directions.shape[1]), 0.0
    for partition, columns in zip(observations.partitions, observations.slices, strict=True):
        if len(partition.spectra.counts) == 1:
            variances, block_count = variances + np.square(directions[columns]).sum(axis=0), 1e9
            continue
        deviations = merge_correlated_blocks(partition.compute_block_deviations() / scales[columns])
        variances += np.square(deviations @ directions[columns]).sum(axis=0) * len(deviations) / (len(deviations) - 1)
        block_count = max(block_count, len(deviations))
    return variances, block_count
