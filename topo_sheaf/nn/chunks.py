"""Choosing the backend that layers run on."""

from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from typing import TypeVar

from topo_sheaf._checks import check_count
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.linalg.eager import eager

T = TypeVar("T", bound=Incidence)

_SIZE: ContextVar[int | None] = ContextVar("chunk_size", default=None)


@contextmanager
def in_chunks(size: int | None) -> Iterator[None]:
    """Make the layers that are called inside visit `size` edges, or higher cells, at a time.

    Restriction maps, matrices and their gradients then never exist for the whole complex. Results
    and gradients are the same but for rounding. The backward pass may run outside the context,
    unless it calls layers again, as ``torch.utils.checkpoint`` does.

    Parameters
    ----------
    size : int or None
        The number of cells in a chunk. With None, the whole complex is one.

    Examples
    --------
    >>> import networkx as nx, torch, topo_sheaf as ts
    >>> cx, x_0, layer = ts.lift(nx.wheel_graph(9)), torch.randn(9, 4), ts.nn.SheafConvLayer(4)
    >>> with in_chunks(5):
    ...     y_0 = layer(x_0, cx)
    >>> torch.allclose(y_0, layer(x_0, cx), atol=1e-5)
    True
    """
    if size is not None:
        check_count("chunk_size", size)
    token = _SIZE.set(size)
    try:
        yield
    finally:
        _SIZE.reset(token)


@eager
def on_current_backend(incidence: T) -> T:
    """Return the same incidences on the backend that the innermost `in_chunks` asks for."""
    size = _SIZE.get()
    return incidence if size is None else incidence.chunked(size)
