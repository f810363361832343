"""Removal of the sites that are too small for statistics within sites."""

from collections import Counter
from collections.abc import Sequence
from itertools import compress

import numpy as np

from sewall.core import InputError, find_near_match, format_list, quote_name
from sewall.data import Genotypes, Snps, select_individuals
from sewall.formats import describe_omission


def drop_single_individual_sites[Markers: Genotypes | Snps](
    genotypes: Markers, sites: Sequence[str]
) -> tuple[Markers, list[str]]:
    """Remove the sites of one individual, with a note. Return the other individuals, and the site of each."""
    sizes = Counter(sites)
    single_sites = [site for site, size in sizes.items() if size == 1]
    if not single_sites or (isinstance(genotypes, Snps) and genotypes.pool_sizes is not None):
        return genotypes, list(sites)
    if len(single_sites) == len(sizes):
        raise InputError(
            f"{genotypes.source}: every site has only one individual, but a site needs at least two. Give a sample "
            "table that groups the individuals into sites."
        )
    mask = np.array([sizes[site] > 1 for site in sites])
    reason = f"because a site needs at least two ({format_list(map(quote_name, single_sites), max_count=5)})"
    notes = describe_omission(genotypes, ~mask, reason)
    if match := find_near_match(single_sites, (site for site, size in sizes.items() if size > 1)):
        notes.append(f"Check whether the site '{match[0]}' is a misspelling of '{match[1]}'.")
    return select_individuals(genotypes, mask, notes), list(compress(sites, mask))
