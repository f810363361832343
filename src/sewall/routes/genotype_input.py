"""The genotypes of a route analysis: reading them, hashing them, and referring to them from the steps' studies."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import polars as pl

from sewall.core import PathLike, compute_fingerprint, move_to_backup, parse_names, write_atomically
from sewall.data import Genotypes, Snps
from sewall.formats import (
    FORMAT_OPTION_NAMES,
    InputOptions,
    TableLike,
    format_genepop,
    format_snps,
    read_genotypes,
)
from sewall.routes.config import RoutesConfig
from sewall.scenarios import Document


def load_genotypes(
    source: PathLike | Genotypes | Snps, samples: TableLike | None, config: RoutesConfig, options: InputOptions
) -> tuple[Genotypes | Snps, RoutesConfig]:
    """Return the genotypes, and ``config`` with any pool sizes that ``samples`` gives for a VCF.

    The pool sizes move to the configuration because each step has its own sample table.
    """
    if isinstance(source, Genotypes | Snps):
        return read_genotypes(source, samples=samples, **options), config
    data = read_genotypes(source, pools=config.pools, samples=samples, **options)
    if data.file_format == "VCF" and isinstance(data, Snps) and data.pool_sizes is not None and not config.pools:
        config = config.with_pools(dict(zip(data.individuals, data.pool_sizes.tolist(), strict=True)))
    return data, config


def compute_genotype_fingerprint(data: Genotypes | Snps, individual_sites: Sequence[str]) -> str:
    """Hash the genotypes, the loci, each individual's site and the sex ratio."""
    content = (
        (data.allele_counts, data.called_counts, data.pool_sizes, data.loci.write_csv())
        if isinstance(data, Snps)
        else (data.alleles, data.loci)
    )
    return compute_fingerprint(content, list(individual_sites), data.males_per_female)


def build_genotype_fields(
    source: PathLike | Genotypes | Snps,
    data: Genotypes | Snps,
    exclude_loci: str | Sequence[str] | None,
    options: InputOptions,
    steps_directory: Path,
) -> Document:
    """Return the study-file fields that refer to ``data``, which is ``source`` without ``exclude_loci``.

    If ``source`` is not a file, ``data`` is written to ``steps_directory``. A different file of that name is renamed.
    """
    if not isinstance(source, Genotypes | Snps):
        exclusions = {"exclude_loci": parse_names(exclude_loci)} if exclude_loci else {}
        # A step's own sample table omits the excluded individuals, and has the default column names.
        step_options = {name: value for name, value in options.items() if name in FORMAT_OPTION_NAMES}
        return {"genotypes": str(Path(source).resolve()), **step_options, **exclusions}
    if isinstance(data, Snps):
        block_names = data.block_names or ("all",) * (int(data.block_indices.max()) + 1)
        snps = replace(data, block_names=block_names, loci=data.loci.with_columns(pl.col("type").fill_null("A")))
        path, content = steps_directory / "genotypes.snp", format_snps(snps, "Genotypes").encode()
    else:
        path, content = steps_directory / "genotypes.gen", format_genepop(data, "Genotypes").encode()
    if path.is_file() and path.read_bytes() != content:
        move_to_backup(path)
    write_atomically(path, content)
    return {"genotypes": f"../{path.name}"}
