"""The application of a plan to the moments, forward in time.

A slot cannot hold more lineages than the samples from which they come, so most monomials of a given degree never affect
the spectra. Each operation visits only the others.
"""

from typing import NamedTuple, Self

import numpy as np

from sewall.coalescent.moment_plan import DRIFT, EQUILIBRIUM, PULSE, Plan
from sewall.coalescent.monomials import Chains
from sewall.core import (
    LANE_COUNT,
    Flags,
    Floats,
    Ints,
    allocate_vectors,
    broadcast_vector,
    inlined,
    load_vector,
    multiply_add,
    store_vector,
    to_int64,
)

# exp(x) is approximated by a weighted sum of the first four powers of 1 / (1 - _POLE * x). This pole makes it exact to
# fourth order, and it tends to 0 for stiff terms (Norsett 1974).
_POLE = 0.22042841025921
_WEIGHTS = tuple(
    np.linalg.solve(
        [[_POLE**n * np.prod(power + np.arange(n)) for power in range(1, 5)] for n in range(4)], np.ones(4)
    ).tolist()
)


class MomentState(NamedTuple):
    """The moments, and the entries of ``Chains`` whose monomials are needed at the current operation."""

    moments: Floats  # (monomial, lane)
    coefficients: Floats  # (3 * exponent count, lane)
    is_needed: Flags  # (monomial,)
    exponent_sums: Ints  # (monomial,)
    monomials: Ints  # (entry,): each generator's entries start where they do in ``Chains``
    exponents: Ints  # (entry,)
    ends: Ints  # (slot, target): the end of the generator's entries, or -1 until they are selected

    @classmethod
    def allocate(cls, chains: Chains, degree: int) -> Self:
        monomial_count = chains.all_exponents.shape[1]
        return cls(
            moments=allocate_vectors(monomial_count),
            coefficients=allocate_vectors(3 * (degree + 1)),
            is_needed=np.empty(monomial_count, dtype=bool),
            exponent_sums=np.empty(monomial_count, dtype=np.uint8),
            monomials=np.empty_like(chains.monomials),
            exponents=np.empty_like(chains.exponents),
            ends=np.empty_like(chains.starts),
        )


@inlined
def apply_plan(plan: Plan, chains: Chains, copy_counts: Ints, state: MomentState) -> None:
    """Fill ``state.moments``, from the root forward. ``copy_counts`` are those of the initial slots of ``plan``."""
    for monomial in range(chains.monomial_counts[plan.counts[2]]):
        store_vector(state.moments, monomial, broadcast_vector(0.0))
    for index in range(plan.counts[0] - 1, -1, -1):
        kind, slot, target, slot_count = plan.operations[index]
        origins = plan.operation_origins[index, :slot_count]
        is_changed = index == plan.counts[0] - 1 or slot_count != plan.operations[index + 1, 3]
        for other in range(slot_count):
            is_changed = is_changed or origins[other] != plan.operation_origins[index + 1, other]
        if is_changed:
            _mark_needed_monomials(chains, origins, copy_counts, state)
        if state.ends[slot, target] < 0:
            _select_entries(chains, slot, target, slot_count, state)
        entries = slice(chains.starts[slot, target], state.ends[slot, target])
        monomials, exponents = state.monomials[entries], state.exponents[entries]
        if kind == PULSE:
            _apply_pulse(monomials, exponents, plan.amounts[index], state.coefficients, state.moments)
        else:
            _fill_coefficients(kind, plan.amounts[index], plan.durations[index], state.coefficients)
            _apply_exponential(monomials, exponents, state.coefficients, state.moments)


@inlined
def _mark_needed_monomials(chains: Chains, origins: Ints, copy_counts: Ints, state: MomentState) -> None:
    """Mark the monomials that meet a limit for each slot: on the lineages in all slots with a subset of its origins."""
    is_needed, sums = state.is_needed[: chains.monomial_counts[len(origins)]], state.exponent_sums
    for monomial in range(len(is_needed)):
        is_needed[monomial] = True
    for slot in range(len(origins)):
        limit = 0
        for origin in range(len(copy_counts)):
            limit += copy_counts[origin] * (origins[slot] >> origin & 1)
        for monomial in range(len(is_needed)):
            sums[monomial] = 0
        for other in range(len(origins)):
            state.ends[slot, other] = -1
            if not origins[other] & ~origins[slot]:
                exponents = chains.all_exponents[other]
                for monomial in range(len(is_needed)):
                    sums[monomial] += exponents[monomial]
        for monomial in range(len(is_needed)):
            is_needed[monomial] &= sums[monomial] <= limit


@inlined
def _select_entries(chains: Chains, slot: int, target: int, slot_count: int, state: MomentState) -> None:
    """Copy the needed entries of one generator, which are a prefix of each of its chains."""
    start, stop = chains.starts[slot, target], chains.ends[slot, target, slot_count]
    monomials, exponents = chains.monomials[start:stop], chains.exponents[start:stop]
    selected_monomials, selected_exponents, count = state.monomials[start:stop], state.exponents[start:stop], 0
    for entry in range(len(monomials)):
        selected_monomials[count], selected_exponents[count] = monomials[entry], exponents[entry]
        count += state.is_needed[monomials[entry]]
    state.ends[slot, target] = start + count


@inlined
def _fill_coefficients(kind: int, amounts: Floats, durations: Floats, coefficients: Floats) -> None:
    """Set three rows per exponent, for one implicit step: the weights of a moment and of its predecessor, and a sum."""
    for exponent in range(len(coefficients) // 3):
        rate = _POLE * (exponent * (exponent - 1) / 2 if kind == DRIFT else exponent)
        for lane in range(LANE_COUNT):
            weight = 1 / (1 + rate * amounts[lane])
            source = _POLE * exponent * durations[lane] * weight
            if kind == EQUILIBRIUM:
                weight, source = (
                    (0.0, 2 * amounts[lane] / (exponent - 1 + exponent % 2)) if exponent > 1 else (1.0, 0.0)
                )
            coefficients[3 * exponent, lane], coefficients[3 * exponent + 1, lane] = weight, 1 - weight
            coefficients[3 * exponent + 2, lane] = source


@inlined
def _apply_exponential(monomials: Ints, exponents: Ints, coefficients: Floats, moments: Floats) -> None:
    """Take four implicit steps in one pass, and combine them. The head of a chain gives its predecessor no weight."""
    zero = first = second = third = fourth = broadcast_vector(0.0)
    for entry in range(len(monomials)):
        row = 3 * to_int64(exponents[entry])
        own_weight, weight = load_vector(coefficients, row), load_vector(coefficients, row + 1)
        source, moment = load_vector(coefficients, row + 2), load_vector(moments, monomials[entry])
        first = multiply_add(weight, first, multiply_add(own_weight, moment, source))
        second = multiply_add(weight, second, multiply_add(own_weight, first, source))
        third = multiply_add(weight, third, multiply_add(own_weight, second, source))
        fourth = multiply_add(weight, fourth, multiply_add(own_weight, third, source))
        moment = multiply_add(broadcast_vector(_WEIGHTS[0]), first, zero)
        moment = multiply_add(broadcast_vector(_WEIGHTS[1]), second, moment)
        moment = multiply_add(broadcast_vector(_WEIGHTS[2]), third, moment)
        store_vector(moments, monomials[entry], multiply_add(broadcast_vector(_WEIGHTS[3]), fourth, moment))


@inlined
def _apply_pulse(monomials: Ints, exponents: Ints, proportions: Floats, coefficients: Floats, moments: Floats) -> None:
    """Move each lineage with probability ``proportions``, one lineage per level, as in de Casteljau's algorithm."""
    for lane in range(LANE_COUNT):
        coefficients[0, lane], coefficients[1, lane] = 1 - proportions[lane], proportions[lane]
    own_weight, weight, zero = load_vector(coefficients, 0), load_vector(coefficients, 1), broadcast_vector(0.0)
    for last_entry in range(len(monomials)):
        if last_entry + 1 == len(monomials) or exponents[last_entry + 1] == 0:
            for first_entry in range(last_entry - exponents[last_entry], last_entry):
                previous = load_vector(moments, monomials[first_entry])
                for entry in range(first_entry + 1, last_entry + 1):
                    moment = load_vector(moments, monomials[entry])
                    mixture = multiply_add(weight, previous, multiply_add(own_weight, moment, zero))
                    store_vector(moments, monomials[entry], mixture)
                    previous = moment
