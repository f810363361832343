"""Reader for a sync file as the SNPs of pools, for the commands that take genotypes."""

import re
from collections.abc import Iterator, Mapping
from pathlib import Path

import numpy as np
import polars as pl

from sewall.core import InputError, Workers, format_count, format_list, suggest_name
from sewall.data import IndividualMetadata, Snps, build_loci_frame, select_individuals
from sewall.formats.counts.sync_reader import SyncHeader, read_sync_header, stream_sync
from sewall.formats.options import InputOptions
from sewall.formats.samples import read_sample_table
from sewall.formats.subsets import read_pool_sizes
from sewall.formats.tables.table import TableLike

_SEPARATOR = r'["\t ,;]++'
_SITE_LINE = re.compile(
    rf"(?m)^[^\n\t,;]{{1,200}}?{_SEPARATOR}[\d.e+]++{_SEPARATOR}[A-Za-z.*-]++{_SEPARATOR}[\d.-]++(:[\d.-]++){{5}}"
)
_INVARIANT_REASON = "with reads of fewer than two bases"


def is_sync_prefix(prefix: str) -> bool:
    """Return whether ``prefix``, the start of a file, has a line of chromosome, position, base and six counts."""
    return ":" in prefix and bool(_SITE_LINE.search(prefix))


def stream_sync_pools(
    path: Path, pools: Mapping[str, int] | None, samples: TableLike | None, options: InputOptions
) -> Iterator[Snps]:
    """Yield the reads of each variable site's two most frequent bases, in consecutive chunks.

    The gene copies of each pool come from ``pools``, which also selects pools, or else from the table ``samples``.
    """
    if (header := read_sync_header(path)) is None:
        raise InputError(f"{path} holds no line of counts such as '2L 59 T 0:64:12:0:0:0'. Check the file.")
    names, notes = _name_pools(path, header, pools, samples, options)
    metadata = IndividualMetadata(
        individuals=names,
        block_indices=np.arange(len(names)),
        block_names=names,
        source=str(path),
        file_format="sync",
        notes=notes,
    )
    if samples is not None and not (table := read_sample_table(samples, metadata, options)).names:
        table.reject_misspelt_names(list(names))
    if not (pool_sizes := pools or ({} if samples is None else read_pool_sizes(samples, metadata, options))):
        raise InputError(
            f"{path} holds the reads of pools, whose sizes are needed. Give a sample table with the columns 'sample', "
            "'site' and 'pool_individuals'."
        )
    for name in pool_sizes:
        if name not in names:
            raise InputError(f"{path} has no sample '{name}' to read as a pool. {suggest_name(name, names)}")
    sizes, has_snp = np.array([pool_sizes.get(name, 0) for name in names]), False
    for series in stream_sync(path, header, Workers()):
        has_snp |= len(series) > 0
        chunk = Snps(
            **vars(metadata),
            loci=build_loci_frame(len(series), chrom=series.sites["chrom"].cast(pl.String), pos=series.sites["pos"]),
            allele_counts=series.carried,
            called_counts=series.coverage,
            pool_sizes=sizes,
            skipped_counts={_INVARIANT_REASON: sum(series.skipped_counts.values())},
        )
        yield select_individuals(chunk, sizes > 0)
    if not has_snp:
        raise InputError(f"{path} has no site with reads of two bases. Check that it is the right file.")


def _name_pools(
    path: Path, header: SyncHeader, pools: Mapping[str, int] | None, samples: TableLike | None, options: InputOptions
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the name of each column, and a note if the names come from the order of ``pools`` or ``samples``."""
    if header.samples:
        if len(set(header.samples)) < len(header.samples):
            repeated_name = max(header.samples, key=header.samples.count)
            raise InputError(f"{path}: the header names two pools '{repeated_name}'. Rename one.")
        return header.samples, ()
    numbers = tuple(str(number) for number in range(1, header.dialect.sample_count + 1))
    names = tuple(pools or ())
    if not names and samples is not None:
        metadata = IndividualMetadata(individuals=numbers, block_indices=np.arange(len(numbers)))
        table = read_sample_table(samples, metadata, options)
        names = tuple(table.all_rows.get_text(table.individual_column))
    if set(names) <= set(numbers):
        return numbers, ()
    if not len(names) == len(set(names)) == len(numbers):
        raise InputError(
            f"{path} has {format_count(len(numbers), 'pool')} and no header, but {len(set(names))} distinct names are "
            f"given in {format_count(len(names), 'row')}. List each pool once in the order of the columns, or name "
            "the pools by their numbers, from 1."
        )
    return names, (f"The file names no pools, so its columns are taken to be {format_list(names)}, in that order.",)
