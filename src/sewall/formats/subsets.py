"""Selection of the individuals to analyse, by the sample table and the options that exclude samples and sites."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import compress
from typing import NamedTuple

import numpy as np

from sewall.core import Flags, InputError, format_count, format_list, match_exclusions, quote_name
from sewall.data import Genotypes, IndividualMetadata, Snps, select_individuals
from sewall.formats.diyabc.snp import MAX_POOL_SIZE
from sewall.formats.options import InputOptions
from sewall.formats.pool_sizes import find_pool_column
from sewall.formats.samples import MISSING_SITE_CODES, SampleTable, read_sample_table, resolve_sites
from sewall.formats.tables.integers import parse_integers
from sewall.formats.tables.table import TableLike

_UNUSED_POOL_SIZE = 2  # of a pool that is read only to be counted as left out


class _Selection(NamedTuple):
    """A mask of the selected individuals, of shape (individual,), and notes on the others."""

    mask: Flags
    notes: list[str]


def select_subset(
    chunks: Iterator[Genotypes | Snps], samples: TableLike | None, options: InputOptions
) -> Iterator[Genotypes | Snps]:
    """Yield ``chunks`` with only the individuals that the sample table ``samples`` and ``options`` select."""
    selection = None
    for chunk in chunks:
        if selection is None:
            selection = _select(chunk, None if samples is None else read_sample_table(samples, chunk, options), options)
        if samples is None and not selection.mask.all():
            chunk = _name_blocks(chunk)
        yield select_individuals(chunk, *selection)


def read_pool_sizes(source: TableLike, pools: IndividualMetadata, options: InputOptions) -> dict[str, int]:
    """Return the gene copies in each of ``pools``; empty if the sample table ``source`` has no pool sizes."""
    table = read_sample_table(source, pools, options)
    column, counts_chromosomes = find_pool_column(table.genotyped_rows) or ("", False)
    if not column or not table.genotyped_rows.has_value(column).any():
        return {}
    selected_names = list(compress(pools.individuals, _select(pools, table, options).mask))
    rows = table.genotyped_rows.filter(table.genotyped_rows.get_text(table.individual_column).is_in(selected_names))
    copies_per_unit = 1 if counts_chromosomes else 2
    sizes = parse_integers(rows, [column], 2 // copies_per_unit, MAX_POOL_SIZE // copies_per_unit)[:, 0].tolist()
    pool_sizes: dict[str, int] = {}
    for row, (name, size) in enumerate(zip(rows.get_text(table.individual_column), sizes, strict=True)):
        if pool_sizes.setdefault(name, copies_per_unit * size) != copies_per_unit * size:
            raise InputError(
                f"{rows.format_location(row)}: {name} has another '{column}' above. Keep one of the two rows."
            )
    return dict.fromkeys(pools.individuals, _UNUSED_POOL_SIZE) | pool_sizes


def describe_omission(genotypes: IndividualMetadata, mask: Flags, reason: str) -> list[str]:
    """Return a note that counts the individuals where ``mask`` is true, if any. ``reason`` follows the noun."""
    if not mask.any():
        return []
    noun = "pool" if isinstance(genotypes, Snps) and genotypes.pool_sizes is not None else "individual"
    names = format_list(map(quote_name, dict.fromkeys(compress(genotypes.individuals, mask))), max_count=5)
    return [f"Left out {format_count(int(mask.sum()), noun)} {reason}: {names}."]


def _select(genotypes: IndividualMetadata, table: SampleTable | None, options: InputOptions) -> _Selection:
    """Apply each criterion in turn. An individual is counted under the first that removes it."""
    names, notes = genotypes.individuals, []
    mask = np.ones(len(names), dtype=bool)

    def remove_individuals(is_removed: Sequence[bool], reason: str) -> None:
        notes.extend(describe_omission(genotypes, mask & is_removed, reason))
        mask[np.array(is_removed)] = False

    excluded_names = match_exclusions(options.get("exclude_samples"), names, "--exclude-samples", "individual")
    remove_individuals([name in excluded_names for name in names], "excluded by name")
    if table is None:
        sites, table_sites = resolve_sites(genotypes), []
    else:
        is_retained = ~table.genotyped_rows.get_text(table.individual_column).is_in(excluded_names)
        omitted_names = dict.fromkeys(compress(names, mask)).keys() - table.names
        if omitted_names:
            table.reject_misspelt_names([name for name in names if name in omitted_names])
        assignments = replace(table, genotyped_rows=table.genotyped_rows.filter(is_retained)).assign_sites()
        remove_individuals([name not in assignments for name in names], "that the sample table omits")
        if omitted_names and (ungenotyped_names := table.list_ungenotyped_names()):
            notes.append(f"Its rows for {format_list(ungenotyped_names, max_count=5)} match no individual.")
        sites, table_sites = [assignments.get(name, ("", ""))[0] for name in names], table.list_sites()
        remove_individuals([not site for site in sites], "whose site is empty")
    known_sites = dict.fromkeys(filter(None, [*sites, *table_sites]))
    excluded_sites = match_exclusions(options.get("exclude_sites"), known_sites, "--exclude-sites", "site")
    site_list = format_list(quote_name(site) for site in known_sites if site in excluded_sites)
    remove_individuals([site in excluded_sites for site in sites], f"by excluding {site_list}")
    codes = MISSING_SITE_CODES.intersection(compress(sites, mask))
    if codes and not options.get("na_is_site") and (table is not None or not codes.issuperset(sites)):
        code_list = format_list(sorted(codes), conjunction="or")
        remove_individuals([site in codes for site in sites], f"whose site is {code_list}")
        notes.append(f"If {code_list} names a site, give --na-is-site.")
    if not mask.any():
        raise InputError(f"{genotypes.source}: no individual remains. {' '.join(notes)}")
    if table is not None:
        expected_sites = {*replace(table, all_rows=table.genotyped_rows).list_sites(), *excluded_sites}
        if absent_sites := [site for site in table_sites if site not in expected_sites]:
            notes.append(f"The sample table also has {format_list(absent_sites)}, with no genotyped individuals.")
    return _Selection(mask, notes)


def _name_blocks[Data: IndividualMetadata](genotypes: Data) -> Data:
    """Store the names that ``resolve_sites`` derives for unnamed blocks, so that a subset keeps its site names."""
    if genotypes.block_names:
        return genotypes
    name_by_block = dict(zip(genotypes.block_indices.tolist(), resolve_sites(genotypes), strict=True))
    if len(name_by_block) == 1 and len(set(genotypes.individuals)) > 1:
        return genotypes  # the file has no populations
    return replace(
        genotypes, block_names=tuple(name_by_block.get(block, "") for block in range(max(name_by_block) + 1))
    )
