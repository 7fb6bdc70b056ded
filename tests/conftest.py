import os
from pathlib import Path

import pytest
import torch
from hypothesis import HealthCheck, settings

from topo_sheaf.nn.edge_features import report_ignored

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=25,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

NO_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(autouse=True)
def seed():
    torch.manual_seed(0)


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NO_CUDA)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def data_dir():
    folder = os.environ.get("TOPO_SHEAF_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("real data: set TOPO_SHEAF_DATA to a folder that holds the data sets")
    return Path(folder)


@pytest.fixture
def edge_log(caplog):
    """The log, in which no module has yet said that it ignores the features on edges."""
    report_ignored.__wrapped__.cache_clear()
    return caplog
