"""Direction and hyperedges, from every kind of file that has them."""

import json

import networkx as nx
import pytest
import scipy.io
import torch

from tests.data.files.ring import EDGES, LABELS, MASS, NODES, PAIRS, N, files, lines, read, save
from topo_sheaf.data import Files, GraphFiles, read_dataset
from topo_sheaf.training import Run, load_run, train

# Of every three edges, one runs up, one down and one both ways.
WAYS = [[1, -1, 0][k % 3] for k in range(len(PAIRS))]
MIXED = [
    (*(pair[::-1] if way < 0 else pair), bool(way)) for pair, way in zip(PAIRS, WAYS, strict=True)
]
ARCS = [(u, v) for u, v, _ in MIXED] + [(v, u) for u, v, is_arc in MIXED if not is_arc]


def direction(folder, path, **options):
    found = read_dataset(Files(path, save(folder, "n.csv", NODES), **options)).complex.direction
    return None if found is None else found.tolist()


def each(form, arc, edge, first=0):
    return "".join(form.format(u + first, v + first, arc if way else edge) for u, v, way in MIXED)


NODE_TAGS = "".join(f'<node id="{v}"/>' for v in range(N))
FILES = {
    "arcs.csv": lines([["source", "target"], *ARCS]),
    "gephi.csv": "Source,Target,Type\n" + each("{},{},{}\n", "Directed", "Undirected"),
    "g.graphml": f'<graphml><graph edgedefault="undirected">{NODE_TAGS}'
    + each('<edge source="{}" target="{}" {}/>', 'directed="true"', "")
    + "</graph></graphml>",
    "g.gexf": f'<gexf><graph defaultedgetype="directed"><nodes>{NODE_TAGS}</nodes><edges>'
    + each('<edge source="{}" target="{}" {}/>', "", 'type="undirected"')
    + "</edges></graph></gexf>",
    "g.net": f"*Vertices {N}\n"
    + "".join(f'{v + 1} "{v}"\n' for v in range(N))
    + each("{2}\n{0} {1}\n", "*Arcs", "*Edges", 1),
}


@pytest.mark.parametrize("name", FILES)
def test_files_may_mix_arcs_and_edges(name, tmp_path):
    path = save(tmp_path, name, FILES[name])
    assert direction(tmp_path, path) == WAYS
    assert direction(tmp_path, path, undirected=True) is None


WRITERS = {
    "g.graphml": nx.write_graphml,
    "g.gexf": nx.write_gexf,
    "g.gml": nx.write_gml,
    "g.json": lambda graph, path: path.write_text(
        json.dumps(nx.node_link_data(graph, edges="links"))
    ),
}


@pytest.mark.parametrize("name", WRITERS)
def test_a_whole_graph_says_whether_it_is_directed(name, tmp_path):
    for graph, expected in ((nx.DiGraph(ARCS), WAYS), (nx.Graph(ARCS), None)):
        WRITERS[name](graph, tmp_path / name)
        assert direction(tmp_path, tmp_path / name) == expected


def test_a_matrix_is_directed_unless_it_is_stored_as_symmetric(tmp_path):
    labels = save(tmp_path, "y.txt", lines(zip(LABELS)))
    matrix = nx.to_scipy_sparse_array(nx.DiGraph(ARCS), range(N))
    scipy.io.mmwrite(tmp_path / "g.mtx", matrix)
    assert read_dataset(Files(tmp_path / "g.mtx", labels)).complex.direction.tolist() == WAYS
    scipy.io.mmwrite(tmp_path / "g.mtx", matrix + matrix.T, symmetry="symmetric")
    assert read_dataset(Files(tmp_path / "g.mtx", labels)).complex.direction is None


def test_a_run_without_direction_is_never_given_any(tmp_path):
    assert read(tmp_path, undirected=True).schema.read(files(tmp_path), 1).direction is None
    assert read(tmp_path).schema.read(files(tmp_path, EDGES), 1).direction.unique().tolist() == [1]


GROUPS = [[v, v + 1, v + 3, v + 4][: 2 + v % 3] for v in range(N - 5)] + [[7], [1, 0]]


def members(dataset):
    return [[*map(int, cell)] for cell in dataset.complex.cells(1)]


def test_hyperedges_from_lines_lists_and_a_pair_of_files(tmp_path):
    table = save(tmp_path, "n.csv", NODES)
    save(tmp_path, "x-nverts.txt", lines([len(group)] for group in GROUPS))
    pair = save(tmp_path, "x-simplices.txt", lines([v] for group in GROUPS for v in group))
    for source in (GROUPS, save(tmp_path, "h.txt", lines(GROUPS, " ")), pair):
        dataset = read_dataset(Files(nodes=table, hyperedges=source))
        assert members(dataset) == GROUPS[:-1]
        assert dataset.complex.edge_weight.tolist() == [2] + [1] * (len(GROUPS) - 2)
    assert dataset.read.lines()[0].startswith("Read 60 nodes and 56 hyperedges")
    with pytest.raises(ValueError, match="--hyperedges alone"):
        Files(table, hyperedges=pair)


def test_hif_brings_nodes_and_weights(tmp_path):
    document = {
        "incidences": [
            {"edge": e, "node": v} for e, group in enumerate(GROUPS[:-1]) for v in group
        ],
        "nodes": [{"node": v, "attrs": {"mass": MASS[v], "label": LABELS[v]}} for v in range(N)],
        "edges": [{"edge": 1, "weight": 4, "attrs": {"year": 2020}}],
    }
    path = save(tmp_path, "h.hif.json", json.dumps(document))
    dataset = read_dataset(Files(hyperedges=path))
    assert (members(dataset), dataset.y.tolist()) == (GROUPS[:-1], LABELS)
    assert (dataset.complex.edge_weight, dataset.read.unused_edge_columns) == (None, ["weight"])
    assert "'year'" in dataset.read.notes[0]
    weights = read_dataset(Files(hyperedges=path, weight="weight")).complex.edge_weight
    assert weights[:3].tolist() == [1, 4, 1]
    with pytest.raises(ValueError, match="give it as --hyperedges"):
        read_dataset(Files(path))


def test_a_hypergraph_without_features_is_learned_in_any_order_of_its_groups(tmp_path):
    groups = [[v, v + 3, v + 7] for v in range(N - 7) if LABELS[v] == LABELS[v + 7]] * 2
    groups += [[v, v + 1] for v in range(N - 1) if LABELS[v] == LABELS[v + 1]]
    labels = save(tmp_path, "y.txt", lines(zip(LABELS)))
    report = train(
        Files(nodes=labels, hyperedges=groups), splits=1, epochs=20, out=tmp_path / "run"
    )
    assert (report.config.model, report.val_mean) == ("hypergraph", 100)
    run = load_run(tmp_path / "run")
    first, second = (
        run.predict(GraphFiles(None, labels, hyperedges=g)) for g in (groups, groups[::-1])
    )
    torch.testing.assert_close(first.probabilities, second.probabilities, atol=1e-4, rtol=0)
    with pytest.raises(ValueError, match="trained on a hypergraph"):
        run.predict(files(tmp_path))


def test_without_features_a_directed_model_learns_who_sends_more_on_any_graph(tmp_path):
    def task(seed):
        graph = nx.gnm_random_graph(300, 1200, seed=seed, directed=True)
        labels = [int(graph.out_degree(v) > graph.in_degree(v)) for v in graph]
        return save(tmp_path, f"{seed}.csv", lines(graph.edges)), {
            "id": range(300),
            "label": labels,
        }

    report = train(Files(*task(0)), model="directed", splits=1, epochs=60)
    assert (report.dataset.read.structure, report.val_mean > 95) == ("direction", True)
    edges, table = task(1)
    classes = Run.of(report).predict(GraphFiles(edges, table)).classes
    assert sum(int(found) == y for found, y in zip(classes, table["label"], strict=True)) > 285
    assert train(Files(*task(0)), splits=1, epochs=1).dataset.read.structure == "position"
