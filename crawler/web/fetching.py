"""How a spider asks for a page. `middlewares` applies the manners to every request."""

import json
import logging
import time
from collections.abc import Callable
from typing import Any
from urllib.parse import urlsplit

from protego import Protego
from scrapy import Request
from scrapy.core.engine import ExecutionEngine
from scrapy.downloadermiddlewares.robotstxt import RobotsTxtMiddleware
from scrapy.exceptions import DownloadCancelledError, IgnoreRequest
from scrapy.http import Response
from scrapy.robotstxt import ProtegoRobotParser

from crawler.errors import Skip
from crawler.job import Job
from db.common.errors import ServiceError
from db.common.network import MAX_WAIT_SECONDS

logger = logging.getLogger(__name__)

Check = Callable[[Response], object]
MAX_REPLY_BYTES = 32 * 2**20
ATTEMPTS = 8
MAX_REDIRECTS = 5
BOT_CHECK_TITLE = "<title>Just a moment"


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


class CheckedRequest(Request):
    """`check` raises ValueError for a reply that was cut short, which is then asked for again."""

    attributes = (*Request.attributes, "check")

    def __init__(self, *args: Any, check: Check | None = None, **options: Any) -> None:
        super().__init__(*args, **options)
        self.check = check


class Fetcher:
    def __init__(self, engine: ExecutionEngine, job: Job, *, obey_robots: bool) -> None:
        self.engine, self.job, self.obey_robots = engine, job, obey_robots
        self.not_before = 0.0

    def pause(self, url: str, seconds: float) -> None:
        """Hold the next request back."""
        if seconds > MAX_WAIT_SECONDS:
            raise come_back(host_of(url), "asks for a long pause", seconds)
        if seconds > 10:
            logger.info("Waiting %.0f seconds before asking %s again.", seconds, host_of(url))
        self.not_before = max(self.not_before, time.monotonic() + seconds)

    async def get(self, url: str, *, check: Check | None = None) -> Response:
        request = CheckedRequest(
            url, check=check, meta={"dont_obey_robotstxt": not self.obey_robots}
        )
        try:
            return await self.engine.download_async(request)
        except (DownloadCancelledError, IgnoreRequest):
            raise Unavailable(f"replies larger than {MAX_REPLY_BYTES // 2**20} MiB") from None

    async def page(self, url: str, *, check: Check | None = None) -> Response:
        response = await self.get(url, check=check)
        if response.status != 200:
            raise Unavailable(f"pages that gave HTTP {response.status}")
        return response

    async def json(self, url: str) -> Any:
        return json.loads((await self.page(url, check=whole_json)).body)

    async def rules(self, url: str) -> Protego:
        """Return the robots.txt of the site that a URL is on."""
        middleware = self.engine.crawler.get_downloader_middleware(RobotsTxtMiddleware)
        assert middleware
        parser = await middleware.robot_parser(Request(url))
        assert isinstance(parser, ProtegoRobotParser)
        return parser.rp


def whole_json(response: Response) -> None:
    """JSON that does not parse is retried. A web page in its place is a changed layout."""
    if response.status == 200 and not response.body.lstrip().startswith(b"<"):
        json.loads(response.body)
