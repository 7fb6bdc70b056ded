"""How to build and call each of TopoModelX's simplicial layers."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from topo_sheaf.interop.matrices import Form, Matrices
from topo_sheaf.interop.topomodelx.adapter import Adapter, on_device, refused
from topo_sheaf.interop.wiring import Wiring, by_rank
from topo_sheaf.linalg.operator import Operator

#: SAN's harmonic projector is approximated by (I - STEP * L) ** ORDER, where ‖L‖ ≤ 2.
HARMONIC_STEP, HARMONIC_ORDER = 0.5, 5


def _hsn(layer: Any) -> Wiring:
    return Wiring("x_0, incidence_1, adjacency_0", "operator", signed=False)


def _sccn(layer: Any) -> Wiring:
    ranks = range(layer.max_rank + 1)
    # Its paper's neighbourhoods, up and down with self-loops, are where the Laplacian is non-zero.
    arguments = by_rank("x", ranks), by_rank("incidence", ranks[1:]), by_rank("laplacian", ranks)
    return Wiring(arguments, "operator")


def _scn2(layer: Any) -> Wiring:
    return Wiring("x_0, x_1, x_2, laplacian_0, laplacian_1, laplacian_2", "operator")


def _scconv(layer: Any) -> Wiring:
    incidences = "incidence_1.T, incidence_1, incidence_2.T, incidence_2"
    laplacians = "laplacian_up_0, laplacian_up_1, laplacian_down_1, laplacian_down_2"
    return Wiring(f"x_0, x_1, x_2, {incidences}, {laplacians}", "operator")


def _scone(layer: Any) -> Wiring:
    if any(map(_looks_unset, layer.parameters())):
        layer.reset_parameters()
    return Wiring("x_1, incidence_1, incidence_2", "operator")


def _looks_unset(weight: Tensor) -> bool:
    """Tell whether a weight that was never written to holds what raw memory tends to hold."""
    if weight._version:
        return False
    size = weight.detach().double().abs()
    return not (size.any() and ((size == 0) | ((size > 1e-30) & (size < 1e6))).all())


def _san(layer: Any) -> Wiring:
    arguments = "x_1, laplacian_up_1, laplacian_down_1"
    return Wiring(arguments, prepare=_with_projector, dense=_san_entries)


class _HarmonicProjector(Operator):
    """Nearly the projector onto the kernel of a Laplacian, applied as a polynomial in it."""

    def __init__(self, laplacian: Operator) -> None:
        self.laplacian, self.cells, self.block = laplacian, laplacian.cells, laplacian.block

    @property
    def T(self) -> Operator:
        return self

    def multiply(self, x: Tensor) -> Tensor:
        for _ in range(HARMONIC_ORDER):
            x = x - HARMONIC_STEP * self.laplacian.multiply(x)
        return x

    def to_sparse(self) -> Tensor:
        matrix = self.laplacian.to_sparse()
        return self.multiply(torch.eye(len(matrix)).to(matrix.values())).to_sparse()


def _with_projector(layer: Any, matrices: Matrices) -> Callable[..., Tensor]:
    projector = _HarmonicProjector(matrices.get("laplacian_1", "operator"))

    def run(x: Tensor, *laplacians: Tensor) -> Tensor:
        with torch.autocast(x.device.type, enabled=False):  # Sparse softmax refuses half precision.
            return layer(x.to(matrices.dtype), *laplacians, projector)

    return run


def _san_entries(layer: Any, matrices: Matrices) -> int:
    """Two attention matrices, each raised to `n_filters` powers, which are then stacked."""
    return 4 * layer.n_filters * matrices.complex.structure.count(1) ** 2


def _scnn(layer: Any) -> Wiring:
    return _polynomial(layer, "x_1, laplacian_down_1, laplacian_up_1", ranks=(1,))


def _sccnn(layer: Any) -> Wiring:
    top = ["laplacian_down_2", "laplacian_up_2"] if layer.sc_order > 2 else ["laplacian_2"]
    laplacians = ["laplacian_0", "laplacian_down_1", "laplacian_up_1", *top]
    arguments = ["x_0", "x_1", "x_2"], laplacians, ["incidence_1", "incidence_2"]
    return _polynomial(layer, arguments, ranks=(0, 1, 2))


def _polynomial(layer: Any, arguments: Any, ranks: tuple[int, ...]) -> Wiring:
    """Wire SCNN or SCCNN, which make dense identities of the default dtype and device."""
    form: Form = "normalized" if layer.aggr_norm else "operator"
    return Wiring(arguments, form, prepare=on_device, dense=partial(_identity_entries, ranks))


def _identity_entries(ranks: tuple[int, ...], layer: Any, matrices: Matrices) -> int:
    return (1 + layer.aggr_norm) * sum(
        matrices.complex.structure.count(rank) ** 2 for rank in ranks
    )


def _sca_cmps(layer: Any) -> Wiring:
    if layer.dim < 2:
        raise ValueError(f"SCACMPSLayer does nothing with complex_dim={layer.dim}: give 2 or more.")
    if layer.att:
        raise ValueError(
            "SCACMPSLayer cannot be stacked with att=True: its attention looks up cells of one "
            "rank among the features of the rank below. Build it with att=False."
        )
    ranks = range(1, layer.dim)
    arguments = (
        [f"x_{rank}" for rank in range(layer.dim)],
        [f"laplacian_down_{rank}" for rank in ranks],
        [f"incidence_{rank}.T" for rank in ranks],
    )
    return Wiring(arguments, "operator", writes=ranks, prepare=_by_complex)


def _by_complex(layer: Any, matrices: Matrices) -> Callable[..., list[Tensor]]:
    """Run SCACMPS with its gate, sigmoid(x · relu(Σ x)), summed over each complex on its own.

    The layer's own gate sums over a whole batch, fails on an empty rank, and overflows to a NaN
    gradient on a large one.
    """
    cx = matrices.complex
    ranks = (rank for rank in range(1, layer.dim) for _ in ("within", "from below"))

    def gate(x: Tensor) -> Tensor:
        batch = cx.batch(next(ranks))
        totals = x.new_zeros(len(cx.part_sizes), x.shape[1]).index_add(0, batch, x)
        return x * (totals.relu()[batch] * x).sum(1, keepdim=True).sigmoid()

    gated = copy.copy(layer)  # It shares the weights, and leaves the user's layer as it was.
    gated.intra_aggr = gate
    return lambda *arguments: gated(*arguments)[1:]


LAYERS = {
    "topomodelx_hsn": Adapter("simplicial.hsn_layer:HSNLayer", lambda c, _: (c,), _hsn),
    "sccn": Adapter("simplicial.sccn_layer:SCCNLayer", lambda c, top: (c, top), _sccn),
    "scn2": Adapter("simplicial.scn2_layer:SCN2Layer", lambda c, _: (c, c, c), _scn2),
    "scconv": Adapter("simplicial.scconv_layer:SCConvLayer", lambda c, _: (c, c, c), _scconv),
    "scone": Adapter("simplicial.scone_layer:SCoNeLayer", lambda c, _: (c, c), _scone),
    "san": Adapter("simplicial.san_layer:SANLayer", lambda c, _: (c, c), _san),
    "scnn": Adapter("simplicial.scnn_layer:SCNNLayer", lambda c, _: (c, c, 2, 2), _scnn),
    "sccnn": Adapter(
        "simplicial.sccnn_layer:SCCNNLayer",
        lambda c, top: ((c,) * 3, (c,) * 3, 2, max(top, 2)),
        _sccnn,
    ),
    "sca_cmps": Adapter(
        "simplicial.sca_cmps_layer:SCACMPSLayer",
        lambda c, top: ([c] * (top + 1), top + 1),
        _sca_cmps,
    ),
    "dist2cycle": refused(
        "simplicial.dist2cycle_layer:Dist2CycleLayer",
        "it ignores the features that it is given, and its width must equal the number of edges "
        "of one complex",
    ),
}
