"""Starting a study that tests a finished model, at sites that did not train it."""

from pathlib import Path

from oncofusion.errors import OncoFusionError, some
from oncofusion.models.folder import read_model
from oncofusion.study.folds import FINAL
from oncofusion.study.provenance import GivenModel, TrainedOn
from oncofusion_server.home.home import CoordinatorHome
from oncofusion_server.home.studies import Order, Study


def start_validation(
    study: Study,
    folder: Path,
    named: list[str],
    with_training_sites: bool,
    epsilon: float | None,
    delta: float,
) -> list[str]:
    """At the `named` sites, or else at all that are enrolled. Returns those that it leaves out."""
    model = read_model(folder)
    enrolled = study.home.members().keys
    sites = named or list(enrolled)
    trainers = _training_sites(study.home, model.trained_on)
    trained = [site for site in sites if site in trainers]
    left_out = [] if with_training_sites else trained
    if left_out and (named or left_out == sites):
        raise OncoFusionError(
            f"{some(left_out, 30)} trained this model, so a test there would be too good. Its own "
            "report has the held-out figures. Test it at other sites, or add --with-training-sites."
        )
    sites = [site for site in sites if site not in left_out]
    given = GivenModel(
        trained_on=model.trained_on, training_sites=trained if with_training_sites else []
    )
    study.start(
        model.validation_plan(sites, with_training_sites, epsilon, delta), sites, folder, given
    )
    return left_out


def _training_sites(home: CoordinatorHome, trained_on: TrainedOn | None) -> set[str]:
    """If this coordinator ran the model's study, its order knows the sites behind pseudonyms."""
    if trained_on is None:
        return set()
    for earlier in Study.all(home):
        order = Order.if_readable(earlier.order_file)
        if order and order.spec.mark == trained_on.study:
            return set(order.spec.folds[FINAL].training_sites)
    return set(trained_on.sites)
