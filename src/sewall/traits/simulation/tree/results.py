"""The result of ``sewall traits simulate`` on a tree."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sewall.core import (
    FileContent,
    Floats,
)
from sewall.formats import format_newick
from sewall.report import Result, figure, format_tsv, table
from sewall.traits.likelihood import plots
from sewall.traits.models.gaussian import (
    GaussianTree,
)
from sewall.traits.models.migration import propagate_increments
from sewall.traits.models.processes import GaussianProcess
from sewall.traits.tip_data import TipData

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TreeSimulation(Result):
    """A trait simulated on a given tree. The tables are ``traits`` and ``moments``."""

    process: GaussianProcess
    parameters: dict[str, float]
    gaussian_tree: GaussianTree
    node_values: Floats  # (node,): of the first replicate
    values: Floats  # (replicate, tip)

    @property
    def traits(self) -> pl.DataFrame:
        """The tip values, with one column per replicate: ``trait``, ``trait_2`` and so on."""
        names = ["trait", *(f"trait_{replicate}" for replicate in range(2, len(self.values) + 1))]
        return pl.DataFrame(
            {"species": self.gaussian_tree.tree.tip_names, **dict(zip(names, self.values, strict=True))}
        )

    @property
    @table("moments")
    def moments(self) -> pl.DataFrame:
        """The exact mean and variance of each tip and, for several replicates, the simulated ones."""
        tree, variances = self.gaussian_tree.tree, self.gaussian_tree.q[None].copy()
        propagate_increments(tree.parent, self.gaussian_tree.f**2, variances)
        columns = {"species": tree.tip_names, "expected_mean": self.gaussian_tree.mean[tree.tips]}
        columns |= {"expected_variance": variances[0, tree.tips]}
        if len(self.values) > 1:
            columns |= {"simulated_mean": self.values.mean(axis=0), "simulated_variance": self.values.var(0, ddof=1)}
        return pl.DataFrame(columns)

    @property
    def _node_states(self) -> plots.NodeStates:
        tip_data = TipData(tree=self.gaussian_tree.tree, trait="trait", values=self.values[0])
        return plots.subsample_node_states(tip_data, self.node_values, np.zeros_like(self.node_values))

    @figure("tree")
    def plot_tree(self) -> Figure:
        """Plot the tree, coloured by the first replicate's trait."""
        return plots.plot_tree(self._node_states)

    @figure("traitgram")
    def plot_traitgram(self) -> Figure:
        """Plot the first replicate's trait against time."""
        return plots.plot_traitgram(self._node_states)

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        yield "tree.nwk", format_newick(self.gaussian_tree.tree).encode()
        yield "traits.csv", format_tsv(self.traits, separator=",")

    def to_dict(self) -> dict[str, Any]:
        return {"headline": self.summary()[0], "parameters": self.parameters}
