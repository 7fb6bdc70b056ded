"""The heads for edge flows. Each gives the same answer however the edges are oriented."""

from collections.abc import Mapping

from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.nn.ranks import key


class FlowHead(nn.Sequential):
    """A prediction for each whole flow, from sums over its edges.

    It adds up magnitudes, which are the same for a flow and its reverse. Given reference flows, it
    also adds up products with those, which change sign when the flow is reversed.
    """

    def __init__(self, channels: int, out_channels: int, reference_channels: int = 0) -> None:
        check_count("reference_channels", reference_channels, least=0)
        hidden, output = nn.Linear(channels, channels), nn.Linear(channels, out_channels)
        super().__init__(nn.LayerNorm(channels), hidden, nn.ELU(), output)
        self.reference_channels = reference_channels
        if reference_channels:
            self.reference = nn.Linear(reference_channels, channels, bias=False)

    def forward(
        self, flows: Tensor, batch: Tensor | None = None, reference: Tensor | None = None
    ) -> Tensor:
        """Return a row of logits for each flow. `FlowClassifier.forward` describes the inputs."""
        return self[3](self.embed(flows, batch, reference))

    def embed(
        self, flows: Tensor, batch: Tensor | None = None, reference: Tensor | None = None
    ) -> Tensor:
        """Return what the last linear layer reads, with a row for each flow."""
        norm, hidden, activation = list(self)[:3]
        self._check(flows, batch, reference)
        totals = hidden(norm(_sum_by_flow(flows.abs(), batch)))
        if reference is not None:
            products = flows * self.reference(reference.to(self.reference.weight.dtype))
            totals = totals + _sum_by_flow(products, batch).asinh()  # Large sums are compressed.
        return activation(totals)

    def _check(self, flows: Tensor, batch: Tensor | None, reference: Tensor | None) -> None:
        if batch is not None and batch.shape != flows.shape[:1]:
            raise ValueError(
                f"batch has shape {tuple(batch.shape)}, but expected ({len(flows)},): "
                "give the number of its flow for each edge."
            )
        expected = (flows.shape[-2], self.reference_channels) if self.reference_channels else None
        if (given := None if reference is None else tuple(reference.shape)) != expected:
            raise ValueError(
                f"The reference flows have shape {given}, but the model expects {expected}. Build "
                f"it with reference_channels={given[-1] if given else 0}."
            )


def _sum_by_flow(values: Tensor, batch: Tensor | None) -> Tensor:
    """Add up each flow's edges. `batch` numbers the flow of each entry along the first axis."""
    if batch is None:
        return values.sum(-2).view(-1, values.shape[-1])
    values = values.sum(1) if values.ndim == 3 else values
    return values.new_zeros(len(batch.bincount()), values.shape[1]).index_add(0, batch, values)


class FlowFillingHead(nn.Module):
    """The flow on single edges: a weighted sum of given estimates, plus a learned correction.

    The weights depend on the magnitudes of the hidden features. Before training, the result is the
    first estimate.
    """

    def __init__(self, channels: int, n_estimates: int) -> None:
        super().__init__()
        self.correction = nn.Linear(channels, 1, bias=False)
        self.hidden = nn.Linear(channels, channels)
        self.weights = nn.Linear(channels, n_estimates)
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start again from the first estimate."""
        self.hidden.reset_parameters()
        for parameter in (self.correction.weight, *self.weights.parameters()):
            nn.init.zeros_(parameter)
        nn.init.ones_(self.weights.bias[:1])

    def embed(
        self, features: Mapping[str, Tensor], cx: Complex, rows: Tensor, *_: Tensor
    ) -> Tensor:
        """Return the hidden flow at each of `rows`, which count the edges of all the signals."""
        return features[key(1)].flatten(0, -2).index_select(0, rows)

    def forward(
        self,
        features: Mapping[str, Tensor],
        cx: Complex,
        rows: Tensor,
        estimates: Tensor,
        unit: Tensor,
    ) -> Tensor:
        """Return ``(n_rows, 1)`` flows, given ``(n_rows, n_estimates)`` multiples of `unit`."""
        hidden = self.embed(features, cx, rows)
        weights = self.weights(nn.functional.elu(self.hidden(hidden.abs())))
        mixed = (weights * estimates.to(weights)).sum(1, keepdim=True)
        return (mixed + self.correction(hidden)) * unit.to(weights)
