"""What can be computed about a sheaf. Each module is loaded on first use, as most need SciPy.

`cohomology`, `spectrum`, `signals` and `transport` hold the functions behind the methods of
`Sheaf`, which document their parameters. The first three copy the maps into `cochains`. That finds
ranks from the structure where it can (`bundles`, `collapses`), and leaves the rest to `solvers`.
"""

import lazy_loader

__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)
