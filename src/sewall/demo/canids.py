"""Demo data for ``sewall graph``: allele counts simulated on an admixture graph, in TreeMix format."""

from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np

from sewall.core import Ints, PathLike, create_generator
from sewall.demo.io import write_demo_files

# For each node, in topological order: the admixture proportions of its sources, and the drift on its branch.
AdmixtureGraphSpec = Mapping[str, tuple[Mapping[str, float], float]]

OUTGROUP = "Jackal"
TRUE_EDGES = "Village dog into Iberian wolf (0.25); Arctic wolf into Husky (0.15)"

_CANID_GRAPH: AdmixtureGraphSpec = {
    "Jackal": ({"root": 1}, 0.08),
    "canids": ({"root": 1}, 0.05),
    "wolves": ({"canids": 1}, 0.03),
    "western": ({"wolves": 1}, 0.02),
    "eastern": ({"wolves": 1}, 0.015),
    "arctic": ({"eastern": 1}, 0.03),
    "dogs": ({"canids": 1}, 0.05),
    "breeds": ({"dogs": 1}, 0.02),
    "sledge": ({"breeds": 1}, 0.02),
    "european": ({"breeds": 1}, 0.03),
    "village": ({"dogs": 1}, 0.02),
    "Italian_wolf": ({"western": 1}, 0.05),
    "Iberian_wolf": ({"western": 0.75, "village": 0.25}, 0.03),
    "Mongolian_wolf": ({"eastern": 1}, 0.02),
    "Arctic_wolf": ({"arctic": 1}, 0.02),
    "Village_dog": ({"village": 1}, 0.01),
    "Husky": ({"sledge": 0.85, "arctic": 0.15}, 0.03),
    "Samoyed": ({"sledge": 1}, 0.04),
    "Boxer": ({"european": 1}, 0.07),
    "Poodle": ({"european": 1}, 0.04),
}
_SNP_COUNT, _COPY_COUNT = 30_000, 20


def write_canids(output_directory: PathLike, *, force: bool = False) -> Path:
    """Write the deterministic allele counts to ``output_directory``, and return the file's path."""
    names = [name for name in _CANID_GRAPH if name[0].isupper()]
    rng = create_generator(0, "demo graph")
    allele_counts = simulate_allele_counts(_CANID_GRAPH, names, _SNP_COUNT, _COPY_COUNT, rng)
    path = Path(output_directory, "canids.treemix")
    write_demo_files({path: format_treemix_counts(names, allele_counts, _COPY_COUNT)}, force=force)
    return path


def simulate_allele_counts(
    graph: AdmixtureGraphSpec, sampled_names: Sequence[str], snp_count: int, copy_count: int, rng: np.random.Generator
) -> Ints:
    """Return allele counts of shape (SNP, population) in samples of ``copy_count`` gene copies.

    Each branch of ``graph`` is simulated as four Wright-Fisher generations.
    """
    frequencies = {"root": rng.beta(0.6, 0.6, snp_count)}
    for node, (sources, drift) in graph.items():
        frequencies[node] = np.clip(
            sum(proportion * frequencies[source] for source, proportion in sources.items()), 0, 1
        )
        for _ in range(4):
            frequencies[node] = rng.binomial(population_size := round(4 / drift), frequencies[node]) / population_size
    return rng.binomial(copy_count, np.column_stack([frequencies[name] for name in sampled_names]))


def format_treemix_counts(names: Sequence[str], allele_counts: Ints, copy_count: int) -> str:
    """Format ``allele_counts`` of shape (SNP, population), out of ``copy_count`` gene copies, as TreeMix input."""
    cells = np.array([f"{count},{copy_count - count}" for count in range(copy_count + 1)], dtype=object)
    return "".join(f"{' '.join(row)}\n" for row in (names, *cells[allele_counts].tolist()))
