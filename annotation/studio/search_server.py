"""Answer the screen's searches. It listens on loopback, for the add-on inside Label Studio."""

import secrets
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from http import HTTPStatus
from http.server import BaseHTTPRequestHandler, HTTPServer
from urllib.parse import parse_qs, urlsplit

import msgspec

from annotation.studio.screen.content import card_of
from db.common.errors import QbuildError
from db.kb.store import KnowledgeBase
from linker.retrievers.search import Search


@contextmanager
def searching(open_kb: Callable[[], KnowledgeBase]) -> Iterator[str]:
    """Give the address to which `?q=WORDS` is added. Its path is a secret."""
    path = f"/{secrets.token_hex(16)}"

    class Handler(BaseHTTPRequestHandler):
        timeout = 5

        def do_GET(self) -> None:
            address = urlsplit(self.path)
            if address.path != path:
                return self.send_error(HTTPStatus.NOT_FOUND)
            try:
                # The knowledge base may be built, or replaced, while the server runs.
                with open_kb() as kb:
                    found = Search(kb).find(parse_qs(address.query).get("q", [""])[0])
            except (QbuildError, OSError):
                return self.send_error(HTTPStatus.SERVICE_UNAVAILABLE)
            self.send_response(HTTPStatus.OK)
            self.end_headers()
            self.wfile.write(msgspec.json.encode([card_of(one, kb.language) for one in found]))
            return None

        def log_message(self, format: str, *arguments: object) -> None:
            """Reviewers' searches are not logged."""

    with HTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}{path}"
        finally:
            server.shutdown()
