"""The server of `disbench watch`. Every address begins with a secret, since hosts are shared.

A cookie would not do: browsers send it to every port of the host, and so to other users' servers.
"""

import logging
import mimetypes
import secrets
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

from flask import Flask, Response, abort, redirect, request
from werkzeug.serving import BaseWSGIServer, make_server

from disbench.api.watcher import Watcher
from disbench.benchmark.errors import InputError
from disbench.reports import live_page
from disbench.storage.errors import StorageError

HOST = "127.0.0.1"
_HEADERS = {
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
    "X-Frame-Options": "DENY",
    "Cache-Control": "no-cache",
}
_TEXT = "text/plain"


def application(watcher: Watcher, token: str) -> Flask:
    app = Flask(__name__, static_folder=None)
    study_path = f"/{token}/studies/<name>"

    @app.before_request
    def needs_the_token() -> Response | None:
        if secrets.compare_digest(request.path.split("/")[1].encode(), token.encode()):
            return None
        return Response(
            "Open the whole address that `disbench watch` printed.\n", 403, mimetype=_TEXT
        )

    @app.after_request
    def with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response

    @app.errorhandler(StorageError)
    def explained(error: StorageError) -> Response:
        return Response(f"Error: {error}\n", 404, mimetype=_TEXT)

    @app.get(f"/{token}/")
    def studies() -> Any:
        names = watcher.studies()
        if len(names) == 1:
            return redirect(app.url_for("study", name=names[0]))
        return live_page.studies_page({name: watcher.summary(name) for name in names})

    @app.get(f"{study_path}/")
    def study(name: str) -> bytes:
        return live_page.study_page(name, watcher.progress(name), watcher.runs(name))

    @app.get(f"{study_path}/progress")
    def progress(name: str) -> bytes:
        return live_page.progress_part(watcher.progress(name))

    @app.get(f"{study_path}/runs.json")
    def runs(name: str) -> Any:
        response = Response(watcher.runs(name).json, mimetype="application/json")
        response.add_etag()
        return response.make_conditional(request)

    @app.get(f"{study_path}/runs/<run_id>/log")
    def log(name: str, run_id: str) -> bytes:
        return live_page.log_page(watcher.log(run_id))

    @app.get(f"{study_path}/runs/<run_id>/")
    @app.get(f"{study_path}/runs/<run_id>/<path:file>")
    def run_file(name: str, run_id: str, file: str = "index.html") -> Response:
        if (content := watcher.run_files(run_id).get(file)) is None:
            abort(404)
        return Response(content, mimetype=mimetypes.guess_type(file)[0] or _TEXT)

    return app


@contextmanager
def watch_server(watcher: Watcher, port: int) -> Iterator[tuple[BaseWSGIServer, str]]:
    """A server that listens, and the address to open. Port 0 takes a free one."""
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)  # it would print every request
    token = secrets.token_urlsafe(24)
    try:
        listener = socket.create_server((HOST, port))
    except OSError as error:
        raise InputError(
            f"cannot listen on port {port} ({error.strerror}). Leave out --port to take a free one."
        ) from None
    with listener:
        port = listener.getsockname()[1]
        app = application(watcher, token)
        with make_server(HOST, port, app, threaded=True, fd=listener.fileno()) as server:
            yield server, f"http://{HOST}:{port}/{token}/"
