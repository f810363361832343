"""Demographic histories that cover every event type, in the syntax that study files share with Demes."""

import numpy as np

import sewall
from sewall.coalescent import AncestryBatch

HISTORIES = {
    "bottleneck and admixture": {
        "demes": {
            "A": {"epochs": [{"start_size": 300}]},
            "B": {
                "ancestors": ["A"],
                "start_time": 60,
                "epochs": [{"start_size": 4, "end_time": 57}, {"start_size": 90}],
            },
            "C": {"ancestors": ["A", "B"], "proportions": [0.3, 0.7], "start_time": 20, "epochs": [{"start_size": 30}]},
        }
    },
    "migration": {
        "demes": {
            "A": {"epochs": [{"start_size": 400}]},
            "B": {"ancestors": ["A"], "start_time": 900, "epochs": [{"start_size": 200}]},
            "C": {"ancestors": ["B"], "start_time": 500, "epochs": [{"start_size": 100}]},
        },
        "migrations": [
            {"demes": ["A", "B"], "rate": 0.001},
            {"source": "A", "dest": "C", "rate": 0.01, "start_time": 150, "end_time": 50},
        ],
    },
    "islands": {
        "demes": {name: {"epochs": [{"start_size": size}]} for name, size in zip("ABC", (200, 100, 60), strict=True)},
        "migrations": [{"demes": ["A", "B"], "rate": 0.004}, {"source": "B", "dest": "C", "rate": 0.01}],
    },
    "pulses": {
        "demes": {
            "A": {"epochs": [{"start_size": 200}]},
            "B": {"ancestors": ["A"], "start_time": 600, "epochs": [{"start_size": 200}]},
            "C": {"ancestors": ["A"], "start_time": 400, "epochs": [{"start_size": 200}]},
        },
        "pulses": [
            {"sources": ["A"], "dest": "B", "time": 30, "proportions": [0.4]},
            {"sources": ["B", "A"], "dest": "C", "time": 30, "proportions": [0.5, 0.1]},
        ],
    },
    "growth": {
        "demes": {
            "A": {"epochs": [{"start_size": 600, "end_time": 300}, {"end_size": 80}]},
            "B": {"ancestors": ["A"], "start_time": 200, "epochs": [{"start_size": 15, "end_size": 3000}]},
            "C": {
                "ancestors": ["B"],
                "start_time": 100,
                "epochs": [{"start_size": 40, "end_size": 400, "end_time": 40}, {"start_size": 150}],
            },
        }
    },
}


def simulate_snp_counts(snps, history, rows=1, **loci):
    """Return derived allele counts of shape (row, locus, sample), with the sample sizes of ``snps``."""
    study = sewall.scenarios.read_study({"genotypes": snps, "loci": loci, **history})
    rng = np.random.default_rng(1)
    return study.groups[0].simulate(AncestryBatch.from_history(study.scenarios[0].history, {}, rows, rng), {}, rng)
