"""The matrices of one complex, by name, each built when a layer first asks for it."""

import copy
import re
from typing import Any, Literal

import torch
from torch import Tensor

from topo_sheaf.core.chain_complex import ChainComplex, read_incidence
from topo_sheaf.core.complex import Complex
from topo_sheaf.core.domains.limits import MAX_ENTRIES
from topo_sheaf.core.graph import read_graph
from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg.blocks import sum_by
from topo_sheaf.linalg.cache import Memo
from topo_sheaf.linalg.composite import Gram
from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.operator import BlockMatrix, Operator
from topo_sheaf.linalg.pattern import BlockPattern
from topo_sheaf.linalg.roots import inverse_root, magnitude
from topo_sheaf.linalg.sparse import coo_matrix
from topo_sheaf.nn.chunks import on_current_backend

Form = Literal["normalized", "plain", "operator", "lazy"]

MATRIX_NAME = re.compile(
    r"(?P<kind>incidence|adjacency|coadjacency|laplacian|laplacian_up|laplacian_down|chain)"
    r"_(?P<rank>\d+)(?P<transposed>\.T)?|adjacency_0\?|edge_index|edge_weight|batch"
    r"|edge_attr|edge_graph|directed_graph|weight_1|whole_complex"
)
_METHODS = {
    "adjacency": Complex.adjacency_matrix,
    "coadjacency": Complex.coadjacency_matrix,
    "laplacian": Complex.hodge_laplacian_matrix,
    "laplacian_up": Complex.up_laplacian_matrix,
    "laplacian_down": Complex.down_laplacian_matrix,
}


class Matrices:
    r"""What layers are given from one complex. Each name gives the same object every time.

    The names are ``incidence_k``, ``adjacency_k``, ``coadjacency_k``, ``laplacian_k``,
    ``laplacian_up_k`` and ``laplacian_down_k``, with ``.T`` for a transpose, and PyG's
    ``batch``, ``edge_index``, ``edge_attr`` and ``edge_weight``. The last is None without weights,
    and so is ``adjacency_0?``. ``weight_1`` is the weight of each edge or hyperedge, or None, and
    ``whole_complex`` is the complex itself. Our own layers take ``directed_graph``, the edges with
    their weights and directions; ``edge_graph``, which has their features too; and ``chain_k``,
    which has the incidences up to rank k. A matrix comes in one of three forms:

    ``"plain"``
        The complex's own.
    ``"normalized"``
        Incidences are :math:`N_1 = D^{-1/2} B_1` and above that :math:`N_k = B_k D^{-1/2}`, with
        D the row sums of :math:`|B_1| |B_1|^T` or :math:`|B_k|^T |B_k|`. Their norms are at most
        1, and signed ones keep :math:`N_1 N_2 = 0`. Laplacians are their products, and
        (co)adjacencies are :math:`D^{-1/2} |A| D^{-1/2}`.
    ``"operator"``, or ``"lazy"``
        The normalized matrix as an `Operator`, for ``@``, ``torch.mm`` and ``.T``. It multiplies
        faster, and its Laplacians are never multiplied out.

    Edge weights enter ``adjacency_0`` and, unless they are those of hyperedges, the normalized
    Laplacian of rank 0.

    Parameters
    ----------
    cx : Complex
        The complex, on the device that the matrices are wanted on.
    dtype : torch.dtype
        Their precision.
    signed : bool
        Whether matrices carry the cells' orientations.
    max_entries : int
        Refuse to build a matrix that could have more entries.

    Examples
    --------
    >>> from topo_sheaf.lifting import from_edges
    >>> Matrices(from_edges([(0, 1)], 2), signed=True).get("laplacian_0").to_dense()
    tensor([[ 0.5000, -0.5000],
            [-0.5000,  0.5000]])
    """

    def __init__(
        self,
        cx: Complex,
        dtype: torch.dtype = torch.float32,
        signed: bool = False,
        max_entries: int = MAX_ENTRIES,
    ) -> None:
        # Not `cx` itself: `of` keeps these matrices on it, and a cycle would delay freeing both.
        self.complex = Complex(cx.structure).to(cx.device)
        self.complex.part_sizes = cx.part_sizes
        self.dtype, self.signed, self.max_entries = dtype, signed, max_entries
        self.weight: Tensor | None = None
        if cx.weight_array is not None:
            with torch.inference_mode(False):
                self.weight = torch.tensor(cx.weight_array, dtype=dtype, device=cx.device)
        self.source: Complex | None = cx
        self.x_1, self.direction = cx.x_1, cx.direction
        self.memo, self.weighted_memo = Memo(), Memo()

    @classmethod
    @eager
    def of(cls, cx: Complex, like: Tensor, signed: bool, max_entries: int) -> "Matrices":
        """Return the matrices for features `like`. They last as long as the complex does."""
        settings = like.dtype, signed, max_entries
        key = ("matrices", cx.shape, like.device, *settings)
        # Complexes that differ only in their features share these.
        bare = cx.incidence(1).memo(key, lambda: cls(cx.to(like.device), *settings)._bare())
        return bare._with(source=cx, x_1=cx.x_1, direction=cx.direction)

    def _with(self, **attributes: Any) -> "Matrices":
        result = copy.copy(self)
        vars(result).update(attributes)
        return result

    def _bare(self) -> "Matrices":
        """Return a copy that can be cached, since it keeps no data of the caller's alive."""
        return self._with(source=None, x_1=None)

    def with_x_1(self, x_1: Tensor | None) -> "Matrices":
        """Return these matrices with other features on the edges, sharing all the rest."""
        return self._with(x_1=x_1)

    def weighted(self, weight: Tensor) -> "Matrices":
        """Return these matrices with other edge weights, sharing all that does not use them."""
        return self._with(weight=weight.to(self.dtype), weighted_memo=Memo(), source=None)

    def unsigned(self) -> "Matrices":
        """Return these matrices without orientations."""
        if not self.signed:
            return self
        memos = {"memo": self.memo("unsigned", Memo)}
        memos["weighted_memo"] = self.weighted_memo("unsigned", Memo)
        return self._with(signed=False, **memos)

    @eager
    def get(self, name: str, form: Form = "normalized") -> Any:
        """Return a matrix: a coalesced COO tensor, unless `form` says otherwise."""
        if name == "edge_graph":
            return self.get("directed_graph").with_features(self.x_1)
        if name == "directed_graph":
            graph = read_graph(self.get("incidence_1", "plain"))
            weighted = self.weighted_memo("graph", lambda: graph.weighted(self.weight))
            return on_current_backend(weighted).with_direction(self.direction)
        if name.startswith("chain_"):
            ranks = range(1, int(name.removeprefix("chain_")) + 1)
            steps = [on_current_backend(self.complex.incidence(rank)) for rank in ranks]
            direction = None if self.direction is None else self.direction.to(self.complex.device)
            return ChainComplex(steps, self.weight, direction)
        if name == "whole_complex":
            if (cx := self.source) is None:
                raise ValueError(
                    "A layer that reads the whole complex cannot be given edge_weight or a mask "
                    "beside an edge_index. Pass lift(data, weight=True) in their place."
                )
            return cx if cx.x_1 is self.x_1 else cx.replace(x_1=self.x_1)
        if name == "weight_1":
            return self.weight
        if name == "edge_attr":
            edges = self.memo("both ways", self._both_ways)[1]
            return None if self.x_1 is None else self.x_1.to(edges.device, self.dtype)[edges]
        memo = self.weighted_memo if uses_weights(name, form) else self.memo
        return memo((name, form), lambda: self._build(name, form))

    def _build(self, name: str, form: Form) -> Any:
        match = MATRIX_NAME.fullmatch(name)
        if match is None:
            raise ValueError(f"Unknown matrix {name!r}: expected a name like 'incidence_1'.")
        if name == "batch":
            return self.complex.batch(0)
        if name == "edge_index":
            return self.get("adjacency_0", "plain").detach().indices()
        if name == "adjacency_0?":
            return None if self.weight is None else self.get("adjacency_0", form)
        if name == "edge_weight":
            return None if self.weight is None else self.get("adjacency_0", "plain").values()
        kind, rank = match["kind"], int(match["rank"])
        if match["transposed"]:
            matrix = self.get(f"{kind}_{rank}", form)
            return matrix.t().coalesce() if isinstance(matrix, Tensor) else matrix.T
        if form == "plain":
            return self._plain(kind, rank)
        if form in ("operator", "lazy"):
            return self._normalized(kind, rank)
        matrix = self.get(name, "operator")
        if isinstance(matrix, Gram):
            sizes = (factor.to_sparse().indices()[0].bincount() for factor in matrix.factors)
            count = sum(int(size.square().sum()) for size in sizes)
            self.check_size(name, min(count, matrix.shape[0] ** 2))
        return matrix.to_sparse().to(self.dtype)

    def incidence(self, rank: int) -> Incidence:
        """Return the incidences as our layers read them, so that all share one index structure."""
        if rank == 0:
            return self.complex.incidence(0)
        return self.memo(rank, lambda: read_incidence(self.get(f"incidence_{rank}", "plain")))

    def _plain(self, kind: str, rank: int) -> Tensor:
        cx = self.complex
        if kind == "incidence":
            return cx.incidence_matrix(rank, self.signed, dtype=self.dtype)
        if (kind, rank) != ("adjacency", 0):
            signed = self.signed and rank > 0 if "adjacency" in kind else self.signed
            return _METHODS[kind](cx, rank, signed, dtype=self.dtype, max_entries=self.max_entries)
        if not cx.is_oriented:
            weighted = self.get("whole_complex").to(cx.device)
            return weighted.adjacency_matrix(0, dtype=self.dtype, max_entries=self.max_entries)
        indices, edges = self.memo("both ways", self._both_ways)
        ones = torch.ones(len(edges), dtype=self.dtype, device=cx.device)
        values = ones if self.weight is None else self.weight[edges]
        return coo_matrix(indices, values, cx.shape[:1] * 2, coalesced=True)

    def _both_ways(self) -> tuple[Tensor, Tensor]:
        """List the entries of the nodes' adjacency matrix in order, and the edge behind each."""
        edges = self.complex.edges
        # Edges are sorted, so a stable sort by row leaves each row's columns ascending.
        pairs = torch.cat([edges.flip(1), edges])
        order = pairs[:, 0].argsort(stable=True)
        return pairs[order].T.contiguous(), order % max(len(edges), 1)

    def _normalized(self, kind: str, rank: int) -> Operator:
        if kind == "incidence":
            return self._scaled_incidence(rank)
        if kind.endswith("adjacency"):
            return self._scaled_adjacency(f"{kind}_{rank}")
        is_weighted = self.weight is not None and self.complex.is_oriented
        if rank == 0 and is_weighted and kind != "laplacian_down":
            return self._weighted_laplacian()
        factors = []
        if kind != "laplacian_up":
            factors.append(self.get(f"incidence_{rank}", "operator"))
        if kind != "laplacian_down":
            factors.append(self.get(f"incidence_{rank + 1}.T", "operator"))
        return Gram(factors)

    def _scaled_adjacency(self, name: str) -> BlockMatrix:
        matrix = self.get(name, "plain")
        (rows, cols), values = matrix.indices(), magnitude(matrix.values())
        scale = inverse_root(sum_by(values, rows, matrix.shape[0]), augmented=False)
        pattern = self.memo((name, "pattern"), lambda: BlockPattern(rows, cols, matrix.shape))
        return BlockMatrix(pattern, values * scale[rows] * scale[cols])

    def _weighted_laplacian(self) -> Operator:
        """Return D^(-1/2) (D ∓ A) D^(-1/2) / 2 on the nodes.

        Its factors would hold the roots of the weights, which have no slope at 0.
        """
        adjacency = self.get("adjacency_0", "plain")
        (rows, cols), n_nodes = adjacency.indices(), adjacency.shape[0]
        weights = adjacency.values().to(torch.promote_types(self.dtype, torch.float32))
        scale = inverse_root(sum_by(weights, rows, n_nodes), augmented=False)
        between = weights * scale[rows] * scale[cols] * (-1 if self.signed else 1)

        def pattern() -> BlockPattern:
            nodes = torch.arange(n_nodes, device=rows.device)
            return BlockPattern(torch.cat([rows, nodes]), torch.cat([cols, nodes]), adjacency.shape)

        return BlockMatrix(self.memo("laplacian", pattern), torch.cat([between, scale > 0]) / 2)

    def _scaled_incidence(self, rank: int) -> Operator:
        incidence = self.incidence(rank)
        faces, cells, (n_faces, n_cells) = incidence.faces, incidence.cells, incidence.shape
        ones = torch.ones_like(faces, dtype=torch.promote_types(self.dtype, torch.float32))
        if rank == 1:
            bound = sum_by(sum_by(ones, cells, n_cells)[cells], faces, n_faces)[faces]
        else:
            bound = sum_by(sum_by(ones, faces, n_faces)[faces], cells, n_cells)[cells]
        values = inverse_root(bound, augmented=False)
        return RestrictionMaps(incidence, values[None], adjoint=True).operator()

    def check_size(self, what: str, n_entries: int) -> None:
        """Raise if `what` would hold more entries than the limit."""
        if n_entries > self.max_entries:
            raise ValueError(
                f"On a complex of shape {self.complex.shape}, {what} would hold {n_entries:,} "
                f"entries, more than max_entries={self.max_entries:,}. Choose a layer whose memory "
                "is linear in the complex, such as sccn, ccxn or unigcn. In Python, you can also "
                "raise max_entries."
            )

    def __repr__(self) -> str:
        return f"Matrices({self.complex}, {self.dtype}, signed={self.signed})"


def uses_weights(name: str, form: Form) -> bool:
    """Tell whether edge weights enter the matrix called `name`, in that form."""
    if name.startswith(("laplacian_0", "laplacian_up_0")):
        return form != "plain"
    return name.startswith(("adjacency_0", "chain_")) or name.endswith(
        ("weight", "weight_1", "_graph")
    )
