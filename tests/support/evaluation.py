"""Small runs of ``selection benchmark`` and ``selection power``, and oracles for their metrics."""

import numpy as np
from sklearn.metrics import roc_auc_score

import sewall

EXPERIMENT_OPTIONS = {
    "snps": 1500,
    "length": 2_000_000,
    "population_size": 100,
    "replicates": 3,
    "generations": 20,
    "targets": 5,
}
_SWEEP_OPTIONS = EXPERIMENT_OPTIONS | {"s": 0.3, "seed": 1, "threads": 1, "report": False}


def run_benchmark(**options):
    return sewall.selection.benchmark(**_SWEEP_OPTIONS | {"sets": 3, "tests": "cmh"} | options)


def run_power(**options):
    return sewall.selection.power(**_SWEEP_OPTIONS | {"sets": 2} | options)


def compute_reference_partial_auc(score, is_target):
    """Return scikit-learn's partial AUC up to a false-positive rate of 0.01, without McClish's standardisation."""
    random_area = 0.01**2 / 2
    return random_area + (2 * roc_auc_score(is_target, score, max_fpr=0.01) - 1) * (0.01 - random_area)


def score_change(counts, design):
    """A custom test: the absolute change in mean allele frequency."""
    frequency, generation = counts.carried / counts.coverage, design["generation"].to_numpy()
    return np.abs(frequency[:, generation == 20].mean(axis=1) - frequency[:, generation == 0].mean(axis=1))
