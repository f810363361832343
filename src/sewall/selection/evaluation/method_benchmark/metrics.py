"""Aggregation of per-experiment records into the tables of a benchmark."""

import itertools
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import polars as pl

from sewall.core import Floats
from sewall.selection.evaluation.method_benchmark.trials import SEWALL_TEST
from sewall.selection.evaluation.roc import MAX_FALSE_POSITIVE_RATE, TargetRanks
from sewall.selection.methods.registry import METHODS

_FALSE_POSITIVE_RATES = np.linspace(0, MAX_FALSE_POSITIVE_RATE, 101).round(6)
_DECIMALS = 12  # differences in area are rounded, so that floating-point noise counts as a tie


class EvaluationRecord(NamedTuple):
    """The stored ``record`` of one test on one experiment, as written by ``SnpScores.evaluate_accuracy``."""

    regime: str
    set_number: int
    test: str
    record: Mapping[str, Any]

    @property
    def target_ranks(self) -> TargetRanks:
        return TargetRanks(np.array(self.record["above"]), np.array(self.record["tied"]))


def get_test_title(test: str) -> str:
    """Return the display title of a published test, or the name of any other."""
    return METHODS[test].title if test in METHODS else test


def compute_areas(test_records: Sequence[EvaluationRecord]) -> pl.DataFrame:
    """Return the partial AUC and the true-positive rate at its upper limit, for each test and experiment."""
    rows = []
    for entry in test_records:
        ranks = entry.target_ranks
        true_positive_rate = ranks.compute_roc_curve(_FALSE_POSITIVE_RATES[-1:])[0]
        rows.append((entry.regime, entry.set_number, entry.test, ranks.compute_partial_auc(), true_positive_rate))
    return pl.DataFrame(rows, ["regime", "set", "test", "pauc", "found_in_top"], orient="row")


def compute_mean_curves(test_records: Sequence[EvaluationRecord]) -> pl.DataFrame:
    """Return each test's ROC curve in each regime, averaged over the sets at fixed false-positive rates."""
    curves_by_test: dict[tuple[str, str], list[Floats]] = {}
    for entry in test_records:
        curves_by_test.setdefault((entry.regime, entry.test), []).append(
            entry.target_ranks.compute_roc_curve(_FALSE_POSITIVE_RATES)
        )
    return pl.concat(
        pl.DataFrame({"regime": regime, "test": test, "fpr": _FALSE_POSITIVE_RATES, "tpr": np.mean(curves, axis=0)})
        for (regime, test), curves in curves_by_test.items()
    )


def compare_pairs(areas: pl.DataFrame) -> pl.DataFrame:
    """Return the mean difference in partial AUC for each pair of tests, on the sets common to both.

    ``p`` is from a two-sided Wilcoxon signed-rank test, and ``p_holm`` is Holm-adjusted within each regime.
    """
    rows = []
    for (regime,), table in areas.sort("set", maintain_order=True).group_by("regime", maintain_order=True):
        by_test = {
            test: test_table["pauc"].to_numpy() for (test,), test_table in table.group_by("test", maintain_order=True)
        }
        for first_test, second_test in itertools.combinations(by_test, 2):
            # A test with fewer sets was run on the first ones.
            set_count = min(len(by_test[first_test]), len(by_test[second_test]))
            differences = (by_test[first_test][:set_count] - by_test[second_test][:set_count]).round(_DECIMALS)
            standard_error = differences.std(ddof=1) / np.sqrt(set_count) if set_count > 1 else None
            p_value = _compute_wilcoxon_p_value(differences)
            rows.append((regime, first_test, second_test, set_count, differences.mean(), standard_error, p_value))
    string_columns, float_columns = dict.fromkeys(("regime", "test", "other"), pl.String), ("gain", "gain_se", "p")
    table = pl.DataFrame(
        rows, {**string_columns, "sets": pl.Int64, **dict.fromkeys(float_columns, pl.Float64)}, orient="row"
    )
    holm = (pl.col("p") * (pl.len() - pl.int_range(pl.len()))).cum_max().clip(upper_bound=1)
    return table.with_columns(p_holm=holm.over("regime", order_by="p"))


def _compute_wilcoxon_p_value(differences: Floats) -> float:
    """Return the two-sided signed-rank p-value of the non-zero ``differences``, or 1 if there are none."""
    from scipy.stats import wilcoxon

    differences = differences[differences != 0]
    if not len(differences):
        return 1.0
    # For small samples with ties, SciPy's default enumerates all permutations, which takes seconds.
    return float(wilcoxon(differences, method="exact" if len(differences) <= 50 else "approx").pvalue)


def rank_tests(areas: pl.DataFrame, pairs: pl.DataFrame) -> pl.DataFrame:
    """Sort the tests by mean partial AUC within each regime. ``behind`` is sewall's paired advantage over each test."""
    means = areas.group_by("regime", "test", maintain_order=True).agg(
        sets=pl.len(),
        pauc=pl.mean("pauc"),
        pauc_se=pl.std("pauc") / pl.len().sqrt(),
        found_in_top=pl.mean("found_in_top"),
    )
    differences = pairs.filter(test=SEWALL_TEST).select(
        "regime", test="other", behind="gain", behind_se="gain_se", p="p"
    )
    table = means.join(differences, on=["regime", "test"], how="left", maintain_order="left")
    return pl.concat(
        regime_table.sort("pauc", descending=True, maintain_order=True) for regime_table in table.partition_by("regime")
    )


def run_kruskal_wallis(areas: pl.DataFrame) -> pl.DataFrame:
    """Test for equal partial AUC among all tests in each regime, on the sets common to all."""
    from scipy.stats import kruskal

    rows = []
    for (regime,), table in areas.group_by("regime", maintain_order=True):
        complete_sets = table.filter(pl.len().over("set") == pl.col("test").n_unique())
        groups = [test_table["pauc"].to_numpy() for test_table in complete_sets.partition_by("test")]
        outcome = kruskal(*groups) if len(groups) > 1 and complete_sets["pauc"].n_unique() > 1 else (0.0, 1.0)
        rows.append((regime, len(groups), len(groups[0]), *map(float, outcome)))
    return pl.DataFrame(rows, ["regime", "tests", "sets", "statistic", "p"], orient="row")


def compute_s_errors(test_records: Sequence[EvaluationRecord]) -> pl.DataFrame:
    """Return the bias and root mean square error of s under sweeps, the only regime with a true s.

    At targets, a positive bias overestimates the advantage of the favoured allele.
    """
    columns = ("bias_selected", "square_selected", "bias_neutral", "square_neutral")
    rows = [{"test": entry.test, **entry.record["s"]} for entry in test_records if "s" in entry.record]
    table = pl.DataFrame(rows, {"test": pl.String, **dict.fromkeys(columns, pl.Float64)})
    means = table.group_by("test", maintain_order=True).mean().with_columns(pl.col("^square_.*$").sqrt())
    return means.rename(lambda name: name.replace("square", "rmse")).sort("rmse_selected", maintain_order=True)


def summarise_costs(test_records: Sequence[EvaluationRecord], megabytes: Mapping[str, float]) -> pl.DataFrame:
    """Return each test's CPU time and peak memory per experiment. The median time excludes JIT compilation."""
    rows = [
        (entry.test, entry.record["snps"], entry.record["seconds"])
        for entry in test_records
        if "seconds" in entry.record
    ]
    table = pl.DataFrame(rows, ["test", "snps", "cpu_seconds"], orient="row").group_by("test", maintain_order=True)
    peak = pl.col("test").replace_strict(megabytes, return_dtype=pl.Float64)
    return table.median().cast({"snps": pl.Int64}).with_columns(megabytes=peak)
