"""ABC on trees: simulations per second against TreEvo and MECCA, and agreement with exact posteriors.

    python benchmarks/trait_abc.py [speed] [exact] [steps]

RSCRIPT names an Rscript that has geiger (with MECCA), phylolm, phytools and fastmatch. TREEVO names the directory of
TreEvo's sources, which run with R's own normal generator. Without them, recorded figures are used.
"""

import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from measuring import REFERENCE_DIRECTORY, measure_call, print_measurement
from scipy import special

import sewall
from sewall.abc import JointPrior, Prior
from sewall.formats import read_trees
from sewall.traits.abc_inference.io import read_observations
from sewall.traits.abc_inference.models import MODEL_NAMES, build_model_spec, build_stepped_spec
from sewall.traits.abc_inference.priors import build_default_priors, resolve_priors
from sewall.traits.abc_inference.simulator import TraitSimulator
from sewall.traits.abc_inference.user_step import UserStep

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from support.trait_posteriors import (
    build_trait_table,
    compute_exact_levels,
    compute_exact_posterior,
    compute_ou_covariance,
    simulate_newick_tree,
)

TIP_COUNT, STEP_COUNT, DATA_SET_COUNT = 100, 1000, 10
CARNIVORES = REFERENCE_DIRECTORY / "traits" / "carnivore-clades"
RECORDED_THROUGHPUT = {"TreEvo": 2.0, "MECCA": 45.0}

TREEVO = """
suppressMessages({{library(ape); library(fastmatch)}})
for (file in list.files("{directory}/R", full.names = TRUE)) source(file)
rnormFastZig <- function(nZig, meanZig = 0, sdZig = 1) rnorm(nZig, meanZig, sdZig)
tree <- read.tree(text = "{tree}"); taxa <- getTaxonDFWithPossibleExtinction(tree); sd <- sqrt(1 / {steps})
once <- function() {{
  tips <- doSimulationInternal(taxa, 1 / {steps}, {rule}, nullExtrinsic, 0, {values}, 0)
  summaryStatsLong(tree, tips); var(tips[, 1])
}}
invisible(once()); seconds <- system.time(found <- replicate(25, once()))[[1]]
cat(25 / seconds, mean(found), sd(found) / 5)
"""
MECCA = """
suppressMessages(library(geiger))
tree <- read.tree("{directory}/tree.nwk"); clades <- read.csv("{directory}/traits.csv", row.names = 1)[tree$tip.label, ]
ages <- geiger:::.mecca.cladeage(tree); values <- list(birth = 0.12, death = 0.04, sigmasq = 0.08, root = 0)
once <- function() sum(geiger:::sim.mecca(tree, clades$richness, ages, "BM", values)$Svar)
invisible(once()); seconds <- system.time(found <- replicate(1600, once()))[[1]]
cat(1600 / seconds, mean(found), sd(found) / 40)
"""


def step_brownian(trait, dt, sigma2, rng):
    return trait + np.sqrt(sigma2 * dt) * rng.standard_normal(trait.shape)


def step_ou(trait, dt, sigma2, alpha, rng):
    return trait * (1 - alpha * dt) + np.sqrt(sigma2 * dt) * rng.standard_normal(trait.shape)


def measure_throughput(simulator, model_spec, priors):
    """Return the data sets per CPU second, in the fastest of five batches of the reference table."""
    design = simulator.build_design({"model": model_spec}, {"model": priors})
    design.simulate_batch(0, 0)
    return design.batch_size / min(measure_call(design.simulate_batch, 0, batch)[1].cpu for batch in range(5))


def report_speedup(label, peer, script, target, simulator, model_spec, constants, compute_statistic):
    priors = JointPrior({name: Prior.from_constant(value) for name, value in constants.items()})
    throughput, rng = measure_throughput(simulator, model_spec, priors), np.random.default_rng(1)
    if script and (rscript := os.environ.get("RSCRIPT")):
        output = subprocess.run([rscript, "-"], input=script, text=True, capture_output=True, check=True).stdout
        peer_throughput, mean, error = map(float, output.split()[-3:])
        custom = compute_statistic(*simulator.simulate_tip_data(model_spec, priors.sample(rng, 4000), 4000, rng)).mean()
        print_measurement(
            f"{label}: variance",
            f"{custom:.3f}, {peer} {mean:.3f} +- {error:.3f}",
            "alike",
            abs(custom - mean) < 3 * error,
        )
    else:
        peer_throughput, peer = RECORDED_THROUGHPUT[peer], f"{peer}'s recorded figure"
    description = f"{throughput:,.0f} per second, {throughput / peer_throughput:,.0f}x {peer} ({peer_throughput:.1f})"
    print_measurement(label, description, f"{target}x", throughput / peer_throughput >= target)


def build_example():
    tree, shared_times = simulate_newick_tree(TIP_COUNT, rng := np.random.default_rng(1))
    data = read_observations(
        read_trees(tree), build_trait_table(rng.multivariate_normal(np.zeros(TIP_COUNT), shared_times)), trait="size"
    )
    simulator = TraitSimulator.from_observations(data)
    return tree, simulator, build_default_priors(data, simulator.brownian_rate, simulator.compute_typical_lengths())


def benchmark_speed():
    tree, simulator, defaults = build_example()
    for name, function, constants, model_spec, values in (
        ("BM", step_brownian, {}, "brownianIntrinsic", "sd"),
        ("OU", step_ou, {"alpha": 2}, "autoregressiveIntrinsic", f"c(sd, 0, 2 / {STEP_COUNT})"),
    ):
        directory, constants = os.environ.get("TREEVO"), {"root": 0, "sigma2": 1, **constants}
        script = directory and TREEVO.format(
            directory=directory, tree=tree, steps=STEP_COUNT, rule=model_spec, values=values
        )
        custom = build_stepped_spec(name, UserStep.from_function(function, constants), STEP_COUNT, *constants)
        label = f"{name} as a step function, {TIP_COUNT} tips, {STEP_COUNT:,} steps"
        report_speedup(
            label, "TreEvo", script, 500, simulator, custom, constants, lambda means, _: means.var(axis=0, ddof=1)
        )
    for name in (name for name in MODEL_NAMES if name not in ("bm_rates", "ou_optima")):
        model_spec = build_model_spec(name, simulator.data.trees[0], step_count=500, gene_flow="before_split")
        priors = resolve_priors({name: model_spec}, defaults, {}, has_error_variance=False, has_clades=False)[name]
        print_measurement(
            f"{name}, {TIP_COUNT} tips", f"{measure_throughput(simulator, model_spec, priors):,.0f} per second"
        )
    if CARNIVORES.is_dir():
        data = read_observations(read_trees(CARNIVORES / "tree.nwk"), CARNIVORES / "traits.csv", trait="mean")
        clade_simulator = TraitSimulator.from_observations(
            data, birth_death_priors=(Prior.from_constant(0.12), Prior.from_constant(0.04))
        )
        model_spec, script = (
            build_model_spec("bm", data.trees[0], step_count=1, gene_flow="before_split"),
            MECCA.format(directory=CARNIVORES),
        )
        label, constants = "BM on 16 clades, a new tree of 287 species each time", {"root": 0, "sigma2": 0.08}
        report_speedup(
            label,
            "MECCA",
            script,
            200,
            clade_simulator,
            model_spec,
            constants,
            lambda _, variances: variances.sum(axis=0),
        )


def benchmark_exact_posterior():
    """Compare default runs of BM against OU with exact posteriors, each on an independent tree and data set."""
    rng, levels, errors = np.random.default_rng(2), {}, []
    for seed, alpha in enumerate([0, 0, 1, 3, 6] * (2 * DATA_SET_COUNT // 5)):
        tree, shared_times = simulate_newick_tree(TIP_COUNT, rng)
        values = rng.multivariate_normal(np.zeros(TIP_COUNT), compute_ou_covariance(shared_times, alpha))
        result = sewall.traits.abc(tree, build_trait_table(values), trait="size", models="bm,ou", seed=seed, threads=1)
        results = {
            name: compute_exact_posterior(values, shared_times, custom.distributions)
            for name, custom in result.model_priors.items()
        }
        errors.append(result.choice.choices[0].probabilities["ou"] - special.expit(results["ou"][0] - results["bm"][0]))
        for name, level_rows in compute_exact_levels(result, results[result.chosen][1]).items():
            levels.setdefault(f"{result.chosen} {name}", []).append(level_rows)
    absolute_errors = np.abs(errors)
    print_measurement(
        "Probability of OU, ABC minus exact",
        f"mean absolute {absolute_errors.mean():.3f}, largest {absolute_errors.max():.3f}",
    )
    for name, level_rows in sorted(levels.items()):
        low, median, high = np.transpose(level_rows)
        coverage, median_error = (high - low).mean(), np.abs(median - 0.5).mean()
        description = f"90 % coverage {coverage:.3f}; median error {median_error:.3f} ({len(level_rows)} data sets)"
        print_measurement(
            f"{name}: in exact probability",
            description,
            "0.87 to 0.95; 0.1",
            0.87 < coverage < 0.95 and median_error < 0.1,
        )


def benchmark_step_count():
    """Measure how doubling the steps of displacement shifts each statistic, in its standard deviations."""
    _, simulator, defaults = build_example()
    for strength, bound in (("weakest", "lower"), ("strongest", "upper")):
        constants = {"root": 0, "sigma2": 1, "push": getattr(defaults["push"], bound), "reach": defaults["reach"].lower}
        priors, results = JointPrior({name: Prior.from_constant(value) for name, value in constants.items()}), []
        for step_count in (500, 1000):
            model_spec = build_model_spec(
                "displacement", simulator.data.trees[0], step_count=step_count, gene_flow="before_split"
            )
            design = simulator.build_design({"model": model_spec}, {"model": priors})
            results.append(
                np.vstack([design.simulate_batch(step_count, batch)[:, 1:].to_numpy() for batch in range(8)])
            )
        shift = np.abs(results[0].mean(axis=0) - results[1].mean(axis=0)) / (results[1].std(axis=0) + 1e-12)
        print_measurement(
            f"Displacement, {strength} push, twice the steps",
            f"{shift.max():.2f} s.d. at most, in {design.statistics[shift.argmax()]}",
        )


if __name__ == "__main__":
    benchmarks = {"speed": benchmark_speed, "exact": benchmark_exact_posterior, "steps": benchmark_step_count}
    for name in sys.argv[1:] or benchmarks:
        benchmarks[name]()
