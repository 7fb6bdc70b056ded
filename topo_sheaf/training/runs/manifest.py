"""``run.json``: what a run is, and all that is needed beside its weights to apply it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, fields
from pathlib import Path
from pkgutil import resolve_name
from typing import TYPE_CHECKING, Any, Self

from topo_sheaf._files import RUN_FORMAT, write_json
from topo_sheaf._tensor_files import Format, checksum, text_tensor
from topo_sheaf.core.node_data import plain
from topo_sheaf.core.state import to_tensors
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.tasks.splits import PARTS
from topo_sheaf.tasks.targets.base import Target
from topo_sheaf.tasks.task import EXAMPLES, TARGETS, Blueprint
from topo_sheaf.training.config import Config
from topo_sheaf.training.config_files import changed_settings, upgraded
from topo_sheaf.training.models import follows_arcs, task_of

if TYPE_CHECKING:
    from topo_sheaf.data.dataset import Dataset

RUN = Format(RUN_FORMAT, 2, "run", "topo-sheaf train --out", "train into a new folder")


@dataclass(frozen=True)
class Manifest:
    """A run's settings and data.

    Attributes
    ----------
    dataset, metric : str
    fingerprint : str
        A hash of the complex, ids, features, labels, splits, metric and loss.
    config : dict
        The settings of `Config` but for the device, as they are stored. See `settings`.
    n_splits, in_channels, max_rank : int
        `max_rank` is that of the complex trained on.
    class_names : list
        The name of each output: a class, an amount or a label.
    schema : dict or None
        How a user's files became features: see `Schema`.
    task : dict or None
        The kinds of "examples" and of "target", and the examples' "settings" and "sizes". If the
        features on edges have names, those are its "edge_columns". Format version 1 has none.
    """

    dataset: str
    fingerprint: str
    metric: str
    config: dict[str, Any]
    n_splits: int
    in_channels: int
    max_rank: int
    class_names: list[Any]
    schema: dict[str, Any] | None
    task: dict[str, Any] | None = None

    @classmethod
    def of(cls, dataset: Dataset, config: Config) -> Self:
        """Describe the run of `config` on a data set that `prepare` returned."""
        schema, target = dataset.schema, dataset.task.target
        kind, settings, sizes, _ = dataset.task.blueprint
        names = dataset.complex.x_1_names
        task = {"examples": kind, "target": target.kind, "settings": settings, "sizes": sizes}
        return cls(
            dataset=dataset.name,
            fingerprint=_fingerprint(dataset, config),
            metric=target.metric.name,
            config={k: plain(value) for k, value in config.to_dict().items() if k != "device"},
            n_splits=config.splits or len(dataset.splits),
            in_channels=dataset.in_channels,
            max_rank=dataset.complex.max_rank,
            class_names=target.output_names,
            schema=schema and schema.to_dict(),
            task=task if names is None else task | {"edge_columns": names},
        )

    @classmethod
    def read(cls, path: Path) -> Self:
        """Read and check a file that `write` wrote."""
        try:
            content = dict(json.loads(path.read_bytes()))
        except (ValueError, TypeError, RecursionError) as error:
            raise RUN.damaged(path, f"it is no JSON object ({error})") from error
        if content.get("format") != RUN.name:
            raise RUN.damaged(path, "it does not name its format")
        RUN.check(path, content)
        try:
            content.setdefault("task", None)
            manifest = cls(**{field.name: content[field.name] for field in fields(cls)})
        except KeyError as error:
            raise RUN.damaged(path, f"it lacks {error}") from error
        if manifest.digest != content.get("sha256"):
            raise RUN.damaged(path, "its content does not match its checksum")
        model, stored = manifest.config["model"], upgraded(manifest.config)
        unknown = stored.keys() - Config(model=model).to_dict() if model in MODELS else {model}
        if task := manifest.task:
            unknown |= ({task["examples"]} - EXAMPLES.keys()) | ({task["target"]} - TARGETS.keys())
        if unknown:
            raise ValueError(
                f"{path} uses {', '.join(sorted(unknown))}, which this topo_sheaf does not know. "
                "A newer one wrote it: upgrade topo_sheaf."
            )
        return manifest

    def write(self, path: Path) -> None:
        """Write the manifest as JSON, with the format's version and a checksum."""
        header = {"format": RUN.name, "version": RUN.version, "sha256": self.digest}
        write_json(path, header | vars(self))

    @property
    def digest(self) -> str:
        """A hash of the content, which each file of weights repeats."""
        content = {key: value for key, value in vars(self).items() if key != "task" or value}
        return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()

    @property
    def settings(self) -> Config:
        """The run's config, whichever format version stored it."""
        return Config(**upgraded(self._stored))

    @property
    def _stored(self) -> dict[str, Any]:
        """The stored settings. In format version 1, the cooperative model ignored direction."""
        is_undirected = self.task is None and self.config["model"] == "cooperative"
        return self.config | {"directed": False} if is_undirected else self.config

    @property
    def target(self) -> Target:
        """What the run predicts, for decoding its outputs."""
        kind = resolve_name(TARGETS[self.task["target"] if self.task else "classify"])
        return kind(self.class_names, kind.metrics[0])

    @property
    def blueprint(self) -> Blueprint:
        """What the run's models are built from."""
        n_outputs = len(self.class_names)
        if task := self.task:
            return Blueprint(task["examples"], task["settings"], task["sizes"], n_outputs)
        return Blueprint(
            task_of(self.config["model"]), {}, {"in_channels": self.in_channels}, n_outputs
        )

    def differences(self, other: Manifest) -> list[str]:
        """Say how another run differs from this one. Names and paths do not count."""
        changed = changed_settings(
            *(run._stored | {"splits": run.n_splits} for run in (self, other))
        )
        if self.metric != other.metric:
            changed.append(f"metric {self.metric!r}, not {other.metric!r}")
        elif (self.fingerprint, self.schema) != (other.fingerprint, other.schema):
            changed.append(f"other data, from {self.dataset}")
        return changed


def _fingerprint(dataset: Dataset, config: Config) -> str:
    tensors, target = to_tensors(dataset.complex), dataset.task.target
    if not follows_arcs(config):
        tensors.pop("direction", None)
    tensors |= dataset.task.examples.tensors(dataset.y)
    for index, split in enumerate(dataset.splits):
        tensors |= {f"{part}_{index}": getattr(split, part) for part in PARTS}
    names: list[Any] = [
        target.metric.name,
        target.output_names,
        list(map(str, dataset.complex.nodes)),
    ]
    names += [*target.loss_settings, *filter(None, [dataset.task.examples.settings])]
    tensors["names"] = text_tensor(json.dumps(names))
    return checksum({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
