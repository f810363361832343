"""Log-likelihood and gradient of the admixture model, in one pass over the genotypes.

A gene copy comes from cluster k with its individual's probability Q[k], and is then allele a with probability P[k, a].
The inner loops run over individuals in single precision, so that they compile to SIMD instructions.
"""

from typing import NamedTuple

import numpy as np

from sewall.core import Floats, Ints, Workers, allocate_workspace, inlined, kernel, split_into_batches
from sewall.data import AlleleDosages

GENOTYPE_BATCH_SIZE = 4_000_000

_MIN_PROBABILITY = np.float32(1e-6)  # added to every allele probability, so that the log-likelihood is finite
_ZERO, _ONE = np.float32(0), np.float32(1)
_LOCI_PER_RESCALING = 3  # a product of this many genotype probabilities cannot underflow
_FRACTION_BITS, _EXPONENT_BIAS = 23, 127  # IEEE 754 single precision


class AdmixtureParameters(NamedTuple):
    """Allele frequencies and ancestry proportions, or the gradient with respect to them."""

    frequencies: Floats  # (cluster, allele)
    ancestry: Floats  # (cluster, individual)


class _Workspace(NamedTuple):
    """Work arrays of shape (individual,)."""

    first_weights: Floats
    second_weights: Floats
    common_gradient: Floats  # term of the ancestry gradient that is common to all clusters
    product: Floats  # mantissa of the running product of genotype probabilities
    exponent: Ints  # base-2 exponent of that product


def compute_log_likelihood(
    calls: AlleleDosages, parameters: AdmixtureParameters, frequency_gradient: Floats, workers: Workers
) -> tuple[float, Floats]:
    """Return the log-likelihood and its gradient with respect to the ancestry, of shape (cluster, individual).

    The gradient with respect to the frequencies is written to ``frequency_gradient``, of shape (cluster, allele).
    """

    def evaluate_batch(batch: slice) -> tuple[float, Floats]:
        ancestry_gradient = allocate_workspace(parameters.ancestry.shape, np.float32)
        buffers = allocate_workspace((3, calls.individual_count), np.float32)
        product = allocate_workspace(calls.individual_count, np.float32, fill=1)
        exponent = allocate_workspace(calls.individual_count, np.int32)
        workspace = _Workspace(buffers[0], buffers[1], buffers[2], product, exponent)
        allele_offsets = calls.loci.allele_offsets[batch.start : batch.stop + 1]
        gradient = AdmixtureParameters(frequency_gradient, ancestry_gradient)
        _accumulate_loci(calls.dosage, allele_offsets, parameters, gradient, workspace)
        log_likelihood = float(exponent.sum() * np.log(2) + np.log(product, dtype=np.float64).sum())
        return log_likelihood, ancestry_gradient + workspace.common_gradient

    batches = split_into_batches(len(calls.loci), max(GENOTYPE_BATCH_SIZE // calls.individual_count, 1))
    log_likelihoods, gradients = zip(*workers.map(evaluate_batch, batches), strict=True)
    return sum(log_likelihoods), sum(gradients[1:], gradients[0])


@kernel
def _accumulate_loci(
    dosage: Ints,
    allele_offsets: Ints,
    parameters: AdmixtureParameters,
    gradient: AdmixtureParameters,
    workspace: _Workspace,
) -> None:
    """Accumulate the likelihood of the loci delimited by ``allele_offsets`` in ``workspace``, and the ``gradient``.

    ``dosage`` holds the number of copies, with shape (allele, individual).
    """
    for locus in range(len(allele_offsets) - 1):
        if allele_offsets[locus + 1] - allele_offsets[locus] == 2:
            _accumulate_biallelic_locus(dosage, allele_offsets[locus], parameters, gradient, workspace)
        else:
            for allele in range(allele_offsets[locus], allele_offsets[locus + 1]):
                _accumulate_allele(dosage, allele, parameters, gradient, workspace)
        if locus % _LOCI_PER_RESCALING == 0:
            _rescale_products(workspace)


@inlined
def _rescale_products(workspace: _Workspace) -> None:
    """Move each product's exponent to ``workspace.exponent``, leaving a value in [1, 2).

    This avoids logarithms, which would dominate the run time.
    """
    for individual in range(len(workspace.product)):
        bits = np.float32(workspace.product[individual]).view(np.int32)
        exponent = (bits >> _FRACTION_BITS) - _EXPONENT_BIAS
        workspace.product[individual] = np.int32(bits - (exponent << _FRACTION_BITS)).view(np.float32)
        workspace.exponent[individual] += exponent


@inlined
def _fill_probabilities(parameters: AdmixtureParameters, allele: int, probabilities: Floats) -> None:
    """Write each individual's probability that a gene copy is ``allele`` to ``probabilities``."""
    frequency = parameters.frequencies[0, allele]
    for individual in range(len(probabilities)):
        probabilities[individual] = _MIN_PROBABILITY + frequency * parameters.ancestry[0, individual]
    for cluster in range(1, len(parameters.ancestry)):
        frequency = parameters.frequencies[cluster, allele]
        for individual in range(len(probabilities)):
            probabilities[individual] += frequency * parameters.ancestry[cluster, individual]


@inlined
def _raise_to_dosage(probability: np.float32, copies: np.float32) -> np.float32:
    """Return ``probability ** copies`` for 0, 1 or 2 copies, in a form that vectorises."""
    return (probability if copies > _ZERO else _ONE) * (probability if copies > _ONE else _ONE)


@inlined
def _accumulate_allele(
    dosage: Ints, allele: int, parameters: AdmixtureParameters, gradient: AdmixtureParameters, workspace: _Workspace
) -> None:
    """Accumulate the likelihood and gradient terms of one allele."""
    weights = workspace.first_weights
    _fill_probabilities(parameters, allele, weights)
    for individual in range(len(weights)):
        copies = np.float32(dosage[allele, individual])
        workspace.product[individual] *= _raise_to_dosage(weights[individual], copies)
        weights[individual] = copies / weights[individual]
    for cluster in range(len(parameters.ancestry)):
        frequency, derivative = parameters.frequencies[cluster, allele], _ZERO
        for individual in range(len(weights)):
            derivative += weights[individual] * parameters.ancestry[cluster, individual]
            gradient.ancestry[cluster, individual] += weights[individual] * frequency
        gradient.frequencies[cluster, allele] = derivative


@inlined
def _accumulate_biallelic_locus(
    dosage: Ints, allele: int, parameters: AdmixtureParameters, gradient: AdmixtureParameters, workspace: _Workspace
) -> None:
    """Accumulate the terms of ``allele`` and ``allele + 1`` together, which nearly halves the work for SNPs."""
    first_weights, second_weights = workspace.first_weights, workspace.second_weights
    _fill_probabilities(parameters, allele, first_weights)
    for individual in range(len(first_weights)):
        copies, other_copies = np.float32(dosage[allele, individual]), np.float32(dosage[allele + 1, individual])
        probability = first_weights[individual]
        other_probability = max(_ONE + _MIN_PROBABILITY + _MIN_PROBABILITY - probability, _MIN_PROBABILITY)
        likelihood = _raise_to_dosage(probability, copies) * _raise_to_dosage(other_probability, other_copies)
        workspace.product[individual] *= likelihood
        first_weights[individual], second_weights[individual] = copies / probability, other_copies / other_probability
        workspace.common_gradient[individual] += second_weights[individual]
    for cluster in range(len(parameters.ancestry)):
        frequency, derivative, other_derivative = parameters.frequencies[cluster, allele], _ZERO, _ZERO
        for individual in range(len(first_weights)):
            proportion = parameters.ancestry[cluster, individual]
            weight = first_weights[individual]
            other_weight = second_weights[individual]
            derivative += weight * proportion
            other_derivative += other_weight * proportion
            gradient.ancestry[cluster, individual] += (weight - other_weight) * frequency
        gradient.frequencies[cluster, allele], gradient.frequencies[cluster, allele + 1] = derivative, other_derivative
