"""Serve a linker over HTTP."""

import os
import secrets
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING, Literal

from db.io.files import Location
from linker.pipeline import Detector, Ranker
from quorael_builder.api.linking import Linker
from quorael_builder.extras import needs
from quorael_builder.workspace import Workspace

if TYPE_CHECKING:
    from quorael_builder.server.running import LinkServer


@needs("serve")
def link_server(
    model: Location | Ranker,
    *,
    workspace: Workspace | None = None,
    kb: Location | None = None,
    detector: str | Detector | None = None,
    host: str = "127.0.0.1",
    port: int = 8000,
    token: str | Literal[False] | None = None,
) -> "AbstractContextManager[LinkServer]":
    """Serve for the length of a `with` block. Port 0 takes any free one.

    Requests need `token`, or else QBUILD_TOKEN, or else a new one, which the server's `token`
    holds. With `token=False`, every program of this machine is answered, and no other.
    """
    from quorael_builder.server.running import running

    make_linker = partial(Linker, model, workspace=workspace, kb=kb, detector=detector)
    if token is not False:
        token = token or os.environ.get("QBUILD_TOKEN", "").strip() or secrets.token_urlsafe(24)
    return running(make_linker, host, port, token or None)
