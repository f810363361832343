"""f3 and f4, against TreeMix's threepop and fourpop and a brute-force jackknife."""

import json
import re

import numpy as np
import polars as pl
import pytest
from support.graph_counts import POPULATIONS, build_snps, simulate_counts, simulate_frequencies

from sewall.graph.f_statistics.api import fstats


def read_treemix_statistics(path):
    rows = (line.split() for line in path.read_text().splitlines() if ";" in line)
    return {tuple(re.split("[;,]", label)): [float(token) for token in tokens] for label, *tokens in rows}


@pytest.mark.reference
def test_f3_and_f4_match_threepop_and_fourpop(reference):
    directory = reference / "treemix/hgdp5"
    result = fstats(directory / "counts.treemix.gz", block=500)
    assert result.admixed()["target"].to_list() == ["French"]
    for table, file in [(result.f3, "threepop.txt"), (result.f4, "fourpop.txt")]:
        actual, expected = {row[:-3]: row[-3:] for row in table.rows()}, read_treemix_statistics(directory / file)
        assert actual.keys() == expected.keys()
        np.testing.assert_allclose([actual[key] for key in expected], list(expected.values()), rtol=5e-6)


def test_f3_and_f4_match_brute_force_jackknife():
    allele_counts, copy_counts = simulate_counts(2, 67)
    result = fstats(build_snps(allele_counts, copy_counts), block=7, correction=False)
    frequency = allele_counts / copy_counts
    for *names, estimate, standard_error, _ in result.f3.rows() + result.f4.rows():
        quartet = names if len(names) == 4 else [names[0], names[1], names[0], names[2]]
        a, b, c, d = (frequency[:, POPULATIONS.index(name)] for name in quartet)
        leave_one_out = [np.delete((a - b) * (c - d), range(start, start + 7)).mean() for start in range(0, 63, 7)]
        assert (estimate, standard_error) == pytest.approx((np.mean(leave_one_out), np.sqrt(8 * np.var(leave_one_out))))


def test_fstats_detects_admixture_and_writes_output(tmp_path):
    rng = np.random.default_rng(1)
    frequencies = simulate_frequencies(rng, 20_000, 5)
    frequencies[:, 2] = (frequencies[:, 0] + frequencies[:, 1]) / 2
    allele_counts = rng.binomial(40, frequencies)
    allele_counts[:, 4] = allele_counts[:, 3]
    result = fstats(build_snps(allele_counts, np.full(frequencies.shape, 40)), populations="A,B,C,D", out=tmp_path)
    assert result.admixed().rows()[0][:3] == ("C", "A", "B")
    assert [row["target"] for row in json.loads((tmp_path / "result.json").read_text())["admixed"]] == ["C"]
    assert [len(pl.read_csv(tmp_path / f"{name}.tsv", separator="\t")) for name in ("f3", "f4")] == [12, 3]
    assert "admixture in C" in (tmp_path / "report.html").read_text()
    duplicate_result = fstats(build_snps(allele_counts, np.full(frequencies.shape, 40)), populations="A,B,D,E")
    assert duplicate_result.f4["z"].is_null().to_list() == [True, False, False]
    assert duplicate_result.admixed().is_empty()
    assert fstats(build_snps(allele_counts, np.full(frequencies.shape, 40)), populations="A,B,C").f4.is_empty()
