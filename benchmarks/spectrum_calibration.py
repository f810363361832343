"""Calibration of the spectrum method on genomes that msprime simulates from the priors of several studies.

Usage: python benchmarks/spectrum_calibration.py [--artefact loss|singletons] [--count N] [--first-seed S]
"""

import argparse
import sys
from pathlib import Path

import numpy as np
from measuring import measure_call, print_measurement

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from spectrum_studies import STUDIES
from support.spectra import fit_models
from support.spectrum_simulation import apply_artefact, count_spectra, simulate_genotypes

CHROMOSOME_COUNT, CHROMOSOME_LENGTH, MISSING_RATE = 25, 300_000, 0.05
INDIVIDUAL_COUNTS = {1: 16, 2: 9, 3: 7}  # per sample, by the number of samples


def run_replicate(seed, artefact):
    """Return the true values' posterior quantiles, the probabilities, the true model's index and its fit."""
    rng = np.random.default_rng(seed)
    study, models = list(STUDIES.items())[seed % len(STUDIES)]
    true_index = int(rng.integers(len(models)))
    model = models[true_index]
    values = {name: float(column[0]) for name, column in model.priors.sample(rng, 1).items()}
    genotypes = simulate_genotypes(
        model.history,
        values,
        individual_count=INDIVIDUAL_COUNTS[len(model.history.populations)],
        chromosome_count=CHROMOSOME_COUNT,
        chromosome_length=CHROMOSOME_LENGTH,
        seed=seed,
    )
    if artefact:
        genotypes, models, true_index = apply_artefact(*genotypes, artefact, rng), [model], 0
    length = CHROMOSOME_COUNT * CHROMOSOME_LENGTH
    spectra = count_spectra(*genotypes, sequence_length=length, missing_rate=MISSING_RATE, rng=rng)
    result, usage = measure_call(fit_models, models, [spectra], seed=seed)
    fit = result.fits[true_index]
    quantiles = {name: float((fit.posterior[name] < value).mean()) for name, value in values.items()}
    print(
        f"{seed:>4} {study}, {model.name}: {usage.cpu:.1f} s, probability {result.probabilities[true_index]:.2f}, "
        f"check {fit.check.p_value:.3f}, inflation {result.variance_inflation:.2f}, "
        f"{len(fit.rare_allele_factors)} factors, quantiles {np.round(list(quantiles.values()), 2)}",
        flush=True,
    )
    return list(quantiles.values()), result.probabilities, true_index, fit


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--artefact", choices=["loss", "singletons"])
    parser.add_argument("--count", type=int, default=100)
    parser.add_argument("--first-seed", type=int, default=1101)
    options = parser.parse_args()
    seeds = range(options.first_seed, options.first_seed + options.count)
    quantiles, probabilities, true_indices, fits = zip(
        *(run_replicate(seed, options.artefact) for seed in seeds), strict=True
    )
    is_covered = np.abs(np.concatenate(quantiles) - 0.5) <= 0.45
    lower, upper = (0.8, 1) if options.artefact else (0.87, 0.95)
    coverage = f"{is_covered.mean():.1%} of {len(is_covered)}"
    print_measurement(
        "coverage of 90 % intervals", coverage, f"{lower:.0%} to {upper:.0%}", lower <= is_covered.mean() <= upper
    )
    print_measurement(
        "data sets given rare-allele factors", f"{sum(bool(fit.rare_allele_factors) for fit in fits)} of {len(fits)}"
    )
    print_measurement("true models that fail the check", f"{sum(not fit.check.passes for fit in fits)} of {len(fits)}")
    if not options.artefact:
        is_right = [
            row.argmax() == index for row, index in zip(probabilities, true_indices, strict=True) if row.max() >= 0.9
        ]
        print_measurement(
            "right when given 0.9 or more", f"{sum(is_right)} of {len(is_right)}", "90 %", np.mean(is_right) >= 0.9
        )


if __name__ == "__main__":
    main()
