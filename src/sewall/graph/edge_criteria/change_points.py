"""The four threshold models of Fitak (2021), which estimate the edge count at which the log-likelihood plateaus."""

import dataclasses
import functools
import math
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from sewall.core import Floats, create_generator
from sewall.graph.edge_criteria.curve import LikelihoodCurve
from sewall.report import format_percent

RESAMPLE_COUNT = 1000
_GRID_SIZE = 100
_GRID_REFINEMENTS = 7
_MAX_DECAY_RATE = 20.0  # per edge
_RELATIVE_TOLERANCE = 1e-10
_SEED_LABEL = "change point"  # changing it changes the result for a given seed


@dataclass(frozen=True, kw_only=True, eq=False)
class ChangePoint:
    """The fit of one threshold model. If it has no change point, ``edge_count`` is None and ``note`` says why."""

    model: str
    df: int
    note: str
    edge_count: float | None = None
    aic: float | None = None  # None for a perfect fit
    interval: tuple[float, float] | tuple[None, None] = (None, None)
    parameters: dict[str, float] = field(default_factory=dict)
    predict: Callable[[Floats], Floats] | None = None  # maps edge counts to fitted log-likelihoods


def fit_change_points(curve: LikelihoodCurve, *, seed: int, threshold: float) -> list[ChangePoint]:
    """Fit the piecewise-linear, bent-cable, exponential and non-linear least-squares models.

    Parameters
    ----------
    curve
        Log-likelihoods by edge count.
    seed
        Seed of the bootstrap interval of the piecewise-linear change point.
    threshold
        Relative gain in log-likelihood below which the two exponential models place the change point.
    """
    fit_saturation = functools.partial(_fit_saturation_model, threshold=threshold)
    # Each model's name, degrees of freedom, minimum number of levels, and fitting function.
    models: list[tuple[str, int, int, Callable[[ChangePoint, LikelihoodCurve], ChangePoint]]] = [
        ("piecewise linear", 5, 4, functools.partial(_fit_piecewise_linear, seed=seed)),
        ("bent cable", 6, 4, _fit_bent_cable),
        ("exponential", 3, 3, functools.partial(fit_saturation, fit_decay=_fit_linear_decay)),
        ("non-linear least squares", 3, 3, functools.partial(fit_saturation, fit_decay=_fit_exponential_decay)),
    ]
    results = []
    for model, df, min_level_count, fit_model in models:
        if len(curve.x) < min_level_count:
            results.append(ChangePoint(model=model, df=df, note=f"It needs at least {min_level_count} values of m."))
        elif np.ptp(curve.means) <= _RELATIVE_TOLERANCE * np.abs(curve.means).max():
            results.append(ChangePoint(model=model, df=df, note="The likelihood is the same at every m."))
        else:
            template = ChangePoint(model=model, df=df, note="The likelihood follows a straight line.")
            results.append(fit_model(template, curve))
    return results


def _compute_aic(curve: LikelihoodCurve, fitted: Floats, df: int) -> float | None:
    """Return the AIC of ``fitted`` level means with ``df`` parameters and normal errors; None for a perfect fit."""
    point_count, variance = len(curve.y), curve.sum_squared_residuals(fitted).sum() / len(curve.y)
    is_perfect = variance <= _RELATIVE_TOLERANCE**2 * np.mean(curve.y**2)
    return None if is_perfect else point_count * (math.log(2 * math.pi * variance) + 1) + 2 * df


def _fit_regression(curve: LikelihoodCurve, *columns: Floats) -> tuple[Floats, Floats]:
    """Regress on an intercept, x and ``columns``; return the coefficients and the fitted value at each level."""
    design, weights = np.column_stack([np.ones_like(curve.x), curve.x, *columns]), np.sqrt(curve.counts)
    coefficients = np.linalg.lstsq(design * weights[:, None], curve.means * weights, rcond=None)[0]
    return coefficients, design @ coefficients


def _is_linear(curve: LikelihoodCurve) -> bool:
    residuals = curve.means - _fit_regression(curve)[1]
    return bool(np.abs(residuals).max() <= _RELATIVE_TOLERANCE * np.abs(curve.means).max())


def _fit_bent_line(
    template: ChangePoint, curve: LikelihoodCurve, bend: Callable[[Floats], Floats], **bend_parameters: float
) -> ChangePoint:
    """Fit ``b0 + b1 x + b2 bend(x)``. ``bend_parameters`` must include the change point ``a``."""
    (b0, b1, b2), fitted = _fit_regression(curve, bend(curve.x))
    return dataclasses.replace(
        template,
        edge_count=bend_parameters["a"],
        aic=_compute_aic(curve, fitted, template.df),
        note=f"The gain per edge goes from {b1:z,.1f} to {b1 + b2:z,.1f}.",
        parameters={"b0": float(b0), "b1": float(b1), "b2": float(b2), **bend_parameters},
        predict=lambda x: b0 + b1 * x + b2 * bend(x),
    )


def _fit_piecewise_linear(template: ChangePoint, curve: LikelihoodCurve, seed: int) -> ChangePoint:
    """Fit two joined lines, with a 95 % bootstrap percentile interval of the knot."""
    if _is_linear(curve):
        return template
    rng, point_count, centred = create_generator(seed, _SEED_LABEL), len(curve.y), curve.y - curve.y.mean()
    counts, sums = np.empty((2, 1 + RESAMPLE_COUNT, len(curve.x)))
    for resample_index in range(1 + RESAMPLE_COUNT):
        point_indices = rng.integers(point_count, size=point_count) if resample_index else np.arange(point_count)
        level_indices = curve.level_indices[point_indices]
        counts[resample_index] = np.bincount(level_indices, minlength=len(curve.x))
        sums[resample_index] = np.bincount(level_indices, centred[point_indices], minlength=len(curve.x))
    has_bend = np.count_nonzero(counts, axis=1) > 2
    knots = _find_best_knots(curve.x, counts[has_bend], sums[has_bend])
    lower, upper = np.quantile(knots[1:], [0.025, 0.975]).tolist()
    fit = _fit_bent_line(template, curve, lambda x: np.maximum(x - knots[0], 0), a=float(knots[0]))
    return dataclasses.replace(
        fit, interval=(lower, upper), note=f"{fit.note} 95 % interval: {lower:.2f} to {upper:.2f}."
    )


def _find_best_knots(x: Floats, counts: Floats, sums: Floats) -> Floats:
    """Return the exact least-squares knot for each row of ``counts`` and ``sums``, of shape (resample, level).

    Between two levels, a knot at ``a`` reduces the residual sum of squares of a straight line by
    ``(p - a q)^2 / (xx - 2 a x1 + a^2 ones)``. This has one maximum, so the best knot is a level or such a maximum.
    """

    def sum_higher_levels(values: Floats) -> Floats:
        return np.cumsum(values[:, ::-1], axis=1)[:, -3::-1]  # sums over the levels above each interior level

    total = counts.sum(axis=1, keepdims=True)
    centre = counts @ x[:, None] / total
    z = x - centre
    sum_of_squares = (counts * z**2).sum(axis=1, keepdims=True)
    linear_fit = sums.sum(axis=1, keepdims=True) / total + z * (sums * z).sum(axis=1, keepdims=True) / sum_of_squares
    residuals = sums - counts * linear_fit
    p, q = sum_higher_levels(residuals * z), sum_higher_levels(residuals)
    s0, s1, s2 = (sum_higher_levels(counts * z**power) for power in range(3))
    xx, x1 = s2 - s1**2 / total - s2**2 / sum_of_squares, s1 - s0 * s1 / total - s1 * s2 / sum_of_squares
    ones = s0 - s0**2 / total - s1**2 / sum_of_squares
    left, right = z[:, 1:-1], np.minimum(z[:, 2:], z[:, -2:-1])
    peak = np.divide(p * x1 - q * xx, p * ones - q * x1, out=left.copy(), where=p * ones != q * x1)
    knots = np.stack([left, peak.clip(left, right)])
    gains = _compute_rss_reduction(p - knots * q, xx - 2 * knots * x1 + knots**2 * ones, sum_of_squares)
    best_indices = np.hstack(list(gains)).argmax(axis=1, keepdims=True)
    return np.asarray((np.take_along_axis(np.hstack(list(knots)), best_indices, axis=1) + centre)[:, 0])


def _compute_rss_reduction(product: Floats, norm: Floats, scale: Floats) -> Floats:
    """Return the reduction in rss from one more regressor, or 0 if it is collinear with the others.

    ``product`` is the orthogonalised regressor's inner product with the response, and ``norm`` its squared norm.
    """
    return np.asarray(np.divide(product**2, norm, out=np.zeros_like(norm), where=norm > _RELATIVE_TOLERANCE * scale))


def _evaluate_cable(x: Floats, centre: Floats, half_width: Floats) -> Floats:
    """Evaluate the bent-cable basis function: zero, then quadratic within ``half_width`` of ``centre``, then linear."""
    offset = x - centre
    return np.where(np.abs(offset) < half_width, (offset + half_width) ** 2 / (4 * half_width), np.maximum(offset, 0))


def _fit_bent_cable(template: ChangePoint, curve: LikelihoodCurve) -> ChangePoint:
    """Fit the bent cable by a grid search over its centre and half-width."""
    if _is_linear(curve):
        return template
    x, weights = curve.x, np.sqrt(curve.counts)
    centres = np.linspace(x[0], x[-1], _GRID_SIZE)
    half_widths = np.ptp(x) / 2 * np.linspace(1 / _GRID_SIZE, 1, _GRID_SIZE)
    bends = _evaluate_cable(x, centres[:, None, None], half_widths[:, None]).reshape(-1, len(x)) * weights
    linear_basis = np.linalg.qr(np.column_stack([weights, weights * x]))[0]
    bends -= bends @ linear_basis @ linear_basis.T
    gains = _compute_rss_reduction(
        bends @ (weights * (curve.means - curve.y.mean())), (bends**2).sum(axis=1), curve.counts @ x**2
    )
    centre, half_width = centres[gains.argmax() // _GRID_SIZE], half_widths[gains.argmax() % _GRID_SIZE]
    return _fit_bent_line(
        template,
        curve,
        lambda points: _evaluate_cable(points, centre, half_width),
        a=float(centre),
        g=float(half_width),
    )


_DecayFit = tuple[float, float, Callable[[Floats], Floats]]  # a, b, and the fitted log deficit


def _fit_linear_decay(deficit: LikelihoodCurve) -> _DecayFit:
    """Fit ``a + b x`` to the log deficit."""
    a, b = _fit_regression(deficit)[0].tolist()
    return a, b, lambda x: a + b * x


def _fit_exponential_decay(deficit: LikelihoodCurve) -> _DecayFit:
    """Fit ``exp(a + b x)`` to the log deficit, by refining a grid over ``b``. Given ``b``, ``a`` has a closed form."""
    x, counts, sums = deficit.x - deficit.x[0], deficit.counts, deficit.counts * deficit.means
    rates = np.sinh(np.linspace(-8, 8, 8 * _GRID_SIZE + 1)) * _MAX_DECAY_RATE / np.sinh(8)
    for _ in range(_GRID_REFINEMENTS):
        max_exponents = np.maximum(rates * x[-1], 0)
        basis = np.exp(rates[:, None] * x - max_exponents[:, None])
        amplitudes = basis @ sums / (basis**2 @ counts)
        best_index = int((amplitudes * (basis @ sums)).argmax())
        b, log_amplitude = float(rates[best_index]), math.log(amplitudes[best_index]) - float(max_exponents[best_index])
        rates = np.linspace(rates[max(best_index - 1, 0)], rates[min(best_index + 1, len(rates) - 1)], _GRID_SIZE + 1)
    a = log_amplitude - b * float(deficit.x[0])
    return a, b, lambda points: np.exp(a + b * points)


def _fit_saturation_model(
    template: ChangePoint, curve: LikelihoodCurve, threshold: float, fit_decay: Callable[[LikelihoodCurve], _DecayFit]
) -> ChangePoint:
    """Fit the log deficit ``log(1 + max(y) - y)``, and find the first edge with a relative gain below ``threshold``."""
    asymptote = curve.y.max() + 1
    deficit = dataclasses.replace(curve, y=np.log1p(curve.y.max() - curve.y))
    a, b, fitted = fit_decay(deficit)

    def predict(x: Floats) -> Floats:
        return np.asarray(asymptote - np.exp(fitted(x)))

    edge_counts = np.arange(curve.x[0], curve.x[-1] + 1)
    # The gain is relative to the absolute log-likelihood, which may be negative.
    below_threshold = edge_counts[1:][np.diff(predict(edge_counts)) < threshold * np.abs(predict(edge_counts[:-1]))]
    gain_text = f"under {format_percent(threshold)} to the fitted likelihood"
    return dataclasses.replace(
        template,
        edge_count=float(below_threshold[0]) if len(below_threshold) else None,
        aic=_compute_aic(deficit, fitted(curve.x), template.df),
        note=f"The first edge that adds {gain_text}." if len(below_threshold) else f"No edge adds {gain_text}.",
        parameters={"a": a, "b": b},
        predict=predict,
    )
