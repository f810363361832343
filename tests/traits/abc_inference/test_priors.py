"""Default and user-supplied prior distributions."""

import numpy as np
import pytest
from scipy import linalg
from support.trait_abc import FIVE_TIP_TABLE, FOSSIL_TREE, has_moments, run_abc, simulate_tips


def test_kappa_model_uses_sigma2_unit_of_fit():
    tips, _ = simulate_tips("kappa", sigma2=0.5, kappa=0.5, root=0)
    root_lengths = linalg.block_diag(1 + np.diag(np.sqrt([2, 1.5])), 0.5**0.5 + np.diag(np.sqrt([1, 2.5, 2.5])))
    assert has_moments(tips, 0, 0.5 * root_lengths)
    table = run_abc(FOSSIL_TREE, FIVE_TIP_TABLE, models="kappa").table.to_frame()
    assert table["sigma2"].to_numpy() == pytest.approx(table["usual_rate"] * (11 / 7) ** (1 - table["kappa"]), rel=1e-5)
    assert (
        "usual_rate"
        not in run_abc(FOSSIL_TREE, FIVE_TIP_TABLE, models="kappa", priors="sigma2=uniform(0, 1)").priors["parameter"]
    )


def test_most_specific_prior_takes_precedence():
    priors = "sigma2=uniform(0.5, 2), ou.sigma2=1; ou.root=normal(0, sd=1); sigma2_one=3"
    prior_table = run_abc(models="bm,ou,bm_rates", clades="one=t0", priors=priors).priors
    actual = {(model, name): prior for model, name, prior in prior_table.rows()}
    assert actual["bm", "sigma2"] == actual["bm_rates", "sigma2_background"] == "uniform(0.5, 2)"
    assert (actual["ou", "sigma2"], actual["bm_rates", "sigma2_one"]) == ("1", "3")
    assert actual["ou", "root"].startswith("normal")
    assert actual["bm", "root"].startswith("uniform")
