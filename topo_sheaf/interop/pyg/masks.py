"""How the edge masks of PyG's explainers reach the layers inside an `EdgeIndexWrapper`."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.nn.functional import pad
from torch_geometric.nn import MessagePassing

from topo_sheaf.interop.wiring import parameters_of


def is_graphmask(conv: MessagePassing) -> bool:
    """Tell whether ``GraphMaskExplainer`` has put its own `explain_message` on a module."""
    return bool(conv.explain) and conv.explain_message.__module__.endswith("graphmask_explainer")


def graphmask_gates(conv: MessagePassing, x: Tensor, edge_index: Tensor) -> Tensor:
    """Show ``GraphMaskExplainer`` the features at both ends of each edge, and return its gates.

    It learns a gate for each edge from those and from a message as wide as the module's output.
    Sheaf layers form no messages, so the source's features stand in for them.
    """
    sources, targets = x[edge_index[0]], x[edge_index[1]]
    conv.explain_message(pad(sources, (0, conv.out_channels - x.shape[1])), targets, sources)
    gates = getattr(conv, "message_scale", None)
    return x.new_ones(edge_index.shape[1]) if gates is None else gates


def inner_convs(module: nn.Module) -> list[MessagePassing]:
    """List PyG's own layers in a wrapped module. They see the complex's edges, not the user's."""
    return [inner for inner in module.modules() if isinstance(inner, MessagePassing)]


@contextmanager
def masks_redirected(module: nn.Module, mask: Tensor) -> Iterator[None]:
    """Give PyG's layers inside `module` a mask in the order of the edges that they are given.

    An explainer has given them the mask of the user's ``edge_index``, which does not fit those. A
    layer that takes edge weights is left unmasked, since the mask is in its weights already.
    """
    convs = [conv for conv in inner_convs(module) if conv.explain]
    # An instance's dict is read before its parameters, among which the explainer's mask may be.
    fields = "_edge_mask", "_loop_mask", "_apply_sigmoid"
    saved = [{k: vars(conv)[k] for k in fields if k in vars(conv)} for conv in convs]
    for conv in convs:
        takes_weights = any(p.name == "edge_weight" for p in parameters_of(conv.forward))
        own = torch.ones_like(mask) if takes_weights else mask
        no_loops = torch.ones_like(mask, dtype=torch.bool)
        vars(conv).update(zip(fields, (own, no_loops, False), strict=True))
    try:
        yield
    finally:
        for conv, values in zip(convs, saved, strict=True):
            for field in fields:
                del vars(conv)[field]
            vars(conv).update(values)
