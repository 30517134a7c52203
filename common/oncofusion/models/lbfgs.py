"""L-BFGS for several convex problems at once, one evaluation a round (Nocedal, 1980)."""

import numpy as np

from oncofusion.models.protocol import State
from oncofusion.record import Array

_REMEMBERED_STEPS = 12
_BACK_OFF = 0.3  # of a step that raised the loss
_ROUNDING = 2e-5  # of a loss that came through the secure sum


def start(point: Array) -> State:
    """`point` is [problems, parameters]. The state's `trial` is the next point to evaluate."""
    history = np.zeros((0, *point.shape))
    return {
        "trial": point,
        "point": point,
        "gradient": np.zeros(point.shape),
        "loss": np.full(len(point), np.finfo(np.float32).max),
        "steps": history,
        "gradient_changes": history,
    }


def advance(state: State, loss: Array, gradient: Array, first_step: float) -> State:
    """Given the loss [problems] and gradient at the trial. `first_step` scales the first move."""
    step = state["trial"].astype(np.float64) - state["point"]
    steps = state["steps"]
    changes = state["gradient_changes"]
    if step.any():
        steps = np.concatenate([steps, [step]])[-_REMEMBERED_STEPS:]
        changes = np.concatenate([changes, [gradient - state["gradient"]]])[-_REMEMBERED_STEPS:]
    improved = loss <= state["loss"] + _ROUNDING
    point = np.where(improved[:, None], state["trial"], state["point"])
    gradient = np.where(improved[:, None], gradient, state["gradient"])
    direction = _direction(gradient, steps, changes, first_step)
    return {
        "trial": point + np.where(improved[:, None], direction, _BACK_OFF * step),
        "point": point,
        "gradient": gradient,
        "loss": np.where(improved, loss, state["loss"]),
        "steps": steps,
        "gradient_changes": changes,
        "improved": improved,
        "expected_gain": -np.vecdot(gradient, direction) / 2,
    }


def _direction(gradient: Array, steps: Array, changes: Array, first_step: float) -> Array:
    """The two-loop recursion. A step along which rounding hid the curvature is passed over."""
    curvatures = np.asarray(np.vecdot(steps, changes, dtype=np.float64))
    inverses = np.divide(1, curvatures, out=np.zeros_like(curvatures), where=curvatures > 1e-12)
    direction = -gradient.astype(np.float64)
    shares = []
    for step, change, inverse in zip(steps[::-1], changes[::-1], inverses[::-1], strict=True):
        shares.append(inverse * np.vecdot(step, direction))
        direction -= shares[-1][:, None] * change
    scale = np.full(len(gradient), first_step)
    for change, curvature, inverse in zip(changes, curvatures, inverses, strict=True):
        np.divide(curvature, np.vecdot(change, change), out=scale, where=inverse > 0)
    direction *= scale[:, None]
    for step, change, inverse, share in zip(steps, changes, inverses, shares[::-1], strict=True):
        direction += (share - inverse * np.vecdot(change, direction))[:, None] * step
    return direction
