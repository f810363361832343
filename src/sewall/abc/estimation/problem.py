"""The input and output types that all estimation methods share."""

from dataclasses import dataclass
from typing import Self

import numpy as np
import polars as pl

from sewall.abc.estimation.config import LOCAL_METHODS, EstimationConfig
from sewall.abc.estimation.marginals import MarginalEstimate
from sewall.abc.estimation.targets import EstimationTargets, PriorSupport
from sewall.abc.table.sources import TableSource
from sewall.abc.table.subsample import TableSubsample, subsample_table
from sewall.abc.training_data import TrainingData, round_to_float32
from sewall.core import Floats, InputError, Ints, Workers, format_count, format_list, validate_choice

MIN_ESTIMATION_ROWS = 20

# Networks gain little from more rows, and the streaming methods use these rows only for the prior predictive check.
_MAX_TRAINING_ROWS = {"network-forest": 100_000} | dict.fromkeys(LOCAL_METHODS, 20_000)


@dataclass(frozen=True, kw_only=True, eq=False)
class EstimationProblem:
    """One scenario's rows, prepared for estimation."""

    source: TableSource  # restricted to the scenario
    scenario: str
    config: EstimationConfig
    targets: EstimationTargets
    varying_names: list[str]  # targets that are not constant
    subsample: TableSubsample
    values: dict[str, Floats]  # of each target, in the subsample
    support: PriorSupport
    training_order: Ints  # subsample index of each table row of training_data
    training_data: TrainingData

    @classmethod
    def from_source(
        cls, source: TableSource, config: EstimationConfig, rng: np.random.Generator, workers: Workers
    ) -> Self:
        """Subsample the scenario's rows, evaluate the targets in them, and shuffle them into training data."""
        scenario = resolve_scenario(source, config.scenario)
        scenario_parameters = source.find_parameters(scenario)
        targets = EstimationTargets.from_options(scenario_parameters, config.parameters, config.derived)
        if not scenario_parameters:
            raise InputError(
                f"Found no parameter in the rows of scenario {scenario}, so there is nothing to estimate. In a table, "
                "the parameters are the numeric columns that the observed data lack."
            )
        source = source.select([scenario], targets.parameters)
        subsample = subsample_table(source)
        if (row_count := len(subsample.row_indices)) < MIN_ESTIMATION_ROWS:
            raise InputError(
                f"The table has {format_count(row_count, 'row')} of scenario {scenario}. An estimate needs at least "
                f"{MIN_ESTIMATION_ROWS}, and is reliable with thousands. Simulate more."
            )
        values = targets.evaluate(subsample.block.parameters)
        support = PriorSupport(values)
        if not (varying_names := [name for name in values if name not in support.constants]):
            raise InputError(
                f"Every row of scenario {scenario} has the same {format_list(values)}: nothing to estimate."
            )
        training_order = rng.permutation(row_count)[: _MAX_TRAINING_ROWS.get(config.method)]
        return cls(
            source=source,
            scenario=scenario,
            config=config,
            targets=targets,
            varying_names=varying_names,
            subsample=subsample,
            values=values,
            support=support,
            training_order=training_order,
            training_data=_build_training_data(source, subsample.block.statistics, training_order, workers),
        )


def _build_training_data(source: TableSource, statistics: Floats, order: Ints, workers: Workers) -> TrainingData:
    """Return the rows ``order`` of ``statistics`` (statistic, row), all of one class, followed by the observed data."""
    row_count = len(order)
    columns = np.empty((len(statistics), row_count + len(source.labels)), dtype=np.float32)
    columns[:, row_count:] = round_to_float32(source.observed)
    workers.run_all(lambda index: np.copyto(columns[index, :row_count], statistics[index, order]), range(len(columns)))
    class_indices, classes = np.zeros(row_count, dtype=int), source.selected_scenarios or source.scenarios
    return TrainingData.from_columns(columns, source.statistics, class_indices, classes, workers)


@dataclass(frozen=True, kw_only=True, eq=False)
class PosteriorEstimates:
    """The output of an estimation method."""

    marginals: dict[str, MarginalEstimate]
    joint_samples: list[dict[str, Floats]]  # one for each of the first observed data sets
    row_count: int  # table rows used
    accepted: pl.DataFrame | None = None
    accepted_count: int | None = None  # per data set; None for the forest methods


def resolve_scenario(source: TableSource, scenario: str | None) -> str:
    """Validate ``scenario``, which may be None if the table has only one."""
    if scenario is None and len(source.scenarios) > 1:
        raise InputError(
            f"The table has the scenarios {format_list(source.scenarios, max_count=12)}, and parameters belong to "
            "one. Name it with --scenario; 'sewall abc choose' tells which the data support."
        )
    scenario = source.scenarios[0] if scenario is None else scenario
    validate_choice("scenario", scenario, source.scenarios)
    return scenario
