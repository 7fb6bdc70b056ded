import pytest
import torch
from torch.testing import assert_close

from tests.nn.complexes import COMPLEXES, block_diagonal, dense_coboundary, dense_mix
from tests.nn.graphs import randomized
from topo_sheaf.lifting import from_edges
from topo_sheaf.nn import HSNLayer, SheafHSN, SheafHSNLayer


def inputs(cx, channels=6):
    x = torch.randn(cx.shape[0], channels, dtype=torch.float64, device=cx.device)
    adjacency_0 = cx.adjacency_matrix(0, dtype=torch.float64)
    return x, cx.incidence_matrix(1), adjacency_0, cx.incidence_matrix(2)


@pytest.mark.parametrize(
    ("maps", "normalization", "centred"),
    [
        *((maps, "augmented", True) for maps in ("orthogonal", "identity")),
        *((maps, None, False) for maps in ("orthogonal", "diagonal", "general", "identity")),
    ],
)
@pytest.mark.parametrize("name", COMPLEXES)
def test_layer_computes_its_equation_on_the_sheaf_that_it_gives(
    name, maps, normalization, centred, device
):
    cx = COMPLEXES[name]().to(device)
    layer = randomized(SheafHSNLayer(6, 3, maps, normalization=normalization, centred=centred))
    layer.to(device)
    x, *matrices = inputs(cx)
    sheaf = layer.sheaf(x, cx)
    lower, upper = (dense_coboundary(sheaf, k, False, bool(normalization)) for k in (0, 1))
    adjacency = lower.T @ lower - block_diagonal(lower.T @ lower, 3)

    def branch(index, there, back):
        hidden = (there @ dense_mix(x, layer.w1[index], layer.w2[index])).sigmoid() - centred / 2
        return dense_mix(back @ hidden, layer.w1[index + 1], layer.w2[index + 1]).view(x.shape)

    graph_only = branch(0, adjacency, adjacency) + branch(2, lower, lower.T)
    assert_close(layer(x, *matrices[:2]), graph_only)
    assert_close(layer(x, *matrices), graph_only + branch(4, upper @ lower, lower.T @ upper.T))


def test_identity_maps_without_normalization_give_hsn():
    cx = COMPLEXES["cliques"]()
    layer = randomized(SheafHSNLayer(6, 2, "identity", max_rank=1, normalization=None))
    plain = HSNLayer(6).double()
    names = ["level1_0_to_0", "level2_0_to_0", "level1_0_to_1", "level2_1_to_0"]
    thetas = zip(names, layer.w1, layer.w2, strict=True)
    plain.load_state_dict(
        {f"conv_{name}.weight": torch.kron(w1.T.contiguous(), w2) for name, w1, w2 in thetas}
    )
    x, incidence_1, adjacency_0, _ = inputs(cx)
    assert_close(layer(x, incidence_1), plain(x, incidence_1.abs(), adjacency_0))


def test_the_model_gives_the_sheaf_that_each_layer_used():
    cx, model = COMPLEXES["weighted"](), randomized(SheafHSN(6, 4, 2))
    x, *matrices = inputs(cx)
    _, hidden, _ = model.hidden_states(x, *matrices)
    _, second = model.sheaves(x, cx)
    assert second.max_rank == 2
    assert_close(second.maps, model.layers[1].sheaf(hidden, cx).maps)
    assert model.sheaves(x, cx.skeleton(1))[0].max_rank == 1


def test_bad_options_and_triangles_are_named():
    x, incidence_1, _, incidence_2 = inputs(COMPLEXES["cliques"]())
    with pytest.raises(TypeError, match="fixed"):
        SheafHSNLayer(6, fixed=["low_pass"])
    with pytest.raises(ValueError, match="Unknown max_rank 3"):
        SheafHSNLayer(6, max_rank=3)
    with pytest.raises(ValueError, match="max_rank=1"):
        SheafHSNLayer(6, max_rank=1).double()(x, incidence_1, None, incidence_2)
    with pytest.raises(ValueError, match=r"incidence_2.*transposed"):
        SheafHSNLayer(6).double()(x, incidence_1, None, incidence_2.t())


def test_identity_maps_run_on_a_complex_without_edges():
    x, *matrices = inputs(from_edges([], 3, 2))
    assert_close(SheafHSNLayer(6, 3, "identity").double()(x, *matrices), torch.zeros_like(x))
