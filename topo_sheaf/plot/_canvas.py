"""A complex laid out on axes, on which the pictures of complexes, flows and sheaves are drawn."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection, PolyCollection
from matplotlib.patches import Patch

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.plot import _style
from topo_sheaf.plot._style import Entry
from topo_sheaf.plot.positions import positions


def check_size(cx: Complex, max_cells: int) -> None:
    """Raise unless `cx` is a complex with at most `max_cells` nodes, edges and faces."""
    check_complex(cx)
    check_count("max_cells", max_cells)
    if (count := sum(cx.shape[:3])) > max_cells:
        raise ValueError(
            f"{cx!r} has {count:,} cells to draw, more than max_cells={max_cells:,}. Leave out "
            "its faces with cx.skeleton(1), lift a subgraph, or raise max_cells."
        )


class Canvas:
    """The positions of a complex's nodes, edges and faces, and the axes to draw them on."""

    def __init__(self, cx: Complex, y: Any, pos: Any, max_cells: int, ax: Axes | None) -> None:
        check_size(cx, max_cells)
        self.cx, self.nodes, self.points = cx, _style.NodeColours(cx, y), positions(cx, pos)
        self.segments = self.points[to_numpy(cx.edges)]
        self.polygons = [self.points[list(rows)] for rows in cx.skeleton(2).structure.nodes_of(2)]
        self.width = float(np.clip(16 / max(len(self.segments), 1) ** 0.5, 0.15, 2.2))
        self.ax = _style.axes(ax, (6.4, 4.8))

    def draw_edges(self, rows: _style.Array, **style: Any) -> None:
        """Draw the edges at `rows`, in a style that `LineCollection` takes."""
        if len(rows):
            self.ax.add_collection(LineCollection(list(self.segments[rows]), zorder=2, **style))

    def draw_faces(self, rows: _style.Array, **style: Any) -> None:
        """Fill the faces at `rows`, in a style that `PolyCollection` takes."""
        if len(rows):
            polygons = [self.polygons[row] for row in rows]
            self.ax.add_collection(PolyCollection(polygons, zorder=1, **style))

    def draw_cells(self, edge_colour: str) -> list[Entry]:
        """Draw all faces and edges in one colour, and return their legend entries."""
        shade: dict[str, Any] = {"facecolor": "#7A93A8", "alpha": 0.25, "linewidth": 0}
        self.draw_faces(np.arange(len(self.polygons)), **shade)
        self.draw_edges(
            np.arange(len(self.segments)), color=edge_colour, linewidth=0.6 * self.width
        )
        return [(Patch(**shade), "filled face")] if self.polygons else []

    def finish(self, entries: list[Entry], labels: bool) -> Axes:
        """Add the nodes and the legend."""
        ax, area = self.ax, _style.marker_area(len(self.points))
        entries = self.nodes.scatter(ax, self.points, area) + entries
        if labels and len(self.points):
            self._label(area**0.5 / 2 + 3)
        ax.autoscale_view()
        ax.set_aspect("equal", adjustable="datalim")
        ax.set_axis_off()
        _style.legend(ax, entries, loc="upper center", bbox_to_anchor=(0.5, 0), ncols=3)
        return ax

    def _label(self, distance: float) -> None:
        """Write each node's label on the side that faces away from its edges."""
        steps, outward = self.segments[:, 1] - self.segments[:, 0], np.full(self.points.shape, 0.01)
        steps /= np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-300)
        np.add.at(outward, to_numpy(self.cx.edges), np.stack([-steps, steps], 1))
        outward /= np.linalg.norm(outward, axis=1, keepdims=True).clip(1e-300)
        for node, point, side in zip(self.cx.nodes, self.points, outward, strict=True):
            text = self.ax.annotate(str(node), point, distance * side, textcoords="offset points")
            x, y = side.round().astype(int) + 1
            text.set(ha=("right", "center", "left")[x], va=("top", "center", "bottom")[y])
            text.set(fontsize="small", zorder=4, **_style.LITERAL_TEXT)
        self.ax.update_datalim(self.points + outward * 0.1 * np.ptp(self.points, axis=0).max())
