"""How to build and call each of TopoModelX's layers on hypergraphs.

The hyperedges are the cells of rank 1, so on a graph they are its edges.
"""

import math
from collections.abc import Callable
from functools import partial
from importlib.util import find_spec
from typing import Any

import torch
from torch import Tensor, nn

from topo_sheaf.interop.matrices import Matrices
from topo_sheaf.interop.topomodelx.adapter import Adapter, refused
from topo_sheaf.interop.topomodelx.means import with_means
from topo_sheaf.interop.wiring import Wiring
from topo_sheaf.linalg.sparse import coo_matrix

_wiring = partial(Wiring, "x_0, incidence_1", writes=(0, 1), signed=False)


def _averaging(to_hyperedges: float | None, to_nodes: float | None) -> Wiring:
    prepare = partial(with_means, to_hyperedges=to_hyperedges, to_nodes=to_nodes)
    return _wiring("operator", prepare=prepare)


def _of_convs(*convs: Any) -> Wiring:
    """Wire a layer that has one ``Conv`` up to the hyperedges and one back."""
    return _averaging(*(0 if conv.aggr_norm else None for conv in convs))


def _allset(layer: Any) -> Wiring:
    return _of_convs(layer.vertex2edge.conv, layer.edge2vertex.conv)


def _unigcn(layer: Any) -> Wiring:
    return _of_convs(layer.conv_level1_0_to_1, layer.conv_level2_1_to_0)


def _unisage(layer: Any) -> Wiring:
    return _of_convs(layer.vertex2edge, layer.edge2vertex)


def _hnhn(layer: Any) -> Wiring:
    powers = (layer.beta, layer.alpha) if layer.use_normalized_incidence else (None, None)
    return _averaging(*powers)


def _unigin(layer: Any) -> Wiring:
    return _wiring("normalized", dense=_incidence_entries)


def _incidence_entries(layer: Any, matrices: Matrices) -> int:
    return math.prod(matrices.incidence(1).shape)


def _unigcnii(layer: Any) -> Wiring:
    return _wiring("plain", prepare=_with_singletons, dense=_unigcnii_entries)


def _unigcnii_entries(layer: Any, matrices: Matrices) -> int:
    """A diagonal matrix on the nodes, one on the hyperedges, and their products."""
    n_nodes, n_hyperedges = _covering(matrices)[0].shape
    return (n_nodes + n_hyperedges) ** 2


def _allset_transformer(layer: Any) -> Wiring:
    return _wiring("plain", prepare=_with_singletons)


def _allset_transformer_arguments(channels: int, _: int) -> tuple[int, int, int]:
    if find_spec("torch_scatter") is None:
        raise ModuleNotFoundError(
            "TopoModelX's AllSetTransformerLayer imports torch_scatter, which is not installed. "
            "Run: pip install --no-build-isolation torch-scatter",
            name="torch_scatter",
        )
    return channels, channels, math.gcd(channels, 4)


def _hmpnn(layer: Any) -> Wiring:
    return Wiring("x_0, x_1, incidence_1", "plain", signed=False, prepare=_with_singletons)


def _covering(matrices: Matrices) -> tuple[Tensor, Tensor]:
    """Return the incidence matrix with a new hyperedge for each isolated node, and those nodes."""

    def build() -> tuple[Tensor, Tensor]:
        plain = matrices.unsigned().get("incidence_1", "plain")
        n_nodes, n_hyperedges = plain.shape
        isolated = (plain.indices()[0].bincount(minlength=n_nodes) == 0).nonzero()[:, 0]
        added = n_hyperedges + torch.arange(len(isolated), device=plain.device)
        indices = torch.cat([plain.indices(), torch.stack([isolated, added])], 1)
        ones = plain.values().new_ones(indices.shape[1])
        return coo_matrix(indices, ones, (n_nodes, n_hyperedges + len(added))).coalesce(), isolated

    return matrices.unsigned().memo("covering", build)


def _with_singletons(layer: Any, matrices: Matrices) -> Callable[..., tuple[Tensor, Tensor]]:
    """Run a layer that fails on isolated nodes, with each of them in a hyperedge of its own."""
    covering, isolated = _covering(matrices)

    def run(x_0: Tensor, *others: Tensor) -> tuple[Tensor, Tensor]:
        *x_1, incidence_1 = others
        y_0, y_1 = layer(x_0, *(torch.cat([x, x_0[isolated]]) for x in x_1), covering)
        return y_0, y_1[: incidence_1.shape[1]]

    return run


def _hypergat(layer: Any) -> Wiring:
    return _wiring("normalized", prepare=_with_empty_hyperedges, dense=_hypergat_entries)


def _hypergat_entries(layer: Any, matrices: Matrices) -> int:
    """The gradient of a product with learned sparse values is dense."""
    shape = matrices.incidence(1).shape
    return shape[0] * max(shape)


def _with_empty_hyperedges(layer: Any, _: Matrices) -> Callable[..., tuple[Tensor, Tensor]]:
    """Run HyperGAT, which looks nodes up among the hyperedges and so needs at least as many."""

    def run(x_0: Tensor, incidence_1: Tensor) -> tuple[Tensor, Tensor]:
        shape = len(x_0), max(incidence_1.shape)
        padded = coo_matrix(incidence_1.indices(), incidence_1.values(), shape, coalesced=True)
        y_0, y_1 = layer(x_0, padded)
        return y_0, y_1[: incidence_1.shape[1]]

    return run


def _hypersage(layer: Any) -> Wiring:
    return _wiring("plain", writes=[0], prepare=_by_complex, dense=_incidence_entries)


def _by_complex(layer: Any, matrices: Matrices) -> Callable[..., Tensor]:
    """Run HyperSAGE on each complex by itself, since it divides by the norm of all its rows."""
    covering, _ = _covering(matrices)
    batch = matrices.complex.batch(0)

    def run(x_0: Tensor, _: Tensor) -> Tensor:
        x_0 = x_0 + 1e-8 * (x_0 == 0)  # Its root mean square has no slope at 0.
        outputs = [x_0.new_empty(0, layer.out_channels)]
        for nodes in torch.arange(len(batch), device=batch.device).split(batch.bincount().tolist()):
            if len(nodes):
                rows = covering.index_select(0, nodes).coalesce()
                outputs.append(layer(x_0[nodes], rows.index_select(1, rows.indices()[1].unique())))
        return torch.cat(outputs)

    return run


def _reset_every_part(layer: nn.Module) -> None:
    """Reset each part that holds weights, where the methods of those above them skip it or fail."""
    for part in layer.modules():
        if list(part.parameters(recurse=False)):
            part.reset_parameters()  # type: ignore[operator]


def _in_and_out(channels: int, _: int) -> tuple[int, int]:
    return channels, channels


LAYERS = {
    "allset": Adapter(
        "hypergraph.allset_layer:AllSetLayer",
        _in_and_out,
        _allset,
        {"dropout": 0.0},
        _reset_every_part,
    ),
    "allset_transformer": Adapter(
        "hypergraph.allset_transformer_layer:AllSetTransformerLayer",
        _allset_transformer_arguments,
        _allset_transformer,
        reset=_reset_every_part,
    ),
    "hmpnn": Adapter(
        "hypergraph.hmpnn_layer:HMPNNLayer",
        lambda c, _: (c,),
        _hmpnn,
        # Its default, as a tensor: a float cannot be checked when a model is sized on "meta".
        {"aggr_func": "mean", "updating_dropout": torch.tensor(0.5, device="cpu")},
        _reset_every_part,
    ),
    "hnhn": Adapter("hypergraph.hnhn_layer:HNHNLayer", _in_and_out, _hnhn),
    "hypergat": Adapter("hypergraph.hypergat_layer:HyperGATLayer", _in_and_out, _hypergat),
    "hypersage": Adapter("hypergraph.hypersage_layer:HyperSAGELayer", _in_and_out, _hypersage),
    "unigcn": Adapter("hypergraph.unigcn_layer:UniGCNLayer", _in_and_out, _unigcn),
    "unigcnii": Adapter(
        "hypergraph.unigcnii_layer:UniGCNIILayer",
        _in_and_out,
        _unigcnii,
        {"alpha": 0.5, "beta": 0.5},
    ),
    "unigin": Adapter("hypergraph.unigin_layer:UniGINLayer", lambda c, _: (c,), _unigin),
    "unisage": Adapter(
        "hypergraph.unisage_layer:UniSAGELayer", _in_and_out, _unisage, {"e_aggr": "mean"}
    ),
    "dhgcn": refused(
        "hypergraph.dhgcn_layer:DHGCNLayer",
        "it takes no hyperedges, but clusters the features of all nodes into its own, at random "
        "even in evaluation",
    ),
}
