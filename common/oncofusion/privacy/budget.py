"""How a study's epsilon is split at one site. Sites and coordinator derive it alike."""

import math
from functools import lru_cache

from scipy.optimize import brentq

from oncofusion.privacy.accounting import Charge, divergence, epsilon_of
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec

Budget = dict[str, Charge]  # by purpose

# Relative weights in the summed precision, 1 / noise^2. Only their ratios matter.
_SHARES = {
    "counts": 0.01,
    "distributions": 0.17,
    "training": 0.66,
    "calibration": 0.05,
    "scores": 0.08,
    "calls": 0.03,
    "stages": 0.03,
    "types": 0.03,
    "origins": 0.02,
}


def site_budget(spec: StudySpec, site: str) -> Budget:
    trained = sum(site in fold.training_sites for fold in spec.folds.values())
    return _budget(spec.plan.model_dump_json(), trained)


def spent_epsilon(spec: StudySpec, site: str) -> float:
    """A finished study has made every planned release, as it never stops early."""
    return epsilon_of(
        divergence(site_budget(spec, site).values()), spec.plan.required_privacy.delta
    )


@lru_cache(maxsize=64)
def _budget(plan_json: str, trained_folds: int) -> Budget:
    plan = Plan.model_validate_json(plan_json)
    privacy = plan.required_privacy
    models = len(plan.models)
    trainings = trained_folds * models
    counts = {
        "counts": 1,
        "distributions": bool(trainings),
        "training": trainings * plan.training.members * plan.training.rounds,
        "calibration": trainings,
        "scores": models,
        "calls": models,
        "stages": models * bool(privacy.stages),
        "types": models * bool(privacy.cancer_types),
        "origins": models * (len(privacy.cancer_types) > 1),
    }

    def scaled(log_noise: float) -> Budget:
        budget = {}
        for purpose, count in counts.items():
            if count:
                rate = privacy.sample_rate if purpose == "training" else 1.0
                noise = math.exp(log_noise) * rate * math.sqrt(count / _SHARES[purpose])
                budget[purpose] = Charge(
                    purpose=purpose,
                    noise_multiplier=float(f"{noise:.5g}"),
                    sample_rate=rate,
                    count=count,
                )
        return budget

    def excess(log_noise: float) -> float:
        return epsilon_of(divergence(scaled(log_noise).values()), privacy.delta) - privacy.epsilon

    log_noise = brentq(excess, -4, 8, xtol=1e-3)
    while excess(log_noise) > 0:
        log_noise += 1e-3
    return scaled(log_noise)
