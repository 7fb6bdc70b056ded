"""A file that can be read in two ways is refused, with advice that works."""

import numpy as np
import pytest
import torch

from tests.data.files.ring import (
    EDGES,
    LABELS,
    MASS,
    NODES,
    PAIRS,
    N,
    advice,
    assert_ring,
    files,
    lines,
    nodes,
    read,
    save,
)
from topo_sheaf.data import Files, GraphFiles, read_dataset


@pytest.mark.parametrize("header", [[["layer", "u", "v"]], []])
def test_three_columns_of_ids_need_source_and_target(header, tmp_path):
    edges = lines([*header, *([u % 3, u, v] for u, v in PAIRS)])
    with pytest.raises(ValueError, match=r"all hold node ids\. Name them with --source and"):
        read(tmp_path, edges)
    assert_ring(read(tmp_path, edges, source=2, target=3))


@pytest.mark.parametrize("other", ["road", 2024, 0.5])
def test_the_only_two_columns_of_ids_are_the_ends(other, tmp_path):
    dataset = read(tmp_path, lines([["layer", "u", "v"], *([other, *pair] for pair in PAIRS)]))
    assert_ring(dataset)
    assert (dataset.read.ends, dataset.read.unused_edge_columns) == (["u", "v"], ["layer"])


@pytest.mark.parametrize("unknown", ["refuse", "add", "drop"])
@pytest.mark.parametrize("shift", [10, 1000])
def test_the_column_that_the_edges_use_is_named(unknown, shift, tmp_path):
    edges = lines([["source", "target"], *(np.array(PAIRS) + shift)])
    tables = edges, nodes(row_key=range(shift, shift + N))
    (column,) = advice("id", "row_key does hold", tmp_path, *tables, unknown_nodes=unknown)
    assert_ring(read(tmp_path, *tables, id=column))


@pytest.mark.parametrize("unknown", ["refuse", "add", "drop"])
@pytest.mark.parametrize(
    ("spell", "cause"),
    [
        ("{}.0".format, "spell ids differently, such as '0.0' here.*'0'"),
        ("{:04}".format, "spell ids differently"),
        (lambda v: "5e+01" if v == 50 else v, "spell ids differently.*'50'"),
        (lambda v: v + 1, "count from 1 here, but from 0 there"),
    ],
)
def test_known_ids_in_another_form_are_neither_added_nor_dropped(unknown, spell, cause, tmp_path):
    edges = lines([["source", "target"], *(map(spell, pair) for pair in PAIRS)])
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, edges, unknown_nodes=unknown)


@pytest.mark.parametrize(
    ("unknown", "cause"),
    [("refuse", "belong together"), ("add", "Only 0 of the 60"), ("drop", "has no edges")],
)
def test_files_that_do_not_belong_together_never_train(unknown, cause, tmp_path):
    edges = lines([["source", "target"], *(np.array(PAIRS) + 500)])
    with pytest.raises(ValueError, match=cause) as error:
        read(tmp_path, edges, unknown_nodes=unknown)
    assert "--unknown-nodes" not in str(error.value)


def test_self_loops_are_no_edges(tmp_path):
    with pytest.raises(ValueError, match="has no edges"):
        read(tmp_path, lines([v, v] for v in range(N)))


def test_masks_that_leave_most_nodes_out_are_named_as_a_split_or_as_features(tmp_path):
    words = {
        name: (np.arange(N) % 10 == k) * 1 for k, name in enumerate(["train", "valid", "test"])
    }
    tables, cause = (EDGES, nodes(**words)), "only 18 of the 60 labelled"
    dataset = read(tmp_path, *tables, split=advice("split", cause, tmp_path, *tables))
    assert [split.val.tolist() for split in dataset.splits] == [[*range(1, N, 10)]]
    dataset = read(tmp_path, *tables, categorical=advice("categorical", cause, tmp_path, *tables))
    assert (len(dataset.splits), dataset.read.features) == (10, ["mass", "test", "train", "valid"])

    tables = EDGES, nodes(**words | {"test": np.arange(N) % 2})
    names = advice("categorical", "in two of them", tmp_path, *tables)
    assert len(read(tmp_path, *tables, categorical=names).splits) == 10


def test_numbered_masks_are_named_together(tmp_path):
    parts = ["train_mask", "val_mask", "test_mask"]
    masks = {f"{p}{s}": np.arange(N) % 10 == 3 * s + k for k, p in enumerate(parts) for s in (0, 1)}
    tables = EDGES, nodes(**masks)
    dataset = read(tmp_path, *tables, split=advice("split", "only 18", tmp_path, *tables))
    assert [int(split.train[0]) for split in dataset.splits] == [0, 3]


def test_a_commented_node_is_skipped_or_asked_about(tmp_path):
    assert_ring(read(tmp_path, nodes=NODES + "# 70,2,1\n"))
    tables = EDGES + "#70,1\n", NODES + "#70,2,1\n"
    (mark,) = advice("comment", "may be a comment or a node", tmp_path, *tables)
    assert_ring(read(tmp_path, *tables, comment=mark))
    assert read(tmp_path, *tables, comment="# ").complex.cells(1).count(("1", "#70")) == 1
    assert read(tmp_path, EDGES + "1,#70\n", tables[1]).complex.nodes[-1] == "#70"


@pytest.mark.parametrize("separator", ["\t", ";", ",", "|"])
def test_a_point_that_may_separate_thousands_is_settled_by_a_flag(separator, tmp_path):
    table = nodes(pay=["1.200", "950"] * 30).replace(",", separator)
    with pytest.raises(ValueError, match=r"column 'pay': '1\.200' may have.*--decimal"):
        read(tmp_path, nodes=table)
    for decimal, limits in {"point": [1.2, 950], "comma": [950, 1200]}.items():
        assert read(tmp_path, nodes=table, decimal=decimal).schema.columns[1].limits == limits


def test_the_decimal_mark_is_remembered(tmp_path):
    table = nodes(pay=["1.200", "950"] * 30).replace(",", ";")
    dataset = read(tmp_path, nodes=table, decimal="comma")
    cx = dataset.schema.read(files(tmp_path, "0,2\n", "id;mass;pay\n0;0,5;1.200\n2;8,5;1.200\n"), 1)
    assert torch.equal(cx.x_0, dataset.x_0[[0, 2]])


@pytest.mark.parametrize(
    "form", ["Jan {:02}, 1970", "{} January 1970", "{:02}-Jan-1970", "january {}th 1970"]
)
def test_dates_with_the_name_of_the_month_count_days(form, tmp_path):
    dates = [f'"{form.format(day)}"' for day in (5, 9, 20)] * 20
    column = read(tmp_path, nodes=nodes(born=dates)).schema.columns[0]
    assert (column.kind, column.centre, column.limits) == ("dates", 8, [4, 19])


@pytest.mark.parametrize(
    "form",
    ["0{}-Jan-20", "0{}.02.2020", "2020/1/{}", "{}. Mai 2020", "{}:30", "2020-0{}", "0{}JAN2020"],
)
def test_other_dates_and_times_are_named(form, tmp_path):
    tables = EDGES, nodes(born=[form.format(day) for day in (5, 9)] * 30)
    with pytest.raises(ValueError, match=r"column 'born': .* is no date"):
        read(tmp_path, *tables)
    assert "born" in read(tmp_path, *tables, categorical="born").read.features


@pytest.mark.parametrize(
    ("labels", "cause"),
    [
        (["$5", "$10", "$20"] * 20, "amounts"),
        ([18 + v % 25 for v in range(N)], "amounts, with 25 whole numbers from 18 to 42"),
        (["a", "b", "a|b"] * 20, "several labels"),
        (['"[0, 1]"', '"[1, 1]"'] * 30, "several labels"),
    ],
)
def test_what_may_be_amounts_or_sets_of_labels_are_classes_only_if_said_so(labels, cause, tmp_path):
    with pytest.raises(ValueError, match=f"may hold {cause}.*--task classify"):
        read(tmp_path, nodes=nodes(label=labels))
    assert read(tmp_path, nodes=nodes(label=labels), task="classify").n_classes == len(set(labels))


def test_many_numbered_classes_are_classes(tmp_path):
    table = lines([["id", "label"], *([v, 1 + v % 25] for v in range(2 * N))])
    assert read(tmp_path, nodes=table).n_classes == 25


def test_the_unit_of_weights_is_immaterial_and_all_zeros_are_refused(tmp_path):
    def weighted(unit):
        rows = [["u", "v", "w"], *([u, v, unit * (1 + u % 4)] for u, v in PAIRS)]
        return files(tmp_path, lines(rows), weight="w")

    dataset = read_dataset(weighted(1))
    assert dataset.complex.edge_weight.median() == 1
    for unit in (1e-9, 1e6):
        for cx in (read_dataset(weighted(unit)).complex, dataset.schema.read(weighted(unit), 1)):
            torch.testing.assert_close(cx.edge_weight, dataset.complex.edge_weight)
    with pytest.raises(ValueError, match="all the weights in column 'w' are 0"):
        read_dataset(weighted(0))


def test_an_arc_of_weight_0_leaves_the_opposite_arc_its_weight(tmp_path):
    arcs = [*([u, v, 2] for u, v in PAIRS), [1, 0, 0]]
    assert read(tmp_path, lines(arcs), weight=3).complex.edge_weight.unique().tolist() == [1]


DAYS = [f"2022-04-{10 + v % 20}" for v in range(N)]


@pytest.mark.parametrize(
    ("trained", "given", "cause"),
    [
        (DAYS, [day.replace("-", "") for day in DAYS], "holds numbers, but held dates"),
        ([v % 7 for v in range(N)], DAYS, "holds dates, but held numbers"),
        ([3000, 4000, 9000] * 20, [3, 4, 9] * 20, "outside those in training, 3000 to 9000"),
        ([3, 4, 9] * 20, [3] + [1095] * 59, "such as '1095', lie outside"),
        ([3, 4, 9] * 20, [""] * N, "is empty"),
        (["red", "grey"] * 30, ["rot", "grau"] * 30, "only new values or nearly so, such as 'rot'"),
    ],
)
def test_a_column_unlike_the_one_trained_on_is_refused(trained, given, cause, tmp_path):
    schema = read(tmp_path, nodes=nodes(value=trained)).schema
    with pytest.raises(ValueError, match=f"column 'value': .*{cause}.*--extrapolate value"):
        schema.read(files(tmp_path, nodes=nodes(value=given)), 1)
    assert (
        schema.read(files(tmp_path, nodes=nodes(value=given), extrapolate="value"), 1).shape[0] == N
    )


def test_a_few_nodes_may_lie_a_little_beyond_those_trained_on(tmp_path):
    schema = read(tmp_path).schema
    assert schema.read(files(tmp_path, "a,b\n", "id,mass\na,12\nb,15\n"), 1).shape == (2, 1)
    with pytest.raises(ValueError, match="outside those in training"):
        schema.read(files(tmp_path, "a,b\n", "id,mass\na,1200\nb,1500\n"), 1)


def test_a_file_of_labels_must_show_where_it_starts(tmp_path):
    labels = lines(zip(LABELS))
    inner = lines(pair for pair in PAIRS if 0 not in pair)
    with pytest.raises(ValueError, match=r"node 0 or node 1\. Say which with --first-id"):
        read(tmp_path, inner, labels)
    assert read(tmp_path, inner, labels, first_id=0).complex.nodes[0] == "0"
    for header in ("class", "60", "0"):
        with pytest.raises(ValueError, match="may be a header or the first node's label"):
            read(tmp_path, nodes=f"{header}\n{labels}")
    with pytest.raises(ValueError, match=r"row 21: .*Write \?"):
        read(tmp_path, nodes=labels.replace("0\n1", "0\n\n1"))
    with pytest.raises(ValueError, match="the node '59' is not in"):
        read(tmp_path, nodes=labels[:-2])


def test_without_a_header_the_label_is_asked_for_unless_it_stands_out(tmp_path):
    table = lines([v, LABELS[v], v % 2] for v in range(N))
    with pytest.raises(ValueError, match="not clear which column holds the labels"):
        read(tmp_path, nodes=table)
    assert_ring(read(tmp_path, nodes=table, label=2))


def test_lone_ids_are_no_simplices(tmp_path):
    path = save(tmp_path, "x-simplices.txt", lines(zip(np.ravel(PAIRS))))
    with pytest.raises(ValueError, match=r"one id on each line.*NAME-nverts\.txt"):
        read_dataset(Files(nodes=save(tmp_path, "n.csv", NODES), simplices=path))


def test_the_summary_says_what_was_used_and_left(tmp_path, caplog):
    rows = [[u, v, "Directed", 2, "knows"] for u, v in [*PAIRS, (1, 0), (5, 5)]]
    edges = lines([["Source", "Target", "Type", "edge_weight", "relation"], *rows])
    table = nodes(part=["train", "val", "test"] * 20, note=["x"] * N, age=[1, 2, 4] * 20)
    given = files(tmp_path, edges, table)
    summary = read_dataset(Files(given.edges, given.nodes, ignore="age")).read
    assert caplog.messages == ["\n".join(summary.lines())]
    assert summary.lines()[1:] == [
        "  ends:     'Source', 'Target'",
        "  arcs:     119 edges run one way; only directed models use that direction, and "
        "--undirected drops it",
        "  id:       'id'",
        "  label:    'label' on 60 nodes, with the classes '0', '1', '2'",
        "  features: 'mass'",
        "  splits:   1, from 'part': 20 train, 20 val, 20 test",
        "  left out: of 122 edges listed, 1 repeated or reversed ones were merged "
        "and 1 self-loops dropped",
        "  left out: edge columns 'edge_weight', 'relation' (--weight names a column of weights)",
        "  left out: columns 'age' (--ignore)",
        "  left out: columns 'note' (constant, or text that seldom repeats)",
    ]
    assert summary.to_dict()["splits"] == [{"from": "'part'", "train": 20, "val": 20, "test": 20}]
    assert_ring(read_dataset(GraphFiles(given.edges, given.nodes)))


@pytest.mark.parametrize("spell", ["{}.0".format, "film {}".format])
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 0, 2), (2, 0, 1)])
def test_counts_never_stand_in_for_an_end_that_does_not_match(spell, order, tmp_path):
    rows = [["a", "b", "count"], *([u, spell(v), 1 + u % 5] for u, v in PAIRS)]
    with pytest.raises(ValueError, match="not clear which two columns"):
        read(tmp_path, lines([row[k] for k in order] for row in rows))


def test_the_header_that_pandas_gives_unnamed_columns(tmp_path):
    edges = lines([[0, 1, 2], *([*pair, 0.5] for pair in PAIRS[1:])])
    with pytest.raises(ValueError, match="--source 0 --target 1 if it is a header"):
        read(tmp_path, edges)
    assert read(tmp_path, edges, source=0, target=1).complex.edges.tolist() == PAIRS[1:]
    assert_ring(read(tmp_path, edges, source=1, target=2))
    table = lines([[0, 1], *enumerate(LABELS, 1)])
    assert_ring(read(tmp_path, lines(np.array(PAIRS) + 1), table, label=1))


def test_a_short_first_edge_is_no_title(tmp_path):
    with pytest.raises(ValueError, match=r"row 2: .* has 3 cells"):
        read(tmp_path, lines([PAIRS[0], *([*pair, 0.5] for pair in PAIRS[1:])]))
    assert "skipped as a title" in read(tmp_path, "My ring,\n" + EDGES).read.notes[0]


def test_only_columns_of_members_make_a_simplex(tmp_path):
    rows, table = [[v, v + 1, v + 2] for v in range(0, N, 3)], save(tmp_path, "n.csv", NODES)

    def triangles(text):
        given = Files(nodes=table, simplices=save(tmp_path, "s.csv", text))
        return [[*map(int, cell)] for cell in read_dataset(given, 2).complex.cells(2)]

    numbered = lines([k, *row] for k, row in enumerate(rows))
    assert triangles(",a,b,c\n" + numbered) == triangles(lines(rows) + "#0,9,20\n") == rows
    with pytest.raises(ValueError, match=r"'face_id', 'v1'.* some may hold no members"):
        triangles("face_id,v1,v2,v3\n" + numbered)


@pytest.mark.parametrize(
    ("masks", "split", "sizes"),
    [
        ({"training": [1, 0, 0], "validation": [0, 1, 0], "testing": [0, 0, 1]}, (), (20, 20)),
        ({"train_mask": "tff", "val_mask": "ftf", "test_mask": "fft"}, (), (20, 20)),
        ({"is_train": [1, 1, 0]}, (), (9, 20)),
        ({"is_test": [0, 0, 1]}, "is_test", (9, 20)),
        ({"train": [1, 1, 0]}, "train", (9, 20)),
    ],
)
def test_masks_hold_out_the_nodes_that_the_user_held_out(masks, split, sizes, tmp_path):
    dataset = read(tmp_path, nodes=nodes(**{k: [*v] * 20 for k, v in masks.items()}), split=split)
    (found,) = dataset.splits
    assert found.test.tolist() == [*range(2, N, 3)]
    assert ((len(found.val), len(found.test)), dataset.read.features) == (sizes, ["mass"])


@pytest.mark.parametrize(
    ("labels", "classes"),
    [
        (["K", 1, 2], ["1", "2", "K"]),
        ([r"\N", 1, 2], ["1", "2"]),
        ([f"{k:.18e}" for k in (0, 1, 10)], ["0", "1", "10"]),
    ],
)
def test_class_numbers_as_programs_write_them(labels, classes, tmp_path):
    assert read(tmp_path, nodes=nodes(label=labels * 20)).complex.class_names == classes


def test_a_run_remembers_the_number_of_its_column_of_ids(tmp_path):
    given = files(tmp_path, nodes=lines(zip(MASS, range(N), LABELS, strict=True)), id=2)
    dataset = read_dataset(given)
    cx = dataset.schema.read(GraphFiles(given.edges, given.nodes), 1)
    assert torch.equal(cx.x_0, dataset.x_0)
