"""What a module that adds a site needs. It stands apart because it imports Scrapy."""

from crawler.errors import Skip
from crawler.posts import make_post
from crawler.web.spider import SiteSpider
from db.corpus.crawling.incoming import (
    Question,
    SourceThread,
    SourceUser,
    TopicQuestions,
    UserHistory,
)

__all__ = [
    "Question",
    "SiteSpider",
    "Skip",
    "SourceThread",
    "SourceUser",
    "TopicQuestions",
    "UserHistory",
    "make_post",
]
