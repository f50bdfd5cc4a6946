"""A viser server that admits only the page at its own address.

Browsers let every site open a WebSocket to 127.0.0.1, and viser admits them all. So the address
holds a random key, and each request is checked before viser sees it.
"""

import secrets
import socket
from collections.abc import Callable
from http import HTTPStatus
from ipaddress import ip_address
from threading import Lock
from typing import Any
from unittest.mock import patch
from urllib.parse import urlsplit

from pointfill.errors import PointfillError, check_count, import_extra

LOOPBACK = "127.0.0.1"
_FORBIDDEN_MESSAGE = "Open the whole address that pointfill printed, with the key at its end.\n"
_START_LOCK = Lock()


def start_server(host: str, port: int) -> tuple[Any, str]:
    """A running `viser.ViserServer`, on `port` or the next free one, and its page's address."""
    viser = import_extra("viser", "view")
    import websockets.asyncio.server as sockets

    _check_address(host, port)
    key, guarded_handlers = secrets.token_urlsafe(16), []

    def serve_guarded(handler: Any, *args: Any, **options: Any) -> Any:
        if handler.__module__.startswith("viser."):
            options["process_request"] = _make_request_filter(
                options["process_request"], key, _is_loopback(host)
            )
            guarded_handlers.append(handler)
        return serve(handler, *args, **options)

    # Viser has no hook for the handshake, but `serve` has, and viser calls it once as it starts.
    # Its banner is suppressed, since the address there lacks the key.
    with _START_LOCK:
        serve = sockets.serve
        with patch.object(sockets, "serve", serve_guarded), patch("rich.print"):
            server = viser.ViserServer(host, port, label="pointfill", verbose=False)
    if not guarded_handlers:
        server.stop()
        raise PointfillError(f"viser {viser.__version__} cannot be closed to other sites")
    return server, f"http://{f'[{host}]' if ':' in host else host}:{server.get_port()}/{key}/"


def _make_request_filter(
    process_request: Callable[[Any, Any], Any], key: str, is_loopback: bool
) -> Callable[[Any, Any], Any]:
    def filter_request(connection: Any, request: Any) -> Any:
        request_key, _, rest = request.path.partition("?")[0].removeprefix("/").partition("/")
        has_key = request_key.isascii() and secrets.compare_digest(request_key, key)
        if not (has_key and _is_same_origin(request.headers, is_loopback)):
            return connection.respond(HTTPStatus.FORBIDDEN, _FORBIDDEN_MESSAGE)
        request.path = f"/{rest}"
        return process_request(connection, request)

    return filter_request


def _is_same_origin(headers: Any, is_loopback: bool) -> bool:
    """Whether the request's Origin header matches its Host header.

    Both are the browser's, so a tunnel may change the port. On loopback the host must not be a
    domain name, which could resolve to this address (DNS rebinding).
    """
    try:
        (host,) = headers.get_all("Host")
        is_same = all(urlsplit(origin).netloc == host for origin in headers.get_all("Origin"))
        return is_same and (not is_loopback or _is_loopback(urlsplit(f"//{host}").hostname or ""))
    except ValueError:
        return False


def _is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _check_address(host: str, port: int) -> None:
    """Viser would hang on an address that it cannot bind."""
    check_count("port", port, 0, 65535)
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        socket.create_server((host, 0), family=family).close()
    except OSError as error:
        raise PointfillError(f"cannot listen on {host}: {error.strerror}") from error
