"""Previews of a form's input files, read by the same readers as the run.

A preview's parameters are named after the form fields that it needs. It yields text, tables and figures until a
reader raises an error. ``**options`` receives the form's input options, and ``run_settings`` the settings that the run
would record, if it is valid.
"""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any, Literal, Unpack

import numpy as np
import polars as pl

import sewall
from sewall.abc import open_source
from sewall.core import RESULT_FILE, Workers, format_count, format_list, parse_names, read_json
from sewall.data import Genotypes, Snps, drop_loci
from sewall.formats import (
    InputOptions,
    describe_reading,
    parse_input_options,
    read_genotypes,
    read_trees,
    resolve_sites,
    stream_counts,
)
from sewall.graph import read_runs
from sewall.report import format_percent, render_figure
from sewall.routes import RoutesConfig, Site, read_site_rows, select_sites
from sewall.selection import match_design
from sewall.traits import (
    TraitType,
    is_discrete_trait,
    match_character,
    match_traits,
    read_observations,
    read_series_records,
    read_trait_table,
    resolve_formula,
)

PreviewBlock = str | pl.DataFrame | bytes  # bytes are an SVG image

_MAX_SCENARIO_PLOT_COUNT = 12


def preview_genotypes(
    genotypes: Path, samples: Path | None, exclude_loci: str | None, **options: Unpack[InputOptions]
) -> Iterator[PreviewBlock]:
    """Summarise the individuals, loci and sites."""
    data = read_genotypes(genotypes, samples=samples, **options)
    yield from _preview_individuals(drop_loci(data, exclude_loci), resolve_sites(data, samples, options), samples)
    yield from describe_reading(data)


def preview_invasion(
    genotypes: Path,
    samples: Path | None,
    sites: Path | None,
    settings: Path | None,
    exclude_loci: str | None,
    sites_columns: str | None = None,
    sites_sheet: str | None = None,
    **options: Unpack[InputOptions],
) -> Iterator[PreviewBlock]:
    """Summarise the genotypes, and list the native and introduced sites."""
    config = RoutesConfig.read(settings)
    site_table: dict[str, Site] = {}
    if sites:
        site_rows = read_site_rows(sites, sites_sheet, sites_columns)
        data, individual_sites, site_table, _ = select_sites(
            genotypes, site_rows, samples, config, parse_input_options(options)
        )
    else:
        data = read_genotypes(genotypes, pools=config.pools, samples=samples, **options)
        individual_sites = resolve_sites(data, samples, options)
    yield from _preview_individuals(drop_loci(data, exclude_loci), individual_sites, samples)
    yield from describe_reading(data)
    if site_table:
        yield f"Native: {format_list(name for name, site in site_table.items() if not site.first_record)}."
        yield f"Introduced: {format_list(name for name, site in site_table.items() if site.first_record)}."


def _preview_individuals(
    data: Genotypes | Snps, individual_sites: list[str], samples: Path | None
) -> Iterator[PreviewBlock]:
    """Yield the counts of individuals and loci, and the fraction of missing genotypes at each site."""
    if isinstance(data, Snps):
        loci, call_rates = format_count(len(data.loci), "SNP"), (data.called_counts > 0).mean(axis=0)
    else:
        loci = format_list(
            format_count(count, marker) for marker, count in Counter(locus.marker for locus in data.loci).items()
        )
        call_rates = (data.alleles >= 0).any(axis=2).mean(axis=1)
    unit = "pool" if isinstance(data, Snps) and data.pool_sizes is not None else "individual"
    missing_percent = format_percent(1 - call_rates.mean())
    yield f"{format_count(len(data.individuals), unit)} and {loci}; {missing_percent} of genotypes are missing."
    sites = np.array(individual_sites)
    rows = [
        (site, count, format_percent(1 - call_rates[sites == site].mean()))
        for site, count in Counter(sites.tolist()).items()
    ]
    yield f"{format_count(len(rows), 'site')}, from the {'sample table' if samples else 'file itself'}."
    yield pl.DataFrame(rows, ["site", f"{unit}s", "missing"], orient="row")


def preview_study(
    study: Path,
    samples: Path | None,
    exclude_loci: str | None,
    run_settings: Mapping[str, Any],
    statistics: str | None = None,
    **options: Unpack[InputOptions],
) -> Iterator[PreviewBlock]:
    """Describe a study as the method of its run reads it, and plot its scenarios."""
    method: Literal["spectrum"] | None = "spectrum" if run_settings.get("method") == "spectrum" else None
    result = sewall.scenarios.stats(
        study, method=method, samples=samples, exclude_loci=exclude_loci, statistics=statistics, **options
    )
    yield result.study.describe()
    yield from result.study.notes
    for scenario in result.study.scenarios[:_MAX_SCENARIO_PLOT_COUNT]:
        yield render_figure(result.plot_scenario(scenario.name))["svg"]
    if len(result.study.scenarios) > _MAX_SCENARIO_PLOT_COUNT:
        yield "The report will draw the other scenarios too."
    yield result.study.tabulate_samples()


def preview_project(project: Path) -> Iterator[PreviewBlock]:
    """Describe a DIYABC project, and plot its scenarios."""
    return preview_study(project, None, None, {})


def preview_run(run: Path) -> Iterator[PreviewBlock]:
    """Give the command and the answer of a finished run."""
    match read_json(run / RESULT_FILE):
        case {"command": command, **fields}:
            yield f"A run of 'sewall {command}'. {fields.get('headline', '')}".strip()


def preview_table(table: Path, observed: Path | None, statistics: str | None) -> Iterator[PreviewBlock]:
    """Summarise a reference table."""
    source = open_source(table, observed, statistics)
    data_sets = format_count(source.count_selected_rows(), "simulated data set")
    yield f"{data_sets} and {format_count(len(source.statistics), 'statistic')}."
    yield f"{format_count(len(source.scenarios), 'scenario')}: {format_list(source.scenarios)}."


def preview_populations(
    counts: Path,
    samples: Path | None,
    populations: str | None,
    exclude_loci: str | None,
    block: int | None,
    maf: float,
    min_call_rate: float,
    f2_errors: Path | None = None,
    **options: Unpack[InputOptions],
) -> Iterator[PreviewBlock]:
    """Summarise the loci, blocks and populations for a population graph."""
    if f2_errors:
        yield "The f2 matrix and its errors are read when the run starts."
        return
    filters: dict[str, Any] = {"exclude_loci": exclude_loci, "block": block, "maf": maf, "min_call_rate": min_call_rate}
    blocks = sewall.graph.read_blocks(counts, samples=samples, populations=populations, **filters, **options)
    loci = format_count(blocks.locus_count, "locus", "loci")
    yield f"{loci}, in {format_count(len(blocks.f2), 'block')} of {blocks.block_size:,}."
    yield f"{format_count(len(blocks.populations), 'population')}: {format_list(blocks.populations, max_count=200)}."
    yield from blocks.notes


def preview_treemix_runs(folder: Path) -> Iterator[PreviewBlock]:
    """Count the usable TreeMix runs at each number of migration edges."""
    runs, notes = read_runs(folder)
    run_counts = Counter(run.end.edge_count for run in runs if run.end)
    yield f"{format_count(len(runs), 'run')}, of which {run_counts.total():,} can be used."
    yield from notes
    yield pl.DataFrame(sorted(run_counts.items()), ["edges", "runs"], orient="row")


def preview_experiment(
    counts: Path,
    design: Path | None,
    design_columns: str | None = None,
    design_sheet: str | None = None,
    haploid: bool | None = None,
    replicates: str | None = None,
    exclude_samples: str | None = None,
) -> Iterator[PreviewBlock]:
    """Summarise the first chunk of counts, and match its samples to the design."""
    first_chunk = next(stream_counts(counts, Workers()))
    sample_count, coverage = first_chunk.carried.shape[1], first_chunk.coverage.sum(axis=0) / max(len(first_chunk), 1)
    yield (
        f"{format_count(sample_count, 'sample')}, with a mean coverage of {coverage.mean():.0f} at the first "
        f"{len(first_chunk):,} SNPs."
    )
    if design:
        options: dict[str, Any] = {"design_columns": design_columns, "design_sheet": design_sheet, "haploid": haploid}
        # The order is trusted here, so that the table also shows beside the error of an order that the data contradict.
        match = match_design(
            counts, design, replicates=replicates, exclude_samples=exclude_samples, trust_order=True, **options
        )
        yield from match.notes
        if match.is_matched_by_position:
            yield "The counts name no samples, so the design's rows are matched to their columns by position:"
        yield match.table.rename({"column": "column of counts"})


def preview_tips(
    tree: Path,
    traits: Path | None,
    trait: str | None,
    species: str | None,
    standard_error: str | None,
    log: bool,
    sheet: str | None = None,
    trait_type: TraitType = "auto",
    formula: str | None = None,
) -> Iterator[PreviewBlock]:
    """Summarise a tree and the trait values of its tips."""
    first_tree, *other_trees = read_trees(tree)
    suffix = f", and {len(other_trees):,} more trees" if other_trees else ""
    yield f"A tree of {format_count(len(first_tree.tip_names), 'tip')}{suffix}."
    if traits:
        table = read_trait_table(traits, trait, species, sheet)
        trait, transform, _ = resolve_formula(table, formula, trait, None, log, [species, standard_error])
        if is_discrete_trait(table, trait, trait_type, [], ["a transformation"] * bool(transform)):
            character = match_character(first_tree, table, trait, species)
            yield f"{len(character.tree.tip_names):,} of them have a state of {trait}: {format_list(character.states)}."
            yield from character.all_notes
            return
        data = match_traits(
            first_tree, table, trait=trait, transform=transform, species=species, standard_error=standard_error
        )
        value_range = f"from {data.values.min():.3g} to {data.values.max():.3g}"
        yield f"{len(data.values):,} of them have a value of {data.trait}, {value_range}."
        yield from data.all_notes


def preview_tips_or_clades(
    tree: Path,
    traits: Path | None,
    trait: str | None,
    species: str | None,
    standard_error: str | None,
    log: bool,
    richness: str | None,
    variance: str | None,
    sheet: str | None = None,
) -> Iterator[PreviewBlock]:
    """Summarise a tree whose tips may be incompletely sampled clades."""
    yield from preview_tips(tree, None, trait, species, standard_error, log)
    if traits:
        columns = {"species": species, "standard_error": standard_error, "richness": richness, "variance": variance}
        data = read_observations(
            read_trees(tree), read_trait_table(traits, trait, species, sheet), trait=trait, log=log, **columns
        )
        yield data.describe_data()
        yield from data.notes


def preview_series(
    table: Path,
    time: str | None,
    population_column: str | None,
    trait: str | None,
    standard_error: str | None,
    populations: str | None,
    method: str,
    sheet: str | None = None,
) -> Iterator[PreviewBlock]:
    """Summarise a trait time series by population."""
    records = read_series_records(
        table,
        sheet=sheet,
        time=time,
        population=population_column,
        trait=trait,
        standard_error=standard_error,
        populations=parse_names(populations),
        require_time=method != "bimodal",
    )
    yield f"{format_count(len(records.rows), 'value')} of {records.trait}, by {records.time_label}."
    yield from records.notes
    yield records.rows.group_by("population", maintain_order=True).agg(values=pl.len(), times=pl.col("time").n_unique())


PREVIEWS: dict[str, Callable[..., Iterator[PreviewBlock]]] = {
    "genotypes": preview_genotypes,
    "invasion": preview_invasion,
    "study": preview_study,
    "project": preview_project,
    "run": preview_run,
    "table": preview_table,
    "populations": preview_populations,
    "treemix_runs": preview_treemix_runs,
    "experiment": preview_experiment,
    "tips": preview_tips,
    "tips_or_clades": preview_tips_or_clades,
    "series": preview_series,
}
