"""The server answers only its own page, and keeps what it has acknowledged."""

import http.client
import json
import mimetypes
import time
from urllib.parse import urlsplit

import numpy as np
from images import blobs, read_rows, save_embeddings
from tabs import give, labelling, start_command


def ask(address, path, body=None, **headers):
    connection = http.client.HTTPConnection(urlsplit(address).netloc)
    connection.request("GET" if body is None else "POST", path, body and json.dumps(body), headers)
    return (response := connection.getresponse()).status, response.read()


def test_only_its_own_tab_gets_anything(serve, images, table):
    served = serve(images)
    address, home = served.address, urlsplit(served.address).path
    assert urlsplit(address).hostname == "127.0.0.1"
    assert ask(address, f"{home}images/0", Host="localhost:9")[0] == 200
    refused = [
        ask(address, "/"),
        ask(address, "/images/0"),
        ask(address, f"{home[:-2]}/images/0"),
        ask(address, f"{home}images/0", Host="example.org"),
        ask(
            address, f"{home}api/sync", {"action": labelling({0: "x"})}, Origin="http://example.org"
        ),
    ]
    assert {status for status, _ in refused} == {403}
    assert {
        ask(address, home + path)[0] for path in ("images/42", "../app.py", "%2e%2e/app.py")
    } == {404}
    for labels in ({-1: "x"}, {0: 5}):
        assert ask(address, f"{home}api/sync", {"action": labelling(labels)})[0] == 400
    assert "no image 42" in give(address, {42: "x"})["outcome"]["refusal"]
    for query in ("side=0", "side=99999", "white=nan", "bands=1,2"):
        assert ask(address, f"{home}images/0?{query}")[0] == 400
    assert not table.exists()


def test_scripts_are_served_as_such_whatever_the_system_calls_them(serve, images):
    mimetypes.add_type("text/plain", ".js")
    address = urlsplit(serve(images).address)
    connection = http.client.HTTPConnection(address.netloc)
    connection.request("GET", f"{address.path}main.js")
    assert connection.getresponse().headers.get_content_type() == "text/javascript"


def test_a_kill_loses_no_label_that_was_acknowledged(tmp_path, table):
    save_embeddings(tmp_path / "e.npz", blobs(np.arange(50) % 2))
    process, address = start_command(tmp_path / "e.npz", "--labels", table)
    with process:
        try:
            for place in range(20):
                while not give(address, {place: "x"}).get("outcome"):
                    time.sleep(0.05)
        finally:
            process.kill()
    assert [row["path"] for row in read_rows(table)] == [f"{p}.png" for p in range(20)]
