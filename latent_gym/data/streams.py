"""Random streams that stay unrelated when users give everything the same seed."""

import zlib

import numpy as np


def random_stream(seed: int | None, purpose: str) -> np.random.Generator:
    """The generator for `seed` and `purpose`, unrelated to other purposes' and to `env.reset(seed=seed)`."""
    if seed is not None and (not isinstance(seed, int | np.integer) or seed < 0):
        raise ValueError(f"the {purpose} seed must be a non-negative integer or None, got {seed!r}")
    return np.random.default_rng(np.random.SeedSequence(seed, spawn_key=(zlib.crc32(purpose.encode()),)))
