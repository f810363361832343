"""Entry point for reading trees from a file or a string, with format detection."""

from collections.abc import Iterator
from pathlib import Path

from sewall.core import InputError, PathLike, compute_fingerprint, format_count
from sewall.data import Phylogeny
from sewall.formats.text import read_text
from sewall.formats.trees.newick import parse_newick
from sewall.formats.trees.nexus import parse_nexus

TreeLike = PathLike | Phylogeny


def read_trees(source: TreeLike) -> list[Phylogeny]:
    """Read all trees of a Newick, NEXUS or SIMMAP file or string.

    >>> read_trees("((A:1,B:1):1,'C c':2);")[0].tip_names
    ('A', 'B', 'C c')
    """
    return list(_iter_trees(source))


def read_tree(source: TreeLike, tree_number: int | None = None) -> Phylogeny:
    """Read the tree with the one-based ``tree_number``. Without it, the source must have exactly one tree."""
    tree_count = 0
    for tree_count, tree in enumerate(_iter_trees(source), 1):
        if tree_count == tree_number:
            return tree
        if tree_count > 1 and tree_number is None:
            raise InputError(
                f"{describe_tree_source(source)} holds several trees. Choose one, as with --tree-number 1."
            )
    if tree_number is not None:
        raise InputError(
            f"{describe_tree_source(source)} holds {format_count(tree_count, 'tree')}, so there is no tree "
            f"{tree_number}."
        )
    return tree


def get_tree_path(source: TreeLike) -> Path | None:
    """Return ``source`` as a path, or None if it is a ``Phylogeny`` or the text of a tree."""
    if isinstance(source, Phylogeny):
        return None
    text = source.strip() if isinstance(source, str) else ""
    is_text = text.startswith(("(", "[", "#")) and "(" in text and text.endswith((";", ")"))
    return None if is_text else Path(source)


def compute_tree_fingerprint(tree: Phylogeny) -> str:
    """Hash the topology, branch lengths, tip names and regimes. Node labels affect no result, and are excluded."""
    return compute_fingerprint(tree.parent, tree.branch_lengths, "\n".join(tree.tip_names), tree.regime_map)


def describe_tree_source(source: TreeLike) -> str:
    """Return the name of ``source`` for error messages."""
    return str(get_tree_path(source) or "The tree")


def _iter_trees(source: TreeLike) -> Iterator[Phylogeny]:
    if isinstance(source, Phylogeny):
        return iter([source])
    text = read_text(path) if (path := get_tree_path(source)) else str(source)
    parse = parse_nexus if text.lstrip()[:6].upper() == "#NEXUS" else parse_newick
    return parse(text, describe_tree_source(source))
