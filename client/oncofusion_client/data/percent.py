"""Whether a site's methylation table is in percent. No one row decides that for the others."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy.special import expit

from oncofusion.errors import OncoFusionError, some
from oncofusion.preprocessing.measurements import BEYOND_A_FRACTION, Notation
from oncofusion.record import Array
from oncofusion_client.data.formats.block import Block
from oncofusion_client.data.layout import AssaySource
from oncofusion_client.data.reading_log import ReadingLog

_MAX_CHECKED_MARKERS = 5000
# Of a row's level against a typical row's. Fractions among percents lie near a hundredth.
_LIKE_A_FRACTION = 1 / 20
_LOW = 1 / 3
_MIN_LOW_ROWS = 3
_FEW_MARKERS = 3
_MAX_STRAY_SHARE = 0.01  # of values outside 0 to 100


def with_stated_scale(block: Block, source: AssaySource) -> Block:
    assay = block.assay
    if source.scale == "m-values":
        expit(assay.values * np.float32(np.log(2)), out=assay.values)
    if source.scale in ("as written", "log"):
        block = replace(block, assay=replace(assay, is_logged=True))
    if source.scale is None:
        return block
    return _as_fractions(block, "percent" if source.scale == "percent" else "fraction")


def with_evident_scale(block: Block, ids: Sequence[str], report: ReadingLog) -> Block:
    """Refuses a table unless all its rows are plainly in one notation. `ids` are the roster's."""
    values = block.assay.values[:, :: 1 + block.assay.values.shape[1] // _MAX_CHECKED_MARKERS]
    if block.assay.notation or not values.size:
        return block
    highest = np.fmax.reduce(values, axis=1)
    beyond = highest > BEYOND_A_FRACTION
    if not beyond.any():
        return _as_fractions(block, "fraction")
    if np.mean((values < 0) | (values > 100), where=~np.isnan(values)) > _MAX_STRAY_SHARE:
        return block  # M-values or scores, which neither notation fits

    if 2 * np.count_nonzero(highest > 1) > np.count_nonzero(highest > 0):
        odd = _fractions_among_percents(values, highest)
        seeming = "fractions"
        others = "percent"
    else:
        odd = beyond
        seeming = "percent"
        others = "fractions"
    if odd.any():
        raise OncoFusionError(
            f"{block.name}: the values of {some(ids[row] for row in block.rows[odd])} look like "
            f"{seeming}, and those of the other samples like {others}. Use one scale. If it is one "
            'already, say scale = "percent" or scale = "as written" in site.toml.'
        )
    report.notes.append(f"{block.name}: the values reach beyond 1, and are read as percent.")
    report.inferred.append(f'{block.name} looks like percent: give scale = "percent".')
    return _as_fractions(block, "percent")


def _fractions_among_percents(values: Array, highest: Array) -> Array:
    """Rows that lie far below the others, with too few rows between to be their low end."""
    known = ~np.isnan(values)
    filled = np.nan_to_num(values)
    in_percent = highest > BEYOND_A_FRACTION
    typical = filled[in_percent].sum(axis=0) / known[in_percent].sum(axis=0).clip(1)
    level = filled.sum(axis=1) / (known @ typical).clip(1e-9)
    level /= np.median(level[in_percent])
    suspect = (highest > 0) & (highest <= 1) & (level < _LIKE_A_FRACTION)
    between = (level >= _LIKE_A_FRACTION) & (level < _LOW) & (highest > 1)
    # With few markers, some percents are low by chance. With many, all of a row's never are.
    by_chance = between.sum() >= max(_MIN_LOW_ROWS, suspect.sum())
    return suspect & (not by_chance or known.sum(axis=1) > _FEW_MARKERS)


def _as_fractions(block: Block, notation: Notation) -> Block:
    if notation == "percent":
        # In place, since the table may fill half the memory.
        np.divide(block.assay.values, 100, out=block.assay.values)
    return replace(block, assay=replace(block.assay, notation=notation))
