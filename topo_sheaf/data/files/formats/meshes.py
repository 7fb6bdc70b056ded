"""Meshes in OBJ, OFF and PLY files, read by trimesh."""

import io
import re
from typing import Any

import numpy as np
import pyarrow as pa

from topo_sheaf.data.files.formats.content import Content, parsing
from topo_sheaf.data.files.tables import GraphFile, Groups, Table

#: Given materials, textures or normals, trimesh splits an OBJ mesh and renumbers its vertices.
_NOT_GEOMETRY = re.compile(rb"(?m)^[ \t]*(?:vt|vn|usemtl|mtllib|o|g|s)\b.*$|/\S*")


def read_mesh(content: Content) -> GraphFile:
    """Read the faces, and each vertex's position and any other properties.

    Vertices keep the file's numbers: from 1 in OBJ, and from 0 in OFF and PLY.
    """
    from trimesh.exchange.load import mesh_loaders
    from trimesh.geometry import triangulate_quads

    kind = content.suffix[1:]
    with parsing(content.origin, f"a mesh in {kind.upper()}", "Export it again, as triangles."):
        data = _plain_obj(content.data) if kind == "obj" else content.data
        options = {"maintain_order": True, "fix_texture": False, "skip_materials": True}
        mesh = mesh_loaders[kind](io.BytesIO(data), **options)
        (mesh,) = mesh["geometry"].values() if mesh.get("geometry") else [mesh]
        if mesh.get("faces") is None or not len(mesh["faces"]):
            raise ValueError("it has no faces")
        faces = triangulate_quads(mesh["faces"])
        columns = dict(zip("xyz", np.asarray(mesh["vertices"]).T, strict=True)) | _properties(mesh)
    first = int(kind == "obj")
    columns = {"id": np.arange(len(columns["x"])) + first} | columns
    nodes = Table.of(f"{content.origin} (vertices)", [(k, pa.array(v)) for k, v in columns.items()])
    rows = np.arange(faces.size) // 3 + 1
    members = Table(f"{content.origin} (faces)", [""], [pa.array(faces.ravel() + first)], rows)
    note = f"The mesh gives {len(faces):,} triangles; any larger faces are cut into triangles."
    return GraphFile(nodes, groups=Groups(members, np.full(len(faces), 3)), notes=(note,))


def _plain_obj(data: bytes) -> bytes:
    """Keep the geometry. A negative index counts back from its own line, unlike in trimesh."""
    data = _NOT_GEOMETRY.sub(b"", data)
    if not re.search(rb"(?m)^[ \t]*f\s.*-", data):
        return data
    lines, count = [line.split() for line in data.splitlines()], 0
    for words in lines:
        count += words[:1] == [b"v"]
        if words[:1] == [b"f"]:
            words[1:] = [b"%d" % (count + 1 + int(w)) if w[:1] == b"-" else w for w in words[1:]]
    return b"\n".join(map(b" ".join, lines))


def _properties(mesh: dict[str, Any]) -> dict[str, np.ndarray]:
    """Return what a PLY file says of each vertex beside its position, such as a label."""
    vertex = mesh.get("metadata", {}).get("_ply_raw", {}).get("vertex", {"properties": ()})
    names = [name for name in vertex["properties"] if name not in ("x", "y", "z", "id")]
    columns = {name: np.asarray(vertex["data"][name]).squeeze() for name in names}
    return {
        name: values.astype(values.dtype.newbyteorder("="))
        for name, values in columns.items()
        if values.ndim == 1 and values.dtype.kind in "iuf"
    }
