"""The design table, and the grouping of its samples into lines."""

import pytest

from sewall import InputError
from sewall.selection.inputs.design_reader import read_design
from sewall.selection.inputs.lines import build_lines


def read_line_columns(tmp_path, text, sample_names=(), column_count=None):
    (tmp_path / "design.csv").write_text(text)
    design = read_design(tmp_path / "design.csv")
    design = design.assign_columns(sample_names, column_count or len(sample_names) or len(design.samples), "counts")
    line_set, _ = build_lines(design.remap_columns({index: index for index in range(9)}), 9, 2)
    return [(line.treatment, line.replicate, [sample.column for sample in line.samples]) for line in line_set.lines]


@pytest.mark.parametrize("founder", ["b,,0", "b,base,0", "b,NA,F0", "b,0,0", "b,1,0\nb,2,0", "b,1,0"])
def test_build_lines_accepts_each_shared_founder_notation(tmp_path, founder):
    text = f"Sample,Replicate,Generation\n{founder}\nx,1,F10\ny,2,12\n"
    expected = [("", "1", [2, 0]), ("", "2", [2, 1])]
    if founder == "b,1,0":
        with pytest.raises(InputError, match="line 4: replicate 2 has only this sample"):
            read_line_columns(tmp_path, text, "XYB")
    else:
        assert read_line_columns(tmp_path, text, "XYB") == expected


def test_build_lines_matches_founders_by_replicate(tmp_path):
    text = "replicate;generation;treatment\n1;0;base\n2;0;base\n2;9;hot\n1;9;hot\n1;9;none\n2;9;none\n"
    assert read_line_columns(tmp_path, text) == [
        ("hot", "2", [1, 2]),
        ("hot", "1", [0, 3]),
        ("none", "1", [0, 4]),
        ("none", "2", [1, 5]),
    ]


@pytest.mark.parametrize(
    ("rows", "sample_names", "message"),
    [
        ("a,1,0,9\nb,1,5,9", "", "found 3 samples, but .* describes 2"),
        ("a,1,0,9\nb,1,5,9", "abc", "has c, but"),
        ("a,1,0,9\nb,1,5,9\nd,1,9,9", "abc", "line 4: counts has no sample 'd'"),
        ("a,1,0,9\nb,1,5,9\nc,1,9,9", ["0", "9", "5"], "line 3: the generation is 5"),
        ("a,1,9,9\nb,2,9,9\nc,3,9,9", "", "single time point"),
        ("a,1,0,9\nb,1,9,9\nc,1,9,9", "", "line 4: this is a second sample"),
        ("a,1,0,9\nb,1,5,0\nc,1,9,9", "", "line 3: 'pool_individuals' is 0"),
        ("a,1,0,9\nb,01,5,9\nc,1,9,9", "", "differ only in zeros"),
        ("a,1,0,1.000\nb,1,5,9\nc,1,9,9", "", "line 2: .* thousands or decimals"),
        ("a,1,0,9\nb,1,soon,9\nc,1,9,9", "", "line 3: 'generation' is 'soon'"),
        ("a,,0,9\nb,1,5,9\nc,,9,9", "", "the replicate is empty"),
        ("a,,0,9\nb,1,5,9\nc,2,5,9\nc,3,5,9", "abc", "line 5: 'c' is listed twice"),
    ],
)
def test_invalid_design_raises_error_with_cause(tmp_path, rows, sample_names, message):
    with pytest.raises(InputError, match=message):
        read_line_columns(tmp_path, f"sample,replicate,generation,pool_individuals\n{rows}\n", sample_names, 3)


def test_read_design_rejects_unrecognised_treatment_column(tmp_path):
    with pytest.raises(InputError, match="'group' divides the replicates"):
        read_line_columns(tmp_path, "replicate,generation,group\n,0,\n1,9,hot\n2,9,hot\n3,9,cold\n")


def test_build_lines_shares_labelled_founder_between_treatments(tmp_path):
    text = "replicate,generation,treatment\n,0,control\n1,9,hot\n1,9,control\n"
    assert read_line_columns(tmp_path, text) == [("hot", "1", [0, 1]), ("control", "1", [0, 2])]


def test_build_lines_does_not_treat_earlier_endpoint_as_founder(tmp_path):
    text = "replicate,generation,treatment\n1,40,cold\n1,50,hot\n"
    assert read_line_columns(tmp_path, text) == [("cold", "1", [0]), ("hot", "1", [1])]


def read_design_text(tmp_path, column, cells, **options):
    rows = "".join(f"{index or ''},{10 * bool(index)},{cell}\n" for index, cell in enumerate(cells))
    (tmp_path / "design.csv").write_text(f"replicate,generation,{column}\n{rows}")
    return read_design(tmp_path / "design.csv", **options)


@pytest.mark.parametrize("column", ["depth", "predator", "spread", "pool_depth_m", "time"])
def test_unrecognised_column_that_divides_replicates_is_rejected(tmp_path, column):
    header, cells = f"pool_individuals,{column}", ["9,", "9,shallow", "9,shallow", "9,deep", "9,deep"]
    with pytest.raises(InputError, match=f"'{column}' divides the replicates"):
        read_design_text(tmp_path, header, cells)
    design = read_design_text(tmp_path, header, cells, columns=f"treatment={column}")
    assert [sample.treatment for sample in design.samples] == ["", "shallow", "shallow", "deep", "deep"]
    design = read_design_text(tmp_path, header, cells, columns={"ignore": column})
    assert ({sample.treatment for sample in design.samples}, design.notes) == ({""}, ())


@pytest.mark.parametrize(("header", "prefix"), [("lane", ""), ("treatment,diet", "hot,")])
def test_technical_column_or_second_factor_gets_note(tmp_path, header, prefix):
    design = read_design_text(tmp_path, header, [prefix + cell for cell in "aaabb"])
    assert "divides the replicates (a and b)" in design.notes[-1]


@pytest.mark.parametrize(("ploidy", "expected"), [(2, [40, 200]), (1, [80, 400])])
def test_pool_size_respects_its_unit(tmp_path, ploidy, expected):
    with pytest.raises(InputError, match="'poolSize' could count chromosomes"):
        read_design_text(tmp_path, "poolSize", [80, 400])
    for design in (
        read_design_text(tmp_path, "pool_chromosomes", [80, 400], ploidy=ploidy),
        read_design_text(tmp_path, "poolSize", [80, 400], ploidy=ploidy, columns="pool_chromosomes=poolSize"),
        read_design_text(tmp_path, "poolSize", expected, ploidy=ploidy, columns="pool_individuals=poolSize"),
    ):
        assert [sample.pool_size for sample in design.samples] == expected


def test_excluded_samples_equal_rows_marked_unused(tmp_path):
    marked = read_design_text(tmp_path, "sample,use", ["base,", "a1,no", "a2,no", "b1,"])
    design = read_design_text(tmp_path, "sample", ["base", "a1", "a2", "b1"]).exclude_samples("a*")
    assert [sample.is_used for sample in design.samples] == [sample.is_used for sample in marked.samples]
    assert design.notes == ("Left out 2 samples excluded by name: a1 and a2.",)
