import hashlib
import re
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import pytest

from topo_sheaf.data import data_folder, download, load_dataset
from topo_sheaf.data.catalog import PUBLISHED
from topo_sheaf.data.download import PublishedFile, open_files

CONTENT = bytes(range(256)) * 1000
NAME = "group/file.bin"
N_FILES = {"heterophilous": 1, "cornell_2020": 3, "planetoid": 16, "contact": 3}
N_FILES |= {"citations": 3, "congress_bills": 2, "ntu2012": 2}
N_FILES |= {"wikipedia": 1, "geom_gcn_arcs": 2, "telegram": 2}
N_FILES |= {"ocean_drifters": 1, "roads": 1, "mutag": 5, "tagged_graphs": 1, "surfaces": 2}


class Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.asked.append(self.path)
        self.send_response(self.server.first.pop() if self.server.first else self.server.status)
        self.send_header("Content-Length", str(len(CONTENT)))
        self.end_headers()
        self.wfile.write(self.server.body)

    def log_message(self, *args):
        pass


@pytest.fixture
def server(offline, monkeypatch):
    source = PublishedFile("owner/commit/file.bin", hashlib.sha256(CONTENT).hexdigest())
    monkeypatch.setattr(download, "sources", lambda: {NAME: source})
    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        server.asked, server.status, server.body = [], 200, CONTENT
        server.first = []
        monkeypatch.setattr(download, "HOST", f"http://127.0.0.1:{server.server_port}")
        thread = threading.Thread(target=server.serve_forever, args=(0.005,))
        thread.start()
        yield server
        server.shutdown()
        thread.join()


def test_a_file_is_downloaded_once_with_a_bar_on_stderr(server, tmp_path, capsys):
    for _ in range(2):
        assert open_files([NAME], tmp_path)[0].read() == CONTENT
    assert server.asked == ["/owner/commit/file.bin"]
    assert list((tmp_path / "group").iterdir()) == [tmp_path / NAME]
    out, err = capsys.readouterr()
    assert out == ""
    assert "file.bin" in err
    assert "100%" in err


@pytest.mark.parametrize(
    ("status", "body", "cause"),
    [(200, CONTENT[::-1], "checksum"), (200, CONTENT[:100_000], "Incomplete"), (404, b"", "404")],
    ids=["altered", "cut short", "not found"],
)
def test_a_failed_download_leaves_nothing_and_can_be_repeated(
    server, tmp_path, status, body, cause
):
    server.status, server.body = status, body
    with pytest.raises(OSError, match=cause):
        open_files([NAME], tmp_path)
    assert not list((tmp_path / "group").iterdir())
    server.status, server.body = 200, CONTENT
    assert open_files([NAME], tmp_path)[0].read() == CONTENT


@pytest.mark.parametrize(("first", "attempts"), [([503, 429], 3), ([503] * 3, 3), ([404], 1)])
def test_a_passing_fault_is_retried_and_a_lasting_one_is_not(server, tmp_path, first, attempts):
    server.first = list(first)
    if len(first) < attempts:
        assert open_files([NAME], tmp_path)[0].read() == CONTENT
    else:
        with pytest.raises(OSError, match=f"answered {first[0]}"):
            open_files([NAME], tmp_path)
    assert len(server.asked) == attempts


def test_a_failed_handshake_is_named(server, tmp_path, monkeypatch):
    monkeypatch.setattr(
        Handler, "handle", lambda self: self.wfile.write(self.request.recv(9999) and b"not TLS")
    )
    monkeypatch.setattr(download, "HOST", f"https://127.0.0.1:{server.server_port}")
    with pytest.raises(OSError, match=r"certificate.*REQUESTS_CA_BUNDLE"):
        open_files([NAME], tmp_path)


def test_a_proxy_that_refuses_is_named_without_its_password(server, tmp_path, monkeypatch):
    """The server is its own proxy here, and it answers CONNECT with an error."""
    address = f"127.0.0.1:{server.server_port}"
    monkeypatch.setattr(download, "HOST", f"https://{address}")
    monkeypatch.setenv("https_proxy", f"http://ann:hunter2@{address}")
    monkeypatch.delenv("no_proxy")
    monkeypatch.delenv("NO_PROXY", raising=False)
    with pytest.raises(OSError, match="HTTPS_PROXY") as caught:
        open_files([NAME], tmp_path)
    assert "hunter2" not in str(caught.value)


def test_a_changed_file_is_refused_and_kept(server, tmp_path):
    (tmp_path / "group").mkdir()
    (tmp_path / NAME).write_bytes(b"edited")
    with pytest.raises(ValueError, match=r"file\.bin does not match its checksum"):
        open_files([NAME], tmp_path)
    assert (tmp_path / NAME).read_bytes() == b"edited"


def test_reading_writes_nothing_to_the_folder(server, tmp_path):
    open_files([NAME], tmp_path)

    def stamps():
        return {path: path.stat().st_mtime_ns for path in [tmp_path, *tmp_path.rglob("*")]}

    before = stamps()
    open_files([NAME], tmp_path)
    assert stamps() == before


def test_a_folder_that_cannot_be_written_is_reported_before_downloading(server, tmp_path):
    (tmp_path / "group").touch()
    with pytest.raises(OSError, match="TOPO_SHEAF_DATA"):
        open_files([NAME], tmp_path)
    assert server.asked == []


@pytest.mark.parametrize("name", PUBLISHED)
def test_offline_the_error_says_where_each_file_comes_from_and_goes(name, tmp_path):
    with pytest.raises(OSError, match="cannot be reached") as error:
        load_dataset(name, folder=tmp_path)
    steps = re.findall(r"  (\S+)\n    from (\S+)\n    into (.+)", str(error.value))
    assert len(steps) == N_FILES[PUBLISHED[name].partition(":")[2]]
    for file, address, folder in steps:
        path = (tmp_path / folder / file).relative_to(tmp_path)
        assert download.sources()[path.as_posix()].address == address


def test_every_source_is_pinned_to_a_commit_and_a_checksum():
    for source in download.sources().values():
        assert re.fullmatch(r"[^/]+/[^/]+/[0-9a-f]{40}/.+", source.location)
        assert re.fullmatch(r"[0-9a-f]{64}|git:[0-9a-f]{40}", source.checksum)


def test_git_checksums_are_those_of_git_hash_object():
    source = PublishedFile("", "git:ce013625030ba8dba906f756967f9e9ca394464a")
    assert source.matches(b"hello\n")
    assert not source.matches(b"hello")


def test_the_environment_names_the_folder(monkeypatch, tmp_path):
    monkeypatch.setenv("TOPO_SHEAF_DATA", str(tmp_path))
    assert data_folder() == tmp_path
    monkeypatch.delenv("TOPO_SHEAF_DATA")
    assert "topo_sheaf" in data_folder().parts
