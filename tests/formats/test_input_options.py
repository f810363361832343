"""The input options and the statement of the reading, through the commands and study files."""

import json

import numpy as np
import pytest
from support.genotype_dialects import format_structure, format_table, format_vcf, simulate_panel

import sewall
from sewall import InputError
from sewall.cli.parser import run_arguments
from sewall.graph import read_blocks
from sewall.routes.genotype_input import build_genotype_fields
from sewall.scenarios import read_study
from sewall.scenarios.stored_runs import load_run

PANEL = simulate_panel(0, shape=(24, 60, 2))
STUDY = """genotypes: {genotypes}
samples: samples.csv
{options}
priors: {{N: 'uniform(100, 10000)', t: 'uniform(10, 1000)'}}
demes:
  site1: {{epochs: [{{start_size: N}}]}}
  site2: {{epochs: [{{start_size: N}}], ancestors: [site1], start_time: t}}
"""


def write_samples(directory, site_count):
    rows = (f"{name},site{1 + index * site_count // 24}\n" for index, name in enumerate(PANEL.names))
    (directory / "samples.csv").write_text("sample,site\n" + "".join(rows))
    return directory / "samples.csv"


def write_study(directory, text, options=""):
    write_samples(directory, 2)
    (directory / "data.txt").write_text(text)
    (directory / "study.yaml").write_text(STUDY.format(genotypes="data.txt", options=options))
    return directory / "study.yaml"


def test_command_prints_and_records_reading(tmp_path, capsys):
    (tmp_path / "data.str").write_text(format_structure(PANEL, "0123", "-9"))
    arguments = [
        str(tmp_path / "data.str"),
        "--samples",
        str(write_samples(tmp_path, 3)),
        "--out",
        str(tmp_path / "out"),
    ]
    run_arguments(["graph", "fstats", *arguments, "--missing-code", "-9", "--threads", "1", "--no-report"])
    assert capsys.readouterr().err.count("60 SNPs in 24 diploid individuals, with -9 as missing.") == 1
    settings = json.loads((tmp_path / "out" / "result.json").read_text())["settings"]
    assert settings["missing_code"] == "-9"
    assert "ploidy" not in settings


def test_argument_replaces_field_of_study_file(tmp_path):
    text = format_table(PANEL, "1234", "miss")
    assert "with miss as missing" in read_study(write_study(tmp_path, text, "missing_code: miss")).notes[0]
    study = read_study(write_study(tmp_path, text, "missing_code: other"), missing_code="miss")
    assert (len(study.genotypes.loci), study.input_options) == (60, {"missing_code": "miss"})
    with pytest.raises(InputError, match=r"study.yaml, line 3: 'markers' is 'aflp'. Give snps, microsatellites"):
        read_study(write_study(tmp_path, text, "markers: aflp"))
    with pytest.raises(TypeError, match="'ploidi'"):
        read_study(tmp_path / "study.yaml", ploidi=2)


def test_polyploids_serve_only_where_allele_counts_suffice(tmp_path):
    panel = simulate_panel(1, shape=(24, 60, 4), missing_rate=0)
    study, path = write_study(tmp_path, format_vcf(panel)), tmp_path / "data.txt"
    with pytest.raises(InputError, match=r"fly0x\) is tetraploid.*polyploid"):
        read_study(study)
    with pytest.raises(InputError, match=r"fly0x\) is tetraploid.*polyploid"):
        sewall.structure.run(path, samples=tmp_path / "samples.csv")
    blocks = read_blocks(path, samples=write_samples(tmp_path, 3), block=1, correction=False)
    frequencies = (panel.bases == panel.bases[0, :, :1]).reshape(3, 8, 60, 4).mean(axis=(1, 3))
    assert blocks.f2[:, 0, 1].mean() == pytest.approx(np.mean((frequencies[0] - frequencies[1]) ** 2), rel=1e-5)


def test_stored_run_and_route_steps_keep_options(tmp_path):
    study = write_study(tmp_path, format_table(PANEL, "1234", "miss"))
    sewall.scenarios.simulate(study, rows=4, missing_code="miss", threads=1, out=tmp_path / "run", report=False)
    genotypes = load_run(tmp_path / "run", None, None)[1].genotypes
    assert genotypes.missing_code == "miss"
    fields = build_genotype_fields(tmp_path / "data.txt", genotypes, None, {"missing_code": "miss"}, tmp_path)
    assert fields == {"genotypes": str(tmp_path / "data.txt"), "missing_code": "miss"}
