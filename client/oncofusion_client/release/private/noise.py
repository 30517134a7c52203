"""The Gaussian mechanism. Whatever it adds noise to, it also puts on the bill."""

import secrets
from collections import Counter

import numpy as np
from randomgen import ChaCha

from oncofusion.privacy.accounting import Charge
from oncofusion.privacy.budget import Budget, Purpose
from oncofusion.record import Array

_RESOLUTION = 2.0**-10  # rounding hides the gaps between floating-point noise values


def secret_generator() -> np.random.Generator:
    """Keyed by the operating system: the plan's seed is known to the coordinator."""
    return np.random.Generator(ChaCha(key=secrets.randbits(256), rounds=20))


class Curator:
    """Serves one reply."""

    def __init__(self, budget: Budget) -> None:
        self._budget = budget
        self._rng = secret_generator()
        self._used = Counter[Purpose]()

    def noised(self, purpose: Purpose, exact: Array, count: int = 1) -> Array:
        """One patient must move each of the `count` parts of `exact` by a length of at most 1."""
        self._used[purpose] += count
        deviation = self._budget[purpose].noise_multiplier
        noised = exact + deviation * self._rng.standard_normal(exact.shape)
        return np.rint(noised / _RESOLUTION) * _RESOLUTION

    def charges(self) -> list[Charge]:
        return [self._budget[purpose].changed(count=count) for purpose, count in self._used.items()]
