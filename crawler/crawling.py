"""Run a crawl over any mix of sources, and check how it went."""

from collections.abc import Sequence

from crawler.errors import LAYOUT_CHANGED
from crawler.job import Job
from crawler.options import CrawlOptions
from crawler.sources.registry import Source, all_sources, expand, find_source
from db.common.errors import BadInputError, ServiceError
from db.corpus.crawled import derive_missing_lists
from db.corpus.database import Corpus

Plan = list[tuple[Source, list[str]]]


def plan_crawl(arguments: Sequence[str], source_name: str | None = None) -> Plan:
    """Match each argument with its source, before anything is fetched or written."""
    sources = all_sources()
    groups: dict[str, tuple[Source, list[str]]] = {}
    for location in dict.fromkeys(
        location for argument in arguments for location in expand(argument)
    ):
        source = find_source(location, source_name, sources)
        groups.setdefault(source.name, (source, []))[1].append(location)
    return list(groups.values())


def run_crawl(corpus: Corpus, plan: Plan, options: CrawlOptions) -> Job:
    job = Job(corpus, options)
    for source, locations in plan:
        source.crawl(locations, job)
    derive_missing_lists(corpus, topic_cap=options.topic_questions, user_cap=options.user_questions)
    _require_threads(job)
    return job


def _require_threads(job: Job) -> None:
    reasons = "; ".join(f"{count} {reason}" for reason, count in job.skipped.most_common(4))
    if job.skipped[LAYOUT_CHANGED] and not job.threads:
        raise ServiceError(
            f"No thread was stored, because the source's layout is not what qbuild expects: it may "
            f"have changed ({reasons}). Check the URL and --source, or upgrade qbuild."
        )
    if not job.threads and not job.sites:
        cause = f"Skipped: {reasons}." if reasons else "The source has none."
        step = "Check the URL, --source and the filters."
        if any(" than " in reason for reason, _ in job.skipped.most_common(1)):
            step = "Split or shorten them; docs/crawl.md lists the limits."
        raise BadInputError(f"No thread was stored. {cause} {step}")
