"""A multilayer perceptron for classification, or for predicting the mean and variance of a parameter."""

import functools
import itertools
import math
from typing import NamedTuple, Self

import numpy as np
from scipy import special

from sewall.core import (
    Floats,
    Ints,
    Workers,
    inlined,
    matrix_kernel,
    raise_if_cancelled,
    split_into_batches,
    track_progress,
)
from sewall.ml.cross_validation import FOLD_COUNT, predict_cross_fitted, split_folds

REGRESSOR_HIDDEN_SIZES = (32, 16)

_BATCH_SIZE = 256
_MAX_EPOCHS = 60
_MAX_SMALL_CLASSIFIER_CLASS_COUNT = 5
_FULL_DECAY_ROWS_PER_FEATURE = 180
_MIN_LOG_SD, _MAX_LOG_SD = -6.0, 1.0
_WARM_UP_FRACTION = 0.1  # fraction of steps over which the learning rate increases
_STEPS_PER_CALL = 250  # small enough that an interrupt is handled promptly


class _TrainingConfig(NamedTuple):
    """Architecture and optimiser hyperparameters."""

    hidden_sizes: tuple[int, int]
    peak_learning_rate: float
    weight_decay: float
    min_epoch_count: int
    min_example_count: int


_SMALL_CLASSIFIER_CONFIG = _TrainingConfig((64, 32), 0.01, 0.8, 8, 120_000)
_LARGE_CLASSIFIER_CONFIG = _TrainingConfig((128, 64), 0.004, 1.0, 10, 150_000)
_REGRESSOR_CONFIG = _TrainingConfig(REGRESSOR_HIDDEN_SIZES, 0.015, 0.5, 10, 80_000)


def get_classifier_hidden_sizes(class_count: int) -> tuple[int, int]:
    """Return the numbers of units in a classifier's hidden layers."""
    return _select_classifier_config(class_count, rows_per_feature=1).hidden_sizes


def _select_classifier_config(class_count: int, rows_per_feature: float) -> _TrainingConfig:
    """With few classes, a small network is as accurate. It needs less weight decay if it has many rows per feature."""
    if class_count > _MAX_SMALL_CLASSIFIER_CLASS_COUNT:
        return _LARGE_CLASSIFIER_CONFIG
    decay_factor = min(max(_FULL_DECAY_ROWS_PER_FEATURE / rows_per_feature, 1 / 3), 1)
    return _SMALL_CLASSIFIER_CONFIG._replace(weight_decay=decay_factor * _SMALL_CLASSIFIER_CONFIG.weight_decay)


class _Layers(NamedTuple):
    """Weights and biases as views of one flat array, so that the optimiser is a single loop."""

    flat: Floats
    weights: tuple[Floats, ...]  # (input, output)
    biases: tuple[Floats, ...]

    @classmethod
    def allocate(cls, widths: list[int]) -> Self:
        """Return zero-initialised layers for the unit counts in ``widths``, from input to output."""
        shapes = list(itertools.pairwise(widths))
        sizes = [input_count * output_count for input_count, output_count in shapes] + widths[1:]
        flat = np.zeros(sum(sizes), dtype=np.float32)
        views = np.split(flat, np.cumsum(sizes)[:-1])
        return cls(flat, tuple(map(np.reshape, views, shapes, strict=False)), tuple(views[len(shapes) :]))


class _Targets(NamedTuple):
    """Training targets: class labels or regression values. The unused array is empty."""

    labels: Ints  # (row,)
    values: Floats  # (row,)


class _Network:
    """The network that is trained without one fold, and its optimiser state (AdamW; Loshchilov and Hutter 2019)."""

    def __init__(
        self,
        scores: Floats,
        targets: _Targets,
        output_count: int,
        config: _TrainingConfig,
        fold: slice,
        rng: np.random.Generator,
    ) -> None:
        widths = [scores.shape[1], *config.hidden_sizes, output_count]
        training_rows = np.delete(np.arange(max(map(len, targets))), fold)
        self._weight_decay = config.weight_decay
        self._scores, self._targets, self._training_rows, self._rng = scores, targets, training_rows, rng
        self._layers, self._parameter_gradient = _Layers.allocate(widths), _Layers.allocate(widths)
        for weights in self._layers.weights:
            weights[:] = rng.normal(0, math.sqrt(1 / len(weights)), weights.shape)
        self._moments = np.zeros((2, len(self._layers.flat)), dtype=np.float32)
        self._activations = tuple(np.empty((_BATCH_SIZE, width), np.float32) for width in widths)
        self._gradients = tuple(map(np.empty_like, self._activations))
        self._row_queue = training_rows[:0]

    def train(self, steps: slice, learning_rates: Floats) -> None:
        """Run the given range of mini-batch steps. ``learning_rates`` is the full schedule, of shape (step,)."""
        example_count = (steps.stop - steps.start) * _BATCH_SIZE
        epoch_count = -(-max(example_count - len(self._row_queue), 0) // len(self._training_rows))
        queue = np.concatenate(
            [self._row_queue, *(self._rng.permutation(self._training_rows) for _ in range(epoch_count))]
        )
        batches, self._row_queue = queue[:example_count].reshape(-1, _BATCH_SIZE), queue[example_count:]
        state = self._layers, self._parameter_gradient, self._moments, self._activations, self._gradients
        _run_training_steps(
            self._scores, self._targets, batches, steps.start, learning_rates, self._weight_decay, *state
        )

    def predict(self, rows: Ints) -> Floats:
        """Return class probabilities, or raw regression outputs, of shape (row, output)."""
        logits = np.empty((len(rows), len(self._layers.biases[-1])), dtype=np.float32)
        _predict_logits(self._scores, rows, self._layers, self._activations, logits)
        outputs = logits.astype(np.float64)
        return special.softmax(outputs, axis=1) if len(self._targets.labels) else outputs


def predict_class_probabilities(
    scores: Floats, labels: Ints, class_count: int, rng: np.random.Generator, workers: Workers
) -> Floats:
    """Train one classifier per fold, and return cross-fitted class probabilities.

    Parameters
    ----------
    scores
        Single-precision features of shape (row, feature). The labelled rows come first.
    labels
        Class indices of shape (training row,).
    class_count
        Number of classes.
    rng
        Source of the initial weights and mini-batch order.
    workers
        Executor that trains the folds in parallel.

    Returns
    -------
    Probabilities of shape (row, class).
    """
    targets, training_row_count = _Targets(labels.astype(np.int64), np.empty(0, np.float32)), len(labels)
    fold_row_count = training_row_count - training_row_count // FOLD_COUNT
    config = _select_classifier_config(class_count, fold_row_count / scores.shape[1])
    rows = np.arange(len(scores))
    networks = [
        _Network(scores, targets, class_count, config, fold, fold_rng)
        for fold, fold_rng in zip(split_folds(training_row_count), rng.spawn(FOLD_COUNT), strict=True)
    ]
    learning_rates = _compute_learning_rates(fold_row_count, config)
    step_chunks = split_into_batches(len(learning_rates), _STEPS_PER_CALL)
    for steps in track_progress(step_chunks, len(step_chunks), f"Training networks on {training_row_count:,} rows"):
        workers.run_all(functools.partial(_Network.train, steps=steps, learning_rates=learning_rates), networks)
    return predict_cross_fitted(
        lambda fold, row_slice: networks[fold].predict(rows[row_slice]), training_row_count, len(scores), workers
    )


def predict_fold_probabilities(
    scores: Floats, labels: Ints, class_count: int, fold: slice, rng: np.random.Generator
) -> Floats:
    """Train one classifier without the rows of ``fold``, and return their probabilities, of shape (row, class).

    The other parameters are those of ``predict_class_probabilities``.
    """
    targets, rows = _Targets(labels.astype(np.int64), np.empty(0, np.float32)), np.arange(len(labels))[fold]
    config = _select_classifier_config(class_count, (len(labels) - len(rows)) / scores.shape[1])
    network = _Network(scores, targets, class_count, config, fold, rng)
    learning_rates = _compute_learning_rates(len(labels) - len(rows), config)
    for steps in split_into_batches(len(learning_rates), _STEPS_PER_CALL):
        raise_if_cancelled()
        network.train(steps, learning_rates)
    return network.predict(rows)


def predict_normal_parameters(
    scores: Floats, values: Floats, fold: slice, epoch_fraction: float, rng: np.random.Generator
) -> Floats:
    """Train a heteroscedastic regression network without one fold, and predict every row.

    Parameters
    ----------
    scores
        Single-precision features of shape (row, feature). The training rows come first.
    values
        Standardised response of shape (training row,).
    fold
        Rows excluded from training.
    epoch_fraction
        Multiplier of the default number of epochs.
    rng
        Source of the initial weights and mini-batch order.

    Returns
    -------
    The mean and log standard deviation, of shape (row, 2).
    """
    network = _Network(
        scores, _Targets(np.empty(0, np.int64), values.astype(np.float32)), 2, _REGRESSOR_CONFIG, fold, rng
    )
    learning_rates = _compute_learning_rates(len(values) - len(values) // FOLD_COUNT, _REGRESSOR_CONFIG, epoch_fraction)
    network.train(slice(0, len(learning_rates)), learning_rates)
    return np.clip(network.predict(np.arange(len(scores))), [-np.inf, _MIN_LOG_SD], [np.inf, _MAX_LOG_SD])


def _compute_learning_rates(row_count: int, config: _TrainingConfig, epoch_fraction: float = 1) -> Floats:
    """Return the learning rate of each step: a linear warm-up, then a linear decay to 0."""
    epoch_count = epoch_fraction * min(max(config.min_epoch_count, config.min_example_count / row_count), _MAX_EPOCHS)
    step_count = math.ceil(epoch_count * row_count / _BATCH_SIZE)
    return np.interp(
        (np.arange(step_count) + 0.5) / step_count, [0, _WARM_UP_FRACTION, 1], [0, config.peak_learning_rate, 0]
    )


@matrix_kernel
def _run_training_steps(
    scores: Floats,
    targets: _Targets,
    batches: Ints,
    first_step: int,
    learning_rates: Floats,
    weight_decay: float,
    layers: _Layers,
    parameter_gradient: _Layers,
    moments: Floats,
    activations: tuple[Floats, ...],
    gradients: tuple[Floats, ...],
) -> None:
    """Update ``layers`` by one AdamW step per row of ``batches``, which holds row indices of shape (step, batch)."""
    for step in range(len(batches)):
        _run_forward_pass(scores, batches[step], layers, activations)
        if len(targets.labels):
            _compute_cross_entropy_gradient(activations[-1], targets.labels, batches[step], gradients[-1])
        else:
            _compute_normal_gradient(activations[-1], targets.values, batches[step], gradients[-1])
        _run_backward_pass(layers, parameter_gradient, activations, gradients)
        _apply_adamw(
            layers.flat,
            parameter_gradient.flat,
            moments,
            learning_rates[first_step + step],
            weight_decay,
            first_step + step + 1,
        )


@matrix_kernel
def _predict_logits(
    scores: Floats, rows: Ints, layers: _Layers, activations: tuple[Floats, ...], logits: Floats
) -> None:
    """Fill ``logits``, of shape (row, output), with the network's outputs for ``rows``."""
    for start in range(0, len(rows), _BATCH_SIZE):
        batch = rows[start : start + _BATCH_SIZE]
        _run_forward_pass(scores, batch, layers, activations)
        for batch_index in range(len(batch)):
            for unit in range(logits.shape[1]):
                logits[start + batch_index, unit] = activations[-1][batch_index, unit]


@matrix_kernel
def _run_forward_pass(scores: Floats, batch: Ints, layers: _Layers, activations: tuple[Floats, ...]) -> None:
    """Fill ``activations[layer]``, of shape (batch, unit), for the rows in ``batch``."""
    inputs = activations[0]
    for batch_index in range(len(batch)):
        source, target = scores[batch[batch_index]], inputs[batch_index]
        for column in range(len(source)):
            target[column] = source[column]
    for layer in range(len(layers.weights)):
        outputs, bias = activations[layer + 1], layers.biases[layer]
        np.dot(activations[layer], layers.weights[layer], outputs)
        lower_bound = np.float32(0 if layer < len(layers.weights) - 1 else -np.inf)  # ReLU in hidden layers
        for batch_index in range(len(outputs)):
            for unit in range(len(bias)):
                outputs[batch_index, unit] = max(outputs[batch_index, unit] + bias[unit], lower_bound)


@inlined
def _compute_cross_entropy_gradient(logits: Floats, labels: Ints, batch: Ints, gradients: Floats) -> None:
    """Fill ``gradients`` with the gradient of the mean cross-entropy with respect to ``logits``."""
    for batch_index in range(len(batch)):
        max_logit, total = logits[batch_index, 0], np.float32(0)
        for logit in logits[batch_index]:
            max_logit = max(max_logit, logit)
        for unit in range(logits.shape[1]):
            # The lower bound avoids subnormal numbers, which are very slow to multiply.
            gradients[batch_index, unit] = math.exp(max(logits[batch_index, unit] - max_logit, np.float32(-25)))
            total += gradients[batch_index, unit]
        for unit in range(logits.shape[1]):
            gradients[batch_index, unit] *= np.float32(1 / _BATCH_SIZE) / total
        gradients[batch_index, labels[batch[batch_index]]] -= np.float32(1 / _BATCH_SIZE)


@inlined
def _compute_normal_gradient(outputs: Floats, values: Floats, batch: Ints, gradients: Floats) -> None:
    """Fill ``gradients`` with the gradient of the normal negative log-likelihood with respect to ``outputs``.

    Each row's loss is weighted by its predicted standard deviation (Seitzer et al. 2022).
    """
    float32 = np.float32
    for batch_index in range(len(batch)):
        standard_deviation = math.exp(min(max(outputs[batch_index, 1], float32(_MIN_LOG_SD)), float32(_MAX_LOG_SD)))
        residual = outputs[batch_index, 0] - values[batch[batch_index]]
        z_score = min(max(residual / standard_deviation, float32(-5)), float32(5))
        gradients[batch_index, 0] = z_score * float32(1 / _BATCH_SIZE)
        gradients[batch_index, 1] = (float32(1) - z_score * z_score) * standard_deviation * float32(0.5 / _BATCH_SIZE)


@matrix_kernel
def _run_backward_pass(
    layers: _Layers, parameter_gradient: _Layers, activations: tuple[Floats, ...], gradients: tuple[Floats, ...]
) -> None:
    """Backpropagate ``gradients[-1]``, and fill ``parameter_gradient``."""
    for layer in range(len(layers.weights) - 1, -1, -1):
        inputs = activations[layer]
        output_gradient = gradients[layer + 1]
        input_gradient = gradients[layer]
        bias_gradient = parameter_gradient.biases[layer]
        np.dot(inputs.T, output_gradient, parameter_gradient.weights[layer])
        bias_gradient[:] = 0
        for batch_index in range(len(output_gradient)):
            for unit in range(len(bias_gradient)):
                bias_gradient[unit] += output_gradient[batch_index, unit]
        if layer > 0:
            np.dot(output_gradient, layers.weights[layer].T, input_gradient)
            for batch_index in range(len(input_gradient)):
                for unit in range(input_gradient.shape[1]):
                    input_gradient[batch_index, unit] *= np.float32(inputs[batch_index, unit] > 0)


@inlined
def _apply_adamw(
    parameters: Floats, gradient: Floats, moments: Floats, learning_rate: float, weight_decay: float, step: int
) -> None:
    """Update ``parameters`` and ``moments`` in place. ``step`` counts from 1."""
    float32 = np.float32
    first_moment, second_moment = moments[0], moments[1]
    decay_factor = float32(1 - learning_rate * weight_decay)
    step_size = float32(learning_rate * math.sqrt(1 - 0.999**step) / (1 - 0.9**step))
    for index in range(len(parameters)):
        derivative = gradient[index] + float32(1e-15)  # the offset avoids subnormal moments for dead units
        first_moment[index] += float32(0.1) * (derivative - first_moment[index])
        second_moment[index] += float32(0.001) * (derivative * derivative - second_moment[index])
        denominator = math.sqrt(second_moment[index]) + float32(1e-8)
        parameters[index] = decay_factor * parameters[index] - step_size * first_moment[index] / denominator
