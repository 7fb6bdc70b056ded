"""Continuous diffusion solves its equation, and the adjoint gives its gradients."""

import json
import math
from dataclasses import replace

import networkx as nx
import pytest
import torch
from scipy.integrate import solve_ivp
from torch.testing import assert_close

import topo_sheaf as ts
from tests.nn.graphs import dense_laplacian, dense_mix, matrices, randomized, sample_graph
from topo_sheaf.cli import main
from topo_sheaf.nn import NSD, ContinuousDiffusionLayer, ContinuousNSD, SheafDiffusionLayer
from topo_sheaf.nn.layers.solver import ADAPTIVE, Solver

GRAPH = sample_graph()
MATRICES = matrices(GRAPH)
TIGHT = {"rtol": 1e-9, "atol": 1e-9}
EULER = {"solver": "euler", "step_size": 1.0}


@pytest.fixture
def x():
    return torch.randn(10, 6, dtype=torch.float64)


def layer_of(maps="diagonal", **options):
    torch.manual_seed(1)
    return randomized(ContinuousDiffusionLayer(6, 2, maps, **options))


def exact(layer, x, time):
    """The linear case: rows of Δ (I ⊗ W1) X W2 are (Δ (I ⊗ W1) ⊗ W2ᵀ) times those of X."""
    left = dense_laplacian(layer, x, GRAPH) @ torch.block_diag(*[layer.w1] * len(x))
    generator = torch.kron(left, layer.w2.T.contiguous())
    return (torch.linalg.matrix_exp(-time * generator) @ x.flatten()).view_as(x)


@pytest.mark.parametrize("evolving", [False, True])
@pytest.mark.parametrize("maps", ["diagonal", "orthogonal", "general"])
def test_one_euler_step_is_the_discrete_layer_with_its_dropout(x, maps, evolving, device):
    options = {"fixed": ["high_pass"], "dropout": 0.3}
    continuous = layer_of(maps, evolving=evolving, **EULER, **options).to(device)
    discrete = SheafDiffusionLayer(6, 2, maps, epsilon=False, **options).to(device, x.dtype)
    discrete.load_state_dict(continuous.state_dict())
    outputs = []
    for layer in (continuous, discrete):
        torch.manual_seed(2)
        outputs.append(layer(*(tensor.to(device) for tensor in (x, *MATRICES))))
    assert_close(*outputs, rtol=0, atol=1e-14)


def test_the_model_with_euler_steps_is_nsd(x):
    options = {"n_layers": 3, "maps": "general", "learner": "mlp", "shared_sheaf": True}
    continuous = randomized(ContinuousNSD(6, 8, 3, **EULER, **options))
    discrete = NSD(6, 8, 3, epsilon=False, **options).double()
    discrete.load_state_dict(continuous.state_dict())
    assert_close(continuous(x, *MATRICES), discrete(x, *MATRICES))


@pytest.mark.parametrize("solver", ADAPTIVE)
def test_the_linear_case_is_the_matrix_exponential(x, solver):
    tolerance = 1e-9 if solver.startswith("dopri") else 1e-4
    options = {"rtol": tolerance, "atol": tolerance, "update_func": None, "fixed": ["low_pass"]}
    layer = layer_of("general", time=1.7, solver=solver, **options)
    assert_close(layer(x, *MATRICES), exact(layer, x, 1.7), rtol=0, atol=50 * tolerance)


@pytest.mark.parametrize(("solver", "order"), [("euler", 1), ("midpoint", 2), ("rk4", 4)])
def test_fixed_step_solvers_converge_at_their_order(x, solver, order):
    layers = [layer_of(solver=solver, step_size=size, update_func=None) for size in (0.1, 0.05)]
    coarse, fine = ((layer(x, *MATRICES) - exact(layer, x, 1.0)).norm() for layer in layers)
    assert math.log2(coarse.item() / fine.item()) == pytest.approx(order, abs=0.15)


@torch.no_grad()
def test_an_evolving_sheaf_agrees_with_scipy_on_the_dense_equation(x):
    layer = layer_of(evolving=True, update_func="tanh", **TIGHT)

    def field(_, flat):
        state = torch.tensor(flat).view_as(x)
        return -(dense_laplacian(layer, state, GRAPH) @ dense_mix(layer, state)).tanh().flatten()

    solution = solve_ivp(field, (0, 1), x.flatten().numpy(), rtol=1e-8, atol=1e-8)
    expected = torch.tensor(solution.y[:, -1]).view_as(x)
    assert_close(layer(x, *MATRICES), expected, rtol=0, atol=1e-6)
    layer.evolving = False
    assert (layer(x, *MATRICES) - expected).abs().max() > 0.01


def test_a_trajectory_follows_the_first_sheaf(x):
    layer, times = layer_of(update_func=None, **TIGHT), [0, 0.3, 0.3, 2]
    expected = torch.stack([exact(layer, x, time) for time in times])
    assert_close(layer.trajectory(x, *MATRICES, times=times), expected)


def test_an_evolving_trajectory_ends_at_the_output(x):
    layer = layer_of(evolving=True, solver="rk4", step_size=0.25)
    assert_close(layer.trajectory(x, *MATRICES, times=[0.5, 1])[-1], layer(x, *MATRICES))


def test_quiet_nodes_do_not_loosen_the_tolerance(x):
    layer = layer_of(time=3.0)
    crowd = nx.disjoint_union(GRAPH, nx.empty_graph(5000))
    padded = torch.cat([x, x.new_zeros(5000, 6)])
    assert_close(layer(padded, *matrices(crowd))[:10], layer(x, *MATRICES))


def noisy_learner(channels, n_outputs):
    class Phi(torch.nn.Linear):
        def forward(self, x_v, x_u):
            pair = torch.nn.functional.dropout(x_v - 2 * x_u, 0.5, self.training)
            return super().forward(pair).tanh()

    return Phi(channels, n_outputs)


def test_dropout_holds_still_within_a_call_and_changes_between_calls(x):
    layer = layer_of(evolving=True, dropout=0.5, learner=noisy_learner, rtol=1e-8, atol=1e-8)
    torch.manual_seed(2)
    adaptive, again = layer(x, *MATRICES), layer(x, *MATRICES)
    layer.solver = Solver("rk4", step_size=0.002)
    torch.manual_seed(2)
    assert_close(layer(x, *MATRICES), adaptive, rtol=0, atol=1e-4)
    assert (again - adaptive).abs().max() > 0.1


def gradients(layer, x, between=lambda: None):
    """The output, and its gradients by the input, the edge weights and every parameter."""
    torch.manual_seed(2)
    weights = (MATRICES[1].to_dense() * (1 + torch.rand(10, 10))).requires_grad_()
    x = x.clone().requires_grad_()
    output = layer(x, MATRICES[0], weights)
    between()
    return output, *torch.autograd.grad(output.sin().sum(), [x, weights, *layer.parameters()])


@pytest.mark.parametrize("evolving", [False, True])
@pytest.mark.parametrize("solver", ["euler", "rk4", "bosh3", "dopri5"])
@pytest.mark.parametrize("maps", ["orthogonal", "general"])
def test_the_adjoint_gives_the_gradients_of_backpropagation(x, maps, solver, evolving):
    layer = layer_of(maps, solver=solver, evolving=evolving, dropout=0.2, fixed=["high_pass"])
    expected = gradients(layer, x)
    layer.solver = replace(layer.solver, adjoint=True)
    assert_close(gradients(layer, x), expected, rtol=1e-9, atol=1e-9)
    assert all(gradient.any() for gradient in expected)


def test_the_adjoint_stays_right_through_long_stiff_diffusion(x):
    options = {"time": 10.0, "normalization": None, "update_func": None, "rtol": 1e-7, "atol": 1e-7}
    layer = layer_of("orthogonal", gate=False, adjoint=True, **options)
    with torch.no_grad():
        layer.w1.copy_(torch.eye(2))
        layer.w2.copy_(torch.eye(3))
    inputs = [x.requires_grad_(), *layer.parameters()]
    found = torch.autograd.grad(layer(x, *MATRICES).square().sum(), inputs)
    expected = torch.autograd.grad(exact(layer, x, 10.0).square().sum(), inputs)
    assert_close(found, expected, rtol=1e-4, atol=1e-5)


def test_the_adjoint_reaches_the_maps_of_a_given_sheaf(x):
    layer, cx = layer_of("identity", adjoint=True, solver="midpoint"), ts.lift(GRAPH)
    maps = torch.randn(2 * cx.shape[1], 2, 2, dtype=x.dtype, requires_grad=True)
    assert torch.autograd.gradcheck(
        lambda maps: layer(x, *MATRICES, sheaf=ts.Sheaf(cx, [maps])), maps, fast_mode=True
    )


def test_the_adjoint_survives_a_change_of_mode_and_leaves_the_random_state(x):
    layer = layer_of(evolving=True, dropout=0.5, adjoint=True, solver="rk4")
    expected, states = gradients(layer, x), []

    def validate():
        layer.eval()
        torch.rand(3)
        states.append(torch.get_rng_state())

    assert_close(gradients(layer, x, validate), expected)
    assert not layer.training and torch.equal(torch.get_rng_state(), states[0])


def test_the_adjoint_stores_one_state_for_each_further_step(x):
    def stored(**options):
        sizes = []
        with torch.autograd.graph.saved_tensors_hooks(lambda t: sizes.append(t.numel()), id):
            layer_of(evolving=True, solver="rk4", **options)(x.requires_grad_(), *MATRICES)
        return sum(sizes)

    assert stored(adjoint=True, time=2.0) - stored(adjoint=True, time=1.0) == 2 * x.numel()
    assert stored(time=2.0) - stored(time=1.0) > 20 * x.numel()


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("solver", ["euler", "dopri5"])
def test_the_cap_on_steps_raises(x, solver, adjoint):
    tight = {} if solver == "euler" else TIGHT
    layer = layer_of(solver=solver, adjoint=adjoint, time=5.0, max_steps=3, **tight)
    with pytest.raises(ValueError, match=r"max_steps=3 steps: raise"):
        layer(x, *MATRICES)


def test_the_cap_is_exact_and_refuses_before_any_work():
    calls = []

    def field(x):
        calls.append(x)
        return x

    Solver("euler", step_size=0.3, max_steps=7).integrate(field, torch.ones(1), 2.1)
    for time in (2.11, 1e308):
        with pytest.raises(ValueError, match="max_steps=7"):
            Solver("euler", step_size=0.3, max_steps=7).integrate(field, torch.ones(1), time)
    assert len(calls) == 7


def test_a_solution_that_is_not_finite_raises(x):
    x[0, 0] = math.nan
    with pytest.raises(FloatingPointError, match="past time 0 of 1"):
        layer_of()(x, *MATRICES)
    with pytest.raises(FloatingPointError, match="past time 1 of 2"):
        Solver().integrate(torch.square, torch.ones(1), 2.0)


@pytest.mark.parametrize("adjoint", [False, True])
@pytest.mark.parametrize("n_nodes", [0, 3])
def test_nothing_moves_without_edges(x, n_nodes, adjoint):
    x = x[:n_nodes].requires_grad_()
    output = layer_of(adjoint=adjoint)(x, torch.zeros(n_nodes, 0))
    assert_close(output, x)
    assert_close(torch.autograd.grad(output.sum(), x)[0], torch.ones_like(x))


@pytest.mark.parametrize(
    "options",
    [
        {"time": -1},
        {"time": math.inf},
        {"time": "1"},
        {"step_size": 0},
        {"rtol": math.nan},
        {"atol": 0},
        {"rtol": 1e-6, "solver": "euler"},
        {"atol": 1e-6, "solver": "rk4"},
        {"solver": "RK4"},
        {"max_steps": 0},
        {"adjoint": "yes"},
        {"evolving": "no"},
    ],
    ids=str,
)
def test_bad_settings_are_named(options):
    with pytest.raises(ValueError, match=next(iter(options))):
        layer_of(**options)


def test_bad_calls_are_named(x):
    with pytest.raises(ValueError, match="cannot evolve"):
        ContinuousNSD(6, 4, 2, evolving=True, shared_sheaf=True).double()(x, *MATRICES)
    for times in ([], [-1], [2, 1]):
        with pytest.raises(ValueError, match="ascend"):
            layer_of().trajectory(x, *MATRICES, times=times)


def test_the_command_line_passes_its_flags_to_the_solver(capsys):
    command = "train karate --model continuous --splits 1 --epochs 2 --json --time 2 --evolving"
    command += " --adjoint --solver midpoint --step-size 0.5 --max-steps"
    assert main([*command.split(), "4"]) == 0
    config = json.loads(capsys.readouterr().out)["config"]
    assert config["evolving"] and config["adjoint"] and "epsilon" not in config
    assert main([*command.split(), "3"]) == 1
    assert "max_steps=3" in capsys.readouterr().err
