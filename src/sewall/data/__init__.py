"""The frozen types that files are read into and that analyses start from."""

from sewall.data.copies import Copies
from sewall.data.expression import Expression
from sewall.data.genotypes import Genotypes, Locus
from sewall.data.history import History
from sewall.data.phylogeny import Phylogeny
from sewall.data.series import TimeSeries
from sewall.data.snps import AlleleCounts, Snps

__all__ = ["AlleleCounts", "Copies", "Expression", "Genotypes", "History", "Locus", "Phylogeny", "Snps", "TimeSeries"]
