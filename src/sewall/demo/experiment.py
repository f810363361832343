"""Demo data for ``sewall selection``: a 60-generation evolve-and-resequence experiment with a few selected alleles."""

from pathlib import Path

from sewall.core import PathLike
from sewall.selection import simulate

TARGET_COUNT, SELECTION_COEFFICIENT = 5, 0.1


def write_experiment(output_directory: PathLike, *, force: bool = False) -> tuple[Path, Path, Path]:
    """Write the deterministic read counts, design and true targets, and return their paths."""
    directory = Path(output_directory)
    simulate(
        snps=20_000,
        chromosomes=3,
        replicates=5,
        population_size=500,
        coverage=80,
        targets=TARGET_COUNT,
        s=SELECTION_COEFFICIENT,
        max_start=0.5,
        seed=0,
        out=directory,
        force=force,
        report=False,
    )
    return directory / "counts.sync.gz", directory / "design.tsv", directory / "truth.tsv"
