"""Builders and a generation-by-generation simulator for the tests of the model-based selection methods."""

import itertools
import math

import numpy as np
import polars as pl
from support.pooled import read_peer_table

from sewall.formats import read_counts
from sewall.selection.experiment import Experiment
from sewall.selection.methods import bbgp, clear, lls, slattice, wfabc

METHOD_MODULES = {"lls": lls, "bbgp": bbgp, "slattice": slattice, "wfabc": wfabc, "clear": clear}
GENERATIONS = list(range(0, 61, 10))


def build_experiment(
    generations_by_line, copy_count=300.0, pool_copies=math.inf, *, shared_founder=False, columns=None, **options
):
    """Build an ``Experiment``. ``columns`` gives each line's columns; by default they are consecutive."""
    grid = np.full((2, len(generations_by_line), max(map(len, generations_by_line))), -1)
    column_counter = itertools.count(int(shared_founder))
    for line, generations in enumerate(generations_by_line):
        new_columns = (
            [0 if shared_founder and point == 0 else next(column_counter) for point in range(len(generations))]
            if not columns
            else None
        )
        grid[:, line, : len(generations)] = new_columns or columns[line], generations
    column_pool_copies = np.full(grid[0].max() + 1, float(pool_copies))
    drift_copies = np.full(len(generations_by_line), copy_count, dtype=float)
    return Experiment(
        grid[0],
        grid[1],
        np.array([len(generations) for generations in generations_by_line]),
        column_pool_copies,
        drift_copies,
        **options,
    )


def compute_selected_frequency(p, s, h=0.5, ploidy=2):
    q = 1 - p
    if ploidy == 1:
        return (1 + s) * p / ((1 + s) * p + q)
    return ((1 + s) * p * p + (1 + h * s) * p * q) / ((1 + s) * p * p + 2 * (1 + h * s) * p * q + q * q)


def simulate_counts(experiment, initial_frequencies, s=0.0, h=0.5, depth=80, seed=1):
    """Return allele counts and coverage of shape (SNP, column), by binomial sampling in every generation."""
    rng = np.random.default_rng(seed)
    coverage = np.broadcast_to(depth, (len(initial_frequencies), len(experiment.pool_copies))).astype(np.int32)
    allele_counts = np.zeros_like(coverage)
    for line, copy_count in enumerate(experiment.drift_copies):
        p, generation = np.asarray(initial_frequencies), 0
        for point in range(experiment.time_point_counts[line]):
            column = experiment.columns[line, point]
            while generation < experiment.generations[line, point]:
                p = np.clip(compute_selected_frequency(p, s, h, experiment.ploidy), 0, 1)
                generation += 1
                p = rng.binomial(int(copy_count), p) / copy_count if copy_count < math.inf else p
            pool_copies = experiment.pool_copies[column]
            pooled = rng.binomial(int(pool_copies), p) / pool_copies if pool_copies < math.inf else p
            allele_counts[:, column] = rng.binomial(coverage[:, column], pooled)
    return allele_counts, coverage


def make_frequencies(snp_count, low=0.1, high=0.9):
    return np.linspace(low, high, snp_count)


def score_snps(name, experiment, allele_counts, coverage):
    is_single_line = name in ("slattice", "wfabc")
    scorer = METHOD_MODULES[name].build_scorer(experiment.select_line(0) if is_single_line else experiment, 1)
    return scorer(allele_counts, coverage)


def load_peer_case(reference, dataset_name, peer_name, copy_count):
    """Return the experiment, the minor allele counts and coverage at the SNPs of a peer's table, and that table."""
    directory = reference / "selection" / dataset_name
    if (directory / "design.tsv").exists():
        design = pl.read_csv(directory / "design.tsv", separator="\t")
    else:
        pairs = (directory / "counts.sync.pops").read_text(encoding="utf-8").splitlines()[-1].split()
        design = pl.DataFrame([list(map(int, p.split(","))) for p in pairs], ["generation", "replicate"], orient="row")
    design = design.with_row_index().sort("replicate", "generation").group_by("replicate", maintain_order=True).all()
    series = read_counts(next(path for path in directory.glob("counts.sync*") if path.suffix != ".pops"))
    expected = read_peer_table(directory, peer_name)
    expected = series.sites.with_row_index().cast({"chrom": pl.String}).join(expected, on=["chrom", "pos"])
    series = series.take(expected["index"].to_numpy())
    experiment = build_experiment(design["generation"].to_list(), copy_count, columns=design["index"].to_list())
    return experiment, series.carried, series.coverage, expected
