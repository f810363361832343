"""The observed covariance matrix to which graphs are fitted, and its resampling."""

import functools
from dataclasses import dataclass
from typing import Literal, Self

import numpy as np

from sewall.core import Floats, InputError, PathLike, format_list
from sewall.graph.inputs.blocks import F2Blocks, convert_f2_to_covariance
from sewall.graph.inputs.matrices import read_matrix
from sewall.graph.model.targets import FitTarget, build_composite_target, compute_standard_error

Resampling = Literal["bootstrap", "block-size"]

_MIN_MERGED_BLOCKS, _MIN_DISTINCT_BLOCKS = 10, 3


@dataclass(frozen=True, eq=False)
class ObservedCovariance:
    """An observed covariance and its standard errors, each of shape (population, population)."""

    populations: tuple[str, ...]
    covariance: Floats
    standard_errors: Floats
    is_f2: bool = False  # if True, standard_errors are those of the f2 distances
    block_covariances: Floats | None = None
    sampling_covariance: Floats | float = 0.0  # the bias subtracted from the covariance

    @classmethod
    def from_blocks(cls, blocks: F2Blocks) -> Self:
        """Estimate the covariance from per-block f2, corrected for sampling variance."""
        block_covariances = convert_f2_to_covariance(blocks.f2 - blocks.sampling_variance)
        sampling_covariance = convert_f2_to_covariance(blocks.sampling_variance)
        return cls(
            blocks.populations,
            block_covariances.mean(axis=0),
            compute_standard_error(block_covariances),
            block_covariances=block_covariances,
            sampling_covariance=sampling_covariance,
        )

    @classmethod
    def from_f2_files(cls, f2_path: PathLike, errors_path: PathLike) -> Self:
        """Read a matrix of f2 and the matrix of its standard errors."""
        (names, distances), (error_names, standard_errors) = read_matrix(f2_path), read_matrix(errors_path)
        if unmatched := set(names) ^ set(error_names):
            raise InputError(
                f"Only one of {f2_path} and {errors_path} has {format_list(sorted(unmatched))}. Give matching names."
            )
        if len(names) < 3:
            raise InputError(f"{f2_path} has {len(names)} populations, but a graph needs at least three.")
        if np.diag(distances).any() or not distances.any():
            raise InputError(
                f"{f2_path} is not an f2 matrix, which has a zero diagonal and non-zero distances. Check the file."
            )
        order = [error_names.index(name) for name in names]
        standard_errors = standard_errors[np.ix_(order, order)]
        if not (standard_errors + np.eye(len(names)) > 0).all():
            raise InputError(f"{errors_path} has a standard error that is not positive. Correct it.")
        return cls(names, convert_f2_to_covariance(distances), standard_errors, is_f2=True)

    @functools.cached_property
    def target(self) -> FitTarget:
        """The composite likelihood target."""
        return build_composite_target(self.covariance, self.standard_errors, is_f2=self.is_f2)

    @property
    def required_blocks(self) -> Floats:
        """``block_covariances``, which must not be None."""
        assert self.block_covariances is not None
        return self.block_covariances

    def to_input_scale(self, covariance: Floats) -> Floats:
        """Return ``covariance``, converted to f2 if the input was an f2 matrix."""
        return convert_covariance_to_f2(covariance) if self.is_f2 else covariance

    def average_blocks(self, block_covariances: Floats) -> ObservedCovariance:
        """Return the mean and standard error of other ``block_covariances`` of the same populations."""
        return ObservedCovariance(
            self.populations, block_covariances.mean(axis=0), compute_standard_error(block_covariances)
        )

    def resample_blocks(self, replicate_index: int, method: Resampling, rng: np.random.Generator) -> ObservedCovariance:
        """Return one replicate of the data.

        ``bootstrap`` draws blocks with replacement. ``block-size`` merges adjacent blocks by a factor of 1, 2, 3...,
        which cycles with ``replicate_index``.
        """
        blocks = self.required_blocks
        if method == "bootstrap":
            block_indices = rng.integers(len(blocks), size=len(blocks))
            if len(set(block_indices)) < _MIN_DISTINCT_BLOCKS:
                return self.resample_blocks(replicate_index, method, rng)
            return self.average_blocks(blocks[block_indices])
        merge_factor = 1 + replicate_index % max(len(blocks) // _MIN_MERGED_BLOCKS, 1)
        complete_blocks = blocks[: len(blocks) // merge_factor * merge_factor]
        return self.average_blocks(complete_blocks.reshape(-1, merge_factor, *blocks.shape[1:]).mean(axis=1))


def convert_covariance_to_f2(covariance: Floats) -> Floats:
    """Return the f2 distances implied by ``covariance``."""
    return np.asarray(np.diag(covariance) + np.diag(covariance)[:, None] - 2 * covariance)
