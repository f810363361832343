"""The registry of published selection tests, and the combination of single-line tests across lines."""

import functools
import importlib
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from types import ModuleType
from typing import Literal

import numpy as np

from sewall.core import Floats, InputError, Ints, NameList, divide_or_nan, parse_names, validate_choice
from sewall.selection.experiment import Experiment, Outcome, Scorer, ScorerFactory
from sewall.selection.methods.angular import compute_lrt1, compute_lrt2
from sewall.selection.methods.contingency import compute_chi2, compute_cmh, compute_er_chi2, compute_er_cmh
from sewall.selection.methods.increments import compute_fit1, compute_fit2
from sewall.selection.p_values import compute_chi_square_log_p

CombinationRule = Literal["fisher", "harmonic"]


@dataclass(frozen=True)
class SelectionMethod:
    """A published test and its requirements.

    Attributes
    ----------
    title, citation
        As shown in reports.
    build_scorer
        Builds the test's scorer from an experiment and a seed.
    is_single_line
        The test takes one line at a time.
    is_slow
        The test fits a model to each SNP.
    is_stochastic
        The result depends on the seed.
    min_time_point_count
        Required in at least one line.
    min_interval_count
        Required number of intervals between consecutive samples, summed over all lines.
    min_line_count
        Required number of lines.
    """

    title: str
    citation: str
    build_scorer: ScorerFactory
    is_single_line: bool = False
    is_slow: bool = False
    is_stochastic: bool = False
    min_time_point_count: int = 2
    min_interval_count: int = 1
    min_line_count: int = 1


def _wrap_function(function: Callable[..., Outcome], **options: bool) -> ScorerFactory:
    """Return the scorer factory of a deterministic test ``function`` that needs no precomputation."""
    return lambda experiment, seed: functools.partial(function, experiment, **options)


def _load_regression(name: str) -> ScorerFactory:
    """Return a scorer factory that imports the regression function ``name`` on first use."""
    return lambda experiment, seed: _wrap_function(getattr(_import_method_module("regression"), name))(experiment, seed)


def _load_model(name: str) -> ScorerFactory:
    """Return a scorer factory that imports the module ``name`` on first use and passes it contiguous int32 counts."""

    def build_scorer(experiment: Experiment, seed: int) -> Scorer:
        scorer = _import_method_module(name).build_scorer(experiment, seed)
        return lambda *counts: scorer(*(np.ascontiguousarray(array, dtype=np.int32) for array in counts))

    return build_scorer


def _import_method_module(name: str) -> ModuleType:
    """Import a test's module. This is deferred because each module loads its own kernels."""
    return importlib.import_module(f"sewall.selection.methods.{name}")


_SPITZER, _KELLY = "Spitzer et al. 2020", "Kelly and Hughes 2019"
_WIBERG, _FEDER = "Wiberg et al. 2017", "Feder et al. 2014"

PUBLISHED_METHODS = {
    "chi2": SelectionMethod("chi-square", "Taus et al. 2017", _wrap_function(compute_chi2), is_single_line=True),
    "er_chi2": SelectionMethod("E&R chi-square", _SPITZER, _wrap_function(compute_er_chi2), is_single_line=True),
    "cmh": SelectionMethod("CMH", "Kofler et al. 2011", _wrap_function(compute_cmh)),
    "er_cmh": SelectionMethod("E&R CMH", _SPITZER, _wrap_function(compute_er_cmh)),
    "lls": SelectionMethod("LLS", "Taus et al. 2017", _load_model("lls"), is_slow=True, is_stochastic=True),
    "lrt1": SelectionMethod("LRT-1", _KELLY, _wrap_function(compute_lrt1)),
    "lrt2": SelectionMethod("LRT-2", _KELLY, _wrap_function(compute_lrt2)),
    "glm": SelectionMethod("GLM", _WIBERG, _load_regression("compute_glm"), min_interval_count=2),
    "lm": SelectionMethod("LM", _WIBERG, _load_regression("compute_lm"), min_interval_count=2),
    "bbgp": SelectionMethod("BBGP", "Topa et al. 2015", _load_model("bbgp"), is_slow=True),
    "fit1": SelectionMethod("FIT1", _FEDER, _wrap_function(compute_fit1), is_single_line=True, min_time_point_count=3),
    "fit2": SelectionMethod("FIT2", _FEDER, _wrap_function(compute_fit2), min_line_count=2),
    "wfabc": SelectionMethod(
        "WFABC", "Foll et al. 2015", _load_model("wfabc"), is_single_line=True, is_slow=True, is_stochastic=True
    ),
    "slattice": SelectionMethod(
        "slattice", "Mathieson and McVean 2013", _load_model("slattice"), is_single_line=True, is_slow=True
    ),
    "clear": SelectionMethod("CLEAR", "Iranmehr et al. 2017", _load_model("clear"), is_slow=True),
}
METHODS = PUBLISHED_METHODS | {
    "er_chi2_series": SelectionMethod(
        "E&R chi-square on all time points",
        _SPITZER,
        _wrap_function(compute_er_chi2, all_times=True),
        is_single_line=True,
    ),
    "er_cmh_series": SelectionMethod(
        "E&R CMH on all time points", _SPITZER, _wrap_function(compute_er_cmh, all_times=True)
    ),
}


def parse_method_names(tests: NameList | None) -> list[str]:
    """Return the distinct canonical names in ``tests``, ignoring case, hyphens and underscores, with "all" expanded.

    >>> parse_method_names("CMH, lrt-1, cmh"), len(parse_method_names("all"))
    (['cmh', 'lrt1'], 15)
    """
    canonical_names = {name.replace("_", ""): name for name in METHODS}
    names = [
        canonical_names.get(name.lower().replace("-", "").replace("_", ""), name.lower()) for name in parse_names(tests)
    ]
    for name in names:
        validate_choice("test", name, [*METHODS, "all"])
    return list(
        dict.fromkeys(
            expanded_name for name in names for expanded_name in (PUBLISHED_METHODS if name == "all" else [name])
        )
    )


def find_unmet_requirement(name: str, time_point_counts: Sequence[int]) -> str:
    """Return why the test ``name`` cannot run on lines with ``time_point_counts``, or an empty string if it can."""
    method = METHODS[name]
    if max(time_point_counts) < method.min_time_point_count:
        return f"needs a line with {method.min_time_point_count} time points"
    if sum(time_point_counts) - len(time_point_counts) < method.min_interval_count:
        return "needs two replicates or three time points"
    return f"needs {method.min_line_count} replicates" if len(time_point_counts) < method.min_line_count else ""


def build_scorer(name: str, experiment: Experiment, seed: int, combine: CombinationRule | None) -> Scorer:
    """Build the scorer of the test ``name``.

    A single-line test is run on each line; the estimates are averaged and the p-values combined by ``combine``. The
    default is Fisher's method or, if lines share a founder sample, the harmonic mean.
    """
    method = METHODS[name]
    if not method.is_single_line or len(experiment.time_point_counts) == 1:
        return method.build_scorer(experiment, seed)
    shares_founder = len(set(experiment.columns[:, 0])) < len(experiment.time_point_counts)
    if shares_founder and combine == "fisher":
        raise InputError("Fisher's method needs independent replicates, but these share a founder. Use 'harmonic'.")
    combine_p_values = combine_harmonic_mean if shares_founder or combine == "harmonic" else combine_fisher
    scorers = [
        method.build_scorer(experiment.select_line(line_index), seed)
        for line_index in range(len(experiment.time_point_counts))
    ]

    def score_snps(allele_counts: Ints, coverage: Ints) -> Outcome:
        outcomes = [scorer(allele_counts, coverage) for scorer in scorers]
        stacked = {column: np.array([outcome[column] for outcome in outcomes]) for column in outcomes[0]}
        means = {
            column: divide_or_nan(np.nansum(values, axis=0), (~np.isnan(values)).sum(axis=0))
            for column, values in stacked.items()
        }
        return means | combine_p_values(stacked["log_p"])

    return score_snps


def combine_fisher(log_p: Floats) -> Outcome:
    """Combine independent ``log_p`` of shape (line, SNP) by Fisher's method, ignoring NaN."""
    line_counts = (~np.isnan(log_p)).sum(axis=0)
    statistic = np.where(line_counts > 0, np.abs(2 * np.nansum(log_p, axis=0)), np.nan)
    return {"statistic": statistic, "log_p": compute_chi_square_log_p(statistic, 2 * np.maximum(line_counts, 1))}


def combine_harmonic_mean(log_p: Floats) -> Outcome:
    """Combine ``log_p`` of shape (line, SNP) by the harmonic mean, which is valid for dependent tests (Wilson 2019).

    The p-value comes from the Landau distribution, to which the mean of 1 / p converges.
    """
    from scipy.stats import landau

    line_counts = (~np.isnan(log_p)).sum(axis=0)
    log_line_counts = np.log(np.where(line_counts > 0, line_counts, np.nan))
    log_mean = np.logaddexp.reduce(np.nan_to_num(-log_p, nan=-np.inf), axis=0) - log_line_counts
    tail_probability = landau.sf(
        np.exp(np.minimum(log_mean, 30)), log_line_counts + 1 - np.euler_gamma + math.log(math.pi / 2), math.pi / 2
    )
    return {
        "statistic": 2 * log_mean,
        "log_p": np.where((log_mean < 30) & (line_counts > 1), np.log(tail_probability), -log_mean),
    }
