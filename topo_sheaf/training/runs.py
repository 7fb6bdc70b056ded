"""Applying a run to a graph."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_option
from topo_sheaf.core.complex import Complex
from topo_sheaf.data.catalog import dataset_names, load_dataset
from topo_sheaf.data.dataset import Dataset, row_normalized
from topo_sheaf.data.files import GraphFiles
from topo_sheaf.data.flows import FlowDataset
from topo_sheaf.training.config import Config
from topo_sheaf.training.manifest import Manifest
from topo_sheaf.training.predictions import Predictions
from topo_sheaf.training.report import Report, SplitResult
from topo_sheaf.training.run_folder import METRICS, RunFolder
from topo_sheaf.training.runtime import find_device
from topo_sheaf.training.steps import Predictor

log = logging.getLogger("topo_sheaf")


@dataclass(frozen=True, eq=False, repr=False)
class Run:
    """Trained models, and how to make their input. `load_run` or `Run.of` makes one.

    Attributes
    ----------
    manifest : Manifest
        The settings, class names and feature encoding.
    splits : mapping of int to SplitResult
        The model, history and scores of each finished split.

    Examples
    --------
    >>> from topo_sheaf.training import train
    >>> Run.of(train("karate", splits=1, epochs=2)).predict("karate")
    Predictions(34 rows, 2 classes)
    """

    manifest: Manifest
    splits: Mapping[int, SplitResult]

    @classmethod
    def of(cls, report: Report) -> Self:
        """Return the run that `train` has just made, whether or not it was saved."""
        return cls(Manifest.of(report.dataset, report.config), dict(enumerate(report.splits)))

    @property
    def config(self) -> Config:
        """The settings of the run."""
        return Config(**self.manifest.config)

    def predict(
        self,
        data: GraphFiles | Complex | Dataset | str | None = None,
        *,
        split: int | None = None,
        device: str | None = None,
        chunk_size: int | None = None,
    ) -> Predictions:
        """Give each node the mean of the probabilities from every split's model.

        Parameters
        ----------
        data : GraphFiles, Complex, Dataset or str, optional
            Files, whose columns are matched by name and encoded as in training; or a complex or
            data set that has such features already. By default the named data set trained on.
        split : int, optional
            Use the model of this split alone.
        device : str, optional
            Move the models there first.
        chunk_size : int, optional
            As in `predict_logits`. By default the run's own.
        """
        if split is not None:
            check_option("split", split, self.splits)
        chosen = self.splits if split is None else [split]
        models = [self.splits[index].model for index in chosen]
        if device is not None:
            models = [model.to(find_device(device)) for model in models]
        source = self._read(data)
        if (self.config.model == "flow") != isinstance(source, FlowDataset):
            raise ValueError("The run and the data must both be of edge flows, or neither.")
        cx, x = (
            (source, source.x_0)
            if isinstance(source, Complex)
            else (source.complex, source.features)
        )
        if x is None or x.shape[1] != self.manifest.in_channels:
            raise ValueError(
                f"The run takes {self.manifest.in_channels} features a node, but the data has "
                f"{0 if x is None else x.shape[1]}: give features like those it was trained on."
            )
        x = row_normalized(x, self.config.feature_norm) if self.config.normalize_features else x
        batch = [source.batch] if isinstance(source, FlowDataset) else []
        size = self.config.chunk_size if chunk_size is None else chunk_size
        mean = sum((_probabilities(model, cx, x, batch, size) for model in models), torch.zeros(()))
        ids = range(len(mean)) if batch else cx.nodes
        id_name = (self.manifest.schema or {}).get("id", "id")
        return Predictions(ids, self.manifest.class_names, mean / len(models), id_name)

    def _read(self, data: GraphFiles | Complex | Dataset | str | None) -> Complex | Dataset:
        saved, max_rank = self.manifest.schema, self.manifest.max_rank
        if isinstance(data, GraphFiles):
            from topo_sheaf.data.files.schema import Schema

            schema = Schema.from_dict(saved) if saved else Schema.plain(self.manifest.in_channels)
            return schema.read(data, max_rank)
        if isinstance(data, Complex | Dataset):
            self._check_encoding(data)
            return data
        name = self.manifest.dataset if data is None else data
        if saved or (data is None and name not in dataset_names()):
            raise ValueError(
                f"The run was trained on your own data ({self.manifest.dataset}), which it does "
                "not keep: give the graph to predict, with --edges and --nodes."
            )
        return load_dataset(name, max_rank)

    def _check_encoding(self, data: Complex | Dataset) -> None:
        """Refuse a data set whose files were encoded afresh: its features mean something else."""
        if (schema := getattr(data, "schema", None)) and not schema.encodes_like(
            self.manifest.schema
        ):
            raise ValueError(
                f"{data!r} has its own feature encoding, which is not the run's: "
                "pass its Files instead."
            )

    def __repr__(self) -> str:
        manifest = self.manifest
        done = f"{len(self.splits)} of {manifest.n_splits} splits"
        return f"Run({manifest.dataset}, {self.config.model}, {done})"


def _probabilities(
    model: nn.Module, cx: Complex, x: Tensor, batch: list[Tensor], chunk_size: int | None
) -> Tensor:
    predictor = Predictor(model, cx, x, chunk_size)
    predictor.batch = tuple(each.to(predictor.device) for each in batch)
    logits = predictor()
    if not logits.isfinite().all():
        raise FloatingPointError("The logits are not finite: check the features for huge values.")
    return logits.softmax(1).cpu()


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Load the run that ``train(..., out=folder)`` saved, or the splits that it has finished.

    Only JSON and safetensors are read, so loading runs no code from the folder.

    Raises
    ------
    ValueError
        If a file is damaged, or newer than this version of topo_sheaf.
    """
    saved = RunFolder.open(folder)
    count, config = saved.manifest.n_splits, Config(**saved.manifest.config)
    finished = (saved.path / METRICS).exists()
    present = [index for index in range(count) if saved.file(index).exists()]
    if len(present) < count:
        problem = f"{saved.path} has the weights of {len(present)} of its {count} splits"
        remedy = "Repeat its train command to complete it."
        if finished or not present:
            absent = saved.file(min({*range(count)}.difference(present))).name
            raise FileNotFoundError(f"{problem}: {absent} is missing. {remedy}")
        log.warning(f"{problem}, so only those predict. {remedy}")
    return Run(saved.manifest, {index: saved.load(index, config) for index in present})
