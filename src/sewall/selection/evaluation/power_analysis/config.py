"""The grid of candidate designs, and its grouping into experiments to simulate."""

import itertools
import math
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import NamedTuple

from sewall.core import validate_integer_range, validate_limit
from sewall.selection.simulation.config import MAX_GENERATIONS, Protocol

MAX_DESIGNS = 2000
# Option names, stored settings and table columns, in the order of the fields of ``CandidateDesign``.
DESIGN_FACTORS = ("replicates", "population_size", "generations", "time_points", "coverage")


class CandidateDesign(NamedTuple):
    """One combination of values of the ``DESIGN_FACTORS``."""

    replicate_count: int
    population_size: int
    generation_count: int
    time_point_count: int
    coverage: int

    @property
    def sampled_generations(self) -> list[int]:
        """The sequenced generations, evenly spaced from 0 to ``generation_count``."""
        interval_count = self.time_point_count - 1
        return [index * self.generation_count // interval_count for index in range(self.time_point_count)]


def group_designs(grid: Mapping[str, Sequence[int]], protocol: Protocol) -> dict[Protocol, list[CandidateDesign]]:
    """Expand ``grid`` (values by design factor), and return the designs by the protocol that includes them.

    Designs with equal population size and coverage are subsets of one experiment, which is simulated once.
    ``protocol`` supplies the other parameters, and the largest number of replicates.
    """
    validate_limit("The grid", math.prod(map(len, grid.values())), MAX_DESIGNS, "designs")
    for time_point_count in grid["time_points"]:
        validate_integer_range("The number of time points", time_point_count, 2, MAX_GENERATIONS + 1)
    designs = itertools.starmap(CandidateDesign, itertools.product(*(grid[factor] for factor in DESIGN_FACTORS)))
    # A generation is sequenced at most once, which can make two designs equal.
    unique_designs = dict.fromkeys(
        design._replace(time_point_count=min(design.time_point_count, design.generation_count + 1))
        for design in designs
    )
    generations = tuple(sorted({generation for design in unique_designs for generation in design.sampled_generations}))
    return {
        replace(protocol, population_size=size, coverage=coverage, generations=generations): [
            design for design in unique_designs if (design.population_size, design.coverage) == (size, coverage)
        ]
        for size, coverage in itertools.product(grid["population_size"], grid["coverage"])
    }
