"""Two exchanges with the held-out sites: counts of scores, then placements within their total."""

from collections.abc import Mapping

from oncofusion.models.predictor import Predictor
from oncofusion.protocol.exchanges.describe import CohortCounts
from oncofusion.protocol.exchanges.evaluate import EVALUATE, Evaluate, Evaluation, Pooling
from oncofusion.protocol.exchanges.place import PLACE, Place, PooledScores
from oncofusion.security.secure_sum import ONE_COUNT
from oncofusion.stats import score_grid
from oncofusion.study.folds import FINAL
from oncofusion.study.lineup import Lineup
from oncofusion_server.consortium import Consortium, totals_of, vectors_fit
from oncofusion_server.findings import FindingKind, Findings
from oncofusion_server.regimes.exact.compare import with_comparisons
from oncofusion_server.regimes.exact.pool import Pooled, summarise
from oncofusion_server.stages.calibrate import class_distributions
from oncofusion_server.stages.describe import sole_holders
from oncofusion_server.stages.evaluated import Evaluated, Validations

_COUNTS = 2 * score_grid.BINS  # in a vector, before the sizes of the two classes


def evaluate(
    consortium: Consortium,
    lineup: Lineup,
    predictors: dict[str, Predictor],
    counts_by_site: Mapping[str, CohortCounts],
    findings: Findings,
) -> Evaluated:
    spec = consortium.spec
    scopes = (spec.folds[FINAL].training_sites, spec.folds[FINAL].test_sites)
    digests = {name: predictor.digest for name, predictor in predictors.items()}
    requests = {
        site: Evaluate(
            predictors=lineup.tested_at(site, predictors),
            pooling=Pooling(predictors=digests, sole_holders=sole_holders(counts_by_site, scope)),
        )
        for scope in scopes
        for site in scope
    }
    sizes: dict[str, int] = dict.fromkeys(lineup.models, _COUNTS + 2)
    evaluations = consortium.ask(
        EVALUATE,
        requests,
        lambda _, reply: set(reply.models) == set(sizes) and vectors_fit(reply.vectors, sizes),
    )
    for site, reply in evaluations.items():
        for modality in reply.referenced:
            findings.add(FindingKind.ASSUMES_REFERENCE, modality, sites=[site])
    pooled = {scope: _pool([evaluations[site] for site in scope]) for scope in scopes if scope}
    places = {
        site: Place(pooled={model: part.scores for model, part in pooled[scope].items()})
        for scope in scopes
        for site in scope
    }
    placements = consortium.ask(
        PLACE, places, lambda site, reply: set(reply.models) == set(places[site].pooled)
    )

    def validations(scope: tuple[str, ...]) -> Validations:
        models: Validations = {
            model: summarise(
                {site: evaluations[site].models[model] for site in scope},
                pooled[scope].get(model),
                [found for site in scope if (found := placements[site].models.get(model))],
                spec.plan.evaluation.prevalence,
            )
            for model in lineup.models
            if scope
        }
        unseen = spec.plan.validation != "cross-validation" or scope == scopes[1]
        comparisons = [placements[site].comparisons for site in scope]
        return with_comparisons(models, comparisons, spec.plan, by_site=unseen)

    marks = sorted(mark for reply in evaluations.values() for mark in reply.cohort_marks)
    return Evaluated(validations(scopes[0]), validations(scopes[1]), marks)


def _pool(sites: list[Evaluation]) -> dict[str, Pooled]:
    """By model. Empty if no site reports cancers, or none reports controls."""
    pooled = {}
    for model, total in totals_of([site.vectors for site in sites], sites[0].vectors).items():
        if scores := class_distributions(total[:_COUNTS]):
            controls, cancers = (total[_COUNTS:] / ONE_COUNT).tolist()
            pooled[model] = Pooled(
                PooledScores(cancers=scores.cancers, controls=scores.controls), cancers, controls
            )
    return pooled
