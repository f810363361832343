"""Parsing of latitudes and longitudes, in decimal degrees or in degrees, minutes and seconds."""

import re
from typing import Literal

from sewall.core import InputError

Axis = Literal["latitude", "longitude"]

_HEMISPHERES = {"latitude": "NS", "longitude": "EW"}  # positive, then negative
_LIMITS = {"latitude": 90, "longitude": 360}
_NUMBER = r"[0-9]{1,3}(?:[.,][0-9]+)?"
_HEMISPHERE = r"north|south|east|west|[NSEW]"
_MINUTE_MARKS = "'\u2032\u2019\u2018\u00b4`"
_COORDINATE = re.compile(
    rf"""(?P<prefix>{_HEMISPHERE})?\ ?(?P<sign>[-+\u2212\u2013])?\ ?
    (?P<degrees>{_NUMBER}(?:e[-+][0-9]{{1,2}})?)(?![0-9])\ ?(?:[°º˚:]|deg|d|o(?=\ ?[0-9NSEW]))?\ ?
    (?:(?P<minutes>{_NUMBER})(?![0-9])\ ?(?:[{_MINUTE_MARKS}:]|(?P<letter_mark>m))?\ ?
    (?:(?P<seconds>{_NUMBER})\ ?(?:["\u2033\u201d\u201c]|[{_MINUTE_MARKS}]{{2}}|(?(letter_mark)(?-i:s)))?\ ?)?)?
    (?P<suffix>{_HEMISPHERE})?""",
    re.VERBOSE | re.IGNORECASE,
)


def parse_coordinate(text: str, axis: Axis, location: str, default_hemisphere: str = "") -> float:
    """Return ``text`` in signed decimal degrees.

    Parameters
    ----------
    text
        A cell such as ``-155.1``, ``155.1W`` or ``155°06'W``.
    axis
        The coordinate that the cell holds.
    location
        The start of an error message, which names the row and the column.
    default_hemisphere
        N, S, E or W if the column's header gives one.

    >>> parse_coordinate("19°42'N", "latitude", ""), parse_coordinate("W 155,1", "longitude", "")
    (19.7, -155.1)
    """
    positive, negative = _HEMISPHERES[axis][0], _HEMISPHERES[axis][1]
    error_prefix = f"{location} is '{text}'"
    match = _COORDINATE.fullmatch(" ".join(text.split()))
    if not match or (match["prefix"] and match["suffix"]):
        raise InputError(f"{error_prefix}. Give decimal degrees, such as -19.7, or write it as 19°42'{negative}.")
    parts = [float(part.replace(",", ".")) for part in match.group("degrees", "minutes", "seconds") if part]
    if any(part % 1 for part in parts[:-1]) or any(part >= 60 for part in parts[1:]):
        raise InputError(f"{error_prefix}. Minutes and seconds must be under 60, and only the last part has decimals.")
    degrees = sum(part / 60**index for index, part in enumerate(parts))
    if degrees > _LIMITS[axis]:
        raise InputError(f"{error_prefix}. Give decimal degrees, up to {_LIMITS[axis]}.")
    hemisphere, is_negative = (match["prefix"] or match["suffix"] or "")[:1].upper(), match["sign"] not in (None, "+")
    if hemisphere not in ("", positive, negative) or (is_negative and hemisphere == positive):
        raise InputError(f"{error_prefix}, but a {axis} is either {positive} or, if negative, {negative}. Correct it.")
    return -degrees if is_negative or (hemisphere or default_hemisphere) == negative else degrees
