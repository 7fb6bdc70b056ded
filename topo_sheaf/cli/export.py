"""``topo-sheaf export``."""

from pathlib import Path
from typing import Annotated

import tyro

from topo_sheaf import upstream


def export(
    checkout: Annotated[Path, tyro.conf.arg(metavar="CHECKOUT")],
    /,
    layer: str = "SheafDiffusionLayer",
    model: str | None = None,
    overwrite: tyro.conf.FlagCreatePairsOff[bool] = False,
) -> None:
    """Write a pull request for a layer into a TopoModelX checkout: code, tests and docs.

    Parameters
    ----------
    checkout
        The top folder of a clone of TopoModelX.
    layer
        SheafDiffusionLayer, SheafHSNLayer, or your own layer on nodes as module:Class.
    model
        Your own model, as module:Class. By default, a reference layer has its model, and one is
        written for your layer.
    overwrite
        Replace files that exist with other content.
    """
    result = upstream.export(checkout, layer, model, overwrite=overwrite)
    for path in result.written:
        print(path)
    print(
        f"Wrote {len(result.written)} files to {checkout}; {len(result.unchanged)} were up to date."
    )
    for path in result.written:
        if path.suffix == ".md":
            print(f"{path} is the text of the pull request: paste it, and do not commit it.")
    if result.requirements:
        print(f"Add to the dependencies in its pyproject.toml: {', '.join(result.requirements)}.")
