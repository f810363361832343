"""SNP filters: inheritance, missing data, linkage and the minor allele threshold."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.builders import build_snps, compute_observed_statistics
from support.snp_files import DOSAGE, build_snp_study, write_vcf

import sewall
from sewall import InputError
from sewall.data.snps import AlleleCounts, build_loci_frame
from sewall.scenarios.loci.linkage import sample_one_per_window
from sewall.scenarios.loci.rare_alleles import MinorAlleleThreshold, detect_threshold


def count_removed_snps(study):
    return {reason.split(",")[0]: count for reason, count, _ in sewall.scenarios.read_study(study).filters.rows()[1:]}


@pytest.mark.parametrize(
    ("chromosomes", "loci", "types"),
    [
        (["SUPER_1", "SUPER_X", "chrX_random"], {}, ["A"]),
        (["chrIX", "chrX", "chrXI"], {}, ["A"] * 3),
        (["IV", "V", "X"], {}, ["A"] * 2),
        (["1", "MT"], {"type": "H"}, ["H"]),
        (["MT"], {"type": "M"}, ["M"]),
        (["22", "X"], {"type": {"23": "A"}}, ["A"] * 2),
    ],
)
def test_chromosome_names_determine_inheritance(tmp_path, chromosomes, loci, types):
    vcf = write_vcf(tmp_path / "data.vcf", [(name, 1, ".", [0, 2, 2, 0, 0, 2]) for name in chromosomes])
    assert sewall.scenarios.read_study(build_snp_study(vcf, loci=loci)).tabulate_loci()["type"].to_list() == types


def test_filter_log_counts_removed_snps(tmp_path):
    valid_calls = DOSAGE[0]
    records = [
        *[("1", position, ".", valid_calls) for position in (100, 130, 50_000)],
        ("2", 1, ".", valid_calls, "A", "C", "LowQual"),
        ("3", 1, ".", valid_calls, "A", "C,T", "."),
        ("4", 1, ".", valid_calls, "AT", "A", "."),
        ("chrX", 1, ".", valid_calls),
        ("5", 1, ".", [1, 9, 9, 9, 9, 1]),
        ("6", 1, ".", [1, 1, 1, "0/.", 9, 9]),
        ("7", 1, ".", [2] * 6),
        ("8", 1, "unwanted", valid_calls),
    ]
    assert count_removed_snps(build_snp_study(write_vcf(tmp_path / "data.vcf", records), exclude_loci=["unw*"])) == {
        "failed the file's FILTER": 1,
        "not a SNP with two alleles": 2,
        "excluded by the study": 1,
        "on a sex or organelle chromosome": 1,
        "over 50 % missing": 1,
        "under two gene copies in a sample": 1,
        "monomorphic in the samples": 1,
        "within 10": 1,
    }


@pytest.mark.parametrize(
    "locate_snp",
    [
        lambda tag, base: (f"{tag}", base, f"{tag}:{base - 1}"),  # Stacks 2
        lambda tag, base: ("un", 100 * tag + base, f"{tag}_{base}"),  # Stacks 1
        lambda tag, base: ("un", 100 * tag + base, f"{tag}"),
        lambda tag, base: (f"RAD_{tag}", base, f"loc{tag}_pos{base}"),  # ipyrad
        lambda tag, base: ("chr1", 30_000 * tag - 40 + base, "."),
        lambda tag, base: ("1", 30_000 * tag + base, f"1:{30_000 * tag + base}"),
        lambda tag, base: ("chr1", 30_000 * tag + base, f"1_{30_000 * tag + base + 7}"),  # named before a liftover
        lambda tag, base: ("Un", 30_000 * tag + base, "."),
        lambda tag, base: ("0", base, f"{tag}-{base}-A/G"),  # DArT
        lambda tag, base: ("0", 0, f"{tag}:{base}:+"),
    ],
)
def test_thinning_retains_one_random_snp_per_tag(tmp_path, locate_snp):
    records = [
        (*locate_snp(tag, 20 * index + 5), DOSAGE[3 * (index > 0)]) for tag in range(1, 301) for index in range(3)
    ]
    loci = sewall.scenarios.read_study(
        build_snp_study(write_vcf(tmp_path / "rad.vcf", records), loci={"maf": 0})
    ).tabulate_loci()
    assert len(loci) == 300
    assert 70 < (loci["missing"] == 0).sum() < 130  # the first of its tag


def test_thinning_ignores_consecutively_numbered_snps(tmp_path):
    records = [("1", position, ".", DOSAGE[position % 2]) for position in range(1, 101)]
    study = sewall.scenarios.read_study(
        build_snp_study(write_vcf(tmp_path / "data.vcf", records), loci={"max_loci": 80, "gene_copies": "both"})
    )
    assert (len(study.tabulate_loci()), any(note.endswith("unlinked.") for note in study.notes)) == (80, True)


@given(st.lists(st.tuples(st.sampled_from("12"), st.integers(1, 400)), min_size=1, max_size=60), st.integers(0, 99))
def test_sample_one_per_window_is_spaced_and_maximal(positions, seed):
    loci = build_loci_frame(len(positions), **dict(zip(("chrom", "pos"), zip(*positions, strict=True), strict=True)))
    retained = loci.filter(sample_one_per_window(loci, 30, np.random.default_rng(seed))).select("chrom", "pos").rows()
    assert all(
        sum(chrom == other_chrom and abs(pos - other_pos) < 30 for other_chrom, other_pos in retained) == 1
        for chrom, pos in retained
    )
    assert all(
        any(chrom == other_chrom and abs(pos - other_pos) < 30 for other_chrom, other_pos in retained)
        for chrom, pos in positions
    )


def test_sex_chromosome_ploidy_follows_sex(tmp_path):
    records = [("1", 1, ".", DOSAGE[0]), ("X", 1, ".", [2, 1, 0, 1, 2, 0]), ("Y", 1, ".", [2, 2, 0, 0, 9, 0])]
    records += [("MT", position, ".", [2, 0, 1, 0, 2, 2]) for position in (1, 9)]
    study = build_snp_study(
        write_vcf(tmp_path / "data.vcf", records), loci={"snps": {"type": {"X": "X", "Y": "Y", "MT": "M"}}}
    )
    with pytest.raises(InputError, match="need the sexes"):
        compute_observed_statistics(study)
    study["samples"] = study["samples"].reverse().with_columns(Sex=pl.Series(["M", "f", "male", "M", "F", "M"]))
    counts = sewall.scenarios.read_study(study).groups[0].counts
    assert counts.called_counts.tolist() == [[6, 6], [4, 3], [2, 2], [2, 3], [2, 3]]
    assert counts.allele_counts.tolist() == [[3, 0], [2, 2], [1, 0], [1, 2], [1, 2]]


def simulate_spectrum(rng, shape, locus_count=3000, copy_count=120):
    total = rng.binomial(copy_count // 2, 0.85, locus_count) * 2
    count = np.array(
        [
            rng.choice(np.arange(1, total_count), p=(weights := np.arange(1.0, total_count) ** -shape) / weights.sum())
            for total_count in total
        ]
    )
    return AlleleCounts(count[:, None], total[:, None])


@pytest.mark.parametrize("shape", [0, 1, 2])  # after a bottleneck; at equilibrium; after growth
def test_detect_threshold_finds_only_applied_filters(shape):
    rng = np.random.default_rng(shape)
    counts = simulate_spectrum(rng, shape)
    assert detect_threshold(counts) == MinorAlleleThreshold()
    assert all(detect_threshold(counts[start : start + 100]) == MinorAlleleThreshold() for start in range(0, 3000, 100))
    for threshold in (
        MinorAlleleThreshold(0.05),
        MinorAlleleThreshold(0.1),
        MinorAlleleThreshold(0.07),
        MinorAlleleThreshold(count=2),
        MinorAlleleThreshold(count=3),
    ):
        passes = counts.count_minor_alleles() >= threshold.compute_min_counts(counts.count_called())
        assert (
            np.mean(
                detect_threshold(counts[passes]).compute_min_counts(counts.count_called())
                == threshold.compute_min_counts(counts.count_called())
            )
            > 0.9
        )
    imperfectly_filtered = counts[
        (counts.count_minor_alleles() >= 0.05 * counts.count_called()) | (rng.random(len(counts)) < 0.01)
    ]
    assert detect_threshold(imperfectly_filtered) == MinorAlleleThreshold(0.05)


def test_error_names_sample_without_data():
    snps = build_snps([[1, 1, 0], [0, 1, 0]], [2, 2, 0], [0, 0, 1])
    with pytest.raises(InputError, match=r"no SNP is left.*most often B"):
        compute_observed_statistics(build_snp_study(snps) | {"samples": None})


@pytest.mark.parametrize(("loci", "expected_frequency"), [({}, 0.1), ({"maf": 0}, 0)])
def test_detected_threshold_applies_to_simulations_unless_overridden(loci, expected_frequency):
    rng = np.random.default_rng(1)
    dosages = rng.binomial(2, rng.uniform(0, 0.4, (1500, 1)), (1500, 20))
    snps = build_snps(dosages[np.abs(dosages.sum(axis=1) - 20) <= 16], 2, np.arange(20) // 10)  # MAF >= 4 / 40
    study = sewall.scenarios.read_study(build_snp_study(snps, loci=loci) | {"samples": None})
    assert study.groups[0].threshold.frequency == expected_frequency
    assert "lacks rare alleles" in study.notes[0]
    simulated = sewall.scenarios.genotypes(study, seed=1).data_set(0).allele_counts.sum(axis=1)
    assert (np.minimum(simulated, 40 - simulated).min() >= 4) == (expected_frequency > 0)
