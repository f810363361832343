"""The function and the command ``traits abc``."""

import itertools
import json
import shutil

import numpy as np
import polars as pl
import pytest
from scipy import special
from support.paths import STORED_DIRECTORY
from support.trait_abc import (
    FIVE_TIP_TABLE,
    SHARED_TIMES,
    SIZES,
    TREE,
    run_abc,
)
from support.trait_posteriors import (
    build_trait_table,
    compute_exact_levels,
    compute_exact_posterior,
    compute_ou_covariance,
    simulate_newick_tree,
)

import sewall
from sewall.cli import main
from sewall.core import InputError
from sewall.traits.abc_inference.models import MODEL_NAMES


@pytest.mark.parametrize(("model", "alpha"), [("bm", 0), ("ou", 3)])
def test_abc_matches_exact_posterior(model, alpha):
    values = np.random.default_rng(3).multivariate_normal(np.zeros(30), compute_ou_covariance(SHARED_TIMES, alpha))
    result = run_abc(traits=build_trait_table(values), models=model, method="network-forest", rows=10_000)
    priors = result.model_priors[model].distributions
    for levels in compute_exact_levels(result, compute_exact_posterior(values, SHARED_TIMES, priors)[1]).values():
        np.testing.assert_allclose(special.ndtri(levels), special.ndtri([0.05, 0.5, 0.95]), atol=0.6)
    assert result.check.passes


def test_abc_is_invariant_to_units():
    """Every model, with clades, regimes and errors, and with time in thousandths and the trait rescaled and shifted."""
    results, table = [], build_trait_table(SIZES[:8]).with_columns(richness=pl.Series([3, 1] * 4), variance=0.2, se=0.1)
    for height, unit in ((1, 1), (1000, 0.01)):
        traits = table.with_columns(pl.col("size") * unit + height, pl.col("se") * unit, pl.col("variance") * unit**2)
        tree = simulate_newick_tree(8, np.random.default_rng(1), height)[0]
        options = {"models": MODEL_NAMES, "clades": "one=t0", "standard_error": "se", "steps": 5, "nearest": 20}
        results.append(run_abc(tree, traits, **options, rows=20 * len(MODEL_NAMES)))
    first, second = (result.table.to_frame().select(*result.statistics["statistic"]).to_numpy() for result in results)
    np.testing.assert_allclose(first, second, rtol=1e-3, atol=1e-3)
    assert results[0].models.equals(results[1].models)


def test_summary_reports_dropped_rows_and_unused_regimes():
    table = pl.concat([build_trait_table(SIZES), pl.DataFrame({"species": ["yeti"], "size": [1.0]})])
    summary = repr(run_abc(traits=table, trait=None, models="bm", clades="one=t0"))
    assert "the tree lacks: yeti" in summary
    assert "Add bm_rates or ou_optima" in summary


def test_stored_output_opens_and_extends(tmp_path):
    """The directory is the output of an earlier release, without some tables. It must never be regenerated."""
    stored = shutil.copytree(STORED_DIRECTORY / "trait-abc-1", tmp_path / "stored")
    out, part_path = stored / "out", stored / "out" / "table" / "part-0000000.parquet"
    rows, modification_time = pl.read_parquet(part_path), part_path.stat().st_mtime_ns
    assert sewall.abc.estimate(out, scenario="ou", method="rejection", nearest=10).row_count == 20
    options = {"trait": "size", "models": "bm,ou,jumps", "method": "rejection", "nearest": 10, "check_rows": 100}
    resumed = sewall.traits.abc(stored / "tree.nwk", stored / "traits.csv", **options, rows=60, out=out, report=False)
    assert (resumed.provenance.seed, part_path.stat().st_mtime_ns) == (7, modification_time)
    assert resumed.table.to_frame().equals(rows)
    extended = sewall.traits.abc(stored / "tree.nwk", stored / "traits.csv", **options, rows=90, out=out, report=False)
    assert (extended.provenance.seed, extended.table.row_count) == (7, 90)


def test_posterior_predictive_check_detects_state_dependent_rate():
    tree, shared_times = simulate_newick_tree(150, rng := np.random.default_rng(1))
    values = np.exp(1.5 * rng.multivariate_normal(np.zeros(150), shared_times))
    assert "ancestor" in run_abc(tree, build_trait_table(values), models="bm", check_rows=500).check.outlying_statistics
    assert run_abc(tree, build_trait_table(values), models="bm", check_rows=500, log=True).check.passes


def test_abc_resumes_but_rejects_edited_step(tmp_path):
    step, options = tmp_path / "step.py", {"out": tmp_path / "out", "report": False, "steps": 3, "models": "custom"}
    step.write_text(
        "priors = {'pace': 'uniform(0, 1)'}\ndef step(trait, pace, rng):\n    return rng.normal(trait, pace)\n"
    )
    run_abc(step=step, **options)
    extended = run_abc(step=step, **options, rows=700, seed=None, threads=2)
    assert extended.table.to_frame().equals(run_abc(step=step, **options | {"out": None}, rows=700).table.to_frame())
    assert sewall.abc.estimate(options["out"], method="rejection").parameters["parameter"].to_list() == ["pace", "root"]
    step.write_text(step.read_text().replace("trait, pace)", "trait, 2 * pace)"))
    with pytest.raises(InputError, match="different run"):
        run_abc(step=step, **options, rows=700)


def build_clade_options(**columns):
    return {"traits": build_trait_table(SIZES).with_columns(**{"richness": 2, "variance": 1} | columns)}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"models": "bm,jump"}, "Did you mean 'jumps'"),
        ({"models": "custom"}, "--step"),
        ({"priors": "alfa=1"}, "Did you mean 'alpha'"),
        ({"priors": "alpha"}, "cannot read 'alpha'"),
        ({"priors": "alpha=1;alpha=2"}, "given twice"),
        ({"priors": "sigma2=normal(1, 1)"}, "sigma2 lies from 0"),
        ({"priors": "lower=0"}, "excludes the tip"),
        ({"priors": "birth=1", **build_clade_options()}, "both birth and death"),
        ({"priors": "repulsion=1e4", "models": "competition"}, "not finite"),
        ({"rows": 50}, "each model needs 20"),
        ({"tree": TREE + TREE.replace("t7:", "x:")}, "differ in the tips t7 and x"),
        ({"tree": "((t0:0,t1:0):1,t2:1,t3:1,t4:1);"}, "t0 and t1 are at distance zero"),
        ({"traits": FIVE_TIP_TABLE.head(4)}, "needs 5"),
        (build_clade_options(richness=2.5), "an integer"),
        (build_clade_options(richness=5000), "limit is 100,000"),
        (build_clade_options(richness=500) | {"models": "competition"}, "limit is 5,000"),
        (build_clade_options(variance=-1), "negative"),
        (build_clade_options() | {"log": True}, "--log cannot"),
        ({"step": lambda trait, speed: trait}, "'speed', which has no prior"),
        ({"step": lambda trait: trait.mean()}, "Return the new trait"),
        ({"step": lambda trait: trait[99]}, "raised IndexError"),
    ],
)
def test_abc_rejects_invalid_input(options, message):
    with pytest.raises(InputError, match=message):
        run_abc(**options)


@pytest.mark.reference
def test_abc_command_reports_carnivore_clades(reference, tmp_path):
    files = (str(reference / "traits" / "carnivore-clades" / name) for name in ("tree.nwk", "traits.csv"))
    options = {"--models": "bm,eb", "--method": "rejection", "--tolerance": "0.05", "--rows": "2000", "--seed": "1"}
    main(["traits", "abc", *files, *itertools.chain(*options.items()), "--out", str(tmp_path)])
    result = json.loads((tmp_path / "result.json").read_text())
    estimates = {row["parameter"]: row for row in result["estimation"]["parameters"]}
    assert estimates["sigma2"]["q05"] < estimates["sigma2"]["mode"] < estimates["sigma2"]["q95"]
    assert "287 species" in (tmp_path / "report.html").read_text()
    assert (tmp_path / "figures" / "parameters.png").is_file()
