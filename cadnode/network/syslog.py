"""Syslog over TLS (RFC 5424 and 5425), as DICOM PS3.15 A.6 profiles it."""

import codecs
import os
import re
import socket
import ssl
import time
from collections.abc import Iterable
from contextlib import suppress

from cadnode.network.sending import Unreachable
from cadnode.network.tls import client_context
from cadnode.settings.schema import Syslog

_AUTHPRIV, _NOTICE, _WARNING = 10, 5, 4
_PATIENCE_SECONDS = 15
_RESET_SECONDS = 0.1


def frame(timestamp: str, xml: bytes, *, failure: bool = False) -> bytes:
    priority = _AUTHPRIV * 8 + (_WARNING if failure else _NOTICE)
    host = re.sub(r"[^!-~]", "", socket.gethostname())[:255] or "-"
    header = f"<{priority}>1 {timestamp} {host} cadnode {os.getpid()} DICOM+RFC3881 - "
    message = header.encode() + codecs.BOM_UTF8 + xml
    return b"%d %s" % (len(message), message)


def send_frames(server: Syslog, frames: Iterable[bytes]) -> None:
    """Raises Unreachable unless the server has read them all.

    Syslog acknowledges nothing, and a write to a dead connection succeeds. So each batch has a connection
    of its own, and counts once the server has answered our close, which it meets after the last frame.
    """
    context = client_context(server.tls)
    try:
        with (
            socket.create_connection((server.host, server.port), _PATIENCE_SECONDS) as plain,
            context.wrap_socket(plain, server_hostname=server.host) as connection,
        ):
            connection.sendall(b"".join(frames))
            with suppress(ssl.SSLEOFError, ssl.SSLZeroReturnError):  # many close without TLS's farewell
                connection.unwrap()
            # A server that closed with frames unread resets the connection, which then has no peer.
            time.sleep(_RESET_SECONDS)
            connection.getpeername()
    except OSError as error:
        raise Unreachable(f"{server.host}:{server.port}: {error.strerror or error}") from error
