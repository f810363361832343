"""Regimes from a categorical column, in fits and in ABC."""

import polars as pl
import pytest

from sewall.core import InputError
from sewall.formats import read_tree
from sewall.traits import abc, fit

TREE = "((((A:1,B:1):1,C:2):1,(D:1,E:1):2):1,((F:1,G:1):1,(H:1,I:1):1):2);"
TABLE = pl.DataFrame(
    {
        "species": list("ABCDEFGHI"),
        "y": [5.1, 4.6, 5.4, 1, 1.5, 0.4, 0.9, 2, 1.2],
        "armour": ["none"] * 3 + ["full"] * 6,
    }
)


def test_regime_column_matches_equivalent_clade():
    by_clade = fit(TREE, TABLE, trait="y", clades="none=A+C")
    incomplete_table = TABLE.with_columns(
        armour=pl.when(pl.col("species") == "G").then(pl.lit("NA")).otherwise("armour")
    )
    by_column = fit(TREE, incomplete_table.reverse(), trait="y", regimes="Armour")
    assert by_column.models["log_likelihood"].to_list() == pytest.approx(by_clade.models["log_likelihood"].to_list())
    assert by_column.fits["ou_optima"].estimates["optimum_none"] == pytest.approx(5, abs=0.5)
    assert "Imputed the 'armour' of 1 tip from relatives: G." in by_column.summary()


def test_none_is_level_of_categorical_covariate():
    assert fit(TREE, TABLE, trait="y", covariates="armour", models="bm").best.estimates["slope_armour=none"] > 3


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        (TABLE, {"clades": "x=A+B"}, "Both --regimes and --clades"),
        (TABLE.with_columns(armour=pl.lit("full")), {}, "'full' in every species"),
        (TABLE.with_columns(armour=pl.lit("NA")), {}, "has no values"),
        (TABLE.vstack(TABLE[0].with_columns(armour=pl.lit("full"))), {}, "A has the 'armour' 'none' here, but 'full'"),
        (TABLE.vstack(TABLE[8].with_columns(armour=pl.lit("Full"))), {}, "Spell it one way"),
    ],
)
def test_regimes_reject_invalid_input(table, options, message):
    with pytest.raises(InputError, match=message):
        fit(TREE, table, trait="y", regimes="armour", **options)


def test_abc_reconstructs_regimes_on_each_tree():
    options = {"models": "ou_optima", "rows": 2000, "method": "regression", "check_rows": 100, "seed": 1}
    result = abc([read_tree(TREE)] * 2, TABLE, trait="y", regimes="armour", **options)
    medians = dict(result.parameters.select("parameter", "median").rows())
    assert medians["optimum_none"] > 3 > medians["optimum_full"]


@pytest.mark.reference
def test_abc_recovers_anolis_ecomorph_rates(reference):
    files = reference / "traits" / "anolis" / "tree.simmap", reference / "traits" / "anolis" / "traits.csv"
    exact = fit(*files, trait="SVL", models="bm_rates").estimates["bm_rates"]
    result = abc(*files, trait="SVL", models="bm_rates", rows=5000, method="regression", check_rows=100, seed=1)
    medians = dict(result.parameters.select("parameter", "median").rows())
    assert [row.parameter for row in exact if not row.low < medians[row.parameter] < row.high] == []
