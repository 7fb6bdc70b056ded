"""Files as people save them give the clean file's result, or name the cause."""

import gzip
import re
import unicodedata

import networkx as nx
import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tests.data.pets import (
    EDGES,
    IDS,
    NODES,
    assert_same,
    changed,
    read,
    text,
    with_column,
    write,
)
from topo_sheaf.data import Files, read_dataset


@pytest.fixture(scope="module")
def clean(tmp_path_factory):
    return read(tmp_path_factory.mktemp("clean"))


def test_the_clean_files_are_read_as_typed(clean):
    assert clean.complex.nodes == IDS
    assert sorted(map(list, clean.complex.cells(1))) == sorted(EDGES[1:])
    assert clean.complex.class_names == ["cat", "dog"]
    assert clean.y.tolist() == [0, 1] * 11 + [-1, -1]
    assert [column.name for column in clean.schema.columns] == ["mass", "tame", "town"]


def padded(rows, *above):
    return [[*cells, *[""] * (len(rows[0]) - len(cells))] for cells in above] + rows


FORMS = {
    "mark": lambda rows: "\ufeff" + text(rows),
    "crlf": lambda rows: text(rows, end="\r\n"),
    "cr": lambda rows: text(rows, end="\r"),
    "tabs": lambda rows: text(rows, "\t"),
    "decimal commas": lambda rows: text(rows, ";").replace(".", ","),
    "sep line": lambda rows: "sep=;\n" + text(rows, ";"),
    "blank rows": lambda rows: f"\n{text(rows[:4])}\n  \n,,\n{text(rows[4:])}\n\n",
    "title": lambda rows: "Pets, as of March\n\n" + text(rows, ";"),
    "padded title": lambda rows: text(padded(rows, ["Pets"], ["Exported", "today"], []), ";"),
    "comments": lambda rows: "# Pets\n# Made up\n" + text(rows),
    "header case": lambda rows: [[f" {name.upper()} " for name in rows[0]], *rows[1:]],
    "column order": lambda rows: [cells[::-1] for cells in rows],
    "empty column": lambda rows: text([*row, ""] for row in rows),
    "index": lambda rows: [[row - 1 if row else "", *cells] for row, cells in enumerate(rows)],
    "no last line end": lambda rows: text(rows).rstrip(),
}


@pytest.mark.parametrize("form", FORMS)
def test_exports_give_the_clean_result(form, clean, tmp_path):
    assert_same(read(tmp_path, FORMS[form](EDGES), FORMS[form](NODES)), clean)


@pytest.mark.parametrize(
    "edges",
    [
        EDGES[1:],
        [["owner", "friend"], *EDGES[1:]],
        with_column("weight", range(22), EDGES),
        EDGES + [cells[::-1] for cells in EDGES[1:]] + [["7", "7"]],
        unicodedata.normalize("NFD", text(EDGES)),
        text(EDGES[1:], " "),
    ],
)
def test_edge_lists_give_the_same_graph(edges, clean, tmp_path):
    assert_same(read(tmp_path, edges), clean)


def test_ids_are_found_under_any_heading_unless_in_doubt(clean, tmp_path):
    rows = [cells[::-1] for cells in changed(NODES, 1, "id", "animal")]
    assert_same(read(tmp_path, nodes=rows), clean)
    rows = [["", "animal", "pet"], *([row, 11 - row, row % 2] for row in range(12))]
    with pytest.raises(ValueError, match="--id 1 or --id animal"):
        read(tmp_path, [[1, 2]], rows)
    assert read(tmp_path, [[1, 2]], rows, id="animal").complex.edges.tolist() == [[9, 10]]
    assert read(tmp_path, [[1, 2]], rows, id=1).complex.edges.tolist() == [[1, 2]]


def test_other_encodings_and_compression(clean, tmp_path):
    edges, nodes = (text(rows).encode("cp1252") for rows in (EDGES, NODES))
    with pytest.raises(ValueError, match=r"edges\.csv, row 3: .*--encoding cp1252"):
        read(tmp_path, edges, nodes)
    assert_same(read(tmp_path, edges, nodes, encoding="cp1252"), clean)
    (packed := tmp_path / "edges.csv.gz").write_bytes(gzip.compress(text(EDGES).encode()))
    assert_same(read_dataset(Files(packed, write(tmp_path).nodes, label="pet")), clean)


def test_frames_parquet_and_graph_files_agree_with_csv(clean, tmp_path):
    edges, nodes = (pd.DataFrame(rows[1:], columns=rows[0]) for rows in (EDGES, NODES))
    nodes = nodes.assign(mass=nodes.mass.astype(float), tame=nodes.tame == "True")
    graph = nx.Graph()
    graph.add_nodes_from(nodes.set_index("id").to_dict("index").items())
    graph.add_edges_from(EDGES[1:])
    nx.write_graphml(graph, tmp_path / "g.graphml")
    nx.write_gexf(graph, tmp_path / "g.GEXF")
    arrays = {name: np.array(nodes[name].tolist()) for name in nodes}
    np.savez(tmp_path / "g.npz", edge_index=clean.complex.edges.T.numpy(), **arrays)
    edges.to_parquet(tmp_path / "e.parquet")
    nodes.astype({"town": "category"}).to_parquet(tmp_path / "n.parquet")
    for sources in (
        (edges, nodes),
        (edges, nodes.set_index("id")),
        (tmp_path / "e.parquet", tmp_path / "n.parquet"),
        *([tmp_path / name] for name in ("g.graphml", "g.GEXF", "g.npz")),
    ):
        assert_same(read_dataset(Files(*sources, label="pet")), clean)


def test_npz_brings_its_matrix_labels_and_masks(tmp_path):
    x, y = np.eye(12)[:, :3], np.array([0, 1] * 5 + [-1, -1])
    parts = np.stack([np.arange(12) % 3, np.arange(12) // 4])
    masks = {f"{name}_masks": parts == part for part, name in enumerate(("train", "val", "test"))}
    np.savez(tmp_path / "g.npz", edges=[[0, 1], [2, 5]], node_features=x, node_labels=y, **masks)
    dataset = read_dataset(Files(tmp_path / "g.npz"))
    assert dataset.x_0.to_dense().tolist() == x.tolist()
    assert dataset.y.tolist() == y.tolist()
    assert dataset.complex.cells(1) == [("0", "1"), ("2", "5")]
    assert [split.test.tolist() for split in dataset.splits] == [[2, 5, 8], [8, 9]]


def test_a_column_of_vectors_is_that_many_features():
    vectors = np.eye(6)[:, :2].tolist()
    nodes = {"id": range(6), "vector": vectors, "label": [0, 1] * 3}
    assert read_dataset(Files({"u": [0], "v": [1]}, nodes)).x_0.tolist() == vectors


@pytest.mark.parametrize("name", ["g.npz", "g.graphml", "g.gexf", "g.parquet", "g.xlsx", "g.gz"])
def test_a_file_of_another_kind_is_named(name, tmp_path):
    (tmp_path / name).write_text("source,target\na,b\n")
    with pytest.raises(ValueError, match=re.escape(name)):
        read_dataset(Files(tmp_path / name))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [('id="5"', 'id="4"', "repeats"), ('target="1"', 'target="x"', "'x'")],
)
def test_faults_in_graphml_are_not_merged_away(old, new, message, tmp_path):
    nx.write_graphml(nx.karate_club_graph(), path := tmp_path / "g.graphml")
    path.write_text(path.read_text().replace(old, new))
    with pytest.raises(ValueError, match=message):
        read_dataset(Files(path, label="club"))


def test_an_npz_file_is_never_unpickled(tmp_path):
    np.savez(tmp_path / "g.npz", edges=[[0, 1]], y=np.array([{}, {}]))
    with pytest.raises(ValueError, match="not of objects"):
        read_dataset(Files(tmp_path / "g.npz"))


@pytest.mark.parametrize(
    ("tables", "message"),
    [
        ({"edges": changed(EDGES, 9, "target", "x")}, "edges.csv, row 9, column 'target': .*'x'"),
        ({"edges": changed(EDGES, 9, "target", "07")}, "Ids are text, so '007' is another"),
        ({"edges": changed(EDGES, 5, "source", "")}, "row 5, column 'source': the id is empty"),
        ({"edges": f"Title\n\n{text(EDGES[:3])}\n \n# Note\n7,x\n"}, "row 9, column 'target'"),
        ({"edges": text(EDGES) + "7,NA,p1\n"}, "row 24: '7,NA,p1' has 3 cells"),
        ({"edges": text(EDGES) + '7,"NA\np1,p2\n'}, "row 24: a quote is opened"),
        ({"label": "ID"}, "'id' holds the ids"),
        ({"edges": ""}, "edges.csv is empty"),
        ({"edges": "\ufeff\n,\n"}, "edges.csv is empty"),
        ({"edges": EDGES[:1]}, "edges.csv is empty"),
        ({"nodes": NODES[:1]}, "nodes.csv has a header but no rows"),
        ({"nodes": changed(NODES, 9, "id", "NA")}, "row 9, column 'id': .* repeats row 4"),
        ({"nodes": changed(NODES, 3, "mass", "-inf")}, "row 3, column 'mass': '-inf' is infinite"),
        ({"nodes": changed(NODES, 3, "mass", "1e39")}, "row 3, column 'mass': .*too large"),
        ({"nodes": changed(NODES, 3, "mass", "#DIV/0!")}, "row 3, column 'mass': .*no number"),
        ({"nodes": changed(NODES, 3, "mass", "2,5")}, "column 'mass': .*decimal commas"),
        ({"nodes": changed(NODES, 4, "pet", "Cat")}, "row 4, column 'pet': .*'cat' in row 2"),
        ({"nodes": changed(NODES, 1, "pet", "kind")}, "no column 'pet'.*row 1.*'kind'"),
        ({"nodes": changed(NODES, 1, "town", "pet")}, "two columns called 'pet'"),
        ({"nodes": [*NODES, ["Total", "160", "", "", ""]]}, "row 26, .*row of totals"),
        ({"nodes": with_column("pay", ["1,200", "950"] * 12)}, "row 2, .*thousands comma"),
        ({"nodes": text(with_column("pay", ["950", "1.200"] * 12), ";")}, "thousands point"),
        ({"nodes": with_column("pay", ["$12", "$9.50"] * 12)}, "column 'pay': .*no number"),
        ({"nodes": with_column("born", ["01/02/2024"] * 24)}, "column 'born': .*no date"),
        ({"nodes": text(NODES).encode("utf-16-le")}, "nodes.csv, row .*encoding utf-16"),
    ],
)
def test_faults_are_named(tables, message, tmp_path):
    with pytest.raises(ValueError, match=message):
        read(tmp_path, **tables)


def test_unknown_nodes_can_be_added_or_dropped(clean, tmp_path):
    edges = [*EDGES, ["7", "new"], ["new", "NA"]]
    assert_same(read(tmp_path, edges, unknown_nodes="drop"), clean)
    added = read(tmp_path, edges, unknown_nodes="add")
    assert added.complex.nodes == [*IDS, "new"]
    assert added.y[-1] == -1
    assert {*added.complex.cells(1)} - {*clean.complex.cells(1)} == {("7", "new"), ("NA", "new")}


def test_weights_count_only_when_named(tmp_path):
    edges = with_column("strength", range(22), EDGES)
    assert read(tmp_path, edges).complex.edge_weight is None
    weights = read(tmp_path, edges, weight="strength").complex.edge_weight
    assert weights.tolist() == pytest.approx(np.arange(22) / 11)
    with pytest.raises(ValueError, match="row 4, column 'strength'"):
        read(tmp_path, changed(edges, 4, "strength", "-1"), weight="strength")


@pytest.mark.parametrize("above", ["", "a,b,c\n", "Groups\n\na,b,c\n"])
def test_only_listed_simplices_are_filled(above, tmp_path):
    edges = [*EDGES, ["p0", "p4"]]  # Closes the triangle p0, p2, p4.
    (path := tmp_path / "simplices.csv").write_text(f"{above}NA,7,007\np1,p8,\n7,NA,007\n")
    assert read_dataset(write(tmp_path, edges), 2).complex.cells(2) == [("p0", "p2", "p4")]
    for source in (path, [["7", "007", "NA"], ["p1", "p8"]]):
        cx = read_dataset(write(tmp_path, edges, simplices=source), 2).complex
        assert cx.cells(2) == [("007", "7", "NA")]
        assert {("p1", "p8"), ("007", "7"), ("p0", "p4")} <= set(cx.cells(1))


def test_a_faulty_simplex_is_named(tmp_path):
    (path := tmp_path / "simplices.csv").write_text("p1,p2\n\n7,x,NA\n")
    with pytest.raises(ValueError, match=r"simplices\.csv, row 3: the node 'x' is not"):
        read(tmp_path, simplices=path)


@pytest.mark.parametrize("rest", [("", "2"), (",x", "2,x")])
def test_a_first_edge_with_gaps_is_no_title(rest, clean, tmp_path):
    lines = text(EDGES[1:]).splitlines()
    edges = "".join(f"{line},{rest[row > 0]}\n" for row, line in enumerate(lines))
    assert_same(read(tmp_path, edges), clean)
    gaps = rest[0].rstrip("x")
    title = f"Export,2024,{gaps}\nExport,2025,{gaps}\nu,v,{rest[1]}\n"
    assert_same(read(tmp_path, title + edges), clean)


def test_an_edge_needs_two_columns(tmp_path):
    with pytest.raises(ValueError, match="both 'source'"):
        read(tmp_path, source="source", target="source")


def test_npz_row_numbers_are_not_taken_for_ids(tmp_path):
    arrays = {"ids": np.arange(1, 7), "x": np.eye(6), "y": [0, 1] * 3}
    arrays |= {"train_idx": [0, 1], "idx_val": [2, 3], "test_idx": [5]}
    for edges, ends in [
        ({"edge_index": [[1], [2]]}, ("2", "3")),
        ({"edges": [[1, 2]]}, ("1", "2")),
    ]:
        np.savez(tmp_path / "g.npz", **arrays, **edges)
        dataset = read_dataset(Files(tmp_path / "g.npz"))
        assert dataset.complex.cells(1) == [ends]
        assert [split.rows.tolist() for split in dataset.splits] == [[0, 1, 2, 3, 5]]
    for name, value in [("ids", 6), ("test_idx", [6])]:
        np.savez(tmp_path / "g.npz", **arrays | edges | {name: value})
        with pytest.raises(ValueError, match=name):
            read_dataset(Files(tmp_path / "g.npz"))


def test_arrow_views_are_text_and_maps_are_named():
    edges, nodes = {"u": [0], "v": [1]}, {"id": range(6), "label": [0, 1] * 3}
    views = pa.array(["a", "b", "b"] * 2, pa.string_view())
    assert read_dataset(Files(edges, nodes | {"z": views})).x_0[:, 0].tolist() == [1, 0, 0] * 2
    maps = pa.array([[("a", 1)]] * 6, pa.map_(pa.string(), pa.int8()))
    with pytest.raises(ValueError, match="column 'z': it holds map"):
        read_dataset(Files(edges, nodes | {"z": maps}))
