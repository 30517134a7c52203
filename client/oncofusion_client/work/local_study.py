"""One study at one site: the work behind each request."""

from collections.abc import Callable, Collection
from concurrent.futures import Executor
from pathlib import Path
from typing import TypeVar

import numpy as np

from oncofusion.features.recipe import Inputs, Recipe
from oncofusion.messages import replies, requests
from oncofusion.models import build_model
from oncofusion.models.predictor import Predictions
from oncofusion.models.protocol import Learner, Memory, Model, TrainingRows
from oncofusion.record import Array
from oncofusion.spec import StudySpec
from oncofusion.storage import write_table
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.release.contrast import contrast
from oncofusion_client.release.describe import describe
from oncofusion_client.release.refusal import require_in_plan
from oncofusion_client.release.scores import class_scores, performance, placement
from oncofusion_client.work.patients import Patients
from oncofusion_client.work.predictions import COLUMNS, prediction_rows

T = TypeVar("T")


class LocalStudy:
    def __init__(self, spec: StudySpec, site: str, cohort: Cohort, cores: Executor) -> None:
        self._spec, self._site, self._cohort, self._cores = spec, site, cohort, cores
        self._patients = Patients(cohort, spec, site)
        self._measurements = cohort.measurements.with_covariates(spec.plan.features.covariates)
        folds = spec.folds.values()
        self._trained = {fold.name for fold in folds if site in fold.training_sites}
        self._tested = {fold.name for fold in folds if site in fold.test_sites}
        self._recipes: dict[str, Recipe] = {}
        self._inputs: dict[str, Inputs] = {}
        self._learners: dict[str, Learner] = {}
        self._predictions: dict[str, Predictions] = {}

    def describe(self) -> replies.Description:
        return describe(self._cohort, self._patients, self._spec.plan, bool(self._trained))

    def contrast(self, request: requests.Contrast) -> dict[str, Array]:
        require_in_plan(set(request.drafts) == self._trained, "Not this site's folds.")
        plan, folds = self._spec.plan, self._spec.folds
        return self._each(
            request.drafts,
            lambda fold: contrast(
                self._measurements, self._patients, plan, folds[fold], request.drafts[fold]
            ),
        )

    def prepare(self, request: requests.Prepare) -> None:
        members = self._spec.plan.training.members
        require_in_plan(
            set(request.recipes) == self._trained | self._tested, "Not this site's folds."
        )
        for recipe in request.recipes.values():
            fits = all(len(part.chosen) == members for part in recipe.modalities.values())
            require_in_plan(fits, "A recipe is for another number of ensemble members.")
        self._recipes = request.recipes
        self._inputs = self._each(
            request.recipes, lambda fold: request.recipes[fold].apply(self._measurements)
        )

    def train(
        self, request: requests.Train, memories: dict[str, Memory]
    ) -> dict[str, tuple[Array, Memory]]:
        """Each training's update, weighted by this site's share of its patients."""
        allowed = set(memories) if request.round else self._trainings(self._trained)
        require_in_plan(set(request.broadcasts) <= allowed, "Not a running training of this site.")

        def one(name: str) -> tuple[Array, Memory]:
            broadcast, fold = request.broadcasts[name], self._spec.trainings[name].fold
            model = self._model(name)
            require_in_plan(broadcast.shape == (model.broadcast_size,), "Weights of another size.")
            if name not in self._learners:
                self._learners[name] = model.learner(self._training_rows(name))
            rng = self._spec.random(name, self._site, request.round)
            update, memory = self._learners[name].update(
                broadcast, memories.get(name, {}), request.round, rng
            )
            # A withheld class adds no weight, or the weights would give its size away.
            patients = self._patients
            counted = patients.first_sample & patients.reported & patients.training(fold)
            share = np.count_nonzero(counted) / self._recipes[fold.name].patients
            return update * np.float32(share), memory

        return self._each(request.broadcasts, one)

    def calibrate(self, request: requests.Calibrate) -> replies.OutOfFold:
        self._require_weights(request.weights, self._trained)
        self._learners.clear()

        def one(name: str) -> replies.ClassScores:
            fold = self._spec.trainings[name].fold
            rows = self._patients.training(fold)
            scores = self._model(name).score(request.weights[name], self._inputs[fold.name][rows])
            member = self._patients.inner_fold[rows]
            return class_scores(scores.logit[member, np.arange(len(member))], self._patients, rows)

        return replies.OutOfFold(scores=self._each(request.weights, one))

    def predict(self, request: requests.Evaluate) -> None:
        """Score every sample with the fold that holds it out."""
        weights = {name: predictor.weights for name, predictor in request.predictors.items()}
        self._require_weights(weights, self._tested)
        spec = self._spec

        def one(model: str) -> Predictions:
            parts = []
            for name, predictor in request.predictors.items():
                if spec.trainings[name].model == model:
                    fold = spec.trainings[name].fold
                    rows = self._patients.held_out(fold)
                    inputs, recipe = self._inputs[fold.name][rows], self._recipes[fold.name]
                    parts.append((rows, predictor.predict(model, spec.plan, recipe, inputs)))
            return Predictions.gather(parts)

        self._predictions = self._each(spec.plan.models, one)

    def write_predictions(self, path: Path) -> None:
        rows = (
            row
            for model, predictions in self._predictions.items()
            for row in prediction_rows(self._cohort, model, predictions)
        )
        write_table(path, COLUMNS, rows)

    def evaluation(self) -> replies.Evaluation:
        models = {
            model: performance(predictions, self._patients)
            for model, predictions in self._predictions.items()
        }
        return replies.Evaluation(models=models)

    def place(self, request: requests.Place) -> replies.Placements:
        require_in_plan(set(request.pooled) <= set(self._predictions), "Not the plan's models.")
        models = {
            model: placement(self._predictions[model].logit, self._patients, pooled)
            for model, pooled in request.pooled.items()
        }
        return replies.Placements(models=models)

    def _each(self, names: Collection[str], work: Callable[[str], T]) -> dict[str, T]:
        return dict(zip(names, self._cores.map(work, names), strict=True))

    def _trainings(self, folds: set[str]) -> set[str]:
        return {name for name, item in self._spec.trainings.items() if item.fold.name in folds}

    def _model(self, name: str) -> Model:
        training = self._spec.trainings[name]
        return build_model(training.model, self._spec.plan, self._recipes[training.fold.name])

    def _require_weights(self, weights: dict[str, Array], folds: set[str]) -> None:
        require_in_plan(folds and set(weights) == self._trainings(folds), "Not this site's folds.")
        for name, vector in weights.items():
            size = self._model(name).weights_size
            require_in_plan(vector.shape == (size,), "Weights of another size.")

    def _training_rows(self, name: str) -> TrainingRows:
        fold, patients = self._spec.trainings[name].fold, self._patients
        rows = patients.training(fold)
        inputs = self._inputs[fold.name][rows]
        known = {kind.casefold(): at for at, kind in enumerate(self._recipes[fold.name].origins)}
        origin = np.array([known.get(kind.casefold(), -1) for kind in patients.cancer_type[rows]])
        # An origin that the recorded sex rules out would have an infinite loss.
        typed = np.flatnonzero(origin >= 0)
        origin[typed[~inputs.possible[typed, origin[typed]]]] = -1
        return TrainingRows(
            inputs, patients.cancer[rows], origin, patients.index[rows], patients.inner_fold[rows]
        )
