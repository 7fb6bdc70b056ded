"""PyG's ``(x, edge_index)`` call for layers and models that take a complex's matrices."""

from dataclasses import replace
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn
from torch_geometric.nn import MessagePassing

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.limits import MAX_ENTRIES
from topo_sheaf.interop.layers import resolve, sheaves_of
from topo_sheaf.interop.matrices import Matrices, uses_weights
from topo_sheaf.interop.mixed import MixedNetwork
from topo_sheaf.interop.pyg import masks
from topo_sheaf.interop.pyg.edges import EdgeMerger
from topo_sheaf.interop.pyg.inputs import GraphInputs, checked_attributes, checked_weights
from topo_sheaf.interop.stack import Stack
from topo_sheaf.interop.wiring import Wiring
from topo_sheaf.lifting import MAX_CELLS
from topo_sheaf.linalg.roots import magnitude
from topo_sheaf.nn.edge_features import report_ignored
from topo_sheaf.nn.models.network import Network
from topo_sheaf.nn.resetting import reset_parts

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class EdgeIndexWrapper(MessagePassing):
    """Make a layer or a model a PyG convolution, for ``Sequential``, ``to_hetero`` or explainers.

    The graph is lifted as by `lift`: directed and repeated edges merge, self-loops drop, isolated
    nodes stay, and cliques are filled if the module looks above rank 1. The result is shared
    between wrappers, and kept for as long as `edge_index` lives and its content stays the same.

    What PyG sees as the message along an edge is that edge's weight. So an explainer's mask scales
    the weights, and a mask of 0 on both directions cuts the edge.

    Parameters
    ----------
    module : torch.nn.Module
        A layer or model on nodes, which gets the complex's own unsigned matrices; a `Stack` or a
        `MixedNetwork`; or a layer on higher ranks, which runs as a stack of one.
    wiring : Wiring or str, optional
        The module's arguments, unless the names of its ``forward``'s parameters tell.
    max_rank : int, optional
        The rank to lift to. By default, the highest that the module looks at.
    max_cells : int
        Refuse a graph whose complex would have more cells.

    Examples
    --------
    >>> from topo_sheaf.nn import SheafDiffusionLayer
    >>> conv = EdgeIndexWrapper(SheafDiffusionLayer(8))
    >>> conv(torch.randn(3, 8), torch.tensor([[0, 1], [1, 2]])).shape
    torch.Size([3, 8])
    """

    def __init__(
        self,
        module: nn.Module,
        wiring: Wiring | str | None = None,
        *,
        max_rank: int | None = None,
        max_cells: int = MAX_CELLS,
    ) -> None:
        super().__init__(aggr=None)
        if not isinstance(module, nn.Module):
            raise TypeError(f"module must be a torch.nn.Module, but got {module!r}.")
        self.wiring = None
        if not isinstance(module, Stack | MixedNetwork):
            item = module if wiring is None else (module, wiring)
            _, found = resolve(item, None, {})
            if found is not None and found.reads == found.written == (0,):
                self.wiring = found if isinstance(wiring, Wiring) else replace(found, form="plain")
            else:
                module = Stack([item])
        self.module = module
        stack = self._stack
        wirings = list(filter(None, stack.wirings if stack else [self.wiring]))
        self._takes_weights = any(
            uses_weights(name, each.form) for each in wirings for name in each.names
        )
        self._takes_features = (stack or self.wiring).reads_edge_features  # type: ignore[union-attr]
        needed = max((each.max_rank for each in wirings), default=1)
        self.max_rank, self.max_cells = needed if max_rank is None else max_rank, max_cells
        check_count("max_rank", self.max_rank)
        check_count("max_cells", max_cells, least=0)

    @property
    def _stack(self) -> Stack | None:
        if isinstance(self.module, MixedNetwork):
            return self.module.stack
        return self.module if isinstance(self.module, Stack) else None

    @property
    def in_channels(self) -> int | None:
        """The width of the input, if the module tells it."""
        module = self.module
        return module.encoder.in_features if isinstance(module, Network) else _width(module, "in")

    @property
    def out_channels(self) -> int | None:
        """The width of the output, if the module tells it. TopoBench's wrappers read this."""
        module = self.module
        return module.readout.out_features if isinstance(module, Network) else _width(module, "out")

    def reset_parameters(self) -> None:
        """Draw new weights."""
        reset_parts(self)

    def penalty(self) -> Tensor:
        """Return the module's penalty, or 0 if it has none."""
        return self.module.penalty() if hasattr(self.module, "penalty") else torch.zeros(())  # type: ignore[operator]

    def sheaves(self, x: Tensor, cx: Complex) -> list["Sheaf"]:
        """Return the sheaves that the module learns on a complex, such as ``lift(data)``."""
        return sheaves_of(self.module, x, cx)

    def forward(
        self,
        x: Tensor | tuple[Tensor, Tensor],
        edge_index: Tensor | Complex,
        edge_weight: Tensor | None = None,
        batch: Tensor | None = None,
        edge_attr: Tensor | None = None,
    ) -> Tensor:
        """Run the module on a graph, or on a batch of them.

        Parameters
        ----------
        x : torch.Tensor, shape = (n_nodes, channels), or a pair of them
            The features on the nodes. A pair holds those of the sources and of the targets of a
            bipartite graph: the module runs on both together, and the targets' rows are returned.
        edge_index : torch.Tensor, shape = (2, n_edges), or Complex
            The source and the target of each edge. A complex is used as it is, with its weights.
        edge_weight : torch.Tensor, shape = (n_edges,), optional
            Non-negative weights, which receive gradients. Those of repeated edges add, and two
            directions are averaged.
        batch : torch.Tensor, shape = (n_nodes,), optional
            Each node's graph. Only a module that pools over whole graphs needs it.
        edge_attr : torch.Tensor, shape = (n_edges, edge_channels), optional
            Features, which receive gradients. Those of repeated and opposite edges are averaged.
            A module that reads them also takes them as the third argument, as PyG's layers do.
        """
        if isinstance(edge_index, Complex):
            if edge_weight is not None or batch is not None or edge_attr is not None:
                raise ValueError(
                    "A Complex has its own weights, features and parts: pass it alone."
                )
            return self._run(x, self._matrices(edge_index, x))  # type: ignore[arg-type]
        if self._takes_features and edge_attr is None:
            edge_weight, edge_attr = None, edge_weight
        graph = self._read(x, edge_index, batch)
        matrices = self._matrices(graph.lift(self.max_rank, self.max_cells), graph.x)
        if edge_weight is not None and not self._takes_weights:
            raise ValueError(
                f"{type(self.module).__name__} takes no matrix that holds edge weights, such as "
                "adjacency_0: leave out edge_weight."
            )
        x_1 = None
        if edge_attr is not None:
            edge_attr = checked_attributes(edge_attr, edge_index.shape[1], matrices.dtype)
            x_1 = _merger(matrices, graph.edge_index).attributes(edge_attr)
        if self.explain or self._message_forward_hooks:
            return graph.of_targets(self._run_masked(graph, edge_weight, matrices.with_x_1(x_1)))
        if edge_weight is not None:
            matrices = _weighted(matrices, graph.edge_index, edge_weight)
        return graph.of_targets(self._run(graph.x, matrices.with_x_1(x_1)))

    def message(self, scale: Tensor) -> Tensor:
        """Return the factor on each edge's weight, for PyG's masks and hooks to change."""
        return scale

    def aggregate(self, inputs: Tensor) -> Tensor:
        """Return the sizes of those factors. The wrapped module does the summing."""
        return magnitude(inputs)

    def _read(
        self, x: Tensor | tuple[Tensor, Tensor], edge_index: Tensor, batch: Tensor | None
    ) -> GraphInputs:
        if self.wiring is not None and "batch" not in self.wiring.names:
            batch = None  # Modules that cannot tell graphs apart share one complex.
        if isinstance(x, tuple | list) and (
            batch is not None or getattr(self.module, "pool", None)
        ):
            raise ValueError(
                "A bipartite edge type holds only part of each graph, so nothing can be pooled "
                "over it: leave out batch and pool, and pool the output instead."
            )
        return GraphInputs(x, edge_index, batch)

    def _matrices(self, cx: Complex, x: Tensor) -> Matrices:
        stack, like = self._stack, next(self.module.parameters(), x)
        limits = (stack.signed, stack.max_entries) if stack else (False, MAX_ENTRIES)
        return Matrices.of(cx, like, *limits)

    def _run(self, x: Tensor, matrices: Matrices) -> Tensor:
        if self.wiring is None:
            return self.module(x, matrices)
        if matrices.x_1 is not None and not self._takes_features:
            report_ignored(type(self.module).__name__)
        return self.wiring.call(self.module, {0: x}, matrices)[0]

    def _run_masked(self, graph: GraphInputs, weight: Tensor | None, matrices: Matrices) -> Tensor:
        """Run the module with each edge's weight scaled by PyG's mask or message hooks."""
        x, edge_index = graph.x, graph.edge_index
        if not (self._takes_weights or masks.inner_convs(self.module)):
            raise ValueError(
                f"{type(self.module).__name__} takes no matrix that holds edge weights, so its "
                "edges cannot be masked. Set explain = False on its wrapper to explain the rest."
            )
        if masks.is_graphmask(self):
            mask = masks.graphmask_gates(self, x, edge_index)
        else:
            ones = x.new_ones(edge_index.shape[1], 1)
            # propagate_type: (scale: Tensor)
            mask = self.propagate(edge_index, scale=ones, size=(len(x), len(x)))[:, 0]
        mask, merger = mask.to(matrices.dtype), _merger(matrices, edge_index)
        # Repeated edges share their mask, so that a mask of ones changes nothing.
        masked = unit = matrices.weighted(merger.weights(mask / merger.repeats))
        if weight is not None:
            weight = checked_weights(weight, len(mask), mask.dtype)
            masked = matrices.weighted(merger.weights(weight * mask))
        with masks.masks_redirected(self.module, unit.get("edge_weight")):
            return self._run(x, masked)

    def extra_repr(self) -> str:
        """Give the rank that graphs are lifted to."""
        return f"max_rank={self.max_rank}"

    __repr__ = nn.Module.__repr__  # PyG's would hide the wrapped module.


def _merger(matrices: Matrices, edge_index: Tensor) -> EdgeMerger:
    return matrices.memo("merger", lambda: EdgeMerger(edge_index, matrices.complex))


def _weighted(matrices: Matrices, edge_index: Tensor, weight: Tensor) -> Matrices:
    """Return the matrices with these edge weights. Those of constant weights are kept."""

    def build() -> Matrices:
        checked = checked_weights(weight, edge_index.shape[1], matrices.dtype)
        return matrices.weighted(_merger(matrices, edge_index).weights(checked))

    if isinstance(weight, Tensor) and not weight.requires_grad:
        return matrices.weighted_memo.latest("weights", [weight], build)
    return build()


def _width(module: nn.Module, side: str) -> int | None:
    return getattr(module, f"{side}_channels", getattr(module, "channels", None))
