"""Rescaling the stalks of a graph's nodes so that its sections neither grow nor fade.

Where maps stretch and shrink at random, their products along a long cycle span many orders of
magnitude. A signal that fades away to both sides is then a section to within rounding, though none
is near it. Rescaling columns keeps the rank, and removes the growth common to a whole stalk.
"""

from dataclasses import replace

import numpy as np

from topo_sheaf.core.analysis.forests import Forest
from topo_sheaf.core.analysis.solvers.blocks import Array, Blocks


def rescaled(blocks: Blocks, invertible: Array) -> Blocks:
    """Scale δ₀ by powers of two, until transport along a spanning forest keeps volumes.

    `invertible` marks the blocks that the forest may use.
    """
    usable = blocks.select(invertible)
    order = usable.rows.argsort(kind="stable")
    paired = np.flatnonzero(np.diff(usable.rows[order]) == 0)
    if not len(paired):
        return blocks
    first, second = order[paired], order[paired + 1]
    sizes = np.linalg.slogdet(usable.values).logabsdet / np.log(2) / usable.values.shape[1]
    steps = sizes[first] - sizes[second]
    forest = Forest(usable.cols[first], usable.cols[second], blocks.shape[1])
    log_scales = forest.accumulate(steps, 0.0, np.add, np.negative)

    powers = log_scales.round().astype(int)[blocks.cols]
    highest = np.full(blocks.shape[0], powers.min())
    np.maximum.at(highest, blocks.rows, powers)
    factors = 2.0 ** (powers - highest[blocks.rows]).clip(min=-200)
    return replace(blocks, values=blocks.values * factors[:, None, None])
