"""The pairs of nodes that a run is asked to score as links."""

from collections.abc import Hashable, Sequence
from itertools import chain

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topo_sheaf.data.files.formats import read_source
from topo_sheaf.data.files.joining import columns
from topo_sheaf.data.files.joining.ids import find_ids
from topo_sheaf.data.files.options import GraphFiles, Source
from topo_sheaf.data.files.tables import Table


def read_pairs(
    source: Source, nodes: Sequence[Hashable], encoding: str = "utf-8"
) -> NDArray[np.int64]:
    """Read a table like an edge table, and return the rows of its ids among `nodes`."""
    files, known = GraphFiles(source, encoding=encoding), [*chain.from_iterable(columns.END_NAMES)]
    table = read_source(source, "pairs", files, known)
    if not isinstance(table, Table):
        raise ValueError(f"{source} is no table: give --pairs two columns of node ids.")
    ids = pa.array(map(str, nodes), pa.string())
    table = columns.settle_edge_header(table, files, known, [ids])
    try:
        ends = columns.end_columns(table, files, (), [ids])
    except ValueError as error:
        raise ValueError(
            f"{table.origin}: call the two columns of ids 'source' and 'target'."
        ) from error
    if not len(table):
        raise ValueError(f"{table.origin} is empty: it lists no pairs.")
    rows = np.stack([find_ids(table.text(end), ids) for end in ends], axis=1)
    if (rows < 0).any():
        row, side = np.argwhere(rows < 0)[0]
        name = table.text(ends[side])[row].as_py()
        raise table.error(row, ends[side], f"the node {name!r} is not in the graph. Correct it.")
    return rows
