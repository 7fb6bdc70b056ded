"""Flows that share a mesh, flows to fill in, and both from files."""

from dataclasses import replace

import networkx as nx
import numpy as np
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from topo_sheaf.data import Files, FlowDataset, GraphFiles, PartialFlowDataset, read_dataset
from topo_sheaf.lifting import from_edges, path_flows, reference_flows
from topo_sheaf.nn import FlowClassifier, in_chunks
from topo_sheaf.tasks.examples import shared_flows
from topo_sheaf.tasks.examples.partial_flows import least_squares_flow
from topo_sheaf.training import Run, load_run, train

GRAPH = nx.relabel_nodes(nx.triangular_lattice_graph(4, 8), "{0[0]}_{0[1]}".format)
QUICK = {"splits": 1, "epochs": 3, "hidden_channels": 4, "n_layers": 1}


def mesh(seed=None):
    """The same triangles, with the nodes in another order for each seed."""
    nodes = list(GRAPH) if seed is None else np.random.default_rng(seed).permutation(GRAPH).tolist()
    return from_edges([[nodes.index(u), nodes.index(v)] for u, v in GRAPH.edges], nodes, 2)


def journeys(count=60):
    """Paths from the west to the east, of which every second one is run backwards."""
    rng = np.random.default_rng(0)
    ends = [(f"0_{rng.integers(5)}", f"4_{rng.integers(5)}") for _ in range(count)]
    paths = [nx.shortest_path(GRAPH, *pair)[:: 1 - 2 * (k % 2)] for k, pair in enumerate(ends)]
    return paths, ["east", "west"] * (count // 2)


def shared(seed=None, **options):
    (paths, labels), cx = journeys(), mesh(seed)
    return FlowDataset(cx, flows=path_flows(cx, paths), labels=labels, **options)


def circulation(cx):
    """A flow that is conserved at every node."""
    around = torch.randn(cx.shape[2], generator=torch.Generator().manual_seed(0))
    return 100 * (cx.incidence_matrix(2) @ around).double()


def moved(flow, cx, other):
    """The same flow on the edges of `other`."""
    value = dict(zip(cx.cells(1), flow.tolist(), strict=True))
    return flow.new_tensor([value[e] if e in value else -value[e[::-1]] for e in other.cells(1)])


def test_paths_become_flows_from_their_start_to_their_end():
    cx, (paths, _) = mesh(1), journeys(4)
    for path, flow in zip(paths, path_flows(cx, paths).to_dense(), strict=True):
        net = dict(zip(cx.nodes, (cx.incidence_matrix(1) @ flow).tolist(), strict=True))
        assert {node: size for node, size in net.items() if size} == {path[0]: -1, path[-1]: 1}
    assert not path_flows(cx, [["0_0", "0_0", "1_0", "0_0"], []]).to_dense().any()
    with pytest.raises(ValueError, match="Path 1 steps from '0_0' to '4_4'"):
        path_flows(cx, [paths[0], ["0_0", "4_4"]])
    with pytest.raises(ValueError, match="'x', which is no node"):
        path_flows(cx, [["0_0", "x"]])


def test_reference_flows_turn_with_the_edges():
    one, other = mesh(), mesh(1)
    for column in (0, 40):
        expected = moved(reference_flows(one)[:, column], one, other)
        assert_close(reference_flows(other)[:, column], expected)


def test_reference_flows_stay_those_that_saved_runs_know():
    noise = np.random.RandomState(0).standard_normal(3)
    reference = reference_flows(from_edges([[0, 1]], ["a", "b"]))
    assert reference[0, :3].tolist() == pytest.approx(np.sign(noise))


@pytest.mark.parametrize("options", [{}, {"maps": "general", "flat": False}, {"maps": "identity"}])
@pytest.mark.parametrize("chunk_size", [None, 20])
def test_flows_on_one_mesh_equal_separate_runs(options, chunk_size):
    cx = from_edges(mesh().edges, 25, 2, weight=torch.rand(len(mesh().edges)) + 0.5)
    model = FlowClassifier(2, 4, 3, reference_channels=5, **options).double()
    flows, reference = torch.randn(3, len(cx.edges), 2).double(), torch.randn(len(cx.edges), 5)
    alone = torch.cat([model(flow, cx, reference=reference) for flow in flows])
    with in_chunks(chunk_size):
        assert_close(model(flows, cx, reference=reference), alone)
    assert_close(model(flows, *model.structure(cx), reference=reference), alone)
    with pytest.raises(ValueError, match="reference_channels=0"):
        model(flows, cx)


def test_a_flow_is_told_from_its_reverse_however_the_edges_are_oriented(tmp_path):
    report = train(shared(), splits=1, epochs=15, out=tmp_path)
    assert report.splits[0].test == 100
    run = load_run(tmp_path)
    expected, turned = run.predict(shared()), run.predict(shared(seed=1))
    assert_close(turned.probabilities, expected.probabilities)
    assert torch.equal(turned.held_out, expected.held_out)
    assert_close(run.embed(shared(seed=1)).values, run.embed(shared()).values, atol=1e-4, rtol=0)
    assert len(run.embed(shared()).values) == 60
    with pytest.raises(ValueError, match="leave out the rank"):
        run.embed(shared(), rank=1)

    blind = Run.of(train(shared(reference=False), **QUICK))
    flow = shared().flows.to_dense()[0]
    both = blind.predict(mesh(), flows=torch.stack([flow, -flow])).probabilities
    assert_close(both[0], both[1])


def test_a_run_scales_new_flows_as_in_training_and_refuses_another_mesh():
    data = shared()
    run = Run.of(train(data, **QUICK))
    doubled = replace(data, flows=2 * data.flows)
    assert doubled.task.examples.scale == [2.0]
    expected = run.predict(mesh(), flows=2 * data.flows).probabilities
    assert_close(run.predict(doubled).probabilities, expected)
    assert not torch.allclose(expected, run.predict(data, all_splits=True).probabilities)
    with pytest.raises(ValueError, match="other node ids, edges or faces"):
        run.predict(from_edges(mesh().edges, 25, 2), flows=data.flows)
    with pytest.raises(ValueError, match="--flows"):
        run.predict(mesh())


def test_own_reference_flows_let_a_run_move_to_another_mesh():
    reference = torch.randn(len(mesh().edges), 2)
    data = shared(reference=reference)
    run, renamed = Run.of(train(data, **QUICK)), from_edges(mesh().edges, 25, 2)
    found = run.predict(renamed, flows=data.flows, reference=reference)
    assert_close(found.probabilities, run.predict(data).probabilities)
    with pytest.raises(ValueError, match="give them as reference="):
        run.predict(renamed, flows=data.flows)


def test_only_a_batch_of_flows_is_dense(monkeypatch):
    data, sizes = shared(), []
    monkeypatch.setattr(shared_flows, "EDGES_AT_ONCE", 5 * len(data.complex.edges))
    model = FlowClassifier(1, 4, 2, reference_channels=data.reference_channels)
    model.register_forward_pre_hook(lambda _, inputs: sizes.append(len(inputs[0])))
    ts.fit(model, data, epochs=1, batch_size=4, subgraphs=1)
    assert max(sizes) == 5
    assert data.features.is_sparse


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"flows": torch.ones(60, 3)}, r"expected \(n_flows, 56\)"),
        ({"flows": torch.full((60, 56), torch.nan)}, "Flow 0 holds NaN"),
        ({"ids": ["a"] * 60}, "a different name"),
        ({"reference": torch.ones(3, 1)}, r"shape \(56, n_references\)"),
        ({"labels": ["a"]}, "each of the 60"),
    ],
)
def test_bad_shared_flows_are_named(change, message):
    with pytest.raises(ValueError, match=message):
        replace(shared(), **change)


def test_least_squares_follows_its_equation():
    cx = mesh()
    flow, seen = circulation(cx).numpy(), np.arange(len(cx.edges)) % 3 > 0
    b = cx.incidence_matrix(1).to_dense().double().numpy()
    gram = b[:, ~seen].T @ b[:, ~seen] + 0.25 * np.eye((~seen).sum())
    expected = np.linalg.solve(gram, -b[:, ~seen].T @ b[:, seen] @ flow[seen])
    found = least_squares_flow(cx, flow, seen, 0.5)
    assert found[~seen] == pytest.approx(expected, abs=1e-3)
    assert (found[seen] == flow[seen]).all()


def with_gaps(flow):
    return flow.where(torch.arange(len(flow)) % 7 > 0, torch.nan)


def test_gaps_are_filled_in_any_orientation_and_unit(tmp_path):
    cx, other = mesh(), mesh(1)
    flow = circulation(cx)
    train(PartialFlowDataset(cx, flows=with_gaps(flow)), out=tmp_path, **QUICK)
    run = load_run(tmp_path)
    filled = run.predict(cx, flows=with_gaps(flow)).values[:, 0]
    assert np.corrcoef(filled[::7], flow[::7])[0, 1] > 0.95
    turned = run.predict(other, flows=moved(with_gaps(flow), cx, other)).values[:, 0]
    assert_close(turned, moved(filled, cx, other), atol=1e-2, rtol=1e-4)
    larger = run.predict(cx, flows=1000 * with_gaps(flow)).values[:, 0]
    assert_close(larger, 1000 * filled, atol=10, rtol=1e-4)


def test_no_edge_is_predicted_from_its_own_value():
    cx = mesh()
    data = PartialFlowDataset(cx, flows=circulation(cx))
    split, report = data.splits[0], train(data, **QUICK)
    changed = data.flows.clone()
    changed[split.test] += 1e4
    assert train(replace(data, flows=changed), **QUICK).splits[0].val == report.splits[0].val

    examples = data.task.for_split(split).examples
    drawn, y = examples.draw(split.train, seed=0, epoch=1)
    assert not drawn.features[0, drawn.rows, -1].any()
    assert_close(y[:, 0], data.flows[drawn.rows])
    ((everything, _),) = examples.parts(None)
    assert not everything.features.flatten(0, 1)[everything.rows, -1].any()


def test_bad_partial_flows_are_named():
    cx = mesh()
    with pytest.raises(ValueError, match="each of the 56 edges"):
        PartialFlowDataset(cx, flows=torch.ones(3))
    with pytest.raises(ValueError, match="No edge has a known flow"):
        PartialFlowDataset(cx, flows=torch.full((56,), torch.nan))
    with pytest.raises(ValueError, match="leave out batch_size"):
        train(PartialFlowDataset(cx, flows=circulation(cx)), batch_size=4)


@pytest.fixture
def edges(tmp_path):
    (path := tmp_path / "edges.csv").write_text(
        "source,target\n" + "".join(f"{u},{v}\n" for u, v in GRAPH.edges)
    )
    return path


def write(folder, header, rows):
    (path := folder / "flows.csv").write_text("\n".join([header, *rows]) + "\n")
    return path


def test_paths_and_values_in_files_are_the_same_flows(edges, tmp_path):
    paths, labels = journeys()
    rows = [f"p{k},{' '.join(path)},{labels[k]}" for k, path in enumerate(paths)]
    by_path = read_dataset(Files(edges, flows=write(tmp_path, "flow,path,label", rows)), 2)
    assert_close(by_path.flows.to_dense(), path_flows(by_path.complex, paths).to_dense())
    rows = [
        f"p{k},{v},{u},-1,{labels[k]}"
        for k, path in enumerate(paths)
        for u, v in nx.utils.pairwise(path)
    ]
    file = write(tmp_path, "flow,source,target,value,label", rows)
    by_value = read_dataset(Files(edges, flows=file), 2)
    assert_close(by_value.flows.to_dense(), by_path.flows.to_dense())
    assert torch.equal(by_value.y, by_path.y)
    assert "on 60 flows" in "\n".join(by_value.read.lines())

    run = Run.of(train(Files(edges, flows=file), **QUICK))
    new = {"flow": ["there", "back"], "path": [" ".join(path) for path in paths[:2]]}
    found = run.predict(GraphFiles(edges, flows=new))
    assert list(found.ids) == ["there", "back"]
    assert_close(found.probabilities, run.predict(by_path, all_splits=True).probabilities[:2])
    with pytest.raises(ValueError, match="give them with --flows"):
        run.predict(GraphFiles(edges))


def test_a_partly_known_flow_in_a_file_is_filled_in(edges, tmp_path):
    cx = mesh()
    flow = circulation(cx)
    rows = [f"{u},{v},{size}" for (u, v), size in zip(cx.cells(1), flow.tolist(), strict=True)]
    (u, v), (a, b) = cx.cells(1)[1:3]
    rows[:3] = [f"{u},{v},", f"{a},{b},{flow[2] + 5}", f"{b},{a},5"]
    files = Files(edges, flows=write(tmp_path, "source,target,value", rows))
    data = read_dataset(files)
    expected = flow.where(torch.arange(len(flow)) > 1, torch.nan)
    assert_close(data.flows, moved(expected, cx, data.complex), equal_nan=True)
    report = train(files, **QUICK)
    assert "least squares" in report.dataset.task.heuristics(1, "test")
    assert Run.of(report).predict(files).to_csv().startswith(b'"source","target"')


@pytest.mark.parametrize(
    ("header", "rows", "message"),
    [
        ("path,label", ["0_0 1_0,a", "0_0 9_9,b"], "row 3, column 'path': the node '9_9'"),
        ("path,label", ["0_0 4_4,a"], "no edge joins '0_0' and '4_4'"),
        ("path,label", ["0_0 1_0,a", ",b"], "the path is empty"),
        ("flow,path,label", ["x,0_0 1_0,a", "x,1_0 0_0,b"], "the id 'x' repeats"),
        ("flow,path", ["x,0_0 1_0"], "no column 'label'"),
        ("flow,size", ["x,1"], "needs a column 'path'"),
        ("flow,source,target,value,label", ["x,0_0,1_0,,a"], "the value is missing"),
        (
            "flow,source,target,value,label",
            ["x,0_0,1_0,1,a", "y,0_0,1_0,1,b", "x,1_0,2_0,1,b"],
            "row 4, column 'label': it differs from row 2",
        ),
    ],
)
def test_faults_in_a_table_of_flows_are_named(header, rows, message, edges, tmp_path):
    with pytest.raises(ValueError, match=message):
        read_dataset(Files(edges, flows=write(tmp_path, header, rows)))
