"""Weighted multinomial logistic regression, with standard errors of the prediction at one point."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from scipy import linalg, special

from sewall.core import Floats, Ints, split_into_batches
from sewall.ml.newton import Evaluation, maximise_newton

PRIOR_SD = 3.0  # prior standard deviation of a class's log odds over the rows, if there is no maximum likelihood

_MIN_ROWS_PER_COEFFICIENT = 3  # with fewer, the classes are nearly always separated
_MAX_PENALISED_STEPS, _MAX_UNPENALISED_STEPS = 60, 12
_MAX_COEFFICIENT = 100.0  # a larger coefficient indicates divergence
_ROWS_PER_CHUNK = 2000  # fits in the CPU cache
_MAX_DENSE_COEFFICIENTS = 150  # above this, the information matrix is applied but never formed


@dataclass(frozen=True, eq=False)
class LogisticRegression:
    """A multinomial logistic model, parameterised by orthonormal class contrasts so that it has no reference class."""

    design: Floats  # (1 + column, row): ones, then uncorrelated columns of mean 0 and variance 1
    one_hot_labels: Floats  # (class, row)
    weights: Floats  # (row,), with mean 1
    contrasts: Floats  # (contrast, class), orthonormal
    penalty: Floats  # (1 + column,): prior precision
    coefficients: Floats  # (contrast, 1 + column)

    @classmethod
    def fit(cls, columns: Floats, labels: Ints, weights: Floats) -> Self:
        """Fit by maximum likelihood or, if the classes are separated and no maximum exists, under a weak normal prior.

        Parameters
        ----------
        columns
            Whitened predictors of shape (column, row).
        labels
            Class indices of shape (row,). Every class from 0 to the maximum must have positive weight.
        weights
            Row weights of shape (row,), with mean 1.
        """
        design = np.vstack([np.ones(len(labels)), columns])
        one_hot_labels = np.eye(labels.max() + 1)[:, labels]
        contrasts = linalg.helmert(len(one_hot_labels))
        initial_coefficients = np.zeros((len(contrasts), len(design)))
        initial_coefficients[:, 0] = contrasts @ np.log(one_hot_labels @ weights)
        penalty = np.r_[0.0, np.full(len(columns), len(columns) / PRIOR_SD**2)]
        initial_model = cls(design, one_hot_labels, weights, contrasts, penalty, initial_coefficients)
        penalised_model, _ = initial_model._maximise_posterior(_MAX_PENALISED_STEPS)
        if len(labels) < _MIN_ROWS_PER_COEFFICIENT * initial_coefficients.size:
            return penalised_model
        initial_model = replace(penalised_model, penalty=np.zeros_like(penalty))
        unpenalised_model, has_converged = initial_model._maximise_posterior(_MAX_UNPENALISED_STEPS)
        return unpenalised_model if has_converged else penalised_model

    @property
    def is_penalised(self) -> bool:
        return bool(self.penalty.any())

    def predict_logits(self, point: Floats) -> Floats:
        """Return the logit of each class at ``point``, which has shape (column,)."""
        return np.asarray(self.contrasts.T @ self.coefficients @ np.r_[1.0, point])

    def predict_log_odds(self, point: Floats, discarded_squared_distance: float = 0.0) -> tuple[Floats, Floats]:
        """Return each class's log odds at ``point``, and their standard errors.

        The weights are not counts, so the variance is the sandwich estimator: the information under the squared
        weights, between two inverses of the information under the weights.

        Parameters
        ----------
        point
            Predictors of shape (column,).
        discarded_squared_distance
            If the columns were selected using the same rows, the squared distance of ``point`` along the discarded
            columns, whose coefficients are equally uncertain.
        """
        logits, probabilities = self.predict_logits(point), self._compute_probabilities()[0]
        other_logits = np.where(np.eye(len(logits), dtype=bool), -np.inf, logits)
        gradients = (np.eye(len(logits)) - special.softmax(other_logits, axis=1)) @ self.contrasts.T
        solutions = self._solve_information(probabilities, gradients[:, :, None] * np.r_[1.0, point], 1e-4)
        variances = [
            np.vdot(solution, self._multiply_information(probabilities, self.weights**2, solution))
            for solution in solutions
        ]
        column_solution = np.linalg.solve(self._compute_column_information(probabilities, self.weights), gradients.T)
        discarded_variance = discarded_squared_distance * (
            column_solution * (self._compute_column_information(probabilities, self.weights**2) @ column_solution)
        ).sum(axis=0)
        return logits - special.logsumexp(other_logits, axis=1), np.sqrt(np.maximum(variances + discarded_variance, 0))

    def _compute_probabilities(self) -> tuple[Floats, float]:
        """Return the fitted probabilities, of shape (class, row), and the log-posterior."""
        logits = self.contrasts.T @ self.coefficients @ self.design
        logits -= logits.max(axis=0)
        probabilities = np.exp(np.maximum(logits, -30))  # the lower bound avoids slow subnormal numbers
        totals = probabilities.sum(axis=0)
        log_likelihood = (np.einsum("cr,cr->r", logits, self.one_hot_labels) - np.log(totals)) @ self.weights
        return probabilities / totals, float(log_likelihood - (self.penalty * self.coefficients**2).sum() / 2)

    def _maximise_posterior(self, max_steps: int) -> tuple[Self, bool]:
        """Return the model after at most ``max_steps`` Newton steps, and whether it converged."""

        def evaluate_posterior(coefficients: Floats) -> Evaluation:
            probabilities, log_posterior = replace(self, coefficients=coefficients)._compute_probabilities()

            def compute_step() -> Floats:
                gradient = self.contrasts @ (((self.one_hot_labels - probabilities) * self.weights) @ self.design.T)
                gradient -= self.penalty * coefficients
                return np.asarray(self._solve_information(probabilities, gradient[None], tolerance=0.02)[0])

            return log_posterior, compute_step

        def has_diverged(coefficients: Floats) -> bool:
            return bool(np.abs(coefficients[:, 1:]).max(initial=0) > _MAX_COEFFICIENT)

        coefficients, has_converged = maximise_newton(
            evaluate_posterior, self.coefficients, max_iterations=max_steps, has_diverged=has_diverged
        )
        return replace(self, coefficients=coefficients), has_converged

    def _solve_information(self, probabilities: Floats, right_hand_sides: Floats, tolerance: float) -> Floats:
        """Solve the information matrix against each of ``right_hand_sides``, of shape (system, contrast, 1 + column).

        ``tolerance`` is the relative tolerance of conjugate gradients, which large models use.
        """
        shape, size = self.coefficients.shape, self.coefficients.size
        if size <= _MAX_DENSE_COEFFICIENTS:
            solution = np.linalg.solve(self._compute_information(probabilities), right_hand_sides.reshape(-1, size).T)
            return solution.T.reshape(right_hand_sides.shape)
        from scipy.sparse.linalg import LinearOperator, cg  # slow to import, and rarely needed

        approximate_inverse = np.linalg.inv(self._compute_column_information(probabilities, self.weights))
        information = LinearOperator(
            (size, size),
            lambda flat: self._multiply_information(probabilities, self.weights, flat.reshape(shape)).ravel(),
            dtype=np.float64,
        )
        preconditioner = LinearOperator(
            (size, size), lambda flat: (approximate_inverse @ flat.reshape(shape)).ravel(), dtype=np.float64
        )
        solutions = [
            cg(information, right_hand_side.ravel(), rtol=tolerance, maxiter=100, M=preconditioner)[0]
            for right_hand_side in right_hand_sides
        ]
        return np.reshape(solutions, right_hand_sides.shape)

    def _compute_information(self, probabilities: Floats) -> Floats:
        """Return the dense information matrix. Single precision affects the Newton steps, but not their fixed point."""
        class_count, column_count = len(probabilities), len(self.design)
        weighted_design = (self.design * np.sqrt(self.weights)).astype(np.float32)
        probabilities32 = probabilities.astype(np.float32)
        products = np.zeros((class_count * column_count, class_count * column_count))
        for rows in split_into_batches(len(self.weights), _ROWS_PER_CHUNK):
            expanded_design = (probabilities32[:, None, rows] * weighted_design[:, rows]).reshape(len(products), -1)
            products -= expanded_design @ expanded_design.T
        by_class = products.reshape(class_count, column_count, class_count, column_count)
        # A row's probabilities sum to 1, so each diagonal block is minus the sum of its row's other blocks.
        diagonal = np.arange(class_count)
        by_class[diagonal, :, diagonal] = 0
        by_class[diagonal, :, diagonal] = -by_class.sum(axis=2)
        to_contrasts = (self.contrasts[:, None, :, None] * np.eye(column_count)[:, None]).reshape(-1, len(products))
        information = to_contrasts @ products @ to_contrasts.T
        return np.asarray(information + np.diag(np.tile(self.penalty, class_count - 1)))

    def _compute_column_information(self, probabilities: Floats, weights: Floats) -> Floats:
        """Return the information of one column's coefficients, of shape (contrast, contrast), including the prior.

        The columns are whitened, so the information of the intercepts approximates that of every column.
        """
        weighted = probabilities * weights
        information = self.contrasts @ (np.diag(weighted.sum(axis=1)) - weighted @ probabilities.T) @ self.contrasts.T
        return np.asarray(information + self.penalty[-1] * np.eye(len(information)))

    def _multiply_information(self, probabilities: Floats, weights: Floats, direction: Floats) -> Floats:
        """Return the product of the information matrix and ``direction``, without forming the matrix."""
        probability_change = (self.contrasts.T @ direction @ self.design) * probabilities
        probability_change -= probabilities * probability_change.sum(axis=0)
        return self.contrasts @ ((probability_change * weights) @ self.design.T) + self.penalty * direction
