"""Scenario choice from the nearest simulations: rejection, logistic regression and ABC-LDA."""

import functools
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np
import polars as pl
from scipy import special

from sewall.abc.choice.config import ChoiceConfig
from sewall.abc.choice.neighbourhoods import Neighbourhood, RejectionSampler
from sewall.abc.limits import MIN_ROWS_PER_SCENARIO, validate_class_sizes
from sewall.abc.neighbours import compute_accepted_count, fit_robust_scaler
from sewall.abc.table.sources import TableSource
from sewall.abc.table.subsample import subsample_table
from sewall.abc.training_data import index_classes
from sewall.core import Floats, InputError, Ints, Workers, format_list, track_progress
from sewall.formats import Table
from sewall.ml import LogisticRegression

DEFAULT_TOLERANCE = 0.01

_MIN_ACCEPTED_COUNT, _ACCEPTED_PER_STATISTIC = 200, 10
_Z_95 = 1.959964  # 97.5 % quantile of the standard normal distribution
_MAX_PRIOR_CHECK_ROWS = 40_000  # enough held-out rows for the full null distribution of the check


@dataclass(frozen=True, kw_only=True, eq=False)
class ClassPosterior:
    """The posterior class probabilities of one data set, with 95 % intervals for their Monte Carlo error."""

    accepted_counts: Ints  # (class,)
    probabilities: Floats
    intervals: Floats  # (class, 2)
    is_penalised: bool = False


class RejectionClassifier:
    """Classifies data sets by their nearest rows in a streamed reference table."""

    def __init__(self, source: TableSource, config: ChoiceConfig, rng: np.random.Generator, workers: Workers) -> None:
        class_index_by_scenario = index_classes(config.classes)
        self._source, self._rng, self._workers = source.select(class_index_by_scenario), rng, workers
        self.row_count = self._source.count_selected_rows()
        validate_class_sizes({format_list(config.classes, conjunction="or"): self.row_count})
        self._subsample = subsample = subsample_table(self._source)
        is_scenario_in = subsample.block.scenario.is_in
        validate_class_sizes({name: int(is_scenario_in(members).sum()) for name, members in config.classes.items()})
        self._sampler = RejectionSampler(
            iter_blocks=(lambda: [subsample.block]) if subsample.is_complete else self._source.iter_blocks,
            class_index_by_scenario=class_index_by_scenario,
            scaler=fit_robust_scaler(subsample.block.statistics, workers),
            accepted_count=_resolve_accepted_count(config, self.row_count, len(source.statistics)),
            method=config.method,
            workers=workers,
        )

    @property
    def accepted_count(self) -> int:
        return self._sampler.accepted_count

    @property
    def varying_statistics(self) -> list[str]:
        return list(itertools.compress(self._source.statistics, np.isfinite(self._sampler.scaler.scale)))

    def predict(self, pseudo_observed_count: int) -> tuple[list[ClassPosterior], list[ClassPosterior], Ints]:
        """Classify the observed data sets and, by leave-one-out, ``pseudo_observed_count`` table rows.

        Returns the posteriors of the observed data sets, those of the table rows, and the rows' true class indices.
        """
        subsample, observed_count = self._subsample, len(self._source.labels)
        test_indices = self._sample_stratified(pseudo_observed_count, min_per_class=1)
        targets = np.hstack([self._source.observed, subsample.block.statistics[:, test_indices]])
        excluded_rows = np.r_[np.full(observed_count, -1), subsample.row_indices[test_indices]]
        results = self._iter_posteriors(targets, excluded_rows)
        posteriors = list(track_progress(results, len(excluded_rows), "Classifying observed and pseudo-observed data"))
        true_classes = self._sampler.get_class_indices(subsample.block)[test_indices].astype(int)
        return posteriors[:observed_count], posteriors[observed_count:], true_classes

    def subsample_source(self) -> TableSource:
        """Return a stratified subsample of the table that is large enough for the prior predictive check."""
        indices = self._sample_stratified(_MAX_PRIOR_CHECK_ROWS, min_per_class=MIN_ROWS_PER_SCENARIO)
        block = self._subsample.block[indices]
        cells = pl.DataFrame([block.scenario, *map(pl.Series, self._source.statistics, block.statistics, strict=True)])
        return replace(
            self._source, row_count=len(block), iter_chunks=lambda: [Table("", cells, np.arange(len(block)))]
        )

    def _sample_stratified(self, max_count: int, *, min_per_class: int) -> Ints:
        """Return sorted random subsample indices, in class proportions but at least ``min_per_class`` of each."""
        class_indices = self._sampler.get_class_indices(self._subsample.block)
        sort_keys = np.empty(len(class_indices))
        for class_index in range(self._sampler.class_count):
            class_size = np.count_nonzero(class_indices == class_index)
            ranks = self._rng.permutation(class_size)
            levels = (ranks + 0.5) / max(class_size, 1)
            sort_keys[class_indices == class_index] = np.where(ranks < min_per_class, 0, levels)
        sample_size = max(max_count, min_per_class * self._sampler.class_count)
        return np.sort(np.argsort(sort_keys, kind="stable")[:sample_size])

    def _iter_posteriors(self, targets: Floats, excluded_rows: Ints) -> Iterator[ClassPosterior]:
        compute_posterior = functools.partial(_compute_posterior, self._sampler)
        for target_slice in self._sampler.split_targets(len(excluded_rows)):
            neighbourhoods = self._sampler.find_neighbourhoods(targets[:, target_slice], excluded_rows[target_slice])
            yield from self._workers.map(
                compute_posterior, zip(neighbourhoods, excluded_rows[target_slice] < 0, strict=True)
            )
            del neighbourhoods  # free memory before the next batch


def _resolve_accepted_count(config: ChoiceConfig, row_count: int, statistic_count: int) -> int:
    """Return the number of accepted rows, from ``config.tolerance`` or the method's default."""
    if config.tolerance is None:
        min_count = max(
            _MIN_ACCEPTED_COUNT, 0 if config.method == "rejection" else _ACCEPTED_PER_STATISTIC * statistic_count
        )
        return max(compute_accepted_count(DEFAULT_TOLERANCE, row_count), min(min_count, row_count // 4))
    if not 2 <= (accepted_count := compute_accepted_count(config.tolerance, row_count)) < row_count:
        raise InputError(
            f"--nearest accepts {accepted_count:,} of the {row_count:,} rows. Accept two at least, and not all."
        )
    return accepted_count


def _compute_posterior(sampler: RejectionSampler, task: tuple[Neighbourhood, bool]) -> ClassPosterior:
    """Compute a posterior from ``task``: a neighbourhood, and whether its target is observed.

    Regression intervals are computed only for observed targets.
    """
    neighbourhood, is_observed = task
    accepted_counts = np.bincount(neighbourhood.class_indices, minlength=sampler.class_count)
    rejection_posterior = ClassPosterior(
        accepted_counts=accepted_counts,
        probabilities=accepted_counts / accepted_counts.sum(),
        intervals=_compute_wilson_intervals(accepted_counts),
    )
    is_present = np.bincount(neighbourhood.class_indices, neighbourhood.weights, sampler.class_count) > 0
    if sampler.method == "rejection" or np.count_nonzero(is_present) < 2:
        return rejection_posterior
    has_weight = neighbourhood.weights > 0
    model = LogisticRegression.fit(
        neighbourhood.scores[has_weight].T,
        is_present.cumsum()[neighbourhood.class_indices[has_weight]] - 1,
        neighbourhood.weights[has_weight],
    )
    probabilities, intervals = np.zeros(len(is_present)), rejection_posterior.intervals * [0, 1]
    probabilities[is_present] = special.softmax(model.predict_logits(neighbourhood.target_scores))
    if is_observed:
        log_odds, standard_errors = model.predict_log_odds(
            neighbourhood.target_scores, neighbourhood.residual_squared_distance
        )
        intervals[is_present] = special.expit(log_odds[:, None] + _Z_95 * standard_errors[:, None] * [-1, 1])
    return replace(
        rejection_posterior, probabilities=probabilities, intervals=intervals, is_penalised=model.is_penalised
    )


def _compute_wilson_intervals(counts: Ints) -> Floats:
    """Return 95 % Wilson score intervals of shape (class, 2), which remain valid for small and zero ``counts``."""
    total = counts.sum()
    half_widths = _Z_95 * np.sqrt(counts * (total - counts) / total + _Z_95**2 / 4)
    bounds = (counts[:, None] + _Z_95**2 / 2 + half_widths[:, None] * [-1, 1]) / (total + _Z_95**2)
    return np.asarray(bounds.round(12).clip(0, 1))
