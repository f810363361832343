"""Reading, writing and pruning trees."""

import dendropy
import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from sewall.core.errors import InputError
from sewall.formats import format_newick, format_population_tree, format_subtree
from sewall.formats.trees.reader import read_tree, read_trees
from sewall.traits.regimes import assign_clade_regimes

BRANCH_LENGTHS = st.sampled_from([0.0, 0.25, 1.0, 3.5])
TOPOLOGIES = st.recursive(
    st.none(), lambda subtrees: st.lists(st.tuples(subtrees, BRANCH_LENGTHS), min_size=1, max_size=3), max_leaves=12
)


def format_topology(topology):
    names = iter(range(1000))

    def format_clade(children):
        return (
            f"({','.join(f'{format_clade(child)}:{length}' for child, length in children)})"
            if children
            else f"t{next(names)}"
        )

    return format_clade([(topology, 1.0), (None, 1.0), (None, 0.5)]) + ";"


def compute_distances(tree):
    return {
        (first, second): tree.depth[first_node]
        + tree.depth[second_node]
        - 2 * tree.depth[tree.find_common_ancestor([first_node, second_node])]
        for first, first_node in zip(tree.tip_names, tree.tips, strict=True)
        for second, second_node in zip(tree.tip_names, tree.tips, strict=True)
    }


def get_tip_depths(tree):
    return dict(zip(tree.tip_names, tree.depth[tree.tips].tolist(), strict=True))


@given(TOPOLOGIES, st.randoms())
def test_tip_distances_match_dendropy_after_writing_and_pruning(topology, random):
    tree = read_tree(format_topology(topology))
    dendropy_tree = dendropy.Tree.get(data=format_topology(topology), schema="newick")
    matrix, taxa = dendropy_tree.phylogenetic_distance_matrix(), dendropy_tree.taxon_namespace
    expected = {(first.label, second.label): matrix.distance(first, second) for first in taxa for second in taxa}
    assert compute_distances(tree) == compute_distances(read_tree(format_newick(tree))) == expected
    retained_names = random.sample(tree.tip_names, random.randint(2, len(tree.tip_names)))
    pruned = tree.prune(np.isin(tree.tip_names, retained_names))
    assert compute_distances(pruned) == {
        pair: length for pair, length in expected.items() if set(pair) <= set(retained_names)
    }
    assert not (pruned.child_counts == 1).any()
    assert pruned.branch_lengths[1:][pruned.child_counts[1:] > 0].all()


@pytest.mark.parametrize(
    "text",
    [
        "(('it''s (a) [b]':2,B:1.5):1,C:1e0);",
        '[&R] ( ( "it\'s (a) [b]" : 2 ,\r\n B[&x={1,2},y=[nested]]:[&rate=1]1.\r\n5 )0.98:1 , C:1)root:7',
        "\ufeff#nexus\n[it's; a comment]\nbegin trees;\n translate 1 'it''s (a) [b]',\n 2 B, 3 C;\n"
        "TREE * 'a=b' [&lnP=-1] = [&R] ((1:2,2:1.5):1,3:1);\nend;",
        "#NEXUS\nbegin taxa; taxlabels 'it''s (a) [b]' B C; end;\nbegin trees; tree t=((1:2,B:1.5):1,3:1); end;",
    ],
)
def test_read_tree_accepts_dialects(tmp_path, text):
    (path := tmp_path / "tree").write_bytes(text.encode())
    assert get_tip_depths(read_tree(path)) == {"it's (a) [b]": 3, "B": 2.5, "C": 1}
    assert get_tip_depths(read_tree(format_newick(read_tree(path)))) == get_tip_depths(read_tree(path))


def test_read_tree_requires_number_for_several_trees():
    text = "(A:1,B:1);\n(A:2,B:2);"
    assert [tree.height for tree in read_trees(text)] == [1, 2]
    assert read_tree(text, 2).height == 2
    for tree_number, message in {None: "several trees", 3: "no tree 3"}.items():
        with pytest.raises(InputError, match=message):
            read_tree(text, tree_number)


def test_caterpillar_tree_of_100_000_tips_round_trips():
    text = (
        "(" * 99_999
        + "t:1.0"
        + "".join(f",t{tip_index}:{tip_index + 1.0}):1.0" for tip_index in range(99_999))[:-4]
        + ";\n"
    )
    tree = read_tree(text)
    assert (len(tree.tip_names), set(get_tip_depths(tree).values())) == (100_000, {99_999})
    assert format_newick(tree) == text


def test_regime_segments_are_ordered_from_root_and_survive_pruning():
    tree = read_tree("((A:{c,1:b,2},B:{d,1}):{b,0.5:a,1},C:{a,4});")
    assert get_tip_depths(tree) == {"A": 4.5, "B": 2.5, "C": 4}
    assert format_newick(pruned := tree.prune(np.array([1, 0, 1]) > 0)) == "(A:{c,1.0:b,2.0:b,0.5:a,1.0},C:{a,4.0});\n"
    assert pruned.regime_map.regimes == ("a", "b", "c")


def test_simmap_versions_give_same_regime_map():
    simmap_1_0 = "((A:{c,1:b,2},B:{d,1}):{b,0.5:a,1},C:{a,4});"
    simmap_1_5 = "((A:[&map={c,1,b}]3,B: [&MAP={d}] 1):[&map={b,0.5,a}]1.5,C[note]:[&map={a,4.000001,b}]4)[&map={a}];"
    for text in (simmap_1_5, f"#NEXUS\nbegin trees; tree * t = [&R] {simmap_1_5} end;"):
        assert format_newick(read_tree(text)) == format_newick(read_tree(simmap_1_0)).replace("4.0", "4.000001")
        assert get_tip_depths(read_tree(text)) == get_tip_depths(read_tree(simmap_1_0))


def test_clade_regimes_include_stem_and_may_be_nested():
    tree = assign_clade_regimes(read_tree("(((A:1,B:1):1,C:2)out:1,D:3);"), "in=A+B, out")
    assert format_newick(tree) == "(((A:{in,1.0},B:{in,1.0}):{in,1.0},C:{out,2.0})out:{out,1.0},D:{background,3.0});\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("((A:1,B:1):1,A:2);", "duplicate tips, 'A'"),
        ("((A:1,\nB):1,C:2);", "line 2: the length of the branch to 'B' is missing"),
        ("((A:1,B:1),C:2);", "the clade that ends with 'B' is missing"),
        ("((A:1,B:-0.1):1,C:2);", "'B' is '-0.1', which is negative"),
        ("((A:1,B:nan):1,C:2);", "not a finite number"),
        ("((A:1,B:1):1,C:2;", "before the tree's brackets are closed"),
        ("((A:1,B:1):1,C:2));", "after the tree's brackets are closed"),
        ("((A:1,B(x):1):1,C:2);", "where a comma"),
        ("((A:1,5,B:1,5):1,C:2);", "'5' is missing"),
        ("((A:1,:1):1,C:2);", "tip 2 has no name"),
        ("((A:1,B:1)[:1,C:2);", "never closes"),
        ("(A:{a,1},B:1);", "only some branches"),
        ("(A:[&map={a,2,b}]1,B:[&map={a}]1);", "the map of the branch to 'A' does not fit"),
        ("(A:[&map={a,1}]1,B:[&map={a}]1);", "each regime but the last"),
        ("species,size\nA,1", "where a tree should open"),
        ("", "no complete Newick tree"),
        ("#NEXUS\nbegin data; end;", "without a tree"),
        ("#NEXUS\nbegin trees; translate 1 A\n2 B; tree t = (1:1,2:1);", "translate table"),
    ],
)
def test_invalid_tree_is_reported(tmp_path, text, message):
    (path := tmp_path / "tree").write_text(text)
    with pytest.raises(InputError, match=message):
        read_tree(path)


@pytest.mark.reference
@pytest.mark.parametrize("name", ["beast_mcc.tree", "mrbayes_consensus.tre"])
def test_nexus_tip_depths_match_ape(reference, name):
    path = reference / "traits" / "nexus" / name
    ape_tips = pl.read_csv(path.with_suffix(".tips.tsv"), separator="\t")
    assert get_tip_depths(read_tree(path)) == pytest.approx(
        dict(zip(ape_tips[:, 0], ape_tips["depth"], strict=True)), rel=1e-9
    )


@pytest.mark.parametrize("end", [";", ""])
def test_node_limit_applies_to_each_tree(monkeypatch, end):
    monkeypatch.setattr("sewall.formats.trees.newick.MAX_NODE_COUNT", 5)
    assert len(read_trees(f"((A:1,B:1):1,C:2);((A:1,C:1):1,B:2){end}")) == 2
    with pytest.raises(InputError, match="found 6 nodes in one tree"):
        read_trees(f"((A:1,B:1):1,C:2);((A:1,C:1):1,B:2,D:2){end}")
    with pytest.raises(InputError, match="found 6 nodes or more"):
        read_trees(f"(('A;':1,C:1):1,B:2,D:2){end}")


POPULATION_NAMES = ["site_1", "L'Île (nord)", "a=b", "Sud-2.1"]


def test_format_population_tree_preserves_names_and_distances_in_dendropy():
    text = format_population_tree(np.array([4, 4, 5, 5, 6, 6, -1]), np.arange(1.0, 8), POPULATION_NAMES)
    leaves = dendropy.Tree.get(data=text, schema="newick").leaf_nodes()
    actual_depths = {leaf.taxon.label: leaf.distance_from_root() for leaf in leaves}
    assert actual_depths == dict(zip(POPULATION_NAMES, [6, 7, 9, 10], strict=True))


def test_format_subtree_follows_child_order_and_ends_with_branch_or_semicolon():
    children, lengths, labels = [[], [], [], [1, 0], [3, 2]], np.array([1, 1 / 3, 2e-7, 4, 0]), ["a_1", "b", "c"]
    actual = [format_subtree(node, children, lengths, labels, is_root=node == 4) for node in (2, 3, 4)]
    assert actual == ["c:2e-07", "(b:0.333333,a_1:1):4", "((b:0.333333,a_1:1):4,c:2e-07);"]
