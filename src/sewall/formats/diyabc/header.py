"""Parser for DIYABC's ``header.txt`` and ``headerRF.txt``, versions 2.1 and RF.

Lines are identified by keyword. The item counts that a header declares are often stale, and are ignored.
"""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import cast

from sewall.core import InputError, format_list, format_location
from sewall.data import NAME_PATTERN, Event, Expression, Founding, History, Inheritance, Marker, Sampling, SizeChange
from sewall.formats.text import read_text, split_numbered_lines

MAX_HEADER_BYTES = 20_000_000

_Line = tuple[str, str]  # location and text
_SECTION_PATTERNS = {
    "scenarios": r"\d+\s+scenarios?\s*:",
    "historical parameters priors": r"historical\s+parameters?\s+priors",
    "loci description": r"loci\s+description",
    "group priors": r"group\s+priors",
    "group summary statistics": r"group\s+summary\s+statistics",
}
_NUMBER = r"[-+]?(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?"
_PRIOR = rf"(UN|LU|NO|LN|GA)\s*\[\s*({_NUMBER})\s*,\s*({_NUMBER})\s*(?:,\s*([\w.+-]+)\s*,\s*({_NUMBER})\s*)?\]"
_MARKERS: dict[str, Marker] = {"M": "microsatellite", "S": "sequence"}
_EVENT_ARGUMENT_COUNTS = {"sample": (1, 3), "refsample": (3,), "varne": (2,), "merge": (2,), "split": (4,)}


@dataclass(frozen=True)
class HeaderPrior:
    """A prior distribution, as in ``UN[10,10000,0,0]``."""

    code: str  # UN, LU, NO, LN or GA
    low: float
    high: float
    mean: float | None  # None in a per-locus line, which takes the group's mean
    dispersion: float  # standard deviation, factor or shape
    location: str = field(compare=False)

    @property
    def has_range(self) -> bool:
        """Whether the bounds differ. Otherwise DIYABC treats the parameter as a constant, without a table column."""
        return self.high != 0 and not 0 <= (self.high - self.low) / self.high < 1e-6


@dataclass(frozen=True)
class HeaderCondition:
    """An inequality between parameters, such as ``t1<t2``."""

    text: str
    location: str = field(compare=False)


@dataclass(frozen=True)
class HeaderScenario:
    """A scenario, with its prior probability ``weight`` if the header gives one."""

    name: str
    weight: float | None
    history: History
    location: str = field(compare=False)


@dataclass(frozen=True)
class HeaderLocus:
    """A microsatellite or sequence locus. ``motif`` is in base pairs, and ``range`` is the number of allelic states."""

    name: str
    inheritance: Inheritance
    marker: Marker
    group: int  # 0 excludes the locus
    motif: int
    range: int
    location: str = field(compare=False)


@dataclass(frozen=True)
class HeaderSnpRange:
    """``count`` SNPs of one inheritance type, from number ``start`` among those that pass the filter."""

    inheritance: Inheritance
    count: int
    start: int  # one-based
    location: str = field(compare=False)


@dataclass(frozen=True)
class HeaderGroup:
    """Mutation priors of a group of loci."""

    priors: dict[str, HeaderPrior]  # by keyword, such as MEANMU
    model: tuple[str, float, float] | None  # substitution model: name, percent invariant sites, gamma shape
    location: str = field(compare=False)


@dataclass(frozen=True, kw_only=True)
class DiyabcHeader:
    """The contents of a header file. Exactly one of ``loci`` and ``snps`` is in use.

    ``redraws_on_failure`` is DIYABC's ``DRAW UNTIL``: parameters are redrawn until the conditions hold. Otherwise a
    failing draw is dropped, which lowers the frequency of its scenario.
    """

    data_file: str
    scenarios: list[HeaderScenario]
    priors: dict[str, HeaderPrior]
    conditions: list[HeaderCondition]
    redraws_on_failure: bool
    loci: list[HeaderLocus]
    snps: list[HeaderSnpRange]
    groups: dict[int, HeaderGroup]


def read_header(path: Path) -> DiyabcHeader:
    """Read a DIYABC header file."""
    lines = [
        (format_location(path, line_number), text)
        for line_number, text in split_numbered_lines(read_text(path, max_bytes=MAX_HEADER_BYTES))
    ]
    sections = _split_sections(path, lines)
    locus_lines = sections["loci description"]
    has_snps = re.match(r"\d+\s*<\w>(?!\s*\[[MS]\])", locus_lines[0][1], re.IGNORECASE) is not None
    if "group priors" not in sections and not has_snps:
        raise _build_missing_section_error(path, lines, "group priors")
    priors, conditions, redraws_on_failure = _parse_priors(sections["historical parameters priors"])
    return DiyabcHeader(
        data_file=lines[0][1],
        scenarios=[_parse_scenario(block) for block in _split_blocks(sections["scenarios"], "scenario")],
        priors=priors,
        conditions=conditions,
        redraws_on_failure=redraws_on_failure,
        loci=[] if has_snps else [_parse_locus(*line) for line in locus_lines],
        snps=[snp_range for line in locus_lines for snp_range in _parse_snp_ranges(*line)] if has_snps else [],
        groups=_build_unique_mapping(
            (_parse_group(block) for block in _split_blocks(sections.get("group priors", []), "group")), "group G"
        ),
    )


def _build_unique_mapping[Key, Definition: (HeaderPrior, HeaderGroup)](
    entries: Iterable[tuple[Key, Definition]], prefix: str = ""
) -> dict[Key, Definition]:
    """Build a dictionary from ``entries``, rejecting duplicate keys. ``prefix`` precedes the key in the error."""
    mapping: dict[Key, Definition] = {}
    for key, value in entries:
        if mapping.setdefault(key, value) is not value:
            raise InputError(
                f"{value.location}: {prefix}{key} is already defined ({mapping[key].location}). Remove one."
            )
    return mapping


def _split_sections(path: Path, lines: list[_Line]) -> dict[str, list[_Line]]:
    """Group the lines after the first by section title."""
    sections: dict[str, list[_Line]] = {}
    section_lines: list[_Line] = []
    for location, text in lines[1:]:
        title = next(
            (title for title, pattern in _SECTION_PATTERNS.items() if re.match(pattern, text, re.IGNORECASE)), None
        )
        if title is not None:
            section_lines = sections.setdefault(title, [])
        elif "loci description" in sections and re.match(r"scenario\b(?!.*<)", text):
            break  # the last line lists the columns of the reference table
        else:
            section_lines.append((location, text))
    for title in list(_SECTION_PATTERNS)[:3]:
        if not sections.get(title):
            raise _build_missing_section_error(path, lines, title)
    return sections


def _build_missing_section_error(path: Path, lines: list[_Line], title: str) -> InputError:
    return InputError(
        f"{lines[-1][0] if lines else path}: the header ends without a '{title}' section. "
        "If the file is truncated, copy it again; otherwise add the section."
    )


def _split_blocks(lines: list[_Line], keyword: str) -> Iterator[list[_Line]]:
    """Split ``lines`` before each line that starts with ``keyword``."""
    starts = [
        line_index
        for line_index, (_, text) in enumerate(lines)
        if line_index == 0 or text.lower().split()[0] == keyword
    ]
    for start, end in zip(starts, [*starts[1:], len(lines)], strict=False):
        yield lines[start:end]


def _match_line(pattern: str, location: str, text: str, example: str) -> re.Match[str]:
    """Match all of ``text`` against ``pattern``, or raise an ``InputError`` that shows ``example``."""
    if not (match := re.fullmatch(pattern, text, re.IGNORECASE)):
        raise InputError(f"{location}: cannot read '{text[:80]}'. Write a line such as '{example}'.")
    return match


def _parse_scenario(block: list[_Line]) -> HeaderScenario:
    """Parse a title line, a line of population sizes and one line per event."""
    location = block[0][0]
    title = _match_line(
        rf"scenario\s+(\d+)\s*(?:\[\s*({_NUMBER})\s*\])?\s*(?:\(\d+\))?", *block[0], "scenario 1 [0.5] (3)"
    )
    if len(block) < 3:
        raise InputError(f"{location}: the scenario has no events. Add a line of sizes, then a line for each event.")
    sizes = tuple(Expression.parse(token, block[1][0]) for token in _split_tokens(block[1][1]))
    events: list[Event] = []
    for line in block[2:]:
        events.append(_parse_event(*line, len(sizes), sum(isinstance(event, Sampling) for event in events)))
    populations = tuple(f"population {number}" for number in range(1, len(sizes) + 1))
    history = History(populations=populations, sizes=sizes, events=tuple(events))
    return HeaderScenario(title[1], float(title[2]) if title[2] else None, history, location)


def _split_tokens(text: str) -> list[str]:
    """Split at whitespace, keeping a sum such as ``t1 - d`` as one token."""
    return re.sub(r"\s*([-+])\s*", r"\1", text).split()


def _parse_event(location: str, text: str, population_count: int, sample_count: int) -> Event:
    """Parse an event line. ``sample_count`` is the number of sampling events before it."""
    time_token, *other_tokens = _split_tokens(text)
    keyword, arguments = "".join(other_tokens[:1]).lower(), other_tokens[1:]
    if len(arguments) not in _EVENT_ARGUMENT_COUNTS.get(keyword, ()):
        raise InputError(
            f"{location}: cannot read the event '{text[:80]}'. Write 't sample 1', 't varNe 1 N', 't merge 1 2' "
            "or 't split 3 1 2 r'."
        )
    population_tokens = arguments[: {"merge": 2, "split": 3}.get(keyword, 1)]
    if not all(token.isdecimal() and 1 <= int(token) <= population_count for token in population_tokens):
        raise InputError(
            f"{location}: '{text[:80]}' names {format_list(population_tokens)}, but the scenario's line of sizes has "
            f"populations 1 to {population_count}. Correct the number, or add a size for the new population."
        )
    if len(set(populations := [int(token) - 1 for token in population_tokens])) < len(population_tokens):
        raise InputError(f"{location}: '{text[:80]}' names one population twice. Give different ones.")
    time = Expression.parse(time_token, location)
    match keyword:
        case "varne":
            return SizeChange(time, populations[0], Expression.parse(arguments[1], location))
        case "merge":
            return Founding(time, populations[1], (populations[0],), (Expression.from_number(1, location),))
        case "split":
            proportion = Expression.parse(arguments[3], location)
            remainder = Expression(("-", 1.0, proportion.term), f"1 - {proportion}", location)
            return Founding(time, populations[0], tuple(populations[1:]), (proportion, remainder))
    return Sampling(time, populations[0], sample_count)


def _parse_priors(lines: list[_Line]) -> tuple[dict[str, HeaderPrior], list[HeaderCondition], bool]:
    """Return the priors by parameter name, the conditions, and whether the mode is ``DRAW UNTIL``."""
    conditions = [HeaderCondition(text, location) for location, text in lines if re.search("[<>]", text)]
    prior_lines = [(location, text) for location, text in lines if not re.search("[<>]", text)]
    has_mode = bool(prior_lines) and re.fullmatch(r"[a-z\s]+", prior_lines[-1][1], re.IGNORECASE) is not None
    redraws_on_failure = not has_mode or prior_lines.pop()[1].upper().split() == ["DRAW", "UNTIL"]
    matches = [
        (_match_line(rf"({NAME_PATTERN})\s+[NTA]\s+{_PRIOR}", location, text, "N1 N UN[10,10000,0,0]"), location)
        for location, text in prior_lines
    ]
    priors = _build_unique_mapping((match[1], _build_prior(match, location)) for match, location in matches)
    return priors, conditions, redraws_on_failure


def _build_prior(match: re.Match[str], location: str) -> HeaderPrior:
    code, low, high, mean, dispersion = match.groups("0")[1:]
    is_number = re.fullmatch(_NUMBER, mean, re.IGNORECASE)
    return HeaderPrior(
        code.upper(), float(low), float(high), float(mean) if is_number else None, float(dispersion), location
    )


def _parse_snp_ranges(location: str, text: str) -> list[HeaderSnpRange]:
    """Parse a line such as ``5000 <A> G1 from 1``. Group 0 and counts of 0 are excluded."""
    range_pattern = r"(\d+)\s*<([AHXYM])>\s*"
    match = _match_line(
        rf"(?:{range_pattern})+(?:\[P\]\s*)?G(\d+)(?:\s+from\s+(\d+))?", location, text, "5000 <A> G1 from 1"
    )
    return [
        HeaderSnpRange(cast(Inheritance, letter.upper()), int(count), max(int(match[4] or 1), 1), location)
        for count, letter in re.findall(range_pattern, text, re.IGNORECASE)
        if int(match[3]) and int(count)
    ]


def _parse_locus(location: str, text: str) -> HeaderLocus:
    match = _match_line(
        r"(.+?)\s*<([AHXYM])>\s*(?:\[(M)\]\s*G(\d+)\s+(\d+)\s+(\d+)|\[S\]\s*G(\d+)(?:\s+\d+)?)",
        location,
        text,
        "Locus_1 <A> [M] G1 2 40' or 'Locus_2 <M> [S] G2 600",
    )
    marker, group = _MARKERS[(match[3] or "S").upper()], int(match[4] or match[7])
    inheritance = cast(Inheritance, match[2].upper())
    return HeaderLocus(match[1], inheritance, marker, group, int(match[5] or 0), int(match[6] or 0), location)


def _parse_group(block: list[_Line]) -> tuple[int, HeaderGroup]:
    """Return the number of a locus group and its priors."""
    title = _match_line(r"group\s+G(\d+)\s*(?:\[[MS]\])?\s*(?:\(\d+\))?", *block[0], "group G1 [M]")
    priors, model = [], None
    for location, text in block[1:]:
        if text.upper().startswith("MODEL"):
            match = _match_line(
                rf"MODEL\s+(JK|JC|K2P|HKY|TN)\s+({_NUMBER})\s+({_NUMBER})", location, text, "MODEL K2P 10 2"
            )
            model = match[1].upper().replace("JK", "JC"), float(match[2]), float(match[3])
        else:
            match = _match_line(
                rf"((?:MEAN|GAM)(?:MU|P|SNI|K1|K2))\s+{_PRIOR}", location, text, "MEANMU UN[1e-4,1e-3,5e-4,2]"
            )
            priors.append((match[1].upper(), _build_prior(match, location)))
    return int(title[1]), HeaderGroup(_build_unique_mapping(priors), model, block[0][0])
