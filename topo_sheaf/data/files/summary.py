"""What was read from a user's files, and what was left out."""

import logging
from collections.abc import Sequence
from dataclasses import asdict, dataclass, field
from itertools import cycle
from typing import TYPE_CHECKING, Any

from topo_sheaf.data.files.tables import listing

if TYPE_CHECKING:
    from topo_sheaf.tasks.splits import Split


@dataclass
class Summary:
    """What each column was taken for. Each step of reading fills in its part.

    Attributes
    ----------
    files : dict
        The file that gave the ``"edges"``, the ``"nodes"`` and so on.
    ends, weight, id, label, features, edge_features
        The names of those columns.
    task, examples : str
        What is predicted, as `Files.task` calls it, and for which: "nodes", "edges" or "graphs".
    classes : list of str
    structure : str
        The features made from the edges: one of the choices of `Files.structure`.
    n_graphs, n_nodes, n_edges, n_labelled : int
        The sizes of the result.
    n_higher_cells : list of int
        The number of cells of rank 2, of rank 3 and so on.
    n_one_way : int or None
        The number of edges that run one way only, or None if the graph has no direction.
    edge_rows, merged_edges, self_loops : int
        How many edges were listed, how many of them repeated another in either direction, and how
        many were dropped for joining a node to itself.
    unused_edge_columns : list of str
    unused_columns : dict
        Why each other column is no feature.
    splits : list of dict
        Where each split comes ``"from"``, and its ``"train"``, ``"val"`` and ``"test"`` sizes.
    notes : list of str
        Anything else that was left out, merged or assumed.
    """

    files: dict[str, str] = field(default_factory=dict)
    ends: list[str] = field(default_factory=list)
    weight: str | None = None
    id: str | None = None
    label: list[str] = field(default_factory=list)
    task: str | None = None
    examples: str | None = None
    classes: list[str] = field(default_factory=list)
    features: list[str] = field(default_factory=list)
    edge_features: list[str] = field(default_factory=list)
    structure: str = "none"
    n_graphs: int = 1
    n_nodes: int = 0
    n_edges: int = 0
    n_higher_cells: list[int] = field(default_factory=list)
    n_labelled: int = 0
    n_one_way: int | None = None
    edge_rows: int = 0
    merged_edges: int = 0
    self_loops: int = 0
    unused_edge_columns: list[str] = field(default_factory=list)
    unused_columns: dict[str, str] = field(default_factory=dict)
    splits: list[dict[str, Any]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    @property
    def origin(self) -> str:
        """The files, as messages call them."""
        return " and ".join(dict.fromkeys(self.files.values()))

    def set_splits(self, splits: Sequence["Split"], sources: Sequence[str]) -> None:
        """Record the sizes of the splits, and the source of each, or of them all."""
        self.splits = [
            {
                "from": source,
                "train": len(split.train),
                "val": len(split.val),
                "test": len(split.test),
            }
            for source, split in zip(cycle(sources), splits)
        ]

    def to_dict(self) -> dict[str, Any]:
        """Return the attributes, ready for JSON."""
        return asdict(self)

    def lines(self) -> list[str]:
        """Return the summary as a few lines of text."""
        made = (
            [] if self.structure == "none" else [f"from the edges (--structure {self.structure})"]
        )
        edges = "hyperedges" if "hyperedges" in self.files else "edges"
        graphs = f"{self.n_graphs:,} graphs with " if self.n_graphs > 1 else ""
        parts = [
            (
                "cells",
                ", ".join(f"{n:,} of rank {k}" for k, n in enumerate(self.n_higher_cells, 2)),
            ),
            ("ends", listing(self.ends)),
            ("arcs", self._describe_direction()),
            ("weight", self.weight and f"{self.weight!r}"),
            ("id", self.id and repr(self.id)),
            ("label", self._describe_label()),
            ("features", "; ".join(filter(None, [listing(self.features), *made]))),
            ("on edges", listing(self.edge_features)),
            ("splits", self._describe_splits()),
            *(("left out", text) for text in self._describe_left_out()),
            *(("note", text) for text in self.notes),
        ]
        return [
            f"Read {graphs}{self.n_nodes:,} nodes and {self.n_edges:,} {edges} from {self.origin}.",
            *(f"  {title + ':':<10}{text}" for title, text in parts if text),
        ]

    def log(self) -> None:
        """Show the lines. They are logged as a warning, which Python prints unless told not to."""
        logging.getLogger("topo_sheaf").warning("\n".join(self.lines()))

    def _describe_direction(self) -> str:
        if not self.n_one_way:
            return ""
        return (
            f"{self.n_one_way:,} edges run one way; only directed models use that direction, and "
            "--undirected drops it"
        )

    def _describe_label(self) -> str:
        if not self.label:
            return "none: links are predicted" if self.task == "link" else ""
        kind = "classes" if self.task == "classify" else "labels"
        values = f"with the {kind} {listing(self.classes, 6)}" if self.classes else "as amounts"
        return f"{listing(self.label)} on {self.n_labelled:,} {self.examples}, {values}"

    def _describe_splits(self) -> str:
        if not self.splits:
            return ""
        sources = list(dict.fromkeys(split["from"] for split in self.splits))
        sizes = []
        for part in ("train", "val", "test"):
            counts = sorted(split[part] for split in self.splits)
            least = "" if counts[0] == counts[-1] else f"{counts[0]:,} to "
            sizes.append(f"{least}{counts[-1]:,} {part}")
        more = f" and {len(sources) - 2} more" if len(sources) > 2 else ""
        return f"{len(self.splits)}, from {'; '.join(sources[:2])}{more}: {', '.join(sizes)}"

    def _describe_left_out(self) -> list[str]:
        texts = []
        if self.edge_rows:
            texts.append(
                f"of {self.edge_rows:,} edges listed, {self.merged_edges:,} "
                f"repeated or reversed ones were merged and {self.self_loops:,} self-loops dropped"
            )
        if self.unused_edge_columns:
            remedy = "" if self.weight else " (--weight names a column of weights)"
            texts.append(f"edge columns {listing(self.unused_edge_columns)}{remedy}")
        for reason in dict.fromkeys(self.unused_columns.values()):
            names = [name for name, why in self.unused_columns.items() if why == reason]
            texts.append(f"columns {listing(names)} ({reason})")
        return texts
