"""Population names that contain commas, in the options of a graph."""

import pytest

from sewall.graph.fitting.io import read_constraints
from sewall.graph.inputs.batches import open_locus_stream

POPULATIONS = ["a,b", "c+d", "Hilo, Hawaii", "Hilo", "e"]


@pytest.mark.parametrize(
    ("root", "expected"),
    [
        ("a,b", {0}),
        ("e,a,b,c+d", {0, 1, 4}),
        ('"Hilo, Hawaii",Hilo', {2, 3}),
        ("Hilo, Hawaii", {2}),
        ("Hilo,e", {3, 4}),
    ],
)
def test_root_finds_names_with_commas(root, expected):
    assert read_constraints(POPULATIONS, root, None, None).outgroup == expected


@pytest.mark.parametrize("edges", ["a,b>Hilo, Hawaii,e->a,b", ["a,b>Hilo, Hawaii", 'e>"a,b"']])
def test_known_edges_find_names_with_commas(edges):
    assert list(read_constraints(POPULATIONS, None, edges, None).known_edges) == [(0, 2), (4, 0)]


def test_counts_exclude_population_with_comma_in_name(tmp_path):
    (path := tmp_path / "counts.txt").write_text("a,b c d e\n" + "1,2 3,4 5,6 7,8\n" * 3)
    assert open_locus_stream(path, None, [], [], {"exclude_sites": ["a", "b"]}).populations == ("c", "d", "e")
