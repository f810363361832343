"""Defaults and size limits that scenario choice and parameter estimation share."""

from collections.abc import Mapping

from sewall.core import InputError, format_count

DEFAULT_TREE_COUNT = 500
MAX_STATISTIC_COUNT = 6000
MIN_ROWS_PER_SCENARIO = 5


def validate_class_sizes(row_counts: Mapping[str, int]) -> None:
    """Raise InputError if any scenario or group in ``row_counts`` has fewer than ``MIN_ROWS_PER_SCENARIO`` rows."""
    for name, row_count in row_counts.items():
        if row_count < MIN_ROWS_PER_SCENARIO:
            raise InputError(
                f"The table has {format_count(row_count, 'row')} of '{name}'. A choice needs at least "
                f"{MIN_ROWS_PER_SCENARIO} of each scenario, and is reliable with thousands. Simulate more, or exclude "
                "it with --scenarios."
            )


def validate_statistic_count(statistic_count: int) -> None:
    """Raise InputError if there are more than ``MAX_STATISTIC_COUNT`` statistics."""
    if statistic_count > MAX_STATISTIC_COUNT:
        raise InputError(
            f"There are {statistic_count:,} statistics, but a choice or an estimate can use {MAX_STATISTIC_COUNT:,} "
            "at most. Select some families with --statistics; those of three and four samples, such as AML, are the "
            "largest."
        )
