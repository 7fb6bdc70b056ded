"""The processes that ``torchrun`` starts. Any other process has rank 0 and world size 1."""

import atexit
import os
from typing import TypeVar

import torch
import torch.distributed as dist
from torch import Tensor

T = TypeVar("T")


def _has_group() -> bool:
    return dist.is_available() and dist.is_initialized()


def _is_launched() -> bool:
    return {"RANK", "WORLD_SIZE", "MASTER_ADDR"} <= os.environ.keys()


def process_rank() -> int:
    """Return this process's number, from 0."""
    if _has_group():
        return dist.get_rank()
    return int(os.environ["RANK"]) if _is_launched() else 0


def world_size() -> int:
    """Return the number of processes."""
    if _has_group():
        return dist.get_world_size()
    return int(os.environ["WORLD_SIZE"]) if _is_launched() else 1


def join(device: torch.device, subgraphs: int) -> None:
    """Connect to the other processes, unless there are none or the caller has done so."""
    if (count := world_size()) > subgraphs:
        raise ValueError(
            f"{count} processes cannot share {subgraphs} subgraphs a step: "
            f"set subgraphs to {count} or a multiple of it."
        )
    if _has_group() or count == 1:
        return
    if device.type != "cpu":
        torch.accelerator.set_device_index(device)
    dist.init_process_group(dist.get_default_backend_for_device(device))
    atexit.register(_leave)


def _leave() -> None:
    if _has_group():
        dist.destroy_process_group()


def from_first(value: T) -> T:
    """Return the first process's `value`, in every process that has joined."""
    box = [value]
    if _has_group():
        dist.broadcast_object_list(box)
    return box[0]


def copy_first(tensor: Tensor) -> Tensor:
    """Overwrite `tensor` with the first process's."""
    if _has_group():
        dist.broadcast(tensor, 0)
    return tensor


def add_all(tensor: Tensor) -> Tensor:
    """Overwrite `tensor` with its sum over the processes."""
    if _has_group():
        dist.all_reduce(tensor)
    return tensor
