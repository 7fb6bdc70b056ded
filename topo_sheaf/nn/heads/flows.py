"""The head that classifies whole edge flows."""

from torch import Tensor, nn


class FlowHead(nn.Sequential):
    """Sum magnitudes over the edges of each flow, normalise them, and apply two linear layers."""

    def __init__(self, channels: int, out_channels: int) -> None:
        hidden, output = nn.Linear(channels, channels), nn.Linear(channels, out_channels)
        super().__init__(nn.LayerNorm(channels), hidden, nn.ELU(), output)

    def forward(self, flows: Tensor, batch: Tensor | None = None) -> Tensor:
        """Return a row of logits for each flow. `batch` numbers the flow of each edge."""
        sizes = flows.abs()
        if batch is None:
            return super().forward(sizes.sum(0, keepdim=True))
        if batch.shape != sizes.shape[:1]:
            raise ValueError(
                f"batch has shape {tuple(batch.shape)}, but expected ({len(sizes)},): "
                "give the number of its flow for each edge."
            )
        totals = sizes.new_zeros(len(batch.bincount()), sizes.shape[1])
        return super().forward(totals.index_add(0, batch, sizes))
