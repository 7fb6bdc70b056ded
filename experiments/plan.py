"""Which models are scored on which data sets, and the published figures beside them."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from topo_sheaf.training import Config, preset
from topo_sheaf.training.presets import tables

#: The best score that we aim at, near the best that any sheaf model has published. Quickest first.
GOALS = {
    "texas": 87.5,
    "wisconsin": 89.5,
    "cornell_2020": 86.5,
    "cornell": 79.0,
    "cora": 88.0,
    "citeseer": 77.2,
    "actor": 37.9,
    "chameleon_filtered": 43.1,
    "squirrel_filtered": 41.2,
    "chameleon": 71.5,
    "squirrel": 60.0,
    "tolokers": 85.0,
    "minesweeper": 99.0,
}
MAPS = ("diagonal", "orthogonal", "general")
#: Bodnar et al. (2022), table 1, for each of `MAPS`.
PAPER = {
    "texas": (85.67, 85.95, 82.97),
    "wisconsin": (88.63, 89.41, 89.21),
    "cornell_2020": (86.49, 84.86, 85.68),
    "actor": (37.79, 37.81, 37.80),
    "chameleon": (68.68, 68.04, 67.93),
    "squirrel": (54.78, 56.34, 53.17),
    "cora": (87.14, 86.90, 87.30),
    "citeseer": (77.14, 76.70, 76.32),
}
WEBKB = ("texas", "wisconsin", "cornell_2020", "cornell")
DEPTHS, DEEP_ON = (2, 4, 8, 16, 32), ("texas", "cora")
DEEP_MODELS = {"nsd": "NSD", "identity": "identity maps", "gcn": "GCN"}
SPLITS, DEEP_SPLITS = 10, 3
#: Cells that cost too much for all the splits.
FEWER = {
    "squirrel_filtered": {"triangles": 3, "triangles removed": 3},
    "chameleon": {"triangles": 3, "triangles removed": 3},
    "squirrel": {"authors' general": 8},
    "minesweeper": {"triangles": 3, "triangles removed": 3},
}


class Cell(NamedTuple):
    """A figure of the tables: the mean test score over seeds and over the first `splits` splits."""

    dataset: str
    name: str
    config: Config
    seeds: tuple[int, ...]
    splits: int


def cells(dataset: str, all_splits: bool = False) -> Iterator[Cell]:
    """List a data set's cells. No search or repeat had their seeds."""
    for name, config in _configs(dataset):
        seeds = (1, 2, 3) if dataset in WEBKB and name.startswith("best") else (1,)
        splits = SPLITS if all_splits else FEWER.get(dataset, {}).get(name, SPLITS)
        yield Cell(dataset, name, config, seeds, splits)
    if dataset in DEEP_ON:
        nsd = preset(dataset, "nsd")
        starts = (nsd, _identity(nsd), preset(dataset, "gcn"))
        for model, start in zip(DEEP_MODELS, starts, strict=True):
            for depth in DEPTHS:
                config = replace(start, n_layers=depth, clip=1.0)
                yield Cell(dataset, f"{model} {depth}", config, (1,), DEEP_SPLITS)


def _configs(dataset: str) -> Iterator[tuple[str, Config]]:
    named = {name: preset(dataset, name) for name in tables()[dataset]}
    yield "best", named["best"]
    yield "best identity", _identity(named["best"])
    yield from ((name, named[name]) for name in ("mlp", "gcn", "hsn", *MAPS) if name in named)
    if dataset in PAPER and "nsd" in named:
        yield "identity", _identity(named["nsd"])
    if "paper" in named:
        for maps in (*MAPS, "identity"):
            yield f"authors' {maps}", replace(named["paper"], maps=maps)
    if "triangles" in named:
        yield "triangles", named["triangles"]
        yield "triangles removed", replace(named["triangles"], max_rank=1)


def _identity(config: Config) -> Config:
    return replace(config, maps="identity", gate=None)
