"""Adding up deferred values, with a gradient that needs no more memory than the sum does."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from topo_sheaf.linalg.backends.deferred import Deferred, Read, evaluate
from topo_sheaf.linalg.eager import eager


@eager
def sum_of_chunks(values: Deferred, chunks: Sequence[slice], target: Read, size: int) -> Tensor:
    """Add each chunk of `values` to a tensor of `size` entries, where `target` would read it."""
    return _SumOfChunks.apply(values, chunks, target, size, *values.inputs.values())


class _SumOfChunks(torch.autograd.Function):
    """Torch's checkpointing would give every chunk its own gradient on all the cells."""

    @staticmethod
    def forward(
        ctx: Any,
        values: Deferred,
        chunks: Sequence[slice],
        target: Read,
        size: int,
        *inputs: Tensor,
    ) -> Tensor:
        ctx.recipe, ctx.reads = values.recipe, list(values.inputs)
        ctx.chunks, ctx.target = chunks, target
        ctx.save_for_backward(*inputs)
        shape = list(values.shape)
        shape[target.dim] = size
        total = values.example.new_zeros(shape)
        for chunk in chunks:
            target.add(total, values.compute(chunk), chunk)
        return total

    @staticmethod
    def backward(ctx: Any, grad: Tensor) -> tuple[Tensor | None, ...]:
        inputs = dict(zip(ctx.reads, ctx.saved_tensors, strict=True))
        needed = [read for read, flag in zip(inputs, ctx.needs_input_grad[4:], strict=True) if flag]
        totals = {read: torch.zeros_like(inputs[read]) for read in needed}
        again = torch.is_grad_enabled()  # Whether this gradient will be differentiated in turn.
        for chunk in ctx.chunks:
            parts = {read: read.part(whole, chunk) for read, whole in inputs.items()}
            for read in needed:
                part = parts[read]
                parts[read] = part.view_as(part) if again else part.detach().requires_grad_()
            with torch.enable_grad():
                result = evaluate(ctx.recipe, parts)
            if not result.requires_grad:
                break
            shares = torch.autograd.grad(
                result,
                [parts[read] for read in needed],
                ctx.target.part(grad, chunk),
                create_graph=again,
                materialize_grads=True,
            )
            for read, share in zip(needed, shares, strict=True):
                read.add(totals[read], share, chunk)
        return None, None, None, None, *map(totals.get, inputs)
