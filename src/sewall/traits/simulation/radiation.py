"""Successive epochs of speciation: the exact moments of all subpopulations, and exact simulation.

Species are indexed from 0 in breadth-first order, so the daughters of species ``i`` are ``2 i + 1`` and ``2 i + 2``.
Trait values are relative to the initial mean.
"""

import functools
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from sewall.core import Floats, Ints
from sewall.data import Phylogeny
from sewall.traits.simulation.speciation import DIFFERENCE, SUM, PairMoments, SpeciesDynamics, convert_to_subpopulations


@dataclass(frozen=True, kw_only=True, eq=False)
class SpeciesHistory:
    """The lifetime of one species within a radiation, with the moments of its two subpopulations."""

    dynamics: SpeciesDynamics
    birth_time: float
    optimum: float  # the parent's optimum, from which the two subpopulation optima diverge
    time_slice: slice  # the radiation's recorded times within the lifetime
    ages: Floats  # (age,): the ages at birth, at those times and at the end
    moments: PairMoments

    @property
    def retention(self) -> Floats:
        """The fraction of the initial deviation from the optimum that remains at each age, of shape (age,)."""
        retention: Floats = np.exp(-self.moments.decay_exponents[SUM])
        return retention

    def offset_paths(self, start_values: Floats, zero_start_paths: Floats) -> Floats:
        """Return paths of shape (2, age, replicate) that begin at ``start_values``, of shape (replicate,).

        ``zero_start_paths`` are the paths of a species whose initial value and parental optimum are 0.
        """
        paths: Floats = zero_start_paths + self.optimum + np.outer(self.retention, start_values - self.optimum)
        return paths


@dataclass(frozen=True, kw_only=True, eq=False)
class RadiationSample:
    """Simulated replicates of a radiation."""

    disparity: Floats  # (time, replicate)
    first_species_paths: Floats  # (2, age, replicate)
    final_values: Floats  # (subpopulation, replicate)
    first_replicate_paths: list[Floats]  # for each species, (2, age)


@dataclass(frozen=True, kw_only=True, eq=False)
class RadiationModel:
    """A balanced radiation, in which every species splits into two.

    Attributes
    ----------
    dynamics
        The optima and migration of each species, in breadth-first order.
    alpha, sigma2
        The selection strength and the diffusion variance, per unit of time.
    first_optimum
        The optimum from which those of the first species diverge, relative to the initial mean.
    start_sd
        The standard deviation of the initial value among replicates.
    step_count
        The number of recorded time steps per epoch.
    """

    dynamics: Sequence[SpeciesDynamics]
    alpha: float
    sigma2: float
    first_optimum: float
    start_sd: float
    step_count: int

    def remove_migration(self) -> RadiationModel:
        """Return a copy with ``m0`` set to 0 and unchanged epoch durations."""
        return replace(self, dynamics=[replace(dynamics, m0=0.0) for dynamics in self.dynamics])

    @property
    def epoch_count(self) -> int:
        return len(self.dynamics).bit_length()

    @property
    def _first_final_species(self) -> int:
        return len(self.dynamics) // 2

    @functools.cached_property
    def _end_times(self) -> Floats:
        """The time at which each species ends. All species of the last epoch end when the last of them splits."""
        end_times = np.array([dynamics.duration for dynamics in self.dynamics])
        for species_index in range(1, len(end_times)):
            end_times[species_index] += end_times[(species_index - 1) // 2]
        end_times[self._first_final_species :] = end_times.max()
        return end_times

    @functools.cached_property
    def times(self) -> Floats:
        """The recorded times. Every ``step_count``-th is the time at which the last species of an epoch splits."""
        epoch_ends = [
            0.0,
            *(float(self._end_times[_get_epoch_slice(epoch)].max()) for epoch in range(self.epoch_count)),
        ]
        times: Floats = np.interp(
            np.arange(self.epoch_count * self.step_count + 1) / self.step_count, np.arange(len(epoch_ends)), epoch_ends
        )
        return times

    @functools.cached_property
    def species(self) -> list[SpeciesHistory]:
        """The history of each species. Species with equal dynamics and lifetimes share their moments."""

        @functools.cache
        def compute_lifetime(
            dynamics: SpeciesDynamics, birth_time: float, end_time: float
        ) -> tuple[slice, Floats, PairMoments]:
            time_slice = slice(*np.searchsorted(self.times, [birth_time, end_time], side="right").tolist())
            ages = np.r_[birth_time, self.times[time_slice], end_time] - birth_time
            return time_slice, ages, PairMoments.from_dynamics(dynamics, self.alpha, self.sigma2, ages)

        histories: list[SpeciesHistory] = []
        for species_index, (dynamics, end_time) in enumerate(zip(self.dynamics, self._end_times.tolist(), strict=True)):
            birth_time, optimum = 0.0, self.first_optimum
            if species_index:
                parent, subpopulation = divmod(species_index - 1, 2)
                birth_time = float(self._end_times[parent])
                optimum = histories[parent].optimum + float(self.dynamics[parent].compute_optima(np.inf)[subpopulation])
            time_slice, ages, moments = compute_lifetime(dynamics, birth_time, end_time)
            histories.append(
                SpeciesHistory(
                    dynamics=dynamics,
                    birth_time=birth_time,
                    optimum=optimum,
                    time_slice=time_slice,
                    ages=ages,
                    moments=moments,
                )
            )
        return histories

    @functools.cached_property
    def subpopulation_counts(self) -> Ints:
        """The number of extant subpopulations, of shape (time,)."""
        counts = np.zeros(len(self.times), dtype=np.int64)
        for species in self.species:
            counts[species.time_slice] += 2
        counts[0] = 2
        return counts

    @functools.cached_property
    def expected_moments(self) -> list[tuple[Floats, Floats]]:
        """For each species, the two means, of shape (2, age), and their common variance, of shape (age,)."""
        start_moments, moments = [(0.0, self.start_sd**2)], []
        for species_index, species in enumerate(self.species):
            mean, variance = start_moments[species_index]
            zero_start_means = convert_to_subpopulations(species.moments.means)[..., None]
            means = species.offset_paths(np.array([mean]), zero_start_means)[..., 0]
            variances = species.retention**2 * variance + species.moments.variances.sum(axis=0)
            start_moments += [(mean, variances[-1]) for mean in means[:, -1]]
            moments.append((means, variances))
        return moments

    @property
    def final_means(self) -> Floats:
        return np.concatenate([means[:, -1] for means, _ in self.expected_moments[self._first_final_species :]])

    @property
    def final_optima(self) -> Floats:
        final_species = self.species[self._first_final_species :]
        return np.concatenate([species.optimum + species.dynamics.compute_optima(np.inf) for species in final_species])

    @functools.cached_property
    def final_covariance(self) -> Floats:
        """The covariance matrix of the final subpopulations."""
        covariance = np.array([[self.start_sd**2]])
        for epoch in range(self.epoch_count):
            epoch_species = self.species[_get_epoch_slice(epoch)]
            retention = np.array([species.retention[-1] for species in epoch_species])
            added_variances = np.array([species.moments.variances[:, -1] for species in epoch_species])
            covariance = np.kron(
                covariance * np.outer(retention, retention) + np.diag(added_variances[:, SUM]), np.ones((2, 2))
            )
            covariance += np.kron(np.diag(added_variances[:, DIFFERENCE]), [[1, -1], [-1, 1]])
        return covariance

    @functools.cached_property
    def expected_disparity(self) -> Floats:
        """The expected variance among the extant subpopulations, with their count as divisor, of shape (time,)."""
        sums, squares = np.zeros((2, len(self.times)))
        for species, (means, variances) in zip(self.species, self.expected_moments, strict=True):
            sums[species.time_slice] += means.sum(axis=0)[1:-1]
            squares[species.time_slice] += (means**2 + variances).sum(axis=0)[1:-1]
        disparity: Floats = (
            squares / self.subpopulation_counts
            - (sums**2 + self._compute_sum_variance()) / self.subpopulation_counts**2
        )
        return disparity.clip(0)

    def _compute_sum_variance(self) -> Floats:
        """Return the variance of the sum of all extant subpopulations, of shape (time,).

        The recursion runs from the last species to the first. ``weights[i, t]`` is the coefficient of the initial value
        of species ``i`` in the sum at time ``t``.
        """
        weights, total = np.zeros((2 * len(self.species) + 1, len(self.times))), np.zeros(len(self.times))
        for species_index, species in reversed(list(enumerate(self.species))):
            component_weights = convert_to_subpopulations(weights[2 * species_index + 1 : 2 * species_index + 3])
            added_variances = species.moments.variances
            total += added_variances[:, -1] @ component_weights**2
            total[species.time_slice] += 4 * added_variances[SUM, 1:-1]
            weights[species_index] = species.retention[-1] * component_weights[SUM]
            weights[species_index, species.time_slice] = 2 * species.retention[1:-1]
        variances: Floats = total + (self.start_sd * weights[0]) ** 2
        return variances

    def simulate_replicates(self, rng: np.random.Generator, replicate_count: int) -> RadiationSample:
        """Sample ``replicate_count`` radiations from the exact transition distributions."""
        start_values, first_replicate_paths = [self.start_sd * rng.standard_normal(replicate_count)], []
        sums, squares = np.zeros((2, len(self.times), replicate_count))
        for species_index, species in enumerate(self.species):
            paths = species.offset_paths(
                start_values[species_index], species.moments.simulate_paths(rng, replicate_count)
            )
            sums[species.time_slice] += paths.sum(axis=0)[1:-1]
            squares[species.time_slice] += (paths**2).sum(axis=0)[1:-1]
            start_values += list(paths[:, -1].copy())
            first_replicate_paths.append(paths[..., 0].copy())
            if not species_index:
                first_species_paths = paths
        disparity = (
            squares / self.subpopulation_counts[:, None] - (sums / self.subpopulation_counts[:, None]) ** 2
        ).clip(0)
        return RadiationSample(
            disparity=disparity,
            first_species_paths=first_species_paths,
            final_values=np.array(start_values[len(first_replicate_paths) :]),
            first_replicate_paths=first_replicate_paths,
        )

    def build_tree(self, *, of_subpopulations: bool) -> Phylogeny:
        """Return the phylogeny whose branches are species, or subpopulations, with the tips in index order."""
        lengths = np.array([species.ages[-1] for species in self.species])
        lengths = np.r_[0, np.repeat(lengths, 2) if of_subpopulations else lengths[1:]]
        order, stack = [], [0]
        while stack:
            order.append(node := stack.pop())
            stack += [2 * node + 2, 2 * node + 1] * (2 * node + 1 < len(lengths))
        parent = np.r_[-1, np.argsort(order)[(np.array(order[1:], dtype=np.int64) - 1) // 2]]
        names = tuple(format_species_name(node) for node in range(len(lengths) // 2, len(lengths)))
        return Phylogeny(parent=parent, branch_lengths=lengths[order], tip_names=names)


def format_species_name(species_index: int) -> str:
    """Return the name that encodes the path from the first species, s, to ``species_index``.

    >>> format_species_name(0), format_species_name(1), format_species_name(5)
    ('s', 's1', 's21')
    """
    return "s" + f"{species_index + 1:b}"[1:].replace("1", "2").replace("0", "1")


def _get_epoch_slice(epoch: int) -> slice:
    """Return the species indices of the zero-based ``epoch``."""
    return slice(2**epoch - 1, 2 ** (epoch + 1) - 1)
