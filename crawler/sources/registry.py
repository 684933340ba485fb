"""Tell what kind of source each location is."""

import re
from collections.abc import AsyncIterator, Iterator, Sequence
from contextlib import suppress
from importlib.metadata import entry_points
from pathlib import Path
from pkgutil import resolve_name
from typing import Protocol

from crawler.errors import SHAPE_ERRORS, Fields, Skip
from crawler.job import Job
from crawler.sources.discourse import DiscourseSpider, split_url
from crawler.sources.qapage.spider import QAPageSpider
from crawler.sources.saved_pages import SavedPages
from crawler.web.spider import SiteSpider
from db.common.errors import BadInputError
from db.common.files import placed_lines, require_file
from db.corpus.incoming import Incoming

ENTRY_POINT_GROUP = "qbuild.sources"
# The first that claims a location gets it.
_SOURCES = [
    "stackexchange.dump:StackExchangeDump",
    "reddit:RedditDump",
    "own_data:OwnData",
    "saved_pages:SavedPages",
    "stackexchange.api:StackExchangeSpider",
    "quora.spider:QuoraSpider",
    "qapage.spider:QAPageSpider",
    "discourse:DiscourseSpider",
]

_HOST = re.compile(r"(?:[a-z0-9-]+\.)+[a-z]{2,}(?::\d+)?(?:/\S*)?", re.IGNORECASE)
_URL = re.compile(r"https?://[\w.-]+(?::\d{1,5})?(?:[/?#]\S*)?", re.IGNORECASE)
_FILE_NAME = re.compile(
    r"[^/]*\.(?:7z|csv|tsv|jsonl?|ndjson|gz|zst|bz2|zip|har|html?|txt|xml|xlsx)", re.IGNORECASE
)


class Source(Protocol):
    name: str

    def claims(self, location: str) -> bool: ...

    def crawl(self, locations: Sequence[str], job: Job) -> None: ...


class _Probe(SiteSpider):
    """Asks each unknown site whether it is a Discourse forum."""

    name = "probe"
    forums: set[str]

    async def collect(self) -> AsyncIterator[Sequence[Incoming]]:
        self.forums = set()
        for root in self.locations:
            with suppress(Skip, *SHAPE_ERRORS):
                if "topic_list" in Fields(await self.fetcher.json(f"{root}/latest.json"), {}):
                    self.forums.add(root)
        yield []


class Website:
    """Any other URL: a Discourse forum if it answers as one, and otherwise QAPage markup."""

    name = "web"

    @classmethod
    def claims(cls, location: str) -> bool:
        return bool(_URL.fullmatch(location))

    @classmethod
    def crawl(cls, locations: Sequence[str], job: Job) -> None:
        roots = {location: split_url(location)[0] for location in locations}
        # A list of question pages has as many supposed roots as pages; one for each host will do.
        one_per_host = {root.split("/")[2]: root for root in reversed(roots.values())}
        forums = _Probe.run(list(one_per_host.values()), job).forums
        if in_forums := [location for location in locations if roots[location] in forums]:
            DiscourseSpider.crawl(in_forums, job)
        if others := [location for location in locations if roots[location] not in forums]:
            QAPageSpider.crawl(others, job)


def all_sources() -> list[Source]:
    added = [point.load() for point in entry_points(group=ENTRY_POINT_GROUP)]
    return [*added, *(resolve_name(f"crawler.sources.{name}") for name in _SOURCES), Website]


def _as_url(text: str) -> str | None:
    if _HOST.fullmatch(text) and not _FILE_NAME.fullmatch(text):
        text = f"https://{text}"
    if not _URL.fullmatch(text):
        return None
    scheme, _, rest = text.partition("://")
    return f"{scheme.lower()}://{rest}"


def _listed_urls(path: Path) -> Iterator[str]:
    require_file(path)
    started = False
    for place, line in placed_lines(path):
        text = line.strip().strip('",;').strip()
        if url := _as_url(text):
            started = True
            yield url
        # A title may stand above the list, and comments anywhere.
        elif text and started and not text.startswith("#"):
            raise BadInputError(f"{place}: {text[:60]!r} is no URL. Put one on each line.")
    if not started:
        raise BadInputError(f"{path} lists no URLs. Put one on each line.")


def expand(location: str) -> Iterator[str]:
    """Yield the URLs or existing paths that a command-line argument stands for."""
    path = Path(location)
    if not _URL.fullmatch(location) and path.exists():
        yield from _listed_urls(path) if path.suffix.lower() == ".txt" else [location]
    elif url := _as_url(location):
        yield url
    else:
        raise BadInputError(
            f"{location} does not exist, and is no URL. "
            "Check the path, or give a site such as history.stackexchange.com."
        )


def find_source(location: str, name: str | None, sources: Sequence[Source]) -> Source:
    if name is not None:
        # Saved Quora and QAPage pages are read, not fetched.
        is_saved = name.lower() in ("quora", "qapage") and SavedPages.claims(location)
        for source in sources:
            if source.name == ("pages" if is_saved else name.lower()):
                return source
        raise BadInputError(
            f"There is no source {name!r}. Choose from {', '.join(s.name for s in sources)}."
        )
    for source in sources:
        if source.claims(location):
            return source
    raise BadInputError(
        f"{location} is no kind of source that qbuild knows. Give a Stack Exchange dump (.7z, or a "
        "folder with Posts.xml), a Reddit dump, saved pages (.html, .har), own threads (.csv, "
        ".jsonl, .json, .md) or a list of URLs (.txt). Wikipedia dumps go to "
        "`qbuild kb build`, datasets to `qbuild import`."
    )
