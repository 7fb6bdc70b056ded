import gc
import pickle
import weakref
from itertools import count

import pytest
import torch

from topo_sheaf.linalg.cache import Memo, memo_of

TENSORS = {
    "dense": lambda: torch.ones(4, 5),
    "mostly zeros": lambda: torch.eye(20),
    "sparse": lambda: torch.eye(3).to_sparse(),
}


@pytest.mark.parametrize("name", TENSORS)
@pytest.mark.parametrize("position", [0, 1])
def test_the_latest_result_lasts_until_the_contents_change(name, position):
    memo, tensor, build = Memo(), TENSORS[name](), count().__next__
    assert [memo.latest("key", [each], build) for each in (tensor, tensor.clone())] == [0, 0]
    (tensor.values() if tensor.is_sparse else tensor).numpy().flat[position] = 7
    assert [memo.latest("key", [tensor], build) for _ in range(2)] == [1, 1]
    assert memo.latest("key", [tensor.double()], build) == 2


def test_off_the_cpu_only_sync_compares_contents(monkeypatch):
    monkeypatch.setattr(torch.Tensor, "is_cpu", property(lambda _: False))
    memo, tensor, build = Memo(), torch.ones(3), count().__next__
    assert memo.latest("key", [tensor], build, sync=False) == 0
    tensor.numpy()[0] = 2
    assert memo.latest("key", [tensor], build, sync=False) == 0
    assert memo.latest("key", [tensor], build) == 1
    assert memo.latest("key", [tensor.add_(1)], build, sync=False) == 2


def test_results_die_with_their_tensor_and_stay_out_of_pickles():
    tensor = torch.ones(3)
    result = weakref.ref(memo_of(tensor).latest("key", [tensor], tensor.sum))
    assert result() is not None
    assert pickle.loads(pickle.dumps(memo_of(tensor)))("key", list) == []
    del tensor
    gc.collect()
    assert result() is None
