"""The base classes of the sheaf layers on nodes."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.laplacian import assemble, laplacian_blocks
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import NORMALIZATIONS, Normalization
from topo_sheaf.linalg.backends import Values, per_cell
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn._inputs import Edges, check_features, checked_graph, dense, given_laplacian
from topo_sheaf.nn.dropout import check_probability, dropout
from topo_sheaf.nn.learners.edges import EdgeGate, EdgeSign, build_learner, run_learner_and_gate
from topo_sheaf.nn.learners.map_types import FIXED_SIGNS, MapType, fixed_maps
from topo_sheaf.nn.options import Fixed, Learner, Maps, Orthogonal
from topo_sheaf.nn.resetting import reset_parts

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf

_NO_STEPS = {
    **dict.fromkeys(("step", "laplacian", "with_fixed"), "operator(x_0, graph)"),
    **dict.fromkeys(("edge_maps", "maps_from", "learner_input", "learn"), "restriction_maps"),
}


class GraphLayer(nn.Module):
    """A layer on nodes, made of three steps. A new family of layers changes one of them.

    1. `restriction_maps` learns maps from the features.
    2. `operator` builds from them what carries features between nodes.
    3. `update` applies it.

    `SheafLayer` is the subclass whose operator is the Laplacian, and describes the parameters.
    """

    def __init_subclass__(cls) -> None:
        """Refuse a subclass whose method looks like a step of the layer, but would never run."""
        super().__init_subclass__()
        for name in _NO_STEPS.keys() & vars(cls).keys():
            raise TypeError(
                f"{cls.__name__} defines {name}, which no sheaf layer calls: override "
                f"{_NO_STEPS[name]} instead, or give the method another name."
            )

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        fixed: Sequence[Fixed] = (),
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = False,
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__()
        self.map_type = MapType(maps, stalk_dim, orthogonal)
        self.fixed = (fixed,) if isinstance(fixed, str) else tuple(fixed)
        self.channels, self.stalk_dim = channels, stalk_dim
        self.n_dims = stalk_dim + len(self.fixed)
        self.dropout, self.map_dropout = dropout, dropout if map_dropout is None else map_dropout
        for name in self.fixed:
            check_option("fixed dimension", name, FIXED_SIGNS)
        check_count("edge_channels", edge_channels, least=0)
        check_option("gate", gate, (None, True, False))
        check_probability("dropout", self.dropout)
        check_probability("map_dropout", self.map_dropout)
        self.map_type.features_per_dim("channels", channels, len(self.fixed))

        n_numbers = self.map_type.n_numbers
        phi = build_learner(learner, channels, max(n_numbers, 1), self.n_dims, edge_channels)
        self.learner = phi if n_numbers else None
        has_gate = maps == "orthogonal" if gate is None else gate
        self.gate = EdgeGate(channels, edge_channels) if has_gate else None
        self.edge_channels = edge_channels if n_numbers or has_gate else 0
        self.sign: EdgeSign | None = None

    def add_edge_signs(self) -> None:
        """Let the features of an edge, if the layer learns maps from them, negate its transport."""
        if self.edge_channels and self.learner is not None:
            self.sign = EdgeSign(self.edge_channels)

    def reset_parameters(self) -> None:
        """Draw new weights for the layer's parts."""
        reset_parts(self)

    def forward(self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None) -> Tensor:
        """Return the new ``(n_nodes, channels)`` features on the nodes.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, channels)
            The features on the nodes.
        incidence_1 : Complex, or torch.Tensor of shape (n_nodes, n_edges)
            The complex, or its incidence matrix: signed or not, in any sparse layout or dense.
        adjacency_0 : torch.Tensor, shape = (n_nodes, n_nodes), optional
            The weights of the edges of an incidence matrix.
        """
        x_0, graph = self.checked(x_0, incidence_1, adjacency_0)
        return self.update(x_0, self.operator(x_0, graph))

    def checked(
        self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None
    ) -> tuple[Tensor, Graph]:
        """Check the arguments of a call, and return dense features and the graph."""
        x_0 = dense(check_features(x_0, self.channels, self._any_weight(x_0)))
        return x_0, checked_graph(self, x_0, incidence_1, adjacency_0)

    def _any_weight(self, default: Tensor) -> Tensor:
        """Return a weight, which tells the layer's dtype and device."""
        return next(self.parameters(), default)

    def restriction_maps(self, x_0: Tensor, graph: Graph) -> RestrictionMaps:
        """Learn the maps at both ends of every edge, weighted by the edge's weight and gate."""
        kind = self.map_type
        numbers, gate = self.learn_numbers(x_0, graph, kind.n_numbers)
        maps = _blocks(kind, numbers)
        weight = graph.edge_weights(maps.dtype)
        weight = weight if gate is None else _gated(gate, weight)
        learned = RestrictionMaps(graph, maps, weight, kind.is_orthogonal)
        return learned if self.sign is None else self.sign(learned, graph)

    def learn_numbers(self, x_0: Tensor, graph: Graph, count: int) -> tuple[Values, Values | None]:
        """Return Φ's `count` numbers at each end, and each edge's gate if there are any."""
        parts = self.learner, self.gate
        x_0 = dropout(x_0, self.map_dropout, self.training and parts != (None, None))
        numbers, gate = run_learner_and_gate(*parts, x_0, graph)
        if numbers is None:
            dtype = torch.promote_types(x_0.dtype, torch.float32)
            return graph.memo(("no numbers", dtype), lambda: graph.ones(0, dtype)), gate
        n_maps = numbers.shape[-1] if isinstance(numbers, Tensor) else 2 * graph.n_edges
        if (*numbers.shape[:-1], n_maps) != (count, 2 * graph.n_edges):
            raise ValueError(
                f"The learner gave {numbers.shape[0]} numbers for each of {n_maps} maps, but "
                f"{self.map_type.maps} maps with stalk_dim={self.stalk_dim} on this graph need "
                f"{count} for each of {2 * graph.n_edges}: change its output size."
            )
        return numbers, gate

    def operator(self, x_0: Tensor, graph: Graph) -> Any:
        """Learn the maps, and return what `update` applies."""
        raise NotImplementedError(f"{type(self).__name__} must define operator(x_0, graph).")

    def update(self, x_0: Tensor, operator: Any, /) -> Tensor:
        """Return the new features, given the operator of this step."""
        raise NotImplementedError(f"{type(self).__name__} must define update(x_0, operator).")

    def sheaf(self, x_0: Tensor, cx: Complex) -> "Sheaf":
        """Return the sheaf that the layer learns from `x_0`, on the nodes and edges of `cx`.

        Its maps include gates, edge weights and fixed dimensions. So a `SheafLayer` applies its
        Laplacian, with the layer's normalization. Dropout follows the layer's mode.
        """
        check_complex(cx)
        return self.as_sheaf(self.restriction_maps(*self.checked(x_0, cx)), cx)

    def as_sheaf(self, maps: RestrictionMaps, cx: Complex) -> "Sheaf":
        """Return the direct sum of the layer's `maps` and its fixed dimensions, as a `Sheaf`."""
        from topo_sheaf.core.sheaf import Sheaf

        stack, size = maps.matrices(), len(self.fixed)
        if self.fixed:
            fixed = fixed_maps(self.fixed, maps.incidence, stack.dtype).matrices()  # type: ignore[arg-type]
            stack = nn.functional.pad(stack, (0, size, 0, size))
            stack[:, -size:, -size:] = fixed
        return Sheaf(cx.to(stack.device), [stack])

    def extra_repr(self) -> str:
        """Give the sizes and the kind of map."""
        fixed = f", fixed={self.fixed}" if self.fixed else ""
        return f"{self.channels}, stalk_dim={self.stalk_dim}, maps={self.map_type.maps!r}{fixed}"


_blocks = per_cell(MapType.blocks)


@per_cell
def _gated(gate: Tensor, weight: Tensor | None) -> Tensor:
    """A gate multiplies both maps of its edge, so its square multiplies the edge's weight."""
    return gate.square() if weight is None else gate.square() * weight


class SheafLayer(GraphLayer):
    """Base class of the layers that apply the Laplacian of a learned sheaf.

    A subclass writes ``update(x_0, laplacian)``.

    Parameters
    ----------
    channels : int
        The width of the features: ``(stalk_dim + len(fixed)) * f``, for a whole number f.
    stalk_dim : int
        The number of learned stalk dimensions.
    maps : {"orthogonal", "diagonal", "general", "identity"}
        The kind of restriction map. ``"identity"`` learns none, and serves as a control.
    fixed : sequence of {"low_pass", "high_pass"}
        Further stalk dimensions, which diffuse with the graph's own D - A or D + A.
    orthogonal : {"householder", "cayley", "matrix_exp"}
        How orthogonal maps are built.
    learner : {"linear", "tied", "mlp"}, torch.nn.Module or callable
        The function Φ that predicts maps from features. ``"tied"`` is linear, with weights shared
        between stalk dimensions. Your own is a module ``phi(x_v, x_u)`` (see `PairwiseLearner`) or
        a `MapLearner`, or a function that builds one from ``(channels, n_outputs)``.
    gate : bool, optional
        Whether to learn a factor in (0, 1) for each edge. By default, orthogonal maps have one.
    normalization : {"augmented", "symmetric", None}
        Scale the Laplacian on both sides by (D + I)^(-1/2), by D^(-1/2), or not at all.
    dropout : float
        The dropout on the features that diffuse.
    map_dropout : float, optional
        The dropout on the features that Φ sees. By default, `dropout`.
    edge_channels : int
        The width of the features on the edges, which the map learners then read from ``cx.x_1``.
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        fixed: Sequence[Fixed] = (),
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            channels, stalk_dim, maps, fixed=fixed, orthogonal=orthogonal, learner=learner,
            gate=gate, dropout=dropout, map_dropout=map_dropout, edge_channels=edge_channels,
        )  # fmt: skip
        check_option("normalization", normalization, NORMALIZATIONS)
        self.normalization = normalization
        self.add_edge_signs()

    def forward(
        self,
        x_0: Tensor,
        incidence_1: Edges,
        adjacency_0: Tensor | None = None,
        *,
        sheaf: "Sheaf | Operator | None" = None,
    ) -> Tensor:
        """Return the new ``(n_nodes, channels)`` features on the nodes.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, channels)
            The features on the nodes.
        incidence_1 : Complex, or torch.Tensor of shape (n_nodes, n_edges)
            The complex, or its incidence matrix: signed or not, in any sparse layout or dense.
        adjacency_0 : torch.Tensor, shape = (n_nodes, n_nodes), optional
            The weights of the edges of an incidence matrix.
        sheaf : Sheaf or Operator, optional
            A ready Laplacian to use in place of the learned one. A `Sheaf` on the same graph gives
            its own. It is used whole, so it must cover the fixed dimensions and any edge weights.
        """
        x_0, graph = self.checked(x_0, incidence_1, adjacency_0)
        if sheaf is None:
            return self.update(x_0, self.operator(x_0, graph))
        return self.update(x_0, given_laplacian(sheaf, graph, self.n_dims, self.normalization))

    def operator(self, x_0: Tensor, graph: Graph) -> Operator:
        """Learn a sheaf and return its normalised Laplacian, with the fixed dimensions."""
        return self.laplacian_from(self.restriction_maps(x_0, graph), graph)

    def laplacian_from(self, maps: RestrictionMaps, graph: Graph) -> Operator:
        """Return the normalised Laplacian of the layer's `maps` and its fixed dimensions."""
        fixed, normalization, dtype = self.fixed, self.normalization, maps.blocks.dtype
        parts = [laplacian_blocks(maps, normalization)]
        if fixed:
            parts.append(
                graph.memo(
                    (fixed, normalization, dtype),
                    lambda: laplacian_blocks(fixed_maps(fixed, graph, dtype), normalization),
                )
            )
        return assemble(graph, parts)
