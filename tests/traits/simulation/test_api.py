"""The options, reproducibility and output files of ``traits simulate``."""

import json

import numpy as np
import polars as pl
import pytest
from support.radiation import SPECIATION_EXPONENT, simulate_radiation

from sewall import InputError
from sewall.cli import main
from sewall.formats import read_tree


def test_simulate_is_independent_of_threads_and_replicate_count():
    serial, parallel = (simulate_radiation(epochs=2, replicates=600, threads=threads) for threads in (1, 2))
    assert np.array_equal(serial.values, parallel.values)
    assert len(np.unique(serial.values[:, 0])) == 600
    assert simulate_radiation(epochs=2).series.equals(serial.series)
    assert not simulate_radiation(epochs=2, seed=2).series.equals(serial.series)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"c": 0}, "never becomes negligible"),
        ({"m0": 0}, "--migration none"),
        ({"alpha": -1}, "alpha is -1"),
        ({"sigma2": float("nan")}, "finite number"),
        ({"shifts": "1,5,2,5"}, "a number for each of the two"),
        ({"epochs": 11}, "from 1 to 10"),
        ({"epochs": 10, "replicates": 100_000}, "the limit is"),
        ({"alpha": 1e9}, "over the limit"),
        ({"niche_width": 2}, "give --optima niche_filling"),
        ({"model": "ou"}, "no effect without a tree"),
        ({"optima": "stabilizing"}, "Did you mean 'stabilising'"),
        ({"migration": "differentiation", "c_differentiation": 5}, "so far apart"),
    ],
)
def test_simulate_rejects_invalid_options(options, message):
    with pytest.raises(InputError, match=message):
        simulate_radiation(**options)


def test_simulate_command_writes_valid_input_for_other_commands(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    main(["traits", "simulate", "--seed", "1"])
    output_directory, no_report_flags = tmp_path / "traits-simulate-radiation", ["--no-report", "--out"]
    assert "rebuilt from the prose" in (output_directory / "report.html").read_text(encoding="utf-8")
    assert read_tree(output_directory / "tree.nwk").height == pytest.approx(5 * SPECIATION_EXPONENT / 0.2)
    for table in ("series", "individuals"):
        main(["traits", "series", f"{output_directory}/{table}.csv", *no_report_flags, table])
    means, individuals = (
        json.loads((tmp_path / name / "result.json").read_bytes()) for name in ("series", "individuals")
    )
    assert means["migration_detected"]
    assert means["parameters"]["alpha"] == pytest.approx(individuals["parameters"]["alpha"], rel=1e-3)
    main(["traits", "simulate", f"{output_directory}/tree.nwk", "--model", "ou", "--alpha", "0.1", "--out", "ou"])
    assert pl.read_csv("ou/traits.csv").shape == (32, 2)
