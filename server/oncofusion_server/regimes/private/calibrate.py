"""Calibration and thresholds, from noised histograms of the training sites' scores."""

import math
from dataclasses import replace

import numpy as np

from oncofusion.models.build import build_model
from oncofusion.preprocessing.recipe import Recipe
from oncofusion.privacy.budget import Purpose
from oncofusion.protocol.exchanges.calibrate import CALIBRATE_WITH_NOISE, Calibrate, NoisedCounts
from oncofusion.record import Array
from oncofusion.stats.calibration import calibrate
from oncofusion.stats.distribution import Distribution
from oncofusion.study.lineup import Lineup, Training
from oncofusion.study.spec import StudySpec
from oncofusion_server.consortium import Consortium
from oncofusion_server.regimes.private import tails
from oncofusion_server.regimes.private.agree import training_share
from oncofusion_server.regimes.private.average import Averaged
from oncofusion_server.regimes.private.describe import Sites, patients_of
from oncofusion_server.stages.calibrate import Calibrated, ClassScores

_MADE_UP_SAMPLES = 512


class Histogram:
    """One training's grid of scores, and what its noised counts say."""

    def __init__(
        self, spec: StudySpec, training: Training, recipe: Recipe, trained: Averaged, sites: Sites
    ) -> None:
        own = {name: sites[name] for name in training.fold.training_sites}
        share = training_share(spec, training.fold)
        self._patients = patients_of(own) * share
        self._noise = math.hypot(*(site.noise(Purpose.CALIBRATION) for site in own.values()))
        counts_noise = math.hypot(*(site.noise(Purpose.COUNTS) for site in own.values()))
        # Under cross-validation, the size of a part varies too.
        self._patients_noise = np.sqrt(counts_noise**2 + self._patients * (1 - share))
        self._edges = tails.edges_for(self._patients[0], self._noise)
        blank = recipe.blank_inputs(_MADE_UP_SAMPLES)
        rng = np.random.default_rng(0)
        inputs = replace(
            blank, scores=[rng.standard_normal(part.shape, np.float32) for part in blank.scores]
        )
        scores = (
            build_model(training.model, spec.plan, recipe)
            .score(trained.weights, inputs)
            .logit.mean(axis=0)
        )
        self._centre = float(scores.mean())
        self._unit = max(float(scores.std()), 1e-3)
        correlations = (scores - self._centre) @ inputs.matrix() / len(scores) / self._unit
        self._prior = tails.Prior.of_controls(dominance=float(np.square(correlations).max()))
        self._optimism = trained.optimism
        self.grid = self._centre + self._unit * self._edges

    def calibrated(self, counts: Array) -> Calibrated:
        of_controls, of_cancers = (
            tails.Counts(own, self._noise, size, noise)
            for own, size, noise in zip(counts, self._patients, self._patients_noise, strict=True)
        )
        controls = tails.drawn_quantiles(of_controls, self._edges, self._prior)
        typical = np.median(controls, axis=0)
        cancers = tails.drawn_quantiles(of_cancers, self._edges, self._prior.of_cancers(typical))
        likeliest = ClassScores(
            cancers=self._distribution(np.median(cancers, axis=0), self._patients[1]),
            controls=self._distribution(typical, self._patients[0]),
        )
        at_95, at_99 = self._centre + self._unit * tails.thresholds(controls) + self._optimism
        line = calibrate(*likeliest).changed(threshold_95=at_95, threshold_99=at_99)
        return Calibrated(likeliest, line)

    def _distribution(self, quantiles: Array, patients: float) -> Distribution:
        return Distribution.of(self._centre + self._unit * quantiles).scaled_to(patients)


def calibrate_privately(
    consortium: Consortium,
    lineup: Lineup,
    recipes: dict[str, Recipe],
    runs: dict[str, Averaged],
    sites: Sites,
) -> dict[str, Calibrated]:
    """By training."""
    histograms = {
        name: Histogram(consortium.spec, training, recipes[training.fold.name], runs[name], sites)
        for name, training in lineup.trainings.items()
    }
    requests = {
        site: Calibrate(
            weights={name: runs[name].weights for name in own},
            grids={name: histogram.grid for name, histogram in own.items()},
        )
        for site, own in lineup.by_training_site(histograms).items()
    }

    def fits(site: str, reply: NoisedCounts) -> bool:
        grids = requests[site].grids.items()
        return reply.fits({name: {Purpose.CALIBRATION: (2, len(grid) + 1)} for name, grid in grids})

    replies = consortium.ask(CALIBRATE_WITH_NOISE, requests, fits)
    return {
        name: histogram.calibrated(
            np.sum(
                [
                    replies[site].tables[name][Purpose.CALIBRATION]
                    for site in lineup.trainings[name].fold.training_sites
                ],
                axis=0,
                dtype=float,
            )
        )
        for name, histogram in histograms.items()
    }
