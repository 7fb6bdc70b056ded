"""Whether the two routes from a face of a face up to a cell compose to the same map."""

from collections.abc import Sequence
from itertools import pairwise

import torch
from torch import Tensor

from topo_sheaf.core.incidence import Incidence
from topo_sheaf.core.maps import RestrictionMaps
from topo_sheaf.linalg import blocks
from topo_sheaf.linalg.backends import computed


def _routes(lower: Incidence, upper: Incidence) -> tuple[Tensor, Tensor]:
    """List the routes up two ranks, each as its step in `lower` and its step in `upper`.

    In a regular complex they come in pairs with the same two ends: the results are ``(2, n)``.
    """
    n_faces = lower.cells.bincount(minlength=lower.shape[1])
    counts = n_faces[upper.faces]
    second = torch.repeat_interleave(counts)
    offsets = (n_faces.cumsum(0) - n_faces)[upper.faces] - (counts.cumsum(0) - counts)
    first = torch.arange(len(second), device=second.device) + offsets[second]
    ends, order = (upper.cells[second] * lower.shape[0] + lower.faces[first]).sort()
    if not torch.equal(ends[::2], ends[1::2]):
        raise ValueError(
            "These incidences are not those of a regular complex: a cell must reach each face of "
            "its faces by exactly two routes. Take both matrices from the same complex."
        )
    return first[order].view(-1, 2).T.contiguous(), second[order].view(-1, 2).T.contiguous()


def _both_routes(
    lower: Incidence, lower_maps: Tensor, upper: Incidence, upper_maps: Tensor
) -> tuple[Tensor, Tensor, Tensor]:
    """Compose the maps, given as blocks with the batch last, along both routes of every pair.

    Returns
    -------
    one, other : torch.Tensor
        The composed blocks.
    cells : torch.Tensor
        The cell of `upper` at which each pair ends.
    """
    first, second = upper.patterns.tied_to(lower.patterns)("routes", lambda: _routes(lower, upper))
    one, other = (
        blocks.product(blocks.take(upper_maps, up), blocks.take(lower_maps, low))
        for low, up in zip(first, second, strict=True)
    )
    return one, other, upper.cells[second[0]]


def defect(ranks: Sequence[RestrictionMaps]) -> Tensor:
    """Return the mean squared Frobenius distance between paired routes, or 0 if there are none.

    `ranks` holds the maps from each rank to the next.
    """
    steps = [(maps.incidence, computed(maps.weighted_blocks())) for maps in ranks]
    pairs = [_both_routes(*lower, *upper)[:2] for lower, upper in pairwise(steps)]
    zero = steps[0][1].flatten()[:0].sum()
    total = sum(((one - other).square().sum() for one, other in pairs), zero)
    return total / max(sum(one.shape[-1] for one, _ in pairs), 1)


def relative_differences(lower: RestrictionMaps, upper: RestrictionMaps) -> tuple[Tensor, Tensor]:
    """Return how far apart each pair of routes is, and the cell at which it ends.

    Each distance is divided by the larger product of the norms along a route, which bounds the
    rounding error. Large maps elsewhere therefore hide nothing. NaN counts as infinitely far.
    """
    low, up = (computed(maps.weighted_blocks()).double() for maps in (lower, upper))
    one, other, cells = _both_routes(lower.incidence, low, upper.incidence, up)
    *sizes, _ = _both_routes(lower.incidence, _norms(low), upper.incidence, _norms(up))
    size = torch.maximum(*sizes).clamp(min=torch.finfo(torch.float64).tiny)
    return _norms(one.sub_(other).div_(size))[0].nan_to_num(nan=torch.inf), cells


def _norms(maps: Tensor) -> Tensor:
    """The Frobenius norm of each block, as a multiple of the identity."""
    return maps.square().flatten(0, -2).sum(0, keepdim=True).sqrt()
