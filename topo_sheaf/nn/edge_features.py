"""How modules get the features on a complex's edges, and say so if they do not read them."""

import functools
import logging

from torch import Tensor, nn

from topo_sheaf.linalg.eager import eager


def checked_edge_features(module: nn.Module, x_1: Tensor | None, like: Tensor) -> Tensor | None:
    """Return the features that `module` reads, on the device and in the dtype of `like`.

    A module reads them if its ``edge_channels`` is not 0, and then they must have that width.
    """
    name, width = type(module).__name__, getattr(module, "edge_channels", 0)
    if not width:
        if x_1 is not None:
            report_ignored(name)
        return None
    if x_1 is None or x_1.shape[1] != width:
        raise ValueError(
            f"{name} was built with edge_channels={width}, but got "
            f"{'no' if x_1 is None else x_1.shape[1]} features on the edges. Pass a complex that "
            "was lifted with edge_x=, not its matrices, or give EdgeIndexWrapper an edge_attr."
        )
    return x_1.to(like.device, like.dtype)


@eager
@functools.cache
def report_ignored(name: str) -> None:
    """Log, once for each name, that a module leaves the features on the edges unused."""
    logging.getLogger("topo_sheaf").warning(
        f"{name} ignores the features on the edges. Only layers that learn their maps, if built "
        "with edge_channels, read them, and so does the head for labels on edges."
    )
