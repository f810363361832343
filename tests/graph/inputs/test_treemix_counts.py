"""Valid and invalid files of TreeMix counts."""

import re

import pytest

from sewall.core import InputError
from sewall.graph.inputs.reader import read_blocks

VALID_ROWS = "1,2 2,1 0,3\n" * 6


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("A B\n1,2 2,1\n", {}, "at least three populations"),
        (f"A B A\n{VALID_ROWS}", {}, "A is named more than once"),
        ("A B C\n1 1,2 2,1 0,3\n", {}, "line 2: found 4 fields"),
        (VALID_ROWS, {}, "must name the populations"),
        (f"# note\nA B C\n{VALID_ROWS}\n1,2 2,1\n", {}, "line 10: found 2 fields"),
        (f"A B C\n{VALID_ROWS}1,2 2,1 1,1 1,1\n", {}, "line 8: found 4 fields"),
        (f"A B C\n{VALID_ROWS}1,2 2,-1 1,1\n", {}, "line 8: found '2,-1' for B"),
        (f"A B C\n{VALID_ROWS}1,2 2,1 0.4,0.6\n", {}, "integer counts"),
        (f"A B C\n{VALID_ROWS}1,2 2,1 1,", {}, "found '1,' for C"),
        (f"A B C\n{VALID_ROWS}NA,2 2,1 1,1", {}, "found 'NA,2' for A"),
        (f"A B C\n{VALID_ROWS}", {"block": 2}, "at least 5 blocks"),
        (f"A B C\n{VALID_ROWS}", {"block": 0}, "size of a block"),
        (f"A B C\n{VALID_ROWS}", {"maf": 0.5}, "Excluded 6 loci"),
        (f"A B C\n{VALID_ROWS}", {"maf": 5}, "from 0 to 0.5"),
        (f"A B C\n{VALID_ROWS}", {"populations": "A,B,c"}, "Did you mean 'C'"),
        (f"A B C\n{VALID_ROWS}", {"exclude_loci": "chr1"}, "no names"),
        ("A B C\n" + "1,2 0,0 0,3\n" * 6, {}, "no data for B"),
        ("A B C\n" + "1,2 0,0 0,3\n1,2 1,1 0,0\n" * 6, {}, "B and C share no locus"),
        ("A B C\n" + "3,0 2,0 4,0\n" * 6, {}, "no locus differs"),
    ],
)
def test_invalid_counts_are_rejected(tmp_path, text, options, message):
    (path := tmp_path / "counts.txt").write_text(text)
    with pytest.raises(InputError, match=re.escape(message)):
        read_blocks(path, **options)
