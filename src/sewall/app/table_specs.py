"""The tables that can be edited on the page: their columns, their readers, and the rows that the data call for."""

import re
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

from sewall import routes, structure
from sewall.app.drafts import RunDraft
from sewall.app.input_names import find_genotype_source, list_count_columns
from sewall.core import InputError, compute_fingerprint, parse_assignments
from sewall.formats import (
    IGNORED_ROLE,
    INDIVIDUAL_COLUMNS,
    POOL_INDIVIDUALS,
    ROW_NAMES,
    SITE_COLUMNS,
    Table,
    TableLayout,
    normalise_column_name,
    read_sample_table,
    read_table,
)
from sewall.selection import DESIGN_COLUMNS, read_design_rows

_SAMPLE_COLUMNS = {
    "sample": (*INDIVIDUAL_COLUMNS, normalise_column_name(ROW_NAMES)),
    "site": (*SITE_COLUMNS, "deme", "group"),
    "sex": ("sex",),
    POOL_INDIVIDUALS: (POOL_INDIVIDUALS,),
}
_UNIT_SUFFIX = re.compile(r"(?<=.)[(\[°].*")  # as in "Longitude (°W)"


class ExpectedRow(NamedTuple):
    """A row that the data call for.

    Attributes
    ----------
    key
        The name of its site or sample.
    identity
        A fingerprint that is unchanged if the key is merely renamed; empty if there is none.
    default
        The value of the second column in a new table.
    """

    key: str
    identity: str = ""
    default: str = ""


@dataclass(frozen=True, kw_only=True)
class TableSpec:
    """The table of the parameter ``name``.

    Attributes
    ----------
    synonyms
        The recognised column names, by role.
    template_roles
        The columns of a new table. The first holds the key of each row.
    required_roles
        The columns that are written even if they are empty.
    is_subset
        Whether the table selects a subset, so that a row with only a key can be omitted.
    read_rows
        Reads the cells of a file, given the draft and the name of the sheet.
    list_expected_rows
        Lists the rows that the draft's data call for.
    """

    name: str
    synonyms: Mapping[str, Sequence[str]]
    template_roles: Sequence[str]
    required_roles: Sequence[str]
    is_subset: bool
    read_rows: Callable[[RunDraft, Path, str | None], Table]
    list_expected_rows: Callable[[RunDraft], list[ExpectedRow]]

    def read_table(self, draft: RunDraft) -> Table | None:
        """Return all columns of the draft's table, or None if it is absent or invalid."""
        path, sheet_option = draft.files.get(self.name), f"{self.name}_sheet"
        if path is None and self.name == "samples" and (source := find_genotype_source(draft)):
            path = source.samples  # a study file names it
        with suppress(InputError):
            sheet = draft.parse_options([sheet_option]).get(sheet_option)
            return self.read_rows(draft, path, sheet) if path else None
        return None

    def parse_assignments(self, draft: RunDraft) -> dict[str, str]:
        """Return the columns that the form assigns to roles, or nothing if that option is malformed."""
        option = f"{self.name}_columns"
        with suppress(InputError):
            assignments = parse_assignments(option, draft.parse_options([option]).get(option))
            return {role.lower(): column for role, column in assignments.items() if role.lower() != IGNORED_ROLE}
        return {}

    def match_columns(self, role: str, columns: Sequence[str], assignments: Mapping[str, str]) -> list[int]:
        """Return the indices of those ``columns`` that may have ``role``."""
        if role in assignments:
            keys = list(map(normalise_column_name, columns))
            return [index for index, key in enumerate(keys) if key == normalise_column_name(assignments[role])]
        keys = [normalise_column_name(_UNIT_SUFFIX.sub("", column)) for column in columns]
        synonyms = set(map(normalise_column_name, self.synonyms[role]))
        return [index for index, key in enumerate(keys) if key in synonyms]


def _list_expected_sites(draft: RunDraft) -> list[ExpectedRow]:
    """List the sites that the input options leave. A site's identity is its individuals in this genotype file."""
    if not (source := find_genotype_source(draft)) or not (individuals := source.read_individuals()):
        return []
    names_by_site = defaultdict(list)
    for name, site in zip(individuals.metadata.individuals, individuals.sites, strict=True):
        names_by_site[site].append(name)
    file_key = f"{source.path.name} {source.path.stat().st_size}"
    return [ExpectedRow(site, compute_fingerprint(file_key, names)) for site, names in names_by_site.items()]


def _list_expected_samples(draft: RunDraft) -> list[ExpectedRow]:
    """List all individuals of the genotype file, with its own sites if it has several."""
    if not (source := find_genotype_source(draft)) or not (individuals := source.drop_selection().read_individuals()):
        return []
    has_sites = len(set(individuals.sites)) > 1
    pairs = dict.fromkeys(zip(individuals.metadata.individuals, individuals.sites, strict=True))
    return [ExpectedRow(name, default=site * has_sites) for name, site in pairs]


def _read_sample_rows(draft: RunDraft, path: Path, sheet: str | None) -> Table:
    """Read a sample table, which may lack a header, or have one whose names are not recognised."""
    if (source := find_genotype_source(draft)) and (individuals := source.drop_selection().read_individuals()):
        with suppress(InputError):
            return read_sample_table(path, individuals.metadata, {"samples_sheet": sheet}).all_rows
    expected_columns = [*_SAMPLE_COLUMNS["sample"], *_SAMPLE_COLUMNS["site"]]
    return read_table(path, expected_columns=expected_columns, layout=TableLayout(sheet=sheet))


_TABLE_SPECS = {
    spec.name: spec
    for spec in (
        TableSpec(
            name="sites",
            synonyms=routes.SITE_TABLE_COLUMNS,
            template_roles=("site", "group", "first_record", "sampled", "latitude", "longitude"),
            required_roles=("site", "first_record", "sampled"),
            is_subset=True,
            read_rows=lambda _, path, sheet: routes.read_site_rows(path, sheet),
            list_expected_rows=_list_expected_sites,
        ),
        TableSpec(
            name="samples",
            synonyms=_SAMPLE_COLUMNS,
            template_roles=("sample", "site"),
            required_roles=("sample", "site"),
            is_subset=True,
            read_rows=_read_sample_rows,
            list_expected_rows=_list_expected_samples,
        ),
        TableSpec(
            name="design",
            synonyms=DESIGN_COLUMNS,
            template_roles=("sample", "replicate", "generation", POOL_INDIVIDUALS, "treatment"),
            required_roles=("replicate", "generation"),
            is_subset=False,
            read_rows=lambda _, path, sheet: read_design_rows(path, sheet),
            list_expected_rows=lambda draft: list(map(ExpectedRow, list_count_columns(draft))),
        ),
    )
}
_STRUCTURE_SITES_SPEC = replace(
    _TABLE_SPECS["sites"],
    synonyms=structure.SITE_TABLE_COLUMNS,
    template_roles=("site", "group", "latitude", "longitude"),
    required_roles=("site",),
    read_rows=lambda _, path, sheet: structure.read_site_rows(path, sheet),
)


def get_table_spec(command: str, name: str) -> TableSpec:
    """Return the table of the parameter ``name`` of ``command``."""
    return _STRUCTURE_SITES_SPEC if (command, name) == ("structure", "sites") else _TABLE_SPECS[name]
