"""Files to and from the ``data`` types."""

from sewall.formats.counts import read_counts
from sewall.formats.diyabc_header import read_header
from sewall.formats.genepop import format_genepop, read_genepop
from sewall.formats.genotypes import read_genotypes
from sewall.formats.samples import read_sites, settle_sites
from sewall.formats.table import Table
from sewall.formats.table_files import read_table

__all__ = [
    "Table",
    "format_genepop",
    "read_counts",
    "read_genepop",
    "read_genotypes",
    "read_header",
    "read_sites",
    "read_table",
    "settle_sites",
]
