"""SNPs of two populations from msprime, with genotyping artefacts."""

import msprime
import numpy as np
from support.builders import build_snps

INDIVIDUAL_COUNT, SPLIT_TIME = 10, 4000
SAMPLE_INDICES = np.arange(2 * INDIVIDUAL_COUNT) // INDIVIDUAL_COUNT
ARTEFACTS = ("rare allele loss", "excess singletons", "inbreeding", "allele dropout")


def simulate_joint_spectrum(sizes, seed, tree_count=2000):
    """Return the branch-length spectrum of A and B, whose ``sizes`` are keyed ``NA``, ``NB`` and ``Nroot``."""
    demography = msprime.Demography()
    for name in ("A", "B", "root"):
        demography.add_population(name=name, initial_size=sizes[f"N{name}"])
    demography.add_population_split(SPLIT_TIME, derived=["A", "B"], ancestral="root")
    samples = dict.fromkeys("AB", INDIVIDUAL_COUNT)
    trees = msprime.sim_ancestry(samples, demography=demography, num_replicates=tree_count, random_seed=seed)
    sample_sets = np.arange(4 * INDIVIDUAL_COUNT).reshape(2, -1).tolist()
    return sum(tree.allele_frequency_spectrum(sample_sets, mode="branch", polarised=True) for tree in trees)


def sample_snps(spectrum, snp_count, artefact, rng):
    """Draw independent SNPs from ``spectrum``, with 5 % missing calls and one of ``ARTEFACTS`` or None."""
    cells = rng.choice(spectrum.size, snp_count, p=spectrum.ravel() / spectrum.sum())
    counts = np.column_stack(np.unravel_index(cells, spectrum.shape))
    alleles = rng.permuted(np.arange(2 * INDIVIDUAL_COUNT) < counts[..., None], axis=2).reshape(snp_count, -1, 2)
    is_called = rng.random(alleles.shape[:2]) > 0.05
    if artefact == "inbreeding":
        alleles[..., 1] = np.where(rng.random(is_called.shape) < 0.4, alleles[..., 0], alleles[..., 1])
    elif artefact == "allele dropout":  # each copy fails independently, at a rate that varies among individuals
        is_dropped = rng.random(alleles.shape) < rng.uniform(0.05, 0.3, (len(SAMPLE_INDICES), 1))
        alleles, is_called = np.where(is_dropped, alleles[..., ::-1], alleles), is_called & ~is_dropped.all(axis=2)
    dosages = alleles.sum(axis=2) * is_called
    minor_counts = np.minimum(dosages.sum(axis=1), 2 * is_called.sum(axis=1) - dosages.sum(axis=1))
    if artefact == "rare allele loss":
        is_retained = rng.random(snp_count) < np.array([0, 0.3, 0.6, 0.9, 1])[np.minimum(minor_counts, 4)]
        dosages, is_called = dosages[is_retained], is_called[is_retained]
    elif artefact == "excess singletons":  # errors at invariant sites double the singletons
        errors = np.eye(len(SAMPLE_INDICES), dtype=int)[rng.integers(len(SAMPLE_INDICES), size=sum(minor_counts == 1))]
        dosages, is_called = (
            np.vstack([dosages, errors]),
            np.vstack([is_called, is_called[: len(errors)] | (errors > 0)]),
        )
    return build_snps(dosages, 2 * is_called, SAMPLE_INDICES)


def build_split_study(snps, **loci):
    """Return a study of the history of ``simulate_joint_spectrum``, with its three sizes unknown."""
    return {
        "genotypes": snps,
        "priors": dict.fromkeys(("NA", "NB", "Nroot"), "log_uniform(2000, 50000)"),
        "demes": {
            "root": {"epochs": [{"start_size": "Nroot", "end_time": SPLIT_TIME}]},
            **{name: {"ancestors": ["root"], "epochs": [{"start_size": f"N{name}"}]} for name in "AB"},
        },
        "loci": loci,
    }
