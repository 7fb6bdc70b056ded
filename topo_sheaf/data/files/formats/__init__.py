"""Turning a file into tables, with the reader that its name calls for."""

from collections.abc import Callable, Collection
from pathlib import Path

from topo_sheaf.data.files.formats import arrays, binary_tables, graphs, hif, meshes, pajek
from topo_sheaf.data.files.formats.content import Content, open_content
from topo_sheaf.data.files.formats.delimited import read_delimited
from topo_sheaf.data.files.formats.groups import GROUP_ROLES, read_groups
from topo_sheaf.data.files.options import GraphFiles, Source, is_path
from topo_sheaf.data.files.tables import GraphFile, Groups, Table

WHOLE_GRAPHS: dict[str, Callable[[Content], GraphFile]] = {
    ".npz": arrays.read_npz,
    ".mtx": arrays.read_matrix_market,
    ".graphml": graphs.read_graphml,
    ".gexf": graphs.read_gexf,
    ".gml": graphs.read_gml,
    ".json": graphs.read_node_link,
    **dict.fromkeys([".net", ".paj", ".pajek"], pajek.read_pajek),
    **dict.fromkeys([".obj", ".off", ".ply"], meshes.read_mesh),
}
TYPED_TABLES = {
    **dict.fromkeys([".parquet", ".pq"], binary_tables.read_parquet),
    **dict.fromkeys([".feather", ".arrow"], binary_tables.read_feather),
}
WORKBOOKS = (".xlsx", ".xlsm", ".xlsb", ".xls", ".ods")
#: Edge lists end in anything, so any other name is taken for delimited text.
UNSUPPORTED = """
    .dot .gv .gdf .dl .vna .tlp .tgf .xgml .ygf .lgl .leda .lgr .gw .dimacs .graphdb .g6 .s6 .gt
    .gephi .cys .cyjs .sif .xgmml .adjlist .metis .xml .html .jsonl .ndjson .yaml .yml .arff
    .pt .pth .pkl .pickle .gpickle .npy .mat .h5 .hdf5 .rds .rda .rdata .sav .dta .db .sqlite
    .stl .glb .gltf .vtk .vtu .msh .tar .tgz .7z .rar .pdf .docx .numbers
""".split()  # noqa: SIM905


def read_source(
    source: Source, role: str, files: GraphFiles, known: Collection[str] = ()
) -> Table | Groups | GraphFile:
    """Read a file, or take a table from Python.

    Parameters
    ----------
    role : str
        What the source was given as. Simplices and hyperedges differ in size, and give `Groups`.
    known : collection of str
        Likely column names, which tell the header from the rows above it.
    """
    if not is_path(source):
        return binary_tables.from_python(source, role)
    content = open_content(source, files.encoding)
    if content.suffix in UNSUPPORTED:
        raise ValueError(
            f"{content.origin}: the format {content.suffix} is not supported. Save the data as "
            "a table (CSV, TSV, Parquet, Feather, Excel), a graph (GraphML, GEXF, GML, Pajek, "
            "node-link JSON, Matrix Market, npz) or a mesh (OBJ, OFF, PLY)."
        )
    if content.suffix == ".hif" or (content.suffix == ".json" and b'"incidences"' in content.data):
        if role not in ("hyperedges", "nodes"):
            raise ValueError(
                f"{content.origin} holds a hypergraph, in HIF: give it as --hyperedges."
            )
        return hif.read_hif(content)
    if content.suffix in WHOLE_GRAPHS:
        return WHOLE_GRAPHS[content.suffix](content)
    if content.suffix in TYPED_TABLES:
        return TYPED_TABLES[content.suffix](content)
    if content.suffix in WORKBOOKS:
        content = binary_tables.sheet_as_csv(content, role)
    if role in GROUP_ROLES:
        return read_groups(content, Path(source).expanduser(), files)
    if role == "edges" and graphs.is_networkx_edge_list(content):
        return graphs.read_networkx_edge_list(content)
    return read_delimited(content, role, known, files.comment)
