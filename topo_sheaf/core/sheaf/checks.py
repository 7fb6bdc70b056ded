"""Checks of the arguments that `Sheaf` and its methods are given."""

from __future__ import annotations

from collections.abc import Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import torch
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.sheaf.labelled_maps import describe

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


def top_rank(cx: Complex) -> int:
    """Return the highest rank of a sheaf on all of `cx`: at least 1, even if it has no edges."""
    check_complex(cx)
    return max(cx.max_rank, 1)


def float_dtype(dtype: torch.dtype | None) -> torch.dtype:
    """Return `dtype`, which must be a floating-point one, or torch's default for None."""
    if dtype is None:
        return torch.get_default_dtype()
    if not (isinstance(dtype, torch.dtype) and dtype.is_floating_point):
        raise TypeError(f"Maps need a floating-point dtype like torch.float32, but got {dtype!r}.")
    return dtype


def as_stalk_dims(cx: Complex, stalk_dim: int | Sequence[int]) -> list[int]:
    """Return a stalk dimension for each rank, given one for all or a list of them."""
    ranks = top_rank(cx) + 1
    dims: Any = [stalk_dim] * ranks if np.ndim(stalk_dim) == 0 else np.asarray(stalk_dim).tolist()
    if not 2 <= len(dims) <= ranks:
        raise ValueError(
            f"Got stalk_dim={stalk_dim}, but expected one number, or one for each rank from "
            f"the nodes up: at least 2 and, on this complex, at most {ranks}."
        )
    for dim in dims:
        check_count("stalk_dim", dim)
    return dims


def as_stacks(name: str, stacks: Any, cx: Complex) -> tuple[Tensor, ...]:
    """Return one stack of matrices for each rank, all of one dtype and on the device of `cx`."""
    if isinstance(stacks, Mapping) or not isinstance(stacks, Iterable):
        raise TypeError(
            f"{name} must be a list with one tensor for each rank, but got "
            f"{type(stacks).__name__}. For maps named by their cells, use Sheaf.from_maps."
        )
    stacks = (stacks,) if isinstance(stacks, Tensor) else tuple(stacks)
    if not stacks:
        raise ValueError(f"{name} is empty: give one tensor for each rank, from the nodes up.")
    for rank, stack in enumerate(stacks):
        if not isinstance(stack, Tensor) or not stack.is_floating_point():
            raise TypeError(
                f"{name}[{rank}] must be a floating-point tensor, but got "
                f"{stack.dtype if isinstance(stack, Tensor) else type(stack).__name__}: "
                "convert it with torch.as_tensor(..., dtype=torch.float32)."
            )
        if stack.ndim != 3 or stack.layout != torch.strided:
            raise ValueError(
                f"{name}[{rank}] has shape {tuple(stack.shape)}, but expected a dense stack of "
                "matrices, with three axes. For diagonal ones, use torch.diag_embed."
            )
        if (stack.dtype, stack.device) != (stacks[0].dtype, cx.device):
            raise ValueError(
                f"{name}[{rank}] is {stack.dtype} on {stack.device}, but expected "
                f"{stacks[0].dtype}, like {name}[0], on {cx.device}, like the complex: use .to()."
            )
    return stacks


def check_stack(cx: Complex, rank: int, stack: Tensor, face_dim: int) -> None:
    """Raise unless `stack` holds a finite map into each cell of `rank` from each of its faces."""
    count = len(cx.incidence(rank).faces)
    if len(stack) != count:
        raise ValueError(
            f"maps[{rank - 1}] holds {len(stack)} maps, but expected {count}: one for each face "
            f"of each of the {cx.shape[rank]} cells of rank {rank}."
        )
    if stack.shape[2] != face_dim:
        raise ValueError(
            f"The maps into rank {rank} have {stack.shape[2]} columns, but those into rank "
            f"{rank - 1} have {face_dim} rows. Both are the stalk dimension of rank {rank - 1}."
        )
    # The sum is the quick test, but it may also overflow.
    if not stack.detach().sum().isfinite() and len(bad := (~stack.isfinite()).nonzero()):
        raise ValueError(
            f"{describe(cx, rank, int(bad[0, 0]))} holds NaN or infinity: maps must be finite."
        )


def check_rank(sheaf: Sheaf, rank: int) -> None:
    """Raise unless the sheaf has stalks on `rank`."""
    check_count("rank", rank, least=0)
    if rank > sheaf.max_rank:
        raise ValueError(
            f"Got rank {rank}, but this sheaf has stalks on ranks 0 to {sheaf.max_rank} only."
        )


def dense_signal(x: Tensor) -> Tensor:
    """Return a signal as a dense tensor, or raise if it is no tensor."""
    if not isinstance(x, Tensor):
        raise TypeError(
            f"x must be a torch.Tensor, but got {type(x).__name__}: use torch.as_tensor."
        )
    return x.to_dense()
