"""Serve a linker over HTTP."""

import os
from contextlib import AbstractContextManager
from functools import partial
from typing import TYPE_CHECKING

from db.common.files import Location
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
    token: str | None = None,
) -> "AbstractContextManager[LinkServer]":
    """Serve for the length of a `with` block. Port 0 takes any free one.

    The token is `token` or QBUILD_TOKEN. Beyond the loopback address, one is made if need be.
    """
    from quorael_builder.server.running import running

    make_linker = partial(Linker, model, workspace=workspace, kb=kb, detector=detector)
    token = token or os.environ.get("QBUILD_TOKEN", "").strip() or None
    return running(make_linker, host, port, token)
