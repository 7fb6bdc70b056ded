"""Applying a run to a graph."""

import logging
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Self

import torch

from topo_sheaf._checks import check_option
from topo_sheaf._files import METRICS
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.edge_features import EdgeColumns, in_columns
from topo_sheaf.data.catalog import dataset_names
from topo_sheaf.data.conversion import as_dataset, is_pyg_graph, with_logged_rings
from topo_sheaf.data.dataset import Dataset
from topo_sheaf.data.files import GraphFiles
from topo_sheaf.data.links import rows_of_pairs
from topo_sheaf.lifting import lift
from topo_sheaf.lifting.sets import is_set, lift_set
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.targets.predictions import (
    AmountPredictions,
    Embeddings,
    LabelPredictions,
    Predictions,
)
from topo_sheaf.training.config import Config
from topo_sheaf.training.embedding import embeddings
from topo_sheaf.training.models import check_suits
from topo_sheaf.training.report import Report, SplitResult
from topo_sheaf.training.runs.folder import RunFolder
from topo_sheaf.training.runs.manifest import Manifest
from topo_sheaf.training.runs.recognition import Hashes, TrainedOn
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
    trained : mapping of int to TrainedOn
        For each of those splits, hashes of what it trained on.

    Examples
    --------
    >>> from topo_sheaf.training import train
    >>> Run.of(train("karate", splits=1, epochs=2)).predict("karate")
    Predictions(34 rows, 2 classes)
    """

    manifest: Manifest
    splits: Mapping[int, SplitResult]
    trained: Mapping[int, TrainedOn]

    @classmethod
    def of(cls, report: Report, manifest: Manifest | None = None) -> Self:
        """Return the run that `train` has just made, whether or not it was saved."""
        task, splits = report.dataset.task, dict(enumerate(report.splits))
        hashes = Hashes(task.examples)
        trained = {index: hashes.record(task.splits[index].train) for index in splits}
        return cls(manifest or Manifest.of(report.dataset, report.config), splits, trained)

    @property
    def config(self) -> Config:
        """The settings of the run."""
        return self.manifest.settings

    def predict(
        self,
        data: Any = None,
        *,
        split: int | None = None,
        all_splits: bool = False,
        device: str | None = None,
        chunk_size: int | None = None,
        pairs: Any = None,
        **given: Any,
    ) -> Predictions | AmountPredictions | LabelPredictions:
        """Give each example the mean of the predictions of the splits that did not train on it.

        An example counts as one that was trained on if it has the same id, and the same features
        or nearly the same graph. If every split trained on it, it gets the mean of them all, and
        `Predictions.held_out` says so.

        Parameters
        ----------
        data : GraphFiles, Complex, Dataset, PyG Data or str, optional
            Files, whose columns are matched by name and encoded as in training; or a complex or
            data set that has such features already. By default the named data set trained on.
        split : int, optional
            Use the model of this split alone.
        all_splits : bool
            Average every split's model for every node, even those that trained on its label.
        device : str, optional
            Move the models there first.
        chunk_size : int, optional
            As in `predict_logits`. By default the run's own.
        pairs : sequence of pairs, array, data frame or path, optional
            For a run that predicts links, the pairs of node ids to score.
        **given
            What else the run's kind of task needs to know.
        """
        if split is not None:
            check_option("split", split, self.splits)
        chosen = list(self.splits) if split is None else [split]
        where = None if device is None else find_device(device)
        if pairs is not None and self.manifest.blueprint.kind != "link":
            raise ValueError("The run predicts no links: leave out --pairs, or train --task link.")
        source, target = self._with_own_edge_columns(self._read(data)), self.manifest.target
        if pairs is not None:
            cx = source if isinstance(source, Complex) else source.complex
            given["pairs"] = rows_of_pairs(pairs, cx.nodes)
        examples = self._examples(source, given)
        size = self.config.chunk_size if chunk_size is None else chunk_size

        hashes = Hashes(examples)
        unseen = torch.stack([~hashes.find(self.trained[index]) for index in chosen])
        held_out = unseen.all(0) if all_splits else unseen.any(0)
        votes = unseen | ~held_out
        total = torch.zeros(())
        for index, vote, new in zip(chosen, votes, unseen, strict=True):
            result, visible = self.splits[index], examples.without(new.nonzero()[:, 0])
            outputs = Predictor(result.model.to(where), visible, target.n_outputs, size).finite()
            values = replace(target, state=result.target_state).decode(outputs)
            total = values.cpu().mul_(vote[:, None]).add_(total)
        id_name = examples.id_names(self._node_id)
        mean = total.div_(votes.sum(0)[:, None])
        return target.predictions(examples.ids, mean, id_name, None if unseen.all() else held_out)

    def embed(
        self,
        data: Any = None,
        *,
        rank: int | None = None,
        split: int | None = None,
        device: str | None = None,
        chunk_size: int | None = None,
        **given: Any,
    ) -> Embeddings:
        """Return the last hidden features of one split's model, with a row for each id.

        Different splits' features have different axes, so they are not averaged.

        Parameters
        ----------
        data, device, chunk_size, **given
            As in `predict`.
        rank : int, optional
            Embed the nodes (0), the edges (1) or higher cells. By default, the nodes, cells or
            graphs that the run predicts for.
        split : int, optional
            By default the first.
        """
        check_option("split", split := min(self.splits) if split is None else split, self.splits)
        model = self.splits[split].model.to(None if device is None else find_device(device))
        size = self.config.chunk_size if chunk_size is None else chunk_size
        return embeddings(model, self._examples(self._read(data), given), rank, self._node_id, size)

    @property
    def _node_id(self) -> str:
        return (self.manifest.schema or {}).get("id", "id")

    def _examples(self, source: Complex | Dataset | Examples, given: Mapping[str, Any]) -> Examples:
        """Check that the models can read `source`, and normalise its features as in training."""
        if isinstance(source, Examples):
            return source
        kind, settings = self.manifest.blueprint.examples, self.manifest.blueprint.settings
        cx = source.complex if isinstance(source, Dataset) else source
        if self.config.max_ring and self.config.max_ring != cx.max_ring:
            cx = with_logged_rings(cx, self.config.max_ring)
        if self.config.hops is not None and cx.is_oriented:
            cx = lift(cx, hops=self.config.hops)
        if isinstance(source, Dataset) and cx is not source.complex:
            source = replace(source, complex=cx)
        own = source.task.examples if isinstance(source, Dataset) else None
        if own is not None:
            check_suits(self.config.model, own, "The data")
        if isinstance(own, kind) and own.settings == settings and not given:
            examples = own
        else:
            examples = kind.rebuild(cx, settings, **{**(own.given if own else {}), **given})
        if (width := examples.features.shape[-1]) != self.manifest.in_channels:
            raise ValueError(
                f"The run takes {self.manifest.in_channels} features a node, but the data has "
                f"{width}: give features like those it was trained on."
            )
        norm = self.config.feature_norm
        return examples if norm == "none" else examples.normalized(norm)

    def _read(self, data: Any) -> Complex | Dataset | Examples:
        saved, max_rank = (
            self.manifest.schema,
            1 if self.config.max_ring else self.manifest.max_rank,
        )
        if isinstance(data, GraphFiles):
            from topo_sheaf.data.files.features.schema import Schema
            from topo_sheaf.data.files.flows import read_flow_examples

            if data.flows is not None or self.manifest.blueprint.examples.model_task == "flow":
                return read_flow_examples(data, max_rank, self.manifest.blueprint)
            schema = Schema.from_dict(saved) if saved else Schema.plain(self.manifest.in_channels)
            return schema.read(data, max_rank)
        if isinstance(data, Complex | Dataset):
            self._check_encoding(data)
            return data
        if is_pyg_graph(data):
            return lift(data, max_rank)
        if is_set(data):
            return lift_set(data, max_rank)[0]
        if not isinstance(data, str | None):
            return as_dataset(data, max_rank)
        name = self.manifest.dataset if data is None else data
        if saved or (data is None and name not in dataset_names()):
            raise ValueError(
                f"The run was trained on your own data ({self.manifest.dataset}), which it does "
                "not keep: give the graph to predict, with --edges and --nodes."
            )
        return as_dataset(name, max_rank, self.config.task)

    def _with_own_edge_columns(
        self, source: Complex | Dataset | Examples
    ) -> Complex | Dataset | Examples:
        """Put named features on edges, such as categories, in the columns that they had."""
        if isinstance(source, Examples):
            return source
        cx = source.complex if isinstance(source, Dataset) else source
        wanted = (self.manifest.task or {}).get("edge_columns")
        width = self.manifest.blueprint.sizes.get("edge_channels")
        if width and not cx.structure.count(1):  # Without edges, no columns can be seen.
            values = torch.zeros(0, width)
        elif wanted is None or cx.x_1 is None or cx.x_1_names in (None, wanted):
            return source
        else:
            values = in_columns(cx.x_1, cx.x_1_names or [], wanted)
        cx = cx.replace(x_1=EdgeColumns(values, wanted))
        return replace(source, complex=cx) if isinstance(source, Dataset) else cx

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


def load_run(folder: str | os.PathLike[str]) -> Run:
    """Load the run that ``train(..., out=folder)`` saved, or the splits that it has finished.

    Only JSON and safetensors are read, so loading runs no code from the folder.

    Raises
    ------
    ValueError
        If a file is damaged, or newer than this version of topo_sheaf.
    """
    saved = RunFolder.open(folder)
    count, config = saved.manifest.n_splits, saved.manifest.settings
    finished = (saved.path / METRICS).exists()
    present = [index for index in range(count) if saved.file(index).exists()]
    if len(present) < count:
        problem = f"{saved.path} has the weights of {len(present)} of its {count} splits"
        remedy = "Repeat its train command to complete it."
        if finished or not present:
            absent = saved.file(min({*range(count)}.difference(present))).name
            raise FileNotFoundError(f"{problem}: {absent} is missing. {remedy}")
        log.warning(f"{problem}, so only those predict. {remedy}")
    results, trained = zip(*(saved.load(index, config) for index in present), strict=True)
    return Run(
        saved.manifest, *(dict(zip(present, each, strict=True)) for each in (results, trained))
    )
