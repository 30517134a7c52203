"""A site's answers under differential privacy: whatever holds data has noise, and a price."""

from collections.abc import Iterable, Mapping
from concurrent.futures import Executor

from oncofusion.models.protocol import Update
from oncofusion.privacy.accounting import Charge
from oncofusion.privacy.budget import Purpose, is_within, site_budget
from oncofusion.privacy.tables import MOST_EDGES
from oncofusion.privacy.training import own_model
from oncofusion.privacy.waves import has_every_range
from oncofusion.protocol.exchange import Ready, Reply, Request
from oncofusion.protocol.exchanges.calibrate import Calibrate, NoisedCounts
from oncofusion.protocol.exchanges.describe import Describe
from oncofusion.protocol.exchanges.evaluate import Evaluate
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.protocol.exchanges.train import Train
from oncofusion.protocol.exchanges.train_alone import NoisedModels, TrainAlone
from oncofusion.protocol.menu import MENU
from oncofusion.protocol.refusal import Reason
from oncofusion.record import Array
from oncofusion.study.plan import RegimeName
from oncofusion.study.spec import StudySpec
from oncofusion_client.local.inclusion import admit_privately
from oncofusion_client.local.local_study import LocalStudy
from oncofusion_client.local.patients import PatientSplit
from oncofusion_client.release.keyring import Keyring
from oncofusion_client.release.private import counts
from oncofusion_client.release.private.noise import Curator, secret_generator
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.release.regime import Answer, Handler, Regime
from oncofusion_client.release.site import Site

_MAX_MEAN_GRADIENT = 2  # twice what clipping allows, so that it always fits the secure sum
_NOISED_REPLIES = {exchange.reply for exchange in MENU if exchange.regime is RegimeName.PRIVATE}


class PrivateRegime(Regime):
    def __init__(self, spec: StudySpec, site: Site, keyring: Keyring, cores: Executor) -> None:
        cohort = site.cover(spec, admit_privately(site.cohort(), spec.plan, site.name))
        self._patients = PatientSplit(cohort, spec, site.name)
        self._privacy = spec.plan.required_privacy
        markers = {name: own.markers for name, own in cohort.measurements.assays.items()}
        self._budget = site_budget(spec, site.name, has_every_range(markers, self._privacy.ranges))
        self._curator = Curator(self._budget)
        super().__init__(LocalStudy(spec, site.name, cohort, self._patients, cores), site, keyring)

    def handlers(self) -> Mapping[type[Request], Handler]:
        return {
            Describe: self._describe,
            Prepare: self._ready,
            TrainAlone: self._train_alone,
            Train: self._train,
            Calibrate: self._count_training_scores,
            Evaluate: self._evaluate,
        }

    def check_release(self, reply: Reply) -> list[Charge]:
        """Whatever holds data must have been through the curator, and be within the plan."""
        charges = self._curator.charges()
        self._curator = Curator(self._budget)
        if isinstance(reply, Ready):
            return charges
        if not (charges and type(reply) in _NOISED_REPLIES):
            raise RefusedError(Reason.INTERNAL, f"An uncharged {reply.kind} was held back.")
        # It stops a journal from a backup, and rounds at a site that has trained alone.
        study = self._spec.id
        if not is_within(self._budget, self._site.ledger.spent()[study] + charges):
            raise RefusedError(Reason.BUDGET, f"{study} would spend more than its plan allows.")
        return charges

    def _describe(self, request: Describe) -> Answer:
        measurements = self.study.cohort.measurements
        trains = bool(self.study.trained)
        reply = counts.describe(measurements, self._patients, self._privacy, trains, self._curator)
        return Answer(reply)

    def _train_alone(self, request: TrainAlone) -> Answer:
        plan = self._spec.plan
        recipe = request.recipe
        require_in_plan(set(request.models) <= set(plan.models), "Not the plan's models.")
        require_in_plan(len(recipe.chosen()) == 1, "A recipe is for several ensemble members.")
        rows = self.study.rows_under(recipe)
        weights = {}
        for name in dict.fromkeys(request.models):
            model = own_model(name, plan, recipe, self._budget)
            learner = model.learner(rows)
            state = model.start(self._spec.random(name, "start"))
            for step in range(model.rounds):
                exact = learner.update(
                    model.broadcast(state, step), {}, step, secret_generator()
                ).summed
                noised = self._curator.noised(Purpose.OWN_MODEL, exact)
                state = model.combine(state, (noised / recipe.patients).astype("f4"), step, [])
            weights[name] = model.weights(state)
        return Answer(NoisedModels(weights=weights))

    def _sites_in_round(self, request: Train, training: str) -> tuple[str, ...]:
        """The coordinator may name any of the fold's, as the noise needs no help from masks."""
        sites = tuple(request.sites.get(training, ()))
        allowed = super()._sites_in_round(request, training)
        require_in_plan(
            self._site.name in sites and {*sites} <= {*allowed}, "Not the fold's sites."
        )
        return sites

    def _updates(self, request: Train) -> dict[str, Update]:
        study = self.study
        members = self._spec.plan.training.members
        exact = study.train(request, self.memories, lambda _: 1.0, lambda _: secret_generator())
        updates = {}
        for name, update in exact.items():
            fold = study.lineup.trainings[name].fold
            noised = self._curator.noised(Purpose.TRAINING, update.summed, members)
            mean = noised / (self._privacy.sample_rate * study.recipes[fold.name].patients)
            updates[name] = Update(
                mean.clip(-_MAX_MEAN_GRADIENT, _MAX_MEAN_GRADIENT), update.memory
            )
        return updates

    def _count_training_scores(self, request: Calibrate) -> Answer:
        _require_grids(request.grids, request.weights)
        tables = {
            name: counts.raw_scores(
                scores, request.grids[name], self._patients, rows, self._curator
            )
            for name, (scores, rows) in self.study.out_of_fold(request).items()
        }
        return Answer(NoisedCounts(tables=tables))

    def _evaluate(self, request: Evaluate) -> Answer:
        predictions = self.study.predictions
        _require_grids(request.grids, predictions)
        self._keep_predictions()
        tables = {
            model: counts.evaluation(
                own, request.grids[model], self._patients, self._privacy, self._curator
            )
            for model, own in predictions.items()
        }
        return Answer(NoisedCounts(tables=tables))


def _require_grids(grids: dict[str, Array], names: Iterable[str]) -> None:
    fit = all(grid.ndim == 1 and len(grid) <= MOST_EDGES for grid in grids.values())
    require_in_plan(fit and set(grids) == set(names), "Not a grid for each model.")
