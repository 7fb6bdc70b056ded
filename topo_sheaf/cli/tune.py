"""``topo-sheaf tune``."""

import sys
from json import dumps
from pathlib import Path
from typing import Annotated, Any

import tyro

from topo_sheaf import training
from topo_sheaf.cli.data import DatasetName, FileFlags, chosen_data
from topo_sheaf.cli.flags import check_effect
from topo_sheaf.cli.tables import print_tuning


def tune(
    dataset: DatasetName = None,
    /,
    trials: int = 50,
    timeout: Annotated[float | None, tyro.conf.arg(metavar="SECONDS")] = None,
    storage: Annotated[str | None, tyro.conf.arg(metavar="URL")] = None,
    study: Annotated[str | None, tyro.conf.arg(metavar="NAME")] = None,
    space: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None,
    out: Annotated[Path | None, tyro.conf.arg(metavar="FILE")] = None,
    preset: str | None = None,
    json: tyro.conf.FlagCreatePairsOff[bool] = False,
    *,
    files: FileFlags,
    settings: dict[str, Any],
) -> None:
    """Search for the settings with the best validation score. Those given as flags stay fixed.

    Each model has flags of its own, such as --dropout, --maps and --stalk-dim. List them, with
    their defaults, by adding --model NAME to --help.

    Parameters
    ----------
    trials
        Stop once the study has this many trials, from any worker.
    timeout
        Stop after this long, once the study has a complete trial.
    storage
        A database URL, a .db file or a journal file, in which to resume and share the study.
    study
        The study's name there. Left out, it is that of the data set and the model.
    space
        A TOML file of what to search, in place of the model's own space.
    out
        Keep the best config in this JSON file, for train --config.
    preset
        Which of the data set's presets gives the settings that are not searched.
    json
        Print one JSON object, which train --config also takes, in place of the table.
    """
    from topo_sheaf.training.experiment import resolve

    held = {name: value for name, value in settings.items() if name != "splits"}
    data, base = resolve(chosen_data(dataset, files), None, held, preset)
    if space is None:  # Or it may try other layers.
        check_effect(settings, base)
    where: dict[str, Any] = {"storage": storage, "study": study, "space": space, "out": out}
    result = training.tune(
        data, base, trials=trials, timeout=timeout, progress=True, **where, **settings
    )
    if out is not None:
        print(f"Saved the best config: use it with train --config {out}.", file=sys.stderr)
    if json:
        print(dumps(result.to_dict()))
    else:
        print_tuning(result)
