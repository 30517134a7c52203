"""What an operator reads before approving a study."""

import json
from collections.abc import Iterator
from itertools import chain

from oncofusion.errors import some
from oncofusion.models import add_ons
from oncofusion.protocol.menu import steps_of
from oncofusion.security.identity import fingerprint
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.home.exposure import Exposure, exposure_of
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.live_data import Loaded
from oncofusion_client.home.releases import left_out_note
from oncofusion_client.local.attributes import levels_of
from oncofusion_client.release.exact.fingerprints import has_trained

MAX_NAMES = 60
Notice = dict[str, list[str]]  # each section's title and points


def approval_notice(home: SiteHome, spec: StudySpec, loaded: Loaded) -> Notice:
    site = home.settings().name
    exposure = exposure_of(home, spec, loaded.cohort)
    sections = {
        f"Study {spec.id}": chain(
            _plan(spec, site, loaded, _trained_given_model(home, spec, loaded)),
            [left_out_note(exposure.left_out)] if exposure.left_out else [],
        ),
        "Sites, and the fingerprints of their keys": _sites(spec, site, home.pins()),
        "What will leave this site": _releases(spec, site),
        "Names from your data that will leave. Check that none is a patient's": chain(
            name_lines(loaded), _subgroup_names(spec, loaded)
        ),
        "Who receives it": [
            f"The coordinator at {home.invitation().address}. The other sites receive the shared "
            "weights, preprocessing and pooled scores. The coordinator may publish the report and "
            f"the model, which call this site {home.settings().pseudonym or site}."
        ],
        "What risk remains": chain(_membership(exposure), _risks(spec, site)),
    }
    return {title: list(lines) for title, lines in sections.items()}


def name_lines(loaded: Loaded, most: int | None = MAX_NAMES) -> Iterator[str]:
    for title, names in loaded.names().items():
        shown = most or len(names)
        more = " (`oncofusion site check --all-names` lists all)" if len(names) > shown else ""
        yield f"{title[0].upper()}{title[1:]}: {some(names, shown)}{more}"


def _subgroup_names(spec: StudySpec, loaded: Loaded) -> Iterator[str]:
    for name in spec.plan.evaluation.subgroups:
        yield (
            f"Levels of {name!r}: "
            f"{some(sorted(set(levels_of(loaded.cohort, name)) - {''}), MAX_NAMES)}"
        )


def _trained_given_model(home: SiteHome, spec: StudySpec, loaded: Loaded) -> bool:
    if not (spec.given and (model := spec.given.trained_on)):
        return False
    site = home.settings().name
    cohort = loaded.cohort
    return (
        site in spec.given.training_sites
        or any(
            earlier.spec.mark == model.study and site not in earlier.spec.plan.external_sites
            for earlier in home.decisions()
        )
        or has_trained(cohort.measurements, cohort.patient_ids, model)
    )


def _plan(spec: StudySpec, site: str, loaded: Loaded, trained: bool) -> Iterator[str]:
    plan = spec.plan
    patients = len(set(loaded.cohort.patient_ids))
    if spec.attempt:
        yield "This study is starting again, with fresh keys, because its sites or data changed."
    if plan.describe_only:
        yield f"It only describes your {patients:,} patients. Nothing is trained or scored."
        return
    yield (
        f"It {'tests' if plan.validation == 'external' else 'trains'} {json.dumps(plan.models)}, "
        f"the networks for up to {plan.training.rounds} rounds."
    )
    if extra := add_ons(plan.models, plan.training.aggregation):
        yield (
            f"It uses {some(extra)} from another package installed here. Such code decides what "
            f"it releases."
        )
    if trained:
        yield (
            f"Your {patients:,} patients test a finished model that THIS SITE HELPED TO TRAIN, so "
            "the figures here will be too good."
        )
    elif site in plan.external_sites:
        yield f"Your {patients:,} patients train nothing in this study. They test a model, once."
    elif plan.validation == "cross-validation":
        yield f"Your {patients:,} patients train and test the models in {plan.folds} folds."
    else:
        yield (
            f"Your {patients:,} patients test the models that the other sites train, and help to "
            "train those that the other sites test, and the final one."
        )
    changed = plan.model_dump(exclude_defaults=True, exclude={"models", "validation"})
    if plan != Plan() and changed:
        yield f"Settings that differ from the defaults: {json.dumps(changed)}"


def _sites(spec: StudySpec, site: str, pins: dict[str, str]) -> Iterator[str]:
    for name, key in spec.sites.items():
        digits = fingerprint(key)
        state = "pinned" if pins.get(name) == digits else "NOT THE PINNED KEY"
        state = "this site" if name == site else state if name in pins else "not yet confirmed"
        yield f"{digits}  {name} ({state})"


def _releases(spec: StudySpec, site: str) -> Iterator[str]:
    for step in steps_of(spec, site):
        yield from step.leaves(spec, site)
    yield "Never a row, an id, a patient's own score, a file path or the text of an error."


def _membership(exposure: Exposure) -> Iterator[str]:
    if (auc := exposure.membership_auc) is None:
        return
    yield (
        f"{'HIGH RISK for' if exposure.is_high else 'For'} your data: someone at the coordinator "
        "who already holds the measurements of your patients, and of as many like them, could "
        f"tell who took part. Shown one who did and one who did not, they would pick right about "
        f"{round(100 * auc)} times in 100 (an AUC of {auc:.2f}), where guessing gives 50. The risk "
        "grows with markers and falls with patients. Only differential privacy bounds it."
    )


def _risks(spec: StudySpec, site: str) -> Iterator[str]:
    for step in steps_of(spec, site):
        yield from step.risks(spec, site)
