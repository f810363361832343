"""The command ``sewall structure``."""

from typing import Unpack

import numpy as np

from sewall.core import (
    InputError,
    NameList,
    PathLike,
    Workers,
    command,
    compute_fingerprint,
    log_message,
    open_run,
    parse_names,
    validate_integer_range,
    validate_limit,
)
from sewall.data import Genotypes, Snps, drop_loci
from sewall.formats import (
    MAX_INDIVIDUAL_COUNT,
    ColumnAssignments,
    InputOptions,
    TableLike,
    compute_input_checksums,
    describe_reading,
    parse_input_options,
    read_genotypes,
    reject_polyploids,
    resolve_sites,
)
from sewall.structure.admixture.model_selection import MAX_K
from sewall.structure.differentiation import DEFAULT_PERMUTATION_COUNT, MAX_PERMUTATIONS
from sewall.structure.io import read_sample_metadata, read_site_table
from sewall.structure.pipeline import analyse_structure
from sewall.structure.results import StructureResult
from sewall.structure.site_counts import SiteCounts
from sewall.structure.small_sites import drop_single_individual_sites

_DEFAULT_MAX_K_RANGE = 5, 10


@command()
def run(
    genotypes: PathLike | Genotypes | Snps,
    *,
    samples: TableLike | None = None,
    sites: TableLike | None = None,
    exclude_loci: NameList | None = None,
    keep_relatives: bool = False,
    max_k: int | None = None,
    k: int | None = None,
    permutations: int = DEFAULT_PERMUTATION_COUNT,
    rarefy: int | None = None,
    sites_columns: ColumnAssignments | None = None,
    sites_sheet: str | None = None,
    seed: int | None = None,
    threads: int | None = None,
    out: PathLike | None = None,
    force: bool = False,
    report: bool = True,
    **options: Unpack[InputOptions],
) -> StructureResult:
    """Find which sites form genetic groups, with their diversity, FST and ancestry.

    Parameters
    ----------
    genotypes
        A genotype file, such as Genepop, STRUCTURE, VCF, PLINK, EIGENSTRAT or sync, or FASTA files in a directory.
        In Python, also the result of ``formats.read_genotypes``.
    sites
        A table with the column ``site``, and ``latitude`` and ``longitude`` for isolation by distance, or ``group`` for
        the AMOVA. By default, these columns of the sample table.
    keep_relatives
        Use duplicates and close relatives like all other individuals. They are still listed.
    max_k
        The largest number of ancestral clusters to try. By default the number of sites plus one, within 5 to 10.
    k
        Fit only this number of clusters.
    permutations
        The number of permutations in each test: of pairs of sites, Hardy-Weinberg proportions, AMOVA and Mantel.
    rarefy
        The rarefaction size for allelic richness, in gene copies. By default the smallest number called at any locus
        and site.
    sites_columns
        The columns of the sites table, if their names are not recognised, such as ``site=Locality,latitude=Y``.
    sites_sheet
        The sheet of a workbook that holds the sites table.
    """
    options = parse_input_options(options)
    with open_run("structure", seed=seed, threads=threads, out=out, force=force, report=report) as context:
        validate_integer_range("The number of permutations", permutations, 0, MAX_PERMUTATIONS)
        data, site_counts, notes = _load_site_counts(genotypes, samples, exclude_loci, options, context.workers)
        cluster_counts = _resolve_cluster_counts(site_counts, k, max_k)
        content = _compute_fingerprints(site_counts)
        if sites is None:
            metadata = read_sample_metadata(samples, data, options, site_counts)
        else:
            metadata = read_site_table(sites, site_counts.sites, sites_sheet, sites_columns)
            content["site_table"] = compute_fingerprint(metadata.coordinates, metadata.groups)
        for note in (notes := notes + metadata.notes):
            log_message(note)
        context.start(
            settings={
                "exclude_loci": parse_names(exclude_loci),
                "k": cluster_counts,
                "permutations": permutations,
                "rarefy": rarefy,
                **({"keep_relatives": True} if keep_relatives else {}),
                **options,
            },
            inputs=compute_input_checksums(genotypes, samples, sites),
            content=content,
        )
        result = analyse_structure(
            site_counts,
            metadata,
            context,
            cluster_counts=cluster_counts,
            permutation_count=permutations,
            rarefy=rarefy,
            keep_relatives=keep_relatives,
            notes=notes,
        )
        return context.publish(result)


def _compute_fingerprints(site_counts: SiteCounts) -> dict[str, str]:
    """Return the fingerprints of the parsed input, by stored key."""
    content = {
        "genotypes": compute_fingerprint(site_counts.calls.dosage),
        "sites": compute_fingerprint(site_counts.sites, site_counts.site_indices),
    }
    return content | ({"pools": compute_fingerprint(site_counts.counts.copies)} if site_counts.is_pooled else {})


def _load_site_counts(
    source: PathLike | Genotypes | Snps,
    samples: TableLike | None,
    exclude_loci: NameList | None,
    options: InputOptions,
    workers: Workers,
) -> tuple[Genotypes | Snps, SiteCounts, list[str]]:
    """Read and count the genotypes; return them, the counts, and notes on what was excluded."""
    listed_genotypes = read_genotypes(source, samples=samples, **options)
    all_genotypes, sites = drop_single_individual_sites(
        listed_genotypes, resolve_sites(listed_genotypes, samples, options)
    )
    genotypes = drop_loci(all_genotypes, exclude_loci)
    reject_polyploids(genotypes, "heterozygosity, FST and ancestry are estimated for diploids and haploids")
    validate_limit(genotypes.source, len(genotypes.individuals), MAX_INDIVIDUAL_COUNT, "individuals")
    site_counts = SiteCounts.from_genotypes(genotypes, sites, workers)
    if not len(site_counts.find_variable_loci()):
        raise InputError(f"{genotypes.source}: no locus varies, so there is no structure to find. Check the file.")
    notes = [*describe_reading(all_genotypes), *site_counts.notes]
    if site_counts.is_pooled:
        notes.append("Pools have no individual genotypes, so there are no tests, FIS, ordination or ancestry.")
    return genotypes, site_counts, notes


def _resolve_cluster_counts(site_counts: SiteCounts, k: int | None, max_k: int | None) -> list[int]:
    """Return the values of K to fit, in increasing order; none for pools."""
    if k is not None and max_k is not None:
        raise InputError(f"Both --k ({k}) and --max-k ({max_k}) are given. The first fixes K, so remove one.")
    if site_counts.is_pooled:
        if k is not None or max_k is not None:
            raise InputError("Ancestry needs the genotypes of individuals, but these data are pools. Give no K.")
        return []
    k_limit = min(MAX_K, len(site_counts.individuals))
    if k is not None:
        validate_integer_range("K", k, 1, k_limit)
        return [k]
    default_max_k = min(int(np.clip(len(site_counts.sites) + 1, *_DEFAULT_MAX_K_RANGE)), k_limit)
    validate_integer_range("The largest K", largest_k := default_max_k if max_k is None else max_k, 1, k_limit)
    return list(range(1, largest_k + 1))
