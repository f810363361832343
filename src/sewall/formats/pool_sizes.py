"""The columns that give the size of a pool, in a sample table or a design."""

from sewall.core import InputError
from sewall.formats.tables.table import Table

POOL_INDIVIDUALS, POOL_CHROMOSOMES = "pool_individuals", "pool_chromosomes"
UNITLESS_POOL_COLUMNS = ("pool_size", "poolsize", "pool.size")


def find_pool_column(table: Table, *individual_synonyms: str) -> tuple[str, bool] | None:
    """Return the column of pool sizes and whether it counts chromosomes, or None if ``table`` has none.

    A column such as ``poolSize`` is rejected: it counts chromosomes in ACER, but individuals in poolSeq.
    """
    names = (POOL_INDIVIDUALS, POOL_CHROMOSOMES, *individual_synonyms)
    for name in sorted(names, key=lambda name: name not in table.layout.columns):
        if table.match_columns([name]):
            return table.find_column(name), name == POOL_CHROMOSOMES
    for column in table.match_columns(UNITLESS_POOL_COLUMNS).values():
        if table.has_value(column).any():
            raise InputError(
                f"{table.source}: '{column}' could count chromosomes, as in ACER and PoPoolation, or individuals, as "
                f"in poolSeq. Rename it '{POOL_CHROMOSOMES}' or '{POOL_INDIVIDUALS}'"
                f"{table.suggest_assignment(POOL_CHROMOSOMES, column)}."
            )
    return None
