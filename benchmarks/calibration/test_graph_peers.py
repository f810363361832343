"""The search and the fit on TreeMix's large cases."""

import pytest
from support.reference_data import require_reference_directory
from support.treemix_reference import assert_fit_recovers_serial_founder_edges, assert_search_matches_or_exceeds_treemix

pytestmark = pytest.mark.reference


@pytest.mark.parametrize(("case", "root"), [("hgdp38", "Mozabite"), ("serial20_m5", "pop1"), ("serial20_m8", "pop1")])
def test_search_matches_or_exceeds_treemix_likelihood(case, root):
    assert_search_matches_or_exceeds_treemix(require_reference_directory(), case, root)


@pytest.mark.parametrize("edge_count", [3, 5, 8])
def test_fit_recovers_edges_of_serial_founder_simulations(edge_count):
    assert_fit_recovers_serial_founder_edges(require_reference_directory(), edge_count)
