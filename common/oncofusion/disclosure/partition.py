"""The groups of cancers that a site may describe.

Each attribute gets one partition for the whole study. Every block holds at least the minimum
group size, and so does every group that can be isolated by adding and subtracting blocks.
"""

from collections import Counter
from collections.abc import Collection, Mapping
from itertools import combinations

import networkx as nx
import numpy as np

from oncofusion.record import Array

UNKNOWN = ""
REST = "\trest"  # the small levels, merged. Neither this block nor UNKNOWN is ever named.

Block = tuple[str, str]  # attribute, level


def partition(attributes: Mapping[str, Array], minimum: int) -> dict[str, Array]:
    """Given each patient's level of each attribute, return each patient's block."""
    blocks = {name: levels.copy() for name, levels in attributes.items()}
    while block := _small_level(blocks, minimum) or _small_overlap(blocks, minimum):
        name, level = block
        blocks[name][blocks[name] == level] = REST
    return blocks


def named_levels(blocks: Array) -> list[str]:
    return sorted(set(blocks) - {UNKNOWN, REST})


def groups_by_level(levels: Array, minimum: int, most: int) -> dict[str, int]:
    """Given each patient's level: the whole groups in each level that has any, up to `most`."""
    sizes = Counter(levels)
    groups = {name: min(most, sizes[name] // minimum) for name in named_levels(levels)}
    return {name: count for name, count in groups.items() if count}


def can_be_joined(blocks: Array, levels: Collection[str]) -> bool:
    """Whether the levels may be reported as one. Not if one of them may lie in the merged block."""
    return set(levels) <= set(blocks) or REST not in blocks


def _small_level(blocks: dict[str, Array], minimum: int) -> Block | None:
    for name, levels in blocks.items():
        sizes = Counter(levels)
        rest = sizes.pop(REST, 0)
        if sizes:
            size, smallest = min((size, level) for level, size in sizes.items())
            if size < minimum or 0 < rest < minimum:
                return name, smallest
    return None


def _small_overlap(blocks: dict[str, Array], minimum: int) -> Block | None:
    """Stage IV minus pancreas isolates one patient if the two groups differ by one.

    With blocks as nodes and shared patients as edges, such a difference is a light cut.
    """
    for pair in combinations([name for name in blocks if len(set(blocks[name])) > 1], 2):
        graph = nx.Graph()
        cells = Counter(zip(*(blocks[name] for name in pair), strict=True))
        for levels, size in sorted(cells.items()):
            graph.add_edge(*zip(pair, levels, strict=True), weight=size)
        for component in nx.connected_components(graph):
            connected = nx.Graph(edge for edge in graph.edges(data=True) if edge[0] in component)
            weight, (side, _) = nx.stoer_wagner(connected)
            if weight < minimum:
                touching = {node for edge in nx.edge_boundary(connected, side) for node in edge}
                # The later attribute gives way, so that types and stages keep their names.
                return min(
                    (node not in touching, node[0] == pair[0], _size(blocks, node), node)
                    for node in connected
                    if node[1] != REST
                )[-1]
    return None


def _size(blocks: dict[str, Array], block: Block) -> int:
    return int(np.count_nonzero(blocks[block[0]] == block[1]))


def with_known_type(types: Array, blocks: Array, minimum: int, rng: np.random.Generator) -> Array:
    """The patients on whom origins are judged: cancers of known type.

    If those of unknown type lie in the merged block, counting the others could isolate a few.
    Others are then left out at random too, up to a multiple of the minimum group size.
    """
    typed = (blocks != UNKNOWN) & (types != UNKNOWN)
    extra = -np.count_nonzero((blocks == REST) & ~typed) % minimum
    typed[rng.permutation(np.flatnonzero(typed))[:extra]] = False
    return typed
