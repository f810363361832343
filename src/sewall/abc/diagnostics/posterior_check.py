"""The posterior predictive check (Cornuet et al. 2010): whether a fitted model reproduces held-out statistics."""

from dataclasses import dataclass, replace

import numpy as np
import polars as pl

from sewall.abc.diagnostics.results import PosteriorPredictiveCheck
from sewall.abc.model import GenerativeModel, SimulationDesign
from sewall.abc.naming import SCENARIO_NAMING, ModelNaming
from sewall.abc.priors import JointPrior
from sewall.abc.table.reference import build_table
from sewall.core import Floats, InputError, RunContext, create_generator, log_message, validate_integer_range
from sewall.data import ParameterValues

MIN_CHECK_ROWS, MAX_CHECK_ROWS = 100, 1_000_000

_MIN_DEFAULT_ROWS, _MAX_DEFAULT_ROWS = 500, 10_000
_CONCLUSIVE_ROWS = 2000
_MAX_BATCH_SIZE = 250  # gives enough batches to occupy all cores


@dataclass(frozen=True, kw_only=True)
class _PosteriorAsPrior(JointPrior):
    """A prior that resamples rows of ``draws``, a joint sample that includes constants and derived parameters."""

    draws: ParameterValues

    def sample(self, rng: np.random.Generator, row_count: int) -> dict[str, Floats]:
        draw_indices = rng.integers(max(map(len, self.draws.values())), size=row_count)
        return {name: values[draw_indices] for name, values in self.draws.items()}


def select_valid_draws(model: GenerativeModel, draws: pl.DataFrame) -> ParameterValues | None:
    """Complete ``draws`` of the varying parameters, and return those that ``model`` allows; None if there are none."""
    row_count, priors = max(len(draws), 1), model.priors
    base_values = {name: draws[name].to_numpy() for name in priors.distributions if name in draws}
    values = priors.complete_values(base_values, row_count)
    is_valid = priors.satisfies_conditions(values, row_count)
    if model.is_valid:
        is_valid &= model.is_valid(values, row_count)
    return {name: value[is_valid] for name, value in values.items()} if is_valid.any() else None


def resolve_check_row_count(requested_count: int | None, table_row_count: int) -> int:
    """Validate the number of data sets for the check. The default is a tenth of the table, but 500 to 10,000."""
    if requested_count is None:
        return min(max(table_row_count // 10, _MIN_DEFAULT_ROWS), _MAX_DEFAULT_ROWS)
    validate_integer_range("The number of data sets for the check", requested_count, MIN_CHECK_ROWS, MAX_CHECK_ROWS)
    return requested_count


def check_posterior_predictive(
    design: SimulationDesign,
    posterior: pl.DataFrame,
    row_count: int,
    run: RunContext,
    *,
    naming: ModelNaming = SCENARIO_NAMING,
) -> tuple[PosteriorPredictiveCheck, ParameterValues]:
    """Simulate from the posterior, and test every statistic of ``design`` against its observed value.

    Parameters
    ----------
    design
        A single model, with the statistics to test and their observed values.
    posterior
        Joint posterior sample, with a column per varying parameter.
    row_count
        Number of data sets to simulate. It is raised to ``_CONCLUSIVE_ROWS`` if the outcome is inconclusive.
    run
        Supplies the seed, the workers and the cluster. The simulations are not stored.
    naming
        The terms for the model in the report.

    Returns
    -------
    The check, and the valid posterior draws that were resampled.
    """
    model = design.models[0]
    if (draws := select_valid_draws(model, posterior)) is None:
        raise InputError(f"No draw of the posterior meets the conditions of '{model.name}'. Simulate more rows.")
    if draws:
        model = replace(
            model, priors=_PosteriorAsPrior(model.priors.distributions, (), model.priors.derived, draws=draws)
        )
    design = replace(design, models=(model,), batch_size=min(design.batch_size, _MAX_BATCH_SIZE))
    check_run = run.create_child(seed=int(create_generator(run.seed, "check").integers(2**62)))

    def run_check(simulation_count: int) -> PosteriorPredictiveCheck:
        log_message(f"Checking the fit on {simulation_count:,} data sets simulated from the posterior.")
        simulated = build_table(design, simulation_count, check_run).to_frame()[list(design.statistics)]
        return PosteriorPredictiveCheck.from_simulations(model.name, simulated, design.observed, run.provenance)

    check = run_check(row_count)
    if row_count < _CONCLUSIVE_ROWS and check.is_inconclusive:
        check = run_check(_CONCLUSIVE_ROWS)
    return replace(check, naming=naming), draws
