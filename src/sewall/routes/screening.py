"""Simulation-free screening of the possible sources of a population.

The squared distance between a population's allele frequencies and the mixture of its true sources reflects only its own
drift, and any other mixture is more distant. The distance is computed from pairwise f2 statistics (Patterson et al.
2012). A source's support is the fraction of block-bootstrap replicates in which it contributes to the nearest mixture.
"""

from collections.abc import Collection, Sequence

import numpy as np

from sewall.core import Floats, create_generator
from sewall.routes.site_data import Population, SiteData

MIN_RETAINED_SOURCES, MAX_RETAINED_SOURCES = 3, 5
MIN_SUPPORT = 0.01  # fraction of bootstrap replicates

_RESAMPLE_COUNT = 1000
_MIN_PROPORTION = 0.05


def screen_sources(
    site_data: SiteData, population: Population, sources: Sequence[Population], required: Collection[str] = ()
) -> tuple[list[str], dict[str, float]]:
    """Return the names of the retained ``sources`` by decreasing support, and the support of each dropped source.

    Sources named in ``required`` are always retained.
    """
    identity = site_data.compute_gene_identity([population, *sources])
    within = np.diagonal(identity, axis1=1, axis2=2)
    f2 = within[:, :, None] + within[:, None, :] - 2 * identity
    weights = create_generator(0, "screening").multinomial(len(f2), np.full(len(f2), 1 / len(f2)), _RESAMPLE_COUNT)
    distance, proportion = _fit_mixtures(np.tensordot(weights, f2, 1))
    first, second = np.divmod(distance.reshape(_RESAMPLE_COUNT, -1).argmin(axis=1), len(sources))
    best_proportion = proportion[np.arange(_RESAMPLE_COUNT), first, second]
    contributes = np.zeros((_RESAMPLE_COUNT, len(sources)), dtype=bool)
    contributes[np.arange(_RESAMPLE_COUNT), first] = best_proportion > _MIN_PROPORTION
    contributes[np.arange(_RESAMPLE_COUNT), second] |= best_proportion < 1 - _MIN_PROPORTION
    support = contributes.mean(axis=0)
    ranked = {sources[index].name: float(support[index]) for index in np.lexsort((f2[:, 0, 1:].sum(axis=0), -support))}
    retained = [
        name
        for rank, (name, source_support) in enumerate(ranked.items())
        if name in required
        or rank < MIN_RETAINED_SOURCES
        or len(ranked) < MAX_RETAINED_SOURCES
        or (rank < MAX_RETAINED_SOURCES and source_support >= MIN_SUPPORT)
    ]
    return retained, {name: source_support for name, source_support in ranked.items() if name not in retained}


def _fit_mixtures(f2: Floats) -> tuple[Floats, Floats]:
    """Fit population 0 as a mixture of each pair of sources, given ``f2`` of shape (replicate, 1 + source, 1 + source).

    Return the squared distance and the proportion of the first source, each of shape (replicate, source, source).
    """
    to_first, to_second, between = f2[:, 0, 1:, None], f2[:, 0, None, 1:], np.maximum(f2[:, 1:, 1:], 1e-12)
    proportion = np.clip(0.5 + (to_second - to_first) / (2 * between), 0, 1)
    return proportion * to_first + (1 - proportion) * to_second - proportion * (1 - proportion) * between, proportion
