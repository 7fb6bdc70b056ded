"""Devices, seeds and threads, with torch's global state put back afterwards."""

import os
from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np
import torch


def find_device(name: str | torch.device) -> torch.device:
    """Return the device called `name`, or raise if it cannot hold a tensor on this machine.

    Under ``torchrun``, an accelerator without a number is the one that belongs to this process.
    """
    check_supported(name)
    try:
        if "LOCAL_RANK" in os.environ and str(name) != "cpu" and torch.device(name).index is None:
            name = f"{name}:{os.environ['LOCAL_RANK']}"
        probe = torch.zeros(1, device=name)
        probe.item()
    except (RuntimeError, AssertionError, ImportError) as error:
        reason = str(error).splitlines()[0].split(". ")[0]
        raise ValueError(f"Cannot train on device {name!r} ({reason}). Try 'cpu'.") from error
    return probe.device


def check_supported(device: str | torch.device) -> None:
    """Refuse Apple's GPU at once, where every model would fail later."""
    if str(device).partition(":")[0] == "mps":
        raise ValueError(
            "The device 'mps' is not supported, as it has neither sparse CSR products nor "
            "float64. Use 'cpu'."
        )


def generator_states(device: torch.device) -> list[torch.Tensor]:
    """Return the states of the random generators that training on `device` draws from."""
    others = [] if device.type == "cpu" else [torch.get_device_module(device).get_rng_state(device)]
    return [torch.get_rng_state(), *others]


def set_generator_states(states: Sequence[torch.Tensor], device: torch.device) -> None:
    """Undo `generator_states`. A state saved on the CPU leaves an accelerator's as it is."""
    torch.set_rng_state(states[0])
    if device.type != "cpu" and states[1:]:
        torch.get_device_module(device).set_rng_state(states[1], device)


def derive_seed(*keys: int) -> int:
    """Mix whole numbers into a seed, so that (0, 1) and (1, 0) give unrelated streams."""
    return int(np.random.SeedSequence(keys).generate_state(1)[0])


@contextmanager
def seeded(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the generators of the CPU and of `device` for the length of the block."""
    on_cpu = device.type == "cpu"
    devices = [] if on_cpu else range(torch.get_device_module(device).device_count())
    with torch.random.fork_rng(devices, device_type=device.type):
        (torch.default_generator if on_cpu else torch).manual_seed(seed)
        yield


@contextmanager
def threads(count: int) -> Iterator[None]:
    """Let torch use `count` threads for the length of the block."""
    before = torch.get_num_threads()
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(before)
