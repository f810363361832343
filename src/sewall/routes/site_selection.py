"""Reading of the genotypes and their tables, restricted to the sites that a route analysis can use."""

from itertools import compress
from typing import NamedTuple

import numpy as np

from sewall.core import PathLike, format_list, quote_name
from sewall.data import Genotypes, Snps, select_individuals
from sewall.formats import InputOptions, Table, TableLike, describe_omission, resolve_sites
from sewall.routes.config import RoutesConfig
from sewall.routes.genotype_input import load_genotypes
from sewall.routes.io import Site, describe_site_table, has_site_named_na, parse_site_table
from sewall.structure import drop_single_individual_sites


class SelectedSites(NamedTuple):
    """The selected genotypes, whose notes say what was left out, and the site of each individual."""

    genotypes: Genotypes | Snps
    individual_sites: list[str]
    sites: dict[str, Site]
    config: RoutesConfig


def select_sites(
    source: PathLike | Genotypes | Snps,
    site_rows: Table,
    samples: TableLike | None,
    config: RoutesConfig,
    options: InputOptions,
) -> SelectedSites:
    """Read the genotypes of the sites that ``site_rows`` lists and that have at least two individuals."""
    if has_site_named_na(site_rows):
        options = InputOptions(na_is_site=True) | options
    data, config = load_genotypes(source, samples, config, options)
    data, individual_sites = drop_single_individual_sites(data, resolve_sites(data, samples, options))
    genotyped_sites = list(dict.fromkeys(individual_sites))
    sites = parse_site_table(site_rows, genotyped_sites)
    mask = np.array([site in sites for site in individual_sites])
    omitted_sites = format_list(quote_name(site) for site in genotyped_sites if site not in sites)
    notes = describe_omission(data, ~mask, f"because the sites table omits {omitted_sites}")
    data = select_individuals(data, mask, [*notes, *describe_site_table(site_rows, sites)])
    return SelectedSites(data, list(compress(individual_sites, mask)), sites, config)
