"""Files with one label on each line, in the order of the nodes."""

from collections.abc import Collection
from dataclasses import replace

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from topo_sheaf.data.files.joining.columns import ID_NAMES
from topo_sheaf.data.files.tables import Table, numbering, share_in


def as_labels(table: Table, known: Collection[str]) -> Table | None:
    """Return the table as one named column of labels, or None if it is a table of nodes."""
    if len(table.names) != 1 or table.find(*ID_NAMES) is not None:
        return None
    if table.header is not None and table.find(*(k for k in known if not k.isdecimal())) is None:
        table = replace(table.headless(), names=["label"])
    labels = table.text(0)
    if len(labels.unique()) == len(labels):
        return None
    if (gaps := np.diff(table.rows) > 1).any():
        raise ValueError(
            f"{table.origin}, row {table.rows[gaps.argmax()] + 1}: each line of a file of labels "
            "is a node, and this one has none. Write ? if it is a node, or else delete the line."
        )
    if table.is_headless and not share_in(labels[:1], labels[1:]):
        raise _header_in_doubt(table, "no other line is like it")
    return table


def numbered(labels: Table, linked: pa.Array, first_id: int | None) -> Table:
    """Give the labels ids from 0 or from 1, whichever way the ids in `linked` count."""
    count = len(labels)
    if first_id is None:
        has_zero, has_count = (share_in(pa.array([str(k)]), linked) for k in (0, count))
        if not (has_zero or has_count) and share_in(numbering(1, count), linked):
            raise ValueError(
                f"{labels.origin} has {count:,} labels without ids, and no edge has the node 0 or "
                f"{count}, so the first line could be node 0 or node 1. Say which with --first-id."
            )
        first_id = 0 if has_zero else 1
    ids = numbering(first_id, count)
    if labels.is_headless and labels.text(0)[0].as_py() == "0" and not share_in(ids[-1:], linked):
        raise _header_in_doubt(labels, "pandas writes that header, and the last node has no edge")
    origin = f"{labels.origin} (its lines, numbered from {first_id})"
    return replace(labels, origin=origin).with_first_column("id", ids)


def attached(labels: Table, nodes: Table, first_id: int | None) -> Table:
    """Add the labels to the nodes of a whole graph or mesh, in their order or by number."""
    if len(labels) != len(nodes):
        raise ValueError(
            f"{labels.origin} has {len(labels):,} labels without ids, but {nodes.origin} has "
            f"{len(nodes):,} nodes. Give one label for each node, in their order."
        )
    values, ids = labels.text(0), nodes.text(0)
    for first in (0, 1) if first_id is None else (first_id,):
        lines = pc.index_in(ids, in_order := numbering(first, len(ids)))
        if first_id is not None and lines.null_count:
            raise ValueError(f"{nodes.origin} does not count from {first}: leave out --first-id.")
        if first_id is not None:
            values = values.take(lines)
        elif not lines.null_count and ids.cast(pa.string()) != in_order:
            raise ValueError(
                f"{nodes.origin} has the ids {first} to {first + len(ids) - 1} in another order, "
                f"so {labels.origin} could follow either. Pass --first-id {first} if it follows "
                "the ids, or else give each label its node's id."
            )
    nodes = nodes.without([] if (old := nodes.find(labels.names[0])) is None else [old])
    origin = f"{nodes.origin} with {labels.origin}"
    names, columns = nodes.names + labels.names, [*nodes.columns, values]
    return replace(nodes, origin=origin, names=names, columns=columns)


def _header_in_doubt(labels: Table, reason: str) -> ValueError:
    return ValueError(
        f"{labels.origin}, row {labels.rows[0]}: {labels.text(0)[0].as_py()!r} may be a header or "
        f"the first node's label, as {reason}. Start the file with the line 'label', in place of "
        "this line if it is a header."
    )
