"""Neural Sheaf Diffusion in continuous time."""

from collections.abc import Sequence

from topo_sheaf.core.normalization import Normalization
from topo_sheaf.nn.layers.continuous import ContinuousDiffusionLayer
from topo_sheaf.nn.layers.solver import Method, Solver
from topo_sheaf.nn.models.base import SheafNetwork, called_like_nsd
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal


class ContinuousNSD(SheafNetwork):
    """An encoder, continuous sheaf diffusion and a linear read-out, for predictions on nodes.

    It is `NSD` with a `ContinuousDiffusionLayer` for each layer. One is usually enough, since
    `time` takes the place of depth. `sheaves` gives the sheaf at the start of each layer.

    `NSD` and the layer describe the parameters.

    Examples
    --------
    >>> import torch
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> model = ContinuousNSD(5, 12, 2, time=2.0, solver="rk4", evolving=True)
    >>> model(torch.randn(3, 5), incidence_1).shape
    torch.Size([3, 2])

    References
    ----------
    .. [1] Bodnar, Di Giovanni, Chamberlain, Liò and Bronstein. Neural sheaf diffusion: a
        topological perspective on heterophily and oversmoothing in GNNs. NeurIPS 2022.
        https://arxiv.org/abs/2202.04579
    """

    layer_type = ContinuousDiffusionLayer

    @called_like_nsd
    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 1,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        fixed: Sequence[Fixed] = (),
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        time: float = 1.0,
        evolving: bool = False,
        solver: Method = Solver.method,
        step_size: float = Solver.step_size,
        rtol: float = Solver.rtol,
        atol: float = Solver.atol,
        adjoint: bool = False,
        max_steps: int = Solver.max_steps,
        learner: Learner = "linear",
        shared_sheaf: bool = False,
        orthogonal: Orthogonal = "householder",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        update_func: Activation = "elu",
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        self.shared_sheaf = shared_sheaf
        self.add_layers(
            n_layers, stalk_dim, maps, fixed=fixed, time=time, evolving=evolving, solver=solver,
            step_size=step_size, rtol=rtol, atol=atol, adjoint=adjoint, max_steps=max_steps,
            learner=learner, orthogonal=orthogonal, gate=gate, normalization=normalization,
            update_func=update_func, map_dropout=map_dropout, edge_channels=edge_channels,
        )  # fmt: skip
