"""The flags of the settings: the fields of `Config`, and the parameters of the models.

Reading a model's signature imports torch. So the parser gets only those flags of models that
were typed, and plain ``--help`` names just the few that every model has.
"""

import inspect
import re
import sys
from collections.abc import Callable, Mapping, Sequence
from dataclasses import fields, make_dataclass
from types import NoneType
from typing import Annotated, Any, Literal, get_args, get_origin

import tyro

from topo_sheaf.nn.registry import MODELS, model_with, setting_help
from topo_sheaf.training.config import RUN_SETTINGS, SHARED, Config, check_current, settings_of

#: What most people need. ``--help`` lists these first, with the command's own flags.
COMMON = ("edges", "nodes", "label", "task", "model", "hidden_channels", "n_layers", "epochs", "lr")
_EVERY_MODEL = {"hidden_channels": "Width of the layers.", "n_layers": "Number of layers."}
_FILES = "More on reading your own graph."
_TRAINING = "Each replaces the value in the data set's preset."


def given(flags: Any) -> dict[str, Any]:
    """Return the flags that the user typed."""
    return {name: value for name, value in vars(flags).items() if value is not None}


def with_settings(command: Callable[..., None], args: Sequence[str]) -> Callable[..., None]:
    """Return what tyro should parse `args` for, to call a command that trains.

    The command's parameter `files` is a dataclass of flags. Its parameter `settings` receives
    the settings that were typed, by name.
    """
    parameters = dict(inspect.signature(command).parameters)
    file_flags, _ = parameters.pop("files").annotation, parameters.pop("settings")
    files = {field.name: field.type for field in fields(file_flags)}
    training = {name: _flag(*get_args(field.type)) for name, field in RUN_SETTINGS.items()}
    training |= {name: _flag(SHARED[name].kind, text) for name, text in _EVERY_MODEL.items()}
    words = [word.removeprefix("--").partition("=")[0] for word in args if word.startswith("--")]
    typed = {re.sub("^no_", "", word.replace("-", "_")) for word in words}
    known = {*parameters, *files, *training, "graph", "help"}
    model = _model_kinds(sorted(typed - known), _named_model(args))

    common = {name: (files | training)[name] for name in COMMON}
    groups = {
        "file": _group({k: v for k, v in files.items() if k not in {*common, *training}}, _FILES),
        "training": _group({k: v for k, v in training.items() if k not in common}, _TRAINING),
        "typed": _group({k: _flag(_typable(v), "") for k, v in model.items()}, ""),
    }

    def run(*positional: Any, **flags: Any) -> None:
        values = {name: value for name in common if (value := flags.pop(name)) is not None}
        for name in groups:
            values |= given(flags.pop(name))
        values |= {k: None for k in model.keys() & values if _means_none(model[k], values[k])}
        chosen = {name: values.pop(name) for name in files.keys() - training.keys() & {*values}}
        if chosen:  # A flag that is also a setting, such as --task, serves both.
            chosen |= {name: values[name] for name in files.keys() & values}
        command(*positional, **flags, files=file_flags(**chosen), settings=values)

    own = list(parameters.values())
    listed = [
        *(each for each in own if each.kind is each.POSITIONAL_ONLY),
        *(_keyword(name, kind, None) for name, kind in common.items()),
        *(
            _keyword(p.name, p.annotation, p.default)
            for p in own
            if p.kind is not p.POSITIONAL_ONLY
        ),
        *(_keyword(name, group, group()) for name, group in groups.items()),
    ]
    vars(run)["__signature__"], run.__doc__ = inspect.Signature(listed), f"{command.__doc__}"
    run.__annotations__ = {each.name: each.annotation for each in listed}
    return run


def show_model_help(args: Sequence[str]) -> None:
    """If `args` name a model and ask for help, print its settings and exit."""
    if (model := _named_model(args)) is None or {"-h", "--help"}.isdisjoint(args):
        return
    from topo_sheaf.training.presets import model_defaults

    defaults = Config(**model_defaults(model)).model_settings
    flags = {}
    for name, (kind, _) in settings_of(model).items():
        described = setting_help(Config.model if name in SHARED else model, name)
        flags[name] = _flag(_typable(kind), f"{described} (default: {text(defaults[name])})")
    about = (
        f"The settings of the model {model!r}. A data set's preset replaces these defaults, and "
        "your own data gets other rates of dropout."
    )
    prog, config = f"topo-sheaf {args[0]} --model {model}", (tyro.conf.DisallowNone,)
    tyro.cli(_group(flags, about), prog=prog, args=["--help"], config=config)


def check_effect(settings: Mapping[str, Any], config: Config) -> None:
    """Refuse flags that no layer takes. In a file of settings, which lists them all, they pass."""
    from topo_sheaf.training.models import active_settings

    active = active_settings(config)
    if settings.get("control") and "maps" not in active:
        print("This model has no restriction maps, so no control is trained.", file=sys.stderr)
    if idle := sorted(settings.keys() & config.model_settings.keys() - active.keys()):
        names = " or ".join(f"--{name.replace('_', '-')}" for name in idle)
        if transport := active.get("transport"):
            raise ValueError(
                f"--transport {transport} does not take {names}: leave that out, or choose the "
                f"other transport, --transport {'phase' if transport == 'in_out' else 'in_out'}."
            )
        raise ValueError(
            f"No layer of {config.layers!r} takes {names}: leave that out, or add a layer that "
            "does, such as sheaf, to --layers."
        )


def text(value: Any) -> str:
    """Write the value of a setting for a reader."""
    if isinstance(value, list | tuple):
        return " ".join(map(str, value)) or "none"
    return f"{value:.3g}" if isinstance(value, float) else "none" if value is None else str(value)


def _named_model(args: Sequence[str]) -> str | None:
    named = re.findall(r"(?:^|\0)--model[=\0]([^\0]*)", "\0".join(args))
    return named[-1] if named and named[-1] in MODELS else None


def _model_kinds(names: Sequence[str], model: str | None) -> dict[str, Any]:
    """Return the type of each of these settings. After a misspelling, of all, for suggestions."""
    for name in names:
        check_current(name)
    owners = {name: model_with(name, first=[model] if model else []) for name in names}
    if None in owners.values():
        return {
            k: each.kind
            for owner in MODELS
            for k, each in settings_of(owner).items()
            if k not in _EVERY_MODEL
        }
    return {name: settings_of(str(owner))[name].kind for name, owner in owners.items()}


def _typable(kind: Any) -> Any:
    """Let the word "none" stand for None among named choices, since None means "not typed"."""
    options = get_args(kind)
    if NoneType in options and get_origin(options[0]) is Literal:
        return Literal[(*get_args(options[0]), "none")]
    return kind


def _means_none(kind: Any, value: Any) -> bool:
    return value == "none" and NoneType in get_args(kind)


def _flag(kind: Any, help: str) -> Any:
    """Every default is None, which tells a flag that was left out from one that repeats it."""
    return Annotated[kind | None, tyro.conf.arg(help=help, help_behavior_hint="")]


def _group(flags: Mapping[str, Any], about: str) -> Any:
    members = [(name, kind, None) for name, kind in flags.items()]
    return make_dataclass("Flags", members, namespace={"__doc__": about}, frozen=True)


def _keyword(name: str, kind: Any, default: Any) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind)
