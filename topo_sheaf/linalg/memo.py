"""`Memo`, for the modules that do not import it from `cache` yet."""

from topo_sheaf.linalg.cache import Memo

__all__ = ["Memo"]
