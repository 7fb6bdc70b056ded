"""Splits, which `topo_sheaf.tasks.splits` defines."""

from topo_sheaf.tasks.splits import PARTS, Split, stratified_splits

__all__ = ["PARTS", "Split", "stratified_splits"]
