"""One study's models at one site. What it returns is exact, and stays behind the gate."""

from collections.abc import Callable, Collection, Iterator
from concurrent.futures import Executor

import numpy as np

from oncofusion.modalities import METHYLATION
from oncofusion.models import declaration_of
from oncofusion.models.build import build_model
from oncofusion.models.network import NetworkModel
from oncofusion.models.predictor import Predictions, Predictor
from oncofusion.models.protocol import (
    Learner,
    Memory,
    Model,
    Scores,
    TrainingRows,
    Update,
)
from oncofusion.preprocessing.recipe import Inputs, Recipe
from oncofusion.preprocessing.strata import offsets
from oncofusion.protocol.exchange import SoleHolders
from oncofusion.protocol.exchanges.calibrate import Calibrate
from oncofusion.protocol.exchanges.evaluate import Evaluate
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.protocol.exchanges.train import Train
from oncofusion.protocol.refusal import Reason
from oncofusion.record import Array, Nested, ShapeError
from oncofusion.study.folds import Fold
from oncofusion.study.lineup import Lineup
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.local.attributes import strata_of
from oncofusion_client.local.dilution import TRAINING_FRACTIONS, backgrounds_for, mixed
from oncofusion_client.local.drift import agreed_references, needing_reference
from oncofusion_client.local.inclusion import admit
from oncofusion_client.local.isolated import scored_apart
from oncofusion_client.local.patients import PatientGroups, PatientSplit
from oncofusion_client.local.predictions import (
    PredictionRow,
    prediction_rows,
)
from oncofusion_client.local.reference import Laboratory
from oncofusion_client.release.refusal import RefusedError, require_in_plan


class LocalStudy:
    def __init__(
        self,
        spec: StudySpec,
        site: str,
        cohort: Cohort,
        patients: PatientSplit,
        cores: Executor,
        device: str = "cpu",
    ) -> None:
        self.spec = spec
        self.site = site
        self.cohort = cohort
        self._patients = patients
        self._cores = cores
        self.measurements = cohort.measurements.with_covariates(spec.plan.features.covariates)
        folds = spec.folds.values()
        self.trained = {fold.name for fold in folds if site in fold.training_sites}
        self.tested = {fold.name for fold in folds if site in fold.test_sites}
        self.lineup = Lineup(spec)  # until the modalities are known
        self.device = device
        self.recipes: dict[str, Recipe] = {}
        self.predictions: dict[str, Predictions] = {}  # by model
        self._referenced: dict[str, list[str]] = {}  # modalities, by fold
        self._own_recipes: dict[str, Recipe] = {}
        self._inputs: dict[str, Inputs] = {}
        self.sole_holders: dict[str, SoleHolders] = {}
        self._models: dict[str, Model] = {}
        self._predictors: dict[str, Predictor] = {}
        self._learners: dict[str, Learner] = {}

    def each[T](self, names: Collection[str], work: Callable[[str], T]) -> dict[str, T]:
        return dict(zip(names, self._cores.map(work, names), strict=True))

    def prepare(self, request: Prepare) -> None:
        members = self.spec.plan.training.members
        require_in_plan(
            set(request.recipes) == self.trained | self.tested, "Not this site's folds."
        )
        for recipe in request.recipes.values():
            fits = all(len(part.chosen) == members for part in recipe.modalities.values())
            require_in_plan(fits, "A recipe is for another number of ensemble members.")
            # Under differential privacy, no patient's label may change how another is read.
            is_allowed = not (self.spec.plan.privacy and recipe.adapts_to_labels)
            require_in_plan(is_allowed, "A private study takes no offsets and no reference.")
        self.recipes = request.recipes
        self.lineup = Lineup(self.spec, request.modalities)
        self.sole_holders = request.sole_holders
        self._referenced = self.each(self.recipes, self._modalities_to_reference)
        self._own_recipes = self.each(self.recipes, self._own_recipe)
        self._inputs = self.each(self.recipes, self._read)

    def referenced_when_held_out(self) -> list[str]:
        return sorted({name for fold in self.tested for name in self._referenced[fold]})

    def _modalities_to_reference(self, fold: str) -> list[str]:
        """A site that trains must read its values as the other training sites do."""
        recipe = self.recipes[fold]
        if fold in self.trained:
            return agreed_references(recipe, self.measurements)
        return needing_reference(recipe, self.measurements, self._laboratory(fold).controls)

    def _laboratory(self, fold: str) -> Laboratory:
        return self._patients.laboratory(self.measurements, self.spec.folds[fold])

    def _read(self, fold: str) -> Inputs:
        return self._laboratory(fold).inputs(self.recipes[fold], self._referenced[fold])

    def _own_recipe(self, fold: str) -> Recipe:
        """For samples that are made up here, such as dilutions."""
        recipe = self.recipes[fold]
        return recipe.with_scalings(
            self._laboratory(fold).references(recipe, self._referenced[fold])
        )

    def train(
        self,
        request: Train,
        memories: dict[str, Memory],
        share_of: Callable[[str], float],
        generator_of: Callable[[str], np.random.Generator],
    ) -> dict[str, Update]:
        """Each training's update and memory. Both functions take a training's name."""
        allowed = set(memories) if request.round else self._trainings(self.trained)
        require_in_plan(set(request.broadcasts) <= allowed, "Not a running training of this site.")

        def one(name: str) -> Update:
            model = self._model(name)
            require_in_plan(request.round < model.rounds, "More rounds than the plan names.")
            if name not in self._learners:
                fold = self.lineup.trainings[name].fold
                rows = self.training_rows(fold, share_of(name), self._inner_folds(name))
                self._learners[name] = model.learner(rows)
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

    def out_of_fold(self, request: Calibrate) -> dict[str, tuple[Array, Array]]:
        """Each training's scores by the members that left the patients out, and their rows."""
        self._require_weights(request.weights, self.trained)
        self._learners.clear()

        def one(name: str) -> tuple[Array, Array]:
            fold = self.lineup.trainings[name].fold
            rows = self._patients.training(fold)
            scores = self._model(name).score(request.weights[name], self._inputs[fold.name][rows])
            member = self._inner_folds(name)[rows]
            return scores.logit[member, np.arange(len(member))], rows

        return self.each(request.weights, one)

    def predict(self, request: Evaluate) -> None:
        """Score every sample with the fold that holds it out."""
        weights = {name: predictor.weights for name, predictor in request.predictors.items()}
        self._require_weights(weights, self.tested)
        self._predictors = request.predictors
        self.predictions = self.each(self.lineup.models, self.held_out)

    def held_out(
        self,
        model: str,
        inputs_of: Callable[[Recipe, Inputs, Array], Inputs] = lambda _, inputs, __: inputs,
    ) -> Predictions:
        """`inputs_of` may replace a fold's inputs. It also gets the recipe, and the rows."""
        parts = []
        for name, predictor in self._predictors.items():
            if (training := self.lineup.trainings[name]).model == model:
                rows = self._patients.held_out(training.fold)
                recipe = self._own_recipes[training.fold.name]
                inputs = inputs_of(recipe, self._inputs[training.fold.name][rows], rows)
                scores = self._score(name, predictor.weights, inputs)
                parts.append((rows, predictor.threshold(scores, recipe.origins)))
        return Predictions.gather(parts)

    def _score(self, name: str, weights: Nested, inputs: Inputs) -> Scores:
        """A network treats each row alone, whatever its weights. Trees and searches may not."""
        model = self._model(name)
        if self.spec.plan.privacy and not isinstance(model, NetworkModel):
            return scored_apart(model, weights, inputs)
        return model.score(weights, inputs)

    def held_out_rows(self, fold: Fold) -> tuple[Inputs, Array]:
        rows = self._patients.held_out(fold)
        return self._inputs[fold.name][rows], self._patients.cancer[rows]

    def prediction_rows(self) -> Iterator[PredictionRow]:
        for model, predictions in self.predictions.items():
            yield from prediction_rows(self.cohort, model, predictions)

    def _trainings(self, folds: set[str]) -> set[str]:
        return {name for name, item in self.lineup.trainings.items() if item.fold.name in folds}

    def _model(self, name: str) -> Model:
        if name not in self._models:
            training = self.lineup.trainings[name]
            self._models[name] = build_model(
                training.model, self.spec.plan, self.recipes[training.fold.name]
            )
        return self._models[name]

    def holders_of(self, fold: Fold) -> SoleHolders:
        """Unless told otherwise, this site takes itself to be alone."""
        return self.sole_holders.get(fold.name, (self.site, self.site))

    def _inner_folds(self, name: str) -> Array:
        """For each sample, the member of this training that leaves it out."""
        training = self.lineup.trainings[name]
        vital = [holder == self.site for holder in self.holders_of(training.fold)]
        way = declaration_of(training.model).left_out
        return self._patients.inner_folds_for(
            way, training.fold, vital, self._origins(training.fold)
        )

    def _origins(self, fold: Fold) -> Array:
        return self._patients.origins(
            self.recipes[fold.name].origins, self._inputs[fold.name].possible
        )

    def _require_weights(self, weights: dict[str, Nested], folds: set[str]) -> None:
        require_in_plan(folds and set(weights) == self._trainings(folds), "Not this site's folds.")
        for name, vector in weights.items():
            require_in_plan(self._model(name).accepts(vector), "Weights of another size.")

    def training_rows(
        self, fold: Fold, share: float, inner_fold: Array | None = None
    ) -> TrainingRows:
        patients = self._patients
        recipe = self._own_recipes[fold.name]
        inner_fold = patients.inner_fold if inner_fold is None else inner_fold
        rows = np.flatnonzero(patients.training(fold))
        inputs = self._inputs[fold.name][rows]
        if self.spec.plan.training.dilution and METHYLATION.name in self.measurements.assays:
            rng = self.spec.random("augment", self.site, fold.name)
            usable = patients.training(fold) & self.measurements.assays[METHYLATION.name].present
            copies, backgrounds = backgrounds_for(patients.cancer, inner_fold, usable, rng)
            fractions = rng.choice(TRAINING_FRACTIONS, len(copies)) * patients.cancer[copies]
            coverage = self.spec.plan.evaluation.dilution_coverage
            diluted = mixed(self.measurements, copies, backgrounds, fractions, coverage, rng)
            rows = np.append(rows, copies)
            inputs = Inputs.join([inputs, recipe.apply(diluted)])
        return TrainingRows(
            inputs,
            patients.cancer[rows],
            self._origins(fold)[rows],
            patients.index[rows],
            inner_fold[rows],
            share,
            self._offsets(fold)[rows],
            self.device,
        )

    def rows_under(self, recipe: Recipe) -> TrainingRows:
        """All of them, each read on its own, for a model that is this site's alone."""
        patients = self._patients
        inputs = recipe.apply(self.measurements)
        origin = patients.origins(recipe.origins, inputs.possible)
        no_offset = np.zeros(len(inputs), np.float32)
        return TrainingRows(
            inputs, patients.cancer, origin, patients.index, patients.inner_fold, 1.0, no_offset
        )

    def _offsets(self, fold: Fold) -> Array:
        patients = self._patients
        plan = self.spec.plan
        found = np.zeros(len(patients.cancer), np.float32)
        if intercepts := self.recipes[fold.name].intercepts:
            rows = patients.training(fold)
            strata = [
                strata_of(self.measurements, name)[rows] + 1 for name in plan.training.balance
            ]
            found[rows] = offsets(
                patients.cancer[rows],
                patients.weight[rows],
                strata,
                intercepts,
                plan.minimum_group_size,
            )
        return found


def study_without_a_gate(spec: StudySpec, site: str, cohort: Cohort, cores: Executor) -> LocalStudy:
    """For a researcher who holds all the rows, and so has nothing to release."""
    cohort = admit(cohort, spec.plan, site).cohort
    return LocalStudy(spec, site, cohort, PatientGroups(cohort, spec, site), cores)
