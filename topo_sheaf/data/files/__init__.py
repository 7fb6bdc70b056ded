"""A user's own files, from bytes to a data set.

`formats` turns each file into tables, and `joining` joins them by node id. Their other columns
become `labels` and `features`. `reading` takes these steps in turn, and `summary` says what they
did. Importing this package loads none of them.
"""

from topo_sheaf.data.files.options import Files, GraphFiles, Source

__all__ = ["Files", "GraphFiles", "Source"]
