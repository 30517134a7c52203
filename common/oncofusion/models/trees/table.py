"""Trees as one table of nodes. A node's left child is the next row, so tables join by stacking."""

from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from oncofusion.disclosure.leaves import can_be_a_leaf, permitted_cut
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

    if not can_be_a_leaf(len(rows), minimum):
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
        or (nodes[:, [MARKER, RIGHT, MEMBER]] % 1).any()
        or (splits + right >= len(nodes)).any()
        or (nodes[:, MARKER] >= markers).any()
        or (nodes[:, MEMBER] >= members).any()
    ):
        raise ShapeError("not a table of trees")
    return nodes


def leaf_sums(nodes: Array, bins: Array, members: int) -> Array:
    """[members, samples, outputs]: the sum over each member's trees."""
    sums = np.zeros((members, len(bins), nodes.shape[1] - VALUES))
    for member in range(members):
        for span, leaves in _leaves_reached(nodes, bins, member):
            sums[member, span] = nodes[leaves, VALUES:].sum(axis=1, dtype=np.float64)
    return sums


def smallest_leaf(nodes: Array, bins_by_member: Iterable[Array]) -> float:
    """The fewest rows that reach any leaf, where each member's trees get that member's rows."""
    sizes = np.zeros(len(nodes))
    for member, bins in enumerate(bins_by_member):
        for _, leaves in _leaves_reached(nodes, bins, member):
            sizes += np.bincount(leaves.ravel(), minlength=len(nodes))
    return sizes[nodes[:, MARKER] < 0].min(initial=np.inf)


def _leaves_reached(nodes: Array, bins: Array, member: int) -> Iterator[tuple[slice, Array]]:
    """For each span of samples, [samples, the member's trees]: the row of the leaf reached."""
    marker, last_bin, right = nodes[:, MARKER:VALUES].astype(np.intp).T
    roots = np.flatnonzero(nodes[:, MEMBER] == member)
    step = 1 + _CELLS_AT_ONCE // max(1, len(roots))
    for start in range(0, len(bins), step):
        span = slice(start, start + step)
        samples = bins[span]
        reached = np.tile(roots, len(samples))
        sample = np.repeat(np.arange(len(samples)), len(roots))
        moving = np.flatnonzero(marker[reached] >= 0)
        while len(moving):
            node = reached[moving]
            goes_left = samples[sample[moving], marker[node]] <= last_bin[node]
            node += np.where(goes_left, 1, right[node])
            reached[moving] = node
            moving = moving[marker[node] >= 0]
        yield span, reached.reshape(len(samples), len(roots))
