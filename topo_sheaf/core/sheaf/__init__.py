"""Cellular sheaves: the class `Sheaf`, and the functions that build, store and multiply by one."""

from topo_sheaf.core.sheaf.sheaf import Sheaf

__all__ = ["Sheaf"]
