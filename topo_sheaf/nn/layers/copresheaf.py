"""Copresheaf message passing: a map for each directed neighbour relation, and no shared stalk."""

from typing import Any

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg.backends import Values, per_cell
from topo_sheaf.linalg.blocks import transpose
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.linalg.stored import entries_of
from topo_sheaf.nn._inputs import check_features, check_matrix, dense
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.chunks import on_current_backend
from topo_sheaf.nn.dropout import check_probability, dropout
from topo_sheaf.nn.learners.base import MapLearner, tanh
from topo_sheaf.nn.learners.map_types import MapType
from topo_sheaf.nn.options import Activation, Maps
from topo_sheaf.nn.ranks import ByRank, Cells, check_keys, checked_chain, key, on_ranks
from topo_sheaf.nn.resetting import reset_parts


class TransportLearner(MapLearner):
    """The weights that make a map from its target's features, its source's, and an arc's role.

    They start at zero, where diagonal and general maps are the identity.
    """

    def __init__(self, channels: int, n_numbers: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.zeros(n_numbers, 2 * channels + 2))

    def reset_parameters(self) -> None:
        """Return to zero."""
        nn.init.zeros_(self.weight)

    def forward(self, x_target: Tensor, x_source: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        """Return the numbers of each target, those of each source, and those of a role of 1."""
        channels = x_target.shape[1]
        target, source, bias, role = self.weight.split([channels, channels, 1, 1], 1)
        parts = target @ x_target.T + bias, source @ x_source.T, role
        return tuple(map(at_least_float32, parts))  # type: ignore[return-value]


class CopresheafConv(nn.Module):
    r"""Send features along any neighbourhood, through a learned map for each of its entries.

    .. math::
        m_x = W \sum_y a_{xy} \, \rho_{y \to x} h_y, \qquad
        \rho_{y \to x} = I + \tanh(V [h_x \| h_y] + b)

    The weights a_xy are the absolute values in row x of the matrix, divided by their sum. The map
    from y to x is independent of that from x to y. The call is that of TopoModelX's ``Conv``.

    Parameters
    ----------
    channels : int
        The width of the sources, of the targets and of the result: a multiple of `stalk_dim`.
    stalk_dim : int
        The size of the maps.
    maps : {"general", "diagonal", "orthogonal", "identity"}
        The kind of map. An orthogonal one is built from the tanh, in place of being added to I.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx, x_1 = ts.lift(nx.complete_graph(4)), torch.randn(6, 8)
    >>> CopresheafConv(8)(x_1, cx.adjacency_matrix(1)).shape
    torch.Size([6, 8])

    References
    ----------
    .. [1] Hajij et al. Copresheaf topological neural networks: a generalized deep learning
        framework. 2025.
    """

    def __init__(self, channels: int, stalk_dim: int = 2, maps: Maps = "general") -> None:
        super().__init__()
        self.channels, self.map_type = channels, MapType(maps, stalk_dim)
        self.map_type.features_per_dim("channels", channels)
        n_numbers = self.map_type.n_numbers
        self.learner = TransportLearner(channels, n_numbers) if n_numbers else None
        self.linear = nn.Linear(channels, channels, bias=False)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def forward(
        self, x_source: Tensor, neighborhood: Tensor, x_target: Tensor | None = None
    ) -> Tensor:
        """Return the message to each target, of shape ``(n_targets, channels)``.

        `neighborhood` is ``(n_targets, n_sources)``, sparse or dense. Without `x_target`, the
        targets are the sources.
        """
        x_source = dense(check_features(x_source, self.channels, self.linear.weight, "x_source"))
        x_target = x_source if x_target is None else x_target
        x_target = dense(check_features(x_target, self.channels, self.linear.weight, "x_target"))
        check_matrix("neighborhood", neighborhood, (len(x_target), len(x_source)), x_source)
        entries = entries_of(neighborhood)
        signs = torch.ones_like(entries.rows, dtype=torch.int8)
        relation = entries.memo(
            "relation", lambda: Incidence(entries.cols, entries.rows, signs, entries.shape[::-1])
        )
        relation = on_current_backend(relation)
        weight = entries.values(neighborhood).abs().to(at_least_float32(x_source[:0]).dtype)
        return self.send(relation, x_source, x_target, weight=relation.listed(weight))

    def send(
        self,
        relation: Incidence,
        x_source: Tensor,
        x_target: Tensor,
        downward: bool = False,
        weight: Values | None = None,
        role: Values | None = None,
    ) -> Tensor:
        """Send from the faces to the cells or, if `downward`, back.

        For each incidence, `weight` is its a_xy before normalising, and `role` is +1 at the head
        of an arc and -1 at its tail.
        """
        from_targets, from_sources, sum_at_targets = (
            (relation.from_faces, relation.from_cells, relation.sum_at_faces)
            if downward
            else (relation.from_cells, relation.from_faces, relation.sum_at_cells)
        )
        dtype = torch.promote_types(x_source.dtype, torch.float32)
        weight = relation.ones(1, dtype) if weight is None else _as_row(weight)
        totals = sum_at_targets(weight)
        blocks = _times(weight, from_targets(totals.masked_fill(totals == 0, 1).reciprocal()))
        if self.learner is not None:
            at_targets, at_sources, of_role = self.learner(x_target, x_source)
            numbers = from_targets(at_targets), from_sources(at_sources), role, of_role
            blocks = _times(_transports(self.map_type, downward, *numbers), blocks)
        operator = RestrictionMaps(relation, blocks, adjoint=downward).operator(signed=False)
        return self.linear(operator @ x_source)

    def extra_repr(self) -> str:
        return f"{self.channels}, stalk_dim={self.map_type.stalk_dim}, maps={self.map_type.maps!r}"


class CopresheafLayer(nn.Module):
    r"""Update every rank of any domain from the ranks just below and above it.

    .. math::
        h_x \leftarrow h_x + \sigma(U h_x + m_x^{below} + m_x^{above})

    Each message is that of a `CopresheafConv` of its own. Orientations are not read, so graphs,
    simplicial, cell and combinatorial complexes and hypergraphs are all alike. The weights of the
    edges weigh the messages from above. In a directed complex, the maps between an arc and its
    head differ from those between it and its tail.

    Parameters
    ----------
    channels : int
        The width of the features on every rank: a multiple of `stalk_dim`.
    max_rank : int
        The highest rank that has features.
    stalk_dim : int
        The size of the maps.
    maps : {"general", "diagonal", "orthogonal", "identity"}
        The kind of map.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.
    dropout : float
        The dropout on the features that the update reads.

    Examples
    --------
    >>> import topo_sheaf as ts
    >>> hypergraph = ts.lifting.from_hyperedges([[0, 1, 2], [2, 3]], nodes=4)
    >>> CopresheafLayer(8)(torch.randn(4, 8), hypergraph).shape
    torch.Size([4, 8])
    """

    follows_arcs = True

    def __init__(
        self,
        channels: int,
        max_rank: int = 1,
        stalk_dim: int = 2,
        maps: Maps = "general",
        *,
        update_func: Activation = "elu",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        check_count("max_rank", max_rank)
        check_option("update_func", update_func, ACTIVATIONS)
        check_probability("dropout", dropout)
        self.channels, self.max_rank, self.ranks = channels, max_rank, tuple(range(max_rank + 1))
        self.update_func, self.dropout = update_func, dropout
        self.upward, self.downward = (
            nn.ModuleList(CopresheafConv(channels, stalk_dim, maps) for _ in range(max_rank))
            for _ in range(2)
        )
        self.own = nn.ModuleList(nn.Linear(channels, channels) for _ in self.ranks)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def forward(
        self, features: ByRank | Tensor, incidences: Cells, adjacencies: ByRank | None = None
    ) -> Any:
        """Update features keyed ``"rank_0"`` and so on, each ``(n_cells, channels)``.

        `incidences` is a `Complex` of any kind, or the matrices that `rank_matrices` gives for a
        simplicial or cell complex. Beside a `Complex`, the nodes' features alone will do: other
        cells then start from the mean of their faces, and only the nodes' features are returned.
        """
        if isinstance(features, Tensor) and isinstance(incidences, Complex):
            lifted = on_ranks(features, incidences, self.ranks, signed=False)
            return self.forward(lifted, incidences, adjacencies)[key(0)]
        given: Any = features
        check_keys("features", given, self.ranks, "lift_features makes them from x_0")
        like = next(self.own.parameters())
        xs = {
            k: dense(check_features(given[key(k)], self.channels, like, f"features[{key(k)!r}]"))
            for k in self.ranks
        }
        chain = checked_chain(xs, incidences, adjacencies, self.max_rank)
        zs = [dropout(x, self.dropout, self.training) for x in xs.values()]
        totals = [linear(z) for linear, z in zip(self.own, zs, strict=True)]
        dtype = torch.promote_types(like.dtype, torch.float32)
        convs: Any = zip(chain.incidences, self.upward, self.downward, strict=True)
        for k, (step, up, down) in enumerate(convs):
            role = None
            if k == 0 and chain.direction is not None:
                role = _times(step.from_cells(chain.direction), step.listed(step.signs))
            totals[k + 1] = totals[k + 1] + up.send(step, zs[k], zs[k + 1], role=role)
            weight = chain.weight(k, dtype)
            totals[k] = totals[k] + down.send(step, zs[k + 1], zs[k], True, weight, role)
        activation = ACTIVATIONS[self.update_func]
        return {**given, **{key(k): x + activation(totals[k]).to(x.dtype) for k, x in xs.items()}}


_times = per_cell(torch.mul)
_as_row = per_cell(torch.atleast_2d)


@per_cell
def _transports(
    map_type: MapType,
    transposed: bool,
    at_targets: Tensor,
    at_sources: Tensor,
    role: Tensor | None,
    of_role: Tensor,
) -> Tensor:
    numbers = at_targets + at_sources
    maps = map_type.blocks(tanh(numbers if role is None else numbers + of_role * role))
    if not map_type.is_orthogonal:
        unit = torch.eye(map_type.stalk_dim, dtype=maps.dtype, device=maps.device)
        maps = maps + (unit[..., None] if map_type.maps == "general" else 1)
    return transpose(maps) if transposed else maps
