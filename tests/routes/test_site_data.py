"""Inference without simulation: representative sites, source screening and the native tree."""

from dataclasses import replace

import pytest
from support.builders import build_blank_snps
from support.invasions import build_founded_deme, build_site_data, build_sites_table, simulate_genotypes

import sewall
from sewall import InputError
from sewall.routes.config import RoutesConfig
from sewall.routes.native_tree import infer_native_tree
from sewall.routes.planning import assume_first_candidate
from sewall.routes.screening import screen_sources
from sewall.routes.search import RouteSearch
from sewall.routes.step_spec import build_sample_table, build_study_document


def test_build_population_pools_only_undifferentiated_sites(seven_sites):
    site_data = build_site_data(seven_sites[0], build_sites_table(seven_sites[1], "ABCDDDG"))
    assert set(site_data.build_population("D", "DEF").representatives) == {"D", "E"}
    proposed = build_site_data(seven_sites[0], build_sites_table(seven_sites[1]).drop("group"))
    assert {"D", "E"} <= set(proposed.groups["D group"]) <= set("DEF")
    with pytest.raises(InputError, match="both native and introduced"):
        build_site_data(seven_sites[0], build_sites_table(seven_sites[1], "ABADEFG"))


def test_screen_sources_retains_true_and_drops_unsupported_sources(seven_sites):
    site_data = build_site_data(seven_sites[0], build_sites_table(seven_sites[1]))
    *sources, mixed = (site_data.build_population(name, [name]) for name in "ABCDEFG")
    retained, dropped = screen_sources(site_data, mixed, sources)
    assert set(retained[:2]) == {"C", "F"}
    unsupported = min(dropped, key=dropped.get)
    assert dropped[unsupported] < 0.01
    assert unsupported in screen_sources(site_data, mixed, sources, [unsupported])[0]


def simulate_native_range(ancestors, sampled):
    """Return site data in which M has ``ancestors`` among the natives A and B and the unsampled L. C is introduced."""
    constant_size = {"epochs": [{"start_size": 9000}]}
    unsampled = {"ancestors": ["A"], "start_time": 40_000, **constant_size}
    mixed = {"ancestors": list(ancestors), "proportions": list(ancestors.values()), "start_time": 100, **constant_size}
    data = simulate_genotypes(
        {"L": unsampled, "M": mixed, "C": build_founded_deme(40, 9, "A")},
        build_blank_snps([10] * len(sampled), 2000),
        sampled,
    )
    return build_site_data(data, build_sites_table({name: 2000 if name == "C" else None for name in sampled}))


@pytest.mark.parametrize(
    ("ancestors", "inflows"),
    [({"A": 1}, {}), ({"A": 0.7, "B": 0.3}, {"M": "B"}), ({"B": 0.75, "L": 0.25}, {"M": None})],
)
def test_native_tree_has_inflow_only_for_admixed_groups(ancestors, inflows):
    assert infer_native_tree(simulate_native_range(ancestors, "ABMC" if "A" in ancestors else "BMC")).inflows == inflows


def test_inflow_brings_admixed_group_within_prior_predictive_range():
    site_data = simulate_native_range({"B": 0.75, "L": 0.25}, "BMC")

    def compute_max_diversity_ratio(tree):
        spec = RouteSearch(site_data, RoutesConfig.read(None), tree, assume_first_candidate).build_final_spec()
        study = build_study_document(spec, site_data, tree) | {"statistics": ["HWm", "HBm"], "loci": {"max_loci": 600}}
        study |= {"genotypes": site_data.genotypes, "samples": build_sample_table(spec, site_data)}
        result = sewall.scenarios.simulate(study, rows=200, seed=1)
        observed, table = dict(result.statistics.rows()), result.table.to_frame()
        return (table["HWm_2"] / table["HBm_1.2"]).max() / (observed["HWm_2"] / observed["HBm_1.2"])

    tree = infer_native_tree(site_data)
    assert compute_max_diversity_ratio(replace(tree, inflows={})) < 1 < compute_max_diversity_ratio(tree)
