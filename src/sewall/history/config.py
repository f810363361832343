"""The validated settings of ``sewall history``, and the fields of a study file that they give."""

from dataclasses import dataclass
from pathlib import Path

from sewall.core import InputError, format_flag, validate_integer_range, validate_range
from sewall.data import Genotypes
from sewall.scenarios import Document

# Gene copies per sample, by the number of populations. The last count is feasible with any gene flow.
_MAX_COPY_COUNTS = {
    1: (60,),
    2: (32,),
    3: (20, 12),
    4: (16, 10),
    5: (16, 11, 8),
    6: (16, 10, 6),
    7: (16, 10, 7, 5),
    8: (16, 10, 7, 5),
}
# For the estimates and for the search. A spectrum file has no blocks to show how much projection smooths its noise.
_MAX_FILE_COPY_COUNTS = {3: (20, 16)}
_MAX_JOINT_POPULATION_COUNT = 3
_ROWS_PER_SCENARIO, _MAX_DEFAULT_ROW_COUNT = 5000, 36_000


@dataclass(frozen=True, kw_only=True)
class HistoryConfig:
    """The options of ``run``, and the ``name`` of its input."""

    name: str
    mutation_rate: float | None
    sequence_length: str | float | None
    generation_time: float | None
    outgroup: str | None
    ancestral_allele: str | None
    row_count: int | None
    thread_count: int | None

    @property
    def time_units(self) -> str:
        return "years" if self.generation_time else "generations"

    @property
    def mask_path(self) -> Path | None:
        """The BED file that ``sequence_length`` names, if it names one."""
        path = Path(str(self.sequence_length))
        return path.resolve() if self.sequence_length and path.is_file() else None

    def validate(self, genotypes: object, *, is_spectrum: bool) -> None:
        """Raise ``InputError`` if an option is out of range, or does not apply to ``genotypes``."""
        has_snps = not isinstance(genotypes, Genotypes)
        if self.mutation_rate is not None:
            validate_range("--mutation-rate", self.mutation_rate, 1e-12, 1e-4 if has_snps else 0.01)
        if self.generation_time is not None:
            validate_range("--generation-time", self.generation_time, 1e-4, 1e4)
        if self.row_count is not None:
            validate_integer_range("--rows", self.row_count, 100, 10_000_000)
        polarisation = {"outgroup": self.outgroup, "ancestral_allele": self.ancestral_allele}
        inapplicable = (
            {"rows": self.row_count} if has_snps else {"sequence_length": self.sequence_length} | polarisation
        )
        for name, value in (inapplicable | (polarisation if is_spectrum else {})).items():
            if value is not None:
                data = "a spectrum file" if is_spectrum else "SNPs" if has_snps else "microsatellites and sequences"
                raise InputError(f"{format_flag(name)} does not apply to {data}. Remove it.")
        if self.outgroup and self.ancestral_allele:
            raise InputError("--outgroup and --ancestral-allele both give the ancestral allele. Remove one.")
        if has_snps and (self.mutation_rate is None) != (self.sequence_length is None):
            raise InputError(
                "Dating a history needs both --mutation-rate and --sequence-length, the number of bases at which a "
                "SNP could have been called. Give both, or neither for relative units."
            )
        if has_snps and self.generation_time and not self.mutation_rate:
            raise InputError("--generation-time needs --mutation-rate and --sequence-length. Give them, or remove it.")

    def build_snp_fields(self, population_count: int, max_copy_count: int) -> Document:
        """Return the study's field ``loci`` for SNPs."""
        fields = {
            "mutation_rate": self.mutation_rate,
            "sequence_length": str(self.mask_path) if self.mask_path else self.sequence_length,
            "outgroup": [self.outgroup] if self.outgroup else None,
            "ancestral_allele": self.ancestral_allele,
            "max_copies": max_copy_count,
            "tables": "pairs" if population_count > _MAX_JOINT_POPULATION_COUNT else None,
        }
        return {"loci": {"snps": {name: value for name, value in fields.items() if value is not None}}}

    def build_marker_fields(self, genotypes: Genotypes) -> Document:
        """Return the study's field ``loci`` for microsatellites or sequences, if there is a mutation rate."""
        if self.mutation_rate is None:
            return {}
        if len(markers := {(locus.marker, locus.inheritance == "M") for locus in genotypes.loci}) > 1:
            raise InputError(
                f"{genotypes.source} has several kinds of marker, so one --mutation-rate cannot apply. Remove it, and "
                "then give each kind its rate in the study.yaml that the run writes."
            )
        return {"loci": {f"{markers.pop()[0]}s": {"mutation_rate": self.mutation_rate}}}

    def compute_row_count(self, scenario_count: int) -> int:
        return self.row_count or min(_ROWS_PER_SCENARIO * scenario_count, _MAX_DEFAULT_ROW_COUNT)


def list_copy_counts(population_count: int, *, is_spectrum: bool) -> list[tuple[int, int]]:
    """Return the most gene copies per sample for the estimates and for the search, from the finest resolution."""
    if is_spectrum and population_count in _MAX_FILE_COPY_COUNTS:
        return [_MAX_FILE_COPY_COUNTS[population_count]]
    return [(count, count) for count in _MAX_COPY_COUNTS[population_count]]
