"""The fit of one candidate to the spectra, and the score tests of additions to it."""

import functools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from sewall.core import CacheEntry, Floats
from sewall.data import BlockSpectra, History, ParameterValues
from sewall.history.candidates import SPLIT, Candidate, Event
from sewall.history.comparison import Fit, correct_gains, estimate_variances
from sewall.history.demography import BranchNames, Demography
from sewall.history.moves import Addition, Proposal
from sewall.history.parameters import RELATIVE_SIZE, SIZE, CoordinateMap, Parameter, Range, Values
from sewall.scenarios import build_history
from sewall.spectrum import (
    MISIDENTIFICATION_PRIOR,
    MISIDENTIFICATION_RATE,
    Observations,
    compute_goodness_of_fit,
    count_solver_moments,
    minimise_deviance,
    select_step_scale,
    solve_statistics,
)

_ARTEFACT_EVENT = Event("rare allele factors", 0)
_PROBE_FACTOR = 0.9
_TOLERANCE, _MAX_DEFICIT = 0.2, 100  # of the deviance, corrected for linkage and overdispersion
_STEP_COUNTS = (25, 10)  # at the first step scale, and at a finer one
_MIN_STEP_SCALE, PROBE_STEP_SCALE = 0.5, 2.0
_DIFFERENCE = 0.01  # in the coordinates


@dataclass(frozen=True, kw_only=True, eq=False)
class CandidateFitter:
    """The data of a search. Its methods are the tasks that threads or a cluster run.

    Attributes
    ----------
    finer_observations
        The same SNPs with more gene copies, if the overdispersion is to be measured on those.
    mutation_rate
        Per base and generation; 0 if the spectra are not dated.
    reference_size
        The size that the mean diversity of the populations implies, which scales the bounds of the parameters.
    """

    observations: Observations
    finer_observations: Observations | None
    mutation_rate: float
    reference_size: float = RELATIVE_SIZE

    @classmethod
    def from_spectra(
        cls, spectra: Sequence[BlockSpectra], checked_spectra: Sequence[BlockSpectra], mutation_rate: float | None
    ) -> Self:
        observations, checked = (
            Observations.from_spectra(item, has_mutation_rate=mutation_rate is not None)
            for item in (spectra, checked_spectra)
        )
        is_finer = checked_spectra[0].layout.degree > spectra[0].layout.degree
        return cls(
            observations=observations,
            finer_observations=checked if is_finer else None,
            mutation_rate=mutation_rate or 0.0,
        )

    def calibrate_scale(self, proposal: Proposal) -> Self:
        """Return the fitter with the reference size at which ``proposal``, made for this one, has the SNP count."""
        if not (partition := self.observations.partitions[0]).is_dated:
            return self
        (statistics,) = self.predict(proposal.candidate, [proposal.values])
        log_excess = statistics[partition.statistic_count - 1] / partition.snp_count
        return replace(self, reference_size=self.reference_size * float(np.exp(-log_excess)))

    def predict(self, candidate: Candidate, rows: Sequence[Values]) -> Floats:
        """Return the expected statistics, of shape (row, statistic), with long time steps."""
        return solve_statistics(
            *self._build_solver_arguments(candidate, _stack_rows(rows)), step_scale=PROBE_STEP_SCALE
        )

    def estimate_cost(self, proposal: Proposal) -> float:
        """Return a measure of the time to predict the statistics: the moments, times the operations on them."""
        history, values, observations, _ = self._build_solver_arguments(
            proposal.candidate, _stack_rows([proposal.values])
        )
        direction_count = sum(len(flow.directions) for flow in proposal.candidate.flows)
        return count_solver_moments(history, values, 1, observations) * (1 + direction_count)

    def fit(self, proposal: Proposal, *, inflation: float, reference_deviance: float, step_scale: float) -> CacheEntry:
        """Minimise the deviance from the values of ``proposal``, and return the entry that ``build_fit`` reads.

        A fit that cannot come close to ``reference_deviance`` ends early. ``step_scale`` is the solver's first.
        """
        unit = inflation * self.typical_variance
        candidate, observations = proposal.candidate, self.observations
        coordinates = self.build_coordinates(candidate)

        def predict(points: Floats) -> Floats:
            return self._predict_points(candidate, coordinates, points, step_scale)

        point = coordinates.compute_point(self._get_null_nuisance_values(candidate) | dict(proposal.values))
        max_deviance = reference_deviance + _MAX_DEFICIT * unit
        for step_count in _STEP_COUNTS:
            (result,) = minimise_deviance(
                predict,
                point[None],
                coordinates.bounds,
                observations,
                tolerance=_TOLERANCE * unit,
                max_step_count=step_count,
                max_objective=max_deviance,
            )
            point, previous_scale = result.point, step_scale
            if result.deviance > max_deviance:
                break
            # Strong migration, which needs short time steps, may emerge during a fit.
            arguments = self._build_solver_arguments(candidate, _stack_rows([coordinates.compute_values(point)]))
            if (step_scale := select_step_scale(*arguments, min_scale=_MIN_STEP_SCALE)) >= previous_scale:
                break
        scales = observations.compute_scales(result.expected)
        is_free = (np.abs(result.point - coordinates.bounds) > 1e-3).all(axis=0)
        axes, slopes, _ = np.linalg.svd((result.jacobian[is_free] / scales).T, full_matrices=False)
        tangents = axes * slopes / np.sqrt(slopes**2 + self.typical_variance)
        checked, expected = self.finer_observations or observations, result.expected
        if self.finer_observations:
            (expected,) = replace(self, observations=checked).predict(candidate, [coordinates.compute_values(point)])
        check = compute_goodness_of_fit(checked, expected, np.zeros((2, len(expected))), 1)
        return {
            "point": result.point,
            "expected": result.expected,
            "tangents": tangents,
            "deviance": result.deviance,
            "optimism": 2 * float(estimate_variances(observations, tangents, scales)[0].sum()),
            "inflation": check.variance_inflation,
            "step_scale": step_scale,
        }

    def build_fit(self, candidate: Candidate, entry: CacheEntry) -> Fit:
        fields = {name: value for name, value in entry.items() if name != "point"}
        return Fit(candidate, self.build_coordinates(candidate).compute_values(entry["point"]), **fields)

    def compute_directions(self, fit: Fit, additions: Sequence[Addition]) -> Floats:
        """Return the effect of each probe on the standardised statistics, of shape (statistic, probe)."""
        statistics = [self.predict(item.candidate, [*item.probes, *item.nulls]) for item in additions]
        differences = np.vstack([np.subtract(*np.split(rows, 2)) for rows in statistics])
        return np.asarray(np.nan_to_num(differences / self.observations.compute_scales(fit.expected)).T)

    def compute_slopes(self, fit: Fit) -> Floats:
        """Return the derivatives of the standardised statistics, of shape (coordinate, statistic)."""
        coordinates = self.build_coordinates(fit.candidate)
        points = coordinates.compute_point(fit.values) + _DIFFERENCE * np.eye(len(fit.values) + 1, len(fit.values), -1)
        statistics = self._predict_points(fit.candidate, coordinates, points, PROBE_STEP_SCALE)
        return np.asarray(
            (statistics[1:] - statistics[0]) / _DIFFERENCE / self.observations.compute_scales(fit.expected)
        )

    def screen(self, fit: Fit, additions: Sequence[Addition]) -> CacheEntry:
        """Return ``tests``: for each addition its gain, its decrease in deviance, its best probe and multiple."""
        observations = self.observations
        scales = observations.compute_scales(fit.expected)
        directions = self.compute_directions(fit, additions)
        directions -= fit.tangents @ (fit.tangents.T @ directions)
        products = (observations.statistics - fit.expected) / scales @ directions
        norms = np.square(directions).sum(axis=0) + 1e-12
        tests, first_row = [], 0
        lower, upper = np.repeat(
            [item.multiple_range for item in additions], [len(item.probes) for item in additions], axis=0
        ).T
        multiples = np.clip(products / norms, lower, upper)
        decreases = multiples * (2 * products - multiples * norms)
        gains = correct_gains(observations, decreases, directions, scales)
        for addition in additions:
            row = first_row + int(gains[first_row : first_row + len(addition.probes)].argmax())
            tests.append([gains[row], decreases[row], row - first_row, multiples[row]])
            first_row += len(addition.probes)
        return {"tests": np.array(tests)}

    def select_unit_branch(self, fit: Fit) -> int:
        """Return the branch whose first size is to be the unit: the root, unless a tip's is much better determined."""
        coordinates, clades = self.build_coordinates(fit.candidate), [fit.candidate.root, *fit.candidate.tips]
        slopes = self.compute_slopes(fit)
        covariance = np.linalg.inv(slopes @ slopes.T / self.typical_variance + 0.1 * np.eye(len(slopes)))
        ratio_variances = np.add.outer(np.diag(covariance), np.diag(covariance)) - 2 * covariance
        columns = [index for index, item in enumerate(coordinates.parameters) if item.role in (SIZE, SPLIT)]
        rows = [coordinates.parameters.index(Parameter(SIZE, clade)) for clade in clades]
        variances = np.median(ratio_variances[np.ix_(rows, columns)], axis=1)
        return clades[0 if variances[0] < 2 * variances.min() + 0.05 else int(variances.argmin())]

    def list_artefact_additions(self, fit: Fit) -> Iterator[Addition]:
        """Yield free factors for the rarest classes, unless ``fit`` has them, with a probe for each."""
        if self._rare_ranges and not fit.candidate.has_rare_factors:
            values = {**fit.values, **dict.fromkeys(map(Parameter, self._rare_ranges), 1.0)}
            probes = [values | {Parameter(name): _PROBE_FACTOR} for name in self._rare_ranges]
            yield Addition(
                replace(fit.candidate, has_rare_factors=True), _ARTEFACT_EVENT, probes, [values] * len(probes)
            )

    @functools.cached_property
    def typical_variance(self) -> float:
        """The factor by which linkage increases the variance of a gradual trend over the cells."""
        scales = self.observations.compute_scales(self.observations.statistics)
        direction = np.abs(self.observations.statistics)[:, None]
        direction /= np.linalg.norm(direction)
        return max(float(estimate_variances(self.observations, direction, scales)[0][0]), 1.0)

    @functools.cached_property
    def _rare_ranges(self) -> dict[str, Range]:
        """The factors of the rare classes that are a small part of each table."""
        degree = self.observations.partitions[0].spectra.layout.degree
        return {
            item.parameter_name: Range(item.prior.lower, item.prior.upper, item.prior.offset)
            for item in self.observations.rare_classes
            if item.max_count <= degree / 6
        }

    def _get_nuisance_ranges(self, candidate: Candidate) -> dict[str, Range]:
        is_polarised = not all(partition.spectra.is_folded for partition in self.observations.partitions)
        ranges = {MISIDENTIFICATION_RATE: Range(**vars(MISIDENTIFICATION_PRIOR))} if is_polarised else {}
        return ranges | (self._rare_ranges if candidate.has_rare_factors else {})

    def _get_null_nuisance_values(self, candidate: Candidate) -> dict[Parameter, float]:
        return {Parameter(name): float(name != MISIDENTIFICATION_RATE) for name in self._get_nuisance_ranges(candidate)}

    def build_coordinates(self, candidate: Candidate) -> CoordinateMap:
        return CoordinateMap.from_candidate(candidate, self.reference_size, self._get_nuisance_ranges(candidate))

    def _predict_points(
        self, candidate: Candidate, coordinates: CoordinateMap, points: Floats, step_scale: float
    ) -> Floats:
        columns = dict(zip(coordinates.parameters, coordinates.compute_columns(points), strict=True))
        return solve_statistics(*self._build_solver_arguments(candidate, columns), step_scale=step_scale)

    def _build_solver_arguments(
        self, candidate: Candidate, columns: Mapping[Parameter, Floats]
    ) -> tuple[History, ParameterValues, Observations, Floats]:
        history, names = _compile_candidate(candidate)
        values = {names.format_parameter(parameter): column for parameter, column in columns.items()}
        return history, values, self.observations, np.full(len(next(iter(values.values()))), self.mutation_rate)


def _stack_rows(rows: Sequence[Values]) -> dict[Parameter, Floats]:
    return {parameter: np.array([row[parameter] for row in rows]) for parameter in rows[0]}


@functools.lru_cache(maxsize=256)
def _compile_candidate(candidate: Candidate) -> tuple[History, BranchNames]:
    names = BranchNames.from_populations([f"p{index}" for index in range(len(candidate.tips))], [candidate])
    return build_history(Demography(candidate, names).build_scenario(), names.populations), names
