"""Parser of the ``migrations`` and ``pulses`` of a study file, which follow the Demes format."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from sewall.core import format_count, format_list, suggest_name
from sewall.data import Expression, Migration, Pulse
from sewall.formats import YamlEntry

_INFINITY_SPELLINGS = ("inf", ".inf", "infinity")

Ordering = tuple[Expression, Expression]

_MIGRATION_FIELDS = ("demes", "source", "dest", "rate", "start_time", "end_time")
_PULSE_FIELDS = ("sources", "dest", "time", "proportions")


class DemeLifetime(NamedTuple):
    """A deme's index, and its start and end in time ago. ``start`` is None for a deme without ancestors."""

    deme_index: int
    start: Expression | None
    end: Expression


def parse_start_time(fields: Mapping[str, YamlEntry]) -> Expression | None:
    """Return the ``start_time`` in ``fields``, or None if it is absent or infinite."""
    start = fields.get("start_time")
    if start is None or start.is_empty or start.get_text().lower() in _INFINITY_SPELLINGS:
        return None
    return start.parse_expression()


def get_default_fields(defaults: Mapping[str, YamlEntry], section: str, allowed: Sequence[str]) -> dict[str, YamlEntry]:
    """Return the fields of ``defaults[section]``, which must be among ``allowed``."""
    return defaults[section].get_fields(allowed) if section in defaults else {}


def parse_gene_flow(
    migrations: YamlEntry, pulses: YamlEntry, defaults: Mapping[str, YamlEntry], demes: Mapping[str, DemeLifetime]
) -> Iterator[tuple[Migration | Pulse, list[Ordering]]]:
    """Yield each migration and pulse, with the pairs of times (recent, older) whose order it requires."""
    yield from _parse_migrations(migrations, get_default_fields(defaults, "migration", _MIGRATION_FIELDS), demes)
    yield from _parse_pulses(pulses, get_default_fields(defaults, "pulse", _PULSE_FIELDS), demes)


def _parse_migrations(
    section: YamlEntry, defaults: dict[str, YamlEntry], demes: Mapping[str, DemeLifetime]
) -> Iterator[tuple[Migration, list[Ordering]]]:
    """Yield one event per direction of each migration. By default it lasts while both demes exist."""
    for entry in section.get_items():
        fields = defaults | entry.get_fields(_MIGRATION_FIELDS)
        if "rate" not in fields or fields.keys() & {"demes", "source", "dest"} not in ({"demes"}, {"source", "dest"}):
            raise entry.build_error("a migration needs a rate, and either 'demes: [A, B]' or a source and a dest.")
        names = fields["demes"].get_items() if "demes" in fields else [fields["source"], fields["dest"]]
        members = _resolve_distinct_demes(names, demes, entry)
        start, end = parse_start_time(fields), fields["end_time"].parse_expression() if "end_time" in fields else None
        for pair in itertools.permutations(members, 2) if "demes" in fields else [members]:
            start_times, end_times = [deme.start for deme in pair if deme.start], [deme.end for deme in pair]
            migration_start = start or _combine_times("min", start_times)
            migration_end = end or _combine_times("max", end_times)
            assert migration_end is not None
            orderings = [(start, older) for older in start_times if start]
            orderings += [(recent, end) for recent in end_times if end]
            orderings += [(migration_end, migration_start)] if migration_start and (start or end) else []
            (source, dest), rate = pair, fields["rate"].parse_expression()
            yield Migration(migration_end, dest.deme_index, source.deme_index, rate, migration_start), orderings


def _parse_pulses(
    section: YamlEntry, defaults: dict[str, YamlEntry], demes: Mapping[str, DemeLifetime]
) -> Iterator[tuple[Pulse, list[Ordering]]]:
    """Yield the pulses in reverse order, since simultaneous pulses occur forward in time in the order listed."""
    for entry in reversed(section.get_items()):
        fields = defaults | entry.get_fields(_PULSE_FIELDS)
        if missing := [field for field in _PULSE_FIELDS if field not in fields]:
            raise entry.build_error(
                f"the pulse lacks {format_list(missing)}. Give its sources, dest, time and proportions."
            )
        dest, *sources = members = _resolve_distinct_demes(
            [fields["dest"], *fields["sources"].get_items()], demes, entry
        )
        time = fields["time"].parse_expression()
        proportions = [item.parse_expression() for item in fields["proportions"].get_items()]
        if len(proportions) != len(sources):
            raise entry.build_error(
                f"the pulse has {format_count(len(proportions), 'proportion')} for "
                f"{format_count(len(sources), 'source')}. Give one for each."
            )
        orderings = [(deme.end, time) for deme in members] + [(time, deme.start) for deme in members if deme.start]
        source_indices = tuple(source.deme_index for source in sources)
        yield Pulse(time, dest.deme_index, source_indices, tuple(proportions)), orderings


def _resolve_distinct_demes(
    names: Sequence[YamlEntry], demes: Mapping[str, DemeLifetime], entry: YamlEntry
) -> list[DemeLifetime]:
    """Look up the demes called ``names``, which must be two or more and distinct."""
    for name in names:
        if name.get_text() not in demes:
            raise name.build_error(f"there is no deme '{name.get_text()}'. {suggest_name(name.get_text(), demes)}")
    if len({name.get_text() for name in names}) < max(len(names), 2):
        raise entry.build_error("migrants must pass between different demes. Name at least two, each once.")
    return [demes[name.get_text()] for name in names]


def _combine_times(function: str, times: Sequence[Expression]) -> Expression | None:
    """Return the expression for the ``function`` ("min" or "max") of up to two times, or None if there is none."""
    times = list(dict.fromkeys(time for time in times if time.term != 0)) or times[:1]
    if len(times) < 2:
        return times[0] if times else None
    return Expression(
        (function, times[0].term, times[1].term), f"{function}({times[0]}, {times[1]})", times[0].location
    )
