"""Fetch through Scrapy with good manners: robots.txt, `Retry-After`, and no leaving the site."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from email.utils import mktime_tz, parsedate_tz
from typing import Any
from urllib.parse import urlsplit

from protego import Protego
from scrapy import Request
from scrapy.core.engine import ExecutionEngine
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest
from scrapy.http import Response

from crawler.errors import Skip
from crawler.job import Job
from db.errors import ServiceError

logger = logging.getLogger(__name__)

MAX_REPLY_BYTES = 32 * 2**20
ATTEMPTS = 8
MAX_REDIRECTS = 5
# Longer than this, and the crawl stops and says when to come back.
MAX_WAIT_SECONDS = 300
MAX_FAILURES_IN_A_ROW = 3
BOT_CHECK_TITLE = "<title>Just a moment"
FORBIDDEN = "pages that robots.txt forbids"


class Unavailable(Skip):
    """A page is missing or private, and will be so on the next run too."""


def host_of(url: str) -> str:
    return urlsplit(url).netloc.lower().removeprefix("www.")


def come_back(host: str, cause: str, seconds: float) -> ServiceError:
    moment = time.strftime("%Y-%m-%d %H:%M UTC", time.gmtime(time.time() + min(seconds, 1e8) + 60))
    return ServiceError(
        f"{host} {cause}. What was fetched is stored. Run the same command after {moment}, "
        "and it goes on from there."
    )


def _header(response: Response, name: str) -> str:
    return (response.headers.get(name) or b"").decode("latin-1").strip()


def _retry_after(response: Response) -> float:
    asked = _header(response, "Retry-After")
    if asked.isascii() and asked.isdigit():
        return float(asked)
    moment = parsedate_tz(asked)
    return mktime_tz(moment) - time.time() if moment else 0.0


def _is_challenge(response: Response) -> bool:
    has_title = BOT_CHECK_TITLE.encode() in response.body[:4096]
    return _header(response, "cf-mitigated") == "challenge" or (
        response.status >= 400 and has_title
    )


class Fetcher:
    def __init__(self, engine: ExecutionEngine, job: Job, *, obey_robots: bool) -> None:
        self.engine = engine
        self.job = job
        self.obey_robots = obey_robots
        self.robots: dict[str, Protego] = {}
        self.not_before = 0.0
        self.failures_in_a_row = 0

    def pause(self, url: str, seconds: float) -> None:
        """Hold the next request back."""
        if seconds > MAX_WAIT_SECONDS:
            raise come_back(host_of(url), "asks for a long pause", seconds)
        if seconds > 10:
            logger.info("Waiting %.0f seconds before asking %s again.", seconds, host_of(url))
        self.not_before = max(self.not_before, time.monotonic() + seconds)

    async def get(self, url: str, *, check: Callable[[Response], object] | None = None) -> Response:
        """Return a page of the site. `check` raises ValueError for a reply that was cut short."""
        for _ in range(MAX_REDIRECTS):
            if self.obey_robots and not (await self.rules(url)).can_fetch(url, "qbuild"):
                raise Unavailable(FORBIDDEN)
            response = await self._insist(url, check)
            if not (target := _redirect(response)):
                return response
            if host_of(target) != host_of(url):
                raise Unavailable("pages that redirect to another site")
            url = target
        raise Unavailable("pages that redirect without end")

    async def page(
        self, url: str, *, check: Callable[[Response], object] | None = None
    ) -> Response:
        response = await self.get(url, check=check)
        if response.status != 200:
            raise Unavailable(f"pages that gave HTTP {response.status}")
        return response

    async def json(self, url: str) -> Any:
        return json.loads((await self.page(url, check=whole_json)).body)

    async def rules(self, url: str) -> Protego:
        """Scrapy's own middleware would crawl on when robots.txt cannot be fetched."""
        origin = "{0.scheme}://{0.netloc}".format(urlsplit(url))
        if origin not in self.robots:
            target: str | None = f"{origin}/robots.txt"
            for _ in range(MAX_REDIRECTS):
                if target:
                    response = await self._insist(target, None, essential=True)
                    target = _redirect(response)
            text = response.body.decode("utf-8-sig", "replace") if response.status == 200 else ""
            self.robots[origin] = Protego.parse(text)
        if delay := self.robots[origin].crawl_delay("qbuild"):
            self.pause(url, delay)
        return self.robots[origin]

    async def _insist(
        self, url: str, check: Callable[[Response], object] | None, *, essential: bool = False
    ) -> Response:
        """Retry with growing pauses. The URL may hold a key, so no message quotes it."""
        for attempt in range(ATTEMPTS):
            if attempt:
                self.pause(url, self.job.options.delay * 1.6 ** (attempt - 1))
            reply = await self._attempt(url, check)
            if isinstance(reply, Response):
                self.failures_in_a_row = 0
                return reply
        self.failures_in_a_row += 1
        is_first = self.job.requests <= ATTEMPTS
        if (
            essential
            or is_first
            or reply == "HTTP 429"
            or self.failures_in_a_row >= MAX_FAILURES_IN_A_ROW
        ):
            raise ServiceError(
                f"{host_of(url)} cannot be reached ({reply}, {ATTEMPTS} times). What was fetched "
                "is stored. Check the address and the network, then run the same command again."
            )
        raise Skip(f"pages that kept failing ({reply})")

    async def _attempt(
        self, url: str, check: Callable[[Response], object] | None
    ) -> Response | str:
        """Return the reply, or why the request is worth another try."""
        await asyncio.sleep(max(0.0, self.not_before - time.monotonic()))
        self.job.requests += 1
        try:
            response = await self.engine.download_async(Request(url))
        except (DownloadCancelledError, IgnoreRequest):
            raise Unavailable(f"replies larger than {MAX_REPLY_BYTES // 2**20} MiB") from None
        except Exception as error:
            return type(error).__name__
        if _is_challenge(response):
            raise ServiceError(
                f"{host_of(url)} answered with a bot check, and qbuild does not work around those. "
                "Ask the site for permission or for a copy of its data."
            )
        if response.status in (408, 429) or response.status >= 500:
            self.pause(url, _retry_after(response))
            return f"HTTP {response.status}"
        try:
            if check and not _redirect(response):
                check(response)
        except (ValueError, EOFError):
            return "a reply cut short"
        return response


def _redirect(response: Response) -> str | None:
    location = _header(response, "Location")
    target = response.urljoin(location) if 300 <= response.status < 400 and location else ""
    return target if target.startswith(("http://", "https://")) else None


def whole_json(response: Response) -> None:
    """JSON that does not parse is retried. A web page in its place is a changed layout."""
    if response.status == 200 and not response.body.lstrip().startswith(b"<"):
        json.loads(response.body)
