"""Adding entries to TopoModelX's own documentation files. Every line already there is kept."""

import re
from collections.abc import Sequence

API_INDEX = "docs/api/nn/simplicial/index.rst"
SPHINX_CONFIG = "docs/conf.py"


def with_pages(index: str, pages: Sequence[str]) -> str:
    """List the missing `pages` in the table of contents, before the first later name."""
    newline = _newline(index)
    tree = re.search(r"^\.\. toctree::.*(?:\n(?:[ \t].*|\r?$))*", index, re.M)
    if tree is None:
        return with_pages(f"{index}{newline * 2}.. toctree::".lstrip(), pages)
    entries = list(re.finditer(r"^([ \t]+)([^\s:].*?)\s*$", tree[0], re.M))
    listed = {re.sub(r".*<(.*)>", r"\1", each[2]).removesuffix(".rst") for each in entries}
    indent = entries[0][1] if entries else "   "
    if not (lines := [indent + page for page in pages if page not in listed]):
        return index
    if later := [each for each in entries if each[2] > pages[-1]]:
        position, addition = tree.start() + later[0].start(), newline.join([*lines, ""])
    else:
        position = tree.start() + len(tree[0].rstrip())
        addition = newline * (1 if entries else 2) + newline.join(lines)
    return index[:position] + addition + index[position:]


def with_thumbnail(config: str, notebook: str) -> str:
    """Name the thumbnail of `notebook` in the gallery's table, if `config` has such a table."""
    key = f'"notebooks/simplicial/{notebook}"'
    if key[1:-1] in re.findall(r"notebooks/simplicial/\w+", config):
        return config
    table = re.search(r"^nbsphinx_thumbnails = \{\r?\n((?:[ \t].*,\r?\n)*)", config, re.M)
    if table is None:
        return config
    line = f'    {key}: "_thumbnails/simplicial/{notebook}.png",{_newline(config)}'
    later = (each for each in re.finditer(r'^    ".*', table[1], re.M) if each[0] > line)
    position = next((table.start(1) + each.start() for each in later), table.end())
    return config[:position] + line + config[position:]


def _newline(text: str) -> str:
    return "\r\n" if "\r\n" in text else "\n"
