"""Solving dX/dt = f(X) with torchdiffeq, within a cap on steps."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, get_args

import torch
from torch import Tensor
from torch.utils.checkpoint import checkpoint

from topo_sheaf._checks import check_count, check_option, check_real

Method = Literal["euler", "midpoint", "rk4", "adaptive_heun", "bosh3", "dopri5", "dopri8"]
FIXED_STEP, ADAPTIVE = get_args(Method)[:3], get_args(Method)[3:]

Field = Callable[[Tensor], Tensor]


@dataclass(frozen=True)
class Solver:
    """A Runge-Kutta method and its settings, which `ContinuousDiffusionLayer` describes.

    Examples
    --------
    >>> Solver("euler", step_size=0.5).integrate(torch.neg, torch.ones(1), time=1.0)
    tensor([0.2500])
    """

    method: Method = "dopri5"
    step_size: float = 0.5
    rtol: float = 1e-3
    atol: float = 1e-4
    adjoint: bool = False
    max_steps: int = 1000

    def __post_init__(self) -> None:
        check_option("solver", self.method, FIXED_STEP + ADAPTIVE)
        check_real("step_size", self.step_size)
        check_real("rtol", self.rtol, zero=True)
        check_real("atol", self.atol)
        check_option("adjoint", self.adjoint, (True, False))
        check_count("max_steps", self.max_steps)
        if self.method in FIXED_STEP and (self.rtol, self.atol) != (Solver.rtol, Solver.atol):
            raise ValueError(
                f"The solver {self.method!r} takes fixed steps, so rtol and atol would have no "
                "effect: set step_size instead, or choose an adaptive solver, such as 'dopri5'."
            )

    def integrate(self, field: Field, x: Tensor, time: float) -> Tensor:
        """Follow `field` from `x` for a length of `time`. It must be a function of `x` alone."""
        check_real("time", time, zero=True)
        if time == 0 or not x.numel():
            return x.clone()
        adjoint = self.adjoint and torch.is_grad_enabled()
        if adjoint:
            field(x)  # Fill its caches now: a step must do the same work when it is replayed.

        if self.method in FIXED_STEP:
            sizes = self._equal_steps(time)
        elif adjoint:
            with torch.no_grad():
                _, sizes = self._adapt(field, x, time)
        else:
            return self._adapt(field, x, time)[0]

        # The adjoint goes back through the forward steps, each replayed from its stored start.
        # Solving for X backwards, as torchdiffeq.odeint_adjoint does, would be anti-diffusion,
        # which multiplies every error by up to exp(λ t).
        for size in sizes:
            if adjoint:
                x = checkpoint(self._step, field, x, size, use_reentrant=False)
            else:
                x = self._step(field, x, size)
        return x

    def _equal_steps(self, time: float) -> list[float]:
        ratio = time / self.step_size * (1 - 1e-12)  # 2.1 / 0.3 is 7 steps, despite rounding.
        if ratio > self.max_steps:
            raise ValueError(
                f"time={time:g} with step_size={self.step_size:g} takes more than "
                f"max_steps={self.max_steps} steps: raise step_size or max_steps, or shorten time."
            )
        count = math.ceil(ratio)
        return [time / count] * count

    def _step(self, field: Field, x: Tensor, size: float) -> Tensor:
        """Take exactly one step."""
        accept = {"first_step": size, "norm": lambda error: error.new_zeros(())}
        options = accept if self.method in ADAPTIVE else {}
        return self._odeint(lambda _, state: field(state), x, size, options)

    def _adapt(self, field: Field, x: Tensor, time: float) -> tuple[Tensor, list[float]]:
        """Return the solution, and the sizes of the steps that the error control accepted."""
        watched = _Watched(field, time, self.max_steps)
        options = {"first_step": self.step_size, "step_t": [time], "norm": _worst}
        return self._odeint(watched, x, time, options), watched.sizes

    def _odeint(self, func: Any, x: Tensor, time: float, options: dict[str, Any]) -> Tensor:
        from torchdiffeq import odeint

        span = torch.tensor([0, time], dtype=torch.float64, device=x.device)
        settings = {"method": self.method, "rtol": self.rtol, "atol": self.atol}
        return odeint(func, x, span, options=options, **settings)[1]


def _worst(error: Tensor) -> Tensor:
    """The largest error. A mean would let quiet nodes, or the rest of a batch, hide it."""
    return error.detach().abs().max().nan_to_num(math.inf)


class _Watched:
    """A field with torchdiffeq's callbacks, which count and check an adaptive solver's steps."""

    def __init__(self, field: Field, time: float, max_steps: int) -> None:
        self.field, self.time, self.max_steps = field, time, max_steps
        self.tried = 0
        self.sizes: list[float] = []

    def __call__(self, _: Tensor, x: Tensor) -> Tensor:
        return self.field(x)

    def callback_step(self, start: Tensor, x: Tensor, size: Tensor) -> None:
        if start + size <= start or size < 1e-20 * self.time or not x.isfinite().all():
            raise FloatingPointError(
                f"The solver cannot get past time {start:.3g} of {self.time:g}: the solution is "
                "not finite, or the tolerance is below rounding error. Check the features and "
                "weights for huge or missing values, shorten time, or raise rtol and atol."
            )
        if self.tried == self.max_steps:
            raise ValueError(
                f"The solver reached time {start:.3g} of {self.time:g} in "
                f"max_steps={self.max_steps} steps: raise rtol, atol or max_steps, or shorten time."
            )
        self.tried += 1

    def callback_accept_step(self, start: Tensor, x: Tensor, size: Tensor) -> None:
        self.sizes.append(float(size))
