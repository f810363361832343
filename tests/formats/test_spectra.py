"""Spectrum files of dadi and fastsimcoal2, and BED masks."""

import numpy as np
import pytest

from sewall.core import InputError
from sewall.data import FrequencySpectrum
from sewall.formats import format_dadi, format_fastsimcoal, read_bed, read_spectrum

COUNTS = [[0, 9, 4], [7, 3, 0]]


def read_written(directory, name, text):
    (directory / name).write_text(text)
    return read_spectrum(directory / name)


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("a.fs", '# a comment\n2 3 unfolded "x" "y z"\n0 9 4 7 3 0\n1 0 0 0 0 1\n'),
        ("old.sfs", "2 3\r\n\r\nnan 9.0 4e0 7 3 nan\r\n"),
        ("a_DSFS.obs", "1 observations. No. of demes and sample sizes are on next line\n2\t1 2\n0 9 4\t7 3 0\n"),
        ("a_jointDAFpop1_0.obs", "1 observation\n\td0_0\td0_1\nd1_0\t0\t7\nd1_1\t9\t3\nd1_2\t4\t0\n"),
    ],
)
def test_layouts_give_the_same_spectrum(tmp_path, name, text):
    spectrum = read_written(tmp_path, name, text)
    assert spectrum.counts.tolist() == COUNTS
    assert not spectrum.is_folded
    assert not spectrum.is_masked.ravel()[1:-1].any()


def test_one_deme_file_is_folded_by_its_name(tmp_path):
    spectrum = read_written(tmp_path, "a_MAFpop0.obs", "1 observations\nd0_0\td0_1\td0_2\td0_3\n90\t7\t0\t0\n")
    assert (spectrum.counts.tolist(), spectrum.is_folded) == ([90, 7, 0, 0], True)


def test_mask_of_the_redundant_half_is_dropped(tmp_path):
    spectrum = read_written(tmp_path, "a.fs", "7 folded\n0 9 5 2 0 0 0\n1 1 0 0 1 1 1\n")
    assert np.flatnonzero(spectrum.is_masked).tolist() == [0, 1]


@pytest.mark.parametrize("shape", [(6,), (3, 5), (4, 3, 5)])
@pytest.mark.parametrize("is_folded", [False, True])
def test_written_spectra_read_back(tmp_path, shape, is_folded):
    counts = np.random.default_rng(0).uniform(1, 99, shape)
    spectrum = FrequencySpectrum(
        counts=counts, is_folded=is_folded, is_masked=np.zeros(shape, bool), deme_indices=tuple(range(len(shape)))
    )
    suffix, text = format_fastsimcoal(spectrum)
    for copy in read_written(tmp_path, "a.fs", format_dadi(spectrum)), read_written(tmp_path, f"a{suffix}", text):
        assert copy.is_folded == is_folded
        np.testing.assert_allclose(
            copy.counts + is_folded * np.flip(copy.counts), counts + is_folded * np.flip(counts), rtol=1e-10
        )


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("2 3 unfolded\n0 9 4 7 3\n", "found 5 values, but a spectrum of shape 2 x 3 has 6 cells"),
        ("3\n0 9,5 0\n", "line 2: .*decimal point"),
        ("3\n0 -9 0\n", "found the count -9"),
        ("sample,site\na,b\n", "line 1: expected the header of a spectrum"),
        ("3 folded\n", "holds no spectrum"),
        ("5 unfolded\n0 900 500 0 0\n", "labelled as unfolded"),
        ('3 folded "a" "b"\n0 1 0\n', "2 sample names for 1 axis"),
        ("9999 9999\n0\n", "the limit is"),
        ("2 observations\nd0_0 d0_1\n1 2\n3 4\n", "holds 2 spectra"),
        ("1 observations\n2 4\n1 2\n", "line 2: expected labels"),
    ],
)
def test_invalid_spectrum_is_rejected(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read_written(tmp_path, "a.fs", text)


def test_read_bed_merges_overlapping_intervals(tmp_path):
    path = tmp_path / "mask.bed"
    path.write_text("chrom start end\n# comment\nb\t50\t60\tname\na 0 10\nb\t0\t55\nb\t5\t9\n\n")
    assert read_bed(path).rows() == [("b", 0, 55), ("b", 55, 60), ("a", 0, 10)]
    path.write_text("a\t0\t10\na\t9\t5\n")
    with pytest.raises(InputError, match="line 2: expected a chromosome, a start and an end"):
        read_bed(path)
