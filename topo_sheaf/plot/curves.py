"""Line charts: spectra, energy by layer and training curves. A dict draws several, by name."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import torch
from matplotlib.axes import Axes
from matplotlib.colors import to_hex
from matplotlib.ticker import MaxNLocator
from torch import Tensor, nn

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.node_data import to_numpy
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.core.sheaf import Sheaf
from topo_sheaf.plot import _style
from topo_sheaf.plot._style import legend_handle, series_style
from topo_sheaf.plot.drawing import check_sheaf
from topo_sheaf.training.curves import draw_history
from topo_sheaf.training.fitting import History
from topo_sheaf.training.report import Report, SplitResult
from topo_sheaf.training.steps import model_inputs

Trained = History | SplitResult | Report


def spectrum(
    sheaves: Sheaf | Sequence[Sheaf] | Mapping[Any, Sheaf],
    k: int = 20,
    rank: int = 0,
    normalization: Normalization = None,
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot the least eigenvalues of a Laplacian. Zeros count its kernel, and a gap follows them.

    Parameters
    ----------
    sheaves : Sheaf, or list or dict of them
        For example ``model.sheaves(x_0, cx)``.
    k : int
        How many eigenvalues, if there are as many.
    rank, normalization
        As in `Sheaf.laplacian`.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.
    """
    check_count("k", k)
    series: dict[str, Any] = {}
    for name, sheaf in _by_name(sheaves, "sheaf").items():
        check_sheaf(sheaf)
        count = min(k, sheaf.coboundary(rank).shape[1])
        series[name] = to_numpy(sheaf.eigenpairs(count, rank, normalization)[0]) if count else []
    label = f"Eigenvalue of {'Δ' if normalization else 'L'} on rank {rank}"
    return _draw_lines(ax, series, "Index", label)


def energy_by_layer(
    models: nn.Module | Sequence[nn.Module] | Mapping[Any, nn.Module],
    x_0: Tensor,
    cx: Complex,
    *,
    along: str = "graph",
    relative: bool = True,
    normalization: Normalization = "augmented",
    ax: Axes | None = None,
) -> Axes:
    """Plot the Dirichlet energy of the hidden features after the encoder and after each layer.

    A fall towards zero is oversmoothing. Dropout is off, and the models are left as they were.

    Parameters
    ----------
    models : torch.nn.Module, or list or dict of them
        Each has the method ``hidden_states``, as `NSD` has.
    x_0 : torch.Tensor, shape = (n_nodes, in_channels)
        Their input.
    cx : Complex
        The complex that they run on.
    along : {"graph", "sheaf"}
        Measure with the graph's Laplacian, which is the same for all models, or with the sheaf of
        the layer that made the features. The encoder's take that of the first layer.
    relative : bool
        Divide by ‖X‖², so that features which only shrink do not look smoother.
    normalization : {"augmented", "symmetric", None}
        That of the Laplacian.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.
    """
    check_complex(cx)
    check_option("along", along, ("graph", "sheaf"))
    if not isinstance(x_0, Tensor):
        raise TypeError(f"x_0 must be a torch.Tensor, but got {type(x_0).__name__}.")
    series = {
        name: _energies(model, x_0, cx, along, relative, normalization)
        for name, model in _by_name(models, "model").items()
    }
    label = f"Dirichlet energy on the {along}" + (" / ‖X‖²" if relative else "")
    energies = np.concatenate(list(series.values()))
    log = energies.max() > 20 * energies.min() > 0
    return _draw_lines(ax, series, "Layer (0 is the encoder)", label, log)


@torch.no_grad()
def _energies(
    model: Any, x_0: Tensor, cx: Complex, along: str, relative: bool, normalization: Normalization
) -> list[float]:
    for method in ("hidden_states", "sheaves") if along == "sheaf" else ("hidden_states",):
        if not hasattr(model, method):
            raise TypeError(f"Expected a model with {method}(), but got {type(model).__name__}.")
    model = copy.deepcopy(model).eval()
    x_0, *matrices = model_inputs(model, cx, x_0)  # type: ignore[assignment]
    states, cx = list(model.hidden_states(x_0, *matrices)), cx.to(x_0.device)
    if along == "sheaf":
        sheaves = model.sheaves(x_0, cx)
        sheaves = sheaves[:1] + sheaves
    else:
        weight = torch.ones(len(cx.edges)) if cx.edge_weight is None else cx.edge_weight.abs()
        maps = weight.to(cx.device, torch.float64).sqrt().repeat_interleave(2).view(-1, 1, 1)
        sheaves = [Sheaf(cx, [maps])] * len(states)
    energies = []
    for sheaf, state in zip(sheaves, states, strict=True):
        x = state.double()
        x = x / x.norm() if relative and x.any() else x
        energies.append(float(sheaf.dirichlet_energy(x, 0, normalization)))
    return energies


def training_curves(
    runs: Trained | Sequence[Trained] | Mapping[Any, Trained],
    show: str = "loss",
    *,
    ax: Axes | None = None,
) -> Axes:
    """Plot a run epoch by epoch, with a marker on the epoch whose weights were kept.

    Parameters
    ----------
    runs : History, SplitResult or Report, or list or dict of them
        What `fit` or `train` returned. A report has a line for each split.
    show : {"loss", "score"}
        The training and validation losses, or the validation score.
    ax : matplotlib.axes.Axes, optional
        Where to draw. By default, in a new figure.
    """
    check_option("show", show, ("loss", "score"))
    named = {name: _histories(run) for name, run in _by_name(runs, "run").items()}
    ax = _line_axes(ax, "Epoch", "Loss" if show == "loss" else "Validation score (%)")
    entries: list[_style.Entry] = []
    for index, (name, histories) in enumerate(named.items(), _colours_used(ax)):
        style = {
            "color": series_style(index)["color"],
            "linewidth": 1.3 if len(histories) == 1 else 0.8,
        }
        for history in histories:
            draw_history(ax, history, show, style, series_style(index))
        entries += [(legend_handle(**series_style(index)), name)] if name else []
    neutral = "0.3" if entries else style["color"]
    if show == "loss":
        entries.append((legend_handle(color=neutral, linestyle=":"), "training"))
        entries.append((legend_handle(color=neutral), "validation"))
    best_style = {"color": neutral, "marker": "o", "markeredgecolor": "black", "linestyle": ""}
    _style.legend(ax, [*entries, (legend_handle(**best_style), "kept epoch")], loc="best")
    return ax


def _histories(run: Trained) -> list[History]:
    if isinstance(run, Report):
        return [result.history for result in run.splits]
    if not isinstance(run, History | SplitResult):
        raise TypeError(
            f"Expected the History of fit or the Report of train, but got {type(run).__name__}."
        )
    return [run if isinstance(run, History) else run.history]


def _by_name(things: Any, noun: str) -> dict[str, Any]:
    """Name the members of a dict by their keys and those of a list by number. One has no name."""
    if isinstance(things, list | tuple):
        things = {f"{noun} {index}": thing for index, thing in enumerate(things)}
    if not isinstance(things, Mapping):
        return {"": things}
    if not things:
        raise ValueError(f"Got no {noun} to plot, but expected at least one.")
    return {str(name): thing for name, thing in things.items()}


def _line_axes(ax: Axes | None, xlabel: str, ylabel: str) -> Axes:
    ax = _style.axes(ax)
    ax.set(xlabel=xlabel, ylabel=ylabel)
    ax.xaxis.set_major_locator(
        MaxNLocator("auto", integer=True, min_n_ticks=1, steps=[1, 2, 5, 10])
    )
    return ax


def _colours_used(ax: Axes) -> int:
    """Count the colours on the axes, so that a second call on them draws in other colours."""
    return len({to_hex(line.get_color()) for line in ax.lines})


def _draw_lines(
    ax: Axes | None, series: Mapping[str, Any], xlabel: str, ylabel: str, log: bool = False
) -> Axes:
    ax, entries = _line_axes(ax, xlabel, ylabel), []
    for index, (name, values) in enumerate(series.items(), _colours_used(ax)):
        (line,) = ax.plot(values, linewidth=1, markersize=4, **series_style(index))
        entries += [(line, name)] if name else []
    if log:
        ax.set_yscale("log")
    else:
        ax.update_datalim([(0, 0)])
    _style.legend(ax, entries, loc="best")
    return ax
