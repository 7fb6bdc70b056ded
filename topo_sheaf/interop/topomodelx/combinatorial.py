"""How to build and call TopoModelX's layer on combinatorial complexes."""

from typing import Any

from topo_sheaf.interop.matrices import Matrices
from topo_sheaf.interop.topomodelx.adapter import Adapter, on_device
from topo_sheaf.interop.wiring import Wiring


def _hmc(layer: Any) -> Wiring:
    arguments = "x_0, x_1, x_2, adjacency_0, adjacency_1, coadjacency_2, incidence_1, incidence_2"
    # Its attention weights already sum to 1 over each neighbourhood.
    return Wiring(arguments, "plain", signed=False, prepare=on_device, dense=_hmc_entries)


def _hmc_entries(layer: Any, matrices: Matrices) -> int:
    """An identity on each rank, and the gradients of the attention between ranks."""
    n_0, n_1, n_2 = map(matrices.complex.structure.count, range(3))
    return n_0**2 + n_1**2 + n_2**2 + n_1 * (n_0 + n_2)


LAYERS = {
    "hmc": Adapter(
        "combinatorial.hmc_layer:HMCLayer",
        lambda c, _: ([c] * 3, [c] * 3, [c] * 3),
        _hmc,
        # As in TopoModelX's HMC model. Without the softmax, it divides by sums that can be 0.
        {
            "negative_slope": 0.2,
            "softmax_attention": True,
            "update_func_attention": "relu",
            "update_func_aggregation": "relu",
        },
    ),
}
