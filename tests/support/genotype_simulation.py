"""Comparison of simulated genotype files with the reference table of the same scenario."""

import numpy as np
import polars as pl
import yaml
from support.builders import STUDY, build_snps, compute_observed_statistics, write_study
from support.comparisons import compute_max_z_score

import sewall
from sewall.formats import read_genotypes
from sewall.scenarios import read_study


def build_sexed_snps():
    rng, is_male = np.random.default_rng(1), np.arange(12) % 3 > 0
    inheritances = np.repeat(list("AXYM"), 15)
    ploidy = np.select([inheritances[:, None] == inheritance for inheritance in "AXY"], [2, 2 - is_male, is_male], 1)
    called_counts = ploidy * (rng.random(ploidy.shape) < 0.9)
    snps = build_snps(rng.binomial(called_counts, 0.5), called_counts, np.arange(12) // 4, is_male=is_male)
    snps.loci.replace_column(3, pl.Series("type", inheritances))
    return snps


def assert_genotypes_match_reference_table(directory, data, set_count, row_count):
    """Assert that ``set_count`` written data sets of type ``data`` have the statistics of ``row_count`` table rows."""
    study_file = write_study(directory / "input")
    study = yaml.safe_load(STUDY) | {"genotypes": study_file.with_name("flies.gen")}
    study["loci"] = {"sequences": {"mutation_rate": 1e-5}} if data == "alleles" else {"maf": 0.1 * (data == "pools")}
    if data != "alleles":
        pools = build_snps(np.full((30, 3), 9), 20, range(3), pool_sizes=np.array([10, 20, 30]))
        study["genotypes"] = pools if data == "pools" else build_sexed_snps()
    result = sewall.scenarios.genotypes(
        study,
        scenario="admixed",
        sets=set_count,
        values="size=3000, share=0.2",
        seed=1,
        out=directory / "out",
        report=False,
    )
    assert result.values.select("size", "share").unique().rows() == [(3000, 0.2)]
    assert result.values["founders"].n_unique() > 20
    fixed_study = study | {
        "priors": study["priors"] | {"size": 3000, "share": 0.2},
        "scenarios": {"admixed": study["scenarios"]["admixed"]},
    }
    resolved_study = read_study(fixed_study)
    if data == "alleles":  # motifs inferred from the simulated lengths could differ
        fixed_study["loci"] |= {"microsatellites": {"motif": {"ms1": 2, "ms2": 3, "ms3": 4}, "range": 200}}
    written = pl.DataFrame(
        [
            compute_observed_statistics(fixed_study | {"genotypes": directory / "out" / file})
            for file in result.values["file"]
        ]
    )
    assert (
        compute_max_z_score(written, sewall.scenarios.simulate(resolved_study, rows=row_count, seed=1).table.to_frame())
        < 4.5
    )
    first_file = read_genotypes(directory / "out" / result.values["file"][0])
    if data == "alleles":
        assert np.array_equal(first_file.alleles >= 0, resolved_study.genotypes.alleles >= 0)
    else:
        assert np.array_equal(
            first_file.called_counts, resolved_study.genotypes.called_counts[resolved_study.groups[0].loci["row"]]
        )
