"""End-to-end tests of ``sewall structure``."""

import html
import json
from dataclasses import replace

import numpy as np
import polars as pl
import pytest
from support.islands import build_microsatellite_genotypes, build_snp_genotypes, simulate_islands

import sewall
from sewall.cli import main
from sewall.data import MISSING, drop_loci
from sewall.formats import format_genepop

SITE_NAMES = ["Île de Ré", "<b>North</b> & $x$", "_south, far", "site"]
OPTIONS = {"seed": 1, "max_k": 3, "permutations": 99}


@pytest.fixture
def genotypes():
    sample = simulate_islands(np.random.default_rng(1), [0, 0, 1, 1], fst=0.2, missing=0.02)
    return build_microsatellite_genotypes(*sample, SITE_NAMES)


def build_sample_table(genotypes):
    sites = [SITE_NAMES[index] for index in genotypes.block_indices]
    return pl.DataFrame({"sample": genotypes.individuals, "site": sites})


def test_command_preserves_site_names_in_every_file(genotypes, tmp_path, capsys):
    (tmp_path / "flies.gen").write_text(format_genepop(genotypes, "Flies"), encoding="utf-8")
    build_sample_table(genotypes).reverse().write_csv(tmp_path / "samples.csv")
    out, options = tmp_path / "out", ["--samples", str(tmp_path / "samples.csv"), "--exclude-loci", "ms0, ms1?"]
    main(["structure", str(tmp_path / "flies.gen"), *options, "--max-k", "3", "--seed", "1", "--out", str(out)])
    assert "The 4 sites form 2 genetic groups." in capsys.readouterr().out
    groups = pl.read_csv(out / "groups.csv")
    assert groups.columns == ["site", "group", "first_record", "sampled", "latitude", "longitude"]
    expected_groups = [(site, f"{SITE_NAMES[index // 2 * 2]} group") for index, site in enumerate(SITE_NAMES)]
    assert groups["site", "group"].rows() == expected_groups
    fst = pl.read_csv(out / "fst.tsv", separator="\t")
    assert fst["site"].to_list() == SITE_NAMES == [column.strip() for column in fst.columns[1:]]
    assert pl.read_csv(out / "loci.tsv", separator="\t")["locus"].to_list() == [f"ms{index}" for index in range(1, 10)]
    assert json.loads((out / "result.json").read_text(encoding="utf-8"))["chosen_k"] == 2
    for figure in ("fst", "tree", "pca", "dapc", "ancestry", "every_ancestry"):
        text = html.unescape((out / "figures" / f"{figure}.svg").read_text(encoding="utf-8"))
        assert all(f">{name}<" in text for name in SITE_NAMES), figure
    assert "<b>North" not in (out / "report.html").read_text(encoding="utf-8")


def test_results_are_independent_of_thread_count(monkeypatch):
    monkeypatch.setattr("sewall.structure.admixture.likelihood.GENOTYPE_BATCH_SIZE", 5000)
    monkeypatch.setattr("sewall.structure.admixture.model_selection.GENOTYPE_BATCH_SIZE", 5000)
    monkeypatch.setattr("sewall.structure.site_counts.MAX_SAMPLED_LOCI", 200)
    snps = build_snp_genotypes(*simulate_islands(np.random.default_rng(1), [0, 1, 1], loci=400, alleles=2, missing=0.1))
    serial, parallel = (sewall.structure.run(snps, threads=threads, **OPTIONS).tables() for threads in (1, 3))
    assert all(serial[name].equals(parallel[name]) for name in serial)


def test_run_refuses_to_replace_different_run(genotypes, tmp_path):
    for _ in range(2):
        sewall.structure.run(genotypes, out=tmp_path, report=False, **OPTIONS)
    with pytest.raises(sewall.InputError, match="differs in genotypes"):
        sewall.structure.run(drop_loci(genotypes, "ms3"), out=tmp_path, report=False, **OPTIONS)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"exclude_loci": "MS3"}, "no locus 'MS3' to exclude. Did you mean 'ms3'"),
        ({"exclude_loci": "*"}, "every locus is excluded"),
        ({"k": 2, "max_k": 3}, "Both --k"),
        ({"max_k": 99}, "from 1 to 30"),
        ({"rarefy": 500}, "from 2 to 40"),
    ],
)
def test_run_rejects_invalid_options(genotypes, options, message):
    with pytest.raises(sewall.InputError, match=message):
        sewall.structure.run(genotypes, **options)


def test_run_rejects_misspelt_individual(genotypes):
    samples = build_sample_table(genotypes).with_columns(pl.col("sample").replace("ind0", "Ind0"))
    with pytest.raises(sewall.InputError, match=r"no 'Ind0', but they have 'ind0'"):
        sewall.structure.run(genotypes, samples=samples)


def test_run_notes_site_without_genotypes(genotypes):
    samples = pl.concat([build_sample_table(genotypes), pl.DataFrame({"sample": "other", "site": "East"})])
    assert "also has East" in sewall.structure.run(genotypes, samples=samples, **OPTIONS).notes[0]


def test_run_leaves_out_site_with_one_individual(genotypes):
    samples = build_sample_table(genotypes)
    samples[3, "site"] = "Ile de Re"
    result = sewall.structure.run(genotypes, samples=samples, **OPTIONS)
    assert result.diversity["individuals"].sum() == len(samples) - 1
    assert "'Ile de Re' is a misspelling of 'Île de Ré'" in result.notes[1]


def test_run_drops_sex_chromosomes_and_excluded_chromosomes():
    sample = simulate_islands(np.random.default_rng(1), [0, 1], loci=30, alleles=2)
    snps = build_snp_genotypes(*sample, chrom=["chr1", "chrX", "chr2"] * 10)
    result = sewall.structure.run(snps, exclude_loci=["chr2"], **OPTIONS)
    assert result.loci["locus"].to_list() == [str(position) for position in range(1, 31, 3)]
    assert result.notes == ["Left out 10 records: on a sex or organelle chromosome."]


def build_pools():
    reads = np.random.default_rng(1).binomial(50, [0.2, 0.2, 0.8], (200, 3))
    template = build_snp_genotypes(np.zeros((3, 200, 2), dtype=int), np.arange(3))
    return replace(template, allele_counts=reads, called_counts=np.full_like(reads, 50), pool_sizes=np.full(3, 100))


def build_sparse_genotypes():
    """Return two sites of two genotyped individuals, with one individual and one locus entirely missing."""
    alleles, site_indices = simulate_islands(np.random.default_rng(1), [0, 1], size=(2, 3), loci=3)
    alleles[-1] = alleles[:, 0] = MISSING
    return build_microsatellite_genotypes(alleles, site_indices)


def build_single_site():
    return build_microsatellite_genotypes(*simulate_islands(np.random.default_rng(1), [0]))


@pytest.mark.parametrize(
    ("build_genotypes", "k", "expected_figures", "headline"),
    [
        (build_pools, None, {"fst", "tree"}, "The 3 sites form 2 genetic groups."),
        (build_sparse_genotypes, 2, {"fst", "tree", "pca", "dapc", "ancestry"}, "2 sites"),
        (build_single_site, 2, {"pca", "ancestry"}, "All individuals are"),
    ],
)
def test_run_writes_only_applicable_outputs(build_genotypes, k, expected_figures, headline, tmp_path):
    result = sewall.structure.run(build_genotypes(), seed=1, k=k, out=tmp_path)
    assert {path.stem for path in (tmp_path / "figures").iterdir()} == expected_figures
    assert headline in result.summary()[0]
    assert not any("NaN" in path.read_text(encoding="utf-8") for path in tmp_path.glob("*.[tj]s*"))


@pytest.mark.reference
def test_run_separates_african_and_french_cattle(reference):
    directory = reference / "routes" / "cattle"
    result = sewall.structure.run(directory / "microbov.gen", samples=directory / "samples.csv", seed=1, max_k=4)
    is_african = result.ordination["sample"].str.starts_with("AF").to_numpy()
    for column in (result.ordination["PC1"], result.ancestry.filter(k=2)["cluster_1"]):
        african, french = column.filter(is_african), column.filter(~is_african)
        assert african.min() > french.max() or african.max() < french.min()
    assert result.individuals.admixture.evanno_k == 2
    assert all(len({site in result.sites[:5] for site in group}) == 1 for group in result.partition.groups.values())
