"""The reader of named symmetric matrices."""

import pytest

from sewall.core import InputError
from sewall.graph.inputs.matrices import format_matrix, read_matrix


@pytest.mark.parametrize(
    "text", ["a b \na 0 2\nb 2 1\n", "a b\nb 2 1\na 0 2", '"","a","b"\n"a",0,2\n"b",2,1\n', "\ta\tb\na\t0\t2\nb\t2\t1"]
)
def test_matrix_rows_are_matched_by_name(tmp_path, text):
    (path := tmp_path / "f2.txt").write_text(text)
    assert format_matrix(*read_matrix(path)) == b"a b \na 0 2\nb 2 1\n"


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a b\na 0 2\nb 3 0", "transposed entry"),
        ("a b\na 0 -nan\nb 3 0", "line 2: found '-nan'"),
        ("a b\na 0 2\nb 2", "line 3: found 1 value"),
        ("a b\na 0\nb 2 0", "line 2: found 1 value"),
        ("a b\na 0 2", "no row for b"),
        ("a b\n0 2\n2 0", "no names"),
    ],
)
def test_invalid_matrices_are_rejected(tmp_path, text, message):
    (path := tmp_path / "f2.txt").write_text(text)
    with pytest.raises(InputError, match=message):
        read_matrix(path)
