"""The power and the size of the test of gene flow."""

import numpy as np
import pytest
from scipy.stats import binom
from support.trait_likelihood import simulate_trait_table

from sewall.demo.lizards import simulate_yule_tree
from sewall.traits import fit


@pytest.mark.parametrize("gene_flow", ["before_split", "after_split"])
def test_gene_flow_is_detected_and_distinguished_from_measurement_error(gene_flow):
    def count_detections(model, replicate_count, **options):
        detection_count = 0
        for seed in range(replicate_count):
            tree = simulate_yule_tree(400, rng := np.random.default_rng(seed), height=6)
            table = simulate_trait_table(tree, model, rng, gene_flow, alpha=0.2, m0=10, c=8, error_variance=0.03)
            result = fit(tree, table, trait="y", models="ou_migration", gene_flow=gene_flow, **options)
            detection_count += result.gene_flow.is_detected
        return detection_count

    assert count_detections("ou", 12) <= binom.isf(0.005, 12, 0.05)
    assert count_detections("ou_migration", 6) >= 4
