"""A graph whose ids are numbers, and a way to follow the advice in an error."""

import re
import shlex

import pytest

from topo_sheaf.data import Files, read_dataset

N = 60
PAIRS = sorted(sorted([v, (v + step) % N]) for v in range(N) for step in (1, 7))
LABELS = [v // 20 for v in range(N)]
MASS = [round(v * 37 % 11 + 0.5, 1) for v in range(N)]


def lines(rows, separator=","):
    return "".join(separator.join(map(str, row)) + "\n" for row in rows)


def nodes(**columns):
    columns = {"id": range(N), "mass": MASS, "label": LABELS} | columns
    return lines([list(columns), *zip(*columns.values(), strict=True)])


EDGES, NODES = lines([["source", "target"], *PAIRS]), nodes()


def save(folder, name, content):
    (folder / name).write_bytes(content.encode() if isinstance(content, str) else content)
    return folder / name


def files(folder, edges=EDGES, nodes=NODES, **options):
    return Files(save(folder, "e.txt", edges), save(folder, "n.txt", nodes), **options)


def read(folder, edges=EDGES, nodes=NODES, **options):
    return read_dataset(files(folder, edges, nodes, **options))


def assert_ring(dataset):
    assert sorted(dataset.complex.edges.tolist()) == PAIRS
    assert dataset.y.tolist() == LABELS


def advice(flag, cause, folder, *tables, **options):
    """Return what the error, which must name `cause`, says to pass to `flag`."""
    with pytest.raises(ValueError, match=cause) as error:
        read(folder, *tables, **options)
    return shlex.split(re.search(rf"--{flag} (.+?)(\.$| for | if | or | to )", str(error.value))[1])
