"""Tight accounting, by Opacus. Neighbouring data sets differ by one patient, added or removed."""

import math
import warnings
from collections import Counter
from collections.abc import Iterable
from functools import lru_cache

from pydantic import Field
lazy from opacus.accountants import PRVAccountant
lazy from opacus.accountants.analysis.gdp import delta_eps_mu, eps_from_mu

from oncofusion.record import Record

_MOST_EPSILON = 500  # up to which Opacus searches


class Charge(Record):
    """Gaussian mechanisms on Poisson samples, with noise in units of the sensitivity."""

    purpose: str
    noise_multiplier: float = Field(gt=0)
    sample_rate: float = Field(gt=0, le=1)
    count: int = Field(ge=0)


def epsilon_of(charges: Iterable[Charge], delta: float) -> float:
    """Without sampling it is exact, since Gaussian mechanisms then compose into one."""
    counts = Counter[tuple[float, float]]()
    for charge in charges:
        counts[charge.noise_multiplier, charge.sample_rate] += charge.count
    history = sorted((noise, rate, count) for (noise, rate), count in counts.items() if count)
    precision = sum(count / noise**2 for noise, rate, count in history if rate == 1)
    if sampled := [entry for entry in history if entry[1] < 1]:
        whole = [(precision**-0.5, 1.0, 1)] if precision else []
        return _by_privacy_loss((*sampled, *whole), delta)
    if not precision or delta_eps_mu(eps=0, mu=precision**0.5) <= delta:
        return 0.0
    if delta_eps_mu(eps=_MOST_EPSILON, mu=precision**0.5) > delta:
        return math.inf
    return float(eps_from_mu(mu=precision**0.5, delta=delta))


@lru_cache(maxsize=256)
def _by_privacy_loss(history: tuple[tuple[float, float, int], ...], delta: float) -> float:
    """An upper bound, within about 0.02 (Gopi et al., 2021)."""
    accountant = PRVAccountant()
    accountant.history = list(history)
    with warnings.catch_warnings(action="ignore"):  # of log(0), where nothing is sampled
        return max(0.0, float(accountant.get_epsilon(delta)))
