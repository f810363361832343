"""``sewall abc simulate`` with user-defined functions as models."""

import json
import re
import shlex
from pathlib import Path

import numpy as np
import polars as pl
import pytest
from scipy import stats
from support.builders import replace_in_file
from support.paths import DOCS_DIRECTORY

import sewall
from sewall import InputError
from sewall.cli import main

DOCUMENTATION = (DOCS_DIRECTORY / "simulators.md").read_text(encoding="utf-8")
UNIFORM_PRIOR = {"a": "uniform(0, 1)"}

MODEL_SOURCE = """\
from pathlib import Path

RARE_PROBABILITY = 1e-9
priors = {"a": "uniform(0, 1)"}

def draw_noise(rng):
    return 9 if rng.random() < RARE_PROBABILITY else rng.normal()

def model(a, rng):
    return {"x": 7 if a < 1e-9 else a + draw_noise(rng) + float(Path(__file__).with_name("offset").read_text())}
"""


def extract_code_blocks(language):
    return re.findall(rf"```{language}\n(.*?)```", DOCUMENTATION, re.DOTALL)


def test_documented_drift_example_recovers_theoretical_size(capsys):
    exec(extract_code_blocks("python")[0], namespace := {})
    assert "size" in capsys.readouterr().out
    (row,) = sewall.abc.estimate(namespace["simulated"].table, observed={"spread": 0.11}).parameters.rows(named=True)
    expected = 1 / (2 * (1 - (1 - 0.11**2 / 0.25) ** 0.1))  # the variance is pq(1 - (1 - 1/2N)^t)
    assert row["q05"] < expected < row["q95"] < 1.7 * row["q05"]


def test_documented_model_file_runs_from_command_line(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("growth.py").write_text(extract_code_blocks("python")[1])
    for line in extract_code_blocks("sh")[0].splitlines():
        main([*shlex.split(line)[1:], "--no-report"])
    assert json.loads(Path("abc-choose-growth/result.json").read_text())["choices"][0]["chosen"] == "growing"
    table = pl.read_parquet("growth/table/*.parquet")
    assert (table["rate"].is_null() == (table["scenario"] == "steady")).all()


@pytest.mark.parametrize("vectorised", [False, True])
def test_rows_follow_prior_and_simulator(vectorised):
    def simulate_statistics(low, gap, rng):
        pairs = [("draw", rng.normal(low)), ("copy", gap)]
        return dict(pairs[:: rng.choice([-1, 1])])

    priors = {"low": "uniform(0, 1)", "high": "uniform(0, 1)"}
    options = {"priors": priors, "conditions": ["low < high"], "derived": {"gap": "high - low"}, "batch_rows": 300}
    serial, parallel = (
        sewall.abc.simulate(
            simulate_statistics, **options, vectorised=vectorised, rows=2000, seed=1, threads=threads
        ).table.to_frame()
        for threads in (1, 3)
    )
    assert serial.equals(parallel)
    np.testing.assert_allclose(serial["copy"], serial["high"] - serial["low"], rtol=1e-6)
    assert stats.kstest(serial["low"], stats.beta(1, 2).cdf).pvalue > 0.001
    assert stats.kstest(serial["draw"] - serial["low"], "norm").pvalue > 0.001


def test_model_may_mutate_its_parameters_dictionary():
    def double_parameter(parameters):
        parameters["a"] *= 2
        return {"x": parameters["a"]}

    table = sewall.abc.simulate(double_parameter, priors=UNIFORM_PRIOR, vectorised=True, rows=50).table.to_frame()
    np.testing.assert_allclose(table["x"], 2 * table["a"], rtol=1e-6)


@pytest.fixture
def interrupted_run(tmp_path):
    (tmp_path / "model.py").write_text(MODEL_SOURCE)
    (tmp_path / "offset").write_text("0")
    sewall.abc.simulate(tmp_path / "model.py", rows=250, seed=1, out=tmp_path / "out", report=False)
    (tmp_path / "out" / "result.json").rename(tmp_path / "result.json")  # as after a killed run
    (tmp_path / "out" / "priors.tsv").unlink()
    return tmp_path


def test_fingerprint_ignores_comments(interrupted_run):
    replace_in_file(interrupted_run / "model.py", "def model(a, rng):", "\n\ndef model(a, rng):  # a comment")
    extended = sewall.abc.simulate(interrupted_run / "model.py", rows=400, out=interrupted_run / "out", report=False)
    assert extended.table.to_frame().equals(
        sewall.abc.simulate(interrupted_run / "model.py", rows=400, seed=1).table.to_frame()
    )


@pytest.mark.parametrize(
    ("file", "old", "new"),
    [
        ("model.py", "7 if", "8 if"),
        ("model.py", "9 if", "8 if"),
        ("model.py", "RARE_PROBABILITY = 1e-9", "RARE_PROBABILITY = 1e-8"),
        ("model.py", "uniform(0, 1)", "uniform(0, 2)"),
        ("offset", "0", "0.001"),
    ],
)
def test_edited_model_cannot_extend_table(interrupted_run, file, old, new):
    replace_in_file(interrupted_run / file, old, new)
    with pytest.raises(InputError, match="different study or function"):
        sewall.abc.simulate(interrupted_run / "model.py", rows=400, out=interrupted_run / "out")
    assert len(pl.read_parquet(interrupted_run / "out" / "table" / "*.parquet")) == 250


def test_model_that_ignores_rng_gets_note():
    assert sewall.abc.simulate(lambda a: {"x": np.random.default_rng().normal(a)}, priors=UNIFORM_PRIOR, rows=5).notes
    assert not sewall.abc.simulate(lambda a, rng: {"x": rng.normal(a)}, priors=UNIFORM_PRIOR, rows=5).notes


@pytest.mark.parametrize(
    ("models", "options", "message"),
    [
        (lambda a: {"x": 1 / (a < 0.99)}, {}, r"given a = 0\.99.*ZeroDivisionError.*test_api.py, line"),
        (lambda a: {"x" if a < 0.99 else "y": a}, {}, "returned y, but the table's statistics are x"),
        (lambda a: {"x": a if a < 0.99 else np.nan}, {}, r"given a = 0\.99.*x = nan"),
        (lambda a: {"x": np.where(a < 0.99, a, 1e39)}, {"vectorised": True}, r"given a = 0\.99.*x = 1e\+39"),
        (lambda a: {"x": a.mean()}, {"vectorised": True}, "one for each data set"),
        (lambda a: {"x": [a, a]}, {}, "a single number"),
        (lambda a: {"x": None}, {}, "None as 'x'"),
        (lambda a: [a], {}, "by name"),
        (lambda a: {"a": a}, {}, "cannot name a statistic"),
        (lambda a, size: {"x": a}, {}, "takes 'size', which has no prior"),
        (lambda b=1: {"x": b}, {}, "No model takes a"),
        ({"one": lambda a: {"x": a}, "two": lambda a: {"y": a}}, {}, "'two'.* returned y"),
        (lambda a: {"x": a}, {"conditions": ["a < b"]}, "'b' has no prior"),
        (lambda a: {"x": a}, {"observed": {"y": 1}}, "the function's statistics: x"),
    ],
)
def test_simulate_rejects_invalid_model(models, options, message):
    with pytest.raises(InputError, match=message):
        sewall.abc.simulate(models, priors=UNIFORM_PRIOR, rows=2000, seed=1, **options)
