"""Entry point for reading genotypes, with format detection."""

import math
from collections.abc import Iterator, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Unpack

from sewall.core import InputError, PathLike, compute_checksums, is_path, split_into_batches
from sewall.data import Genotypes, Snps
from sewall.formats import eigenstrat, ped, plink, vcf
from sewall.formats.alignments.reader import read_fasta, read_pyrad
from sewall.formats.allele_tables.grid import split_rows
from sewall.formats.allele_tables.reader import detect_grid_format, parse_grid, read_genotype_workbook
from sewall.formats.detection import detect_format, list_genotype_files
from sewall.formats.diyabc.snp import is_snp_text, parse_snps
from sewall.formats.genepop import is_genepop_text, parse_genepop
from sewall.formats.options import FORMAT_OPTION_NAMES, InputOptions, parse_input_options
from sewall.formats.overrides import apply_overrides, require_applicable_options
from sewall.formats.sequencing_errors import drop_sequencing_errors
from sewall.formats.subsets import read_pool_sizes, select_subset
from sewall.formats.sync_pools import stream_sync_pools
from sewall.formats.tables.reader import WORKBOOK_SUFFIXES
from sewall.formats.tables.table import TableLike
from sewall.formats.text import read_text, require_file

_MAX_CHUNK_SIZE = 8_000_000  # genotypes
_MIN_SNP_SIZE = 32  # the genotypes that need as much memory as a SNP's row of ``loci``


def read_genotypes(
    source: PathLike | Genotypes | Snps,
    *,
    pools: Mapping[str, int] | None = None,
    samples: TableLike | None = None,
    **options: Unpack[InputOptions],
) -> Genotypes | Snps:
    """Read a genotype file in any supported format.

    VCF, BCF, PLINK and EIGENSTRAT are identified by extension. FASTA, ipyrad's loci, sync, Genepop, DIYABC's SNP files,
    FSTAT, GenAlEx, STRUCTURE and allele tables, such as GeneMapper exports, are identified by content.
    ``describe_reading`` says how the file was read.

    Parameters
    ----------
    source
        Path of the file or of a directory of FASTA files, or genotypes from which to select individuals.
    pools
        Number of gene copies in each sample of a VCF or sync file that is to be read as a pool, by sample name.
    samples
        Sample table. Only the individuals to which it gives a site are returned. Its column ``pool_individuals`` gives
        the pool sizes if ``pools`` is not given.
    **options
        The fields of ``InputOptions``, such as ``format``, ``ploidy`` and ``exclude_samples``.

    Returns
    -------
    ``Snps`` for biallelic SNPs, and ``Genotypes`` for microsatellites and sequences.
    """
    options = parse_input_options(options)
    chunks, genotype_count = [], 0
    for chunk in select_subset(_read_chunks(source, pools, samples, options, is_streamed=False), samples, options):
        if isinstance(chunk, Genotypes):
            return chunk
        chunks.append(chunk)
        vcf.require_genotype_limit(chunk.source, genotype_count := genotype_count + chunk.called_counts.size)
    return chunks[0] if len(chunks) == 1 else Snps.concatenate(chunks)


def stream_genotypes(
    source: PathLike | Genotypes | Snps,
    samples: TableLike | None = None,
    *,
    pools: Mapping[str, int] | None = None,
    site_options: vcf.SiteOptions = vcf.SNPS_ONLY,
    **options: Unpack[InputOptions],
) -> Iterator[Genotypes | Snps]:
    """Iterate over chunks of SNPs, or yield all other markers at once.

    A VCF, BCF, .bed, EIGENSTRAT or sync file may have any size. Other files are first read whole.
    """
    options = parse_input_options(options)
    chunks = _read_chunks(source, pools, samples, options, is_streamed=True, site_options=site_options)
    return select_subset((part for chunk in chunks for part in _split_chunk(chunk)), samples, options)


def _split_chunk(chunk: Genotypes | Snps) -> Iterator[Genotypes | Snps]:
    """Yield SNPs in parts of about equal size, which bound the temporary arrays of the code that consumes them."""
    if (
        isinstance(chunk, Genotypes)
        or (size := max(chunk.allele_counts.size, _MIN_SNP_SIZE * len(chunk.loci))) <= _MAX_CHUNK_SIZE
    ):
        yield chunk
        return
    for rows in split_into_batches(len(chunk.loci), math.ceil(len(chunk.loci) / math.ceil(size / _MAX_CHUNK_SIZE))):
        yield replace(chunk.take(rows), skipped_counts={} if rows.start else chunk.skipped_counts)


def _read_chunks(
    source: PathLike | Genotypes | Snps,
    pools: Mapping[str, int] | None,
    samples: TableLike | None,
    options: InputOptions,
    *,
    is_streamed: bool,
    site_options: vcf.SiteOptions = vcf.SNPS_ONLY,
) -> Iterator[Genotypes | Snps]:
    """Iterate over chunks of all individuals. Unless ``is_streamed``, the caller keeps the chunks in memory."""
    if isinstance(source, Genotypes | Snps):
        if given_names := [name for name in FORMAT_OPTION_NAMES if name in options]:
            raise InputError(f"The genotypes are already read, so '{given_names[0]}' cannot apply. Give the file.")
        return iter([source])
    path = require_file(Path(source), allow_directory=True)
    chunks = _read_file(path, pools, samples, options, site_options, is_streamed=is_streamed)
    return (apply_overrides(chunk, options) for chunk in chunks)


def _read_file(
    path: Path,
    pools: Mapping[str, int] | None,
    samples: TableLike | None,
    options: InputOptions,
    site_options: vcf.SiteOptions,
    *,
    is_streamed: bool,
) -> Iterator[Genotypes | Snps]:
    is_workbook = path.suffix.lower() in WORKBOOK_SUFFIXES
    if "genotypes_sheet" in options and not is_workbook:
        raise InputError(f"{path} is not a workbook. Remove --genotypes-sheet.")
    if file_format := options.get("format") or detect_format(path):
        require_applicable_options(path, file_format, options)
    if file_format == "vcf":
        return vcf.stream_vcf(path, pools or _read_pool_sizes(path, samples, options), site_options)
    if file_format == "sync":
        return drop_sequencing_errors(stream_sync_pools(path, pools, samples, options))
    if pools:
        raise InputError(f"{path} is not a VCF, BCF or sync file, and 'pools' applies only to those. Remove 'pools'.")
    if file_format == "plink":
        return plink.stream_plink(path, options, enforce_size_limit=not is_streamed)
    if file_format == "eigenstrat":
        return eigenstrat.stream_eigenstrat(path, options, enforce_size_limit=not is_streamed)
    if file_format == "ped":
        return iter([ped.read_ped(path, options)])
    if file_format in ("fasta", "loci"):
        return iter([read_fasta(path, samples, options) if file_format == "fasta" else read_pyrad(path, options)])
    return iter([read_genotype_workbook(path, options) if is_workbook else _read_text_file(path, options)])


def _read_text_file(path: Path, options: InputOptions) -> Genotypes | Snps:
    """Parse a file in one of the formats that only their contents identify."""
    if len(lines := (text := read_text(path)).strip().split("\n", 1)) < 2:
        problem = "holds only one line" if lines[0] else "is empty"
        raise InputError(
            f"{path} {problem}, so it has no genotypes or counts. Check that it is the right file, and complete."
        )
    file_format = options.get("format") or (
        "diyabc" if is_snp_text(text) else "genepop" if is_genepop_text(text) else None
    )
    if file_format == "diyabc":
        if not is_snp_text(text):
            raise InputError(f"{path} has no line that starts with 'IND SEX POP' or 'POOL'. Check it and --format.")
        require_applicable_options(path, file_format, options)
        return parse_snps(path, text)
    if file_format != "genepop" and (grid_format := detect_grid_format(rows := split_rows(path, text), options)):
        return parse_grid(path, rows, grid_format, options)
    require_applicable_options(path, "genepop", options)
    return parse_genepop(path, text, options)


def _read_pool_sizes(path: Path, samples: TableLike | None, options: InputOptions) -> dict[str, int]:
    return {} if samples is None else read_pool_sizes(samples, vcf.read_vcf_samples(path), options)


def compute_input_checksums(genotypes: object, *other_inputs: object) -> dict[str, str]:
    """Return the checksums of those inputs that are paths, including all files of a file set."""
    return compute_checksums(*(list_genotype_files(Path(genotypes)) if is_path(genotypes) else ()), *other_inputs)
