"""``selection benchmark``: its metrics, custom tests and score files."""

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.evaluation import compute_reference_partial_auc, run_benchmark, score_change

import sewall
from sewall.core import InputError
from sewall.formats import read_counts
from sewall.selection.evaluation.method_benchmark.metrics import compare_pairs, run_kruskal_wallis


def test_areas_match_scan_of_same_experiment(experiments):
    result = run_benchmark(sets=1, tests="cmh,lrt1,chi2,clear", replicates=2, outbred=True, population_size=30)
    actual = dict(result.areas.select("test", "pauc").rows())
    series, design, truth = experiments[0].series, experiments[0].design, experiments[0].truth
    scan = sewall.selection.scan(series, design=design, tests="cmh,lrt1,clear", threads=1)
    first_line_scan = sewall.selection.scan(series, design=design, tests="chi2", replicates="1", threads=1)
    assert len(scan.snp_table) < len(series)  # so the benchmark must realign the SNPs
    columns = {"sewall": "score", "cmh": "cmh_statistic", "lrt1": "lrt1_statistic", "clear": "clear_statistic"}
    table = series.sites.join(scan.snp_table.select("pos", *columns.values()), on="pos", how="left")
    table = table.join(first_line_scan.snp_table.select("pos", "chi2_statistic"), on="pos", how="left")
    is_target = table["pos"].is_in(truth["pos"].to_list())
    for test, column in (columns | {"chi2": "chi2_statistic"}).items():
        expected = compute_reference_partial_auc(table[column].fill_null(-1e9), is_target)
        assert actual[test] == pytest.approx(expected, abs=1e-9)
    assert actual["sewall"] > 0.001


def test_s_errors_are_oriented_to_favoured_allele(experiments):
    def score_from_truth(counts, design):
        truth, s = experiments[-1].truth, np.full(len(counts), 0.02)
        favours_allele = (truth["favoured"] == counts.sites["allele"].gather(truth["row"])).to_numpy()
        s[truth["row"].to_numpy()] = np.where(favours_allele, 0.3 + 0.01, 1 / 1.3 - 1 - 0.01)
        return {"score": np.abs(s), "s": s}

    result = run_benchmark(own=score_from_truth)
    assert result.s_errors.filter(test="score_from_truth").row(0)[1:] == pytest.approx((0.01, 0.01, 0.02, 0.02))
    assert result.ranking.filter(test="score_from_truth")["pauc"][0] == pytest.approx(0.01)
    assert abs(result.s_errors.filter(test="sewall")["bias_selected"][0]) < 0.1


def test_comparisons_use_only_common_sets():
    rng = np.random.default_rng(2)
    areas_by_test = {"sewall": rng.random(12) + 0.3, "cmh": rng.random(12), "clear": rng.random(8)}
    rows = [
        ("sweep", set_number, test, area)
        for test, test_areas in areas_by_test.items()
        for set_number, area in enumerate(test_areas, 1)
    ]
    areas = pl.DataFrame(rows, ["regime", "set", "test", "pauc"], orient="row")
    pairs, differences = compare_pairs(areas), areas_by_test["sewall"][:8] - areas_by_test["clear"]
    actual = pairs.filter(test="sewall", other="clear").select("sets", "gain", "gain_se", "p").row(0)
    assert actual == pytest.approx((8, differences.mean(), stats.sem(differences), stats.wilcoxon(differences).pvalue))
    sorted_pairs = pairs.sort("p")
    expected_holm = np.maximum.accumulate(sorted_pairs["p"].to_numpy() * [3, 2, 1]).clip(0, 1)
    assert sorted_pairs["p_holm"].to_numpy() == pytest.approx(expected_holm)
    expected_kruskal = stats.kruskal(*(test_areas[:8] for test_areas in areas_by_test.values()))
    assert run_kruskal_wallis(areas).row(0)[1:] == pytest.approx((3, 8, *expected_kruskal))


@pytest.fixture(scope="module")
def exported_run(tmp_path_factory):
    """The output directory of a run with ``export``, and a table of scores for each exported experiment."""
    out, export_directory = tmp_path_factory.mktemp("out"), tmp_path_factory.mktemp("exported")
    run_benchmark(out=out, export=export_directory, sets=2)
    design, tables = pl.read_csv(export_directory / "design.tsv", separator="\t"), {}
    for name in ("sweep-1", "sweep-2"):
        counts = read_counts(export_directory / f"{name}.sync.gz")
        tables[name] = counts.sites.select("chrom", "pos").with_columns(Score=score_change(counts, design)).reverse()
    return out, tables


def concatenate_scores(tables):
    return pl.concat(table.with_columns(experiment=pl.lit(name)) for name, table in tables.items())


def test_score_files_match_custom_function(exported_run, tmp_path):
    (out, tables), directory, path = exported_run, tmp_path / "mine", tmp_path / "mine.csv"
    expected = run_benchmark(own=score_change, sets=2).areas.filter(test="score_change")["pauc"].to_numpy()
    directory.mkdir()
    for name, table in tables.items():
        table.write_csv(directory / f"{name}.csv", separator=";", decimal_comma=True)
    combined = concatenate_scores(tables)
    combined.with_columns(pl.col("Score").replace({combined["Score"].max(): np.inf, 0: None})).write_csv(path)
    for scores in (directory, path):
        actual = run_benchmark(out=out, seed=None, scores=scores, sets=2).areas.filter(test="mine")["pauc"].to_numpy()
        assert actual == pytest.approx(expected, abs=1e-5)  # rounding breaks ties differently for the other allele


@pytest.mark.parametrize(
    ("corrupt_table", "message"),
    [
        (lambda table: table.with_columns(pl.col("pos") + 10**8), "line 2: .* is not among the SNPs"),
        (lambda table: pl.concat([table.head(1), table]), "line 3: .* has a score already"),
        (lambda table: table.filter(experiment="sweep-1"), "no row for the experiment sweep-2"),
        (
            lambda table: pl.concat([table, table.head(1).with_columns(experiment=pl.lit("sweep 1"))]),
            "the experiment is 'sweep 1'",
        ),
        (lambda table: table.with_columns(Score=pl.lit("high")), "'Score' is 'high'"),
    ],
)
def test_benchmark_rejects_invalid_score_file(exported_run, corrupt_table, message, tmp_path):
    out, tables = exported_run
    corrupt_table(concatenate_scores(tables)).write_csv(tmp_path / "mine.csv")
    with pytest.raises(InputError, match=message):
        run_benchmark(out=out, scores=tmp_path / "mine.csv", sets=2)


def test_export_can_be_extended_but_does_not_replace_different_run(tmp_path):
    for set_count in (1, 2):
        run_benchmark(export=tmp_path, sets=set_count)
    assert len(list(tmp_path.glob("*.sync.gz"))) == 2
    with pytest.raises(InputError, match="differs in seed"):
        run_benchmark(export=tmp_path, sets=2, seed=2)


def test_score_file_gives_s_for_either_allele(tmp_path, experiments):
    run_benchmark(sets=1)
    truth, path = experiments[0].truth.with_columns(score=1), tmp_path / "mine.tsv"
    for allele_column, s in (("favoured", 0.3), ("other", 1 / 1.3 - 1)):
        truth.with_columns(allele=allele_column, s=s).write_csv(path, separator="\t")
        assert run_benchmark(sets=1, scores=path).s_errors.filter(test="mine").row(0)[1:] == pytest.approx([0] * 4)
    truth.write_csv(path, separator="\t")
    with pytest.raises(InputError, match="none is named allele"):
        run_benchmark(sets=1, scores=path)


def test_edited_custom_test_is_recomputed(tmp_path):
    path, areas = tmp_path / "mine.py", []
    for expression in ("counts.coverage[:, 0]", "counts.carried.std(axis=1)"):
        path.write_text(f"def score(counts, design):\n    return {expression}\n")
        areas.append(run_benchmark(own=f"{path}:score", out=tmp_path / "out").ranking.filter(test="score")["pauc"][0])
    assert areas[0] == pytest.approx(0.00005)  # all scores are tied, which equals a random ranking
    assert areas[1] != areas[0]
    assert areas[1] == run_benchmark(own=f"{path}:score").ranking.filter(test="score")["pauc"][0]


def test_options_select_regimes_and_tests():
    result = run_benchmark(
        s=0.05, heritability=0.5, sets=2, tests="fast,bbgp", slow_sets=1, replicates=1, slow_snps=200
    )
    assert list(result.protocols) == ["truncating", "stabilising"]
    set_counts = dict(result.ranking.filter(regime="truncating").select("test", "sets").rows())
    assert (set_counts["bbgp"], set_counts["cmh"]) == (1, 2)
    assert "fit2 needs 2 replicates" in result.notes[0]
    assert result.s_errors.is_empty()
    assert result.costs.filter(test="bbgp")["snps"][0] < 250


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"targets": 0}, "both targets and neutral SNPs"),
        ({"sets": 0}, "number of sets is 0"),
        ({"replicats": 2}, "Did you mean 'replicates'"),
        ({"tests": "fit2", "replicates": 1}, "fit2 needs 2 replicates"),
        ({"generations": 60, "sample_at": "10"}, "Only one generation"),
        ({"own": lambda counts, design: [1, 2]}, "each of the 1,500 SNPs"),
        ({"own": lambda counts, design: 1 / 0}, "ZeroDivisionError.*line"),
        ({"own": {"CMH": score_change}}, "Two tests are named 'CMH'"),
        ({"own": "mine"}, "mine.py:score"),
        ({"scores": "mine.tsv", "seed": None}, "--seed of that run"),
    ],
)
def test_benchmark_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        run_benchmark(**options)
