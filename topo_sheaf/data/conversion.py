"""From whatever a user trains on to a `Dataset`."""

import logging
from dataclasses import replace
from typing import Any, cast

from topo_sheaf.core.complex import Complex
from topo_sheaf.data.catalog import load_dataset
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files import Files
from topo_sheaf.data.graph_set import GraphSet
from topo_sheaf.data.links import LinkDataset, as_links
from topo_sheaf.lifting import lift
from topo_sheaf.lifting.heterogeneous import is_heterogeneous, labelled_type, on_all_nodes
from topo_sheaf.lifting.sets import is_set
from topo_sheaf.tasks.splits import PARTS, Split

#: The fields of `Dataset` that `fit`, `evaluate`, `train` and `tune` also take as keywords.
OBJECTIVE = ("loss", "metric", "class_weight")


def as_dataset(
    data: Any,
    max_rank: int = 1,
    task: str | None = None,
    follows_arcs: bool = False,
    **objective: Any,
) -> Dataset:
    """Return a `Dataset` for a name, files, a complex, PyG's ``Data`` or a set of graphs.

    `max_rank` is for data that is not lifted yet. `task` replaces the kind of target that the
    labels suggest, and `objective` the fields in `OBJECTIVE`. `follows_arcs` is for `read_dataset`.
    """
    if isinstance(data, Files):
        from topo_sheaf.data.files.reading import read_dataset

        data = read_dataset(
            replace(data, task=cast(Any, task or data.task)), max_rank, follows_arcs
        )
    elif isinstance(data, str):
        data = load_dataset(data, max_rank)
    elif is_set(data):
        if task == "link":
            raise ValueError(
                "Links are predicted on one graph, but got several. Pass the whole graph, before "
                "any RandomLinkSplit: it is split for you, or as LinkDataset(cx, splits) says."
            )
        return GraphSet.of(data, max_rank=max_rank, target=task, **objective)
    elif task == "link" and (isinstance(data, Complex) or is_pyg_graph(data)):
        return LinkDataset(data if isinstance(data, Complex) else lift(data, max_rank), **objective)
    elif isinstance(data, Complex):
        return Dataset(data, target=task, **objective)
    elif is_pyg_graph(data):
        return Dataset(lift(data, max_rank), _masked_splits(data), target=task, **objective)
    if not isinstance(data, Dataset):
        raise TypeError(
            f"data must be a Dataset, a Complex, PyG's Data or a set of graphs, but got "
            f"{type(data).__name__}. Make one with topo_sheaf.load_dataset or topo_sheaf.lift."
        )
    if task == "link":
        return as_links(data, **objective)
    if task not in (None, data.task.target.kind):
        objective = {"target": task, "metric": None} | objective
    return replace(data, **objective) if objective else data


def with_logged_rings(cx: Complex, max_ring: int) -> Complex:
    """Make a complex's rings its cells of rank 2, and say how many there are."""
    cx = lift(cx, max_ring=max_ring)
    logging.getLogger("topo_sheaf").info(f"Found {cx.shape[2]:,} rings of up to {max_ring} nodes.")
    return cx


def is_pyg_graph(data: Any) -> bool:
    """Tell PyG's ``Data`` by its interface, since importing PyG takes seconds."""
    return is_heterogeneous(data) or (hasattr(data, "node_stores") and hasattr(data, "edge_index"))


def _masked_splits(data: Any) -> list[Split]:
    """Read ``train_mask``, ``val_mask`` and ``test_mask``, which may have a column a split."""
    kind = labelled_type(data) if is_heterogeneous(data) else None
    store = data if kind is None else data[kind]
    masks = {f"{part}_mask": getattr(store, f"{part}_mask", None) for part in PARTS}
    given = {name: mask for name, mask in masks.items() if mask is not None}
    if kind is not None:
        given = {name: on_all_nodes(data, kind, mask, False) for name, mask in given.items()}
    if not given:
        return []
    if absent := [name for name in ("train_mask", "val_mask") if name not in given]:
        raise ValueError(
            f"The graph has {', '.join(given)} but no {absent[0]}: add it, or delete the masks "
            "to get random splits."
        )
    columns = [mask.bool().reshape(len(mask), -1).T for mask in given.values()]
    count = max(map(len, columns))
    return [Split(*parts) for parts in zip(*(c.expand(count, -1) for c in columns), strict=True)]
