"""Selection of summary statistics by family, name or glob pattern."""

import fnmatch
from collections.abc import Iterable, Sequence

from sewall.core import InputError, parse_names, suggest_name


def select_statistics(
    names: Sequence[str], patterns: Iterable[str] | None, source_location: str = "Statistics"
) -> list[str]:
    """Return the ``names`` that match any of ``patterns``, in their original order; all of them without patterns.

    >>> select_statistics(["NAL_1_1", "NAL_1_2", "FST_1_1.2"], ["fst", "*_1_1"])
    ['NAL_1_1', 'FST_1_1.2']
    """
    patterns = parse_names(patterns)
    if not patterns:
        return list(names)
    selected = set(names).intersection(patterns)
    for pattern in [pattern for pattern in patterns if pattern not in selected]:
        globs = [f"{pattern.upper()}{suffix}" for suffix in ("", "_*", "[MVP]_*")]  # FST2 has FST2m and FST2v
        if not (matches := {name for name in names if any(fnmatch.fnmatchcase(name.upper(), glob) for glob in globs)}):
            families = list(dict.fromkeys(name.split("_")[0] for name in names))
            raise InputError(f"{source_location}: no statistic matches '{pattern}'. {suggest_name(pattern, families)}")
        selected |= matches
    return [name for name in names if name in selected]
