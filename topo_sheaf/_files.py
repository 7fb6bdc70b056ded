"""Writing files whole or not at all, and telling which files belong to a saved run."""

import errno
import json
import os
import re
import shutil
import tempfile
from pathlib import Path

RUN_FORMAT = "topo_sheaf.Run"
MANIFEST, METRICS, CURVES, PREDICTIONS = "run.json", "metrics.json", "curves.png", "predictions.csv"


def write_atomically(path: str | os.PathLike[str], content: bytes) -> None:
    """Give `path` all of `content`, or leave it as it was.

    Missing folders are made. A file that is replaced keeps its mode, and one that is
    write-protected is not replaced.
    """
    path = Path(path).expanduser()
    try:
        if path.is_fifo() or path.is_char_device():  # Such as /dev/stdout: not to be replaced.
            path.write_bytes(content)
        else:
            _replace(path.resolve(), content)
    except OSError as cause:
        is_full = cause.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
        remedy = "Free some space and try again" if is_full else "Check the path and its rights"
        error = type(cause)(
            f"Could not write {path}: {cause.strerror or cause}. {remedy}, or write elsewhere."
        )
        error.errno = cause.errno
        raise error from cause


def _replace(path: Path, content: bytes) -> None:
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "the file is write-protected")
    path.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=path.parent, prefix=".draft-") as scratch:
        draft = Path(scratch, path.name)
        with draft.open("wb") as file:
            file.write(content)
            file.flush()
            os.fsync(file.fileno())
        if path.exists():
            shutil.copymode(path, draft)
        draft.replace(path)


def write_json(path: str | os.PathLike[str], content: object) -> None:
    """Write indented JSON, atomically."""
    write_atomically(path, f"{json.dumps(content, indent=1)}\n".encode())


def is_run_file(name: str) -> bool:
    """Whether a run writes a file of this name."""
    weights = re.fullmatch(r"(checkpoint-)?(split|control)-\d+\.safetensors", name)
    return bool(weights) or name in (MANIFEST, METRICS, CURVES, PREDICTIONS)


def run_around(path: Path) -> Path | None:
    """Return the folder of the saved run that holds `path`, at any depth, if there is one."""
    for folder in path.resolve().parents:
        if os.path.isfile(manifest := folder / MANIFEST) and os.access(manifest, os.R_OK):
            with manifest.open("rb") as file:
                if RUN_FORMAT.encode() in file.read(200):
                    return folder
    return None
