"""The neighbours of a fitted candidate, each with parameter values from which to start its fit."""

import itertools
import math
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

import numpy as np

from sewall.core import Floats
from sewall.history.candidates import (
    ADMIXED_ORIGIN,
    ANCIENT_MIGRATION,
    FLOW_FORMS,
    GENE_FLOW,
    GROWTH,
    MIGRATION,
    MIGRATION_FORMS,
    PULSE,
    RECENT_GROWTH,
    SECONDARY_CONTACT,
    SPLIT,
    STEP,
    Candidate,
    Event,
    create_flow,
    is_tip,
)
from sewall.history.parameters import SIZE, Parameter, Values, get_effect_parameter, get_timing_parameter

_PROBE_SIZE_RATIO, _PROBE_ANCESTRY = 1.2, 0.01
_MAX_START_ANCESTRY = 0.35
_CHANGE_FRACTIONS = (0.06, 0.25, 0.6)
_ROOT_DURATIONS = (0.02, 0.1, 0.4, 1.5, 4.0)  # relative to the root's size
_FLOW_FRACTIONS = {SECONDARY_CONTACT: (0.1, 0.45), ANCIENT_MIGRATION: (0.5,), PULSE: (0.05, 0.35, 0.8)}
_MAX_CHANGE_COUNTS = {1: 6, 2: 4}  # per branch, by the number of populations
_DEFAULT_MAX_CHANGE_COUNT = 2


@dataclass(frozen=True)
class Proposal:
    """A candidate, and the values from which to fit it."""

    candidate: Candidate
    values: Values


@dataclass(frozen=True)
class Addition:
    """A candidate with one more ``event``.

    Attributes
    ----------
    probes, nulls
        The fitted values with the event at each of several times: with a small effect, and with none.
    """

    candidate: Candidate
    event: Event
    probes: Sequence[Values]
    nulls: Sequence[Values]

    @classmethod
    def from_probes(cls, candidate: Candidate, event: Event, probes: Sequence[Values], null_effect: float) -> Self:
        return cls(candidate, event, probes, [{**probe, get_effect_parameter(event): null_effect} for probe in probes])

    def compute_multiples(self, ancestries: Floats, size_ratios: Floats) -> Floats:
        """Return the multiples of a probe's effect that give ``ancestries``, or for a size change ``size_ratios``."""
        return ancestries / _PROBE_ANCESTRY if self.event.source else np.log(size_ratios) / math.log(_PROBE_SIZE_RATIO)

    @property
    def multiple_range(self) -> tuple[float, float]:
        """The multiples of a probe's effect over which a linear prediction is trusted."""
        return (0.0, _MAX_START_ANCESTRY / _PROBE_ANCESTRY) if self.event.source else (-8.0, 8.0)

    def propose(self, probe_index: int, multiple: float) -> Proposal:
        """Return the candidate with a ``multiple`` of the effect of one probe. A size changes by a power."""
        values, effect = dict(self.probes[probe_index]), get_effect_parameter(self.event)
        if self.event.source:
            values[effect] *= max(multiple, 0.1)
        elif self.event.ordinal:
            values[effect] = self.nulls[probe_index][effect] * _PROBE_SIZE_RATIO ** min(max(multiple, -4), 4)
        return Proposal(self.candidate, values)


class _Epoch(NamedTuple):
    """A size, and the change that leads to it at a ``position``: the product of the branch's timing parameters."""

    form: str
    size: float
    position: float


def list_additions(fit: Proposal, kind: str, *, needs_overlap: bool = True) -> Iterator[Addition]:
    """Yield the valid additions of a ``kind``. With ``needs_overlap``, gene flow joins only contemporary branches."""
    additions = _list_flow_additions(fit, needs_overlap) if kind == GENE_FLOW else _list_size_additions(fit)
    return (addition for addition in additions if addition.candidate.is_valid)


def select_representatives(additions: Iterable[Addition]) -> list[Addition]:
    """Return ``additions`` without the other gene flow between branches that have pulses.

    To first order, all gene flow is a sum of pulses.
    """
    additions = list(additions)
    pulse_keys = {item.event.key for item in additions if item.event.form == PULSE}
    return [item for item in additions if item.event.form == PULSE or item.event.key not in pulse_keys]


def list_removals(fit: Proposal, event: Event) -> list[Proposal]:
    """Return ``fit`` without ``event``, if that is valid. The epochs around a size change merge."""
    if event.source:
        return [Proposal(fit.candidate.replace_events([event]), fit.values)]
    epochs, index = _get_epochs(fit, event.dest), event.ordinal
    merged = epochs[index - 1]._replace(size=math.sqrt(epochs[index - 1].size * epochs[index].size))
    proposal = _set_epochs(fit, event.dest, [*epochs[: index - 1], merged, *epochs[index + 1 :]])
    return [proposal] if proposal.candidate.is_valid else []


def list_variants(fit: Proposal) -> Iterator[Proposal]:
    """Yield ``fit`` with another form of the last size change of a tip, or of the gene flow between two branches."""
    proposals = [proposal for clade in fit.candidate.tips for proposal in _list_size_variants(fit, clade)]
    for _, flows in itertools.groupby(sorted(fit.candidate.flows, key=lambda flow: flow.key), lambda flow: flow.key):
        proposals += _list_flow_variants(fit, list(flows))
    return (item for item in proposals if item.candidate != fit.candidate and item.candidate.is_valid)


def list_relocations(fit: Proposal) -> Iterator[Proposal]:
    """Yield ``fit`` with one end of an episode of gene flow moved to its branch's parent, child or sister."""
    candidate, parents = fit.candidate, fit.candidate.parents

    def list_neighbours(clade: int) -> list[int]:
        return [other for other in parents if parents[other] in (clade, parents[clade]) or other == parents[clade]]

    for flow in candidate.flows:
        pairs = [(other, flow.dest) for other in list_neighbours(flow.source) if other != flow.source]
        pairs += [(flow.source, other) for other in list_neighbours(flow.dest) if other != flow.dest]
        ancestry = min(compute_flow_amount(fit, flow), _MAX_START_ANCESTRY)
        for moved in (create_flow(flow.form, *pair, is_symmetric=flow.is_symmetric) for pair in pairs):
            if (other := candidate.replace_events([flow], [moved])).is_valid and _is_contemporary(fit, moved):
                yield Proposal(other, _set_flow(fit, moved, ancestry, _get_fraction(fit, flow)))


def list_interchanges(fit: Proposal) -> Iterator[Proposal]:
    """Yield each nearest-neighbour interchange. The new branch takes the events of the old one, where it can."""
    candidate = fit.candidate
    for clade in candidate.splits[:-1]:
        for child in candidate.get_children(clade):
            renamed = {clade: candidate.parents[clade] - child}
            values = {
                parameter._replace(
                    dest=renamed.get(parameter.dest, parameter.dest),
                    source=renamed.get(parameter.source, parameter.source),
                ): value
                for parameter, value in fit.values.items()
            }
            clades = tuple(sorted(renamed.get(other, other) for other in candidate.clades))
            result = replace(candidate, clades=clades, events=())
            for event in sorted(candidate.events, key=lambda event: event.ordinal):
                moved = event._replace(
                    dest=renamed.get(event.dest, event.dest), source=renamed.get(event.source, event.source)
                )
                is_canonical = not moved.is_symmetric or moved.source < moved.dest
                if is_canonical and (extended := result.replace_events(added=[moved])).is_valid:
                    result = extended
            yield Proposal(result, values)


def list_deeper_splits(fit: Proposal) -> Iterator[Proposal]:
    """Yield each split as an older one that was followed by much migration, unless it has gene flow already.

    To first order, that is the same history, so a score test has no power against it.
    """
    candidate = fit.candidate
    for clade in candidate.splits:
        flow = create_flow(MIGRATION, *candidate.get_children(clade), is_symmetric=True)
        if all(other.key != flow.key for other in candidate.flows):
            time = fit.values[Parameter(SPLIT, clade)]
            start = math.inf if clade == candidate.root else _get_lifetime(fit, clade)[0]
            older = Proposal(candidate, {**fit.values, Parameter(SPLIT, clade): min(2 * time, (time + start) / 2)})
            yield Proposal(candidate.replace_events(added=[flow]), _set_flow(older, flow, _MAX_START_ANCESTRY, 1.0))


def compute_flow_amount(fit: Proposal, flow: Event) -> float:
    """Return the rate of ``flow`` times its duration, or its proportion."""
    return fit.values[get_effect_parameter(flow)] * _compute_exposure(fit, flow, _get_fraction(fit, flow))


def _get_fraction(fit: Proposal, flow: Event) -> float:
    return fit.values[timing] if (timing := get_timing_parameter(fit.candidate, flow)) else 1.0


def _get_lifetime(fit: Proposal, *clades: int) -> tuple[float, float]:
    """Return the start and the end of the time in which all ``clades`` exist. None may be the root."""
    starts = (fit.values[Parameter(SPLIT, fit.candidate.parents[clade])] for clade in clades)
    return min(starts), max(0.0 if is_tip(clade) else fit.values[Parameter(SPLIT, clade)] for clade in clades)


def _get_epochs(fit: Proposal, clade: int) -> list[_Epoch]:
    epochs = [_Epoch(STEP, fit.values[Parameter(SIZE, clade)], 1.0)]
    for change in fit.candidate.get_size_changes(clade):
        timing = get_timing_parameter(fit.candidate, change)
        position = epochs[-1].position * (fit.values[timing] if timing else 1)
        epochs.append(_Epoch(change.form, fit.values[get_effect_parameter(change)], position))
    return epochs


def _set_epochs(fit: Proposal, clade: int, epochs: Sequence[_Epoch]) -> Proposal:
    changes = [Event(epoch.form, clade, ordinal=ordinal) for ordinal, epoch in enumerate(epochs) if ordinal]
    candidate = fit.candidate.replace_events(fit.candidate.get_size_changes(clade), changes)
    values = {**fit.values, Parameter(SIZE, clade): epochs[0].size}
    for change, (previous, epoch) in zip(changes, itertools.pairwise(epochs), strict=True):
        values[get_effect_parameter(change)] = epoch.size
        if timing := get_timing_parameter(candidate, change):
            values[timing] = epoch.position / previous.position
    return Proposal(candidate, values)


def _list_size_additions(fit: Proposal) -> Iterator[Addition]:
    """Yield a step in each epoch of constant size, and growth in the last epoch of each tip."""
    candidate = fit.candidate
    max_count = _MAX_CHANGE_COUNTS.get(len(candidate.tips), _DEFAULT_MAX_CHANGE_COUNT)
    for clade in candidate.clades:
        epochs = _get_epochs(fit, clade)
        for index, epoch in enumerate(epochs if len(epochs) <= max_count else []):
            later = epochs[index + 1 :]
            end = later[0].position if later and later[0].form != GROWTH else 0.0
            positions = [end + fraction * (epoch.position - end) for fraction in _CHANGE_FRACTIONS]
            if clade == candidate.root and not index:
                positions = [end + duration * epoch.size for duration in _ROOT_DURATIONS]
            for form in (STEP, GROWTH, RECENT_GROWTH) if is_tip(clade) and not later else (STEP,):
                inserted = [_Epoch(form, _PROBE_SIZE_RATIO * epoch.size, position) for position in positions]
                probes = [
                    _set_epochs(fit, clade, [*epochs[: index + 1], new_epoch, *later])
                    for new_epoch in inserted[: 1 if form == GROWTH else None]
                ]
                if not later or later[0].form != GROWTH:  # the step would also move the start of that growth
                    event = Event(form, clade, ordinal=index + 1)
                    yield Addition.from_probes(
                        probes[0].candidate, event, [probe.values for probe in probes], epoch.size
                    )


def _list_size_variants(fit: Proposal, clade: int) -> Iterator[Proposal]:
    *older, last = _get_epochs(fit, clade)
    if not older:
        return
    is_unbounded = clade == fit.candidate.root and len(older) == 1
    position = last.position * {STEP: 1, GROWTH: 0.4, RECENT_GROWTH: 0.5}[last.form]
    onset = 2 * position if is_unbounded else min(2 * position, 0.9 * older[-1].position)
    yield _set_epochs(fit, clade, [*older, _Epoch(STEP, last.size, position)])
    yield _set_epochs(fit, clade, [*older, _Epoch(RECENT_GROWTH, last.size, onset)])
    yield _set_epochs(fit, clade, [*older, _Epoch(GROWTH, last.size, position)])


def _list_flows(first: int, second: int) -> Iterator[Event]:
    """Yield every form and direction of gene flow between two branches."""
    for form in FLOW_FORMS:
        yield from (create_flow(form, first, second), create_flow(form, second, first))
        if form in MIGRATION_FORMS:
            yield create_flow(form, first, second, is_symmetric=True)


def _is_contemporary(fit: Proposal, flow: Event) -> bool:
    start, end = _get_lifetime(fit, flow.source, flow.dest)
    return start > end and (flow.form != ADMIXED_ORIGIN or _get_lifetime(fit, flow.dest)[0] == start)


def _compute_exposure(fit: Proposal, flow: Event, fraction: float) -> float:
    """Return the ancestry that ``flow`` replaces per unit of its effect parameter, if its timing is ``fraction``."""
    start, end = _get_lifetime(fit, flow.source, flow.dest)
    shares = {MIGRATION: 1, SECONDARY_CONTACT: fraction, ANCIENT_MIGRATION: 1 - fraction}
    return max(start - end, 0.01 * start) * shares[flow.form] if flow.form in shares else 1.0


def _set_flow(fit: Proposal, flow: Event, ancestry: float, fraction: float) -> dict[Parameter, float]:
    values = {**fit.values, get_effect_parameter(flow): ancestry / _compute_exposure(fit, flow, fraction)}
    return values | ({timing: fraction} if (timing := get_timing_parameter(fit.candidate, flow)) else {})


def _list_flow_additions(fit: Proposal, needs_overlap: bool) -> Iterator[Addition]:
    for first, second in itertools.combinations(fit.candidate.clades[:-1], 2):
        for flow in () if first & second else _list_flows(first, second):
            if not needs_overlap or _is_contemporary(fit, flow):
                fractions = _FLOW_FRACTIONS.get(flow.form, (1.0,))
                probes = [_set_flow(fit, flow, _PROBE_ANCESTRY, fraction) for fraction in fractions]
                yield Addition.from_probes(fit.candidate.replace_events(added=[flow]), flow, probes, 0.0)


def _list_flow_variants(fit: Proposal, flows: Sequence[Event]) -> Iterator[Proposal]:
    """Yield each flow of ``flows`` in another form or direction, and all of them as one symmetric migration."""
    for flow in flows:
        fraction = _get_fraction(fit, flow)
        ancestry = min(-math.expm1(-compute_flow_amount(fit, flow)), _MAX_START_ANCESTRY)
        for variant in _list_flows(flow.source, flow.dest):
            if (variant.form == flow.form or variant.directions == flow.directions) and _is_contemporary(fit, variant):
                own_fraction = fraction if variant.form == flow.form else 0.5 if variant.form != PULSE else 0.3
                candidate = fit.candidate.replace_events(flows if variant.is_symmetric else [flow], [variant])
                yield Proposal(candidate, _set_flow(fit, variant, ancestry, own_fraction))
        if flow.is_symmetric:
            pair = [create_flow(flow.form, *direction) for direction in flow.directions]
            values = _set_flow(
                Proposal(fit.candidate, _set_flow(fit, pair[0], ancestry, fraction)), pair[1], ancestry, fraction
            )
            yield Proposal(fit.candidate.replace_events([flow], pair), values)
