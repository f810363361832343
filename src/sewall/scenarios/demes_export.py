"""Export of a history at fixed parameter values as a model that conforms to the Demes specification."""

import dataclasses
import itertools
from collections.abc import Mapping, Sequence

import numpy as np

from sewall.coalescent import compute_copies_per_individual
from sewall.data import Event, Expression, Founding, Growth, History, Migration, Pulse, Sampling, SizeChange
from sewall.scenarios.demes_document import Document, describe_origin, find_founding, make_identifiers, round_for_yaml

_MIN_TIME_STEP = 0.001  # generations; separates simultaneous events where Demes requires a strict order


class _EvaluatedHistory:
    """A history at fixed parameter values, with each deme's lifetime extended to cover the events that involve it.

    Attributes
    ----------
    start_times, end_times
        Lifetime of each population in generations ago, by population index.
    pulses
        Pairs of pulse and time.
    """

    def __init__(self, history: History, values: Mapping[str, float]) -> None:
        self._history, self._values = history, {name: np.array([value]) for name, value in values.items()}
        self.end_times: dict[int, float] = {}
        self.start_times = dict.fromkeys(range(len(history.populations)), np.inf)
        for event in history.events:
            required_populations = [] if isinstance(event, SizeChange | Founding) else [event.population]
            for population in (*required_populations, *_get_sources(event)):
                self.end_times[population] = min(self.evaluate_time(event.time), self.end_times.get(population, np.inf))
        self.foundings = {index: founding for index in self.end_times if (founding := find_founding(history, index))}
        self.pulses = [
            (pulse, max(self.evaluate_time(pulse.time), _MIN_TIME_STEP)) for pulse in history.get_events(Pulse)
        ]
        for pulse, time in self.pulses:
            self.end_times[pulse.population] = max(min(self.end_times[pulse.population], time - _MIN_TIME_STEP), 0)
        for population in self.foundings:
            self.start_times[population] = self._compute_start_time(population)

    def evaluate(self, expression: Expression) -> float:
        return float(expression.evaluate(self._values, 1)[0])

    def evaluate_time(self, expression: Expression | None) -> float:
        """Return a time rounded to whole generations and clipped at 0. None stands for infinity."""
        return np.inf if expression is None else max(float(np.rint(self.evaluate(expression))), 0)

    def _compute_start_time(self, population: int) -> float:
        """Return the founding time of ``population``, moved strictly before its descendants, its pulses and its end."""
        later_times = [
            self._compute_start_time(child)
            for child, founding in self.foundings.items()
            if population in founding.sources
        ]
        later_times += [time for pulse, time in self.pulses if population in (pulse.population, *pulse.sources)]
        return max(
            self.evaluate_time(self.foundings[population].time),
            max(self.end_times[population], *later_times, 0) + _MIN_TIME_STEP,
        )

    def build_epochs(self, population: int, size_factor: float) -> list[Document]:
        """Return the epochs of ``population``, oldest first, with their sizes multiplied by ``size_factor``."""

        def scale_size(size: Expression) -> float:
            return round_for_yaml(size_factor * round(self.evaluate(size)))

        population_events = [event for event in self._history.events if event.population == population]
        changes = sorted(
            (event for event in population_events if isinstance(event, SizeChange)),
            key=lambda event: self.evaluate(event.time),
        )
        growth = {
            (self.evaluate_time(event.time), self.evaluate_time(event.start_time)): event
            for event in population_events
            if isinstance(event, Growth)
        }
        times = [0, *(self.evaluate_time(change.time) for change in changes), np.inf]
        sizes, epochs = [self._history.sizes[population], *(change.size for change in changes)], []
        for (recent, older), size in zip(itertools.pairwise(times), sizes, strict=True):
            end, start = max(recent, self.end_times[population]), min(older, self.start_times[population])
            if end >= start:
                continue
            epoch: Document = {"end_time": round_for_yaml(end), "start_size": scale_size(size)}
            for (time, start_time), event in growth.items():
                if recent <= time < start_time <= older:
                    epoch |= {"start_size": scale_size(event.start_size), "end_size": scale_size(size)}
                    epoch |= {"size_function": "linear"} if event.is_linear else {}
            epochs.append(epoch)
        return epochs[::-1]


def _get_sources(event: Event) -> tuple[int, ...]:
    """Return the populations from which ``event`` takes migrants or founders."""
    if isinstance(event, Migration):
        return (event.source,)
    return event.sources if isinstance(event, Founding | Pulse) else ()


def build_demes_graph(
    history: History,
    values: Mapping[str, float],
    samples: Sequence[str],
    description: str,
    *,
    males_per_female: float = 1.0,
) -> Document:
    """Return the Demes model of ``history`` at the parameter ``values``.

    Deme names are converted to identifiers. ``samples``, the sample names, are listed under ``metadata``. Demes has no
    sexes, so sizes are the autosomal effective sizes at the sex ratio ``males_per_female``.
    """
    size_factor = compute_copies_per_individual("A", males_per_female) / 2
    evaluated, names = _EvaluatedHistory(history, values), make_identifiers(history.populations)

    def evaluate_proportion(expression: Expression) -> float:
        return round_for_yaml(evaluated.evaluate(expression))

    demes = []
    for population in sorted(
        evaluated.end_times, key=lambda population: (-evaluated.start_times[population], population)
    ):
        deme: Document = {"name": names[population]}
        if names[population] != history.populations[population]:
            deme["description"] = history.populations[population]
        if founding := evaluated.foundings.get(population):
            deme |= describe_origin(_normalise_proportions(founding, evaluated), names, evaluate_proportion)
            deme["start_time"] = round_for_yaml(evaluated.start_times[population])
        demes.append(deme | {"epochs": evaluated.build_epochs(population, size_factor)})
    sample_records = [
        {
            "sample": samples[event.sample],
            "deme": names[event.population],
            "time": round_for_yaml(evaluated.evaluate_time(event.time)),
        }
        for event in history.get_events(Sampling)
    ]
    metadata: Document = {"samples": sample_records}
    if males_per_female != 1:
        metadata |= {"males_per_female": males_per_female, "individuals_per_size": round_for_yaml(1 / size_factor)}
    graph = {"description": description, "time_units": "generations", "demes": demes}
    gene_flow = {"migrations": _build_migrations(history, evaluated, names), "pulses": _build_pulses(evaluated, names)}
    return graph | {field: entries for field, entries in gene_flow.items() if entries} | {"metadata": metadata}


def _normalise_proportions(founding: Founding, evaluated: _EvaluatedHistory) -> Founding:
    """Drop the sources of proportion 0 and rescale the others to sum to exactly 1, as Demes requires."""
    proportions = {
        source: proportion
        for source, proportion in zip(founding.sources, map(evaluated.evaluate, founding.proportions), strict=True)
        if proportion > 0
    }
    normalised = tuple(
        Expression.from_number(proportion / sum(proportions.values())) for proportion in proportions.values()
    )
    return dataclasses.replace(founding, sources=tuple(proportions), proportions=normalised)


def _build_pulses(evaluated: _EvaluatedHistory, names: Sequence[str]) -> list[Document]:
    """Return the pulses, oldest first, with positive proportions whose sum is at most 1 even after rounding."""
    pulses = []
    for pulse, time in sorted(evaluated.pulses, key=lambda pair: pair[1])[::-1]:
        values = (round_for_yaml(evaluated.evaluate(proportion)) for proportion in pulse.proportions)
        if proportions := {
            names[source]: value for source, value in zip(pulse.sources, values, strict=True) if value > 0
        }:
            total = max(sum(proportions.values()) * (1 + 1e-12), 1)
            pulses.append(
                {
                    "sources": list(proportions),
                    "dest": names[pulse.population],
                    "time": round_for_yaml(time),
                    "proportions": [proportion / total for proportion in proportions.values()],
                }
            )
    return pulses


def _build_migrations(history: History, evaluated: _EvaluatedHistory, names: Sequence[str]) -> list[Document]:
    """Return the migrations that have a positive duration."""
    return [
        {
            "source": names[event.source],
            "dest": names[event.population],
            "rate": round_for_yaml(evaluated.evaluate(event.rate)),
        }
        | ({"start_time": round_for_yaml(evaluated.evaluate_time(event.start_time))} if event.start_time else {})
        | {"end_time": round_for_yaml(evaluated.evaluate_time(event.time))}
        for event in history.get_events(Migration)
        if evaluated.evaluate_time(event.time) < evaluated.evaluate_time(event.start_time)
    ]
