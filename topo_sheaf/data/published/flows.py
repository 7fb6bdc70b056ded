"""Published flows: the paths of ocean drifters, and the traffic on four road networks."""

import re
from typing import Any

import numpy as np
import torch

from topo_sheaf.data.download import Folder, open_files
from topo_sheaf.data.flows import FlowDataset, PartialFlowDataset
from topo_sheaf.lifting import from_edges, from_simplices, path_flows
from topo_sheaf.lifting.flows import add_up, find_steps
from topo_sheaf.tasks.splits import stratified_splits

#: The middle of Madagascar, the large hole in the drifters' mesh, in the file's coordinates.
ISLAND = 0.808 - 0.333j
#: Each road network's file, and its first node. Chicago's earlier nodes are zones, not junctions.
ROADS = {
    "roads_anaheim": ("Anaheim", 1),
    "roads_barcelona": ("Barcelona", 1),
    "roads_chicago": ("ChicagoSketch", 388),
    "roads_winnipeg": ("Winnipeg", 1),
}


def ocean_drifters(name: str, max_rank: int, folder: Folder) -> FlowDataset:
    """The paths of buoys near Madagascar, classed by their sense of rotation round the island.

    As in Roddenberry, Glaze and Segarra (ICML 2021), steps back are cancelled, and the 200 paths
    with five nodes or more are kept. Each split tests on 40 of them.
    """
    import h5py

    with h5py.File(*open_files(["ocean-drifters/dataBuoys.jld2"], folder)) as file:
        cells = [(row - 1).tolist() for key in ("elist", "tlist") for row in file[key][()].T]
        points = np.array([complex(*point) for point in file["HexcentersXY"][()]]) - ISLAND
        paths = [_without_steps_back(_nodes(file, path)) for path in file["TrajectoriesNodes"]]
    paths = [path for path in paths if len(path) >= 5]
    areas = [(points[path][:-1].conj() * points[path][1:]).imag.sum() for path in paths]
    cx, labels = from_simplices(cells, len(points), max_rank), torch.tensor(areas).gt(0).long()
    return FlowDataset(
        cx, stratified_splits(labels), "accuracy", name, flows=path_flows(cx, paths),
        labels=labels, names=["clockwise", "anticlockwise"],
    )  # fmt: skip


def _nodes(file: Any, path: Any) -> list[int]:
    """Follow the references in which Julia stores a list of nodes, numbered from 1."""
    return [int(file[node][()]) - 1 for node in file[path]]


def _without_steps_back(path: list[int]) -> list[int]:
    kept: list[int] = []
    for node in path:
        if kept[-2:-1] == [node]:
            kept.pop()
        else:
            kept.append(node)
    return kept


def roads(name: str, max_rank: int, folder: Folder) -> PartialFlowDataset:
    """The net traffic on each road, of which a model sees half (Jia et al., KDD 2019).

    The flows are computed equilibria, from Transportation Networks for Research, which offers them
    for academic research only.
    """
    city, first = ROADS[name]
    (file,) = open_files([f"roads/{city}_flow.tntp"], folder)
    rows = re.findall(r"(?m)^[ \t]*(\d+)\s+(\d+)[\s:]+(\S+)", file.read().decode())
    table = np.array(rows, float)
    table = table[(table[:, :2] >= first).all(1)]
    nodes, arcs = np.unique(table[:, :2].astype(np.int64), return_inverse=True)
    arcs = arcs.reshape(-1, 2).astype(np.int64)
    cx = from_edges(arcs, nodes.tolist(), max_rank)
    edges, signs = find_steps(cx, arcs)
    flows = add_up(np.zeros_like(edges), edges, signs * table[:, 2], (1, len(cx.edges)))
    splits = stratified_splits(torch.zeros(len(cx.edges), dtype=torch.long), train=0.5, val=0.1)
    return PartialFlowDataset(cx, splits, "pearson", name, flows=flows.to_dense()[0])
