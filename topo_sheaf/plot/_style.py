"""What the figures share: axes, colours, legends and the markers of the classes."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.lines import Line2D
from numpy.typing import NDArray

from topo_sheaf.core.complex import Complex
from topo_sheaf.core.node_data import to_numpy

Array = NDArray[Any]
Entry = tuple[Artist, str]

# Okabe and Ito's palette for colour-blind readers. Its length and that of the markers share no
# factor, so the pairs outlast the colours.
COLOURS = ("#0072B2", "#E69F00", "#009E73", "#CC79A7", "#56B4E9", "#D55E00", "#F0E442")
MARKERS = ("o", "s", "^", "D", "v", "P")
MAX_CLASSES = 24
_UNLABELLED: dict[str, Any] = {"color": "0.6", "marker": "X"}
LITERAL_TEXT: dict[str, Any] = {"parse_math": False, "usetex": False}


def new_axes(count: int, size: tuple[float, float]) -> Array:
    """Open a figure with a row of axes."""
    from matplotlib import pyplot

    return pyplot.subplots(1, count, figsize=size, layout="constrained", squeeze=False)[1][0]


def axes(ax: Axes | None, size: tuple[float, float] = (5.5, 3.4)) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    if ax is None:
        return new_axes(1, size)[0]
    if not isinstance(ax, Axes):
        raise TypeError(f"ax must be one matplotlib Axes, but got {type(ax).__name__}.")
    return ax


def series_style(index: int) -> dict[str, Any]:
    """Return the colour and the marker of a class or a series."""
    return {"color": COLOURS[index % len(COLOURS)], "marker": MARKERS[index % len(MARKERS)]}


def legend_handle(**style: Any) -> Line2D:
    """Return a line or a marker for a legend."""
    return Line2D([], [], **style)


def legend(ax: Axes, entries: Sequence[Entry], **options: Any) -> None:
    """Add a legend whose labels show as typed, dollar signs and leading underscores included."""
    if entries:
        handles, labels = zip(*entries, strict=True)
        box = ax.legend(handles, ["-"] * len(labels), frameon=False, fontsize="small", **options)
        for text, label in zip(box.get_texts(), labels, strict=True):
            text.set(text=label, **LITERAL_TEXT)


def marker_area(n_nodes: int) -> float:
    """Return an area in square points that keeps `n_nodes` markers apart."""
    return float(np.clip(360 / max(n_nodes, 1) ** 0.5, 2, 60))


class NodeColours:
    """The classes of a complex's nodes, or one number on each, ready to be drawn."""

    def __init__(self, cx: Complex, y: Any = None) -> None:
        cx = cx if y is None else cx.replace(y=y)
        self.values = None if cx.y is None else to_numpy(cx.y)
        if self.values is not None and self.values.ndim > 1:
            if y is not None:
                raise ValueError(
                    f"y must hold one class or number for each node, but has shape "
                    f"{self.values.shape}. For logits, pass y=logits.argmax(1)."
                )
            self.values = None
        self.names = cx.class_names if self.values is not None else None

    def scatter(
        self,
        ax: Axes,
        points: Array,
        area: float,
        *,
        with_legend: bool = True,
        hollow: bool = False,
    ) -> list[Entry]:
        """Draw a marker at each point, and return the legend entries of the classes.

        Numbers get a colour bar in place of entries, and `with_legend=False` leaves out both.
        Classes that land on one another both show if their markers are `hollow`.
        """
        style: dict[str, Any] = {"s": area, "zorder": 3, "edgecolors": "white"}
        style["linewidths"] = area**0.5 / 12
        x, y = points.T
        if self.values is None:
            ax.scatter(x, y, color="0.25", **style)
            return []
        missing = ~np.isfinite(self.values) if self.names is None else self.values < 0
        known, present = self.values[~missing], np.unique(self.values[~missing])
        groups = [(missing, "no label", _UNLABELLED)] if missing.any() else []
        if self.names is not None and len(present) <= MAX_CLASSES:
            # A class keeps its look when others are absent, as they may be among predictions.
            indices = present if len(self.names) <= MAX_CLASSES else range(len(present))
            pairs = zip(present, indices, strict=True)
            groups[:0] = [
                (self.values == k, _title(self.names[k]), series_style(i)) for k, i in pairs
            ]
        else:
            dots = ax.scatter(x[~missing], y[~missing], c=known, cmap="viridis", **style)
            if with_legend:
                colour_bar(ax, dots, "Node value" if self.names is None else "Class number")
        for members, _, class_style in groups:
            if hollow:
                style |= {"facecolors": "none", "edgecolors": class_style["color"], "linewidths": 1}
            ax.scatter(x[members], y[members], **style | class_style)
        dot = {"linestyle": "", "fillstyle": "none" if hollow else "full"}
        return [
            (legend_handle(**dot, **class_style), name)
            for _, name, class_style in groups
            if with_legend
        ]


def _title(name: object) -> str:
    return f"class {name}" if type(name) is int else str(name)


def colour_bar(ax: Axes, artist: Any, label: str, **options: Any) -> None:
    """Add a slim colour bar beside `ax`."""
    ax.figure.colorbar(artist, ax=ax, label=label, shrink=0.6, aspect=25, pad=0.02, **options)
