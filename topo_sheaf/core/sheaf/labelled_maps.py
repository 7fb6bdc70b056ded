"""Conversion between maps named by their face and cell, and the stacks that a sheaf keeps."""

import functools
import itertools
from collections import Counter
from collections.abc import Hashable, Iterable, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex

Cell = tuple[Hashable, ...]
Pair = tuple[Cell, Cell]
Located = tuple[int, int, int]
"""An incidence as the rank of its cell, the row of its face and the row of its cell."""


def incidences(cx: Complex, rank: int) -> list[Pair]:
    """List the (face, cell) pairs of the cells of a rank by label, in the order of their maps."""
    faces, cells, incidence = cx.cells(rank - 1), cx.cells(rank), cx.incidence(rank)
    rows = zip(incidence.faces.tolist(), incidence.cells.tolist(), strict=True)
    return [(faces[face], cells[cell]) for face, cell in rows]


def locate(cx: Complex, key: Any) -> Located:
    """Find the two cells of a (face, cell) pair, or raise a KeyError."""
    if not isinstance(key, tuple) or len(key) != 2:
        raise KeyError(f"A map is named by a face and a cell, like ((0,), (0, 1)), not {key!r}.")
    (face_rank, face), (rank, cell) = map(cx.locate, key)
    if rank == 0 and cell in _singletons(cx):
        rank, cell = 1, _singletons(cx)[cell]
    if (face_rank, rank) == (0, 2) and face in _singletons(cx):
        face_rank, face = 1, _singletons(cx)[face]
    if face_rank != rank - 1:
        raise KeyError(
            f"{key[0]!r} has rank {face_rank} and {key[1]!r} has rank {rank}, but a map runs from "
            "a face to a cell one rank higher."
        )
    return rank, face, cell


def _singletons(cx: Complex) -> dict[int, int]:
    """Return the row of each hyperedge of one node, which has that node's name, by the node."""
    incidence = cx.incidence(1)

    def build() -> dict[int, int]:
        alone = incidence.cells.bincount()[incidence.cells] == 1
        rows = incidence.faces[alone].tolist(), incidence.cells[alone].tolist()
        return dict(zip(*rows, strict=True))

    return incidence.memo("singletons", build)


def find(cx: Complex, key: Any) -> tuple[int, int]:
    """Return the rank of a (face, cell) pair's cell, and the position of its map in the stack."""
    rank, face, cell = locate(cx, key)
    position = int(positions(cx, rank, face, cell))
    if position < 0:
        raise KeyError(f"{key[0]!r} is no face of {key[1]!r}, so no map joins them.")
    return rank, position


def positions(cx: Complex, rank: int, faces: Any, cells: Any) -> Any:
    """Return where the maps between these rows lie in their stack; -1 where there is none."""
    incidence, n_faces = cx.incidence(rank), cx.shape[rank - 1]
    keys = incidence.memo(
        "keys", lambda: (incidence.cells * n_faces + incidence.faces).cpu().numpy()
    )
    wanted = np.asarray(cells, np.int64) * n_faces + faces  # On Windows rows may be int32.
    found = keys.searchsorted(wanted)
    return np.where(keys.take(found, mode="clip") == wanted, found, -1)


def in_order(cx: Complex, maps: Any, max_rank: int) -> list[list[Any]]:
    """List each rank's matrices in the order of its incidences.

    `maps` is a dict keyed by (face, cell), whose keys decide the highest rank, or a function of
    the two, which is called for every incidence up to `max_rank`.
    """
    if hasattr(maps, "items"):
        return sort_by_incidence(cx, ((locate(cx, key), value) for key, value in maps.items()))
    if callable(maps):
        return [[maps(*pair) for pair in incidences(cx, k)] for k in range(1, max_rank + 1)]
    raise TypeError(
        f"maps must be a dict or a function of (face, cell), but got {type(maps).__name__}. "
        "For stacked tensors, call Sheaf(cx, maps)."
    )


def sort_by_incidence(cx: Complex, entries: Iterable[tuple[Located, Any]]) -> list[list[Any]]:
    """Put maps in the order of the incidences, or raise unless each incidence has exactly one."""
    try:
        entries = list(entries)
    except KeyError as error:
        raise ValueError(f"Got a map for an unknown incidence. {error.args[0]}") from None
    ranks, faces, cells = np.array([at for at, _ in entries], np.int64).reshape(-1, 3).T
    by_rank = []
    for rank in range(1, ranks.max(initial=1) + 1):
        chosen = np.flatnonzero(ranks == rank)
        slots = positions(cx, rank, faces[chosen], cells[chosen]) if len(chosen) else chosen
        if (slots < 0).any():
            stray = chosen[slots.argmin()]
            raise ValueError(
                f"Got a map from {cx.cells(rank - 1)[faces[stray]]} to "
                f"{cx.cells(rank)[cells[stray]]}, but the first is no face of the second."
            )
        _check_one_each(cx, rank, np.bincount(slots, minlength=len(cx.incidence(rank).faces)))
        by_rank.append([entries[k][1] for k in chosen[slots.argsort()].tolist()])
    return by_rank


def _check_one_each(cx: Complex, rank: int, counts: Any) -> None:
    if (counts > 1).any():
        raise ValueError(
            f"{describe(cx, rank, counts.argmax())} is given twice, with the nodes in different "
            "orders. Keep one."
        )
    if not counts.all():
        raise ValueError(
            f"{describe(cx, rank, counts.argmin())} is missing ({(counts == 0).sum()} of the "
            f"{len(counts)} maps into rank {rank} are). Give one for each face of each cell."
        )


def describe(cx: Complex, rank: int, position: int) -> str:
    """Name one map of a stack, to start a message."""
    return "The map from {} to {}".format(*incidences(cx, rank)[position])


def stack(cx: Complex, by_rank: list[list[Any]], dtype: torch.dtype | None) -> list[Tensor]:
    """Stack each rank's matrices. A rank without cells gets the stalks of the one below."""
    if not by_rank[0]:
        raise ValueError(
            "This complex has no edges, so no map tells the dimension of its stalks: "
            "use Sheaf.constant(cx, stalk_dim)."
        )
    dtype = dtype or _common_dtype(by_rank)
    stacks: list[Tensor] = []
    for rank, values in enumerate(by_rank, start=1):
        if values:
            stacks.append(torch.stack(_matrices(cx, rank, values, dtype)))
        else:
            stacks.append(stacks[-1].new_zeros(0, stacks[-1].shape[1], stacks[-1].shape[1]))
    return stacks


def _common_dtype(by_rank: list[list[Any]]) -> torch.dtype:
    """The widest floating-point dtype among tensors and arrays, or else the default one."""
    examples = {getattr(value, "dtype", None): value for values in by_rank for value in values}
    arrays = [v for v in examples.values() if isinstance(v, Tensor) or _is_float_array(v)]
    dtypes = [(v if isinstance(v, Tensor) else torch.tensor(v.copy())).dtype for v in arrays]
    floats = [dtype for dtype in dtypes if dtype.is_floating_point]
    return functools.reduce(torch.promote_types, floats or [torch.get_default_dtype()])


def narrowest_dtype(by_rank: list[list[Any]]) -> torch.dtype | None:
    """Return the narrowest dtype in which any of the matrices was rounded, if one was.

    Matrices of whole numbers, such as ``torch.eye(2)``, are exact in any dtype.
    """
    rounded: dict[Any, torch.dtype] = {}
    for value in itertools.chain(*by_rank):
        if (isinstance(value, Tensor) or _is_float_array(value)) and value.dtype not in rounded:
            matrix = _as_matrix(value)
            if matrix.is_floating_point() and matrix.frac().any():
                rounded[value.dtype] = matrix.dtype
    return max(rounded.values(), key=lambda dtype: torch.finfo(dtype).eps, default=None)


def _is_float_array(value: Any) -> bool:
    return isinstance(value, np.ndarray | np.generic) and value.dtype.kind == "f"


def _matrices(cx: Complex, rank: int, values: Sequence[Any], dtype: torch.dtype) -> list[Tensor]:
    matrices = []
    for position, value in enumerate(values):
        try:
            matrices.append(_as_matrix(value).to(cx.device, dtype))
        except (TypeError, ValueError, RuntimeError) as error:
            raise ValueError(
                f"{describe(cx, rank, position)} must be a real matrix or number, but is "
                f"{value!r}. For a diagonal map, use torch.diag."
            ) from error
    shapes = [tuple(matrix.shape) for matrix in matrices]
    (usual, _), *others = Counter(shapes).most_common()
    if others:
        raise ValueError(
            f"{describe(cx, rank, shapes.index(others[0][0]))} has shape {others[0][0]}, but most "
            f"maps into rank {rank} have {usual}. The stalks of a rank share one dimension."
        )
    return matrices


def _as_matrix(value: Any) -> Tensor:
    matrix = value if isinstance(value, Tensor) else torch.from_numpy(np.array(value))
    if matrix.is_complex() or (matrix.ndim != 2 and matrix.shape not in ((), (1,))):
        raise ValueError(f"Got {matrix.dtype} with shape {tuple(matrix.shape)}.")
    return matrix if matrix.ndim == 2 else matrix.reshape(1, 1)
