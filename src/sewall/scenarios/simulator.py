"""Adapter from a study to ABC models, which map parameter values to summary statistics."""

import functools
from collections.abc import Mapping

import numpy as np

from sewall.abc import GenerativeModel, ReferenceTable, SimulationDesign, TableSource, build_source
from sewall.coalescent import AncestryBatch, is_feasible
from sewall.core import Floats, compute_fingerprint, raise_if_cancelled, split_into_batches
from sewall.data import History, ParameterValues
from sewall.scenarios.loci.base import LocusGroup, StatisticSelection
from sewall.scenarios.study.model import Scenario, Study

# Increment when a release changes the distribution of the simulations, so that old tables are not extended.
_SIMULATOR_VERSION = 1

_MAX_CHUNK_BYTES = 8_000_000
_BATCH_SIZES = (1000, 500, 200, 100, 50, 20, 10)  # rows
_MAX_BATCH_COST = 30_000_000  # in simulated gene copies; about one second


def build_table_design(study: Study) -> SimulationDesign:
    """Return the design of the study's reference table, with the largest batch size that fits ``_MAX_BATCH_COST``."""
    row_cost = sum(group.estimate_row_cost() for group in study.selections)
    return SimulationDesign(
        models=tuple(build_model(study, scenario) for scenario in study.scenarios),
        statistics=study.statistics,
        observed=tuple(study.compute_observed_statistics()),
        fingerprint=compute_fingerprint(_SIMULATOR_VERSION, study.compute_model_fingerprint()),
        batch_size=next((size for size in _BATCH_SIZES if size * row_cost <= _MAX_BATCH_COST), 1),
    )


def build_model(study: Study, scenario: Scenario) -> GenerativeModel:
    """Return the ABC model that simulates ``study.statistics`` under ``scenario``."""
    return GenerativeModel(
        name=scenario.name,
        priors=scenario.priors,
        simulate=functools.partial(_simulate_statistics, scenario.history, study.selections),
        weight=scenario.weight,
        is_valid=functools.partial(is_feasible, scenario.history),
    )


def build_study_source(study: Study, table: ReferenceTable) -> TableSource:
    """Pair ``table`` with the study's observed statistics, as the input of scenario choice and estimation."""
    return build_source(table, study.statistics, np.array(study.compute_observed_statistics())[:, None], ["observed"])


def _simulate_statistics(
    history: History,
    selections: Mapping[LocusGroup, StatisticSelection],
    values: ParameterValues,
    row_count: int,
    rng: np.random.Generator,
) -> Floats:
    """Simulate summary statistics of shape (row_count, statistic), in chunks of at most ``_MAX_CHUNK_BYTES``.

    ``values`` maps each parameter name to an array of shape (row_count,).
    """
    chunks = []
    chunk_size = max(1, _MAX_CHUNK_BYTES // max(group.estimate_row_bytes() for group in selections))
    for chunk in split_into_batches(row_count, chunk_size):
        raise_if_cancelled()
        chunk_values = {name: value[chunk] for name, value in values.items()}
        ancestry = AncestryBatch.from_history(history, chunk_values, chunk.stop - chunk.start, rng)
        group_statistics = [
            group.simulate_statistics(ancestry, chunk_values, rng, selection) for group, selection in selections.items()
        ]
        chunks.append(np.hstack(group_statistics))
    return np.vstack(chunks)
