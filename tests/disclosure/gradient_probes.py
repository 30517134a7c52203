"""A network's gradient for one marker spans its patients' codes, so a thin bin shows a value."""

import numpy as np

from disclosure.recording import Scale

_ROUNDING = 6 * 2.0**-22  # of the secure sum


def _gradients(recording):
    """Each marker's scaling, and one member's [hidden units, codes] of the first layer."""
    members = recording.plan["training"]["members"]
    width = recording.plan["network"]["width"]
    for (training, _), total in recording.totals("train").items():
        model, _, fold = training.partition(", ")
        if model == "oncofusion":
            [(modality, part), *_] = recording.recipes[fold]["modalities"].items()
            markers, codes = part["scaling"]["knots"].shape
            layer = total[len(total) // 2 :][: members * width * codes * markers]
            for own in layer.reshape(members, width, codes, markers):
                for marker in range(markers):
                    yield modality, part["scaling"], marker, own[..., marker]


def _codes(scores, scaling, marker):
    knots = scaling["knots"][marker].astype(float)
    widths = np.diff(knots)
    filled = ((scores[:, None] - knots[:-1]) * (widths > 1e-4) / widths.clip(1e-9)).clip(0, 1)
    return np.column_stack([scores, filled - scaling["bin_means"][marker]])


def values_in_thin_bins(recording):
    """Modality, marker and value, wherever a code between two knots lies in the gradient's span."""
    claims = set()
    for modality, scaling, marker, gradient in _gradients(recording):
        _, strengths, directions = np.linalg.svd(gradient)
        rank = np.count_nonzero(strengths > _ROUNDING)
        if not 2 <= rank < len(strengths) or strengths[rank - 1] < 8 * _ROUNDING:
            continue
        error = _ROUNDING / strengths[rank - 1]
        knots = np.unique(scaling["knots"][marker]).astype(float)
        outside = _codes(knots, scaling, marker) @ directions[rank:].T
        scale = Scale.of(scaling)
        for at, step in enumerate(np.diff(outside, axis=0)):
            if np.linalg.norm(step) > 20 * error:
                share = -outside[at] @ step / (step @ step)
                if 0.02 < share < 0.98 and np.linalg.norm(outside[at] + share * step) < error:
                    score = knots[at] + share * (knots[at + 1] - knots[at])
                    value = scale.values(np.full(len(scale.markers), score))[marker]
                    claims.add((modality, scale.markers[marker], value))
    return claims


def are_true(claims, trial):
    """For each claim, whether it is some patient's value to four digits."""
    return [
        any(
            np.isclose(
                cohort.measurements.assays[modality].columns([marker])[0], value, 1e-4, 0
            ).any()
            for cohort in trial.cohorts.values()
        )
        for modality, marker, value in claims
    ]
