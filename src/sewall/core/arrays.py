"""Array type aliases for annotations, and small array utilities."""

import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, DTypeLike, NDArray

Floats = NDArray[np.floating[Any]]
Ints = NDArray[np.integer[Any]]
Bits = NDArray[np.uint64]
Flags = NDArray[np.bool_]

_PADDING_BYTES = 128  # two cache lines


def allocate_workspace(
    shape: int | tuple[int, ...], dtype: DTypeLike = np.float64, *, fill: ArrayLike = 0
) -> NDArray[Any]:
    """Return an array filled with ``fill`` that shares no cache line with any other array.

    NumPy packs small arrays together, so kernels on different threads would otherwise suffer from false sharing.
    """
    size, margin = math.prod(np.atleast_1d(shape)), _PADDING_BYTES // np.dtype(dtype).itemsize
    array = np.empty(size + 2 * margin, dtype)[margin:-margin].reshape(shape)
    array[...] = fill
    return array


def divide_or_nan(numerator: Floats | Ints, denominator: Floats | Ints) -> Floats:
    """Return the elementwise quotient, with NaN where ``denominator`` is not positive."""
    out = np.full(np.broadcast_shapes(np.shape(numerator), np.shape(denominator)), np.nan)
    return np.asarray(np.divide(numerator, denominator, out=out, where=denominator > 0))
