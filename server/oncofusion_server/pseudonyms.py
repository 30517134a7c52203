"""Results under the names that the sites chose. Lists are sorted again, as order would tell."""

from collections.abc import Iterable, Mapping

from oncofusion_server.results import ModelResults, Results, Validation


def under_pseudonyms(results: Results, names: Mapping[str, str]) -> Results:
    def listed(sites: Iterable[str]) -> list[str]:
        return sorted(names[site] for site in sites)

    def keyed[T](items: Mapping[str, T]) -> dict[str, T]:
        return {names[site]: items[site] for site in sorted(items, key=names.__getitem__)}

    def of_validation(part: Validation) -> dict[str, object]:
        omitted = {metric: listed(sites) for metric, sites in part.omitted.items()}
        return {"sites": keyed(part.sites), "omitted": omitted}

    def of_model(model: ModelResults) -> ModelResults:
        trainings = [
            item.changed(held_out_sites=listed(item.held_out_sites)) for item in model.trainings
        ]
        trainings.sort(key=lambda item: (not item.held_out_sites, item.held_out_sites))
        external = model.external and model.external.changed(**of_validation(model.external))
        return model.changed(**of_validation(model), trainings=trainings, external=external)

    plan = results.plan
    return results.changed(
        plan=plan.model_copy(update={"external_sites": listed(plan.external_sites)}),
        sites=keyed(results.sites),
        coverage=keyed(results.coverage),
        training_sites=results.training_sites and listed(results.training_sites),
        privacy=keyed(results.privacy),
        models={name: of_model(model) for name, model in results.models.items()},
        findings=[finding.changed(sites=listed(finding.sites)) for finding in results.findings],
    )
