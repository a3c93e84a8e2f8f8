"""Randomness as a function of (seed, step), so that resuming changes nothing."""

import hashlib


def derive_seed(seed: int, *step: int | str) -> int:
    """A 63-bit seed for one named step, the same in every process."""
    digest = hashlib.sha256("/".join(map(str, (seed, *step))).encode()).digest()
    return int.from_bytes(digest[:8]) >> 1
