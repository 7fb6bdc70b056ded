"""The nodes' features as points, to watch classes separate or merge."""

import math
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from torch import Tensor

from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.node_data import as_features, to_numpy
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.plot import _style
from topo_sheaf.plot._style import Array
from topo_sheaf.plot.drawing import check_sheaf

MAX_PANELS = 32
Panels = Axes | Sequence[Axes] | Array


def diffusion(
    sheaf: Sheaf,
    x: Tensor | None = None,
    times: Iterable[float] = (0, 1, 10, math.inf),
    *,
    normalization: Normalization = "symmetric",
    y: Any = None,
    ax: Panels | None = None,
) -> Any:
    """Show exp(-t Δ) x at each of `times`, in one panel of `features` each.

    Parameters
    ----------
    sheaf : Sheaf
        What to diffuse along.
    x : torch.Tensor, optional
        A signal on the nodes, in any form that `Sheaf.diffuse` takes. By default, one channel of
        noise, which is the same at every call.
    times : iterable of float
        `math.inf` gives the limit.
    normalization : {"symmetric", "augmented", None}
        That of Δ.
    y, ax
        As in `features`.
    """
    check_sheaf(sheaf)
    sheaf, n_nodes = sheaf.detach(), sheaf.complex.shape[0]
    if x is None:
        noise = np.random.default_rng(0).normal(size=(n_nodes, sheaf.stalk_dims[0]))
        x = torch.from_numpy(noise).to(sheaf.device)
    times = [float(time) for time in times]
    _check_panels(len(times), ax)
    with torch.no_grad():
        states = {
            f"t = {time:.10g}".replace("inf", "∞"): sheaf.diffuse(x, time, 0, normalization)
            for time in times
        }
    by_node = {
        title: state.reshape(n_nodes, -1 if n_nodes else 0) for title, state in states.items()
    }
    return features(by_node, sheaf.complex, y=y, ax=ax)


def features(
    states: Tensor | Iterable[Tensor] | Mapping[Any, Tensor],
    cx: Complex,
    *,
    y: Any = None,
    ax: Panels | None = None,
) -> Any:
    """Show each of `states` in a panel, with a point for each node, coloured by class.

    One feature is drawn against the nodes, two against each other, and more by the panel's first
    two principal components. Each panel has its own scale.

    Parameters
    ----------
    states : tensor, or iterable or dict of tensors, each of shape (n_nodes, channels)
        For example ``model.hidden_states(...)`` or ``layer.trajectory(...)``. Keys become titles.
    cx : Complex
        The nodes and their classes.
    y : tensor or sequence, shape = (n_nodes,), optional
        What colours the nodes, in place of ``cx.y``.
    ax : matplotlib.axes.Axes or a sequence of them, optional
        One for each state. By default, a new figure has a row of them.

    Returns
    -------
    `ax`, or an array of the new axes.
    """
    check_complex(cx)
    if isinstance(states, Tensor | np.ndarray) and states.ndim <= 2:
        states = {"": torch.as_tensor(states)}
    if not isinstance(states, Mapping):
        states = {f"Step {step}": state for step, state in enumerate(states)}
    _check_panels(len(states), ax)
    nodes = _style.NodeColours(cx, y)
    arrays = [to_numpy(as_features(x, cx.shape[0]).to_dense().double()) for x in states.values()]
    for title, array in zip(states, arrays, strict=True):
        if not array.size or not np.isfinite(array).all():
            raise ValueError(f"The features {str(title)!r} are empty, or hold NaN or infinity.")

    if ax is None:
        ax = _style.new_axes(len(arrays), (2.4 * len(arrays) + 1.2, 2.6))
    panels = [_style.axes(panel) for panel in np.ravel(np.array(ax, dtype=object))]
    for panel, title, array in zip(panels, states, arrays, strict=True):
        points, area = _set_up_panel(panel, array, nodes.values), _style.marker_area(len(array)) / 2
        entries = nodes.scatter(
            panel, points, max(area, 6), with_legend=panel is panels[-1], hollow=True
        )
        columns = math.ceil(len(entries) / 10)
        _style.legend(panel, entries, loc="center left", bbox_to_anchor=(1, 0.5), ncols=columns)
        panel.set_title(str(title), fontsize="medium", **_style.LITERAL_TEXT)
    return ax


def _check_panels(count: int, ax: Panels | None) -> None:
    if ax is None and not 1 <= count <= MAX_PANELS:
        raise ValueError(f"Got {count} times or states, but a row takes 1 to {MAX_PANELS}.")
    if ax is not None and (given := np.array(ax, dtype=object).size) != count:
        raise ValueError(f"Got {given} axes, but expected {count}: one for each time or state.")


def _set_up_panel(ax: Axes, array: Array, classes: Array | None) -> Array:
    """Return a point for each row of `array`, and give `ax` the labels and limits for them."""
    n_nodes, width = array.shape
    points, names = array, ("Feature 0", "Feature 1")
    if width > 2:
        from sklearn.utils.extmath import randomized_svd

        vectors, values, _ = randomized_svd(array - array.mean(0), 2, random_state=0)
        points, names = (
            np.broadcast_to(vectors * values, (n_nodes, 2)),
            ("Component 1", "Component 2"),
        )
    # One scale for both axes, with a floor, so that rounding errors never look like structure.
    half_width = max(0.56 * np.ptp(points, axis=0).max(), 0.01 * np.abs(array).max()) or 1
    limits = [
        (middle - half_width, middle + half_width) for middle in (points.min(0) + points.max(0)) / 2
    ]
    if width == 1:
        places = np.arange(n_nodes) if classes is None else classes.argsort(kind="stable").argsort()
        points = np.column_stack([places, array])
        names = ("Node" if classes is None else "Nodes, by class", "Feature")
        limits.insert(0, (-0.5 - 0.04 * n_nodes, 1.04 * n_nodes - 0.5))
    ax.set(xlabel=names[0], ylabel=names[1], xlim=limits[0], ylim=limits[1])
    ax.xaxis.set_major_locator(MaxNLocator(4, integer=width == 1, steps=[1, 2, 5, 10]))
    ax.yaxis.set_major_locator(MaxNLocator(4, steps=[1, 2, 5, 10]))
    ax.tick_params(labelsize="small")
    return points
