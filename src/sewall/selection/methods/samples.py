"""The distinct samples of an experiment as frequencies and effective depths, the input of the model-based tests."""

from dataclasses import dataclass

import numpy as np

from sewall.core import Floats, Ints
from sewall.selection.experiment import Experiment


@dataclass(frozen=True, eq=False)
class UniqueSamples:
    """The samples of an experiment in chronological order, with a shared founder listed once."""

    columns: Ints  # (sample,); column indices of the counts
    times: Ints  # distinct generations, ascending
    time_indices: Ints  # (sample,); indices into `times`
    experiment: Experiment  # with sample indices in place of column indices

    @classmethod
    def from_experiment(cls, experiment: Experiment) -> UniqueSamples:
        is_present = experiment.columns >= 0
        columns, first_indices, sample_indices = np.unique(
            experiment.columns[is_present], return_index=True, return_inverse=True
        )
        times, time_indices = np.unique(experiment.generations[is_present][first_indices], return_inverse=True)
        order = np.argsort(time_indices, kind="stable")
        sample_columns = np.full(is_present.shape, -1)
        sample_columns[is_present] = np.argsort(order)[sample_indices]
        sample_experiment = experiment._replace(
            columns=sample_columns, pool_copies=experiment.pool_copies[columns[order]]
        )
        return cls(columns[order], times, time_indices[order], sample_experiment)

    def compute_frequencies(self, allele_counts: Ints, coverage: Ints) -> tuple[Floats, Floats]:
        """Return allele frequencies and effective depths of shape (SNP, sample); both are 0 where there are no reads.

        The effective depth is the number of reads, drawn directly from the population, that has the same variance as
        the pooled sample.
        """
        allele_counts = allele_counts.take(self.columns, axis=1)
        coverage = coverage.take(self.columns, axis=1)
        nonzero_coverage = np.maximum(coverage, 1.0)
        return allele_counts / nonzero_coverage, coverage / (1 + (nonzero_coverage - 1) / self.experiment.pool_copies)
