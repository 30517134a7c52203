"""The two regimes that a study's replies fall under: the minimum group size, or noise."""

import logging
from concurrent.futures import Executor
from dataclasses import replace

import numpy as np

from oncofusion.disclosure.checks import group_sizes
from oncofusion.disclosure.scores import Company, class_counts
from oncofusion.errors import OncoFusionError, some
from oncofusion.models.protocol import Memory, Update
from oncofusion.privacy.accounting import Charge
from oncofusion.privacy.budget import site_budget
from oncofusion.privacy.tables import MAX_PRIVATE_MARKERS, SCORE_STEPS
from oncofusion.protocol import replies, requests
from oncofusion.protocol.replies import Reason, Reply
from oncofusion.record import Array
from oncofusion.seeds import stream
from oncofusion.study.folds import FINAL
from oncofusion.study.provenance import TrainedOn
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.attributes import included
from oncofusion_client.local.leaks import restating_markers, without_constant_markers
from oncofusion_client.local.local_study import LocalStudy
from oncofusion_client.local.patients import PatientGroups, PatientSplit
from oncofusion_client.local.repeats import repeats_note, with_repeats_merged
from oncofusion_client.release.exact.class_sums import contrast
from oncofusion_client.release.exact.describe import describe
from oncofusion_client.release.exact.fingerprints import cohort_marks, has_trained
from oncofusion_client.release.exact.scenarios import scenarios
from oncofusion_client.release.exact.scores import comparison, performance, placement
from oncofusion_client.release.private import counts
from oncofusion_client.release.private.noise import Curator, secret_generator
from oncofusion_client.release.refusal import RefusedError, require_in_plan

log = logging.getLogger("oncofusion.site")
Updates = dict[str, Update]


class GroupSummaries:
    steps = (
        "describe",
        "overlap",
        "contrast",
        "prepare",
        "train",
        "calibrate",
        "evaluate",
        "place",
    )

    def __init__(self, spec: StudySpec, site: str, cohort: Cohort, cores: Executor) -> None:
        if (both := cohort.with_both_labels()) and "two_labels" not in spec.plan.acknowledge:
            raise OncoFusionError(
                f"At {site}, these patients have both labels: {some(both)}. If that is right, as "
                'with tumour and normal tissue, the plan needs acknowledge = ["two_labels"].'
            )
        cohort, self._merged = with_repeats_merged(cohort)
        if self._merged:
            log.warning("At %s, %s", site, repeats_note(self._merged))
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
        self._patients = PatientGroups(cohort, spec, site)
        self.study = LocalStudy(spec, site, cohort, self._patients, cores)

    def describe(self) -> replies.Description:
        study = self.study
        found = describe(
            study.cohort, self._patients, study.spec.plan, self._constant, self._excluded
        )
        model = study.spec.given and study.spec.given.trained_on
        trained = model and has_trained(study.measurements, study.cohort.patient_ids, model)
        return found.model_copy(
            update={"merged_repeats": bool(self._merged), "trained_given_model": bool(trained)}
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

    def score_counts(self, request: requests.Calibrate) -> dict[str, Array]:
        """Each training's out-of-fold scores. Withheld classes count too."""
        counts = {}
        for name, (scores, rows) in self.study.out_of_fold(request).items():
            fold = self.study.spec.trainings[name].fold
            holders = self.study.holders_of(fold)
            counts[name] = self._counts(scores, rows, fold.training_sites, holders).ravel()
        return counts

    def held_out_counts(self, request: requests.Evaluate) -> dict[str, Array]:
        """Each model's scores of the reported classes, and then the size of each whole class.

        A withheld class's scores would show, once the sites' own figures were subtracted.
        """
        study, patients = self.study, self._patients
        sites, rows = study.spec.pooled_with(study.site), patients.reported
        sizes = np.bincount(patients.cancer[rows | (len(sites) > 1)], minlength=2)
        holders = request.pooling.sole_holders
        return {
            model: np.append(self._counts(predictions.logit[rows], rows, sites, holders), sizes)
            for model, predictions in study.predictions.items()
        }

    def _counts(
        self, scores: Array, rows: Array, sites: tuple[str, ...], holders: requests.SoleHolders
    ) -> Array:
        patients = self._patients
        others = {None: Company.MANY, self.study.site: Company.NONE}
        company = [
            Company.NONE if len(sites) == 1 else others.get(holder, Company.ONE_SITE)
            for holder in holders
        ]
        return class_counts(
            scores,
            patients.cancer[rows],
            patients.index[rows],
            company,
            patients.minimum,
            self._secret_stream("blur", scores),
        )

    def _secret_stream(self, purpose: str, scores: Array) -> np.random.Generator:
        """It repeats from run to run, yet only this site knows its seed."""
        cohort = self.study.cohort
        return stream(purpose, *cohort.sample_ids, *cohort.cancer.tolist(), scores.tobytes().hex())

    def evaluation(self, request: requests.Evaluate) -> replies.Evaluation:
        study, subgroups = self.study, self.study.spec.plan.evaluation.subgroups

        def one(model: str) -> replies.Performance:
            predictions = study.predictions[model]
            rng = self._secret_stream("bootstrap", predictions.logit)
            found = performance(predictions, self._patients, subgroups, rng)
            return found.model_copy(update={"scenarios": scenarios(study, model, self._patients)})

        marks = []
        if FINAL in study.trained:
            unmarked = TrainedOn.unmarked(study.recipes[FINAL])
            marks = cohort_marks(
                study.measurements, study.cohort.patient_ids, unmarked, self._patients.minimum
            )
        return replies.Evaluation(models=study.each(study.predictions, one), cohort_marks=marks)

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
        if markers > MAX_PRIVATE_MARKERS:
            raise OncoFusionError(
                f"Site {site!r} has {markers:,} markers, and a private study takes at most "
                f"{MAX_PRIVATE_MARKERS:,}. Choose a panel without looking at these patients."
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
        if copies := with_repeats_merged(cohort)[1]:
            # Merging them would let one patient's row decide how others are counted.
            raise OncoFusionError(
                f"At {site}, the values of {some(copies)} repeat another patient's, and the "
                "guarantee would not hold for them. Remove them, or give them one patient_id."
            )
        cohort = cohort.where(included(cohort, spec.plan.inclusion))
        self._patients, self._privacy = PatientSplit(cohort, spec, site), spec.plan.required_privacy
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
