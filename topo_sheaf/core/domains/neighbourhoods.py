"""The incidence, adjacency and Laplacian matrices of a complex."""

from typing import TYPE_CHECKING

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from topo_sheaf._checks import check_count
from topo_sheaf.core.domains.cells import Cells
from topo_sheaf.core.domains.edge_lists import Weights
from topo_sheaf.core.domains.limits import MAX_ENTRIES
from topo_sheaf.linalg.sparse import coo_matrix

if TYPE_CHECKING:
    from scipy.sparse import csc_array, sparray


class Neighbourhoods:
    """The matrices of a `Complex`, with TopoNetX's names, defaults, order and signs.

    Every call builds a new coalesced COO tensor, without stored zeros, on the complex's device and
    of the default dtype unless `dtype` is given. A rank without cells gives an empty matrix.
    A product that could have more than `max_entries` entries (20 bytes each) is refused.
    B_k stands for the signed incidence matrix of rank k. In a hypergraph or a combinatorial
    complex all its signs are +1.
    """

    structure: Cells
    _weights: Weights | None
    device: torch.device

    def incidence_matrix(
        self, rank: int, signed: bool = True, *, dtype: torch.dtype | None = None
    ) -> Tensor:
        """Return B_rank, with a row for each face and a column for each cell.

        As in TopoNetX, B_0 is one row of ones in a simplicial complex and has no rows in a
        cell complex.
        """
        from scipy.sparse import csr_array

        check_count("rank", rank, least=0)
        if rank == 0 and self.structure.has_empty_cell:
            return self._to_torch(csr_array(np.ones((1, self.structure.count(0)))), signed, dtype)
        return self._to_torch(self._boundary(rank), signed, dtype)

    def containment_matrix(
        self, rank: int, to_rank: int, *, dtype: torch.dtype | None = None
    ) -> Tensor:
        """Return 1 where all nodes of a cell of `rank` lie in a cell of `to_rank`.

        This is TopoNetX's ``incidence_matrix(rank, to_rank)`` of a combinatorial complex, whose
        cells can skip ranks. It has shape (n_cells of `rank`, n_cells of `to_rank`).
        """
        from scipy.sparse import csc_array

        check_count("rank", rank, least=0)
        check_count("to_rank", to_rank, least=rank + 1)
        shape = self.structure.count(rank), self.structure.count(to_rank)
        matrix = csc_array(tuple(self.structure.contained(rank, to_rank)), shape=shape)
        return self._to_torch(matrix, False, dtype)

    def adjacency_matrix(
        self,
        rank: int,
        signed: bool = False,
        *,
        dtype: torch.dtype | None = None,
        max_entries: int = MAX_ENTRIES,
    ) -> Tensor:
        """Return how many cells of the next rank each two cells share.

        At rank 0 the entries are the edge weights, or the summed weights of shared hyperedges.
        `signed` gives the up Laplacian's signs, in a simplicial complex only, as in TopoNetX.
        """
        from scipy.sparse import csr_array

        check_count("rank", rank, least=0)
        signed = signed and self.structure.has_signed_adjacency
        if rank > 0 or not self.structure.is_oriented:
            weights = None if rank else self._weights
            return self._neighbours(self._boundary(rank + 1), signed, dtype, max_entries, weights)
        low, high = self.structure.boundary(1).faces.reshape(-1, 2).T
        entries = np.ones(len(low), np.int8) if self._weights is None else self._weights
        upper = csr_array((-entries, (low, high)), shape=(self.structure.count(0),) * 2)
        return self._to_torch(upper + upper.T, signed, dtype)

    def coadjacency_matrix(
        self,
        rank: int,
        signed: bool = False,
        *,
        dtype: torch.dtype | None = None,
        max_entries: int = MAX_ENTRIES,
    ) -> Tensor:
        """Return how many faces each two cells share; `signed` is as in `adjacency_matrix`."""
        check_count("rank", rank, least=0)
        signed = signed and self.structure.has_signed_adjacency
        return self._neighbours(self._boundary(rank).T, signed, dtype, max_entries)

    def up_laplacian_matrix(
        self,
        rank: int,
        signed: bool = True,
        *,
        dtype: torch.dtype | None = None,
        max_entries: int = MAX_ENTRIES,
    ) -> Tensor:
        """Return B_{rank+1} B_{rank+1}ᵀ, or its absolute value."""
        check_count("rank", rank, least=0)
        return self._to_torch(_gram(self._boundary(rank + 1), max_entries), signed, dtype)

    def down_laplacian_matrix(
        self,
        rank: int,
        signed: bool = True,
        *,
        dtype: torch.dtype | None = None,
        max_entries: int = MAX_ENTRIES,
    ) -> Tensor:
        """Return B_rankᵀ B_rank, or its absolute value. It is zero at rank 0."""
        check_count("rank", rank, least=0)
        return self._to_torch(_gram(self._boundary(rank).T, max_entries), signed, dtype)

    def hodge_laplacian_matrix(
        self,
        rank: int,
        signed: bool = True,
        *,
        dtype: torch.dtype | None = None,
        max_entries: int = MAX_ENTRIES,
    ) -> Tensor:
        """Return the sum of the up and down Laplacians, or the absolute value of that sum."""
        from scipy.sparse import hstack

        check_count("rank", rank, least=0)
        both = hstack([self._boundary(rank + 1), self._boundary(rank).T.tocsc()], format="csc")
        return self._to_torch(_gram(both, max_entries), signed, dtype)

    def _boundary(self, rank: int) -> "csc_array":
        from scipy.sparse import csc_array

        shape = (self.structure.count(rank - 1), self.structure.count(rank))
        return csc_array(tuple(self.structure.boundary(rank)), shape=shape)

    def _neighbours(
        self,
        factor: "sparray",
        signed: bool,
        dtype: torch.dtype | None,
        max_entries: int,
        weights: Weights | None = None,
    ) -> Tensor:
        product = _gram(factor if signed else abs(factor), max_entries, weights)
        product.data[product.indices == _rows(product)] = 0
        return self._to_torch(product, signed, dtype)

    def _to_torch(self, matrix: "sparray", signed: bool, dtype: torch.dtype | None) -> Tensor:
        matrix = matrix.tocsr()
        matrix.eliminate_zeros()
        indices = np.stack([_rows(matrix), matrix.indices], dtype=np.int64)
        values = torch.from_numpy(matrix.data if signed else abs(matrix.data))
        values = values.to(self.device, dtype or torch.get_default_dtype())
        positions = torch.from_numpy(indices).to(self.device)
        return coo_matrix(positions, values, matrix.shape, coalesced=True)


def _rows(matrix: "sparray") -> NDArray[np.integer]:
    """Return the row of each entry of a CSR matrix."""
    return np.arange(matrix.shape[0], dtype=matrix.indices.dtype).repeat(np.diff(matrix.indptr))


def _gram(factor: "sparray", max_entries: int, weights: Weights | None = None) -> "sparray":
    """Return `factor @ diag(weights) @ factor.T` as sorted CSR, unless it could be too large."""
    check_count("max_entries", max_entries, least=0)
    factor = factor.tocsc()
    sizes = np.diff(factor.indptr).astype(np.int64)
    n_rows = factor.shape[0]
    n_entries = min(int(sizes @ (sizes - 1)) + min(n_rows, factor.nnz), n_rows**2)
    if n_entries > max_entries:
        raise ValueError(
            f"This matrix would have up to {n_entries:,} entries ({20 * n_entries / 1e9:.1f} GB), "
            f"more than max_entries={max_entries:,}. Multiply by the incidence matrices one after "
            "the other instead, or raise max_entries."
        )
    factor = factor.astype(np.int32)
    # The product is symmetric, and turning it from columns to rows sorts it in linear time.
    return (factor @ (factor if weights is None else factor * weights).T).tocsr()
