"""Reference implementations of the SNP statistics and spectra, computed per locus from their definitions."""

import statistics
from itertools import combinations


def compute_naive_snp_statistics(loci, pool_sizes=None):
    """``loci[locus][sample]`` is a pair: the count of one allele, and the total count."""
    samples = range(len(loci[0]))
    triples = [t for i, j, k in combinations(samples, 3) for t in ((i, j, k), (j, i, k), (k, i, j))]
    quartets = [q for i, j, k, m in combinations(samples, 4) for q in ((i, j, k, m), (i, k, j, m), (i, m, j, k))]
    results = {}

    def format_name(family, members):
        return f"{family}_{'.'.join(str(member + 1) for member in members)}"

    def add_moments(family, tuples, measure):
        for members in tuples:
            sizes = pool_sizes and [pool_sizes[member] for member in members]
            values = [measure([locus[member] for member in members], sizes) for locus in loci]
            values = [value for value in values if value is not None]
            results[format_name(family + "m", members)] = statistics.fmean(values) if values else 0
            results[format_name(family + "v", members)] = statistics.variance(values) if len(values) > 1 else 0

    for size in range(1, min(5, len(samples))):
        for members in combinations(samples, size):
            frequencies = [{locus[member][0] / locus[member][1] for member in members} for locus in loci]
            results[format_name(f"ML{size}p", members)] = statistics.fmean(
                observed in ({0}, {1}) for observed in frequencies
            )
    add_moments("HW", combinations(samples, 1), compute_gene_diversity)
    add_moments("HB", combinations(samples, 2), lambda counts, _: 1 - compute_identity(*counts))
    add_moments("NEI", combinations(samples, 2), compute_nei_distance)
    add_moments("AML", triples, compute_admixture_proportion)
    add_moments("F3", triples, compute_f3)
    add_moments(
        "F4",
        quartets,
        lambda c, _: (
            (compute_frequency(c[0]) - compute_frequency(c[1])) * (compute_frequency(c[2]) - compute_frequency(c[3]))
        ),
    )
    groups = [(f"FST{size}", members) for size in (2, 3, 4) for members in combinations(samples, size)]
    for family, members in groups + [("FSTG", tuple(samples))] * (len(samples) > 4):
        sizes = pool_sizes and [pool_sizes[member] for member in members]
        components = [compute_fst([locus[member] for member in members], sizes) for locus in loci]
        ratios, members = [a / b for a, b in components if b > 1e-12], members if family != "FSTG" else [-1]
        results[format_name(family + "m", members)] = (
            sum(a for a, _ in components) / sum(b for _, b in components) if ratios else 0
        )
        results[format_name(family + "v", members)] = statistics.variance(ratios) if len(ratios) > 1 else 0
    if len(samples) > 1:
        between = statistics.fmean(results[format_name("HBm", pair)] for pair in combinations(samples, 2))
        for sample in samples:
            results[format_name("FST1m", [sample])] = 1 - results[format_name("HWm", [sample])] / between
            results[format_name("FST1v", [sample])] = results[format_name("HWv", [sample])] / between**2
    return results


def compute_frequency(count):
    return count[0] / count[1]


def compute_identity(first, second):
    return compute_frequency(first) * compute_frequency(second) + (1 - compute_frequency(first)) * (
        1 - compute_frequency(second)
    )


def compute_gene_diversity(counts, sizes):
    ((a, c),) = counts
    homozygosity = (a * (a - 1) + (c - a) * (c - a - 1)) / (c * (c - 1))
    return 1 - ((sizes[0] * homozygosity - 1) / (sizes[0] - 1) if sizes else homozygosity)


def compute_nei_distance(counts, _):
    first, second = counts
    return (
        1 - compute_identity(first, second) / (compute_identity(first, first) * compute_identity(second, second)) ** 0.5
    )


def compute_admixture_proportion(counts, _):
    p, first, second = map(compute_frequency, counts)
    return None if first == second else min(max((p - second) / (first - second), 0), 1)


def compute_f3(counts, sizes):
    (a, c), (p, q, r) = counts[0], map(compute_frequency, counts)
    if not sizes:
        return (p - q) * (p - r) - p * (1 - p) / (c - 1)
    return (sizes[0] * a * (a - 1) / (c * (c - 1)) - p) / (sizes[0] - 1) + q * r - p * q - p * r


def compute_fst(counts, sizes):
    total = sum(w for _, w in counts)
    mean = sum(a for a, _ in counts) / total
    within_squares = 2 * sum(a * (1 - a / w) for a, w in counts)
    among_squares = 2 * sum(w * (a / w - mean) ** 2 for a, w in counts)
    effect_sum, degrees_of_freedom = len(counts), len(counts) - 1
    if sizes:
        effects = [(w + n - 1) / n for (_, w), n in zip(counts, sizes, strict=True)]
        effect_sum, degrees_of_freedom = (
            sum(effects),
            sum(effects) - sum(w * effect for (_, w), effect in zip(counts, effects, strict=True)) / total,
        )
    msi, msp, n_c = (
        within_squares / (total - effect_sum),
        among_squares / degrees_of_freedom,
        (total - sum(w * w for _, w in counts) / total) / degrees_of_freedom,
    )
    return msp - msi, msp + (n_c - 1) * msi


def compute_naive_spectra(loci):
    """Compute the held-out statistics. ``loci[locus][sample]`` is a Counter of alleles."""
    results, samples = {}, range(len(loci[0]))

    def add_mean(family, members, measure):
        values = []
        for locus in (locus for locus in loci if all(locus[member] for member in members)):
            other_alleles = set().union(*(locus[sample] for sample in samples if sample not in members))
            values.append(measure(other_alleles, *(locus[member] for member in members)))
        results[family, members] = statistics.fmean(values) if values else 0

    for single in combinations(samples, 1):
        add_mean("SNG", single, lambda _, c: sum(n == 1 for n in c.values()))
        add_mean("LOW", single, lambda _, c: sum(n / c.total() <= 0.15 for n in c.values()))
        add_mean("MID", single, lambda _, c: sum(0.3 <= n / c.total() <= 0.7 for n in c.values()))
        add_mean("MAJ", single, lambda _, c: max(c.values()) / c.total())
        add_mean("PRA", single, lambda other_alleles, c: len(c.keys() - other_alleles))
    for pair in combinations(samples, 2):
        add_mean("SHA", pair, lambda _, c, d: len(c.keys() & d.keys()))
        add_mean("EXC", pair, lambda other_alleles, c, d: len((c.keys() & d.keys()) - other_alleles))
        add_mean("OVL", pair, lambda _, c, d: sum(min(c[a] / c.total(), d[a] / d.total()) for a in c))
        add_mean("FIX", pair, lambda _, c, d: not c.keys() & d.keys())
    return results
