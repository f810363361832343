"""The species behind PLINK's chromosome numbers."""

import numpy as np
import pytest
from support.genotype_dialects import write_plink

from sewall import InputError
from sewall.formats import read_genotypes

INDIVIDUAL_COUNT, SNP_COUNT = 30, 25


def write_genome(path, autosome_count, special_types, *, male_count=15, homozygous_fraction=0.0, **properties):
    """Write autosomes and then ``special_types``, of X, Y, P (pseudo-autosomal) and M, as PLINK numbers them.

    ``homozygous_fraction`` is the probability that a whole chromosome of an individual is autozygous.
    """
    rng, dosages, numbers = np.random.default_rng(autosome_count), [], []
    is_male = np.arange(INDIVIDUAL_COUNT) < male_count
    special_chromosomes = [(autosome_count + 1 + "XYPM".index(name), name) for name in special_types]
    for number, name in [*((number, "A") for number in range(1, autosome_count + 1)), *special_chromosomes]:
        copies = rng.random((2, INDIVIDUAL_COUNT, SNP_COUNT)) < rng.uniform(0.1, 0.9, SNP_COUNT)
        is_homozygous = (
            (rng.random(INDIVIDUAL_COUNT) < homozygous_fraction) | (name in "YM") | (is_male & (name == "X"))
        )
        dosage = np.where(is_homozygous[:, None], 2 * copies[0], copies.sum(axis=0))
        dosages.append(np.where((~is_male & (name == "Y"))[:, None], -1, dosage))
        numbers += [number] * SNP_COUNT
    return write_plink(path, np.hstack(dosages), numbers, **properties)


def list_named_chromosomes(snps):
    return [name for name in snps.loci["chrom"].unique(maintain_order=True) if not name.isdecimal()]


@pytest.mark.parametrize("autosome_count", [4, 18, 19, 22, 23, 24, 25, 26, 29, 38])
@pytest.mark.parametrize(("special_types", "expected"), [("", []), ("X", ["X"]), ("XYPM", ["X", "Y", "XY", "MT"])])
def test_sex_chromosomes_are_found_in_any_species(tmp_path, autosome_count, special_types, expected):
    snps = read_genotypes(write_genome(tmp_path / "a.bed", autosome_count, special_types))
    assert list_named_chromosomes(snps) == expected
    assert "--autosomes" in snps.notes[0]


@pytest.mark.parametrize("homozygous_fraction", [0.3, 0.6, 1])
@pytest.mark.parametrize("autosome_count", [5, 10, 19, 30])
def test_inbreeding_is_not_taken_for_x_linkage(tmp_path, autosome_count, homozygous_fraction):
    path = write_genome(tmp_path / "a.bed", autosome_count, "", homozygous_fraction=homozygous_fraction)
    assert list_named_chromosomes(read_genotypes(path)) == []


def test_human_numbers_stand_without_evidence_against_them(tmp_path):
    pseudo_haploids = write_genome(tmp_path / "a.bed", 22, "XY", homozygous_fraction=1)
    assert list_named_chromosomes(read_genotypes(pseudo_haploids)) == ["X", "Y"]
    females = write_genome(tmp_path / "b.bed", 22, "X", male_count=0, sex=[2] * INDIVIDUAL_COUNT)
    assert list_named_chromosomes(read_genotypes(females)) == ["X"]


def test_autosome_count_is_overridden(tmp_path):
    path = write_genome(tmp_path / "a.bed", 19, "X", male_count=0)
    assert list_named_chromosomes(read_genotypes(path)) == []
    assert list_named_chromosomes(read_genotypes(path, autosomes=19)) == ["X"]
    with pytest.raises(InputError, match="there is a chromosome 20, but --autosomes is 10"):
        read_genotypes(path, autosomes=10)
