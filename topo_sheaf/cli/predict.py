"""``topo-sheaf predict``."""

import sys
from pathlib import Path
from typing import Annotated

import tyro

from topo_sheaf import training
from topo_sheaf.cli.data import NO_GRAPH, DatasetName, GraphFlags
from topo_sheaf.cli.outputs import checked_input, write_table


def predict(
    run: Annotated[Path, tyro.conf.arg(metavar="RUN")],
    dataset: DatasetName = None,
    /,
    out: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None,
    pairs: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None,
    split: int | None = None,
    all_splits: tyro.conf.FlagCreatePairsOff[bool] = False,
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False,
    device: str | None = None,
    chunk_size: int | None = None,
    files: GraphFlags = NO_GRAPH,
) -> None:
    """Apply a saved run to a graph, and write its prediction for each node, cell or graph.

    Parameters
    ----------
    run
        The folder that train --out wrote.
    out
        A CSV, TSV or Parquet file. Left out, CSV goes to stdout.
    pairs
        For a run that predicts links: a table of the pairs of node ids to score.
    split
        Use this split's weights alone. Left out, those that did not train on a node are averaged.
    all_splits
        Average all splits for every node, even those that trained on its label.
    overwrite
        Let --out replace a file that holds something other than predictions.
    device
        Where to compute, such as cpu or cuda:0.
    chunk_size
        Save memory by visiting this many edges at a time. A large graph gets chunks anyway.
    """
    data = checked_input(dataset, files, out, overwrite, "predictions", pairs)
    predictions = training.load_run(run).predict(
        data, split=split, all_splits=all_splits, device=device, chunk_size=chunk_size, pairs=pairs
    )
    if predictions.held_out is not None and (seen := int((~predictions.held_out).sum())):
        print(
            f"{seen:,} rows have no held-out prediction: their models trained on their labels. "
            "The column held_out marks them as false.",
            file=sys.stderr,
        )
    write_table(predictions, out, overwrite)
