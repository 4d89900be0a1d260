"""An ASGI application served from a thread of the node."""

import asyncio
import socket
import threading
from collections.abc import Iterator
from contextlib import contextmanager

import uvicorn
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from cadnode.network.listening import listen_on, naming_port
from cadnode.network.tls import server_context
from cadnode.settings.schema import ServerTLS


def _impatient(idle_seconds: float) -> type[H11Protocol]:
    class Protocol(H11Protocol):
        """uvicorn would wait for ever for the head of a request."""

        def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
            super().connection_made(transport)
            self._watch(None)

        def connection_lost(self, exc: Exception | None) -> None:
            self._watcher.cancel()
            super().connection_lost(exc)

        def _watch(self, answered: object) -> None:
            self._watcher = self.loop.call_later(idle_seconds, self._look, answered)

        def _look(self, answered: object) -> None:
            if self.cycle is answered:
                self.transport.close()
            else:
                self._watch(self.cycle if self.cycle.response_complete else None)

    return Protocol


@contextmanager
def serve_http(
    app: ASGIApp,
    table: str,
    host: str,
    port: int,
    tls: ServerTLS | None = None,
    idle_seconds: float = 60,
    *,
    trust_proxy: bool = True,
) -> Iterator[None]:
    """`table` names the settings that gave the address. A trusted proxy is one on loopback."""
    # No access log: a query can hold a patient's name.
    config = uvicorn.Config(
        app,
        http=_impatient(idle_seconds),
        proxy_headers=trust_proxy,
        log_config=None,
        access_log=False,
        server_header=False,
        timeout_graceful_shutdown=3,
        lifespan="off",
    )
    config.load()
    config.ssl = server_context(tls) if tls else None
    with naming_port(table, host, port):
        listener = listen_on(host, port)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([listener],), name=table, daemon=True)
    thread.start()
    try:
        yield
    finally:
        server.should_exit = True
        thread.join()
