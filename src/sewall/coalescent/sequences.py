"""Substitutions in DNA sequences, with invariant sites and gamma-distributed rates at the variable sites.

Only sites that mutate are stored, so the running time does not depend on the length of the locus.
"""

from typing import Literal, NamedTuple, Self

import numpy as np

from sewall.coalescent.batch import AncestryBatch
from sewall.coalescent.genealogy import Genealogy, simulate_genealogy
from sewall.coalescent.schedule import Schedule
from sewall.coalescent.tips import TipLayout
from sewall.core import (
    Bits,
    Flags,
    Floats,
    Ints,
    create_rng_state,
    draw_exponential,
    draw_integer,
    draw_uniform,
    inlined,
    kernel,
    to_int64,
)
from sewall.data import HIGH_BIT, KNOWN_BIT, LOW_BIT, UNKNOWN_BASE, PackedSequences

SubstitutionModel = Literal["JC", "K2P", "HKY", "TN"]

_A, _C, _G, _T = range(4)
_MAX_RECORDED_HITS = 1 << 18  # this many hits determine the site rates closely, so later ones are not recorded


class SiteModel(NamedTuple):
    """The base composition, rate heterogeneity and missing data of one sequence locus."""

    frequencies: Floats  # (base,)
    variable_site_count: int  # number of sites that can mutate
    gamma_shape: float  # shape of the gamma distribution of their rates; 0 for equal rates
    is_unknown: Flags  # (site, copy): bases that are missing in the observed data
    has_unknown: Flags  # (site,)

    @classmethod
    def from_observed(cls, bases: Ints, *, invariant_fraction: float, gamma_shape: float) -> Self:
        """Take the length, base composition and missing data from observed ``bases``, of shape (copy, site).

        ``invariant_fraction`` is the fraction of sites that cannot mutate, and ``gamma_shape`` the shape parameter of
        the rates at the others.
        """
        base_counts = np.bincount(bases.ravel(), minlength=5)[:UNKNOWN_BASE] + 1e-9  # keeps every frequency positive
        is_unknown = np.ascontiguousarray(bases.T == UNKNOWN_BASE)
        variable_site_count = max(1, round(len(is_unknown) * (1 - invariant_fraction)))
        return cls(
            base_counts / base_counts.sum(),
            variable_site_count,
            float(gamma_shape),
            is_unknown,
            np.asarray(is_unknown.any(axis=1)),
        )


def compute_substitution_probabilities(
    model: SubstitutionModel, frequencies: Floats, kappa: Floats, kappa2: Floats
) -> Floats:
    """Return the probability of each new base given a mutation, of shape (row, old base, new base).

    ``kappa`` and ``kappa2``, of shape (row,), weight the transitions A-G and C-T. The HKY and TN models also weight by
    the base ``frequencies``. As in DIYABC, all bases have the same total mutation rate.
    """
    weights = np.tile(1 - np.eye(4), (len(kappa), 1, 1))
    weights[:, _A, _G] = weights[:, _G, _A] = kappa
    weights[:, _C, _T] = weights[:, _T, _C] = kappa2
    if model in ("HKY", "TN"):
        weights *= frequencies
    return np.asarray(weights / weights.sum(axis=2, keepdims=True))


class _VariantWorkspace(NamedTuple):
    """Arrays for the mutated sites of one genealogy. A site is assigned a column at its first mutation (hit)."""

    bases: Bits  # (word, 2, node): the high and low bits of 64 columns
    site_indices: Ints  # (column,): a permutation of the sites, shuffled up to the last column in use
    hit_columns: Ints  # (hit,): the column of each recorded mutation


def simulate_sequences(
    ancestry: AncestryBatch,
    tip_layout: TipLayout,
    locus: int,
    site_model: SiteModel,
    rate: Floats,
    substitution_probabilities: Floats,
    rng: np.random.Generator,
) -> PackedSequences:
    """Simulate one sequence locus for a batch of data sets.

    Parameters
    ----------
    ancestry
        The demographic history of each row.
    tip_layout, locus
        The gene copies of all loci, and the index of the locus to simulate.
    site_model
        The base composition, rate heterogeneity and missing data of the locus.
    rate
        Mutations per site and generation, averaged over all sites, of shape (row,).
    substitution_probabilities
        The output of ``compute_substitution_probabilities``, of shape (row, 4, 4).
    rng
        Source of the seeds.

    Returns
    -------
    The bit-packed bases at the sites that mutated.
    """
    site_count, copy_count = site_model.is_unknown.shape
    word_count = -(-site_model.variable_site_count // 64)
    tree = Genealogy.allocate(ancestry.schedule, tip_layout.count_max_tips())
    workspace = _VariantWorkspace(
        bases=np.empty((word_count, 2, len(tree.parent)), dtype=np.uint64),
        site_indices=np.arange(site_count),
        hit_columns=np.empty(_MAX_RECORDED_HITS, dtype=np.int32),
    )
    packed = PackedSequences(
        np.empty((len(ancestry), word_count, 3, copy_count), dtype=np.uint64), np.empty(len(ancestry), dtype=np.int64)
    )
    seeds = ancestry.draw_genealogy_seeds(tip_layout.linkage_groups[locus : locus + 1], rng)
    rng_state = create_rng_state(rng)
    _simulate_locus(
        ancestry.schedule,
        tip_layout,
        locus,
        site_model,
        rate * site_count,
        substitution_probabilities,
        seeds,
        rng_state,
        tree,
        workspace,
        packed,
    )
    return packed


@kernel
def _simulate_locus(
    schedule: Schedule,
    tip_layout: TipLayout,
    locus: int,
    site_model: SiteModel,
    rate: Floats,
    substitution_probabilities: Floats,
    seeds: Bits,
    rng_state: Bits,
    tree: Genealogy,
    workspace: _VariantWorkspace,
    packed: PackedSequences,
) -> None:
    """Fill every row of ``packed``. ``rate`` has shape (row,), in mutations per locus and generation."""
    tips = tip_layout.tip_indices[tip_layout.copy_offsets[locus] : tip_layout.copy_offsets[locus + 1]]
    for row in range(len(rate)):
        root = simulate_genealogy(tree, schedule, row, tip_layout, locus, seeds[row, 0])
        column_count = _mutate_sequences(
            tree, root, site_model, rate[row], substitution_probabilities[row], rng_state, workspace
        )
        packed.word_counts[row] = (column_count + 63) // 64
        _copy_tip_bases(workspace, column_count, tips, packed.bit_planes[row])
        _mask_unknown_bases(workspace, column_count, site_model, packed.bit_planes[row])


@inlined
def _mutate_sequences(
    tree: Genealogy,
    root: int,
    site_model: SiteModel,
    rate: float,
    substitution_probabilities: Floats,
    rng_state: Bits,
    workspace: _VariantWorkspace,
) -> int:
    """Simulate the sequence at each node, from the root to the tips, and return the number of mutated sites."""
    mean_waiting_time = 1 / max(rate, 1e-100)
    waiting_time = draw_exponential(rng_state) * mean_waiting_time
    column_count = hit_count = 0
    for node in range(root - 1, -1, -1):
        parent = tree.parent[node]
        for word in range((column_count + 63) // 64):
            workspace.bases[word, HIGH_BIT, node] = workspace.bases[word, HIGH_BIT, parent]
            workspace.bases[word, LOW_BIT, node] = workspace.bases[word, LOW_BIT, parent]
        waiting_time -= tree.time[parent] - tree.time[node]
        while waiting_time < 0:
            column = _draw_column(site_model, workspace, column_count, hit_count, rng_state)
            if column == column_count:
                _add_column(site_model, workspace, column, node, root, rng_state)
                column_count += 1
            if hit_count < len(workspace.hit_columns):
                workspace.hit_columns[hit_count] = column
                hit_count += 1
            _substitute_base(
                workspace.bases[column // 64], node, np.uint64(column % 64), substitution_probabilities, rng_state
            )
            waiting_time += draw_exponential(rng_state) * mean_waiting_time
    return column_count


@inlined
def _draw_column(
    site_model: SiteModel, workspace: _VariantWorkspace, column_count: int, hit_count: int, rng_state: Bits
) -> int:
    """Return the column of the next mutation; ``column_count`` denotes a site that has not mutated yet.

    Normalised gamma rates have a Dirichlet distribution. Integrating them out gives a Polya urn: a mutation either
    repeats the site of a previous mutation, or occurs at a uniformly sampled variable site.
    """
    if (
        site_model.gamma_shape > 0
        and draw_uniform(rng_state) * (hit_count + site_model.gamma_shape * site_model.variable_site_count) < hit_count
    ):
        return to_int64(workspace.hit_columns[draw_integer(rng_state, hit_count)])
    return min(draw_integer(rng_state, site_model.variable_site_count), column_count)


@inlined
def _add_column(
    site_model: SiteModel, workspace: _VariantWorkspace, column: int, node: int, root: int, rng_state: Bits
) -> None:
    """Assign a random unused site to ``column``, by one step of a Fisher-Yates shuffle."""
    swap_index = column + draw_integer(rng_state, len(workspace.site_indices) - column)
    site_indices = workspace.site_indices
    site_indices[column], site_indices[swap_index] = site_indices[swap_index], site_indices[column]
    if column % 64 == 0:  # new word: sample ancestral bases for all nodes visited so far
        high = low = np.uint64(0)
        for bit in range(64):
            base = _draw_base(site_model.frequencies, rng_state)
            high |= (base >> np.uint64(1)) << np.uint64(bit)
            low |= (base & np.uint64(1)) << np.uint64(bit)
        workspace.bases[column // 64, HIGH_BIT, node : root + 1] = high
        workspace.bases[column // 64, LOW_BIT, node : root + 1] = low


@inlined
def _draw_base(probabilities: Floats, rng_state: Bits) -> np.uint64:
    """Sample a base index from ``probabilities``, of shape (4,)."""
    uniform_draw, cumulative_probability = draw_uniform(rng_state), probabilities[0] + probabilities[1]
    return np.uint64(
        int(uniform_draw >= probabilities[0])
        + int(uniform_draw >= cumulative_probability)
        + int(uniform_draw >= cumulative_probability + probabilities[2])
    )


@inlined
def _substitute_base(
    word: Bits, node: int, bit: np.uint64, substitution_probabilities: Floats, rng_state: Bits
) -> None:
    """Mutate the base of ``node`` at ``bit`` of ``word``, which has shape (2, node)."""
    one = np.uint64(1)
    old_base = (((word[HIGH_BIT, node] >> bit) & one) << one) | ((word[LOW_BIT, node] >> bit) & one)
    flipped_bits = old_base ^ _draw_base(substitution_probabilities[old_base], rng_state)
    word[HIGH_BIT, node] ^= (flipped_bits >> one) << bit
    word[LOW_BIT, node] ^= (flipped_bits & one) << bit


@inlined
def _copy_tip_bases(workspace: _VariantWorkspace, column_count: int, tips: Ints, planes: Bits) -> None:
    """Copy the sequences at ``tips`` to ``planes``, of shape (word, 3, copy), clearing unused columns."""
    for word in range((column_count + 63) // 64):
        column_mask = ~np.uint64(0) >> np.uint64(max(0, 64 * (word + 1) - column_count))
        for copy in range(len(tips)):
            planes[word, HIGH_BIT, copy] = workspace.bases[word, HIGH_BIT, tips[copy]] & column_mask
            planes[word, LOW_BIT, copy] = workspace.bases[word, LOW_BIT, tips[copy]] & column_mask
            planes[word, KNOWN_BIT, copy] = column_mask


@inlined
def _mask_unknown_bases(workspace: _VariantWorkspace, column_count: int, site_model: SiteModel, planes: Bits) -> None:
    """Clear the bits of ``planes`` at the bases that are missing in the observed data."""
    for column in range(column_count):
        if site_model.has_unknown[workspace.site_indices[column]]:
            is_unknown, bit = site_model.is_unknown[workspace.site_indices[column]], np.uint64(column % 64)
            for plane in range(3):
                bits = planes[column // 64, plane]
                for copy in range(len(is_unknown)):
                    bits[copy] &= ~(np.uint64(is_unknown[copy]) << bit)
