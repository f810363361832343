"""Trait simulators against their theoretical distributions."""

import hypothesis
import numpy as np
import polars as pl
import pytest
from hypothesis import strategies
from scipy import linalg, stats
from support.trait_abc import CLADE_TREE, FIVE_TIP_TABLE, FOSSIL_SHARED_TIMES, FOSSIL_TREE, has_moments, simulate_tips
from support.trait_posteriors import compute_ou_covariance

from sewall.abc import JointPrior, Prior
from sewall.formats import read_trees
from sewall.traits.abc_inference.io import read_observations
from sewall.traits.abc_inference.models import build_stepped_spec
from sewall.traits.abc_inference.simulator import TraitSimulator
from sewall.traits.abc_inference.simulators.interacting import step_displacement
from sewall.traits.abc_inference.user_step import UserStep


def step_with_trend(trait, dt, time, sigma2, pace, rng):
    return trait + pace * (time + dt / 2) * dt + np.sqrt(sigma2 * dt) * rng.standard_normal(trait.shape)


@pytest.mark.parametrize(
    ("model", "constants", "expected"),
    [
        ("bm", {"root": 1}, 0.5 * FOSSIL_SHARED_TIMES),
        ("bm", {"root": 1, "error_variance": 0.3}, 0.5 * FOSSIL_SHARED_TIMES + 0.3 * np.eye(5)),
        ("ou", {"optimum": 1, "alpha": 0.7}, 0.5 * compute_ou_covariance(FOSSIL_SHARED_TIMES, 0.7)),
        ("jumps", {"root": 1, "jump_rate": 0.4, "jump_sd": 2}, (0.5 + 0.4 * 4) * FOSSIL_SHARED_TIMES),
        (
            "speciational",
            {"root": 1, "jump_sd": 2},
            0.5 * FOSSIL_SHARED_TIMES + 4 * ((FOSSIL_SHARED_TIMES > 0) + np.eye(5)),
        ),
    ],
)
def test_simulators_have_theoretical_covariance(model, constants, expected):
    tips, _ = simulate_tips(model, sigma2=0.5, **constants)
    assert has_moments(tips, 1, expected)
    assert not has_moments(tips, 1, 1.1 * expected)


@pytest.mark.parametrize(("rate", "should_match"), [(0.4, True), (0.5, False)])
def test_jumps_match_poisson_mixture_of_normals(rate, should_match):
    tips, _ = simulate_tips("jumps", root=0, sigma2=0.05, jump_rate=0.4, jump_sd=2)
    jump_counts = np.arange(20)

    def compute_cdf(value):
        return stats.norm.cdf(value[:, None] / np.sqrt(0.05 * 3 + 4 * jump_counts)) @ stats.poisson.pmf(
            jump_counts, 3 * rate
        )

    assert (stats.kstest(tips[0], compute_cdf).pvalue > 1e-3) == should_match


@pytest.mark.parametrize(("sigma2", "should_match"), [(0.5, True), (0.6, False)])
def test_bounded_motion_solves_heat_equation_with_reflecting_bounds(sigma2, should_match):
    tips, _ = simulate_tips("bounded", root=-0.7, sigma2=0.5, lower=-1, upper=2)
    wavenumbers = np.pi * np.arange(1, 50)

    def compute_cdf(value):
        fraction, decay = (value + 1) / 3, np.exp(-sigma2 * 3 * (wavenumbers / 3) ** 2 / 2)
        return fraction + 2 * np.sin(fraction[:, None] * wavenumbers) @ (
            np.cos(0.1 * wavenumbers) * decay / wavenumbers
        )

    assert -1 <= tips.min() < tips.max() <= 2
    assert (stats.kstest(tips[0], compute_cdf).pvalue > 1e-3) == should_match


@pytest.mark.parametrize("repulsion", [0.6, -1.0])
def test_competition_matches_moment_equations(repulsion):
    """Each tip represents its ancestral lineage. ``groups`` lists the tips of each lineage extant in an epoch."""
    epochs = [(0.5, "01 234"), (0.5, "01 2 3 4"), (0.5, "0 1 2 3 4"), (1.0, "0 1 3 4"), (0.5, "0 3 4")]
    expected = np.zeros((5, 5))
    for duration, groups in epochs:
        membership = np.array([[str(tip) in group for group in groups.split()] for tip in range(5)], dtype=float)
        drift = (
            repulsion
            * membership
            @ (np.eye(membership.shape[1]) - 1 / membership.shape[1])
            @ np.linalg.pinv(membership)
        )
        block = linalg.expm(
            duration * np.block([[-drift, 0.5 * membership @ membership.T], [np.zeros((5, 5)), drift.T]])
        )
        expected = block[5:, 5:].T @ (expected @ block[5:, 5:] + block[:5, 5:])
    tips, _ = simulate_tips("competition", root=1, sigma2=0.5, repulsion=repulsion)
    assert has_moments(tips, 1, expected)
    assert not has_moments(tips, 1, 0.5 * FOSSIL_SHARED_TIMES)


@hypothesis.given(strategies.integers(1, 12), strategies.floats(0.01, 10))
def test_step_displacement_sums_pairwise_forces(lineage_count, length_scale):
    trait = (rng := np.random.default_rng(lineage_count)).normal(size=(lineage_count, 2))
    values = {"sigma2": np.zeros(2), "push": np.array([1.0, 3.0]), "reach": np.full(2, length_scale)}
    differences = trait[:, None] - trait
    force = values["push"] * (np.sign(differences) * np.exp(-np.abs(differences) / length_scale)).sum(axis=1)
    np.testing.assert_allclose(step_displacement(trait, 0, 0.1, values, rng), trait + 0.1 * force, atol=1e-12)


def test_displacement_separates_sisters_as_ode_predicts():
    """Without noise, their distance d follows d' = 2 push exp(-d / reach). The other tips are extinct by then."""
    tree = "((t0:3,t1:3):0.001,t2:0.0005,t3:0.0005,t4:0.0005);"
    tips, _ = simulate_tips("displacement", 400, tree, step_count=1000, root=0, sigma2=1e-12, push=0.7, reach=0.5)
    np.testing.assert_allclose(np.abs(tips[0] - tips[1]), 0.5 * np.log1p(2 * 0.7 * 3 / 0.5), rtol=2e-3)
    assert 0.4 < np.mean(tips[0] > tips[1]) < 0.6


def test_user_step_receives_time_and_follows_tree():
    model_spec = build_stepped_spec(
        "", UserStep.from_function(step_with_trend, ["sigma2", "pace"]), 7, "sigma2", "pace"
    )
    tips, _ = simulate_tips(model_spec, root=1, sigma2=0.5, pace=2)
    assert has_moments(tips, 1 + FOSSIL_SHARED_TIMES.diagonal() ** 2, 0.5 * FOSSIL_SHARED_TIMES)


def test_simulator_includes_unmeasured_tips_and_standard_errors():
    tree = FOSSIL_TREE.replace("t0:2,", "(t0:1,bare:1):1,")
    table, columns = FIVE_TIP_TABLE.with_columns(se=pl.Series([0, 0, 1, 0, 2])), {"standard_error": "se"}
    tips, _ = simulate_tips("speciational", tree=tree, table=table, columns=columns, root=0, sigma2=1, jump_sd=1)
    assert has_moments(tips, 0, FOSSIL_SHARED_TIMES + (FOSSIL_SHARED_TIMES > 0) + np.diag([2, 1, 2, 1, 5]))


def test_simulator_samples_trees_uniformly_and_matches_tips_by_name():
    second_tree = "((t4:2,t3:2):1,(t2:1,t1:1,t0:1):2);"
    tips, _ = simulate_tips("bm", tree=CLADE_TREE + second_tree, root=0, sigma2=1)
    first_covariance = linalg.block_diag(1 + 2 * np.eye(2), 2 + np.eye(3))
    np.testing.assert_allclose(np.cov(tips), (first_covariance + first_covariance[::-1, ::-1]) / 2, atol=0.15)


def test_simulator_is_picklable():
    cloudpickle = pytest.importorskip("cloudpickle")
    simulator = TraitSimulator.from_observations(
        read_observations(read_trees(FOSSIL_TREE), FIVE_TIP_TABLE, trait="size")
    )
    priors = JointPrior({"root": Prior.from_constant(0)})
    model_spec = build_stepped_spec("", UserStep.from_function(lambda trait, rng: rng.normal(trait), []), 3)
    design = simulator.build_design({"own": model_spec}, {"own": priors})
    assert cloudpickle.loads(cloudpickle.dumps(design)).simulate_batch(1, 2).equals(design.simulate_batch(1, 2))
