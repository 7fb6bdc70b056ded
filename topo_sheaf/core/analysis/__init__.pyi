from . import cohomology as cohomology
from . import signals as signals
from . import spectrum as spectrum
from . import transport as transport
