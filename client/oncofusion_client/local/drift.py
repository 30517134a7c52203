"""Whether a site's values lie on the scale that a model was trained on."""

import numpy as np

from oncofusion.preprocessing.measurements import Measurements
from oncofusion.preprocessing.recipe import Levels, ModalityRecipe, Recipe
from oncofusion.preprocessing.scaling import Scaling
from oncofusion.preprocessing.shift import LEAST_CONTROLS, PLAIN_SHIFT
from oncofusion.preprocessing.steps import Context, NormalScoring
from oncofusion.record import Array

_FARTHEST = 3  # normal scores, so that a few outliers move no mean
# Of the controls towards or away from the cancers, in their own deviations. It would turn 1% of
# false positives into 14%. Between real laboratories that agree it stays under 1.
_HARMFUL_SHIFT = 1.25
_LEAST_BATCH = 10  # samples. Fewer can all be unusual by chance


def agreed_references(recipe: Recipe, site: Measurements) -> list[str]:
    """The modalities that every site expresses against its own controls."""
    return [name for name, part in _measured(recipe, site) if part.scaling.needs_reference]


def needing_reference(recipe: Recipe, site: Measurements, controls: Array) -> list[str]:
    """The modalities that a new site must express against its own controls."""
    trained_controls = recipe.patients * (1 - (recipe.prevalence or 0.5))

    def differs(name: str, part: ModalityRecipe) -> bool:
        if part.scaling.needs_reference or part.levels is None:
            return part.scaling.needs_reference
        scores = _scores(name, part.scaling, site[controls])
        return _controls_differ(scores, part.levels, trained_controls)

    return [name for name, part in _measured(recipe, site) if differs(name, part)]


def _measured(recipe: Recipe, site: Measurements) -> list[tuple[str, ModalityRecipe]]:
    return [
        (name, part)
        for name, part in recipe.modalities.items()
        if name in site.assays and site.assays[name].present.any()
    ]


def drifted_samples(
    modality: str, scaling: Scaling, levels: Levels, samples: Measurements
) -> Array:
    """Those in a file or a batch that no mix of cancers and controls could explain."""
    scores = _scores(modality, scaling, samples)
    is_present = samples.assays[modality].present
    ends = np.sort([levels.control_mean, levels.cancer_mean], axis=0)

    def has_drifted(rows: Array) -> bool:
        own = scores[rows & is_present]
        if len(own) < _LEAST_BATCH:
            return False
        means = own.mean(axis=0)
        outside = np.ma.median(np.abs(means - means.clip(*ends)))
        return bool(outside >= PLAIN_SHIFT + 1 / np.sqrt(len(own)))

    drifted = np.full(len(samples), has_drifted(is_present))
    batches, sizes = np.unique(samples.batch[is_present], return_counts=True)
    for batch in batches[sizes >= _LEAST_BATCH]:
        drifted[samples.batch == batch] = has_drifted(samples.batch == batch)
    return drifted & is_present


def _controls_differ(scores: np.ma.MaskedArray, levels: Levels, trained_controls: float) -> bool:
    """In most markers, or by less in each but all in the way that cancers do."""
    scores = scores[scores.count(axis=1) > 0]
    if len(scores) < LEAST_CONTROLS:
        return False
    chance = 1 / np.sqrt(len(scores))
    gaps = scores - levels.control_mean
    apart = np.ma.hypot(gaps.mean(axis=0), scores.std(axis=0) - levels.control_deviation)
    signal = levels.cancer_mean - levels.control_mean
    along = gaps.filled(0) @ signal
    # The training controls' own sampling error is in both factors, and adds up over many markers.
    expected = np.sum(levels.control_deviation**2 / trained_controls + Levels.ROUNDING**2 / 12)
    excess = abs(along.mean() - expected) - expected
    is_harmful = excess > (_HARMFUL_SHIFT + 2 * chance) * along.std()
    return bool(np.ma.median(apart) >= PLAIN_SHIFT or is_harmful)


def _scores(modality: str, scaling: Scaling, samples: Measurements) -> np.ma.MaskedArray:
    values, censoring = samples.assays[modality].columns(scaling.markers, scaling.ppm)
    context = Context(censoring, samples.batch, samples.site)
    for step in scaling.steps:
        values = (
            step.unflattened(values)
            if isinstance(step, NormalScoring)
            else step.apply(values, context)
        )
    return np.ma.masked_invalid(values.clip(-_FARTHEST, _FARTHEST))
