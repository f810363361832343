"""The summary and the figures of a route analysis."""

from types import SimpleNamespace

import numpy as np
import polars as pl

from sewall.routes.plots import RouteArrow, _find_western_edge, _sample_arc, _select_curvature
from sewall.routes.report import _format_warnings
from sewall.routes.step_spec import label_statistic


def test_warning_names_outlying_statistics_and_populations():
    study = SimpleNamespace(samples=("Japan", "China", "Italy"))
    outlying = [label_statistic(name, study) for name in ("FST_1_1.3", "HWm_2", "FSTGm_0")]
    assert outlying == ["FST (Japan, Italy)", "HWm (China)", "FSTGm"]
    empty_table = pl.DataFrame(schema={"population": str, "agrees": bool})
    result = SimpleNamespace(
        routes=pl.DataFrame({"population": ["Italy", "Spain"], "step": [4, None], "fits": [False, True]}),
        steps=pl.DataFrame({"step": [3, 4], "outlying_statistics": [outlying[2], "; ".join(outlying[:2])]}),
        runners_up=empty_table,
        robustness=empty_table,
    )
    assert _format_warnings(result)[1] == "The most outlying statistics are FST (Japan, Italy) and HWm (China)."


def test_select_curvature_avoids_obstacle():
    arrow, start, end = RouteArrow(source="A", target="B", probability=1), np.zeros(2), np.array([300.0, 0])
    obstacle = _sample_arc(start, end, _select_curvature(arrow, start, end, np.empty((0, 2))))[[15]]
    assert np.hypot(*(_sample_arc(start, end, _select_curvature(arrow, start, end, obstacle)) - obstacle).T).min() > 10


def test_map_edge_avoids_routes():
    longitudes = {"Japan": 140, "Hawaii": -155, "California": -122, "Italy": 11}
    arrows = [
        RouteArrow(source=source, target=target, probability=1)
        for source, target in (("Japan", "Hawaii"), ("Hawaii", "California"))
    ]
    assert (
        -122 < _find_western_edge(longitudes, [*arrows, RouteArrow(source="Japan", target="Italy", probability=1)]) < 11
    )
    assert (
        11
        < _find_western_edge(longitudes, [*arrows, RouteArrow(source="California", target="Italy", probability=1)])
        % 360
        < 140
    )
