"""Values that are held as a recipe, and computed for one chunk of cells at a time."""

import operator
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor

from topo_sheaf.linalg import blocks

Index = Callable[[slice], Tensor]
"""Gives, for a chunk, the position of each of its values in some whole tensor."""

FIRST, ALL = slice(1), slice(None)


@dataclass(frozen=True, eq=False)
class Read:
    """An input of a recipe: part of a tensor along `dim`, or, with no `index`, all of it."""

    index: Index | None = None
    dim: int = -1

    def part(self, tensor: Tensor, chunk: slice) -> Tensor:
        """Return what a chunk reads of `tensor`."""
        return tensor if self.index is None else blocks.take(tensor, self.index(chunk), self.dim)

    def add(self, total: Tensor, part: Tensor, chunk: slice) -> None:
        """Add a chunk's `part` to `total`, at the positions from which it would be read."""
        if self.index is None:
            total.add_(part)
        else:
            blocks.add_at(total, self.index(chunk), part, self.dim)


@dataclass(frozen=True, eq=False)
class Call:
    """A step of a recipe. Its `arguments` are other steps, inputs and constants."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]


def evaluate(recipe: Any, known: dict[Any, Any]) -> Any:
    """Follow a recipe, given the value of each `Read`. No step is taken twice."""
    if not isinstance(recipe, Read | Call):
        return recipe
    if isinstance(recipe, Call) and recipe not in known:
        known[recipe] = recipe.function(*(evaluate(each, known) for each in recipe.arguments))
    return known[recipe]


@dataclass(frozen=True, eq=False)
class Deferred:
    """A tensor with an entry for each incidence, of which only a chunk ever exists.

    Attributes
    ----------
    recipe : Read or Call
        How to compute it. The recipe holds no features or weights, so autograd can free those.
    inputs : dict of torch.Tensor
        The whole tensor behind each `Read` of the recipe.
    example : torch.Tensor
        Its value for one cell, which tells the dtype and the shape of a block.
    """

    recipe: Read | Call
    inputs: dict[Read, Tensor]
    example: Tensor

    @classmethod
    def reading(cls, tensor: Tensor, read: Read) -> "Deferred":
        """Return part of a whole tensor."""
        return cls(read, {read: tensor}, read.part(tensor.detach(), FIRST))

    @property
    def shape(self) -> torch.Size:
        """The shape of the example, which is right but for the axis that lists the values."""
        return self.example.shape

    @property
    def ndim(self) -> int:
        """The number of axes."""
        return self.example.ndim

    @property
    def dtype(self) -> torch.dtype:
        """The dtype."""
        return self.example.dtype

    def compute(self, chunk: slice) -> Tensor:
        """Return the values of one chunk."""
        return evaluate(self.recipe, {r: r.part(whole, chunk) for r, whole in self.inputs.items()})


Values = Tensor | Deferred
"""What a backend lists by incidence. Pass it to `per_cell` functions, or back to the backend."""


def computed(values: Values) -> Tensor:
    """Return all of `values` as one tensor, whatever that costs in memory."""
    return values.compute(ALL) if isinstance(values, Deferred) else values


def per_cell(function: Callable[..., Any]) -> Callable[..., Any]:
    """Mark a function in which each cell's results depend only on that cell's own `Values`.

    On tensors, it is simply called. If an argument is deferred, so is the tensor or the tuple of
    tensors that it returns, and other tensors among the arguments, such as weights, serve every
    chunk whole. It is called again for the gradient, so it must not draw random numbers.
    """

    def call(*arguments: Any) -> Any:
        for argument in arguments:
            if type(argument) is Deferred:
                return _defer(function, arguments)
        return function(*arguments)

    return call


def _defer(function: Callable[..., Any], arguments: tuple[Any, ...]) -> Any:
    given = [Deferred.reading(a, Read()) if isinstance(a, Tensor) else a for a in arguments]
    inputs = {r: t for a in given if isinstance(a, Deferred) for r, t in a.inputs.items()}
    recipe = Call(function, tuple(a.recipe if isinstance(a, Deferred) else a for a in given))
    example = function(*(a.example if isinstance(a, Deferred) else a for a in given))
    if isinstance(example, Tensor):
        return Deferred(recipe, inputs, example)
    picks = (Call(operator.itemgetter(k), (recipe,)) for k in range(len(example)))
    return tuple(Deferred(pick, inputs, one) for pick, one in zip(picks, example, strict=True))
