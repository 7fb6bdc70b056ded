"""The layer of a Sheaf Convolutional Network."""

from collections.abc import Sequence

from torch import Tensor

from topo_sheaf.core.normalization import Normalization
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.layers.base import SheafLayer
from topo_sheaf.nn.layers.updates import DiffusionUpdate
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal


class SheafConvLayer(DiffusionUpdate, SheafLayer):
    r"""Graph convolution along a sheaf. With identity maps and ``stalk_dim=1`` it is a GCN layer.

    .. math::
        Y = \sigma((I - \Delta_F) (I \otimes W_1) X W_2)

    The sheaf is learned, unless the call gives one as ``sheaf=``. A layer that is always given
    one should have ``maps="identity"``, which leaves out the learner.

    The parameters that are not listed here are those of `SheafLayer`.

    Parameters
    ----------
    out_channels : int, optional
        The width of the output, if it differs from `channels`.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.

    Examples
    --------
    >>> import networkx as nx, torch
    >>> import topo_sheaf as ts
    >>> cx = ts.lift(nx.path_graph(3))
    >>> layer = SheafConvLayer(8, stalk_dim=2, maps="identity", out_channels=4)
    >>> sheaf = ts.Sheaf.constant(cx, stalk_dim=2)
    >>> layer(torch.randn(3, 8), cx, sheaf=sheaf).shape
    torch.Size([3, 4])

    References
    ----------
    .. [1] Hansen and Gebhart. Sheaf neural networks. 2020. https://arxiv.org/abs/2012.06333
    .. [2] Bodnar et al. Neural sheaf diffusion. NeurIPS 2022. https://arxiv.org/abs/2202.04579
    """

    def __init__(
        self,
        channels: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        out_channels: int | None = None,
        update_func: Activation = "relu",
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
        self.out_channels = channels if out_channels is None else out_channels
        f_out = self.map_type.features_per_dim("out_channels", self.out_channels, len(self.fixed))
        self.add_weights(update_func, out_features=f_out)

    def update(self, x_0: Tensor, laplacian: Operator) -> Tensor:
        """Convolve."""
        z = self.mixed(x_0)
        return ACTIVATIONS[self.update_func](z - laplacian @ z)
