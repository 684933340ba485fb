"""How much may be asked, and in what shape."""

from typing import Any

from fastapi import HTTPException, Request
from msgspec import Struct

from db.common.errors import BadInputError
from db.common.files import parse_json, to_record
from db.common.records import Span, Thread, text_thread
from db.datasets.native import checked
from linker.results import Link

MAX_REQUEST_BYTES = 2**20
MAX_POSTS = 1000
MAX_MENTIONS = 5000


class LinkRequest(Struct, forbid_unknown_fields=True):
    """Give `text`, with its `spans` if they are known, or `texts`, or `threads`."""

    text: str | None = None
    spans: list[Span] = []
    texts: list[str] | None = None
    threads: list[Thread] | None = None


class LinkReply(Struct):
    links: list[Link]


async def body_text(request: Request) -> str:
    too_large = HTTPException(413, f"A request may hold {MAX_REQUEST_BYTES:,} bytes. Split it.")
    if int(request.headers.get("Content-Length", 0)) > MAX_REQUEST_BYTES:
        raise too_large
    body = bytearray()
    async for chunk in request.stream():
        body += chunk
        if len(body) > MAX_REQUEST_BYTES:
            raise too_large
    try:
        return body.decode("utf-8-sig")
    except UnicodeError:
        raise BadInputError("The request is not UTF-8 text. Encode it so.") from None


def within_limits(threads: list[Thread]) -> list[Thread]:
    posts = [post for thread in threads for post in thread.posts]
    mentions = sum(len(post.mentions) + len(post.neighbours or ()) for post in posts)
    if len(posts) > MAX_POSTS or mentions > MAX_MENTIONS:
        raise HTTPException(
            413, f"A request may hold {MAX_POSTS:,} posts and {MAX_MENTIONS:,} mentions. Split it."
        )
    return list(checked(("The request", thread) for thread in threads))


def requested_threads(body: str) -> list[Thread]:
    asked = to_record(parse_json(body, "The request"), LinkRequest, "The request")
    given: list[Any] = [asked.text, asked.texts, asked.threads]
    if given.count(None) != 2 or (asked.spans and asked.text is None):
        raise BadInputError("Give one of `text`, `texts` and `threads`. `spans` go with `text`.")
    if asked.text is not None:
        return within_limits([text_thread(asked.text, asked.spans)])
    texts = [text_thread(text, name=str(at)) for at, text in enumerate(asked.texts or ())]
    return within_limits(asked.threads or texts)
