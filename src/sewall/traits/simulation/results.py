"""The result of ``sewall traits simulate`` without a tree."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np
import polars as pl

from sewall.core import FileContent, Floats, create_generator
from sewall.formats import format_newick
from sewall.report import Result, figure, format_tsv, table
from sewall.traits.simulation import plots
from sewall.traits.simulation.config import RadiationConfig
from sewall.traits.simulation.radiation import RadiationModel, RadiationSample, format_species_name
from sewall.traits.simulation.speciation import DIFFERENCE

if TYPE_CHECKING:
    from matplotlib.figure import Figure

_SUBPOPULATION_NAMES = ("z1", "z2")
_MAX_COVARIANCE_SIZE = 256  # subpopulations


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class RadiationResult(Result):
    """A simulated radiation, with its exact and simulated moments.

    ``series``, ``individuals`` and ``traits`` are input for the other commands. ``first_epoch``, ``paths``,
    ``disparity``, ``epochs``, ``moments`` and ``covariances`` describe the simulation.
    """

    config: RadiationConfig
    radiation: RadiationModel
    sample: RadiationSample
    seed: int  # of the sampled individuals

    @property
    def replicates(self) -> int:
        """The number of replicates."""
        return len(self.sample.final_values.T)

    @property
    def values(self) -> Floats:
        """The final trait values, of shape (replicate, subpopulation)."""
        return self.config.start + self.sample.final_values.T

    @property
    def covariance(self) -> Floats:
        """The exact covariance of ``values``, of shape (subpopulation, subpopulation)."""
        return self.radiation.final_covariance

    @property
    def disparity_limit(self) -> float | None:
        """The asymptotic expected disparity under niche filling with equal epoch durations; otherwise None."""
        return self.config.compute_disparity_limit(self.radiation)

    @functools.cached_property
    def _radiation_without_migration(self) -> RadiationModel:
        return self.radiation.remove_migration()

    @functools.cached_property
    @table("first_epoch")
    def first_epoch(self) -> pl.DataFrame:
        """The exact and simulated moments of the first two subpopulations at each time."""
        first_species = self.radiation.species[0]
        means, variances = self.radiation.expected_moments[0]
        start = self.config.start
        simulated = self.sample.first_species_paths
        deviations = simulated - simulated.mean(axis=2, keepdims=True)
        columns = {
            "time": first_species.ages,
            "migration": first_species.dynamics.compute_migration_rate(first_species.ages),
            **_label_pair(
                "optimum", start + first_species.optimum + first_species.dynamics.compute_optima(first_species.ages)
            ),
            **_label_pair("expected", start + means),
            **_label_pair("simulated", start + simulated.mean(axis=2)),
            **_label_pair("without_migration", start + self._radiation_without_migration.expected_moments[0][0]),
            "expected_variance": variances,
            "simulated_variance": self._apply_bessel_correction((deviations**2).mean(axis=(0, 2))),
            "expected_covariance": variances - 2 * first_species.moments.variances[DIFFERENCE],
            "simulated_covariance": self._apply_bessel_correction(deviations.prod(axis=0).mean(axis=1)),
        }
        return pl.DataFrame(columns, nan_to_null=True)[:-1]

    def _apply_bessel_correction(self, variances: Floats) -> Floats:
        return variances * (self.replicates / (self.replicates - 1) if self.replicates > 1 else np.nan)

    @functools.cached_property
    @table("disparity")
    def disparity(self) -> pl.DataFrame:
        """The variance among extant subpopulations. ``low`` and ``high`` are its 2.5 % and 97.5 % quantiles."""
        simulated = self.sample.disparity
        low, high = np.quantile(simulated, [0.025, 0.975], axis=1)
        columns = {
            "time": self.radiation.times,
            "subpopulations": self.radiation.subpopulation_counts,
            "expected": self.radiation.expected_disparity,
            "simulated": simulated.mean(axis=1),
            "standard_error": np.sqrt(self._apply_bessel_correction(simulated.var(axis=1)) / self.replicates),
            "low": low,
            "high": high,
            "without_migration": self._radiation_without_migration.expected_disparity,
        }
        return pl.DataFrame(columns, nan_to_null=True)

    @property
    @table("epochs")
    def epochs(self) -> pl.DataFrame:
        """The disparity at the end of each epoch."""
        return self.disparity.gather_every(self.config.steps, self.config.steps).with_row_index("epoch", 1)

    @functools.cached_property
    def _simulated_covariance(self) -> Floats:
        return self._apply_bessel_correction(np.cov(self.sample.final_values, bias=True))

    @property
    def _subpopulation_names(self) -> tuple[str, ...]:
        return self.radiation.build_tree(of_subpopulations=True).tip_names

    @property
    @table("moments")
    def moments(self) -> pl.DataFrame:
        """The exact and simulated mean and variance of each final subpopulation."""
        columns = {
            "subpopulation": self._subpopulation_names,
            "optimum": self.config.start + self.radiation.final_optima,
            "expected_mean": self.config.start + self.radiation.final_means,
            "simulated_mean": self.values.mean(axis=0),
            "expected_variance": self.covariance.diagonal(),
            "simulated_variance": self._simulated_covariance.diagonal(),
        }
        return pl.DataFrame(columns, nan_to_null=True)

    @property
    @table("covariances", when=lambda result: len(result.covariance) <= _MAX_COVARIANCE_SIZE)
    def covariances(self) -> pl.DataFrame:
        """The exact and simulated covariance of each pair of final subpopulations."""
        pairs = np.triu_indices(len(self.covariance), 1)
        columns = {
            "one": np.take(self._subpopulation_names, pairs[0]),
            "other": np.take(self._subpopulation_names, pairs[1]),
        }
        columns |= {"expected": self.covariance[pairs], "simulated": self._simulated_covariance[pairs]}
        return pl.DataFrame(columns, nan_to_null=True)

    @functools.cached_property
    @table("paths")
    def paths(self) -> pl.DataFrame:
        """The means, optima and migration rate of every species in the first replicate, at each time."""
        tables = []
        for species_index, (species, path) in enumerate(
            zip(self.radiation.species, self.sample.first_replicate_paths, strict=True)
        ):
            ages, age_indices = np.unique(species.ages, return_index=True)
            columns = {"species": format_species_name(species_index), "time": species.birth_time + ages}
            columns |= dict(zip(_SUBPOPULATION_NAMES, self.config.start + path[:, age_indices], strict=True))
            columns |= _label_pair(
                "optimum", self.config.start + species.optimum + species.dynamics.compute_optima(ages)
            )
            tables.append(pl.DataFrame(columns | {"migration": species.dynamics.compute_migration_rate(ages)}))
        return pl.concat(tables)

    @property
    def _first_species_paths(self) -> pl.DataFrame:
        """The paths of the first species in the first replicate, with one row per time and subpopulation."""
        first_species = self.paths.filter(species=format_species_name(0))
        tables = (
            first_species.select(
                "time", "migration", population=pl.lit(name), mean=name, other=other_name, optimum=f"optimum_{name}"
            )
            for name, other_name in (_SUBPOPULATION_NAMES, _SUBPOPULATION_NAMES[::-1])
        )
        return pl.concat(tables).sort("time", "population")

    @functools.cached_property
    def individuals(self) -> pl.DataFrame:
        """Individuals sampled from the first species in the first replicate."""

        rng, paths = create_generator(self.seed, "individuals"), self._first_species_paths
        rows = paths[np.repeat(np.arange(len(paths)), self.config.individuals)]
        is_migrant = (rng.random(len(rows)) < rows["migration"].to_numpy()) & self.config.bimodal
        traits = rng.normal(np.where(is_migrant, rows["other"], rows["mean"]), self.config.individual_sd)
        return rows.select("time", "population", pl.Series("trait", traits), "optimum")

    @property
    def series(self) -> pl.DataFrame:
        """The input for ``traits series``: the sample means of ``individuals``, or the true means if there are none."""
        if not self.config.individuals:
            return self._first_species_paths.select(
                "time", "population", "mean", pl.lit(0.0).alias("standard_error"), "optimum"
            )
        samples, trait = self.individuals.group_by("time", "population", maintain_order=True), pl.col("trait")
        return samples.agg(mean=trait.mean(), variance=trait.var(), n=pl.len(), optimum=pl.col("optimum").first())

    @property
    def traits(self) -> pl.DataFrame:
        """The first replicate's final species, each as the mean of its two subpopulations."""
        names = self.radiation.build_tree(of_subpopulations=False).tip_names
        return pl.DataFrame({"species": names, "trait": self.values[0].reshape(-1, 2).mean(axis=1)})

    @figure("paths")
    def plot_paths(self) -> Figure:
        """Plot the approach of the first two subpopulations to their optima, with and without migration."""
        return plots.plot_paths(self.first_epoch, self.paths.filter(species=format_species_name(0)))

    @figure("radiation", when=lambda result: result.config.epochs > 1)
    def plot_radiation(self) -> Figure:
        """Plot every subpopulation of the first replicate over time."""
        return plots.plot_radiation(self.paths)

    @figure("disparity")
    def plot_disparity(self) -> Figure:
        """Plot the exact and simulated disparity over time, and that without migration."""
        return plots.plot_disparity(self.disparity, self.config.steps, self.disparity_limit)

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        inputs = {"series": self.series} | ({"individuals": self.individuals} if self.config.individuals else {})
        if self.config.epochs > 1:
            inputs["traits"] = self.traits
            inputs["subpopulations"] = pl.DataFrame({"species": self._subpopulation_names, "trait": self.values[0]})
            yield "tree.nwk", format_newick(self.radiation.build_tree(of_subpopulations=False)).encode()
            yield "subpopulations.nwk", format_newick(self.radiation.build_tree(of_subpopulations=True)).encode()
        for name, frame in inputs.items():
            yield f"{name}.csv", format_tsv(frame, separator=",")
        yield (
            "replicates.tsv",
            format_tsv(pl.DataFrame(dict(zip(self._subpopulation_names, self.values.T, strict=True)))),
        )

    def to_dict(self) -> dict[str, Any]:
        return {
            "headline": self.summary()[0],
            "speciation_time": self.radiation.dynamics[0].duration,
            "epochs": self.epochs.to_dicts(),
            "disparity_limit": self.disparity_limit,
        }


def _label_pair(prefix: str, values: Floats) -> dict[str, Any]:
    """Return the two rows of ``values`` as the columns ``<prefix>_z1`` and ``<prefix>_z2``."""
    return {f"{prefix}_{name}": column for name, column in zip(_SUBPOPULATION_NAMES, values, strict=True)}
