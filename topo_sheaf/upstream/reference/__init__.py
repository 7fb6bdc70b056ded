"""Plain versions of Neural Sheaf Diffusion and Sheaf HSN, written for TopoModelX.

`topo-sheaf export` copies these modules, so they import only torch, `topomodelx` and
each other, and keep to TopoModelX's rules: Python 3.10, torch 2.0 and full NumPy
docstrings. The layers of `topo_sheaf.nn` are tested against them.
"""
