"""Topology of the native range: a tree of its groups, and gene flow into the groups that fit no tree."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
from scipy.special import stdtrit

from sewall.core import Floats
from sewall.routes.site_data import Population, SiteData

_FAMILYWISE_ERROR_RATE = 0.01
_MIN_BLOCK_COUNT = 5  # fewer blocks of loci give no usable standard error


@dataclass(frozen=True)
class NativeTree:
    """The topology that relates the native groups.

    Attributes
    ----------
    splits
        Pairs (trunk, branch), most recent first: the branch group splits from the lineage of the trunk group.
    inflows
        The donor group of each admixed group, or None if the donor is an unsampled lineage.
    """

    splits: Sequence[tuple[str, str]]
    inflows: Mapping[str, str | None]


def infer_native_tree(site_data: SiteData) -> NativeTree:
    """Infer the topology from the genotypes. Split times and admixture proportions are estimated by simulation."""
    natives = site_data.build_native_populations()
    return NativeTree(_cluster_by_fst(site_data, natives), _detect_inflows(site_data, natives))


def _cluster_by_fst(site_data: SiteData, natives: Sequence[Population]) -> list[tuple[str, str]]:
    """Return the splits of average-linkage clustering on FST.

    The priors allow nearly equal split times, so misordering two close splits has little effect.
    """
    sites, splits = {population.name: population.members for population in natives}, []
    while len(sites) > 1:
        trunk, branch = min(
            itertools.combinations(sites, 2), key=lambda pair: site_data.compute_mean_fst(*map(sites.__getitem__, pair))
        )
        sites[trunk] += sites.pop(branch)
        splits.append((trunk, branch))
    return splits


def _detect_inflows(site_data: SiteData, natives: Sequence[Population]) -> dict[str, str | None]:
    """Return the donor of each admixed native group.

    On any tree, a group's gene identity with itself is at least that with any other group, and its f3 with any two
    others is non-negative (Patterson et al. 2012). A group that significantly violates either inequality is admixed. If
    it has a negative f3, the donor is the more distant group of that pair, since the tree already joins it to the
    nearer. Otherwise the donor is an unsampled lineage.
    """
    identity, inflows = site_data.compute_gene_identity(natives), dict[str, str | None]()
    if len(natives) < 2 or len(identity) < _MIN_BLOCK_COUNT:
        return inflows
    test_count = len(natives) * math.comb(len(natives), 2)
    critical_value = stdtrit(len(identity) - 1, _FAMILYWISE_ERROR_RATE / test_count)
    for group_index, group in enumerate(natives):
        # Against an undifferentiated group, both statistics are noise and too skewed for a t test.
        others = [
            index
            for index, other in enumerate(natives)
            if not site_data.are_undifferentiated(group.representatives[0], other.representatives[0])
        ]
        excess = identity[:, group_index, group_index, None] - identity[:, group_index]  # shape (block, group)
        f3 = {
            (first, other): _compute_z_score(
                excess[:, first] - identity[:, group_index, other] + identity[:, first, other]
            )
            for first, other in itertools.combinations(others, 2)
        }
        if min([0, *f3.values(), *(_compute_z_score(excess[:, other]) for other in others)]) < critical_value:
            flanking_pair = min((pair for pair in f3 if f3[pair] < 0), key=f3.__getitem__, default=())
            sources = sorted(
                (natives[index] for index in flanking_pair),
                key=lambda population: site_data.compute_mean_fst(population.representatives, group.representatives),
            )
            inflows[group.name] = sources[-1].name if sources else None
    return inflows


def _compute_z_score(block_values: Floats) -> float:
    """Return the mean of ``block_values`` divided by its standard error."""
    return float(block_values.mean() * np.sqrt(len(block_values)) / max(block_values.std(ddof=1), 1e-12))
