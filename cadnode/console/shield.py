"""What holds for every request: a limit on its body, and the headers that keep a browser safe."""

from urllib.parse import parse_qsl, urlencode

from fastapi import HTTPException
from starlette.datastructures import Headers, MutableHeaders
from starlette.types import ASGIApp, Message, Receive, Scope, Send

_SMALL_BODY = 1_000_000
_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
        "form-action 'self'; base-uri 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "same-origin",
    "cross-origin-resource-policy": "same-origin",
    "cross-origin-opener-policy": "same-origin",
}


class Shield:
    def __init__(self, app: ASGIApp, large_bodies: dict[str, int]) -> None:
        """`large_bodies` gives the limit in bytes for paths that read their body only behind the gate."""
        self._app, self._large_bodies = app, large_bodies

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return
        limit, received = self._large_bodies.get(scope["path"], _SMALL_BODY), 0
        declared = Headers(scope=scope).get("content-length", "")
        # A form sends the fields that were left empty too.
        scope["query_string"] = urlencode(parse_qsl(scope["query_string"].decode("latin-1"))).encode()

        async def limited() -> Message:
            nonlocal received
            if not declared.isdigit() or int(declared) <= limit:
                message = await receive()
                received += len(message.get("body", b""))
                if received <= limit:
                    return message
            raise HTTPException(413, f"The request is larger than {limit // 10**6} MB.")

        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                headers = MutableHeaders(scope=message)
                headers.update(_HEADERS)
                headers["cache-control"] = "no-cache" if scope["path"].startswith("/static/") else "no-store"
                if scope["scheme"] == "https":
                    headers["strict-transport-security"] = "max-age=31536000"
            await send(message)

        await self._app(scope, limited, with_headers)
