"""What the models on node features share: an encoder before the layers, and a head after them."""

from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from torch import Tensor, nn
from torch.nn.functional import elu

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.nn._inputs import Edges, check_features
from topo_sheaf.nn.dropout import check_probability, dropout
from topo_sheaf.nn.encoders import sparse_linear
from topo_sheaf.nn.ranks import key
from topo_sheaf.nn.resetting import reset_parts


class Network(nn.Module):
    """Base class of the models. A subclass fills `layers` and runs them after `encode`.

    The encoder is input dropout, a linear layer, elu, dropout and, optionally, a second linear
    layer. Sparse features, such as bags of words, stay sparse through the first two.

    Parameters
    ----------
    in_channels : int
        The width of the input.
    hidden_channels : int
        The width of the layers: a multiple of the number of stalk dimensions, if there are any.
    out_channels : int
        The width of the output.
    dropout : float
        The dropout on hidden features.
    input_dropout : float
        The dropout on the input features.
    encoder_layers : {1, 2}
        The number of linear layers in the encoder.

    Attributes
    ----------
    ranks : sequence of int
        The ranks on which the model has hidden features.
    edge_channels : int
        The width of the features on the edges that the model reads, or 0 if it reads none.
    """

    accepts_sparse = True
    ranks: Sequence[int] = (0,)
    edge_channels = 0

    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
    ) -> None:
        super().__init__()
        check_count("in_channels", in_channels)
        check_count("hidden_channels", hidden_channels)
        check_count("out_channels", out_channels)
        check_probability("dropout", dropout)
        check_probability("input_dropout", input_dropout)
        check_option("encoder_layers", encoder_layers, (1, 2))
        self.hidden_channels = hidden_channels
        self.dropout, self.input_dropout = dropout, input_dropout
        self.encoder = nn.Linear(in_channels, hidden_channels)
        self.second = nn.Linear(hidden_channels, hidden_channels) if encoder_layers == 2 else None
        self.layers = nn.ModuleList()
        self.readout = nn.Linear(hidden_channels, out_channels)

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def encode(self, x_0: Tensor) -> Tensor:
        """Turn ``(n_nodes, in_channels)`` features, sparse or dense, into hidden ones."""
        x_0 = check_features(x_0, self.encoder.in_features, self.encoder.weight)
        hidden = sparse_linear(self.encoder, x_0, self.input_dropout if self.training else 0.0)
        hidden = dropout(elu(hidden), self.dropout, self.training)
        return hidden if self.second is None else self.second(hidden)

    def embed(self, x_0: Tensor, cx: Complex) -> dict[str, Tensor]:
        """Return the hidden features after the last layer, which a head turns into predictions.

        Each of `ranks` has ``(n_cells, hidden_channels)`` features, keyed ``"rank_0"`` and so on.
        """
        states: Any = self.hidden_states
        return {key(0): deque(states(x_0, cx), maxlen=1)[0]}

    def decode(self, states: Iterable[Tensor]) -> Tensor:
        """Read logits from the last of `states`, keeping none of the others alive."""
        return self.readout(deque(states, maxlen=1)[0])


class GraphNetwork(Network):
    """Base class of the models that read only a graph. A subclass writes `hidden_states`."""

    def hidden_states(
        self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Yield the features after the encoder and after each layer."""
        raise NotImplementedError(f"{type(self).__name__} must define hidden_states.")

    def forward(self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None) -> Tensor:
        """Return the logits of every node, of shape ``(n_nodes, out_channels)``.

        Parameters
        ----------
        x_0 : torch.Tensor, shape = (n_nodes, in_channels)
            The features on the nodes, sparse or dense.
        incidence_1 : Complex, or torch.Tensor of shape (n_nodes, n_edges)
            The complex, or its incidence matrix: signed or not, in any sparse layout or dense.
        adjacency_0 : torch.Tensor, shape = (n_nodes, n_nodes), optional
            The weights of the edges of an incidence matrix.
        """
        return self.decode(self.hidden_states(x_0, incidence_1, adjacency_0))
