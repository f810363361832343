"""The steps of a scenario choice: classification, the prior predictive check, and assembly of the result."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import polars as pl

from sewall.abc.choice.classifiers import (
    AbcRfClassifier,
    ChoiceReplicate,
    ForestClassifier,
    NetworkForestClassifier,
    compute_confusion_matrix,
)
from sewall.abc.choice.config import REJECTION_METHODS, ChoiceConfig
from sewall.abc.choice.learning_curves import compute_learning_curves, estimate_subsample_errors
from sewall.abc.choice.rejection import ClassPosterior, RejectionClassifier
from sewall.abc.choice.results import Choice, ChoiceResult, ForestChoiceResult, RejectionChoiceResult
from sewall.abc.diagnostics.prior_check import PriorPredictiveCheck, check_prior_predictive
from sewall.abc.naming import SCENARIO_NAMING, ModelNaming
from sewall.abc.table.sources import TableSource
from sewall.abc.training_data import TrainingData
from sewall.core import Floats, Ints, RunContext, Workers, compute_fingerprint, create_generator
from sewall.ml import LinearDiscriminantAnalysis, Projection

_MAX_PLOTTED_ROWS = 4000


@dataclass(frozen=True, eq=False)
class ForestClassification:
    """The replicates of a forest method, with their input and the prior predictive check."""

    training_data: TrainingData
    classifier: ForestClassifier
    replicates: list[ChoiceReplicate]
    prior_check: PriorPredictiveCheck


def select_scenario(
    source: TableSource, config: ChoiceConfig, run: RunContext, *, naming: ModelNaming = SCENARIO_NAMING
) -> ChoiceResult:
    """Classify the observed data sets of ``source`` by ``config.method``. ``naming`` sets the report's terms."""
    select = _select_by_rejection if config.method in REJECTION_METHODS else _select_by_forests
    return select(source, config, run, naming)


def classify_by_forests(source: TableSource, config: ChoiceConfig, run: RunContext) -> ForestClassification:
    """Run the replicates of a forest method, without the learning curves and tables that ``select_scenario`` adds."""
    training_data = TrainingData.from_source(source, config.classes, create_generator(run.seed, "order"), run.workers)
    classifier = (AbcRfClassifier if config.method == "forest" else NetworkForestClassifier)(training_data, run.workers)

    def run_replicate(replicate_index: int) -> ChoiceReplicate:
        rng = create_generator(run.seed, "choice", replicate_index)
        entry = run.cache.get_or_compute(
            _build_cache_key(config, f"replicate/{replicate_index}"),
            lambda: classifier.run_replicate(config.tree_count, rng).to_cache_entry(),
        )
        return ChoiceReplicate.from_cache_entry(entry)

    replicates = [run_replicate(replicate_index) for replicate_index in range(config.replicate_count)]
    prior_check = check_prior_predictive(training_data, source.labels, run.workers)
    return ForestClassification(training_data, classifier, replicates, prior_check)


def _build_cache_key(config: ChoiceConfig, step: str) -> str:
    """Return a key that depends on the classes, since one run may select a group and then one of its members."""
    return f"choice/{compute_fingerprint(config.classes)}/{step}"


def _select_by_forests(source: TableSource, config: ChoiceConfig, run: RunContext, naming: ModelNaming) -> ChoiceResult:
    classification = classify_by_forests(source, config, run)
    training_data, classifier = classification.training_data, classification.classifier
    replicates, rng = classification.replicates, create_generator(run.seed, "curve")
    subsample_errors = run.cache.get_or_compute(
        _build_cache_key(config, "subsamples"),
        lambda: {"errors": estimate_subsample_errors(classifier, training_data, config.tree_count, rng)},
    )["errors"]
    return ForestChoiceResult(
        provenance=run.provenance,
        config=config,
        naming=naming,
        row_count=training_data.row_count,
        statistics=training_data.varying_statistics,
        choices=_build_forest_choices(source.labels, classification),
        prior_errors=[replicate.prior_error for replicate in replicates],
        confusion_counts=np.sum([replicate.confusion for replicate in replicates], axis=0),
        importance=_tabulate_importance(classifier, replicates),
        discriminants=_tabulate_discriminant_scores(classifier.projection, training_data, source.labels, run.workers),
        learning_curves=compute_learning_curves(classifier, training_data, replicates, subsample_errors),
        prior_check_table=classification.prior_check.statistics,
        notes=source.notes,
    )


def _select_by_rejection(
    source: TableSource, config: ChoiceConfig, run: RunContext, naming: ModelNaming
) -> ChoiceResult:
    assert config.pseudo_observed_count is not None
    classes, workers = list(config.classes), run.workers
    classifier = RejectionClassifier(source, config, create_generator(run.seed, "classic"), workers)
    posteriors, test_posteriors, true_classes = classifier.predict(config.pseudo_observed_count)
    test_probabilities = np.array([posterior.probabilities for posterior in test_posteriors])
    predicted_classes = test_probabilities.argmax(axis=1)
    pseudo_observed = {
        "true": np.take(classes, true_classes),
        "chosen": np.take(classes, predicted_classes),
        "probability": test_probabilities.max(axis=1),
    }
    subsample, rng = classifier.subsample_source(), create_generator(run.seed, "order")
    training_data = TrainingData.from_source(subsample, config.classes, rng, workers)
    prior_check = check_prior_predictive(training_data, source.labels, workers)
    analysis = LinearDiscriminantAnalysis(training_data.columns, training_data.class_indices, len(classes), workers)
    return RejectionChoiceResult(
        provenance=run.provenance,
        config=config,
        naming=naming,
        row_count=classifier.row_count,
        accepted_count=classifier.accepted_count,
        statistics=classifier.varying_statistics,
        choices=_build_rejection_choices(source.labels, classes, posteriors, prior_check),
        prior_errors=[float(np.mean(predicted_classes != true_classes))],
        confusion_counts=compute_confusion_matrix(true_classes, predicted_classes, len(classes)),
        pseudo_observed=pl.DataFrame(pseudo_observed),
        discriminants=_tabulate_discriminant_scores(analysis.compute_axes(), training_data, source.labels, workers),
        prior_check_table=prior_check.statistics,
        notes=source.notes,
    )


def _build_choices(
    labels: list[str],
    classes: list[str],
    selected_classes: Ints,
    probabilities: Floats,
    votes: Ints,
    prior_check: PriorPredictiveCheck,
) -> list[Choice]:
    """Build a ``Choice`` per data set; ``probabilities`` and ``votes`` have shape (data set, class)."""
    return [
        Choice(
            observed=label,
            chosen=classes[selected_classes[index]],
            probabilities=_index_by_class(classes, probabilities[index]),
            votes=_index_by_class(classes, votes[index]),
            fits=bool(prior_check.fits[index]),
            fit_p_value=float(prior_check.p_values[index]),
            outlying_statistics=prior_check.outlying_statistics[index],
        )
        for index, label in enumerate(labels)
    ]


def _index_by_class(classes: list[str], values: Floats | Ints) -> dict[str, Any]:
    return dict(zip(classes, values.tolist(), strict=True))


def _build_forest_choices(labels: list[str], classification: ForestClassification) -> list[Choice]:
    classes, replicates = classification.training_data.classes, classification.replicates
    selected_classes = classification.classifier.select_classes(replicates)
    probabilities = np.array([replicate.probabilities for replicate in replicates])
    votes = np.sum([replicate.votes for replicate in replicates], axis=0)
    mean_probabilities = probabilities.mean(axis=0)
    choices = _build_choices(labels, classes, selected_classes, mean_probabilities, votes, classification.prior_check)
    if len(replicates) == 1:
        return choices
    return [
        replace(choice, probability_sd=_index_by_class(classes, standard_deviations))
        for choice, standard_deviations in zip(choices, probabilities.std(axis=0, ddof=1), strict=True)
    ]


def _build_rejection_choices(
    labels: list[str], classes: list[str], posteriors: list[ClassPosterior], prior_check: PriorPredictiveCheck
) -> list[Choice]:
    probabilities = np.array([posterior.probabilities for posterior in posteriors])
    accepted_counts = np.array([posterior.accepted_counts for posterior in posteriors])
    choices = _build_choices(labels, classes, probabilities.argmax(axis=1), probabilities, accepted_counts, prior_check)
    return [
        replace(choice, intervals=_index_by_class(classes, posterior.intervals), penalised=posterior.is_penalised)
        for choice, posterior in zip(choices, posteriors, strict=True)
    ]


def _tabulate_importance(classifier: ForestClassifier, replicates: list[ChoiceReplicate]) -> pl.DataFrame:
    names, categories = zip(*classifier.list_features(), strict=True)
    importance = np.mean([replicate.importance for replicate in replicates], axis=0)
    table = pl.DataFrame({"column": names, "kind": categories, "importance": importance})
    return table.sort("importance", descending=True, maintain_order=True)


def _tabulate_discriminant_scores(
    projection: Projection, training_data: TrainingData, labels: list[str], workers: Workers
) -> pl.DataFrame:
    """Project the observed data sets and a sample of the table on the discriminant axes."""
    plotted_count = min(training_data.row_count, _MAX_PLOTTED_ROWS)
    columns = np.hstack([training_data.columns[:, training_data.row_count :], training_data.columns[:, :plotted_count]])
    scores = projection.transform(lambda row_slice: columns[:, row_slice], columns.shape[1], workers)
    class_names = [training_data.classes[index] for index in training_data.class_indices[:plotted_count]]
    return pl.DataFrame(
        {
            "kind": ["observed"] * len(labels) + ["simulated"] * plotted_count,
            "name": labels + class_names,
            **{f"LD{index + 1}": axis_scores for index, axis_scores in enumerate(scores.T)},
        }
    )
