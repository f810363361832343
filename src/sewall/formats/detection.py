"""Detection of the genotype formats that an extension or the start of a file identifies, and their file sets."""

import re
from pathlib import Path

from sewall.core import InputError
from sewall.formats import eigenstrat, ped, plink, vcf
from sewall.formats.alignments.fasta import is_fasta_prefix, list_fasta_files
from sewall.formats.alignments.pyrad import is_pyrad_prefix
from sewall.formats.file_sets import get_format_suffix
from sewall.formats.options import GenotypeFormat
from sewall.formats.sync_pools import is_sync_prefix
from sewall.formats.tables.reader import WORKBOOK_SUFFIXES
from sewall.formats.text import read_prefix, require_file

_UNSUPPORTED_FORMATS = {
    ".tped": "PLINK's transposed genotypes",
    ".raw": "PLINK's allele dosages",
    ".pgen": "PLINK 2's genotypes",
    ".bgen": "BGEN",
    ".012": "VCFtools' allele dosages",
    ".lfmm": "LEA's allele dosages",
    ".arp": "Arlequin",
    ".gtx": "GENETIX",
    **dict.fromkeys([".phy", ".phylip"], "PHYLIP"),
    **dict.fromkeys([".nex", ".nexus"], "NEXUS"),
}
# The rows above the header have an asterisk in each column of locus metrics. They may be too long to reach the header.
_DART_REPORT = re.compile(r'(?im)\A("?\*"? *[,;\t] *){5}|^"?(Allele|Clone)ID\b.*\b(AlleleSequence|CallRate|RepAvg)\b')


def detect_format(path: Path) -> GenotypeFormat | None:
    """Return the format that the extension or the first lines of ``path`` identify, if any.

    Raise ``InputError`` for the extension of an unsupported format, whose rows could pass for another format's.
    """
    if (file_format := _detect_by_name(path)) or path.suffix.lower() in WORKBOOK_SUFFIXES:
        return file_format
    if format_name := _UNSUPPORTED_FORMATS.get(get_format_suffix(path)):
        raise InputError(
            f"{path} has the extension of {format_name}, which is not supported. Export the genotypes as VCF, PLINK's "
            ".bed or aligned FASTA. If the file is in another format, give --format."
        )
    prefix = read_prefix(path)
    if _DART_REPORT.search(prefix):
        raise InputError(
            f"{path} is a DArT report, which is not supported: its codes differ between the one-row and two-row "
            "layouts. Convert it in R with dartR's gl.read.dart and then gl2plink or gl2vcf, and give that file."
        )
    if prefix.lstrip().startswith(("##fileformat=VCF", "#CHROM")) and not is_sync_prefix(
        prefix.partition("\tFORMAT")[0]
    ):
        return "vcf"
    if is_pyrad_prefix(path, prefix):
        return "loci"
    if is_fasta_prefix(prefix):
        return "fasta"
    return "sync" if is_sync_prefix(prefix) else None


def _detect_by_name(path: Path) -> GenotypeFormat | None:
    if require_file(path, allow_directory=True).is_dir():
        return "fasta"
    if vcf.VCF_SUFFIX.search(path.name):
        return "vcf"
    if plink.is_plink(path):
        return "plink"
    if ped.is_ped(path):
        return "ped"
    return "eigenstrat" if eigenstrat.is_eigenstrat(path) else None


def has_known_suffix(path: Path) -> bool:
    """Return whether ``path`` is a directory, or its extension identifies a genotype format or a workbook."""
    return _detect_by_name(path) is not None or path.suffix.lower() in WORKBOOK_SUFFIXES


def list_genotype_files(path: Path) -> list[Path]:
    """List the files that ``read_genotypes`` reads for ``path``."""
    match _detect_by_name(path):
        case "fasta":
            return list_fasta_files(path)
        case "plink":
            return plink.list_plink_files(path)
        case "ped":
            return list(filter(Path.is_file, ped.list_ped_files(path)))
        case "eigenstrat":
            return list(filter(Path.is_file, eigenstrat.list_eigenstrat_files(path)))
    return [path]
