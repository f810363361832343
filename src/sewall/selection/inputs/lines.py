"""Grouping of a design's samples into replicate lines, each a chronological series under one treatment."""

import itertools
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from sewall.core import Flags, Floats, InputError, Ints, format_list, validate_choice
from sewall.selection.experiment import Experiment
from sewall.selection.inputs.design import DesignTable, PoolSample

_MIN_COMMON_FREQUENCY = 0.02  # rarer alleles are often sequencing errors
_FOUNDER_LABEL_PATTERN = re.compile(r"(?i)^$|base|found|ancest|start")
_CONTROL_LABEL_PATTERN = re.compile(r"(?i)^(c|ctrl|ctl|none|neutral|unselected|untreated)$|control")


class ReplicateLine(NamedTuple):
    """The samples of one replicate of one treatment, starting with its founder sample if there is one."""

    treatment: str
    replicate: str
    samples: tuple[PoolSample, ...]  # in chronological order

    @property
    def label(self) -> str:
        return f"replicate {self.replicate}" + (f" of {self.treatment}" if self.treatment else "")

    @property
    def duration(self) -> int:
        """Generations of drift (at least 1), counted from generation 0 if the line has a single sample."""
        start_generation = self.samples[0].generation if len(self.samples) > 1 else 0
        return max(self.samples[-1].generation - start_generation, 1)

    def truncate_at(self, generation: int) -> ReplicateLine:
        """Return the line up to the sample nearest to ``generation``, retaining two samples if it has that many."""
        candidate_indices = range(min(1, len(self.samples) - 1), len(self.samples))
        last_index = min(candidate_indices, key=lambda index: abs(self.samples[index].generation - generation))
        return self._replace(samples=self.samples[: last_index + 1])


@dataclass(frozen=True)
class LineSet:
    """All replicate lines of an experiment."""

    lines: tuple[ReplicateLine, ...]
    column_count: int  # of the count matrices
    ploidy: int

    @property
    def treatments(self) -> list[str]:
        return list(dict.fromkeys(line.treatment for line in self.lines))

    def get_lines(self, treatment: str) -> list[ReplicateLine]:
        """Return the lines of ``treatment``."""
        return [line for line in self.lines if line.treatment == treatment]

    def has_time_series(self, treatment: str) -> bool:
        """Return whether every line of ``treatment`` has at least two samples."""
        return all(len(line.samples) > 1 for line in self.get_lines(treatment))

    def find_common_snps(self, allele_counts: Ints, coverage: Ints) -> Flags:
        """Return a mask of the SNPs that are common enough to estimate drift, from counts of shape (SNP, column).

        The frequency is pooled over all samples, since a filter on the first sample would bias the change from it.
        """
        columns = sorted({sample.column for line in self.lines for sample in line.samples})
        total_allele_counts, total_coverage = (
            counts.T[columns].sum(axis=0, dtype=np.float32) for counts in (allele_counts, coverage)
        )
        minor_counts = np.minimum(total_allele_counts, total_coverage - total_allele_counts)
        return np.asarray(minor_counts >= _MIN_COMMON_FREQUENCY * total_coverage)

    def list_contrasts(self, control: str | None) -> list[tuple[str, str]]:
        """Return all pairs of treatments. The second of a pair is the reference: ``control``, where it occurs."""
        if control is not None:
            validate_choice("treatment", control, [name for name in self.treatments if name])
        ordered_treatments = sorted(
            self.treatments, key=lambda name: name == control if control else bool(_CONTROL_LABEL_PATTERN.search(name))
        )
        return list(itertools.combinations(ordered_treatments, 2))

    def build_experiment(
        self, lines: Sequence[ReplicateLine], drift_copies: Floats, *, on_x: bool, dominance: float = 0.5
    ) -> Experiment:
        """Build the ``Experiment`` of ``lines``. ``drift_copies`` is ploidy times Ne, of shape (line,)."""
        time_point_counts = np.array([len(line.samples) for line in lines])
        columns, generations = np.full((2, len(lines), time_point_counts.max()), -1)
        pool_copies = np.full(self.column_count, np.inf)
        for row, line in enumerate(lines):
            for point, sample in enumerate(line.samples):
                columns[row, point] = sample.column
                generations[row, point] = sample.generation
                pool_copies[sample.column] = (
                    self.ploidy * sample.pool_size - on_x * (self.ploidy - 1) * sample.male_count
                )
        return Experiment(columns, generations, time_point_counts, pool_copies, drift_copies, self.ploidy, dominance)


def build_lines(design: DesignTable, column_count: int, ploidy: int) -> tuple[LineSet, list[str]]:
    """Group the samples of ``design`` into validated lines. Return them with a note on each unused founder sample."""
    samples_by_line: dict[tuple[str, str], list[PoolSample]] = {}
    for sample in sorted(design.samples, key=lambda sample: sample.generation):
        samples_by_line.setdefault((sample.treatment, sample.replicate), []).append(sample)
    line_keys = dict.fromkeys((sample.treatment, sample.replicate) for sample in design.samples)
    generations = sorted({sample.generation for sample in design.samples})
    lines = [ReplicateLine(*key, tuple(samples_by_line[key])) for key in line_keys]
    for line in lines:
        _validate_unique_generations(line)
    founders = _find_founders(lines, generations)
    evolved_lines = [line for line in lines if line.samples[0] not in founders]
    lines = [_attach_founder(line, founders, evolved_lines) for line in evolved_lines]
    line_set = LineSet(tuple(lines), column_count, ploidy)
    _validate_lines(line_set, design)
    first_samples = [line.samples[0] for line in lines]
    notes = [
        f"{founder.source_location}: no later sample descends from this one."
        for founder in founders
        if founder not in first_samples
    ]
    return line_set, notes


def _find_founders(lines: list[ReplicateLine], generations: list[int]) -> list[PoolSample]:
    """Return the unpaired samples of the earliest generation, except endpoints of a treatment that stopped then."""
    single_samples = [
        line.samples[0] for line in lines if line.samples[-1].generation == generations[0] < generations[-1]
    ]
    continued_treatments = {line.treatment for line in lines if line.samples[-1].generation > generations[0]}
    return [
        sample
        for sample in single_samples
        if not (sample.generation and sample.replicate)
        or sample.treatment in continued_treatments
        or _FOUNDER_LABEL_PATTERN.search(sample.treatment)
    ]


def _validate_unique_generations(line: ReplicateLine) -> None:
    """Reject a line that has two samples of one generation."""
    for previous_sample, sample in itertools.pairwise(line.samples):
        if previous_sample.generation == sample.generation:
            line_label = line.label if line.replicate else "the founders"
            raise InputError(
                f"{sample.source_location}: this is a second sample of {line_label} in generation {sample.generation}. "
                "Give it another replicate or treatment, sum the reads of the two, or write 'no' in a column 'use'."
            )


def _attach_founder(
    line: ReplicateLine, founders: list[PoolSample], evolved_lines: list[ReplicateLine]
) -> ReplicateLine:
    """Prepend the one founder sample that matches ``line``, unless the line already starts in that generation.

    A founder's label restricts the match only if some evolved line has that label, so 'base', 'all' and an empty label
    are equivalent.
    """
    if not founders or line.samples[0].generation == founders[0].generation:
        return line
    treatments = {evolved_line.treatment for evolved_line in evolved_lines} - {""}
    replicates = {evolved_line.replicate for evolved_line in evolved_lines} - {""}
    candidates = [
        founder for founder in founders if founder.treatment == line.treatment or founder.treatment not in treatments
    ] or founders
    candidates = (
        [founder for founder in candidates if founder.replicate == line.replicate]
        or [founder for founder in candidates if founder.replicate not in replicates]
        or candidates
    )
    if len(candidates) > 1:
        raise InputError(
            f"{line.samples[0].source_location}: {line.label} could descend from any of {len(candidates)} samples of "
            f"generation {founders[0].generation}. Give each founder its replicate, or one founder to all."
        )
    return line._replace(samples=(*candidates, *line.samples))


def _validate_lines(line_set: LineSet, design: DesignTable) -> None:
    """Reject missing labels, lines that cannot be compared with anything, and shared samples other than founders."""
    treatments = line_set.treatments
    for line in line_set.lines:
        if not line.treatment and len(treatments) > 1:
            raise InputError(
                f"{line.samples[-1].source_location}: the treatment is empty. Only founders may have none."
            )
        if not line.replicate and len(line_set.lines) > 1:
            raise InputError(
                f"{line.samples[-1].source_location}: the replicate is empty. Only founders may have none."
            )
        if len(line.samples) == 1 and any(len(other.samples) > 1 for other in line_set.get_lines(line.treatment)):
            raise InputError(
                f"{line.samples[0].source_location}: {line.label} has only this sample. Give it a founder, in a row "
                "with the founder's name and this replicate, or write 'no' in a column 'use'."
            )
    if len(treatments) == 1 and not line_set.has_time_series(treatments[0]):
        generations = format_list(sorted({sample.generation for sample in design.samples}))
        raise InputError(
            f"{design.source}: every replicate has a single time point (generation {generations}), so there is nothing "
            "to contrast. Add the founders' sample, or a column 'treatment' that separates selected and control lines."
        )
    sample_by_column: dict[int, PoolSample] = {}
    for line in line_set.lines:
        for sample in line.samples:
            first_listed = sample_by_column.setdefault(sample.column, sample)
            is_founder = sample is line.samples[0] and len(line.samples) > 1
            if first_listed is not sample and not (is_founder and first_listed.generation == sample.generation):
                raise InputError(
                    f"{sample.source_location}: '{sample.name}' is listed twice. Only a founder can be shared."
                )
