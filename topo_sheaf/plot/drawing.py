"""Pictures of a complex, and of a sheaf or a flow on it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.cm import ScalarMappable
from matplotlib.collections import PolyCollection
from matplotlib.colors import ListedColormap, Normalize
from matplotlib.patches import Patch

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.plot import _style, angles
from topo_sheaf.plot._canvas import Canvas, check_size
from topo_sheaf.plot._style import Entry, legend_handle

MAX_CELLS = 100_000

_EDGE_COLOURS = ListedColormap(colormaps["plasma"](np.linspace(0, 0.8, 181)))
_FACE_COLOURS = ListedColormap(colormaps["Greys"](np.linspace(0.15, 0.68, 181)))
_SIGN_COLOURS = ListedColormap(["#333333", "#D7301F"])
_DEGREES = [0, 45, 90, 135, 180]
_FLOW_COLOUR = "#D55E00"
# The outline of an arrow from its tip, in edge lengths along and across the edge from its middle.
_ARROW = np.array([(40, 0), (5, 20), (5, 7), (-40, 7), (-40, -7), (5, -7), (5, -20)]) / 100


def draw_complex(
    cx: Complex,
    *,
    y: Any = None,
    pos: Any = None,
    labels: bool = False,
    max_cells: int = MAX_CELLS,
    ax: Axes | None = None,
) -> Axes:
    """Draw the nodes by class, the edges and the filled faces. Higher ranks show as their faces.

    Parameters
    ----------
    cx : Complex
        A simplicial or cell complex.
    y : tensor or sequence, shape = (n_nodes,), optional
        What colours the nodes, in place of ``cx.y``: classes, or a floating-point tensor.
    pos : dict or array, shape = (n_nodes, 2), optional
        Positions by label or in row order. By default, ``layout(cx)``.
    labels : bool
        Whether to write each node's label beside it.
    max_cells : int
        Refuse to draw more nodes, edges and faces than this.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.
    """
    canvas = Canvas(cx, y, pos, max_cells, ax)
    # The more edges, the paler, or they would hide the nodes.
    grey = np.interp(np.log10(len(canvas.segments) + 1), [2, 3], [0.4, 0.7])
    return canvas.finish(canvas.draw_cells(edge_colour=str(grey)), labels)


def draw_flow(
    cx: Complex,
    flow: Any,
    *,
    largest: float | None = None,
    y: Any = None,
    pos: Any = None,
    labels: bool = False,
    max_cells: int = MAX_CELLS,
    ax: Axes | None = None,
) -> Axes:
    """Draw a flow as an arrow on each edge, the wider the stronger.

    Parameters
    ----------
    cx : Complex
        A simplicial or cell complex.
    flow : tensor or array, shape = (n_edges,) or (n_edges, 1)
        The flow along each of ``cx.edges``, from its lower node to its higher one.
    largest : float, optional
        The size that gets the widest arrow; by default the flow's greatest. Give several pictures
        the same one to compare them. A flow under a hundredth of it gets no arrow.
    y, pos, labels, max_cells, ax
        As in `draw_complex`.
    """
    check_size(cx, max_cells)
    values, n_edges = to_numpy(flow).astype(float), len(cx.edges)
    if values.shape not in ((n_edges,), (n_edges, 1)) or not np.isfinite(values).all():
        raise ValueError(
            f"flow must hold one finite number for each of the {n_edges} edges, but has shape "
            f"{values.shape} or holds NaN or infinity. Of several channels, draw flow[:, 0]."
        )
    if largest is not None and not 0 < largest < np.inf:
        raise ValueError(f"largest must be a positive number, but got {largest!r}.")
    canvas = Canvas(cx, y, pos, max_cells, ax)
    entries = canvas.draw_cells(edge_colour="0.7")
    entries += _draw_arrows(canvas, values.ravel(), float(largest or np.abs(values).max(initial=0)))
    return canvas.finish(entries, labels)


def draw_sheaf(
    sheaf: Sheaf,
    cx: Complex | None = None,
    *,
    dims: int | Sequence[int] | None = None,
    y: Any = None,
    pos: Any = None,
    labels: bool = False,
    max_cells: int = MAX_CELLS,
    ax: Axes | None = None,
) -> Axes:
    """Draw a sheaf's complex, with its transport on the edges and its curvature on the faces.

    With one stalk dimension, colours are signs. With more they are the largest angle of rotation,
    and dashes and hatching mark reflections. Stretching is not shown. An edge's width grows with
    the size of its block of the Laplacian, and an edge with a singular map is dotted.

    Parameters
    ----------
    sheaf : Sheaf
        Its nodes and edges have stalks of one dimension.
    cx : Complex, optional
        A complex with the same nodes and edges, whose faces and classes to show. A sheaf that a
        layer learned has no faces of its own.
    dims : int or sequence of int, optional
        Show these stalk dimensions only: one of a diagonal sheaf, or a layer's learned ones.
    y, pos, labels, max_cells, ax
        As in `draw_complex`.
    """
    check_sheaf(sheaf)
    cx = sheaf.complex if cx is None else cx
    check_size(cx, max_cells)
    sheaf = angles.restrict_to_edges(sheaf, dims)
    along, around = angles.rotations(sheaf, cx)
    canvas, signs = Canvas(cx, y, pos, max_cells, ax), sheaf.stalk_dims[0] == 1
    entries = _draw_transport(canvas, along, angles.edge_strengths(sheaf), signs)
    return canvas.finish(entries + _draw_holonomy(canvas, around, signs), labels)


def check_sheaf(sheaf: object) -> None:
    """Raise unless `sheaf` is a `Sheaf`."""
    if not isinstance(sheaf, Sheaf):
        raise TypeError(
            f"Expected a Sheaf, but got {type(sheaf).__name__}. Take one from layer.sheaf(x_0, cx) "
            "or model.sheaves(x_0, cx)[k], or use Sheaf.constant(cx)."
        )


def _draw_arrows(canvas: Canvas, flow: _style.Array, largest: float) -> list[Entry]:
    """Draw an arrow along each edge that carries a flow, and return their legend entries."""
    rows = (np.abs(flow) > largest / 100).nonzero()[0]
    if not len(rows):
        return []
    ends, sizes = canvas.segments[rows], np.minimum(np.abs(flow[rows]) / largest, 1)
    steps = np.sign(flow[rows, None]) * (ends[:, 1] - ends[:, 0])
    lengths = np.linalg.norm(steps, axis=1, keepdims=True).clip(1e-300)
    across = steps[:, ::-1] * [-1, 1] / lengths * np.minimum(lengths, np.median(lengths))
    outlines = _ARROW @ np.stack([steps, across * sizes[:, None]], 1) + ends.mean(1, keepdims=True)
    arrows = PolyCollection(list(outlines), facecolor=_FLOW_COLOUR, linewidth=0, zorder=2.5)
    canvas.ax.add_collection(arrows)
    return [(legend_handle(color=_FLOW_COLOUR, marker=">", linewidth=3), f"flow of {largest:.3g}")]


def _draw_transport(
    canvas: Canvas, rotations: angles.Rotations, strength: _style.Array, signs: bool
) -> list[Entry]:
    """Draw the edges, and return their legend entries."""
    scale = ScalarMappable(Normalize(0, 180), _SIGN_COLOURS if signs else _EDGE_COLOURS)
    colours, widths = scale.to_rgba(rotations.angle), canvas.width * (0.25 + 0.75 * strength)
    undefined = np.isnan(rotations.angle)
    for rows, dashes in (
        (~undefined & ~rotations.reflects, "-"),
        (rotations.reflects, (0, (2.5, 1.2))),
    ):
        style = {"colors": colours[rows], "linewidths": widths[rows], "linestyle": dashes}
        canvas.draw_edges(rows.nonzero()[0], **style)
    canvas.draw_edges(
        undefined.nonzero()[0], color="0.5", linewidth=0.6 * canvas.width, linestyle=":"
    )

    entries: list[Entry] = []
    if signs:
        entries.append((legend_handle(color=_SIGN_COLOURS(0)), "transport +"))
        entries.append((legend_handle(color=_SIGN_COLOURS(1), linestyle="--"), "transport −"))
    elif not undefined.all():
        _style.colour_bar(canvas.ax, scale, "Edges: angle of transport (°)", ticks=_DEGREES)
        if rotations.reflects.any():
            entries.append((legend_handle(color="0.2", linestyle="--"), "edge reflects"))
    if (strength[~undefined] < 0.99).any():
        entries.append((legend_handle(color="0.2", linewidth=0.5), "thinner: weaker"))
    if undefined.any():
        entries.append((legend_handle(color="0.5", linestyle=":"), "singular map"))
    return entries


def _draw_holonomy(canvas: Canvas, rotations: angles.Rotations, signs: bool) -> list[Entry]:
    """Draw the faces, the most curved on top, and return their legend entries."""
    scale = ScalarMappable(Normalize(0, 180), _FACE_COLOURS)
    order = rotations.angle.argsort()
    undefined, reflects = np.isnan(rotations.angle[order]), rotations.reflects[order]
    dotted: dict[str, Any] = {
        "facecolor": "none",
        "edgecolor": "0.6",
        "linewidth": 0,
        "hatch": "..",
    }
    hatched: dict[str, Any] = {} if signs else {"edgecolor": "0.25", "hatch": "///"}
    canvas.draw_faces(order[undefined], **dotted)
    for rows, style in ((order[~undefined & ~reflects], {}), (order[reflects], hatched)):
        canvas.draw_faces(
            rows, facecolors=scale.to_rgba(rotations.angle[rows]), linewidth=0, **style
        )

    entries: list[Entry] = []
    if signs and not undefined.all():
        entries.append((Patch(color=_FACE_COLOURS(0.0)), "holonomy +"))
        entries.append((Patch(color=_FACE_COLOURS(1.0)), "holonomy −"))
    elif not undefined.all():
        _style.colour_bar(canvas.ax, scale, "Faces: angle of holonomy (°)", ticks=_DEGREES)
        if reflects.any():
            entries.append((Patch(facecolor="none", linewidth=0, **hatched), "face reflects"))
    if undefined.any():
        entries.append((Patch(**dotted), "no holonomy"))
    return entries
