"""Random number generation inside kernels.

Each draw from a NumPy generator is an indirect call, which would dominate the cost of a coalescence. Kernels use
SplitMix64 (Steele, Lea and Flood 2014) instead. Its state, ``rng_state``, is a ``uint64`` array of shape (1,), so
every simulated locus can have its own seed.
"""

import math

import numpy as np

from sewall.core.arrays import Bits, Floats, allocate_workspace
from sewall.core.jit import inlined, to_int64


def create_rng_state(rng: np.random.Generator | None = None) -> Bits:
    """Return a state seeded from ``rng``. Without ``rng`` it is zero, and the kernel must seed it."""
    return allocate_workspace(1, np.uint64, fill=0 if rng is None else draw_rng_seeds(rng, 1))


def draw_rng_seeds(rng: np.random.Generator, *shape: int) -> Bits:
    """Return a ``uint64`` array of the given shape, each element of which seeds one state."""
    return rng.integers(0, 2**64, size=shape, dtype=np.uint64)


_INCREMENT = 0x9E3779B97F4A7C15


@inlined
def draw_bits(rng_state: Bits) -> np.uint64:
    """Return 64 random bits."""
    return _mix_state(_advance_state(rng_state, 1), 0)


@inlined
def _advance_state(rng_state: Bits, word_count: int) -> np.uint64:
    """Advance the state by ``word_count`` outputs, and return its previous value.

    Outputs depend only on the state and their offset, so loops over them can be vectorised.
    """
    state: np.uint64 = rng_state[0]
    rng_state[0] = state + np.uint64(word_count) * np.uint64(_INCREMENT)
    return state


@inlined
def _mix_state(state: np.uint64, offset: int) -> np.uint64:
    """Return the output at ``offset`` after ``state``."""
    word = state + np.uint64(offset + 1) * np.uint64(_INCREMENT)
    word = (word ^ (word >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    word = (word ^ (word >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return word ^ (word >> np.uint64(31))


@inlined
def to_unit_interval(word: np.uint64) -> float:
    """Map the high 53 bits of ``word`` to [0, 1). The low 11 bits remain available for other use."""
    return float(to_int64(word >> np.uint64(11))) * 2.0**-53


@inlined
def draw_uniform(rng_state: Bits) -> float:
    """Draw from the uniform distribution on [0, 1)."""
    return to_unit_interval(draw_bits(rng_state))


@inlined
def draw_integer(rng_state: Bits, bound: int) -> int:
    """Draw an integer uniformly from ``range(bound)``."""
    return int(draw_uniform(rng_state) * bound)


@inlined
def fill_bits(rng_state: Bits, out: Bits) -> None:
    """Fill ``out`` with random bits. Each half of an element can be passed to ``scale_to_integer``."""
    state = _advance_state(rng_state, len(out))
    for index in range(len(out)):
        out[index] = _mix_state(state, index)


@inlined
def scale_to_integer(half_word: np.uint32, bound: int) -> int:
    """Map 32 random bits to ``range(bound)``. Probabilities are uniform to a relative error of ``bound / 2**32``."""
    return to_int64((np.uint64(half_word) * np.uint64(bound)) >> np.uint64(32))


@inlined
def fill_exponential(rng_state: Bits, out: Floats) -> None:
    """Fill ``out`` with exponential variates of mean 1."""
    state = _advance_state(rng_state, len(out))
    for index in range(len(out)):
        # The random bits become the mantissa of a float in [1, 2), since AVX2 cannot convert 64-bit integers.
        bits = np.uint64((_mix_state(state, index) >> np.uint64(12)) | np.uint64(0x3FF0000000000000))
        out[index] = -_approximate_log(bits.view(np.float64) - (1 - 2.0**-53))


@inlined
def _approximate_log(value: float) -> float:
    """Return the natural logarithm to within 1e-11. Unlike a call to the maths library, this can be vectorised."""
    bits = np.float64(value).view(np.int64)
    offset_bits = bits - 0x3FE6A09E667F3BCD  # the mantissa is then in [sqrt(1/2), sqrt(2))
    power = np.int32(np.int32(np.uint64(offset_bits) >> np.uint64(32)) >> 20)
    mantissa = np.int64(bits - (offset_bits & (-1 << 52))).view(np.float64)
    s = (mantissa - 1) / (mantissa + 1)
    q = s * s
    q2 = q * q  # Estrin's scheme has a shorter dependency chain than Horner's
    series = 2 + q * (2 / 3) + q2 * (2 / 5 + q * (2 / 7)) + q2 * q2 * (2 / 9 + q * (2 / 11) + q2 * (2 / 13))
    return float(np.float64(power) * math.log(2) + s * series)


@inlined
def draw_distinct_pair(rng_state: Bits, bound: int) -> tuple[np.uint32, np.uint32]:
    """Draw two distinct integers from ``range(bound)``, in increasing order, from the halves of one output."""
    word = draw_bits(rng_state)
    first = np.uint32(scale_to_integer(np.uint32(word >> np.uint64(32)), bound))
    second = np.uint32(scale_to_integer(np.uint32(word), bound - 1))
    second = np.uint32(second + np.uint32(second >= first))
    return min(first, second), max(first, second)


_TAIL_START = 7.69711747013104972  # gives 256 layers of equal area (Marsaglia and Tsang 2000)


def _compute_ziggurat_widths() -> Floats:
    """Return the widths of the ziggurat's layers, from the base to the top, of shape (257,)."""
    area = (_TAIL_START + 1) * math.exp(-_TAIL_START)
    widths = [_TAIL_START + 1, _TAIL_START]
    while len(widths) < 256:
        widths.append(-math.log(math.exp(-widths[-1]) + area / widths[-1]))
    return np.array([*widths, 0.0])


_LAYER_WIDTHS = _compute_ziggurat_widths()
_LAYER_HEIGHTS = np.exp(-_LAYER_WIDTHS)


@inlined
def draw_exponential(rng_state: Bits) -> float:
    """Draw an exponential variate of mean 1 by the ziggurat method."""
    offset = 0.0
    while True:
        word = draw_bits(rng_state)
        layer = word & np.uint64(255)
        next_layer = layer + np.uint64(1)
        value: float = to_unit_interval(word) * _LAYER_WIDTHS[layer]
        if value < _LAYER_WIDTHS[next_layer]:
            return offset + value
        if layer == 0:
            offset += _TAIL_START  # the distribution is memoryless
        elif _LAYER_HEIGHTS[layer] + draw_uniform(rng_state) * (
            _LAYER_HEIGHTS[next_layer] - _LAYER_HEIGHTS[layer]
        ) < math.exp(-value):
            return offset + value


_MAX_BATCH_TRIALS = 500  # 0.5 to this power is still a normal float


@inlined
def draw_binomial(rng_state: Bits, trial_count: int, probability: float) -> int:
    """Draw a binomial variate by inversion, which is fast for the low frequencies and coverage of most SNPs."""
    minor_probability, success_count, remaining_count = min(probability, 1 - probability), 0, to_int64(trial_count)
    while remaining_count > 0 and minor_probability > 0:
        batch_size, odds = min(remaining_count, _MAX_BATCH_TRIALS), minor_probability / (1 - minor_probability)
        mass, draw, count = (1 - minor_probability) ** batch_size, draw_uniform(rng_state), 0
        while draw > mass and count < batch_size:
            draw, mass, count = draw - mass, mass * (odds * (batch_size - count) / (count + 1)), count + 1
        success_count, remaining_count = success_count + count, remaining_count - batch_size
    return success_count if probability <= 0.5 else trial_count - success_count
