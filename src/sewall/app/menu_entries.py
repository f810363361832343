"""The entries of the menus beside text fields: the columns, sheets, populations and samples that were read."""

from collections.abc import Callable
from contextlib import suppress

from sewall.abc import open_source
from sewall.app.controls import MENU_SOURCES
from sewall.app.drafts import RunDraft
from sewall.app.input_names import find_genotype_source, list_sheet_names
from sewall.app.table_specs import get_table_spec
from sewall.core import InputError
from sewall.formats import IGNORED_ROLE, Table
from sewall.selection import read_design
from sewall.traits import read_trait_table

_MAX_ENTRY_COUNT = 2000

MenuEntries = dict[str, list[str]]  # names by role; a menu without roles has the one key ""


def list_menu_entries(draft: RunDraft) -> dict[str, MenuEntries]:
    """Return the entries of each field of the form that has a menu. Call it inside ``RunDraft.restrict_reads``."""
    menus, names_by_source = {}, {}
    for name, (source, _) in MENU_SOURCES.items():
        if name not in draft.form.fields:
            continue
        if source not in names_by_source:
            names_by_source[source] = _list_names(draft, source)
        names, roles = names_by_source[source], [""]
        if name.endswith("_columns"):
            roles = [*get_table_spec(draft.form.command, name.removesuffix("_columns")).synonyms, IGNORED_ROLE]
        menus[name] = dict.fromkeys(roles, names) if names else {}
    return menus


def _list_names(draft: RunDraft, source: str) -> list[str]:
    kind, _, parameter = source.partition(":")
    with suppress(InputError):  # the preview shows the error
        names = _FILE_READERS[kind](draft, parameter) if parameter else _DRAFT_READERS[kind](draft)
        return list(dict.fromkeys(filter(None, names)))[:_MAX_ENTRY_COUNT]
    return []


def _list_sheets(draft: RunDraft, parameter: str) -> list[str]:
    path = draft.files.get(parameter) or draft.files.get(_ALTERNATIVE_PARAMETERS.get(parameter, ""))
    return list_sheet_names(path) if path and not draft.is_large else []


def _list_columns(draft: RunDraft, parameter: str) -> list[str]:
    if parameter == "traits":
        table = _read_traits(draft)
    else:
        table = get_table_spec(draft.form.command, parameter).read_table(draft)
    return [] if table is None else table.cells.columns


def _read_traits(draft: RunDraft) -> Table | None:
    path = draft.files.get("traits") or draft.files.get("table")
    sheet = draft.parse_options(["sheet"]).get("sheet")
    return read_trait_table(path, None, None, sheet) if path and not draft.is_large else None


def _list_populations(draft: RunDraft) -> list[str]:
    if source := find_genotype_source(draft):
        return source.drop_exclusions().list_populations()
    if (table := _read_traits(draft)) is None:
        return []
    column = draft.parse_options(["population_column"]).get("population_column", "population")
    return table.get_optional_text(table.find_column(column)).to_list()


def _list_samples(draft: RunDraft) -> list[str]:
    if "design" in draft.form.fields:
        return _list_design_values(draft, "name")
    individuals = (source := find_genotype_source(draft)) and source.drop_exclusions().read_individuals()
    return list(individuals.metadata.individuals) if individuals else []


def _list_design_values(draft: RunDraft, attribute: str) -> list[str]:
    if "design" not in draft.files:
        return []
    options = draft.parse_options(["design_sheet", "design_columns"])
    design = read_design(
        draft.files["design"], sheet=options.get("design_sheet"), columns=options.get("design_columns")
    )
    return [getattr(sample, attribute) for sample in design.samples]


def _list_scenarios(draft: RunDraft) -> list[str]:
    if "table" not in draft.files or draft.is_large:
        return []
    return list(open_source(draft.files["table"], draft.files.get("observed"), None).scenarios)


_ALTERNATIVE_PARAMETERS = {"genotypes": "counts", "traits": "table"}
_FILE_READERS: dict[str, Callable[[RunDraft, str], list[str]]] = {
    "sheets": _list_sheets,
    "columns": _list_columns,
    "design": _list_design_values,
}
_DRAFT_READERS: dict[str, Callable[[RunDraft], list[str]]] = {
    "populations": _list_populations,
    "samples": _list_samples,
    "scenarios": _list_scenarios,
}
