import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from bench import InputError
from bench.data.sources import read_source

CACHE = Path("cache")


@pytest.fixture
def server(toy, monkeypatch):
    archive = Path(shutil.make_archive("served", "zip", toy)).read_bytes()

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            served.requests.append(self.path)
            served.together.wait(10)
            body = b"<html>Down for maintenance</html>" if served.fault == "page" else archive
            self.send_response(404 if served.fault == "missing" else 200)
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body[:100] if served.fault == "cut" else body)

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as served:
        served.fault, served.requests, served.together = None, [], threading.Barrier(1)
        monkeypatch.setenv("LEAKBOARD_MIRROR", f"http://127.0.0.1:{served.server_port}")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        threading.Thread(target=served.serve_forever, args=(0.01,), daemon=True).start()
        yield served
        served.shutdown()


def test_a_dataset_is_downloaded_once_under_its_proper_name(server):
    assert [len(read_source(name, None, CACHE).y) for name in ("enzymes", "Enzymes")] == [80, 80]
    assert server.requests == ["/ENZYMES.zip"]


@pytest.mark.parametrize(("fault", "cause"), [("cut", "cut off"), ("page", "not a zip"), ("missing", "404")])
def test_a_bad_download_names_its_cause_and_is_not_cached(server, fault, cause):
    server.fault = fault
    with pytest.raises(InputError, match=cause):
        read_source("TOY", None, CACHE)
    assert not list((CACHE / "datasets").iterdir())
    server.fault = None
    assert len(read_source("TOY", None, CACHE).y) == 80


def test_two_runs_can_download_at_once(server):
    server.together = threading.Barrier(2)
    with ThreadPoolExecutor(2) as pool:
        assert [len(raw.y) for raw in pool.map(read_source, ["TOY"] * 2, [None] * 2, [CACHE] * 2)] == [80, 80]
    assert [path.name for path in (CACHE / "datasets").iterdir()] == ["TOY.zip"]


def test_offline_the_error_says_which_file_to_put_where():
    Path("data").mkdir()
    with pytest.raises(InputError, match=r"ENZYMES.zip and put it at data/ENZYMES.zip"):
        read_source("ENZYMES", Path("data"), CACHE)


def test_a_misspelt_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'ENZYMES'"):
        read_source("enzyms", None, CACHE)


def test_the_data_folder_is_searched_in_any_letter_case(toy):
    assert read_source("toy", Path(toy).parent, CACHE).name == "TOY"


def test_the_data_folder_wins_over_a_folder_of_that_name_here(toy):
    shutil.copytree(toy, "TOY")
    Path("TOY/TOY_graph_labels.txt").write_text("5\n6\n" * 40)
    named = read_source("TOY", Path(toy).parent, CACHE)
    assert named.y.tolist() == read_source(str(toy), None, CACHE).y.tolist() != [5, 6] * 40
    assert "./TOY" in named.notes[-1]
    assert read_source("./TOY", Path(toy).parent, CACHE).y.tolist() == [5, 6] * 40
    assert read_source("TOY", None, CACHE).y.tolist() == [5, 6] * 40
