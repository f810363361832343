"""Parser of years, months and dates in the spellings that users' tables contain."""

import calendar
import datetime
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from sewall.core import InputError, stored_as

_MONTHS = ("jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec")
_TIME_OF_DAY = re.compile(r"[T ]\d\d?:\d\d.*$")
_MIN_YEAR, _MAX_YEAR = 1000, 2200


@dataclass(frozen=True)
class DateInterval:
    """A year, a month or a day, as an interval in decimal years.

    Attributes
    ----------
    year
        Midpoint of the interval.
    half_width
        Half of its length, in years.
    text
        Normalised spelling, for display.
    """

    year: float = field(metadata=stored_as("year"))
    half_width: float = field(metadata=stored_as("reach"))
    text: str = field(compare=False)

    def is_before(self, other: DateInterval) -> bool:
        """Return whether this interval ends before ``other`` starts. A year is not before one of its own days."""
        return self.year + self.half_width < other.year - other.half_width + 1e-9

    def overlaps(self, other: DateInterval) -> bool:
        return not (self.is_before(other) or other.is_before(self))


def parse_dates(texts: Sequence[str | None], locate_row: Callable[[int], str]) -> list[DateInterval | None]:
    """Parse a column of dates. ``locate_row`` formats a row index for error messages.

    For dates such as 03/04/2009, the order of day and month is inferred from the rows with a day above 12.

    >>> [round(date.year, 2) for date in parse_dates(["2009", "Jul 2009", "1/7/2009", "30.12.2009"], str)]
    [2009.5, 2009.54, 2009.5, 2010.0]
    """
    token_lists = [re.findall(r"\d+|[^\W\d]+", _TIME_OF_DAY.sub("", text or "")) for text in texts]
    leading_pairs = [list(map(int, row_tokens[:2])) for row_tokens in token_lists if _has_year_last(row_tokens)]
    day_first_evidence = {first > 12 for first, second in leading_pairs if max(first, second) > 12}
    dates: list[DateInterval | None] = []
    for row, (text, tokens) in enumerate(zip(texts, token_lists, strict=True)):
        if _has_year_last(tokens) and len(day_first_evidence) != 1 and int(tokens[0]) != int(tokens[1]):
            raise InputError(
                f"{locate_row(row)}: '{text}' could have the day or the month first. Write it as 2009-06-15."
            )
        try:
            dates.append(None if text is None else _parse_date(text, tokens, is_day_first=True in day_first_evidence))
        except ValueError, OverflowError:
            cause = ", which looks like a spreadsheet's serial number for a date" * bool(
                re.fullmatch(r"\d{5}", text or "")
            )
            raise InputError(
                f"{locate_row(row)}: cannot read '{text}'{cause}. Give a year, or a date such as 2009-06-15."
            ) from None
    return dates


def _has_year_last(tokens: list[str]) -> bool:
    """Return whether ``tokens`` are three numbers of which the last has four digits."""
    return len(tokens) == 3 and all(map(str.isdecimal, tokens)) and len(tokens[2]) == 4


def _parse_date(text: str, tokens: list[str], *, is_day_first: bool) -> DateInterval:
    """Parse one date from its numeric and alphabetic ``tokens``. Raise ``ValueError`` if it is invalid."""
    (year,) = (int(token) for token in tokens if token.isdecimal() and len(token) == 4)
    if not _MIN_YEAR <= year <= _MAX_YEAR:
        raise ValueError
    if re.fullmatch(r"\d{4}([.,]0)?", text):
        return DateInterval(year + 0.5, 0.5, str(year))
    if re.fullmatch(r"\d{4}[.,]\d+", text):
        return DateInterval(float(text.replace(",", ".")), 0.0, text)
    numbers = [int(token) for token in tokens if token.isdecimal() and len(token) != 4]
    months = [_MONTHS.index(token[:3].lower()) + 1 for token in tokens if not token.isdecimal()]
    month, *days = months + numbers if months or not (_has_year_last(tokens) and is_day_first) else numbers[::-1]
    if len(days) > 1 or len(months) > 1:
        raise ValueError
    date, day_count = datetime.date(year, month, *days or [15]), 365 + calendar.isleap(year)
    midpoint = year + (date.timetuple().tm_yday - 0.5) / day_count
    return DateInterval(midpoint, (0.5 if days else 15) / day_count, date.isoformat()[: 10 if days else 7])
