"""The Gaussian mechanism. Whatever it adds noise to, it also puts on the bill."""

import secrets
from collections import Counter

import numpy as np
from randomgen import ChaCha

from oncofusion.privacy.accounting import Charge
from oncofusion.privacy.budget import Budget
from oncofusion.record import Array

_RESOLUTION = 2.0**-10  # rounding hides the gaps between floating-point noise values


def secret_generator() -> np.random.Generator:
    """Keyed by the operating system: the plan's seed is known to the coordinator."""
    return np.random.Generator(ChaCha(key=secrets.randbits(256), rounds=20))


def _normal(rng: np.random.Generator, count: int) -> Array:
    """Box-Muller, which vectorises. With 63 bits for the radius, the tails reach 9 deviations."""
    pairs = (count + 1) // 2
    words = rng.bit_generator.random_raw(pairs + (pairs + 1) // 2)
    uniform = (words[:pairs] >> 1 | 1).view(np.int64).astype(np.float32) * np.float32(2**-63)
    angle = words[pairs:].view(np.int32)[:pairs].astype(np.float32) * np.float32(np.pi / 2**31)
    radius = np.sqrt(-2 * np.log(uniform))
    return np.concatenate([radius * np.cos(angle), radius * np.sin(angle)])[:count]


class Curator:
    """Serves one reply."""

    def __init__(self, budget: Budget) -> None:
        self._budget, self._rng, self._used = budget, secret_generator(), Counter[str]()

    def noised(self, purpose: str, exact: Array, sensitivity: float = 1, count: int = 1) -> Array:
        """`sensitivity` bounds one patient's effect on each of the `count` parts of `exact`."""
        self._used[purpose] += count
        deviation = self._budget[purpose].noise_multiplier * sensitivity
        noised = exact + deviation * _normal(self._rng, exact.size).reshape(exact.shape)
        return np.rint(noised / _RESOLUTION) * _RESOLUTION

    def charges(self) -> list[Charge]:
        return [
            self._budget[purpose].model_copy(update={"count": count})
            for purpose, count in self._used.items()
        ]
