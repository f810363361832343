"""Evolve-and-resequence experiments of unlinked SNPs, simulated with NumPy alone, and helpers to scan them."""

import numpy as np
import polars as pl

import sewall
from sewall.data import TimeSeries

PEER_NE = {"sim_sweep_subset": 558, "dmel_hot": 187, "dsim_barghi": 300}  # given to the peers, by reference data set


def simulate_drift(rng, initial_frequencies, generations, *, copy_count=600, s=0.0):
    """Return the frequencies in each of ``generations``. Each copy of the allele has the fitness sqrt(1 + s)."""
    frequency = initial_frequencies
    trajectory = []
    fitness = np.sqrt(1 + np.asarray(s))
    for generation in range(max(generations) + 1):
        if generation in generations:
            trajectory.append(frequency)
        selected_frequency = (frequency * fitness / (frequency * fitness + 1 - frequency)).clip(max=1)
        frequency = rng.binomial(copy_count, selected_frequency) / copy_count
    return trajectory


def simulate_reads(rng, frequency, *, depth=50, pool_copies=200, depth_shape=5):
    """Return one pool's allele counts and coverage. Expected coverage is gamma-distributed with mean ``depth``."""
    coverage = rng.poisson(rng.gamma(depth_shape, depth / depth_shape, len(frequency)))
    return rng.binomial(coverage, rng.binomial(pool_copies, frequency) / pool_copies), coverage


def simulate_experiment(
    rng,
    initial_frequencies,
    *,
    replicate_count=3,
    generations=(0, 10, 20),
    shared_founder=False,
    treatments=None,
    copy_count=600,
    **read_options,
):
    """Return counts and their design. ``treatments`` maps names to s; ``read_options`` go to ``simulate_reads``."""
    rows, samples = [], []
    if shared_founder:
        rows.append(("base", None, None, 0))
        samples.append(simulate_reads(rng, initial_frequencies, **read_options))
    for treatment, s in (treatments or {None: 0.0}).items():
        for replicate in range(1, replicate_count + 1):
            trajectory = simulate_drift(rng, initial_frequencies, generations, copy_count=copy_count, s=s)
            for generation, frequency in zip(generations, trajectory, strict=True):
                if generation or not shared_founder:
                    rows.append((f"{treatment or 'R'}{replicate}F{generation}", treatment, str(replicate), generation))
                    samples.append(simulate_reads(rng, frequency, **read_options))
    schema = {"sample": pl.String, "treatment": pl.String, "replicate": pl.String, "generation": pl.Int64}
    pool_size = read_options.get("pool_copies", 200) // 2
    design = pl.DataFrame(rows, schema, orient="row").with_columns(pool_individuals=pool_size)
    return build_counts(*np.transpose(samples, (1, 2, 0))), design if treatments else design.drop("treatment")


def build_counts(allele_counts, coverage, chrom="2L"):
    """Return a ``TimeSeries`` of SNPs 100 bases apart, from counts of shape (SNP, sample)."""
    sites = pl.DataFrame({"pos": 100 * np.arange(1, len(allele_counts) + 1)})
    sites = sites.select(
        chrom=pl.lit(chrom) if isinstance(chrom, str) else pl.Series(chrom),
        pos="pos",
        allele=pl.lit("A"),
        other=pl.lit("T"),
    )
    return TimeSeries(sites=sites, carried=np.array(allele_counts, np.int32), coverage=np.array(coverage, np.int32))


def format_sync(counts, sample_names=()):
    """Return ``counts`` as the text of a sync file, with a header if there are ``sample_names``."""
    lines = ["\t".join(["#chr", "pos", "ref", *sample_names])] if len(sample_names) else []
    for (chrom, pos, *_), allele_counts, coverage in zip(
        counts.sites.rows(), counts.carried, counts.coverage, strict=True
    ):
        fields = (f"{count}:{depth - count}:0:0:0:0" for count, depth in zip(allele_counts, coverage, strict=True))
        lines.append("\t".join([chrom, str(pos), "A", *fields]))
    return "\n".join(lines) + "\n"


def run_scan(counts, design, **options):
    """Call ``sewall.selection.scan``, by default with one thread."""
    return sewall.selection.scan(counts, design=design, **{"threads": 1} | options)


def read_peer_table(directory, name):
    """Read the table ``name``, which may be compressed, from a directory of reference data."""
    return pl.read_csv(next(directory.glob(f"{name}.tsv*")), separator="\t", null_values="NA", infer_schema_length=None)
