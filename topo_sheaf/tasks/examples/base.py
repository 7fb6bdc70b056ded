"""The interface of the things that get a prediction: nodes, cells, flows and so on."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterator, Mapping, Sequence
from types import MappingProxyType
from typing import Any, ClassVar, Self

import numpy as np
from torch import Tensor, nn

from topo_sheaf.core.complex import Complex

#: From row numbers to a small set of examples that holds them, and to their rows in that set.
Sampler = Callable[[np.ndarray, np.random.Generator], tuple["Examples", Tensor]]


class Examples(ABC):
    """The things that a model returns one row of outputs for, such as the nodes of a complex.

    The model is called as ``model(features, *structure, *extra_inputs)``, where the structure is
    made from `complex`. A model that has a `head` gets `complex` itself.
    """

    #: The key of the class in `EXAMPLES`, and the noun for one example.
    kind: ClassVar[str]
    #: The models that suit these examples have this word as their attribute `task`, or none.
    model_task: ClassVar[str] = "node"
    #: Whether an id names the same example in a slightly changed graph, whatever its features.
    belongs_to_graph: ClassVar[bool] = False
    #: How many examples `fit` takes a step for, unless it is told. None means all at once.
    batch_size: int | None = None
    #: Whether an amount changes sign with an orientation, so that it must not be centred.
    signed: bool = False
    #: The keywords that `rebuild` needs beside the complex to make these examples again.
    given: Mapping[str, Any] = MappingProxyType({})
    complex: Complex
    features: Tensor

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    @abstractmethod
    def ids(self) -> Sequence[Hashable]:
        """The name of each example: a tuple, if `id_names` has several columns."""

    def id_names(self, node_id: str) -> str | tuple[str, ...]:
        """Return the heading of the ids, or their headings, given that of the node table's ids."""
        return node_id

    def cell_ids(self, rank: int, node_id: str) -> tuple[Sequence[Any], str | tuple[str, ...]]:
        """Return the id of each node or cell of `complex` that has this rank, and the headings."""
        if not rank:
            return self.complex.nodes, node_id
        cells = self.complex.cells(rank)
        if not self.complex.is_oriented:  # A column for each member could fill the memory.
            return cells, "members"
        corners = range(1, max(map(len, cells), default=rank + 1) + 1)
        is_edge = rank == 1 and len(corners) == 2
        return cells, ("source", "target") if is_edge else tuple(f"node_{k}" for k in corners)

    @abstractmethod
    def keys(self) -> Tensor:
        """Hash each example's id and features, so that a run recognises those it trained on."""

    @abstractmethod
    def normalized(self, norm: str) -> Self:
        """Return the examples with features of unit "l1" or "l2" norm."""

    def tensors(self, y: Tensor) -> dict[str, Tensor]:
        """Return whatever of the features and the targets `y` is not stored in `complex`."""
        return {"labels": y}

    # The model.

    @property
    def extra_inputs(self) -> tuple[Tensor, ...]:
        """The arguments of the model that follow the structure."""
        return ()

    @property
    def sizes(self) -> dict[str, Any]:
        """The arguments of a model's constructor that the data decides."""
        x_1 = self.complex.x_1
        edges = {} if x_1 is None else {"edge_channels": x_1.shape[1]}
        return {"in_channels": self.features.shape[1], **edges}

    @property
    def settings(self) -> dict[str, Any]:
        """What `head` and `rebuild` need, as JSON. A saved run keeps it."""
        return {}

    @classmethod
    def head(
        cls,
        settings: Mapping[str, Any],
        ranks: Sequence[int],
        n_outputs: int,
        config: Mapping[str, Any],
    ) -> nn.Module | None:
        """Build the head of a `WithHead`, or return None if the model's own read-out serves.

        The model has features on `ranks`, each of width ``config["hidden_channels"]``.
        """
        return None

    @classmethod
    def rebuild(cls, cx: Complex, settings: Mapping[str, Any]) -> Self:
        """Return the examples of a complex that a saved run is to predict for."""
        raise ValueError(f"The run predicts for each {cls.kind}: give it a data set of those.")

    # Training and scoring.

    @abstractmethod
    def sampler(self, neighbours: Sequence[int], max_rank: int) -> Sampler:
        """Return what draws mini-batches, with cells up to `max_rank`."""

    def parts(self, rows: Tensor | None) -> Iterator[tuple["Examples", Tensor | None]]:
        """Yield sets of examples that a model can take at once, each with the rows wanted of it.

        Together they give exactly the outputs of `rows`, in order. None means every row.
        """
        yield self, rows

    def without(self, rows: Tensor) -> Self:
        """Return the same examples, on inputs from which the targets of `rows` cannot be read."""
        return self

    def draw(self, rows: Tensor, seed: int, epoch: int) -> tuple["Examples", Tensor] | None:
        """Return new examples and their targets for one epoch, or None to train on `rows`.

        They must depend on the arguments alone, so that a run resumes and processes agree.
        """
        return None

    def heuristics(self, rows: Tensor) -> dict[str, Tensor]:
        """Return the outputs on `rows` of named predictors that need no training."""
        return {}
