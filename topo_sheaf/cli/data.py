"""The flags that say which data: the name of a data set, or the user's files.

A command takes a `DatasetName` and the flags of `Files` or `GraphFiles`, and passes both to
`chosen_data`. What that returns goes to `training.preset`, `prepare` and `train`.
"""

from dataclasses import fields, make_dataclass
from typing import Annotated, Any, TypeVar, get_args

import tyro

from topo_sheaf._checks import check_option
from topo_sheaf.cli.flags import given
from topo_sheaf.data.catalog import dataset_names
from topo_sheaf.data.files import Files, GraphFiles, Source

F = TypeVar("F", bound=GraphFiles)

DatasetName = Annotated[
    str | None,
    tyro.conf.arg(
        metavar="DATASET", help=f"One of {', '.join(dataset_names())}.", help_behavior_hint=""
    ),
]


def _flags(files: type[GraphFiles]) -> Any:
    def flag(name: str, annotation: Any) -> Any:
        kind, text = get_args(annotation)
        kind, metavar = (str, "FILE") if kind is Source else (kind, None)
        aliases = ["--graph"] if name == "edges" else None
        options = tyro.conf.arg(help=text, metavar=metavar, aliases=aliases, help_behavior_hint="")
        return Annotated[kind | None, options]

    own = [field for field in fields(files) if field.name != "task"]  # That flag is a setting too.
    return make_dataclass(
        f"{files.__name__}Flags",
        [(field.name, flag(field.name, field.type), None) for field in own],
        namespace={"__doc__": "Your own graph, in place of a named data set."},
        frozen=True,
    )


FileFlags: Any = _flags(Files)
GraphFlags: Any = _flags(GraphFiles)
NO_GRAPH = GraphFlags()


def chosen_data(
    name: str | None,
    flags: Any,
    default: str = "heterophilic",
    kind: type[F] = Files,  # type: ignore[assignment]
) -> str | F:
    """Return the files that the flags describe, or else the name of a data set."""
    if typed := given(flags):
        if name is not None:
            flag = next(iter(typed)).replace("_", "-")
            raise ValueError(f"--{flag} is for your own files: leave out that, or {name!r}.")
        return kind(**typed)
    if name is not None and "." in name:
        raise ValueError(f"{name!r} is no named data set: give a file as --edges {name}.")
    check_option("data set", name or default, dataset_names())
    return name or default
