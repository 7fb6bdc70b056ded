"""Running a model exactly, one layer at a time and a chunk of edges at a time.

A sheaf layer reads features two hops away, through its neighbours' learned degrees, so on a
small-world graph the ball around one node soon holds them all. But degrees and messages are both
sums over edges. They are added up here chunk by chunk, and only arrays on the nodes are kept whole.
"""

from dataclasses import replace
from functools import partial

import torch
from torch import Tensor, nn

from topo_sheaf.core.graph import Graph
from topo_sheaf.core.graph_laplacian import LaplacianBlocks, assemble, laplacian_blocks
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.roots import FLOAT32_NOISE, inverse_root, outgrows_float32
from topo_sheaf.nn import (
    HSN,
    NSD,
    ContinuousDiffusionLayer,
    HSNLayer,
    PolynomialSheafLayer,
    ResidualSheafLayer,
    SheafConvLayer,
    SheafDiffusionLayer,
    SheafLayer,
    SheafWaveLayer,
)
from topo_sheaf.nn.hsn_layer import Hop
from topo_sheaf.nn.learners import (
    EdgeGate,
    LinearLearner,
    MapLearner,
    MLPLearner,
    PairLinear,
    PairwiseLearner,
    map_parameters,
)
from topo_sheaf.training.edge_sums import EdgeChunks, Send

# The layers that meet the edges only through a learned Laplacian or through `_means`, and the
# learners that read only an edge's two ends. A subclass may compute anything, and does not count.
_LAYERS = {
    SheafDiffusionLayer,
    SheafConvLayer,
    ContinuousDiffusionLayer,
    PolynomialSheafLayer,
    SheafWaveLayer,
    HSNLayer,
}
_LEARNERS = {LinearLearner, MLPLearner, PairwiseLearner, EdgeGate, PairLinear}


def is_ours(module: nn.Module) -> bool:
    """Tell whether a module's class is this package's own, and not a user's subclass."""
    return type(module).__module__.startswith("topo_sheaf.")


def obstacle(model: nn.Module) -> str | None:
    """Say why chunks could not be trusted to give this model's logits, or None if they can."""
    if not (isinstance(model, NSD | HSN) and is_ours(model)):
        return (
            "it applies more than a sheaf Laplacian on nodes, and may need features on edges or "
            "triangles, or the graph as a whole"
        )
    for block in model.layers:
        layer = block.layer if type(block) is ResidualSheafLayer else block
        if type(layer) not in _LAYERS:
            return f"its layer {type(layer).__name__} applies more than a learned sheaf Laplacian"
    for part in model.modules():
        if isinstance(part, MapLearner) and type(part) not in _LEARNERS:
            return f"its learner {type(part).__name__} may read more than an edge's two ends"
        if isinstance(part, nn.BatchNorm1d) and not part.track_running_stats:
            return "its batch normalisation takes statistics over all edges at once"
    return None


def trains_in_chunks(model: nn.Module) -> bool:
    """Tell whether chunks are exact in training too, where a user's learner may be random."""
    unfit = ContinuousDiffusionLayer | PairwiseLearner
    return not obstacle(model) and not any(isinstance(part, unfit) for part in model.modules())


class ChunkedLaplacian(Operator):
    """The Laplacian that `layer` learns from `x_0`, whose maps are learned anew for each chunk."""

    def __init__(self, layer: SheafLayer, x_0: Tensor, chunks: EdgeChunks) -> None:
        self.layer, self.seen, self.chunks = layer, layer.learner_input(x_0), chunks
        self.cells, self.block = (len(x_0),) * 2, (layer.n_dims,) * 2
        self.wide = False  # Whether heavy edges need float64, as in `laplacian_blocks`.
        self.scale = self._scale() if layer.normalization else None

    def _parts(self, chunk: Graph, seen: Tensor) -> list[LaplacianBlocks]:
        maps = self.layer.maps_from(seen, chunk)
        maps = replace(maps, at_ends=maps.at_ends.double()) if self.wide else maps
        return [laplacian_blocks(chunk, each, None) for each in self.layer.with_fixed(maps, chunk)]

    def _add_up(self, send: Send, *xs: Tensor) -> Tensor:
        return self.chunks.add_up(send, self.seen, *xs, parameters=map_parameters(self.layer))

    def _scale(self) -> Operator:
        """Add up the degrees, and return their inverse roots."""
        layer, d = self.layer, self.layer.stalk_dim
        is_full = layer.map_type.maps == "general"

        def send(chunk: Graph, seen: Tensor) -> Tensor:
            learned, *fixed = (part.at_nodes for part in self._parts(chunk, seen))
            if learned.ndim == 3:
                learned = learned.flatten(0, 1) if is_full else learned.diagonal().T
            return torch.cat([learned, *fixed]).T.contiguous()

        planes = self._add_up(send).T.contiguous()
        degrees = [planes]
        if is_full:
            degrees = [planes[: d * d].unflatten(0, (d, d)), *[planes[d * d :]] * bool(layer.fixed)]
        augmented = layer.normalization == "augmented"
        if outgrows_float32(degrees[0], augmented):
            self.wide = True
            return self._scale()
        roots = [
            inverse_root(one, augmented=augmented, noise=self.wide * FLOAT32_NOISE)
            for one in degrees
        ]
        return assemble(self.chunks.nodes_alone, [LaplacianBlocks(r[..., :0], r) for r in roots])

    @property
    def T(self) -> "ChunkedLaplacian":
        """The operator itself, which is symmetric."""
        return self

    def multiply(self, x: Tensor) -> Tensor:
        """Scale at the nodes, apply each edge's share of δᵀδ, and scale again."""
        scaled = x if self.scale is None else self.scale.multiply(x.double() if self.wide else x)
        total = self._add_up(
            lambda chunk, seen, at_ends: assemble(chunk, self._parts(chunk, seen)) @ at_ends,
            scaled.reshape(self.cells[0], -1),
        ).view(x.shape)
        return total if self.scale is None else self.scale.multiply(total).to(x.dtype)

    def to_sparse(self) -> Tensor:
        """Refuse: the matrix is what chunks avoid holding."""
        raise TypeError("A Laplacian in chunks has no matrix: use layer.sheaf(x_0, cx).laplacian.")


def chunked_logits(model: nn.Module, x_0: Tensor, chunks: EdgeChunks) -> Tensor:
    """Run a model that has no `obstacle`."""
    if not isinstance(model, HSN):
        stand_in = chunks.nodes_alone.weighted(None)
        stand_in.laplacian_of = partial(ChunkedLaplacian, chunks=chunks)
        return model(x_0, stand_in)
    hop, skip = _means(chunks, chunks.like.new_ones(len(x_0), 1))
    states = model.through_layers(model.encode(x_0), lambda layer, x: layer.update(x, hop, skip))
    return model.decode(states)


def _means(chunks: EdgeChunks, ones: Tensor) -> tuple[Hop, Hop]:
    """Return the hop and the skip that `HSN` gives its layers, which take means."""

    def from_neighbour(chunk: Graph, at_ends: Tensor) -> Tensor:
        across = at_ends.roll(chunk.n_edges, 0)
        return across if chunk.weight is None else across * chunk.weight.repeat(2)[:, None]

    def from_edge(chunk: Graph, at_ends: Tensor) -> Tensor:
        return torch.add(*at_ends.tensor_split(2)).div_(2).sigmoid_().repeat(2, 1)

    strength = chunks.add_up(from_neighbour, ones)
    strength.masked_fill_(strength == 0, 1)
    degree = chunks.add_up(lambda _, at_ends: at_ends, ones).clamp_(min=1)
    return (
        lambda x: chunks.add_up(from_neighbour, x).div_(strength),
        lambda x: chunks.add_up(from_edge, x).div_(degree),
    )
