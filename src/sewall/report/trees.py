"""Rectangular layout of rooted trees, from left to right.

A tree is given by each node's parent and branch length. Children precede their parents, so the root is last.
"""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from sewall.core import Floats, Ints
from sewall.report.style import MUTED_COLOUR

if TYPE_CHECKING:
    from matplotlib.axes import Axes


class TreeLayout(NamedTuple):
    """The coordinates of a tree's nodes."""

    depth: Floats  # (node,): distance from the root
    row: Floats  # (node,): vertical position; tips have the rows 0, 1 and so on
    tips: Ints  # (tip,): the node index of the tip in each row


def compute_tree_layout(parent: Ints, length: Floats) -> TreeLayout:
    """Compute the layout from ``parent`` and ``length``, of shape (node,). The smaller of two sister clades comes
    first.

    >>> compute_tree_layout(np.array([3, 3, 4, 4, -1]), np.array([1.0, 2.0, 1.0, 0.5, 0.0]))
    TreeLayout(depth=array([1.5, 2.5, 1. , 0.5, 0. ]), row=array([1.  , 2.  , 0.  , 1.5 , 0.75]), tips=array([2, 0, 1]))
    """
    children: list[list[int]] = [[] for _ in parent]
    tip_counts, depth, row = np.zeros((3, len(parent)))
    for node, parent_node in enumerate(parent[:-1]):
        tip_counts[node] = max(tip_counts[node], 1)
        tip_counts[parent_node] += tip_counts[node]
        children[parent_node].append(node)
    tips, stack = [], [len(parent) - 1]
    while stack:
        child_nodes = children[node := stack.pop()]
        depth[child_nodes] = depth[node] + length[child_nodes]
        stack += sorted(child_nodes, key=tip_counts.__getitem__)[::-1]
        tips += [] if child_nodes else [node]
    row[tips] = range(len(tips))
    for node, child_nodes in enumerate(children):
        if child_nodes:
            row[node] = (row[child_nodes].min() + row[child_nodes].max()) / 2
    return TreeLayout(depth, row, np.array(tips))


def draw_branches(axes: Axes, parent: Ints, layout: TreeLayout) -> None:
    """Draw the branches on ``axes``, with row 0 at the top."""
    depth, row, parent_nodes = layout.depth, layout.row, parent[:-1]
    gaps = np.full(len(parent_nodes), np.nan)
    x = np.column_stack([depth[parent_nodes], depth[parent_nodes], depth[:-1], gaps])
    y = np.column_stack([row[parent_nodes], row[:-1], row[:-1], gaps])
    axes.plot(x.ravel(), y.ravel(), color=MUTED_COLOUR, linewidth=1.2)
    axes.set(ylim=(len(layout.tips) - 0.5, -0.5), yticks=[])
    axes.spines["left"].set_visible(False)
