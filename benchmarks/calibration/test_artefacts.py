"""Coverage of reference-table intervals on msprime data with genotyping artefacts, and the check's false alarms."""

import functools

import numpy as np
import polars as pl
import pytest
from support.artefacts import ARTEFACTS, build_split_study, sample_snps, simulate_joint_spectrum

import sewall
from sewall.abc import PosteriorPredictiveCheck

DATA_SET_COUNT, SNP_COUNT, ROW_COUNT = 25, 2000, 500


@functools.cache
def simulate_history(index):
    log_sizes = np.random.default_rng(index).uniform(np.log(3000), np.log(30_000), 3)
    sizes = dict(zip(("NA", "NB", "Nroot"), np.exp(log_sizes), strict=True))
    return sizes, simulate_joint_spectrum(sizes, index + 1)


def test_clean_data_are_rarely_corrected():
    corrected_count = sum(
        sewall.scenarios.read_study(build_split_study(sample_snps(simulate_history(index)[1], SNP_COUNT, None, rng)))
        .groups[0]
        .uncorrected
        is not None
        for index in range(DATA_SET_COUNT)
        for rng in np.random.default_rng(index).spawn(4)
    )
    print(f"\nclean: {corrected_count} of {4 * DATA_SET_COUNT} corrected")
    assert corrected_count <= 0.1 * 4 * DATA_SET_COUNT


@pytest.mark.parametrize("artefact", ARTEFACTS)
def test_intervals_cover_despite_artefact(artefact):
    is_covered, corrected_count = [], 0
    for index in range(DATA_SET_COUNT):
        sizes, spectrum = simulate_history(index)
        study = build_split_study(sample_snps(spectrum, SNP_COUNT, artefact, np.random.default_rng(index)))
        simulation = sewall.scenarios.simulate(study, rows=ROW_COUNT, seed=index, threads=1)
        corrected_count += simulation.study.groups[0].uncorrected is not None
        parameters = sewall.abc.estimate(simulation, trees=150, seed=index, threads=1).parameters
        is_covered += [
            lower <= sizes[name] <= upper for name, lower, upper in parameters["parameter", "q05", "q95"].rows()
        ]
    print(f"\n{artefact}: {corrected_count} of {DATA_SET_COUNT} corrected, coverage {np.mean(is_covered):.2f}")
    assert np.mean(is_covered) >= 0.8


@pytest.mark.parametrize("distribution", ["normal", "lognormal", "t3"])
def test_check_false_alarms_are_rare(distribution):
    """An inconclusive check is repeated on 2,000 data sets, as in a run."""
    rng, trial_count, failure_count = np.random.default_rng(1), 400, 0
    for _ in range(trial_count):
        shape = 2001, 40
        values = rng.standard_t(3, shape) if distribution == "t3" else getattr(rng, distribution)(size=shape)
        check = PosteriorPredictiveCheck.from_simulations("model", pl.DataFrame(values[1:501]), values[0])
        if check.is_inconclusive:
            check = PosteriorPredictiveCheck.from_simulations("model", pl.DataFrame(values[1:]), values[0])
        failure_count += not check.passes
    print(f"\n{distribution}: {failure_count} false alarms in {trial_count}")
    assert failure_count < 0.02 * trial_count
