"""Answer the questions of the add-on inside Label Studio, on loopback."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer

from msgspec import DecodeError, json

from annotation.studio.decisions import OpenedTask, todays_labels
from annotation.studio.finder import Find, Finder
from db.common.errors import BadInputError, QbuildError
from db.corpus.with_kb import Stores

OpenStores = Callable[[], AbstractContextManager[Stores]]


def _answer(finder: Finder, open_stores: OpenStores, question: str, body: bytes) -> object:
    match question:
        case "search":
            return finder.search(json.decode(body, type=str))
        case "found":
            return finder.found_before(json.decode(body, type=list[str]))
        case "create":
            return finder.create(json.decode(body, type=Find))
        case "labels":
            with open_stores() as stores:
                return todays_labels(stores, json.decode(body, type=OpenedTask))
        case "discard":
            finder.discard(json.decode(body, type=str))
            return None
        case "remember":
            finder.remember(json.decode(body, type=Find))
            return None
    raise BadInputError("There is no such question.")


@contextmanager
def searching(finder: Finder, open_stores: OpenStores) -> Iterator[str]:
    """Give the URL, to which a question's name is added. Its path is a secret."""
    prefix = f"/{secrets.token_hex(16)}/"

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_POST(self) -> None:
            if not self.path.startswith(prefix):
                self.send_error(HTTPStatus.NOT_FOUND)
                return
            body = self.rfile.read(int(self.headers["Content-Length"]))
            question = self.path.removeprefix(prefix)
            try:
                self.reply(HTTPStatus.OK, _answer(finder, open_stores, question, body))
            except (BadInputError, DecodeError) as error:
                self.reply(HTTPStatus.BAD_REQUEST, str(error))
            except (QbuildError, OSError):
                self.reply(HTTPStatus.SERVICE_UNAVAILABLE, "The knowledge base cannot be used.")

        def reply(self, status: HTTPStatus, content: object) -> None:
            self.send_response(status)
            self.end_headers()
            self.wfile.write(json.encode(content))

        def log_message(self, format: str, *arguments: object) -> None:
            """Reviewers' searches are not logged."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{prefix}"
        finally:
            server.shutdown()
            finder.close()
