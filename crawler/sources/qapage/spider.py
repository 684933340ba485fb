"""Question pages from their URLs or a sitemap, never leaving the given sites."""

from collections import deque
from collections.abc import AsyncIterator, Iterator
from pathlib import Path
from urllib.parse import urlsplit

from scrapy.http import HtmlResponse
from scrapy.utils.gz import gunzip
from scrapy.utils.sitemap import Sitemap

from crawler.errors import Skip
from crawler.sources.qapage.parser import parse_qapage
from crawler.web.fetching import MAX_REPLY_BYTES, host_of
from crawler.web.spider import SiteSpider
from db.common.digests import digest
from db.common.progress import progress
from db.corpus.incoming import Incoming
from db.corpus.state import PAGE_CHANGED


def _sitemap(body: bytes) -> Sitemap | None:
    if body.startswith(b"\x1f\x8b"):
        try:
            body = gunzip(body, max_size=MAX_REPLY_BYTES * 2)
        except (OSError, EOFError):
            raise Skip("damaged sitemaps") from None
    is_sitemap = b"<urlset" in body[:2048] or b"<sitemapindex" in body[:2048]
    return Sitemap(body) if is_sitemap else None


class QAPageSpider(SiteSpider):
    name = "qapage"

    @classmethod
    def claims(cls, location: str) -> bool:
        path = urlsplit(location).path.lower()
        is_local_sitemap = "sitemap" in Path(path).name and Path(location).is_file()
        return path.endswith((".xml", ".xml.gz")) and (
            is_local_sitemap or location.startswith("http")
        )

    async def collect(self) -> AsyncIterator[Incoming]:
        queue: deque[tuple[str, str]] = deque()
        for location in self.locations:
            queue += await self._starting_points(location)
        seen = set()
        with progress("Question pages", self.job.filters.limit) as advance:
            while queue and not self.job.is_full:
                url, changed = queue.popleft()
                mark = PAGE_CHANGED.of(digest(url, self.job.filters.tags))
                if url in seen:
                    continue
                seen.add(url)
                if mark.read(self.job.corpus) == changed and not self.job.options.refresh:
                    self.job.admit(None)
                    continue
                with self.job.skipping():
                    response = await self.fetcher.page(url)
                    if sitemap := _sitemap(response.body):
                        queue.extendleft(reversed(list(self._entries(sitemap, host_of(url)))))
                    elif self.job.accepts(
                        thread := parse_qapage(response.replace(cls=HtmlResponse), self.job)
                    ):
                        yield thread
                        mark.write(self.job.corpus, changed)
                        advance(1)

    async def _starting_points(self, location: str) -> list[tuple[str, str]]:
        """A site's front page stands for its sitemaps."""
        parts = urlsplit(location)
        if not parts.netloc:
            sitemap = _sitemap(Path(location).read_bytes())
            return list(self._entries(sitemap, None)) if sitemap else []
        if parts.path.strip("/") or parts.query:
            return [(location, "")]
        named = [
            url
            for url in (await self.fetcher.rules(location)).sitemaps
            if host_of(url) == host_of(location)
        ]
        return [(url, "") for url in named or [f"{location.rstrip('/')}/sitemap.xml"]]

    def _entries(self, sitemap: Sitemap, host: str | None) -> Iterator[tuple[str, str]]:
        """Yield URLs with their date of change. A saved sitemap's first one names its site."""
        for entry in sitemap:
            host = host or host_of(entry["loc"])
            if host_of(entry["loc"]) == host and entry["loc"].startswith(("http://", "https://")):
                yield entry["loc"], entry.get("lastmod", "")
            else:
                self.job.skipped["sitemap entries on other sites"] += 1
