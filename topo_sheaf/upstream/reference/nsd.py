"""Neural Sheaf Diffusion (NSD) model."""

from collections.abc import Sequence

import torch
import torch.nn.functional as F

from topo_sheaf.upstream.reference.sheaf_diffusion_layer import SheafDiffusionLayer


class NSD(torch.nn.Module):
    """Neural Sheaf Diffusion: an encoder, diffusion layers and a linear readout.

    Parameters
    ----------
    in_channels : int
        Dimension of input features.
    hidden_channels : int
        Dimension of hidden features, a multiple of ``stalk_dim + len(fixed)``.
    out_channels : int
        Dimension of output features.
    n_layers : int, default=2
        Number of diffusion layers.
    stalk_dim : int, default=2
        Number of learned stalk dimensions.
    maps : {"orthogonal", "diagonal", "general"}, default="orthogonal"
        Kind of restriction map.
    fixed : sequence of {"low_pass", "high_pass"}, default=()
        Further stalk dimensions, whose Laplacian is the graph's D - A or D + A.
    dropout, input_dropout : float, default=0.0
        Dropout on the hidden features and on the input features.
    encoder_layers : {1, 2}, default=1
        Number of linear layers in the encoder.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: str = "orthogonal",
        fixed: Sequence[str] = (),
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
    ) -> None:
        super().__init__()
        if encoder_layers not in (1, 2):
            raise ValueError(f"encoder_layers must be 1 or 2, got {encoder_layers!r}.")
        self.input_dropout = torch.nn.Dropout(input_dropout)
        self.encoder = torch.nn.Linear(in_channels, hidden_channels)
        self.dropout = torch.nn.Dropout(dropout)
        self.second: torch.nn.Module = torch.nn.Identity()
        if encoder_layers == 2:
            self.second = torch.nn.Linear(hidden_channels, hidden_channels)
        self.layers = torch.nn.ModuleList(
            SheafDiffusionLayer(
                hidden_channels,
                stalk_dim,
                maps,
                fixed=fixed,
                dropout=dropout,
                map_dropout=dropout if i else 0.0,  # The encoder ends in a dropout.
            )
            for i in range(n_layers)
        )
        self.readout = torch.nn.Linear(hidden_channels, out_channels)

    def forward(
        self,
        x_0: torch.Tensor,
        incidence_1: torch.Tensor,
        adjacency_0: torch.Tensor | None = None,
    ) -> torch.Tensor:
        """Forward computation.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, in_channels)
            Input features on the nodes.
        incidence_1 : torch.sparse, shape = (n_nodes, n_edges)
            Incidence matrix :math:`B_1`, signed or not.
        adjacency_0 : torch.sparse, shape = (n_nodes, n_nodes), optional
            Weights of the edges.

        Returns
        -------
        torch.Tensor, shape = (n_nodes, out_channels)
            Logits of the nodes.
        """
        x_0 = self.second(self.dropout(F.elu(self.encoder(self.input_dropout(x_0)))))
        for layer in self.layers:
            x_0 = layer(x_0, incidence_1, adjacency_0)
        return self.readout(x_0)
