"""Reading of time series tables, and their reduction to sample means."""

import numpy as np
import polars as pl
import pytest
from support.time_series import build_example_table

from sewall import InputError, traits
from sewall.traits.time_series.io import log_transform_records, read_series_records
from sewall.traits.time_series.sample_means import build_samples


def read_samples(tmp_path, text, **options):
    (path := tmp_path / "series.csv").write_text(text, encoding="utf-8")
    return build_samples(read_series_records(path, **options), "never")[0]


@pytest.mark.parametrize(
    "text",
    [
        "time,population,mean,se\n0,lake,1,0.5\n0,stream,2,1\n1.5,lake,3,0.5\n",
        "Fish\n\nPop;N;Mean size;SD;Time (Myr)\nstream;4;2;2;0\nlake;4;3,0;1;1,5\nlake;16;1;2;0\nstream;0;NA;NA;1,5\n",
        "generation\tsite\tlength\tvariance\tsample size\tnotes\n"
        "0\tlake\t1\t1\t4\t\n0\tstream\t2\t4\t4\tcold\n1.5\tlake\t3\t1\t4\t\n",
        "year,stream,lake,lake_se,stream_se\n0,2,1,0.5,1\n1.5,,3,0.5,\n",
        ",t,mean.lake,var.lake,mean.stream,var.stream,n\n1,0,1,1,2,4,4\n2,1.5,3,1,NA,NA,4\n",
        "time,Lake length (mm),Lake SE,Stream length (mm),Stream SE\n0,1,0.5,2,1\n1.5,3,0.5,-,-\n",
        "Age (Ma),group,mean,standard error\n1.5,lake,1,0.5\n1.5,stream,2,1\n0,lake,3,0.5\n",
        "id,time,population,size\n1,0,lake,0.5\n2,0,lake,1.5\n3,0,stream,1\n4,0,stream,3\n5,1.5,lake,2.5\n6,1.5,lake,3.5\n",
    ],
)
def test_read_series_accepts_common_layouts(tmp_path, text):
    samples = read_samples(tmp_path, text, populations=["lake", "stream"])
    assert [name.lower() for name in samples.populations] == ["lake", "stream"]
    assert np.diff(samples.times) == [1.5]
    np.testing.assert_allclose(samples.means, [[1, 2], [3, np.nan]])
    np.testing.assert_allclose(samples.error_variances, [[0.25, 1], [0.25, 0]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("when,mean\n0,1\n", "but no time"),
        ("year,day,mean\n0,1,2\n", "could each be the time"),
        ("time,mean\n0,1\n1,2\n2,x\n", "line 4: 'mean' is 'x'"),
        ("time,mean,sd\n0,1,1\n", "Add a column 'n'"),
        ("time,mean,se\n0,1,-1\n", "line 2: 'se' is -1"),
        ("time,mean,se\n0,1,1\n1,2,\n", "line 3: this mean has no standard error"),
        ("time,mean,se\n0,1,1\n0,2,1\n", "lines 2 and 3: found two means"),
        ("time,pop,mean\n0,a,1\n0,b,1\n0,c,1\n", "--populations 'a,b'"),
        ("time,pop,mean\n0,Lake,1\n1,lake,1\n", "Spell it one way"),
        ("time,pop,length,depth\n0,a,1,2\n", "Give --trait"),
        ("time,length,depth\n0,1,2\n0,2,3\n", "may be two traits"),
        ("time,length,temperature\n0,1,20\n1,2,18\n", "may be two traits"),
        ("time,length,depth\n0,1,2\n1,3,1\n", "--trait 'depth', or --populations 'depth,length'"),
        ("time,PC1,PC2\n0,1,2\n1,3,1\n", "may be two traits"),
        ("time,mean length,mean depth\n0,1,2\n1,3,1\n", "may be two traits"),
        ("time,pond,size\n0,a,1\n0,b,2\n1,a,1\n1,b,2\n", "--population-column 'pond'"),
        ("time,replicate,mean\n0,1,1\n0,2,1\n", "one series is analysed at a time"),
        ("time,lake,stream,se_1,se_2\n0,1,2,1,1\n", "cannot tell whether"),
        ("time,z1,z2,theta1\n0,1,2,5\n", "given for z1 only"),
    ],
)
def test_read_series_rejects_ambiguous_tables(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path, text)


def test_read_series_uses_named_trait_and_error_columns(tmp_path):
    text = "time,Lake length,Stream length,uncertainty\n0,1,2,0.5\n1,3,4,0.5\n"
    samples = read_samples(tmp_path, text, trait="length", standard_error="uncertainty")
    assert (samples.populations, samples.error_variances.tolist()) == (("Lake", "Stream"), [[0.25, 0.25]] * 2)


def test_log_option_transforms_means_optima_and_errors():
    log_table = build_example_table().with_columns(z1_se="se", z2_se="se").drop("se")
    raw_table = log_table.with_columns(
        pl.col("z1", "z2").exp(), z1_se=pl.col("z1").exp() / 10, z2_se=pl.col("z2").exp() / 10
    )
    known = {"start_time": 0, "m0": 0}
    actual = traits.series(raw_table, log=True, optima={"z1": np.exp(10), "z2": np.exp(2)}, start=1, **known)
    expected = traits.series(log_table, optima="10,2", start=0, **known)
    assert actual.parameters["estimate"].to_list() == pytest.approx(expected.parameters["estimate"].to_list(), rel=1e-4)
    table = pl.DataFrame({"time": 0, "mean": [2.0], "variance": 8.0, "sd": 3.0, "n": 5, "optimum": np.e})
    rows = log_transform_records(read_series_records(table)).rows.select("mean", "variance", "sd", "optimum")
    assert rows.row(0) == pytest.approx((np.log(2), 2, 1.5, 1))
    with pytest.raises(InputError, match=r"line \d+: found -.*no logarithm"):
        traits.series(build_example_table().with_columns(-pl.col("z1")), log=True)


@pytest.mark.parametrize("zero_variance", [0, 1e-33, 1e-320])
def test_build_samples_pools_variance_of_small_or_invariant_samples(zero_variance):
    variances = [1.0, 100, 0.001, zero_variance]
    table = pl.DataFrame({"time": range(4), "mean": range(4), "variance": variances, "n": [11, 11, 2, 20]})
    pooled = 1010.001 / 40
    assert build_samples(read_series_records(table))[0].error_variances[:, 0] == pytest.approx(
        [1 / 11, 100 / 11, pooled / 2, pooled / 20]
    )


@pytest.mark.parametrize(
    ("header", "direction"),
    [
        *((name, -1) for name in ("Time (years before present)", "time (yr B.P.)", "cal yr BP", "kyrBP", "Years ago")),
        *((name, -1) for name in ("Time before present", "YearsBeforePresent", "Year (BCE)", "time [ka b2k]")),
        *((name, 1) for name in ("Time (years)", "Year (CE)", "Time (Myr)", "time (days after transplant)")),
    ],
)
def test_time_column_unit_sets_direction(tmp_path, header, direction):
    (path := tmp_path / "series.csv").write_text(f"{header},length\n10,1\n20,2\n")
    assert read_series_records(path).rows.sort("mean")["time"].to_list() == [10 * direction, 20 * direction]


def test_missing_code_is_not_a_measurement():
    table = pl.DataFrame({"time": [0, 1, 2, 3], "mean": [5.0, -999, 6, 7]})
    records = read_series_records(table)
    assert records.rows["mean"].to_list() == [5, 6, 7]
    assert "-999 in 'mean'" in records.notes[0]
    with pytest.raises(InputError, match="'time' is -999"):
        read_series_records(table.rename({"time": "mean", "mean": "time"}))


@pytest.mark.parametrize(
    ("columns", "message"),
    [("length,p value", "could each be the trait"), ("length,n,temperature sd", "cannot tell whether")],
)
def test_word_of_another_quantity_gives_no_role(tmp_path, columns, message):
    cells = ",2" * len(columns.split(","))
    with pytest.raises(InputError, match=message):
        read_samples(tmp_path, f"time,site,{columns}\n0,a{cells}\n1,a{cells}\n")
