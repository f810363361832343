"""The result of ``traits abc``."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import polars as pl

from sewall.abc import ChoiceResult, EstimateResult, JointPrior, ModelNaming, PosteriorPredictiveCheck, ReferenceTable
from sewall.core import OutputDirectory, validate_choice
from sewall.report import PlotFunctions, Result
from sewall.report import table as register_table
from sewall.traits.abc_inference.io import TraitObservations

if TYPE_CHECKING:
    from matplotlib.figure import Figure


@dataclass(frozen=True, kw_only=True, eq=False, repr=False)
class TraitAbcResult(Result):
    """Models of a trait compared by simulation, with the estimates and the check of the chosen one.

    The tables are ``models``, ``parameters``, ``priors`` and ``statistics``.

    Attributes
    ----------
    data
        The trees and the tip values as analysed.
    naming
        The models' titles and figure labels.
    model_priors
        The resolved prior distributions, by model name.
    table
        The reference table of simulations.
    choice
        The model choice; None with one model.
    chosen
        The name of the most probable model.
    estimate
        The posterior distributions under the chosen model; None if all its parameters are fixed.
    check
        The posterior predictive check of the chosen model.
    notes
        Messages on the input and on the models' assumptions.
    """

    data: TraitObservations
    naming: ModelNaming
    model_priors: dict[str, JointPrior]
    table: ReferenceTable
    choice: ChoiceResult | None
    chosen: str
    estimate: EstimateResult | None
    check: PosteriorPredictiveCheck
    notes: list[str]

    @property
    @register_table("models")
    def models(self) -> pl.DataFrame:
        """Each model's posterior probability, in descending order."""
        probabilities = self.choice.choices[0].probabilities if self.choice else {self.chosen: 1.0}
        rows = [(name, probabilities[name], title) for name, title in self.naming.titles.items()]
        table = pl.DataFrame(rows, ["model", "probability", "meaning"], orient="row")
        return table.sort("probability", descending=True, maintain_order=True)

    @property
    def parameters(self) -> pl.DataFrame | None:
        """Summaries of the posterior distributions under the chosen model."""
        return self.estimate.parameters if self.estimate else None

    @property
    @register_table("priors")
    def priors(self) -> pl.DataFrame:
        """Each model's prior distributions and derived parameters."""
        rows = []
        for model, priors in self.model_priors.items():
            rows += [(model, name, str(prior)) for name, prior in priors.distributions.items()]
            rows += [(model, name, expression.text) for name, expression in priors.derived.items()]
        return pl.DataFrame(rows, ["model", "parameter", "prior"], orient="row")

    @property
    @register_table("statistics")
    def statistics(self) -> pl.DataFrame:
        """The summary statistics of the observed data."""
        return pl.DataFrame({"statistic": self.table.manifest.statistics, "value": self.table.manifest.observed})

    def plot(self, name: str = "parameters") -> Figure:
        """Draw the figure ``name`` of ``plots()``; by default, the prior and posterior distributions."""
        validate_choice("figure", name, self.plots())
        return self.plots()[name]()

    @property
    def _stages(self) -> list[Result]:
        """The results whose tables, figures and fields are included in this one."""
        return [stage for stage in (self.choice, self.estimate, self.check) if stage]

    def plots(self) -> PlotFunctions:
        return {name: plot for stage in self._stages for name, plot in stage.plots().items()}

    def tables(self) -> dict[str, pl.DataFrame]:
        return {name: table for stage in self._stages for name, table in stage.tables().items()} | super().tables()

    def to_dict(self) -> dict[str, Any]:
        stage_fields = {name: value for stage in self._stages for name, value in stage.to_dict().items()}
        return stage_fields | {
            "headline": self.summary()[0],
            "chosen": self.chosen,
            "rows": self.table.row_count,
            "notes": self.notes,
        }

    def publish(self, output: OutputDirectory, *, report: bool) -> None:
        self.table.save(output)
        super().publish(output, report=report)
