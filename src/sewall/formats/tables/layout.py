"""The user's choice of a table's sheet and columns, which replaces their detection."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Self

from sewall.core import InputError, format_flag, parse_assignments, suggest_name

ColumnAssignments = str | Mapping[str, str]

IGNORED_ROLE = "ignore"


@dataclass(frozen=True, kw_only=True)
class TableLayout:
    """Where a table's contents are.

    Attributes
    ----------
    sheet
        Name of the workbook's sheet, or None to detect it.
    columns
        Column name in the header, by role. A role is the documented name of a column, or ``IGNORED_ROLE``.
    sheet_flag, columns_flag
        The options that set these fields, for error messages; empty if the command has none.
    """

    sheet: str | None = None
    columns: Mapping[str, str] = field(default_factory=dict)
    sheet_flag: str = ""
    columns_flag: str = ""

    @classmethod
    def parse(
        cls, table_option: str, sheet: str | None, columns: ColumnAssignments | None, roles: Collection[str]
    ) -> Self:
        """Validate the values of the options ``{table_option}_sheet`` and ``{table_option}_columns``."""
        sheet_flag, columns_flag = (format_flag(f"{table_option}_{suffix}") for suffix in ("sheet", "columns"))
        assignments = parse_assignments(columns_flag, columns, example=f"{next(iter(roles))}=Name")
        assignments = {role.lower(): str(name) for role, name in assignments.items()}
        for role in assignments.keys() - {*roles, IGNORED_ROLE}:
            raise InputError(f"{columns_flag}: there is no role '{role}'. {suggest_name(role, [*roles, IGNORED_ROLE])}")
        return cls(sheet=sheet, columns=assignments, sheet_flag=sheet_flag, columns_flag=columns_flag)
