"""A user's own files, from bytes to a data set.

`formats` turns each file into tables, `graph_tables` joins them by node id, and `reading` makes
features, labels and splits of the node table's columns. Importing this package loads none of them.
"""

from topo_sheaf.data.files.options import Files, GraphFiles, Source

__all__ = ["Files", "GraphFiles", "Source"]
