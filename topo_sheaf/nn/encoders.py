"""Encoders: from a model's input to its hidden features."""

import torch
from torch import Tensor, nn

from topo_sheaf.linalg.cache import is_cacheable
from topo_sheaf.linalg.sparse import SPARSE_DENSITY
from topo_sheaf.linalg.stored import Entries, entries_of
from topo_sheaf.nn._inputs import check_features, dense
from topo_sheaf.nn.dropout import dropout
from topo_sheaf.nn.ranks import ByRank

_WIDE = 128
"""Dense features this wide are multiplied as sparse, if they are mostly zeros."""


def sparse_linear(linear: nn.Linear, x: Tensor, input_dropout: float) -> Tensor:
    """Return ``linear(dropout(x))``, keeping sparse features, such as bags of words, sparse."""
    entries = _sparse_entries(x)
    if entries is None:
        return linear(dropout(x, input_dropout))
    if input_dropout:
        features = entries.operator(dropout(entries.values(x), input_dropout))
    else:
        features = entries.from_values(x, "operator", entries.operator)
    return features @ linear.weight.T + linear.bias


def _sparse_entries(x: Tensor) -> Entries | None:
    """Return the entries of `x` if it is sparse, in layout or in fact."""
    if x.layout != torch.strided:
        return entries_of(x)
    if is_cacheable(x) and x.shape[1] >= _WIDE:
        sample = x[:: len(x) // 32 + 1]
        if sample.count_nonzero() <= SPARSE_DENSITY * sample.numel():
            return entries_of(x)
    return None


class RankEncoders(nn.ModuleDict):
    """A linear layer for each rank that has features, under that rank's key."""

    def forward(self, features: ByRank) -> dict[str, Tensor]:
        """Check each rank's input, and turn it into hidden features."""
        hidden = {}
        for name, linear in self.items():
            weight: Tensor = linear.weight  # type: ignore[assignment]
            x = check_features(features[name], weight.shape[1], weight, f"features[{name!r}]")
            hidden[name] = linear(dense(x))
        return hidden
