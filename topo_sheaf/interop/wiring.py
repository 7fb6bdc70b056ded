"""How a layer is called: which features and matrices go in, and which features come out."""

import inspect
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, get_args

from torch import Tensor, nn

from topo_sheaf._checks import check_option
from topo_sheaf.interop.features import Features
from topo_sheaf.interop.matrices import MATRIX_NAME, Form, Matrices
from topo_sheaf.nn.ranks import key

_FEATURE_NAME = re.compile(r"x(?:_(\d+))?")
_NAMES = (
    "x_k, incidence_k, adjacency_k, coadjacency_k, laplacian_k, laplacian_up_k and "
    "laplacian_down_k, for a rank k; weight_1; whole_complex; and PyG's x, edge_index, "
    "edge_weight, edge_attr and batch"
)


@dataclass(frozen=True)
class Wiring:
    """The arguments of a layer, by name.

    The layer returns its features in the order it took them: one tensor, a sequence, or a dict
    keyed ``rank_0``, ... If it returns fewer, say which in `writes`.

    Parameters
    ----------
    arguments : str, sequence or mapping
        ``x_k`` for features, and the names of `Matrices`: separated by commas, in a sequence, or
        by keyword. An inner list or dict reaches the layer as a list or dict.
    form : {"normalized", "plain", "operator"}
        The form of the matrices: see `Matrices`.
    writes : sequence of int, optional
        The ranks of the features that the layer returns. By default, those it takes.
    skip : bool
        Whether the layer carries its own input forward, so that a residual stack need not.
    signed : bool
        Whether its matrices carry orientations when those of the stack do.
    prepare : callable, optional
        ``prepare(layer, matrices)`` gives what to call in place of the layer.
    dense : callable, optional
        ``dense(layer, matrices)`` counts the entries of the dense matrices that the layer forms.

    Examples
    --------
    >>> Wiring("x_1, x_2, incidence_2.T", writes=[2]).reads
    (1, 2)
    """

    arguments: str | Sequence[Any] | Mapping[str, Any]
    form: Form = "normalized"
    writes: Sequence[int] | None = None
    skip: bool = False
    signed: bool = True
    prepare: Callable[[Any, Matrices], Callable[..., Any]] | None = None
    dense: Callable[[Any, Matrices], int] | None = None

    def __post_init__(self) -> None:
        check_option("form", self.form, get_args(Form))
        if isinstance(self.arguments, str):
            object.__setattr__(self, "arguments", self.arguments.replace(",", " ").split())
        if unknown := [name for name in self.names if not _is_known(name)]:
            raise ValueError(f"Cannot supply the argument {unknown[0]!r}: the names are {_NAMES}.")
        if not self.reads:
            raise ValueError(f"A layer must take features, such as x_0, but got {self.names}.")

    @cached_property
    def names(self) -> tuple[str, ...]:
        """Every name among the arguments."""
        return tuple(_leaves(self.arguments))

    @cached_property
    def _ranks(self) -> dict[str, int]:
        matches = filter(None, map(_FEATURE_NAME.fullmatch, self.names))
        return {match[0]: int(match[1] or 0) for match in matches}

    @property
    def reads(self) -> tuple[int, ...]:
        """The ranks of the features that the layer takes."""
        return tuple(self._ranks.values())

    @property
    def written(self) -> tuple[int, ...]:
        """The ranks of the features that the layer returns."""
        return self.reads if self.writes is None else tuple(self.writes)

    @property
    def reads_edge_features(self) -> bool:
        """Whether the layer is given the features that the complex has on its edges."""
        return not {"edge_attr", "edge_graph", "whole_complex"}.isdisjoint(self.names)

    @property
    def max_rank(self) -> int:
        """The highest rank whose cells the layer sees."""
        ranks = [1, *self.reads, *self.written]
        for match in filter(None, map(MATRIX_NAME.fullmatch, self.names)):
            rank = int(match["rank"] or 0)
            # A Hodge Laplacian alone asks for no more than the triangles of a default lift.
            looks_up = match["kind"] in ("adjacency", "laplacian_up") or match[0] == "laplacian_1"
            ranks.append(rank + looks_up)
        return max(ranks)

    def call(self, layer: nn.Module, features: Features, matrices: Matrices) -> Features:
        """Run the layer, and return what it wrote by rank."""
        matrices = matrices if self.signed else matrices.unsigned()
        run = layer if self.prepare is None else self.prepare(layer, matrices)
        filled = self._fill(self.arguments, features, matrices)
        result = run(**filled) if isinstance(filled, dict) else run(*filled)
        if isinstance(result, Mapping):
            result = [result.get(key(rank)) for rank in self.written]
        outputs = result if isinstance(result, Sequence) else [result]
        got = [len(x) if isinstance(x, Tensor) else x for x in outputs]
        expected = [matrices.complex.structure.count(rank) for rank in self.written]
        if got != expected:
            raise ValueError(
                f"{type(layer).__name__} returned features for {got} cells, but ranks "
                f"{list(self.written)} have {expected}. Give the ranks that it returns, as in "
                "(layer, Wiring(arguments, writes=[0]))."
            )
        return dict(zip(self.written, outputs, strict=True))

    def first_argument(self, features: Features, matrices: Matrices) -> Any:
        """Return what the layer is given first, which for our own layers is their features."""
        listed = self.arguments.values() if isinstance(self.arguments, Mapping) else self.arguments
        return self._fill(next(iter(listed)), features, matrices)

    def _fill(self, item: Any, features: Features, matrices: Matrices) -> Any:
        if isinstance(item, Mapping):
            return {name: self._fill(value, features, matrices) for name, value in item.items()}
        if not isinstance(item, str):
            return [self._fill(value, features, matrices) for value in item]
        return features[self._ranks[item]] if item in self._ranks else matrices.get(item, self.form)


def parameters_of(forward: Callable[..., Any]) -> list[inspect.Parameter]:
    """List the named parameters of a method, without ``self``."""
    return [
        parameter
        for parameter in inspect.signature(forward).parameters.values()
        if parameter.name != "self"
        and parameter.kind not in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD)
    ]


def wiring_by_name(layer: nn.Module) -> Wiring:
    """Wire a layer by the names of its ``forward``'s parameters. Unknown ones need defaults."""
    parameters = parameters_of(layer.forward)
    unknown = [p.name for p in parameters if p.default is p.empty and not _is_known(p.name)]
    if unknown:
        raise ValueError(
            f"{type(layer).__name__}.forward takes {unknown[0]!r}, and nothing says what that is. "
            f"Name its parameters {_NAMES}; or list them beside it, as in "
            "(layer, 'x_1, laplacian_down_1')."
        )
    if not getattr(layer, "edge_dim", None):  # PyG's layers read an optional edge_attr only then.
        parameters = [p for p in parameters if p.name != "edge_attr" or p.default is p.empty]
    return Wiring({p.name: p.name for p in parameters if _is_known(p.name)})


def by_rank(prefix: str, ranks: Iterable[int]) -> dict[str, str]:
    """Name one argument for each rank, in a dict like those of TopoModelX's SCCN."""
    return {key(rank): f"{prefix}_{rank}" for rank in ranks}


def _is_known(name: str) -> bool:
    return bool(_FEATURE_NAME.fullmatch(name) or MATRIX_NAME.fullmatch(name))


def _leaves(item: Any) -> Iterator[str]:
    if isinstance(item, str):
        yield item
    else:
        for value in item.values() if isinstance(item, Mapping) else item:
            yield from _leaves(value)
