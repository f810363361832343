"""The sites table and its dates."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support.invasions import SITES, read_site_table

from sewall import InputError
from sewall.routes.dates import parse_dates


def read_sites_text(tmp_path, text, names="ABCD"):
    (tmp_path / "sites.csv").write_text(text, encoding="utf-8")
    return read_site_table(tmp_path / "sites.csv", list(names))


@pytest.mark.parametrize(
    "transform",
    [
        lambda text: "My sites\n\n" + text.replace(",", ";").replace(".", ","),
        lambda text: text.replace("first_record", "First record").replace("2008-06-15", "15 June 2008"),
        lambda text: text.replace(",,", ",NA,").replace("group", "Genetic groups").replace("2008-06-15", "15/06/2008"),
        lambda text: text.replace("1980", "1980.0").replace("2008-06-15", "6/15/2008 00:00:00"),
        lambda text: "\n".join([text.splitlines()[0], *text.splitlines()[:0:-1]]),
    ],
)
def test_read_site_table_accepts_formatting_variants(tmp_path, transform):
    assert list(read_sites_text(tmp_path, transform(SITES)).items()) == list(read_sites_text(tmp_path, SITES).items())


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        (",,2015", ",1900,2015", "no native site"),
        ("D,D,2008", "d,D,2008", "line 5: the genotypes have no site 'd'. Did you mean 'D'"),
        ("1980,2015", "1980,1979", "line 4: C was sampled in 1979, before its first record in 1980"),
        ("1980,2015", "1980,", "line 4: C has no sampling date"),
        ("2008-06-15", "03/04/2008", "line 5: .*day or the month first"),
        ("2008-06-15", "about 08", "line 5: cannot read 'about 08'"),
        ("19.7,-155.1", "-155.1,19.7", "line 4: 'latitude' is '-155.1'"),
        ("C,1980", "C,NA", "line 4: .*native or not known"),
        ("B,B,", "A,B,", "line 3: the site A is listed twice"),
    ],
)
def test_invalid_site_table_error_gives_cause(tmp_path, old, new, message):
    with pytest.raises(InputError, match=message):
        read_sites_text(tmp_path, SITES.replace(old, new))


@given(st.dates(), st.dates())
def test_parse_dates_preserves_order_and_year(first_date, second_date):
    first_date, second_date = (
        date.replace(year=1900 + date.year % 2, day=min(date.day, 28)) for date in (first_date, second_date)
    )
    first, second, year = parse_dates(
        [first_date.isoformat(), second_date.strftime("%d %b %Y"), str(first_date.year)], str
    )
    assert first.is_before(second) == (first_date < second_date)
    assert first.overlaps(year)


def read_point(tmp_path, latitude, longitude, header="latitude;longitude"):
    text = f"site;first_record;sampled;{header}\nA;;2015;;\nB;1980;2015;{latitude};{longitude}\n"
    return read_sites_text(tmp_path, text, "AB")["B"].coordinates


@pytest.mark.parametrize(
    ("latitude", "longitude"),
    [
        ("19°42'N", "155°06'W"),
        ("19° 42\u2032 00\u2033 N", "155º6'0.0''W"),
        ("19°42'0\"N", "-155°6'"),
        ("1.97E+01", "-1.551e+02"),
        ("19.7N", "155.1 west"),
        ("N 19,7°", "W155,100"),
        ("+19.700", "\u2212155.1"),
        ("19 42 0", "-155:06:00"),
        ("19d42m0s", "155d6m0sW"),
    ],
)
def test_coordinate_notations_give_decimal_degrees(tmp_path, latitude, longitude):
    assert read_point(tmp_path, latitude, longitude) == pytest.approx((19.7, -155.1))


def test_coordinates_respect_hemisphere_and_missing_codes(tmp_path):
    assert read_point(tmp_path, "0°30'S", "-0 30") == (-0.5, -0.5)
    assert read_point(tmp_path, "19.7", "155.1", "Lat (°S);Longitude (°W)") == (-19.7, -155.1)
    assert read_point(tmp_path, "19.7", "155.1", "Lat (N/S);Long (E/W)") == (19.7, 155.1)
    assert read_point(tmp_path, "-999", "-999.0") is None


@pytest.mark.parametrize("latitude", ["19°72'N", "19.7E", "-19.7N", "19.5°30'", "N19S", "91N", "1942", "", "north"])
def test_invalid_latitude_is_rejected(tmp_path, latitude):
    with pytest.raises(InputError, match="line 3: 'latitude' is"):
        read_point(tmp_path, latitude, "10")


def test_column_is_not_recognised_by_fragment_of_its_name(tmp_path):
    sites = read_sites_text(tmp_path, SITES.replace("group", "haplogroup"))
    assert {site.group for site in sites.values()} == {None}
