"""The graph kernels in PyTorch's own operations, for a GPU. On a CPU they give the same answers, more slowly."""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding_bag

from curation_platform.graph import brandes
from curation_platform.graph.adjacency import Graph, Nodes, Rows, Values

# A bag is summed by one GPU thread a lane, in float32. So a hub is cut into short bags, which add up in float64.
_BAG = 128
_CHUNK = 1 << 26  # Edges in hand at a time, at about 40 bytes each.
_WIDE = 2


class TensorRows:
    def __init__(self, rows: Rows, device: str) -> None:
        self._offsets = torch.tensor(rows.offsets, device=device)
        self._neighbours = torch.empty(len(rows.neighbours), dtype=torch.int32, device=device)
        for first in range(0, len(rows.neighbours), _CHUNK):
            part = slice(first, first + _CHUNK)
            self._neighbours[part] = torch.tensor(rows.neighbours[part].view(np.int32))
        self._degrees = self._offsets.diff()
        self._every = torch.arange(len(rows.offsets) - 1, device=device)

    def is_wide(self, nodes: Tensor) -> bool:
        """Whether one pass over all the edges costs less than picking out those of these nodes."""
        return _WIDE * int(self._degrees[nodes].sum()) > len(self._neighbours)

    def of(self, nodes: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """A part of the nodes at a time: the part, and their neighbours end to end."""
        for part in self._parts(nodes):
            yield part, self._neighbours[_ranges(self._offsets[nodes[part]], self._degrees[nodes[part]], 1)]

    def sums(self, nodes: Tensor, values: Tensor) -> Iterator[tuple[slice, Tensor]]:
        """A part of the nodes, which are in order, at a time: the part, and its neighbours' summed `values`."""
        if not self.is_wide(nodes):
            for part, neighbours in self.of(nodes):
                yield part, _summed(values, neighbours, self._degrees[nodes[part]])
            return
        for span in self._parts(self._every):
            ends = nodes.new_tensor([span.start, span.stop])
            part, edges = slice(*torch.searchsorted(nodes, ends).tolist()), slice(*self._offsets[ends].tolist())
            if part.start < part.stop:
                yield part, _summed(values, self._neighbours[edges], self._degrees[span])[nodes[part] - span.start]

    def _parts(self, nodes: Tensor) -> list[slice]:
        sizes = (self._degrees[nodes] + 16).cumsum(0)  # A node's own lanes cost as much as some edges do.
        bounds = torch.arange(0, int(sizes[-1]) if len(nodes) else 0, _CHUNK, device=nodes.device)
        return [slice(*ends) for ends in pairwise(sorted({*torch.searchsorted(sizes, bounds).tolist(), len(nodes)}))]


def _summed(values: Tensor, neighbours: Tensor, degrees: Tensor) -> Tensor:
    bags = ((degrees + _BAG - 1) // _BAG).clamp(min=1)
    starts = _ranges(degrees.cumsum(0) - degrees, bags, _BAG)
    pieces = embedding_bag(neighbours, values, starts.int(), mode="sum").double()
    return embedding_bag(torch.arange(len(pieces), device=pieces.device), pieces, bags.cumsum(0) - bags, mode="sum")


class TensorGraph:
    def __init__(self, graph: Graph, device: str) -> None:
        self._graph, self._device = graph, device
        self._outgoing = TensorRows(graph.outgoing, device)
        self._incoming = TensorRows(graph.incoming, device) if graph.directed else self._outgoing

    def sums(self, values: Values) -> Values:
        """For each node, the sum over the nodes that link to it."""
        column = torch.tensor(values, device=self._device)[:, None]
        parts = self._incoming.sums(torch.arange(len(values), device=self._device), column)
        return torch.cat([sums[:, 0] for _, sums in parts]).cpu().numpy()

    def dependencies(self, sources: Nodes) -> Values:
        """Each node's dependency, summed over the sources. Path counts past float32 are left to the CPU."""
        level = torch.tensor(sources.astype(np.int64), device=self._device)
        lanes = torch.eye(len(sources), dtype=torch.bool, device=self._device)
        paths = torch.zeros(self._graph.nodes, len(sources), device=self._device)
        offered = torch.zeros_like(paths)  # One level's values, and 0 elsewhere.
        paths[level] = lanes.float()
        levels = []
        while len(level):
            levels.append((level, lanes))
            offered[level] = paths[level] * lanes
            near = self._next_to(level)
            near = near[(paths[near] == 0).any(dim=1)]
            lanes = lanes.new_empty(len(near), len(sources))
            for part, sums in self._incoming.sums(near, offered):
                known = paths[near[part]]
                lanes[part] = (known == 0) & (sums > 0)
                paths[near[part]] = torch.where(lanes[part], sums.float(), known)
                if sums.max() > brandes.MOST_PATHS:
                    return brandes.dependencies(self._graph, sources)
            offered[level] = 0
            reached = lanes.any(dim=1)
            level, lanes = near[reached], lanes[reached]
        totals = torch.zeros(self._graph.nodes, dtype=torch.float64, device=self._device)
        deeper = level
        for level, lanes in reversed(levels[1:]):
            own = paths[level]
            for part, sums in self._outgoing.sums(level, offered):
                totals[level[part]] += torch.where(lanes[part], own[part] * sums, 0).sum(dim=1)
                own[part] = torch.where(lanes[part], 1 / own[part] + sums, 0).float()
            offered[deeper] = 0
            offered[level], deeper = own, level
        return totals.cpu().numpy()

    def _next_to(self, level: Tensor) -> Tensor:
        if self._outgoing.is_wide(level):
            return torch.arange(self._graph.nodes, device=self._device)
        is_near = torch.zeros(self._graph.nodes, dtype=torch.bool, device=self._device)
        for _, neighbours in self._outgoing.of(level):
            is_near[neighbours] = True
        return is_near.nonzero()[:, 0]


def _ranges(starts: Tensor, counts: Tensor, step: int) -> Tensor:
    """Each `range(start, start + count * step, step)`, end to end."""
    ends = counts.cumsum(0)
    total = int(ends[-1])
    items = torch.arange(total, device=starts.device)
    shifts = starts - (ends - counts) * step
    # A search for each item, since `repeat_interleave` gives all of a hub to one warp.
    return shifts[torch.searchsorted(ends, items, right=True)] + items * step
