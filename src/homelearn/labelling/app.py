"""The page's routes, behind a guard that lets only its own browser tab through."""

import json
import mimetypes
import secrets
from collections.abc import Callable
from typing import Annotated, Any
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
from homelearn.labelling.actions import Action, ImageId
from homelearn.labelling.session import Session, error_text
from homelearn.reports.pictures import Display, media_type

THUMBNAIL_SIDE = 192
MOST_SIDE = 4096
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

    image: ImageId = 0
    waiting: list[ImageId] = []
    revision: int = -1
    action: Action | None = None
    tab: str = ""


class _Shown(msgspec.Struct):
    """A picture's query."""

    side: Annotated[int, msgspec.Meta(ge=1, le=MOST_SIDE)] = THUMBNAIL_SIDE
    black: Annotated[float, msgspec.Meta(ge=-1, le=100)] = 0
    white: Annotated[float, msgspec.Meta(ge=-1, le=100)] = 1
    bands: Annotated[str, msgspec.Meta(pattern=r"^(\d{1,3}(,\d{1,3},\d{1,3})?)?$")] = ""


def create_app(session: Session, secret: str) -> ASGIApp:
    # Windows' registry often calls scripts plain text, which a browser refuses to run.
    mimetypes.add_type("text/javascript", ".js")
    mimetypes.add_type("text/css", ".css")
    mimetypes.add_type("text/html", ".html")
    overview = session.overview
    answers: dict[str, Callable[[_Asked], Any]] = {
        "sync": lambda asked: session.sync(asked.revision, asked.action, asked.tab),
        "images": lambda _: overview.images(),
        "clusters": lambda _: overview.clusters(),
        "map": lambda _: overview.map(),
        "similar": lambda asked: overview.similar(asked.image),
        "columns": lambda _: session.columns(),
        "queue": lambda asked: session.queue(asked.waiting),
        "predictions": lambda _: session.learner.ask(lambda lesson: lesson.predictions),
        "doubts": lambda _: session.learner.ask(lambda lesson: lesson.doubts),
        "save": lambda _: session.save(),
    }

    def answered(name: str, body: bytes) -> str:
        result = answers[name](msgspec.json.decode(body, type=_Asked))
        return json.dumps(result, default=msgspec.to_builtins, separators=(",", ":"))

    async def answer(request: Request) -> Response:
        name = request.path_params["name"]
        if name != "sync" and not session.is_ready:
            return PlainTextResponse(_NOT_READY, 503)
        text = await run_in_threadpool(answered, name, await request.body())
        return Response(text, media_type="application/json")

    def image(request: Request) -> Response:
        if not session.is_ready:
            return PlainTextResponse(_NOT_READY, 503)
        shown = msgspec.convert(dict(request.query_params), _Shown, strict=False)
        bands = tuple(int(band) for band in shown.bands.split(",") if band)
        display = Display(shown.black, shown.white, bands)
        content = overview.picture(request.path_params["id"], shown.side, display)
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
    if isinstance(error, LookupError):
        return PlainTextResponse("There is no such thing.", 404)
    return PlainTextResponse(error_text(error), 507 if isinstance(error, OSError) else 400)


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
