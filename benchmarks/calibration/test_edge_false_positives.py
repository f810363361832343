"""The rate at which cross-validation adds an edge to a tree."""

import numpy as np
from support.graph_counts import write_graph_counts

import sewall


def test_false_positive_rate_is_low_with_linkage(tmp_path):
    paths = (
        write_graph_counts(tmp_path / "tree.txt", seed, snp_count=1500, repeat_count=1 + 5 * (seed % 2))
        for seed in range(40)
    )
    edge_counts = [sewall.graph.fit(path, root="Out", max_edges=2, replicates=0, seed=0).chosen_edges for path in paths]
    assert np.count_nonzero(edge_counts) <= 4
