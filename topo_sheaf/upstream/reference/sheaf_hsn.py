"""Sheaf High Skip Network (Sheaf HSN) model."""

import torch
import torch.nn.functional as F

from topo_sheaf.upstream.reference.sheaf_hsn_layer import SheafHSNLayer


class SheafHSN(torch.nn.Module):
    """Sheaf High Skip Network: an encoder, residual layers and a linear readout.

    Parameters
    ----------
    in_channels : int
        Dimension of input features.
    hidden_channels : int
        Dimension of hidden features, a multiple of `stalk_dim`.
    out_channels : int
        Dimension of output features.
    n_layers : int, default=2
        Number of Sheaf HSN layers.
    stalk_dim : int, default=2
        Dimension of the stalks.
    maps : {"orthogonal", "diagonal", "general"}, default="orthogonal"
        Kind of restriction map.
    dropout, input_dropout : float, default=0.0
        Dropout on the hidden features and on the input features.
    encoder_layers : {1, 2}, default=1
        Number of linear layers in the encoder.
    max_rank : {2, 1}, default=2
        With 1, the layers have no branch through the triangles.
    centred : bool, default=True
        Whether the layers subtract 1/2 from their sigmoids, as dense complexes need.
    """

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: str = "orthogonal",
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        max_rank: int = 2,
        centred: bool = True,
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
            SheafHSNLayer(
                hidden_channels,
                stalk_dim,
                maps,
                max_rank=max_rank,
                centred=centred,
                dropout=dropout if i else 0.0,  # The encoder ends in a dropout.
            )
            for i in range(n_layers)
        )
        self.readout = torch.nn.Linear(hidden_channels, out_channels)

    def forward(
        self,
        x_0: torch.Tensor,
        incidence_1: torch.Tensor,
        adjacency_0: torch.Tensor | None = None,
        incidence_2: torch.Tensor | None = None,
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
        incidence_2 : torch.sparse, shape = (n_edges, n_triangles), optional
            Incidence matrix :math:`B_2`. Without it, the triangles play no part.

        Returns
        -------
        torch.Tensor, shape = (n_nodes, out_channels)
            Logits of the nodes.
        """
        x_0 = self.second(self.dropout(F.elu(self.encoder(self.input_dropout(x_0)))))
        for layer in self.layers:
            x_0 = x_0 + layer(x_0, incidence_1, adjacency_0, incidence_2)
        return self.readout(x_0)
