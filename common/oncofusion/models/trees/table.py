"""Trees as one table of nodes. A node's left child is the next row, so tables join by stacking."""

from collections.abc import Callable
from typing import Any

import numpy as np

from oncofusion.disclosure.leaves import permitted_cut
from oncofusion.record import Array, ShapeError

# The columns. MEMBER is -1 except at a root, MARKER is -1 at a leaf, and RIGHT counts rows ahead.
MEMBER, MARKER, BIN, RIGHT, VALUES = range(5)
_BIN_EDGES = np.linspace(-4, 4, 63)  # of standard scores
_CELLS_AT_ONCE = 2**20
# From a library's node to its marker, the last bin on the left, and its children. None at a leaf.
Split = Callable[[Any], tuple[int, float, Any, Any] | None]


def binned(matrix: Array) -> Array:
    return np.searchsorted(_BIN_EDGES, matrix).astype(np.uint8)


def tabulate(
    root: Any,
    split: Split,
    bins: Array,
    rows: Array,
    member: int,
    minimum: int,
    value: Callable[[Array], Array],
) -> list[list[float]]:
    """Copy a library's tree, with no split that leaves under `minimum` of `rows` on a side.

    Libraries bound a leaf by weight or by draws, not by patients.
    """
    nodes: list[list[float]] = []

    def visit(node: Any, inside: Array) -> None:
        own = len(nodes)
        if found := split(node):
            marker, wanted, left, right = found
            if (last := permitted_cut(bins[inside, marker], wanted, minimum)) is not None:
                goes_left = bins[inside, marker] <= last
                nodes.append([-1, marker, last, 0, *blank])
                visit(left, inside[goes_left])
                nodes[own][RIGHT] = len(nodes) - own
                visit(right, inside[~goes_left])
                return
        nodes.append([-1, -1, 0, 0, *value(inside)])

    if len(rows) < minimum:
        return []
    blank = 0 * value(rows)
    visit(root, rows)
    nodes[0][MEMBER] = member
    return nodes


def checked(vector: Array, outputs: int, members: int, markers: int) -> Array:
    """[nodes, columns]. Raises ShapeError unless every path ends in a leaf."""
    if not isinstance(vector, np.ndarray) or len(vector) % (VALUES + outputs):
        raise ShapeError("not a table of trees")
    nodes = vector.reshape(-1, VALUES + outputs)
    splits = np.flatnonzero(nodes[:, MARKER] >= 0)
    right = nodes[splits, RIGHT]
    if (
        (right < 2).any()
        or (splits + right >= len(nodes)).any()
        or (nodes[:, MARKER] >= markers).any()
        or (nodes[:, MEMBER] >= members).any()
    ):
        raise ShapeError("not a table of trees")
    return nodes


def leaf_sums(nodes: Array, bins: Array, members: int) -> Array:
    """[members, samples, outputs]: the sum over each member's trees."""
    marker, last, right = nodes[:, MARKER:VALUES].astype(np.intp).T
    sums = np.zeros((members, len(bins), nodes.shape[1] - VALUES))
    for member in range(members):
        roots = np.flatnonzero(nodes[:, MEMBER] == member)
        step = 1 + _CELLS_AT_ONCE // max(1, len(roots))
        for start in range(0, len(bins), step):
            part = bins[start : start + step]
            at = np.tile(roots, len(part))
            sample = np.repeat(np.arange(len(part)), len(roots))
            moving = np.flatnonzero(marker[at] >= 0)
            while len(moving):
                here = at[moving]
                here += np.where(part[sample[moving], marker[here]] <= last[here], 1, right[here])
                at[moving] = here
                moving = moving[marker[here] >= 0]
            values = nodes[at, VALUES:].reshape(len(part), len(roots), sums.shape[2])
            sums[member, start : start + step] = values.sum(axis=1, dtype=np.float64)
    return sums
