"""Make a post: its text, and the labels that its author's links to Wikipedia give."""

import re
from datetime import datetime

from crawler.html_text import Text, html_to_text, storable
from db.corpus.crawling.incoming import AuthorLink, SourcePost, SourceUser
from db.records import PostKind, Span, as_utc
from db.text.names import fold_words, name_key, without_qualifier
from db.text.titles import parse_url, url_spans

# An anchor made of these words alone points at a page without naming its subject.
_GENERIC_WORDS = frozenset(
    "1 2 3 4 5 6 7 8 9 a about according also an another article articles as at below check "
    "click definition details en entry example explanation following for from further great "
    "here in info information is it its like link links list look more of on one org out "
    "page pages read reading ref reference related relevant section see site source sources "
    "src table take that the there these this those to via website wiki wikipedia "
    "wikipedias wp".split()
)
_BARE_URL = re.compile(r"(?:https?://|www\.)\S+", re.IGNORECASE)
_EDGES = re.compile(r"[\s\"“”,;:]*")
# What sites show for a closed account, or for a visitor who has none.
_NOBODY = re.compile(
    r"-1|\W*(?:(?:account|user|an?) )?"
    r"(?:deleted|removed|deactivated|anon|anonymous|anonymi[sz]ed|unknown|guest|ghost|former"
    r"|anonyme?|an[oóô]nimo|gast|gelöscht|gelöschter|supprimé|eliminado|аноним|гость|匿名)"
    r"(?:[ _-]?(?:user|account|member|author|benutzer|nutzer))?(?:#0+)?\W*",
    re.IGNORECASE,
)


def known_author(author: SourceUser | None) -> SourceUser | None:
    """A placeholder stands for many people, so it is credited but has no history."""
    if author and author.id and _NOBODY.fullmatch(author.id):
        return SourceUser(None, author.name)
    return author


def _trimmed(text: str, span: Span) -> Span:
    anchor = text[span[0] : span[1]]
    leading, trailing = (len(_EDGES.findall(side)[0]) for side in (anchor, anchor[::-1]))
    return span[0] + leading, max(span[0] + leading, span[1] - trailing)


def _add_link(post: SourcePost, span: Span, url: str) -> None:
    page = parse_url(url)
    if page is None:
        if "wikipedia.org" in url.lower():
            post.skipped_links.append("links that name no Wikipedia page")
        return
    span = _trimmed(post.text, span)
    anchor = post.text[span[0] : span[1]]
    # "It" or "Wikipedia" is a name where it links to the page of that name.
    is_title = name_key(anchor) == name_key(without_qualifier(page.title)) and bool(anchor)
    if _BARE_URL.fullmatch(anchor) or url_spans(anchor):
        post.skipped_links.append("Wikipedia links that are bare addresses")
    elif not is_title and _GENERIC_WORDS.issuperset(fold_words(anchor)):
        post.skipped_links.append("Wikipedia links on generic words")
    else:
        post.links.append(AuthorLink(span, page))


def parse_time(value: object) -> datetime | None:
    """Read an ISO time as UTC. Pages write dates in many ways, and a post needs none."""
    try:
        return as_utc(datetime.fromisoformat(str(value).strip()))
    except (ValueError, OverflowError):
        return None


def make_post(
    id: str,
    *,
    title: str | None = None,
    html: str | None = None,
    text: str | Text = "",
    author: SourceUser | None = None,
    url: str | None = None,
    license: str | None = None,
    created_at: datetime | None = None,
    score: int | None = None,
) -> SourcePost:
    """Make a post from `html` or plain `text`. With a `title` it is the question."""
    if html is not None:
        text = html_to_text(html)
    body = Text(storable(text.strip())) if isinstance(text, str) else text
    kind: PostKind = "answer" if title is None else "question"
    heading = " ".join(storable(title or "").split())
    heading += "\n\n" if heading and body.text else ""
    post = SourcePost(id, kind, heading + body.text, author, url, license, created_at, score)
    shift = len(heading)
    post.code = [(start + shift, end + shift) for start, end in body.code]
    for (start, end), target in body.links:
        _add_link(post, (start + shift, end + shift), target)
    return post
