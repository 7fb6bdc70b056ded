import copy
import sys
from pathlib import Path

import networkx as nx
import pytest
import topomodelx.nn
import torch
from topomodelx.nn.simplicial.dist2cycle_layer import Dist2CycleLayer
from topomodelx.nn.simplicial.hsn_layer import HSNLayer as UpstreamHSN
from topomodelx.nn.simplicial.sca_cmps_layer import SCACMPSLayer
from topomodelx.nn.simplicial.sccnn_layer import SCCNNLayer
from topomodelx.nn.simplicial.scnn_layer import SCNNLayer
from topomodelx.nn.simplicial.scone_layer import SCoNeLayer
from torch.testing import assert_close

import topo_sheaf as ts
from tests.interop.by_hand import (
    ON_CELLS,
    ON_HYPERGRAPHS,
    ON_SIMPLICES,
    hsn,
    sccnn,
    train_beside_by_hand,
)
from tests.interop.complexes import REFUSED, cell_complex, mixed_complex
from topo_sheaf.interop import Stack
from topo_sheaf.interop.topomodelx import LAYERS


def test_every_layer_of_topomodelx_is_known_and_called_by_hand():
    files = Path(topomodelx.nn.__file__).parent.glob("*/*_layer.py")
    known = {each.path.partition(":")[0] for each in LAYERS.values()}
    assert known == {f"{file.parent.name}.{file.stem}" for file in files}
    assert {*ON_SIMPLICES, *ON_CELLS, *ON_HYPERGRAPHS} == set(LAYERS) - REFUSED


@pytest.mark.parametrize("name", ON_SIMPLICES)
@pytest.mark.parametrize(
    ("make", "signed"), [(mixed_complex, False), (mixed_complex, True), (cell_complex, False)]
)
def test_a_trained_stack_equals_calling_by_hand(name, make, signed):
    train_beside_by_hand(Stack(["sheaf", name], 4, signed=signed), ON_SIMPLICES[name], make())


def test_options_that_change_the_call_are_followed():
    third_order = SCCNNLayer((4,) * 3, (4,) * 3, 1, sc_order=3, aggr_norm=True, update_func="relu")
    train_beside_by_hand(Stack(["sheaf", third_order], 4), sccnn, mixed_complex(3))
    averaged = SCNNLayer(4, 6, 2, 0, aggr_norm=True)
    train_beside_by_hand(Stack(["sheaf", averaged], 4), ON_SIMPLICES["scnn"], mixed_complex())


def test_a_subclass_with_its_own_forward_gets_real_tensors():
    class Checked(UpstreamHSN):
        def forward(self, features, boundary, neighbours):
            return super().forward(features, boundary.to_sparse(), neighbours.to_dense())

    train_beside_by_hand(Stack(["sheaf", Checked(4)], 4), hsn, mixed_complex())


@pytest.mark.parametrize(
    ("layer", "reason"),
    [
        ("dist2cycle", "ignores the features"),
        (Dist2CycleLayer(12), "ignores the features"),
        (SCACMPSLayer([4, 4, 4], 3, att=True), "att=False"),
        (SCACMPSLayer([4], 1), "does nothing"),
    ],
)
def test_a_layer_that_cannot_be_stacked_is_refused_with_the_reason(layer, reason):
    with pytest.raises(ValueError, match=reason):
        Stack(["sheaf", layer], 4)


@pytest.mark.parametrize("name", ["san", "scnn", "sccnn"])
def test_dense_layers_are_refused_before_any_layer_runs(name):
    stack, cx = Stack(["sheaf", name], 4), ts.lift(nx.path_graph(20_000))
    stack.layers[0].register_forward_pre_hook(lambda *_: pytest.fail("a layer ran"))
    with pytest.raises(ValueError, match=r"dense matrices of S.*max_entries=100,000,000"):
        stack(torch.randn(20_000, 4), cx)


def test_the_limit_counts_all_layers_together():
    cx, x_0 = mixed_complex(), torch.randn(9, 4)
    Stack("scnn", 4, max_entries=12**2)(x_0, cx)
    with pytest.raises(ValueError, match="288 entries"):
        Stack("scnn,scnn", 4, max_entries=12**2)(x_0, cx)


def test_the_other_layers_never_form_a_hubs_laplacian():
    # The down Laplacian of this star's edges would have 900 million entries.
    stack = Stack("sccn,scn2,scconv,scone,sca_cmps,topomodelx_hsn", 4, residual=True)
    stack(torch.randn(30_001, 4), ts.lift(nx.star_graph(30_000))).sum().backward()
    assert all(p.grad is None or p.grad.isfinite().all() for p in stack.parameters())


def test_the_gate_of_sca_cmps_has_finite_gradients_where_its_own_overflows():
    stack, cx = Stack("sca_cmps", 4), mixed_complex()
    stack(100 * torch.randn(9, 4), cx).sum().backward()
    assert all(parameter.grad.isfinite().all() for parameter in stack.parameters())
    assert "intra_aggr" not in vars(stack.layers[0])


def test_unset_scone_weights_are_drawn_and_others_are_kept():
    unset, ready = SCoNeLayer(4, 4), SCoNeLayer(4, 4)
    unset.weight_1.data.fill_(torch.nan)
    ready.reset_parameters()
    copied = copy.deepcopy(ready)
    Stack([unset, copied])
    assert unset.weight_1.isfinite().all()
    assert_close(copied.state_dict(), ready.state_dict())


def test_a_layer_that_is_tied_to_the_default_dtype_says_so():
    with pytest.raises(ValueError, match="set_default_dtype"):
        Stack("scnn", 4).double()(torch.randn(9, 4).double(), mixed_complex())


def test_without_topomodelx_the_error_gives_the_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "topomodelx", None)
    with pytest.raises(ModuleNotFoundError, match="pip install --no-deps topomodelx"):
        Stack("sheaf,sccn", 4)
    assert Stack("sheaf,hsn", 4)(torch.randn(9, 4), mixed_complex()).isfinite().all()
