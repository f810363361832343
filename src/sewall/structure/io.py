"""Reader for the coordinates and the user's groups of the sites, from a sites table or from the sample table."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from sewall.core import Floats, InputError, find_near_match, format_list, quote_name
from sewall.data import IndividualMetadata
from sewall.formats import (
    COORDINATE_COLUMNS,
    SITE_COLUMNS,
    ColumnAssignments,
    InputOptions,
    Table,
    TableLayout,
    TableLike,
    read_coordinates,
    read_sample_table,
    read_table,
)
from sewall.structure.site_counts import SiteCounts

_GROUP_COLUMNS = ("group", "groups", "genetic_group", "cluster", "region")  # in order of precedence
# The synonyms of each role.
SITE_TABLE_COLUMNS = {"site": SITE_COLUMNS, "group": _GROUP_COLUMNS} | COORDINATE_COLUMNS


@dataclass(frozen=True, kw_only=True, eq=False)
class SiteMetadata:
    """What the user's table says of each site.

    Attributes
    ----------
    coordinates
        Latitude and longitude in degrees, of shape (site, 2); NaN where unknown.
    groups
        Each site's group, or None unless the table gives one for every site.
    """

    coordinates: Floats
    groups: list[str] | None = None
    notes: list[str] = field(default_factory=list)


def read_site_rows(source: TableLike, sheet: str | None = None, columns: ColumnAssignments | None = None) -> Table:
    """Read the cells of the sites table. ``sheet`` and ``columns`` are the user's, or None to detect them."""
    return read_table(
        source,
        expected_columns=[*SITE_COLUMNS, *_GROUP_COLUMNS],
        required_columns=(SITE_COLUMNS,),
        layout=TableLayout.parse("sites", sheet, columns, SITE_TABLE_COLUMNS),
        name="The sites table",
    )


def read_site_table(
    source: TableLike, sites: Sequence[str], sheet: str | None = None, columns: ColumnAssignments | None = None
) -> SiteMetadata:
    """Read the rows of ``sites`` from a table with the column ``site``, and coordinates or groups."""
    table = read_site_rows(source, sheet, columns)
    column = table.find_column(*SITE_COLUMNS)
    table = table.filter(table.get_optional_text(column).is_not_null())
    names = table.get_categories(column)
    is_genotyped = names.is_in(list(sites))
    if match := find_near_match(names.filter(~is_genotyped), [site for site in sites if site not in names]):
        raise InputError(
            f"{table.format_location((names == match[0]).arg_true()[0])}: the genotypes have no site '{match[0]}'. "
            f"Did you mean '{match[1]}'?"
        )
    if not is_genotyped.any():
        raise InputError(f"{table.source} has none of the genotypes' sites. Name them {format_list(sites)}.")
    metadata = _collect_metadata(table.filter(is_genotyped), names.filter(is_genotyped).to_list(), sites)
    if metadata.groups is None and np.isnan(metadata.coordinates).all():
        raise InputError(
            f"{table.source} has neither coordinates nor a group for every site. Fill in the columns 'latitude' and "
            f"'longitude', or 'group'{table.suggest_assignment('latitude')}."
        )
    return metadata


def read_sample_metadata(
    samples: TableLike | None, genotypes: IndividualMetadata, options: InputOptions, site_counts: SiteCounts
) -> SiteMetadata:
    """Read any coordinates and groups in the sample table. Since they are optional, a fault in them gives a note."""
    metadata = SiteMetadata(coordinates=np.full((len(site_counts.sites), 2), np.nan))
    if samples is None:
        return metadata
    table = read_sample_table(samples, genotypes, options)
    site_by_name = dict(
        zip(site_counts.individuals, np.take(site_counts.sites, site_counts.site_indices).tolist(), strict=True)
    )
    try:
        return _collect_metadata(table.genotyped_rows, [site_by_name[name] for name in table.names], site_counts.sites)
    except InputError as error:
        return replace(metadata, notes=[f"The sample table's coordinates and groups are not used. {error}"])


def _collect_metadata(table: Table, row_sites: Sequence[str], sites: Sequence[str]) -> SiteMetadata:
    """Return the metadata of ``sites``, given the site of each row. A site's location is the centre of its rows."""
    index_by_site, notes = {site: index for index, site in enumerate(sites)}, []
    directions = np.zeros((len(sites), 3))  # vectors, whose mean is also right across the 180th meridian
    for site, point in zip(row_sites, read_coordinates(table), strict=True):
        if point:
            latitude, longitude = np.radians(point)
            radius = np.cos(latitude)
            directions[index_by_site[site]] += radius * np.cos(longitude), radius * np.sin(longitude), np.sin(latitude)
    x, y, z = directions.T
    coordinates = np.degrees([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]).T.round(7)
    coordinates[is_unlocated := ~directions.any(axis=1)] = np.nan
    if 0 < is_unlocated.sum() < len(sites):
        names = format_list(quote_name(sites[index]) for index in np.flatnonzero(is_unlocated).tolist())
        notes.append(f"Isolation by distance leaves out {names}, without coordinates.")
    try:
        group_by_site = _read_groups(table, row_sites)
    except InputError as error:  # such as a column with each individual's cluster
        return SiteMetadata(
            coordinates=coordinates, notes=[*notes, f"The AMOVA does not use the table's groups. {error}"]
        )
    if group_by_site and (ungrouped_sites := [quote_name(site) for site in sites if site not in group_by_site]):
        notes.append(
            f"The AMOVA does not use the table's groups, since it has none for {format_list(ungrouped_sites)}."
        )
    groups = [group_by_site[site] for site in sites] if group_by_site.keys() >= set(sites) else None
    return SiteMetadata(coordinates=coordinates, groups=groups, notes=notes)


def _read_groups(table: Table, row_sites: Sequence[str]) -> dict[str, str]:
    """Return the group of each site that has one, from the first of ``_GROUP_COLUMNS`` that is not empty."""
    for column in table.match_columns(_GROUP_COLUMNS).values():
        is_named = table.get_optional_text(column).fill_null("") != ""
        group_by_site: dict[str, str] = {}
        for row, group in zip(is_named.arg_true(), table.filter(is_named).get_categories(column), strict=True):
            if (previous := group_by_site.setdefault(row_sites[row], group)) != group:
                raise InputError(
                    f"{table.format_location(row)}: {row_sites[row]} is in the {column} {group} here, but in "
                    f"{previous} above. Give each site one {column}."
                )
        if group_by_site:
            return group_by_site
    return {}
