"""The layer of Neural Sheaf Diffusion."""

from collections.abc import Sequence

from topo_sheaf.core.normalization import Normalization
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.updates import DiffusionUpdate
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal


class SheafDiffusionLayer(DiffusionUpdate, SheafLayer):
    r"""One step of diffusion along a sheaf that is learned from the features.

    .. math::
        X \leftarrow (1 + \tanh \varepsilon) X - \sigma(\Delta_F (I \otimes W_1) X W_2)

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    epsilon : bool
        Whether to learn the weight ε of the skip term, one for each stalk dimension.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    >>> import torch
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> layer = SheafDiffusionLayer(8, stalk_dim=2, maps="orthogonal")
    >>> layer(torch.randn(3, 8), incidence_1).shape
    torch.Size([3, 8])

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
        epsilon: bool = True,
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
        self.add_weights(update_func, epsilon)
