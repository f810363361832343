"""Partial sequences do not hide the variation among the complete ones."""

import numpy as np
import polars as pl
import pytest

import sewall
from sewall.core import Workers
from sewall.formats import read_genotypes
from sewall.structure import SiteCounts

SITES = ["North"] * 6 + ["South"] * 6
NAMES = [f"fly{index}" for index in range(12)]


def write_alignment(path, known_lengths, indices=range(12)):
    """Write four haplotypes of 100 bases that differ at their ends. ``known_lengths`` truncates some individuals."""
    sequences = [f"{'A' * 98}{'AC'[index // 6]}{'GT'[index % 2]}" for index in range(12)]
    records = (f">{NAMES[index]}\n{sequences[index][: known_lengths.get(index)]:N<100}\n" for index in indices)
    path.write_text("".join(records))
    return path


def test_partial_sequence_gives_same_fst_as_its_absence(tmp_path):
    samples = pl.DataFrame({"sample": NAMES, "site": SITES})
    partial, absent = (
        sewall.structure.run(path, samples=samples, k=1, permutations=0, seed=1, threads=1)
        for path in (
            write_alignment(tmp_path / "partial.fa", {0: 40}),
            write_alignment(tmp_path / "absent.fa", {}, range(1, 12)),
        )
    )
    assert partial.pairs["fst"][0] == pytest.approx(absent.pairs["fst"][0])
    assert partial.pairs["fst"][0] > 0.3
    assert "Treated 1 partial sequence as missing" in " ".join(partial.notes)


def test_partial_sequence_gives_same_f2_as_its_absence(tmp_path):
    def read_f2(name, *alignment):
        (directory := tmp_path / name).mkdir()
        for locus in range(12):
            write_alignment(directory / f"locus{locus}.fa", *alignment)
        samples = pl.DataFrame({"sample": NAMES, "site": ["North"] * 4 + ["Middle"] * 4 + ["South"] * 4})
        return sewall.graph.read_blocks(directory, samples=samples).f2

    partial = read_f2("partial", {0: 40})
    np.testing.assert_allclose(partial, read_f2("absent", {}, range(1, 12)))
    assert partial.max() > 0


@pytest.mark.parametrize(
    ("known_lengths", "expected_indices"),
    [
        ({0: 40, 7: 50, 8: 99}, [0, 7]),
        ({0: 90}, []),  # too few bases are gained
        (dict.fromkeys(range(4), 10), []),  # most of a site
    ],
)
def test_only_few_and_short_sequences_are_masked(tmp_path, known_lengths, expected_indices):
    genotypes = read_genotypes(write_alignment(tmp_path / "flies.fa", known_lengths))
    called_counts = SiteCounts.from_genotypes(genotypes, SITES, Workers()).calls.called_counts
    assert np.flatnonzero(called_counts[0] == 0).tolist() == expected_indices
