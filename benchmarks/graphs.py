"""Population graphs: speed beside TreeMix, and how often the number of edges is correct.

TREEMIX=path/to/treemix python benchmarks/graphs.py [speed] [dogs] [choice] [trees] [msprime] [genomes]
"""

import os
import sys
import tempfile
from pathlib import Path

import numpy as np
from measuring import REFERENCE_DIRECTORY, measure_call, measure_process, measure_sewall_command, print_measurement
from msprime_graphs import COPY_COUNT as MSPRIME_COPY_COUNT
from msprime_graphs import simulate_graph_counts
from random_graphs import COPY_COUNT, simulate_counts

import sewall
from sewall.demo.canids import format_treemix_counts

TREEMIX, CASES = os.environ.get("TREEMIX"), REFERENCE_DIRECTORY / "treemix"
# The case, outgroup, block size and edge count, and TreeMix's CPU seconds on the machine of docs/performance.md.
SEARCHES = [("serial20_m8", "pop1", 500, 8, 142), ("hgdp38", "Mozabite", 10, 1, 114)]
PROTOCOL_TO_SEARCH_RATIO = 4500 / 79.6  # in TreeMix's recorded times


def benchmark_speed(directory):
    peer_seconds = []
    for case, root, block, edges, seconds in SEARCHES:
        counts, options = CASES / case / "counts.treemix.gz", {"root": root, "block": block, "replicates": 0}
        sewall.graph.fit(counts, edges=1, **options)  # loads the kernels
        result, usage = measure_call(sewall.graph.fit, counts, edges=edges, threads=1, **options)
        if TREEMIX:
            flags = ("-root", root, "-k", block, "-m", edges, "-global", "-seed", 1)
            seconds = measure_process(TREEMIX, "-i", counts, "-o", directory / case, *flags).cpu
            _, refitted = sewall.graph.fit(counts, start=directory / case, edges=edges, **options).start_fits
            treemix_log_likelihood = refitted.log_likelihood
            log_likelihood = result.get_fit().log_likelihood
            print_measurement(
                f"{case}: log-likelihood",
                f"{log_likelihood:.2f}; TreeMix's, refitted, {treemix_log_likelihood:.2f}",
                "no less",
                log_likelihood > treemix_log_likelihood - 0.01,
            )
        _show_ratio(f"{case}, one search to {edges} edges", seconds, usage.cpu, 50)
        peer_seconds.append(seconds)
    counts = CASES / "serial20_m8" / "counts.treemix.gz"
    protocol = ("graph", "fit", counts, "--root", "pop1", "--replicates", 10, "--seed", 1, "--quiet", "--out")
    one_thread, two_threads = (
        measure_sewall_command(*protocol, directory / f"on-{thread_count}", "--threads", thread_count)
        for thread_count in (1, 2)
    )
    _show_ratio(
        "10 replicates to 10 edges, choice and report", peer_seconds[0] * PROTOCOL_TO_SEARCH_RATIO, one_thread.cpu, 150
    )
    print_measurement("  two threads against one", f"{one_thread.wall / two_threads.wall:.2f}x")


def _show_ratio(label, peer_seconds, sewall_seconds, target):
    ratio, peer = peer_seconds / sewall_seconds, "peer" if TREEMIX else "recorded peer"
    print_measurement(
        label, f"{ratio:.0f}x ({sewall_seconds:.2f} s; {peer} {peer_seconds:.0f} s)", f"{target}x", ratio >= target
    )


def _write_counts(path, *arguments, **options):
    names, allele_counts = simulate_counts(*arguments, **options)
    path.write_text(format_treemix_counts(names, allele_counts, COPY_COUNT))
    return path


def benchmark_dogs(directory):
    counts = _write_counts(directory / "dogs.txt", 35, 25, 148_000, np.random.default_rng(0))
    options = ("--root", "p0", "--max-edges", 40, "--replicates", 10, "--quiet", "--out", directory / "dogs")
    usage = measure_sewall_command("graph", "fit", counts, *options)
    measurement = f"{usage.wall:.0f} s ({usage.cpu:.0f} s of CPU), {usage.megabytes:.0f} MB"
    print_measurement("35 populations, 40 edges, 10 replicates", measurement, "900 s", usage.wall < 900)


def _fit_random_graph(directory, edge_count, replicate_index, **options):
    """Fit a simulated graph. A third of the replicates have runs of linked SNPs, some spanning several blocks of 50."""
    rng = np.random.default_rng([edge_count, replicate_index, 2027])
    is_linked, population_count = replicate_index % 3 == 0, rng.integers(9, 17)
    snp_count = rng.integers(20_000, 60_000) // (1 + is_linked)
    counts = _write_counts(
        directory / "counts.txt", population_count, edge_count, snp_count, rng, mean_run_length=20 if is_linked else 1
    )
    return sewall.graph.fit(counts, root="p0", block=50 if is_linked else None, seed=replicate_index, **options)


def benchmark_choice(directory, replicate_count=40):
    true_edge_counts, choices = 1 + np.arange(replicate_count) % 5, []
    for replicate_index, edge_count in enumerate(true_edge_counts):
        result = _fit_random_graph(directory, edge_count, replicate_index, max_edges=6, replicates=0)
        choices.append(_list_choices(result))
    _show_choices("Wright-Fisher", choices, true_edge_counts)


def _list_choices(result):
    criteria = result.criteria
    return [
        result.chosen_edges,
        result.cross_validation.chosen_edges,
        criteria.delta_m_choice,
        criteria.variance_choice,
    ]


def _show_choices(label, choices, true_edge_counts):
    errors = np.array(choices, dtype=float).T - true_edge_counts
    for name, error in zip(("the default", "held-out blocks", "delta m", "99.8 % rule"), errors, strict=True):
        if np.isnan(error).all():  # delta m needs replicates
            continue
        correct, too_few, too_many = (error == 0).sum(), (error < 0).sum(), (error > 0).sum()
        measurement = f"{correct} of {len(error)} correct, {too_few} too few, {too_many} too many"
        target = "85 %" if name == "the default" else None
        print_measurement(f"{label}: {name}", measurement, target, correct >= 0.85 * len(error))


def _show_false_positives(label, edge_counts):
    false_positive_count = np.count_nonzero(edge_counts)
    measurement = f"{false_positive_count} of {len(edge_counts)}"
    is_met = false_positive_count <= len(edge_counts) / 20
    print_measurement(f"{label}: pure trees given an edge", measurement, "1 in 20", is_met)


def benchmark_trees(directory, replicate_count=40):
    results = (_fit_random_graph(directory, 0, index, max_edges=2, replicates=0) for index in range(replicate_count))
    _show_false_positives("Wright-Fisher", [result.chosen_edges for result in results])


def _simulate_msprime_graph(edge_count, locus_count, replicate_index, **options):
    rng = np.random.default_rng([edge_count, replicate_index, 19])
    return simulate_graph_counts(rng.integers(8, 13), edge_count, locus_count, rng, **options)


def _fit_msprime_graph(directory, allele_counts):
    names = [str(index) for index in range(allele_counts.shape[1])]
    (path := directory / "counts.txt").write_text(format_treemix_counts(names, allele_counts, MSPRIME_COPY_COUNT))
    return sewall.graph.fit(path, root="0", max_edges=4, replicates=0, seed=1)


def benchmark_msprime(directory, graph_count=40, large_graph_count=13, locus_count=5000):
    """Fit graphs of 1 to 3 edges, and half as many trees. The first graphs are also fitted to four times the loci."""
    true_edge_counts, choices, large_choices = 1 + np.arange(graph_count) % 3, [], []
    for replicate_index, edge_count in enumerate(true_edge_counts):
        is_large = replicate_index < large_graph_count
        allele_counts, _ = _simulate_msprime_graph(edge_count, locus_count * (4 if is_large else 1), replicate_index)
        if is_large:
            large_choices.append(_list_choices(_fit_msprime_graph(directory, allele_counts)))
            allele_counts = allele_counts[: len(allele_counts) // 4]
        choices.append(_list_choices(_fit_msprime_graph(directory, allele_counts)))
    _show_choices(f"msprime, {locus_count:,} loci", choices, true_edge_counts)
    _show_choices(f"msprime, {4 * locus_count:,} loci", large_choices, true_edge_counts[:large_graph_count])
    trees = (_simulate_msprime_graph(0, locus_count, index)[0] for index in range(graph_count // 2))
    _show_false_positives("msprime", [_fit_msprime_graph(directory, tree).chosen_edges for tree in trees])


def benchmark_genomes(directory, graph_count=40, first_index=100):
    """Fit other graphs of 1 to 3 edges, and half as many trees, to 500,000 SNPs on 10,000 independent genealogies."""

    def fit_graph(edge_count, index):
        allele_counts, _ = _simulate_msprime_graph(edge_count, 10_000, first_index + index, snps_per_locus=50)
        return _fit_msprime_graph(directory, allele_counts)

    label, true_edge_counts = "msprime, 500,000 SNPs", 1 + np.arange(graph_count) % 3
    choices = [_list_choices(fit_graph(edge_count, index)) for index, edge_count in enumerate(true_edge_counts)]
    _show_choices(label, choices, true_edge_counts)
    _show_false_positives(label, [fit_graph(0, index).chosen_edges for index in range(graph_count // 2)])


if __name__ == "__main__":
    benchmarks = {
        "speed": benchmark_speed,
        "dogs": benchmark_dogs,
        "choice": benchmark_choice,
        "trees": benchmark_trees,
        "msprime": benchmark_msprime,
        "genomes": benchmark_genomes,
    }
    with tempfile.TemporaryDirectory() as temporary_directory:
        for name in sys.argv[1:] or benchmarks:
            benchmarks[name](Path(temporary_directory))
