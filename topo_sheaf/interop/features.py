"""Features on several ranks: reading a user's, and moving them from one rank to another."""

from collections.abc import Mapping

import torch
from torch import Tensor

from topo_sheaf.core.chain_complex import averaging
from topo_sheaf.core.complex import Complex
from topo_sheaf.interop.matrices import Matrices
from topo_sheaf.nn._inputs import dense
from topo_sheaf.nn.ranks import key

Features = dict[int, Tensor]


def read_features(features: Tensor | Mapping[str, Tensor], cx: Complex) -> Features:
    """Check node features, or features keyed ``rank_0``, ..., and return them by rank."""
    if not isinstance(cx, Complex):
        raise TypeError(
            f"Expected a Complex beside the features, but got a {type(cx).__name__}. Pass "
            "lift(graph) or a lifted batch's .complex; EdgeIndexWrapper takes an edge_index."
        )
    given = features if isinstance(features, Mapping) else {key(0): features}
    if not given:
        raise ValueError("The dict of features is empty: give at least one rank, such as 'rank_0'.")
    result = {}
    for name, x in given.items():
        number = str(name).removeprefix("rank_")
        if not number.isdecimal() or name != key(rank := int(number)):
            raise ValueError(f"Features are keyed 'rank_0', 'rank_1', ..., but got {name!r}.")
        if not (isinstance(x, Tensor) and x.is_floating_point()):
            got = x.dtype if isinstance(x, Tensor) else type(x).__name__
            raise TypeError(f"Features must be floating-point tensors, but {name} is {got}.")
        if x.ndim != 2 or len(x) != cx.structure.count(rank):
            raise ValueError(
                f"The features of {name} have shape {tuple(x.shape)}, but expected "
                f"({cx.structure.count(rank)}, channels): take them from the same complex, {cx}."
            )
        result[rank] = dense(x)
    return result


def fill_in(features: Features, ranks: tuple[int, ...], matrices: Matrices) -> Features:
    """Give features to those of `ranks` that have none, from the nodes or the nearest rank."""
    missing = [rank for rank in ranks if rank not in features]
    sources = [0] if 0 in features else list(features)
    nearest = {k: min(sources, key=lambda given: abs(given - k)) for k in missing}
    return features | {k: carry(features[j], j, k, matrices) for k, j in nearest.items()}


def carry(x: Tensor, source: int, target: int, matrices: Matrices) -> Tensor:
    """Move features between ranks, taking means over faces or over the cells around each face.

    Flows keep their signs, except that those above rank 1 reach the nodes as absolute values:
    with signs they would cancel, since a boundary has no boundary.
    """
    downward, signed = target < source, matrices.signed
    if signed and target == 0 and source > 1:
        x, signed = x.abs(), False
    dtype = torch.promote_types(x.dtype, torch.float32)
    for rank in range(source, target, -1) if downward else range(source + 1, target + 1):
        x = averaging(matrices.incidence(rank), dtype, signed=signed, downward=downward) @ x
    return x


def hand_over(
    features: Features, sources: tuple[int, ...], targets: tuple[int, ...], matrices: Matrices
) -> Features:
    """Add the features of ranks `sources` to those of `targets`, or replace any of other width."""
    result = dict(features)
    for target in targets:
        for source in sources:
            moved, own = carry(features[source], source, target, matrices), result.get(target)
            result[target] = moved if own is None or own.shape != moved.shape else own + moved
    return result
