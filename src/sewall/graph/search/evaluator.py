"""Evaluation of candidate moves, until one gives a residual sum of squares below a threshold.

Few moves succeed, so a kernel evaluates many per call. This minimises the time for which the GIL is held.
"""

from typing import NamedTuple

import numpy as np

from sewall.core import Flags, Floats, Ints, matrix_kernel, raise_if_cancelled
from sewall.graph.model.likelihood import FitWorkspace, GraphFitter, optimise_parameters
from sewall.graph.model.moves import ADD, write_moved_graph
from sewall.graph.model.targets import FitTarget
from sewall.graph.model.topology import Graph
from sewall.graph.model.topology_hash import TopologyRules, hash_topology

_SEARCH_TOLERANCE = 1e-3  # convergence tolerance, in units of rss
_CACHE_SIZE = 2**17 - 1  # a prime
_PRODUCTS_PER_CALL = 500_000_000  # first-iteration multiplications per kernel call, which Ctrl-C cannot interrupt


class ScoredGraph(NamedTuple):
    """A fitted graph. Instances sort by residual sum of squares."""

    rss: float
    topology_hash: int
    graph: Graph


class _FitCache(NamedTuple):
    """A direct-mapped cache of fits, indexed by topology hash. An evicted topology is refitted when it recurs."""

    topology_hashes: Ints
    rss_bounds: Floats  # the rss or, if the fit was abandoned, its optimistic estimate
    is_accepted: Flags


class MoveEvaluator:
    """Fits the graphs that moves produce, and caches the results by topology.

    A fit is abandoned once it is not predicted to come within ``rss_margin`` of the threshold.
    """

    def __init__(self, fitter: GraphFitter, rules: TopologyRules, rss_margin: float) -> None:
        self._fitter, self._rules, self._rss_margin = fitter, rules, rss_margin
        self._cache = _FitCache(np.zeros(_CACHE_SIZE, np.int64), np.zeros(_CACHE_SIZE), np.zeros(_CACHE_SIZE, bool))
        self._accepted_graphs: dict[int, ScoredGraph] = {}

    def find_first_below(self, graph: Graph, moves: Floats, rss_threshold: float) -> tuple[int, ScoredGraph] | None:
        """Return the index and result of the first valid move with an rss below ``rss_threshold``, or None.

        Either all ``moves`` add an edge, or none does.
        """
        if not len(moves):
            return None
        moved_graph = Graph.allocate(graph.tip_count, graph.edge_count + int(moves[0, 0] == ADD))
        target, workspace = self._fitter.target, self._fitter.get_workspace(moved_graph.edge_count)
        moves_per_call = max(_PRODUCTS_PER_CALL // (len(target.rows) * workspace.tableau.cross_products.size), 1)
        move_index = 0
        while move_index < len(moves):
            raise_if_cancelled()
            evaluated_count, topology_hash, rss = _evaluate_moves(
                graph,
                moves[move_index : move_index + moves_per_call],
                moved_graph,
                self._rules,
                self._cache,
                target,
                workspace,
                rss_threshold,
                self._rss_margin,
            )
            move_index += evaluated_count
            if topology_hash:
                scored = self._accepted_graphs.setdefault(topology_hash, ScoredGraph(rss, topology_hash, moved_graph))
                if scored.rss < rss_threshold:
                    return move_index - 1, scored
        return None


@matrix_kernel
def _evaluate_moves(
    graph: Graph,
    moves: Floats,
    moved_graph: Graph,
    rules: TopologyRules,
    cache: _FitCache,
    target: FitTarget,
    workspace: FitWorkspace,
    rss_threshold: float,
    rss_margin: float,
) -> tuple[int, int, float]:
    """Evaluate ``moves`` in order, stopping at the first accepted one, whose graph is left in ``moved_graph``.

    Returns the number of moves evaluated, and the topology hash and rss of the accepted graph. The hash is 0 if none is
    accepted.
    """
    for move_index in range(len(moves)):
        is_applicable = write_moved_graph(graph, moves[move_index], moved_graph)
        topology_hash = hash_topology(moved_graph, rules) if is_applicable else 0
        slot = topology_hash % _CACHE_SIZE
        is_cached = cache.topology_hashes[slot] == topology_hash
        if topology_hash == 0 or (is_cached and cache.rss_bounds[slot] >= rss_threshold):
            continue
        if not (is_cached and cache.is_accepted[slot]):
            rss, optimistic_rss = optimise_parameters(
                moved_graph, target, workspace, rss_threshold + rss_margin, _SEARCH_TOLERANCE
            )
            cache.topology_hashes[slot], cache.is_accepted[slot] = topology_hash, rss < rss_threshold
            cache.rss_bounds[slot] = optimistic_rss if optimistic_rss > rss_threshold + rss_margin else rss
        if cache.is_accepted[slot]:
            return move_index + 1, topology_hash, cache.rss_bounds[slot]
    return len(moves), 0, np.inf
