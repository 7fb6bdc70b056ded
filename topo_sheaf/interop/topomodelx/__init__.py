"""TopoModelX's layers in a stack. A file for each domain says how to build and call them."""

from topo_sheaf.interop.topomodelx import cell, combinatorial, hypergraph, simplicial

#: Every layer of TopoModelX that has a name in a stack.
LAYERS = simplicial.LAYERS | cell.LAYERS | hypergraph.LAYERS | combinatorial.LAYERS
