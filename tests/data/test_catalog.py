import io
import pickle

import numpy as np
import pytest
import torch
from scipy.sparse import csr_matrix

from topo_sheaf.data import load_dataset
from topo_sheaf.data.published import graphs as published
from topo_sheaf.data.published import planetoid

# Nodes, edges, features, classes, and the share of edges within a class.
FACTS = {
    "texas": (183, 279, 1703, 5, 0.06),
    "wisconsin": (251, 450, 1703, 5, 0.18),
    "cornell": (183, 277, 1703, 5, 0.12),
    "cornell_2020": (183, 277, 1703, 5, 0.30),
    "actor": (7600, 26659, 932, 5, 0.22),
    "chameleon": (2277, 31371, 2325, 5, 0.23),
    "chameleon_filtered": (890, 8854, 2325, 5, 0.24),
    "squirrel": (5201, 198353, 2089, 5, 0.22),
    "squirrel_filtered": (2223, 46998, 2089, 5, 0.21),
    "minesweeper": (10000, 39402, 7, 2, 0.68),
    "tolokers": (11758, 519000, 10, 2, 0.59),
    "cora": (2708, 5278, 1433, 7, 0.81),
    "citeseer": (3327, 4552, 3703, 6, 0.74),
    "contact_high_school": (327, 5818, 327, 9, 0.69),
    "contact_primary_school": (242, 8317, 242, 11, 0.31),
}


@pytest.fixture
def real(data_dir):
    def load(name, max_rank=1):
        try:
            return load_dataset(name, max_rank, folder=data_dir)
        except OSError:
            pytest.skip(f"real data: {name} is not in {data_dir}")

    return load


def facts(dataset):
    u, v = dataset.y[dataset.complex.edges].T
    homophily = (u == v).float().mean().item()
    return *dataset.complex.shape, dataset.in_channels, dataset.n_classes, homophily


@pytest.mark.parametrize("name", FACTS)
def test_published_data_sets(real, name):
    dataset = real(name)
    assert facts(dataset) == pytest.approx(FACTS[name], abs=0.006)
    assert (dataset.name, len(dataset.splits)) == (name, 10)
    assert (dataset.metric == "roc_auc") == (name in ("minesweeper", "tolokers"))


@pytest.mark.parametrize(
    "name", ["texas", "wisconsin", "actor", "chameleon", "chameleon_filtered", "squirrel_filtered"]
)
def test_a_directed_set_is_the_undirected_one_with_arcs(real, name):
    directed, plain = real(f"{name}_directed"), real(name)
    assert torch.equal(directed.complex.edges, plain.complex.edges)
    assert torch.equal(directed.y, plain.y)
    assert torch.equal(directed.splits[9].test, plain.splits[9].test)
    assert directed.complex.direction.abs().float().mean() > 0.25


def test_telegram(real):
    cx = real("telegram").complex
    assert cx.y.bincount().tolist() == [39, 84, 30, 92]
    assert len(cx.arcs()[0]) <= 8912 and cx.direction.any() and cx.edge_weight.max() > 1


@pytest.mark.parametrize(
    ("name", "sizes"),
    [("cora_cocitation", (2708, 1433, 7)), ("ntu2012", (2012, 100, 67))],
)
def test_published_hypergraphs(real, name, sizes):
    dataset = real(name)
    assert (*dataset.x_0.shape, dataset.n_classes) == sizes
    assert not dataset.complex.is_oriented


def test_ocean_drifters(real):
    drifters = real("ocean_drifters", 2)
    assert (drifters.complex.shape, drifters.flows.shape) == ((133, 320, 186), (200, 320))
    assert [len(drifters.splits[0].test), drifters.n_classes] == [40, 2]


@pytest.mark.parametrize(
    ("city", "shape"),
    [("anaheim", (416, 634)), ("barcelona", (930, 1798)), ("chicago", (546, 1088))],
)
def test_roads(real, city, shape):
    roads = real(f"roads_{city}")
    assert roads.complex.shape == shape
    assert len(roads.splits[0].train) == shape[1] // 2
    if city == "anaheim":  # Traffic is conserved at every node but the 38 zones.
        net = roads.complex.incidence_matrix(1) @ roads.flows
        assert net[38:].abs().max() < 0.01 < net[:38].abs().max()


def test_the_old_cornell_has_the_nodes_of_texas_and_the_splits_of_cornell(real):
    old, texas, cornell = map(real, ("cornell_2020", "texas", "cornell"))
    assert torch.equal(old.x_0, texas.x_0)
    assert torch.equal(old.y, texas.y)
    assert torch.equal(old.splits[9].rows, cornell.splits[9].rows)


def test_citeseers_nodes_without_features_have_no_label(real):
    dataset = real("citeseer")
    assert torch.equal(dataset.y < 0, dataset.x_0.sum(1) == 0)
    assert (dataset.y < 0).sum() == 15


def test_contacts_fill_only_the_groups_that_met(real):
    cx = real("contact_high_school", max_rank=2).complex
    assert cx.shape == (327, 5818, 2370)
    assert cx.locate((204, 257, 291))[0] == 2
    assert "2BIO1" in cx.class_names


def test_built_in_data_sets_leave_the_seed_alone_and_do_not_depend_on_it():
    state = torch.get_rng_state()
    first = load_dataset("heterophilic")
    assert torch.equal(torch.get_rng_state(), state)
    assert facts(first) == pytest.approx((1000, 7876, 7, 2, 0.34), abs=0.006)
    assert facts(load_dataset("karate")) == pytest.approx((34, 78, 34, 2, 0.86), abs=0.006)


def test_an_unknown_name_lists_the_known_ones():
    with pytest.raises(ValueError, match=r"'Texas'.*'texas'"):
        load_dataset("Texas")


def npz(**arrays):
    file = io.BytesIO()
    np.savez(file, **arrays)
    return io.BytesIO(file.getvalue())


def test_the_npz_reader(monkeypatch):
    masks = np.eye(3, dtype=np.uint8).repeat(2, axis=1)[:, None]
    file = npz(
        node_features=np.arange(6.0)[:, None],
        node_labels=np.arange(6) % 2,
        edges=np.array([[1, 0], [2, 5]]),
        **dict(zip(("train_masks", "val_masks", "test_masks"), masks, strict=True)),
    )
    monkeypatch.setattr(published, "open_files", lambda *_: [file])
    dataset = load_dataset("questions")
    assert dataset.metric == "roc_auc"
    assert dataset.complex.edges.tolist() == [[0, 1], [2, 5]]
    assert dataset.splits[0].val.tolist() == [2, 3]


def test_the_planetoid_reader_places_rows_by_the_test_index(monkeypatch):
    first_x, last_x = csr_matrix([[1.0], [2.0]]), csr_matrix([[5.0], [3.0]])
    objects = [{0: [1, 0], 4: [1]}, first_x, np.eye(2), last_x, np.eye(2)]
    masks = {"train_mask": [1, 0, 0, 1, 0], "val_mask": [0, 1, 0, 0, 0], "test_mask": [0] * 4 + [1]}
    files = [io.BytesIO(b"4\n2\n"), *objects, npz(**masks)]
    monkeypatch.setattr(planetoid, "open_files", lambda *_: files)
    monkeypatch.setattr(planetoid, "unpickle", lambda content: content)
    dataset = load_dataset("pubmed")
    assert dataset.x_0[:, 0].tolist() == [1, 2, 3, 0, 5]
    assert dataset.y.tolist() == [0, 1, 1, -1, 0]
    assert dataset.splits[0].train.tolist() == [0]
    assert dataset.complex.edges.tolist() == [[0, 1], [1, 4]]


def test_a_pickle_that_names_a_function_is_refused_before_it_runs(capsys):
    class Printer:
        def __reduce__(self):
            return print, ("ran",)

    with pytest.raises(ValueError, match=r"not builtins\.print"):
        planetoid.unpickle(io.BytesIO(pickle.dumps(Printer())))
    assert capsys.readouterr().out == ""


@pytest.mark.parametrize("name", ["texas", "cornell_2020", "cora"])
def test_published_features_take_the_default_dtype(name, data_dir):
    torch.set_default_dtype(torch.float64)
    try:
        assert load_dataset(name, folder=data_dir).x_0.dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)
