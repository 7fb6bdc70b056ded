"""The fast layers against the reference layers: the same weights give the same numbers."""

from pathlib import Path

import networkx as nx
import numpy as np
import pytest
import torch
from toponetx import CellComplex
from torch.testing import assert_close

from topo_sheaf import lift, nn
from topo_sheaf.lifting import from_edges
from topo_sheaf.upstream.reference.nsd import NSD
from topo_sheaf.upstream.reference.sheaf_diffusion_layer import BlockMatrix, SheafDiffusionLayer
from topo_sheaf.upstream.reference.sheaf_hsn import SheafHSN
from topo_sheaf.upstream.reference.sheaf_hsn_layer import SheafHSNLayer

MAPS = ["diagonal", "orthogonal", "general"]


def cliques(weight=None):
    """Triangles, a leaf, and an isolated node that comes last."""
    graph = nx.gnm_random_graph(8, 15, seed=0)
    graph.add_edge(3, 8)
    graph.add_node(9)
    nx.set_edge_attributes(graph, {edge: 0.5 + k for k, edge in enumerate(graph.edges)}, "w")
    return lift(graph, weight=weight)


COMPLEXES = {
    "cliques": cliques,
    "weighted": lambda: cliques("w"),
    "polygons": lambda: lift(CellComplex([[0, 1, 2, 3], [2, 1, 4], [3, 2, 4, 5, 6]])),
    "star": lambda: lift(nx.star_graph(300)),
    "no edges": lambda: lift(nx.empty_graph(3)),
}


def inputs(name="weighted"):
    cx = COMPLEXES[name]()
    x_0 = torch.randn(cx.shape[0], 12, dtype=torch.float64)
    adjacency_0 = cx.adjacency_matrix(0, dtype=torch.float64)
    return x_0, cx.incidence_matrix(1), adjacency_0, cx.incidence_matrix(2)


def randomized(module):
    """Move every weight off its special starting value."""
    with torch.no_grad():
        for parameter in module.double().parameters():
            parameter.add_(0.3 * torch.randn_like(parameter))
    return module.eval()


def twins(kind, *widths, **options):
    fast = randomized(getattr(nn, kind.__name__)(*widths, **options))
    reference = kind(*widths, **options).double().eval()
    reference.load_state_dict(fast.state_dict())
    return fast, reference


def assert_agree(modules, x_0, *matrices):
    """Compare the outputs, and their gradients by the features and by every weight."""
    results = []
    for module in modules:
        leaves = {"x_0": x_0.requires_grad_(), **dict(module.named_parameters())}
        output = module(x_0, *matrices)
        loss = (output + 1).sin().sum()
        gradients = torch.autograd.grad(loss, [*leaves.values()], materialize_grads=True)
        results.append({"output": output, **dict(zip(leaves, gradients, strict=True))})
    assert_close(*results, rtol=1e-8, atol=1e-9)


@pytest.mark.parametrize("name", COMPLEXES)
@pytest.mark.parametrize(
    ("maps", "stalk_dim", "fixed"),
    [
        *((maps, d, ()) for maps in MAPS for d in (2, 3, 4)),
        *((maps, 2, ("high_pass", "low_pass")) for maps in MAPS),
        ("diagonal", 1, ()),
        ("general", 1, ("high_pass",)),
        ("orthogonal", 5, ("low_pass",)),
    ],
    ids=str,
)
def test_diffusion_layer(maps, stalk_dim, fixed, name):
    assert_agree(twins(SheafDiffusionLayer, 12, stalk_dim, maps, fixed=fixed), *inputs(name)[:3])


@pytest.mark.parametrize("name", COMPLEXES)
@pytest.mark.parametrize(("stalk_dim", "centred"), [(2, False), (3, True)])
@pytest.mark.parametrize("maps", MAPS)
def test_high_skip_layer(maps, stalk_dim, centred, name):
    layers, arguments = twins(SheafHSNLayer, 12, stalk_dim, maps, centred=centred), inputs(name)
    assert_agree(layers, *arguments)
    assert_agree(layers, *arguments[:2])


@pytest.mark.parametrize("maps", MAPS)
@pytest.mark.parametrize(
    ("kind", "options", "n_inputs"),
    [
        (NSD, {}, 2),
        (NSD, {"n_layers": 3, "fixed": ["high_pass"], "encoder_layers": 2, "dropout": 0.5}, 3),
        (SheafHSN, {}, 4),
        (SheafHSN, {"max_rank": 1, "centred": False, "encoder_layers": 2, "dropout": 0.5}, 3),
    ],
)
def test_models(kind, options, n_inputs, maps):
    assert_agree(twins(kind, 12, 6, 3, maps=maps, **options), *inputs()[:n_inputs])


def test_matrices_are_read_alike():
    layers, (x_0, incidence_1, adjacency_0, _) = twins(SheafDiffusionLayer, 12), inputs()
    incidence, adjacency = incidence_1.to_dense(), adjacency_0.to_dense()
    assert_agree(layers, x_0, incidence.abs(), adjacency + torch.eye(10))
    assert_agree(layers, x_0, incidence[:, torch.randperm(16)], adjacency.triu())
    assert_agree(layers, x_0, incidence.to_sparse(), (adjacency * (adjacency > 4)).to_sparse())


@pytest.mark.parametrize("kind", [SheafDiffusionLayer, SheafHSNLayer])
def test_general_maps_at_repeated_eigenvalues(kind):
    layers = twins(kind, 12, 3, "general")
    for layer in layers:
        with torch.no_grad():  # With constant features, every map is a multiple of the identity.
            layer.get_parameter("learner.weight").copy_(torch.eye(3).view(9, 1) / 24)
    x_0, incidence_1, *_ = inputs()
    assert_agree(layers, torch.ones_like(x_0), incidence_1)


@pytest.mark.parametrize("size", [0, 1e-3, 1, 1e3, 1e6])
def test_the_normalization_converges_at_any_degree(size):
    blocks, cells = size * torch.randn(50, 3, 3, dtype=torch.float64), torch.arange(50)
    left, values, right = torch.linalg.svd(blocks)
    expected = left * (values * (values**2 + 1).rsqrt())[:, None] @ right
    result = BlockMatrix(blocks, cells, cells, (50, 50)).normalize()
    assert_close(result.blocks, expected, rtol=0, atol=1e-9)


@pytest.mark.parametrize("case", ["diagonal-3", "general-2", "orthogonal-3", "orthogonal-4"])
def test_the_reference_matches_the_code_of_bodnar_et_al(case):
    with np.load(Path(__file__).parents[1] / "nn" / "golden" / f"{case}.npz") as arrays:
        golden = {key: torch.tensor(arrays[key]) for key in arrays}
    x_0 = golden["x"].requires_grad_()
    model = NSD(
        x_0.shape[1],
        len(golden["encoder.bias"]),
        len(golden["readout.bias"]),
        stalk_dim=int(golden["stalk_dim"]),
        maps=case.split("-")[0],
        fixed=["high_pass" if sign > 0 else "low_pass" for sign in golden["fixed"]],
        encoder_layers=2 if "second.bias" in golden else 1,
    ).double()
    model.load_state_dict({key: value for key, value in golden.items() if "." in key})
    logits = model(x_0, from_edges(golden["edges"], len(x_0)).incidence_matrix(1))
    torch.nn.functional.cross_entropy(logits, golden["y"]).backward()
    assert_close((logits, x_0.grad), (golden["logits"], golden["grad_x"]), rtol=0, atol=1e-10)


@pytest.mark.parametrize(
    "options",
    [
        {"learner": "tied"},
        {"learner": "mlp"},
        {"gate": False},
        {"epsilon": False},
        {"maps": "identity"},
        {"shared_sheaf": True},
    ],
    ids=str,
)
def test_weights_of_options_that_the_reference_lacks_do_not_load(options):
    with pytest.raises(RuntimeError, match="loading state_dict"):
        NSD(3, 4, 2).load_state_dict(nn.NSD(3, 4, 2, **options).state_dict())


@pytest.mark.parametrize(
    "options", [{"orthogonal": "cayley"}, {"normalization": None}, {"update_func": "relu"}], ids=str
)
def test_options_without_weights_are_refused_by_the_constructor(options):
    assert nn.NSD(3, 4, 2, **options).state_dict().keys() == NSD(3, 4, 2).state_dict().keys()
    with pytest.raises(TypeError, match=next(iter(options))):
        NSD(3, 4, 2, **options)
