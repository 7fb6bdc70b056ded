"""The bytes of a file, unpacked."""

import bz2
import codecs
import gzip
import io
import lzma
import warnings
import zipfile
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import pyarrow as pa
import webencodings

from topo_sheaf.data.files.options import Source
from topo_sheaf.data.files.tables import listing

_DECOMPRESS: dict[str, Callable[[bytes], bytes]] = {
    ".gz": gzip.decompress,
    ".bz2": bz2.decompress,
    ".xz": lzma.decompress,
    ".zst": lambda data: pa.input_stream(pa.py_buffer(data), "zstd").read(),
    ".lz4": lambda data: pa.input_stream(pa.py_buffer(data), "lz4").read(),
}


@dataclass(frozen=True, eq=False)
class Content:
    """What a file holds.

    Attributes
    ----------
    origin : str
        The file, as messages call it.
    suffix : str
        The ending that names the format, in lower case, such as ".csv" for "Edges.CSV.gz".
    data : bytes
    encoding : str
        That of the text, unless it starts with a byte-order mark.
    """

    origin: str
    suffix: str
    data: bytes
    encoding: str = "utf-8"

    @property
    def stream(self) -> io.BytesIO:
        """The data, as an open file."""
        return io.BytesIO(self.data)

    @cached_property
    def text(self) -> str:
        """The data, decoded."""
        try:
            encoding = webencodings.Encoding(self.encoding, codecs.lookup(self.encoding))
            text, _ = webencodings.decode(self.data, encoding, "strict")
        except LookupError:
            raise ValueError(f"Unknown --encoding {self.encoding!r}: try cp1252.") from None
        except UnicodeDecodeError as error:
            row = self.data.count(b"\n", 0, error.start) + 1
            raise ValueError(
                f"{self.origin}, row {row}: the text is not {self.encoding}. Save the file as "
                "UTF-8, or give its encoding, such as --encoding cp1252 or --encoding utf-16-le. "
                "If it is no text, its format is not supported, or not what its name says."
            ) from error
        if "\0" in text:
            row = text.count("\n", 0, text.index("\0")) + 1
            raise ValueError(
                f"{self.origin}, row {row}: there is a NUL character, so this is no "
                f"{self.encoding} text. Remove it, save the file as UTF-8, or give its encoding, "
                "such as --encoding utf-16-le."
            )
        return text


@contextmanager
def parsing(origin: str, kind: str, remedy: str = "Export it again.") -> Iterator[None]:
    """Name the file and its format in whatever a library's reader raises, and mute its warnings."""
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    except MemoryError:
        raise
    except Exception as error:  # Readers raise every kind of error on a damaged file.
        problem = str(error)[:200].rstrip(".") or type(error).__name__
        problem = f"{problem} is missing or unknown" if isinstance(error, KeyError) else problem
        raise ValueError(f"{origin} cannot be read as {kind} ({problem}). {remedy}") from error


def open_content(source: Source, encoding: str) -> Content:
    """Read a file that is not empty, and decompress it if its name says so."""
    path = Path(source).expanduser()
    if not path.is_file():
        raise FileNotFoundError(f"There is no file {path}: check the path.")
    data, name = path.read_bytes(), Path(path.name.lower().replace(".graphmlz", ".graphml.gz"))
    if name.suffix in _DECOMPRESS:
        with parsing(str(path), f"a {name.suffix} file", "Compress it again, or correct its name."):
            data, name = _DECOMPRESS[name.suffix](data), Path(name.stem)
    elif name.suffix == ".zip":
        with parsing(str(path), "a zip archive of one file", "Unpack it, and give the file."):
            data, name = _unzip(data)
    if not data:
        raise ValueError(f"{path} is empty: export it again.")
    return Content(str(path), name.suffix, data, encoding)


def _unzip(data: bytes) -> tuple[bytes, Path]:
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        names = [n for n in archive.namelist() if not (n.endswith("/") or n.startswith("__MACOSX"))]
        if len(names) != 1:
            raise ValueError(f"it holds {listing(names) or 'none'}")
        return archive.read(names[0]), Path(names[0].lower())
