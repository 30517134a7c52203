"""CDAI and TOOAI: quantile normalisation and PLS-DA, then logistic regression and an SVM."""

import numpy as np

from oncofusion.models.protocol import Scores
from oncofusion.models.sums import statistics, steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Given, Query, SumFitted
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.preprocessing.steps import MAX_DEVIATIONS
from oncofusion.record import Array, Floats, Integers, Record

_COMPONENTS = 6  # of the PLS for detection
_ORIGIN_BLOCKS = 3  # of the PLS for origins, each with a component per origin but one
_MAX_RANKED = 100
_SORTED = "sorted"
_NORMALISED = "normalised"
_STANDARD = "standard"
_PROJECTED = "projected"
_PICKED = "picked"
_PATIENTS_PER_RIDGE = 10  # steadies the ranking of markers that are correlated
_LOG_FROM = 1e6  # so that the logarithm holds down to a millionth
_SHRINK = 8  # keeps its square within the secure sum's range
_MIN_SPREAD = 1e-3  # below it, a marker has the same rank in everyone


class Fitted(Record):
    reference: Floats  # [members, markers]: the mean value at each rank
    centre: Floats
    inverse_scale: Floats
    basis: Floats  # [members, markers, components]
    coefficients: Floats  # [members, 1, components + 1]
    order: Integers  # of the markers, from the most telling
    origin_basis: Floats | None = None
    origin_coefficients: Floats | None = None


class Cdai(SumFitted[Fitted]):
    fitted = Fitted
    most_questions = 2 * steps.FIT_STEPS + _COMPONENTS + _ORIGIN_BLOCKS + 8

    def fit(self, prelude_weights: Given) -> Asking[Fitted]:
        width = len(self.recipe.markers())
        reference = (yield from steps.moments(self, FeatureSpec(_SORTED), width)).overall()[0]
        centre, spread = (
            yield from steps.moments(
                self, FeatureSpec(_NORMALISED, {"reference": reference}), width
            )
        ).overall()
        inverse_scale = (spread > _MIN_SPREAD) * self.recipe.chosen() / spread.clip(_MIN_SPREAD)
        scaling = {"reference": reference, "centre": centre, "inverse_scale": inverse_scale}
        basis, classes = yield from self._components(scaling, of_origins=False)
        counts = classes.counts[..., 0]
        balanced = counts.mean(axis=1, keepdims=True) / counts.clip(1)
        design = FeatureSpec(_PROJECTED, scaling | {"basis": basis})
        line, _ = yield from steps.fit_lines(self, design, basis.shape[2], class_weights=balanced)
        weights = (basis @ line[..., :-1].mT)[..., 0]
        order = yield from self._eliminate(scaling, weights, classes)
        fitted = Fitted(**scaling, basis=basis, coefficients=line, order=order)
        if not self.recipe.origins:
            return fitted
        basis, _ = yield from self._components(scaling, of_origins=True)
        design = FeatureSpec(_PROJECTED, scaling | {"basis": basis}, of_origins=True)
        lines, _ = yield from steps.fit_lines(self, design, basis.shape[2], hinge=True)
        return fitted.changed(origin_basis=basis, origin_coefficients=lines)

    def _components(self, scaling: Given, of_origins: bool) -> Asking[tuple[Array, steps.Moments]]:
        """PLS's weights span X'y, (X'X)X'y and so on, so each further one costs a product."""
        width = len(self.recipe.markers())
        design = FeatureSpec(_STANDARD, scaling, of_origins)
        classes = yield from steps.moments(self, design, width)
        block = (classes.means - classes.overall()[0][:, None])[:, 1:].mT
        basis = np.linalg.qr(block).Q
        for _ in range((_ORIGIN_BLOCKS if of_origins else _COMPONENTS) - 1):
            newest = basis[..., -block.shape[2] :]
            further = yield Query(design, statistics.products, newest.shape, [newest / width**0.5])
            basis = np.linalg.qr(np.concatenate([basis, further], axis=2)).Q
        return basis / width**0.25, classes

    def _eliminate(self, scaling: Given, weights: Array, classes: steps.Moments) -> Asking[Array]:
        """Rank the heaviest markers by refitting a ridge discriminant with one fewer each time."""
        picked = steps.best(np.abs(weights).sum(axis=0), steps.widest_gram(self, _MAX_RANKED))
        gram = (
            yield from steps.gram(
                self, FeatureSpec(_PICKED, {**scaling, "picked": picked}), len(picked)
            )
        ).mean(axis=0)
        gap = (classes.means[:, 1] - classes.means[:, 0]).mean(axis=0)[picked]
        gram += np.eye(len(picked)) * self.recipe.patients / _PATIENTS_PER_RIDGE
        left = list(range(len(picked)))
        order = []
        while left:
            fitted = np.linalg.solve(gram[np.ix_(left, left)], gap[left])
            order.append(left.pop(int(np.argmin(np.abs(fitted)))))
        return picked[order[::-1]]

    def features(self, stage: str, given: Given, inputs: Inputs) -> Array:
        blocks = self.recipe.raw(inputs.matrix())
        if stage == _SORTED:
            ordered = np.hstack([np.sort(block, axis=1) for block in blocks])
            return np.tile(np.arcsinh(ordered * _LOG_FROM) / _SHRINK, (self.members, 1, 1))
        starts = np.cumsum([0, *(block.shape[1] for block in blocks[:-1])])
        ranks = [
            start + block.argsort(axis=1, kind="stable").argsort(axis=1)
            for start, block in zip(starts, blocks, strict=True)
        ]
        features = given["reference"][:, np.hstack(ranks)]
        if stage != _NORMALISED:
            features = (
                (features - given["centre"][:, None]) * given["inverse_scale"][:, None]
            ).clip(-MAX_DEVIATIONS, MAX_DEVIATIONS)
        if stage == _PICKED:
            return features[..., given["picked"].astype(np.intp)]
        return features @ given["basis"] if stage == _PROJECTED else features

    def predict(self, fitted: Fitted, inputs: Inputs) -> Scores:
        standard = self.features(_STANDARD, dict(fitted), inputs)
        logit = steps.linear_predictor(fitted.coefficients, standard @ fitted.basis)[..., 0]
        if fitted.origin_basis is None or fitted.origin_coefficients is None:
            return Scores.of(logit, None, inputs)
        margins = steps.linear_predictor(fitted.origin_coefficients, standard @ fitted.origin_basis)
        return Scores.of(logit, 2 * margins, inputs)  # an SVM's margin is about half a logit

    def ranked(self, fitted: Fitted) -> Array:
        return fitted.order


MODEL = Cdai
