"""What an epoch does with a model: a training step, and a pass without gradients."""

import inspect
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import cache, cached_property
from typing import Self, get_args

import torch
from torch import Tensor, nn

from topo_sheaf._checks import check_count
from topo_sheaf.core.complex import Complex
from topo_sheaf.linalg.sparse import SPARSE_DENSITY
from topo_sheaf.nn import Network, WithHead, in_chunks
from topo_sheaf.nn.edge_features import report_ignored
from topo_sheaf.tasks.examples.base import Examples
from topo_sheaf.tasks.examples.nodes import Nodes
from topo_sheaf.tasks.targets.base import Loss
from topo_sheaf.tasks.task import Task
from topo_sheaf.training.config import FitConfig
from topo_sheaf.training.runtime import check_supported

# Unless told, a graph goes in chunks of this many edges: for prediction if it has more than the
# first count, and for full-batch training, which reuses its matrices, if more than the second.
CHUNK_SIZE, LARGE_TO_PREDICT, LARGE_TO_TRAIN = 2**15, 2**18, 2**21


def model_inputs(model: nn.Module, cx: Complex, x_0: Tensor) -> tuple[object, ...]:
    """Gather the arguments of `model`, on its device and in its precision.

    They are `x_0`, sparse only if the model has a true ``accepts_sparse``, and then
    ``model.structure(cx)`` or, without that method, the incidence and adjacency matrices.
    A `Network` with ``edge_channels`` gets `cx` itself, whose features on edges no matrix holds.
    """
    x_0 = _features(model, x_0)
    cx, dtype = cx.to(x_0.device), x_0.dtype
    if cx.x_1 is not None and isinstance(model, Network) and model.edge_channels:
        return x_0, cx
    if structure := getattr(model, "structure", None):
        arguments = structure(cx)
    else:
        arguments = cx.incidence_matrix(1, dtype=dtype), cx.adjacency_matrix(0, dtype=dtype)
    if cx.x_1 is not None and not any(each is cx or each is cx.x_1 for each in arguments):
        report_ignored(type(model).__name__)
    return x_0, *arguments


def _takes_domain(model: nn.Module) -> bool:
    """Tell whether a model takes a complex in place of its matrices.

    A `Network` does, unless a subclass has its own `structure`, or its own `forward` or
    `hidden_states` without `Complex` in the annotation of the argument after the features.
    """
    if isinstance(model, WithHead):
        return True
    for own in map(vars, (model, *type(model).__mro__) if isinstance(model, Network) else ()):
        methods = [own[name] for name in ("forward", "hidden_states") if name in own]
        if not all(map(_accepts_complex, methods)):
            return False
        if "forward" in own or "structure" in own:
            return "forward" in own
    return False


@cache
def _accepts_complex(method: Callable[..., object]) -> bool:
    kinds = [each.annotation for each in inspect.signature(method).parameters.values()]
    return len(kinds) > 2 and Complex in (kinds[2], *get_args(kinds[2]))


def top_rank(model: nn.Module) -> int:
    """Return the highest rank of cells that any part of a model reads."""
    return max(1, *(getattr(part, "max_rank", 1) for part in model.modules()))


def _features(model: nn.Module, x_0: Tensor) -> Tensor:
    if not getattr(model, "accepts_sparse", False):
        x_0 = x_0.to_dense()
    elif x_0.is_sparse or x_0.count_nonzero() <= SPARSE_DENSITY * x_0.numel():
        x_0 = x_0.to_sparse().coalesce()
    return x_0.to(next(model.parameters(), x_0))


def constant(tensor: Tensor) -> Tensor:
    """Return data that every epoch can use: with no autograd graph, and no inference tensor."""
    if tensor.is_inference() and not torch.is_inference_mode_enabled():
        return tensor.detach().clone()
    return tensor.detach() if tensor.requires_grad else tensor


def _checked(outputs: object, examples: Examples, n_outputs: int | None) -> Tensor:
    shape = None if n_outputs is None else (len(examples), n_outputs)
    if isinstance(outputs, Tensor) and shape in (None, outputs.shape):
        return outputs
    got = tuple(outputs.shape) if isinstance(outputs, Tensor) else type(outputs).__name__
    remedy = f"End it with a linear layer to {n_outputs or 'n_outputs'} channels."
    if got[0] == examples.complex.shape[0] != len(examples):
        remedy = (
            f"That is a row for each node, and not for each {examples.kind}: put the model under "
            "a head, such as GraphHead or CellHead, with topo_sheaf.nn.WithHead."
        )
    raise ValueError(
        f"The model must return outputs of shape {shape or '(n_examples, n_outputs)'}, but "
        f"returned {got}. {remedy}"
    )


class Objective(nn.Module):
    """A model's training loss. As a module, it lets DistributedDataParallel see the penalty too."""

    def __init__(self, model: nn.Module, loss: Loss) -> None:
        super().__init__()
        self.model, self.loss = model, loss

    def forward(self, logits: Callable[[], Tensor], rows: Tensor, y: Tensor) -> Tensor:
        """Run the model by calling `logits`, and compare `rows` with their targets `y`."""
        loss = self.loss(logits().index_select(0, rows), y)
        penalty = getattr(self.model, "penalty", None)
        return loss if penalty is None else loss + penalty()


class Predictor:
    """A model bound to examples. The same tensors go in at every call, so caches hold."""

    def __init__(
        self, model: nn.Module, examples: Examples, n_outputs: int | None, chunk_size: int | None
    ) -> None:
        cx, like = examples.complex, next(model.parameters(), examples.features)
        check_supported(like.device)
        self.model, self.cx, self.x_0 = model, cx, constant(examples.features)
        self.device, self.examples, self.n_outputs = like.device, examples, n_outputs
        self.extra = tuple(constant(each).to(self.device) for each in examples.extra_inputs)
        is_bare = isinstance(model, Network) and _takes_domain(model)
        if self.extra and is_bare and getattr(model, "task", "node") == "node":
            raise ValueError(
                f"{type(model).__name__} predicts for nodes, and not for each {examples.kind}: put "
                "it under a head with topo_sheaf.nn.WithHead, or use topo_sheaf.training.train."
            )
        if chunk_size is not None:
            check_count("chunk_size", chunk_size)
        is_large = cx.structure.count(1) > LARGE_TO_PREDICT
        self.chunk_size = CHUNK_SIZE if chunk_size is None and is_large else chunk_size

    @classmethod
    def on(cls, model: nn.Module, task: Task, chunk_size: int | None) -> Self:
        """Bind a model to a task, which says how many outputs it must give."""
        return cls(model, task.examples, task.target.n_outputs, chunk_size)

    def on_other(self, examples: Examples) -> "Predictor":
        """Bind the same model, with the same chunks, to other examples."""
        if examples is self.examples:
            return self
        other = Predictor(self.model, examples, self.n_outputs, None)
        other.chunk_size = self.chunk_size
        return other

    @cached_property
    def inputs(self) -> tuple[object, ...]:
        """The model's arguments for the whole complex."""
        if isinstance(self.model, WithHead) or (_takes_domain(self.model) and not self.extra):
            return _features(self.model, self.x_0), self.cx, *self.extra
        return model_inputs(self.model, self.cx, self.x_0) + self.extra

    def whole(self) -> Tensor:
        """Call the model on the whole complex, in the mode that it is in."""
        return _checked(self.model(*self.inputs), self.examples, self.n_outputs)

    def logits(self) -> Tensor:
        """Call the model, in chunks if there is a size for them and in the mode that it is in."""
        with in_chunks(self.chunk_size):
            return self.whole()

    def finite(self, rows: Tensor | None = None) -> Tensor:
        """Return the logits of `rows`, or all, in evaluation mode. Raise if any is not finite."""
        logits = self(rows)
        if not logits.isfinite().all():
            raise FloatingPointError(
                "The logits are not finite: check the weights, and the features for huge values."
            )
        return logits

    def __call__(
        self, rows: Tensor | None = None, compute: Callable[["Predictor"], Tensor] = whole
    ) -> Tensor:
        """Return the outputs of `rows`, or of all, in evaluation mode and part by part.

        `compute` gives a part's outputs.
        """
        pieces = []
        with self.evaluating():
            for part, wanted in self.examples.parts(rows):
                outputs = compute(self.on_other(part))
                pieces.append(
                    outputs if wanted is None else outputs.index_select(0, wanted.to(self.device))
                )
        return pieces[0] if len(pieces) == 1 else torch.cat(pieces)

    @contextmanager
    def evaluating(self) -> Iterator[None]:
        """Turn dropout and gradients off and chunks on, and then put each module's mode back."""
        modes = [(module, module.training) for module in self.model.modules()]
        try:
            self.model.eval()
            with torch.no_grad(), in_chunks(self.chunk_size):
                yield
        finally:
            for module, mode in modes:
                vars(module)["training"] = mode  # Without the cost of Module.__setattr__.


def predict_logits(model: nn.Module, cx: Complex, chunk_size: int | None = None) -> Tensor:
    """Return a node classifier's logits, of shape (n_nodes, n_classes), in evaluation mode.

    Parameters
    ----------
    model : torch.nn.Module
        As in `fit`.
    cx : Complex
        With `x_0`.
    chunk_size : int, optional
        Visit this many edges at a time, and keep only arrays on the nodes whole. The result is
        the same but for rounding. By default, chunks are used on large graphs.

    Examples
    --------
    >>> import topo_sheaf as ts
    >>> cx, model = ts.load_dataset("karate").complex, ts.nn.NSD(34, 8, 2)
    >>> torch.allclose(predict_logits(model, cx, 10), predict_logits(model, cx), atol=1e-6)
    True
    """
    return Predictor(model, Nodes(cx), None, chunk_size)()


class FullBatch:
    """A model that takes one step an epoch, on the whole complex, for the training `rows`."""

    def __init__(self, model: nn.Module, task: Task, rows: Tensor, config: FitConfig) -> None:
        self.predictor = Predictor.on(model, task, config.chunk_size)
        is_large = task.examples.complex.structure.count(1) > LARGE_TO_TRAIN
        if config.chunk_size is None and not (is_large and _takes_domain(model)):
            self.predictor.chunk_size = None
        self.device = self.predictor.device
        self.rows, self.seed = constant(rows).to(self.device), config.seed
        self.model, self.y = model, task.y.to(self.device)[self.rows]
        self.objective = Objective(model, task.target.loss(self.y))

    def gradients(self, epoch: int) -> Iterator[float]:
        """Leave the gradients of the training loss in the model, and yield the loss."""
        self.model.train()
        bound, rows, y = self.predictor, self.rows, self.y
        if drawn := bound.examples.draw(rows, self.seed, epoch):
            bound, y = bound.on_other(drawn[0]), drawn[1].to(self.device)
            rows = torch.arange(len(y), device=self.device)
        with torch.enable_grad(), in_chunks(bound.chunk_size):  # Checkpoints replay too.
            loss = self.objective(bound.logits, rows, y)
            loss.backward()
        yield loss.item()

    def predict(self, rows: Tensor) -> Tensor:
        """Return the logits of `rows` in evaluation mode."""
        return self.predictor(rows)
