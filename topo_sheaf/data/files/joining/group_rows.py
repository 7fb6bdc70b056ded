"""Simplices and hyperedges, from the ids in a file to rows of the node table."""

from dataclasses import dataclass

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray

from topo_sheaf.data.files.column_values import matches
from topo_sheaf.data.files.formats.groups import check_member_names
from topo_sheaf.data.files.joining.ids import NodeIds
from topo_sheaf.data.files.options import GraphFiles
from topo_sheaf.data.files.summary import Summary
from topo_sheaf.data.files.tables import Groups, share_in

MAX_HEADER_ROWS = 8
COMMENT = "^[#%]"


@dataclass(frozen=True, eq=False)
class GroupRows:
    """Groups of `sizes` nodes each, whose ascending rows follow one another in `members`."""

    members: NDArray[np.int64]
    sizes: NDArray[np.int64]
    weights: NDArray[np.float64] | None

    def by_size(self) -> list[NDArray[np.int64]]:
        """Return the groups as the rows of a table for each size."""
        size = self.sizes.repeat(self.sizes)
        return [self.members[size == each].reshape(-1, each) for each in np.unique(self.sizes)]


def group_rows(groups: Groups, ids: NodeIds, files: GraphFiles, summary: Summary) -> GroupRows:
    """Look up the members. A group that loses one to ``--unknown-nodes drop`` is left out."""
    if groups.members.separator is not None:
        starts = groups.members.text(0).take(np.cumsum(groups.sizes) - groups.sizes)
        kept = ~are_comments(starts, ids.typed, files, summary)
        groups = Groups(groups.members.keep(kept.repeat(groups.sizes)), groups.sizes[kept])
        groups = _without_header(groups, ids, summary)
    nodes = ids.rows(groups.members, [0])[:, 0]
    group = np.repeat(np.arange(len(groups.sizes)), groups.sizes)
    whole = ~np.isin(group, group[nodes < 0])
    keys = np.sort(group[whole] * len(ids.typed) + nodes[whole])
    if (repeated := np.diff(keys, prepend=-1) == 0).any():
        summary.notes.append(f"Members that a group repeats count once: {repeated.sum():,}.")
    group, nodes = np.divmod(keys[~repeated], len(ids.typed))
    kept, sizes = np.unique(group, return_counts=True)
    return GroupRows(nodes, sizes, None if groups.weights is None else groups.weights[kept])


def are_comments(
    starts: pa.Array, nodes: pa.Array, files: GraphFiles, summary: Summary
) -> NDArray[np.bool_]:
    """Mark lines such as "#3,4" by their first cells, unless there are nodes with such ids."""
    marked = matches(starts, COMMENT)
    if (
        files.comment is not None
        or not marked.any()
        or marked.all()
        or matches(nodes, COMMENT).any()
    ):
        return np.zeros_like(marked)
    summary.notes.append(f"Edges or groups that are skipped as comments: {marked.sum():,}.")
    return marked


def _without_header(groups: Groups, ids: NodeIds, summary: Summary) -> Groups:
    """Skip a title or a header, which is a row of words above the first that holds a node."""
    members, stops = groups.members, np.cumsum(groups.sizes)
    text = members.text(0)
    is_node = ids.holds(head := text[: stops[:MAX_HEADER_ROWS][-1]]) | matches(head, r"^\d+$")
    if is_node[: stops[0]].any():
        return groups
    if not len(ids.typed) and not share_in(text[: stops[0]], text[stops[0] :]):
        raise ValueError(
            f"{members.origin}, row {members.rows[0]} may be a header or a group: give --nodes."
        )
    if not (len(ids.typed) and is_node.any()):
        return groups
    count = int(np.searchsorted(stops, is_node.argmax(), side="right"))
    header = text[stops[count - 1] - groups.sizes[count - 1] : stops[count - 1]]
    check_member_names(members.origin, header.to_pylist())
    kept = np.arange(len(members)) >= stops[count - 1]
    summary.notes.append(f"The groups of {members.origin} start in row {members.rows[kept][0]}.")
    return Groups(members.keep(kept), groups.sizes[count:])
