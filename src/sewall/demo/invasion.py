"""Demo data for ``sewall scenarios``: microsatellite genotypes of flies from Asia, Hawaii and California."""

from dataclasses import replace
from importlib import resources
from pathlib import Path

import numpy as np
import yaml

from sewall.coalescent import AncestryBatch
from sewall.core import PathLike, create_generator
from sewall.data import Genotypes
from sewall.demo.io import write_demo_files
from sewall.demo.microsatellites import build_template_genotypes, format_sample_table
from sewall.formats import format_genepop
from sewall.scenarios import MicrosatelliteGroup, read_study

TRUE_SCENARIO = "admixed"

_TRUE_VALUES = {"size": 40_000, "hawaii_founders": 20, "founders": 30, "duration": 5, "arrival": 78, "share": 0.5}
_TRUE_RATES = {"mumic_1": 5e-5, "pmic_1": 0.2, "snimic_1": 1e-7}
_SITES = ("Asia", "Hawaii", "California")
_INDIVIDUALS_PER_SITE, _LOCUS_COUNT = 30, 20


def write_invasion(output_directory: PathLike, *, force: bool = False) -> Path:
    """Write the deterministic genotypes, sample table and study file, and return the study file's path."""
    study_text = resources.files("sewall.demo").joinpath("study.yaml").read_text(encoding="utf-8")
    genotypes = _simulate_genotypes(study_text)
    title = "Simulated flies from Asia, Hawaii and California"
    files = {
        Path(output_directory, "flies.gen"): format_genepop(genotypes, title),
        Path(output_directory, "samples.csv"): format_sample_table(genotypes, _SITES),
        Path(output_directory, "study.yaml"): study_text,
    }
    write_demo_files(files, force=force)
    return Path(output_directory, "study.yaml")


def _simulate_genotypes(study_text: str) -> Genotypes:
    """Simulate genotypes under the study's true scenario and parameter values."""
    rng = create_generator(0, "demo")
    template = build_template_genotypes(_SITES, _INDIVIDUALS_PER_SITE, _LOCUS_COUNT, rng)
    study = read_study(yaml.safe_load(study_text) | {"genotypes": template, "samples": _SITES})
    (group,) = study.groups
    (true_scenario,) = [scenario for scenario in study.scenarios if scenario.name == TRUE_SCENARIO]
    assert isinstance(group, MicrosatelliteGroup)
    values = {name: np.array([float(value)]) for name, value in (_TRUE_VALUES | _TRUE_RATES).items()}
    alleles = template.alleles.copy()
    ancestry = AncestryBatch.from_history(true_scenario.history, values, 1, rng)
    alleles[group.copies.build_gather_index()] = group.simulate(ancestry, values, rng)[0]
    return replace(template, alleles=alleles)
