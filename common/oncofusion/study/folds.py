"""Who trains and who is tested in each fold. Both sides derive this from the plan."""

from collections.abc import Iterable
from dataclasses import dataclass

from oncofusion.errors import OncoFusionError, some
from oncofusion.study.plan import Plan

FINAL = "final"


@dataclass(frozen=True)
class Fold:
    name: str
    training_sites: tuple[str, ...]
    test_sites: tuple[str, ...]
    held_cv_fold: int | None = None  # cross-validation: the part of every site's patients held out


def cv_fold_count(plan: Plan) -> int:
    """The number of disjoint parts that a site deals its patients into."""
    return plan.folds if plan.validation == "cross-validation" else 1


def make_folds(plan: Plan, site_names: Iterable[str]) -> dict[str, Fold]:
    """The validation folds, then the final fold, whose model is released."""
    names = sorted(site_names)
    if unknown := sorted(set(plan.external_sites) - set(names)):
        raise OncoFusionError(
            f"The plan's external_sites names {some(unknown)}, but the sites are {some(names, 30)}."
        )
    external = tuple(name for name in names if name in plan.external_sites)
    internal = tuple(name for name in names if name not in external)
    if plan.validation == "external":
        if internal:
            raise OncoFusionError(
                'For validation = "external", give a finished model with --model.'
            )
        return {FINAL: Fold(FINAL, (), external)}
    if not internal:
        raise OncoFusionError("The plan's external_sites leaves no site to train on.")
    if plan.validation == "cross-validation":
        folds = [Fold(f"part {part + 1}", internal, internal, part) for part in range(plan.folds)]
    elif len(internal) < 2:
        raise OncoFusionError(
            "Leave-one-site-out needs two or more training sites. "
            'Add one, or set validation = "cross-validation" in the plan.'
        )
    else:
        groups = [
            internal[start :: plan.site_groups]
            for start in range(min(len(internal), plan.site_groups))
        ]
        folds = [
            Fold(
                f"without {', '.join(held)}",
                tuple(name for name in internal if name not in held),
                held,
            )
            for held in groups
        ]
    return {fold.name: fold for fold in [*folds, Fold(FINAL, internal, external)]}
