"""The package's one cache, for index structure and whatever else is derived from its inputs.

Results live in a `Memo`, which belongs to the object that they were derived from and is freed with
it. A user's tensor can change, so it gets a memo from `memo_of`, and results go in `Memo.latest`.
"""

import weakref
from collections.abc import Callable, Hashable, Sequence
from itertools import repeat
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.utils.weak import WeakIdKeyDictionary

from topo_sheaf.linalg.eager import eager
from topo_sheaf.linalg.sparse import SPARSE_DENSITY, stored_arrays

T = TypeVar("T")


class Memo:
    """Results that are built on first use, and left behind by copies and pickles.

    Examples
    --------
    >>> memo, x = Memo(), torch.ones(2)
    >>> memo("key", lambda: 1), memo("key", lambda: 2)
    (1, 1)
    >>> memo.latest("sum", [x], x.sum), memo.latest("sum", [x.mul_(2)], x.sum)
    (tensor(2.), tensor(4.))
    """

    def __init__(self) -> None:
        self._results: dict[Hashable, Any] = {}

    def __call__(self, key: Hashable, build: Callable[[], T]) -> T:
        """Return what `build` gave the first time that `key` was asked for."""
        if torch.compiler.is_compiling() or key not in self._results:
            return self._build(key, build)
        return self._results[key]

    @eager
    def _build(self, key: Hashable, build: Callable[[], T]) -> T:
        if key not in self._results:
            # Tensors made in inference mode could not take part in later training.
            with torch.inference_mode(False):
                self._results[key] = build()
        return self._results[key]

    @eager
    def latest(
        self, key: Hashable, tensors: Sequence[Tensor], build: Callable[[], T], *, sync: bool = True
    ) -> T:
        """Return what `build` gave last time, unless the contents of `tensors` have changed.

        A write through an alias leaves no trace on a tensor, so each is compared with a copy. On a
        GPU that synchronizes with the host. Without `sync`, only the version is compared there.
        """
        copies, result = self._results.get(key, ((), None))
        matches = map(_Snapshot.matches, copies, tensors, repeat(sync))
        if len(copies) != len(tensors) or not all(matches):
            with torch.inference_mode(False):
                result = build()
                self._results[key] = [_Snapshot(tensor) for tensor in tensors], result
        return result  # type: ignore[return-value]

    @eager
    def tied_to(self, owner: object) -> "Memo":
        """Return a memo that is dropped when `owner` is. Its results must not refer to `owner`."""
        memos = self(WeakIdKeyDictionary, WeakIdKeyDictionary)
        if (memo := memos.get(owner)) is None:
            memo = memos[owner] = Memo()
        return memo

    def __reduce__(self) -> tuple[type, tuple[()]]:
        return Memo, ()


memo_of = Memo().tied_to
"""Return the memo of a user's tensor, which lives as long as that tensor does."""


def is_cacheable(tensor: Tensor) -> bool:
    """Tell whether values derived from `tensor` may be kept: it is on the CPU, with no gradient."""
    return tensor.is_cpu and not tensor.requires_grad


class _Snapshot:
    """A copy of a tensor's contents. Of a dense tensor of mostly zeros, it keeps the others."""

    def __init__(self, tensor: Tensor) -> None:
        self.source, self.version, self.kind = weakref.ref(tensor), _version(tensor), _kind(tensor)
        self.positions = None
        is_dense = tensor.layout == torch.strided
        if is_dense and tensor.count_nonzero() <= SPARSE_DENSITY * tensor.numel():
            self.positions = tensor.flatten().nonzero()[:, 0]
        self.contents = [part.detach().clone() for part in self._contents_of(tensor)]

    def _contents_of(self, tensor: Tensor) -> Sequence[Tensor]:
        if self.positions is not None:
            return tensor.count_nonzero(), tensor.take(self.positions)
        return (tensor,) if tensor.layout == torch.strided else stored_arrays(tensor)

    def matches(self, tensor: Tensor, sync: bool) -> bool:
        if _kind(tensor) != self.kind:
            return False
        if not (sync or tensor.is_cpu or tensor.is_inference()) and self.source() is tensor:
            return _version(tensor) == self.version
        return all(map(torch.equal, self.contents, self._contents_of(tensor)))


def _kind(tensor: Tensor) -> tuple[object, ...]:
    return tensor.shape, tensor.dtype, tensor.device, tensor.layout


def _version(tensor: Tensor) -> int | None:
    return None if tensor.is_inference() else tensor._version
