"""Detection of a minor allele threshold in RAD-seq data simulated by msprime."""

import msprime
import numpy as np
import pytest
from support.snp_files import build_snp_study, write_vcf

import sewall


def simulate_rad_records(tag_count, min_frequency):
    """Yield VCF records of RAD tags with a few SNPs each and 15 % missing, under the history of ``build_snp_study``."""
    demography = msprime.Demography()
    for name in ("A", "B", "root"):
        demography.add_population(name=name, initial_size=2000)
    demography.add_population_split(500, derived=["A", "B"], ancestral="root")
    trees = msprime.sim_ancestry(
        {"A": 15, "B": 15}, demography=demography, sequence_length=90, num_replicates=tag_count, random_seed=1
    )
    rng = np.random.default_rng(1)
    for tag, tree in enumerate(trees, 1):
        is_missing = rng.random(30) < 0.15
        for variant in msprime.sim_mutations(tree, rate=1.2e-7, random_seed=tag).variants():
            dosage = np.where(is_missing, 9, (variant.genotypes > 0).reshape(-1, 2).sum(axis=1))
            if min_frequency <= dosage[~is_missing].mean() / 2 <= 1 - min_frequency:
                yield f"{tag}", int(variant.site.position) + 1, ".", dosage


@pytest.mark.parametrize("ignored", [[], ["C"]])
def test_filtered_radseq_file_matches_simulations_by_default(tmp_path, ignored):
    names = [
        f"{site}{index}"
        for site, size in zip("abc", (15, 9, 6) if ignored else (15, 15), strict=False)
        for index in range(size)
    ]
    vcf = write_vcf(tmp_path / "rad.vcf", list(simulate_rad_records(8000, 0.05)), names)

    def compute_max_z_score(**loci):
        result = sewall.scenarios.simulate(build_snp_study(vcf, names, loci=loci, ignore=ignored), rows=200, seed=1)
        table = result.table.to_frame()
        return max(abs(value - table[name].mean()) / table[name].std() for name, value in result.statistics.rows())

    assert compute_max_z_score() < 3.5
    assert compute_max_z_score(maf=0) > 10
