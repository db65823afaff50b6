"""The page's routes, behind a guard that lets only its own browser tab through."""

import json
import secrets
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

import msgspec
from starlette.applications import Starlette
from starlette.concurrency import run_in_threadpool
from starlette.datastructures import Headers, MutableHeaders
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route
from starlette.staticfiles import StaticFiles
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from homelearn.errors import HomelearnError
from homelearn.labelling.session import Session
from homelearn.reports.pictures import media_type

THUMBNAIL_SIDE = 192
FULL_SIDE = 4096
MOST_REQUEST_BYTES = 2**24
_NOT_READY = "The images are still being embedded."
_HOSTS = ("127.0.0.1", "localhost")
_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src 'self' data:; frame-ancestors 'none'",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
    "Cross-Origin-Resource-Policy": "same-origin",
}


class _Asked(msgspec.Struct):
    """All that any question may hold."""

    id: int = 0
    ids: list[int] = []
    start: int = 0
    kind: str = ""
    label: str = ""
    new_label: str = ""
    changes: dict[int, str | None] = {}


def create_app(session: Session, secret: str) -> ASGIApp:
    answers: dict[str, Callable[[_Asked], Any]] = {
        "state": lambda _: session.state(),
        "change": lambda asked: session.change(asked.changes),
        "rename": lambda asked: session.rename(asked.label, asked.new_label),
        "sample": lambda _: session.sample(),
        "clusters": lambda _: session.clusters(),
        "cluster": lambda asked: session.cluster(asked.id, asked.start),
        "map": lambda _: session.map(),
        "describe": lambda asked: {"images": session.described(asked.ids)},
        "similar": lambda asked: session.similar(asked.id),
        "suggestions": lambda asked: session.suggestions(asked.ids),
        "labelled": lambda asked: session.labelled(asked.label, asked.start),
        "review": lambda _: session.review(),
        "predicted": lambda asked: session.predicted(asked.kind, asked.label, asked.start),
        "save": lambda _: session.save(),
    }

    async def answer(request: Request) -> Response:
        name = request.path_params["name"]
        if name != "state" and not session.is_ready:
            return PlainTextResponse(_NOT_READY, 503)
        work = answers[name]
        asked = msgspec.json.decode(await request.body(), type=_Asked)
        result = await run_in_threadpool(work, asked)
        return Response(json.dumps(result), media_type="application/json")

    def image(request: Request) -> Response:
        if not session.is_ready:
            return PlainTextResponse(_NOT_READY, 503)
        side = FULL_SIDE if "full" in request.query_params else THUMBNAIL_SIDE
        content = session.picture(request.path_params["id"], side)
        return Response(
            content, 200, {"Cache-Control": "private, max-age=3600"}, media_type(content)
        )

    routes = [
        Route("/api/{name}", answer, methods=["POST"]),
        Route("/images/{id:int}", image),
        Mount("/", StaticFiles(packages=[("homelearn.labelling", "static")], html=True)),
    ]
    kinds = (HomelearnError, OSError, LookupError, msgspec.DecodeError)
    app = Starlette(
        routes=[Mount(f"/{secret}", routes=routes)],
        exception_handlers=dict.fromkeys(kinds, _refusal),
    )
    return _Guard(app, secret)


def _refusal(request: Request, error: Exception) -> Response:
    if isinstance(error, OSError):
        return PlainTextResponse(f"{error.filename or 'A file'}: {error.strerror or error}", 507)
    if isinstance(error, LookupError):
        return PlainTextResponse("There is no such thing.", 404)
    return PlainTextResponse(str(error).encode(errors="backslashreplace"), 400)


class _Guard:
    def __init__(self, app: ASGIApp, secret: str) -> None:
        self._app = app
        self._secret = secret.encode()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                MutableHeaders(scope=message).update(_HEADERS)
            await send(message)

        refusal = self._refusal(scope)
        app = PlainTextResponse(refusal, 403) if refusal else self._app
        await app(scope, receive, with_headers)

    def _refusal(self, scope: Scope) -> str:
        headers = Headers(scope=scope)
        host = headers.get("host", "")
        first = scope["path"].lstrip("/").partition("/")[0]
        # Any port will do, as ssh may forward another.
        if host.partition(":")[0] not in _HOSTS:
            return "This page answers only at 127.0.0.1 and localhost."
        if "origin" in headers and urlsplit(headers["origin"])[:2] != ("http", host):
            return "This page answers no other site."
        if not secrets.compare_digest(first.encode(errors="replace"), self._secret):
            return "Open the whole address that `homelearn label` printed."
        if (
            "transfer-encoding" in headers
            or int(headers.get("content-length", 0)) > MOST_REQUEST_BYTES
        ):
            return "The request is too large."
        return ""
