"""How a study's epsilon is split at one site. Sites and coordinator derive it alike."""

import math
from collections.abc import Iterable, Mapping
from enum import StrEnum
from functools import lru_cache

from scipy.optimize import brentq

from oncofusion.privacy.accounting import Charge, epsilon_of
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec

_ROUNDING = 1e-12
_FINEST_STEP = 1e-4  # in the logarithm of the noise


class Purpose(StrEnum):
    COUNTS = "counts"
    DISTRIBUTIONS = "distributions"
    OWN_MODEL = "own model"  # a site pays for this or for the next, and they cost the same
    TRAINING = "training"
    CALIBRATION = "calibration"
    SCORES = "scores"
    CALLS = "calls"
    STAGES = "stages"
    TYPES = "types"
    ORIGINS = "origins"


Budget = Mapping[Purpose, Charge]

# Relative weights in the summed precision, 1 / noise^2. Only their ratios matter.
_SHARES = {
    Purpose.COUNTS: 0.02,
    Purpose.DISTRIBUTIONS: 0.19,
    Purpose.OWN_MODEL: 0.46,
    Purpose.TRAINING: 0.46,
    Purpose.CALIBRATION: 0.21,
    Purpose.SCORES: 0.08,
    Purpose.CALLS: 0.04,
    Purpose.STAGES: 0.03,
    Purpose.TYPES: 0.03,
    Purpose.ORIGINS: 0.02,
}
_SHARE_FOR_GAPS = 0.02  # in place of that of the distributions, if the plan gives every range


def site_budget(spec: StudySpec, site: str, has_every_range: bool = False) -> Budget:
    """Its charges add up to the plan's epsilon. That of the site's own model has a count of 0."""
    trained = sum(site in fold.training_sites for fold in spec.folds.values())
    # With sampling, another split would not cost exactly what the site has reserved.
    is_movable = has_every_range and spec.plan.required_privacy.sample_rate == 1
    return _budget(spec.plan.model_dump_json(), trained, is_movable)


def is_within(budget: Budget, charges: Iterable[Charge]) -> bool:
    """For each purpose. A site's own model is paid for out of its training."""
    left = {purpose: own.count / own.noise_multiplier**2 for purpose, own in budget.items()}
    for charge in charges:
        is_own = charge.purpose == Purpose.OWN_MODEL
        purpose = Purpose.TRAINING if is_own else Purpose(charge.purpose)
        left[purpose] = left.get(purpose, 0) - charge.count / charge.noise_multiplier**2
    return min(left.values()) > -_ROUNDING


def _releases(plan: Plan, trained_folds: int) -> dict[Purpose, int]:
    privacy = plan.required_privacy
    models = len(plan.models)
    steps = models * plan.training.members * plan.training.rounds
    counts = {
        Purpose.COUNTS: 1,
        Purpose.DISTRIBUTIONS: bool(trained_folds),
        Purpose.OWN_MODEL: bool(trained_folds) * steps,
        Purpose.TRAINING: trained_folds * steps,
        Purpose.CALIBRATION: trained_folds * models,
        Purpose.SCORES: models,
        Purpose.CALLS: models,
        Purpose.STAGES: models * bool(privacy.stages),
        Purpose.TYPES: models * bool(privacy.cancer_types),
        Purpose.ORIGINS: models * (len(privacy.cancer_types) > 1),
    }
    return {purpose: int(count) for purpose, count in counts.items() if count}


@lru_cache(maxsize=64)
def _budget(plan_json: str, trained_folds: int, has_every_range: bool) -> Budget:
    plan = Plan.model_validate_json(plan_json)
    privacy = plan.required_privacy
    shares = _SHARES | ({Purpose.DISTRIBUTIONS: _SHARE_FOR_GAPS} if has_every_range else {})

    def charge(purpose: Purpose, count: int, log_noise: float) -> Charge:
        rate = privacy.sample_rate if purpose is Purpose.TRAINING else 1.0
        noise = math.exp(log_noise) * rate * math.sqrt(count / shares[purpose])
        return Charge(
            purpose=purpose.value,
            # Rounded up for a site's own model, so that it never costs more than was reserved.
            noise_multiplier=float(
                f"{noise * (1.00001 if purpose is Purpose.OWN_MODEL else 1):.7g}"
            ),
            sample_rate=rate,
            count=0 if purpose is Purpose.OWN_MODEL else count,
        )

    def scaled(log_noise: float) -> Budget:
        releases = _releases(plan, trained_folds)
        return {purpose: charge(purpose, count, log_noise) for purpose, count in releases.items()}

    def excess(log_noise: float) -> float:
        return epsilon_of(scaled(log_noise).values(), privacy.delta) - privacy.epsilon

    # From much noise downwards, since the accountant is slow where there is very little.
    ample = 8.0
    while excess(ample - 1) < 0:
        ample -= 1
    log_noise = brentq(excess, ample - 1, ample, xtol=_FINEST_STEP)
    while excess(log_noise) > 0:
        log_noise += _FINEST_STEP
    return scaled(log_noise)
