"""The precision that a sheaf records, and the limits of other platforms' numbers."""

import math
import pickle

import numpy as np
import pytest
import torch
from torch.testing import assert_close

import topo_sheaf as ts
from tests.core.surfaces import bettis, bundle, cycle, path, rotation
from topo_sheaf.core.sheaf import labelled_maps


def mixed():
    """A flat bundle in float64, of which one map was rounded to float32."""
    exact = bundle(cycle(6), 0, torch.float64, gauged=True)
    maps = dict(exact.items())
    maps[(0,), (0, 1)] = maps[(0,), (0, 1)].float()
    return ts.Sheaf.from_maps(exact.complex, maps)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32, torch.float64])
def test_precision_is_the_narrowest_dtype_that_the_maps_have_had(dtype):
    sheaf = bundle(cycle(6), 0, torch.float64, gauged=True).to(dtype)
    assert sheaf.precision == sheaf.to(torch.float64).precision == dtype
    assert sheaf.to(torch.float64).betti() == 2
    assert sheaf.to(torch.bfloat16).precision == torch.bfloat16


def test_maps_widened_by_hand_count_as_float32():
    narrow = bundle(cycle(6), 0, torch.float32, gauged=True)
    assert bettis(ts.Sheaf(narrow.complex, [narrow.maps[0].double()])) == [2, 2]


def test_precision_can_be_given():
    narrow = bundle(cycle(6), 0, torch.float32, gauged=True)
    maps = [rotation(1.0) @ narrow.maps[0].double()]
    assert ts.Sheaf(narrow.complex, maps).betti() == 0
    assert ts.Sheaf(narrow.complex, maps, precision=torch.float32).betti() == 2
    assert ts.Sheaf(narrow.complex, narrow.maps, precision=torch.float64).precision == torch.float32
    with pytest.raises(TypeError, match="floating-point dtype"):
        ts.Sheaf(narrow.complex, maps, precision=1e-6)


def test_precision_survives_copies_and_files(tmp_path):
    sheaf = mixed()
    sheaf.save(tmp_path / "sheaf.safetensors")
    loaded = ts.Sheaf.load(tmp_path / "sheaf.safetensors")
    unpickled = pickle.loads(pickle.dumps(sheaf))
    target = sheaf.complex.to_toponetx()
    sheaf.attach(target)
    attached = ts.Sheaf.from_toponetx(target)
    for other in (sheaf, sheaf.detach(), sheaf.to("cpu"), loaded, unpickled, attached):
        assert (other.dtype, other.precision, other.betti()) == (torch.float64, torch.float32, 2)


def test_whole_numbers_in_float32_lower_no_precision():
    maps = dict.fromkeys(dict(ts.Sheaf.constant(cycle(6)).items()), torch.eye(2))
    sheaf = ts.Sheaf.from_maps(cycle(6), maps | {((0,), (0, 1)): rotation(1e-9)})
    assert (sheaf.precision, sheaf.betti()) == (torch.float64, 0)


def test_rows_in_int32_find_their_maps_in_a_large_complex():
    """NumPy 1 on Windows numbers rows in int32, in which these keys would overflow."""
    rows = np.array([69_998, 40_000], np.int32)
    assert labelled_maps.positions(path(70_000), 1, rows, rows).tolist() == [139_996, 80_000]


def test_no_batch_of_eigh_passes_the_limit_of_cuda(monkeypatch):
    batches, eigh = [], torch.linalg.eigh

    def counted(matrices):
        batches.append(len(matrices))
        return eigh(matrices)

    monkeypatch.setattr(torch.linalg, "eigh", counted)
    sheaf = ts.Sheaf.random(cycle(40_000), 2, commuting=True, seed=0)
    section = sheaf.global_sections()[:, 0]
    assert sheaf.dirichlet_energy(section) < 1e-10
    for time in (1.0, math.inf):
        assert_close(sheaf.diffuse(section, time), section)
    assert 0 < max(batches) <= 32_000
