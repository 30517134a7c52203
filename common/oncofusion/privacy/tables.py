"""Fixed, public layouts of counts. A patient falls in at most one cell of each row."""

import numpy as np

from oncofusion.preprocessing.measurements import ABOVE, BELOW
from oncofusion.record import Array
from oncofusion.study.plan import Privacy

# Values from 1e-6 to 1e9, of either sign, in sixths of a decade, with one cell around zero.
_POSITIVE_EDGES = np.logspace(-6, 9, 91)
VALUE_EDGES = np.concatenate([-_POSITIVE_EDGES[::-1], _POSITIVE_EDGES])
VALUE_CELLS = len(VALUE_EDGES) - 1
# A marker's row: measured values, `<` limits, `>` limits, then missing in controls and in cancers.
MARKER_CELLS = 3 * VALUE_CELLS + 2
MAX_PRIVATE_MARKERS = 5000

RAW_SCORE_EDGES = np.linspace(-6, 6, 17)
SCORE_STEPS = np.linspace(-1.65, 1.65, 7)  # in deviations from where the classes meet
_CELLS_PER_DECADE = 6


def marker_cells(values: Array, censoring: Array, cancer: Array) -> Array:
    """[patients, markers] to the cell of each."""
    cells = np.searchsorted(VALUE_EDGES[1:-1], values)
    cells += VALUE_CELLS * ((censoring == BELOW) + 2 * (censoring == ABOVE))
    return np.where(np.isnan(values), 3 * VALUE_CELLS + cancer[:, None], cells)


def evaluation_shapes(privacy: Privacy) -> dict[str, tuple[int, ...]]:
    """By purpose. A last axis of 3 is how many of two thresholds, or guesses, were passed."""
    shapes = {
        "scores": (2, len(SCORE_STEPS) + 1),
        "calls": (2, 3),
        "stages": (len(privacy.stages), 2),
        "types": (len(privacy.cancer_types), 2),
        "origins": (int(len(privacy.cancer_types) > 1), 3),
    }
    return {purpose: shape for purpose, shape in shapes.items() if shape[0]}


def rescaled(counts: Array, factors: Array) -> Array:
    """Markers' rows, as if their positive values had been multiplied by these powers of ten."""
    counts = counts.copy()
    for row in np.flatnonzero(factors != 1):
        positive = counts[row, :-2].reshape(3, -1)[:, VALUE_CELLS // 2 + 1 :]
        positive[:] = np.roll(positive, round(_CELLS_PER_DECADE * np.log10(factors[row])), axis=1)
    return counts
