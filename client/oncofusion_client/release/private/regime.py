"""A site's answers under differential privacy: whatever holds data has noise, and a price."""

from collections.abc import Mapping
from concurrent.futures import Executor

from oncofusion.models.protocol import Update
from oncofusion.privacy.accounting import Charge, divergence, epsilon_of
from oncofusion.privacy.budget import site_budget
from oncofusion.privacy.tables import SCORE_STEPS
from oncofusion.protocol.exchange import Ready, Reply, Request
from oncofusion.protocol.exchanges.calibrate import Calibrate, NoisedCounts
from oncofusion.protocol.exchanges.describe import Describe
from oncofusion.protocol.exchanges.evaluate import Evaluate
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.protocol.exchanges.train import Train
from oncofusion.protocol.menu import MENU
from oncofusion.protocol.refusal import Reason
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
_ROUNDING = 1e-9  # of an epsilon


class PrivateRegime(Regime):
    def __init__(self, spec: StudySpec, site: Site, keyring: Keyring, cores: Executor) -> None:
        cohort = site.cover(spec, admit_privately(site.cohort(), spec.plan, site.name))
        self._patients = PatientSplit(cohort, spec, site.name)
        self._privacy = spec.plan.required_privacy
        self._budget = site_budget(spec, site.name)
        self._curator = Curator(self._budget)
        super().__init__(LocalStudy(spec, site.name, cohort, self._patients, cores), site, keyring)

    def handlers(self) -> Mapping[type[Request], Handler]:
        return {
            Describe: self._describe,
            Prepare: self._ready,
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
        # The order of steps ensures this, unless the journal was restored from a backup.
        study = self._spec.id
        total = self._site.ledger.spent()[study] + divergence(charges)
        if epsilon_of(total, self._privacy.delta) > self._privacy.epsilon + _ROUNDING:
            raise RefusedError(Reason.BUDGET, f"{study} would spend more than its epsilon.")
        return charges

    def _describe(self, request: Describe) -> Answer:
        measurements = self.study.cohort.measurements
        trains = bool(self.study.trained)
        return Answer(counts.describe(measurements, self._patients, trains, self._curator))

    def _updates(self, request: Train) -> dict[str, Update]:
        study = self.study
        members = self._spec.plan.training.members
        exact = study.train(request, self.memories, lambda _: 1.0, lambda _: secret_generator())
        updates = {}
        for name, update in exact.items():
            fold = study.lineup.trainings[name].fold
            noised = self._curator.noised("training", update.summed, count=members)
            mean = noised / (self._privacy.sample_rate * study.recipes[fold.name].patients)
            updates[name] = Update(
                mean.clip(-_MAX_MEAN_GRADIENT, _MAX_MEAN_GRADIENT), update.memory
            )
        return updates

    def _count_training_scores(self, request: Calibrate) -> Answer:
        tables = {
            name: counts.raw_scores(scores, self._patients, rows, self._curator)
            for name, (scores, rows) in self.study.out_of_fold(request).items()
        }
        return Answer(NoisedCounts(tables=tables))

    def _evaluate(self, request: Evaluate) -> Answer:
        predictions = self.study.predictions
        shapes = {model: grid.shape for model, grid in request.grids.items()}
        expected = dict.fromkeys(predictions, SCORE_STEPS.shape)
        require_in_plan(shapes == expected, "Not a grid per model.")
        self._keep_predictions()
        tables = {
            model: counts.evaluation(
                own, request.grids[model], self._patients, self._privacy, self._curator
            )
            for model, own in predictions.items()
        }
        return Answer(NoisedCounts(tables=tables))
