"""Reading of species and clade tables."""

from support.trait_abc import CLADE_TREE, FIVE_TIP_TABLE

from sewall.formats import read_trees
from sewall.traits.abc_inference.io import read_observations


def test_richness_column_alone_does_not_imply_clades():
    table = FIVE_TIP_TABLE.with_columns(richness=3, mean="size")
    assert [
        read_observations(read_trees(CLADE_TREE), table, trait=name).species_count for name in ("size", "mean")
    ] == [
        5,
        15,
    ]
