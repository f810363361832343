"""A study shaped like the larger analyses of Fraimout et al. (2017). Its priors are illustrative."""

import itertools

import numpy as np

from sewall.data.genotypes import Genotypes, Locus

SITES = ("Japan", "China", "Hawaii", "West", "East", "Brazil")
SOURCES = ("China", "Hawaii", "West", "East")


def build_ten_scenario_study():
    """Return a study of six samples of 30 at 25 microsatellites. Brazil has one of four sources, or two of them."""
    priors = {"split": "uniform(500, 3000)", "west_share": "uniform(0.1, 0.9)", "share": "uniform(0.1, 0.9)"}
    priors |= {f"size_{site}": "uniform(10000, 100000)" for site in SITES}

    def add_invasive_deme(site, min_arrival, max_arrival, **origin):
        priors[f"arrival_{site}"] = f"uniform({min_arrival}, {max_arrival})"
        priors[f"duration_{site}"], priors[f"founders_{site}"] = "uniform(1, 12)", "log_uniform(2, 1000)"
        bottleneck = {"start_size": f"founders_{site}", "end_time": f"arrival_{site} - duration_{site}"}
        return {"start_time": f"arrival_{site}", "epochs": [bottleneck, {"start_size": f"size_{site}"}], **origin}

    demes = {
        "China": {"epochs": [{"start_size": "size_China"}]},
        "Japan": {"ancestors": ["China"], "start_time": "split", "epochs": [{"start_size": "size_Japan"}]},
        "Hawaii": add_invasive_deme("Hawaii", 408, 420, ancestors=["Japan"]),
        "West": add_invasive_deme(
            "West", 72, 84, ancestors=["China", "Hawaii"], proportions=["west_share", "1 - west_share"]
        ),
        "East": add_invasive_deme("East", 48, 60, ancestors=["West"]),
        "Brazil": add_invasive_deme("Brazil", 24, 36),
    }
    origins = {source: {"ancestors": [source]} for source in SOURCES}
    for pair in itertools.combinations(SOURCES, 2):
        origins["+".join(pair)] = {"ancestors": list(pair), "proportions": ["share", "1 - share"]}
    block_indices = np.repeat(np.arange(len(SITES)), 30)
    placeholder_genotypes = Genotypes(
        individuals=tuple(map(str, range(len(block_indices)))),
        block_indices=block_indices,
        loci=tuple(Locus(name=f"ms{index}") for index in range(25)),
        alleles=np.full((len(block_indices), 25, 2), 200, dtype=np.int16),
    )
    return {
        "genotypes": placeholder_genotypes,
        "samples": SITES,
        "loci": {"microsatellites": {"motif": 2, "mutation_rate": "uniform(1e-6, 1e-4)"}},
        "priors": priors,
        "demes": demes,
        "scenarios": {name: {"Brazil": origin} for name, origin in origins.items()},
    }
