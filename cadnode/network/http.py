"""An ASGI application served from a thread of the node."""

import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp

from cadnode.network.listening import naming_port
from cadnode.network.tls import server_context
from cadnode.settings.schema import ServerTLS


@contextmanager
def serve_http(
    app: ASGIApp, table: str, host: str, port: int, tls: ServerTLS | None = None
) -> Iterator[None]:
    """`table` names the settings that gave the address."""
    # No access log: a query can hold a patient's name.
    config = uvicorn.Config(
        app,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
        lifespan="off",
    )
    config.load()
    config.ssl = server_context(tls) if tls else None
    with naming_port(table, host, port):
        listener = socket.create_server(
            (host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET
        )
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name=table, daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
