"""Map learners: from the features of cells to the restriction maps between them.

A `MapLearner` projects features to a few numbers at each cell, and combines those at each
incidence. A `MapType` turns the numbers into matrices, which go in a `RestrictionMaps`.
"""

from topo_sheaf.nn.learners.base import MapLearner, map_parameters
from topo_sheaf.nn.learners.edges import LinearLearner, MLPLearner, PairwiseLearner

__all__ = ["LinearLearner", "MLPLearner", "MapLearner", "PairwiseLearner", "map_parameters"]
