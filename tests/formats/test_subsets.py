"""Selection of individuals by the sample table, the sites table and the options that exclude samples and sites."""

import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

import sewall
from sewall import InputError
from sewall.core import join_names, parse_names
from sewall.formats import read_genotypes, resolve_sites
from sewall.routes import RoutesConfig, read_site_rows, select_sites, step_runner

SITE_BY_NAME = {f"{site}{number}": site for site in ("north", "south", "east", "west") for number in range(3)}
ALLELES = 100 + 2 * np.random.default_rng(1).integers(8, size=(len(SITE_BY_NAME), 4, 2))
SAMPLE_TABLE = "sample,site\n" + "".join(f"{name},{site}\n" for name, site in SITE_BY_NAME.items())
SITES_TABLE = "site,first_record,sampled\nnorth,,2015\nsouth,,2015\neast,1990,2015\nwest,2000,2015\n"


def write_text(path, text):
    path.write_text(text)
    return path


def write_genepop(path, omitted_names=()):
    lines = ["Title", "a,b,c,d"]
    for block_site in dict.fromkeys(site for name, site in SITE_BY_NAME.items() if name not in omitted_names):
        lines.append("POP")
        for (name, site), genotypes in zip(SITE_BY_NAME.items(), ALLELES, strict=True):
            if site == block_site and name not in omitted_names:
                lines.append(f"{name} , " + " ".join(f"{first}{second}" for first, second in genotypes))
    return write_text(path, "\n".join(lines) + "\n")


@pytest.fixture
def genepop(tmp_path):
    return write_genepop(tmp_path / "all.gen")


@pytest.fixture
def read_sites_by_name(genepop, tmp_path):
    def read_sites_by_name(text, **options):
        table = write_text(tmp_path / "samples.txt", text)
        data = read_genotypes(genepop, samples=table, **options)
        return dict(zip(data.individuals, resolve_sites(data, table, options), strict=True))

    return read_sites_by_name


def build_study(genotypes, demes, **fields):
    children = {name: {"ancestors": [demes[0]], "start_time": 10, "epochs": [{"start_size": 50}]} for name in demes[1:]}
    return {"genotypes": genotypes, "demes": {demes[0]: {"epochs": [{"start_size": 50}]}, **children}, **fields}


@pytest.mark.parametrize(
    ("old", "new", "options"),
    [
        ("", "", {"exclude_samples": "south1,west?"}),
        ("", "", {"exclude_samples": ["south1"], "exclude_sites": "w*"}),
        ("south1,south\n", "", {"exclude_sites": "west"}),
        ("south1,south", "south1,NA", {"exclude_sites": "west"}),
        ("south1,south", "south1,", {"exclude_sites": "west"}),
        ("south1,south", "south1,outgroup", {"exclude_sites": "west"}),
        (",west", ',"Hilo, Hawaii"', {"exclude_sites": "Hilo, Hawaii", "exclude_samples": "south1"}),
    ],
)
def test_structure_of_subset_equals_that_of_edited_file(genepop, tmp_path, old, new, options):
    edited = write_genepop(tmp_path / "edited.gen", ["south1", "west0", "west1", "west2"])
    settings = {"k": 1, "permutations": 0, "seed": 1, "threads": 1}
    expected = sewall.structure.run(edited, samples=write_text(tmp_path / "all.csv", SAMPLE_TABLE), **settings)
    table = write_text(tmp_path / "subset.csv", SAMPLE_TABLE.replace(old, new))
    actual = sewall.structure.run(genepop, samples=table, **options, **settings)
    assert actual.diversity.equals(expected.diversity)
    assert np.array_equal(actual.differentiation.fst, expected.differentiation.fst)
    assert sum(int(note.split()[2]) for note in actual.notes if note.startswith("Left out")) == 4


def test_numbered_sites_keep_their_numbers(genepop):
    assert list(dict.fromkeys(resolve_sites(read_genotypes(genepop, exclude_sites="2")))) == ["1", "3", "4"]


@pytest.mark.parametrize(
    "typo", ["South1", "south_01", "suoth1", "south1.sorted.bam", "south1_south1", "south11", "southl"]
)
def test_near_match_of_omitted_individual_is_rejected(read_sites_by_name, typo):
    text = SAMPLE_TABLE.replace("south1", typo)
    with pytest.raises(InputError, match=f"line 6: the genotypes have no '{typo}', but they have 'south1'"):
        read_sites_by_name(text)
    assert len(read_sites_by_name(text, exclude_samples="south1")) == 11


def test_table_of_larger_collection_may_omit_individual(read_sites_by_name):
    text = SAMPLE_TABLE.replace("south1,south\n", "".join(f"south{number},south\n" for number in range(3, 9)))
    assert SITE_BY_NAME.keys() - read_sites_by_name(text).keys() == {"south1"}


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        (SAMPLE_TABLE, {"exclude_samples": "soth1"}, "no individual 'soth1' to exclude. Did you mean 'south1'"),
        (SAMPLE_TABLE, {"exclude_sites": "*"}, "no individual remains"),
        (SAMPLE_TABLE, {"samples_columns": "site=island"}, "has no column 'island'"),
        (SAMPLE_TABLE, {"samples_columns": "sites=site"}, "no role 'sites'"),
        (SAMPLE_TABLE, {"samples_sheet": "1"}, "not a workbook"),
        ("sample,site\nq,a\n", {}, "names none of the genotyped individuals"),
        ("Sample name in vcf,Museum,Island\nnorth0,Town hall,a\n", {}, "'sample' and 'site' are needed"),
    ],
)
def test_invalid_selection_is_reported(read_sites_by_name, text, options, message):
    with pytest.raises(InputError, match=message):
        read_sites_by_name(text, **options)


@pytest.mark.parametrize(
    ("header", "row", "columns"),
    [
        ("", "{name}\t{site}", None),
        ("", "{site} {name}", None),
        ("", "{name}\t{site}\tall", None),
        ("", "{name}\t{name}\t{site}", None),
        ("", "{name} {name} {site}", None),
        ("", "0 {name} {site}", None),
        ("", "{site} {name} {name}", None),
        ("", "{name}\tU\t{site}", None),
        ("", "{name}\tx\t{site}", "site=group"),
        ("FID IID CLUSTER\n", "0 {name} {site}", "site=cluster"),
        ("Name in VCF,Island\n", "{name},{site}", "sample=Name in VCF, site=Island"),
        ("id,site,deme,Island\n", "{name},x,y,{site}", {"site": "Island"}),
    ],
)
def test_sample_table_layouts_give_same_sites(read_sites_by_name, header, row, columns):
    text = header + "".join(row.format(name=name, site=site) + "\n" for name, site in SITE_BY_NAME.items())
    assert read_sites_by_name(text, samples_columns=columns) == SITE_BY_NAME


def test_na_is_a_site_if_declared(genepop, read_sites_by_name, tmp_path):
    text = SAMPLE_TABLE.replace(",west", ",NA")
    assert "NA" not in read_sites_by_name(text).values()
    assert read_sites_by_name(text, na_is_site=True)["west0"] == "NA"
    table = tmp_path / "samples.txt"
    for demes in (["north", "south", "east"], ["north", "south", "east", "NA"]):
        assert sewall.scenarios.read_study(build_study(genepop, demes, samples=table)).samples == tuple(demes)
    for sites_text, site_count in ((SITES_TABLE.replace("west", "NA"), 4), (SITES_TABLE, 3)):
        rows = read_site_rows(write_text(tmp_path / "sites.csv", sites_text))
        assert len(select_sites(genepop, rows, table, RoutesConfig.read(None), {}).sites) == site_count


def test_study_excludes_sites_by_names_in_its_list(genepop):
    fields = {"samples": ["A", "B", "C", "D"], "exclude_sites": ["B", "D"], "exclude_samples": "north0"}
    study = sewall.scenarios.read_study(build_study(genepop, ["A", "C"], **fields))
    assert (study.samples, study.sample_indices.tolist()) == (("A", "C"), [0, 0, 1, 1, 1])


def test_route_step_has_only_sites_of_sites_table(genepop, tmp_path, monkeypatch):
    monkeypatch.setattr(step_runner, "build_table", lambda *_, **__: 1 / 0)
    sites = pl.DataFrame({"Locality": ["north", "south", "west"], "Found": [None, None, 2000], "sampled": 2015})
    samples = write_text(tmp_path / "samples.csv", SAMPLE_TABLE.replace("site", "Island"))
    with pytest.raises(ZeroDivisionError):
        sewall.routes.run(
            genepop,
            samples=samples,
            samples_columns="site=Island",
            sites=sites,
            sites_columns="site=Locality,first_record=Found",
            exclude_samples="north0",
            generations_per_year=2,
            out=tmp_path / "out",
        )
    (step_directory,) = (tmp_path / "out").glob("steps/0*")
    expected = tuple(name for name, site in SITE_BY_NAME.items() if site != "east" and name != "north0")
    assert sewall.scenarios.read_study(step_directory).genotypes.individuals == expected


@given(st.lists(st.text('ab,+" ', min_size=1).map(str.strip).filter(bool), max_size=4), st.sampled_from(",+"))
def test_parse_names_inverts_join_names(names, separator):
    assert parse_names(join_names(names, separator), separator=separator) == names
