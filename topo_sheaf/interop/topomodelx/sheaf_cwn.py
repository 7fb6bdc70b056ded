"""A sheaf layer with the call of TopoModelX's CWN layer."""

from torch import Tensor, nn

from topo_sheaf.nn.layers.simplicial import SimplicialSheafLayer
from topo_sheaf.nn.options import Maps
from topo_sheaf.nn.ranks import ByRank, key


def by_ranks(
    x_0: Tensor, x_1: Tensor, x_2: Tensor, incidence_2: Tensor, incidence_1_t: Tensor
) -> tuple[ByRank, ByRank]:
    """Turn CWN's arguments into the features and incidences of a `SimplicialSheafLayer`."""
    features = {key(0): x_0, key(1): x_1, key(2): x_2}
    return features, {key(1): incidence_1_t.t(), key(2): incidence_2}


class SheafCWNLayer(nn.Module):
    """Sheaf diffusion onto the edges of a cell complex, in place of TopoModelX's ``CWNLayer``.

    It is the part of a `SimplicialSheafLayer` that updates the edges, from the nodes, the faces
    and the neighbouring edges. Features describe their cells, so orientations are not read.

    Parameters
    ----------
    channels : int
        The width of the features on every rank: a multiple of `stalk_dim`.
    stalk_dim : int
        The dimension of the stalks.
    maps : {"orthogonal", "diagonal", "general", "identity"}
        The kind of restriction map.
    dropout : float
        The dropout on the features that diffuse.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> cx = ts.lift(nx.cycle_graph(5), max_ring=5)
    >>> features = [torch.randn(n, 8) for n in cx.shape]
    >>> matrices = cx.adjacency_matrix(1), cx.incidence_matrix(2), cx.incidence_matrix(1).T
    >>> SheafCWNLayer(8)(*features, *matrices).shape
    torch.Size([5, 8])
    """

    def __init__(
        self, channels: int, stalk_dim: int = 2, maps: Maps = "orthogonal", *, dropout: float = 0.0
    ) -> None:
        super().__init__()
        self.layer = SimplicialSheafLayer(
            channels, 2, stalk_dim, maps, signed=False, dropout=dropout
        )
        for name, weight in [*self.layer.w2.items(), *self.layer.eps.items()]:
            weight.requires_grad_(name.endswith("_1"))  # The others update nodes and faces.

    def reset_parameters(self) -> None:
        """Draw new weights."""
        self.layer.reset_parameters()

    def forward(
        self,
        x_0: Tensor,
        x_1: Tensor,
        x_2: Tensor,
        adjacency_0: Tensor | None,
        incidence_2: Tensor,
        incidence_1_t: Tensor,
    ) -> Tensor:
        """Return the new features of the edges.

        `incidence_1_t` has a row for each edge. `adjacency_0`, which is CWN's name for the
        adjacency of the edges, is not read: the incidences hold it.
        """
        return self.layer(*by_ranks(x_0, x_1, x_2, incidence_2, incidence_1_t))[key(1)]
