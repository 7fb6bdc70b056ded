"""Learning a sheaf on every rank of a complex, flat or free."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor, nn

from topo_sheaf.core.chain_complex import ChainComplex
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.core.normalization import normalize
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import Values, per_cell
from topo_sheaf.linalg.operator import Operator
from topo_sheaf.nn.learners.base import MapLearner, tanh
from topo_sheaf.nn.learners.cells import CellLearner, free_maps
from topo_sheaf.nn.learners.map_types import MapType
from topo_sheaf.nn.ranks import key


@dataclass(frozen=True, eq=False)
class LearnedSheaf:
    """What a `ComplexLearner` learned, from which each rank's maps are made when they are needed.

    Attributes
    ----------
    frames : dict of (torch.Tensor, torch.Tensor)
        For a flat sheaf, each cell's frame G and its inverse, by rank. A missing rank has G = I.
    free : dict of torch.Tensor
        For a free one, the blocks from each rank to the next. Missing ones are the identity.
    """

    chain: ChainComplex
    map_type: MapType
    dtype: torch.dtype
    frames: Mapping[int, tuple[Tensor, Tensor]]
    free: Mapping[int, Values]

    def rotation(self, rank: int) -> Tensor | None:
        """Return the frames of a rank if they are orthogonal, and so left out of `coboundary`.

        Such frames pass through the normalisation: N = G (a scalar matrix) Gᵀ. Applying them once
        at each cell is cheaper than a block at each incidence.
        """
        return self.frames[rank][0] if self.map_type.is_orthogonal and rank in self.frames else None

    def maps(self, rank: int) -> RestrictionMaps:
        """Return the maps from `rank` to the next: free ones, or G_cell G_face⁻¹."""
        incidence, maps = self.chain.incidences[rank], self.free.get(rank)
        if rank in self.frames:
            maps = incidence.from_faces(self.frames[rank][1])
        if rank + 1 in self.frames:
            entering = incidence.from_cells(self.frames[rank + 1][0])
            maps = entering if maps is None else per_cell(blocks.product)(entering, maps)
        return self._weighted(rank, maps)

    def _weighted(self, rank: int, maps: Values | None) -> RestrictionMaps:
        incidence = self.chain.incidences[rank]
        maps = incidence.ones(1, self.dtype) if maps is None else maps
        weight = self.chain.weight(rank, self.dtype)
        return RestrictionMaps(incidence, maps, weight, self.map_type.is_orthogonal)

    def coboundary(self, rank: int, signed: bool) -> Operator:
        """Return δ (D + I)^(-1/2) from `rank`, without the `rotation` on either side."""
        is_scalar = self.map_type.is_orthogonal and not self.free

        def build() -> Operator:
            maps = self._weighted(rank, None) if is_scalar else self.maps(rank)
            return normalize([maps], "augmented")[0].operator(signed)

        if is_scalar and self.chain.edge_weight is None:
            return self.chain.incidences[rank].memo(("scalar", self.dtype, signed), build)
        return build()

    def all_maps(self) -> list[RestrictionMaps]:
        """Return the maps of every rank, from the nodes up."""
        return [self.maps(rank) for rank in range(len(self.chain.incidences))]


class ComplexLearner(MapLearner):
    """Learns a sheaf from features on the given `ranks`.

    A `flat` sheaf takes one frame from each cell's features, and a free one each map from those of
    its face and its cell. If the features are `signed`, the maps ignore their signs above rank 0.
    """

    def __init__(
        self,
        channels: int,
        map_type: MapType,
        ranks: Sequence[int],
        max_rank: int,
        flat: bool,
        signed: bool,
    ) -> None:
        super().__init__()
        self.map_type, self.flat = map_type, flat
        self.cells = nn.ModuleDict()
        for rank in ranks if map_type.n_numbers else ():
            # A free cell has numbers of its own for each of its roles: as a cell, and as a face.
            roles = 1 if flat else (rank > 0) + (rank < max_rank)
            learner = CellLearner(channels, roles * map_type.n_numbers, signed and rank > 0)
            self.cells[key(rank)] = learner

    def forward(self, xs: Mapping[int, Tensor], chain: ChainComplex) -> LearnedSheaf:
        """Learn the maps, given the features of each rank."""
        kind, n = self.map_type, self.map_type.n_numbers
        dtype = torch.promote_types(next(iter(xs.values())).dtype, torch.float32)
        numbers = {rank: self.cells[key(rank)](x) for rank, x in xs.items() if n}
        if self.flat:
            frames = {rank: kind.frames(tanh(own)) for rank, own in numbers.items()}
            return LearnedSheaf(chain, kind, dtype, frames, {})
        as_cell = {rank: own[:n] for rank, own in numbers.items()}
        as_face = {rank: own[-n:] for rank, own in numbers.items()}
        free = {
            rank: free_maps(kind, incidence, as_face.get(rank), as_cell.get(rank + 1))
            for rank, incidence in enumerate(chain.incidences)
            if rank in numbers or rank + 1 in numbers
        }
        return LearnedSheaf(chain, kind, dtype, {}, free)
