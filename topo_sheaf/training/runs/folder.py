"""The folder of a run. A file appears whole or not at all, and one process writes at a time."""

import errno
import json
import logging
import os
import shutil
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Self

import torch

from topo_sheaf._files import (
    CURVES,
    MANIFEST,
    METRICS,
    PREDICTIONS,
    is_run_file,
    write_atomically,
    write_json,
)
from topo_sheaf._tensor_files import Format, text_tensor
from topo_sheaf.tasks.output_tables import OutputTable
from topo_sheaf.tasks.task import Task
from topo_sheaf.training.config import Config
from topo_sheaf.training.curves import curves_png
from topo_sheaf.training.fitting import Epoch, History, score_part
from topo_sheaf.training.models import build_for
from topo_sheaf.training.report import Report, SplitResult
from topo_sheaf.training.runs.checkpoints import CheckpointFile
from topo_sheaf.training.runs.manifest import RUN, Manifest
from topo_sheaf.training.runs.recognition import TrainedOn
from topo_sheaf.training.runtime import find_device, seeded

log = logging.getLogger("topo_sheaf")

WEIGHTS = Format(
    "topo_sheaf.Split", 2, "weights of a run", RUN.writer, "delete it and train again to redo it"
)
#: The workers of a killed run hold its lock for a moment longer.
LOCK_SECONDS = 2.0
_NO_LOCKS = (errno.ENOLCK, errno.ENOSYS, errno.EOPNOTSUPP)


class RunFolder:
    """A folder and the manifest of the run in it.

    Results are addressed by position: the splits in order, and then those of the control.
    """

    def __init__(self, path: Path, manifest: Manifest) -> None:
        self.path, self.manifest = path, manifest
        self._digest = manifest.digest

    @classmethod
    def open(cls, folder: str | os.PathLike[str]) -> Self:
        """Open a run to read it."""
        path = Path(folder).expanduser()
        if not (path / MANIFEST).is_file():
            raise FileNotFoundError(
                f"{path} holds no run, as it has no {MANIFEST}: give the folder of train --out."
            )
        return cls(path, Manifest.read(path / MANIFEST))

    @classmethod
    @contextmanager
    def claim(cls, folder: str | os.PathLike[str], manifest: Manifest) -> Iterator[Self]:
        """Start or resume the run that `manifest` describes, and keep other writers out."""
        from filelock import FileLock, Timeout

        path = Path(folder).expanduser()
        if path.exists() and not path.is_dir():
            raise FileExistsError(f"{path} is a file, but a run needs a folder: choose another.")
        path.mkdir(parents=True, exist_ok=True)
        try:
            held = FileLock(path / ".run.lock").acquire(timeout=LOCK_SECONDS)
        except Timeout:
            raise FileExistsError(
                f"Another process is training into {path}: wait for it, or choose another --out."
            ) from None
        except (OSError, NotImplementedError) as error:  # Older filelock raises the second.
            if getattr(error, "errno", errno.ENOSYS) not in _NO_LOCKS:
                raise
            raise OSError(
                f"The file system of {path} has no locks, which keep two runs out of one folder. "
                "Train into a folder on a local disk, and move it afterwards."
            ) from error
        with held:
            for draft in list(path.glob(".draft-*/*")):  # What a killed run was writing.
                if is_run_file(draft.name):
                    shutil.rmtree(draft.parent)
            yield cls(path, _agreed(path, manifest))

    def file(self, position: int) -> Path:
        """Return the path of a result's weights."""
        control, index = divmod(position, self.manifest.n_splits)
        return self.path / f"{'control' if control else 'split'}-{index}.safetensors"

    def checkpoint(self, position: int) -> CheckpointFile:
        """Return where a split keeps its state until it is finished."""
        return CheckpointFile(self.path / f"checkpoint-{self.file(position).name}", self._digest)

    def save(self, position: int, result: SplitResult, trained: TrainedOn) -> None:
        """Keep a finished split's weights, its figures, and hashes of what it `trained` on."""
        figures = {
            "run": self._digest,
            "file": self.file(position).name,
            "test": result.test,
            "seconds": result.seconds,
            "best": result.history.best,
            "epochs": result.history.epochs,
            "target": result.target_state,
        }
        weights = {f"model.{name}": value for name, value in result.model.state_dict().items()}
        others = {"figures": text_tensor(json.dumps(figures))}
        others |= {f"trained.{name}": hashes for name, hashes in trained._asdict().items()}
        WEIGHTS.write(self.file(position), weights | others)
        self.checkpoint(position).discard()

    def load(self, position: int, config: Config) -> tuple[SplitResult, TrainedOn]:
        """Return what `save` kept, with the model on the CPU in evaluation mode."""
        path, manifest = self.file(position), self.manifest
        tensors = WEIGHTS.read(path)
        stored = [
            name for name in TrainedOn._fields if f"trained.{name}" in tensors
        ]  # From version 2.
        trained = TrainedOn(**{name: tensors.pop(f"trained.{name}") for name in stored})
        with seeded(0, torch.device("cpu")):
            model = build_for(config, manifest.blueprint)
        try:
            figures = json.loads(tensors.pop("figures").numpy().tobytes())
            if (figures["run"], figures["file"]) != (self._digest, path.name):
                raise ValueError("it belongs to another run or split")
            model.load_state_dict({k.removeprefix("model."): v for k, v in tensors.items()})
            best, *epochs = (Epoch(*epoch) for epoch in (figures["best"], *figures["epochs"]))
            scores = figures["test"], figures["seconds"]
        except (LookupError, TypeError, ValueError, RuntimeError) as error:
            raise WEIGHTS.damaged(path, str(error)) from error
        history = History(best, tuple(epochs))
        return SplitResult(
            position % manifest.n_splits,
            *scores,
            history,
            model.eval(),
            None,
            figures.get("target", {}),
        ), trained

    def resume(self, task: Task, configs: Sequence[Config]) -> dict[int, SplitResult]:
        """Return the results that are already kept, given the config of each position."""
        kept = [position for position in range(len(configs)) if self.file(position).exists()]
        done = {}
        for position in kept:
            config = configs[position]
            result, _ = self.load(position, config)
            model, split = result.model.to(find_device(config.device or "cpu")), result.split
            _, tally = score_part(model, task, task.splits[split], "test", config.chunk_size)
            done[position] = replace(result, tally=tally)
            self.checkpoint(position).discard()
        if done:
            log.warning(f"Resuming {self.path}: {len(done)} of {len(configs)} splits are done.")
        return done

    def is_finished(self) -> bool:
        """Whether `finish` has written all its files."""
        return all((self.path / name).exists() for name in (PREDICTIONS, CURVES, METRICS))

    def finish(self, report: Report, predictions: OutputTable) -> None:
        """Write what sums up the splits. The metrics come last."""
        write_atomically(self.path / PREDICTIONS, predictions.content_for(Path(PREDICTIONS)))
        write_atomically(self.path / CURVES, curves_png(report))
        write_json(self.path / METRICS, report.to_dict())


def _agreed(path: Path, manifest: Manifest) -> Manifest:
    """Return the folder's manifest if it is of the same run, or write one if nothing is lost."""
    names = sorted(filter(is_run_file, os.listdir(path)))
    if MANIFEST in names:
        saved = Manifest.read(path / MANIFEST)
        if not (differences := saved.differences(manifest)):
            return saved
        if names != [MANIFEST]:
            raise FileExistsError(
                f"{path} holds another run, with {'; '.join(differences)}. Choose another --out, "
                "repeat that run's command to resume it, or delete the folder."
            )
    elif names:
        raise FileExistsError(
            f"{path} has a {names[0]} but no {MANIFEST}, and a run would replace it: "
            "choose another --out."
        )
    manifest.write(path / MANIFEST)
    return manifest
