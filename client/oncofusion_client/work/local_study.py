"""One study's models at one site. What it returns is exact, and stays behind the gate."""

from collections.abc import Callable, Collection
from concurrent.futures import Executor
from pathlib import Path
from typing import TypeVar

import numpy as np

from oncofusion.features.origins import origin_key
from oncofusion.features.recipe import Inputs, Recipe
from oncofusion.messages import requests
from oncofusion.messages.replies import Reason
from oncofusion.models import build_model
from oncofusion.models.predictor import Predictions
from oncofusion.models.protocol import Learner, Memory, Model, TrainingRows
from oncofusion.record import Array, ShapeError
from oncofusion.spec import StudySpec
from oncofusion.storage import write_table
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.release.refusal import RefusedError, require_in_plan
from oncofusion_client.work.patients import Dealt
from oncofusion_client.work.predictions import COLUMNS, prediction_rows

T = TypeVar("T")


class LocalStudy:
    def __init__(
        self, spec: StudySpec, site: str, cohort: Cohort, patients: Dealt, cores: Executor
    ) -> None:
        self.spec, self.site, self.cohort = spec, site, cohort
        self._patients, self._cores = patients, cores
        self.measurements = cohort.measurements.with_covariates(spec.plan.features.covariates)
        folds = spec.folds.values()
        self.trained = {fold.name for fold in folds if site in fold.training_sites}
        self.tested = {fold.name for fold in folds if site in fold.test_sites}
        self.recipes: dict[str, Recipe] = {}
        self.predictions: dict[str, Predictions] = {}  # by model
        self._inputs: dict[str, Inputs] = {}
        self._learners: dict[str, Learner] = {}

    def each(self, names: Collection[str], work: Callable[[str], T]) -> dict[str, T]:
        return dict(zip(names, self._cores.map(work, names), strict=True))

    def prepare(self, request: requests.Prepare) -> None:
        members = self.spec.plan.training.members
        require_in_plan(
            set(request.recipes) == self.trained | self.tested, "Not this site's folds."
        )
        for recipe in request.recipes.values():
            fits = all(len(part.chosen) == members for part in recipe.modalities.values())
            require_in_plan(fits, "A recipe is for another number of ensemble members.")
        self.recipes = request.recipes
        self._inputs = self.each(
            self.recipes, lambda fold: self.recipes[fold].apply(self.measurements)
        )

    def train(
        self,
        request: requests.Train,
        memories: dict[str, Memory],
        share_of: Callable[[str], float],
        generator_of: Callable[[str], np.random.Generator],
    ) -> dict[str, tuple[Array, Memory]]:
        """Each training's update and memory. Both functions take a training's name."""
        allowed = set(memories) if request.round else self._trainings(self.trained)
        require_in_plan(set(request.broadcasts) <= allowed, "Not a running training of this site.")

        def one(name: str) -> tuple[Array, Memory]:
            model = self._model(name)
            require_in_plan(request.round < model.rounds, "More rounds than the plan names.")
            if name not in self._learners:
                self._learners[name] = model.learner(self._training_rows(name, share_of(name)))
            try:
                return self._learners[name].update(
                    request.broadcasts[name],
                    memories.get(name, {}),
                    request.round,
                    generator_of(name),
                )
            except ShapeError:
                raise RefusedError(Reason.OUTSIDE_PLAN, "Weights of another size.") from None

        return self.each(request.broadcasts, one)

    def out_of_fold(self, request: requests.Calibrate) -> dict[str, tuple[Array, Array]]:
        """Each training's scores by the members that left the patients out, and their rows."""
        self._require_weights(request.weights, self.trained)
        self._learners.clear()

        def one(name: str) -> tuple[Array, Array]:
            fold = self.spec.trainings[name].fold
            rows = self._patients.training(fold)
            scores = self._model(name).score(request.weights[name], self._inputs[fold.name][rows])
            member = self._patients.inner_fold[rows]
            return scores.logit[member, np.arange(len(member))], rows

        return self.each(request.weights, one)

    def predict(self, request: requests.Evaluate) -> None:
        """Score every sample with the fold that holds it out."""
        weights = {name: predictor.weights for name, predictor in request.predictors.items()}
        self._require_weights(weights, self.tested)
        spec = self.spec

        def one(model: str) -> Predictions:
            parts = []
            for name, predictor in request.predictors.items():
                if spec.trainings[name].model == model:
                    fold = spec.trainings[name].fold
                    rows = self._patients.held_out(fold)
                    inputs, recipe = self._inputs[fold.name][rows], self.recipes[fold.name]
                    parts.append((rows, predictor.predict(model, spec.plan, recipe, inputs)))
            return Predictions.gather(parts)

        self.predictions = self.each(spec.plan.models, one)

    def write_predictions(self, path: Path) -> None:
        rows = (
            row
            for model, predictions in self.predictions.items()
            for row in prediction_rows(self.cohort, model, predictions)
        )
        write_table(path, COLUMNS, rows)

    def _trainings(self, folds: set[str]) -> set[str]:
        return {name for name, item in self.spec.trainings.items() if item.fold.name in folds}

    def _model(self, name: str) -> Model:
        training = self.spec.trainings[name]
        return build_model(training.model, self.spec.plan, self.recipes[training.fold.name])

    def _require_weights(self, weights: dict[str, Array], folds: set[str]) -> None:
        require_in_plan(folds and set(weights) == self._trainings(folds), "Not this site's folds.")
        for name, vector in weights.items():
            require_in_plan(self._model(name).accepts(vector), "Weights of another size.")

    def _training_rows(self, name: str, share: float) -> TrainingRows:
        fold, patients = self.spec.trainings[name].fold, self._patients
        rows = patients.training(fold)
        inputs = self._inputs[fold.name][rows]
        known = {origin_key(kind): at for at, kind in enumerate(self.recipes[fold.name].origins)}
        origin = np.array(
            [known.get(origin_key(kind), -1) for kind in patients.cancer_type[rows]], int
        )
        # An origin that the recorded sex rules out would have an infinite loss.
        typed = np.flatnonzero(origin >= 0)
        origin[typed[~inputs.possible[typed, origin[typed]]]] = -1
        return TrainingRows(
            inputs,
            patients.cancer[rows],
            origin,
            patients.index[rows],
            patients.inner_fold[rows],
            share,
        )
