"""Neural Sheaf Diffusion."""

import functools
from collections.abc import Callable, Sequence
from typing import Any, cast

from torch import nn

from topo_sheaf.core.normalization import Normalization
from topo_sheaf.nn.layers.diffusion import SheafDiffusionLayer
from topo_sheaf.nn.models.base import Init, SheafNetwork
from topo_sheaf.nn.options import Activation, Fixed, Learner, Maps, Orthogonal


def _open_to_other_layers(init: Init) -> Init:
    """Let a subclass with another `layer_type` take the keywords of that layer."""

    def with_other_layers(
        self: SheafNetwork, in_channels: int, hidden_channels: int, out_channels: int,
        n_layers: int = 2, stalk_dim: int = 2, maps: Maps = "orthogonal",
        fixed: Sequence[Fixed] = (), dropout: float = 0.0, input_dropout: float = 0.0,
        encoder_layers: int = 1, *, learner: Learner = "linear", shared_sheaf: bool = False,
        **keywords: Any,
    ) -> None:  # fmt: skip
        sizes = in_channels, hidden_channels, out_channels
        SheafNetwork.__init__(self, *sizes, dropout, input_dropout, encoder_layers)
        self.shared_sheaf = shared_sheaf
        self.add_layers(n_layers, stalk_dim, maps, fixed=fixed, learner=learner, **keywords)

    @functools.wraps(init)
    def either(self: SheafNetwork, *args: Any, **kwargs: Any) -> None:
        is_usual = self.layer_type is SheafDiffusionLayer
        (init if is_usual else with_other_layers)(self, *args, **kwargs)

    return cast(Init, either)


class NSD(SheafNetwork):
    """An encoder, sheaf diffusion layers and a linear read-out, for predictions on nodes.

    Parameters
    ----------
    in_channels : int
        The width of the input.
    hidden_channels : int
        The width of the layers: a multiple of the number of stalk dimensions, if there are any.
    out_channels : int
        The width of the output.
    n_layers : int
        The number of layers.
    stalk_dim : int
        The number of learned stalk dimensions.
    maps : {"orthogonal", "diagonal", "general", "identity"}
        The kind of restriction map. ``"identity"`` learns none, and serves as a control.
    fixed : sequence of {"low_pass", "high_pass"}
        Further stalk dimensions, which diffuse with the graph's own D - A or D + A.
    dropout : float
        The dropout on hidden features.
    input_dropout : float
        The dropout on the input features.
    encoder_layers : {1, 2}
        The number of linear layers in the encoder.
    learner : {"linear", "tied", "mlp"}, torch.nn.Module or callable
        The function that predicts maps from features. Each layer gets its own copy of a module.
    shared_sheaf : bool
        Whether the first layer's sheaf serves all layers, or each learns its own.
    orthogonal : {"householder", "cayley", "matrix_exp"}
        How orthogonal maps are built.
    gate : bool, optional
        Whether to learn a factor in (0, 1) for each edge. By default, orthogonal maps have one.
    normalization : {"augmented", "symmetric", None}
        Scale the Laplacian on both sides by (D + I)^(-1/2), by D^(-1/2), or not at all.
    epsilon : bool
        Whether to learn the weight ε of the skip term, one for each stalk dimension.
    update_func : {"elu", "relu", "leaky_relu", "sigmoid", "tanh", None}
        The activation σ.
    map_dropout : float, optional
        The dropout on the features that the learners see. By default, `dropout`.
    edge_channels : int
        The width of the features on the edges, which the map learners then read from ``cx.x_1``.

    Attributes
    ----------
    layer_type : callable
        The class of the layers. A subclass may name its own `SheafLayer` here. The keywords after
        `shared_sheaf` are then that layer's, with its defaults.

    Examples
    --------
    >>> import torch
    >>> incidence_1 = torch.tensor([[-1.0, 0.0], [1.0, -1.0], [0.0, 1.0]]).to_sparse()
    >>> model = NSD(5, 12, 2, stalk_dim=2, maps="diagonal", fixed=["high_pass"])
    >>> model(torch.randn(3, 5), incidence_1).shape
    torch.Size([3, 2])

    References
    ----------
    .. [1] Bodnar, Di Giovanni, Chamberlain, Liò and Bronstein. Neural sheaf diffusion: a
        topological perspective on heterophily and oversmoothing in GNNs. NeurIPS 2022.
        https://arxiv.org/abs/2202.04579
    """

    layer_type: Callable[..., nn.Module] = SheafDiffusionLayer

    @_open_to_other_layers
    def __init__(
        self,
        in_channels: int,
        hidden_channels: int,
        out_channels: int,
        n_layers: int = 2,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        fixed: Sequence[Fixed] = (),
        dropout: float = 0.0,
        input_dropout: float = 0.0,
        encoder_layers: int = 1,
        *,
        learner: Learner = "linear",
        shared_sheaf: bool = False,
        orthogonal: Orthogonal = "householder",
        gate: bool | None = None,
        normalization: Normalization = "augmented",
        epsilon: bool = True,
        update_func: Activation = "elu",
        map_dropout: float | None = None,
        edge_channels: int = 0,
    ) -> None:
        super().__init__(
            in_channels, hidden_channels, out_channels, dropout, input_dropout, encoder_layers
        )
        self.shared_sheaf = shared_sheaf
        self.add_layers(
            n_layers, stalk_dim, maps, fixed=fixed, learner=learner, orthogonal=orthogonal,
            gate=gate, normalization=normalization, epsilon=epsilon, update_func=update_func,
            map_dropout=map_dropout, edge_channels=edge_channels,
        )  # fmt: skip
