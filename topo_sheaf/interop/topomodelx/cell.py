"""How to build and call each of TopoModelX's layers on cell complexes."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from topo_sheaf.interop.matrices import Matrices
from topo_sheaf.interop.topomodelx.adapter import Adapter
from topo_sheaf.interop.wiring import Wiring
from topo_sheaf.linalg.sparse import coo_matrix


def _ccxn(layer: Any) -> Wiring:
    arguments = "x_0, x_1, adjacency_0, incidence_2.T, x_2"
    if layer.conv_0_to_0.att:
        return Wiring(arguments, dense=_attention_entries)
    return Wiring(arguments, "operator")


def _attention_entries(layer: Any, matrices: Matrices) -> int:
    """The gradient of a product with learned sparse values is dense."""
    n_nodes, n_edges, n_faces = map(matrices.complex.structure.count, range(3))
    return n_nodes**2 + n_edges * n_faces


def _cwn(layer: Any) -> Wiring:
    # The parameter that it calls adjacency_0 multiplies the features of the edges.
    arguments = "x_0, x_1, x_2, adjacency_1, incidence_2, incidence_1.T"
    convs = layer.conv_1_to_1, layer.conv_0_to_1
    only_multiplies = all(type(conv).__name__.startswith("_CWNDefault") for conv in convs)
    return Wiring(arguments, "operator" if only_multiplies else "normalized", writes=[1])


def _can(layer: Any) -> Wiring:
    if not layer.upper_att.add_self_loops:
        raise ValueError(
            "CANLayer cannot be stacked with add_self_loops=False: it returns too few rows when "
            "the last edge has no neighbour. Build it with add_self_loops=True."
        )
    return Wiring("x_1, laplacian_down_1, laplacian_up_1", signed=False, prepare=_with_loops)


def _with_loops(layer: Any, matrices: Matrices) -> Callable[..., Tensor]:
    """Run CAN with the self-loops of its upper neighbourhood already in place.

    The layer skips an empty neighbourhood before it adds them, so a complex without faces would
    give one result alone and another in a batch.
    """

    def looped(matrix: Tensor) -> Tensor:
        edges = torch.arange(len(matrix), device=matrix.device)
        ones = torch.ones_like(edges, dtype=matrix.dtype)
        return (matrix + coo_matrix(edges.repeat(2, 1), ones, matrix.shape)).coalesce()

    return lambda x_1, down, up: layer(x_1, down, matrices.memo("looped", lambda: looped(up)))


LAYERS = {
    "can": Adapter("cell.can_layer:CANLayer", lambda c, _: (c, c), _can),
    "ccxn": Adapter("cell.ccxn_layer:CCXNLayer", lambda c, _: (c, c, c), _ccxn),
    "cwn": Adapter("cell.cwn_layer:CWNLayer", lambda c, _: (c, c, c, c), _cwn),
}
