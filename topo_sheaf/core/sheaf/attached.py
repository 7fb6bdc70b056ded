"""Sheaves stored on the cells of TopoNetX complexes.

TopoNetX has one set of attributes for a cell, however its nodes are ordered, so a cell's several
maps lie in one dict, keyed by face. The attributes of the whole complex hold what the maps may
not tell: their precision, and the dimensions of ranks that have no cells.
"""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.toponetx_complexes import from_toponetx
from topo_sheaf.core.sheaf import labelled_maps

Attributes = dict[Any, Any]


def write(
    cx: Complex, maps: Sequence[Tensor], precision: torch.dtype | None, target: Any, name: str
) -> None:
    """Store the maps of a sheaf on `cx` as the attribute `name` of the same cells in `target`."""
    theirs = from_toponetx(target)
    by_rank = [_attributes(target, theirs, rank) for rank in range(1, theirs.max_rank + 1)]
    rows = [_matching_rows(cx, theirs, rank) for rank in range(cx.max_rank + 1)]
    for cells in by_rank:
        for attributes in cells:
            if not isinstance(attributes.get(name, {}), Mapping):
                raise ValueError(
                    f"The cells already have an attribute {name!r}, which is no sheaf's and would "
                    "be lost: choose another name."
                )
    for rank, cells in enumerate(by_rank, start=1):
        if rank > cx.max_rank:
            for attributes in cells:
                attributes.pop(name, None)
            continue
        stored = _by_cell(cx, rank, maps[rank - 1])
        for attributes, row in zip(cells, rows[rank], strict=True):
            attributes[name] = stored[row]
    stalk_dims = (maps[0].shape[2], *(stack.shape[1] for stack in maps))
    target.complex[name] = {"stalk_dims": stalk_dims, "dtype": maps[0].dtype}
    if precision is not None:
        target.complex[name]["precision"] = precision


def read(
    source: Any, name: str, **options: Any
) -> tuple[Complex, list[Tensor], torch.dtype | None]:
    """Return a TopoNetX complex as a `Complex`, its maps under `name`, and their precision."""
    cx, header = from_toponetx(source, **options), source.complex.get(name)
    entries = list(_entries(source, cx, name))
    matrices = labelled_maps.sort_by_incidence(cx, entries) if entries else []
    maps = labelled_maps.stack(cx, matrices, None) if entries else []
    precision = labelled_maps.narrowest_dtype(matrices)
    if isinstance(header, Mapping) and "stalk_dims" in header:
        dims, precision = header["stalk_dims"], header.get("precision", precision)
        for rank in range(len(maps) + 1, len(dims)):
            if len(cx.incidence(rank).faces):
                raise ValueError(
                    f"{labelled_maps.describe(cx, rank, 0)} is missing, though the attached sheaf "
                    f"reached rank {len(dims) - 1}: attach it again."
                )
            dtype = maps[0].dtype if maps else header["dtype"]
            maps.append(torch.empty(0, dims[rank], dims[rank - 1], dtype=dtype, device=cx.device))
    if not maps:
        raise ValueError(
            f"No cell of this complex has maps under the name {name!r}: store them with "
            "sheaf.attach, and read them with the same name."
        )
    return cx, maps, precision


def _attributes(source: Any, cx: Complex, rank: int) -> list[Attributes]:
    """Return the live attributes of each cell of a rank, in the order of `cx`, its lift."""
    return cx.structure.toponetx_attributes(source, cx.cells(rank), rank)


def _matching_rows(ours: Complex, theirs: Complex, rank: int) -> Sequence[int]:
    """Return our row of each of their cells, or raise unless both have the same cells."""
    wanted, cells = ours.cells(rank), theirs.cells(rank)
    if cells == wanted:
        return range(len(cells))
    try:
        found = [ours.locate(cell) for cell in cells]
    except KeyError as error:
        problem = f"the sheaf has no stalk on one of its cells: {error.args[0]}"
    else:
        rows = [row for at, row in found if at == rank]
        counts = np.bincount(np.array(rows, np.int64), minlength=len(wanted))
        if len(rows) == len(cells) and (counts == 1).all():
            return rows
        odd = [wanted[row] for row in np.flatnonzero(counts != 1)[:1]] or cells
        problem = f"they differ at the cell {odd[0]}."
    raise ValueError(
        f"The TopoNetX complex is not the sheaf's: {problem} Attach it to "
        "sheaf.complex.to_toponetx(); if that needs relabel=True, so does attach."
    )


def _by_cell(cx: Complex, rank: int, stack: Tensor) -> list[Attributes]:
    """Copy the maps into one dict for each cell. Views would each pickle the whole stack."""
    incidence, faces = cx.incidence(rank), cx.cells(rank - 1)
    stored: list[Attributes] = [{} for _ in range(cx.shape[rank])]
    copies = map(torch.clone, stack.detach().cpu().contiguous())
    for face, cell, matrix in zip(
        incidence.faces.tolist(), incidence.cells.tolist(), copies, strict=True
    ):
        stored[cell][faces[face]] = matrix
    return stored


def _entries(source: Any, cx: Complex, name: str) -> Iterator[tuple[labelled_maps.Located, Any]]:
    """Yield every stored map with its incidence."""
    for rank in range(1, cx.max_rank + 1):
        cells, row_of = cx.cells(rank), {face: k for k, face in enumerate(cx.cells(rank - 1))}
        for row, attributes in enumerate(_attributes(source, cx, rank)):
            try:
                for face, matrix in attributes.get(name, {}).items():
                    if (face_row := row_of.get(face)) is None:
                        _, face_row, _ = labelled_maps.locate(cx, (face, cells[row]))
                    yield (rank, face_row, row), matrix
            except (AttributeError, KeyError) as error:
                raise ValueError(
                    f"The attribute {name!r} of the cell {cells[row]} must be a dict "
                    f"from its faces to matrices, but is {attributes[name]!r}."
                ) from error
