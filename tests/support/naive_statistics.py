"""Reference implementations of DIYABC's statistics, written from their definitions and independent of sewall's code.

A locus is a list of samples; a sample is a list of genotypes; a genotype is a tuple of one or two alleles; an allele
is a length, a string of bases, or None if missing.
"""

import math
import statistics
from collections import Counter
from itertools import combinations, permutations, product

import numpy as np


def compute_mean(values):
    values = [value for value in values if value is not None]
    return sum(values) / len(values) if values else 0.0


def compute_ratio(pairs):
    pairs = [pair for pair in pairs if pair is not None]
    denominator = sum(pair[1] for pair in pairs)
    return sum(pair[0] for pair in pairs) / denominator if denominator > 1e-12 else 0.0


def list_called_alleles(sample):
    return [allele for genotype in sample for allele in genotype if allele is not None]


def select_complete(sample):
    return [genotype for genotype in sample if None not in genotype]


def compute_diversity(alleles):
    return compute_mean(a != b for a, b in combinations(alleles, 2)) if len(alleles) > 1 else None


def compute_fst_components(one, other):
    sizes = len(select_complete(one)), len(select_complete(other))
    total = sum(sizes)
    if 0 in sizes or total < 3:
        return None
    n_c = total - (sizes[0] ** 2 + sizes[1] ** 2) / total
    doubled = [[genotype * (2 // len(genotype)) for genotype in sample] for sample in (one, other)]
    numerator = denominator = 0
    for allele in set(list_called_alleles(one + other)):
        y = [list_called_alleles(sample).count(allele) for sample in doubled]
        homozygotes = sum(sample.count((allele, allele)) for sample in doubled)
        q = y[0] ** 2 / (2 * sizes[0]) + y[1] ** 2 / (2 * sizes[1])
        msg, msi = (sum(y) / 2 - homozygotes) / total, (sum(y) / 2 + homozygotes - q) / (total - 2)
        a = (q - sum(y) ** 2 / (2 * total) - msi) / (2 * n_c)
        numerator, denominator = numerator + n_c * a, denominator + n_c * (a + (msi + msg) / 2)
    return numerator, denominator


def compute_assignment_index(locus, i, j):
    if not list_called_alleles(locus[i]) or not list_called_alleles(locus[j]):
        return None
    prior = 1 / len({allele for sample in locus for allele in list_called_alleles(sample)})
    total = 0
    for genotype in select_complete(locus[i]):
        urn = list_called_alleles(locus[j])
        for allele in genotype:
            total -= math.log10((urn.count(allele) + prior) / (len(urn) + 1))
            urn.append(allele)
        total -= math.log10(len(set(genotype)))
    return total / len(locus[i])


def estimate_admixture(loci, i, j, k):
    """Return all maximum-likelihood proportions on the grid; with few gene copies, two can tie."""
    grid = np.arange(1, 1000) / 1000
    likelihood = np.zeros(len(grid))
    for locus in loci:
        first, second = list_called_alleles(locus[j]), list_called_alleles(locus[k])
        for allele in list_called_alleles(select_complete(locus[i])) if first and second else []:
            if allele in first + second:
                likelihood += np.log(
                    grid * first.count(allele) / len(first) + (1 - grid) * second.count(allele) / len(second)
                )
    if np.ptp(likelihood) < 1e-11:
        return [0.5]
    return [
        {0.001: 0.0, 0.999: 1.0}.get(proportion, proportion)
        for proportion in grid[likelihood > likelihood.max() - 1e-12]
    ]


def list_triples(sample_count):
    return [(i, j, k) for i, j, k in permutations(range(sample_count), 3) if j < k]


def format_name(family, *samples):
    return f"{family}_1_{'.'.join(str(sample + 1) for sample in samples)}"


def compute_naive_microsatellite_statistics(loci, motifs):
    results, samples = {}, range(len(loci[0]))
    for members in [*combinations(samples, 1), *combinations(samples, 2)]:
        pooled = [
            ([a for index in members for a in list_called_alleles(locus[index])], m)
            for locus, m in zip(loci, motifs, strict=True)
        ]
        families = ("NAL", "HET", "VAR") if len(members) == 1 else ("N2P", "H2P", "V2P")
        results[format_name(families[0], *members)] = compute_mean(len(set(a)) for a, _ in pooled if a)
        results[format_name(families[1], *members)] = compute_mean(compute_diversity(a) for a, _ in pooled)
        results[format_name(families[2], *members)] = compute_mean(
            statistics.variance(a) / m**2 for a, m in pooled if len(a) > 1
        )
        if len(members) == 1:
            results[format_name("MGW", *members)] = compute_ratio(
                (len(set(a)), 1 + (max(a) - min(a)) / m) for a, m in pooled if a
            )
    for i, j in combinations(samples, 2):
        pairs = [
            (list_called_alleles(locus[i]), list_called_alleles(locus[j]), m)
            for locus, m in zip(loci, motifs, strict=True)
        ]
        results[format_name("FST", i, j)] = compute_ratio(compute_fst_components(locus[i], locus[j]) for locus in loci)
        results[format_name("LIK", i, j)] = compute_mean(compute_assignment_index(locus, i, j) for locus in loci)
        results[format_name("LIK", j, i)] = compute_mean(compute_assignment_index(locus, j, i) for locus in loci)
        results[format_name("DAS", i, j)] = compute_mean(x == y for a, b, _ in pairs for x, y in product(a, b))
        results[format_name("DM2", i, j)] = compute_mean(
            ((compute_mean(a) - compute_mean(b)) / m) ** 2 for a, b, m in pairs if a and b
        )
    return results | {
        format_name("AML", *triple): estimate_admixture(loci, *triple) for triple in list_triples(len(samples))
    }


def count_differences(one, other):
    return sum(a != b and "N" not in (a, b) for a, b in zip(one, other, strict=True))


def count_segregating_bases(sequences):
    """Return the counts of the bases at each segregating site, by position."""
    counts = {
        index: Counter(base for base in site if base != "N") for index, site in enumerate(zip(*sequences, strict=True))
    }
    return {index: count for index, count in counts.items() if len(count) > 1}


def assign_haplotypes(sequences, impute_unknown=False):
    haplotypes, haplotype_indices = [], []
    for sequence in sequences:
        index = next(
            (index for index, known in enumerate(haplotypes) if count_differences(known, sequence) == 0),
            len(haplotypes),
        )
        if index == len(haplotypes):
            haplotypes.append(sequence)
        elif impute_unknown:
            haplotypes[index] = "".join(
                new if old == "N" else old for old, new in zip(haplotypes[index], sequence, strict=True)
            )
        haplotype_indices.append(index)
    return haplotype_indices


def compute_tajimas_d(sequences):
    n, sites = len(sequences), len(count_segregating_bases(sequences))
    if n < 4 or not sites:
        return 0.0 if n > 1 else None
    a1, a2 = sum(1 / i for i in range(1, n)), sum(1 / i**2 for i in range(1, n))
    b1, b2 = (n + 1) / (3 * (n - 1)), 2 * (n**2 + n + 3) / (9 * n * (n - 1))
    e1, e2 = (b1 - 1 / a1) / a1, (b2 - (n + 2) / (a1 * n) + a2 / a1**2) / (a1**2 + a2)
    return (compute_mean(list_pairwise_differences(sequences)) - sites / a1) / math.sqrt(
        e1 * sites + e2 * sites * (sites - 1)
    )


def list_pairwise_differences(sequences):
    return [count_differences(*pair) for pair in combinations(sequences, 2)]


def convert_to_haplotypes(locus):
    sequences = [sequence for sample in locus for sequence in list_called_alleles(sample)]
    haplotype_indices = dict(zip(sequences, assign_haplotypes(sequences), strict=True))
    return [[tuple(map(haplotype_indices.get, genotype)) for genotype in sample] for sample in locus]


def compute_naive_sequence_statistics(loci):
    results, samples = {}, range(len(loci[0]))
    sequence_loci = [[list_called_alleles(sample) for sample in locus] for locus in loci]
    for i in samples:
        sample_sequences = [locus[i] for locus in sequence_loci]
        minor_counts = [
            [min(count.values()) for count in count_segregating_bases(sequences).values()]
            for sequences in sample_sequences
        ]
        other_sites = [
            {index for j in samples if j != i for index in count_segregating_bases(locus[j])} for locus in sequence_loci
        ]
        results[format_name("NHA", i)] = compute_mean(len(set(assign_haplotypes(s))) for s in sample_sequences if s)
        results[format_name("NSS", i)] = compute_mean(len(count_segregating_bases(s)) for s in sample_sequences if s)
        results[format_name("MPD", i)] = compute_mean(
            compute_mean(list_pairwise_differences(s)) for s in sample_sequences if len(s) > 1
        )
        results[format_name("VPD", i)] = compute_mean(
            statistics.variance(list_pairwise_differences(s)) for s in sample_sequences if len(s) > 2
        )
        results[format_name("DTA", i)] = compute_mean(map(compute_tajimas_d, sample_sequences))
        results[format_name("PSS", i)] = compute_mean(
            len(count_segregating_bases(s).keys() - other)
            for s, other in zip(sample_sequences, other_sites, strict=True)
        )
        results[format_name("MNS", i)] = compute_mean(map(compute_mean, minor_counts))
        results[format_name("VNS", i)] = compute_mean(
            statistics.pvariance(counts) if counts else 0 for counts in minor_counts
        )
    for i, j in combinations(samples, 2):
        pairs = [(locus[i], locus[j]) for locus in sequence_loci]
        differences = [
            (
                list_pairwise_differences(a) + list_pairwise_differences(b),
                [count_differences(*pair) for pair in product(a, b)],
            )
            for a, b in pairs
        ]
        results[format_name("NH2", i, j)] = compute_mean(
            len(set(assign_haplotypes(a + b, impute_unknown=True))) for a, b in pairs if a + b
        )
        results[format_name("NS2", i, j)] = compute_mean(len(count_segregating_bases(a + b)) for a, b in pairs if a + b)
        results[format_name("MP2", i, j)] = compute_mean(compute_mean(w) for w, _ in differences if w)
        results[format_name("MPB", i, j)] = compute_mean(compute_mean(b) for _, b in differences if b)
        results[format_name("HST", i, j)] = compute_ratio(
            (compute_mean(b) - compute_mean(w), compute_mean(b)) for w, b in differences if w and b
        )
    haplotype_loci = [convert_to_haplotypes(locus) for locus in loci]
    return results | {
        format_name("SML", *triple): estimate_admixture(haplotype_loci, *triple)
        for triple in list_triples(len(samples))
    }
