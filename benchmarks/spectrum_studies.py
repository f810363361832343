"""Studies for the spectrum method's benchmarks: competing models with their priors."""

from support.spectra import (
    build_exchange,
    build_growth,
    build_history,
    build_model,
    build_pulse,
    build_size_change,
    build_split,
)
from support.spectrum_simulation import MUTATION_RATE

SIZE, RATE = "log_uniform(2000, 30000)", "log_uniform(2e-6, 2e-4)"
PRIORS = {
    **dict.fromkeys(["N0", "N1", "N2", "N3", "Na"], SIZE),
    "founders": "log_uniform(100, 3000)",
    "recent": "log_uniform(200, 4000)",
    "old": "uniform(1000, 12000)",
    "m": RATE,
    "share": "uniform(0.05, 0.5)",
}


def build_study(sizes, events_by_model, mutation_rate=None, sample_times=None):
    return [
        build_model(name, build_history(sizes, events, sample_times), PRIORS, ["recent < old"], mutation_rate)
        for name, events in events_by_model.items()
    ]


SPLIT = [build_split("old", 1, 0), build_size_change("old", 0, "Na")]
STUDIES = {
    "size change": build_study(["N0"], {"constant": [], "change": [build_size_change("old", 0, "Na")]}, MUTATION_RATE),
    "gene flow": build_study(
        ["N0", "N1"], {"isolation": SPLIT, "migration": [*SPLIT, *build_exchange(0, "old", 0, 1, "m")]}, MUTATION_RATE
    ),
    "topology, undated": build_study(
        ["N0", "N1", "N2"],
        {f"from {source}": [*SPLIT, build_split("recent", 2, source)] for source in (0, 1)},
    ),
    "founding, old sample": build_study(
        ["N0", "N1"],
        {
            "growth": [build_growth(0, "old", 1, "founders", "N1"), build_split("old", 1, 0)],
            "pulse": [build_split("old", 1, 0), build_pulse("recent", 1, 0, "share")],
        },
        MUTATION_RATE,
        sample_times=[150, 0],
    ),
}

THREE_POPULATION_VALUES = {
    "NA": 14e3,
    "NB0": 2500,
    "NB": 6000,
    "NC": 9000,
    "t1": 4000,
    "t2": 1000,
    "mAB": 5e-5,
    "mBC": 1e-4,
}
THREE_POPULATIONS = build_model(
    "three populations",
    build_history(
        ["NA", "NB", "NC"],
        [
            build_split("t2", 2, 1),
            build_size_change("t2", 1, "NB0"),
            build_split("t1", 1, 0),
            build_size_change("t1", 0, 10_000),
            *build_exchange(0, "t1", 0, 1, "mAB"),
            *build_exchange(0, "t2", 1, 2, "mBC"),
        ],
    ),
    dict.fromkeys(["NA", "NB0", "NB", "NC"], "log_uniform(500, 100000)")
    | {"t1": "log_uniform(300, 30000)", "t2": "log_uniform(100, 10000)"}
    | dict.fromkeys(["mAB", "mBC"], "log_uniform(1e-6, 1e-3)"),
    ["t2 < t1"],
)
