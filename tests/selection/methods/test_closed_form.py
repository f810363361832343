"""The closed-form tests, against naive implementations and the original programs."""

import functools

import numpy as np
import polars as pl
import pytest
from scipy import optimize, stats
from support.pooled import (
    PEER_NE,
    build_counts,
    read_peer_table,
    simulate_experiment,
)

import sewall
from sewall.formats import read_counts

GENERATIONS = np.array([0, 5, 20, 30])
NE = 300
POOL_COPIES = 200


@functools.cache
def scan_example_snps(shared_founder=False, replicates=None):
    rng = np.random.default_rng(1)
    counts, design = simulate_experiment(
        rng, rng.uniform(0.2, 0.4, 12), generations=GENERATIONS.tolist(), shared_founder=shared_founder
    )
    counts.carried[0, 1] = counts.coverage[0, 1] = 0  # a sample without reads
    method_names = "chi2,cmh,lrt1,lrt2,lm,glm,fit1" + ",fit2" * (replicates is None)
    snps = sewall.selection.scan(
        counts, design=design, tests=method_names, ne=NE, replicates=replicates, threads=1
    ).snps
    columns = np.insert(np.arange(1, 10).reshape(3, 3), 0, 0, axis=1) if shared_founder else np.arange(12).reshape(3, 4)
    return list(zip(snps.rows(named=True), counts.carried[:, columns], counts.coverage[:, columns], strict=True))


def test_chi2_and_fisher_combination_match_scipy():
    for (single_line, allele_counts, coverage), (all_lines, _, _) in zip(
        scan_example_snps(replicates="1"), scan_example_snps(), strict=True
    ):
        p = [
            stats.chi2_contingency([x[[0, -1]], (n - x)[[0, -1]]]).pvalue
            for x, n in zip(allele_counts, coverage, strict=True)
        ]
        assert (single_line["chi2_p"], all_lines["chi2_p"]) == pytest.approx((p[0], stats.combine_pvalues(p).pvalue))


def test_cmh_matches_hypergeometric_moments():
    for row, allele_counts, coverage in scan_example_snps():
        distributions = [
            stats.hypergeom(n[0] + n[-1], x[0] + x[-1], n[0]) for x, n in zip(allele_counts, coverage, strict=True)
        ]
        excess = abs(allele_counts[:, 0].sum() - sum(distribution.mean() for distribution in distributions))
        assert row["cmh_statistic"] == pytest.approx(
            (excess - 0.5 * (excess >= 0.5)) ** 2 / sum(distribution.var() for distribution in distributions)
        )


@pytest.mark.parametrize("shared_founder", [False, True])
def test_lrts_match_multivariate_normal(shared_founder):
    for row, allele_counts, coverage in scan_example_snps(shared_founder):
        shifts = np.diff(2 * np.arcsin(np.sqrt(allele_counts[:, [0, -1]] / coverage[:, [0, -1]])))[:, 0]
        founder_covariance = (np.ones((3, 3)) if shared_founder else np.eye(3)) * (1 / coverage[:, 0] + 1 / POOL_COPIES)
        distribution = stats.multivariate_normal(
            cov=founder_covariance + np.diag(30 / (2 * NE) + 1 / coverage[:, -1] + 1 / POOL_COPIES)
        )
        optimum = optimize.minimize_scalar(
            lambda shift, distribution=distribution, shifts=shifts: -distribution.logpdf(shifts - shift)
        )
        assert row["lrt1_statistic"] == pytest.approx(2 * (-optimum.fun - distribution.logpdf(shifts)))
        assert row["lrt2_p"] == pytest.approx(
            stats.chi2.sf(2 * (distribution.logpdf(0 * shifts) - distribution.logpdf(shifts)), 3)
        )


@pytest.mark.parametrize("shared_founder", [False, True])
def test_regressions_match_design_matrix_fits(shared_founder):
    for row, allele_counts, coverage in scan_example_snps(shared_founder):
        line, time = np.indices(allele_counts.shape)
        is_used = (coverage > 0) & ~(shared_founder & (line > 0) & (time == 0))
        intercepts = np.ones((is_used.sum(), 1)) if shared_founder else np.eye(3)[line[is_used]]
        x = np.column_stack([intercepts, GENERATIONS[time[is_used]]])
        f = allele_counts[is_used] / coverage[is_used]
        n = coverage[is_used]
        degrees_of_freedom = len(f) - x.shape[1]
        fit, (residual_sum,), *_ = np.linalg.lstsq(x, f)
        t = fit[-1] / np.sqrt(residual_sum / degrees_of_freedom * np.linalg.inv(x.T @ x)[-1, -1])
        assert row["lm_p"] == pytest.approx(2 * stats.t.sf(abs(t), degrees_of_freedom))
        fit = optimize.root(lambda b, x=x, f=f, n=n: x.T @ (n * (f - stats.logistic.cdf(x @ b))), 0 * fit, tol=1e-12).x
        weight = n * (mean := stats.logistic.cdf(x @ fit)) * (1 - mean)
        variance = ((n * (f - mean)) ** 2 / weight).sum() / degrees_of_freedom * np.linalg.inv(x.T * weight @ x)[-1, -1]
        assert (row["glm_slope"], row["glm_statistic"]) == pytest.approx((fit[-1], abs(fit[-1]) / variance**0.5), 1e-5)


def test_increment_tests_match_scipy_t_test():
    for (single_line, allele_counts, coverage), (all_lines, _, _) in zip(
        scan_example_snps(replicates="1"), scan_example_snps(), strict=True
    ):
        f = np.clip(allele_counts, 1, coverage - 1) / np.maximum(coverage, 1)
        x, times = f[0][coverage[0] > 0], GENERATIONS[coverage[0] > 0]
        increments = np.diff(x) / np.sqrt(2 * x[:-1] * (1 - x[:-1]) * np.diff(times))
        assert single_line["fit1_p"] == pytest.approx(stats.ttest_1samp(increments, 0).pvalue)
        increments = (f[:, -1] - f[:, 0]) / np.sqrt(f[:, 0] * (1 - f[:, 0]))
        assert all_lines["fit2_p"] == pytest.approx(stats.ttest_1samp(increments, 0).pvalue)


def test_shared_founder_does_not_inflate_false_positives():
    rng = np.random.default_rng(2)
    initial_frequencies = rng.uniform(0.3, 0.7, 12_000)
    counts, design = simulate_experiment(
        rng, initial_frequencies, replicate_count=8, generations=(0, 4), shared_founder=True, depth=40, depth_shape=50
    )
    method_names = ["er_cmh", "lrt1", "lrt2", "fit2", "er_chi2", "lm", "glm", "cmh"]
    snps = sewall.selection.scan(counts, design=design, tests=method_names, ne=300, threads=1).snps
    assert max((snps[f"{name}_p"] < 0.05).mean() for name in method_names[:5]) < 0.07
    # These tests ignore drift or pooling. Counting the founder eight times would raise their rate to 0.4.
    assert max((snps[f"{name}_p"] < 0.05).mean() for name in method_names[5:]) < 0.15
    with pytest.raises(sewall.InputError, match="share a founder"):
        sewall.selection.scan(counts, design=design, tests="chi2", combine="fisher")


def test_large_counts_do_not_overflow():
    counts = build_counts([[70_000, 140_000, 70_000, 150_000]], [[300_000] * 4])
    design = pl.DataFrame({"replicate": [1, 1, 2, 2], "generation": [0, 10, 0, 10]})
    row = sewall.selection.scan(counts, design=design, tests="chi2,cmh", replicates="1", ne=100).snps.row(0, named=True)
    expected = stats.chi2_contingency([[70_000, 230_000], [140_000, 160_000]]).statistic
    assert (row["chi2_statistic"], row["chi2_p"]) == (pytest.approx(expected), 0)
    assert row["chi2_neg_log10_p"] == pytest.approx(-stats.norm.logsf(expected**0.5) / np.log(10), abs=0.31)
    assert row["p"] == pytest.approx(
        2 * stats.norm.sf(np.diff(2 * np.arcsin(np.sqrt([7 / 30, 14 / 30])))[0] / 0.05**0.5), rel=0.2
    )


@functools.cache
def scan_reference_dataset(directory, replicates=None):
    method_names = "chi2,er_chi2,er_chi2_series" if replicates else "cmh,er_cmh,er_cmh_series,glm,lm"
    counts = read_counts(next(directory.glob("counts.sync*")))
    design = read_peer_table(directory, "design")
    snps = sewall.selection.scan(
        counts, design=design, tests=method_names, ne=PEER_NE[directory.name], replicates=replicates
    ).snps
    # Where the excess is under half a read, poolSeq's correction overshoots zero.
    first, last = (design["generation"] == generation for generation in (0, design["generation"].max()))
    allele_counts, coverage = counts.carried, counts.coverage
    excess = allele_counts[:, first] - coverage[:, first] * (
        allele_counts[:, first] + allele_counts[:, last]
    ) / np.maximum(coverage[:, first] + coverage[:, last], 1)
    sites = counts.sites.with_columns(cmh_excess=abs(excess.sum(axis=1)) > 0.5, chi2_excess=abs(excess[:, 0]) > 0.5)
    return snps.join(sites.cast({"chrom": pl.String}), on=["chrom", "pos"])


@pytest.mark.reference
@pytest.mark.parametrize("dataset_name", PEER_NE)
@pytest.mark.parametrize(
    ("column", "peer_name", "peer_column"),
    [
        ("cmh_p", "poolseq_cmh_chi2", "cmh_p"),
        ("chi2_p", "poolseq_cmh_chi2", "chi2_rep1_p"),
        ("cmh_neg_log10_p", "popoolation2_cmh", "neg_log10_p"),
        ("er_cmh_statistic", "acer", "cmh_drift_pool_stat"),
        ("er_cmh_series_statistic", "acer", "cmh_drift_pool_intgen_stat"),
        ("er_chi2_statistic", "acer", "chi2_drift_pool_stat"),
        ("er_chi2_series_statistic", "acer", "chi2_drift_pool_intgen_stat"),
    ],
)
def test_contingency_tests_match_peers(reference, dataset_name, column, peer_name, peer_column):
    directory = reference / "selection" / dataset_name
    peer = read_peer_table(directory, peer_name).select("chrom", "pos", expected=peer_column).drop_nulls()
    joined = scan_reference_dataset(directory, "1" if "chi2" in column else None).join(peer, on=["chrom", "pos"])
    if peer_name == "poolseq_cmh_chi2":
        joined = joined.filter("cmh_excess" if column == "cmh_p" else "chi2_excess")
    assert len(joined) > 0.7 * len(peer)
    np.testing.assert_allclose(joined[column], joined["expected"], rtol=1e-6, atol=1e-6 if "log" in column else 1e-12)


@pytest.mark.reference
@pytest.mark.parametrize(("dataset_name", "tolerance"), [("sim_sweep_subset", 1e-4), ("dsim_barghi", 1e-3)])
def test_regressions_match_r(reference, dataset_name, tolerance):
    directory = reference / "selection" / dataset_name
    joined = scan_reference_dataset(directory).join(
        read_peer_table(directory, "r_glm_lm"), on=["chrom", "pos"], suffix="_r"
    )
    assert len(joined) >= 100
    np.testing.assert_allclose(joined["lm_p"], joined["lm_p_r"], rtol=1e-6)
    joined = joined.filter(pl.col("glm_slope_r").abs() < 1)  # R reports t = -160 under separation
    np.testing.assert_allclose(joined["glm_statistic"], joined["glm_t"].abs(), rtol=tolerance, atol=1e-9)
