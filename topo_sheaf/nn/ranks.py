"""Features and matrices on several ranks, in dicts keyed ``"rank_0"``, ``"rank_1"`` and so on."""

from collections.abc import Iterable, Mapping, Sequence

import torch
from torch import Tensor

from topo_sheaf.core.chain_complex import ChainComplex, averaging, read_incidence
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.graph import read_graph
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.nn._inputs import check_domain, check_matrix, dense, incidence_of
from topo_sheaf.nn.chunks import on_current_backend

ByRank = Mapping[str, Tensor]
Cells = ByRank | Complex | ChainComplex
"""What tells a layer its cells: incidence matrices, a complex, or what a model has read of them."""


def key(rank: int) -> str:
    """Name a rank as TopoModelX does."""
    return f"rank_{rank}"


def check_keys(name: str, given: ByRank, ranks: Iterable[int], hint: str) -> None:
    """Raise unless `given` is a dict that has all of `ranks`."""
    wanted = [key(rank) for rank in ranks]
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict keyed {wanted}, but got {type(given).__name__}.")
    if not set(wanted) <= set(given):
        raise ValueError(f"{name} has the keys {list(given)}, but needs {wanted}: {hint}.")


def rank_matrices(
    cx: Complex,
    max_rank: int | None = None,
    *,
    signed: bool = True,
    dtype: torch.dtype | None = None,
) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
    """Return the `incidences` and `adjacencies` that `SimplicialSheafLayer` is called with.

    The only adjacency is that of rank 0, and it is there only if the edges have weights.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> incidences, adjacencies = rank_matrices(ts.lift(nx.complete_graph(4)))
    >>> {name: tuple(matrix.shape) for name, matrix in incidences.items()}, adjacencies
    ({'rank_1': (4, 6), 'rank_2': (6, 4)}, {})
    """
    ranks = range(1, (cx.max_rank if max_rank is None else max_rank) + 1)
    incidences = {key(rank): cx.incidence_matrix(rank, signed, dtype=dtype) for rank in ranks}
    weighted = cx.edge_weight is not None
    return incidences, {key(0): cx.adjacency_matrix(0, dtype=dtype)} if weighted else {}


def checked_chain(
    xs: Mapping[int, Tensor], incidences: Cells, adjacencies: ByRank | None, max_rank: int
) -> ChainComplex:
    """Return the incidences of a layer's arguments, which must fit the features `xs` by rank."""
    if isinstance(incidences, ChainComplex):
        return incidences
    if isinstance(incidences, Complex):
        for rank, x in xs.items():
            check_domain(incidences, rank, x, adjacencies=adjacencies)
        steps = [incidence_of(incidences, rank + 1, x.device) for rank in range(max_rank)]
        weight, direction = _weights_of(incidences, x), incidences.direction
        direction = None if direction is None else direction.to(x.device)
    else:
        (steps, weight), direction = _read_matrices(xs, incidences, adjacencies, max_rank), None
    return ChainComplex([on_current_backend(step) for step in steps], weight, direction)


def _weights_of(cx: Complex, x: Tensor) -> Tensor | None:
    """Return the weights of the edges or hyperedges, in the precision of the features."""
    if cx.weight_array is None:
        return None
    dtype = torch.promote_types(x.dtype, torch.float32)
    return torch.tensor(cx.weight_array, dtype=dtype, device=x.device)


def _read_matrices(
    xs: Mapping[int, Tensor], incidences: ByRank, adjacencies: ByRank | None, max_rank: int
) -> tuple[list[Incidence], Tensor | None]:
    """Check the matrices against each other, and read the incidences and the edges' weights."""
    ranks = range(1, max_rank + 1)
    check_keys("incidences", incidences, ranks, "rank_matrices(cx, max_rank) builds them")
    if adjacencies is not None:
        check_keys("adjacencies", adjacencies, (), "")
    like, counts = next(iter(xs.values())), {rank: len(x) for rank, x in xs.items()}
    steps: list[Incidence] = []
    for rank in ranks:
        matrix = incidences[key(rank)]
        n_faces = counts.setdefault(rank - 1, getattr(matrix, "shape", (0,))[0])
        check_matrix(f"incidences[{key(rank)!r}]", matrix, (n_faces, counts.get(rank)), like)
        counts[rank] = matrix.shape[1]
        steps.append(read_incidence(matrix))
    adjacency_0 = None if adjacencies is None else adjacencies.get(key(0))
    if adjacency_0 is not None:
        check_matrix(f"adjacencies[{key(0)!r}]", adjacency_0, (counts[0], counts[0]), like)
    return steps, read_graph(incidences[key(1)], adjacency_0).weight


def lift_features(x_0: Tensor, incidences: Cells, *, signed: bool = True) -> dict[str, Tensor]:
    """Give every cell the mean of its faces' features, from the nodes upwards.

    With unsigned incidences, a cell gets the mean of its nodes. With signed ones the features
    are flows, as a layer given those matrices expects: an edge gets half the difference of its
    ends, and higher cells get zeros, since such a flow has no curl.

    Parameters
    ----------
    x_0 : torch.Tensor, shape = (n_nodes, channels)
        The features on the nodes.
    incidences : Complex, or dict of torch.Tensor
        The complex, or its matrices for ``"rank_1"`` and each rank above that is to have features.
    signed : bool
        Whether to read the signs of `incidences`, if they have any.

    Returns
    -------
    dict of torch.Tensor
        The features of each rank, from ``"rank_0"``.

    Examples
    --------
    >>> x_0, edge = torch.tensor([[1.0], [5.0]]), {"rank_1": torch.tensor([[-1.0], [1.0]])}
    >>> lift_features(x_0, edge, signed=False)["rank_1"], lift_features(x_0, edge)["rank_1"]
    (tensor([[3.]]), tensor([[2.]]))
    """
    if not isinstance(x_0, Tensor):
        raise TypeError(f"x_0 must be a torch.Tensor, but got {type(x_0).__name__}.")
    if x_0.ndim != 2:
        raise ValueError(f"x_0 has shape {tuple(x_0.shape)}, but expected (n_nodes, channels).")
    if isinstance(incidences, Complex | ChainComplex):
        max_rank = len(incidences.shape) - 1
    else:
        check_keys("incidences", incidences, [1], "rank_matrices(cx) builds them")
        max_rank = len(set(incidences) - {key(0)})
    xs, dtype = [dense(x_0)], torch.promote_types(x_0.dtype, torch.float32)
    for rank, step in enumerate(checked_chain({0: x_0}, incidences, None, max_rank).incidences, 1):
        if isinstance(incidences, Complex) and not incidences.is_oriented:
            # A group need not have faces one rank down.
            xs.append(averaging(incidences.to(x_0.device).containment(0, rank), dtype) @ xs[0])
        else:
            xs.append(averaging(step, dtype, signed=signed) @ xs[-1])
    return {key(rank): x for rank, x in enumerate(xs)}


def on_ranks(x: Tensor, cx: Complex, ranks: Sequence[int], signed: bool) -> dict[str, Tensor]:
    """Return features for all of `ranks`, given those of the only one or those of the nodes."""
    if len(ranks) == 1:
        return {key(ranks[0]): x}
    if ranks[0] > 0:
        raise TypeError(f"Features on ranks {ranks} must be a dict keyed {[*map(key, ranks)]}.")
    return lift_features(x, checked_chain({0: x}, cx, None, ranks[-1]), signed=signed)
