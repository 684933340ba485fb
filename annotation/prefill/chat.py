"""A server that speaks the OpenAI chat protocol."""

import re
from collections.abc import Iterator
from contextlib import contextmanager
from urllib.parse import urlsplit

import httpx
import msgspec
from msgspec import Struct

from db.common.errors import BadInputError, ServiceError
from db.common.network import HttpClient, retrying

Messages = list[dict[str, str]]

_ATTEMPTS = 3
_MAX_REPLY_TOKENS = 16
_MAX_REPLY_BYTES = 2**20
# These are about one request, such as one that is too long.
_REFUSALS = (400, 413, 422)
_RESUME = "The replies so far are kept, so the same command goes on from here."


class _Message(Struct):
    content: str | None = None


class _Choice(Struct):
    message: _Message


class _Completion(Struct):
    choices: list[_Choice]


class Chat:
    def __init__(self, http: httpx.Client, url: str, model: str) -> None:
        self.http, self.url, self.model = http, url, model

    def _post(self, messages: Messages) -> tuple[int, bytes]:
        request = {
            "model": self.model,
            "messages": messages,
            "temperature": 0,
            "max_tokens": _MAX_REPLY_TOKENS,
            "stream": False,
        }
        with self.http.stream("POST", self.url, json=request) as response:
            if response.status_code not in _REFUSALS:
                response.raise_for_status()
            body = b""
            for chunk in response.iter_bytes():
                if len(body := body + chunk) > _MAX_REPLY_BYTES:
                    raise ServiceError(
                        f"{self.url} sent more than {_MAX_REPLY_BYTES:,} bytes. Check --llm."
                    )
            return response.status_code, body

    def ask(self, messages: Messages) -> str | None:
        """Return the reply, or None if the server refuses this one request, as one too long."""
        try:
            status, body = retrying(_ATTEMPTS)(self._post, messages)
        except httpx.HTTPStatusError as error:
            raise ServiceError(
                f"{self.url} answered HTTP {error.response.status_code}. Check that it runs, and "
                f"check --llm, --llm-model, QBUILD_LLM_KEY and your quota. {_RESUME}"
            ) from None
        except httpx.HTTPError as error:
            raise ServiceError(
                f"{self.url} failed {_ATTEMPTS} times ({type(error).__name__}). Check that it "
                f"runs, or raise prefill.llm_timeout. {_RESUME}"
            ) from None
        if status in _REFUSALS:
            return None
        try:
            return msgspec.json.decode(body, type=_Completion).choices[0].message.content or ""
        except (msgspec.DecodeError, IndexError, RecursionError):
            raise ServiceError(
                f"{self.url} did not answer with a chat completion. Check --llm. {_RESUME}"
            ) from None


@contextmanager
def chatting(url: str, model: str, key: str | None, timeout: float) -> Iterator[Chat]:
    """`url` is the server's root, its `/v1`, or the whole address of its completions."""
    if not re.fullmatch(r"https?://[\w.:\[\]-]+(?:/[^\s?#]*)?", url):
        raise BadInputError(
            "--llm must look like http://HOST:PORT/v1. A key goes in QBUILD_LLM_KEY."
        )
    if key and not (key.isascii() and key.isprintable()):
        raise BadInputError("QBUILD_LLM_KEY holds characters that no key has. Copy it again.")
    root = url.rstrip("/").removesuffix("/chat/completions")
    root += "" if urlsplit(root).path else "/v1"
    headers = {"Authorization": f"Bearer {key}"} if key else {}
    with HttpClient(timeout=timeout, headers=headers) as http:
        yield Chat(http, f"{root}/chat/completions", model)
