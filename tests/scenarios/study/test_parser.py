"""Reading and validating study files."""

import re

import numpy as np
import pandas as pd
import polars as pl
import pytest
import yaml
from support.builders import GENEPOP, STUDY, build_blank_genotypes, compute_observed_statistics, replace_in_file

import sewall
from sewall import InputError
from sewall.data.history import Founding
from sewall.formats import read_genepop
from sewall.scenarios import read_study

SITES = {
    f"{block}{index}": site
    for block, site in zip("abc", ["Asia", "Hawaii", "California"], strict=True)
    for index in "1234"
}


def append_to_file(study_file, text):
    study_file.write_text(study_file.read_text(encoding="utf-8") + text, encoding="utf-8")


def test_locus_defaults_are_inferred_from_data(study_file):
    study = read_study(study_file)
    assert study.tabulate_loci().select("type", "group", "motif", "range").rows() == [
        ("A", 1, 2, 40),
        ("A", 1, 3, 40),
        ("A", 1, 4, 40),
        ("M", 2, None, None),
    ]
    assert len(study.statistics) == 39 + 42
    assert dict(study.tabulate_priors().rows())["museq_2"] == "log_uniform(1e-08, 1e-06)"


def test_table_has_scenario_specific_parameters(study_file):
    table = sewall.scenarios.simulate(study_file, rows=300, seed=1).table.to_frame()
    assert table.group_by("scenario").agg(pl.col("share").count()).sort("scenario").rows() == [
        ("admixed", 100),
        ("from-asia", 0),
        ("from-hawaii", 0),
    ]
    assert np.allclose(table["severity"], table["duration"] / table["founders"])
    assert all((table[name] % 1 == 0).all() for name in ("size", "founders", "duration", "arrival"))


def test_sample_table_is_matched_by_name(study_file):
    expected = compute_observed_statistics(study_file)
    rows = [f"{site};{name}" for name, site in reversed(SITES.items())]
    (study_file.parent / "sites.csv").write_text("\n".join(["My flies", "Site;Sample", *rows]))
    replace_in_file(study_file, "[Asia, Hawaii, California]", "sites.csv")
    lines = GENEPOP.replace("POP\nb", "b").replace("POP\nc", "c").splitlines()
    (study_file.parent / "flies.gen").write_text("\n".join(lines[:6] + sorted(lines[6:], key=lambda line: line[1])))
    assert compute_observed_statistics(study_file) == pytest.approx(expected)


def test_read_study_accepts_in_memory_inputs(study_file):
    study = yaml.safe_load(STUDY) | {"genotypes": read_genepop(study_file.parent / "flies.gen")}
    samples = pl.DataFrame({"sample": list(SITES), "site": list(SITES.values())})
    for table in (samples, pd.DataFrame(samples.to_dict(as_series=False))):
        assert (
            read_study(study, samples=table).compute_content_fingerprints()
            == read_study(study_file).compute_content_fingerprints()
        )


def test_misspelt_individual_in_sample_table_is_rejected(study_file):
    samples = pl.DataFrame({"sample": [name.replace("b2", "B2") for name in SITES], "site": list(SITES.values())})
    with pytest.raises(InputError, match=r"no 'B2', but they have 'b2'"):
        read_study(study_file, samples=samples)


def test_samples_and_loci_can_be_excluded(study_file):
    all_statistics = compute_observed_statistics(study_file)
    append_to_file(study_file, "ignore: [Hawaii]\nexclude_loci: [cytb]\nstatistics: [NAL, 'F*']\n")
    names = {"NAL_1_1": "NAL_1_1", "NAL_1_2": "NAL_1_3", "FST_1_1.2": "FST_1_1.3"}
    assert compute_observed_statistics(study_file) == {
        name: pytest.approx(all_statistics[original_name]) for name, original_name in names.items()
    }


def test_lists_without_brackets_and_joined_conditions_are_equivalent(study_file):
    replace_in_file(study_file, "[duration < arrival]", "[duration < arrival, founders < size]")
    append_to_file(study_file, "exclude_loci: [ms1, cytb]\nstatistics: [NAL, FST]\n")
    expected = read_study(study_file).compute_content_fingerprints()
    replace_in_file(study_file, "[duration < arrival, founders < size]", "duration < arrival and founders < size")
    replace_in_file(study_file, "[ms1, cytb]", "ms1, cytb")
    replace_in_file(study_file, "[NAL, FST]", "NAL,FST")
    assert read_study(study_file).compute_content_fingerprints() == expected


def test_name_with_comma_is_not_split(study_file):
    replace_in_file(study_file, "[Asia, Hawaii, California]", "[Asia, 'Hawaii, USA', California]")
    replace_in_file(study_file, "[Asia, Hawaii]", "[Asia, 'Hawaii, USA']")
    replace_in_file(study_file, "  Hawaii:", "  Hawaii, USA:")
    replace_in_file(
        study_file,
        "from-hawaii: {California: {ancestors: [Hawaii]}}",
        "from-hawaii:\n    California:\n      ancestors: Hawaii, USA",
    )
    history = read_study(study_file).scenarios[1].history
    assert {history.populations[founding.sources[0]] for founding in history.get_events(Founding)} == {
        "Asia",
        "Hawaii, USA",
    }


def test_genepop_blocks_use_shared_individual_name(study_file):
    expected = compute_observed_statistics(study_file)
    (study_file.parent / "flies.gen").write_text(re.sub(r"(?m)^[abc]\d(?= ,)", lambda name: SITES[name[0]], GENEPOP))
    replace_in_file(study_file, "samples: [Asia, Hawaii, California]\n", "")
    assert compute_observed_statistics(study_file) == expected


def test_duplicate_scenario_gives_note(study_file):
    assert [note[:15] for note in read_study(study_file).notes] == ["Read as Genepop"]
    replace_in_file(study_file, "{ancestors: [Hawaii]}", "{ancestors: [Asia]}")
    assert "from-asia and from-hawaii are the same" in read_study(study_file).notes[1]


def test_statistic_subset_preserves_simulated_values(study_file):
    full_table, subset_table = (
        sewall.scenarios.simulate(study_file, rows=30, seed=1, statistics=names).table.to_frame()
        for names in (None, ["HET", "MPD"])
    )
    assert subset_table.equals(full_table.select(subset_table.columns))
    assert subset_table.columns[-4:] == ["HET_1_3", "MPD_2_1", "MPD_2_2", "MPD_2_3"]


def test_loci_section_overrides_inferred_values(study_file):
    append_to_file(
        study_file,
        "loci:\n  fast: {names: [ms1], motif: 1, range: 60, mutation_rate: 1e-3}\n  mt: {names: c*, model: hky}\n",
    )
    study = read_study(study_file)
    assert study.tabulate_loci().select("locus", "group", "motif", "range", "model").rows()[:3] == [
        ("ms1", 1, 1, 60, None),
        ("cytb", 2, None, None, "HKY"),
        ("ms2", 3, 3, 40, None),
    ]
    assert study.scenarios[0].priors.distributions["mumic_1"].upper == 1e-3


def test_locus_name_overrides_pattern(study_file):
    append_to_file(study_file, "loci: {microsatellites: {motif: {ms1: 1, '*': 2}}}\n")
    assert read_study(study_file).tabulate_loci()["motif"].to_list() == [1, 2, 2, None]


def test_mitochondrial_sequences_have_separate_default_rate():
    study = {
        "genotypes": build_blank_genotypes([2], "AM", bases=9),
        "samples": ["P"],
        "loci": {"sequences": {"model": "HKY"}},
    }
    study["demes"] = [{"name": "P", "epochs": [{"start_size": 100}]}]  # a list, as Demes writes them
    groups = read_study(study).groups
    assert [(group.model, group.rates[0].prior.upper) for group in groups] == [("HKY", 1e-7), ("HKY", 1e-6)]


def test_outlying_length_is_rejected_without_explicit_range(study_file):
    replace_in_file(study_file.parent / "flies.gen", "102102", "999999")
    with pytest.raises(InputError, match=r"line 14 \(individual b3\): ms1 has the allele 999"):
        read_study(study_file)
    append_to_file(study_file, "loci: {microsatellites: {range: {ms1: 500}}}\n")
    assert read_study(study_file).tabulate_loci()["longest"][0] == 999


def test_sample_table_accepts_extra_rows_and_columns(study_file):
    samples = pl.DataFrame(
        {"id": range(14), "name": [*SITES, "blank", "blank"], "site": [*SITES.values(), None, "x"], "group": "all"}
    )
    assert (
        read_study(study_file, samples=samples).compute_content_fingerprints()
        == read_study(study_file).compute_content_fingerprints()
    )
    with pytest.raises(InputError, match="site and Population differ"):
        read_study(study_file, samples=samples.rename({"group": "Population"}))


def test_weights_set_row_proportions(study_file):
    append_to_file(study_file, "weights: {admixed: 2}\n")
    table = sewall.scenarios.simulate(study_file, rows=2000, seed=1).table.to_frame()
    assert dict(table["scenario"].value_counts().rows()) == pytest.approx(
        {"admixed": 1000, "from-asia": 500, "from-hawaii": 500}, abs=4
    )


def test_negative_times_are_counted(study_file):
    replace_in_file(study_file, "conditions: [duration < arrival]\n", "")
    replace_in_file(study_file, "arrival: uniform(72, 84)", "arrival: 6")
    study = read_study(study_file)
    assert [time.fraction for time in study.negative_times] == pytest.approx([0.5] * 3, abs=0.02)
    assert "arrival - duration is negative" in study.notes[-1]


def test_simultaneous_foundings_can_be_simulated(study_file):
    replace_in_file(study_file, "arrival: uniform(72, 84)", "arrival: 410")
    assert sewall.scenarios.simulate(study_file, rows=30, seed=1).table.row_count == 30


def test_yaml_scalar_names_remain_strings(study_file):
    study_file.write_text(STUDY.replace("Asia", "NO").replace("Hawaii", "001"))
    assert read_study(study_file).samples == ("NO", "001", "California")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("start_size: founders", "start_size: foundres", "line 15: 'foundres' has no prior. Did you mean 'founders'"),
        ("duration < arrival", "duration < arival", "line 9: 'arival' has no prior"),
        ("ancestors: [Hawaii]", "ancestors: [Hawai]", "line 18: .*'Hawai' is not a deme. Did you mean 'Hawaii'"),
        ("from-asia: {California", "from-asia: {Californa", "line 17: there is no deme 'Californa'"),
        ("[Asia, Hawaii, California]", "[Asia, Hawaii, Oregon]", "line 2: 'Oregon' is sampled"),
        ("conditions:", "condition:", "line 9: .*Did you mean 'conditions'"),
        ("uniform(72, 84)", "uniform(72, 500)", "line 15: .*impossible order.*add the condition arrival < 410"),
        ("end_time: 400", "end_time: 420", "line 14: .*impossible order"),
        ("conditions:", "sampled: {California: 100}\nconditions:", "line 9: .*impossible order.*California is sampled"),
        ("duration < arrival", "duration > arrival", "line 9: the condition duration > arrival can never hold"),
        ("{ancestors: [Asia], start_time: 410, ", "{", "line 14: the lineages of Asia and Hawaii never meet"),
        ("Asia: {", "Asia: {ancestors: [Hawaii], start_time: 900, ", "descend from itself"),
        ("[Asia, Hawaii, California]", "[Asia, Hawaii, California, Asia]", "line 2: .*4 samples.* 3 POP blocks"),
        ("1 - share", "0.5", "line 19: .*add up to"),
        (", proportions: [share, 1 - share]", "", "line 19: .*0 proportions"),
        ("uniform(0.1, 0.9)", "uniform(0.1, 1.9)", "line 19: share evaluates to"),
        ("log_uniform(2, 100)", "uniform(0, 100)", "line 15: founders evaluates to 0"),
        ("uniform(1000, 10000)", "normal(1,500, 200)", "line 4: .*thousands"),
        ("  share:", "  mutation_rate: 1e-4\n  share:", "line 8: here mutation_rate has no effect"),
        ("  share:", "  size:", "line 8: 'size' appears twice"),
        ("flies.gen", "flys.gen", "line 1: there is no file .*Did you mean 'flies.gen'"),
        ("1 - share]}}", "1 - sh", "line 19: this is not valid YAML"),
        ("[{start_size: size}]}", "[{start_size: size, end_size: 30}]}", "line 13: .*infinite duration"),
        ("{start_size: 20,", "{start_size: 20, size_function: logistic,", "line 14: .*exponential or linear"),
        ("conditions:", "migrations: [{demes: [Asia, Hawai], rate: 0.1}]\nconditions:", "line 9: .*mean 'Hawaii'"),
        ("conditions:", "migrations: [{demes: [Asia, Hawaii], rate: 2}]\nconditions:", "line 9: .*from 0 to 1"),
        ("conditions:", "time_units: years\nconditions:", "line 9: .*need a generation_time"),
        (
            "conditions:",
            "migrations: [{demes: [Asia, Hawaii, California], rate: 0.6}]\nconditions:",
            "add up to over 1",
        ),
        (
            "conditions:",
            "migrations: [{demes: [Asia, Hawaii], rate: 0.1}, {demes: [Hawaii, Asia], rate: 0.2}]\nconditions:",
            "line 9: .*overlaps another",
        ),
        ("conditions:", "migrations: [{source: Asia, rate: 0.1}]\nconditions:", "line 9: .*a source and a dest"),
        (
            "conditions:",
            "migrations: [{demes: [Asia, California], rate: 0.1, start_time: 80}]\nconditions:",
            "line 9: .*add the condition 80 <= arrival",
        ),
        (
            "conditions:",
            "pulses: [{sources: [California], dest: Asia, time: 90, proportions: [0.1]}]\nconditions:",
            "line 9: .*impossible order",
        ),
        (
            "conditions:",
            "pulses: [{sources: [California, Hawaii], dest: Asia, time: 9, proportions: [0.6, 0.6]}]\nconditions:",
            "line 9: .*more than 1",
        ),
        ("conditions:", "loci: {all: {mutation_rate: uniform(1e-4, 1e-3)}}\nconditions:", "line 9: .*Put quotes"),
        ("conditions:", "loci: {microsatellites: {range: 2}}\nconditions:", "line 9: ms1 .*Raise the range"),
        ("conditions:", "loci: {sequences: {mutation_rate: 3}}\nconditions:", "line 9: .*leaves the range"),
        ("conditions:", "loci: {microsatellites: {type: M}}\nconditions:", "line 7 .*two different alleles"),
        ("conditions:", "statistics: [FTS]\nconditions:", "line 9: no statistic matches 'FTS'"),
        ("conditions:", "description: " + "[" * 500 + "\nconditions:", "line 9: .*nested"),
        ("{epochs: [{start_size: size}]}", "{start_size: size}", "line 13: .*belong to its epochs"),
        ("{start_size: 20, end_time: 400}", "{start_size: 20, start_time: 410}", "line 14: .*one before it ends"),
        ("start_size: 20,", "start_size: 'uniform(2, 50)',", "line 14: a prior distribution is not allowed here"),
        ("uniform(72, 84)", "[72, 84]", "line 7: the prior of arrival must be a distribution"),
        ("conditions:", "mutation_rate: 1e-4\nconditions:", "line 9: .*Put it in a group of loci"),
        ("conditions:", "loci: {mutation_rate: 1e-4}\nconditions:", "line 9: .*one level down"),
        ("{California: {ancestors: [Asia]}}", "{demes: {California: {}}}", "line 17: .*Remove the line 'demes:'"),
        ("[Asia, Hawaii, California]", "[Asia, Guam, Oregon]", r"add 'ignore: \[Guam, Oregon\]'"),
        ("size: uniform(1000, 10000)", "size: 1e10", "mutations; the limit is"),
    ],
)
def test_invalid_study_is_rejected_before_simulation(study_file, tmp_path, old, new, message):
    replace_in_file(study_file, old, new)
    with pytest.raises(InputError, match=message):
        sewall.scenarios.run(study_file, out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_allele_codes_are_rejected_unless_motif_is_one(study_file):
    genotypes = "codes\nA\nB\nPOP\na, 0102 0305\nPOP\nb, 0203 0304\nPOP\nc, 0303 0405\n"
    (study_file.parent / "flies.gen").write_text(genotypes)
    with pytest.raises(InputError, match=r"flies.gen, line 5 .*allele codes.*lengths"):
        read_study(study_file)
    append_to_file(study_file, "loci: {microsatellites: {motif: 1}}\n")
    assert compute_observed_statistics(study_file)["VAR_1_1"] == (0.5 + 2) / 2


def test_haploid_genotype_spellings_are_equivalent(study_file):
    results = []
    for spelling in ("{0}", "{0}{0}", "{0}000"):
        blocks = [
            f"POP\nx, {spelling.format(first)}\ny, {spelling.format(second)}\n"
            for first, second in ((100, 102), (104, 104), (102, 108))
        ]
        (study_file.parent / "flies.gen").write_text("title\nmt <M>\n" + "".join(blocks))
        results.append(compute_observed_statistics(study_file))
    assert results[0] == results[1] == results[2]
    assert results[0]["HET_1_1"] == 1
