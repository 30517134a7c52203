"""What an operator reads before approving a study."""

import json
import textwrap
from collections.abc import Iterator
from itertools import chain

from oncofusion.errors import some
from oncofusion.models import GROW_TREES, add_ons
from oncofusion.privacy.words import guarantee
from oncofusion.security.identity import fingerprint
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.home.home import SiteHome
from oncofusion_client.home.live_data import Loaded
from oncofusion_client.local.attributes import levels_of
from oncofusion_client.release.exact.fingerprints import has_trained

_MAX_NAMES = 60


def approval_notice(home: SiteHome, spec: StudySpec, loaded: Loaded) -> str:
    site = home.settings().name
    sections = {
        f"Study {spec.id}": _plan(spec, site, loaded, _trained_given_model(home, spec, loaded)),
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
        "What risk remains": _risks(spec, site),
    }
    return "\n\n".join(
        "\n".join([title, *(_bullet(line) for line in lines)]) for title, lines in sections.items()
    )


def name_lines(loaded: Loaded, most: int = _MAX_NAMES) -> Iterator[str]:
    for title, names in loaded.names().items():
        more = " (`oncofusion site check --all-names` lists all)" if len(names) > most else ""
        yield f"{title[0].upper()}{title[1:]}: {some(names, most)}{more}"


def _subgroup_names(spec: StudySpec, loaded: Loaded) -> Iterator[str]:
    for name in spec.plan.evaluation.subgroups:
        yield (
            f"Levels of {name!r}: "
            f"{some(sorted(set(levels_of(loaded.cohort, name)) - {''}), _MAX_NAMES)}"
        )


def _bullet(line: str) -> str:
    return textwrap.fill(
        line, 96, initial_indent="  - ", subsequent_indent="    ", break_on_hyphens=False
    )


def _trained_given_model(home: SiteHome, spec: StudySpec, loaded: Loaded) -> bool:
    if not (spec.given and (model := spec.given.trained_on)):
        return False
    site, cohort = home.settings().name, loaded.cohort
    return (
        site in spec.given.training_sites
        or any(
            earlier.spec.mark == model.study and site not in earlier.spec.plan.external_sites
            for earlier in home.decisions()
        )
        or has_trained(cohort.measurements, cohort.patient_ids, model)
    )


def _plan(spec: StudySpec, site: str, loaded: Loaded, trained: bool) -> Iterator[str]:
    plan, patients = spec.plan, len(set(loaded.cohort.patient_ids))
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
    size = spec.plan.minimum_group_size
    if spec.plan.privacy:
        yield "Counts of patients, values and scores, and gradients: all with noise added here."
        yield "The names of your columns, without noise. By approving, you declare them public."
        yield "Never a row, an id, a patient's own score, a file path or the text of an error."
        return
    yield f"Counts of patients by diagnosis, type and stage, for groups of {size} or more."
    yield "The detection limits of your assays."
    yield f"Each marker's distribution, as the means of groups of {size} or more patients."
    yield "How age, sex and batch go with the diagnosis, and any marker that restates it."
    if site not in spec.plan.external_sites:
        yield "Sums by diagnosis, and weight updates, masked so that only the sites' total shows."
    if len(spec.sites) > 1 and not spec.plan.describe_only:
        yield (
            "A fingerprint of each row, under a key that only the sites hold. The coordinator "
            "learns from them only how many patients two sites share."
        )
    yield "Counts of model scores, masked so that only the total shows, and your accuracy figures."
    if site not in spec.plan.external_sites:
        yield "Digests of runs of patients, by which the model can tell that your data trained it."
    yield "Never a row, an id, a patient's own score, a file path or the text of an error."


def _risks(spec: StudySpec, site: str) -> Iterator[str]:
    if privacy := spec.plan.privacy:
        yield guarantee(privacy.epsilon, privacy.delta)
        yield "Each further study of these patients adds to that: see `oncofusion site budget`."
        return
    if growing := [name for name in spec.plan.models if name.partition(":")[0] in GROW_TREES]:
        yield (
            f"NOT MASKED: the trees of {some(growing, 20)} are grown here and leave as they are. "
            f"Each leaf describes {spec.plan.minimum_group_size} or more patients, but many "
            f"overlapping leaves say much more than one."
        )
    if unmasked := spec.unmasked_folds(site):
        yield f"NOT MASKED: you train {some(unmasked)} alone, so the coordinator sees your updates."
    if any(
        len(fold.training_sites) == 2 and site in fold.training_sites
        for fold in spec.folds.values()
    ):
        yield "Some sums have only two sites, and each of the two can work out the other's update."
    yield (
        "Masks hide single updates, not your overall contribution: the coordinator can compare a "
        "model trained with your data to one trained without."
    )
    yield (
        "There is no differential privacy. Someone who already holds a patient's measurements "
        "might tell from the summaries or the model that the patient took part."
    )
    yield (
        "If your data differ by a few patients from those of an earlier study or attempt, "
        "comparing the two can expose those patients."
    )
