"""What every model shares: an encoder before its layers and a linear read-out after them."""

from collections import deque
from collections.abc import Iterable

import torch
from torch import Tensor, nn
from torch.nn.functional import elu

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.linalg.cache import is_cacheable
from topo_sheaf.linalg.sparse import SPARSE_DENSITY
from topo_sheaf.linalg.stored import Entries, entries_of
from topo_sheaf.nn._inputs import check_features
from topo_sheaf.nn.dropout import check_probability, dropout
from topo_sheaf.nn.resetting import reset_parts

_WIDE = 128
"""Dense features this wide are multiplied as sparse, if they are mostly zeros."""


class Network(nn.Module):
    """Base class of the models. A subclass fills `layers` and runs them after `encode`.

    The encoder is input dropout, a linear layer, elu, dropout and, optionally, a second linear
    layer. Sparse features, such as bags of words, stay sparse through the first two.

    Parameters
    ----------
    in_channels, hidden_channels, out_channels : int
        The widths of the input, of the layers and of the output.
    dropout, input_dropout : float
        The dropout on hidden features and on the input.
    encoder_layers : {1, 2}
        The number of linear layers in the encoder.
    """

    accepts_sparse = True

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
        entries = _sparse_entries(x_0)
        if entries is None:
            hidden = self.encoder(dropout(x_0, self.input_dropout, self.training))
        else:
            if self.training and self.input_dropout:
                features = entries.operator(dropout(entries.values(x_0), self.input_dropout))
            else:
                features = entries.from_values(x_0, "operator", entries.operator)
            hidden = features @ self.encoder.weight.T + self.encoder.bias
        hidden = dropout(elu(hidden), self.dropout, self.training)
        return hidden if self.second is None else self.second(hidden)

    def decode(self, states: Iterable[Tensor]) -> Tensor:
        """Read logits from the last of `states`, keeping none of the others alive."""
        return self.readout(deque(states, maxlen=1)[0])


def _sparse_entries(x: Tensor) -> Entries | None:
    """Return the entries of `x` if it is sparse, in layout or in fact."""
    if x.layout != torch.strided:
        return entries_of(x)
    if is_cacheable(x) and x.shape[1] >= _WIDE:
        sample = x[:: len(x) // 32 + 1]
        if sample.count_nonzero() <= SPARSE_DENSITY * sample.numel():
            return entries_of(x)
    return None
