"""Rényi accounting, by Opacus. Neighbouring data sets differ by one patient, added or removed."""

import warnings
from collections.abc import Iterable
from functools import lru_cache

import numpy as np
from pydantic import Field
lazy from opacus.accountants.analysis.rdp import compute_rdp, get_privacy_spent

from oncofusion.record import Array, Record

_ORDERS = [*np.arange(1.25, 6, 0.25), *range(6, 33), 40, 48, 64, 96, 128, 192, 256, 384, 512]


class Charge(Record):
    """Gaussian mechanisms on Poisson samples, with noise in units of the sensitivity."""

    purpose: str
    noise_multiplier: float = Field(gt=0)
    sample_rate: float = Field(gt=0, le=1)
    count: int = Field(ge=0)


def divergence(charges: Iterable[Charge]) -> Array:
    """At each order. Divergences of any two releases add."""
    parts = (part.count * _one(part.noise_multiplier, part.sample_rate) for part in charges)
    return sum(parts, np.zeros(len(_ORDERS)))


def epsilon_of(total: Array, delta: float) -> float:

    if not total.any():
        return 0.0
    with warnings.catch_warnings(action="ignore"):  # that the best order is the first or last
        return max(0.0, float(get_privacy_spent(orders=_ORDERS, rdp=total, delta=delta)[0]))


@lru_cache(maxsize=1024)
def _one(noise_multiplier: float, sample_rate: float) -> Array:

    return compute_rdp(q=sample_rate, noise_multiplier=noise_multiplier, steps=1, orders=_ORDERS)
