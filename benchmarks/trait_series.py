"""``sewall traits series`` and ``simulate``: coverage and false detection by simulation, and speed.

A numeric argument scales the number of data sets. The argument ``figures`` redraws those of docs/trait-migration.md.
"""

import sys
import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl
from measuring import measure_sewall_command, print_measurement

from sewall import traits
from sewall.core import Workers
from sewall.traits.time_series.analysis import (
    PARAMETER_NAMES,
    compare_models,
    count_missing_observations,
    estimate_optimum,
    estimate_parameter,
)
from sewall.traits.time_series.inference import fit_model
from sewall.traits.time_series.io import read_series_records
from sewall.traits.time_series.mixture import fit_fraction_decay, fit_sample_mixtures
from sewall.traits.time_series.model import SeriesModel
from sewall.traits.time_series.sample_means import build_samples

ERROR_MODES = ("exact means", "means with variance and n", "errors unknown")
SPECIATION_EXPONENT = np.log(0.5 / 1e-4)


def simulate_study(rng, error_mode, migration="plateau", *, has_trends=False):
    """Simulate a study of random design with 10 % of its samples missing; return its model and true parameters.

    With ``has_trends``, the optima move from 0 to their values during the study.
    """

    def draw_log_uniform(low, high):
        return float(np.exp(rng.uniform(np.log(low), np.log(high))))

    c, beta, individuals = draw_log_uniform(0.1, 0.4), draw_log_uniform(0.005, 0.5), int(draw_log_uniform(5, 60))
    truth = {
        "alpha": draw_log_uniform(1.5, 12) * c / SPECIATION_EXPONENT,
        "sigma2": beta**2,
        "m0": draw_log_uniform(0.15, 1),
        "c": c,
    }
    optima = {"optimum_z1": 4.0, "optimum_z2": rng.uniform(-4, 2)}
    sampling = {"individuals": individuals, "individual_sd": beta * draw_log_uniform(0.5, 5) * individuals**0.5}
    table = traits.simulate(
        **truth,
        **({"individuals": 0} if error_mode == ERROR_MODES[0] else sampling),
        **(
            {"optima": "diverging", "slopes": [value * c / SPECIATION_EXPONENT for value in optima.values()]}
            if has_trends
            else {"shifts": list(optima.values())}
        ),
        migration=migration,
        epochs=1,
        steps=int(draw_log_uniform(9, 60)),
        replicates=1,
        seed=int(rng.integers(10**9)),
        threads=1,
    ).series.drop("optimum")
    table = table.select("time", "population", "mean") if error_mode == ERROR_MODES[2] else table
    samples, _ = build_samples(read_series_records(table.filter(pl.Series(rng.random(len(table)) > 0.1))))
    return SeriesModel(samples=samples, error_variance=0.0 if samples.are_errors_known else None), truth | optima


def evaluate_coverage(model, truth):
    """Return whether each confidence interval contains its true value, and whether migration is detected."""
    fit, restricted_fit = fit_model(model), fit_model(replace(model, is_restricted=True))
    estimates = [
        estimate_parameter(parameter, fit, restricted_fit)
        for parameter, name in PARAMETER_NAMES.items()
        if name in truth and parameter not in model.fixed_parameters
    ]
    estimates.append(estimate_optimum(1, fit, restricted_fit))
    is_covered = {
        estimate.parameter: estimate.low <= truth[estimate.parameter] <= estimate.high for estimate in estimates
    }
    return is_covered | ({"detected": restricted_fit.migration_detected} if model.has_migration else {})


def show_coverage(label, rows):
    for name, rate in pl.DataFrame(rows).mean().row(0, named=True).items():
        target = () if name == "detected" else ("92 to 98 %", 0.92 <= rate <= 0.98)
        print_measurement(f"{label}: {name}", f"{100 * rate:.1f} % of {len(rows)}", *target)


def measure_two_population_coverage(rng, study_count):
    show_coverage(
        "Two populations",
        [evaluate_coverage(*simulate_study(rng, ERROR_MODES[study_index % 3])) for study_index in range(study_count)],
    )


def measure_one_population_coverage(rng, study_count):
    rows = []
    for study_index in range(study_count):
        model, truth = simulate_study(rng, ERROR_MODES[study_index % 3], "none")
        if len((samples := model.samples.select_population(0)).times) > 7:
            rows.append(evaluate_coverage(replace(model, samples=samples), truth | {"optimum": truth["optimum_z1"]}))
    show_coverage("One population", rows)


def measure_false_detection(rng, study_count):
    for error_mode, m0 in [*((error_mode, None) for error_mode in ERROR_MODES), (ERROR_MODES[2], 0.5)]:
        models = (
            replace(simulate_study(rng, error_mode, "none")[0], m0=m0, is_restricted=True) for _ in range(study_count)
        )
        rate = np.mean([fit_model(model).migration_detected for model in models])
        label = f"False detection: {error_mode}{', m0 given' * bool(m0)}"
        print_measurement(label, f"{100 * rate:.1f} % of {study_count}", "at most 8 %", rate <= 0.08)


def measure_default_detection(rng, study_count):
    """Compare the default, which may switch to linear optima, with ``--optima constant``."""
    for migration, has_trends in (("none", True), ("plateau", False)):
        detections = []
        for index in range(study_count):
            model, _ = simulate_study(rng, ERROR_MODES[index % 3], migration, has_trends=has_trends)
            if not count_missing_observations(model):
                constant_fit = fit_model(replace(model, is_restricted=True))
                default_fit = compare_models(model, Workers(), may_add_trends=True).restricted_fit
                detections.append((default_fit.migration_detected, constant_fit.migration_detected))
        label = "False detection with moving optima" if has_trends else "Detection of true migration"
        default_rate, constant_rate = 100 * np.mean(detections, axis=0)
        print(f"{label}: {default_rate:.0f} % of {len(detections)}; {constant_rate:.0f} % with constant optima")


def measure_migrant_coverage(rng, study_count):
    rows, times = [], np.arange(8.0)
    for _ in range(study_count):
        size, distance, fractions = rng.integers(100, 400), rng.uniform(3.5, 8), 0.35 * np.exp(-0.4 * times)
        samples = fit_sample_mixtures([rng.normal(distance * (rng.random(size) < fraction)) for fraction in fractions])
        if all(sample.migrant_fraction for sample in samples):
            low, high = samples[2].migrant_fraction.interval
            _, decay_low, decay_high = fit_fraction_decay(times, [sample.migrant_fraction for sample in samples])[1]
            rows.append({"fraction": low <= fractions[2] <= high, "decay rate": decay_low <= 0.4 <= decay_high})
    show_coverage("Bimodal samples", rows)


def measure_speed():
    with tempfile.TemporaryDirectory() as directory:
        quiet = "--quiet", "--no-report", "--force", "--threads", 1

        def time_command(label, *arguments):
            usage = measure_sewall_command("traits", *arguments, *quiet, directory=directory)
            print_measurement(label, f"{usage.cpu:.1f} CPU s, {usage.megabytes:.0f} MB")

        for epochs in (6, 10):
            time_command(f"simulate, {epochs} epochs, 1,000 replicates", "simulate", "--epochs", epochs, "--out", "all")
        for steps in (40, 400):
            table = traits.simulate(epochs=1, steps=steps, seed=1).series.drop("optimum")
            table.write_csv(Path(directory) / "series.csv")
            time_command(f"series, 2 populations at {steps + 1} times", "series", "series.csv")


def plot_documentation_figures():
    from sewall.report import ACCENT_COLOUR, ALERT_COLOUR, FAINT_COLOUR, create_figure

    def save_figure(figure, name):
        figure.savefig(Path(__file__).parents[1] / "docs" / f"migration-{name}.png", dpi=80)

    default_radiation = traits.simulate(epochs=3, seed=1)
    niches = traits.simulate(optima="niche_filling", sigma2=0.25, c=1, epochs=9, seed=1, replicates=200)
    decays, estimates = np.geomspace(0.03, 3, 7), []
    for c in decays:
        options = {"alpha": 0.05, "sigma2": 1e-4, "shifts": (10, 2), "c": c, "individuals": 0, "seed": 1}
        table = traits.simulate(**options, threshold=0.5 * np.exp(-80 * c), epochs=1, replicates=1).series
        estimates.append(traits.series(table).selection["alpha"][:3].to_numpy())
    with create_figure(7, 3.3) as figure:
        axes = figure.add_subplot(xscale="log", xlabel="Decay of migration, c", ylabel="Estimate of alpha")
        axes.axhline(0.05, color=FAINT_COLOUR, linewidth=5, label="truth")
        axes.plot(decays, np.array(estimates)[:, 0], "o-", color=ACCENT_COLOUR, label="with migration")
        axes.plot(decays, np.array(estimates)[:, 1], "o-", color=ALERT_COLOUR, label="ignoring it")
        axes.plot(decays, np.array(estimates)[:, 2], "o:", color=ALERT_COLOUR, label="ignoring it, from z1 alone")
        axes.set_xticks([0.03, 0.1, 0.3, 1, 3], ["0.03", "0.1", "0.3", "1", "3"])
        axes.set_ylim(0, 0.055)
        figure.legend(loc="outside upper right", ncols=4)
        save_figure(figure, "bias")
    save_figure(default_radiation.plot_paths(), "paths")
    save_figure(default_radiation.plot_disparity(), "disparity")
    save_figure(niches.plot_disparity(), "niches")


if __name__ == "__main__":
    if sys.argv[1:] == ["figures"]:
        plot_documentation_figures()
    else:
        fraction = float(sys.argv[1]) if sys.argv[1:] else 1.0
        for seed, (study, study_count) in enumerate(
            {
                measure_two_population_coverage: 600,
                measure_one_population_coverage: 600,
                measure_false_detection: 400,
                measure_migrant_coverage: 400,
                measure_default_detection: 60,
            }.items()
        ):
            study(np.random.default_rng(seed), round(study_count * fraction))
        measure_speed()
