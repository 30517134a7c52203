"""A study's trainings: every model in every fold. They are known once the modalities are."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import combinations

from oncofusion.models import declaration_of
from oncofusion.models.names import ModelName
from oncofusion.study.folds import Fold
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec

_ABLATED_MODEL = "oncofusion"
# Each of these models is also trained on every set of so many modalities.
_RESTRICTIONS = ((_ABLATED_MODEL, 1), (_ABLATED_MODEL, 2), ("logistic", 1))


@dataclass(frozen=True)
class Training:
    model: ModelName
    fold: Fold


class Lineup:
    def __init__(self, spec: StudySpec, ablated_modalities: Sequence[str] = ()) -> None:
        self.models = _with_ablations(spec.plan, ablated_modalities)
        # Under the names that messages use.
        self.trainings = {
            f"{model}, {fold.name}": Training(model, fold)
            for model in self.models
            for fold in spec.folds.values()
        }

    def by_training_site[T](self, items: Mapping[str, T]) -> dict[str, dict[str, T]]:
        """Deal items, keyed by training, to the sites that train each."""
        dealt: dict[str, dict[str, T]] = {}
        for name, item in items.items():
            for site in self.trainings[name].fold.training_sites:
                dealt.setdefault(site, {})[name] = item
        return dealt

    def tested_at[T](self, site: str, items: Mapping[str, T]) -> dict[str, T]:
        """Those of the items, keyed by training, whose fold holds out patients of this site."""
        return {
            name: item
            for name, item in items.items()
            if site in self.trainings[name].fold.test_sites
        }


def _with_ablations(plan: Plan, modalities: Sequence[str]) -> list[ModelName]:
    names = [ModelName(name) for name in plan.models]
    if plan.evaluation.ablations:
        ablations = declaration_of(_ABLATED_MODEL).ablations
        names += [ModelName.ablated(_ABLATED_MODEL, ablation) for ablation in ablations]
        for model, size in _RESTRICTIONS:
            if size < len(modalities):
                parts = combinations(modalities, size)
                names += [ModelName.restricted(model, part) for part in parts]
    return list(dict.fromkeys(names))
