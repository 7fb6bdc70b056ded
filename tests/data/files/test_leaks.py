"""The label, the ids and the splits stay out of the features, however they are repeated."""

import numpy as np
import pytest

from tests.data.pets import EDGES, NODES, read, with_column
from topo_sheaf.data import Files, read_dataset

PETS = [cells[-1] for cells in NODES[1:]]
THREE = ["cat", "dog", "emu"] * 8
CLEAN = ["mass", "tame", "town"]


def features(folder, columns, labels=PETS, **options):
    rows = [cells[:-1] for cells in NODES]
    for name, values in {"pet": labels, **columns}.items():
        rows = with_column(name, values, rows)
    return [column.name for column in read(folder, nodes=rows, **options).schema.columns]


@pytest.mark.parametrize(
    ("labels", "columns"),
    [
        (["cat", "dog"] * 12, {"code": [4, 9] * 12}),
        (PETS, {"code": [{"cat": 4, "dog": 9, "": ""}[pet] for pet in PETS]}),
        (PETS, {"code": [pet == "cat" for pet in PETS]}),
        (PETS, {"code": ["Cat", "Dog"] * 12}),
        (PETS, {"code": PETS[:6] + [""] * 18}),
        (PETS[:8] + [""] * 16, {"code": PETS}),
        (sorted(THREE), {f"code {pet}": [x == pet for x in sorted(THREE)] for pet in THREE}),
    ],
)
def test_a_copy_of_the_label_is_no_feature_unless_asked_for(labels, columns, tmp_path, caplog):
    assert features(tmp_path, columns, labels) == CLEAN
    assert "repeat the label" in caplog.text
    assert features(tmp_path, columns, labels, categorical=list(columns)) == [*columns, *CLEAN]


@pytest.mark.parametrize(
    ("labels", "values"),
    [
        (PETS, [4, 9] * 12),  # Known for the nodes to predict.
        (PETS, ["x", ""] * 3 + [""] * 18),
        (sorted(THREE), ["fur"] * 16 + ["feathers"] * 8),
        (["cat", "dog"] * 12, [4, 9] * 11 + [9, 9]),
    ],
)
def test_a_telling_feature_is_kept(labels, values, tmp_path):
    assert features(tmp_path, {"coat": values}, labels) == ["coat", *CLEAN]


def test_an_old_index_is_no_feature(tmp_path):
    assert features(tmp_path, {"index": [7 * row % 24 for row in range(24)]}) == CLEAN
    assert features(tmp_path, {"index": [1, 2, 3, 5, 8, 9] * 4}) == ["index", *CLEAN]


def test_added_nodes_change_neither_classes_nor_features(tmp_path):
    rows = with_column("row", range(24), [[*cells[:-1], cells[-1] or "NA"] for cells in NODES])
    dataset = read(tmp_path, [*EDGES, ["007", "new"]], rows, unknown_nodes="add")
    assert dataset.complex.class_names == ["cat", "dog"]
    assert [column.name for column in dataset.schema.columns] == CLEAN


@pytest.mark.parametrize("prefix", ["is_", ""])
def test_flags_for_the_parts_are_a_split(prefix, tmp_path):
    rows = NODES
    for index, part in enumerate(["train", "valid", "test"]):
        rows = with_column(prefix + part, [row % 3 == index for row in range(24)], rows)
    dataset = read(tmp_path, nodes=rows)
    assert [column.name for column in dataset.schema.columns] == CLEAN
    assert [split.test.tolist() for split in dataset.splits] == [[*range(2, 22, 3)]]
    assert features(tmp_path, {f"{prefix}valid": [0, 1, 1] * 8}) != CLEAN


def test_a_stray_word_does_not_make_a_split_a_feature(tmp_path):
    with pytest.raises(ValueError, match="row 2, column 'set': 'holdout' is no part"):
        features(tmp_path, {"set": ["holdout", "val", "test"] + ["train"] * 21})
    assert "by" in features(tmp_path, {"by": ["train", "bus", "car"] * 8})


def many(labels, **columns):
    rows = np.arange(len(labels))
    nodes = {"id": rows, "label": labels, "noise": np.sin(rows), **columns}
    return read_dataset(Files({"u": rows[1:], "v": rows[:-1]}, nodes)).read


@pytest.mark.parametrize("labels", [np.arange(400) % 3, (np.arange(400) % 33 == 0).astype(int)])
@pytest.mark.parametrize("spell", [str, "abc".__getitem__, lambda label: 10.5 * label])
def test_a_copy_that_differs_in_one_cell_is_a_copy(labels, spell):
    copy = labels.copy()
    copy[0] = 1 - copy[0]
    summary = many(labels, copy=list(map(spell, copy)))
    assert summary.features == ["noise"]
    assert "repeat the label" in summary.unused_columns["copy"]


def test_indicators_that_differ_in_one_cell_are_a_copy():
    labels = np.arange(400) % 3
    indicators = np.eye(3)[np.r_[1, labels[1:]]]
    assert many(labels, **{f"is {k}": indicators[:, k] for k in range(3)}).features == ["noise"]


def test_a_strong_feature_is_no_copy():
    rows = np.arange(400)
    assert "test" in many(rows % 2, test=np.where(rows % 11, rows % 2, 1 - rows % 2)).features
    rare = (rows % 33 == 0).astype(int)  # A flag that finds most of them, with a few false alarms.
    assert "alarm" in many(rare, alarm=np.where(rows < 40, rows % 20 == 0, rare)).features


@pytest.mark.parametrize("spell", [str, "abc".__getitem__])
def test_a_stray_class_or_a_few_blank_labels_do_not_hide_a_copy(spell):
    copy = [spell(row % 2) for row in range(400)]
    for changed in (["2"], [""] * 4):
        labels = [*changed, *(str(row % 2) for row in range(len(changed), 400))]
        assert many(labels, copy=copy).features == ["noise"]
