"""Features on edges: from a value for each listed edge to a row for each edge of a complex."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from topo_sheaf.core.node_data import as_features, plain

#: Text with more distinct values than this is taken for ids or notes, and refused.
MAX_CATEGORIES = 1000


class EdgeColumns(NamedTuple):
    """Features with a row for each listed edge, and their columns' names if any came from text."""

    values: Tensor
    names: list[str] | None = None


def as_edge_columns(edge_x: Any, n_edges: int, name: str = "") -> EdgeColumns:
    """Read numbers as they are, and text as one column of 0 and 1 for each of its values.

    >>> as_edge_columns(["single", "double"], 2, "bond")
    EdgeColumns(values=tensor([[0., 1.],
            [1., 0.]]), names=['bond=double', 'bond=single'])
    """
    if isinstance(edge_x, EdgeColumns):
        return edge_x
    if isinstance(edge_x, str | dict):
        raise TypeError(
            f"edge_x must be an array with a row for each edge here, but got {edge_x!r}: only the "
            "edges of networkx, PyG and TopoNetX are looked up by attribute."
        )
    n_rows = edge_x.shape[0] if hasattr(edge_x, "shape") else len(edge_x)
    if n_rows != n_edges:
        raise ValueError(
            f"The edge features have {n_rows} rows, but {n_edges} edges are listed. Give a row for "
            "each, or lift with edge_x=False to leave them out."
        )
    if _is_text(edge_x):
        return _one_hot(list(plain(edge_x)), name)
    if isinstance(edge_x, Tensor) and edge_x.ndim > 2:
        edge_x = edge_x.flatten(1)
    try:
        return EdgeColumns(as_features(edge_x, n_edges).to_dense())
    except ValueError as error:
        raise ValueError(
            "edge_x must hold one text, or the same number of real numbers, for each edge."
        ) from error


def side_by_side(parts: dict[str, EdgeColumns]) -> EdgeColumns:
    """Join the columns of several attributes."""
    values = torch.cat([part.values for part in parts.values()], dim=1)
    if all(part.names is None for part in parts.values()):
        return EdgeColumns(values)
    names = [
        [f"{name}[{k}]" for k in range(part.values.shape[1])] if part.names is None else part.names
        for name, part in parts.items()
    ]
    return EdgeColumns(values, [name for each in names for name in each])


def mean_by_edge(values: Tensor, rows: Tensor, n_edges: int) -> Tensor:
    """Average the values that each edge has. Those in the row `n_edges`, self-loops', drop out."""
    counts = rows.bincount(minlength=n_edges + 1)[:-1].view(-1, *[1] * (values.ndim - 1))
    sums = values.new_zeros(n_edges + 1, *values.shape[1:]).index_add_(0, rows, values)
    return sums[:-1] / counts


def in_columns(values: Tensor, names: Sequence[str], wanted: Sequence[str]) -> Tensor:
    """Put named columns in the order of `wanted`, with zeros for those that they lack."""
    column_of = {name: column for column, name in enumerate(wanted)}
    if unknown := [name for name in names if name not in column_of]:
        raise ValueError(
            f"The edges have the feature {unknown[0]!r}, which is none of {list(wanted)}."
        )
    columns = torch.tensor([column_of[name] for name in names], device=values.device).long()
    return values.new_zeros(len(values), len(wanted)).index_copy(1, columns, values)


def _is_text(values: Any) -> bool:
    if isinstance(values, Tensor) or getattr(values, "ndim", 1) != 1:
        return False
    if isinstance(values, np.ndarray) and values.dtype != object:
        return values.dtype.kind == "U"
    return any(issubclass(kind, str) for kind in set(map(type, values)))


def _one_hot(values: list[Any], name: str) -> EdgeColumns:
    """An edge whose value is missing gets zeros."""
    texts = [
        str(value) if value is not None and (value == value) is True else None for value in values
    ]
    categories = sorted(set(texts) - {None})  # type: ignore[type-var]
    if len(categories) > MAX_CATEGORIES:
        raise ValueError(
            f"The edge feature {name or 'edge_x'} has {len(categories):,} different texts, more "
            f"than the {MAX_CATEGORIES:,} that can be categories. Encode it as numbers first."
        )
    number_of = {category: number for number, category in enumerate(categories)}
    numbers = torch.tensor([number_of.get(text, -1) for text in texts])
    hot = numbers[:, None] == torch.arange(len(categories))
    return EdgeColumns(
        hot.to(torch.get_default_dtype()), [f"{name}={c}" if name else str(c) for c in categories]
    )
