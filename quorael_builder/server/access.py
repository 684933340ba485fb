"""Who may ask: whoever has the token, or without one, only programs and pages of this machine."""

import secrets
from ipaddress import ip_address

from fastapi import HTTPException, Request

_PROXY_HEADERS = ("forwarded", "x-forwarded-", "via", "x-real-ip", "cf-connecting-ip")


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def _is_local(request: Request) -> bool:
    headers = request.headers
    own_origin = f"http://{headers.get('Host')}"
    return (
        # Another site could otherwise point a name of its own at this address.
        is_loopback(request.url.hostname or "")
        and not any(name.startswith(_PROXY_HEADERS) for name in headers)
        and headers.get("Origin", own_origin) == own_origin
        # A browser names no origin when a page loads a picture or a script.
        and headers.get("Sec-Fetch-Site", "none") in ("none", "same-origin")
    )


def require_access(request: Request, token: str | None) -> None:
    given = request.headers.get("Authorization", "").removeprefix("Bearer ")
    if token and not secrets.compare_digest(given.encode(), token.encode()):
        raise HTTPException(
            401,
            "Send the header `Authorization: Bearer TOKEN`, with the token that `qbuild serve` "
            "printed, or the value of QBUILD_TOKEN.",
            {"WWW-Authenticate": "Bearer"},
        )
    if not token and not _is_local(request):
        raise HTTPException(
            403,
            "Without a token, this server answers only as localhost, and not through a proxy or "
            "to another site's page. Start it without --no-token, and send the token.",
        )
