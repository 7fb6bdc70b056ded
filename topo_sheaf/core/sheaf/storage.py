"""Sheaves in safetensors files. docs/sheaves.md describes the format."""

import json
import os
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor

from topo_sheaf._tensor_files import Format, text_tensor
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.state import from_tensors, to_tensors

SHEAF = Format("topo_sheaf.Sheaf", 1, "sheaf", "Sheaf.save", "save the sheaf again")

T = TypeVar("T")


def write(
    path: str | os.PathLike[str], cx: Complex, maps: Sequence[Tensor], precision: torch.dtype | None
) -> None:
    """Write a complex and the maps on it to one file, with their precision if that is given."""
    if Path(path).is_dir():
        raise IsADirectoryError(f"{path} is a folder: name a file, like sheaf.safetensors.")
    names = None if cx.class_names is None else list(map(_encode, cx.class_names))
    labels = json.dumps({"nodes": list(map(_encode, cx.nodes)), "class_names": names})
    stacks = {f"maps_{rank}": stack for rank, stack in enumerate(maps)}
    if precision is not None:
        stacks["precision"] = torch.zeros(1, dtype=precision)
    SHEAF.write(Path(path), {"labels": text_tensor(labels)} | to_tensors(cx) | stacks)


def read(path: str | os.PathLike[str], build: Callable[..., T]) -> T:
    """Read a file and return ``build(cx, maps, precision=...)``, which checks that they fit."""
    path = Path(path).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}: give the path that Sheaf.save wrote.")
    tensors = SHEAF.read(path)
    try:
        labels = json.loads(tensors["labels"].numpy().tobytes())
        names = labels["class_names"]
        cx = from_tensors(tensors, _decode(labels["nodes"]), names and _decode(names))
        maps = [tensors[f"maps_{rank}"] for rank in range(cx.max_rank)]
        precision = tensors["precision"].dtype if "precision" in tensors else None
        return build(cx, maps, precision=precision)
    except (LookupError, TypeError, ValueError, RecursionError) as error:
        raise SHEAF.damaged(path, f"its parts do not fit together ({error})") from error


def _encode(label: Any) -> Any:
    """Turn a label into JSON that keeps its type. Subclasses would lose theirs, and are refused."""
    kind = type(label)
    if kind in (int, str, float, bool, type(None)):
        return label
    if kind is tuple:
        return list(map(_encode, label))
    if kind is frozenset:
        return {"frozenset": list(map(_encode, label))}
    if kind is bytes:
        return {"bytes": label.hex()}
    if isinstance(label, np.generic) and type(label.item()) in (int, str, float, bool):
        return {"numpy": [label.dtype.str, label.item()]}
    raise TypeError(
        f"The label {label!r} is a {kind.__name__}, which a file cannot hold without changing its "
        "type, so nothing was saved. Use text, numbers, bytes, or tuples or frozensets of them: "
        "networkx.relabel_nodes(graph, str) turns node labels into text."
    )


def _decode(value: Any) -> Any:
    if not isinstance(value, list | dict):
        return value
    match value:
        case list():
            return tuple(map(_decode, value))
        case {"frozenset": members}:
            return frozenset(_decode(members))
        case {"bytes": digits}:
            return bytes.fromhex(digits)
        case {"numpy": [str(dtype), item]}:
            return np.array(item, dtype)[()]
    raise ValueError(f"{value!r} is no label")
