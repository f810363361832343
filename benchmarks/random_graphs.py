"""Random histories with a known number of migration edges."""

import numpy as np

from sewall.demo.canids import simulate_allele_counts

COPY_COUNT = 20


def simulate_ancestry(population_count, edge_count, rng):
    """Split random lineages, then add edges, each from a branch to a tip that is not its descendant or sister."""
    ancestry, lineages = {"p0": ({"root": 1}, 0.05), "in": ({"root": 1}, 0.03)}, ["in"]
    while len(lineages) < population_count - 1:
        parent = lineages.pop(rng.integers(len(lineages)))
        for side in "lr":
            ancestry[parent + side] = {parent: 1}, rng.uniform(0.005, 0.04)
            lineages.append(parent + side)
    sources = {tip: {tip: 1} for tip in lineages}
    for recipient in rng.choice(lineages, edge_count, replace=False):
        candidate_sources = [
            node
            for node in ancestry
            if node.startswith("in") and not recipient.startswith(node) and node[:-1] != recipient[:-1]
        ]
        weight = rng.uniform(0.05, 0.4)
        sources[recipient] = {recipient: 1 - weight, rng.choice(candidate_sources or ["p0"]): weight}
    for index, tip in enumerate(lineages, 1):
        ancestry[f"p{index}"] = sources[tip], rng.uniform(0.005, 0.03)
    return ancestry


def simulate_counts(population_count, edge_count, snp_count, rng, *, mean_run_length=1):
    """Return population names and allele counts. Runs of ``mean_run_length`` SNPs share counts, with some noise."""
    names = [f"p{index}" for index in range(population_count)]
    allele_counts = simulate_allele_counts(
        simulate_ancestry(population_count, edge_count, rng), names, snp_count, COPY_COUNT, rng
    )
    total_counts = allele_counts.sum(axis=1)
    allele_counts = allele_counts[np.minimum(total_counts, COPY_COUNT * population_count - total_counts) > 1]
    if mean_run_length > 1:
        allele_counts = allele_counts.repeat(rng.geometric(1 / mean_run_length, len(allele_counts)), axis=0)
        allele_counts = np.where(
            rng.random(allele_counts.shape) < 0.2, rng.binomial(COPY_COUNT, allele_counts / COPY_COUNT), allele_counts
        )
    return names, allele_counts
