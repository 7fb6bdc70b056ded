"""The settings of a run. Each is also a key of the presets and a flag of the command line.

Importing this module does not load torch, so that ``--help`` answers at once.
"""

import functools
import math
from dataclasses import dataclass, fields, make_dataclass, replace
from typing import Annotated, Any, Literal, get_args

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.nn.registry import MODELS, Setting, model_class, model_settings, model_with

#: The settings of models whose defaults in a run are not those of the constructors.
SHARED = {
    "hidden_channels": Setting(int, 64),
    "n_layers": Setting(int, 2),
    "dropout": Setting(float, 0.5),
    "input_dropout": Setting(float | None, 0.0),  # With None, the number of features decides.
}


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
    batch_size: Annotated[int | None, "Take a step for this many nodes or graphs."] = None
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


@dataclass(frozen=True, kw_only=True, init=False, repr=False)
class Config(FitConfig):
    """Everything that decides the result of a run on a data set. `preset` makes one.

    It takes its fields and the settings of its `model` as keywords, and has both as fields.
    A setting that only other models have is left out.

    Examples
    --------
    >>> config = Config(model="polynomial", degree=5, lr=0.02)
    >>> config, config.stalk_dim
    (Config(model='polynomial', degree=5, lr=0.02), 2)
    """

    model: Annotated[str, f"One of {', '.join(MODELS)}."] = "nsd"
    task: Annotated[
        Literal["classify", "regress", "multilabel", "link"] | None,
        "What to predict, if not what the labels suggest.",
    ] = None
    splits: Annotated[int | None, "Train on this many splits, if not on all."] = None
    max_rank: Annotated[int, "Top rank of the complex."] = 1
    max_ring: Annotated[int | None, "Make rings of up to this many nodes the cells of rank 2."] = (
        None
    )
    hops: Annotated[int | None, "Make a hypergraph of the neighbourhoods of this radius."] = None
    folds: Annotated[int | None, "Cross-validate on this many folds, in place of the splits."] = (
        None
    )
    pool: Annotated[
        Literal["sum", "mean", "max"] | None, "How the cells of a whole graph are pooled."
    ] = None
    feature_norm: Annotated[
        Literal["none", "l1", "l2"], "Scale each node's features to unit L1 or L2 norm."
    ] = "none"
    control: Annotated[bool, "Also train the same model with identity maps."] = False

    def __new__(cls, **settings: Any) -> "Config":
        """Make an instance of the subclass that has a field for each setting of the model."""
        model = settings.get("model", cls.model)
        kind = _config_class(model, model_class(model))
        own = {field.name: field.default for field in fields(kind)}
        for name in settings.keys() - own.keys():
            setting_kind(name, model)
        if cls not in (Config, kind):  # From `replace`: another model's defaults do not carry over.
            carried = {field.name: field.default for field in fields(cls)}
            settings = {
                k: v
                for k, v in settings.items()
                if k == "model" or k not in carried or v != carried[k]
            }
        self = object.__new__(kind)
        for name, default in own.items():
            value = settings.get(name, default)
            vars(self)[name] = tuple(value) if isinstance(value, list) else value
        self.__post_init__()
        return self

    def __init__(self, **settings: Any) -> None:
        """Do nothing more."""

    def __reduce__(self) -> tuple[Any, ...]:
        return functools.partial(Config, **self.to_dict()), ()

    def __post_init__(self) -> None:
        super().__post_init__()
        check_option("feature_norm", self.feature_norm, ("none", "l1", "l2"))
        check_option(
            "task", self.task, (None, *get_args(get_args(setting_kind("task", self.model))[0]))
        )
        check_count("max_rank", self.max_rank)
        check_option("pool", self.pool, (None, "sum", "mean", "max"))
        for name in ("max_ring", "folds"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name), least=3)
        if self.hops is not None and self.max_ring is not None:
            raise ValueError("hops makes a hypergraph, and max_ring a cell complex: give one.")
        for name in ("splits", "hops"):
            if getattr(self, name) is not None:
                check_count(name, getattr(self, name))
        for name in vars(self).keys() & {"hidden_channels", "n_layers", "stalk_dim"}:
            check_count(name, vars(self)[name])  # These are used before a model is built.

    @property
    def model_settings(self) -> dict[str, Any]:
        """The value of each of the model's own settings."""
        return {name: value for name, value in vars(self).items() if name not in RUN_SETTINGS}

    def replace(self, **changes: Any) -> "Config":
        """Return a copy with some settings changed. A new model keeps those that it shares."""
        return replace(self, **changes)

    def to_dict(self) -> dict[str, Any]:
        """Return every setting by name. ``Config(**config.to_dict())`` equals `config`."""
        own = {name: getattr(self, name) for name in RUN_SETTINGS}
        return {"model": self.model} | self.model_settings | own

    def __getattr__(self, name: str) -> Any:
        """Return the default of a setting that only other models have."""
        if not name.startswith("_") and (owner := model_with(name)):
            return settings_of(owner)[name].default
        raise AttributeError(f"Config has no setting {name!r}.")

    def __repr__(self) -> str:
        defaults = Config(model=self.model).to_dict() | {"model": None}
        changed = (f"{k}={v!r}" for k, v in self.to_dict().items() if v != defaults[k])
        return f"Config({', '.join(changed)})"


#: The fields of `Config`, which every model has.
RUN_SETTINGS = {field.name: field for field in fields(Config)}


def settings_of(model: str) -> dict[str, Setting]:
    """Return a model's own settings, with the types and defaults that they have in a run."""
    declared = model_settings(model).items()
    return {name: SHARED.get(name, each) for name, each in declared if name not in RUN_SETTINGS}


def check_current(name: str) -> None:
    """Raise for a setting that was merged into another, and name that one."""
    if name == "normalize_features":
        raise ValueError(
            "normalize_features is now part of feature_norm: give --feature-norm l1 for it, or "
            "--feature-norm none for its opposite (in Python, feature_norm='l1' or 'none')."
        )


def setting_kind(name: str, model: str) -> Any:
    """Return the type of a setting: in `model` if that has it, and otherwise in any other."""
    if name in RUN_SETTINGS:
        return get_args(RUN_SETTINGS[name].type)[0]
    check_current(name)
    owner = model_with(name, first=[model])
    if owner is None:
        check_option("setting", name, [*settings_of(model), *RUN_SETTINGS])
    return settings_of(owner or model)[name].kind


@functools.cache
def _config_class(model: str, constructor: Any) -> Any:
    own = [(name, each.kind, each.default) for name, each in settings_of(model).items()]
    return make_dataclass(
        "Config", own, bases=(Config,), frozen=True, kw_only=True, init=False, repr=False
    )
