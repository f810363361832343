"""The figure of a fitted history."""

import itertools

import pytest
from matplotlib.backends.backend_agg import FigureCanvasAgg
from support.builders import build_blank_snps
from support.histories import HISTORIES

from sewall.scenarios import read_study
from sewall.scenarios.fitted_history_plot import plot_fitted_history


def plot_history(name):
    study = read_study({"genotypes": build_blank_snps([3, 2, 2], 5), **HISTORIES[name]})
    return plot_fitted_history(study, study.scenarios[0], {}, {}, {})


def assert_labels_are_inside_and_disjoint(figure):
    renderer = FigureCanvasAgg(figure).get_renderer()
    boxes = [text.get_window_extent(renderer) for text in figure.axes[0].texts if text.get_text()]
    assert not any(first.overlaps(second) for first, second in itertools.combinations(boxes, 2))
    assert all(figure.bbox.contains(*corner) for box in boxes for corner in box.corners())


@pytest.mark.parametrize("name", HISTORIES)
def test_labels_are_inside_figure_and_disjoint(name):
    assert_labels_are_inside_and_disjoint(plot_history(name))


def test_widths_and_heights_are_to_scale():
    collections = plot_history("migration").axes[0].collections
    boxes = [item.get_paths()[0].get_extents() for item in collections if item.get_alpha() == 0.6]
    small, medium, large = sorted(boxes, key=lambda box: box.width)
    assert [medium.width / small.width, large.width / small.width] == pytest.approx([2, 4])
    assert medium.height / small.height == pytest.approx(900 / 500)


def test_ancestors_of_a_compact_figure_share_columns_without_overlap():
    demes = {"root": {"epochs": [{"start_size": 9000, "end_time": 6000}]}}
    for index, name in enumerate("ABCDEF"):
        parent, time = f"node{index - 1}" if index else "root", 6000 - 1000 * index
        demes[name] = {"ancestors": [parent], "epochs": [{"start_size": 8000}]}
        end = {"end_time": time - 1000} if name != "F" else {}
        demes[f"node{index}" if end else "G"] = {"ancestors": [parent], "epochs": [{"start_size": 9000, **end}]}
    pulse = {"sources": ["A"], "dest": "node2", "time": 3500, "proportions": [0.1]}
    study = read_study({"genotypes": build_blank_snps([2] * 7, 5), "demes": demes, "pulses": [pulse]})
    figure = plot_fitted_history(study, study.scenarios[0], {}, {}, {}, is_compact=True)
    assert_labels_are_inside_and_disjoint(figure)
    assert figure.get_figwidth() < 14  # 13 separate columns need over 20
    assert [text.get_text() for text in figure.axes[0].texts if text.get_text().endswith(")")] == ["9,000 (node2)"]
