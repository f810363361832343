"""SNPs simulated by rejection sampling: one mutation per genealogy, conditional on the minor allele filter."""

from typing import Literal, NamedTuple

import numpy as np

from sewall.coalescent.ancestry import simulate_ancestry
from sewall.coalescent.batch import AncestryBatch
from sewall.coalescent.event_log import EventLog, record_coalescent_events, simulate_mutation
from sewall.coalescent.genealogy import Genealogy
from sewall.coalescent.schedule import Schedule
from sewall.coalescent.tips import LINKED_INHERITANCE, compute_copies_per_individual
from sewall.core import (
    Bits,
    Floats,
    InputError,
    Ints,
    allocate_workspace,
    create_rng_state,
    draw_binomial,
    draw_rng_seeds,
    draw_uniform,
    inlined,
    kernel,
    raise_if_cancelled,
    to_int64,
)
from sewall.data import Inheritance

Ascertainment = Literal["length", "hudson"]

PILOT_GENEALOGY_COUNT = 256  # their maximum length is the reference for ascertainment by length
MAX_ATTEMPT_COUNT = 1_000_000  # per locus

_MAX_LENGTH_RATIO = 30  # caps the reference length, in mean lengths, so that an outlier cannot cause mass rejection
_MAX_ATTEMPTS_PER_GENEALOGY = 10_000
_TIPS_PER_CALL = 10_000_000  # tips simulated between two checks for Ctrl-C
_DONE, _BUFFER_FULL, _ATTEMPTS_EXHAUSTED, _PAUSED = range(4)
_ROW, _LOCUS, _ATTEMPT_COUNT, _PILOT_COUNT, _MAX_LENGTH, _TOTAL_LENGTH = range(6)  # fields of the cursor
_NOT_STARTED = -1  # value of cursor[_LOCUS] before a row starts


class SnpDesign(NamedTuple):
    """The sample sizes and minor allele filter of the SNPs of one inheritance type."""

    copy_counts: Ints  # (locus, sample): gene copies called, or in the pool
    read_counts: Ints  # (locus, sample); zero columns unless the samples are pools
    min_minor_counts: Ints  # (locus,): minimum copies or reads of the minor allele, over all samples


def simulate_snps(
    ancestry: AncestryBatch,
    design: SnpDesign,
    inheritance: Inheritance,
    *,
    males_per_female: float,
    ascertainment: Ascertainment,
    rng: np.random.Generator,
) -> Ints:
    """Simulate SNPs for a batch of data sets.

    Parameters
    ----------
    ancestry
        The demographic history of each row.
    design
        The sample sizes and minor allele filter of each locus.
    inheritance
        The inheritance type of all loci. Y-linked or mitochondrial loci share one genealogy.
    males_per_female
        The sex ratio, which determines the effective number of gene copies.
    ascertainment
        For unlinked loci, ``"length"`` weights genealogies by total branch length, and ``"hudson"`` equally.
    rng
        Source of the seeds.

    Returns
    -------
    Gene copies (for pools, reads) of the derived allele, of shape (row, locus, sample).
    """
    if inheritance in LINKED_INHERITANCE:
        haplotypes = simulate_haplotypes(ancestry, design, inheritance, males_per_female=males_per_female, rng=rng)
        return np.add.reduceat(
            haplotypes, _compute_tip_offsets(design.copy_counts.max(axis=0))[:-1].astype(int), axis=2, dtype=np.int32
        )
    schedule, copies_per_individual = ancestry.schedule, compute_copies_per_individual(inheritance, males_per_female)
    derived_counts = np.empty((len(ancestry), *design.copy_counts.shape), dtype=np.int32)
    tip_offsets, seeds = _compute_tip_offsets(design.copy_counts), draw_rng_seeds(rng, len(ancestry))
    max_tip_count = int(tip_offsets.max())
    cursor = allocate_workspace(_TOTAL_LENGTH + 1, fill=0)
    rng_state = create_rng_state()
    arguments = schedule, design, tip_offsets, copies_per_individual, ascertainment == "length", seeds
    status, capacity = _BUFFER_FULL, 256
    while status in (_BUFFER_FULL, _PAUSED):
        if status == _BUFFER_FULL:  # each row has its own seed, so the result does not depend on the capacity
            capacity *= 4
            event_log = EventLog.allocate(schedule, max_tip_count, capacity)
            cursor[_LOCUS] = _NOT_STARTED
        raise_if_cancelled()
        status = _simulate_unlinked(
            *arguments, event_log, rng_state, cursor, _TIPS_PER_CALL // max_tip_count + 1, derived_counts
        )
    _raise_for_status(status)
    return derived_counts


def simulate_haplotypes(
    ancestry: AncestryBatch,
    design: SnpDesign,
    inheritance: Inheritance,
    *,
    males_per_female: float,
    rng: np.random.Generator,
) -> Ints:
    """Simulate SNPs that share one genealogy. The parameters are those of ``simulate_snps``.

    Return 1 for derived alleles and 0 otherwise, in shape (row, locus, tip). The last tips of a sample represent its
    missing data.
    """
    tip_offsets = _compute_tip_offsets(design.copy_counts.max(axis=0))
    copies_per_individual = compute_copies_per_individual(inheritance, males_per_female)
    tree = Genealogy.allocate(ancestry.schedule, int(tip_offsets[-1]))
    haplotypes = np.zeros((len(ancestry), len(design.min_minor_counts), tip_offsets[-1]), dtype=np.uint8)
    seeds, is_carrier = draw_rng_seeds(rng, len(ancestry)), allocate_workspace(len(tree.parent), dtype=np.uint8)
    status = _simulate_linked(
        ancestry.schedule, design, tip_offsets, copies_per_individual, seeds, tree, is_carrier, haplotypes
    )
    _raise_for_status(status)
    return haplotypes


def _raise_for_status(status: int) -> None:
    """Raise ``InputError`` if ``status`` reports that no simulated SNP passed the minor allele filter."""
    if status == _ATTEMPTS_EXHAUSTED:
        raise InputError(
            f"With some values of the priors, not one of {MAX_ATTEMPT_COUNT:,} simulated SNPs is common enough to pass "
            "the filter on rare alleles. Lower the MAF or MRC, or change the priors so that the samples cannot all "
            "descend from one or two individuals."
        )


def _compute_tip_offsets(copy_counts: Ints) -> Ints:
    """Return the cumulative sums of ``copy_counts`` along the sample axis, with a leading 0."""
    return np.insert(copy_counts.cumsum(axis=-1), 0, 0, axis=-1).astype(np.uint32)


@kernel
def _simulate_unlinked(
    schedule: Schedule,
    design: SnpDesign,
    tip_offsets: Ints,
    copies_per_individual: float,
    by_length: bool,
    seeds: Bits,
    event_log: EventLog,
    rng_state: Bits,
    cursor: Floats,
    genealogy_budget: int,
    derived_counts: Ints,
) -> int:
    """Fill ``derived_counts[row, locus, sample]``, resuming from ``cursor``, and return a status code.

    After ``genealogy_budget`` genealogies, the kernel saves its state in ``cursor`` and returns ``_PAUSED``.
    """
    for row in range(int(cursor[_ROW]), len(derived_counts)):
        if cursor[_LOCUS] == _NOT_STARTED:
            event_log.state.rng_state[0], rng_state[0] = seeds[row], ~seeds[row]
            cursor[_LOCUS] = cursor[_ATTEMPT_COUNT] = cursor[_MAX_LENGTH] = cursor[_TOTAL_LENGTH] = 0
            cursor[_ROW], cursor[_PILOT_COUNT] = row, PILOT_GENEALOGY_COUNT * by_length
        status, genealogy_budget = _simulate_row(
            schedule,
            row,
            design,
            tip_offsets,
            copies_per_individual,
            event_log,
            rng_state,
            cursor,
            genealogy_budget,
            derived_counts[row],
        )
        if status != _DONE:
            return status
        cursor[_LOCUS] = _NOT_STARTED
    return _DONE


@inlined
def _simulate_row(
    schedule: Schedule,
    row: int,
    design: SnpDesign,
    tip_offsets: Ints,
    copies_per_individual: float,
    event_log: EventLog,
    rng_state: Bits,
    cursor: Floats,
    genealogy_budget: int,
    derived_counts: Ints,
) -> tuple[int, int]:
    """Fill ``derived_counts[locus, sample]`` for one row, and return the status and the remaining budget.

    With ascertainment by length, pilot genealogies first determine a reference length. The mutation position is uniform
    over that length, so a shorter genealogy is accepted with probability proportional to its own length.
    """
    pilot_count, max_length, total_length = int(cursor[_PILOT_COUNT]), cursor[_MAX_LENGTH], cursor[_TOTAL_LENGTH]
    locus, attempt_count = int(cursor[_LOCUS]), int(cursor[_ATTEMPT_COUNT])
    while locus < len(derived_counts):
        if not genealogy_budget:
            cursor[_PILOT_COUNT], cursor[_MAX_LENGTH], cursor[_TOTAL_LENGTH] = pilot_count, max_length, total_length
            cursor[_LOCUS], cursor[_ATTEMPT_COUNT] = locus, attempt_count
            return _PAUSED, 0
        genealogy_budget -= 1
        locus_offsets = tip_offsets[pilot_count % len(derived_counts) if pilot_count else locus]
        length = record_coalescent_events(event_log, schedule, row, locus_offsets, copies_per_individual)
        if length < 0 or attempt_count == MAX_ATTEMPT_COUNT:
            return _BUFFER_FULL if length < 0 else _ATTEMPTS_EXHAUSTED, 0
        if pilot_count:
            pilot_count, max_length, total_length = pilot_count - 1, max(max_length, length), total_length + length
            continue
        reference_length = min(max_length, _MAX_LENGTH_RATIO * total_length / PILOT_GENEALOGY_COUNT)
        position = draw_uniform(rng_state) * max(length, reference_length)
        if position < length:
            simulate_mutation(event_log, position, rng_state, derived_counts[locus])
            is_accepted = _apply_allele_filter(design, locus, rng_state, derived_counts[locus])
            locus, attempt_count = (locus + 1, 0) if is_accepted else (locus, attempt_count + 1)
    return _DONE, genealogy_budget


@inlined
def _apply_allele_filter(design: SnpDesign, locus: int, rng_state: Bits, derived_counts: Ints) -> bool:
    """Return whether the minor allele count passes the filter. For pools, first replace gene copies by reads."""
    derived_count = total_count = 0
    for sample in range(len(derived_counts)):
        called_count = design.copy_counts[locus, sample]
        if design.read_counts.shape[1]:
            frequency, called_count = derived_counts[sample] / called_count, design.read_counts[locus, sample]
            derived_counts[sample] = draw_binomial(rng_state, called_count, frequency)
        derived_count, total_count = derived_count + derived_counts[sample], total_count + called_count
    return bool(min(derived_count, total_count - derived_count) >= design.min_minor_counts[locus])


@kernel
def _simulate_linked(
    schedule: Schedule,
    design: SnpDesign,
    tip_offsets: Ints,
    copies_per_individual: float,
    seeds: Bits,
    tree: Genealogy,
    is_carrier: Ints,
    haplotypes: Ints,
) -> int:
    """Fill ``haplotypes[row, locus, tip]`` from one genealogy per row, and return a status code.

    If no mutation on a genealogy passes the filter, a new genealogy is simulated and all loci are restarted.
    """
    rng_state = tree.state.rng_state
    for row in range(len(haplotypes)):
        rng_state[0], locus, attempt_count, root = seeds[row], 0, 0, 0
        while locus < len(design.min_minor_counts):
            if root == 0 or (attempt_count + 1) % _MAX_ATTEMPTS_PER_GENEALOGY == 0:
                root, locus = simulate_ancestry(tree, schedule, row, tip_offsets, copies_per_individual), 0
            _mark_carriers(tree, root, _draw_branch(tree, root, rng_state), is_carrier)
            minor_count = _genotype_tips(is_carrier, tip_offsets, design.copy_counts[locus], haplotypes[row, locus])
            is_accepted = minor_count >= design.min_minor_counts[locus]
            locus, attempt_count = (locus + 1, 0) if is_accepted else (locus, attempt_count + 1)
            if attempt_count == MAX_ATTEMPT_COUNT:
                return _ATTEMPTS_EXHAUSTED
    return _DONE


@inlined
def _genotype_tips(is_carrier: Ints, tip_offsets: Ints, copy_counts: Ints, alleles: Ints) -> int:
    """Copy the alleles of the called tips to ``alleles``, and return the minor allele count."""
    derived_count = total_count = 0
    for sample in range(len(copy_counts)):
        for tip in range(to_int64(tip_offsets[sample]), tip_offsets[sample] + copy_counts[sample]):
            alleles[tip] = is_carrier[tip]
            derived_count, total_count = derived_count + to_int64(is_carrier[tip]), total_count + 1
    return min(derived_count, total_count - derived_count)


@inlined
def _draw_branch(tree: Genealogy, root: int, rng_state: Bits) -> int:
    """Sample a branch with probability proportional to its length, and return its child node."""
    total_length = 0.0
    for node in range(root):
        total_length += tree.time[tree.parent[node]] - tree.time[node]
    remaining_length, selected_node = draw_uniform(rng_state) * total_length, 0
    for node in range(root - 1):
        remaining_length -= tree.time[tree.parent[node]] - tree.time[node]
        selected_node += remaining_length >= 0
    return selected_node


@inlined
def _mark_carriers(tree: Genealogy, root: int, mutation_node: int, is_carrier: Ints) -> None:
    """Set ``is_carrier`` to 1 for ``mutation_node`` and its descendants, and to 0 for all other nodes."""
    is_carrier[root] = 0
    for node in range(root - 1, -1, -1):
        is_carrier[node] = is_carrier[tree.parent[node]] | (node == mutation_node)
