"""One linear model from several noised ones, each trained in its own sites' standard scores."""

from dataclasses import dataclass
from typing import NamedTuple, cast

import numpy as np

from oncofusion.models.neural.markerwise import Markerwise
from oncofusion.models.neural.private import Private
from oncofusion.models.neural.private_linear import PrivateLinear
from oncofusion.preprocessing.names import Panel
from oncofusion.record import Array
from oncofusion.stats.empirical_bayes import shrinkage


@dataclass(frozen=True)
class Part:
    model: Private
    weights: Array
    patients: Array  # controls, cancers

    @property
    def worth(self) -> float:
        """Between its information on cancer, and the precision that noise would leave of that."""
        information = self.patients.prod() / self.patients.sum()
        return float(information * (information / self.patients.sum() / self.model.noise) ** 0.5)


class Averaged(NamedTuple):
    weights: Array
    optimism: float  # how much lower a high control scores for having been trained on


def averaged(model: Private, parts: list[Part]) -> Averaged:
    """Each marker's weight comes from the parts that have it, and shrinks as far as it is noise."""
    if not (isinstance(model, PrivateLinear) and model.network.members == 1):
        return Averaged(parts[0].weights, 0)  # all the sites trained it together
    network = model.network
    controls = sum(part.patients[0] for part in parts)
    totals, variances, pulls, worth = np.zeros((4, network.size))
    for part in parts:
        source = cast(PrivateLinear, part.model)
        values, noise, pull = (
            _in_places_of(network, source.network, own)
            for own in (part.weights, source.weight_noise, source.own_pull)
        )
        totals += part.worth * values
        variances += (part.worth * noise) ** 2
        pulls += part.worth * pull / part.patients.sum() * part.patients[0] / controls
        worth += part.worth * (noise > 0)
    worth[worth == 0] = 1
    kept = _shares_kept(network, totals / worth, np.sqrt(variances) / worth)
    own_pulls = network.split(kept * pulls / worth)[0].values()
    optimism = sum(float(own[0, 0].sum()) for own in own_pulls)
    return Averaged((kept * totals / worth).astype(np.float32), optimism)


def _shares_kept(network: Markerwise, weights: Array, noise: Array) -> Array:
    """Of each weight, judged among those of its modality, code and output."""
    kept = np.ones(network.size)
    by_modality = (network.split(own)[0].values() for own in (kept, weights, noise))
    for shares, slopes, noises in zip(*by_modality, strict=True):
        for line in np.ndindex(slopes.shape[:2]):
            known = noises[line] > 0
            shares[line][known] = shrinkage(slopes[line][known] / noises[line][known])
    return kept


def _in_places_of(network: Markerwise, source: Markerwise, weights: Array) -> Array:
    """With zeros for the markers that the source lacks."""
    placed = np.zeros(network.size)
    slopes, intercepts = network.split(placed)
    given, intercepts[:] = source.split(weights)
    for name in slopes.keys() & given.keys():
        scaling = network.recipe.modalities[name].scaling
        panel = Panel(source.recipe.modalities[name].scaling.markers)
        places = panel.locate(scaling.markers, scaling.ppm)[0]
        slopes[name][:] = given[name][..., places] * (places >= 0)
    return placed
