"""Each format gives the same graph. The samples copy the habits of the formats' common writers."""

import bz2
import gzip
import io
import json
import lzma
import zipfile

import networkx as nx
import numpy as np
import pandas as pd
import pytest
import scipy.io
import trimesh
from scipy import sparse

from tests.data.files.ring import (
    EDGES,
    LABELS,
    MASS,
    NODES,
    PAIRS,
    N,
    assert_ring,
    lines,
    nodes,
    read,
    save,
)
from topo_sheaf.data import Files, read_dataset

SPACED, LABEL_LINES = lines(PAIRS, " "), lines(zip(LABELS))
NAMES = [f"Zoë {v}" for v in range(N)]


@pytest.mark.parametrize(
    "edges",
    [
        "# Directed graph: a ring, made up\n# Nodes: 60\n# FromNodeId\tToNodeId\n" + SPACED,
        "% sym unweighted\n% 120 60 60\n" + SPACED.replace("\n", " \n"),
        "".join(f"{u:4}{v:6}\n" for u, v in PAIRS),
        SPACED.replace(" ", " \t"),
        f"#\n{SPACED}#\n",
        f"{SPACED}# 3 30\n#4 40\n",
        f"#4 40\n{SPACED}",
        f"{EDGES}# 3,30\n#4,40\n#\n",
        "#source target\n" + SPACED,
        '"from" "to"\n' + lines(([f'"{k}"', *pair] for k, pair in enumerate(PAIRS, 1)), " "),
        SPACED.replace("\n", " {'weight': np.float64(0.5), 'colour': '#ff0000'}\n"),
        SPACED.replace("\n", " {'weight': 4, 'kind': 'a b'}\n"),
        lines([[u, v, '"[1, 2]; [3, 4]"'] for u, v in PAIRS], " "),
    ],
)
def test_edge_lists(edges, tmp_path):
    assert_ring(read(tmp_path, edges))


def test_columns_without_a_header_have_numbers(tmp_path):
    edges = lines(([u, v, 0.5 + (u == 0)] for u, v in PAIRS), " ")
    assert read(tmp_path, edges).read.unused_edge_columns == ["3"]
    assert read(tmp_path, edges, weight=3).complex.edge_weight.unique().tolist() == [1, 3]


@pytest.mark.parametrize(
    ("table", "features"),
    [
        (lines(enumerate(LABELS), " "), []),
        (lines(zip(range(N), MASS, LABELS, strict=True), "\t"), ["2"]),
        (lines([v, v % 2, v % 3, "abc"[LABELS[v]]] for v in range(N)), ["2", "3"]),
        (LABEL_LINES, []),
        ("label\n" + LABEL_LINES, []),
        (lines([f"Class number {label}"] for label in LABELS), []),
        (lines([["Arts", "Law, tax", "Zoology"][label]] for label in LABELS), []),
        ("# " + NODES.replace(",", " "), ["mass"]),
        (NODES.encode("utf-16"), ["mass"]),
        (nodes(essay=["x" * 200_000, *range(N - 1)]), ["essay", "mass"]),
    ],
    ids=range(10),
)
def test_node_tables(table, features, tmp_path):
    ignore = ["essay"] if "essay" in features else []
    dataset = read(tmp_path, nodes=table, ignore=ignore)
    assert_ring(dataset)
    assert [*ignore, *dataset.read.features] == features


def test_labels_follow_ids_that_count_from_1(tmp_path):
    dataset = read(tmp_path, lines(np.array(PAIRS) + 1), LABEL_LINES)
    assert_ring(dataset)
    assert dataset.complex.nodes[0] == "1"


def zipped(data):
    with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
        archive.writestr("g.gml", data)
    return file.getvalue()


def ring():
    graph = nx.Graph()
    graph.add_nodes_from((NAMES[v], {"mass": MASS[v], "kind": str(LABELS[v])}) for v in range(N))
    graph.add_edges_from((NAMES[u], NAMES[v]) for u, v in PAIRS)
    return graph


def write_json(key):
    def write(graph, path):
        path.write_text(json.dumps(nx.node_link_data(graph, edges=key)))

    return write


@pytest.mark.filterwarnings("ignore:Node attribute mass")
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("g.gml", nx.write_gml),
        ("g.gml.gz", nx.write_gml),
        ("g.graphml.bz2", nx.write_graphml),
        ("g.gexf", lambda graph, path: nx.write_gexf(graph, path, version="1.1draft")),
        ("g.net", nx.write_pajek),
        ("g.json", write_json("links")),
        ("g.JSON", write_json("edges")),
    ],
)
def test_graphs_from_networkx(name, write, tmp_path):
    write(ring(), tmp_path / name)
    dataset = read_dataset(Files(tmp_path / name, label="kind"))
    assert_ring(dataset)
    assert dataset.complex.nodes == NAMES
    assert dataset.read.features == ["mass"] * (name != "g.net")  # Pajek's writer drops numbers.
    assert_ring(read_dataset(Files(tmp_path / name, save(tmp_path, "y.txt", LABEL_LINES))))


@pytest.mark.parametrize(
    ("ending", "pack"),
    [("gz", gzip.compress), ("bz2", bz2.compress), ("xz", lzma.compress), ("zip", zipped)],
)
def test_any_format_may_be_compressed(ending, pack, tmp_path):
    path = save(tmp_path, f"g.gml.{ending}", pack("\n".join(nx.generate_gml(ring())).encode()))
    assert_ring(read_dataset(Files(path, label="kind")))


def each_node(form):
    return "".join(form.format(v=v, name=NAMES[v], y=LABELS[v], one=v + 1) for v in range(N))


def each_edge(form, first=0):
    return "".join(form.format(u=u + first, v=v + first) for u, v in [*PAIRS, PAIRS[0]])


def gexf(namespace):
    return (
        f'<gexf xmlns="{namespace}"><graph defaultedgetype="directed" mode="dynamic">'
        '<attributes class="node"><attribute id="k" title="kind" type="byte"/></attributes>'
        '<attributes class="node" mode="dynamic"><attribute id="s" title="size" type="float"/>'
        "</attributes><nodes>"
        + each_node(
            '<node id="{v}" label="{name}" start="2020"><attvalues><attvalue for="k" value="{y}"/>'
            '<attvalue for="s" value="{v}" start="1"/></attvalues></node>'
        )
        + "</nodes><edges>"
        + each_edge('<edge source="{u}" target="{v}" type="undirected"/>')
        + "</edges></graph></gexf>"
    )


IGRAPH = (
    '<graphml xmlns="http://graphml.graphdrawing.org/xmlns"><key id="r" for="port"/>'
    '<key id="a" for="node" attr.name="name" attr.type="string"/>'
    '<key id="b" for="node" attr.name="kind" attr.type="double"/><graph edgedefault="undirected">'
    + each_node('<node id="n{v}"><data key="a">{name}</data><data key="b">{y}</data></node>')
    + each_edge('<edge source="n{u}" target="n{v}" directed="true"/>')
    + "</graph></graphml>"
)
GRAPHS = {
    "1.2.gexf": gexf("http://gexf.net/1.2"),
    "1.3.gexf": gexf("http://www.gexf.net/1.3"),
    "igraph.graphml": IGRAPH,
    "yed.graphmlz": gzip.compress(IGRAPH.encode()),
    "yed.gml": 'Creator\t"yFiles"\ngraph\n[\n'
    + each_node('node [ id {v} label "" kind {y} graphics [ x 1.0 ] ]\n')
    + each_edge("edge [ source {u} target {v} ]\n")
    + "]\n",
    "igraph.gml": 'Creator "igraph"\ngraph\n[\n'
    + each_node('node [ id {v} name "{name}" kind {y} small 1e-05 gap NaN ]\n')
    + each_edge("edge [ source {u} target {v} ]\n")
    + "]\n",
    "gephi.json": json.dumps(
        {
            "nodes": [{"key": str(v), "attributes": {"kind": LABELS[v]}} for v in range(N)],
            "edges": [{"source": str(u), "target": str(v), "attributes": {}} for u, v in PAIRS],
        }
    ),
    "d3.json": json.dumps(
        {
            "nodes": [{"name": NAMES[v], "kind": LABELS[v]} for v in range(N)],
            "links": [{"source": u, "target": v} for u, v in PAIRS],
        }
    ),
}


@pytest.mark.parametrize("name", GRAPHS)
def test_graphs_from_other_writers(name, tmp_path):
    dataset = read_dataset(Files(save(tmp_path, name, GRAPHS[name]), label="kind"))
    assert_ring(dataset)
    assert dataset.read.features == []


@pytest.mark.parametrize("name", ["igraph.graphml", "igraph.gml", "1.3.gexf", "d3.json"])
def test_a_node_table_may_know_the_nodes_by_their_names(name, tmp_path):
    table = save(tmp_path, "n.csv", nodes(id=NAMES))
    assert_ring(read_dataset(Files(save(tmp_path, name, GRAPHS[name]), table)))


@pytest.mark.parametrize(
    "text",
    [
        f"*Vertices {N}\n*Edges\n" + each_edge("{u} {v}\n", 1),
        f"% Both\n*Vertices {N}\n"
        + each_node('{one} "same" 0.1 0.2 0.5\r\n')
        + "*Arcs\n*Edges\n"
        + each_edge("{u} {v} 1.0\n", 1),
        f"*Vertices {N}\n*Edgeslist\n"
        + lines(([u + 1, *(v + 1 for w, v in PAIRS if w == u)] for u in range(N)), " "),
        f"*Vertices {N}\n*Matrix\n" + lines(nx.to_numpy_array(ring()), " "),
    ],
    ids=range(4),
)
def test_pajek(text, tmp_path):
    given = Files(save(tmp_path, "g.net", text), save(tmp_path, "y.txt", LABEL_LINES))
    assert_ring(read_dataset(given))


def test_adjacency_matrices(tmp_path):
    matrix, labels = nx.to_scipy_sparse_array(ring()), save(tmp_path, "y.txt", LABEL_LINES)
    scipy.io.mmwrite(tmp_path / "g.mtx", matrix, symmetry="symmetric")
    scipy.io.mmwrite(tmp_path / "dense.mtx", matrix.toarray())
    save(tmp_path, "one.mtx", (tmp_path / "g.mtx").read_text()[1:])
    sparse.save_npz(tmp_path / "g.npz", matrix)
    for name in ("g.mtx", "dense.mtx", "one.mtx", "g.npz"):
        assert_ring(read_dataset(Files(tmp_path / name, labels)))
    with pytest.raises(ValueError, match="count from 1 here, but from 0 there"):
        read_dataset(Files(tmp_path / "g.mtx", save(tmp_path, "n.csv", NODES)))
    with pytest.raises(ValueError, match="like an adjacency matrix"):
        read(tmp_path, lines(matrix.toarray()))


def test_workbooks_and_feather(tmp_path):
    edges, table = (pd.read_csv(io.StringIO(text)) for text in (EDGES, NODES))
    table["born"] = pd.Timestamp("1970-01-03") + pd.to_timedelta(table.id % 7, unit="D")
    for name, sheets in {"g.xlsx": ["Edges", "Nodes"], "unnamed.xlsx": ["A", "B"]}.items():
        with pd.ExcelWriter(tmp_path / name) as book:
            edges.to_excel(book, sheet_name=sheets[0], startrow=2, startcol=1, index=False)
            table.to_excel(book, sheet_name=sheets[1])
    table.to_feather(tmp_path / "n.feather")
    for name in ("g.xlsx", "n.feather"):
        dataset = read_dataset(Files(tmp_path / "g.xlsx", tmp_path / name))
        assert_ring(dataset)
        assert [column.limits for column in dataset.schema.columns] == [[2, 8], [0.5, 10.5]]
    with pytest.raises(ValueError, match="has the sheets 'A', 'B': call the one"):
        read_dataset(Files(tmp_path / "unnamed.xlsx"))


@pytest.mark.parametrize("given", ["x-nverts.txt", "x-simplices.txt"])
def test_a_pair_of_files_with_sizes_and_members(given, tmp_path):
    groups = [[1, 2, 3], [9], [4, 5, 4], *([v, v + 1] for v in range(10, 30))]
    save(tmp_path, "x-nverts.txt", lines([len(group)] for group in groups))
    save(tmp_path, "x-simplices.txt", lines([v] for group in groups for v in group))
    pair = Files(nodes=save(tmp_path, "n.csv", NODES), simplices=tmp_path / given)
    cx = read_dataset(pair, max_rank=2).complex
    assert (cx.shape, cx.cells(2), cx.cells(1)[3]) == ((N, 24, 1), [("1", "2", "3")], ("4", "5"))
    save(tmp_path, "x-nverts.txt", "3\n")
    with pytest.raises(ValueError, match=r"add up to the 47 ids in .* but add up to 3"):
        read_dataset(pair)


# A triangular tube: its two ends are cliques, but no faces.
POINTS = [[np.cos(k * 2.1), np.sin(k * 2.1), k // 3] for k in range(6)]
FACES = [[0, 1, 3], [1, 3, 4], [1, 2, 4], [2, 4, 5], [0, 2, 5], [0, 3, 5]]


@pytest.mark.parametrize("role", ["edges", "simplices"])
@pytest.mark.parametrize("name", ["m.obj", "m.off", "m.ply", "textured.obj"])
def test_a_mesh_keeps_its_vertices_and_its_faces(name, role, tmp_path):
    trimesh.Trimesh(POINTS, FACES, process=False).export(tmp_path / name)
    if name == "textured.obj":
        faces = [
            f"usemtl m{k}\nf {u}/2/1 {v}/1/1 {w}/2/1\n"
            for k, (u, v, w) in enumerate(np.add(FACES, 1))
        ]
        points = lines((["v", *point] for point in POINTS), " ")
        save(
            tmp_path, name, f"mtllib absent.mtl\n{points}vt 0 0\nvt 1 1\nvn 0 0 1\n{''.join(faces)}"
        )
    labels = save(tmp_path, "y.txt", "a\na\na\nb\nb\nb\n")
    dataset = read_dataset(Files(**{role: tmp_path / name}, nodes=labels), max_rank=2)
    first = int(name.endswith("obj"))
    assert [[int(v) - first for v in cell] for cell in dataset.complex.cells(2)] == sorted(FACES)
    assert dataset.read.features == ["x", "y", "z"]
    assert dataset.x_0.to_dense()[:, 2].tolist() == dataset.y.tolist() == [0, 0, 0, 1, 1, 1]


def test_a_ply_file_brings_its_labels(tmp_path):
    labels = {"label": np.array([0, 1] * 3, np.int32)}
    trimesh.Trimesh(POINTS, FACES, process=False, vertex_attributes=labels).export(
        tmp_path / "m.ply"
    )
    assert read_dataset(Files(tmp_path / "m.ply")).y.tolist() == [0, 1] * 3


@pytest.mark.parametrize("name", ["g.dot", "g.gdf", "g.pkl", "g.tar.gz", "g.stl"])
def test_an_unsupported_format_is_called_that(name, tmp_path):
    path = save(tmp_path, name, gzip.compress(b"a b\n") if name.endswith("gz") else "a b\n")
    with pytest.raises(ValueError, match=rf"{name}: the format \.\w+ is not supported"):
        read_dataset(Files(path))


@pytest.mark.parametrize("ending", ["gml", "net", "json", "mtx", "obj", "off", "ply", "zip", "xz"])
def test_a_damaged_file_is_named(ending, tmp_path):
    with pytest.raises(ValueError, match=rf"g\.{ending} cannot be read as"):
        read_dataset(Files(save(tmp_path, f"g.{ending}", EDGES)))


def test_numbers_that_could_be_places_or_names_are_asked_about(tmp_path):
    graph = nx.Graph(PAIRS)  # Its nodes are 0 to 59, in the order in which the edges have them.
    nx.write_graphml(graph, path := tmp_path / "g.graphml")
    labels = save(tmp_path, "y.txt", LABEL_LINES)
    with pytest.raises(ValueError, match=r"in another order.*--first-id 0"):
        read_dataset(Files(path, labels))
    dataset = read_dataset(Files(path, labels, first_id=0))
    assert dataset.y.tolist() == [LABELS[v] for v in graph]

    nx.write_graphml(nx.convert_node_labels_to_integers(graph, label_attribute="name"), path)
    table = save(tmp_path, "n.csv", NODES)
    with pytest.raises(ValueError, match="--id id or --id name"):
        read_dataset(Files(path, table))
    assert_ring(read_dataset(Files(path, table, id="name")))


def test_an_obj_index_may_count_back_from_its_line(tmp_path):
    text = "".join(f"v {k} 0 0\nv {k} 1 0\nv {k} 0 1\nf -3 -2 -1\n" for k in range(2))
    given = Files(save(tmp_path, "m.obj", text), save(tmp_path, "y.txt", "a\nb\n" * 3))
    assert read_dataset(given, 2).complex.cells(2) == [("1", "2", "3"), ("4", "5", "6")]


def test_ids_in_an_index_that_pandas_does_not_store_and_a_list_to_ignore(tmp_path):
    table = pd.DataFrame({"label": LABELS, "mass": MASS, "tags": [[v, v % 3] for v in range(N)]})
    table.rename_axis("id").to_parquet(path := tmp_path / "n.parquet")
    dataset = read_dataset(Files(save(tmp_path, "e.csv", EDGES), path, ignore="tags"))
    assert_ring(dataset)
    assert dataset.read.features == ["mass"]
