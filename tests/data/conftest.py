import socket

import pytest

from topo_sheaf.data import download


@pytest.fixture(autouse=True)
def offline(monkeypatch):
    """Send every download to a loopback port that we hold and that refuses connections."""
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{closed.getsockname()[1]}")
        monkeypatch.setattr(download, "PAUSE_SECONDS", (0, 0))
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        yield
