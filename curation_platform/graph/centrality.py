"""Which kernels measure a graph: igraph's if it is small, PyTorch's on a GPU, and else numba's on threads."""

from functools import cached_property, partial
from typing import Any

import numpy as np

from curation_platform.graph import brandes, walks
from curation_platform.graph.adjacency import Graph, Nodes, Values, summing
from curation_platform.graph.betweenness import Sweep

_SMALL = 2e7  # Nodes × edges. igraph then finishes before our kernels have compiled.


class Kernels:
    def __init__(self, graph: Graph, device: str = "cpu", threads: int = 1) -> None:
        self.graph, self._device = graph, device
        self._is_small = graph.nodes * max(graph.edges, graph.nodes) <= _SMALL
        self._threads = threads
        self.betweenness_figures = 9 if self._is_small else 6  # Our path counts are float32.

    @cached_property
    def _ours(self) -> tuple[Sweep, walks.Sums]:
        if self._device == "cuda" and not self._is_small:
            from curation_platform.graph.tensors import TensorGraph

            on_device = TensorGraph(self.graph, self._device)
            return on_device.dependencies, on_device.sums
        return partial(brandes.dependencies, self.graph), summing(self.graph.incoming, self._threads)

    @cached_property
    def _igraph(self) -> Any:
        import igraph

        offsets, heads = self.graph.outgoing
        tails = np.repeat(np.arange(self.graph.nodes), np.diff(offsets))
        # An undirected edge is there both ways, which gives the same walks and paths.
        return igraph.Graph(self.graph.nodes, list(zip(tails.tolist(), heads.tolist(), strict=True)), directed=True)

    def release(self) -> None:
        """Gives a GPU's memory back, for the workers that come next."""
        if vars(self).pop("_ours", None) and self._device == "cuda":
            import torch

            torch.cuda.empty_cache()

    def sweeps_at_once(self, free_bytes: int) -> int:
        """Each thread needs lanes of its own."""
        if self._is_small or self._device == "cuda":
            return 1
        return max(1, min(self._threads, free_bytes // brandes.bytes_needed(self.graph.nodes)))

    def dependencies(self, sources: Nodes) -> Values:
        if self._is_small:
            return np.array(self._igraph.betweenness(sources=sources.tolist()))
        return self._ours[0](sources)

    def katz(self) -> Values:
        return walks.katz(self.graph, self._ours[1])

    def pagerank(self) -> Values:
        if self._is_small:
            return np.array(self._igraph.pagerank(damping=walks.DAMPING), np.float64)
        return walks.pagerank(self.graph, self._ours[1])
