"""Start the server in a thread of its own, and stop it with every open request answered."""

import socket
import time
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import contextmanager
from dataclasses import dataclass, field
from urllib.parse import quote

import uvicorn

from db.errors import BadInputError, ResourceError, ServiceError
from quorael_builder.api.linking import Linker
from quorael_builder.server.app import make_app
from quorael_builder.server.batching import Batcher, Worker
from quorael_builder.server.requests import is_loopback

# A client that stalls in the middle of its request must not keep the server alive.
_STOP_SECONDS = 20


@dataclass
class LinkServer:
    """A running server."""

    url: str
    token: str | None = field(repr=False)
    _ended: Future[None] = field(repr=False)

    @property
    def page(self) -> str:
        """The URL that signs the front page in. A browser sends its fragment to no server."""
        return f"{self.url}/#token={quote(self.token, safe='')}" if self.token else self.url

    def wait(self) -> None:
        """Block until the server stops."""
        # On Windows, Ctrl-C does not interrupt a wait that has no limit.
        while not self._ended.done():
            wait([self._ended], timeout=1)


def _listen(host: str, port: int) -> socket.socket:
    family = socket.AF_INET6 if ":" in host else socket.AF_INET
    try:
        listener = socket.create_server((host, port), family=family)
    except (OSError, OverflowError) as error:
        raise ResourceError(
            f"Cannot listen on {host}:{port} ({error}). Choose another --port or --host."
        ) from None
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


@contextmanager
def running(
    make_linker: Callable[[], Linker], host: str, port: int, token: str | None
) -> Iterator[LinkServer]:
    """Serve for the length of a `with` block."""
    if not token and not is_loopback(host):
        raise BadInputError(
            f"Without a token, anyone who can reach {host} could read the knowledge base. "
            "Leave out --no-token, or --host."
        )
    with (
        _listen(host, port) as listener,
        Worker(make_linker) as worker,
        ThreadPoolExecutor(1) as thread,
    ):
        batcher = Batcher(worker)
        config = uvicorn.Config(
            make_app(batcher, token),
            log_level="error",
            ws="none",
            timeout_graceful_shutdown=_STOP_SECONDS,
        )
        server = uvicorn.Server(config)
        try:
            ended = thread.submit(server.run, [listener])
            while not server.started:
                if ended.done():
                    raise ServiceError(f"The server did not start: {ended.exception()}")
                time.sleep(0.02)
            name = f"[{host}]" if ":" in host else host
            yield LinkServer(f"http://{name}:{listener.getsockname()[1]}", token, ended)
        finally:
            batcher.is_stopping = server.should_exit = True
