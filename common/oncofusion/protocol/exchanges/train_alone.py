"""Under privacy: a model from one site's patients alone, which every fold can then use for free."""

from collections.abc import Iterator
from typing import Literal

from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchange import Exchange, Reply, Request
from oncofusion.record import Floats
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec


class TrainAlone(Request):
    """Train these models on your own patients."""

    kind: Literal["train alone"] = "train alone"
    recipe: Recipe  # from this site's own noised description
    models: list[str]


class NoisedModels(Reply):
    kind: Literal["noised models"] = "noised models"
    weights: dict[str, Floats]  # by model


def can_train_alone(spec: StudySpec, site: str) -> bool:
    """Not under cross-validation, where its own model would have seen the held-out patients."""
    plan = spec.plan
    is_plain = plan.training.members == 1 and plan.required_privacy.sample_rate == 1
    return spec.trains(site) and plan.validation == "leave-one-site-out" and is_plain


def _leaves(spec: StudySpec, site: str) -> Iterator[str]:
    yield "If you have enough patients, a model trained here with noise. It is not masked."


TRAIN_ALONE = Exchange(
    request=TrainAlone,
    reply=NoisedModels,
    order=45,
    title="noised model",
    leaves=_leaves,
    regime=RegimeName.PRIVATE,
    is_asked=can_train_alone,
    is_optional=True,
)
