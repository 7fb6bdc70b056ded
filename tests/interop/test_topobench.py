"""The configs for TopoBench, called as its wrappers call a backbone. TopoBench is not needed."""

from importlib.resources import files

import pytest
import torch
import yaml
from torch.testing import assert_close

from tests.interop.complexes import cell_complex, hypergraph, mixed_complex
from tests.test_docs import build


def backbone(domain):
    text = (files("topo_sheaf.interop.topobench") / "model" / domain / "sheaf.yaml").read_text()
    config = yaml.safe_load(text.replace("${model.feature_encoder.out_channels}", "4"))
    assert config["model_domain"] == domain
    module = build(config["backbone"])
    assert module.out_channels == 4
    return module


def features_of(cx):
    return {f"rank_{rank}": torch.randn(count, 4) for rank, count in enumerate(cx.shape)}


def test_the_graph_backbone():
    cx, module, x_0 = mixed_complex(), backbone("graph"), torch.randn(9, 4)
    edge_index = cx.adjacency_matrix(0).indices()
    got = module(x_0, edge_index, batch=cx.batch(0), edge_weight=None)
    first, second = module.module.layers
    assert_close(got, second(first(x_0, cx), cx))


@pytest.mark.parametrize("signed", [False, True])
def test_the_simplicial_backbone(signed):
    cx, module = mixed_complex(), backbone("simplicial")
    ranks, features = range(module.layers[0].max_rank + 1), features_of(cx)
    incidences = {f"rank_{k}": cx.incidence_matrix(k, signed) for k in ranks[1:]}
    laplacians = {f"rank_{k}": cx.hodge_laplacian_matrix(k, signed) for k in ranks}
    assert_close(module(features, incidences, laplacians), module.layers(features, cx))


def test_the_cell_backbone():
    cx, module = cell_complex(), backbone("cell")
    features = features_of(cx)
    got = module(
        **{f"x_{rank}": x for rank, x in enumerate(features.values())},
        incidence_1_t=cx.incidence_matrix(1, signed=False).T,
        adjacency_0=cx.adjacency_matrix(1),
        incidence_2=cx.incidence_matrix(2, signed=False),
    )
    assert_close(got, tuple(module.layers(features, cx).values()))


def test_the_hypergraph_backbone():
    hg, module, x_0 = hypergraph(), backbone("hypergraph"), torch.randn(7, 4)
    first, second = module.layers
    assert_close(module(x_0, hg.incidence_matrix(1)), second(first(x_0, hg)[0], hg))
