"""Fixtures of the route tests."""

import pytest
from support.builders import build_blank_genotypes
from support.invasions import build_founded_deme, simulate_genotypes


@pytest.fixture(scope="session")
def seven_sites():
    """Genotypes and first records of seven sites, of which G is a mixture of C and F, and E is a second sample of D."""
    introduced = {
        "C": build_founded_deme(80, 8, "A"),
        "D": build_founded_deme(80, 8, "B"),
        "E": build_founded_deme(5, 20_000, "D"),
        "F": build_founded_deme(40, 8, "D"),
    }
    data = simulate_genotypes(
        introduced | {"G": build_founded_deme(20, 20, "C", "F")}, build_blank_genotypes([12] * 7, "A" * 60), "ABCDEFG"
    )
    return data, {"A": None, "B": None, "C": 1981, "D": 1981, "E": 1981, "F": 2001, "G": 2010}
