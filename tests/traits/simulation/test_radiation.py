"""Simulated radiations, against reference values, recurrences and an Euler-Maruyama simulation."""

import numpy as np
import pytest
from support.radiation import SPECIATION_EXPONENT, simulate_radiation

MOVING_OPTIMA_OPTIONS = {
    "sigma2": 0.25,
    "shifts": "2,0",
    "approach": 0.3,
    "slopes": "0,-0.2",
    "start": 1,
    "start_sd": 0.3,
}
NICHE_OPTIONS = {"optima": "niche_filling", "niche_width": 3, "alpha": 0.1, "sigma2": 0.25, "c": 1}


def simulate_euler_radiation(decays, m0, replicate_count):
    """Simulate two epochs of diverging optima by Euler-Maruyama. The daughters differ in decay, and end together."""
    rng, step = np.random.default_rng(2), 0.01

    def simulate_species(start, optimum, decay, duration):
        pair = np.array([start, start])
        for age in (np.arange(round(duration / step)) + 0.5) * step:
            optima = optimum + np.array([[0.6], [-0.3]]) * min(age, 2 / decay)
            drift = 0.3 * (optima - pair) + m0 * np.exp(-decay * age) * (pair[::-1] - pair)
            pair = pair + step * drift + 0.5 * step**0.5 * rng.standard_normal(pair.shape)
        return pair

    first = simulate_species(0.4 * rng.standard_normal(replicate_count), 0, decays[0], 2 / decays[0])
    daughters = zip(first, np.array([0.6, -0.3]) * 2 / decays[0], decays[1:], strict=True)
    return np.concatenate([simulate_species(*daughter, 2 / min(decays[1:])) for daughter in daughters])


@pytest.mark.parametrize(
    ("migration", "expected"),
    [
        ({"c": 0.5, "threshold": 0.5 * np.exp(-1.5)}, [3, 0.890747053, 0.693367944, 0.464657412, 0.198114138]),
        ({"c": 0.5}, [17.0343864, 1.592341815, -1.539354176, 1.17931776, 0.0352175829]),
        ({"c": 1, "plateau": 5}, [13.5171932, 1.328293345, -0.790784022, 1.06259863, 0.115738322]),
        ({"c": 0.3, "migration": "differentiation"}, [25.9914855, 1.78224201, -3.203138857, 1.22626897, 0.0178182488]),
    ],
)
def test_radiation_first_epoch_matches_reference_moments(migration, expected):
    result = simulate_radiation(**MOVING_OPTIMA_OPTIONS, **migration, first_optimum=0, steps=3, replicates=20_000)
    end, names = result.first_epoch[-1], ["z1", "z2", "variance", "covariance"]
    assert end.select("time", *(f"expected_{name}" for name in names)).row(0) == pytest.approx(expected, rel=1e-8)
    tolerance = 4 * max(expected[3] * 2**0.5, expected[3] ** 0.5) / 20_000**0.5
    assert end.select(f"simulated_{name}" for name in names).row(0) == pytest.approx(expected[1:], abs=tolerance)


@pytest.mark.parametrize(("m0", "should_match"), [(0.5, True), (0.25, False)])
def test_radiation_with_unequal_decays_matches_euler_simulation(m0, should_match):
    options = {"alpha": 0.3, "sigma2": 0.25, "optima": "diverging", "slopes": (0.6, -0.3), "start_sd": 0.4}
    result = simulate_radiation(**options, c="1,0.8,2", threshold=0.5 * np.exp(-2), epochs=2)
    final_values = simulate_euler_radiation([1, 0.8, 2], m0, 6000)
    disparities = final_values.var(axis=0)
    matches = [
        np.allclose(final_values.mean(axis=1), result.moments["expected_mean"], atol=0.03),
        np.allclose(np.cov(final_values), result.covariance, atol=0.025),
        abs(disparities.mean() - result.epochs["expected"][-1]) < 4 * disparities.std() / 6000**0.5,
    ]
    assert matches == [should_match] * 3


def test_radiation_replicates_match_exact_moments_when_epochs_overlap():
    result = simulate_radiation(**MOVING_OPTIMA_OPTIONS, c=0.7, c_spread=0.6, epochs=4, steps=6, replicates=4000)
    curve = result.disparity[1:]
    assert not set(curve["subpopulations"]) <= {2, 4, 8, 16}
    assert ((curve["simulated"] - curve["expected"]).abs() < 4 * curve["standard_error"]).all()
    assert result.covariances["simulated"].to_numpy() == pytest.approx(result.covariances["expected"], abs=0.1)
    means, covariance = result.moments["expected_mean"].to_numpy(), result.covariance
    assert curve["expected"][-1] == pytest.approx(covariance.trace() / 16 - covariance.mean() + means.var())


def test_radiation_moments_are_invariant_to_time_unit():
    slow = simulate_radiation(
        **MOVING_OPTIMA_OPTIONS, alpha=0.1, c=0.3, plateau=2, migration="differentiation", epochs=2
    )
    rates = {"sigma2": 0.25e-6, "approach": 0.3e-6, "slopes": "0,-0.2e-6", "alpha": 1e-7, "c": 0.3e-6, "m0": 0.5e-6}
    fast = simulate_radiation(
        **MOVING_OPTIMA_OPTIONS | rates, plateau=2e6, threshold=1e-10, migration="differentiation", epochs=2
    )
    assert fast.disparity["expected"].to_numpy() == pytest.approx(slow.disparity["expected"], rel=1e-7)


def test_niche_filling_disparity_matches_reference_and_converges():
    result = simulate_radiation(**NICHE_OPTIONS, epochs=10, steps=1)
    expected = result.epochs["expected"].to_numpy()
    assert expected[:3] == pytest.approx([0.704420686, 2.00732062, 3.03037527], rel=1e-8)
    assert result.disparity_limit == pytest.approx(4.202093217, rel=1e-9)
    assert (np.diff(expected) > 0).all()
    assert expected[-1] == pytest.approx(result.disparity_limit, rel=2e-3)
    assert np.sort(result.moments["optimum"]) == pytest.approx(-3 + 6 * (np.arange(1024) + 0.5) / 1024)


def test_niche_filling_limit_matches_recurrence():
    result = simulate_radiation(**NICHE_OPTIONS)
    end, retention = result.first_epoch.row(-1, named=True), np.exp(-0.1 * SPECIATION_EXPONENT)
    variance, mean_variance, optima, means = 0, 0, np.zeros(0), np.zeros(0)  # arrays: the contribution of each split
    for epoch in range(20):
        variance = retention**2 * variance + end["expected_variance"]
        mean_variance = retention**2 * mean_variance + (end["expected_variance"] + end["expected_covariance"]) / 2 ** (
            epoch + 1
        )
        means = np.r_[optima + retention * (means - optima), end["expected_z1"] / 2**epoch]
        optima = np.r_[optima, end["optimum_z1"] / 2**epoch]
    assert variance - mean_variance + means @ means == pytest.approx(result.disparity_limit, abs=3e-6)


@pytest.mark.parametrize(
    ("c", "variance_ratio"), [(0.01, 0.99779), (0.1, 0.99016), (0.5, 0.94072), (2, 0.96038), (100, 0.99884)]
)
def test_niche_filling_limit_is_lowest_at_intermediate_decay(c, variance_ratio):
    options = NICHE_OPTIONS | {"alpha": 0.05, "c": c}
    assert (simulate_radiation(**options).disparity_limit - 3) / 2.5 == pytest.approx(variance_ratio, abs=5e-6)
    assert simulate_radiation(**options, migration="none").disparity_limit == pytest.approx(5.5)


def test_niche_filling_with_differentiation_matches_reference():
    options = NICHE_OPTIONS | {"niche_width": 50, "c": 0.05, "migration": "differentiation", "epochs": 5, "steps": 1}
    result = simulate_radiation(**options, niche_time=SPECIATION_EXPONENT / 0.5)
    assert np.diff(result.disparity["time"]) == pytest.approx([24.79, 43.29, 69.03, 98.25, 124.62], abs=0.005)
    assert result.moments["optimum"].max() == pytest.approx(122.93, abs=0.005)
    assert simulate_radiation(**options).moments["optimum"].max() == pytest.approx(35.3, abs=0.05)
    assert result.disparity_limit is None


def test_migration_slows_approach_to_optima():
    with_migration, isolated = (
        simulate_radiation(migration=mode, replicates=500).first_epoch[1:] for mode in ("plateau", "none")
    )
    assert with_migration["without_migration_z1"].to_numpy() == pytest.approx(
        4 * (1 - np.exp(-0.1 * with_migration["time"].to_numpy()))
    )
    for name, optimum in {"z1": 4, "z2": -2}.items():
        for prefix in ("expected", "simulated"):
            assert (
                (with_migration[f"{prefix}_{name}"] - optimum).abs() > (isolated[f"{prefix}_{name}"] - optimum).abs()
            ).all()


def test_migration_lowers_disparity_early_in_epoch():
    curve = simulate_radiation(epochs=2, replicates=500).disparity
    reduction = (1 - curve["simulated"] / curve["without_migration"]).to_numpy()
    assert reduction[4] > 0.75
    assert reduction[40] < 0.1
    difference = (curve["without_migration"] - curve["expected"]).to_numpy()
    assert difference[50] > 2 * difference[80] > 0


def test_individuals_match_means_variance_and_migrant_fraction():
    options = {"individuals": 2000, "individual_sd": 0.05, "c": 0.1, "steps": 8}
    unimodal, bimodal = simulate_radiation(**options), simulate_radiation(**options, bimodal=True)
    z1 = unimodal.series.filter(population="z1")
    assert z1["mean"].to_numpy() == pytest.approx(unimodal.paths["z1"], abs=0.005)
    assert z1["variance"].mean() == pytest.approx(0.0025, rel=0.05)
    row = bimodal.paths.row(1, named=True)
    sample = bimodal.individuals.filter(population="z1", time=row["time"])["trait"]
    assert (sample < (row["z1"] + row["z2"]) / 2).mean() == pytest.approx(0.5 * np.exp(-0.1 * row["time"]), abs=0.03)
