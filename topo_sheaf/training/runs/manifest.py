"""``run.json``: what a run is, and all that is needed beside its weights to apply it."""

from __future__ import annotations

import hashlib
import json
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

from topo_sheaf._files import RUN_FORMAT, write_json
from topo_sheaf._tensor_files import Format, checksum, text_tensor
from topo_sheaf.core.node_data import plain
from topo_sheaf.core.state import to_tensors
from topo_sheaf.nn.registry import MODELS
from topo_sheaf.tasks.classes import METRICS, Classes
from topo_sheaf.tasks.splits import PARTS
from topo_sheaf.tasks.task import Target
from topo_sheaf.training.config import Config
from topo_sheaf.training.config_files import changed_settings, upgraded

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
    schema : dict or None
        How a user's files became features: see `Schema`.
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

    @classmethod
    def of(cls, dataset: Dataset, config: Config) -> Self:
        """Describe the run of `config` on a data set that `prepare` returned."""
        schema = getattr(dataset, "schema", None)
        return cls(
            dataset=dataset.name,
            fingerprint=_fingerprint(dataset),
            metric=str(dataset.metric),
            config={k: plain(value) for k, value in config.to_dict().items() if k != "device"},
            n_splits=config.splits or len(dataset.splits),
            in_channels=dataset.in_channels,
            max_rank=dataset.complex.max_rank,
            class_names=dataset.task.target.output_names,
            schema=schema and schema.to_dict(),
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
            manifest = cls(**{field.name: content[field.name] for field in fields(cls)})
        except KeyError as error:
            raise RUN.damaged(path, f"it lacks {error}") from error
        if manifest.digest != content.get("sha256"):
            raise RUN.damaged(path, "its content does not match its checksum")
        model, stored = manifest.config["model"], upgraded(manifest.config)
        if unknown := stored.keys() - Config(model=model).to_dict() if model in MODELS else {model}:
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
        return hashlib.sha256(json.dumps(vars(self), sort_keys=True).encode()).hexdigest()

    @property
    def settings(self) -> Config:
        """The run's config, whichever format version stored it."""
        return Config(**upgraded(self.config))

    @property
    def target(self) -> Target:
        """What the run predicts, for decoding its outputs."""
        return Classes(self.class_names, METRICS[self.metric])

    def differences(self, other: Manifest) -> list[str]:
        """Say how another run differs from this one. Names and paths do not count."""
        changed = changed_settings(
            *(run.config | {"splits": run.n_splits} for run in (self, other))
        )
        if self.metric != other.metric:
            changed.append(f"metric {self.metric!r}, not {other.metric!r}")
        elif (self.fingerprint, self.schema) != (other.fingerprint, other.schema):
            changed.append(f"other data, from {self.dataset}")
        return changed


def _fingerprint(dataset: Dataset) -> str:
    tensors, target = to_tensors(dataset.complex), dataset.task.target
    tensors |= dataset.task.examples.tensors(dataset.y)
    for index, split in enumerate(dataset.splits):
        tensors |= {f"{part}_{index}": getattr(split, part) for part in PARTS}
    names = [dataset.metric, target.output_names, list(map(str, dataset.complex.nodes))]
    names += target.loss_settings
    tensors["names"] = text_tensor(json.dumps(names))
    return checksum({name: tensor.detach().cpu().contiguous() for name, tensor in tensors.items()})
