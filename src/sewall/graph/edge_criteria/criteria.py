"""The criteria of Fitak (2021) for the number of migration edges, m, from the likelihoods of repeated runs."""

from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np
import polars as pl

from sewall.core import Floats, format_list
from sewall.graph.edge_criteria.change_points import ChangePoint, fit_change_points
from sewall.graph.edge_criteria.curve import LikelihoodCurve
from sewall.graph.edge_criteria.sizer import SizerMap
from sewall.report import format_percent

VARIANCE_THRESHOLD = 0.998
_PRINTED_DIGITS = 6  # significant digits of TreeMix's log-likelihoods
_AGGREGATIONS = {"mean": "mean", "sd": "std", "min": "min", "max": "max"}


def compute_variance_explained(observed: Floats, model: Floats) -> float:
    """Return the fraction of the variance of the off-diagonal entries of ``observed`` that ``model`` explains.

    TreeMix and OptM also include one diagonal entry, which usually increases the fraction slightly. The result is NaN
    if all off-diagonal entries of ``observed`` are equal.
    """
    pairs = np.triu_indices(len(observed), 1)
    total_variance = observed[pairs].var()
    return float(1 - (observed - model)[pairs].var() / total_variance) if total_variance > 0 else float("nan")


class CriterionChoice(NamedTuple):
    """The edge count that one criterion selects, or None, with an explanation."""

    edge_count: float | None
    note: str


@dataclass(frozen=True, kw_only=True, eq=False)
class EdgeCriteria:
    """All criteria for one set of runs. An undefined criterion has no choice, and a note with the reason."""

    curve: LikelihoodCurve
    evanno: pl.DataFrame  # one row per m, with OptM's columns
    change_points: list[ChangePoint]
    sizer: SizerMap | None
    threshold: float

    @classmethod
    def from_points(cls, points: pl.DataFrame, *, seed: int, threshold: float = 0.05) -> Self:
        """Evaluate the criteria.

        Parameters
        ----------
        points
            One row per fit, with the columns ``edges``, ``log_likelihood`` and ``variance_explained`` (null if
            unknown).
        seed, threshold
            Passed to ``fit_change_points``.
        """
        points = points.select(
            pl.col("edges").cast(pl.Int64),
            pl.col("log_likelihood", "variance_explained").cast(pl.Float64).fill_nan(None),
        ).filter(pl.col("log_likelihood").is_finite())
        curve = LikelihoodCurve.from_runs(points["edges"].to_numpy(), points["log_likelihood"].to_numpy())
        return cls(
            curve=curve,
            evanno=_build_evanno_table(points),
            change_points=fit_change_points(curve, seed=seed, threshold=threshold),
            sizer=SizerMap.from_curve(curve) if len(curve.x) > 2 else None,
            threshold=threshold,
        )

    @property
    def delta_m_choice(self) -> int | None:
        """The edge count with the largest delta m, or None if delta m is undefined."""
        return next(iter(self.rank_by_delta_m()), None)

    @property
    def variance_choice(self) -> int | None:
        """The minimum edge count that explains 99.8 % of the variance, or None."""
        return next(iter(self.evanno.filter(pl.col("mean(f)") >= VARIANCE_THRESHOLD)["m"]), None)

    def rank_by_delta_m(self) -> list[int]:
        """Return the edge counts by decreasing delta m, or an empty list if delta m is undefined."""
        if self.explain_undefined_delta_m():
            return []
        return self.evanno.drop_nulls("Deltam").sort(-pl.col("Deltam"), "m")["m"].to_list()

    def explain_undefined_delta_m(self) -> str:
        """Return the reason why delta m makes no choice, or an empty string if it makes one.

        One interior m with undefined delta m prevents a choice, because it could be the maximum.
        """
        levels, interior = self.evanno["m"].to_list(), self.evanno[1:-1]
        if len(levels) < 3:
            verb = "is" if len(levels) == 1 else "are"
            return f"Delta m needs at least 3 values of m, but there {verb} {len(levels)}."
        if invalid := sorted(set(range(levels[0], levels[-1])) - set(levels)):
            return f"Delta m compares consecutive values of m, but there is no run at m = {format_list(invalid)}."
        if invalid := interior.filter(pl.col("runs") < 2)["m"].to_list():
            return f"Delta m needs at least 2 runs at each m, but there is only one at m = {format_list(invalid)}."
        if invalid := interior.filter(pl.col("Deltam").is_null())["m"].to_list():
            return (
                f"Delta m divides by the standard deviation between runs, but at m = {format_list(invalid)} they have "
                "zero variance, up to rounding. Runs on the same data and block size usually agree; bootstrap "
                "replicates differ."
            )
        return "" if interior["Deltam"].max() else "The likelihood follows a straight line, so delta m is 0 at every m."

    def _choose_by_delta_m(self) -> CriterionChoice:
        if self.delta_m_choice is None:
            return CriterionChoice(None, self.explain_undefined_delta_m())
        (peak,), (min_edges, max_edges) = self.evanno.filter(m=self.delta_m_choice)["Deltam"], self.curve.x[[0, -1]]
        return CriterionChoice(
            self.delta_m_choice, f"Delta m peaks at {peak:,.3f}. It cannot choose {min_edges:g} or {max_edges:g}."
        )

    def _choose_by_variance(self) -> CriterionChoice:
        variance_by_edges = dict(self.evanno.select("m", "mean(f)").drop_nulls().rows())
        if not variance_by_edges:
            return CriterionChoice(None, "The variance explained is not known.")
        if (edge_count := self.variance_choice) is None:
            return CriterionChoice(
                None, f"It is never reached: the maximum explained is {100 * max(variance_by_edges.values()):.3f} %."
            )
        note = f"{100 * variance_by_edges[edge_count]:.3f} % of the variance is explained."
        if edge_count and edge_count - 1 not in variance_by_edges:
            note += f" It is not known at m = {edge_count - 1}."
        return CriterionChoice(edge_count, note)

    def _choose_by_sizer(self) -> CriterionChoice:
        if self.sizer is None:
            return CriterionChoice(None, "It needs at least 3 values of m.")
        if not len(plateau_starts := self.sizer.find_plateau_starts()):
            return CriterionChoice(None, "The increase ends at no bandwidth.")
        lowest, highest = plateau_starts.min(), plateau_starts.max()
        note = f"The median end of the increase, which ranges from {lowest:g} to {highest:g} over the bandwidths."
        return CriterionChoice(float(np.median(plateau_starts)), note)

    def tabulate_choices(self) -> pl.DataFrame:
        """Return one row per ``criterion``, with its number of ``edges`` and a ``note``."""
        rows = [
            ("delta m", *self._choose_by_delta_m()),
            (f"{format_percent(VARIANCE_THRESHOLD)} rule", *self._choose_by_variance()),
            *((fit.model, fit.edge_count, fit.note) for fit in self.change_points),
            ("SiZer", *self._choose_by_sizer()),
        ]
        return pl.DataFrame(rows, schema={"criterion": str, "edges": float, "note": str}, orient="row")

    def tabulate_change_points(self) -> pl.DataFrame:
        """Return one row per threshold model, with its change point, AIC and parameters."""
        numeric_columns = "change_point", "low", "high", "aic", "a", "b", "g", "b0", "b1", "b2"
        rows = [
            (fit.model, fit.df, fit.edge_count, *fit.interval, fit.aic, *map(fit.parameters.get, numeric_columns[4:]))
            for fit in self.change_points
        ]
        return pl.DataFrame(
            rows, schema={"model": str, "df": int, **dict.fromkeys(numeric_columns, float)}, orient="row"
        )

    def build_tables(self) -> dict[str, pl.DataFrame]:
        """Return the output tables by file stem."""
        tables = {"evanno": self.evanno, "change_points": self.tabulate_change_points()}
        return tables | ({"sizer": self.sizer.to_frame()} if self.sizer else {})

    def to_dict(self) -> dict[str, Any]:
        """Return the criteria's entries of ``result.json``."""
        return {
            "delta_m_edges": self.delta_m_choice,
            "variance_edges": self.variance_choice,
            "criteria": self.tabulate_choices().to_dicts(),
        }


def _build_evanno_table(points: pl.DataFrame) -> pl.DataFrame:
    """Build OptM's table. Differences are taken between means, because runs at different m need not be paired."""
    log_likelihood, explained, m = pl.col("log_likelihood"), pl.col("variance_explained"), pl.col("m")
    table = points.group_by(m="edges").agg(
        pl.len().cast(pl.Int64).alias("runs"),
        *(getattr(log_likelihood, aggregation)().alias(f"{name}(Lm)") for name, aggregation in _AGGREGATIONS.items()),
        explained.mean().alias("mean(f)"),
        explained.std().alias("sd(f)"),
    )

    def compute_difference(name: str) -> pl.Expr:
        return pl.when(m.diff() == 1).then(pl.col(name).diff())

    def build_bounded_columns(name: str, value: pl.Expr, deviation: pl.Expr) -> dict[str, pl.Expr]:
        return {name: value, f"sd{name}": deviation, f"min{name}": value - deviation, f"max{name}": value + deviation}

    last_digit = 10 ** (pl.col("mean(Lm)").abs().clip(1).log10().floor() + 1 - _PRINTED_DIGITS)
    is_variable = pl.col("max(Lm)") - pl.col("min(Lm)") > 1.5 * last_digit
    first_difference = compute_difference("mean(Lm)"), compute_difference("sd(Lm)").abs()
    second_difference = compute_difference("L'(m)").shift(-1).abs(), compute_difference("sdL'(m)").shift(-1).abs()
    table = (
        table.sort("m")
        .with_columns(**build_bounded_columns("L'(m)", *first_difference))
        .with_columns(**build_bounded_columns("L''(m)", *second_difference))
        .with_columns(Deltam=pl.when(is_variable).then(pl.col("L''(m)") / pl.col("sd(Lm)")))
    )
    return table.select(pl.exclude("mean(f)", "sd(f)"), "mean(f)", "sd(f)")
