"""One seed for each run, from which every unit of work derives an independent generator."""

import secrets
import zlib

import numpy as np

from sewall.core.errors import validate_integer_range
from sewall.core.fingerprint import get_value_digest
from sewall.core.progress import log_message


def resolve_seed(requested_seed: int | None, stored_seed: int | None = None) -> int:
    """Return the requested seed, or else the stored seed, or else a new one. Log it unless it was requested."""
    seed = next(seed for seed in (requested_seed, stored_seed, secrets.randbelow(10**9)) if seed is not None)
    validate_integer_range("The seed", seed, 0, 2**63 - 1)
    if requested_seed is None:
        log_message(f"Seed: {seed}")
    return int(seed)


def create_generator(seed: int, *labels: str | int) -> np.random.Generator:
    """Return the generator of one unit of work, such as ``create_generator(seed, "table", batch_index)``.

    It depends only on the arguments, so results do not depend on the number or the order of threads. The labels are
    part of the stored formats: changing one changes the results for a given seed.
    """
    spawn_key = [zlib.crc32(get_value_digest(label).encode()) if isinstance(label, str) else label for label in labels]
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=spawn_key))
