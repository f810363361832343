"""The likelihood method: its statistics, and the sources that it infers from SNPs."""

import itertools
from dataclasses import replace

import demes
import numpy as np
import polars as pl
import pytest
from support.builders import build_blank_snps
from support.invasions import build_founded_deme, build_site_data, build_sites_table, simulate_genotypes

import sewall
from sewall import InputError
from sewall.core import Workers, start_workers
from sewall.data import select_loci
from sewall.routes.config import RoutesConfig
from sewall.routes.histories import tabulate_histories
from sewall.routes.likelihood import ascertainment, novelty, step
from sewall.routes.likelihood.history_fit import LikelihoodFit
from sewall.routes.native_tree import infer_native_tree
from sewall.routes.search import RouteSearch
from sewall.routes.sensitivity import evaluate_robustness, refine_native_sources

RECORDS = {"A": None, "B": None, "C": 1990, "D": 2000, "E": 2010}
TRUE_DIVERGENCE = 4000 / (2 * 9000)  # of A and B


@pytest.fixture(scope="module")
def snps():
    """C and D were founded from B independently, and E from A."""
    introduced = {
        name: build_founded_deme(time, 12, source)
        for name, time, source in zip("CDE", (60, 40, 20), "BBA", strict=True)
    }
    return simulate_genotypes(introduced, build_blank_snps([12] * 5, 3000), "ABCDE")


def infer_routes(data, names, **options):
    sites = build_sites_table({name: RECORDS[name] for name in names})
    return sewall.routes.run(data, **{"sites": sites, "generations_per_year": 2, "seed": 1} | options)


def test_novelty_matches_enumeration_of_individuals(seven_sites):
    data, records = seven_sites
    statistics = step.StepEvaluator(build_site_data(data, build_sites_table(records))).compute_statistics(zip("AC"))
    expected = np.zeros_like(statistics.totals)
    for locus, row, column in itertools.product(range(len(data.loci)), range(2), range(2)):
        drawn, compared = (data.alleles[data.block_indices == 2 * index, locus] for index in (row, column))
        for omitted in range(len(compared)):
            copies = drawn[omitted] if row == column else drawn.ravel()
            mismatches = (copies[:, None] != np.delete(compared, omitted, axis=0).ravel()).mean(axis=1)
            expected[row, :, column] += (mismatches[:, None] ** statistics.orders).mean(axis=0) / len(compared)
    np.testing.assert_allclose(statistics.totals, expected)


def test_statistics_omit_sex_chromosomes_and_do_not_depend_on_batches(snps, monkeypatch):
    def compute_blocks(data, workers):
        site_data = build_site_data(data, build_sites_table(RECORDS))
        return step.StepEvaluator(site_data, workers).compute_statistics(zip("ABC")).blocks

    is_autosomal = np.arange(len(snps.loci)) >= 500
    expected = compute_blocks(select_loci(snps, is_autosomal), Workers())
    loci = snps.loci.with_columns(chrom=np.where(is_autosomal, "2L", "chrX"), type=pl.lit(None, pl.String))
    monkeypatch.setattr(novelty, "_BATCH_SIZE", 1000)
    with start_workers(2) as workers:
        np.testing.assert_allclose(compute_blocks(replace(snps, loci=loci), workers), expected)


def test_sampled_sources_are_not_called_unsampled(snps):
    result = infer_routes(snps, "ABCDE")
    assert dict(result.routes["population", "sources"].rows()) == {"C": "B", "D": "B", "E": "A"}
    assert result.foundings["severity"].to_list() == pytest.approx([4 / 12] * 3, abs=0.1)
    assert result.probability == pytest.approx(result.routes["probability"].product(), abs=0.02)


def test_withheld_source_is_shared_unsampled_lineage(snps, tmp_path):
    sites = build_sites_table({name: RECORDS[name] for name in "ACDE"}).with_columns(
        latitude=pl.Series([35.7, 19.7, None, 46.1]), longitude=pl.Series([139.7, -155.1, None, 11.1])
    )
    result = infer_routes(snps, "ACDE", sites=sites, out=tmp_path, report=False)
    assert result.routes["sources"].to_list() == ["unsampled", "unsampled", "A"]
    assert result.routes["nearest_sampled"].to_list() == ["A", "A", None]
    assert result.routes["divergence"][:2].to_list() == pytest.approx([TRUE_DIVERGENCE] * 2, abs=0.06)
    history = demes.load(tmp_path / "history.yaml")
    assert history["C"].ancestors == history["D"].ancestors == ["unsampled_lineage_1"]
    labels = {text.get_text() for text in result.plot_map().axes[0].texts}
    assert {"unsampled\nrelative of A", "D\n2000\n(no coordinates)"} <= labels
    assert "It is nearest to A" in result.build_page().to_html(dict.fromkeys(result.plots(), b""), result.provenance)


def test_divergence_interval_includes_the_origins_that_were_not_chosen(snps):
    """With one native group, a lineage alone resembles a more distant one mixed with that group."""
    result = infer_routes(snps, "AC")
    low, high = result.routes["divergence_q05", "divergence_q95"].row(0)
    assert low < TRUE_DIVERGENCE < high
    assert high - low > 1.2 * np.ptp(np.quantile(result.invasion.estimates["C"].divergence, (0.05, 0.95)))


def test_min_divergence_and_forbid_control_unsampled_source(snps):
    forbidden = infer_routes(snps, "AC", settings={"forbid": [{"source": "unsampled", "dest": "C"}]})
    assert forbidden.routes["sources"].item() == "A"
    assert not forbidden.passes_check
    assert infer_routes(snps, "AC", min_divergence=0.3).routes["divergence_q05"].fill_null(0.3).item() >= 0.3
    with pytest.raises(InputError, match="min-divergence"):
        infer_routes(snps, "AC", min_divergence=0)


def drop_rare_alleles(snps, names):
    """Return the SNPs with a minor allele frequency of at least 0.1 at the sites ``names``."""
    is_used = np.isin(snps.block_indices, ["ABCDE".index(name) for name in names])
    frequencies = snps.allele_counts[:, is_used].sum(axis=1) / snps.called_counts[:, is_used].sum(axis=1)
    return select_loci(snps, np.abs(frequencies - 0.5) <= 0.4)


def test_common_snps_of_one_native_group_leave_unsampled_source_open(snps):
    """Drift is reversible at common SNPs, so the drift of A cannot be told from the bottleneck of C."""
    result = infer_routes(drop_rare_alleles(snps, "AC"), "AC")
    assert 0.25 < result.routes["unsampled_probability"].item() < 0.9


def test_filter_on_rare_alleles_does_not_mimic_unsampled_source(snps):
    result = infer_routes(drop_rare_alleles(snps, "ABCDE"), "ABCDE")
    assert any("filtered to a minor allele frequency of 0.1" in note for note in result.notes)
    assert result.routes["sources"].to_list() == ["B", "B", "A"]


def test_weights_restore_the_gene_diversity_that_singletons_held(snps, monkeypatch):
    """A source has more singletons than its descendant, so their removal mimics a divergence."""
    monkeypatch.setattr(ascertainment, "_MAX_MILD_FREQUENCY", 0.02)

    def compute_excess(data, weighting=None):
        site_data = build_site_data(data, build_sites_table(RECORDS))
        weighting = weighting or ascertainment.Ascertainment.detect(site_data)
        diversities = novelty.NoveltyStatistics.compute(site_data, list(zip("ABCDE")), weighting, Workers()).diversities
        return np.mean(diversities[[2, 3, 4], [1, 1, 0]] / diversities[[1, 1, 0], [1, 1, 0]])

    counts = snps.allele_counts.sum(axis=1)
    filtered, expected = select_loci(snps, (counts > 1) & (counts < 119)), compute_excess(snps)
    assert compute_excess(filtered, ascertainment.Ascertainment()) > expected + 0.012
    assert compute_excess(filtered) == pytest.approx(expected, abs=0.006)


def test_pooled_reads_give_sources_of_individuals(snps):
    counts, rng = snps.count_alleles(snps.block_indices), np.random.default_rng(1)
    depths = rng.poisson(40, counts.called_counts.shape)
    pools = replace(
        snps,
        individuals=tuple("ABCDE"),
        block_indices=np.arange(5),
        allele_counts=rng.binomial(depths, counts.allele_counts / counts.called_counts),
        called_counts=depths,
        pool_sizes=np.full(5, 24),
        is_male=None,
    )
    assert infer_routes(pools, "ACE").routes["sources"].to_list() == ["unsampled", "A"]


@pytest.mark.parametrize("seed", range(2))
def test_likelihood_evaluates_any_accepted_history(seven_sites, monkeypatch, seed):
    """Random choices lead through bridgeheads, lineages, reversals and split groups."""
    monkeypatch.setattr(step, "_MIN_ESTIMATED_RATIO", 0)
    site_data = build_site_data(seven_sites[0], build_sites_table(seven_sites[1], "ABCDDDG" if seed % 2 else "AACDEFG"))
    evaluator, rng, tree = step.StepEvaluator(site_data), np.random.default_rng(seed), infer_native_tree(site_data)

    def select_at_random(spec, step_number, parameter_names):
        result = evaluator.evaluate(spec)
        assert sum(result.probabilities) == pytest.approx(1)
        weights = np.array([1 + 4 * (" " in candidate.label) for candidate in spec.candidates])
        weights *= list(map(bool, result.estimates))
        selected = rng.choice(len(weights), p=weights / weights.sum())
        return replace(result, replicate_probabilities=[np.eye(len(weights))[selected].tolist()])

    search = RouteSearch(site_data, config := RoutesConfig.read(None), tree, select_at_random)
    search.infer_routes(fit_natives=False)
    list(evaluate_robustness(search) if seed else refine_native_sources(search))
    assert tabulate_histories(search)["differences"][0] is None
    history = demes.loads(LikelihoodFit(site_data, tree, config, search.invasion).to_demes())
    assert len(history.metadata["samples"]) == len(search.invasion.populations)
