"""The final history of the likelihood method: its parameters, its residuals and its Demes graph."""

import functools
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from sewall.core import FileContent, Floats, create_generator
from sewall.data import Expression
from sewall.routes.config import RoutesConfig
from sewall.routes.demography import DemographyBuilder
from sewall.routes.estimates import Residual
from sewall.routes.invasion import Invasion
from sewall.routes.likelihood.step import StepEvaluator
from sewall.routes.native_tree import NativeTree
from sewall.routes.site_data import SiteData
from sewall.scenarios import Document, format_yaml, make_identifiers

_HISTORY_FILE = "history.yaml"
_MIN_NATIVE_DRIFT = 0.002
_QUANTILES = {"median": 0.5, "q05": 0.05, "q95": 0.95, "q025": 0.025, "q975": 0.975, "q25": 0.25, "q75": 0.75}
_DESCRIPTION = (
    "The invasion at the posterior medians of its drift and admixture proportions. The data determine only ratios of "
    "times to sizes, so the scale, the lags and the bottlenecks' durations are the medians of their priors"
)


@dataclass(frozen=True, eq=False)
class LikelihoodFit:
    """The accepted ``invasion`` with the estimates of its foundings. It needs no simulation."""

    site_data: SiteData
    tree: NativeTree
    config: RoutesConfig
    invasion: Invasion

    def _create_builder(self) -> DemographyBuilder:
        """Return a builder without gene flow among the native groups, which this method does not estimate."""
        return DemographyBuilder(self.site_data, replace(self.tree, inflows={}), self.config)

    @functools.cached_property
    def posterior_sample(self) -> dict[str, Floats]:
        """The posterior draws of each parameter, by name."""
        return self._create_builder().collect_draws(self.invasion)

    @property
    def parameters(self) -> pl.DataFrame:
        return pl.DataFrame(
            {"parameter": name, "mean": float(draws.mean())}
            | {column: float(np.quantile(draws, level)) for column, level in _QUANTILES.items()}
            | {"sd": float(draws.std())}
            for name, draws in self.posterior_sample.items()
        )

    @functools.cached_property
    def residuals(self) -> pl.DataFrame:
        """The statistics of each founding, with their fitted means."""
        rows = [residual for name in self.invasion.introduced for residual in self.invasion.estimates[name].residuals]
        return pl.DataFrame(rows, Residual._fields, orient="row")

    @property
    def outlying_statistics(self) -> list[str]:
        return self.residuals.filter("outlying")["statistic"].to_list()

    def to_dict(self) -> dict[str, Any]:
        outliers = self.outlying_statistics
        return {"check": {"statistics": len(self.residuals), "passes": not outliers, "outlying_statistics": outliers}}

    def iter_files(self) -> Iterator[tuple[str, FileContent]]:
        yield _HISTORY_FILE, self.to_demes().encode()

    def to_demes(self) -> str:
        """Return the history as Demes YAML, which msprime and other simulators read."""
        builder, populations = self._create_builder(), self.invasion.populations
        templates = builder.build_demes(self.invasion, populations, ())
        values = self._select_values(builder)
        identifiers = dict(zip(templates, make_identifiers(list(templates)), strict=True))

        def evaluate(text: str) -> float:
            return round(float(Expression.parse(text).evaluate(values, 1)[0]), 6)

        for name, text in builder.derived.items():
            values[name] = np.array([evaluate(text)])
        demes: list[Document] = []
        for name, template in templates.items():
            deme: Document = {"name": identifiers[name], **({"description": name} if identifiers[name] != name else {})}
            if "ancestors" in template:
                share = evaluate(template.get("proportions", ["1"])[0])
                deme["ancestors"] = [identifiers[ancestor] for ancestor in template["ancestors"]]
                deme["proportions"] = [share, round(1 - share, 6)][: len(deme["ancestors"])]
                deme["start_time"] = evaluate(template["start_time"])
            epochs = [{key: evaluate(text) for key, text in epoch.items()} for epoch in template["epochs"]]
            if epochs[0].get("end_time", 1) <= 0:  # the bottleneck lasts until the present
                epochs = [{"start_size": epochs[0]["start_size"]}]
            demes.append(deme | {"epochs": epochs})
        demes.sort(key=lambda deme: -deme.get("start_time", np.inf))
        samples = [
            {"sample": name, "deme": identifiers[name], "time": builder.site_data.get_sampling_time(site)}
            for name, population in populations.items()
            for site in population.representatives[:1]
        ]
        return format_yaml(
            {"description": _DESCRIPTION, "time_units": "generations", "demes": demes, "metadata": {"samples": samples}}
        )

    def _select_values(self, builder: DemographyBuilder) -> dict[str, Floats]:
        """Return each of the builder's parameters, of shape (1,): its estimate, or else the median of its prior."""
        rng, format_name = create_generator(0, "medians"), builder.format_parameter_name
        values = {name: float(np.median(prior.sample(rng, 10_001))) for name, prior in builder.priors.items()}
        values |= {name: 0.0 for name in values if name.startswith("sister_")} | {"ancient_ratio": 1.0}
        values |= {name: float(np.median(draws)) for name, draws in self.posterior_sample.items()}
        for name in self.invasion.introduced:
            duration, severity = (values[format_name(parameter, name)] for parameter in ("duration", "severity"))
            values[format_name("founders", name)] = duration / severity
        drifts = self._estimate_native_drifts()
        for trunk, branch in reversed(self.tree.splits):  # a group's most recent split determines its drift
            values[format_name("native_depth", branch)] = (drifts[trunk, branch] + drifts[branch, trunk]) / 2
            values[format_name("native_drift", trunk)] = drifts[trunk, branch]
            values[format_name("native_drift", branch)] = drifts[branch, trunk]
        return {name: np.array([value]) for name, value in values.items()}

    def _estimate_native_drifts(self) -> Mapping[tuple[str, str], float]:
        """Return the drift of each native group since it parted from each other one."""
        samples = {name: self.invasion.populations[name].representatives for name in self.invasion.native_groups}
        statistics = StepEvaluator(self.site_data).compute_statistics(samples.values())
        drifts = np.maximum(statistics.estimate_drifts(), _MIN_NATIVE_DRIFT)
        indices = {name: statistics.get_index(sample) for name, sample in samples.items()}
        return {(name, other): float(drifts[indices[name], indices[other]]) for name in samples for other in samples}
