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
    "heterophilic": "synthetic:heterophilic",
    "karate": "synthetic:karate",
    "bowtie": "triangles:bowtie",
    "torus": "triangles:torus",
    "trajectories": "flows:trajectories",
}

# Called as loader(name, max_rank, folder).
PUBLISHED = {
    "texas": "published:heterophilous",
    "wisconsin": "published:heterophilous",
    "cornell": "published:heterophilous",
    "cornell_2020": "published:cornell_2020",
    "actor": "published:heterophilous",
    "chameleon": "published:heterophilous",
    "chameleon_filtered": "published:heterophilous",
    "squirrel": "published:heterophilous",
    "squirrel_filtered": "published:heterophilous",
    "minesweeper": "published:heterophilous",
    "tolokers": "published:heterophilous",
    "roman_empire": "published:heterophilous",
    "amazon_ratings": "published:heterophilous",
    "questions": "published:heterophilous",
    "chameleon_directed": "published_arcs:wikipedia",
    "chameleon_filtered_directed": "published_arcs:wikipedia",
    "squirrel_directed": "published_arcs:wikipedia",
    "squirrel_filtered_directed": "published_arcs:wikipedia",
    "texas_directed": "published_arcs:geom_gcn_arcs",
    "wisconsin_directed": "published_arcs:geom_gcn_arcs",
    "actor_directed": "published_arcs:geom_gcn_arcs",
    "telegram": "published_arcs:telegram",
    "cora": "planetoid:planetoid",
    "citeseer": "planetoid:planetoid",
    "pubmed": "planetoid:planetoid",
    "contact_high_school": "published:contact",
    "contact_primary_school": "published:contact",
    "cora_cocitation": "hypergraphs:citations",
    "citeseer_cocitation": "hypergraphs:citations",
    "cora_coauthorship": "hypergraphs:citations",
    "congress_bills": "hypergraphs:congress_bills",
    "ntu2012": "hypergraphs:ntu2012",
    "ocean_drifters": "published_flows:ocean_drifters",
    "roads_anaheim": "published_flows:roads",
    "roads_barcelona": "published_flows:roads",
    "roads_chicago": "published_flows:roads",
    "roads_winnipeg": "published_flows:roads",
    "mutag": "published_sets:mutag",
    "proteins": "published_sets:tagged_graphs",
    "nci1": "published_sets:tagged_graphs",
    "imdb_binary": "published_sets:tagged_graphs",
    "surfaces": "published_sets:surfaces",
}

GRAPH_SETS = tuple(name for name, how in PUBLISHED.items() if how.startswith("published_sets:"))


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
