import demes
import numpy as np
import pytest

from sewall.core import InputError
from sewall.history.candidates import GENE_FLOW, MIGRATION, PULSE, SIZE_CHANGE, SPLIT, Candidate, create_flow
from sewall.history.constraints import Constraints, EventPattern
from sewall.history.demography import BranchNames, Demography
from sewall.history.initial_tree import build_initial_tree, propose_initial_values
from sewall.history.moves import (
    Proposal,
    list_additions,
    list_interchanges,
    list_relocations,
    list_removals,
    list_variants,
)
from sewall.history.parameters import CoordinateMap, Parameter
from sewall.scenarios import build_history
from sewall.scenarios.demes_export import build_demes_graph

POPULATIONS = ["A", "B", "C", "D"]
DIVERGENCES = np.array([[1, 1.1, 1.3, 1.6], [1.1, 1, 1.3, 1.6], [1.3, 1.3, 1, 1.6], [1.6, 1.6, 1.6, 1]])


def build_graph(proposal):
    """Return the graph as `demes` resolves it, which rejects events outside the lifetimes of their demes."""
    names = BranchNames.from_populations(POPULATIONS, [proposal.candidate])
    history = build_history(Demography(proposal.candidate, names).build_scenario(), POPULATIONS)
    values = {names.format_parameter(parameter): value for parameter, value in proposal.values.items()}
    return demes.Graph.fromdict(build_demes_graph(history, values, POPULATIONS, ""))


@pytest.mark.parametrize("seed", range(6))
def test_random_moves_give_valid_demes_graphs_at_random_coordinates(seed):
    rng = np.random.default_rng(seed)
    state = propose_initial_values(build_initial_tree(DIVERGENCES, Constraints()), DIVERGENCES, 1e4)
    for _ in range(15):
        additions = [
            item.propose(0, 2)
            for kind in (SIZE_CHANGE, GENE_FLOW)
            for item in list_additions(state, kind, needs_overlap=False)
        ]
        removals = [item for event in state.candidate.events for item in list_removals(state, event)]
        others = (list(move(state)) for move in (list_variants, list_interchanges, list_relocations))
        moves = [additions, additions, additions, removals, *others]
        proposals = moves[rng.integers(len(moves))] or additions
        proposal = proposals[rng.integers(len(proposals))]
        coordinates = CoordinateMap.from_candidate(proposal.candidate, 1e4, {})
        point = coordinates.compute_point(proposal.values) + rng.normal(0, 0.3, len(coordinates.parameters))
        state = Proposal(proposal.candidate, coordinates.compute_values(point := np.clip(point, *coordinates.bounds)))
        np.testing.assert_allclose(coordinates.compute_point(state.values), point)
        graph = build_graph(state)
        assert {deme.name for deme in graph.demes if deme.end_time == 0} == set(POPULATIONS)
        end_times = sorted(deme.end_time for deme in graph.demes if deme.end_time)
        split_times = sorted(state.values[Parameter(SPLIT, clade)] for clade in state.candidate.splits)
        assert end_times == pytest.approx(split_times, abs=1)


def test_gene_flow_is_relocated_to_each_contemporary_neighbour():
    state = propose_initial_values(build_initial_tree(DIVERGENCES, Constraints()), DIVERGENCES, 1e4)
    flow = create_flow(MIGRATION, 4, 1)
    state = next(item for item in list_additions(state, GENE_FLOW) if item.event == flow).propose(0, 5)
    assert [(item.candidate.flows[0].source, item.candidate.flows[0].dest) for item in list_relocations(state)] == [
        (4, 2),
        (4, 3),
    ]


def test_additions_without_effect_leave_sizes_unchanged():
    state = propose_initial_values(build_initial_tree(DIVERGENCES, Constraints()), DIVERGENCES, 1e4)
    state = next(item for item in list_additions(state, SIZE_CHANGE) if item.event.dest == 1).propose(1, 4)
    additions = list_additions(state, SIZE_CHANGE)
    expected, times = build_graph(state), np.linspace(3, 1990, 23)
    for addition in additions:
        actual = build_graph(Proposal(addition.candidate, addition.nulls[-1]))
        assert [actual["A"].size_at(time) for time in times] == [expected["A"].size_at(time) for time in times]
    assert len({expected["A"].size_at(time) for time in times}) > 1


@pytest.mark.parametrize(
    ("require", "forbid", "tree"),
    [
        (None, None, "(((A, B), C), D)"),
        ("clade B+D", None, "((A, C), (B, D))"),
        ("pulse from A to C+D", None, "((A, B), (C, D))"),
        (None, "clade A+B", "(((A, C), B), D)"),
    ],
)
def test_initial_tree_meets_constraints(require, forbid, tree):
    candidate = build_initial_tree(DIVERGENCES, Constraints.parse(require, forbid, POPULATIONS))
    assert BranchNames.from_populations(POPULATIONS, [candidate]).format_tree(candidate) == tree


def test_overlapping_required_clades_are_rejected():
    with pytest.raises(InputError, match="No history"):
        Constraints.parse("clade A+B,clade B+C", None, POPULATIONS)


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("gene flow", [True, True]),
        ("Gene-flow between B and A", [True, True]),
        ("gene flow from B to A", [False, True]),
        ("pulse into B", [True, False]),
        ("migration from A", [False, True]),
        ("gene flow between A and C", [False, False]),
        ("growth in A", [False, False]),
    ],
)
def test_pattern_matches_events(text, expected):
    events = [create_flow(PULSE, 1, 2), create_flow(MIGRATION, 1, 2, is_symmetric=True)]
    assert list(map(EventPattern.parse(text, POPULATIONS, "--forbid").matches, events)) == expected


def test_gene_flow_that_needs_contradictory_orders_of_splits_is_invalid():
    tree = Candidate((1, 2, 3, 4, 8, 12, 15))
    first, second = create_flow(PULSE, 1, 12), create_flow(PULSE, 4, 3)
    assert tree.replace_events(added=[first]).is_valid
    assert not tree.replace_events(added=[first, second]).is_valid
