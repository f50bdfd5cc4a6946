"""Who gets in. Every connection here goes to the server that the fixture starts on loopback."""

import socket
from http.client import HTTPConnection
from urllib.parse import urlsplit

import pytest
import viser
import websockets.asyncio.server
from websockets.exceptions import InvalidStatus
from websockets.sync.client import connect

from pointfill import PointfillError
from pointfill.viewer.server import LOOPBACK, start_server


@pytest.fixture(scope="module")
def address():
    serve = websockets.asyncio.server.serve
    server, url = start_server(LOOPBACK, 0)
    assert websockets.asyncio.server.serve is serve
    yield urlsplit(url)
    server.stop()


def receive_first_message(address, host, path, origin):
    """`host` is only the header's text; the socket is opened to the fixture's port."""
    with (
        socket.create_connection((LOOPBACK, address.port)) as stream,
        connect(
            f"ws://{host}{path}",
            sock=stream,
            origin=origin,
            subprotocols=[f"viser-v{viser.__version__}"],
            open_timeout=60,
        ) as client,
    ):
        return client.recv(60)


@pytest.mark.parametrize("tunnel", [None, "localhost:9000", "[::1]:9000"])
def test_server_accepts_printed_url_also_through_tunnel(address, tunnel):
    host = tunnel or address.netloc
    assert receive_first_message(address, host, address.path.rstrip("/"), f"http://{host}")


@pytest.mark.parametrize(
    ("host", "path", "origin"),
    [
        (None, "/", "https://other.invalid"),
        (None, None, "https://other.invalid"),
        (None, None, "http://127.0.0.1:1"),
        (None, None, "null"),
        (None, None, "http://["),
        (None, "/", None),
        (None, "/another-key", None),
        ("other.invalid", None, "http://other.invalid"),
    ],
)
def test_server_rejects_wrong_key_origin_or_host(address, host, path, origin):
    with pytest.raises(InvalidStatus, match="403"):
        receive_first_message(address, host or address.netloc, path or address.path, origin)


def test_server_explains_missing_key(address):
    for path, status, text in ("/", 403, b"the key"), (address.path + "?darkMode", 200, b"<html"):
        connection = HTTPConnection(LOOPBACK, address.port, timeout=60)
        connection.request("GET", path)
        response = connection.getresponse()
        assert response.status == status and text in response.read()
        connection.close()


def test_start_server_stops_server_without_request_filter(monkeypatch):
    stopped = []

    class Unguarded:
        def __init__(self, *args, **options):
            self.stop = lambda: stopped.append(self)

    monkeypatch.setattr(viser, "ViserServer", Unguarded)
    with pytest.raises(PointfillError, match="other sites"):
        start_server(LOOPBACK, 0)
    assert stopped
