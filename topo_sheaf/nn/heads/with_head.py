"""Any model under another head than its own read-out."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from topo_sheaf.core.complex import Complex
from topo_sheaf.nn.resetting import reset_parts

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class WithHead(nn.Module):
    """A model whose hidden features go to `head`, for predictions on other things than nodes.

    Parameters
    ----------
    model : torch.nn.Module
        Has ``embed(x_0, cx)``, which returns features by rank. Its own read-out is not used.
    head : torch.nn.Module
        Called as ``head(features, cx, *extra)``, where `extra` follows `cx` in this model's call.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> model = WithHead(ts.nn.NSD(5, 8, 1), ts.nn.CellHead(8, 3, rank=1))
    >>> model(torch.randn(4, 5), ts.lift(nx.complete_graph(4))).shape
    torch.Size([6, 3])
    """

    def __init__(self, model: Any, head: nn.Module) -> None:
        super().__init__()
        self.model, self.head = model, head
        self.accepts_sparse = getattr(model, "accepts_sparse", False)
        self.ranks: Sequence[int] = getattr(model, "ranks", (0,))

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def structure(self, cx: Complex) -> tuple[Complex]:
        """Return the argument that follows the features: the complex itself."""
        return (cx,)

    def embed(self, x_0: Tensor, cx: Complex) -> dict[str, Tensor]:
        """Return the hidden features that the head reads, keyed ``"rank_0"`` and so on."""
        return self.model.embed(x_0, cx)

    def forward(self, x_0: Tensor, cx: Complex, *extra: Tensor) -> Tensor:
        """Return the head's outputs, with a row for each example."""
        return self.head(self.embed(x_0, cx), cx, *extra)

    def penalty(self) -> Tensor | float:
        """Return the model's term for the training loss, or 0."""
        return self.model.penalty() if hasattr(self.model, "penalty") else 0.0

    def sheaves(self, x_0: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf of each of the model's layers."""
        return self.model.sheaves(x_0, cx)
