"""Inputs of invasion analyses."""

from dataclasses import replace

import polars as pl

import sewall
from sewall.cli import main
from sewall.core import Workers
from sewall.routes.io import parse_site_table, read_site_rows
from sewall.routes.site_data import SiteData

SITES = """\
site,group,first_record,sampled,latitude,longitude
A,A,,2015,35.7,139.7
B,B,,2015,29.9,121.5
C,C,1980,2015,19.7,-155.1
D,D,2008-06-15,2015,36.9,-121.8
"""


SPECIAL_NAMES = {"Japan": "São <Paulo>", "Hawaii": "=Île de Ré"}


def read_site_table(source, genotyped_sites):
    return parse_site_table(read_site_rows(source), genotyped_sites)


def run_demo_invasion(directory):
    """Run ``sewall routes`` on the demo, with ``SPECIAL_NAMES``. Return the output directory and the arguments."""
    flies, samples, sites = sewall.demo.write_global_invasion(directory)
    for file in (samples, sites):
        pl.read_csv(file).with_columns(pl.col("site").replace(SPECIAL_NAMES)).write_csv(file)
    inputs = ["routes", flies, "--samples", samples, "--sites", sites, "--generations-per-year", 10]
    arguments = list(map(str, [*inputs, "--rows", 2000, "--out", directory / "out"]))
    main([*arguments, "--seed", "1"])
    return directory / "out", arguments


def build_founded_deme(time, founders, *ancestors):
    epochs = [{"start_size": founders, "end_time": time - 4}, {"start_size": 20_000}]
    return {
        "ancestors": ancestors,
        "proportions": [1 / len(ancestors)] * len(ancestors),
        "start_time": time,
        "epochs": epochs,
    }


def simulate_genotypes(introduced, design, sampled, seed=1):
    natives = {
        "A": {"epochs": [{"start_size": 9000}]},
        "B": {"ancestors": ["A"], "start_time": 4000, "epochs": [{"start_size": 9000}]},
    }
    loci = {"maf": 0} if hasattr(design, "allele_counts") else {"all": {"mutation_rate": 2e-4}}
    study = {"genotypes": design, "samples": list(sampled), "demes": natives | introduced, "loci": loci}
    return replace(sewall.scenarios.genotypes(study, seed=seed).data_set(0), block_names=tuple(sampled))


def build_sites_table(records, groups=None):
    return pl.DataFrame(
        {
            "site": list(records),
            "group": list(groups or records),
            "first_record": list(records.values()),
            "sampled": 2020,
        }
    )


def build_site_data(data, sites):
    individual_sites = [data.block_names[block] for block in data.block_indices]
    return SiteData.from_genotypes(data, individual_sites, read_site_table(sites, data.block_names), 2.0, Workers())
