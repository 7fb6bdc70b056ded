"""What is drawn is the complex and the sheaf that were given."""

import math

import networkx as nx
import numpy as np
import pytest
import torch
from matplotlib import pyplot
from matplotlib.collections import LineCollection, PathCollection, PolyCollection
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from scipy.spatial.distance import pdist
from toponetx import CellComplex

import topo_sheaf as ts
from topo_sheaf import plot
from topo_sheaf.plot.angles import restrict_to_edges, rotations

TRIANGLE = ts.lift(nx.cycle_graph(3), max_rank=2)


def drawn(ax, kind):
    return [artist for artist in ax.collections if isinstance(artist, kind)]


def legend(ax):
    return [text.get_text() for text in ax.get_legend().get_texts()]


def rows_at(points, pos):
    return tuple(int(np.abs(pos - point).sum(1).argmin()) for point in points)


def rotation(degrees):
    return torch.linalg.matrix_exp(math.radians(degrees) * torch.tensor([[0.0, -1.0], [1.0, 0.0]]))


def twisted(matrix):
    sheaf = ts.Sheaf.constant(TRIANGLE, len(matrix))
    sheaf[(0,), (0, 1)][:] = matrix
    return sheaf


def test_every_cell_is_drawn_in_its_place_and_every_node_with_its_class(karate):
    ax, pos = Figure().subplots(), plot.layout(karate)
    assert plot.draw_complex(karate, ax=ax) is ax and not pyplot.get_fignums()
    (edges,), (faces,) = drawn(ax, LineCollection), drawn(ax, PolyCollection)
    assert [rows_at(ends, pos) for ends in edges.get_segments()] == karate.cells(1)
    assert [rows_at(path.vertices[:-1], pos) for path in faces.get_paths()] == karate.cells(2)
    for k, dots in enumerate(drawn(ax, PathCollection)):
        assert_allclose(dots.get_offsets(), pos[(karate.y == k).numpy()])
    assert legend(ax) == ["Mr. Hi", "Officer", "filled face"]


def test_polygons_follow_their_cycle_and_positions_their_labels():
    cx = ts.lift(CellComplex([list("acbde")]))
    pos = {label: (k, k * k) for k, label in enumerate("edcba")}
    (faces,) = drawn(plot.draw_sheaf(ts.Sheaf.constant(cx, 2), pos=pos), PolyCollection)
    assert_allclose(faces.get_paths()[0].vertices[:-1], [pos[label] for label in "acbde"])


def test_labels_stay_text():
    cx = ts.lift(nx.path_graph([r"$\oops$", "_b", "c"]))
    ax = plot.draw_complex(cx, y=["$1^$", "_hidden", None], labels=True)
    ax.figure.draw_without_rendering()
    assert legend(ax) == ["$1^$", "_hidden", "no label"]
    assert [text.get_text() for text in ax.texts] == cx.nodes


def test_labels_keep_clear_of_a_rings_edges_and_inside_the_axes():
    cx, ax = ts.lift(nx.cycle_graph(6)), Figure((3, 3)).subplots()
    plot.draw_complex(cx, labels=True, ax=ax).figure.draw_without_rendering()
    edges = [ax.transData.transform_path(p) for p in drawn(ax, LineCollection)[0].get_paths()]
    for box in (text.get_window_extent() for text in ax.texts):
        assert not any(edge.intersects_bbox(box, filled=False) for edge in edges)
        assert ax.bbox.count_contains(box.corners()) == 4


def test_many_edges_do_not_hide_the_nodes(karate):
    small, large = map(plot.draw_complex, (karate, ts.lift(nx.circulant_graph(300, [1, 7, 40]))))
    few, many = (drawn(ax, LineCollection)[0] for ax in (small, large))
    assert many.get_color()[0, 0] > few.get_color()[0, 0]
    assert drawn(large, PathCollection)[0].get_sizes() ** 0.5 > 12 * many.get_linewidth()[0]


def test_a_predicted_class_keeps_its_name_and_colour(karate):
    truth, guess = plot.draw_complex(karate), plot.draw_complex(karate, y=torch.ones(34).long())
    assert legend(guess)[0] == "Officer"
    colours = [drawn(ax, PathCollection)[-1].get_facecolor() for ax in (truth, guess)]
    assert_allclose(*colours)


@pytest.mark.parametrize(
    ("y", "label"), [(torch.arange(34.0), "Node value"), (torch.arange(34), "Class number")]
)
def test_numbers_and_many_classes_get_a_colour_bar(karate, y, label):
    ax = plot.draw_complex(karate, y=y)
    assert_allclose(drawn(ax, PathCollection)[0].get_array(), y)
    assert ax.figure.axes[1].get_ylabel() == label


def test_the_negative_edges_of_a_signed_sheaf_are_those_between_classes(karate):
    ax, pos = plot.draw_sheaf(ts.theory.signed_sheaf(karate), karate), plot.layout(karate)
    positive, negative = drawn(ax, LineCollection)
    between = [(u, v) for u, v in karate.cells(1) if karate.y[u] != karate.y[v]]
    assert [rows_at(ends, pos) for ends in negative.get_segments()] == between
    handles = dict(zip(legend(ax), ax.get_legend().legend_handles, strict=True))
    assert_allclose(positive.get_color()[0], handles["transport +"].get_color())
    assert_allclose(negative.get_color()[0], handles["transport −"].get_color())
    (faces,) = drawn(ax, PolyCollection)
    assert (faces.get_facecolor() == handles["holonomy +"].get_facecolor()).all()


def test_colours_match_their_bars_and_widths_the_laplacian():
    ax = plot.draw_sheaf(twisted(0.5 * rotation(-70.5)))
    (edges,), (faces,) = drawn(ax, LineCollection), drawn(ax, PolyCollection)
    bars = {bar.get_ylabel()[:5]: bar.collections[-1] for bar in ax.figure.axes[1:]}
    assert_allclose(edges.get_color(), bars["Edges"].to_rgba([70.5, 0, 0]))
    assert_allclose(faces.get_facecolor(), bars["Faces"].to_rgba([70.5]))
    thin, wide, same = edges.get_linewidths()
    assert thin < wide == same


@pytest.mark.parametrize(
    ("matrix", "angle", "reflects"),
    [
        (torch.tensor([[-2.0]]), 180, True),
        (torch.tensor([[3.0]]), 0, False),
        (-torch.eye(2), 180, False),
        (torch.diag(torch.tensor([1e-9, -5.0])), 0, True),
        (torch.block_diag(rotation(40), -torch.eye(1)), 40, True),
        (torch.block_diag(rotation(40), rotation(-100)), 100, False),
    ],
)
def test_known_angles(matrix, angle, reflects):
    for found in rotations(restrict_to_edges(twisted(matrix), None), TRIANGLE):
        assert (found.angle[0], found.reflects[0]) == (pytest.approx(angle, abs=1e-3), reflects)


@pytest.mark.parametrize("stalk_dim", [1, 2, 3])
def test_general_maps_look_the_same_under_any_numbering_and_flat_ones_flat(stalk_dim):
    cx = ts.lift(nx.complete_graph(4), max_rank=2)
    sheaf = ts.Sheaf.random(cx.skeleton(1), stalk_dim, "general", dtype=torch.float64)
    mirror = ts.Sheaf.from_maps(
        sheaf.complex, lambda node, edge: sheaf[(3 - node[0],), tuple(3 - v for v in edge)]
    )
    for rank, first, second in zip(
        (1, 2), rotations(sheaf, cx), rotations(mirror, cx), strict=True
    ):
        rows = [cx.locate([3 - v for v in cell])[1] for cell in cx.cells(rank)]
        assert_allclose(first.angle, second.angle[rows], atol=1e-6)
        assert (first.reflects == second.reflects[rows]).all()
    flat = ts.Sheaf.random(cx, stalk_dim, "general", commuting=True)
    assert rotations(restrict_to_edges(flat, None), cx)[1].angle.max() < 1e-3


def test_a_singular_map_is_marked_and_spoils_only_its_own_cells():
    cx = ts.lift(nx.complete_graph(4), max_rank=2)
    sheaf = ts.Sheaf.constant(cx, 2)
    sheaf[(1,), (0, 1)][:] = torch.outer(torch.tensor([0.1, 0.3]), torch.tensor([0.7, 0.9]))
    for rank, found in enumerate(rotations(restrict_to_edges(sheaf, None), cx), start=1):
        assert np.isnan(found.angle).tolist() == [{0, 1} <= {*cell} for cell in cx.cells(rank)]
    assert legend(plot.draw_sheaf(sheaf))[-2:] == ["singular map", "no holonomy"]


def test_dims_part_a_layers_learned_maps_from_its_fixed_ones(karate):
    sheaf = ts.nn.SheafDiffusionLayer(6, 2, fixed=["high_pass"]).sheaf(torch.randn(34, 6), karate)
    whole, learned, fixed = (
        rotations(restrict_to_edges(sheaf, d), karate)[0] for d in (None, range(2), 2)
    )
    assert_allclose(whole.angle, learned.angle, atol=1e-6)
    assert whole.reflects.all() and fixed.reflects.all() and not learned.reflects.any()
    assert "edge reflects" not in legend(plot.draw_sheaf(sheaf, karate, dims=[0, 1]))


@pytest.mark.parametrize("max_rank", [0, 1, 3])
@pytest.mark.parametrize("graph", [nx.empty_graph(0), nx.empty_graph(3), nx.complete_graph(4)])
def test_degenerate_complexes_draw_all_their_nodes(graph, max_rank):
    cx = ts.lift(graph, max_rank)
    for ax in (plot.draw_complex(cx), plot.draw_sheaf(ts.Sheaf.constant(cx, 2))):
        ax.figure.draw_without_rendering()
        assert len(drawn(ax, PathCollection)[0].get_offsets()) == len(graph)


def test_arrows_point_along_the_flow_and_widen_with_it():
    cx, pos = ts.lift(nx.cycle_graph(4)), np.array([[0.0, 0], [1, 0], [1, 1], [0, 1]])
    flow = torch.tensor([[2.0], [-1.0], [0.0], [1e-7]])  # On (0, 1), (0, 3), (1, 2) and (2, 3).
    ax = plot.draw_flow(cx, flow, pos=pos)
    strong, weak = (path.vertices for path in drawn(ax, PolyCollection)[0].get_paths())
    assert_allclose([strong[0], weak[0]], [[0.9, 0], [0, 0.1]])
    assert np.ptp(strong[:, 1]) == pytest.approx(2 * np.ptp(weak[:, 0]))
    assert legend(ax) == ["flow of 2"]

    (arrows,) = drawn(plot.draw_flow(cx, flow, largest=4, pos=pos), PolyCollection)
    assert np.ptp(arrows.get_paths()[0].vertices[:, 1]) == pytest.approx(np.ptp(weak[:, 0]))
    for nothing in (plot.draw_flow(cx, 0 * flow), plot.draw_flow(cx, 1e-7 * flow, largest=1)):
        assert not drawn(nothing, PolyCollection)


def test_layout_keeps_nodes_and_components_apart():
    parts = [nx.star_graph(6), nx.empty_graph(3), nx.cycle_graph(8), nx.path_graph(2)]
    cx = ts.lift(nx.disjoint_union_all(parts))
    pos = plot.layout(cx)
    assert pdist(pos).min() > 0.7
    assert_allclose(np.linalg.norm(np.diff(pos[cx.edges], axis=1), axis=2), 1, atol=0.3)
    assert_allclose(pos, plot.layout(cx))


def test_a_large_layout_unfolds_a_grid():
    cx = ts.lift(nx.grid_2d_graph(50, 50))
    true, found = (pdist(points[::7]) for points in (np.array(cx.nodes), plot.layout(cx)))
    assert np.corrcoef(true, found)[0, 1] > 0.95


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda cx: plot.draw_complex(nx.path_graph(2)), TypeError, "lift"),
        (lambda cx: plot.draw_complex(cx, max_cells=156), ValueError, "157 cells"),
        (lambda cx: plot.draw_complex(cx, pos={0: (0, 0)}), ValueError, "lacks 33"),
        (lambda cx: plot.draw_complex(cx, pos=torch.ones(34, 3)), ValueError, "two finite"),
        (lambda cx: plot.draw_complex(cx, y=torch.ones(34, 2)), ValueError, "argmax"),
        (lambda cx: plot.draw_complex(cx, ax=[None]), TypeError, "one matplotlib Axes"),
        (lambda cx: plot.draw_flow(cx, torch.ones(78, 2)), ValueError, "78 edges"),
        (lambda cx: plot.draw_flow(cx, torch.ones(78) / 0), ValueError, "finite"),
        (lambda cx: plot.draw_flow(cx, torch.ones(78), largest=0), ValueError, "positive"),
        (lambda cx: plot.draw_sheaf(cx), TypeError, "Expected a Sheaf"),
        (lambda cx: plot.draw_sheaf(ts.Sheaf.random(cx, (2, 1))), ValueError, "square maps"),
        (lambda cx: plot.draw_sheaf(ts.Sheaf.random(cx), dims=0), ValueError, "mix dims"),
        (lambda cx: plot.draw_sheaf(ts.Sheaf.random(cx), dims=2), ValueError, "0 to 1"),
        (lambda cx: plot.draw_sheaf(ts.Sheaf.random(cx), TRIANGLE), ValueError, "nodes and edges"),
    ],
)
def test_bad_input_is_named_and_opens_no_figure(karate, call, error, message):
    with pytest.raises(error, match=message):
        call(karate)
    assert not pyplot.get_fignums()
