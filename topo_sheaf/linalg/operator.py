"""Linear maps that are applied without being made dense."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, overload

import torch
from torch import Tensor
from torch.autograd.forward_ad import unpack_dual

from topo_sheaf.linalg.cache import Memo
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.pattern import BlockPattern
from topo_sheaf.linalg.sparse import CompressedRows, at_least_float32, coo_matrix, rearrange

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class Operator(ABC):
    """A linear map between signals on cells, each cell holding a vector of one size.

    ``operator @ x`` takes `x` with one row for each stalk coordinate, as ``(n * d,)`` or
    ``(n * d, f)``, or with one row for each cell, as ``(n, d, f)`` or the layers' ``(n, d * f)``,
    and answers in the same form. When d = 1 the two coincide, and the answer takes the first.
    On a rank with no cells they coincide too, and a matrix is read as the layers'.

    ``a @ b`` and ``a + b`` of two operators are operators, which are never multiplied out. With
    those and ``torch.mm(operator, x)``, an operator can stand in for a matrix in most of
    TopoModelX's layers.

    Attributes
    ----------
    cells : tuple of int
        The number of cells in the output and in the input.
    block : tuple of int
        The stalk dimension of the output and of the input.
    """

    cells: tuple[int, int]
    block: tuple[int, int]

    @property
    def shape(self) -> tuple[int, int]:
        """The shape of the matrix."""
        return self.cells[0] * self.block[0], self.cells[1] * self.block[1]

    @property
    @abstractmethod
    def T(self) -> "Operator":
        """The transpose."""

    @abstractmethod
    def multiply(self, x: Tensor) -> Tensor:
        """Apply the operator to a matrix with one row for each stalk coordinate."""

    @abstractmethod
    def to_sparse(self) -> Tensor:
        """Return the matrix as a coalesced torch COO tensor, which TopoModelX's layers take."""

    @overload
    def __matmul__(self, x: Tensor) -> Tensor: ...
    @overload
    def __matmul__(self, x: "Operator") -> "Operator": ...
    def __matmul__(self, x: "Tensor | Operator") -> "Tensor | Operator":
        if not isinstance(x, Tensor) and isinstance(x, Operator):
            from topo_sheaf.linalg.composite import Product

            return Product(self, x)
        if not isinstance(x, Tensor) or x.layout != torch.strided:
            raise TypeError("The signal must be a dense tensor: use as_tensor(x).to_dense().")
        (n_out, n_in), (d_out, d_in) = self.cells, self.block
        if x.ndim == 2 and x.shape[0] == n_in * d_in and (n_in or d_in == 1 or x.shape[1] % d_in):
            return self.multiply(x)
        if x.ndim == 2 and x.shape[0] == n_in and d_in and x.shape[1] % d_in == 0:
            f = x.shape[1] // d_in
            return self.multiply(x.reshape(n_in * d_in, f)).reshape(n_out, d_out * f)
        if x.ndim == 3 and x.shape[:2] == (n_in, d_in):
            return self.multiply(x.flatten(0, 1)).reshape(n_out, d_out, x.shape[2])
        if x.shape == (n_in * d_in,):
            return self.multiply(x[:, None])[:, 0]
        raise ValueError(
            f"The signal has shape {tuple(x.shape)}, but the operator acts on {n_in} cells with "
            f"stalks of dimension {d_in}: give ({n_in * d_in},), ({n_in * d_in}, f), "
            f"({n_in}, {d_in}, f) or ({n_in}, {d_in} * f)."
        )

    def add(self, other: "Operator") -> "Operator":
        """Return the sum with another operator."""
        from topo_sheaf.linalg.composite import Sum

        return Sum(self, other)

    __add__ = add

    def transpose(self, first: int, second: int) -> "Operator":
        """Swap two axes, as a tensor does."""
        return self.T if (first - second) % 2 else self

    @classmethod
    def __torch_function__(
        cls, function: Any, types: Any, args: tuple[Any, ...] = (), kwargs: Any = None
    ) -> Any:
        if function in (torch.mm, torch.matmul) and not kwargs and isinstance(args[0], Operator):
            return args[0] @ args[1]
        raise TypeError(
            f"An operator can only multiply from the left, but went to {function.__name__}. Use "
            "its to_sparse() or, in a stack, wire the layer with form='normalized'."
        )

    def round_trip(
        self, x: Tensor, function: Callable[[Tensor], Tensor], back: "Operator"
    ) -> Tensor:
        """Return ``back @ function(self @ x)``, where `self` leads up to cells and `back` down.

        `x` has one row for each face, and `function` acts on each cell's row by itself. A backend
        can then do all three steps for some of the cells at a time.
        """
        return back @ function(self @ x)

    def to_dense(self) -> Tensor:
        """Return the matrix as a dense tensor."""
        return self.to_sparse().to_dense()

    def to_scipy(self) -> "csr_array":
        """Return the matrix as a SciPy CSR array, without gradients."""
        from scipy.sparse import csr_array

        matrix = self.to_sparse().detach().cpu()
        rows, cols = matrix.indices().numpy()
        return csr_array((matrix.values().numpy(), (rows, cols)), shape=self.shape)

    def __repr__(self) -> str:
        return f"{type(self).__name__}(shape={self.shape}, block={self.block})"


class BlockMatrix(Operator):
    """A block-sparse matrix, differentiable in its values to any order.

    No tensor with one row of features for each block is ever formed, forward or backward.

    Parameters
    ----------
    pattern : BlockPattern
        Where the blocks lie.
    values : torch.Tensor
        The blocks, in the pattern's order. They must not change while the matrix is in use.

    Examples
    --------
    >>> pattern = BlockPattern(torch.tensor([0]), torch.tensor([1]), (1, 2), (2,))
    >>> BlockMatrix(pattern, torch.tensor([[3.0], [4.0]])).to_dense()
    tensor([[0., 0., 3., 0.],
            [0., 0., 0., 4.]])
    """

    def __init__(self, pattern: BlockPattern, values: Tensor, *, transposed: bool = False) -> None:
        self.pattern, self.transposed = pattern, transposed
        self.values = at_least_float32(values).flatten()
        self.cells = pattern.cells[::-1] if transposed else pattern.cells
        self.block = pattern.block[::-1] if transposed else pattern.block
        self._memo = Memo()

    @property
    def T(self) -> "BlockMatrix":
        """The transpose, which shares this matrix's values."""
        if self.pattern.symmetric:
            return self
        transpose = BlockMatrix(self.pattern, self.values, transposed=not self.transposed)
        transpose._memo = self._memo
        return transpose

    def _compressed(self, transposed: bool, dtype: torch.dtype) -> tuple[CompressedRows, Tensor]:
        """The pattern's matrix or its transpose in CSR form: the indices, and the values."""

        def build() -> tuple[CompressedRows, Tensor]:
            layout = self.pattern.layout(transposed)
            return layout.csr, rearrange(self.values.detach(), layout.slots).to(dtype)

        return self._memo((transposed, dtype), build)

    @eager
    def multiply(self, x: Tensor) -> Tensor:
        """Apply the matrix, in the precision of `x`."""
        if x.device != self.values.device:
            raise ValueError(
                f"The signal is on {x.device}, but the operator is on {self.values.device}: "
                "move one of them with .to()."
            )
        if unpack_dual(x).tangent is not None or unpack_dual(self.values).tangent is not None:
            raise NotImplementedError(
                "Sparse products have no forward-mode derivative: use "
                "torch.autograd.functional.jvp, which works in reverse mode."
            )
        wide = at_least_float32(x)
        if torch.is_grad_enabled() and (x.requires_grad or self.values.requires_grad):
            result = _Product.apply(self.values, wide, self)
        else:
            result = self._product(wide)
        return result if wide is x or not x.is_floating_point() else result.to(x.dtype)

    def _product(self, x: Tensor) -> Tensor:
        csr, arranged = self._compressed(self.transposed, x.dtype)
        return csr.multiply(arranged, x)

    def to_sparse(self) -> Tensor:
        """Return the matrix as a coalesced torch COO tensor, which TopoModelX's layers take."""
        layout = self.pattern.layout(self.transposed)
        rows = torch.repeat_interleave(layout.csr.pointers.diff().long())
        indices = torch.stack([rows, layout.csr.columns.long()])
        distinct = bool(((rows * self.shape[1] + indices[1]).diff() > 0).all())  # Spares a sort.
        values = self.values.index_select(0, layout.slots)
        return coo_matrix(indices, values, self.shape, coalesced=distinct).coalesce()


def block_diagonal(memo: Memo, *parts: Tensor) -> BlockMatrix:
    """Return the matrix with a stack's blocks along its diagonal. `memo` keeps the pattern.

    Given several stacks, each block is the direct sum of one from each.
    """
    count, device = parts[0].shape[-1], parts[0].device
    shapes = tuple(part.shape[:-1] for part in parts)

    def build() -> BlockPattern:
        cells = torch.arange(count, device=device)
        return BlockPattern(cells, cells, (count, count), *shapes)

    values = parts[0] if len(parts) == 1 else torch.cat([part.flatten() for part in parts])
    return BlockMatrix(memo(("block diagonal", count, shapes), build), values)


class _Product(torch.autograd.Function):
    """``matrix @ x``, as a function of the matrix's values and of `x`."""

    @staticmethod
    def forward(ctx: Any, values: Tensor, x: Tensor, matrix: BlockMatrix) -> Tensor:
        needs_values, needs_x, _ = ctx.needs_input_grad
        # `transposed` and `csr` describe the matrix that the gradient is multiplied by.
        ctx.pattern = matrix.pattern
        ctx.transposed = not (matrix.transposed or matrix.pattern.symmetric)
        ctx.csr, arranged = matrix._compressed(ctx.transposed, x.dtype) if needs_x else (None, None)
        ctx.save_for_backward(values, x if needs_values else None, arranged)
        return matrix._product(x)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, Tensor | None, None]:
        values, x, arranged = ctx.saved_tensors
        grad_values = grad_x = None
        grad = grad.contiguous()
        if x is not None:
            left, right = (grad, x) if ctx.transposed else (x, grad)
            if torch.is_grad_enabled():
                grad_values = _ValueGradient.apply(left, right, ctx.pattern)
            else:
                grad_values = ctx.pattern.gradient(left, right)
        if arranged is not None and torch.is_grad_enabled():
            grad_x = BlockMatrix(ctx.pattern, values, transposed=ctx.transposed).multiply(grad)
        elif arranged is not None:
            grad_x = ctx.csr.multiply(arranged, grad)
        return grad_values, grad_x, None


class _ValueGradient(torch.autograd.Function):
    """``left @ right.T`` on a pattern: the product's derivative, whose own is the product."""

    @staticmethod
    def forward(ctx: Any, left: Tensor, right: Tensor, pattern: BlockPattern) -> Tensor:
        ctx.pattern = pattern
        ctx.save_for_backward(left, right)
        return pattern.gradient(left, right)

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor, Tensor, None]:
        left, right = ctx.saved_tensors
        matrix = BlockMatrix(ctx.pattern, grad)
        return matrix.multiply(right), matrix.T.multiply(left), None
