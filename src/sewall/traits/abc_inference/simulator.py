"""The ABC simulator of trait models: from parameter values, through a tree and its species, to summary statistics."""

import functools
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sewall.abc import GenerativeModel, JointPrior, Prior, SimulationDesign
from sewall.core import Floats, InputError, Ints, compute_fingerprint, create_generator, format_list, split_into_batches
from sewall.data import ParameterValues, Phylogeny
from sewall.traits.abc_inference.io import TraitObservations
from sewall.traits.abc_inference.models import ModelSpec
from sewall.traits.abc_inference.simulators.grafting import Backbone, BirthDeathPosterior, TreeBatch, graft_clades
from sewall.traits.abc_inference.summaries import (
    RELATIVE_ALPHAS,
    Statistics,
    TreeSummariser,
    select_gaussian_statistics,
)
from sewall.traits.models.gaussian import ERROR_VARIANCE, MODELS
from sewall.traits.models.processes import MultiOptimumOrnsteinUhlenbeck, has_dated_tips

MAX_SUMMARISED_TREES = 8
ROWS_PER_TREE = 25  # Data sets per sampled tree, for models that cannot simulate a batch of trees.

_SIMULATOR_VERSION = 1
_VALUES_PER_CHUNK, _VALUES_PER_BATCH = 100_000, 500_000  # Species count times data set count.
_ASSUMED_RELATIVE_ERROR = 0.01  # Error variance over trait variance, assumed in contrasts if it is a parameter.
_MIN_CONTRAST_SD = 1e-5  # Below this, tips count as being at distance zero.

SummaryFunction = Callable[[TreeSummariser, Floats, Floats], Statistics]


@dataclass(frozen=True, eq=False)
class TraitSimulator:
    """Simulates data sets with the sampling scheme of ``data``, and summarises observed and simulated data alike.

    Attributes
    ----------
    data
        The observed data.
    summarisers
        One for each summarised tree. Statistics are averaged over them.
    diversification
        Posterior of the birth and death rates within clades; None without clades.
    birth_death_priors
        User-supplied priors of the birth and death rates, which replace ``diversification``.
    """

    data: TraitObservations
    summarisers: list[TreeSummariser]
    diversification: BirthDeathPosterior | None
    birth_death_priors: tuple[Prior, ...] = ()

    @classmethod
    def from_observations(
        cls, data: TraitObservations, *, has_error_variance: bool = False, birth_death_priors: tuple[Prior, ...] = ()
    ) -> Self:
        """Build the simulator, with summarisers for evenly spaced trees.

        ``has_error_variance`` is whether the models have that parameter.
        """
        tree_indices = np.unique(np.linspace(0, len(data.trees) - 1, MAX_SUMMARISED_TREES).round().astype(int)).tolist()
        summarisers = [
            _build_summariser(data, tree_index, _ASSUMED_RELATIVE_ERROR * has_error_variance)
            for tree_index in tree_indices
        ]
        diversification = None
        if data.has_clades:
            backbones = [_build_backbone(data, tree_index) for tree_index in tree_indices]
            depths = [data.trees[tree_index].depth for tree_index in tree_indices]
            diversification = BirthDeathPosterior.from_backbones(backbones, depths)
        return cls(data, summarisers, diversification, birth_death_priors)

    def compute_observed_statistics(
        self, summarise: SummaryFunction = TreeSummariser.compute_statistics
    ) -> dict[str, float]:
        """Compute the statistics of the observed data, by name."""
        data = self.data
        statistics = self._compute_statistics(
            summarise, data.means[data.measured_indices, None], data.variances[data.variance_indices, None]
        )
        return {name: float(value[0]) for name, value in statistics.items()}

    @property
    def brownian_rate(self) -> float:
        """The contrast estimate of ``sigma2``, in squared trait units per unit of tree time."""
        return math.exp(self.compute_observed_statistics()["rate"]) * self.data.sd**2 / self.data.height

    def compute_typical_lengths(self) -> Floats:
        """Compute the branch lengths of the tree of all species, of shape (branch,), averaged over 10 grafted trees."""
        return np.asarray(self._sample_trees(0, 10, create_generator(0, "lengths")).length[:, 1:].mean(axis=0))

    def build_design(
        self, model_specs: Mapping[str, ModelSpec], priors: Mapping[str, JointPrior], *settings: object
    ) -> SimulationDesign:
        """Build the reference table's design.

        ``settings`` are any other values that affect simulation, for the fingerprint.
        """
        data, observed = self.data, self.compute_observed_statistics()
        row_count = len(model_specs) * min(max(_VALUES_PER_BATCH // data.species_count, 1), 500)
        sampling = (
            data.tip_nodes,
            data.measured_indices,
            data.variance_indices,
            data.richness,
            data.error_variances,
            data.mean,
            data.sd,
            self.birth_death_priors,
        )
        return SimulationDesign(
            models=tuple(
                self._build_model(name, model_spec, priors[name], TreeSummariser.compute_statistics)
                for name, model_spec in model_specs.items()
            ),
            statistics=tuple(observed),
            observed=tuple(observed.values()),
            batch_size=row_count,
            fingerprint=compute_fingerprint(
                _SIMULATOR_VERSION,
                [*map(_get_fingerprint_fields, data.trees)],
                sampling,
                [*priors.items()],
                row_count,
                settings,
            ),
        )

    def select_estimation_statistics(self, design: SimulationDesign, name: str, priors: JointPrior) -> list[str]:
        """Return the names of the statistics from which the parameters of the model ``name`` are estimated."""
        if name not in MODELS:
            return list(design.statistics)
        data = self.data
        is_exact = not (
            data.has_clades
            or data.error_variances.any()
            or ERROR_VARIANCE in priors.distributions
            or len(data.trees) > 1
        )
        return select_gaussian_statistics(name, design.statistics, is_exact=is_exact)

    def build_check_design(
        self, design: SimulationDesign, name: str, model_spec: ModelSpec, priors: JointPrior
    ) -> SimulationDesign:
        """Build the design of the posterior predictive check: one model, and its held-out statistics."""
        summarise = functools.partial(
            TreeSummariser.compute_held_out_statistics,
            used_names=self.select_estimation_statistics(design, name, priors),
        )
        observed = self.compute_observed_statistics(summarise)
        model = self._build_model(name, model_spec, priors, summarise)
        row_count = design.batch_size // len(design.models)
        return replace(
            design, models=(model,), statistics=(*observed,), observed=(*observed.values(),), batch_size=row_count
        )

    def _build_model(
        self, name: str, model_spec: ModelSpec, priors: JointPrior, summarise: SummaryFunction
    ) -> GenerativeModel:
        return GenerativeModel(
            name=name, priors=priors, simulate=functools.partial(self._simulate_statistics, name, model_spec, summarise)
        )

    def _simulate_statistics(
        self,
        name: str,
        model_spec: ModelSpec,
        summarise: SummaryFunction,
        values: ParameterValues,
        row_count: int,
        rng: np.random.Generator,
    ) -> Floats:
        """Simulate statistics of shape (data set, statistic), and raise ``InputError`` if one overflows ``float32``."""
        with np.errstate(all="ignore"):
            means, variances = self.simulate_tip_data(model_spec, values, row_count, rng)
            statistics = np.column_stack([*self._compute_statistics(summarise, means, variances).values()])
        is_finite = (np.abs(statistics) < np.finfo(np.float32).max).all(axis=1)
        if not is_finite.all():
            row_index = is_finite.argmin()
            assignments = format_list(f"{parameter} = {value[row_index]:g}" for parameter, value in values.items())
            raise InputError(f"Given {assignments}, the trait of the model '{name}' is not finite. Narrow the priors.")
        return statistics

    def simulate_tip_data(
        self, model_spec: ModelSpec, values: ParameterValues, row_count: int, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Simulate ``row_count`` data sets, from parameter ``values`` of shape (data set,).

        Returns
        -------
        Means of shape (measured tip, data set), and variances of shape (clade with a variance, data set).
        """
        data, chunk_size = self.data, max(_VALUES_PER_CHUNK // self.data.species_count, 1)
        if len(data.trees) > 1 or (data.has_clades and not model_spec.supports_tree_batches):
            chunk_size = min(chunk_size, ROWS_PER_TREE)
        chunks = [
            self._simulate_chunk(
                model_spec, {name: column[row_slice] for name, column in values.items()}, row_slice, rng
            )
            for row_slice in split_into_batches(row_count, chunk_size)
        ]
        means, variances = (np.hstack(arrays) for arrays in zip(*chunks, strict=True))
        if data.error_variances.any():
            means += np.sqrt(data.error_variances[data.measured_indices, None]) * rng.standard_normal(means.shape)
        return means, variances

    def _simulate_chunk(
        self, model_spec: ModelSpec, values: ParameterValues, row_slice: slice, rng: np.random.Generator
    ) -> tuple[Floats, Floats]:
        """Simulate means and variances on one randomly selected tree, without the known standard errors."""
        data = self.data
        tree_index = int(rng.integers(len(self.data.trees)))
        row_count = row_slice.stop - row_slice.start
        tree_batch = self._sample_trees(tree_index, row_count if model_spec.supports_tree_batches else 1, rng)
        trait = model_spec.simulate_traits(
            data.trees[tree_index],
            tree_batch,
            {name: column for name, column in values.items() if name != ERROR_VARIANCE},
            rng,
        )
        if ERROR_VARIANCE in values:
            trait += np.sqrt(values[ERROR_VARIANCE])[:, None] * rng.standard_normal(trait.shape)
        if not data.has_clades:
            return trait.T[data.measured_indices], np.empty((0, row_count))
        clade_starts = data.richness.cumsum() - data.richness
        means = np.add.reduceat(trait, clade_starts, axis=1) / data.richness
        sums_of_squares = np.add.reduceat((trait - np.repeat(means, data.richness, axis=1)) ** 2, clade_starts, axis=1)
        variances = sums_of_squares.T[data.variance_indices] / (data.richness[data.variance_indices, None] - 1)
        return means.T[data.measured_indices], variances

    def _sample_trees(self, tree_index: int, tree_count: int, rng: np.random.Generator) -> TreeBatch:
        """Graft ``tree_count`` species trees onto ``data.trees[tree_index]``.

        Without clades, the batch holds only that tree.
        """
        backbone = _build_backbone(self.data, tree_index)
        if self.diversification is None:
            return TreeBatch(backbone.parent[None], backbone.length[None], backbone.tips[None])
        if self.birth_death_priors:
            birth, death = (prior.sample(rng, tree_count) for prior in self.birth_death_priors)
        else:
            birth, death = self.diversification.sample_rates(rng, tree_count)
        return graft_clades(backbone, birth, death, rng)

    def _compute_statistics(self, summarise: SummaryFunction, means: Floats, variances: Floats) -> Statistics:
        """Standardise the data, and average the statistics over the summarised trees."""
        scaled = (means - self.data.mean) / self.data.sd, variances / self.data.sd**2
        tree_statistics = [summarise(summariser, *scaled) for summariser in self.summarisers]
        # Rounding makes a statistic that is 0 by construction constant, so that its rounding error is not scaled up.
        return {
            name: np.round(sum(statistics[name] for statistics in tree_statistics) / len(tree_statistics), 9)
            for name in tree_statistics[0]
        }


def _get_fingerprint_fields(tree: Phylogeny) -> tuple[object, ...]:
    return tree.parent, tree.branch_lengths, tree.regime_map


def _build_backbone(data: TraitObservations, tree_index: int) -> Backbone:
    return Backbone(
        data.trees[tree_index].parent, data.trees[tree_index].branch_lengths, data.tip_nodes[tree_index], data.richness
    )


def _build_summariser(data: TraitObservations, tree_index: int, error_variance: float) -> TreeSummariser:
    """Build the summariser of one tree. ``error_variance``, relative to the trait's variance, is added to every tip."""
    tree, tips = data.trees[tree_index], data.tip_nodes[tree_index][data.measured_indices]
    regime_lengths, optimum_weights = _compute_regime_weights(tree, tips)
    summariser = TreeSummariser(
        parent=tree.parent,
        length=tree.branch_lengths / tree.height,
        depth=tree.depth / tree.height,
        regime_lengths=regime_lengths,
        optimum_weights=optimum_weights,
        has_fossils=has_dated_tips(data.trees[0]),
        tip_nodes=tips,
        error_variances=data.error_variances[data.measured_indices] / data.sd**2 + error_variance,
        clade_indices=np.searchsorted(data.measured_indices, data.variance_indices),
        richness=data.richness[data.variance_indices],
    )
    contrasts = summariser.compute_contrasts(data.means[data.measured_indices, None])
    if contrasts.standard_deviations.min() < _MIN_CONTRAST_SD:
        node = contrasts.nodes[contrasts.standard_deviations.argmin()]
        is_coincident = (tree.parent[tree.tips] == node) & (summariser.length[tree.tips] < _MIN_CONTRAST_SD**2)
        raise InputError(
            f"The tips {format_list(np.compress(is_coincident, tree.tip_names))} are at distance zero, so their "
            "contrast is undefined. Remove all but one, give standard errors, or add --measurement-error."
        )
    return summariser


def _compute_regime_weights(tree: Phylogeny, tips: Ints) -> tuple[Floats, dict[str, Floats]]:
    """Compute ``regime_lengths`` and ``optimum_weights`` of a ``TreeSummariser``, for the sorted regimes."""
    if (regime_map := tree.regime_map) is None or len(regime_map.regimes) < 2:
        return np.empty((0, len(tree))), {}
    regime_lengths, order = np.zeros((len(regime_map.regimes), len(tree))), np.argsort(regime_map.regimes)
    np.add.at(
        regime_lengths, (regime_map.regime_indices, regime_map.node_indices), regime_map.segment_lengths / tree.height
    )
    designs = {
        name: MultiOptimumOrnsteinUhlenbeck(tree).build_design_matrix({"alpha": alpha / tree.height})
        for name, alpha in RELATIVE_ALPHAS.items()
    }
    return regime_lengths[order], {name: np.asarray(design)[order].T[tips] for name, design in designs.items()}
