"""`label`: a local page on which to look at images, label a few, and review the rest."""

import secrets
import socket
import threading
import time
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any, Unpack

import uvicorn
from torch import nn

from homelearn.collection.images import Collection, Given, open_collection
from homelearn.collection.opening_labels import options_for_data
from homelearn.core.files import PathLike
from homelearn.core.messages import log
from homelearn.core.results import Blocks, Shown
from homelearn.data.labels.editing import LabelFile
from homelearn.data.labels.formats import TABLE_SUFFIXES
from homelearn.data.labels.options import TableKeywords, TableOptions
from homelearn.errors import HomelearnError, explained
from homelearn.labelling.app import create_app
from homelearn.labelling.session import Session

LOOPBACK = "127.0.0.1"


class Page(Shown):
    """The page at `address`, which is served until `stop`."""

    def __init__(self, session: Session, port: int) -> None:
        with explained(f"Cannot listen on --port {port}", OSError, OverflowError):
            listener = socket.create_server((LOOPBACK, port))
        # asyncio leaves this unset on a socket that it is handed, and each answer then waits 40 ms.
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, True)
        secret = secrets.token_urlsafe(24)
        self.address = f"http://{LOOPBACK}:{listener.getsockname()[1]}/{secret}/"
        options: dict[str, Any] = {"log_config": None, "access_log": False, "proxy_headers": False}
        config = uvicorn.Config(create_app(session, secret), lifespan="off", ws="none", **options)
        self._server = uvicorn.Server(config)
        self._thread = threading.Thread(target=self._server.run, args=([listener],), daemon=True)
        self._thread.start()

    @property
    def is_serving(self) -> bool:
        return self._thread.is_alive()

    def stop(self) -> None:
        self._server.should_exit = True
        self._thread.join()

    def to_dict(self) -> dict[str, str]:
        return {"address": self.address}

    def blocks(self) -> Blocks:
        return [self.address]


def label(
    run: Given,
    data: object = None,
    labels: PathLike | None = None,
    *,
    port: int = 0,
    browser: bool = True,
    wait: bool = True,
    device: str = "auto",
    network: nn.Module | None = None,
    **table: Unpack[TableKeywords],
) -> Page:
    """Serve the page, and print its address. `labels` is a CSV table, which may be new.

    It returns at Ctrl-C, or without `wait` as soon as the images are embedded.
    """
    if labels is None:
        raise HomelearnError("Give --labels, the table that the page keeps your labels in.")
    options = TableOptions.of(table)
    for_data = options_for_data(options, labels, data)
    collection = open_collection(run, data, device, network, for_data)
    file = _open_table(Path(labels), collection, options)
    session = Session(collection, file)
    page = Page(session, port)
    print(page, flush=True)
    try:
        if browser:
            webbrowser.open(page.address)
        session.load()
    except BaseException:
        page.stop()
        raise
    if wait:
        saving = "" if file.why_unwritable() else f"Each label is saved in {labels} at once. "
        log.info(f"{saving}Ctrl-C stops the page.")
        with suppress(KeyboardInterrupt):
            while page.is_serving:
                time.sleep(0.2)
        page.stop()
    return page


def _open_table(path: Path, collection: Collection, options: TableOptions) -> LabelFile:
    suffixes = TABLE_SUFFIXES if path.exists() else (".csv", ".tsv")
    if path.suffix.lower() not in suffixes:
        raise HomelearnError(f"--labels must end in .csv, and {path} does not.")
    table = LabelFile(path, collection.locator, options, may_be_new=True)
    if not table.current().labels:
        table.check_writable()
    elif table.why_unwritable():
        log.warning(f"{table.why_unwritable()} The page only shows them.")
    return table
