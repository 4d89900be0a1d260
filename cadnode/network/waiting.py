"""An association's two threads sleep until there is news.

Left alone, each polls a thousand times a second, and twenty senders take the interpreter from all else.
"""

import select
import socket
import ssl
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from queue import Queue
from typing import Any

_NAP_SECONDS = 0.05
"""Timers and requests to stop announce nothing, so they are noticed this late at most."""
_DATA_TRANSFER = "Sta6"


class _Announcing(Queue[Any]):
    def __init__(self, announce: Callable[[], object]) -> None:
        super().__init__()
        self._announce = announce

    def put(self, item: Any, block: bool = True, timeout: float | None = None) -> None:
        super().put(item, block, timeout)
        with suppress(OSError):  # the bell is full of earlier rings, or gone with the association
            self._announce()


@contextmanager
def waiting_for_news(assoc: Any, connection: socket.socket) -> Iterator[None]:
    """Enter before the association starts."""
    dul, dimse, news = assoc.dul, assoc.dimse, threading.Event()
    look_at_socket, get_message = dul._is_transport_event, dimse.get_msg
    bell, ear = socket.socketpair()
    bell.setblocking(False)
    dul.to_provider_queue = _Announcing(lambda: bell.send(b"!"))
    dul.to_user_queue, dimse.msg_queue = _Announcing(news.set), _Announcing(news.set)

    def wait_for_socket() -> Any:
        decrypted = isinstance(connection, ssl.SSLSocket) and connection.pending()
        if dul.state_machine.current_state == _DATA_TRANSFER and dul.event_queue.empty() and not decrypted:
            with suppress(OSError, ValueError):  # pynetdicom's own look finds out that it is closed
                if ear in select.select([connection, ear], [], [], _NAP_SECONDS)[0]:
                    ear.recv(4096)
        return look_at_socket()

    def wait_for_message(block: bool = False) -> Any:
        news.clear()
        if not block and dimse.msg_queue.empty() and dul.to_user_queue.empty():
            news.wait(_NAP_SECONDS)
        return get_message(block)

    dul._is_transport_event, dimse.get_msg = wait_for_socket, wait_for_message
    with bell, ear:
        yield
