"""Edits to text that others wrote: a module's imports, and TopoModelX's index files."""

import pytest

from topo_sheaf.upstream.indexes import with_pages, with_thumbnail
from topo_sheaf.upstream.sources import Source, relocated

TREE = "Title\n\n.. toctree::\n   :maxdepth: 2\n\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (f"{TREE}   a\n   z", f"{TREE}   a\n   m_layer\n   m\n   z"),
        (f"{TREE}   a", f"{TREE}   a\n   m_layer\n   m"),
        (f"{TREE}   a\n\nzebra\n", f"{TREE}   a\n   m_layer\n   m\n\nzebra\n"),
        (f"{TREE}   Mine <m_layer>\n", f"{TREE}   Mine <m_layer>\n   m\n"),
        (TREE, f"{TREE}   m_layer\n   m\n\n"),
        ("Title\nText", "Title\nText\n\n.. toctree::\n\n   m_layer\n   m"),
    ],
)
def test_pages_are_listed_once(before, after, newline):
    before, after = before.replace("\n", newline), after.replace("\n", newline)
    assert with_pages(before, ["m_layer", "m"]) == after
    assert with_pages(after, ["m_layer", "m"]) == after


def test_thumbnails_are_listed_once_and_in_order():
    config = 'title = "x"\nnbsphinx_thumbnails = {\n}\nother = {\n    "z": 1,\n}\n'
    for name in ("b_train", "c_train", "a_train", "b_train"):
        config = with_thumbnail(config, name)
    exec(config, settings := {})
    assert list(settings["nbsphinx_thumbnails"].items()) == [
        (f"notebooks/simplicial/{name}_train", f"_thumbnails/simplicial/{name}_train.png")
        for name in "abc"
    ]
    assert (settings["title"], settings["other"]) == ("x", {"z": 1})
    assert with_thumbnail("title = 1\n", "a_train") == "title = 1\n"


def test_moved_imports_are_renamed_and_sorted_with_their_comments():
    before = '''"""Mentions from lab.base import A."""

from .base import A  # Relative.
import math

import torch
# Wrapped.
from topomodelx.utils.scatter import (
    scatter,
)


def late():
    from lab.base import B
'''
    after = '''"""Mentions from lab.base import A."""

import math

import torch

from topomodelx.nn.base import A  # Relative.
# Wrapped.
from topomodelx.utils.scatter import (
    scatter,
)


def late():
    from topomodelx.nn.base import B
'''
    for text in (before, after):
        assert (
            relocated(Source("X", "lab.model", text), {"lab.base": "topomodelx.nn.base"}) == after
        )
