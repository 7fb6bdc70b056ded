"""The data folder, and checked downloads into it."""

import functools
import hashlib
import io
import os
import time
import tomllib
from collections.abc import Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path

import platformdirs

from topo_sheaf._files import write_atomically

HOST = "https://raw.githubusercontent.com"
TIMEOUT_SECONDS = 30
#: The waits before each further attempt at a download.
PAUSE_SECONDS = (0.5, 2.0)

Folder = str | os.PathLike[str] | None


def data_folder() -> Path:
    """Return the folder that ``TOPO_SHEAF_DATA`` names, or else one in the user's cache."""
    chosen = os.environ.get("TOPO_SHEAF_DATA")
    return Path(chosen).expanduser() if chosen else platformdirs.user_cache_path("topo_sheaf")


@dataclass(frozen=True)
class PublishedFile:
    """A published file: where it lies below `HOST`, and what it must hash to."""

    location: str
    checksum: str

    @property
    def address(self) -> str:
        return f"{HOST}/{self.location}"

    def matches(self, content: bytes) -> bool:
        """Compare `content` with a SHA-256 digest, or with a git blob id marked ``git:``."""
        if self.checksum.startswith("git:"):
            blob = b"blob %d\0" % len(content) + content
            return self.checksum == f"git:{hashlib.sha1(blob).hexdigest()}"
        return self.checksum == hashlib.sha256(content).hexdigest()


@functools.cache
def sources() -> dict[str, PublishedFile]:
    """Map each file's path in the data folder to its source."""
    text = resources.files(__package__).joinpath("sources.toml").read_text(encoding="utf-8")
    return {
        f"{group['folder']}/{name}": PublishedFile(f"{group['location']}/{name}", checksum)
        for group in tomllib.loads(text)["group"]
        for name, checksum in group["files"].items()
    }


def open_files(names: Sequence[str], folder: Folder = None) -> list[io.BytesIO]:
    """Return the checked contents of files of the data folder, downloading those it lacks.

    Nothing is written unless a file is missing, so the folder may be read-only.
    """
    root = data_folder() if folder is None else Path(folder).expanduser()
    files = {root / name: sources()[name] for name in names}
    missing = [path for path in files if not path.exists()]
    for done, path in enumerate(missing):
        try:
            _download(files[path], path)
        except OSError as error:
            steps = "".join(
                f"\n  {wanted.name}\n    from {files[wanted].address}\n    into {wanted.parent}"
                for wanted in missing[done:]
            )
            raise OSError(
                f"Could not download {path.name}: {error}\nTry again, set TOPO_SHEAF_DATA to "
                f"another folder, or fetch by hand:{steps}"
            ) from error
    return [io.BytesIO(_read(files[path], path)) for path in files]


def _read(source: PublishedFile, path: Path) -> bytes:
    content = path.read_bytes()
    if not source.matches(content):
        raise ValueError(
            f"{path} does not match its checksum, so it was not opened. Delete it to have it "
            f"downloaded again, or replace it with {source.address}"
        )
    return content


def _download(source: PublishedFile, path: Path) -> None:
    """Give `path` the whole checked file, or leave it absent."""
    import requests

    path.parent.mkdir(parents=True, exist_ok=True)
    for pause in (*PAUSE_SECONDS, None):
        try:
            content = _receive(source.address, path.name)
            break
        except requests.RequestException as error:
            cause, may_pass = _diagnosis(error)
            if pause is None or not may_pass:
                raise OSError(cause) from error
            time.sleep(pause)
    if not source.matches(content):
        raise OSError("what the server sent does not match the checksum.")
    write_atomically(path, content)


def _diagnosis(error: OSError) -> tuple[str, bool]:
    """Say why a request failed, and whether another attempt may succeed."""
    from requests import exceptions

    if isinstance(error, exceptions.ProxyError):  # Its text may hold the proxy's password.
        return "the proxy refused or cannot be reached: check HTTPS_PROXY and NO_PROXY.", False
    if isinstance(error, exceptions.SSLError):
        return (
            "no secure connection was made, as the certificate or the handshake was rejected. If "
            "your network signs certificates itself, set REQUESTS_CA_BUNDLE to its own."
        ), False
    if isinstance(error, exceptions.HTTPError) and error.response is not None:
        status = error.response.status_code
        return f"the server answered {status} {error.response.reason}.", status in (
            408,
            429,
        ) or status >= 500
    if isinstance(error, exceptions.ConnectionError | exceptions.Timeout):
        return "the server cannot be reached.", True
    return str(error), isinstance(error, exceptions.ChunkedEncodingError)


def _receive(address: str, title: str) -> bytes:
    import requests
    from rich.console import Console
    from rich.progress import DownloadColumn, Progress

    content = bytearray()
    # Uncompressed, so that the announced length is the one that the bar counts up to.
    headers = {"Accept-Encoding": "identity"}
    with requests.get(address, headers=headers, stream=True, timeout=TIMEOUT_SECONDS) as reply:
        reply.raise_for_status()
        size = int(reply.headers.get("Content-Length", 0)) or None
        columns = (*Progress.get_default_columns(), DownloadColumn())
        with Progress(*columns, console=Console(stderr=True)) as bars:
            bar = bars.add_task(title, total=size)
            for chunk in reply.iter_content(1 << 16):
                content += chunk
                bars.advance(bar, len(chunk))
    return bytes(content)
