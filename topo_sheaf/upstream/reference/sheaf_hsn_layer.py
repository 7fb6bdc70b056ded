"""Sheaf High Skip Network (Sheaf HSN) layer."""

import torch
from topomodelx.utils.scatter import scatter_mean

from topo_sheaf.upstream.reference.sheaf_diffusion_layer import (
    BlockMatrix,
    SheafMessagePassing,
)


class SheafHSNLayer(SheafMessagePassing):
    r"""Layer of a High Skip Network on a learned sheaf (Sheaf HSN).

    The layer of [1]_ makes two hops between nodes and one skip up to the edges. Here
    its messages pass through restriction maps that are learned as in [2]_, and a third
    branch skips up to the triangles:

    .. math::
        X \leftarrow A \sigma(A X \Theta_1) \Theta_2
            + \delta_0^T \sigma(\delta_0 X \Theta_3) \Theta_4
            + \delta_0^T \delta_1^T \sigma(\delta_1 \delta_0 X \Theta_5) \Theta_6

    The coboundaries :math:`\delta` are normalized and unsigned, so the result does not
    depend on the numbering of the nodes. :math:`A` is :math:`\delta_0^T \delta_0`
    without its diagonal blocks, :math:`\sigma` is the sigmoid, and each :math:`\Theta`
    is a product :math:`W_1^T \otimes W_2`.

    Parameters
    ----------
    channels : int
        Dimension of features, a multiple of `stalk_dim`.
    stalk_dim : int, default=2
        Dimension of the stalks.
    maps : {"orthogonal", "diagonal", "general"}, default="orthogonal"
        Kind of restriction map.
    max_rank : {2, 1}, default=2
        With 1, the layer has no third branch and no weights for it.
    centred : bool, default=False
        Whether to subtract 1/2 from the sigmoid. Otherwise that half comes back from
        every edge and triangle, and drowns the messages at a node of high degree.
    dropout : float, default=0.0
        Dropout on the features.

    References
    ----------
    .. [1] Hajij, Ramamurthy, Guzmán-Sáenz, Zamzmi. High skip networks: a higher order
        generalization of skip connections. Geometrical and topological representation
        learning workshop at ICLR 2022. https://openreview.net/pdf?id=Sc8glB-k6e9
    .. [2] Bodnar, Di Giovanni, Chamberlain, Liò, Bronstein. Neural sheaf diffusion: a
        topological perspective on heterophily and oversmoothing in GNNs. NeurIPS 2022.
        https://arxiv.org/abs/2202.04579
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: str = "orthogonal",
        *,
        max_rank: int = 2,
        centred: bool = False,
        dropout: float = 0.0,
    ) -> None:
        super().__init__(channels, stalk_dim, maps)
        if max_rank not in (1, 2):
            raise ValueError(f"max_rank must be 1 or 2, got {max_rank!r}.")
        self.centred, self.dropout = centred, torch.nn.Dropout(dropout)
        d, f, thetas = stalk_dim, channels // stalk_dim, range(2 * max_rank + 2)
        self.w1 = torch.nn.ParameterList(torch.empty(d, d) for _ in thetas)
        self.w2 = torch.nn.ParameterList(torch.empty(f, f) for _ in thetas)
        self.triangle_learner = torch.nn.ModuleDict()
        if max_rank == 2:
            size = 2 * self.learner.out_features
            self.triangle_learner["linear"] = torch.nn.Linear(channels, size, False)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Reset learnable parameters."""
        super().reset_parameters()
        for w1, w2 in zip(self.w1, self.w2, strict=True):
            torch.nn.init.eye_(w1)
            torch.nn.init.orthogonal_(w2)
        for module in self.triangle_learner.values():
            if isinstance(module, torch.nn.Linear):
                module.reset_parameters()

    def triangle_coboundary(
        self, x_1: torch.Tensor, incidence_2: torch.Tensor
    ) -> BlockMatrix:
        r"""Learn the maps from edges to triangles, and compute :math:`\delta_1`.

        Parameters
        ----------
        x_1 : torch.Tensor, shape = (n_edges, channels)
            Features on the edges. Those of a triangle are the mean over its edges.
        incidence_2 : torch.sparse, shape = (n_edges, n_triangles)
            Incidence matrix :math:`B_2`, signed or not.

        Returns
        -------
        BlockMatrix, shape = (n_triangles, n_edges)
            The normalized, unsigned coboundary.
        """
        m, t = incidence_2.shape
        if "linear" not in self.triangle_learner:
            raise ValueError("A layer with max_rank=1 takes no incidence_2.")
        if m != len(x_1):
            raise ValueError(f"incidence_2 has {m} rows, but needs {len(x_1)}.")
        incidence = incidence_2.to_sparse_coo().coalesce()
        edges, triangles = incidence.indices()[:, incidence.values() != 0]
        of_edge, share = self.triangle_learner["linear"](x_1)[edges].chunk(2, dim=1)
        numbers = of_edge + scatter_mean(share, triangles, 0, dim_size=t)[triangles]
        if self.maps != "orthogonal":  # Zero features give a multiple of the identity.
            identity = torch.eye(self.stalk_dim).to(numbers).flatten()
            numbers = numbers + (identity if self.maps == "general" else 1)
        maps = self.restriction_maps(numbers.tanh())
        return BlockMatrix(maps, triangles, edges, (t, m)).normalize()

    def forward(
        self,
        x_0: torch.Tensor,
        incidence_1: torch.Tensor,
        adjacency_0: torch.Tensor | None = None,
        incidence_2: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Forward pass.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, channels)
            Input features on the nodes.
        incidence_1 : torch.sparse, shape = (n_nodes, n_edges)
            Incidence matrix :math:`B_1`, signed or not.
        adjacency_0 : torch.sparse, shape = (n_nodes, n_nodes), optional
            Weights of the edges.
        incidence_2 : torch.sparse, shape = (n_edges, n_triangles), optional
            Incidence matrix :math:`B_2`. Without it, the third branch is left out.

        Returns
        -------
        torch.Tensor, shape = (n_nodes, channels)
            Output features on the nodes.
        """
        delta_0 = self.coboundary(self.dropout(x_0), incidence_1, adjacency_0, False)
        maps, _, nodes, (m, n) = delta_0
        other_end = torch.arange(2 * m, device=nodes.device) ^ 1
        blocks = maps.mT @ maps[other_end]
        routes = [[BlockMatrix(blocks, nodes, nodes[other_end], (n, n))], [delta_0]]
        if incidence_2 is not None:
            x_1 = self.dropout(x_0)[nodes.view(m, 2)].mean(1)
            routes.append([delta_0, self.triangle_coboundary(x_1, incidence_2)])

        stalks = self.dropout(x_0).unflatten(1, (self.stalk_dim, -1))
        result = torch.zeros_like(stalks)
        for i, route in enumerate(routes):
            x = (self.w1[2 * i] @ stalks @ self.w2[2 * i]).flatten(1)
            for neighborhood in route:
                x = self.propagate(x, neighborhood)
            x = x.sigmoid() - (0.5 if self.centred else 0.0)
            for neighborhood in reversed(route):
                x = self.propagate(x, neighborhood.transpose())
            x = x.unflatten(1, (self.stalk_dim, -1))
            result = result + self.w1[2 * i + 1] @ x @ self.w2[2 * i + 1]
        return result.flatten(1)
