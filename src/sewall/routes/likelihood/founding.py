"""The likelihood of one population's origins, and the posterior of its founding under each."""

import functools
import itertools
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy import special

from sewall.core import Floats, Ints, create_generator
from sewall.routes.estimates import FoundingEstimate, Residual
from sewall.routes.invasion import Invasion
from sewall.routes.likelihood.linkage import estimate_contrast_variances, estimate_excess_covariance
from sewall.routes.likelihood.sources import (
    TOLERANCE_COUNT,
    SourceComponent,
    SourceModel,
    divide_prior,
    standardise_bounds,
)

_SHARE_CELL_COUNT = 4
_DRAW_COUNT = 1000
_SMALL_CONTRIBUTION_EXPONENT = 3
# The weight of the model's covariance against that among blocks, per statistic. Blocks of few loci have heavy tails.
_MODEL_BLOCK_COUNT, _MODEL_LOCUS_COUNT = 5, 25
_OBSERVED_WEIGHT = 1 / 3  # of the founded sample in the covariance, with which a chi-square approximates a deviance
_RIDGE = 1e-4
_OUT_OF_BOUNDS_WEIGHT = 0.05  # of a cell's tail beyond its prior, so that ample data can still override a bound
_SIGNIFICANCE_LEVEL = 1e-3
_OUTLIER_Z_SCORE = 3
_MIN_RELATIVE_RESIDUALS = 0.01, 0.2  # at order 1 and above; with many loci, smaller ones are significant but harmless
_MIN_SEVERITY, _MIN_SHARE = 1e-3, 1e-3


class _Mixture(NamedTuple):
    """The components of one origin: every combination of its sources' components and a cell of the proportion."""

    parts: list[tuple[SourceComponent, ...]]
    weights: Floats  # (component,)
    shares: Floats  # (component, 2): mean and standard deviation of the first source's proportion
    means: Floats  # (component, order, sample)
    errors: Floats  # (component, order, sample)
    tolerances: Floats  # (component, parameter, order, sample): the proportion, and then those of each source
    bounds: Floats  # (component, parameter, 2): the range of each prior, in standard deviations
    coefficients: Floats  # (component, sample)


class _MixtureFit(NamedTuple):
    log_likelihoods: Floats  # (component,), including the prior weight
    chi_squares: Floats  # (component,)
    parameter_means: Floats  # (component, parameter): posterior of each tolerance's standard normal coefficient
    parameter_sds: Floats
    gains: Floats  # (component, statistic, parameter): derivative of those means with respect to the data
    noise_variances: Floats  # (component, parameter): the variance of those means that the covariance predicts
    residual_sds: Floats  # (component, statistic)


def _compute_log_mass(bounds: Floats, means: Floats | float, sds: Floats | float) -> Floats:
    """Return, for each component, the log weight that ``bounds`` leave to independent normal parameters."""
    inside = special.ndtr((bounds[..., 1] - means) / sds) - special.ndtr((bounds[..., 0] - means) / sds)
    return np.asarray(np.log(inside + _OUT_OF_BOUNDS_WEIGHT * (1 - inside)).sum(axis=1))


@dataclass(frozen=True, eq=False)
class FoundingLikelihood:
    """The comparison of the ``origins`` of the population ``name``, each a graph in which it has other sources.

    The data are the novelty of its gene copies to the samples ``columns``, by index. Their covariance has the shape of
    drift in the source, and is scaled and shrunk to the covariance among blocks of loci, which allows for the
    bottleneck and for linkage. If the best origin leaves a misfit, the covariance is inflated by it, unless
    ``fixed_dispersion`` gives the factor.
    """

    model: SourceModel
    name: str
    origins: Sequence[Invasion]
    columns: list[int]
    fixed_dispersion: float | None = None

    @functools.cached_property
    def _index(self) -> int:
        return self.model.statistics.get_index(self.origins[0].populations[self.name].representatives)

    def _flatten(self, values: Floats) -> Floats:
        """Select ``columns`` from an array of shape (..., order, sample), and merge those two axes."""
        return values[..., self.columns].reshape(*values.shape[:-2], -1)

    @functools.cached_property
    def _mixtures(self) -> list[_Mixture]:
        return list(map(self._build_mixture, self.origins))

    def _build_mixture(self, origin: Invasion) -> _Mixture:
        sources = [self.model.list_components(source, origin) for source in origin.get_route(self.name)]
        share_prior = self.model.config.priors["share"]
        cells = divide_prior(share_prior, _SHARE_CELL_COUNT) if len(sources) > 1 else [(1.0, 0.0)]
        *source_indices, cell_indices = np.indices([*map(len, sources), len(cells)]).reshape(len(sources) + 1, -1)
        shares = np.array(cells)[cell_indices]

        def gather(attribute: str) -> list[Floats]:
            return [
                np.array([getattr(component, attribute) for component in components])[indices]
                for components, indices in zip(sources, source_indices, strict=True)
            ]

        def weigh(attribute: str) -> list[Floats]:
            proportions = shares[:, 0], 1 - shares[:, 0]
            return [(values.T * weight).T for values, weight in zip(gather(attribute), proportions, strict=False)]

        # A small proportion of a barely diverged lineage would be indistinguishable from its sampled relative.
        weights = np.prod(gather("weight"), axis=0)
        for source, divergences in zip(origin.get_route(self.name), weigh("divergence"), strict=True):
            if source in origin.lineages:
                contributions = np.minimum(divergences[:, 0] / self.model.config.min_divergence, 1)
                weights = weights * contributions**_SMALL_CONTRIBUTION_EXPONENT
        means = gather("mean")
        share_tolerance = (shares[:, 1, None, None] * (means[0] - means[-1]))[:, None]
        share_bounds = np.array([[standardise_bounds(share_prior, *cell)] for cell in cells])[cell_indices]
        return _Mixture(
            parts=[parts for parts in itertools.product(*sources) for _ in cells],
            weights=weights / weights.sum(),
            shares=shares,
            means=np.sum(weigh("mean"), axis=0),
            errors=np.linalg.norm(weigh("errors"), axis=0),
            tolerances=np.concatenate([share_tolerance, *weigh("tolerances")], axis=1),
            bounds=np.concatenate([share_bounds, *gather("bounds")], axis=1),
            coefficients=np.sum(weigh("coefficients"), axis=0),
        )

    @functools.cached_property
    def _nearest_coefficients(self) -> Floats:
        """The combination of the samples, among those of all origins, with the lowest f2 to the population."""
        coefficients = np.concatenate([mixture.coefficients for mixture in self._mixtures])
        diversities = self.model.statistics.diversities
        distances = 2 * coefficients @ diversities[self._index] - ((coefficients @ diversities) * coefficients).sum(1)
        return np.asarray(coefficients[distances.argmin()])

    @functools.cached_property
    def _copy_covariances(self) -> Floats:
        """The covariance for one gene copy of each sample, of shape (sample, statistic, statistic)."""
        statistics = self.model.statistics
        indices = np.arange(statistics.totals[0].size).reshape(statistics.totals[0].shape)[:, self.columns].ravel()
        covariances = statistics.covariances[:, indices][:, :, indices]
        return np.asarray(covariances + _RIDGE * np.diag(np.diagonal(covariances.mean(axis=0)) + _RIDGE))

    def _compute_model_covariances(self, coefficients: Floats, means: Floats | None = None) -> Floats:
        """Return the unscaled covariance of each component. A variance grows with its statistic's mean."""
        weights = np.maximum(coefficients, 0)
        covariances = np.tensordot(weights, self._copy_covariances, 1)
        if means is not None:
            ratios = self._flatten(means) / (weights @ self._flatten(self.model.statistics.totals))
            factors = np.sqrt(ratios.clip(0.5, 25))
            covariances *= factors[:, :, None] * factors[:, None]
        return np.asarray((1 - _OBSERVED_WEIGHT) * covariances + _OBSERVED_WEIGHT * self._copy_covariances[self._index])

    @functools.cached_property
    def _block_residuals(self) -> Floats:
        """The centred residuals from the nearest combination, of shape (block with data, statistic)."""
        blocks = self._flatten(self.model.statistics.blocks)
        observed, expected = blocks[:, self._index], self._nearest_coefficients @ blocks
        totals, residuals = (observed + expected).sum(axis=0), observed - expected
        residuals -= (observed + expected) * residuals.sum(axis=0) / np.where(totals > 0, totals, np.inf)
        return np.asarray(residuals[observed.any(axis=1) | expected.any(axis=1)])

    @functools.cached_property
    def _covariance_terms(self) -> tuple[float, Floats]:
        """The factor of the model's covariance, and the weighted covariance among blocks that is added to it."""
        residuals = self._block_residuals
        block_count, statistic_count = residuals.shape
        model_covariance = self._compute_model_covariances(self._nearest_coefficients)
        empirical = residuals.T @ residuals * block_count / max(block_count - 1, 1)
        # One more block stands for the sampling of a single individual, since few blocks give a poor estimate.
        scale = np.trace(np.linalg.solve(model_covariance, empirical)) / statistic_count
        scale += 0.5 / max(block_count, 1) ** 2
        model_block_count = _MODEL_BLOCK_COUNT + _MODEL_LOCUS_COUNT * block_count / self.model.statistics.locus_count
        weight = block_count / (block_count + model_block_count * statistic_count)
        scale, empirical = (1 - weight) * scale, weight * empirical
        return float(scale), empirical + estimate_excess_covariance(residuals, scale * model_covariance + empirical)

    def _fit_mixture(self, mixture: _Mixture, dispersion: float) -> _MixtureFit:
        scale, empirical = self._covariance_terms
        noise = dispersion * (scale * self._compute_model_covariances(mixture.coefficients, mixture.means) + empirical)
        tolerances, diagonal = self._flatten(mixture.tolerances), np.arange(len(empirical))
        covariances = noise + tolerances.mT @ tolerances
        covariances[:, diagonal, diagonal] += self._flatten(mixture.errors) ** 2
        residuals = self._flatten(self.model.statistics.totals[self._index] - mixture.means)[:, None]
        vectors = np.concatenate([residuals, tolerances], axis=1)
        solutions = np.linalg.solve(covariances, vectors.mT)
        products, gains = vectors @ solutions, solutions[:, :, 1:]
        log_volumes = np.linalg.slogdet(covariances)[1] - np.linalg.slogdet(noise)[1]
        means, sds = products[:, 0, 1:], np.sqrt(np.maximum(1 - np.diagonal(products, axis1=1, axis2=2)[:, 1:], 1e-12))
        log_truncations = _compute_log_mass(mixture.bounds, means, sds) - _compute_log_mass(mixture.bounds, 0, 1)
        return _MixtureFit(
            log_likelihoods=np.log(mixture.weights) + log_truncations - (products[:, 0, 0] + log_volumes) / 2,
            chi_squares=products[:, 0, 0],
            parameter_means=means,
            parameter_sds=sds,
            gains=gains,
            noise_variances=(gains * (noise @ gains)).sum(axis=1),
            residual_sds=np.sqrt(noise[:, diagonal, diagonal] + self._flatten(mixture.errors) ** 2),
        )

    @property
    def statistic_count(self) -> int:
        return len(self.columns) * len(self.model.statistics.orders)

    @functools.cached_property
    def _nominal_fits(self) -> list[_MixtureFit]:
        return [self._fit_mixture(mixture, 1) for mixture in self._mixtures]

    @functools.cached_property
    def dispersion(self) -> float:
        """The factor by which the best origin's chi-square exceeds its mean plus one standard deviation, or 1."""
        if self.fixed_dispersion is not None:
            return self.fixed_dispersion
        chi_square = min(float(fit.chi_squares.min()) for fit in self._nominal_fits)
        return max(chi_square / (self.statistic_count + float(np.sqrt(2 * self.statistic_count))), 1.0)

    @functools.cached_property
    def _fits(self) -> list[_MixtureFit]:
        if self.dispersion == 1:
            return self._nominal_fits
        return [self._fit_mixture(mixture, self.dispersion) for mixture in self._mixtures]

    @property
    def log_likelihoods(self) -> Floats:
        """The log marginal likelihood of each origin, relative to a perfect fit."""
        return np.array([np.logaddexp.reduce(fit.log_likelihoods) for fit in self._fits])

    def estimate(self, origin_index: int) -> FoundingEstimate:
        """Return the posterior of the founding under one origin."""
        origin, mixture, fit = self.origins[origin_index], self._mixtures[origin_index], self._fits[origin_index]
        rng, probabilities = create_generator(0, "founding"), special.softmax(fit.log_likelihoods)
        indices, best = rng.choice(len(probabilities), _DRAW_COUNT, p=probabilities), int(probabilities.argmax())
        deviates = rng.normal(fit.parameter_means[indices], self._compute_robust_sds(fit)[indices])
        shares = mixture.shares[indices, 0] + mixture.shares[indices, 1] * deviates[:, 0]
        sources, model = origin.get_route(self.name), self.model
        shares = shares.clip(_MIN_SHARE, 1 - _MIN_SHARE) if len(sources) > 1 else shares
        divergence, fractions, own_drift, clade = np.empty(0), {}, np.zeros(_DRAW_COUNT), []
        for position, (source, proportions) in enumerate(zip(sources, (shares, 1 - shares), strict=False)):
            parts, offset = [parts[position] for parts in mixture.parts], 1 + position * TOLERANCE_COUNT
            own_drift += proportions**2 * np.array([part.own_drift for part in parts])[indices]
            if source in origin.lineages:
                mean, sd = np.array([part.divergence for part in parts])[indices].T
                divergence = np.maximum(mean + sd * deviates[:, offset], model.config.min_divergence)
                own_drift += proportions**2 * rng.normal(0, divergence / 2)
                clade = model.list_native_clade(parts[best].sample, float(np.median(divergence)))
            elif source in origin.bridgeheads:
                mean, sd = np.array([part.fraction for part in parts])[indices].T
                fractions[source] = (mean + sd * deviates[:, offset + 1]).clip(0.01, 0.99)
        share = float(np.median(shares))
        samples: dict[str, tuple[str, ...]] = {}
        for position, source in enumerate(sources):
            support: dict[tuple[str, ...], float] = {}
            for parts_of_component, probability in zip(mixture.parts, probabilities.tolist(), strict=True):
                if sample := parts_of_component[position].sample:
                    support[sample] = support.get(sample, 0) + probability
            samples |= {source: max(support, key=support.__getitem__)} if support else {}
        return FoundingEstimate(
            proportions=dict(zip(sources, (share, 1 - share), strict=False)),
            samples=samples,
            share=shares,
            severity=self._draw_severities(mixture, fit, indices, own_drift, rng),
            divergence=divergence,
            clade=clade,
            bridgehead_fractions=fractions,
            residuals=self._list_residuals(mixture, self._nominal_fits[origin_index]),
        )

    def _compute_robust_sds(self, fit: _MixtureFit) -> Floats:
        """Return the parameters' standard deviations, raised where their variance among windows of blocks is higher."""
        variances = estimate_contrast_variances(self._block_residuals, fit.gains)
        return np.asarray(np.sqrt(fit.parameter_sds**2 + np.maximum(variances - fit.noise_variances, 0)))

    def _draw_severities(
        self, mixture: _Mixture, fit: _MixtureFit, indices: Ints, own_drift: Floats, rng: np.random.Generator
    ) -> Floats:
        """Return twice the drift that the f2 to the source shows, less the drift since the bottleneck."""
        statistics, index = self.model.statistics, self._index
        means = mixture.means[:, 0] + np.einsum("cp,cps->cs", fit.parameter_means, mixture.tolerances[:, :, 0])
        source_diversities = (mixture.coefficients * means).sum(axis=1)
        f2 = 2 * mixture.coefficients @ statistics.diversities[index] - source_diversities
        losses = (f2 - statistics.diversities[index, index]) / source_diversities
        contrast = self._nearest_coefficients - np.eye(len(statistics.samples))[index]
        block_f2 = -statistics.blocks[:, :, 0] @ contrast @ contrast
        block_diversities = statistics.blocks[:, :, 0] @ self._nearest_coefficients @ self._nearest_coefficients
        total_diversity = max(float(block_diversities.sum()), 1e-9)
        residuals = (block_f2 - block_diversities * block_f2.sum() / total_diversity) / total_diversity
        sd = np.sqrt(
            max(residuals @ residuals, estimate_contrast_variances(residuals[:, None], np.ones((1, 1))).item())
        )
        drifts = -np.log1p(-rng.normal(losses[indices], sd).clip(max=0.99)) - own_drift
        sizes = self.model.config.priors["size"].sample(rng, len(indices))
        return np.asarray(np.maximum(2 * drifts - self.model.elapsed_generations / sizes, _MIN_SEVERITY))

    def _list_residuals(self, mixture: _Mixture, fit: _MixtureFit) -> list[Residual]:
        """Return the statistics under the best component, as means over loci."""
        statistics, best = self.model.statistics, int(fit.chi_squares.argmin())
        fitted = mixture.means[best] + np.tensordot(fit.parameter_means[best], mixture.tolerances[best], 1)
        observed, expected = self._flatten(statistics.totals[self._index]), self._flatten(fitted)
        z_scores = np.abs(observed - expected) / fit.residual_sds[best]
        limits = np.repeat(np.where(statistics.orders == 1, *_MIN_RELATIVE_RESIDUALS), len(self.columns))
        is_large = np.abs(observed - expected) > limits * expected
        is_rejected = special.chdtrc(self.statistic_count, fit.chi_squares[best]) < _SIGNIFICANCE_LEVEL
        is_outlying = is_rejected & is_large & (z_scores >= min(_OUTLIER_Z_SCORE, z_scores.max()))
        families = ["gene diversity" if order == 1 else "private alleles" for order in statistics.orders]
        labels = itertools.product(families, (statistics.samples[column] for column in self.columns))
        values = np.array([observed, expected, fit.residual_sds[best]]).T / max(statistics.locus_count, 1)
        return [
            Residual(f"{family} ({self.name}, {self.model.label_sample(sample)})", value, mean, sd, bool(flag))
            for (family, sample), (value, mean, sd), flag in zip(labels, values.tolist(), is_outlying, strict=False)
        ]
