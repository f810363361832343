"""Demo data for ``sewall routes`` and ``sewall structure``: a simulated invasion of several continents."""

from pathlib import Path
from typing import Any

from sewall import scenarios
from sewall.core import PathLike, create_generator
from sewall.data import Genotypes
from sewall.demo.io import write_demo_files
from sewall.demo.microsatellites import build_template_genotypes, format_sample_table
from sewall.formats import format_genepop

GENERATIONS_PER_YEAR, ROW_COUNT = 10, 4000
TRUE_ROUTES = {"Hawaii": "Japan", "California": "China+Hawaii", "Italy": "China"}

_SITES_CSV = """\
site,first_record,sampled,latitude,longitude
Japan,,2015,35.7,139.7
China,,2015,29.9,121.5
Hawaii,1980,2015,19.7,-155.1
California,2008,2015,36.9,-121.8
Italy,2012,2015,46.1,11.1
"""


def _build_founded_deme(start_time: int, founder_count: int, *ancestors: str) -> dict[str, Any]:
    """Return a deme founded at ``start_time`` (generations ago), with a five-generation bottleneck."""
    epochs = [{"start_size": founder_count, "end_time": start_time - 5}, {"start_size": 20_000}]
    return {
        "ancestors": ancestors,
        "proportions": [1 / len(ancestors)] * len(ancestors),
        "start_time": start_time,
        "epochs": epochs,
    }


def write_global_invasion(output_directory: PathLike, *, force: bool = False) -> tuple[Path, Path, Path]:
    """Write the deterministic genotypes, sample table and site table, and return their paths."""
    demes = {
        "Japan": {"epochs": [{"start_size": 20_000}]},
        "China": {"ancestors": ["Japan"], "start_time": 5000, "epochs": [{"start_size": 20_000}]},
        "Hawaii": _build_founded_deme(355, 10, "Japan"),
        "California": _build_founded_deme(78, 60, "China", "Hawaii"),
        "Italy": _build_founded_deme(36, 25, "China"),
    }
    template = build_template_genotypes(list(demes), 20, 30, create_generator(0, "world"))
    study = {"genotypes": template, "samples": list(demes), "demes": demes, "loci": {"all": {"mutation_rate": 1e-4}}}
    genotypes = scenarios.genotypes(study, seed=0).data_set(0)
    assert isinstance(genotypes, Genotypes)
    texts = format_genepop(genotypes, "Simulated flies"), format_sample_table(genotypes, list(demes)), _SITES_CSV
    paths = (
        Path(output_directory, "flies.gen"),
        Path(output_directory, "samples.csv"),
        Path(output_directory, "sites.csv"),
    )
    write_demo_files(dict(zip(paths, texts, strict=True)), force=force)
    return paths
