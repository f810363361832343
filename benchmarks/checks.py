"""The failure rate of the posterior predictive check, for a true and for misspecified scenarios. About four minutes."""

import dataclasses
import tempfile

import numpy as np
import yaml
from measuring import print_measurement

import sewall
from sewall.data.snps import Snps, build_loci_frame

DATA_SET_COUNT = 12
FITTED_SCENARIO = "from-hawaii"
TRUE_SCENARIOS = {  # with parameter values that make the misspecified ones clearly different
    "from-hawaii": {},
    "from-asia": {"hawaii_founders": 20, "founders": 200},
    "admixed": {"hawaii_founders": 20, "founders": 200, "share": 0.5},
}


def iter_studies(directory):
    """Yield the marker type and study of the demo's invasion, genotyped at 20 microsatellites and at 1,000 SNPs."""
    file = sewall.demo.write_invasion(directory)
    study = yaml.safe_load(file.read_text()) | {
        "genotypes": file.with_name("flies.gen"),
        "samples": file.with_name("samples.csv"),
    }
    study["loci"]["microsatellites"]["motif"] = 2
    yield "microsatellites", study
    shape = (1000, 45)
    snps = Snps(
        individuals=tuple(map(str, range(45))),
        block_indices=np.arange(45) // 15,
        block_names=("Asia", "Hawaii", "California"),
        loci=build_loci_frame(1000),
        allele_counts=np.ones(shape, dtype=np.int8),
        called_counts=np.full(shape, 2, dtype=np.int8),
    )
    yield "SNPs", study | {"genotypes": snps, "samples": None, "loci": {"maf": 0}}


def count_failures(marker, study):
    fitted_study = study | {"scenarios": {FITTED_SCENARIO: study["scenarios"][FITTED_SCENARIO]}}
    simulated = sewall.scenarios.simulate(fitted_study, rows=10_000, seed=1)
    for true_scenario, values in TRUE_SCENARIOS.items():
        data = sewall.scenarios.genotypes(study, scenario=true_scenario, sets=DATA_SET_COUNT, values=values, seed=2)
        failure_count = 0
        for index in range(DATA_SET_COUNT):  # all have the same sampling design, so they share one table
            observed = sewall.scenarios.read_study(fitted_study | {"genotypes": data.data_set(index)})
            failure_count += not sewall.scenarios.check(
                dataclasses.replace(simulated, study=observed), seed=index
            ).passes
        print_measurement(
            f"{marker}: {FITTED_SCENARIO} fitted to data of {true_scenario}",
            f"{failure_count} of {DATA_SET_COUNT} fail",
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary_directory:
        for marker, study in iter_studies(temporary_directory):
            count_failures(marker, study)
