"""Generative models, and the design of the reference table that is simulated from them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
import polars as pl

from sewall.abc.priors import JointPrior, sample_by_rejection
from sewall.core import Flags, Floats, Ints, create_generator
from sewall.data import ParameterValues

SCENARIO_COLUMN = "scenario"  # first column of a reference table

_INVERSE_GOLDEN_RATIO = (5**0.5 - 1) / 2


@dataclass(frozen=True, kw_only=True)
class GenerativeModel:
    """A joint prior and a simulator of summary statistics.

    Attributes
    ----------
    name
        Value of the scenario column in this model's rows.
    priors
        Joint prior of the parameters.
    simulate
        Takes parameter values, the number of draws and a generator; returns statistics of shape (row, statistic).
    weight
        Unnormalised prior probability of the model.
    is_valid
        Optional mask of the draws that can be simulated. Invalid draws are resampled, so they must be rare.
    """

    name: str
    priors: JointPrior
    simulate: Callable[[ParameterValues, int, np.random.Generator], Floats]
    weight: float = 1.0
    is_valid: Callable[[ParameterValues, int], Flags] | None = None

    def sample_parameters(self, rng: np.random.Generator, row_count: int) -> ParameterValues:
        """Return ``row_count`` valid draws from the prior."""
        if self.is_valid is None:
            return self.priors.sample(rng, row_count)
        return sample_by_rejection(lambda size: self.priors.sample(rng, size), self.is_valid, row_count)


@dataclass(frozen=True, kw_only=True)
class SimulationDesign:
    """Everything that determines a reference table, except its seed and length.

    Attributes
    ----------
    models
        The competing models.
    statistics
        Names of the summary statistics, in the simulators' column order.
    fingerprint
        Hash that changes whenever the distribution of the simulations does.
    batch_size
        Rows per batch.
    observed
        Observed value of each statistic; empty without observed data.
    """

    models: tuple[GenerativeModel, ...]
    statistics: tuple[str, ...]
    fingerprint: str
    batch_size: int = 1000
    observed: tuple[float, ...] = ()

    @property
    def parameters(self) -> list[str]:
        """Varying parameters of all models, sorted so that the columns do not depend on the order of the priors."""
        return sorted({name for model in self.models for name in model.priors.varying_parameters})

    def simulate_batch(self, seed: int, batch_index: int) -> pl.DataFrame:
        """Simulate one batch of rows. A parameter that a row's model lacks is null."""
        model_indices = self._assign_models(batch_index * self.batch_size + np.arange(self.batch_size))
        column_indices = {name: column_index for column_index, name in enumerate(self.parameters)}
        parameters = np.full((self.batch_size, len(column_indices)), np.nan, order="F")
        statistics = np.empty((self.batch_size, len(self.statistics)), dtype=np.float32)
        for model_index, model in enumerate(self.models):
            if len(row_indices := np.flatnonzero(model_indices == model_index)):
                rng = create_generator(seed, "table", batch_index, model_index)
                values = model.sample_parameters(rng, len(row_indices))
                statistics[row_indices] = model.simulate(values, len(row_indices), rng)
                for name in model.priors.varying_parameters:
                    parameters[row_indices, column_indices[name]] = values[name]
        scenario_column = pl.Series(SCENARIO_COLUMN, [model.name for model in self.models]).gather(model_indices)
        parameter_columns = [
            pl.Series(name, parameters[:, index], nan_to_null=True) for name, index in column_indices.items()
        ]
        statistic_columns = pl.from_numpy(statistics, list(self.statistics), orient="row").get_columns()
        return pl.DataFrame([scenario_column, *parameter_columns, *statistic_columns])

    def _assign_models(self, row_indices: Ints) -> Ints:
        """Return the model index of each row, such that every prefix of the table has the models' prior proportions.

        Equal weights give a round-robin order; unequal weights, a low-discrepancy sequence.
        """
        weights = np.array([model.weight for model in self.models])
        if (weights == weights[0]).all():
            return row_indices % len(weights)
        return np.searchsorted(weights.cumsum()[:-1] / weights.sum(), (row_indices + 1) * _INVERSE_GOLDEN_RATIO % 1)
