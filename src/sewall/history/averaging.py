"""Model averaging: the posterior of the best history, widened by the other histories that the data allow.

These are the fitted alternatives, and the best history with further events that are too weak to be detected. Such
events are likely beforehand, and can move a date by far more than its sampling error.
"""

import math
from collections.abc import Mapping, Sequence

import numpy as np
from scipy import special

from sewall.core import Floats, Ints
from sewall.history.candidates import GENE_FLOW, SIZE_CHANGE, SPLIT, Candidate
from sewall.history.comparison import Fit, estimate_variances
from sewall.history.constraints import Constraints
from sewall.history.fitting import CandidateFitter
from sewall.history.moves import Addition, list_additions, select_representatives
from sewall.history.parameters import SIZE, Parameter, Values

# The prior of an undetected event: equally likely effects, and the odds of one on a branch, or in the one direction
# between two populations. Those of gene flow fall with the root of the number of directions.
_ANCESTRIES = np.geomspace(0.02, 0.3, 8)
_SIZE_RATIOS = np.array([1 / 4, 1 / 2.8, 1 / 2, 1 / 1.4, 1.4, 2, 2.8, 4])
_SIZE_CHANGE_ODDS, _GENE_FLOW_ODDS = 0.5, 0.5
_CHAIN_COUNT, _SWEEP_COUNT = 1000, 4
_DIFFERENCE = 1e-4


def sample_undetected_factors(
    fitter: CandidateFitter, fit: Fit, constraints: Constraints, inflation: float, rng: np.random.Generator
) -> dict[Parameter, Floats]:
    """Return draws of the factors by which undetected events move the sizes and the split times of ``fit``.

    The statistics are taken to be linear in the parameters and in the effects of the events.
    """
    additions = select_representatives(
        item
        for kind in (SIZE_CHANGE, GENE_FLOW)
        for item in list_additions(fit, kind)
        if constraints.allows(item.candidate)
    )
    if not additions:
        return {}
    observations, slopes = fitter.observations, fitter.compute_slopes(fit)
    scales, directions = observations.compute_scales(fit.expected), fitter.compute_directions(fit, additions)
    # The parameters absorb most of each event. A ridge keeps their shifts within about one unit of the coordinates.
    shifts = -np.linalg.solve(slopes @ slopes.T + fitter.typical_variance * np.eye(len(slopes)), slopes @ directions)
    remainders = directions + slopes.T @ shifts
    variances = estimate_variances(observations, remainders, scales)[0]
    precisions = np.square(remainders).sum(axis=0) / np.maximum(inflation * variances, 1e-300)
    multiples = _sample_multiples(
        additions,
        (observations.statistics - fit.expected) / scales @ remainders * precisions,
        directions.T @ remainders * np.sqrt(np.outer(precisions, precisions)),
        rng,
    )
    coordinates = fitter.build_coordinates(fit.candidate)
    # A size stays that of its whole epoch, although a further change would make it that of the older part.
    changed_sizes = [
        Parameter(SIZE, item.event.dest, ordinal=item.event.ordinal - 1) for item in additions for _ in item.probes
    ]
    shifts *= [[parameter != size for size in changed_sizes] for parameter in coordinates.parameters]
    point = coordinates.compute_point(fit.values)
    moved = coordinates.compute_columns(point + _DIFFERENCE * multiples @ shifts.T)
    return {
        parameter: np.exp(np.log(column / fit.values[parameter]) / _DIFFERENCE)
        for parameter, column in zip(coordinates.parameters, moved, strict=True)
        if parameter.role in (SIZE, SPLIT)
    }


def _sample_multiples(
    additions: Sequence[Addition], gradient: Floats, curvature: Floats, rng: np.random.Generator
) -> Floats:
    """Return Gibbs draws, of shape (chain, probe), of the multiples ``m`` of the probes of ``additions``.

    The log-likelihood is ``m @ gradient - m @ curvature @ m / 2``. A branch has at most one further size change, and an
    ordered pair of branches one further episode of gene flow.
    """
    groups: dict[tuple[int, int], list[int]] = {}
    owners = [item for item in additions for _ in item.probes]
    for probe, item in enumerate(owners):
        groups.setdefault((item.event.source, item.event.dest), []).append(probe)
    flow_odds = _GENE_FLOW_ODDS / math.sqrt(max(sum(source > 0 for source, _ in groups), 1))
    multiples, chains = np.zeros((_CHAIN_COUNT, len(owners))), np.arange(_CHAIN_COUNT)
    for (source, _), probes in list(groups.items()) * _SWEEP_COUNT:
        effects = owners[probes[0]].compute_multiples(_ANCESTRIES, _SIZE_RATIOS)
        # The first option is no event.
        option_probes: Ints = np.append(0, np.repeat(np.arange(len(probes)), len(effects)))
        option_effects = np.append(0, np.tile(effects, len(probes)))
        multiples[:, probes] = 0
        slopes = (gradient[probes] - multiples @ curvature[:, probes])[:, option_probes]
        log_odds = option_effects * (slopes - option_effects * np.diag(curvature)[probes][option_probes] / 2)
        log_odds[:, 1:] += math.log((flow_odds if source else _SIZE_CHANGE_ODDS) / (len(option_effects) - 1))
        thresholds = special.softmax(log_odds, axis=1).cumsum(axis=1)[:, :-1]
        options = (thresholds < rng.random((_CHAIN_COUNT, 1))).sum(axis=1)
        multiples[chains, np.array(probes)[option_probes[options]]] = option_effects[options]
    return multiples


def sample_alternative_factors(
    candidates: Sequence[Candidate], values: Sequence[Values], weights: Sequence[float], rng: np.random.Generator
) -> dict[Parameter, Floats]:
    """Return the sizes and split times of histories drawn by ``weights``, as ratios to those of the first history.

    The ratio is 1 where that history lacks the clade, or has other size changes on the branch.
    """
    indices, best = rng.choice(len(weights), _CHAIN_COUNT, p=weights), candidates[0]

    def get_ratio(index: int, parameter: Parameter) -> float:
        candidate, clade = candidates[index], parameter.dest
        is_shared = clade in candidate.clades and (
            parameter.role == SPLIT or candidate.get_size_changes(clade) == best.get_size_changes(clade)
        )
        return values[index][parameter] / values[0][parameter] if is_shared else 1.0

    distinct, positions = np.unique(indices, return_inverse=True)
    return {
        parameter: np.array([get_ratio(index, parameter) for index in distinct])[positions]
        for parameter in values[0]
        if parameter.role in (SIZE, SPLIT)
    }


def apply_factors(
    candidate: Candidate,
    draws: Mapping[Parameter, Floats],
    factors: Sequence[Mapping[Parameter, Floats]],
    bounds: Mapping[Parameter, tuple[float, float]],
) -> dict[Parameter, Floats]:
    """Return ``draws`` times all ``factors``, within ``bounds``, and with the splits in an order that is possible."""
    result = dict(draws)
    for parameter, column in draws.items():
        factor = math.prod(np.resize(item.get(parameter, 1.0), len(column)) for item in factors)
        lower, upper = bounds[parameter]
        result[parameter] = np.clip(column * factor, np.minimum(column, lower), np.maximum(column, upper))
    for clade in candidate.sort_splits():
        times = [result[Parameter(SPLIT, other)] for other in (clade, *candidate.younger_splits[clade])]
        result[Parameter(SPLIT, clade)] = np.max(times, axis=0)
    return result
