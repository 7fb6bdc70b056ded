"""What the models of sheaf layers on nodes share."""

import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, TypeVar, cast

from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.graph import Graph
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn._inputs import (
    Edges,
    checked_graph,
)
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.connection import ConnectionLayer
from topo_sheaf.nn.learners.edges import own_copy
from topo_sheaf.nn.models.network import GraphNetwork
from topo_sheaf.nn.options import Maps, taken_by

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf

Init = TypeVar("Init", bound=Callable[..., None])

NSD_POSITIONS = (
    "in_channels", "hidden_channels", "out_channels", "n_layers", "stalk_dim", "maps", "fixed",
    "dropout", "input_dropout", "encoder_layers",
)  # fmt: skip


def called_like_nsd(init: Init) -> Init:
    """Let a model take `NSD`'s place in any call, though its signature lacks some of the options.

    Positions are `NSD`'s, and an option that the model lacks may be given as off.
    """

    @functools.wraps(init)
    def adapted(self: Any, *args: Any, **kwargs: Any) -> None:
        named = dict(zip(NSD_POSITIONS, args, strict=False))
        if len(named) < len(args) or named.keys() & kwargs.keys():
            return init(self, *args, **kwargs)  # Python says what is wrong.
        if self.layer_type is ConnectionLayer:  # A connection is shared in any case.
            kwargs.pop("shared_sheaf", None)
        return init(self, **taken_by(init, named | kwargs))

    return cast(Init, adapted)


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
            if index == 0:  # The encoder has just dropped these features.
                own["map_dropout"] = 0.0
            elif self.shared_sheaf:
                own |= {"maps": "identity", "gate": False}
            own = taken_by(self.layer_type, own)
            self.layers.append(self.layer_type(self.hidden_channels, stalk_dim, **own))
        if self.shared_sheaf and not isinstance(first := self.first_layer(), SheafLayer):
            raise ValueError(
                f"{type(first).__name__} applies no sheaf Laplacian that others could share: "
                "leave out shared_sheaf."
            )
        self.edge_channels = getattr(self.layers[0], "edge_channels", 0)

    def first_layer(self) -> Any:
        """Return the layer that makes the sheaf, if all layers share one."""
        return self.layers[0]

    def shared_source(self, x_0: Tensor, hidden: Tensor) -> Tensor | None:
        """Return the features from which one sheaf is made for all layers, or None if it is not.

        A connection is computed from the model's input `x_0`, which training does not change. A
        shared sheaf is learned from `hidden`, the encoder's output.
        """
        if isinstance(self.first_layer(), ConnectionLayer):
            return x_0
        return hidden if self.shared_sheaf else None

    def hidden_states(
        self, x_0: Tensor, incidence_1: Edges, adjacency_0: Tensor | None = None
    ) -> Iterator[Tensor]:
        """Yield the features after the encoder and after each layer."""
        hidden = self.encode(x_0)
        graph = checked_graph(self, hidden, incidence_1, adjacency_0)
        source = self.shared_source(x_0, hidden)
        shared = None if source is None else self.first_layer().operator(source, graph)
        return self.run_layers(hidden, graph, shared)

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
        graph = checked_graph(self, hidden, cx)
        if (source := self.shared_source(x_0, hidden)) is not None:
            layer = self.first_layer()
            return [layer.as_sheaf(layer.restriction_maps(source, graph), cx)] * len(self.layers)
        layers: list[Any] = list(self.layers)
        states = self.run_layers(hidden, graph, None)
        return [layer.sheaf(x, cx) for layer, x in zip(layers, states, strict=False)]
