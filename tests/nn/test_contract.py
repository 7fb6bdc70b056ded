"""What every layer and model promises. A new one joins by adding a line to MODULES."""

import copy
import inspect
import io
import pickle
from functools import partial

import networkx as nx
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from tests.nn.graphs import randomized, sample_graph
from topo_sheaf import nn
from topo_sheaf.linalg.sparse import coo_matrix

CHANNELS = 12

MODULES = {
    "diagonal": partial(nn.SheafDiffusionLayer, CHANNELS, 2, "diagonal", fixed=["high_pass"]),
    "householder": partial(nn.SheafDiffusionLayer, CHANNELS, 3, "orthogonal"),
    "cayley": partial(nn.SheafDiffusionLayer, CHANNELS, 3, orthogonal="cayley", learner="tied"),
    "general": partial(nn.SheafDiffusionLayer, CHANNELS, 2, "general", learner="mlp", gate=True),
    "identity": partial(nn.SheafDiffusionLayer, CHANNELS, 2, "identity"),
    "conv": partial(nn.SheafConvLayer, CHANNELS, 2, orthogonal="matrix_exp"),
    "continuous_layer": partial(
        nn.ContinuousDiffusionLayer, CHANNELS, solver="midpoint", evolving=True, adjoint=True
    ),
    "continuous": partial(nn.ContinuousNSD, CHANNELS, 6, 3, dropout=0.5, solver="rk4"),
    "hsn_layer": partial(nn.HSNLayer, CHANNELS),
    "nsd": partial(nn.NSD, CHANNELS, 6, 3, fixed=["low_pass"], dropout=0.5, encoder_layers=2),
    "nsd_shared": partial(nn.NSD, CHANNELS, 6, 3, maps="general", shared_sheaf=True),
    "sheaf_hsn_layer": partial(nn.SheafHSNLayer, CHANNELS, 3, "diagonal", max_rank=1),
    "sheaf_hsn": partial(nn.SheafHSN, CHANNELS, 6, 3, dropout=0.5),
    "sheaf_hsn_general": partial(nn.SheafHSN, CHANNELS, 6, 3, 1, maps="general"),
    "simplicial": partial(nn.SimplicialNodeClassifier, CHANNELS, 6, 3, dropout=0.5),
    "simplicial_general": partial(nn.SimplicialNodeClassifier, CHANNELS, 6, 3, 1, maps="general"),
    "simplicial_free": partial(nn.SimplicialNodeClassifier, CHANNELS, 6, 3, 1, flat=False),
    "hsn": partial(nn.HSN, CHANNELS, 6, 3, dropout=0.5),
    "connection_layer": partial(nn.ConnectionLayer, CHANNELS, 3),
    "connection": partial(nn.ConnNSD, CHANNELS, 6, 3, fixed=["high_pass"], dropout=0.5),
    "attention_layer": partial(nn.SheafAttentionLayer, CHANNELS, 3, "general", residual=False),
    "attention": partial(nn.SheafAttentionNetwork, CHANNELS, 6, 3, fixed=["high_pass"], gate=True),
    "wave": partial(nn.SheafWaveNetwork, CHANNELS, 6, 3, maps="diagonal"),
    "polynomial": partial(nn.PolynomialNSD, CHANNELS, 6, 3, 1, dropout=0.5),
    "bundle_layer": partial(nn.BundleLayer, CHANNELS, 2, "general", n_bundles=3, learner="mlp"),
    "bundle": partial(nn.BundleNetwork, CHANNELS, 8, 3, 1, dropout=0.5),
    "cooperative_layer": partial(nn.CooperativeSheafLayer, CHANNELS, 3, "diagonal"),
    "cooperative": partial(nn.CooperativeSheafNetwork, CHANNELS, 6, 3, 1, dropout=0.5),
    "copresheaf": partial(nn.CopresheafNetwork, CHANNELS, 6, 3, max_rank=2, dropout=0.5),
    "copresheaf_orthogonal": partial(nn.CopresheafNetwork, CHANNELS, 6, 3, 1, maps="orthogonal"),
    "in_out_layer": partial(nn.InOutSheafLayer, CHANNELS, 3, "general", incoming_share=1),
    "in_out": partial(nn.DirectedSheafNetwork, CHANNELS, 6, 3, dropout=0.5),
    "phase": partial(nn.DirectedSheafNetwork, CHANNELS, 8, 3, 1, transport="phase"),
    "residual_layer": partial(nn.ResidualSheafLayer, CHANNELS),
    "residual": partial(nn.ResidualNSD, CHANNELS, 8, 3, operator="bundle", dropout=0.5),
    "hypergraph": partial(nn.HypergraphSheafNetwork, CHANNELS, 6, 3, dropout=0.5),
    "hypergraph_general": partial(nn.HypergraphSheafNetwork, CHANNELS, 6, 3, 1, 3, "general"),
    "mlp": partial(nn.MLP, CHANNELS, 6, 3, dropout=0.5),
    "gcn": partial(ts.interop.GCN, CHANNELS, 6, 3, dropout=0.5),
}
MODELS = [name for name, build in MODULES.items() if issubclass(build.func, nn.Network)]


def structure(module, cx):
    """The matrices that follow the features in a call."""
    if hasattr(module, "structure"):
        return module.structure(cx)
    return cx.incidence_matrix(1, signed=False), cx.adjacency_matrix(0)


def call(module, x, graph, convert=lambda matrix: matrix):
    """Run a module on a graph's clique complex, and return what it says of the nodes."""

    def converted(given):
        is_dict = isinstance(given, dict)
        return {key: convert(each) for key, each in given.items()} if is_dict else convert(given)

    return module(x, *map(converted, structure(module, ts.lift(graph).to(x.device))))


@pytest.fixture(params=MODULES)
def build(request):
    return MODULES[request.param]


@pytest.fixture
def module(build, device):
    return randomized(build()).to(device).eval()


@pytest.fixture
def features(device):
    return lambda n=10: torch.randn(n, CHANNELS, dtype=torch.float64, device=device)


def split_entries(matrix):
    """The same matrix, uncoalesced: shuffled halves of each entry, and a stored zero."""
    indices = torch.cat([matrix.indices(), matrix.indices(), matrix.indices().new_zeros(2, 1)], 1)
    indices[0, -1] = matrix.shape[0] - 1
    values = torch.cat([matrix.values() / 2, matrix.values() / 2, matrix.values().new_zeros(1)])
    order = torch.randperm(len(values))
    return coo_matrix(indices[:, order], values[order], matrix.shape)


LAYOUTS = {
    "dense": torch.Tensor.to_dense,
    "csr": torch.Tensor.to_sparse_csr,
    "csc": torch.Tensor.to_sparse_csc,
    "uncoalesced": split_entries,
}


def test_both_precisions_agree(module, features):
    x = features()
    expected = call(module, x, sample_graph())
    single = call(module.float(), x.float(), sample_graph())
    assert (expected.dtype, single.dtype) == (torch.float64, torch.float32)
    assert_close(single.double(), expected, rtol=1e-3, atol=1e-4)


@pytest.mark.parametrize("layout", LAYOUTS)
def test_matrix_layout_changes_nothing(module, features, layout):
    x = features()
    assert_close(call(module, x, sample_graph(), LAYOUTS[layout]), call(module, x, sample_graph()))


def outputs_and_gradients(module, x, *arguments):
    """Run in training mode, with the same dropout every time."""
    torch.manual_seed(1)
    output = module.train()(x.requires_grad_(), *arguments)
    loss = output.square().sum() + getattr(module, "penalty", int)()
    return output, torch.autograd.grad(loss, [x, *module.parameters()])


@pytest.mark.parametrize("weight", [None, "weight"])
@pytest.mark.parametrize("chunk_size", [None, 4])
def test_a_complex_whole_or_in_chunks_stands_for_its_matrices(module, features, weight, chunk_size):
    graph, x = sample_graph(), features()
    nx.set_edge_attributes(graph, {edge: k % 4 / 2 for k, edge in enumerate(graph.edges)}, "weight")
    cx = ts.lift(graph, weight=weight).to(x.device)
    matrices = [m if isinstance(m, dict) else m.double() for m in structure(module, cx)]
    expected = outputs_and_gradients(module, x, *matrices)
    with nn.in_chunks(chunk_size):
        assert_close(outputs_and_gradients(module, x, cx), expected, rtol=1e-9, atol=1e-9)


def test_a_complex_must_fit_the_features_and_come_alone(module, features):
    cx = ts.lift(sample_graph())
    with pytest.raises(ValueError, match=r"7 rows.*10 cells"):
        module(features(7), cx)
    with pytest.raises(ValueError, match=r"leave out (adjacenc|weight_1)"):
        module(features(), cx, cx.adjacency_matrix(0))


@pytest.mark.parametrize("build", MODELS, indirect=True)
def test_a_model_embeds_what_its_head_reads(module, features):
    x, cx, read = features(), ts.lift(sample_graph()), []
    module.readout.register_forward_pre_hook(lambda _, given: read.extend(given))
    module(x, cx)
    hidden = module.embed(x, cx)
    shapes = {f"rank_{k}": (cx.shape[k], module.hidden_channels) for k in module.ranks}
    assert {name: each.shape for name, each in hidden.items()} == shapes
    assert_close(hidden["rank_0"], read[0])


def test_the_signature_is_explicit_and_maps_can_be_read(build, module, features):
    parameters = inspect.signature(build.func).parameters
    assert not any(p.kind in (p.VAR_KEYWORD, p.VAR_POSITIONAL) for p in parameters.values())
    if "maps" in parameters and build.func is not nn.CopresheafNetwork:  # It has no edge stalks.
        call = features(), ts.lift(sample_graph())
        is_model = isinstance(module, nn.Network)
        sheaves = module.sheaves(*call) if is_model else [module.sheaf(*call)]
        assert len(sheaves) == (len(module.layers) if is_model else 1)
        assert all(isinstance(sheaf, ts.Sheaf) for sheaf in sheaves)


# A connection counts as a constant, so finite differences in the features would not agree.
@pytest.mark.parametrize("build", [n for n in MODULES if "connection" not in n], indirect=True)
def test_gradient_is_right(module, features):
    arguments = structure(module, ts.lift(sample_graph()).to(features().device))
    x = features().requires_grad_()
    assert torch.autograd.gradcheck(
        lambda x: module(x, *arguments), x, fast_mode=True, nondet_tol=1e-10
    )


def test_every_parameter_learns(module, features):
    call(module.train(), features(), sample_graph()).square().sum().backward()
    for name, parameter in module.named_parameters():
        assert parameter.grad is not None, name
        assert parameter.grad.isfinite().all() and parameter.grad.any(), name


def test_reset_forgets_every_weight(build):
    first, second = randomized(build()), randomized(build())
    for module in (first, second):
        torch.manual_seed(1)
        module.reset_parameters()
    assert_close(first.state_dict(), second.state_dict())


def test_saved_copied_and_pickled_modules_agree(build, module, features):
    x, file = features(), io.BytesIO()
    expected = call(module, x, sample_graph())
    torch.save(module.state_dict(), file)
    reloaded = build().to(x).eval()
    reloaded.load_state_dict(torch.load(io.BytesIO(file.getvalue()), weights_only=True))
    for twin in (reloaded, copy.deepcopy(module), pickle.loads(pickle.dumps(module))):
        assert_close(call(twin, x, sample_graph()), expected)


@pytest.mark.parametrize(
    "graph",
    [nx.empty_graph(1), nx.empty_graph(4), nx.path_graph(5), nx.star_graph(1000)],
    ids=["one node", "no edges", "no triangles", "hub"],
)
def test_degenerate_graphs_give_finite_outputs_and_gradients(module, features, graph):
    x = features(len(graph)).float().requires_grad_()
    output = call(module.float(), x, graph)
    output.sum().backward()
    assert len(output) == len(graph) and output.isfinite().all()
    gradients = [tensor.grad for tensor in (x, *module.parameters()) if tensor.grad is not None]
    assert gradients and all(gradient.isfinite().all() for gradient in gradients)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
def test_relabelling_permutes_the_output(module, features, dtype):
    module, tolerance = module.to(dtype), torch.finfo(dtype).eps ** 0.5
    for graph in (sample_graph(), *map(nx.graph_atlas, (7, 48, 150))):
        x, new = features(len(graph)).to(dtype), torch.randperm(len(graph))
        relabelled = nx.relabel_nodes(graph, dict(enumerate(new.tolist())))
        moved = call(module, x[new.argsort()], relabelled)[new]
        assert_close(moved, call(module, x, graph), rtol=tolerance, atol=tolerance)


def test_a_batch_equals_separate_runs(module, features):
    graphs = nx.cycle_graph(3), nx.path_graph(5)
    xs = [features(len(graph)) for graph in graphs]
    separate = torch.cat([call(module, x, graph) for x, graph in zip(xs, graphs, strict=True)])
    assert_close(call(module, torch.cat(xs), nx.disjoint_union(*graphs)), separate)


def test_training_works_after_inference_mode(module, features):
    x = features()
    arguments = structure(module, ts.lift(sample_graph()).to(x.device))
    with torch.inference_mode():
        expected = module(x, *arguments)
        assert_close(call(module, x, sample_graph()), expected)
    output = module(x.requires_grad_(), *arguments)
    output.sum().backward()
    assert_close(output, expected)
    assert x.grad.any()


def test_autocast_stays_close(module, features):
    x = features().float().requires_grad_()
    expected = call(module.float(), x, sample_graph())
    with torch.autocast(x.device.type, torch.bfloat16):
        output = call(module, x, sample_graph())
    output.sum().backward()
    assert (output - expected).norm() < 0.1 * expected.norm()
    assert x.grad.isfinite().all()


def test_inputs_are_left_alone(module, features):
    x = features()
    arguments = (x, *structure(module, ts.lift(sample_graph()).to(x.device)))
    before = copy.deepcopy(arguments)
    module.train()(*arguments)
    assert_close(arguments, before, rtol=0, atol=0)


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda x: x[:, :5], r"shape \(10, 5\).*12"),
        (lambda x: x[None], r"shape \(1, 10, 12\)"),
        (lambda x: x[:7], "same complex"),
        (lambda x: x.float(), "float32.*float64"),
        (lambda x: torch.empty_like(x, device="meta"), "device meta"),
    ],
)
def test_bad_features_are_named(module, features, spoil, message):
    arguments = structure(module, ts.lift(sample_graph()).to(features().device))
    with pytest.raises(ValueError, match=message):
        module(spoil(features()), *arguments)


@pytest.mark.parametrize(
    ("spoil", "error", "message"),
    [
        (lambda matrix: matrix.t(), ValueError, "transposed"),
        (lambda matrix: matrix.to_dense().tril(-1), ValueError, "expected two"),
        (lambda matrix: torch.empty(matrix.shape, device="meta"), ValueError, "device meta"),
        (lambda matrix: matrix.to_dense().cpu().numpy(), TypeError, "ndarray"),
    ],
)
def test_bad_matrices_are_named(module, features, spoil, error, message):
    if message == "expected two" and isinstance(module, nn.HypergraphSheafNetwork):
        pytest.skip("A hyperedge may have any number of members.")
    with pytest.raises(error, match=message):
        call(module, features(), sample_graph(), spoil)
