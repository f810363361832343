"""The accuracy and calibration of ``sewall routes`` on msprime invasions, half of which have a source withheld.

python benchmarks/invasions.py microsatellites|snps|chromosomes COUNT [artefacts] [pools] [min-count] [min-frequency]
python benchmarks/invasions.py wasps

Only the routes are inferred, by the command's own steps; the final history is not simulated. Each of the last three
options analyses the same SNPs once more: as pools, with a minor allele count of 3, or with a frequency of 0.05.
"""

import functools
import sys
import time

import numpy as np
import polars as pl
from invasion_simulator import (
    GENERATIONS_PER_YEAR,
    draw_invasion,
    drop_rare_alleles,
    sequence_pools,
    simulate_microsatellites,
    simulate_snps,
)
from measuring import REFERENCE_DIRECTORY, print_measurement

from sewall.core import Workers, show_progress
from sewall.data import MISSING, Genotypes, Locus
from sewall.routes.config import RoutesConfig
from sewall.routes.histories import tabulate_histories
from sewall.routes.io import parse_site_table, read_site_rows
from sewall.routes.likelihood.step import StepEvaluator
from sewall.routes.native_tree import infer_native_tree
from sewall.routes.search import RouteSearch
from sewall.routes.site_data import SiteData

SIMULATORS = {
    "microsatellites": simulate_microsatellites,
    "snps": simulate_snps,
    "chromosomes": functools.partial(simulate_snps, segment_length=500_000),
}
TRANSFORMS = {
    "pools": functools.partial(sequence_pools, rng=np.random.default_rng(1)),
    "min-count": functools.partial(drop_rare_alleles, min_count=3),
    "min-frequency": functools.partial(drop_rare_alleles, min_frequency=0.05),
}
FIRST_SEED = 5000  # lower seeds were used to design the method
WASP_MIXES, WASP_FRONT_COUNT, WASP_SAMPLE_SIZE = "123", 8, 40


def search_routes(genotypes, sites, generations_per_year):
    individual_sites = [genotypes.block_names[block] for block in genotypes.block_indices]
    site_table = parse_site_table(read_site_rows(sites), genotypes.block_names)
    with show_progress(False):
        site_data = SiteData.from_genotypes(genotypes, individual_sites, site_table, generations_per_year, Workers())
        evaluator, tree = StepEvaluator(site_data), infer_native_tree(site_data)
        search = RouteSearch(site_data, RoutesConfig.read(None), tree, lambda spec, *_: evaluator.evaluate(spec))
        search.infer_routes(fit_natives=False)
    return search


def simulate_case(marker, index, has_artefacts):
    rng = np.random.default_rng([FIRST_SEED + index, int(has_artefacts)])
    invasion = draw_invasion(rng, withhold_source=index % 2 == 1)
    return invasion, SIMULATORS[marker](invasion, rng, has_artefacts=has_artefacts)


def is_true_ancestry(invasion, name, route):
    """Return whether ``route`` is right, directly or through a withheld introduced population."""
    sources, withheld = set(invasion.foundings[name].proportions), invasion.withheld
    if withheld not in sources:
        return route == sources
    if withheld in invasion.natives:
        return route == sources - {withheld} | {"unsampled"}
    siblings = [other for other, founding in invasion.foundings.items() if withheld in founding.proportions]
    stand_ins = [set(invasion.foundings[withheld].proportions)]
    stand_ins += [{f"unsampled bridgehead of {other}"} for other in siblings if other != name]
    return any(route == sources - {withheld} | stand_in for stand_in in stand_ins)


def score_foundings(invasion, genotypes):
    search = search_routes(genotypes, invasion.build_sites_table(), GENERATIONS_PER_YEAR)
    history_probability = tabulate_histories(search)["probability"][0]
    for name in search.invasion.introduced:
        route, estimate = search.invasion.label_route(name), search.invasion.estimates[name]
        step, truth = search.deciding_steps[name], invasion.foundings[name]
        withheld = "none" if invasion.withheld not in truth.proportions else "introduced"
        withheld = "native" if withheld != "none" and invasion.withheld in invasion.natives else withheld
        has_divergence = withheld == "native" and "unsampled" in route
        divergence = invasion.get_divergence() if has_divergence else None
        has_share = len(route) > 1 and set(route) == set(truth.proportions)
        yield {
            "withheld": withheld,
            "is_admixed": len(truth.proportions) > 1,
            "probability": step.compute_route_probability(name, route),
            "history_probability": history_probability,
            "is_correct": is_true_ancestry(invasion, name, set(route)),
            "is_unsampled": "unsampled" in route,
            "covers_severity": covers(estimate.severity, truth.severity),
            "covers_share": covers(estimate.share, truth.proportions[route[0]]) if has_share else None,
            "covers_divergence": covers(step.draw_divergences(name), divergence) if has_divergence else None,
        }


def covers(draws, value):
    return bool(np.quantile(draws, 0.05) <= value <= np.quantile(draws, 0.95))


def print_rate(label, flags, *, at_least=None, at_most=None):
    flags = flags.drop_nulls()
    rate, bound = flags.mean() or 0, at_least or at_most
    is_met = None if bound is None else rate >= at_least if at_least else rate <= at_most
    target = bound and f"{'at least' if at_least else 'at most'} {bound:.0%}"
    print_measurement(label, f"{flags.sum()} of {len(flags)} ({rate:.0%})", target, is_met)


def report_invasions(marker, cases):
    start, is_snps = time.process_time(), marker != "microsatellites"
    rows = [row | {"invasion": index} for index, case in enumerate(cases) for row in score_foundings(*case)]
    table = pl.DataFrame(rows, infer_schema_length=None)
    native, sampled = table.filter(withheld="native"), table.filter(withheld="none")
    is_confident_error = ~native["is_unsampled"] & (native["probability"] >= 0.9)
    print_rate("native withheld: a sampled source at 0.9", is_confident_error, at_most=0.05)
    print_rate("native withheld: unsampled chosen", native["is_unsampled"], at_least=0.95 if is_snps else 0.8)
    print_rate("  where it was the only source", native.filter(is_admixed=False)["is_unsampled"])
    print_rate("  the 90 % interval holds the divergence", native["covers_divergence"])
    print_rate("sources sampled: unsampled chosen", sampled["is_unsampled"], at_most=0.05)
    print_rate("sources sampled: exactly right", sampled["is_correct"], at_least=0.98 if is_snps else 0.92)
    print_rate("  the 90 % interval holds the severity", sampled["covers_severity"])
    print_rate("  the 90 % interval holds the admixture proportion", sampled["covers_share"])
    print_rate("introduced withheld: right as ancestry", table.filter(withheld="introduced")["is_correct"])
    for low, high in ((0, 0.7), (0.7, 0.9), (0.9, 1.01)):
        subset = table.filter(pl.col("probability").is_between(low, high, closed="left"))
        label = f"given {low} to {min(high, 1)} (mean {subset['probability'].mean() or 0:.2f}): right"
        print_rate(label, subset["is_correct"])
    histories = table.group_by("invasion").agg(pl.col("is_correct").all(), pl.col("history_probability").first())
    print_rate(f"whole histories (mean {histories['history_probability'].mean():.2f}): right", histories["is_correct"])
    print_measurement("CPU time of one invasion", f"{(time.process_time() - start) / len(histories):.1f} s")


def build_wasp_genotypes(samples, loci):
    """Return the genotypes of ``samples``, a table of individuals for each site name."""
    codes = pl.concat(samples.values()).select(pl.col(loci).cast(pl.Int64, strict=False).fill_null(0)).to_numpy()
    alleles = np.stack(np.divmod(codes, 1000), axis=2)
    return Genotypes(
        individuals=tuple(map(str, range(len(alleles)))),
        block_indices=np.repeat(np.arange(len(samples)), list(map(len, samples.values()))),
        block_names=tuple(samples),
        loci=tuple(Locus(name=name) for name in loci),
        alleles=np.where(alleles == 0, MISSING, alleles).astype(np.int16),
    )


def report_wasps():
    """Analyse one generation-12 front of each mix, with all mixes sampled and with each withheld in turn."""
    wasps = pl.read_csv(REFERENCE_DIRECTORY / "routes" / "wasps" / "genotypes.csv", infer_schema=False)
    loci, rows = wasps.columns[1:], []
    wasps = wasps.with_columns(front=pl.col("ID").str.extract(r"^G12_(\dP._\d)F_"))
    for choice in range(WASP_FRONT_COUNT):
        natives, fronts = {}, {}
        for mix in WASP_MIXES:
            founders = wasps.filter(pl.col("ID").str.starts_with(f"G0_{mix}"))
            natives[f"mix {mix}"] = founders.sample(WASP_SAMPLE_SIZE, seed=100 + choice)
            names = wasps.filter(pl.col("front").str.starts_with(mix))["front"].unique().sort()
            fronts[f"front {mix}"] = wasps.filter(front=names[choice])
        for withheld in (None, *WASP_MIXES):
            samples = {name: sample for name, sample in natives.items() if name != f"mix {withheld}"} | fronts
            sites = pl.DataFrame(
                {"site": name, "group": name, "first_record": 2000 if name in fronts else None}
                | {"sampled": 2012 if name in fronts else 2000}
                for name in samples
            )
            invasion = search_routes(build_wasp_genotypes(samples, loci), sites, 1).invasion
            for mix in withheld or WASP_MIXES:
                route = invasion.label_route(f"front {mix}")
                rows.append((bool(withheld), "unsampled" in route if withheld else route == (f"mix {mix}",)))
    table = pl.DataFrame(rows, ["is_withheld", "is_correct"], orient="row")
    print_rate("mix sampled: that mix alone", table.filter(is_withheld=False)["is_correct"], at_least=0.8)
    print_rate("mix withheld: unsampled chosen", table.filter("is_withheld")["is_correct"], at_least=0.8)


if __name__ == "__main__":
    if sys.argv[1] == "wasps":
        report_wasps()
    else:
        marker, count, has_artefacts = sys.argv[1], int(sys.argv[2]), "artefacts" in sys.argv
        cases = [simulate_case(marker, index, has_artefacts) for index in range(count)]
        report_invasions(marker, cases)
        for option in filter(sys.argv.__contains__, TRANSFORMS):
            print(f"\n{option}")
            report_invasions(marker, ((invasion, TRANSFORMS[option](snps)) for invasion, snps in cases))
