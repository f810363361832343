"""Descriptions of a graph's branches and edges by the names of the populations that descend from them."""

from collections.abc import Iterable, Sequence

from sewall.core import format_list, quote_name
from sewall.graph.model.topology import Clade, Graph

_MAX_NAMED_POPULATIONS = 4


def describe_branch(graph: Graph, clade: Clade, populations: Sequence[str]) -> str:
    """Name the branch above ``clade``. A large clade is named by one population from each side of its basal split."""
    if len(clade) <= _MAX_NAMED_POPULATIONS:
        return ("the ancestor of " if len(clade) > 1 else "") + format_list(
            quote_name(populations[tip]) for tip in sorted(clade)
        )
    representatives = sorted(min(graph.clades[child]) for child in graph.children[graph.clades.index(clade)])
    names = format_list(quote_name(populations[tip]) for tip in representatives)
    return f"the ancestor of {names} ({len(clade)} populations)"


def describe_edges(graph: Graph, edges: Iterable[tuple[Clade, Clade]], populations: Sequence[str]) -> str:
    """Name each pair of a source clade and a recipient clade, as in "A into B; C into D"."""
    return "; ".join(" into ".join(describe_branch(graph, clade, populations) for clade in edge) for edge in edges)


def describe_differences(graph: Graph, other_graph: Graph, populations: Sequence[str]) -> str:
    """Name the edges of ``graph`` that ``other_graph`` lacks or, if there are none, the clades that it lacks."""
    if edges := [edge for edge in graph.list_edge_clades() if edge not in other_graph.list_edge_clades()]:
        return describe_edges(graph, edges, populations)
    clades = [clade for clade in graph.clades[: graph.root] if clade not in other_graph.clades]
    return "; ".join(describe_branch(graph, clade, populations) for clade in clades)
