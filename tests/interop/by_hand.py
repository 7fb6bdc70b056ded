"""Each of TopoModelX's layers called directly, on matrices that are written out densely."""

import copy

import torch
from torch.testing import assert_close

from tests.interop.complexes import Dense

# HyperGAT takes the softmax of each attention score by itself, which is 1.
UNUSED = ("att_weight1", "att_weight2")


def ranked(items, start=0):
    return {f"rank_{rank}": item for rank, item in enumerate(items, start)}


def sccn(layer, x, m):
    return layer(ranked(x), ranked([m.n[1], m.n[2]], 1), ranked(m.hodge.values())).values()


def scconv(layer, x, m):
    incidences = m.n[1].T, m.n[1], m.n[2].T, m.n[2]
    return layer(*x, *incidences, m.up[0], m.up[1], m.down[1], m.down[2])


def san(layer, x, m):
    projector = (torch.eye(len(x[1])) - m.hodge[1] / 2).matrix_power(5)
    return x[0], layer(x[1], m.up[1].to_sparse(), m.down[1].to_sparse(), projector)


def sccnn(layer, x, m):
    top = [m.hodge[2]] if layer.sc_order == 2 else [m.down[2], m.up[2]]
    return layer(x, [m.hodge[0], m.down[1], m.up[1], *top], [m.n[1], m.n[2]])


def hsn(layer, x, m):
    return [layer(x[0], m.n[1].abs(), m.adjacency)]


ON_SIMPLICES = {
    "topomodelx_hsn": hsn,
    "sccn": sccn,
    "scn2": lambda layer, x, m: layer(*x, *m.hodge.values()),
    "scconv": scconv,
    "scone": lambda layer, x, m: (x[0], layer(x[1], m.n[1], m.n[2])),
    "san": san,
    "scnn": lambda layer, x, m: (x[0], layer(x[1], m.down[1], m.up[1])),
    "sccnn": sccnn,
    "sca_cmps": lambda layer, x, m: layer(list(x), [*m.down.values()], [m.n[1].T, m.n[2].T]),
}


def can(layer, x, m):
    up = m.up[1] + torch.eye(len(x[1]))
    return x[0], layer(x[1], m.down[1].to_sparse(), up.to_sparse())


def hmc(layer, x, m):
    within = m.cx.adjacency_matrix(0), m.cx.adjacency_matrix(1), m.cx.coadjacency_matrix(2)
    return layer(*x, *within, m.b[1].to_sparse(), m.b[2].to_sparse())


ON_CELLS = {
    "can": can,
    "ccxn": lambda layer, x, m: layer(*x[:2], m.adjacency.to_sparse(), m.n[2].T.to_sparse(), x[2]),
    "cwn": lambda layer, x, m: (x[0], layer(*x, m.edge_adjacency, m.n[2], m.n[1].T), x[2]),
    "hmc": hmc,
}


def plain(layer, x, m):
    return layer(x[0], m.b[1].to_sparse())


def normalized(layer, x, m):
    return layer(x[0], m.n[1].to_sparse())


ON_HYPERGRAPHS = {
    "allset": plain,
    "allset_transformer": plain,
    "hmpnn": lambda layer, x, m: layer(x[0], x[1], m.b[1].to_sparse()),
    "hnhn": plain,
    "hypergat": normalized,
    "hypersage": lambda layer, x, m: [plain(layer, x, m)],
    "unigcn": normalized,
    "unigcnii": plain,
    "unigin": normalized,
    "unisage": plain,
}


def train_beside_by_hand(stack, call, cx):
    """Train a stack and a copy that is called by hand, and check that they stay the same."""
    first, layer = twin = copy.deepcopy(stack.layers)
    x_0, matrices = torch.randn(cx.shape[0], 4), Dense(cx, stack.signed)
    optimizer = torch.optim.SGD([*stack.parameters(), *twin.parameters()], lr=0.01)
    losses = []
    for step in range(5):
        torch.manual_seed(step)  # Some layers have a dropout of their own.
        got = stack({"rank_0": x_0}, cx)
        torch.manual_seed(step)
        expected = ranked(
            call(layer, matrices.lifted(first(x_0, cx) if cx.is_oriented else first(x_0)), matrices)
        )
        assert_close(got, expected, atol=1e-4, rtol=1e-4)
        loss, again = (sum((x - 1).square().mean() for x in y.values()) for y in (got, expected))
        optimizer.zero_grad()
        (loss + again).backward()
        for (name, ours), theirs in zip(stack.named_parameters(), twin.parameters(), strict=True):
            assert_close(ours.grad, theirs.grad, atol=1e-4, rtol=1e-3)
            assert ours.grad is not None or name.endswith(UNUSED)
        optimizer.step()
        losses.append(loss.item())
    assert min(losses[1:]) < losses[0]
