"""Scenario construction and validation, shared by study files and DIYABC projects."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from sewall.abc import SCENARIO_COLUMN, JointPrior, Prior, validate_expression_names
from sewall.coalescent import describe_infeasibility
from sewall.core import InputError, validate_limit
from sewall.data import History, Migration, ParameterValues
from sewall.ml import MAX_CLASSES
from sewall.scenarios.loci.allele_groups import AlleleGroup
from sewall.scenarios.loci.base import LocusGroup
from sewall.scenarios.study.model import MAX_SAMPLES, NegativeTime, Scenario, Study, StudyDesign

MAX_POPULATIONS = 200
MAX_EVENTS = 1000
MAX_MUTATIONS = 1e8  # expected number per locus
MAX_MIGRATIONS = 2e6  # expected number of lineage moves per locus and migration

VALIDATION_DRAW_COUNT = 10_000


def mark_integer_parameters(priors: JointPrior, histories: Iterable[History]) -> JointPrior:
    """Return ``priors`` with rounding enabled for the parameters that are additive terms of a time or a size."""
    integer_names = {
        name
        for history in histories
        for expression in (*history.times, *history.all_sizes)
        for name in expression.additive_names
    }
    for name in reversed(list(priors.derived)):
        if name in integer_names:
            integer_names |= set(priors.derived[name].additive_names)
    return replace(
        priors,
        distributions={
            name: replace(prior, is_integer=name in integer_names) for name, prior in priors.distributions.items()
        },
    )


def get_rate_priors(groups: Sequence[LocusGroup]) -> dict[str, Prior]:
    """Return the prior of each mutation parameter of ``groups``, by name."""
    return {rate.name: rate.prior for group in groups for rate in group.rates}


def build_scenario(
    name: str, location: str, history: History, priors: JointPrior, rate_priors: Mapping[str, Prior]
) -> Scenario:
    """Return a scenario with the priors that ``history`` uses and ``rate_priors``, of the mutation parameters."""
    validate_limit(location, len(history.populations), MAX_POPULATIONS, "populations")
    validate_limit(location, len(history.events), MAX_EVENTS, "events")
    validate_expression_names(history.expressions, [*priors.distributions, *priors.derived])
    priors = replace(priors, distributions={**priors.distributions, **rate_priors})
    used_names = [name for expression in history.expressions for name in expression.names]
    return Scenario(
        name=name, history=history, priors=priors.restrict_to([*used_names, *rate_priors]), location=location
    )


def validate_study_size(location: str, *, sample_count: int, scenario_count: int) -> None:
    """Raise ``InputError`` if ``sample_count`` or ``scenario_count`` exceeds its limit."""
    validate_limit(location, sample_count, MAX_SAMPLES, "samples")
    validate_limit(location, scenario_count, MAX_CLASSES, "scenarios")


def validate_study[Design: StudyDesign](study: Design) -> Design:
    """Evaluate every scenario on prior draws, so that invalid histories are reported before any simulation.

    Return ``study`` with its ``negative_times``.
    """
    statistics, groups = (study.statistics, study.groups) if isinstance(study, Study) else ((), ())
    reserved = {SCENARIO_COLUMN, *statistics}
    negative_times: list[NegativeTime] = []
    for scenario in study.scenarios:
        if conflicts := reserved & {*scenario.priors.distributions, *scenario.priors.derived}:
            raise InputError(
                f"{scenario.location}: the name '{min(conflicts)}' is taken by a column of the table. Rename it."
            )
        values = draw_validation_values(scenario)
        if violation := describe_infeasibility(scenario.history, values, VALIDATION_DRAW_COUNT):
            raise InputError(f"{violation} (In scenario {scenario.name}.)")
        _validate_simulation_cost(scenario, groups, values)
        for time in dict.fromkeys(scenario.history.event_times):
            if fraction := float(np.mean(np.rint(time.evaluate(values, VALIDATION_DRAW_COUNT)) < 0)):
                if not time.names or isinstance(time.term, str):
                    raise InputError(
                        f"{time.location}: the time {time} can be negative. Give generations ago: 0 or more."
                    )
                negative_times.append(NegativeTime(str(time), scenario.name, fraction))
    return replace(study, negative_times=tuple(negative_times))


def draw_validation_values(scenario: Scenario) -> ParameterValues:
    """Return ``VALIDATION_DRAW_COUNT`` prior draws of each parameter, from a fixed seed.

    If the conditions are rarely met, fewer draws are made and repeated.
    """
    draw_count = int(np.clip(2e6 * scenario.priors.compute_acceptance_rate(), 200, VALIDATION_DRAW_COUNT))
    values = scenario.priors.sample(np.random.default_rng(0), draw_count)
    return {name: np.resize(value, VALIDATION_DRAW_COUNT) for name, value in values.items()}


def _validate_simulation_cost(scenario: Scenario, groups: Sequence[LocusGroup], values: ParameterValues) -> None:
    """Raise ``InputError`` if a prior draw implies more than ``MAX_MIGRATIONS`` or ``MAX_MUTATIONS`` at one locus."""
    history = scenario.history
    # The total branch length of a genealogy with a few hundred tips is about 25 population sizes.
    tree_length = 25 * np.max(
        [expression.evaluate(values, VALIDATION_DRAW_COUNT) for expression in (*history.times, *history.all_sizes)],
        axis=0,
    )
    for migration in history.get_events(Migration):
        exposure = tree_length  # generations summed over lineages
        if migration.start_time is not None:
            exposure = np.minimum(exposure, 500 * migration.start_time.evaluate(values, VALIDATION_DRAW_COUNT))
        migration_count = (exposure * migration.rate.evaluate(values, VALIDATION_DRAW_COUNT)).max()
        if migration_count > MAX_MIGRATIONS:
            raise InputError(
                f"{migration.rate.location}: with the rate {migration.rate} and the sizes of scenario {scenario.name}, "
                f"the lineages of one locus can migrate {migration_count:.0e} times; the limit is "
                f"{MAX_MIGRATIONS:.0e}. Lower the rate: demes that exchange over a hundred migrants a generation are "
                "effectively panmictic."
            )
    for group in (group for group in groups if isinstance(group, AlleleGroup)):
        rate = group.rates[0]
        if (mutation_count := (tree_length * values[rate.name]).max() * group.count_mutable_sites()) > MAX_MUTATIONS:
            raise InputError(
                f"{rate.prior.source_location}: with the mutation rate {rate.prior} and the sizes of scenario "
                f"{scenario.name}, one locus can carry {mutation_count:.0e} mutations; the limit is "
                f"{MAX_MUTATIONS:.0e}. Check both: rates are per generation and, for sequences, per site."
            )
