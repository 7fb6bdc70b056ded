"""What the commands that apply a run share: their input, and where their table goes."""

import sys
from pathlib import Path
from typing import Any

from topo_sheaf.cli.data import NO_GRAPH, chosen_data
from topo_sheaf.data.files import GraphFiles
from topo_sheaf.tasks.output_tables import OutputTable, check_destination


def checked_input(
    dataset: str | None,
    files: Any,
    out: Path | None,
    overwrite: bool,
    content: str,
    also_read: Path | None = None,
) -> GraphFiles | str | None:
    """Return the data that the flags name, if any, and refuse a bad `out` before any work."""
    data = None
    if dataset is not None or files != NO_GRAPH:
        data = chosen_data(dataset, files, kind=GraphFiles)
    if out is not None:
        out, inputs = out.expanduser(), [*getattr(data, "paths", ())]
        inputs += [also_read.expanduser()] if also_read else []
        if out.exists() and any(path.exists() and out.samefile(path) for path in inputs):
            raise FileExistsError(f"{out} is an input of this command: choose another --out.")
        check_destination(out, overwrite, content)
    return data


def write_table(table: OutputTable, out: Path | None, overwrite: bool) -> None:
    """Save a table in `out` or, without one, print it as CSV."""
    if out is None:
        sys.stdout.buffer.write(table.to_csv())
    else:
        table.save(out, overwrite=overwrite)
        print(f"Wrote {len(table.ids):,} {table.content} to {out}.", file=sys.stderr)
