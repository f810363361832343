"""The summary and the report page of a simulated radiation."""

import polars as pl

from sewall.core import format_count
from sewall.report import Block, FigureReference, Page, Section, build_result_page, summarise_result
from sewall.traits.caveats import RECONSTRUCTION_NOTE
from sewall.traits.simulation.results import RadiationResult

_MIGRATION_DESCRIPTIONS = {
    "plateau": "Migration started at m0, stayed for any plateau, and then decayed exponentially.",
    "differentiation": "Migration started at m0 and decayed exponentially with time and the distance of the optima.",
    "none": "There was no migration, but epochs lasted as long as with it.",
}


@summarise_result.register
def _summarise_radiation(result: RadiationResult) -> list[str]:
    config, last_epoch = result.config, result.epochs.row(-1, named=True)
    error_clause = (
        "" if last_epoch["standard_error"] is None else f" (standard error {last_epoch['standard_error']:.2g})"
    )
    lines = [
        f"Simulated {format_count(config.epochs, 'epoch')} of speciation, ending in {last_epoch['subpopulations']:,} "
        f"subpopulations at time {last_epoch['time']:.4g}, in {format_count(result.replicates, 'replicate')}.",
        f"Their disparity is {last_epoch['simulated']:.4g}{error_clause}; "
        f"its exact expectation is {last_epoch['expected']:.4g}.",
    ]
    early_row = result.disparity.row(max(config.steps // 10, 1), named=True)
    if config.migration != "none" and early_row["without_migration"] > 0:
        reduction = 1 - early_row["expected"] / early_row["without_migration"]
        lines += [
            f"At time {early_row['time']:.3g}, migration lowers the expected disparity by {100 * reduction:.0f} %."
        ]
    if (limit := result.disparity_limit) is not None:
        lines += [f"As the niches fill, the expected disparity tends to {limit:.4g}."]
    tree_clause = ", and tree.nwk with traits.csv for 'sewall traits fit'" * (config.epochs > 2)
    return [*lines, f"series.csv is ready for 'sewall traits series'{tree_clause}."]


@build_result_page.register
def _build_radiation_page(result: RadiationResult) -> Page:
    headline, *details = result.summary()
    last_row = result.first_epoch.row(-1, named=True)
    moments = {"mean of z1": "z1", "mean of z2": "z2", "variance": "variance", "covariance": "covariance"}
    at_speciation = pl.DataFrame(
        {"at_speciation": list(moments)}
        | {prefix: [last_row[f"{prefix}_{name}"] for name in moments.values()] for prefix in ("expected", "simulated")}
    )
    paths_caption = "One replicate, and the exact mean with the band that contains 95 % of the replicates."
    disparity_caption = "The variance among the extant subpopulations. The band contains 95 % of the replicates."
    radiation_blocks: list[Block] = [
        FigureReference("radiation", "Every subpopulation of the first replicate, and the migration rate.")
    ]
    sections = [
        Section("The first epoch", [FigureReference("paths", paths_caption), at_speciation]),
        *[Section("All epochs", radiation_blocks)] * (result.config.epochs > 1),
        Section("Disparity", [FigureReference("disparity", disparity_caption), result.epochs]),
    ]
    config = result.config
    methods = (
        "Each species was two subpopulations whose means followed Ornstein-Uhlenbeck processes "
        f"(alpha = {config.alpha:g}, sigma2 = {config.sigma2:g}) toward {config.optima.replace('_', '-')} optima. "
        f"{_MIGRATION_DESCRIPTIONS[config.migration]} When it fell from {config.m0:g} to {config.threshold:g}, "
        "each subpopulation became "
        f"a species. Paths were drawn from the exact transition distributions. {RECONSTRUCTION_NOTE}"
    )
    return Page(title="Selection with migration", answer=headline, details=details, sections=sections, methods=methods)
