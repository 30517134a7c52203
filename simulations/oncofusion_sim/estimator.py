"""OncoFusion as a scikit-learn classifier: one table, and the same preprocessing and training."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils import check_random_state
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from oncofusion.errors import some
from oncofusion.models.build import build_model
from oncofusion.models.names import ModelName
from oncofusion.preprocessing.class_sums import ClassSums
from oncofusion.preprocessing.measurements import Measurements
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.protocol.exchanges.prepare import Prepare
from oncofusion.record import Array
from oncofusion.stats.calibration import calibrate
from oncofusion.stats.distribution import Distribution
from oncofusion.study.folds import FINAL
from oncofusion.study.plan import Plan
from oncofusion.study.spec import StudySpec
from oncofusion_client.data.cohort import Cohort
from oncofusion_client.data.formats.block import uncensored
from oncofusion_client.local.cores import core_pool
from oncofusion_client.local.inclusion import admit
from oncofusion_client.local.local_study import study_without_a_gate
from oncofusion_client.local.patients import PatientGroups
from oncofusion_client.release.exact.class_sums import class_sums
from oncofusion_client.release.exact.describe import describe
from oncofusion_server.findings import Findings
from oncofusion_server.stages.agree import draft_of, evidence_of, recipe_of
from oncofusion_sim.direct import out_of_fold, train_directly

_MODEL = ModelName("oncofusion")
_SITE = ""
_TRAINING = Plan().training
_NETWORK = Plan().network
_MIN_CLASS = Plan().minimum_group_size


class OncoFusionClassifier(ClassifierMixin, BaseEstimator):  # type: ignore[misc]
    """For two classes, of which the second is cancer. Missing values are allowed.

    `modalities` maps each modality's name to its columns, by name or position. With none, all
    columns are one plain modality. The other parameters are a plan's.
    """

    def __init__(
        self,
        modalities: Mapping[str, Sequence[str | int]] | None = None,
        width: int = _NETWORK.width,
        input_dropout: float = _NETWORK.input_dropout,
        learning_rate: float = _TRAINING.learning_rate,
        weight_decay: float = _TRAINING.weight_decay,
        rounds: int = _TRAINING.rounds,
        members: int = _TRAINING.members,
        random_state: Any = 0,
    ) -> None:
        self.modalities = modalities
        self.width = width
        self.input_dropout = input_dropout
        self.learning_rate = learning_rate
        self.weight_decay = weight_decay
        self.rounds = rounds
        self.members = members
        self.random_state = random_state

    def fit(self, X: Any, y: Any) -> Self:
        table, y = validate_data(self, X, y, ensure_all_finite="allow-nan", dtype=np.float32)
        check_classification_targets(y)
        self.classes_, cancer = np.unique(y, return_inverse=True)
        if len(self.classes_) != 2:
            raise ValueError(
                f"Only binary classification is supported, and y has {len(self.classes_)} classes."
            )
        if np.bincount(cancer).min() < _MIN_CLASS:
            raise ValueError(
                f"Each class needs {_MIN_CLASS} samples. X has n_samples={len(table)} and "
                f"n_features={table.shape[1]}, and one class has {np.bincount(cancer).min()}."
            )
        changes = {
            name: np.asarray(value).item()
            for name, value in self.get_params().items()
            if name not in ("modalities", "random_state")
        }
        seed = int(check_random_state(self.random_state).randint(2**31))
        plan = Plan(
            validation="cross-validation", folds=2, models=[_MODEL], seed=seed
        ).with_settings(changes)
        spec = StudySpec(id="fit", plan=plan, sites={_SITE: ""})
        cohort = self._cohort(table, cancer)
        self.recipe_ = _agreed_recipe(spec, cohort)
        self.model_ = build_model(_MODEL, plan, self.recipe_)
        with core_pool(1) as cores:
            study = study_without_a_gate(spec, _SITE, cohort, cores)
            study.trained = {FINAL}
            study.tested = set()
            study.prepare(Prepare(recipes={FINAL: self.recipe_}))
            rows = study.training_rows(spec.folds[FINAL], 1)
            training = cores.submit(train_directly, self.model_, [rows], spec.random())
            self.weights_ = training.result()
        scores = out_of_fold(self.model_, self.weights_, rows)
        self.calibration_ = calibrate(
            *(Distribution.of(scores[cancer == label]) for label in (1, 0))
        )
        return self

    def decision_function(self, X: Any) -> Array:
        check_is_fitted(self)
        table = validate_data(self, X, reset=False, ensure_all_finite="allow-nan", dtype=np.float32)
        scores = self.model_.score(self.weights_, self.recipe_.apply(self._measurements(table)))
        return self.calibration_.apply(scores.logit.mean(axis=0)).astype(np.float64)

    def predict_proba(self, X: Any) -> Array:
        return expit(self.decision_function(X)[:, None] * [-1, 1])

    def predict(self, X: Any) -> Array:
        positive = self.decision_function(X) > 0
        return self.classes_[positive * 1]

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        tags.classifier_tags.multi_class = False
        return tags

    def _cohort(self, table: Array, cancer: Array) -> Cohort:
        order = np.arange(len(table))
        ids = order.astype(str).astype(object)
        blank = np.full(len(table), "", object)
        return Cohort(ids, ids, order, cancer, blank, blank, {}, self._measurements(table))

    def _measurements(self, table: Array) -> Measurements:
        names = list(getattr(self, "feature_names_in_", []))
        assays = {}
        for modality, columns in (self.modalities or {"features": range(table.shape[1])}).items():
            if unknown := [
                column for column in columns if isinstance(column, str) and column not in names
            ]:
                raise ValueError(f"modalities names columns that X lacks: {some(unknown)}")
            places = [
                names.index(column) if isinstance(column, str) else column for column in columns
            ]
            assays[modality] = uncensored([f"x{at}" for at in places], table[:, places])
        return Measurements.undescribed(assays, len(table))


def _agreed_recipe(spec: StudySpec, cohort: Cohort) -> Recipe:
    """What a site and its coordinator would agree, with no messages between them."""
    fold = spec.folds[FINAL]
    # No part is held out, so the patients are described as one.
    plan = spec.plan.model_copy(update={"validation": "leave-one-site-out"})
    spec = spec.changed(plan=plan)
    findings = Findings()
    admitted = admit(cohort, plan, _SITE)
    patients = PatientGroups(admitted.cohort, spec, _SITE)
    description = describe(admitted, patients, plan, trained_given_model=False, sealed_keys={})
    evidence = evidence_of(plan, fold, {_SITE: description})
    draft = draft_of(plan, fold, evidence, findings)
    sums = ClassSums(plan, draft.scalings)
    shares = class_sums(admitted.cohort.measurements, patients, plan, fold, draft)
    sums.vector[:] = shares * draft.patients
    return recipe_of(plan, fold, evidence, draft, sums.modalities, findings)
