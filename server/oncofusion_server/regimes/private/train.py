"""Private training, in which a site pays once however many folds it trains in.

A site with enough of both classes trains a model of its own, and each fold averages those of its
training sites. The other sites train together in rounds, and pay for each fold. Their model is one
more in the average. Which way a site takes depends on its own description alone.
"""

import math
from collections.abc import Callable
from contextlib import suppress

import numpy as np

from oncofusion.errors import OncoFusionError
from oncofusion.models.neural.private_linear import PrivateLinear
from oncofusion.models.rounds import Totals
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.privacy.budget import Purpose
from oncofusion.privacy.training import own_model, private_model
from oncofusion.protocol.exchanges.train import TRAIN_WITH_NOISE, Train
from oncofusion.protocol.exchanges.train_alone import TRAIN_ALONE, NoisedModels, TrainAlone
from oncofusion.record import Nested
from oncofusion.study.folds import Fold
from oncofusion.study.lineup import Lineup
from oncofusion.study.spec import StudySpec
from oncofusion_server.consortium import Consortium, Sum
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.regimes.private.agree import recipe_from, training_share
from oncofusion_server.regimes.private.average import Averaged, Part, averaged
from oncofusion_server.regimes.private.describe import Sites, has_both_classes, patients_of
from oncofusion_server.stages.train import train_together

# Of the noise in a marker's row. With fewer patients a site cannot find its own markers' scales.
_PATIENTS_TO_TRAIN_ALONE = 1


def train_privately(
    consortium: Consortium,
    lineup: Lineup,
    recipes: dict[str, Recipe],
    sites: Sites,
    findings: Findings,
    on_round: Callable[[int, int], None],
) -> dict[str, Averaged]:
    """By training."""
    spec = consortium.spec
    models = {
        name: private_model(training.model, spec.plan, recipes[training.fold.name])
        for name, training in lineup.trainings.items()
    }
    averageable = [
        training.model
        for name, training in lineup.trainings.items()
        if isinstance(models[name], PrivateLinear)
    ]
    own = _train_alone(consortium, list(dict.fromkeys(averageable)), sites)
    parts = {}
    together = {}
    for name, training in lineup.trainings.items():
        alone = own.get(training.model, {})
        parts[name] = [alone[site] for site in training.fold.training_sites if site in alone]
        rest = {site: sites[site] for site in training.fold.training_sites if site not in alone}
        if has_both_classes(spec, rest):
            together[name] = rest
            findings.add(FindingKind.TRAINED_TOGETHER, sites=rest)
        elif rest:
            findings.add(FindingKind.TOO_FEW_TO_TRAIN, sites=rest)
    for name, part in _train_together(consortium, lineup, recipes, together, on_round).items():
        parts[name].append(part)
    return {name: averaged(models[name], parts[name]) for name in models}


def trains_alone(spec: StudySpec, name: str, sites: Sites) -> bool:
    site = sites[name]
    if not (TRAIN_ALONE.is_asked(spec, name) and has_both_classes(spec, {name: site})):
        return False
    noise = np.median([np.median(site.noise_in_rows(modality)) for modality in site.assays])
    return site.has_every_range or site.patients.sum() >= _PATIENTS_TO_TRAIN_ALONE * noise


def _train_alone(
    consortium: Consortium, models: list[str], sites: Sites
) -> dict[str, dict[str, Part]]:
    """By model, then by site."""
    spec = consortium.spec
    recipes = {}
    for name in sites if models else ():
        with suppress(OncoFusionError):  # with no usable marker of its own, it trains with others
            if trains_alone(spec, name, sites):
                recipes[name] = recipe_from(
                    spec, Fold(name="", training_sites=(name,), test_sites=()), sites, Findings()
                )
    built = {
        site: {name: own_model(name, spec.plan, recipe, sites[site].budget) for name in models}
        for site, recipe in recipes.items()
    }

    def fits(site: str, reply: NoisedModels) -> bool:
        return set(reply.weights) == set(models) and all(
            model.accepts(reply.weights[name]) for name, model in built[site].items()
        )

    requests = {site: TrainAlone(recipe=recipe, models=models) for site, recipe in recipes.items()}
    replies = consortium.ask(TRAIN_ALONE, requests, fits)
    return {
        name: {
            site: Part(built[site][name], reply.weights[name], sites[site].patients)
            for site, reply in replies.items()
        }
        for name in models
    }


def _train_together(
    consortium: Consortium,
    lineup: Lineup,
    recipes: dict[str, Recipe],
    together: dict[str, Sites],
    on_round: Callable[[int, int], None],
) -> dict[str, Part]:
    """By training, over the sites that `together` gives for it."""
    spec = consortium.spec
    models = {}
    patients = {}
    for name, sites in together.items():
        training = lineup.trainings[name]
        patients[name] = patients_of(sites) * training_share(spec, training.fold)
        noise = math.hypot(*(site.noise(Purpose.TRAINING) for site in sites.values()))
        drawn = spec.plan.required_privacy.sample_rate * patients[name].sum()
        models[name] = private_model(
            training.model, spec.plan, recipes[training.fold.name], noise / drawn
        )

    def ask_sites(index: int, broadcasts: dict[str, Nested], sizes: dict[str, int]) -> Totals:
        requests = {
            site: Train(
                round=index,
                broadcasts={name: broadcasts[name] for name in own},
                sites={name: list(together[name]) for name in own},
            )
            for site in spec.sites
            if (own := [name for name in broadcasts if site in together[name]])
        }
        sums = {name: Sum(size, together[name]) for name, size in sizes.items()}
        totals = consortium.add(TRAIN_WITH_NOISE, requests, sums)
        # Sites divide by all the fold's patients, of whom only some are in this sum.
        means = {
            name: total * np.float32(models[name].network.recipe.patients / patients[name].sum())
            for name, total in totals.sums.items()
        }
        return Totals(means, totals.trees)

    runs = train_together(consortium, models, ask_sites, on_round) if models else {}
    return {name: Part(models[name], run.weights, patients[name]) for name, run in runs.items()}
