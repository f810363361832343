"""Fitted graphs, singly and as the series that one search returns."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

from sewall.core import Floats
from sewall.graph.edge_criteria.criteria import compute_variance_explained
from sewall.graph.model.likelihood import GraphFitter
from sewall.graph.model.observed import ObservedCovariance
from sewall.graph.model.topology import Graph


class WeightEstimates(NamedTuple):
    """Jackknife means and standard errors of a graph's migration weights."""

    mean: Floats  # (edge,)
    standard_error: Floats


@dataclass(frozen=True, eq=False)
class GraphFit:
    """A graph with its expected covariance and log-likelihood."""

    graph: Graph
    covariance: Floats  # (population, population): expected under the graph
    log_likelihood: float
    max_ancestry: Floats  # (node,): maximum over populations of the ancestry fraction through the segment above
    jackknife: WeightEstimates | None = None

    @classmethod
    def from_graph(cls, graph: Graph, fitter: GraphFitter) -> Self:
        """Evaluate ``graph`` at its current parameters."""
        covariance = fitter.compute_covariance(graph)
        max_ancestry = fitter.compute_ancestry(graph).max(axis=1) * graph.compute_parent_weights()
        return cls(graph, covariance, fitter.target.compute_log_likelihood(covariance), max_ancestry)


@dataclass(frozen=True, eq=False)
class FitSeries:
    """The best graphs of one search, by edge count."""

    observed: ObservedCovariance
    fits: dict[int, GraphFit]

    @classmethod
    def from_graphs(cls, observed: ObservedCovariance, graphs: Sequence[Graph]) -> Self:
        fitter = GraphFitter(observed.target)
        return cls(observed, {graph.edge_count: GraphFit.from_graph(graph, fitter) for graph in graphs})

    def compute_variance_explained(self, edge_count: int) -> float:
        return compute_variance_explained(self.observed.covariance, self.fits[edge_count].covariance)
