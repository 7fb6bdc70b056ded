"""What the models of sheaf layers on nodes share."""

from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any

from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.graph import Graph
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn._inputs import (
    Edges,
    checked_graph,
)
from topo_sheaf.nn.learners.edges import own_copy
from topo_sheaf.nn.models.network import GraphNetwork
from topo_sheaf.nn.options import Maps

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class SheafNetwork(GraphNetwork):
    """Base class of `NSD` and its relatives, which differ in their `layer_type`.

    Parameters
    ----------
    n_layers : int
        The number of layers.
    shared_sheaf : bool
        Whether the first layer's sheaf serves all layers, or each learns its own.
    """

    layer_type: Callable[..., nn.Module]
    shared_sheaf = False

    def add_layers(self, n_layers: int, stalk_dim: int, maps: Maps, **settings: Any) -> None:
        """Build the layers from the same settings. Only the first learns a shared sheaf."""
        check_count("n_layers", n_layers)
        for index in range(n_layers):
            own = {"maps": maps, "dropout": self.dropout, **settings}
            if "learner" in own:
                own["learner"] = own_copy(own["learner"])
            if index == 0 and "map_dropout" in own:  # The encoder has just dropped these features.
                own["map_dropout"] = 0.0
            elif index > 0 and self.shared_sheaf:
                own |= {"maps": "identity", "gate": False}
            self.layers.append(self.layer_type(self.hidden_channels, stalk_dim, **own))

    def shared_source(self, x_0: Tensor, hidden: Tensor) -> tuple[Any, Tensor] | None:
        """Return the layer whose sheaf serves all, and the features that it makes the sheaf from.

        `x_0` is the model's input, and `hidden` the encoder's output. None means no sharing.
        """
        return (self.layers[0], hidden) if self.shared_sheaf else None

    def hidden_states(
        self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Yield the features after the encoder and after each layer."""
        hidden = self.encode(x_0)
        graph, source = (
            checked_graph(hidden, incidence_1, adjacency_0),
            self.shared_source(x_0, hidden),
        )
        return self.run_layers(hidden, graph, source and source[0].operator(source[1], graph))

    def run_layers(self, x_0: Tensor, graph: Graph, sheaf: Operator | None) -> Iterator[Tensor]:
        """Yield `x_0` and the features after each layer, given the Laplacian if they share one."""
        shared = {} if sheaf is None else {"sheaf": sheaf}
        yield x_0
        for layer in self.layers:
            x_0 = layer(x_0, graph, **shared)
            yield x_0

    def sheaves(self, x_0: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaf that each layer diffuses along. Call `eval` first to stop dropout."""
        check_complex(cx)
        hidden = self.encode(x_0)
        graph = checked_graph(hidden, cx)
        if source := self.shared_source(x_0, hidden):
            layer, features = source
            return [layer.as_sheaf(layer.restriction_maps(features, graph), cx)] * len(self.layers)
        layers: list[Any] = list(self.layers)
        states = self.run_layers(hidden, graph, None)
        return [layer.sheaf(x, cx) for layer, x in zip(layers, states, strict=False)]
