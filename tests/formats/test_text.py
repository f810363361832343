"""Decoding and size limits of text files."""

import tracemalloc

import pytest
from support.builders import GENEPOP

from sewall import InputError
from sewall.formats.text import read_text


def test_read_text_does_not_allocate_size_limit(tmp_path):
    (tmp_path / "flies.gen").write_text(GENEPOP)
    with (tmp_path / "huge.txt").open("wb") as file:
        file.truncate(2**24)
    tracemalloc.start()
    assert read_text(tmp_path / "flies.gen") == GENEPOP
    with pytest.raises(InputError, match="larger than the limit"):
        read_text(tmp_path / "huge.txt", max_bytes=2**24 - 1)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 2**22


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_read_text_does_not_mistake_unicode_for_windows_1252(tmp_path, encoding):
    text = "sample,site\n\u221220,x\n"  # charset-normalizer ranks Windows-1252 first for this UTF-8
    (tmp_path / "samples.csv").write_text(text, encoding=encoding)
    assert read_text(tmp_path / "samples.csv") == text
