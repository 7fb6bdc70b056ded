"""Operators made of others, applied factor by factor."""

import functools
import operator
from collections.abc import Sequence

import torch
from torch import Tensor

from topo_sheaf.linalg.operator import Operator
from topo_sheaf.linalg.sparse import coo_matrix


class Gram(Operator):
    """The sum of ``M.T @ M`` over some operators M that share their input.

    The product is never formed unless a matrix is asked for. It can be far larger than its
    factors: the down Laplacian of a star's edges is full.
    """

    def __init__(self, factors: Sequence[Operator]) -> None:
        self.factors = tuple(factors)
        self.cells, self.block = (factors[0].cells[1],) * 2, (factors[0].block[1],) * 2

    @property
    def T(self) -> "Gram":
        """The operator itself, which is symmetric."""
        return self

    def multiply(self, x: Tensor) -> Tensor:
        """Apply each factor and then its transpose."""
        terms = (factor.T.multiply(factor.multiply(x)) for factor in self.factors)
        return functools.reduce(operator.add, terms)

    def to_sparse(self) -> Tensor:
        """Multiply the factors out, as a coalesced torch COO tensor."""
        stacked = _stack([factor.to_sparse() for factor in self.factors])
        return _sparse_product(stacked.t().coalesce(), stacked)


class Product(Operator):
    """``left @ right``, applied from the right."""

    def __init__(self, left: Operator, right: Operator) -> None:
        if (left.cells[1], left.block[1]) != (right.cells[0], right.block[0]):
            raise ValueError(f"Cannot multiply {left} by {right}: their inner sizes differ.")
        self.left, self.right = left, right
        self.cells, self.block = (left.cells[0], right.cells[1]), (left.block[0], right.block[1])

    @property
    def T(self) -> "Product":
        """The transpose."""
        return Product(self.right.T, self.left.T)

    def multiply(self, x: Tensor) -> Tensor:
        """Apply one factor after the other."""
        return self.left.multiply(self.right.multiply(x))

    def to_sparse(self) -> Tensor:
        """Multiply the factors out, as a coalesced torch COO tensor."""
        return _sparse_product(self.left.to_sparse(), self.right.to_sparse())


class Sum(Operator):
    """``first + second``, each applied on its own."""

    def __init__(self, first: Operator, second: Operator) -> None:
        if not isinstance(second, Operator):
            raise TypeError(f"Cannot add a {type(second).__name__} to {first}: use to_sparse().")
        if (first.cells, first.block) != (second.cells, second.block):
            raise ValueError(f"Cannot add {second} to {first}: their sizes differ.")
        self.first, self.second, self.cells, self.block = first, second, first.cells, first.block

    @property
    def T(self) -> "Sum":
        """The transpose."""
        return Sum(self.first.T, self.second.T)

    def multiply(self, x: Tensor) -> Tensor:
        """Apply both terms, and add the results."""
        return self.first.multiply(x) + self.second.multiply(x)

    def to_sparse(self) -> Tensor:
        """Add the terms up, as a coalesced torch COO tensor."""
        terms = self.first.to_sparse(), self.second.to_sparse()
        indices = torch.cat([term.indices() for term in terms], 1)
        return coo_matrix(indices, torch.cat([t.values() for t in terms]), self.shape).coalesce()


def _sparse_product(left: Tensor, right: Tensor) -> Tensor:
    product = torch.sparse.mm(left, right).coalesce()
    # Rebuilt from its values, because the sparse product fails on a dense gradient.
    return coo_matrix(product.indices(), product.values(), product.shape, coalesced=True)


def _stack(matrices: Sequence[Tensor]) -> Tensor:
    """Put coalesced matrices one below another. `torch.cat` would have no gradient."""
    indices, height = [], 0
    for matrix in matrices:
        indices.append(matrix.indices() + matrix.indices().new_tensor([[height], [0]]))
        height += matrix.shape[0]
    values = torch.cat([matrix.values() for matrix in matrices])
    shape = (height, matrices[0].shape[1])
    return coo_matrix(torch.cat(indices, 1), values, shape, coalesced=True)
