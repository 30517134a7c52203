"""The two regimes that a study's replies fall under: the minimum group size, or noise."""

from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from oncofusion.errors import OncoFusionError, some
from oncofusion.messages import replies, requests
from oncofusion.messages.replies import Reason, Reply
from oncofusion.models.protocol import Memory, Update
from oncofusion.privacy.accounting import Charge
from oncofusion.privacy.budget import site_budget
from oncofusion.privacy.tables import MOST_PRIVATE_MARKERS, SCORE_STEPS
from oncofusion.record import Array
from oncofusion.seeds import stream
from oncofusion.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.release import counts
from oncofusion_client.release.checks import group_sizes
from oncofusion_client.release.contrast import contrast
from oncofusion_client.release.describe import describe
from oncofusion_client.release.noise import Curator, secret_generator
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.release.scenarios import scenarios
from oncofusion_client.release.scores import class_scores, comparison, performance, placement
from oncofusion_client.work.attributes import included
from oncofusion_client.work.leaks import restating_markers, without_constant_markers
from oncofusion_client.work.local_study import LocalStudy
from oncofusion_client.work.patients import Dealt, Patients

Updates = dict[str, Update]


class GroupSummaries:
    steps = ("describe", "contrast", "prepare", "train", "calibrate", "evaluate", "place")

    def __init__(self, spec: StudySpec, site: str, cohort: Cohort, cores: Executor) -> None:
        if (both := cohort.with_both_labels()) and "two_labels" not in spec.plan.acknowledge:
            raise OncoFusionError(
                f"At {site}, these patients have both labels: {some(both)}. If that is right, as "
                'with tumour and normal tissue, the plan needs acknowledge = ["two_labels"].'
            )
        before, cohort = (
            len(set(cohort.patient_ids)),
            cohort.where(included(cohort, spec.plan.inclusion)),
        )
        if not len(cohort):
            raise OncoFusionError(f"At {site}, nobody meets the plan's inclusion rules.")
        self._excluded, assays, self._constant = before - len(set(cohort.patient_ids)), {}, {}
        for name, assay in cohort.measurements.assays.items():
            assays[name], self._constant[name] = without_constant_markers(name, assay)
        cohort = replace(cohort, measurements=replace(cohort.measurements, assays=assays))
        self._patients = Patients(cohort, spec, site)
        self.study = LocalStudy(spec, site, cohort, self._patients, cores)

    def describe(self) -> replies.Description:
        study = self.study
        return describe(
            study.cohort, self._patients, study.spec.plan, self._constant, self._excluded
        )

    def contrast(self, request: requests.Contrast) -> dict[str, Array]:
        study, spec = self.study, self.study.spec
        require_in_plan(set(request.drafts) == study.trained, "Not this site's folds.")
        return study.each(
            request.drafts,
            lambda fold: contrast(
                study.measurements,
                self._patients,
                spec.plan,
                spec.folds[fold],
                request.drafts[fold],
            ),
        )

    def train(self, request: requests.Train, memories: dict[str, Memory]) -> Updates:
        study, patients = self.study, self._patients

        def share_of(name: str) -> float:
            # A withheld class adds no weight, or the weights would give its size away.
            fold = study.spec.trainings[name].fold
            counted = patients.first_sample & patients.reported & patients.training(fold)
            return np.count_nonzero(counted) / study.recipes[fold.name].patients

        return study.train(
            request,
            memories,
            share_of,
            lambda name: study.spec.random(name, study.site, request.round),
        )

    def calibrate(self, request: requests.Calibrate) -> Reply:
        found = self.study.out_of_fold(request)
        return replies.OutOfFold(
            scores={
                name: class_scores(scores, self._patients, rows)
                for name, (scores, rows) in found.items()
            }
        )

    def evaluation(self, request: requests.Evaluate) -> Reply:
        study, subgroups = self.study, self.study.spec.plan.evaluation.subgroups
        # The bootstrap repeats from run to run, yet only this site knows its seed.
        secret = [*study.cohort.sample_ids, *study.cohort.cancer.tolist()]

        def one(model: str) -> replies.Performance:
            found = performance(
                study.predictions[model],
                self._patients,
                subgroups,
                stream(*secret, study.predictions[model].logit.tobytes().hex()),
            )
            return found.model_copy(update={"scenarios": scenarios(study, model, self._patients)})

        return replies.Evaluation(models=study.each(study.predictions, one))

    def place(self, request: requests.Place) -> Reply:
        predictions = self.study.predictions
        require_in_plan(set(request.pooled) <= set(predictions), "Not the plan's models.")
        models = {
            model: placement(predictions[model].logit, self._patients, pooled)
            for model, pooled in request.pooled.items()
        }
        first, pooled = self.study.spec.models[0], request.pooled
        comparisons = {
            model: comparison(
                [predictions[first], predictions[model]],
                [pooled[first], pooled[model]],
                self._patients,
            )
            for model in pooled
            if first in pooled and model != first
        }
        return replies.Placements(models=models, comparisons=comparisons)

    def clear(self, reply: Reply) -> list[Charge]:
        """The last look at a reply."""
        if min(group_sizes(reply), default=np.inf) < self._patients.minimum:
            raise RefusedError(Reason.SMALL_GROUP, f"A {reply.kind} was held back.")
        return []


class NoisedSummaries:
    steps = ("describe", "prepare", "train", "calibrate", "evaluate")

    def __init__(self, spec: StudySpec, site: str, cohort: Cohort, cores: Executor) -> None:
        markers = sum(len(assay.markers) for assay in cohort.measurements.assays.values())
        if markers > MOST_PRIVATE_MARKERS:
            raise OncoFusionError(
                f"Site {site!r} has {markers:,} markers, and a private study takes at most "
                f"{MOST_PRIVATE_MARKERS:,}. Choose a panel without looking at these patients."
            )
        for name, assay in cohort.measurements.assays.items():
            if assay.open_panel:
                raise OncoFusionError(
                    f"At {site}, the patients' rows name the {name} markers. A private study needs "
                    "a public list: give `keep` or `regions` in site.toml."
                )
            found = restating_markers(assay, np.ones(len(cohort), bool), cohort.cancer, 5)
            if found and "restated_label" not in spec.plan.acknowledge:
                raise OncoFusionError(f"At {site}, {name} {some(found)} restates the label.")
        if both := cohort.with_both_labels():
            raise OncoFusionError(
                f"At {site}, a private study cannot take patients with both labels: {some(both)}."
            )
        cohort = cohort.where(included(cohort, spec.plan.inclusion))
        self._patients, self._privacy = Dealt(cohort, spec, site), spec.plan.required_privacy
        self.study = LocalStudy(spec, site, cohort, self._patients, cores)
        self._budget = site_budget(spec, site)
        self._curator = Curator(self._budget)

    def describe(self) -> Reply:
        measurements, trains = self.study.cohort.measurements, bool(self.study.trained)
        return counts.describe(measurements, self._patients, trains, self._curator)

    def train(self, request: requests.Train, memories: dict[str, Memory]) -> Updates:
        study, updates = self.study, {}
        exact = study.train(request, memories, lambda _: 1.0, lambda _: secret_generator())
        for name, (total, memory, _) in exact.items():
            fold = study.spec.trainings[name].fold
            noised = self._curator.noised("training", total, count=study.spec.plan.training.members)
            expected = self._privacy.sample_rate * study.recipes[fold.name].patients
            updates[name] = Update(
                (noised / expected).clip(-2, 2), memory
            )  # always fits the secure sum
        return updates

    def calibrate(self, request: requests.Calibrate) -> Reply:
        tables = {
            name: counts.raw_scores(scores, self._patients, rows, self._curator)
            for name, (scores, rows) in self.study.out_of_fold(request).items()
        }
        return replies.NoisedCounts(tables=tables)

    def evaluation(self, request: requests.Evaluate) -> Reply:
        shapes = {model: grid.shape for model, grid in request.grids.items()}
        require_in_plan(
            shapes == dict.fromkeys(self.study.predictions, SCORE_STEPS.shape),
            "Not a grid per model.",
        )
        tables = {
            model: counts.evaluation(
                predictions, request.grids[model], self._patients, self._privacy, self._curator
            )
            for model, predictions in self.study.predictions.items()
        }
        return replies.NoisedCounts(tables=tables)

    def clear(self, reply: Reply) -> list[Charge]:
        """The last look at a reply: whatever holds data must have been through the curator."""
        charges, self._curator = self._curator.charges(), Curator(self._budget)
        noised = isinstance(reply, replies.NoisedDescription | replies.NoisedCounts | replies.Sums)
        if not (isinstance(reply, replies.Ready) or (noised and charges)):
            raise RefusedError(Reason.INTERNAL, f"An uncharged {reply.kind} was held back.")
        return charges
