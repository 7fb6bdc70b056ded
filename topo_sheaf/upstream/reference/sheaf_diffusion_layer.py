"""Neural Sheaf Diffusion (NSD) layer."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from topomodelx.base.message_passing import MessagePassing
from topomodelx.utils.scatter import scatter_sum


class BlockMatrix(NamedTuple):
    """Sparse neighborhood matrix whose entries are small square matrices."""

    blocks: torch.Tensor  #: The entries, shape = (n_entries, d, d).
    rows: torch.Tensor  #: The target cell of each entry.
    cols: torch.Tensor  #: The source cell of each entry.
    shape: tuple[int, int]  #: The numbers of target cells and of source cells.

    def transpose(self) -> "BlockMatrix":
        """Swap sources and targets.

        Returns
        -------
        BlockMatrix
            The transposed matrix.
        """
        return BlockMatrix(self.blocks.mT, self.cols, self.rows, self.shape[::-1])

    def normalize(self) -> "BlockMatrix":
        r"""Scale this matrix :math:`M` by the block diagonal :math:`D` of :math:`M^T M`.

        Returns
        -------
        BlockMatrix
            The matrix :math:`M (D + I)^{-1/2}`.
        """
        squares = self.blocks.mT @ self.blocks
        identity = torch.eye(squares.shape[-1]).to(squares)
        root = identity + scatter_sum(squares, self.cols, 0, dim_size=self.shape[1])
        # The Denman-Beavers iteration has finite gradients at repeated eigenvalues,
        # unlike eigh. Each factor of 4 in the largest eigenvalue takes one more step.
        bound = max(root.diagonal(0, 1, 2).sum(1).tolist(), default=1)
        scale = identity
        for _ in range(6 + math.frexp(bound)[1] // 2):
            root, scale = (root + scale.inverse()) / 2, (scale + root.inverse()) / 2
        return self._replace(blocks=self.blocks @ scale[self.cols])


class SheafMessagePassing(MessagePassing):
    r"""Base class of the layers that pass messages along a learned cellular sheaf.

    The restriction map from a node :math:`v` to its edge :math:`e = (v, u)` is built
    from the numbers :math:`\tanh(V [x_v \Vert x_u])`. Orthogonal maps are then scaled
    by a learned gate, one for each edge.

    Parameters
    ----------
    channels : int
        Dimension of features, a multiple of ``stalk_dim + len(fixed)``.
    stalk_dim : int, default=2
        Number of learned stalk dimensions.
    maps : {"orthogonal", "diagonal", "general"}, default="orthogonal"
        Kind of restriction map.
    fixed : sequence of {"low_pass", "high_pass"}, default=()
        Further stalk dimensions, whose Laplacian is the graph's D - A or D + A.
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: str = "orthogonal",
        *,
        fixed: Sequence[str] = (),
    ) -> None:
        super().__init__(aggr_func="sum")
        d, self.n_dims = stalk_dim, stalk_dim + len(fixed)
        sizes = {"orthogonal": d * (d - 1) // 2, "diagonal": d, "general": d * d}
        if maps not in sizes:
            raise ValueError(f"maps must be one of {list(sizes)}, got {maps!r}.")
        if not set(fixed) <= {"low_pass", "high_pass"}:
            raise ValueError(f"fixed must list low_pass or high_pass, got {fixed!r}.")
        if d < 1 or not sizes[maps]:
            raise ValueError(f"stalk_dim={d} is too small for {maps} maps.")
        if channels < 1 or channels % self.n_dims:
            raise ValueError(f"channels={channels} is no multiple of {self.n_dims}.")
        self.channels, self.stalk_dim, self.maps, self.fixed = channels, d, maps, fixed
        self.learner = torch.nn.Linear(2 * channels, sizes[maps], bias=False)
        gated = maps == "orthogonal"
        self.gate = torch.nn.Linear(2 * channels, 1, bias=False) if gated else None

    def reset_parameters(self) -> None:
        """Reset learnable parameters."""
        self.learner.reset_parameters()
        if self.gate is not None:
            self.gate.reset_parameters()

    def restriction_maps(self, numbers: torch.Tensor) -> torch.Tensor:
        """Arrange learned numbers into matrices of the layer's kind.

        Parameters
        ----------
        numbers : torch.Tensor, shape = (n_maps, n_numbers)
            For each map, its diagonal, its rows, or its Householder vectors.

        Returns
        -------
        torch.Tensor, shape = (n_maps, stalk_dim, stalk_dim)
            The restriction maps.
        """
        d = self.stalk_dim
        if self.maps == "diagonal":
            return torch.diag_embed(numbers)
        if self.maps == "general":
            return numbers.unflatten(1, (d, d))
        maps = torch.eye(d).to(numbers).repeat(len(numbers), 1, 1)
        vectors, (rows, cols) = maps.clone(), torch.tril_indices(d, d, -1)
        vectors[:, rows, cols] = numbers
        for vector in F.normalize(vectors, dim=1).split(1, dim=2):
            maps = maps - 2 * maps @ vector @ vector.mT
        return maps

    def coboundary(
        self,
        x_0: torch.Tensor,
        incidence_1: torch.Tensor,
        adjacency_0: torch.Tensor | None = None,
        signed: bool = True,
    ) -> BlockMatrix:
        r"""Learn a sheaf and compute its normalized coboundary :math:`\delta`.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, channels)
            Features on the nodes, from which the maps are learned.
        incidence_1 : torch.sparse, shape = (n_nodes, n_edges)
            Incidence matrix :math:`B_1`, signed or not.
        adjacency_0 : torch.sparse, shape = (n_nodes, n_nodes), optional
            Weights of the edges.
        signed : bool, default=True
            Whether an edge takes the difference of its two ends, or their sum.

        Returns
        -------
        BlockMatrix, shape = (n_edges, n_nodes)
            Entries 2e and 2e + 1 are the ends of edge e. The normalized sheaf
            Laplacian is :math:`\delta^T \delta`.
        """
        n, m = incidence_1.shape
        incidence = incidence_1.to_sparse_coo().t().coalesce()
        edges, nodes = incidence.indices()[:, incidence.values() != 0]
        if len(x_0) != n or (edges.bincount(minlength=m) != 2).any():
            raise ValueError(
                f"incidence_1, of shape {(n, m)}, must have a row for each of the "
                f"{len(x_0)} nodes and two non-zero entries in each column."
            )
        others = nodes.view(m, 2).flip(1).flatten()
        pairs = torch.cat([x_0[nodes], x_0[others]], dim=1)
        maps = self.restriction_maps(self.learner(pairs).tanh())
        if self.gate is not None:
            maps = maps * self.gate(pairs).sigmoid().view(m, 2, 1, 1).prod(1)[edges]

        signs = x_0.new_tensor([-1, 1]).repeat(m)
        maps = F.pad(maps, (0, len(self.fixed), 0, len(self.fixed)))
        for i, name in enumerate(self.fixed, start=self.stalk_dim):
            maps[:, i, i] = 1 if name == "low_pass" else signs
        factors = signs if signed else signs.abs()
        if adjacency_0 is not None:  # Look up A[v, u] without making A dense.
            adjacency = adjacency_0.to_sparse_coo().coalesce()
            rows, cols = adjacency.indices()
            keys = torch.cat([nodes * n + others, rows * n + cols])
            slots = keys.unique(return_inverse=True)[1]
            values = adjacency.values().abs().to(x_0)
            table = scatter_sum(values, slots[2 * m :], 0, dim_size=len(slots))
            weights = table[slots[: 2 * m]].view(m, 2)
            weights = weights.sum(1) / weights.count_nonzero(1).clamp(min=1)
            factors = factors * weights.sqrt()[edges]
        maps = maps * factors[:, None, None]
        return BlockMatrix(maps, edges, nodes, (m, n)).normalize()

    def propagate(self, x: torch.Tensor, neighborhood: BlockMatrix) -> torch.Tensor:
        """Send each stalk through its blocks, and sum the messages on the targets.

        Parameters
        ----------
        x : torch.Tensor, shape = (n_source_cells, channels)
            Features on the source cells, one stalk dimension after the other.
        neighborhood : BlockMatrix, shape = (n_target_cells, n_source_cells)
            Neighborhood matrix.

        Returns
        -------
        torch.Tensor, shape = (n_target_cells, channels)
            Features on the target cells.
        """
        self.target_index_i, self.source_index_j = neighborhood.rows, neighborhood.cols
        stalks = self.message(x)[self.source_index_j].unflatten(1, (self.n_dims, -1))
        x = self.aggregate((neighborhood.blocks @ stalks).flatten(1))
        # The aggregation stops at the last cell that receives a message.
        return F.pad(x, (0, 0, 0, neighborhood.shape[0] - len(x)))


class SheafDiffusionLayer(SheafMessagePassing):
    r"""Layer of Neural Sheaf Diffusion (NSD).

    The layer learns a cellular sheaf from the features on the nodes, and takes one
    step of diffusion with its normalized Laplacian :math:`\Delta`, as proposed in [1]_:

    .. math::
        X \leftarrow (1 + \tanh \varepsilon) X
            - \mathrm{elu}(\Delta (I \otimes W_1) X W_2)

    Parameters
    ----------
    channels : int
        Dimension of features, a multiple of ``stalk_dim + len(fixed)``.
    stalk_dim : int, default=2
        Number of learned stalk dimensions.
    maps : {"orthogonal", "diagonal", "general"}, default="orthogonal"
        Kind of restriction map.
    fixed : sequence of {"low_pass", "high_pass"}, default=()
        Further stalk dimensions, whose Laplacian is the graph's D - A or D + A.
    dropout : float, default=0.0
        Dropout on the features that diffuse.
    map_dropout : float, optional
        Dropout on the features that the maps are learned from, by default `dropout`.

    References
    ----------
    .. [1] Bodnar, Di Giovanni, Chamberlain, Liò, Bronstein. Neural sheaf diffusion: a
        topological perspective on heterophily and oversmoothing in GNNs. NeurIPS 2022.
        https://arxiv.org/abs/2202.04579
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: str = "orthogonal",
        *,
        fixed: Sequence[str] = (),
        dropout: float = 0.0,
        map_dropout: float | None = None,
    ) -> None:
        super().__init__(channels, stalk_dim, maps, fixed=fixed)
        d, f = self.n_dims, channels // self.n_dims
        self.dropout = torch.nn.Dropout(dropout)
        map_dropout = dropout if map_dropout is None else map_dropout
        self.map_dropout = torch.nn.Dropout(map_dropout)
        self.w1 = torch.nn.Parameter(torch.empty(d, d))
        self.w2 = torch.nn.Parameter(torch.empty(f, f))
        self.eps = torch.nn.Parameter(torch.empty(d, 1))
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Reset learnable parameters."""
        super().reset_parameters()
        torch.nn.init.eye_(self.w1)
        torch.nn.init.orthogonal_(self.w2)
        torch.nn.init.zeros_(self.eps)

    def forward(
        self,
        x_0: torch.Tensor,
        incidence_1: torch.Tensor,
        adjacency_0: torch.Tensor | None = None,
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

        Returns
        -------
        torch.Tensor, shape = (n_nodes, channels)
            Output features on the nodes.
        """
        delta = self.coboundary(self.map_dropout(x_0), incidence_1, adjacency_0)
        stalks = x_0.unflatten(1, (self.n_dims, -1))
        z_0 = (self.w1 @ self.dropout(stalks) @ self.w2).flatten(1)
        flow = self.propagate(self.propagate(z_0, delta), delta.transpose())
        return ((1 + self.eps.tanh()) * stalks).flatten(1) - F.elu(flow)
