"""Two exchanges with the held-out sites: histograms, then placements within the pooled scores."""

from oncofusion.folds import FINAL
from oncofusion.messages.replies import Evaluation, Placements
from oncofusion.messages.requests import Evaluate, Place, PooledScores
from oncofusion.models.predictor import Predictor
from oncofusion.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.results import Validation
from oncofusion_server.stages.calibrate import pool_scores
from oncofusion_server.stages.compare import with_comparisons
from oncofusion_server.stages.pool import cuts_near_99, summarise

Validations = dict[str, Validation]  # by model


def evaluation_requests(spec: StudySpec, predictors: dict[str, Predictor]) -> dict[str, Evaluate]:
    return {
        site: Evaluate(
            predictors={
                name: predictor
                for name, predictor in predictors.items()
                if site in spec.trainings[name].fold.test_sites
            }
        )
        for site in spec.sites
    }


def evaluate(
    consortium: Consortium, predictors: dict[str, Predictor]
) -> tuple[Validations, Validations]:
    """The folds at the sites that they hold out, and the released model at external sites."""
    spec = consortium.spec
    requests = evaluation_requests(spec, predictors)
    evaluations = consortium.ask(
        requests, Evaluation, lambda _, reply: set(reply.models) == set(spec.models)
    )
    scopes = (spec.folds[FINAL].training_sites, spec.folds[FINAL].test_sites)
    pooled: dict[tuple[str, ...], dict[str, PooledScores]] = {scope: {} for scope in scopes}
    for scope in scopes:
        for model in spec.models:
            if scores := pool_scores(evaluations[site].models[model].scores for site in scope):
                pooled[scope][model] = PooledScores(
                    cancers=scores[0], controls=scores[1], cuts=cuts_near_99(scores[1])
                )
    places = {site: Place(pooled=pooled[scope]) for scope in scopes for site in scope}

    def fits(site: str, reply: Placements) -> bool:
        cuts = {model: len(part.controls_above) for model, part in reply.models.items()}
        return cuts == {model: len(part.cuts) for model, part in places[site].pooled.items()}

    placements = consortium.ask(places, Placements, fits)

    def validations(scope: tuple[str, ...]) -> Validations:
        models = {
            model: summarise(
                {site: evaluations[site].models[model] for site in scope},
                pooled[scope].get(model),
                [found for site in scope if (found := placements[site].models.get(model))],
                spec.plan.evaluation.prevalence,
            )
            for model in spec.models
            if scope
        }
        return with_comparisons(models, [placements[site].comparisons for site in scope], spec.plan)

    return validations(scopes[0]), validations(scopes[1])
