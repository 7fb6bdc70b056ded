import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from topo_sheaf.data import Dataset, Split, stratified_splits
from topo_sheaf.lifting import from_edges


def path(y=(0, 1, 0, 1, 0, 1, None), x=None):
    edges = [(k, k + 1) for k in range(len(y) - 1)]
    return from_edges(edges, len(y), x=torch.eye(len(y)) if x is None else x, y=list(y))


@given(st.lists(st.integers(-1, 4), max_size=60))
def test_stratified_splits_divide_each_class(labels):
    y = torch.tensor([0, 0, 0, *labels])
    for split in stratified_splits(y, count=2):
        assert sorted(split.rows.tolist()) == (y >= 0).nonzero()[:, 0].tolist()
        for label, size in zip(*y[y >= 0].unique(return_counts=True), strict=True):
            counts = [(y[rows] == label).sum() for rows in (split.train, split.val, split.test)]
            assert all(counts[:size])
            assert abs(counts[0] - 0.6 * size) <= 1


def test_a_split_depends_on_the_seed_and_its_number_alone():
    y = torch.arange(60) % 3
    few, many, other = stratified_splits(y, 2), stratified_splits(y), stratified_splits(y, seed=1)
    assert torch.equal(few[1].rows, many[1].rows)
    assert len({tuple(split.rows.tolist()) for split in many + other}) == 20


@pytest.mark.parametrize("sparse", [False, True])
def test_normalising_keeps_signs_empty_rows_and_the_original(sparse):
    x = torch.tensor([[1.0, 3.0], [0.0, 0.0], [-0.1, 0.1]])
    dataset = Dataset(path([0, 0, 0], x.to_sparse() if sparse else x.clone()))
    result = dataset.normalized().x_0
    assert result.is_sparse == sparse
    torch.testing.assert_close(result.to_dense(), torch.tensor([[0.25, 0.75], [0, 0], [-0.5, 0.5]]))
    assert torch.equal(dataset.x_0.to_dense(), x)


@pytest.mark.parametrize("sparse", [False, True])
@pytest.mark.parametrize("scale", [1e-30, 1, 1e30])
def test_l2_gives_unit_length_at_any_scale(sparse, scale):
    x = scale * torch.tensor([[3.0, -4.0], [0.0, 0.0], [0.0, 2.0]])
    result = Dataset(path([0, 0, 0], x.to_sparse() if sparse else x)).normalized("l2").x_0
    assert result.is_sparse == sparse
    torch.testing.assert_close(result.to_dense(), torch.tensor([[0.6, -0.8], [0, 0], [0, 1]]))


@pytest.mark.parametrize(
    ("build", "message"),
    [
        (lambda: Split([0, 1], [2], [1]), "Row 1 is listed more than once"),
        (lambda: Dataset(path([0, 0, 0])).normalized("max"), "Unknown norm 'max'.*'l2'"),
        (lambda: Split([0], [], [1]), "needs training and validation"),
        (lambda: Split([0.5], [1]), "row numbers or a boolean mask"),
        (lambda: Split(torch.ones(3, 2, dtype=torch.bool), [1]), r"shape \(3, 2\)"),
        (lambda: Dataset(path(), [Split([0], [7])]), "row 7, but rows run from 0 to 6"),
        (lambda: Dataset(path(), [Split([0], [-1])]), "row -1"),
        (lambda: Dataset(path()).split(Split([0], [6])), "row 6, which has no label"),
        (lambda: Dataset(path()).split(10), "splits 0 to 9"),
        (lambda: Dataset(path().replace(x_0=None)), "no node features"),
        (lambda: Dataset(path().replace(y=None)), "no labels"),
        (lambda: Dataset(path([0, 1, 2])), "three labelled nodes"),
        (lambda: Dataset(path(), metric="f1"), "Unknown metric"),
        (lambda: Dataset(path([0, 1, 2] * 3), metric="roc_auc"), "two classes"),
        (lambda: Dataset(path(), [Split([1], [0, 2])], "roc_auc"), "both classes"),
        (lambda: stratified_splits(path().y, train=0.9), "sum to less than 1"),
    ],
)
def test_bad_input_is_named(build, message):
    with pytest.raises(ValueError, match=message):
        build()


def test_a_mask_must_cover_every_node():
    rows = torch.arange(6)  # The labelled nodes only.
    with pytest.raises(ValueError, match="mask of length 6, but there are 7"):
        Dataset(path(), [Split(rows < 2, rows >= 2)])


def test_splits_come_from_lists_and_arrays_and_may_stand_alone():
    (split,) = stratified_splits([0, 1, 0, 1, 0, 1, -1], count=1)
    alone = Split(split.train.numpy()[::-1], split.val)
    assert Dataset(path(), alone).splits[0].train.tolist() == split.train.tolist()
    with pytest.raises(TypeError, match="make each a Split"):
        Dataset(path(), [([0], [1], [2])])
    with pytest.raises(TypeError, match="lift it first"):
        Dataset("karate")
