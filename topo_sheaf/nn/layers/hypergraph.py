"""Sheaf diffusion on a hypergraph."""

from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.chain_complex import averaging, read_incidence
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.hypergraph_laplacian import cell_sizes, hypergraph_laplacian
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import NORMALIZATIONS, Normalization
from topo_sheaf.linalg.sparse import at_least_float32
from topo_sheaf.nn._inputs import check_domain, check_features, check_matrix, dense, incidence_of
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.chunks import on_current_backend
from topo_sheaf.nn.dropout import check_probability, dropout
from topo_sheaf.nn.edge_features import checked_edge_features
from topo_sheaf.nn.layers.updates import mix, skip_term
from topo_sheaf.nn.learners.cells import CellLearner, free_maps
from topo_sheaf.nn.learners.map_types import MapType
from topo_sheaf.nn.options import Activation, Maps, Orthogonal

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class Hyperedges(NamedTuple):
    """The members of the hyperedges, and their weights and features if they have any."""

    incidence: Incidence
    weight: Tensor | None
    features: Tensor | None


def checked_hyperedges(
    module: nn.Module, x_0: Tensor, incidence_1: Tensor | Complex, weight_1: Tensor | None = None
) -> Hyperedges:
    """Read the hyperedges from a module's arguments. A model does so once for all its layers."""
    x_1, dtype = None, torch.promote_types(x_0.dtype, torch.float32)
    if isinstance(incidence_1, Complex):
        check_domain(incidence_1, 0, x_0, weight_1=weight_1)
        incidence, x_1 = incidence_of(incidence_1, 1, x_0.device), incidence_1.x_1
        if (weights := incidence_1.weight_array) is not None:
            weight_1 = torch.tensor(weights)
    else:
        check_matrix("incidence_1", incidence_1, (len(x_0), None), x_0)
        incidence = read_incidence(incidence_1)
    if weight_1 is not None:
        if (shape := tuple(getattr(weight_1, "shape", ()))) != incidence.shape[1:]:
            raise ValueError(
                f"weight_1 has shape {shape}, but expected ({incidence.shape[1]},): a tensor with "
                "one weight for each hyperedge."
            )
        if weight_1.is_cpu and not (weight_1.isfinite() & (weight_1 >= 0)).all():
            raise ValueError("weight_1 must hold finite weights of zero or more.")
        weight_1 = weight_1.to(x_0.device, dtype)
    features = checked_edge_features(module, x_1, x_0)
    return Hyperedges(on_current_backend(incidence), weight_1, features)


class HypergraphSheafLayer(nn.Module):
    r"""One step of diffusion on a hypergraph, along a sheaf that is learned from the features.

    .. math::
        X \leftarrow (1 + \tanh \varepsilon) X - \sigma(\Delta (I \otimes W_1) X W_2), \qquad
        x^\top L x = \sum_e w_e \sum_{v \in e}
        \| F_{ve} x_v - \mathrm{mean}_{u \in e} F_{ue} x_u \|^2

    Δ is L, normalised by its block diagonal. Each map comes from its node's features and the mean
    of those of the hyperedge's members. Time and memory are linear in the number of incidences.
    The call is that of TopoModelX's hypergraph layers.

    Parameters
    ----------
    channels : int
        The width of the features: a multiple of `stalk_dim`.
    stalk_dim : int
        The dimension of the stalks.
    maps : {"diagonal", "orthogonal", "general", "identity"}
        The kind of restriction map. ``"identity"`` learns none, and serves as a control.
    normalization : {"augmented", "symmetric", None}
        Whether the Laplacian is divided by the root of its degrees plus one, or of its degrees.
    orthogonal : {"householder", "cayley", "matrix_exp"}
        How orthogonal matrices are built.
    update_func : {"elu", "relu", "leaky_relu", "tanh", "sigmoid", None}
        The activation σ.
    dropout : float
        The dropout on the features that diffuse.
    edge_channels : int
        The width of the hypergraph's own features ``x_1``, if the maps are to depend on them.

    Examples
    --------
    >>> incidence_1 = torch.tensor([[1.0, 0.0], [1.0, 0.0], [1.0, 1.0], [0.0, 1.0]])
    >>> x_0, x_1 = HypergraphSheafLayer(16)(torch.randn(4, 16), incidence_1)
    >>> x_0.shape, x_1.shape
    (torch.Size([4, 16]), torch.Size([2, 16]))

    References
    ----------
    .. [1] Duta, Cassarà, Silvestri and Liò. Sheaf hypergraph networks. NeurIPS 2023.
        https://arxiv.org/abs/2309.17116
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "diagonal",
        *,
        normalization: Normalization = "augmented",
        orthogonal: Orthogonal = "householder",
        update_func: Activation = "elu",
        dropout: float = 0.0,
        edge_channels: int = 0,
    ) -> None:
        super().__init__()
        self.map_type = MapType(maps, stalk_dim, orthogonal)
        f, n = self.map_type.features_per_dim("channels", channels), self.map_type.n_numbers
        check_option("normalization", normalization, NORMALIZATIONS)
        check_option("update_func", update_func, ACTIVATIONS)
        check_probability("dropout", dropout)
        check_count("edge_channels", edge_channels, least=0)
        self.channels, self.stalk_dim, self.dropout = channels, stalk_dim, dropout
        self.normalization, self.update_func = normalization, update_func
        self.edge_channels = edge_channels if n else 0
        self.learner = CellLearner(channels, 2 * n) if n else None
        self.edge_learner = CellLearner(edge_channels, n) if self.edge_channels else None
        self.w1 = nn.Parameter(torch.empty(stalk_dim, stalk_dim))
        self.w2 = nn.Parameter(torch.empty(f, f))
        self.eps = nn.Parameter(torch.empty(stalk_dim, 1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start again: new map learners, W1 = W2 = I and ε = 0, so that the layer smooths."""
        for learner in self.children():
            learner.reset_parameters()  # type: ignore[operator]
        nn.init.eye_(self.w1)
        nn.init.eye_(self.w2)
        nn.init.zeros_(self.eps)

    def forward(
        self, x_0: Tensor, incidence_1: Tensor | Complex, weight_1: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """Return the new features of the nodes, and their mean in each hyperedge's stalk.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, channels)
            The features on the nodes.
        incidence_1 : Complex, or torch.Tensor of shape (n_nodes, n_hyperedges)
            The hypergraph, or its incidence matrix, sparse or dense. Only the places of its
            non-zeros are read. The edges of a graph count as hyperedges of two nodes.
        weight_1 : torch.Tensor, shape = (n_hyperedges,), optional
            Beside a matrix, the weights of the hyperedges, which are not negative.
        """
        x_0 = dense(check_features(x_0, self.channels, self.w1))
        maps = self.restriction_maps(x_0, checked_hyperedges(self, x_0, incidence_1, weight_1))
        x_0 = self.update(x_0, maps)
        sums = RestrictionMaps(maps.incidence, maps.blocks).operator(signed=False) @ x_0
        return x_0, sums / cell_sizes(maps.incidence).clamp(min=1)[:, None]

    def restriction_maps(self, x_0: Tensor, hyperedges: Hyperedges) -> RestrictionMaps:
        """Learn a map for each member of each hyperedge."""
        incidence, weight, features = hyperedges
        if self.learner is None:
            blocks = incidence.ones(self.stalk_dim, at_least_float32(x_0[:0]).dtype)
        else:
            own, shared = self.learner(x_0).chunk(2)
            shared = (averaging(incidence, shared.dtype) @ shared.T).T
            if self.edge_learner is not None:
                shared = shared + self.edge_learner(features)
            blocks = free_maps(self.map_type, incidence, own, shared.contiguous())
        at_members = None if weight is None else incidence.from_cells(weight)
        return RestrictionMaps(incidence, blocks, at_members, self.map_type.is_orthogonal)

    def update(self, x_0: Tensor, maps: RestrictionMaps) -> Tensor:
        """Return the features after one step of diffusion along `maps`."""
        z = mix(dropout(x_0, self.dropout, self.training), self.w1, self.w2)
        flow = hypergraph_laplacian([maps], self.normalization).multiply(z.view(-1, len(self.w2)))
        return skip_term(x_0, self.eps) - ACTIVATIONS[self.update_func](flow).view_as(z)

    def sheaf(self, x_0: Tensor, cx: Complex) -> "Sheaf":
        """Return the sheaf that the layer learns from `x_0`, with the hyperedges' weights."""
        from topo_sheaf.core.sheaf import Sheaf

        check_complex(cx)
        x_0 = dense(check_features(x_0, self.channels, self.w1))
        maps = self.restriction_maps(x_0, checked_hyperedges(self, x_0, cx))
        return Sheaf(cx.to(x_0.device), [maps.matrices(self.stalk_dim)])

    def extra_repr(self) -> str:
        """Give the sizes and the kind of map."""
        return f"{self.channels}, stalk_dim={self.stalk_dim}, maps={self.map_type.maps!r}"
