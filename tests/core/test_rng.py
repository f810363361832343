import numpy as np
import scipy.stats

from sewall.core.jit import inlined
from sewall.core.rng import (
    create_rng_state,
    draw_bits,
    draw_distinct_pair,
    draw_exponential,
    draw_uniform,
    fill_exponential,
)


@inlined
def fill_variates(rng_state, exponentials, pairs):
    for index in range(len(exponentials)):
        exponentials[index] = draw_exponential(rng_state)
        pairs[index, 0], pairs[index, 1] = draw_distinct_pair(rng_state, 5)


def draw_variates(count):
    exponentials, pairs = np.empty(count), np.empty((count, 2), dtype=int)
    fill_variates(np.array([1], dtype=np.uint64), exponentials, pairs)
    return exponentials, pairs


def test_draw_bits_is_splitmix64():
    assert draw_bits(np.zeros(1, dtype=np.uint64)) == 0xE220A8397B1DCDAF  # the algorithm's first output from seed 0


def test_draw_exponential_matches_distribution_in_far_tail():
    exponentials, _ = draw_variates(3_000_000)
    edges = np.append(np.linspace(0, 11, 200), np.inf)
    assert (
        scipy.stats.chisquare(np.histogram(exponentials, edges)[0], -np.diff(np.exp(-edges)) * len(exponentials)).pvalue
        > 1e-3
    )


def test_draw_distinct_pair_is_uniform():
    pairs, counts = np.unique(draw_variates(100_000)[1], axis=0, return_counts=True)
    assert pairs.tolist() == [[low, high] for low in range(5) for high in range(low + 1, 5)]
    assert scipy.stats.chisquare(counts).pvalue > 1e-3


@inlined
def fill_exponentials(rng_state, out):
    fill_exponential(rng_state, out)


@inlined
def fill_uniforms(rng_state, out):
    for index in range(len(out)):
        out[index] = draw_uniform(rng_state)


def test_fill_exponential_matches_logarithm_of_uniforms():
    exponentials, uniforms = np.empty((2, 100_000))
    fill_exponentials(create_rng_state(np.random.default_rng(1)), exponentials)
    fill_uniforms(create_rng_state(np.random.default_rng(1)), uniforms)
    assert np.abs(exponentials + np.log(uniforms)).max() < 1e-10
