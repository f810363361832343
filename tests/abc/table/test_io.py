"""Reference tables and observed statistics from files and data frames."""

import numpy as np
import polars as pl
import pytest
from support.abc_tables import MIXTURE_STATISTICS, simulate_mixture_table

import sewall
from sewall.abc.table import blocks, io, subsample


@pytest.mark.parametrize("row_numbers", [np.arange(900), np.arange(900) % 300, 7 * np.arange(900)])
def test_row_number_column_is_not_a_statistic(row_numbers):
    table = simulate_mixture_table(900, 1)[0].with_columns(X=row_numbers)
    assert sewall.abc.choose(table, observed=table.head(1), trees=10).statistics == MIXTURE_STATISTICS


def test_csv_columns_are_matched_by_name(tmp_path):
    table, labels = simulate_mixture_table(900, 1)[0], ["001", "NA", "x"]
    observed = simulate_mixture_table(3, 5)[0].drop("scenario").with_columns(site=np.array(labels))
    expected = sewall.abc.choose(table, observed=observed, trees=20, seed=1)
    table.rename({"scenario": "Model"}).with_columns(parameter=None, theta=1.5).write_csv(tmp_path / "table.csv")
    reordered = observed.select(reversed(observed.columns)).rename(str.upper)
    reordered.write_csv(tmp_path / "observed.csv", separator=";", decimal_comma=True)
    actual = sewall.abc.choose(tmp_path / "table.csv", observed=tmp_path / "observed.csv", trees=20, seed=1)
    assert actual.choices == expected.choices
    assert [choice.observed for choice in actual.choices] == labels


def test_streamed_parquet_file_yields_original_rows(tmp_path, monkeypatch):
    values = np.random.default_rng(1).normal(size=(3, 5000))
    table = pl.DataFrame({"model": np.repeat([1, 2], 2500), "theta": values[0], "x": values[1], "y": values[2]})
    table.write_parquet(tmp_path / "table.parquet")
    monkeypatch.setattr(io, "_MAX_IN_MEMORY_CELLS", 0)
    monkeypatch.setattr(blocks, "_PARQUET_VALUES_PER_READ", 2800)
    monkeypatch.setattr(subsample, "_MAX_SUBSAMPLE_ROWS", 700)
    source = io.open_source(tmp_path / "table.parquet", {"y": 0, "x": 1}, None)
    assert source.scenarios == ["1", "2"]
    assert source.find_parameters("2") == ["theta"]
    assert source.observed.tolist() == [[1], [0]]
    source = source.select(["2"], ["theta"])
    sample = subsample.subsample_table(source)
    assert np.abs(np.bincount(sample.row_indices % 4) - 2500 / 16).max() < 5  # no aliasing with a cycle of scenarios
    for block in (sample.block, blocks.take_rows(source.iter_blocks(), sample.row_indices)):
        assert np.array_equal(np.vstack([block.parameters, block.statistics]), values[:, 2500 + sample.row_indices])
