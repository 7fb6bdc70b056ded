"""Sheaf backbones for TopoBench. Hydra finds their configs below ``model`` in this package."""

from topo_sheaf.interop.topobench.backbones import (
    CellBackbone,
    HypergraphBackbone,
    SimplicialBackbone,
)

__all__ = ["CellBackbone", "HypergraphBackbone", "SimplicialBackbone"]
