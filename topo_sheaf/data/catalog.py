"""The data sets that have a name.

Loaders are named and not imported, so that listing the data sets does not load torch.
"""

from __future__ import annotations

import os
from pkgutil import resolve_name
from typing import TYPE_CHECKING

from topo_sheaf._checks import check_count, check_option

if TYPE_CHECKING:
    from topo_sheaf.data.dataset import Dataset

# Called as loader(max_rank).
BUILT_IN = {
    "heterophilic": "synthetic.graphs:heterophilic",
    "karate": "synthetic.graphs:karate",
    "bowtie": "synthetic.triangles:bowtie",
    "torus": "synthetic.triangles:torus",
    "trajectories": "flows:trajectories",
}

# Called as loader(name, max_rank, folder).
PUBLISHED = {
    "texas": "published.graphs:heterophilous",
    "wisconsin": "published.graphs:heterophilous",
    "cornell": "published.graphs:heterophilous",
    "cornell_2020": "published.graphs:cornell_2020",
    "actor": "published.graphs:heterophilous",
    "chameleon": "published.graphs:heterophilous",
    "chameleon_filtered": "published.graphs:heterophilous",
    "squirrel": "published.graphs:heterophilous",
    "squirrel_filtered": "published.graphs:heterophilous",
    "minesweeper": "published.graphs:heterophilous",
    "tolokers": "published.graphs:heterophilous",
    "roman_empire": "published.graphs:heterophilous",
    "amazon_ratings": "published.graphs:heterophilous",
    "questions": "published.graphs:heterophilous",
    "chameleon_directed": "published.directed:wikipedia",
    "chameleon_filtered_directed": "published.directed:wikipedia",
    "squirrel_directed": "published.directed:wikipedia",
    "squirrel_filtered_directed": "published.directed:wikipedia",
    "texas_directed": "published.directed:geom_gcn_arcs",
    "wisconsin_directed": "published.directed:geom_gcn_arcs",
    "actor_directed": "published.directed:geom_gcn_arcs",
    "telegram": "published.directed:telegram",
    "cora": "published.planetoid:planetoid",
    "citeseer": "published.planetoid:planetoid",
    "pubmed": "published.planetoid:planetoid",
    "contact_high_school": "published.graphs:contact",
    "contact_primary_school": "published.graphs:contact",
    "cora_cocitation": "published.hypergraphs:citations",
    "citeseer_cocitation": "published.hypergraphs:citations",
    "cora_coauthorship": "published.hypergraphs:citations",
    "congress_bills": "published.hypergraphs:congress_bills",
    "ntu2012": "published.hypergraphs:ntu2012",
    "ocean_drifters": "published.flows:ocean_drifters",
    "roads_anaheim": "published.flows:roads",
    "roads_barcelona": "published.flows:roads",
    "roads_chicago": "published.flows:roads",
    "roads_winnipeg": "published.flows:roads",
    "mutag": "published.graph_sets:mutag",
    "proteins": "published.graph_sets:tagged_graphs",
    "nci1": "published.graph_sets:tagged_graphs",
    "imdb_binary": "published.graph_sets:tagged_graphs",
    "surfaces": "published.graph_sets:surfaces",
}

GRAPH_SETS = tuple(name for name, how in PUBLISHED.items() if "graph_sets:" in how)


def dataset_names() -> tuple[str, ...]:
    """List the names that `load_dataset` takes, the built-in ones first."""
    return (*BUILT_IN, *PUBLISHED)


def load_dataset(
    name: str, max_rank: int = 1, *, folder: str | os.PathLike[str] | None = None
) -> Dataset:
    """Load a data set, and download its files if they are not in the data folder.

    Features are as published; `Dataset.normalized` divides them by their row sums.

    Parameters
    ----------
    name : str
        One of `dataset_names()`.
    max_rank : int
        The top rank of the complex. A graph's cliques are filled up to it; a data set that is a
        simplicial complex brings its own cells.
    folder : path, optional
        Where the files are kept; by default `data_folder()`.

    Examples
    --------
    >>> load_dataset("karate", max_rank=2).complex.shape
    (34, 78, 45)
    """
    check_option("data set", name, dataset_names())
    check_count("max_rank", max_rank)
    if name in BUILT_IN:
        return resolve_name(f"{__package__}.{BUILT_IN[name]}")(max_rank)
    return resolve_name(f"{__package__}.{PUBLISHED[name]}")(name, max_rank, folder)
