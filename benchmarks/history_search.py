"""Accuracy and time of ``sewall history`` on random msprime histories and on the GHIST 2025 challenges.

Usage: python benchmarks/history_search.py DIRECTORY [small|large|bottleneck|contact|NAME]...

DIRECTORY keeps the simulated genomes, and a record of each search, which is not repeated.
"""

import json
import resource
import sys
from pathlib import Path

import demes
import numpy as np
import polars as pl
from measuring import measure_call, print_measurement
from random_histories import BOTTLENECK_EPOCHS, CONTACT, ISLAND_EPOCHS, MAINLAND_EPOCHS, SEQUENCE_LENGTH, load_data_set
from true_history import score_true_history

import sewall
from sewall.data import Snps

SETS = {
    "small": [f"random-{count}-{seed}" for seed in range(2000, 2010) for count in (2, 3, 4)],
    "large": ["random-5-2001", "random-6-2000", "random-8-2001"],
    "bottleneck": [f"bottleneck-{seed}" for seed in range(2000, 2005)],
    "contact": [f"contact-{seed}" for seed in range(2000, 2005)],
}
CHROMOSOME_LENGTH = 1_000_000
FIRM_SUPPORT = 0.9


def build_genotypes(dosages, positions, truth):
    """Return the SNPs of a data set, and its sample table."""
    sites = [site for site, count in truth["samples"].items() for _ in range(count)]
    individuals = tuple(f"{site}{index}" for index, site in enumerate(sites))
    loci = pl.DataFrame({"chrom": positions // CHROMOSOME_LENGTH, "pos": positions % CHROMOSOME_LENGTH + 1}).select(
        name=pl.lit(None, pl.String),
        chrom="chr" + pl.col("chrom").cast(pl.String),
        pos=pl.col("pos").cast(pl.Int64),
        type=pl.lit("A"),
    )
    snps = Snps(
        individuals=individuals,
        block_indices=np.zeros(len(sites), dtype=int),
        loci=loci,
        allele_counts=dosages,
        called_counts=np.broadcast_to(np.int8(2), dosages.shape),
    )
    return snps, pl.DataFrame({"sample": individuals, "site": sites})


def search_data_set(directory, name):
    """Return the record of the search of one data set. Only GHIST's files give the ancestral allele."""
    path = Path(directory) / f"{name}.json"
    if not path.exists():
        dosages, positions, truth = load_data_set(directory, name)
        snps, samples = build_genotypes(dosages, positions, truth)
        result, usage = measure_call(
            sewall.history.run,
            snps,
            samples=samples,
            mutation_rate=truth["mutation"],
            sequence_length=SEQUENCE_LENGTH,
            ancestral_allele=None if name.startswith("random") else "REF",
            seed=1,
            threads=1,
        )
        record = {
            "name": name,
            "truth": truth,
            "events": result.events.to_dicts(),
            "demes": result.to_demes(),
            "passes": result.passes,
            "history_count": len(result.alternatives),
            "models": result.models.head(10).to_dicts(),
            "cpu": usage.cpu,
            "megabytes": resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10,
        }
        if name.startswith("random") and any("source" in item for item in truth["events"]):
            record |= score_true_history(name, result)
        path.write_text(json.dumps(record))
    return json.loads(path.read_text())


def get_branch(label):
    return label and "".join(sorted(label.split("+")))


def is_real(event, truth):
    """Return whether the truth has this clade, a size change on this branch, or gene flow between these two."""
    branch, source = get_branch(event["populations"]), get_branch(event["source"])
    if event["event"] == "split":
        return branch in truth["split_times"]
    if event["event"] == "size change":
        return any(item.get("branch") == branch for item in truth["events"])
    return any({item.get("source"), item.get("dest")} == {source, branch} for item in truth["events"])


def score_random_history(record):
    """Print one line on a search of a random history, and return its scores."""
    truth, events = record["truth"], [event for event in record["events"] if event["in_best"]]
    splits = {get_branch(event["populations"]): event for event in events if event["event"] == "split"}
    flows = [event for event in events if event["event"] == "gene flow"]
    pairs = [{get_branch(flow["source"]), get_branch(flow["populations"])} for flow in flows]
    true_flows = [item for item in truth["events"] if "source" in item]
    dated = [(splits[branch], time) for branch, time in truth["split_times"].items() if branch in splits]
    root = max(truth["split_times"], key=len)
    firm = [
        event
        for event in record["events"]
        if event["support"] >= FIRM_SUPPORT and (event["event"], get_branch(event["populations"])) != ("split", root)
    ]
    scores = {
        "topology": [splits.keys() == truth["split_times"].keys()],
        "false flow": [] if true_flows else [bool(flows)],
        "found flow": [{flow["source"], flow["dest"]} in pairs for flow in true_flows],
        "time error": [abs(event["time"] / time - 1) for event, time in dated],
        "time covered": [event["time_q05"] <= time <= event["time_q95"] for event, time in dated],
        "firm": [is_real(event, truth) for event in firm],
        "passes": [record["passes"]],
    }
    true_text = (
        f"{item['kind']} {item.get('branch') or '{source}>{dest} {ancestry:.2f}'.format(**item)}"
        for item in truth["events"]
    )
    found_text = (
        f"{'' if is_real(event, truth) else 'FALSE '}{event['form']} {get_branch(event['source']) or ''}>"
        f"{get_branch(event['populations'])} {event['support']:.2f}"
        for event in events
        if event["event"] != "split" or not is_real(event, truth)
    )
    print(
        f"{record['name']}: {record['cpu']:.0f} s, {record['history_count']} histories, time errors "
        f"{np.round(scores['time error'], 2)}\n    true:  {'; '.join(true_text)}\n    found: {'; '.join(found_text)}",
        flush=True,
    )
    if not all(scores["found flow"]):
        gains = np.round(record["flow_gains"], 1)
        print(f"    the true model scores {record['true_score']:.1f}, and its gene flow gains a chi-squared of {gains}")
    return scores


def print_random_scores(records):
    all_scores = list(map(score_random_history, records))
    scores = {key: [value for item in all_scores for value in item[key]] for key in all_scores[0]}
    for key, label, target, is_met in (
        ("topology", "right topology", "95 %", lambda rate: rate >= 0.95),
        ("false flow", "gene flow claimed where there is none", "at most 5 %", lambda rate: rate <= 0.05),
        ("found flow", "gene flow found between the right branches", "85 %", lambda rate: rate >= 0.85),
        ("firm", "events of support 0.9 that are real", "90 %", lambda rate: rate >= 0.9),
        ("time covered", "split times in their 90 % intervals", None, bool),
        ("passes", "best histories that pass the check", None, bool),
    ):
        if scores[key]:
            print_measurement(label, f"{sum(scores[key])} of {len(scores[key])}", target, is_met(np.mean(scores[key])))
    error = np.median(scores["time error"])
    print_measurement("median error of split times", f"{error:.1%}", "15 %", error <= 0.15)


def score_challenge(record):
    """Return GHIST's score, the root of the summed squared relative errors. A missing event has estimates of 0."""
    graph, events = demes.loads(record["demes"]), [event for event in record["events"] if event["in_best"]]
    if record["name"].startswith("bottleneck"):
        (time, old_size), (_, size) = BOTTLENECK_EPOCHS
        decline = min(events, key=lambda event: event["effect"], default={"time": 0, "effect": 0})
        pairs = [(decline["time"], time), (decline["effect"], size / old_size)]
    else:
        migrations = [event for event in events if event["migration_rate"]]
        pairs = [
            (graph["A"].epochs[-1].end_size, MAINLAND_EPOCHS[-1][1]),
            (graph["B"].epochs[-1].end_size, ISLAND_EPOCHS[-1][1]),
            (graph["B"].start_time, CONTACT["split_time"]),
            (np.mean([event["time"] for event in migrations] or 0), CONTACT["contact_time"]),
            (
                sum(event["migration_rate"] * (1 + event["symmetric"]) for event in migrations) / 2,
                CONTACT["migration_rate"],
            ),
        ]
    errors = [estimate / value - 1 for estimate, value in pairs]
    print(f"{record['name']}: {record['cpu']:.0f} s, {len(events)} events, errors {np.round(errors, 2)}", flush=True)
    return float(np.linalg.norm(errors))


def main():
    directory, *arguments = sys.argv[1:]
    records = [search_data_set(directory, name) for item in arguments or SETS for name in SETS.get(item, [item])]
    if random_records := [record for record in records if record["name"].startswith("random")]:
        print_random_scores(random_records)
    for challenge, target in (("bottleneck", 0.08), ("contact", 0.5)):
        if scores := [score_challenge(record) for record in records if record["name"].startswith(challenge)]:
            value = f"{np.median(scores):.3f} ({min(scores):.3f} to {max(scores):.3f})"
            print_measurement(f"GHIST {challenge}, median score", value, f"below {target}", np.median(scores) < target)
    for count in sorted({len(record["truth"]["samples"]) for record in random_records}):
        times = [record["cpu"] for record in random_records if len(record["truth"]["samples"]) == count]
        print_measurement(
            f"CPU seconds for {count} populations", f"median {np.median(times):.0f}, at most {max(times):.0f}"
        )
    print_measurement("peak memory", f"{max(record['megabytes'] for record in records):.0f} MB")


if __name__ == "__main__":
    main()
