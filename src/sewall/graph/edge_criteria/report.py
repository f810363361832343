"""Report sections and methods text on the criteria for the number of migration edges."""

import polars as pl

from sewall.graph.edge_criteria.change_points import RESAMPLE_COUNT
from sewall.graph.edge_criteria.criteria import VARIANCE_THRESHOLD, EdgeCriteria
from sewall.graph.edge_criteria.plots import list_criteria_plots
from sewall.report import FigureReference, Section, format_percent


def build_criteria_sections(criteria: EdgeCriteria) -> list[Section]:
    """Return one section per available plot."""
    evanno_table = criteria.evanno.select(
        "m",
        "runs",
        pl.col("mean(Lm)").map_elements("{:,.2f}".format, pl.String).alias("log-likelihood"),
        pl.col("sd(Lm)").round(6).alias("standard deviation"),
        pl.col("L'(m)").alias("gain"),
        pl.col("Deltam").alias("delta m"),
        pl.col("mean(f)").map_elements(lambda value: f"{100 * value:.3f} %", pl.String).alias("variance explained"),
    )
    change_point_table = criteria.tabulate_change_points().select(
        "model", pl.col("change_point").alias("change point"), "df", AIC="aic"
    )
    sections_by_figure = {
        "delta_m": Section(
            "Delta m and the variance explained",
            [
                criteria.explain_undefined_delta_m()
                or "Delta m is high where the gain from one more edge drops most, relative to the standard "
                "deviation between runs. It favours the strongest edges, and can miss weaker ones.",
                FigureReference("delta_m", "Means over the runs, \u00b1 one standard deviation."),
                evanno_table,
            ],
        ),
        "change_points": Section(
            "Change points",
            [
                "AIC compares the first two models with each other, and the last two with each other. The last "
                "two are fitted to the log of the difference from the best log-likelihood, which is another scale.",
                FigureReference("change_points", "Each dot is a run. A dashed line marks the model's change point."),
                change_point_table,
            ],
        ),
        "sizer": Section(
            "SiZer",
            [
                FigureReference(
                    "sizer",
                    "The slope of the smoothed likelihood. Wide bandwidths approach one parabola, which can "
                    "decrease where the likelihood is constant.",
                )
            ],
        ),
    }
    return [sections_by_figure[name] for name in list_criteria_plots(criteria)]


def describe_criteria_methods(criteria: EdgeCriteria) -> str:
    """Return the methods paragraph, with citations."""
    return (
        "Numbers of migration edges were compared by the criteria of Fitak 2021: delta m, the second difference "
        "of the mean log-likelihood over its standard deviation between runs (after Evanno et al. 2005); the "
        f"fewest edges that explain {format_percent(VARIANCE_THRESHOLD)} of the variance in the covariances between "
        "populations (Pickrell and Pritchard 2012); the change points of a piecewise-linear model, with an "
        f"interval from {RESAMPLE_COUNT:,} resamples, and of a bent cable; the first edge that adds under "
        f"{format_percent(criteria.threshold)} to the likelihood in two exponential models; and a SiZer map "
        "(Chaudhuri and Marron 1999; Sonderegger et al. 2009)."
    )
