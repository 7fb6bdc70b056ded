"""The recent state of a split in training, from which it resumes to the same result."""

import json
import logging
import time
from pathlib import Path

from topo_sheaf._tensor_files import Format, text_tensor
from topo_sheaf.training.fitting import Epoch, History, TrainingState

log = logging.getLogger("topo_sheaf")

CHECKPOINT = Format(
    "topo_sheaf.Checkpoint",
    1,
    "checkpoint",
    "topo-sheaf train --out",
    "delete it to start that split again",
)
#: The state is saved this often, or less often if saving would take over this share of the time.
SECONDS, SHARE = 2.0, 0.01


class CheckpointFile:
    """A safetensors file that holds a `TrainingState` of the run whose manifest has `digest`."""

    def __init__(self, path: Path, digest: str) -> None:
        self.path, self._owner = path, [digest, path.name]
        self._next = 0.0

    def load(self) -> TrainingState | None:
        """Return the saved state, if there is one, and start the clock."""
        self._next = time.monotonic() + SECONDS
        if not self.path.exists():
            return None
        tensors = CHECKPOINT.read(self.path)
        figures = json.loads(tensors.pop("figures").numpy().tobytes())
        if figures["owner"] != self._owner:
            raise CHECKPOINT.damaged(self.path, "it belongs to another run or split")
        history = History(Epoch(*figures["best"]), tuple(map(Epoch._make, figures["epochs"])))
        log.warning(f"Resuming from {self.path.name}, after epoch {len(history.epochs)}.")
        return TrainingState(history, tensors)

    def is_due(self) -> bool:
        """Whether it is time to `save`."""
        return time.monotonic() >= self._next

    def save(self, state: TrainingState) -> None:
        """Replace the saved state, atomically."""
        start = time.monotonic()
        figures = text_tensor(json.dumps({"owner": self._owner, **vars(state.history)}))
        CHECKPOINT.write(self.path, state.tensors | {"figures": figures})
        end = time.monotonic()
        self._next = end + max(SECONDS, (end - start) / SHARE)

    def discard(self) -> None:
        """Delete the file, if there is one."""
        self.path.unlink(missing_ok=True)
