"""The compiled reader of plain VCF lines, against htslib."""

import numpy as np
import pytest

from sewall.core import InputError
from sewall.data import Snps
from sewall.formats import SiteOptions, stream_genotypes, vcf_plain

HEADER = "##fileformat=VCFv4.2\n#CHROM\tPOS\tID\tREF\tALT\tQUAL\tFILTER\tINFO\tFORMAT\ta\tb\tc\n"


@pytest.fixture(autouse=True)
def use_small_chunks(monkeypatch):
    monkeypatch.setattr(vcf_plain, "_MIN_FILE_BYTES", 0)
    monkeypatch.setattr(vcf_plain, "_CHUNK_BYTES", 20_000)


def draw_line(rng, position):
    def draw(common_options, rare_options):
        options = common_options if rng.random() < 0.97 else rare_options
        return options[rng.integers(len(options))]

    keys = draw([["GT"], ["GT", "DP"], ["GT", "XDP", "DP", "GQ"]], [["GT", "DPX"]])
    cells = [
        [draw(["0/0", "0|1", "1/0", "1/1", "./.", "0/.", ".", "0", "1"], ["0/1/1", "|0|1", "0/2"])]
        + [draw(["0", "7", "10", "."], ["00", "05"]) for _ in range(draw([len(keys) - 1], [0]))]
        for _ in range(3)
    ]
    alleles = draw(["A\tC", "G\tT", "A\t."], ["A\tC,G", "AT\tA", "a\tc", "N\tA", "A\t<*>", "A\t*"])
    name, status = draw([".", f"rs{position}"], ['"x', "é"]), draw(["PASS", "."], ["q10", "PASSED", "pass"])
    cell_text = "\t".join(map(":".join, cells))
    return (
        f"c1\t{position}\t{name}\t{alleles}\t.\t{status}\t.\t{':'.join(keys)}\t{cell_text}{draw([''], [' ', '\n'])}\n"
    )


def read_sorted(path, **options):
    snps = Snps.concatenate(list(stream_genotypes(path, site_options=SiteOptions(**options))))
    rows = zip(
        snps.loci["pos"], snps.loci["name"], snps.allele_counts.tolist(), snps.called_counts.tolist(), strict=True
    )
    return sorted(rows), snps.skipped_counts


@pytest.mark.parametrize("invariant_sites", [False, True])
def test_plain_reader_matches_htslib(tmp_path, invariant_sites):
    rng, path = np.random.default_rng(0), tmp_path / "a.vcf"
    positions = 1 + np.cumsum(rng.random(3000) > 0.05)
    path.write_text(HEADER + "".join(draw_line(rng, position) for position in positions))
    is_line_read = bytearray()
    list(vcf_plain.iter_plain_chunks(path, 3, is_line_read, keep_invariant=invariant_sites))
    assert 1000 < sum(is_line_read) < 2800
    assert read_sorted(path, invariant_sites=invariant_sites, any_order=True) == read_sorted(
        path, invariant_sites=invariant_sites
    )


@pytest.mark.parametrize(
    ("cells", "message"),
    [("0/0\t0/1", "line 7: found 11 columns"), ("0/0\t0/1\t0/0\t0/0", "line 7: found 13"), ("0/0\t0/x\t0/0", "line 7")],
)
def test_invalid_line_among_plain_ones_is_rejected(tmp_path, cells, message):
    lines = [
        f"c1\t{index}\t.\tA\tC\t.\t.\t.\tGT\t{cells if index == 5 else '0/0\t0/1\t1/1'}\n" for index in range(1, 10)
    ]
    (path := tmp_path / "a.vcf").write_text(HEADER + "".join(lines))
    with pytest.raises(InputError, match=message):
        read_sorted(path, any_order=True)
