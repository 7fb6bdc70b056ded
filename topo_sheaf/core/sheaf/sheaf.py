"""The class `Sheaf`, whose methods call the functions of this package and of `core.analysis`."""

import os
from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, Self

import torch
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core import analysis
from topo_sheaf.core.complex import Complex, check_complex
from topo_sheaf.core.frames import check_frames, flat_maps, random_maps
from topo_sheaf.core.normalization import Normalization
from topo_sheaf.core.sheaf import attached, checks, labelled_maps, operators, storage
from topo_sheaf.core.sheaf.labelled_maps import Cell, Pair
from topo_sheaf.linalg.operator import Operator

if TYPE_CHECKING:
    from topo_sheaf.core.analysis.signals import HodgeParts


class Sheaf:
    """A complex with a restriction map from every face to each cell that it bounds.

    Its operators are products of the maps, so gradients pass through them. Each is a snapshot,
    which does not follow later changes to the maps. Cohomology, eigenpairs and the like come from
    solvers, which run on the CPU in float64 and raise a RuntimeError rather than guess.

    Parameters
    ----------
    cx : Complex
        The complex. The sheaf lives on its ranks 0 to ``len(maps)``.
    maps : sequence of torch.Tensor
        ``maps[k]`` holds the maps from rank k to rank k + 1, with the shape
        ``(n_incidences, stalk_dims[k + 1], stalk_dims[k])``, in the order of
        ``cx.incidence(k + 1)``: by cell, and then by face. They are kept, not copied, so they may
        be parameters.
    precision : torch.dtype, optional
        The type in which the maps were computed, if it is narrower than their own.

    Attributes
    ----------
    complex : Complex
        The cells that carry stalks.
    stalk_dims : tuple of int
        The dimension of the stalks at each rank.

    Examples
    --------
    >>> import networkx as nx, topo_sheaf as ts
    >>> sheaf = Sheaf(ts.lift(nx.path_graph("ab")), [torch.tensor([[[1.0, 2.0]], [[3.0, 4.0]]])])
    >>> sheaf
    Sheaf(simplicial, shape=(2, 1), stalk_dims=(2, 1), dtype=float32)
    >>> sheaf[("b",), ("a", "b")]
    tensor([[3., 4.]])

    References
    ----------
    .. [1] Hansen and Ghrist. Toward a spectral theory of cellular sheaves. Journal of Applied and
        Computational Topology, 2019. https://arxiv.org/abs/1808.01513
    """

    _precision: torch.dtype | None = None

    def __init__(
        self, cx: Complex, maps: Sequence[Tensor], *, precision: torch.dtype | None = None
    ) -> None:
        check_complex(cx)
        self.maps = checks.as_stacks("maps", maps, cx)
        self.complex = cx if cx.max_rank == len(self.maps) else cx.skeleton(len(self.maps))
        self.stalk_dims = (self.maps[0].shape[2], *(stack.shape[1] for stack in self.maps))
        check_count("stalk_dim", min(self.stalk_dims))
        for rank, stack in enumerate(self.maps, start=1):
            checks.check_stack(self.complex, rank, stack, self.stalk_dims[rank - 1])
        if precision is not None and _eps(checks.float_dtype(precision)) > _eps(self.dtype):
            self._precision = precision

    # Constructors

    @classmethod
    def constant(cls, cx: Complex, stalk_dim: int = 1, *, dtype: torch.dtype | None = None) -> Self:
        """Return the sheaf whose maps are all the identity. Its Laplacians are Hodge's.

        The weight of a hyperedge counts how often it was listed, so its maps are scaled by the
        root of that weight, and the Laplacian is the sum over the groups as they were listed.
        """
        check_count("stalk_dim", stalk_dim)
        ranks = range(1, checks.top_rank(cx) + 1)
        identity = torch.eye(stalk_dim, dtype=checks.float_dtype(dtype), device=cx.device)
        stacks = [identity.repeat(len(cx.incidence(rank).faces), 1, 1) for rank in ranks]
        if not cx.is_oriented and cx.weight_array is not None:
            roots = identity.new_tensor(cx.weight_array**0.5)
            stacks[0] *= roots[cx.incidence(1).cells, None, None]
        return cls(cx, stacks)

    @classmethod
    def random(
        cls,
        cx: Complex,
        stalk_dim: int | Sequence[int] = 2,
        maps: str = "orthogonal",
        *,
        commuting: bool = False,
        seed: int | None = None,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """Draw a sheaf. By default its maps are independent, and do not commute on filled faces.

        Parameters
        ----------
        cx : Complex
            The complex.
        stalk_dim : int or sequence of int
            One dimension for all ranks, or one for each rank from 0 to the sheaf's highest.
        maps : {"orthogonal", "diagonal", "general"}
            Orthogonal maps are uniform, reflections included, and have orthonormal rows or columns
            between unequal stalks. The others have singular values between 1/2 and 2.
        commuting : bool
            Draw one such matrix for each cell instead, and make the maps as `from_frames` does.
        seed : int, optional
            Gives the same sheaf on any device and in any dtype. By default, torch's generator runs.
        dtype : torch.dtype, optional
            By default, torch's.
        """
        dims = checks.as_stalk_dims(cx, stalk_dim)
        if seed is not None:
            check_count("seed", seed, least=0)
        stacks = random_maps(cx, dims, maps, commuting, seed)
        return cls(cx, [stack.to(checks.float_dtype(dtype)).contiguous() for stack in stacks])

    @classmethod
    def from_maps(
        cls,
        cx: Complex,
        maps: Mapping[Pair, Any] | Callable[[Cell, Cell], Any],
        *,
        dtype: torch.dtype | None = None,
    ) -> Self:
        """Build a sheaf from maps named by their face and their cell. Gradients reach them.

        Parameters
        ----------
        cx : Complex
            The complex.
        maps : dict or callable
            ``{(face, cell): matrix}``, with every incidence up to the highest rank among its keys,
            or ``maps(face, cell)``, which is called for every incidence of `cx`. Cells are tuples
            of node labels. A matrix is a tensor, an array, nested lists or a number.
        dtype : torch.dtype, optional
            By default, the widest among the matrices.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> cx = ts.lift(nx.path_graph(2))
        >>> sheaf = Sheaf.from_maps(cx, {((0,), (0, 1)): 2, ((1,), (0, 1)): 3})
        >>> sheaf.coboundary(0).to_dense()
        tensor([[-2.,  3.]])
        """
        top, dtype = checks.top_rank(cx), dtype and checks.float_dtype(dtype)
        matrices = labelled_maps.in_order(cx, maps, top)
        stacks = labelled_maps.stack(cx, matrices, dtype)
        return cls(cx, stacks, precision=labelled_maps.narrowest_dtype(matrices))

    @classmethod
    def from_frames(cls, cx: Complex, frames: Sequence[Tensor]) -> Self:
        """Return the flat sheaf F_{σ≤τ} = G_τ G_σ⁻¹. Gradients reach the frames.

        Its maps commute. It has the constant sheaf's cohomology, and no holonomy.

        Parameters
        ----------
        cx : Complex
            The complex. The sheaf lives on its ranks 0 to ``len(frames) - 1``.
        frames : sequence of torch.Tensor
            For each rank, one invertible G for each cell: ``(n_cells, stalk_dim, stalk_dim)``.
        """
        check_complex(cx)
        frames = checks.as_stacks("frames", frames, cx)
        check_frames(cx, frames)
        return cls(cx, flat_maps(cx, frames))

    @classmethod
    def from_toponetx(cls, source: Any, name: str = "sheaf", **options: Any) -> Self:
        """Read the sheaf that `attach` stored on a TopoNetX complex under `name`.

        `options` go to `lift`: `x`, `y` and `weight` name the attributes to read with it.
        """
        cx, maps, precision = attached.read(source, name, **options)
        return cls(cx, maps, precision=precision)

    # Storage

    def attach(self, target: Any, name: str = "sheaf", *, relabel: bool = False) -> None:
        """Store copies of the maps on the cells of a TopoNetX complex, without their gradients.

        Parameters
        ----------
        target : toponetx.SimplicialComplex or toponetx.CellComplex
            A complex with the same cells up to `max_rank`. Otherwise nothing is changed.
        name : str
            Each cell gets ``{face: map}`` as this attribute, in place of an earlier sheaf's.
        relabel : bool
            Whether `target` calls nodes by their rows, as after ``to_toponetx(relabel=True)``.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> cx = ts.lift(nx.path_graph(2))
        >>> sc = cx.to_toponetx()
        >>> Sheaf.constant(cx).attach(sc)
        >>> sc[0, 1]["sheaf"]
        {(0,): tensor([[1.]]), (1,): tensor([[1.]])}
        """
        cx = Complex(self.complex.structure) if relabel else self.complex
        attached.write(cx, self.maps, self._precision, target, name)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the sheaf and its complex, node data included, to one safetensors file.

        A file already at `path` is replaced only once the new one is whole.
        """
        storage.write(path, self.complex, self.maps, self._precision)

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> Self:
        """Read a sheaf onto the CPU. No code runs; a damaged or newer file raises a ValueError."""
        return storage.read(path, cls)

    # The maps

    @property
    def max_rank(self) -> int:
        """The highest rank that has stalks."""
        return len(self.maps)

    @property
    def dtype(self) -> torch.dtype:
        """The dtype of the maps."""
        return self.maps[0].dtype

    @property
    def precision(self) -> torch.dtype:
        """The type whose rounding errors the maps carry, by which the analysis tells zero.

        It is their dtype, unless they were converted from a narrower one. `to`, `from_maps`, `save`
        and `attach` keep track of that. Float64 maps that all fit float32 exactly count as float32.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> Sheaf.random(ts.lift(nx.cycle_graph(4))).to(torch.float64).precision
        torch.float32
        """
        if self._precision is not None:
            return self._precision
        if self.dtype == torch.float64 and all((maps.float() == maps).all() for maps in self.maps):
            return torch.float32
        return self.dtype

    @property
    def device(self) -> torch.device:
        """Where the maps and the complex are."""
        return self.maps[0].device

    def to(self, *args: Any, **kwargs: Any) -> Self:
        """Return the sheaf on another device or in another dtype, as `torch.Tensor.to` does."""
        maps = [stack.to(*args, **kwargs) for stack in self.maps]
        checks.float_dtype(maps[0].dtype)
        cx = self.complex.to(maps[0].device)
        return type(self)(cx, maps, precision=self._precision or self.dtype)

    def detach(self) -> Self:
        """Return the sheaf with the same maps, cut off from their autograd graph."""
        maps = [stack.detach() for stack in self.maps]
        return type(self)(self.complex, maps, precision=self._precision)

    def __getitem__(self, key: Pair) -> Tensor:
        """Return a view of the map from a face to a cell, each a tuple of node labels."""
        rank, position = labelled_maps.find(self.complex, key)
        return self.maps[rank - 1][position]

    def items(self) -> Iterator[tuple[Pair, Tensor]]:
        """Yield ``((face, cell), map)`` for every incidence, in the order of `maps`."""
        for rank, stack in enumerate(self.maps, start=1):
            yield from zip(labelled_maps.incidences(self.complex, rank), stack, strict=True)

    __iter__ = None  # Or Python would iterate by asking for sheaf[0].

    def __repr__(self) -> str:
        parts = [self.complex.structure.name]
        parts += [f"shape={self.complex.shape}", f"stalk_dims={self.stalk_dims}"]
        parts.append(f"dtype={str(self.dtype).removeprefix('torch.')}")
        if self.device.type != "cpu":
            parts.append(f"device='{self.device}'")
        if any(stack.requires_grad for stack in self.maps):
            parts.append("requires_grad=True")
        return f"Sheaf({', '.join(parts)})"

    # Operators

    def coboundary(self, rank: int = 0, *, normalization: Normalization = None) -> Operator:
        r"""Return δ, from signals on `rank` to signals on the next.

        .. math::
            (\delta_k x)_\tau = \sum_\sigma B_{k+1}[\sigma, \tau] F_{\sigma \le \tau} x_\sigma

        A hyperedge of k members has k - 1 stalks of δx, which compare the members with each other.

        Parameters
        ----------
        rank : int
            The rank that it reads. At `max_rank` it has no rows.
        normalization : {None, "symmetric", "augmented"}
            Multiply it on the right by D^(-1/2) or by (D + I)^(-1/2), where D is the block
            diagonal of δᵀδ. Its squared norm is then at most the number of faces of a cell.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> ts.Sheaf.constant(ts.lift(nx.path_graph(3))).coboundary(0).to_dense()
        tensor([[-1.,  1.,  0.],
                [ 0., -1.,  1.]])
        """
        return operators.coboundary(self, rank, normalization)

    def laplacian(
        self, rank: int = 0, part: str = "full", *, normalization: Normalization = None
    ) -> Operator:
        r"""Return the Laplacian on `rank`, which is positive semi-definite for any maps.

        .. math::
            L_k = \delta_k^\top \delta_k + \delta_{k-1} \delta_{k-1}^\top

        On a hypergraph or a combinatorial complex, xᵀLx adds up the squared distances of each
        cell's members from their mean, after their maps. The down part swaps cells and members.

        Parameters
        ----------
        rank : int
            The rank that it acts on.
        part : {"full", "up", "down"}
            Both terms, the first or the second. A term that lacks its rank is zero.
        normalization : {None, "symmetric", "augmented"}
            Multiply it on both sides by D^(-1/2) or by (D + I)^(-1/2), where D is the block
            diagonal of that part. A singular block takes the pseudo-inverse.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> ts.Sheaf.constant(ts.lift(nx.path_graph(3))).laplacian(1).to_dense()
        tensor([[ 2., -1.],
                [-1.,  2.]])
        """
        return operators.laplacian(self, rank, part, normalization)

    def dirichlet_energy(
        self, x: Tensor, rank: int = 0, normalization: Normalization = "symmetric"
    ) -> Tensor:
        """Return trace(Xᵀ Δ X), where Δ is ``laplacian(rank, normalization=normalization)``.

        On nodes, each edge counts once, with no factor ½. The energy is computed as a sum of
        squares, so it is never negative, and stays accurate as it nears zero.

        Parameters
        ----------
        x : torch.Tensor
            A signal on `rank`, in any form that an `Operator` takes.
        rank : int
            The rank of the cells that carry `x`.
        normalization : {"symmetric", "augmented", None}
            As for `laplacian`.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> sheaf = ts.Sheaf.constant(ts.lift(nx.path_graph(3)))
        >>> sheaf.dirichlet_energy(torch.tensor([0.0, 1.0, 3.0]), normalization=None)
        tensor(5.)
        """
        return operators.dirichlet_energy(self, x, rank, normalization)

    def commutativity_defect(self) -> Tensor:
        """Return the mean squared difference between the two routes up any two ranks.

        The mean runs over every cell and every face of its faces, and the difference is the
        Frobenius distance between the two composed maps. It is 0 exactly when δδ = 0.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> sheaf = ts.Sheaf.constant(ts.lift(nx.cycle_graph(3)))
        >>> sheaf[(0,), (0, 1)].fill_(4.0).item(), sheaf.commutativity_defect()
        (4.0, tensor(3.))
        """
        return operators.commutativity_defect(self)

    def require_commuting(self, rank: int | None = None, *, tolerance: float | None = None) -> None:
        """Raise a ValueError that names the worst cell, unless the maps commute.

        Two routes agree if they differ by at most eps^(2/3) of the size of their own maps:
        2e-5 if `precision` is float32, and 4e-11 if it is float64.

        Parameters
        ----------
        rank : int, optional
            Ask only for δ_rank δ_(rank - 1) = 0, which is what that rank's cohomology needs.
        tolerance : float, optional
            The relative error of every map. Routes may then differ by as much as their four maps.
        """
        operators.require_commuting(self, rank, tolerance)

    # Analysis

    def betti(self, rank: int = 0, *, tolerance: float | None = None) -> int:
        """Return the dimension of the cohomology ker δ_k / im δ_(k-1), without finding a basis.

        Above rank 0 the maps must commute. `tolerance` is their relative error, which by default
        follows from `precision`.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> sheaf = ts.Sheaf.constant(ts.lift(nx.cycle_graph(5)), stalk_dim=2)
        >>> sheaf.betti(0), sheaf.betti(1)
        (2, 2)
        """
        return analysis.cohomology.betti(self, rank, tolerance)

    def cohomology(
        self, rank: int = 0, *, sparse: bool = False, tolerance: float | None = None
    ) -> Tensor:
        """Return an orthonormal basis of ker L_k, which holds one signal of each cohomology class.

        Parameters
        ----------
        rank : int
            k. Above 0 the maps must commute.
        sparse : bool
            Return a COO tensor. Each vector lies in one connected component, so this is small
            where there are many. A dense basis of more than 10⁸ entries is refused.
        tolerance : float, optional
            The relative error of the maps. By default it follows from `precision`.

        Returns
        -------
        torch.Tensor, shape = (n_cells * stalk_dim, betti)

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> ts.Sheaf.constant(ts.lift(nx.cycle_graph(4))).cohomology(1).T
        tensor([[ 0.5000, -0.5000,  0.5000,  0.5000]])
        """
        return analysis.cohomology.basis(self, rank, sparse, tolerance)

    def global_sections(self, *, sparse: bool = False, tolerance: float | None = None) -> Tensor:
        """Return an orthonormal basis of H⁰: the signals with F_v x_v = F_u x_u on every edge.

        This is ``cohomology(0)``, with the shape ``(n_nodes * stalk_dim, betti(0))``.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> ts.Sheaf.constant(ts.lift(nx.path_graph(4))).global_sections().T
        tensor([[0.5000, 0.5000, 0.5000, 0.5000]])
        """
        return self.cohomology(0, sparse=sparse, tolerance=tolerance)

    def hodge_decomposition(
        self, x: Tensor, rank: int, *, tolerance: float | None = None
    ) -> "HodgeParts":
        """Split a signal into its gradient, curl and harmonic parts, each shaped like it.

        The maps must commute. `x` lies on `rank`, in any form that an `Operator` takes.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> sheaf = ts.Sheaf.constant(ts.lift(nx.cycle_graph(3)))
        >>> sheaf.hodge_decomposition(torch.tensor([3.0, 0.0, 0.0]), rank=1).curl
        tensor([ 1., -1.,  1.])
        """
        return analysis.signals.hodge_decomposition(self, x, rank, tolerance)

    def eigenpairs(
        self, k: int, rank: int = 0, normalization: Normalization = None
    ) -> tuple[Tensor, Tensor]:
        """Return the `k` least eigenvalues of ``laplacian(rank)``, and orthonormal eigenvectors.

        Returns
        -------
        values : torch.Tensor, shape = (k,)
            In ascending order, each as often as it occurs.
        vectors : torch.Tensor, shape = (n_cells * stalk_dim, k)

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> ts.Sheaf.constant(ts.lift(nx.path_graph(3))).eigenpairs(3)[0].round(decimals=6)
        tensor([0., 1., 3.])
        """
        return analysis.spectrum.eigenpairs(self, k, rank, normalization)

    def spectral_gap(
        self, rank: int = 0, normalization: Normalization = None, *, tolerance: float | None = None
    ) -> float:
        """Return the least non-zero eigenvalue of ``laplacian(rank)``: how fast diffusion settles.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> round(ts.Sheaf.constant(ts.lift(nx.cycle_graph(4))).spectral_gap(), 6)
        2.0
        """
        return analysis.spectrum.spectral_gap(self, rank, normalization, tolerance)

    def diffuse(
        self,
        x: Tensor,
        time: float,
        rank: int = 0,
        normalization: Normalization = "symmetric",
        *,
        tolerance: float | None = None,
    ) -> Tensor:
        """Return exp(-time Δ) x, which solves dx/dt = -Δx (Bodnar et al., 2022).

        Parameters
        ----------
        x : torch.Tensor
            A signal on `rank`, in any form that an `Operator` takes. The result has its shape.
        time : float
            At least 0. `math.inf` gives the limit, the orthogonal projection onto ker Δ.
        rank, normalization
            Δ is ``laplacian(rank, normalization=normalization)``.
        tolerance : float, optional
            The relative error of the maps, which decides what survives in the limit.

        Examples
        --------
        >>> import math, networkx as nx, topo_sheaf as ts
        >>> sheaf = ts.Sheaf.constant(ts.lift(nx.path_graph(3)))
        >>> sheaf.diffuse(torch.tensor([6.0, 0.0, 0.0]), math.inf, normalization=None)
        tensor([2., 2., 2.])
        """
        return analysis.signals.diffuse(self, x, time, rank, normalization, tolerance)

    def transport(self, path: Iterable[Hashable]) -> Tensor:
        """Return the matrix that carries the stalk of a path's first node to that of its last.

        A step from v to u along the edge e is F_(u≤e)⁻¹ F_(v≤e). `path` lists node labels.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> sheaf = ts.Sheaf(ts.lift(nx.path_graph("ab")), [torch.tensor([[[6.0]], [[2.0]]])])
        >>> sheaf.transport(["a", "b"])
        tensor([[3.]])
        """
        return analysis.transport.along_path(self, path)

    def holonomy(self, cycle: Iterable[Hashable]) -> Tensor:
        """Return the transport once round a cycle of nodes, whose first may be repeated last.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> mobius = ts.Sheaf.constant(ts.lift(nx.cycle_graph(4)))
        >>> _ = mobius[(0,), (0, 1)].neg_()
        >>> mobius.holonomy([0, 1, 2, 3])
        tensor([[-1.]])
        """
        return analysis.transport.along_path(self, cycle, closed=True)

    def edge_transports(self) -> Tensor:
        """Return the transport along each of ``complex.cells(1)``, as ``(n_edges, d, d)``."""
        return analysis.transport.along_edges(self)

    def cell_holonomies(self, cx: Complex | None = None) -> Tensor:
        """Return the holonomy round each of ``cx.cells(2)``, as ``(n_cells, d, d)``.

        `cx` is the sheaf's own complex by default. For a sheaf on edges only, such as a layer
        learns, pass a complex with the same nodes and edges that has the cells.
        """
        return analysis.transport.around_cells(self, cx or self.complex)

    def is_path_independent(self, *, tolerance: float | None = None) -> bool:
        """Tell whether transport depends only on the ends of a path: whether all holonomy is I.

        The maps from nodes to edges must be invertible. It is so exactly when every connected
        component has `stalk_dim` independent sections.

        Examples
        --------
        >>> import networkx as nx, topo_sheaf as ts
        >>> ts.Sheaf.constant(ts.lift(nx.cycle_graph(4))).is_path_independent()
        True
        """
        return analysis.cohomology.is_path_independent(self, tolerance)


def _eps(dtype: torch.dtype) -> float:
    return torch.finfo(dtype).eps
