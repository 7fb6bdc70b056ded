"""The settings of a run. Each field is also a key of the presets and a flag of the command line.

Nothing here loads torch, so that ``--help`` answers at once.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, NamedTuple

from topo_sheaf._checks import check_count, check_option


class Model(NamedTuple):
    """Where a model's constructor is, and the settings it takes through ``**options``.

    It also receives `in_channels`, `out_channels` and each field of `Config` that it names, but
    for those that it is `without`.
    """

    constructor: str
    options: tuple[str, ...] = ()
    without: tuple[str, ...] = ()
    task: str = "node"


_SIMPLICIAL = ("orthogonal", "flat", "defect_weight")
_DIFFUSION = ("orthogonal", "gate", "epsilon")
_ON_NODES = ("fixed", "shared_sheaf")

MODELS = {
    "nsd": Model("topo_sheaf.nn:NSD", options=_DIFFUSION),
    "hsn": Model("topo_sheaf.nn:HSN"),
    "mixed": Model("topo_sheaf.interop:MixedNetwork", options=("max_rank",)),
    "sheaf_hsn": Model("topo_sheaf.nn:SheafHSN", options=("orthogonal", "gate")),
    "simplicial": Model("topo_sheaf.nn:SimplicialNodeClassifier", options=_SIMPLICIAL),
    "flow": Model("topo_sheaf.nn:FlowClassifier", options=_SIMPLICIAL, task="flow"),
    "continuous": Model(
        "topo_sheaf.nn:ContinuousNSD",
        options=(
            *("learner", "orthogonal", "gate", "shared_sheaf", "time", "evolving"),
            *("solver", "step_size", "rtol", "atol", "adjoint", "max_steps"),
        ),
    ),
    "connection": Model("topo_sheaf.nn:ConnNSD", ("epsilon",), ("learner", "shared_sheaf")),
    "attention": Model(
        "topo_sheaf.nn:SheafAttentionNetwork", ("orthogonal", "gate", "residual"), ("shared_sheaf",)
    ),
    "wave": Model("topo_sheaf.nn:SheafWaveNetwork", ("orthogonal", "gate")),
    "polynomial": Model("topo_sheaf.nn:PolynomialNSD", (*_DIFFUSION, "degree")),
    "bundle": Model(
        "topo_sheaf.nn:BundleNetwork",
        ("orthogonal", "n_bundles", "kernel", "time", "residual"),
        (*_ON_NODES, "degree"),
    ),
    "cooperative": Model(
        "topo_sheaf.nn:CooperativeSheafNetwork", ("orthogonal", "epsilon"), _ON_NODES
    ),
    "residual": Model("topo_sheaf.nn:ResidualNSD", ("orthogonal", "gate"), ("degree", "time")),
    "identity": Model("topo_sheaf.nn.controls:IdentityNSD"),
    "mlp": Model("topo_sheaf.nn:MLP"),
    "gcn": Model("topo_sheaf.interop:GCN"),
}


@dataclass(frozen=True, kw_only=True)
class ModelConfig:
    """Arguments of the models' constructors, which check them."""

    hidden_channels: Annotated[int, "Width: a multiple of the stalk's dimensions, if any."] = 64
    n_layers: Annotated[int, "Number of layers."] = 2
    layers: Annotated[str, "Layers of a mixed model, as in sheaf,hsn,sccn."] = "sheaf,hsn"
    dropout: Annotated[float, "Dropout on hidden features."] = 0.5
    input_dropout: Annotated[
        float | None, "Dropout on the input features. For your own data, 0.6 if they are many."
    ] = 0.0
    encoder_layers: Annotated[int, "Linear layers before the first diffusion."] = 1
    maps: Annotated[
        Literal["orthogonal", "diagonal", "general", "identity"], "Kind of restriction map."
    ] = "orthogonal"
    stalk_dim: Annotated[int, "Learned dimensions of a stalk."] = 2
    fixed: Annotated[
        tuple[Literal["low_pass", "high_pass"], ...],
        "More stalk dimensions, whose maps are not learned: neighbours attract, or repel.",
    ] = ()
    learner: Annotated[Literal["linear", "mlp", "tied"], "How maps are predicted."] = "linear"
    orthogonal: Annotated[
        Literal["householder", "cayley", "matrix_exp"], "How orthogonal maps are parametrised."
    ] = "householder"
    gate: Annotated[bool | None, "Learn a weight for each edge; usual with orthogonal maps."] = None
    epsilon: Annotated[bool, "Learn the weight of the skip term."] = True
    shared_sheaf: Annotated[bool, "Learn one sheaf for all layers."] = False
    degree: Annotated[int, "Degree of the polynomial model's filter."] = 3
    n_bundles: Annotated[int | None, "Bundles of frames at a node; up to 4 if not given."] = None
    kernel: Annotated[
        Literal["heat", "sum", "mean", "symmetric"], "The bundle model's diffusion, or one hop."
    ] = "heat"
    residual: Annotated[bool, "Add a layer's input to its output, where that is a choice."] = True
    operator: Annotated[
        Literal[
            "laplacian",
            "connection",
            "attention",
            "polynomial",
            "bundle",
            "cooperative",
            "sum",
            "mean",
            "symmetric",
        ],
        "What the residual model's blocks propagate with.",
    ] = "laplacian"
    flat: Annotated[bool, "Make the maps between ranks commute exactly."] = True
    defect_weight: Annotated[float, "Penalty on maps that do not commute, if not flat."] = 0.1
    time: Annotated[float, "How long the continuous or the bundle model diffuses."] = 1.0
    evolving: Annotated[bool, "Let the sheaf follow the features in continuous time."] = False
    solver: Annotated[
        Literal["euler", "midpoint", "rk4", "adaptive_heun", "bosh3", "dopri5", "dopri8"],
        "ODE solver: the first three take fixed steps, and the others adapt.",
    ] = "dopri5"
    step_size: Annotated[float, "The solver's longest fixed step, or first adaptive one."] = 0.5
    rtol: Annotated[float, "An adaptive solver's relative tolerance."] = 1e-3
    atol: Annotated[float, "An adaptive solver's absolute tolerance."] = 1e-4
    adjoint: Annotated[bool, "Find gradients by the adjoint method, to save memory."] = False
    max_steps: Annotated[int, "Stop with an error if a solve needs more steps."] = 1000


@dataclass(frozen=True, kw_only=True)
class FitConfig:
    """How one model is optimised, and which of its epochs is kept."""

    lr: Annotated[float, "Adam's learning rate."] = 0.01
    schedule: Annotated[
        Literal["constant", "one_cycle"],
        "With one_cycle all epochs run: the rate climbs to lr in a tenth of them, then falls to 0.",
    ] = "constant"
    clip: Annotated[float | None, "Scale the gradient down if its norm exceeds this."] = None
    weight_decay: Annotated[float, "L2 penalty on the weights."] = 5e-4
    sheaf_decay: Annotated[float | None, "L2 penalty on the map learners, if it differs."] = None
    epochs: Annotated[int, "Most epochs to train for."] = 500
    patience: Annotated[int, "Stop after this many epochs without a new best."] = 100
    select_by: Annotated[
        Literal["loss", "score", "both"],
        "Keep the epoch with the best validation loss, or score; with both, the loss breaks ties.",
    ] = "score"
    seed: Annotated[int, "Seed of the initial weights and of dropout."] = 0
    device: Annotated[str | None, "Where to train, such as cpu or cuda:0."] = None
    batch_size: Annotated[int | None, "Take a step for this many nodes, on subgraphs."] = None
    neighbours: Annotated[
        tuple[int, ...], "Most edges that a node of a subgraph takes, for each hop."
    ] = (10, 5, 2)
    subgraphs: Annotated[int, "Subgraphs that a batch is cut into, for processes to share."] = 4
    chunk_size: Annotated[int | None, "Save memory by visiting this many edges at a time."] = None

    def __post_init__(self) -> None:
        for name in ("lr", "weight_decay", "sheaf_decay"):
            value = getattr(self, name)
            if value is not None and not 0 <= value < math.inf:
                raise ValueError(f"{name} must be finite and not negative, but got {value!r}.")
        if self.clip is not None and not 0 < self.clip < math.inf:
            raise ValueError(f"clip must be a positive number, but got {self.clip!r}.")
        check_option("schedule", self.schedule, ("constant", "one_cycle"))
        check_count("epochs", self.epochs)
        check_count("patience", self.patience)
        check_count("seed", self.seed, least=0)
        check_option("select_by", self.select_by, ("loss", "score", "both"))
        check_count("subgraphs", self.subgraphs)
        for name in ("batch_size", "chunk_size"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        if not isinstance(self.neighbours, tuple | list) or not self.neighbours:
            raise ValueError(
                f"neighbours must list a number for each hop, but got {self.neighbours!r}."
            )
        object.__setattr__(self, "neighbours", tuple(self.neighbours))
        for count in self.neighbours:
            check_count("Each of neighbours", count)


@dataclass(frozen=True, kw_only=True)
class Config(FitConfig, ModelConfig):
    """Everything that decides the result of a run on a data set. `preset` makes one."""

    model: Annotated[str, f"One of {', '.join(MODELS)}."] = "nsd"
    splits: Annotated[int | None, "Train on this many splits, if not on all."] = None
    max_rank: Annotated[int, "Top rank of the complex."] = 1
    normalize_features: Annotated[bool, "Divide each node's features by their norm."] = False
    feature_norm: Annotated[
        Literal["l1", "l2"], "That norm: their absolute sum, or their length."
    ] = "l1"
    control: Annotated[bool, "Also train the same model with identity maps."] = False

    def __post_init__(self) -> None:
        super().__post_init__()
        object.__setattr__(self, "fixed", tuple(self.fixed))
        check_option("model", self.model, MODELS)
        check_option("feature_norm", self.feature_norm, ("l1", "l2"))
        check_count("stalk_dim", self.stalk_dim)
        check_count("max_rank", self.max_rank)
        if self.splits is not None:
            check_count("splits", self.splits)


def with_implied(settings: Mapping[str, Any]) -> dict[str, Any]:
    """Complete the two settings of normalisation, so that one means the same over any preset.

    Examples
    --------
    >>> with_implied({"feature_norm": "l2"})
    {'normalize_features': True, 'feature_norm': 'l2'}
    """
    if "feature_norm" in settings or settings.get("normalize_features"):
        return {"normalize_features": True, "feature_norm": "l1", **settings}
    return dict(settings)
