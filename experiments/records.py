"""CSV files that grow by a row for each finished piece of work, so that any run resumes."""

import hashlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

import pandas as pd
from filelock import FileLock

from topo_sheaf._files import write_atomically
from topo_sheaf.training import Config

FOLDER = Path(__file__).parent / "records"
#: What the records mean by a setting that they leave out, for any model and then for each. It
#: stays put if the package's defaults move.
DEFAULTS = json.loads((FOLDER / "defaults.json").read_bytes())


def recorded(settings: Mapping[str, Any]) -> Config:
    """Return the config that settings on record stand for."""
    own = DEFAULTS.get(settings.get("model", DEFAULTS["any"]["model"]), {})
    return Config(**DEFAULTS["any"] | own | dict(settings))


def changed(config: Config) -> dict[str, Any]:
    """Return the settings that a record of `config` lists: undo `recorded`."""
    defaults = recorded({"model": config.model}).to_dict() | {"model": DEFAULTS["any"]["model"]}
    return {key: value for key, value in config.to_dict().items() if value != defaults[key]}


def digest(config: Config) -> str:
    """Name a run's settings, seed included. A score under any other name is out of date."""
    return hashlib.sha256(json.dumps(changed(config), sort_keys=True).encode()).hexdigest()[:8]


class Records:
    """A table in `folder`, sorted by its `keys`, with one row for each of their values."""

    def __init__(self, folder: Path, name: str, keys: list[str]) -> None:
        self.path, self.keys = folder / f"{name}.csv", keys

    def read(self) -> pd.DataFrame:
        """Return every row."""
        if not self.path.exists():
            return pd.DataFrame(columns=self.keys)
        return pd.read_csv(self.path, dtype={"digest": str})

    def done(self) -> set[tuple[Any, ...]]:
        """Return the keys of every row."""
        return set(self.read()[self.keys].itertuples(index=False, name=None))

    def add(self, *rows: dict[str, Any]) -> None:
        """Write rows, in place of any with the same keys. Several processes may do so at once."""
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(self.path.with_suffix(".lock")):
            table = pd.DataFrame([*self.read().to_dict("records"), *rows])
            table = table.drop_duplicates(self.keys, keep="last").sort_values(self.keys)
            self._write(table)

    def forget(self, datasets: Collection[str]) -> None:
        """Remove the rows of these data sets."""
        with FileLock(self.path.with_suffix(".lock")):
            table = self.read()
            self._write(table[~table.dataset.isin(datasets)])

    def _write(self, table: pd.DataFrame) -> None:
        write_atomically(self.path, table.to_csv(index=False).encode())
