"""Classes and their probabilities, and the files that hold them."""

from __future__ import annotations

import codecs
import io
import os
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from torch import Tensor

from topo_sheaf._files import write_atomically
from topo_sheaf.tasks.prediction_files import PARQUET, check_destination, csv_bytes, separator_of

if TYPE_CHECKING:
    import pyarrow as pa

#: With more classes than the first, a text file lists only the second many for each row.
MANY_CLASSES, TOP = 100, 5


@dataclass(frozen=True, eq=False, repr=False)
class Predictions:
    """What a run says of each node, in the order of the node table.

    Attributes
    ----------
    ids, class_names : sequence
    probabilities : torch.Tensor, shape = (n_nodes, n_classes)
    id_name : str
        The heading of the ids.
    held_out : torch.Tensor of bool, shape = (n_nodes,), or None
        If the run trained on some of these nodes: False for those that every model trained on.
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

    ids: Sequence[Hashable]
    class_names: Sequence[Hashable]
    probabilities: Tensor
    id_name: str = "id"
    held_out: Tensor | None = None

    @property
    def classes(self) -> list[Hashable]:
        """The likeliest class of each node."""
        return [self.class_names[number] for number in self.probabilities.argmax(1).tolist()]

    def to_arrow(self) -> pa.Table:
        """Return ids and classes, as text, and probabilities. ``.to_pandas()`` converts it."""
        names = (f"p_{name}" for name in self.class_names)
        return self._table(list(zip(names, self.probabilities.T.contiguous().numpy(), strict=True)))

    def to_csv(self, separator: str = ",") -> bytes:
        """Return UTF-8 text, with an apostrophe before whatever looks like a formula.

        With over 100 classes, each row has only its five likeliest and their probabilities.
        """
        is_wide = len(self.class_names) > MANY_CLASSES
        return csv_bytes(self._table(self._likeliest()) if is_wide else self.to_arrow(), separator)

    def save(self, path: str | os.PathLike[str], *, overwrite: bool = False) -> None:
        """Write Parquet, TSV or otherwise CSV, by the ending of `path`, atomically.

        Raises
        ------
        FileExistsError
            If `path` is one of a run's own files. Without `overwrite`, also if it exists and is
            inside a run or holds anything but predictions.
        """
        check_destination(path, overwrite)
        write_atomically(path, self.content_for(Path(path)))

    def content_for(self, path: Path) -> bytes:
        """Return the bytes that `save` writes to a file of this name."""
        if path.suffix.lower() in PARQUET:
            from pyarrow.parquet import write_table

            write_table(self.to_arrow(), sink := io.BytesIO())
            return sink.getvalue()
        content = self.to_csv(separator_of(path))
        # Excel reads accents rightly only after a byte-order mark.
        return content if content.isascii() else codecs.BOM_UTF8 + content

    def _likeliest(self) -> list[tuple[str, Any]]:
        best = self.probabilities.argmax(1, keepdim=True)  # As `classes`, among equals too.
        others = self.probabilities.scatter(1, best, -1.0).topk(TOP - 1)
        names = _text(self.class_names)
        columns = [("probability", self.probabilities.gather(1, best)[:, 0].numpy())]
        for place, (values, numbers) in enumerate(zip(*(t.T for t in others), strict=True), 2):
            columns.append((f"prediction_{place}", names.take(numbers.numpy())))
            columns.append((f"probability_{place}", values.numpy()))
        return columns

    def _table(self, figures: list[tuple[str, Any]]) -> pa.Table:
        import pyarrow as pa

        flags = [] if self.held_out is None else [("held_out", self.held_out.numpy())]
        names, columns = zip(("prediction", _text(self.classes)), *figures, *flags, strict=True)
        heading = "id" if self.id_name in names else self.id_name
        return pa.table([_text(self.ids), *columns], [heading, *names])

    def __repr__(self) -> str:
        return f"Predictions({len(self.ids)} rows, {len(self.class_names)} classes)"


def _text(values: Sequence[Hashable]) -> pa.Array:
    import pyarrow as pa

    return pa.array(map(str, values), pa.string())
