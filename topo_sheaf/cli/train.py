"""``topo-sheaf train``."""

import logging
import sys
import time
from json import dumps
from pathlib import Path
from typing import Annotated, Any

import tyro

from topo_sheaf import training
from topo_sheaf.cli.data import DatasetName, FileFlags, chosen_data
from topo_sheaf.cli.flags import check_effect
from topo_sheaf.cli.tables import print_report


def train(
    dataset: DatasetName = None,
    /,
    out: Annotated[Path | None, tyro.conf.arg(metavar="DIR")] = None,
    config: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None,
    preset: str | None = None,
    jobs: int | None = None,
    json: tyro.conf.FlagCreatePairsOff[bool] = False,
    *,
    files: FileFlags,
    settings: dict[str, Any],
) -> None:
    """Train a model on each split of a data set, and report its scores.

    Each model has flags of its own, such as --dropout, --maps and --stalk-dim. List them, with
    their defaults, by adding --model NAME to --help.

    Parameters
    ----------
    out
        Save the run in this folder. The same command resumes it there.
    config
        A JSON file of settings, as tune --out writes. Flags replace its values.
    preset
        Which of the data set's presets to start from, if not its first.
    jobs
        Splits to train at once. Left out, a small graph gets one for each core.
    json
        Print one JSON object in place of the table.
    """
    from topo_sheaf.training import distributed
    from topo_sheaf.training.experiment import resolve, run_splits

    start, log, source = (
        time.perf_counter(),
        logging.getLogger("topo_sheaf"),
        chosen_data(dataset, files),
    )
    if process := distributed.process_rank():  # Under torchrun, only the first process speaks.
        log.setLevel(logging.ERROR)
    saved = {} if config is None else training.read_config(config)
    data, chosen = resolve(source, None, saved | settings, preset)
    check_effect(settings, chosen)
    if chosen.batch_size is None and settings.keys() & {"neighbours", "subgraphs"}:
        raise ValueError("--neighbours and --subgraphs are for mini-batches: add --batch-size.")
    if distributed.world_size() > 1 and chosen.batch_size is None:
        log.warning("Only the first process trains: give --batch-size to share out the work.")
    if process:
        if chosen.batch_size is not None:
            run_splits(data, chosen, start)
        return
    try:
        report = run_splits(data, chosen, start, out, jobs, progress=True)
    except KeyboardInterrupt:
        if out is not None:
            print(f"The run so far is kept in {out}: the same command resumes.", file=sys.stderr)
        raise
    if out is not None:
        print(f"Saved the run and its predictions in {out}.", file=sys.stderr)
    if json:
        print(dumps(report.to_dict()))
    else:
        print_report(report)
