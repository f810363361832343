"""Reader for BED files of genomic intervals, such as masks of callable sites."""

from array import array
from pathlib import Path

import numpy as np
import polars as pl

from sewall.core import InputError, format_location
from sewall.formats.text import open_text

_HEADER_WORDS = ("track", "browser")
_MAX_POSITION_DIGITS = 12


def read_bed(path: Path) -> pl.DataFrame:
    """Return the union of the intervals, sorted and disjoint, in the columns ``chrom``, ``start`` and ``end``.

    As in the file, ``start`` is zero-based and ``end`` is exclusive. A line of column names is skipped.
    """
    chromosomes: dict[str, int] = {}
    values = array("q")  # chromosome index, start and end of each interval
    with open_text(path) as file:
        for line_number, line in enumerate(file, 1):
            if not (fields := line.split()) or fields[0].startswith("#") or fields[0] in _HEADER_WORDS:
                continue
            bounds = [int(text) for text in fields[1:3] if text.isdecimal() and len(text) <= _MAX_POSITION_DIGITS]
            if len(bounds) == 2 and bounds[0] <= bounds[1]:
                values.extend([chromosomes.setdefault(fields[0], len(chromosomes)), *bounds])
            elif values or "start" not in line.lower():
                raise InputError(
                    f"{format_location(path, line_number)}: expected a chromosome, a start and an end that is not "
                    f"below the start, but found '{' '.join(fields[:3])[:80]}'. Give a BED file of intervals."
                )
    if not values:
        raise InputError(f"{path} holds no interval. Give a BED file of the callable sites.")
    chromosome_indices, starts, ends = np.array(values).reshape(-1, 3).T
    intervals = pl.DataFrame({"index": chromosome_indices, "start": starts, "end": ends}).sort("index", "start")
    previous_end = pl.col("end").cum_max().shift(fill_value=0).over("index")
    disjoint = intervals.with_columns(start=pl.max_horizontal("start", previous_end)).filter(
        pl.col("end") > pl.col("start")
    )
    return disjoint.select(pl.Series("chrom", list(chromosomes)).gather(disjoint["index"]), "start", "end")
