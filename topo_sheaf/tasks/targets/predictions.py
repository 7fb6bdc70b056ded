"""What a run says of each example, for each kind of target."""

from __future__ import annotations

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from torch import Tensor

from topo_sheaf.tasks.output_tables import Columns, OutputTable, text_column

if TYPE_CHECKING:
    import pyarrow as pa

#: With more classes than the first, a text file lists only the second many for each row.
MANY_CLASSES, TOP = 100, 5


@dataclass(frozen=True, eq=False, repr=False)
class Predictions(OutputTable):
    """The probabilities of classes, in the order of the examples.

    With over 100 classes, a row of CSV or TSV has only the five likeliest.

    Attributes
    ----------
    ids, class_names : sequence
    probabilities : torch.Tensor, shape = (n_examples, n_classes)
    id_name : str or tuple of str
        The heading of the ids, or their headings if each is a tuple, such as an edge's two ends.
    held_out : torch.Tensor of bool, shape = (n_examples,), or None
        If the run trained on some of these examples: False for those that every model trained on.
        The others' probabilities come only from models that did not.

    Examples
    --------
    >>> import torch
    >>> predictions = Predictions(["007", "=A1"], ["cat", "dog"], torch.eye(2))
    >>> print(predictions.to_csv().decode())
    "id","prediction","p_cat","p_dog"
    "007","cat",1,0
    "'=A1","dog",0,1
    <BLANKLINE>
    """

    class_names: Sequence[Hashable]
    probabilities: Tensor
    id_name: str | tuple[str, ...] = "id"
    held_out: Tensor | None = None

    @property
    def classes(self) -> list[Hashable]:
        """The likeliest class of each example."""
        return [self.class_names[number] for number in self.probabilities.argmax(1).tolist()]

    def columns(self) -> Columns:
        each = _named("p", self.class_names, self.probabilities)
        return [("prediction", text_column(self.classes)), *each]

    def text_table(self) -> pa.Table:
        if len(self.class_names) <= MANY_CLASSES:
            return self.to_arrow()
        best = self.probabilities.argmax(1, keepdim=True)  # As `classes`, among equals too.
        others = self.probabilities.scatter(1, best, -1.0).topk(TOP - 1)
        names = text_column(self.class_names)
        columns = [("prediction", names.take(best[:, 0].numpy()))]
        columns.append(("probability", self.probabilities.gather(1, best)[:, 0].numpy()))
        for place, (values, numbers) in enumerate(zip(*(t.T for t in others), strict=True), 2):
            columns.append((f"prediction_{place}", names.take(numbers.numpy())))
            columns.append((f"probability_{place}", values.numpy()))
        return self.table_of(columns)

    def __repr__(self) -> str:
        return f"Predictions({len(self.ids)} rows, {len(self.class_names)} classes)"


@dataclass(frozen=True, eq=False, repr=False)
class AmountPredictions(OutputTable):
    """The `values` of the amounts called `names`, in their own units, with a row for each id."""

    names: Sequence[Hashable]
    values: Tensor
    id_name: str | tuple[str, ...] = "id"
    held_out: Tensor | None = None

    def columns(self) -> Columns:
        if len(self.names) == 1:
            return [("prediction", self.values[:, 0].numpy())]
        return _named("prediction", self.names, self.values)


@dataclass(frozen=True, eq=False, repr=False)
class LabelPredictions(OutputTable):
    """The `probabilities` of the labels called `names`, with a row for each id."""

    names: Sequence[Hashable]
    probabilities: Tensor
    id_name: str | tuple[str, ...] = "id"
    held_out: Tensor | None = None

    @property
    def labels(self) -> Tensor:
        """1 where a label is likelier than not, and 0 elsewhere."""
        return (self.probabilities > 0.5).long()

    def columns(self) -> Columns:
        return _named("prediction", self.names, self.labels) + _named(
            "p", self.names, self.probabilities
        )


@dataclass(frozen=True, eq=False, repr=False)
class Embeddings(OutputTable):
    """A model's last hidden features, as `values` with a row for each id."""

    values: Tensor
    id_name: str | tuple[str, ...] = "id"

    @property
    def content(self) -> str:
        return "embeddings"

    def columns(self) -> Columns:
        return _named("embedding", range(self.values.shape[1]), self.values)


def _named(prefix: str, names: Sequence[Hashable], values: Tensor) -> Columns:
    columns = zip(names, values.T.contiguous().numpy(), strict=True)
    return [(f"{prefix}_{name}", column) for name, column in columns]
