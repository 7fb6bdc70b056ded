"""Sheaf diffusion in continuous time."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor

from topo_sheaf._checks import check_option, check_real
from topo_sheaf.core.graph import Graph
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn._inputs import (
    Edges,
)
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.solver import Field, Method, Solver
from topo_sheaf.nn.layers.updates import DiffusionUpdate
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class ContinuousDiffusionLayer(DiffusionUpdate, SheafLayer):
    r"""Diffusion along a learned sheaf for a length of time.

    .. math::
        \dot X(t) = -\sigma(\Delta_{F(t)} (I \otimes W_1) X(t) W_2)

    One Euler step of size 1 is `SheafDiffusionLayer` with ``epsilon=False``, whose weights this
    layer can load. Dropout draws its masks once a call, so every step solves the same equation.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    time : float
        How long to diffuse.
    evolving : bool
        Whether the sheaf follows X(t), or stays the one learned from X(0).
    solver : {"dopri5", "dopri8", "bosh3", "adaptive_heun", "rk4", "midpoint", "euler"}
        The ODE solver, from torchdiffeq. The first four adapt their steps, and the others do not.
    step_size : float
        The longest of a fixed-step solver's equal steps, or the first that an adaptive one tries.
    rtol : float
        An adaptive solver's relative tolerance. It keeps each step's error in every entry x below
        ``atol + rtol * |x|``. The other solvers refuse any but the default tolerances.
    atol : float
        An adaptive solver's absolute tolerance.
    adjoint : bool
        Store only X at each step, and find gradients by the discrete adjoint method. They are
        the same gradients, in less memory and more time.
    max_steps : int
        Raise a ValueError rather than take more steps. Rejected steps count.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    The heat equation on one edge:

    >>> layer = ContinuousDiffusionLayer(1, 1, "identity", time=20.0, update_func=None)
    >>> _ = torch.nn.init.ones_(layer.w2)
    >>> x_0, incidence_1 = torch.tensor([[4.0], [0.0]]), torch.tensor([[-1.0], [1.0]])
    >>> layer(x_0, incidence_1).detach().round(decimals=2)
    tensor([[2.],
            [2.]])

    References
    ----------
    .. [1] Bodnar, Di Giovanni, Chamberlain, Liò and Bronstein. Neural sheaf diffusion: a
        topological perspective on heterophily and oversmoothing in GNNs. NeurIPS 2022.
        https://arxiv.org/abs/2202.04579
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        time: float = 1.0,
        evolving: bool = False,
        solver: Method = Solver.method,
        step_size: float = Solver.step_size,
        rtol: float = Solver.rtol,
        atol: float = Solver.atol,
        adjoint: bool = False,
        max_steps: int = Solver.max_steps,
        update_func: Activation = "elu",
        fixed: Sequence[Fixed] = (),
        orthogonal: Orthogonal = "householder",
        learner: Learner = "linear",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        dropout: float = 0.0,
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            channels, stalk_dim, maps, fixed=fixed, orthogonal=orthogonal, learner=learner,
            gate=gate, normalization=normalization, dropout=dropout, map_dropout=map_dropout,
            edge_channels=edge_channels,
        )  # fmt: skip
        self.add_weights(update_func)
        check_real("time", time, zero=True)
        check_option("evolving", evolving, (True, False))
        self.time, self.evolving = time, evolving
        self.solver = Solver(solver, step_size, rtol, atol, adjoint, max_steps)

    def forward(
        self,
        x_0: Tensor,
        incidence_1: Edges,
        adjacency_0: Tensor | None = None,
        *,
        sheaf: "Sheaf | Operator | None" = None,
    ) -> Tensor:
        """Return X at the layer's `time`. The arguments are those of `SheafLayer.forward`."""
        if not self.evolving:
            return super().forward(x_0, incidence_1, adjacency_0, sheaf=sheaf)
        if sheaf is not None:
            raise ValueError("A sheaf that is given or shared cannot evolve: set evolving=False.")
        x_0, graph = self.checked(x_0, incidence_1, adjacency_0)
        return self.solver.integrate(self._field(graph, x_0.device), x_0, self.time)

    def update(self, x_0: Tensor, laplacian: Operator) -> Tensor:
        """Diffuse with one Laplacian throughout."""
        return self.solver.integrate(self._field(laplacian, x_0.device), x_0, self.time)

    def trajectory(
        self,
        x_0: Tensor,
        incidence_1: Edges,
        adjacency_0: Tensor | None = None,
        *,
        times: Iterable[float],
    ) -> Tensor:
        """Return X at each of `times`, with the shape ``(n_times, n_nodes, channels)``.

        The times ascend from 0 or later. Each interval is one solve, with its own `max_steps`.
        """
        times = [float(time) for time in times]
        lengths = [stop - start for start, stop in pairwise([0.0, *times])]
        if not lengths or min(lengths) < 0:
            raise ValueError(f"times must ascend from 0 or later, but got {times}.")
        x_0, graph = self.checked(x_0, incidence_1, adjacency_0)
        field = self._field(graph if self.evolving else self.operator(x_0, graph), x_0.device)
        states = [x_0]
        for length in lengths:
            states.append(self.solver.integrate(field, states[-1], length))
        return torch.stack(states[1:])

    def _field(self, along: Graph | Operator, device: torch.device) -> Field:
        """Return dX/dt as a function of X, along one Laplacian or a graph's evolving sheaf.

        Every evaluation, the adjoint's included, starts from the present mode and random state.
        That also holds still any dropout inside a user's learner.
        """
        training = self.training
        generator = _generator(device)
        state = generator.get_state()

        def field(x: Tensor) -> Tensor:
            if self.training != training:
                self.train(training)
                try:
                    return field(x)
                finally:
                    self.train(not training)
            generator.set_state(state)
            # Half precision is noise that an adaptive solver would try to resolve.
            with torch.autocast(device.type, enabled=False):
                laplacian = along if isinstance(along, Operator) else self.operator(x, along)
                return -self.flow(x, laplacian)

        return field

    def extra_repr(self) -> str:
        """Give the sizes, the kind of map, the time and the solver."""
        evolving = ", evolving=True" if self.evolving else ""
        return f"{super().extra_repr()}, time={self.time}, solver={self.solver.method!r}{evolving}"


def _generator(device: torch.device) -> torch.Generator:
    """The generator that dropout on `device` draws from."""
    if device.type == "cpu":
        return torch.default_generator
    return torch.get_device_module(device).default_generators[device.index]
