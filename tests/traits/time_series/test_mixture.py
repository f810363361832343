"""Migrant fractions estimated from bimodal samples."""

import numpy as np
import polars as pl
import pytest

from sewall import traits
from sewall.traits.time_series.mixture import MixtureModes, estimate_migrant_fraction, fit_mixture


def test_migrant_fraction_is_corrected_for_overlap():
    rng = np.random.default_rng(1)
    samples = rng.normal(2.0 * (rng.random((1000, 400)) < 0.1))
    fractions = [estimate_migrant_fraction(values, MixtureModes(resident=0, migrant=2, sd=1)) for values in samples]
    assert np.mean([fraction.raw_fraction for fraction in fractions]) == pytest.approx(0.227, abs=0.002)
    assert np.mean([fraction.estimate for fraction in fractions]) == pytest.approx(0.1, abs=0.003)
    assert np.std([fraction.estimate for fraction in fractions]) == pytest.approx(fractions[0].standard_error, rel=0.12)
    assert 0.92 < np.mean([fraction.interval[0] < 0.1 < fraction.interval[1] for fraction in fractions]) < 0.98
    assert sum(fit_mixture(values) is not None for values in rng.normal(size=(30, 100))) <= 2


def test_migrant_decay_and_alpha_are_recovered_from_bimodal_samples(tmp_path):
    rng, times = np.random.default_rng(1), np.repeat(np.arange(10.0), 300)
    is_migrant = rng.random(len(times)) < 0.4 * np.exp(-0.5 * times)
    table = pl.DataFrame({"year": times, "beak": rng.normal(np.where(is_migrant, 2, 12 - 4 * np.exp(-0.3 * times)))})
    result = traits.series(table, method="bimodal", out=tmp_path)
    estimates = {
        name: result.estimates[name].estimate for name in ("first_migrant_share", "decay_of_migrant_share", "alpha")
    }
    assert list(estimates.values()) == pytest.approx([0.4, 0.5, 0.3], rel=0.2)
    assert not result.shares["share"].has_nulls()
    single_sample = traits.series(table.filter(year=0).select("beak"), method="bimodal")
    assert single_sample.shares["share"][0] == pytest.approx(is_migrant[:300].mean(), abs=0.01)
