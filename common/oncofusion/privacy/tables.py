"""Public layouts of counts, in which a patient falls in at most one cell."""

from oncofusion.privacy.budget import Purpose
from oncofusion.study.plan import Privacy

MOST_EDGES = 127  # of a grid of scores


def evaluation_shapes(privacy: Privacy, edges: int) -> dict[str, tuple[int, ...]]:
    """By purpose. A last axis of 3 is how many of two thresholds, or guesses, were passed."""
    shapes = {
        Purpose.SCORES: (2, edges + 1),
        Purpose.CALLS: (2, 3),
        Purpose.STAGES: (len(privacy.stages), 2),
        Purpose.TYPES: (len(privacy.cancer_types), 2),
        Purpose.ORIGINS: (int(len(privacy.cancer_types) > 1), 3),
    }
    return {purpose.value: shape for purpose, shape in shapes.items() if shape[0]}
