"""The plots of docs/results.md, from the scores on record."""

from pathlib import Path

from matplotlib.figure import Figure

from experiments import plan
from experiments.tables import Results
from topo_sheaf.plot._style import series_style

CONTROLS = {"best identity": "identity maps", "gcn": "GCN", "mlp": "MLP"}


def leads(results: Results) -> Figure:
    """The best preset's lead over each control, on every split and on average."""
    figure = Figure((9, 4.4), layout="constrained")
    axes = figure.subplots(1, len(CONTROLS), sharey=True)
    for index, (ax, (control, title)) in enumerate(zip(axes, CONTROLS.items(), strict=True)):
        ax.axvline(0, color="0.3", linewidth=0.8)
        colour = series_style(index)["color"]
        for row, name in enumerate(plan.GOALS):
            gains = results.gains(name, "best", control)
            ax.plot(gains, [row] * len(gains), "|", color=colour, alpha=0.6)
            ax.plot(gains.mean(), row, "o", color=colour, markeredgecolor="black")
        ax.set(title=f"Lead over {title}", xlabel="Points of test score")
        ax.grid(axis="y", alpha=0.25)
    axes[0].set_yticks(range(len(plan.GOALS)), [*plan.GOALS])
    axes[0].invert_yaxis()
    return figure


def depth(results: Results) -> Figure:
    """Accuracy, and the Dirichlet energy of the last layer's features, against depth."""
    figure = Figure((8, 5), layout="constrained")
    axes = figure.subplots(2, len(plan.DEEP_ON), sharex=True)
    for (above, below), name in zip(axes.T, plan.DEEP_ON, strict=True):
        for index, (model, title) in enumerate(plan.DEEP_MODELS.items()):
            for ax, column in ((above, "test"), (below, "energy")):
                means = results.by_depth(name, model, column)
                ax.plot(plan.DEPTHS, means, label=title, **series_style(index))
        above.set(title=name, xscale="log")
        below.set(xlabel="Layers", ylim=(1e-3, 2), yscale="log")
        below.set_xticks(plan.DEPTHS, map(str, plan.DEPTHS))
        below.set_xticks([], minor=True)
    axes[0, 0].set_ylabel("Test accuracy, %")
    axes[1, 0].set_ylabel("Dirichlet energy / ‖X‖²")
    axes[0, 1].legend(frameon=False)
    return figure


def save_figures(results: Results, folder: Path) -> None:
    """Write each plot as ``results-NAME.png``."""
    for draw in (leads, depth):
        draw(results).savefig(folder / f"results-{draw.__name__}.png", dpi=110)
