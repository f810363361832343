"""Checks on the output directory of ``sewall routes``."""

import json

import demes
from support.invasions import SPECIAL_NAMES


def read_route_sources(out):
    routes = json.loads((out / "result.json").read_text())["routes"]
    return {row["population"]: set(row["sources"].split("+")) for row in routes}


def assert_special_names_are_escaped(out):
    assert "'=Île de Ré\tSão <Paulo>\t" in (out / "routes.tsv").read_text(encoding="utf-8")
    assert set(SPECIAL_NAMES.values()) < {deme.description for deme in demes.load(out / "history.yaml").demes}
    for file in ("report.html", "figures/map.svg", "figures/timeline.svg"):
        assert "São &lt;Paulo&gt;" in (out / file).read_text(encoding="utf-8")
