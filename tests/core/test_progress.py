"""Progress lines in notebooks and logs."""

import itertools

import pytest

import sewall
from sewall.core import progress


@pytest.mark.parametrize(
    ("is_enabled", "seconds_per_item", "expected_lines"),
    [
        (True, 20, ["Fitting: 2 of 6, about 80 s left", "Fitting: 4 of 6, about 40 s left"]),
        (True, 1, []),
        (False, 20, []),
    ],
)
def test_track_progress_logs_only_long_loops(monkeypatch, capsys, is_enabled, seconds_per_item, expected_lines):
    monkeypatch.setattr(progress, "monotonic", itertools.count(0, seconds_per_item).__next__)
    with sewall.show_progress(is_enabled):
        assert list(progress.track_progress(range(6), 6, "Fitting")) == list(range(6))
    assert capsys.readouterr().err.splitlines() == expected_lines
