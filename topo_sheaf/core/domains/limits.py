"""How large a complex and its matrices may be."""

from math import comb

from topo_sheaf._checks import check_count

MAX_CELLS = 30_000_000
MAX_ENTRIES = 100_000_000
MAX_RANK = 1000

#: For refusals of simplices that have too many faces.
USE_HYPEREDGES = (
    "If the simplices stand for large groups, keep those whole with --hyperedges, or with "
    "from_hyperedges in Python."
)

#: Roughly how many numbers one step of a search holds at a time.
CHUNK = 1 << 19


def check_limits(max_rank: int, max_cells: int) -> None:
    """Raise unless both are valid limits. Even an empty rank takes time and memory."""
    check_count("max_rank", max_rank, least=0)
    check_count("max_cells", max_cells, least=0)
    if max_rank > MAX_RANK:
        raise ValueError(
            f"max_rank={max_rank:,} is past the limit of {MAX_RANK:,}. A simplex of rank 40 has "
            "2^41 faces, so max_rank=40 already takes every clique that could fit in memory."
        )


def check_cells(n_cells: int, max_rank: int, max_cells: int, advice: str = "") -> None:
    """Raise if a complex that has at least `n_cells` cells is past the limit."""
    if n_cells > max_cells:
        count = f"{n_cells:,}" if n_cells < 10**18 else f"10^{(n_cells.bit_length() - 1) * 3 // 10}"
        raise ValueError(
            f"Up to rank {max_rank} this complex has at least {count} cells, more than "
            f"max_cells={max_cells:,}. Lower max_rank. If you have the memory, you can also lift "
            f"it in Python and raise max_cells. {advice}".rstrip()
        )


def count_faces(n_nodes: int, ranks: range) -> int:
    """Count the faces of the given ranks that one simplex on `n_nodes` nodes has."""
    return sum(comb(n_nodes, rank + 1) for rank in ranks[:n_nodes])
