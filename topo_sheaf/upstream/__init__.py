"""Reference layers in TopoModelX's manner, and their export as a pull request to it."""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
