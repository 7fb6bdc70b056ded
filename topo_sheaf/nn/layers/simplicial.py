"""Sheaf diffusion on every rank of a complex at once."""

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count, check_option
from topo_sheaf.core.chain_complex import ChainComplex
from topo_sheaf.core.commutativity import defect
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.linalg.operator import Operator, block_diagonal
from topo_sheaf.nn._inputs import (
    check_features,
    dense,
)
from topo_sheaf.nn.activations import ACTIVATIONS
from topo_sheaf.nn.dropout import check_probability, dropout
from topo_sheaf.nn.layers.updates import mix, reset_mixing, skip_term
from topo_sheaf.nn.learners.complexes import ComplexLearner, LearnedSheaf
from topo_sheaf.nn.learners.map_types import MapType
from topo_sheaf.nn.options import Activation, Maps, Orthogonal
from topo_sheaf.nn.ranks import ByRank, Cells, check_keys, checked_chain, key, on_ranks

if TYPE_CHECKING:
    from topo_sheaf.core.sheaf import Sheaf


class SimplicialSheafLayer(nn.Module):
    r"""One step of diffusion on every rank of a simplicial or cell complex, along a learned sheaf.

    .. math::
        X_k \leftarrow (1 + \tanh \varepsilon) X_k - \sigma(N_{k-1} N_{k-1}^T Z_k
        + N_k^T N_k Z_k + N_{k-1} Z_{k-1} + N_k^T Z_{k+1})

    N_k = δ_k (D_k + I)^(-1/2) is the normalised coboundary, and Z_k = (I ⊗ W1) X_k W2, with one
    W1 for each rank and one W2 for each term. The factors are applied one by one, so memory is
    linear in the number of incidences. The call is that of TopoModelX's ``SCCNLayer``.

    With signed incidences, features above rank 0 are flows: reversing a cell negates its row, in
    the input and in the output. With unsigned ones, features describe their cells.

    Parameters
    ----------
    channels : int
        The width of the features on every rank: a multiple of `stalk_dim`.
    max_rank : int
        The highest rank whose incidence matrix is read.
    stalk_dim : int
        The dimension of the stalks.
    maps : {"orthogonal", "diagonal", "general", "identity"}
        The kind of restriction map. ``"identity"`` learns none, and serves as a control.
    flat : bool
        Whether to make the maps between ranks commute exactly. They are then G_cell G_face^-1,
        with a frame G for each cell. Otherwise each is learned freely: add `penalty` to the loss.
    ranks : iterable of int, optional
        The ranks that have features; by default all. ``[1]`` diffuses edge flows alone.
    signed : bool
        Whether to read the signs of the incidence matrices, if they have any.
    defect_weight : float
        The penalty on maps that do not commute, if they are not flat.
    orthogonal : {"householder", "cayley", "matrix_exp"}
        How orthogonal matrices are built.
    update_func : {"tanh", None, "elu", "relu", "leaky_relu", "sigmoid"}
        The activation σ. Only the first two are odd, as flows need.
    dropout : float
        The dropout on the features that diffuse.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> cx = ts.lift(nx.complete_graph(4))
    >>> features = {f"rank_{k}": torch.randn(n, 8) for k, n in enumerate(cx.shape)}
    >>> SimplicialSheafLayer(8, max_rank=2)(features, cx)["rank_2"].shape
    torch.Size([4, 8])
    >>> flows = SimplicialSheafLayer(8, max_rank=2, ranks=[1])
    >>> list(flows({"rank_1": torch.randn(6, 8)}, cx))
    ['rank_1']

    References
    ----------
    .. [1] Hansen and Ghrist. Toward a spectral theory of cellular sheaves. Journal of Applied and
        Computational Topology, 2019. https://arxiv.org/abs/1808.01513
    .. [2] Yang, Sala and Bogdan. Efficient representation learning for higher-order data with
        simplicial complexes. LoG 2022. https://proceedings.mlr.press/v198/yang22a.html
    """

    def __init__(
        self,
        channels: int,
        max_rank: int,
        stalk_dim: int = 2,
        maps: Maps = "orthogonal",
        *,
        flat: bool = True,
        ranks: Iterable[int] | None = None,
        signed: bool = True,
        defect_weight: float = 0.1,
        orthogonal: Orthogonal = "householder",
        update_func: Activation = "tanh",
        dropout: float = 0.0,
    ) -> None:
        super().__init__()
        map_type = MapType(maps, stalk_dim, orthogonal)
        self.ranks = checked_ranks(ranks, max_rank)
        f = map_type.features_per_dim("channels", channels)
        check_option("flat", flat, (True, False))
        check_option("signed", signed, (True, False))
        check_option("update_func", update_func, ACTIVATIONS)
        check_probability("dropout", dropout)
        if not 0 <= defect_weight < torch.inf:
            raise ValueError(f"defect_weight must be finite and not negative: got {defect_weight}.")
        self.channels, self.max_rank, self.stalk_dim = channels, max_rank, stalk_dim
        self.signed, self.defect_weight = signed, defect_weight
        self.update_func, self.dropout = update_func, dropout
        self.learner = ComplexLearner(channels, map_type, self.ranks, max_rank, flat, signed)
        self.w1 = nn.ParameterDict({key(k): torch.empty(stalk_dim, stalk_dim) for k in self.ranks})
        self.eps = nn.ParameterDict({key(k): torch.empty(stalk_dim, 1) for k in self.ranks})
        # Each W2 is named by the ranks that its term passes through.
        self.w2 = nn.ParameterDict()
        for k in self.ranks:
            for other in (k - 1, k + 1):
                if 0 <= other <= max_rank:
                    self.w2[f"{k}_{other}_{k}"] = torch.empty(f, f)
                if other in self.ranks:
                    self.w2[f"{other}_{k}"] = torch.empty(f, f)
        self._last: LearnedSheaf | None = None
        self.reset_parameters()

    def reset_parameters(self) -> None:
        """Start again: new map learners, W1 = I, ε = 0 and small multiples of orthogonal W2."""
        self.learner.reset_parameters()
        for eps in self.eps.values():
            nn.init.zeros_(eps)
        for route, w2 in self.w2.items():
            rank = int(route.rpartition("_")[2])
            reset_mixing(self.w1[key(rank)], w2)
            with torch.no_grad():
                w2 /= 2 * rank + 3  # The norm of the up and down terms together is about this.

    def forward(
        self, features: ByRank | Tensor, incidences: Cells, adjacencies: ByRank | None = None
    ) -> Any:
        """Update the features on each of the layer's ranks.

        Parameters
        ----------
        features : dict of torch.Tensor, shape = (n_cells, channels)
            The features of rank k, under ``"rank_k"``. Other ranks pass through unchanged. Beside a
            complex, one tensor will do: that of the only rank, or that of the nodes, which
            `lift_features` lifts to the others.
        incidences : Complex, or dict of torch.Tensor of shape (n_faces, n_cells)
            The complex, or its matrices ``"rank_1"`` up to `max_rank`, sparse or dense. Only their
            signs are read.
        adjacencies : dict of torch.Tensor, optional
            ``"rank_0"`` weights the edges, as in `SheafLayer`. The other ranks are not read.

        Returns
        -------
        dict of torch.Tensor
            The new features. For one tensor, only that of the same rank.
        """
        if isinstance(features, Tensor) and isinstance(incidences, Complex):
            features = on_ranks(features, incidences, self.ranks, self.signed)
            return self.forward(features, incidences, adjacencies)[key(self.ranks[0])]
        xs, chain = self._checked(features, incidences, adjacencies)
        sheaf = self.learner(xs, chain)
        self._last = None if self.learner.flat else sheaf
        zs: dict[int, Tensor] = {}
        messages: dict[int, Tensor] = {}
        result = dict(features)  # type: ignore[arg-type]
        # Going down the ranks, and finishing each at once, keeps few tensors alive together.
        for k in range(self.max_rank, -2, -1):
            if k in xs:
                zs[k] = self._enter(k, xs[k], sheaf)
            if 0 <= k < self.max_rank and zs:
                self._exchange(k, sheaf.coboundary(k, self.signed), zs, messages)
            if k + 1 in xs:
                del zs[k + 1]
                result[key(k + 1)] = self._leave(k + 1, xs[k + 1], messages.pop(k + 1), sheaf)
        return result

    def _checked(
        self, features: Any, incidences: Cells, adjacencies: ByRank | None
    ) -> tuple[dict[int, Tensor], ChainComplex]:
        hint = "lift_features makes them from x_0, and ranks= builds a layer for fewer"
        check_keys("features", features, self.ranks, hint)
        xs = {}
        for k in self.ranks:
            x, name = features[key(k)], f"features[{key(k)!r}]"
            xs[k] = dense(check_features(x, self.channels, self.w1[key(k)], name))
        return xs, checked_chain(xs, incidences, adjacencies, self.max_rank)

    def _enter(self, rank: int, x: Tensor, sheaf: LearnedSheaf) -> Tensor:
        """Apply W1 and, where the sheaf's operators expect it, each cell's inverse frame."""
        x, w1 = dropout(x, self.dropout, self.training), self.w1[key(rank)]
        if (frame := sheaf.rotation(rank)) is None:
            f = self.channels // self.stalk_dim
            return mix(x, w1, torch.eye(f, dtype=x.dtype, device=x.device))
        both = (w1.T.to(frame.dtype) @ frame.flatten(1)).view(frame.shape)
        return _at_cells(sheaf.chain, rank, both).T @ x

    def _leave(self, rank: int, x: Tensor, message: Tensor, sheaf: LearnedSheaf) -> Tensor:
        """Apply each cell's frame to its message, and take the step."""
        if (frame := sheaf.rotation(rank)) is not None:
            message = _at_cells(sheaf.chain, rank, frame) @ message
        message = ACTIVATIONS[self.update_func](message)
        return skip_term(x, self.eps[key(rank)]).sub_(message)

    def _exchange(
        self, low: int, up: Operator, zs: dict[int, Tensor], messages: dict[int, Tensor]
    ) -> None:
        """Add the four terms that use the coboundary `up`, from rank `low`, to `messages`.

        Every W2 acts on the lower rank, so the top one, often the largest, sees no dense product.
        """
        high, down = low + 1, up.T
        fallen = down @ zs[high] if high in zs else None
        if low in zs:
            around = down @ (up @ self._mixed((zs[low], f"{low}_{high}_{low}")))
            messages[low] = self._mixed((fallen, f"{high}_{low}"), onto=around)
        if high in zs:
            terms = (fallen, f"{high}_{low}_{high}"), (zs.get(low), f"{low}_{high}")
            risen = up @ self._mixed(*terms)
            messages[high] = messages[high] + risen if high in messages else risen

    def _mixed(self, *terms: tuple[Tensor | None, str], onto: Any = None) -> Tensor:
        """Add up z W2 for each z that is there, with the W2 of its route."""
        for z, route in terms:
            if z is not None:
                w2 = self.w2[route]
                rows = z.reshape(-1, len(w2))
                total = rows @ w2 if onto is None else onto.reshape(rows.shape).addmm(rows, w2)
                onto = total.view(z.shape)
        return onto

    def penalty(self) -> Tensor:
        """Return `defect_weight` times the commutativity defect of the latest call's maps.

        It is 0 for flat maps. `fit` adds it to the loss.
        """
        if self._last is None or not self.defect_weight:
            return self.w1[key(self.ranks[0])].new_zeros(())
        return self.defect_weight * defect(self._last.all_maps())

    def sheaf(self, features: ByRank | Tensor, cx: Complex) -> "Sheaf":
        """Return the sheaf that the layer learns from `features`, on ranks 0 to `max_rank`.

        Its coboundaries, with ``normalization="augmented"``, are the layer's N_k.
        """
        from topo_sheaf.core.sheaf import Sheaf

        check_complex(cx)
        if isinstance(features, Tensor):
            features = on_ranks(features, cx, self.ranks, self.signed)
        ranks = self.learner(*self._checked(features, cx, None)).all_maps()
        stacks = [maps.matrices(self.stalk_dim) for maps in ranks]
        return Sheaf(cx.to(stacks[0].device), stacks)

    def extra_repr(self) -> str:
        """Give the sizes and the kind of map."""
        return (
            f"{self.channels}, max_rank={self.max_rank}, stalk_dim={self.stalk_dim}, "
            f"maps={self.learner.map_type.maps!r}, flat={self.learner.flat}, ranks={self.ranks}"
        )

    def __getstate__(self) -> dict[str, Any]:
        """Leave the latest maps, and their autograd graph, out of copies and pickles."""
        return super().__getstate__() | {"_last": None}


def _at_cells(chain: ChainComplex, rank: int, matrices: Tensor) -> Operator:
    """Return the operator that applies one of ``(d, d, n_cells)`` `matrices` at each cell."""
    return block_diagonal(chain.incidences[max(rank - 1, 0)].patterns, matrices)


def checked_ranks(ranks: Iterable[int] | None, max_rank: int) -> tuple[int, ...]:
    """Return the ranks that have features, in order: by default, all up to `max_rank`."""
    check_count("max_rank", max_rank)
    if ranks is None:
        return tuple(range(max_rank + 1))
    chosen = tuple(ranks) if isinstance(ranks, Iterable) else ()
    if not chosen or not set(chosen) <= set(range(max_rank + 1)):
        raise ValueError(f"ranks must list ranks from 0 to {max_rank}, as [1] does: got {ranks!r}.")
    return tuple(sorted(set(map(int, chosen))))
