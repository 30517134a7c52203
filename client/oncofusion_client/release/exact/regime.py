"""A site's answers without differential privacy: summaries of groups, and masked sums."""

import logging
from collections.abc import Mapping
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from oncofusion.disclosure.checks import group_sizes
from oncofusion.disclosure.scores import Company, class_counts
from oncofusion.models.protocol import Update
from oncofusion.privacy.accounting import Charge
from oncofusion.protocol.exchange import Reply, Request, SoleHolders, Sums
from oncofusion.protocol.exchanges.calibrate import Calibrate
from oncofusion.protocol.exchanges.class_sums import SumByClass
from oncofusion.protocol.exchanges.describe import Describe
from oncofusion.protocol.exchanges.evaluate import Evaluate, Evaluation, Performance
from oncofusion.protocol.exchanges.overlap import Overlap
from oncofusion.protocol.exchanges.place import Place, Placements
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.protocol.exchanges.train import Train
from oncofusion.protocol.refusal import Reason
from oncofusion.record import Array, to_bytes
from oncofusion.security.secure_sum import ONE_COUNT
from oncofusion.study.folds import FINAL
from oncofusion.study.provenance import TrainedOn
from oncofusion.study.spec import StudySpec
from oncofusion_client.local.attributes import strata_of
from oncofusion_client.local.inclusion import admit
from oncofusion_client.local.local_study import LocalStudy
from oncofusion_client.local.patients import PatientGroups
from oncofusion_client.local.repeats import repeats_note
from oncofusion_client.release.exact.class_sums import class_sums
from oncofusion_client.release.exact.describe import describe
from oncofusion_client.release.exact.fingerprints import cohort_marks, fingerprints, has_trained
from oncofusion_client.release.exact.scenarios import scenarios
from oncofusion_client.release.exact.scores import comparison, performance, placement
from oncofusion_client.release.keyring import Addend, Keyring
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.release.regime import Answer, Handler, Regime
from oncofusion_client.release.site import Site

log = logging.getLogger("oncofusion.site")


class ExactRegime(Regime):
    def __init__(self, spec: StudySpec, site: Site, keyring: Keyring, cores: Executor) -> None:
        admitted = admit(site.cohort(), spec.plan, site.name)
        self._admitted = replace(admitted, cohort=site.cover(spec, admitted.cohort))
        if self._admitted.merged:
            log.warning("At %s, %s", site.name, repeats_note(self._admitted.merged))
        cohort = self._admitted.cohort
        self._patients = PatientGroups(cohort, spec, site.name)
        study = LocalStudy(spec, site.name, cohort, self._patients, cores, site.device)
        super().__init__(study, site, keyring)

    def handlers(self) -> Mapping[type[Request], Handler]:
        return {
            Describe: self._describe,
            Overlap: self._fingerprint,
            SumByClass: self._sum_by_class,
            Prepare: self._ready,
            Train: self._train,
            Calibrate: self._count_out_of_fold_scores,
            Evaluate: self._evaluate,
            Place: self._place,
        }

    def check_release(self, reply: Reply) -> list[Charge]:
        if min(group_sizes(reply), default=np.inf) < self._patients.minimum:
            raise RefusedError(Reason.SMALL_GROUP, f"A {reply.kind} was held back.")
        return []

    def _describe(self, request: Describe) -> Answer:
        study = self.study
        model = self._spec.given and self._spec.given.trained_on
        trained = model and has_trained(study.measurements, study.cohort.patient_ids, model)
        sealed_keys = self._keyring.sealed_fingerprint_keys()
        plan = self._spec.plan
        return Answer(describe(self._admitted, self._patients, plan, bool(trained), sealed_keys))

    def _fingerprint(self, request: Overlap) -> Answer:
        key = self._keyring.fingerprint_key(request.sealed_key)
        return Answer(fingerprints(self.study.measurements, request, key))

    def _sum_by_class(self, request: SumByClass) -> Answer:
        study = self.study
        require_in_plan(set(request.drafts) == study.trained, "Not this site's folds.")

        def addend(name: str) -> Addend:
            fold = self._spec.folds[name]
            draft = request.drafts[name]
            sums = class_sums(study.measurements, self._patients, self._spec.plan, fold, draft)
            return Addend(sums, fold.training_sites, (name,), to_bytes(draft))

        return Answer(Sums(), study.each(request.drafts, addend))

    def _updates(self, request: Train) -> dict[str, Update]:
        study = self.study
        patients = self._patients

        def share_of(name: str) -> float:
            # The recipe's count of patients leaves out withheld classes, so a site's share does.
            fold = study.lineup.trainings[name].fold
            counted = patients.first_sample & patients.reported & patients.training(fold)
            return np.count_nonzero(counted) / study.recipes[fold.name].patients

        def generator_of(name: str) -> np.random.Generator:
            spec = self._spec
            return patients.secret.stream(spec.plan.seed, spec.attempt, name, request.round)

        return study.train(request, self.memories, share_of, generator_of)

    def _count_out_of_fold_scores(self, request: Calibrate) -> Answer:
        """Withheld classes count too."""
        addends = {}
        for name, (scores, rows) in self.study.out_of_fold(request).items():
            fold = self.study.lineup.trainings[name].fold
            holders = self.study.holders_of(fold)
            counted = self._counts(scores, rows, fold.training_sites, holders).ravel() * ONE_COUNT
            step = f"{request.kind} {holders}"
            addends[name] = self._addend(
                name, step, counted, request.weights[name], fold.training_sites
            )
        return Answer(Sums(), addends)

    def _evaluate(self, request: Evaluate) -> Answer:
        study = self.study
        for name, predictor in request.predictors.items():
            listed = request.pooling.predictors.get(name)
            require_in_plan(listed == predictor.digest, "Not the models that all sites were told.")
        self._keep_predictions()
        reply = Evaluation(
            models=study.each(study.predictions, self._performance),
            cohort_marks=self._marks(),
            referenced=study.referenced_when_held_out(),
        )
        addends = {model: self._held_out_counts(model, request) for model in study.predictions}
        return Answer(reply, addends)

    def _performance(self, model: str) -> Performance:
        predictions = self.study.predictions[model]
        return performance(
            predictions,
            self._patients,
            self._spec.plan.evaluation,
            {name: strata_of(self.study.measurements, name) for name in ("age", "sex")},
            scenarios(self.study, model, self._patients),
            self._patients.secret.stream("bootstrap", model),
        )

    def _marks(self) -> list[str]:
        study = self.study
        if FINAL not in study.trained:
            return []
        unmarked = TrainedOn.unmarked(study.recipes[FINAL])
        minimum = self._patients.minimum
        return cohort_marks(study.measurements, study.cohort.patient_ids, unmarked, minimum)

    def _held_out_counts(self, model: str, request: Evaluate) -> Addend:
        """The scores of the reported classes, and then the size of each whole class.

        A withheld class's scores would show, once the sites' own figures were subtracted.
        """
        rows = self._patients.reported
        sites = self._spec.pooled_with(self.study.site)
        scores = self.study.predictions[model].logit[rows]
        counted = self._counts(scores, rows, sites, request.pooling.sole_holders)
        sizes = np.bincount(self._patients.cancer[rows | (len(sites) > 1)], minlength=2)
        values = np.append(counted, sizes) * ONE_COUNT
        return Addend(values, sites, (model, request.kind), to_bytes(request.pooling))

    def _place(self, request: Place) -> Answer:
        predictions = self.study.predictions
        pooled = request.pooled
        require_in_plan(set(pooled) <= set(predictions), "Not the plan's models.")
        models = {
            model: placement(predictions[model].logit, self._patients, scores)
            for model, scores in pooled.items()
        }
        first = self.study.lineup.models[0]
        comparisons = {
            model: comparison(
                [predictions[first], predictions[model]],
                [pooled[first], pooled[model]],
                self._patients,
            )
            for model in pooled
            if first in pooled and model != first
        }
        return Answer(Placements(models=models, comparisons=comparisons))

    def _counts(
        self, scores: Array, rows: Array, sites: tuple[str, ...], holders: SoleHolders
    ) -> Array:
        """[2, bins]. `scores` has an entry for each true entry of `rows`."""
        patients = self._patients
        by_holder = {None: Company.MANY, self.study.site: Company.NONE}
        company = [
            Company.NONE if len(sites) == 1 else by_holder.get(holder, Company.ONE_SITE)
            for holder in holders
        ]
        draws = patients.secret.stream("blur").standard_normal(len(rows))[rows]
        return class_counts(
            scores, patients.cancer[rows], patients.index[rows], company, patients.minimum, draws
        )
