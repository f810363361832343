"""OptM's criteria, against OptM's example and independent optimisers."""

import json
import math

import numpy as np
import polars as pl
import pytest
import scipy.optimize
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from sewall.graph.edge_criteria.criteria import EdgeCriteria, compute_variance_explained
from sewall.graph.edge_criteria.plots import list_criteria_plots
from sewall.graph.edge_criteria.recurrence import tabulate_recurrence
from sewall.graph.edge_criteria.report import build_criteria_sections
from sewall.graph.edge_selection.api import edges
from sewall.graph.inputs.matrices import read_matrix

MEAN_LOG_LIKELIHOODS = [100, 300, 480, 485, 488]


def build_criteria(edge_counts, log_likelihoods, explained=None, seed=1):
    columns = {
        "edges": edge_counts,
        "log_likelihood": log_likelihoods,
        "variance_explained": explained or [None] * len(edge_counts),
    }
    return EdgeCriteria.from_points(pl.DataFrame(columns, strict=False), seed=seed)


@pytest.fixture(scope="module")
def optm_directory(reference):
    return reference / "treemix" / "optm_example"


@pytest.fixture(scope="module")
def optm_result(optm_directory):
    return edges(optm_directory / "runs", seed=1)


def test_evanno_table_matches_optm(optm_directory, optm_result):
    expected = pl.read_csv(optm_directory / "evanno.tsv", separator="\t", null_values="NA")
    assert optm_result.evanno.columns == expected.columns
    np.testing.assert_allclose(optm_result.evanno[:, :15].to_numpy(), expected[:, :15].to_numpy(), rtol=0, atol=1e-9)
    assert (optm_result.chosen_edges, optm_result.criteria.variance_choice) == (3, 3)
    assert optm_result.criteria.rank_by_delta_m()[:3] == [3, 2, 1]


def test_variance_explained_matches_optm_except_for_one_diagonal_entry(optm_directory, optm_result):
    fractions = []
    for run in range(1, 11):
        names, observed = read_matrix(optm_directory / "runs" / f"M3.{run}.3.cov.gz")
        model_names, model = read_matrix(optm_directory / "runs" / f"M3.{run}.3.modelcov.gz")
        pairs = [(a, b) for a in names for b in names if a < b] + [(max(names), max(names))]
        entries = np.array([observed[names.index(a), names.index(b)] for a, b in pairs])
        residuals = entries - [model[model_names.index(a), model_names.index(b)] for a, b in pairs]
        fractions.append([1 - residuals.var() / entries.var(), 1 - residuals[:-1].var() / entries[:-1].var()])
    expected = pl.read_csv(optm_directory / "evanno.tsv", separator="\t", null_values="NA")["mean(f)"][3]
    assert np.mean(fractions, axis=0) == pytest.approx([expected, optm_result.evanno["mean(f)"][3]], abs=1e-12)
    assert optm_result.evanno["mean(f)"][3] == pytest.approx(0.998014, abs=5e-7)


def test_change_points_match_optm(optm_directory, optm_result):
    piecewise, cable, exponential, nonlinear = optm_result.criteria.change_points
    table = pl.read_csv(optm_directory / "linear.tsv", separator="\t").reverse()
    assert [fit.df for fit in optm_result.criteria.change_points] == table["df"].to_list()
    assert [fit.aic for fit in optm_result.criteria.change_points] == pytest.approx(table["AIC"].to_list(), abs=1e-5)
    # OptM finds the knot to 1.2e-4, and the non-linear fit to 1e-5.
    assert [fit.edge_count for fit in optm_result.criteria.change_points] == pytest.approx(
        table["ChangePoints"], abs=1.2e-4
    )
    expected = dict(pl.read_csv(optm_directory / "linear_parameters.tsv", separator="\t").rows())
    for fit, prefix in ((piecewise, "pl"), (cable, "bc"), (exponential, "exp"), (nonlinear, "nls")):
        for name in ("b0", "b1", "b2") if "b0" in fit.parameters else ("a", "b"):
            assert fit.parameters[name] == pytest.approx(expected[f"{prefix}_{name}"], rel=1e-5)
    assert cable.parameters["g"] == pytest.approx(expected["bc_gamma"])
    assert piecewise.interval == pytest.approx((expected["pl_cp_boot_lo"], expected["pl_cp_boot_hi"]), abs=0.02)


def test_sizer_map_matches_optm(optm_directory, optm_result):
    expected, actual = pl.read_csv(optm_directory / "sizer.tsv", separator="\t"), optm_result.tables()["sizer"]
    assert actual.columns == expected.columns
    np.testing.assert_allclose(actual.to_numpy(), expected.to_numpy(), rtol=1e-12)


@given(st.integers(0, 10**6), st.integers(4, 12))
def test_knot_and_decay_fits_are_least_squares_optima(seed, level_count):
    rng = np.random.default_rng(seed)
    x = np.repeat(np.sort(rng.choice(15, level_count, replace=False)), rng.integers(1, 4, level_count))
    y = -300 * np.exp(-x / rng.uniform(1, 6)) + rng.normal(0, 20, len(x))
    piecewise, _, _, nonlinear = build_criteria(x, y).change_points
    designs = (np.column_stack([x**0, x, np.maximum(x - knot, 0)]) for knot in np.linspace(x[0], x[-1], 100))
    min_rss = min(((design @ np.linalg.lstsq(design, y)[0] - y) ** 2).sum() for design in designs)
    assert ((piecewise.predict(x) - y) ** 2).sum() <= min_rss + 1e-6

    def compute_residuals(parameters):
        return np.exp(parameters[0] + parameters[1] * x) - np.log(y.max() + 1 - y)

    scipy_parameters = scipy.optimize.least_squares(compute_residuals, [1, 0]).x
    actual_rss = (compute_residuals(list(nonlinear.parameters.values())) ** 2).sum()
    assert actual_rss <= (compute_residuals(scipy_parameters) ** 2).sum() + 1e-8


def test_knot_interval_has_nominal_coverage():
    rng, x = np.random.default_rng(1), np.repeat(np.arange(8), 10)
    samples = 50 * np.minimum(x, 3.4) + rng.normal(0, 8, (100, len(x)))
    lower, upper = np.transpose(
        [build_criteria(x, y, seed=index).change_points[0].interval for index, y in enumerate(samples)]
    )
    assert np.mean((lower < 3.4) & (upper > 3.4)) > 0.87
    assert np.mean((lower < 3.7) & (upper > 3.7)) < 0.5


def test_exponential_threshold_handles_negative_log_likelihoods():
    x = np.arange(8)
    exponential = build_criteria(x, -1000 - 4000 * 0.25**x).change_points[2]
    assert exponential.edge_count > 3  # the third edge still adds 15 %


@given(st.lists(st.tuples(st.integers(0, 40), st.sampled_from([0.0, 1.0, math.nan]) | st.floats(-1e7, 1e7))))
def test_arbitrary_points_give_valid_json_and_a_note_per_criterion(points):
    criteria = build_criteria([m for m, _ in points], [value for _, value in points])
    json.dumps([criteria.to_dict(), [table.rows() for table in criteria.build_tables().values()]], allow_nan=False)
    assert len(criteria.tabulate_choices()) == 7
    assert all(criteria.tabulate_choices()["note"])
    assert len(build_criteria_sections(criteria)) == len(list_criteria_plots(criteria))


@pytest.mark.parametrize(
    ("levels", "offsets", "reason"),
    [
        ([0, 1], [0, 1], "at least 3 values"),
        ([0, 2, 3, 4], [0, 1], "no run at m = 1"),
        ([0, 1, 2, 3], [0], "only one at m = 1 and 2"),
        ([0, 1, 2, 3], [0, 0], "zero variance"),
        ([0, 1, 2, 3], [0, 0.001], "zero variance"),
    ],
)
def test_undefined_delta_m_is_explained_and_variance_rule_still_applies(levels, offsets, reason):
    x = [m for m in levels for _ in offsets]
    criteria = build_criteria(
        x, [MEAN_LOG_LIKELIHOODS[m] + offset for m in levels for offset in offsets], [0.999 if m else 0.9 for m in x]
    )
    assert (criteria.delta_m_choice, criteria.rank_by_delta_m(), criteria.variance_choice) == (None, [], levels[1])
    assert reason in criteria.tabulate_choices()["note"][0]


def test_variance_explained_ignores_diagonal():
    observed = np.array([[9.0, 1, 2], [1, 9, 3], [2, 3, 9]])
    assert compute_variance_explained(observed, observed / 2 + np.diag([1, 5, 7])) == pytest.approx(0.75)


def test_recurrence_counts_runs_per_edge_count():
    a, b, cd = frozenset("a"), frozenset("b"), frozenset("dc")
    runs = [(0, []), (1, [(a, cd, 0.2)]), (1, [(cd, a, 0.5)]), (1, [(a, cd, 0.3)]), (2, [(a, b, 0.25), (a, b, 0.25)])]
    expected = [(1, "a", "c+d", 2, 2 / 3, 0.25), (1, "c+d", "a", 1, 1 / 3, 0.5), (2, "a", "b", 1, 1, 0.5)]
    assert tabulate_recurrence(runs).rows() == expected
