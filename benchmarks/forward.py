"""The forward simulator: speed beside SLiM and MimicrEE2, agreement with them, memory, and the default width.

    SLIM=path/to/slim MIMICREE2=path/to/mim2.jar python benchmarks/forward.py [speed] [agreement] [memory] [width]

A peer whose variable is not set is compared by its recorded time.
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
import polars as pl
from isal import igzip
from measuring import REFERENCE_DIRECTORY, measure_call, measure_process, measure_sewall_command, print_measurement
from scipy import stats

import sewall
from sewall.core.parallel import split_into_batches, start_workers
from sewall.formats.counts.reader import read_counts
from sewall.forward import Stock, generate_founders
from sewall.selection.simulation.config import Protocol
from sewall.selection.simulation.experiment import run_experiment

SWEEP_DIRECTORY = REFERENCE_DIRECTORY / "selection" / "sim_sweep"
MIMICREE_DIRECTORY = REFERENCE_DIRECTORY / "selection" / "mimicree2"
RECORDED_SECONDS = {"SLiM": 2.4, "MimicrEE2": 38.0}  # CPU time for one replicate, loading included
TARGET_SPEEDUPS = {"SLiM": 30, "MimicrEE2": 300}

SLIM_MODEL = """
initialize() {{
    initializeMutationRate(0);
    initializeMutationType("m1", 0.5, "f", 0.0).convertToSubstitution = F;
    initializeGenomicElementType("g1", m1, 1.0);
    initializeGenomicElement(g1, 0, {end});
    initializeRecombinationRate(c({rates}), c({ends}));
}}
1 late() {{
    sim.addSubpop("p1", 1000).haplosomes.readHaplosomesFromVCF("founders.vcf", m1);
    sim.mutations[match(c({targets}) - 1, sim.mutations.position)].setSelectionCoeff(0.05);
}}
1:{last} late() {{
    if (sim.cycle % 10 == 1) writeFile("counts.txt", paste(sim.mutationCounts(p1)), append=T);
}}
{last} late() {{
    targets = sim.mutations[sim.mutations.selectionCoeff > 0];
    writeFile("end.txt", asString(sum(sim.mutationFrequencies(p1, targets)) / 30));
}}
"""


def measure_speed(directory):
    founders_path = SWEEP_DIRECTORY / "founders.mimhap.gz"
    paths = {
        "recombination_map": SWEEP_DIRECTORY / "recombination.txt",
        "selected_loci": SWEEP_DIRECTORY / "selected_loci.txt",
    }
    setup = sewall.selection.simulate(founders_path, **paths, exact_counts=True, seed=1).setup
    runs = [
        measure_call(run_experiment, setup.founders, setup.protocol, seed, targets=setup.targets) for seed in range(3)
    ]
    sewall_seconds = np.median([usage.cpu for _, usage in runs]) / 10
    final_frequencies = np.concatenate([experiment.trajectories[:, -1].mean(axis=1) for experiment, _ in runs])
    print_measurement(
        "sim_sweep, a replicate with exact counts, as the peers give",
        f"{sewall_seconds:.4f} CPU s; targets end at {final_frequencies.mean():.3f} ± {final_frequencies.std():.3f}",
    )
    for name, variable, run_peer in (("SLiM", "SLIM", run_slim_sweep), ("MimicrEE2", "MIMICREE2", run_mimicree_sweep)):
        peer_seconds, note = RECORDED_SECONDS[name], "recorded"
        if variable in os.environ:
            loading_seconds, _ = run_peer(setup, directory, 1)
            total_seconds, peer_frequency = run_peer(setup, directory, 60)
            peer_seconds = total_seconds - loading_seconds
            note = f"without {loading_seconds:.1f} s of loading; targets end at {peer_frequency:.3f}"
            assert abs(peer_frequency - final_frequencies.mean()) < 4 * final_frequencies.std()
        speedup, target = peer_seconds / sewall_seconds, TARGET_SPEEDUPS[name]
        print_measurement(
            f"  {name}", f"{peer_seconds:.1f} CPU s ({note}): {speedup:.0f}x", f"{target}x", speedup >= target
        )

    arguments = [*(f"--{name.replace('_', '-')}={path}" for name, path in paths.items()), "--no-report", "--quiet"]
    usage = measure_sewall_command(
        "selection", "simulate", founders_path, *arguments, "--threads=1", directory=directory
    )
    print_measurement("  the whole command, ten replicates", f"{usage.cpu:.1f} CPU s")
    founders, usage = measure_call(generate_founders, Stock(), 1)
    print_measurement("The default founders", f"{usage.cpu:.2f} CPU s")
    _, serial = measure_call(run_experiment, founders, Protocol(), 1)
    with start_workers(None) as workers:
        _, parallel = measure_call(run_experiment, founders, Protocol(), 1, workers)
    speedup = serial.wall / parallel.wall
    print_measurement("The default experiment", f"{serial.cpu:.2f} CPU s; {speedup:.1f}x on {workers.count} cores")
    _, usage = measure_call(run_experiment, founders, Protocol(generations=tuple(range(0, 601, 100))), 1)
    print_measurement("  with ten times the generations", f"{usage.cpu:.1f} CPU s")


def run_slim_sweep(setup, directory, generation_count):
    """Return SLiM's CPU seconds, and the mean final frequency of the favoured alleles."""
    founders, targets = setup.founders, setup.targets
    alleles, positions = founders.unpack_alleles(), founders.sites["pos"].to_numpy()
    alleles[targets.snp_indices[~targets.favours_allele]] ^= 1
    with (directory / "founders.vcf").open("w") as file:
        names = "\t".join(f"i{index}" for index in range(1000))
        file.write(f"##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\t{names}\n")
        for position, calls in zip(positions, np.array(["0|0", "1|1"])[alleles], strict=True):
            file.write(f"1\t{position}\t.\tA\tT\t1000\tPASS\t.\tGT\t")
            file.write("\t".join(calls.tolist()) + "\n")
    knots = np.linspace(0, len(positions) - 1, 160).astype(int)
    rates = [0, *np.diff(founders.map_positions[0, knots]) / np.diff(positions[knots])]
    vectors = {"rates": rates, "ends": positions[knots], "targets": positions[targets.snp_indices]}
    fields = {name: ",".join(map(str, values)) for name, values in vectors.items()}
    (directory / "model.slim").write_text(SLIM_MODEL.format(end=positions[-1], last=generation_count + 1, **fields))
    usage = measure_process(os.environ["SLIM"], "model.slim", directory=directory)
    return usage.cpu, float((directory / "end.txt").read_text())


def run_mimicree(mode, input_directory, output_directory, *arguments):
    """Return MimicrEE2's CPU seconds, and its counts."""
    founders = ["--haplotypes-g0", input_directory / "founders.mimhap.gz"]
    recombination = ["--recombination-rate", input_directory / "recombination.txt"]
    output = ["--output-sync", output_directory / "peer.sync.gz", "--threads", 1]
    usage = measure_process(
        "java", "-jar", os.environ["MIMICREE2"], mode, *founders, *recombination, *arguments, *output
    )
    return usage.cpu, read_counts(output_directory / "peer.sync.gz")


def align_frequencies(sites, series):
    """Return the (SNP, sample) frequencies in ``series`` of the alleles in ``sites``, which has pos and allele."""
    matches = sites.join(series.sites.with_row_index(), on="pos", how="left", maintain_order="left")
    frequencies = (series.carried / series.coverage)[matches["index"].to_numpy()]
    return np.where((matches["allele"] == matches["allele_right"]).to_numpy()[:, None], frequencies, 1 - frequencies)


def run_mimicree_sweep(setup, directory, generation_count):
    """Return MimicrEE2's CPU seconds, and the mean final frequency of the favoured alleles."""
    snapshots = ",".join(map(str, range(10, generation_count + 1, 10))) or generation_count
    arguments = "--fitness", SWEEP_DIRECTORY / "selected_loci.txt", "--snapshots", snapshots, "--replicate-runs", 1
    cpu_seconds, series = run_mimicree("w", SWEEP_DIRECTORY, directory, *arguments)
    favoured = pl.read_csv(SWEEP_DIRECTORY / "truth.tsv", separator="\t").select("pos", allele="favoured")
    return cpu_seconds, align_frequencies(favoured, series)[:, -1].mean()


def check_agreement(directory):
    """Compare with MimicrEE2, on ten times as many replicates as the tests' reference outputs have."""
    if "MIMICREE2" not in os.environ:
        return
    inputs = MIMICREE_DIRECTORY
    effects = {("effect-size", "effect_sizes"): inputs / "effect_sizes.txt"}
    modes = {  # values by (MimicrEE2's flag, sewall's option)
        "w": {("fitness", "selected_loci"): inputs / "selected_loci.txt"},
        "qt": effects | {("selection-regime", "selection_regime"): inputs / "selection_regime.txt"},
        "qff": effects | {("fitness-function", "fitness_function"): inputs / "fitness_function.txt"},
    }
    modes["qt"]["heritability", "heritability"], modes["qff"]["heritability", "heritability"] = 1.0, 0.8
    for mode, values in modes.items():
        arguments = [token for (flag, _), value in values.items() for token in (f"--{flag}", value)]
        _, peer_counts = run_mimicree(mode, inputs, directory, *arguments, "--snapshots", 20, "--replicate-runs", 200)
        options = {name: value for (_, name), value in values.items()}
        options["recombination_map"] = inputs / "recombination.txt"
        counts = sewall.selection.simulate(
            inputs / "founders.mimhap.gz", **options, sample_at="20", replicates=1000, exact_counts=True, seed=1
        ).counts
        actual, expected = counts.carried / counts.coverage, align_frequencies(counts.sites, peer_counts)[:, 1::2]
        is_common = np.abs(actual.mean(axis=1) - 0.5) < 0.45
        p_values = stats.ks_2samp(actual[is_common], expected[is_common], axis=1, method="asymp").pvalue
        p_value = min(1, p_values.min() * is_common.sum())
        variance_ratio = actual.var(axis=1, ddof=1).mean() / expected.var(axis=1, ddof=1).mean()
        summary = f"minimum corrected KS p of {is_common.sum()} SNPs {p_value:.2f}; variance ratio {variance_ratio:.2f}"
        print_measurement(f"MimicrEE2's mode {mode}, 200 replicates", summary, "p > 0.01", p_value > 0.01)


def write_haplotypes(path, founders):
    with igzip.open(path, "wb", compresslevel=1) as file:
        for batch in split_into_batches(len(founders), 5000):
            text = np.full((batch.stop - batch.start, len(founders.individuals), 3), ord(" "), np.uint8)
            text[:, :, 1:] = ord("A") + 2 * founders.unpack_alleles(batch).reshape(len(text), -1, 2)
            coordinates = founders.sites[batch].select("chrom", "pos").rows()
            lines = (
                f"{chrom} {pos} A A/C".encode() + row.tobytes()
                for (chrom, pos), row in zip(coordinates, text, strict=True)
            )
            file.write(b"\n".join(lines) + b"\n")


def measure_memory(directory):
    """Simulate ten replicates with seven samples from 1,000 unrelated diploids, generated or read from a file."""
    config = Stock(snps=1_000_000, haplotypes=2000, inbred=False, chromosomes=5, ld_distance=2000)
    generated = ["--snps=1000000", "--haplotypes=2000", "--outbred", "--chromosomes=5", "--ld-distance=2000"]
    for name, arguments in (("generated", generated), ("from a file", ["founders.gz"])):
        if arguments != generated:
            write_haplotypes(directory / "founders.gz", generate_founders(config, 1))
        usage = measure_sewall_command(
            "selection", "simulate", *arguments, "--seed=1", "--quiet", "--out", name, directory=directory
        )
        summary = f"{usage.megabytes:.0f} MB, {usage.cpu:.0f} CPU s"
        print_measurement(f"1 million SNPs by 1,000 diploids, {name}", summary, "2 GB", usage.megabytes < 2000)


def check_default_width(_):
    """Report how fast the mean phenotype approaches the optimum under the default stabilising selection."""
    founders, fractions = generate_founders(Stock(snps=500, ld_distance=2000), 1), []
    protocol = Protocol(regime="stabilising", replicates=1)
    for seed in range(100, 200):
        experiment = run_experiment(founders, protocol, seed)
        means = experiment.phenotypes["phenotype"].to_numpy().reshape(7, -1).mean(axis=1)
        fractions.append((means - means[0]) / (experiment.regime.curves[0][1].optimum - means[0]))
    medians = np.median(fractions, axis=0).round(2)
    print_measurement("Median fraction of the distance to the optimum, every 10 generations", str(medians))


BENCHMARKS = {
    "speed": measure_speed,
    "agreement": check_agreement,
    "memory": measure_memory,
    "width": check_default_width,
}

if __name__ == "__main__":
    for name in sys.argv[1:] or BENCHMARKS:
        with tempfile.TemporaryDirectory() as temporary_directory:
            BENCHMARKS[name](Path(temporary_directory))
