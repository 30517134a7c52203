"""CDAI and TOOAI: quantile normalisation and PLS-DA, then logistic regression and an SVM."""

from collections.abc import Sequence

import numpy as np

from oncofusion.models.protocol import Scores
from oncofusion.models.sums import statistics, steps
from oncofusion.models.sums.fitted import Asking, FeatureSpec, Query, SumFitted
from oncofusion.preprocessing.recipe import Inputs
from oncofusion.record import Array

_COMPONENTS, _ORIGIN_BLOCKS, _MAX_RANKED = 6, 3, 100
_SORTED, _NORMALISED, _STANDARD, _PROJECTED, _PICKED = range(5)


class Cdai(SumFitted):
    most_questions = 2 * steps.NEWTON_STEPS + _COMPONENTS + _ORIGIN_BLOCKS + 8

    def fit(self, prelude_weights: list[Array]) -> Asking[list[Array]]:
        width = len(self.recipe.markers())
        reference = (yield from steps.moments(self, FeatureSpec(_SORTED), width)).overall()[0]
        centre, spread = (
            yield from steps.moments(self, FeatureSpec(_NORMALISED, [reference]), width)
        ).overall()
        scaling = [reference, centre, (spread > 1e-3) * self.recipe.chosen() / spread.clip(1e-3)]
        basis, classes = yield from self._components(scaling, of_origins=False)
        counts = classes.counts[..., 0]
        balanced = counts.mean(axis=1, keepdims=True) / counts.clip(1)
        design = FeatureSpec(_PROJECTED, [*scaling, basis])
        line, _ = yield from steps.fit_lines(self, design, basis.shape[2], class_weights=balanced)
        weights = (basis @ line[..., :-1].mT)[..., 0]
        parts = [*scaling, basis, line, (yield from self._eliminate(scaling, weights, classes))]
        if self.recipe.origins:
            basis, _ = yield from self._components(scaling, of_origins=True)
            design = FeatureSpec(_PROJECTED, [*scaling, basis], of_origins=True)
            parts += [
                basis,
                (yield from steps.fit_lines(self, design, basis.shape[2], hinge=True))[0],
            ]
        return parts

    def _components(
        self, scaling: list[Array], of_origins: bool
    ) -> Asking[tuple[Array, steps.Moments]]:
        """PLS's weights span X'y, (X'X)X'y and so on, so each further one costs a product."""
        width, design = scaling[0].shape[1], FeatureSpec(_STANDARD, scaling, of_origins)
        classes = yield from steps.moments(self, design, width)
        block = (classes.means - classes.overall()[0][:, None])[:, 1:].mT
        basis = np.linalg.qr(block).Q
        for _ in range((_ORIGIN_BLOCKS if of_origins else _COMPONENTS) - 1):
            newest = basis[..., -block.shape[2] :]
            further = yield Query(design, statistics.products, newest.shape, [newest / width**0.5])
            basis = np.linalg.qr(np.concatenate([basis, further], axis=2)).Q
        return basis / width**0.25, classes

    def _eliminate(
        self, scaling: list[Array], weights: Array, classes: steps.Moments
    ) -> Asking[Array]:
        """Rank the heaviest markers by refitting a ridge discriminant with one fewer each time."""
        picked = steps.best(np.abs(weights).sum(axis=0), _MAX_RANKED)
        gram = (
            yield from steps.gram(self, FeatureSpec(_PICKED, [*scaling, picked]), len(picked))
        ).mean(axis=0)
        gap = (classes.means[:, 1] - classes.means[:, 0]).mean(axis=0)[picked]
        gram += np.eye(len(picked)) * self.recipe.patients / 10
        left, order = list(range(len(picked))), []
        while left:
            fitted = np.linalg.solve(gram[np.ix_(left, left)], gap[left])
            order.append(left.pop(int(np.argmin(np.abs(fitted)))))
        return picked[order[::-1]]

    def features(self, stage: int, parts: Sequence[Array], inputs: Inputs) -> Array:
        blocks = self.recipe.raw(inputs.matrix())
        if stage == _SORTED:
            ordered = np.hstack([np.sort(block, axis=1) for block in blocks])
            return np.tile(np.arcsinh(ordered * 1e6) / 8, (self.members, 1, 1))
        starts = np.cumsum([0, *(block.shape[1] for block in blocks[:-1])])
        ranks = [
            start + block.argsort(axis=1, kind="stable").argsort(axis=1)
            for start, block in zip(starts, blocks, strict=True)
        ]
        features = parts[0][:, np.hstack(ranks)]
        if stage != _NORMALISED:
            features = ((features - parts[1][:, None]) * parts[2][:, None]).clip(-6, 6)
        if stage == _PICKED:
            return features[..., parts[3].astype(np.intp)]
        return features @ parts[3] if stage == _PROJECTED else features

    def predict(self, parts: list[Array], inputs: Inputs) -> Scores:
        standard = self.features(_STANDARD, parts, inputs)
        origins = 2 * steps.along(parts[7], standard @ parts[6]) if self.recipe.origins else None
        return Scores.of(steps.along(parts[4], standard @ parts[3])[..., 0], origins, inputs)

    def ranked(self, parts: list[Array]) -> Array:
        return parts[5]


MODEL = Cdai
