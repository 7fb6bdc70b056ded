"""``topo-sheaf embed``."""

from pathlib import Path
from typing import Annotated

import tyro

from topo_sheaf import training
from topo_sheaf.cli.data import NO_GRAPH, DatasetName, GraphFlags
from topo_sheaf.cli.outputs import checked_input, write_table


def embed(
    run: Annotated[Path, tyro.conf.arg(metavar="RUN")],
    dataset: DatasetName = None,
    /,
    out: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None,
    rank: int | None = None,
    split: int | None = None,
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False,
    device: str | None = None,
    chunk_size: int | None = None,
    files: GraphFlags = NO_GRAPH,
) -> None:
    """Write the last hidden features that a saved run gives each node, cell or graph.

    Parameters
    ----------
    run
        The folder that train --out wrote.
    out
        A CSV, TSV or Parquet file. Left out, CSV goes to stdout.
    rank
        Embed the nodes (0), edges (1) or higher cells. Left out, whatever the run predicts for.
    split
        The split whose model is used. Left out, the first.
    overwrite
        Let --out replace a file that holds something other than embeddings.
    device
        Where to compute, such as cpu or cuda:0.
    chunk_size
        Save memory by visiting this many edges at a time. A large graph gets chunks anyway.
    """
    data = checked_input(dataset, files, out, overwrite, "embeddings")
    table = training.load_run(run).embed(
        data, rank=rank, split=split, device=device, chunk_size=chunk_size
    )
    write_table(table, out, overwrite)
